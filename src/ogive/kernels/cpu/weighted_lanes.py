"""The sums of `w * (x - pivot)**k` in SIMD lanes, for the kernels of weighted moments."""

import math
from typing import TypeAlias

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load_some
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Values
from ogive.kernels.cpu.lanes import (
    deviation,
    is_nan,
    widened_range,
)
from ogive.kernels.cpu.loading import is_float, key_lanes

Powers: TypeAlias = tuple[Vec, Vec, Vec, Vec, Vec]
"""For each lane, the sums of `w * (x - pivot)**k` for k from 0 to 4."""
Sums: TypeAlias = tuple[Powers, Vec, Vec, Vec, Vec, Vec]
"""The powers, the least and the greatest value, a check of the weights, and two counts.

The check is negative after a bad weight. The counts are of the values that were summed,
and of those that were not masked.
"""
Centre: TypeAlias = tuple[Vec, float, float]
"""The pivot in every lane, the scale of the values, and that of the weights."""


@inline
def weights_at(weights: Values, at: int, live: int) -> Vec:
    """Load up to `live` adjacent weights, or spread the one that a whole run shares."""
    if weights.strides[2] == 0:
        return v.as_float(v.splat(get(weights, at), key_lanes(weights), LANES))
    return v.as_float(load_some(weights, at, LANES, live))


@inline
def _add_powers(powers: Powers, w: Vec, d: Vec, higher: bool) -> Powers:
    s0, s1, s2, s3, s4 = powers
    once = w * d
    if not higher:
        return s0 + w, s1 + once, v.fma(once, d, s2), s3, s4
    twice = once * d
    return s0 + w, s1 + once, s2 + twice, v.fma(twice, d, s3), v.fma(twice * d, d, s4)


@inline
def _past_finite(bits: Vec) -> Vec:
    """Add 1 to the exponents of floats, which sets the sign of infinity and of NaN."""
    return bits + (1 << (52 if v.width(bits) == 64 else 23))


@inline
def add_present(
    values: Values, sums: Sums, x: Vec, w: Vec, present: Vec, centre: Centre, higher: bool
) -> Sums:
    """Add the lanes that are `present`, except NaN."""
    powers, least, greatest, check, count, unmasked = sums
    pivot, scale, weight_scale = centre
    bits = v.as_signed(w + 0.0)  # This turns -0.0 into 0.0.
    check |= bits | _past_finite(bits)
    counted = present & ~is_nan(values, x)
    x = v.where(counted, x, pivot)
    least, greatest = widened_range(values, least, greatest, x)
    w = v.convert(v.where(counted, w, 0.0), np.float64) * weight_scale
    d = deviation(values, x, pivot, v.splat(scale, np.float64, LANES))
    count, unmasked = count - v.convert(counted, count), unmasked - v.convert(present, count)
    return _add_powers(powers, w, d, higher), least, greatest, check, count, unmasked


@inline
def add_clean(values: Values, sums: Sums, x: Vec, w: Vec, pivot: Vec, higher: bool) -> Sums:
    """Add all the lanes, and leave the check and the counts alone. NaN spoils the sums."""
    powers, least, greatest = sums[:3]
    if is_float(values):
        low, high, own = v.as_float(least), v.as_float(greatest), v.as_float(x)
        least = v.as_signed(v.where(low < own, low, own))
        greatest = v.as_signed(v.where(high > own, high, own))
    else:
        least, greatest = widened_range(values, least, greatest, x)
    d = deviation(values, x, pivot, v.splat(1, np.float64, LANES))
    return _add_powers(powers, v.convert(w, np.float64), d, higher), least, greatest, *sums[3:]


@inline
def no_sums(values: Values, weights: Values, pivot: Vec) -> Sums:
    zero, none = v.splat(0, np.float64, LANES), key_lanes(values)
    return (zero, zero, zero, zero, zero), pivot, pivot, key_lanes(weights), none, none


@inline
def were_clean(sums: Sums, lightest: Vec) -> bool:
    """Tell whether `add_clean` met no NaN, and only positive and finite weights.

    A NaN among the values or the weights reaches the second sum, and an infinite weight the first.
    """
    s0, s1 = sums[0][:2]
    return bool(v.bitmask((lightest > 0) & (s0 < math.inf) & (s1 == s1)) == (1 << LANES) - 1)
