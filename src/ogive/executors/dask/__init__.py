"""Passes as Dask tasks. Dask is imported only once a call is given one of its arrays or clients."""
