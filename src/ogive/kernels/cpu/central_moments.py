"""The table of central moments up to the fourth, and its arithmetic.

It is an int64 table with a column for each slice. After the counts come the bits of six floats.
The mean is `HIGH + LOW`, in two floats so that no large offset in the data costs precision, and
`Mk` is the sum of `(x - mean)**k`. All five are of the values times `scale_for(PEAK)`, so that
fourth powers neither overflow nor vanish. `PEAK` is the greatest magnitude.

The functions take vectors with a slice in each lane. A single slice is a vector of one lane.
"""

import math
from typing import TypeAlias

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import load, store
from ogive.kernels.compiler.kernel import Kernel, compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline, routine
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import FloatTable, IntTable
from ogive.kernels.cpu.scalars import from_bits
from ogive.kernels.tables import CENTRAL_MOMENTS, COUNT, COUNTS, MASKED, NANS

PEAK, HIGH, LOW, M2, M3, M4 = range(COUNTS, CENTRAL_MOMENTS)

Counts: TypeAlias = tuple[Vec, Vec, Vec]
"""The rows COUNT, NANS and MASKED."""
Moments: TypeAlias = tuple[Vec, Vec, Vec, Vec, Vec, Vec]
"""The rows from PEAK on, as floats."""
Powers: TypeAlias = tuple[Vec, Vec, Vec]
"""The rows M2, M3 and M4."""


@inline
def scale_for(peak: Vec) -> Vec:
    """Return the power of two that brings an extreme magnitude near 1, and 1 for any other.

    Values that are not all equal span at least 2**-53 of their greatest magnitude, so the sum of
    their scaled fourth powers is far from both ends of float64's range.
    """
    exponent = v.as_signed(peak) & 0x7FF << 52
    inverse = v.as_float(v.maximum((exponent ^ 0x7FF << 52) - (1 << 52), 1 << 52))
    return v.where((peak > 2.0**150) | (peak < 2.0**-150) & (peak > 0), inverse, 1.0)


@inline
def _rescaled(moments: Moments, peak: Vec) -> Moments:
    own, high, low, m2, m3, m4 = moments
    r = scale_for(peak) / scale_for(own)  # Its powers may overflow where the moments are 0.
    return peak, high * r, low * r, m2 * r * r, m3 * r * r * r, m4 * r * r * r * r


@inline
def joined(a: Powers, b: Powers, up: Vec, down: Vec, n: Vec) -> Powers:
    """Return M2, M3 and M4 of two sets of `n` values in all, by Pébay's formulas.

    The joint mean lies `up` above that of a, and `down` below that of b. Scalars serve too.
    """
    (a2, a3, a4), (b2, b3, b4) = a, b
    between = up * down * n
    m2 = a2 + b2 + between
    m3 = a3 + b3 + between * (down - up) + (down * b2 - up * a2) * 3
    m4 = a4 + b4 + between * (down * down - down * up + up * up)
    m4 += (down * down * b2 + up * up * a2) * 6 + (down * b3 - up * a3) * 4
    return m2, m3, m4


@inline
def _combined(count_a: Vec, a: Moments, count_b: Vec, b: Moments) -> Moments:
    """Return the moments of two sets of values together."""
    peak = v.maximum(a[0], b[0])
    if v.bitmask(scale_for(a[0]) != scale_for(b[0])):
        a, b = _rescaled(a, peak), _rescaled(b, peak)
    (high_a, low_a), (high_b, low_b) = a[1:3], b[1:3]
    n = v.maximum(count_a + count_b, 1.0)
    share_a, share_b = count_a / n, count_b / n
    gap = (high_b - high_a) + (low_b - low_a)
    up, down = gap * share_b, gap * share_a
    m2, m3, m4 = joined(a[3:], b[3:], up, down, n)
    # Start from the heavier side, whose mean moves less.
    heavier = count_a >= count_b
    high, low = v.where(heavier, high_a, high_b), v.where(heavier, low_a + up, low_b - down)
    mean = high + low
    return peak, mean, low - (mean - high), m2, m3, m4


@inline
def _counts_at(table: IntTable, s: int, lanes: int) -> Counts:
    return load(table[COUNT], s, lanes), load(table[NANS], s, lanes), load(table[MASKED], s, lanes)


@inline
def _moments_at(table: IntTable, s: int, lanes: int) -> Moments:
    return (
        v.as_float(load(table[PEAK], s, lanes)),
        v.as_float(load(table[HIGH], s, lanes)),
        v.as_float(load(table[LOW], s, lanes)),
        v.as_float(load(table[M2], s, lanes)),
        v.as_float(load(table[M3], s, lanes)),
        v.as_float(load(table[M4], s, lanes)),
    )


@inline
def write(table: IntTable, s: int, counts: Counts, moments: Moments) -> None:
    """Overwrite the slices from `s` on."""
    store(table[COUNT], s, counts[0])
    store(table[NANS], s, counts[1])
    store(table[MASKED], s, counts[2])
    store(table[PEAK], s, moments[0])
    store(table[HIGH], s, moments[1])
    store(table[LOW], s, moments[2])
    store(table[M2], s, moments[3])
    store(table[M3], s, moments[4])
    store(table[M4], s, moments[5])


@inline
def absorb(table: IntTable, s: int, lanes: int, counts: Counts, moments: Moments) -> None:
    """Add more values to the slices from `s` on."""
    had, nans, masked = _counts_at(table, s, lanes)
    if v.bitmask(had != 0):
        old, new = v.convert(had, np.float64), v.convert(counts[0], np.float64)
        moments = _combined(old, _moments_at(table, s, lanes), new, moments)
    write(table, s, (had + counts[0], nans + counts[1], masked + counts[2]), moments)


@routine
def absorb_columns(table: IntTable, s: int, other: IntTable, t: int, count: int) -> None:
    """Add `count` columns of `other`, from `t` on, to the slices from `s` on."""
    whole = count & -LANES
    for i in range(0, whole, LANES):
        counts, moments = _counts_at(other, t + i, LANES), _moments_at(other, t + i, LANES)
        absorb(table, s + i, LANES, counts, moments)
    for i in range(whole, count):
        absorb(table, s + i, 1, _counts_at(other, t + i, 1), _moments_at(other, t + i, 1))


@compiled_with(Passes.UNROLL)
def merge(table: IntTable, other: IntTable) -> None:
    absorb_columns(table, 0, other, 0, table.shape[1])


@Kernel
def conclude(table: IntTable, out: FloatTable) -> None:
    """Fill the rows of `out` with skewness and excess kurtosis. Neither depends on the scale."""
    for s in range(table.shape[1]):
        m2 = from_bits(table[M2, s])
        inverse = 1 / (m2 if m2 > 0 else math.nan)
        precision = table[COUNT, s] * inverse
        out[0, s] = from_bits(table[M3, s]) * inverse * math.sqrt(precision)
        out[1, s] = from_bits(table[M4, s]) * inverse * precision - 3
