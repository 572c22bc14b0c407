"""Recognising the objects that `inputs/labelled` reads, without importing it or their libraries."""

import sys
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


def is_dask(data: object) -> bool:
    """Recognise a Dask array without importing Dask."""
    return isinstance(data, getattr(sys.modules.get("dask.array"), "Array", ()))


def holds_labelled(data: object) -> bool:
    """Tell whether `data` is such an object, or a list, tuple or dict with any."""
    return bool(library_of(data)) or any(map(_library_of_type, _types_in(data)))


def holds_dask(data: object) -> bool:
    """Tell whether `data` is a Dask array, or a list, tuple or dict with any."""
    array = getattr(sys.modules.get("dask.array"), "Array", None)
    return array is not None and any(issubclass(x, array) for x in {type(data), *_types_in(data)})


def _types_in(data: object) -> set[type]:
    if isinstance(data, list | tuple):
        # A long list of numbers is not searched.
        entries: Iterable[object] = () if data and isinstance(data[0], Number) else data
    elif isinstance(data, Mapping) and not type(data).__module__.startswith("numpy"):
        entries = data.values()  # Those of an open .npz file would have been read for nothing.
    else:
        return set()
    return set(map(type, entries))
