"""What JPEG does to a block of 8x8 bytes: the DCT, quantisation and the inverse DCT.

The transforms are Loeffler, Ligtenberg and Moschytz's, with factors of 13 fractional bits. They
round where libjpeg's accurate integer transforms do, and so have the same results.
"""

from collections.abc import Sequence
from math import cos, pi, sqrt

from ogive.core.dtypes import FLOAT32, INT32, UINT8
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value, clamp, intrinsic, transposed

_BITS = 13
_SPARE = 2
"""The fractional bits that are kept between the two passes of a transform."""


def _factor(*multiples: int) -> int:
    """Return sqrt(2) times the sum of cos(k pi / 16), in fixed point. A negative k subtracts."""
    total = sum(cos(k * pi / 16) * k / abs(k) for k in multiples)
    return round(sqrt(2) * total * (1 << _BITS))


def rounded_shift(value: Value, bits: int) -> Value:
    return value + (1 << bits - 1) >> bits


def _even(a: Value, b: Value) -> tuple[Value, Value]:
    """Multiply by the matrix of frequencies 2 and 6, which is symmetric and so serves both ways."""
    both = (a + b) * _factor(6)
    return both + a * _factor(2, -6), both - b * _factor(2, 6)


def _odd(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    """The same for frequencies 1, 3, 5 and 7."""
    total = (a + b + c + d) * _factor(3)
    ad, bc = (a + d) * _factor(7, -3), (b + c) * _factor(-1, -3)
    ac, bd = total + (a + c) * _factor(5, -3), total + (b + d) * _factor(-3, -5)
    return [
        a * _factor(1, 3, -5, -7) + ad + ac,
        b * _factor(1, 3, 5, -7) + bc + bd,
        c * _factor(1, 3, -5, 7) + bc + ac,
        d * _factor(-1, 3, 5, -7) + ad + bd,
    ]


def _forward(x: Sequence[Value], shift: int) -> list[Value]:
    a, b, c, d = (x[i] + x[7 - i] for i in range(4))
    second, sixth = _even(a - d, b - c)
    even = [(a + d) + (b + c) << _BITS, second, (a + d) - (b + c) << _BITS, sixth]
    odd = _odd(*(x[i] - x[7 - i] for i in range(4)))
    return [rounded_shift(y, shift) for pair in zip(even, odd, strict=True) for y in pair]


def _inverse(x: Sequence[Value], shift: int) -> list[Value]:
    half = 1 << shift - 1
    a, b = (x[0] + x[4] << _BITS) + half, (x[0] - x[4] << _BITS) + half
    c, d = _even(x[2], x[6])
    pairs = list(zip([a + c, b + d, b - d, a - c], _odd(*x[1::2]), strict=True))
    return [e + o >> shift for e, o in pairs] + [e - o >> shift for e, o in reversed(pairs)]


def _quantized(row: Value, steps: Value, reciprocals: Value) -> Value:
    """Round eight times the coefficients to multiples of `steps`, with ties away from zero."""
    # Adding a half keeps the quotient far enough from a tie that float32 cannot move it across.
    real = row.to(FLOAT32)
    nudged = real + intrinsic("copysign", real.like(0.5), real)
    return (intrinsic("rint", nudged * reciprocals) * steps).to(INT32)


def distort_block(block: Value, pitch: Value, table: Value) -> None:
    """Compress and decompress a block in place.

    `table` holds 64 float32 steps, and then the reciprocal of eight times each.
    """
    rows = [load(block + y * pitch, UINT8, 8).to(INT32) - 128 for y in range(8)]
    rows = transposed(_forward(transposed(rows), _BITS - _SPARE))
    rows = [
        _quantized(row, *(load(table + at + 32 * y, FLOAT32, 8) for at in (0, 256)))
        for y, row in enumerate(_forward(rows, _BITS + _SPARE))
    ]
    rows = transposed(_inverse(transposed(_inverse(rows, _BITS - _SPARE)), _BITS + _SPARE + 3))
    for y, row in enumerate(rows):
        store(block + y * pitch, clamp(row + 128, 0, 255).to(UINT8))
