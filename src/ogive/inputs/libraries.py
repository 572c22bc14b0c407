"""Recognising the objects that `inputs/labelled` reads, without importing it or their libraries."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from numbers import Number

_CLASSES = {
    ("xarray", "DataArray"): "xarray",
    ("xarray", "Variable"): "xarray",
    ("xarray", "Dataset"): "dataset",
    **{("pandas", name): "pandas" for name in ("DataFrame", "Series", "Index", "ExtensionArray")},
    ("polars", "DataFrame"): "polars",
    ("polars", "Series"): "polars",
    ("zarr", "Array"): "store",
    ("h5py", "Dataset"): "store",
    ("h5netcdf", "BaseVariable"): "store",
    ("netCDF4", "Variable"): "netcdf",
    ("netCDF4", "_Variable"): "netcdf",
}


def library_of(data: object) -> str:
    """Return the name of the way in which `data` is read, or "" if it needs none of its own."""
    kind: type = type(data)
    return _library_of_type(kind)


@lru_cache(maxsize=256)
def _library_of_type(kind: type) -> str:
    for base in kind.__mro__:
        if found := _CLASSES.get((str(base.__module__).partition(".")[0], base.__name__)):
            return found
    offers_arrow = hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")
    return "arrow" if offers_arrow else ""


def holds_labelled(data: object) -> bool:
    """Tell whether `data` is such an object, or a list, tuple or dict with any."""
    if library_of(data):
        return True
    if isinstance(data, list | tuple):
        # A long list of numbers is not searched.
        entries: Iterable[object] = () if data and isinstance(data[0], Number) else data
    elif isinstance(data, Mapping) and not type(data).__module__.startswith("numpy"):
        entries = data.values()  # Those of an open .npz file would have been read for nothing.
    else:
        return False
    return any(map(_library_of_type, set(map(type, entries))))
