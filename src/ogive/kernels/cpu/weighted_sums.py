"""The table of weighted moments, and how partial results are merged.

Up to OFFSET its rows are those that `sums.py` describes. The rest are:

- M2, the weighted mean of `(x - mean)**2`. It is a mean and not a sum, so that the size of the
  weights cannot make it overflow or vanish.
- WEIGHT, the sum of the weights. If HEAVY is 1, it has been multiplied by SHRINK.
- M3 and M4, which are like M2. Only a table for skewness and kurtosis has them.

OFFSET and the moments are of the values times `scale_for` their range.
"""

import math
from typing import TypeAlias

import numpy as np

from ogive.kernels.coding import Coding
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline, routine
from ogive.kernels.cpu import central_moments
from ogive.kernels.cpu.annotations import FloatTable, IntTable
from ogive.kernels.cpu.scalars import before, difference, from_bits, to_bits, value_of
from ogive.kernels.cpu.sums import moved
from ogive.kernels.tables import (
    COUNT,
    GREATEST,
    HEAVY,
    LEAST,
    M2,
    M3,
    M4,
    MASKED,
    NANS,
    OFFSET,
    PIVOT,
    WEIGHT,
)

SHRINK = 2.0**-700
_HEAVIEST = 2.0**350

Extent: TypeAlias = tuple[int, int, int]
"""The least and the greatest of some values, and a pivot between them, as wide values."""
Shape: TypeAlias = tuple[float, float, float, float]
"""The rows OFFSET, M2, M3 and M4."""


@inline
def scale_for(floating: bool, least: int, greatest: int) -> float:
    """Return a power of two that keeps the fourth power of the range far from float64's limits."""
    span = from_bits(greatest) - from_bits(least) if floating else 0.0
    if 2.0**-150 <= span <= 2.0**150 or span == 0:
        return 1.0
    return float(v.lane(central_moments.scale_for(v.splat(span, np.float64, 1)), 0))


@inline
def weight_scale_for(total: float) -> float:
    """Return a power of two by which weights with this sum can multiply such a fourth power."""
    return SHRINK if total > _HEAVIEST else 1 / SHRINK if 0 < total < 1 / _HEAVIEST else 1.0


@inline
def nearest(floating: bool, extent: Extent, offset: float, scale: float) -> int:
    """Return the wide value nearest to `pivot + offset`, which rounding may put out of range."""
    least, greatest, pivot = extent
    if offset >= difference(floating, greatest, pivot, scale):
        return greatest
    if not offset > difference(floating, least, pivot, scale):  # An infinity makes it NaN.
        return least
    return moved(floating, pivot, offset, scale)


@inline
def central(weight: float, s1: float, s2: float, s3: float, s4: float) -> Shape:
    """Return the table's rows, given the sums of `w * (x - pivot)**k` for k from 0 to 4."""
    offset, s2, s3, s4 = s1 / weight, s2 / weight, s3 / weight, s4 / weight
    m3 = s3 - offset * (s2 * 3 - offset * offset * 2)
    m4 = s4 - offset * (s3 * 4 - offset * (s2 * 6 - offset * offset * 3))
    return offset, s2 - offset * offset, m3, m4


@inline
def _rescaled(shape: Shape, r: float) -> Shape:
    """The powers of `r` may overflow where the moments are 0, so it multiplies them repeatedly."""
    return shape[0] * r, shape[1] * r * r, shape[2] * r * r * r, shape[3] * r * r * r * r


@inline
def _extent_at(table: IntTable, s: int) -> Extent:
    return table[LEAST, s], table[GREATEST, s], table[PIVOT, s]


@inline
def _shape_at(table: IntTable, s: int) -> Shape:
    offset, m2 = from_bits(table[OFFSET, s]), from_bits(table[M2, s])
    if table.shape[0] > M4:
        return offset, m2, from_bits(table[M3, s]), from_bits(table[M4, s])
    return offset, m2, 0.0, 0.0


@inline
def _combined(
    floating: bool, shares: tuple[float, float], x: Extent, a: Shape, y: Extent, b: Shape
) -> tuple[Extent, Shape]:
    """Return the moments of two sets of values together, given their shares of the weight."""
    least = x[0] if before(floating, x[0], y[0]) else y[0]
    greatest = x[1] if before(floating, y[1], x[1]) else y[1]
    scale = scale_for(floating, least, greatest)
    scale_a, scale_b = scale_for(floating, x[0], x[1]), scale_for(floating, y[0], y[1])
    if scale_a != scale or scale_b != scale:
        a, b = _rescaled(a, scale / scale_a), _rescaled(b, scale / scale_b)
    p, q = shares
    gap = difference(floating, y[2], x[2], scale) + (b[0] - a[0])
    up, down = gap * q, gap * p
    m2, m3, m4 = central_moments.joined(
        (a[1] * p, a[2] * p, a[3] * p), (b[1] * q, b[2] * q, b[3] * q), up, down, 1.0
    )
    # Start from the heavier side, whose mean moves less.
    pivot, offset = (x[2], a[0] + up) if p >= q else (y[2], b[0] - down)
    nearer = nearest(floating, (least, greatest, pivot), offset, scale)
    offset -= difference(floating, nearer, pivot, scale)
    return (least, greatest, nearer), (offset, m2, m3, m4)


@routine
def absorb(
    floating: bool,
    table: IntTable,
    s: int,
    n: int,
    weight: float,
    heavy: bool,
    extent: Extent,
    shape: Shape,
) -> None:
    """Merge the moments of `n` more values, at least one, into slice `s`."""
    own, own_heavy = from_bits(table[WEIGHT, s]), table[HEAVY, s] != 0
    shrunk = heavy or own_heavy or weight > _HEAVIEST
    if shrunk:
        own, weight = own if own_heavy else own * SHRINK, weight if heavy else weight * SHRINK
    total = own + weight
    if table[COUNT, s] > 0:
        shares = own / total, weight / total
        extent, shape = _combined(
            floating, shares, _extent_at(table, s), _shape_at(table, s), extent, shape
        )
    table[COUNT, s] += n
    table[WEIGHT, s], table[HEAVY, s] = to_bits(total), int(shrunk)
    table[LEAST, s], table[GREATEST, s], table[PIVOT, s] = extent
    table[OFFSET, s], table[M2, s] = to_bits(shape[0]), to_bits(shape[1])
    if table.shape[0] > M4:
        table[M3, s], table[M4, s] = to_bits(shape[2]), to_bits(shape[3])


@compiled_with(Passes.UNROLL)
def merge(floating: bool, table: IntTable, other: IntTable) -> None:
    for s in range(table.shape[1]):
        table[NANS, s] += other[NANS, s]
        table[MASKED, s] += other[MASKED, s]
        if other[COUNT, s] > 0:
            weight, heavy = from_bits(other[WEIGHT, s]), other[HEAVY, s] != 0
            extent, shape = _extent_at(other, s), _shape_at(other, s)
            absorb(floating, table, s, other[COUNT, s], weight, heavy, extent, shape)


@compiled_with(Passes.UNROLL)
def conclude(code: Coding, ddof: float, table: IntTable, out: FloatTable) -> None:
    """Write the mean, variance, standard deviation and weight to the rows of `out`.

    The minimum and maximum in `table` are converted from keys to integers in place.
    """
    for s in range(table.shape[1]):
        n, mean, variance, deviation = table[COUNT, s], math.nan, math.nan, math.nan
        least, greatest = value_of(code, table[LEAST, s]), value_of(code, table[GREATEST, s])
        weight, shrunk = from_bits(table[WEIGHT, s]), SHRINK if table[HEAVY, s] else 1.0
        if n > 0 and (math.isinf(least) or math.isinf(greatest)):
            mean = least + greatest
        elif n > 0:
            unit = 1 / scale_for(code.floating, table[LEAST, s], table[GREATEST, s])
            mean = value_of(code, table[PIVOT, s]) + from_bits(table[OFFSET, s]) * unit
            if weight > ddof * shrunk:
                scaled = from_bits(table[M2, s]) * (weight / (weight - ddof * shrunk))
                variance, deviation = scaled * unit * unit, math.sqrt(scaled) * unit
        out[0, s], out[1, s], out[2, s], out[3, s] = mean, variance, deviation, weight / shrunk
        table[LEAST, s] = wrapped(table[LEAST, s] + code.bias)
        table[GREATEST, s] = wrapped(table[GREATEST, s] + code.bias)


@compiled_with(Passes.UNROLL)
def conclude_higher(table: IntTable, out: FloatTable) -> None:
    """Fill the rows of `out` with skewness and excess kurtosis. Neither depends on the scale."""
    for s in range(table.shape[1]):
        _, m2, m3, m4 = _shape_at(table, s)
        m2 = m2 if m2 > 0 else math.nan
        out[0, s], out[1, s] = m3 / m2 / math.sqrt(m2), m4 / m2 / m2 - 3
