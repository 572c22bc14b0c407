"""Parquet and CSV files, whose numeric columns are the channels of one `NC` sample each."""
