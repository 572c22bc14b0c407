"""Passes as Dask tasks. Dask itself is imported only once there is an array or a client of its."""
