"""Files behind URLs, read through fsspec. Nothing here is imported for local paths."""
