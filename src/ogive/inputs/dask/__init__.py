"""Sources that Dask's workers read: Dask arrays, and files on a cluster."""
