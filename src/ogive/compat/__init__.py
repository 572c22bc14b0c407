"""Other libraries' statistics, with their arguments, dtypes and errors, and exact answers."""
