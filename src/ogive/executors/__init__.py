"""Running passes over a source: on threads, on Dask, or on several ranks."""
