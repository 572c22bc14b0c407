"""`Meter`: statistics of data that arrives a batch at a time."""
