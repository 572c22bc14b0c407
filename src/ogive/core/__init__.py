"""What every layer shares: dtypes, errors, foreign arrays, blocks and the thread pool."""

import time

IMPORTED = time.time()
"""The time at which this process began to import ogive.

A source file that was modified later may differ from the code that is running.
"""
