"""Codes: the bin numbers under which keys are counted, in the same order as the keys.

For data of at most 16 bits, a code is the key minus the lowest key, which loses nothing. Wider data
is rounded to the nearest float with `bits` bits of mantissa and no subnormals; integers are
converted to float64 first. Such a code is the number of steps from zero, with one page of codes per
power of two. Rounding is monotonic, so the code at a rank is the code of the value at that rank.
"""

import math
from typing import NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.kernels.coding import coding

LEAST_RTOL = 1e-6
"""The smallest tolerance whose codes still fit in 32 bits."""


class Grid(NamedTuple):
    """The mapping from keys to codes, which are split into pages."""

    bits: int
    """A page counts 2^bits codes."""
    pages: int
    """The number of pages that cover all codes of one slice."""
    zero: int
    """The code of zero."""
    mantissa: int = 0
    infinity: int = 0
    """The mantissa width and infinity key of the float format that is rounded, or 0 if it is exact.
    """


def exact(dtype: DType, absolute: bool) -> Grid:
    """Return the grid with a code for every key of a dtype of at most 16 bits."""
    bits = 8 if dtype.itemsize == 1 else 7
    return Grid(bits, 1 << 8 * dtype.itemsize - bits, -coding(dtype, absolute).low)


def rounded(dtype: DType, rtol: float) -> Grid:
    """Return the coarsest grid whose relative rounding error is below `rtol`, for a wide dtype."""
    code = coding(dtype if dtype.kind == "f" else dtypes.FLOAT64, False)
    bits = max(1, -math.frexp(rtol)[1])
    half = (code.infinity >> code.mantissa) + code.mantissa + 1
    return Grid(bits, 2 * half, half << bits, code.mantissa, code.infinity)


def values_of(codes: Array, grid: Grid) -> Array:
    """Return the float64 that each code of a rounded grid stands for."""
    floats = np.finfo(np.float32 if grid.mantissa == 23 else np.float64)
    steps = np.abs(codes - grid.zero)
    power, fraction = np.divmod(steps, 1 << grid.bits)
    with np.errstate(over="ignore"):
        sizes = np.ldexp(1 + fraction / (1 << grid.bits), power - 1 + floats.minexp - floats.nmant)
    # The largest finite numbers round up to the code just below infinity's, so cap them.
    finite = steps <= grid.zero - (1 << grid.bits)
    values: Array = np.sign(codes - grid.zero) * np.where(
        finite, np.minimum(sizes, floats.max), np.inf
    )
    return values
