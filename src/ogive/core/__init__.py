"""What every layer shares: dtypes, errors, foreign arrays, blocks and the thread pool."""
