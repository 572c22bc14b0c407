"""`Stats`, the result of `summarize`."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType


@cache
def element_dtype(dtype: DType, absolute: bool, unit: bool) -> DType:
    """Return the dtype of a result that is one of the data's values."""
    if unit and dtype.kind != "f":
        return dtypes.FLOAT64
    return dtypes.magnitude(dtype) if absolute else dtype


@cache
def quantile_dtype(dtype: DType, absolute: bool, unit: bool, picks: bool) -> DType:
    """Return the dtype of the quantiles of a method that `picks` an element, or interpolates."""
    if picks:
        return element_dtype(dtype, absolute, unit)
    return dtypes.FLOAT32 if dtype.kind == "f" and dtype.itemsize < 8 else dtypes.FLOAT64


class Histogram(NamedTuple):
    """Exact counts of each slice's finite values in equal bins, which the last axis follows."""

    counts: Array
    edges: Array
    """Each slice's own. Bin i holds the values from `edges[..., i]` up to but not the next."""


@dataclass(frozen=True, eq=False, repr=False)
class Stats:
    """Exact statistics, with an entry for each slice: NumPy scalars if no axis was kept."""

    count: Any
    nans: Any
    masked: Any
    min: Any
    max: Any
    mean: Any
    var: Any
    std: Any
    q: Array
    quantiles: Array
    histogram: Histogram | None
    skipped: tuple[str, ...]
    dtype: str
    method: str
    ddof: float
    abs: bool
    unit: bool
    rtol: float = 0.0
