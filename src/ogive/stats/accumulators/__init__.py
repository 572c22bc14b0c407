"""What a `Meter` keeps between batches."""
