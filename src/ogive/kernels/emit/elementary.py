"""Elementary functions of float32 and float64 scalars and vectors.

The float32 functions are vectorised, are accurate to 3 ulp over their whole range with or without
fused multiply-adds, and follow C's special cases. The float64 functions call the C library for each
lane, except `sqrt`, `rsqrt`, `exp` and `log`. A lane's result never depends on the other lanes or
on their number.
"""

import math
from collections.abc import Callable

from ogive.core.dtypes import FLOAT32, FLOAT64, INT32
from ogive.kernels.compiler.values import Value, fma, intrinsic, where
from ogive.kernels.emit.exponentials import (
    acosh,
    asinh,
    atanh,
    cosh,
    exp,
    log,
    log2,
    log10,
    pow,
    sinh,
    tanh,
)
from ogive.kernels.emit.series import (
    library,
    nearest,
    odd_series,
    polynomial,
    raw_bits,
    signed,
    single,
    with_slow_path,
)

__all__ = [
    "FUNCTIONS", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh",
    "exp", "log", "log2", "log10", "pow", "rsqrt", "sin", "sinh", "sqrt", "tan", "tanh",
]  # fmt: skip

# Minimax polynomials for the relative error. They give P in x + x³ P(x²), except that the cosine's
# is the whole function of x².
_SIN = (-0.16666655, 0.008332189, -0.00019518292)
_COS = (1, -0.5, 0.041666646, -0.0013887311, 2.4432557e-05)
"""The sine and the cosine are valid up to π / 4."""
_ASIN = (0.16666752, 0.074953094, 0.04546915, 0.024184778, 0.042158306)
"""Valid up to ½."""
_ATAN = (
    *(-0.33333153, 0.19993769, -0.14211024, 0.10665893),
    *(-0.075519934, 0.043209426, -0.01636652, 0.0029203598),
)
"""Valid up to 1."""

_RIGHT = math.pi / 2
_RIGHT_EXCESS = 4.371139e-08
"""The amount by which π / 2 in float32 exceeds the true value."""
_RIGHT_PARTS = (421657428 / 2**28, 9.920935796805404e-10)
"""π / 2 in two parts (Cody-Waite). The first times an integer below 2^24 is exact in float64."""


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)


@single
def cbrt(x: Value) -> Value:
    # Scaling towards 1 normalises subnormals, and keeps the cubes below from overflowing.
    small = abs(x) < 1
    size = abs(x) * where(small, x.like(2.0**24), 2.0**-24)
    # A float's bits approximate its logarithm, so dividing them by 3 gives the root within 4 %.
    root = fma(raw_bits(size).to(FLOAT32), 1 / 3, (127 * 2 / 3 - 0.033) * 2**23)
    root = root.to(INT32).bits(FLOAT32)
    cube = root * root * root
    root = root * (fma(size, 2, cube) / fma(cube, 2, size))  # Halley's step, then Newton's.
    root = fma(size / (root * root) - root, 1 / 3, root)
    root = root * where(small, x.like(2.0**-8), 2.0**8)
    return where((size > 0) & (size < math.inf), signed(root, x), x)


def _quadrant(x: Value) -> tuple[Value, Value]:
    """Return the integer n and the float64 r within π / 4 for which |x| = n π / 2 + r."""
    size = abs(x).to(FLOAT64)
    whole, n = nearest(size, 1 / _RIGHT)
    high, low = _RIGHT_PARTS
    return n.to(INT32), fma(whole, -low, fma(whole, -high, size))


def _unless_huge(name: str, x: Value, result: Value) -> Value:
    """Call the C library for lanes that are too large for the range reduction in `_quadrant`."""
    huge = abs(x) > 2.0**24
    return with_slow_path([result], huge, lambda: [where(huge, library(name, x), result)])[0]


def _flipped(x: Value, sign: Value) -> Value:
    """Negate the lanes in which the top bit of `sign` is set."""
    return (raw_bits(x) ^ sign & -(1 << 31)).bits(FLOAT32)


def _sine(n: Value, r: Value) -> Value:
    """Return sin(n π / 2 + r)."""
    r = r.to(FLOAT32)
    square = r * r
    size = where(n << 31 < 0, polynomial(square, _COS), odd_series(r, square, _SIN))
    return _flipped(size, n << 30)


@single
def sin(x: Value) -> Value:
    return _unless_huge("sin", x, _flipped(_sine(*_quadrant(x)), raw_bits(x)))


@single
def cos(x: Value) -> Value:
    n, r = _quadrant(x)
    return _unless_huge("cos", x, _sine(n + 1, r))


@single
def tan(x: Value) -> Value:
    n, r = _quadrant(x)
    square, odd = r * r, n << 31 < 0
    # Lambert's continued fraction, truncated to five terms. Odd quadrants take the negated
    # reciprocal.
    above = (r * polynomial(square, (1, -1 / 9, 1 / 945))).to(FLOAT32)
    below = polynomial(square, (1, -4 / 9, 1 / 63)).to(FLOAT32)
    result = where(odd, -below, above) / where(odd, above, below)
    return _unless_huge("tan", x, _flipped(result, raw_bits(x)))


def _arc(x: Value) -> tuple[Value, Value]:
    """Return whether |x| > ½, and acos(|x|) / 2 if so or else asin(|x|)."""
    size = abs(x)
    far = size > 0.5
    square = where(far, fma(size, -0.5, 0.5), x * x)
    return far, odd_series(where(far, sqrt(square), size), square, _ASIN)


@single
def asin(x: Value) -> Value:
    far, arc = _arc(x)
    return signed(where(far, fma(arc, -2, _RIGHT) - _RIGHT_EXCESS, arc), x)


@single
def acos(x: Value) -> Value:
    far, arc = _arc(x)
    arc = signed(arc, x)
    return where(far, fma(arc, 2, where(x < 0, x.like(math.pi), 0)), _RIGHT - arc)


def _angle(slope: Value, steep: Value) -> Value:
    """Return the arctangent of a slope from 0 to 1, or of its reciprocal where it is `steep`."""
    angle = odd_series(slope, slope * slope, _ATAN)
    return where(steep, _RIGHT - angle - _RIGHT_EXCESS, angle)


@single
def atan(x: Value) -> Value:
    size = abs(x)
    steep = size > 1
    return signed(_angle(where(steep, 1 / size, size), steep), x)


@single
def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    steep = rise > run
    slope = where(steep, run, rise) / where(steep, rise, run)
    # The ratio of two zeros or of two infinities is NaN, but C defines their slopes as 0 and 1.
    angle = _angle(where(rise.eq(run), where(run > 0, x.like(1), 0), slope), steep)
    return signed(where(raw_bits(x) < 0, math.pi - angle, angle), y)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    function.__name__: function
    for function in (
        *(sqrt, rsqrt, cbrt, exp, log, log2, log10, pow),
        *(sin, cos, tan, asin, acos, atan, atan2),
        *(sinh, cosh, tanh, asinh, acosh, atanh),
    )
}
