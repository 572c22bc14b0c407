"""What every layer shares: dtypes, errors, foreign arrays, blocks and the thread pool."""

import time

IMPORTED = time.time()
"""When this process began to import ogive. A source file that is newer may not be what runs."""
