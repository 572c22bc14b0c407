"""The unit of data that a plan scans."""

from typing import NamedTuple

from ogive.core.dtypes import Array, DType


class Block(NamedTuple):
    """An `(outer, kept, inner)` view: `values[:, k, :]` belongs to slice `first + k`."""

    values: Array
    """Not empty, in native byte order, with any strides."""
    mask: Array | None
    """Booleans of the same shape: which values count."""
    dtype: DType
    first: int
    nodata: float | None
    """A value of `dtype` that does not count."""
