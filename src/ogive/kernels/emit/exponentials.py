"""Logarithms, powers and hyperbolic functions. `elementary` states their accuracy."""

import math

import numpy as np

from ogive.core.dtypes import FLOAT32, FLOAT64, INT32, UINT32, UINT64
from ogive.kernels.compiler.values import Value, fma, intrinsic, minimum, where
from ogive.kernels.emit.series import (
    nearest,
    odd_series,
    polynomial,
    raw_bits,
    signed,
    single,
    with_slow_path,
)

# Minimax fits of the relative error, for float32.
_LOG = (
    *(-0.4999999, 0.33333948, -0.25001782, 0.19962151),
    *(-0.16570109, 0.14916925, -0.1430936, 0.087394305),
)
"""log(1 + f) = f + f² P(f), for 1 + f from √½ to √2."""
_EXP = (0.49999994, 0.16666521, 0.041668262, 0.008368673, 0.0013820995)
"""exp(r) = 1 + r + r² P(r), up to log √2."""
_SINH = (0.16666716, 0.0083302725, 0.00020373079)
"""sinh(x) = x + x³ P(x²), up to 1."""
_TANH = (-0.3333328, 0.13331406, -0.053736515, 0.020628167, -0.005692296)
"""tanh(x) = x + x³ P(x²), up to 0.625."""

# Taylor series, for float64.
_LOG_WIDE = tuple(2 / n for n in range(3, 23, 2))
"""2 atanh(s) = 2 s + s³ P(s²)."""
_EXP_WIDE = tuple(1 / math.factorial(n) for n in range(2, 14))

_LN2 = math.log(2)
_LN2_PARTS = {
    FLOAT32: (0.693359375, _LN2 - 0.693359375),
    FLOAT64: (2977044471 / 2**32, 1.9082149292705877e-10),
}
"""log 2 in two parts (Cody-Waite). The first is short, so its product with an exponent is exact."""


def _fraction_bits(x: Value) -> int:
    return int(np.finfo(x.dtype.numpy).nmant)


def _split_normal(x: Value) -> tuple[Value, Value]:
    """Return the integer k and the m from √½ to √2 for which x = 2^k m."""
    width, least = _fraction_bits(x), raw_bits(x.like(math.sqrt(0.5)))
    offset = raw_bits(x) - least
    return (offset >> width).to(INT32), ((offset & (1 << width) - 1) + least).bits(x.dtype)


def _split(x: Value) -> tuple[Value, Value]:
    """Return k and f such that x = 2^k (1 + f).

    If log x is infinite or NaN, k holds that result.
    """
    width, tiny = _fraction_bits(x), x.like(float(np.finfo(x.dtype.numpy).tiny))

    def slow_path() -> tuple[Value, Value]:
        small = x < tiny
        k, m = _split_normal(where(small, x * 2.0**width, x))
        k = k.to(x.dtype) - where(small, x.like(width), 0)
        k = where(x > 0, where(x < math.inf, k, x), where(x.eq(0), x.like(-math.inf), math.nan))
        return k, m

    unsigned = UINT32 if x.dtype is FLOAT32 else UINT64
    bits, low, high = (each.bits(unsigned) for each in (x, tiny, x.like(math.inf)))
    k, m = _split_normal(x)
    k, m = with_slow_path((k.to(x.dtype), m), bits - low >= high - low, slow_path)
    return k, m - 1


def _log_near_one(f: Value, terms: int = len(_LOG_WIDE)) -> Value:
    """Return log(1 + f). In float64 the series is truncated to `terms` terms."""
    if f.dtype is FLOAT32:
        return fma(f * f, polynomial(f, _LOG), f)
    s = f / (f + 2)
    square = s * s
    # Using 2 s = f - s f, the rounding error of s affects only the smaller term.
    return fma(s, fma(square, polynomial(square, _LOG_WIDE[:terms]), -f), f)


def log(x: Value) -> Value:
    k, f = _split(x)
    return fma(k, _LN2, _log_near_one(f))


@single
def log2(x: Value) -> Value:
    k, f = _split(x)
    return k + fma(f, 1 / _LN2, f * f * polynomial(f, [c / _LN2 for c in _LOG]))


@single
def log10(x: Value) -> Value:
    k, f = _split(x)
    scale, short = math.log10(math.e), 1233 / 4096
    rest = fma(k, math.log10(2) - short, f * f * polynomial(f, [c * scale for c in _LOG]))
    return fma(k, short, fma(f, scale, rest))


def _two_to(n: Value, like: Value) -> Value:
    """Return 2^n, which must be a normal number."""
    return ((n << _fraction_bits(like)) + raw_bits(like.like(1))).bits(like.dtype)


def _within(x: Value, limit: float) -> Value:
    """Clamp x to ±limit, keeping NaN."""
    x = where(x > limit, limit, x)
    return where(x < -limit, -limit, x)


def _exp_parts(x: Value, terms: int = len(_EXP_WIDE)) -> tuple[Value, Value]:
    """Return the integer n and the m near 1 for which exp(x) = 2^n m."""
    whole, n = nearest(x, 1 / _LN2)
    high, low = _LN2_PARTS[x.dtype]
    r = fma(whole, -low, fma(whole, -high, x))
    return n, fma(r * r, polynomial(r, _EXP if x.dtype is FLOAT32 else _EXP_WIDE[:terms]), r) + 1


def _scaled(m: Value, n: Value) -> Value:
    """Return 2^n m, multiplying in two steps so that overflow and underflow are correct."""
    half = n >> 1
    return m * _two_to(half, m) * _two_to(n - half, m)


def exp(x: Value) -> Value:
    n, m = _exp_parts(_within(x, 110 if x.dtype is FLOAT32 else 750))
    return _scaled(m, n)


@single
def pow(x: Value, y: Value) -> Value:
    # The exponent magnifies the logarithm's error up to 100 times, so both are taken in float64.
    k, f = (part.to(FLOAT64) for part in _split(abs(x)))
    n, m = _exp_parts(_within(y.to(FLOAT64) * fma(k, _LN2, _log_near_one(f, 6)), 110), 7)
    size = (m * _two_to(n, m)).to(FLOAT32)
    # From 2^24 on, every float32 is an even integer.
    capped = minimum(abs(y), 2.0**24)
    count = capped.to(INT32)
    whole = count.to(FLOAT32).eq(capped)
    sign = (raw_bits(x) & count << 31).bits(FLOAT32)
    result = where(whole, signed(size, sign), where((x < 0) & (x > -math.inf), math.nan, size))
    return where(y.eq(0) | x.eq(1) | x.eq(-1) & abs(y).eq(math.inf), 1, result)


def _half_exp(size: Value) -> Value:
    """Return exp(size) / 2, which overflows slightly later than exp does."""
    n, m = _exp_parts(where(size > 90, 90, size))
    return _scaled(m, n - 1)


@single
def sinh(x: Value) -> Value:
    size = abs(x)
    half = _half_exp(size)
    return signed(where(size < 1, odd_series(size, x * x, _SINH), half - 0.25 / half), x)


@single
def cosh(x: Value) -> Value:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@single
def tanh(x: Value) -> Value:
    size = abs(x)
    n, m = _exp_parts(2 * where(size > 10, 10, size))
    far = 1 - 2 / fma(m, _two_to(n, m), 1)
    return signed(where(size < 0.625, odd_series(size, x * x, _TANH), far), x)


def _log_one_plus(y: Value, doublings: Value | float = 0) -> Value:
    """Return log(2^doublings (1 + y)), for y from 0 to 2^126."""
    k, _ = _split_normal(y + 1)
    scale = _two_to(-k, y)
    # y + 1 has lost the low bits of y, so it is used only for its exponent.
    return fma(k.to(FLOAT32) + doublings, _LN2, _log_near_one(fma(y, scale, scale - 1)))


def _area(size: Value, y: Value) -> Value:
    """Return log(1 + y) for asinh and acosh. For a large `size`, y overflows and 2 size is used."""
    far = size > 2.0**60
    result = _log_one_plus(where(far, size * 2.0**-8, y), where(far, y.like(9), 0))
    return where(size < math.inf, result, size)


@single
def asinh(x: Value) -> Value:
    size, square = abs(x), x * x
    return signed(_area(size, size + square / (1 + intrinsic("sqrt", square + 1))), x)


@single
def acosh(x: Value) -> Value:
    over = x - 1
    return where(x < 1, math.nan, _area(x, over + intrinsic("sqrt", fma(over, over, over + over))))


@single
def atanh(x: Value) -> Value:
    size = abs(x)
    twice = size + size
    inside = 0.5 * _log_one_plus(fma(twice / (1 - size), size, twice))
    return signed(where(size < 1, inside, where(size.eq(1), x.like(math.inf), math.nan)), x)
