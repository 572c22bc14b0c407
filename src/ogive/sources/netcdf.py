"""netCDF's default fill values, and how netCDF-4 stores its variables as HDF5 datasets."""

from collections.abc import Collection
from typing import Any

import numpy as np

_PLACEHOLDER = "This is a netCDF dimension but not a netCDF variable"
_RENAMED = "_nc4_non_coord_"
_DEFAULT_FILLS = {
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
}
"""netCDF's default fill values.

Its guide tells readers not to assume the one for bytes, and xarray does not.
"""


def wrote(file: Any) -> bool:
    """Whether an HDF5 file says that it is netCDF-4, as those from netCDF 4.4.1 on do."""
    return "_NCProperties" in file.attrs


def is_placeholder(dataset: Any) -> bool:
    """Whether a dataset only gives the length of a dimension, and holds no values."""
    return "NAME" in dataset.attrs and _PLACEHOLDER in str(dataset.attrs["NAME"])


def variable_name(name: str) -> str:
    """Remove the prefix of a variable that shares a dimension's name but is not its coordinate."""
    return name.removeprefix(_RENAMED)


def fill_of(stored: np.dtype[Any], names: Collection[str]) -> float | None:
    """Return netCDF's default fill value for a variable whose attributes have these `names`."""
    # As unsigned, the default would be an ordinary value in the middle of the range.
    return None if "_Unsigned" in names else _DEFAULT_FILLS.get(stored.name)


def default_fill(dataset: Any, names: Collection[str], is_netcdf: bool) -> float | None:
    """Return the value that marks missing data in a netCDF variable with no `_FillValue`.

    `names` are those of the dataset's attributes, and `is_netcdf` is what its file says.
    """
    fill = fill_of(dataset.dtype, names)
    if fill is None or is_netcdf:
        return fill
    # An older netCDF file is recognised by its dimension attributes and its HDF5 fill value.
    has_dimensions = "DIMENSION_LIST" in names or "_Netcdf4Dimid" in names
    return fill if has_dimensions and dataset.fillvalue == np.array(fill, dataset.dtype) else None
