"""Quantile interpolation between two keys, which rounds exactly as `cpu/ranks.py` does."""

import triton
import triton.language as tl

from ogive.kernels.gpu import loading


@triton.jit
def _infinite(x: tl.tensor) -> tl.tensor:
    return tl.abs(x) == float("inf")


@triton.jit
def _between_floats(a: tl.tensor, b: tl.tensor, weight: tl.tensor) -> tl.tensor:
    middle = tl.where(_infinite(a + b), a * 0.5 + b * 0.5, (a + b) * 0.5)
    halved = 2 * (a * 0.5 + (b * 0.5 - a * 0.5) * weight)
    value = tl.where(_infinite(b - a), halved, a + (b - a) * weight)
    beyond = tl.where(weight > 0.5, value < middle, value > middle)
    value = tl.where(beyond | (weight == 0.5), middle, value)
    return tl.where(_infinite(a) | _infinite(b), a + b, value)


@triton.jit
def _between_integers(
    low: tl.tensor, high: tl.tensor, weight: tl.tensor, view: tl.constexpr
) -> tl.tensor:
    start, step = loading.integer_of_key(low, view), high.to(tl.int64) - low.to(tl.int64)
    upper, lower = start >> 32, start & 0xFFFFFFFF
    if view.pooled.kind == "i" and not view.absolute:
        upper, lower = upper + (upper < 0), lower - ((upper < 0).to(tl.int64) << 32)
    else:
        upper &= 0xFFFFFFFF
    upper = upper.to(tl.float64) + (step >> 32 & 0xFFFFFFFF).to(tl.float64) * weight
    return upper * 2.0**32 + (lower.to(tl.float64) + (step & 0xFFFFFFFF).to(tl.float64) * weight)


@triton.jit
def answer(
    low: tl.tensor,
    high: tl.tensor,
    weight: tl.tensor,
    void: tl.tensor,
    picks: tl.constexpr,
    view: tl.constexpr,
) -> tl.tensor:
    """Return a picked integer, or a float, which is NaN for a `void` slice."""
    if picks and view.pooled.kind != "f":
        return loading.integer_of_key(low, view)
    elif picks:
        return tl.where(void, float("nan"), loading.float_of_key(low, view.pooled))
    else:
        if view.pooled.kind == "f":
            a = loading.float_of_key(low, view.pooled).to(tl.float64)
            b = loading.float_of_key(high, view.pooled).to(tl.float64)
            value = _between_floats(a, b, weight)
        else:
            a, b = loading.float_of_integer(low, view), loading.float_of_integer(high, view)
            value = _between_integers(low, high, weight, view)
        value = tl.where(value > b, b, tl.where(value < a, a, value))
        return tl.where(void, float("nan"), tl.where((weight == 0) | (low == high), a, value))
