"""The objects of pandas, Polars, Arrow, xarray, Zarr, h5py and netCDF4 as input.

NumPy's conversion would lose their nulls and names, and load all of a lazy array. `unwrap` takes
one apart, `Pooling` matches several by name, and `kind` opens them as a source. Nothing here
imports a library until it meets one of that library's objects.
"""
