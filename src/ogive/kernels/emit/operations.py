"""The elementwise operations of a map stage. Operands already have the dtype to compute in."""

import operator
from collections.abc import Callable
from functools import partial

from ogive.core.dtypes import FLOAT32, FLOAT64, INT16, INT32, UINT8, UINT16, UINT32, DType
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.values import Value, fma, intrinsic, maximum, minimum, where
from ogive.kernels.emit.elementary import FUNCTIONS
from ogive.kernels.emit.lookups import lookup


def _divisor(a: Value, b: Value) -> tuple[Value, Value]:
    """Adjust the operands so that division cannot trap on zero, or on the lowest integer over -1.

    Callers have rejected zero divisors, but padding and unused lanes may still contain them.
    """
    if a.dtype.kind == "i":
        return where(b.eq(-1), -a, a), where(b.eq(0) | b.eq(-1), 1, b)
    return a, where(b.eq(0), 1, b)


def _quotient(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        return intrinsic("floor", a / b)
    a, b = _divisor(a, b)
    if a.dtype.itemsize > 4:
        return a / b
    # x86 has no vector integer division, and these floats are wide enough to give exact results.
    real = FLOAT32 if a.dtype.itemsize < 4 else FLOAT64
    return (a.to(real) / b.to(real)).to(INT32 if a.dtype.itemsize < 4 else a.dtype).to(a.dtype)


def _remainder(a: Value, b: Value) -> Value:
    return a % b if a.dtype.kind == "f" else a - _quotient(a, b) * b


def _integer_power(base: Value, exponent: Value) -> Value:
    result, square = base.like(1), base
    for bit in range(8 * base.dtype.itemsize):
        result = where((exponent >> bit & 1).ne(0), result * square, result)
        square = square * square
    if base.dtype.kind == "u":
        return result
    return where((exponent < 0) & abs(base).ne(1), 0, result)  # Negative powers truncate to zero.


def _luma(red: Value, green: Value, blue: Value) -> Value:
    """Return the grey of three bytes as OpenCV does: (9798 r + 19235 g + 3735 b) / 2^15, rounded.

    The weights add up to 2^15, so this is green plus two weighted differences. Each weight is split
    at its seventh bit, so that the sums fit 16 bits and are still exact. Taking the even and the
    odd bytes apart widens them without a shuffle.
    """

    def grey(r: Value, g: Value, b: Value) -> Value:
        r, b = r - g, b - g
        low = r * (9798 & 127) + b * (3735 & 127)
        high = r * (9798 >> 7) + b * (3735 >> 7)
        return g + (high + (low >> 7) + 128 >> 8)

    pairs = [channel.bits(UINT16) for channel in (red, green, blue)]
    even, odd = (grey(*((x >> bit & 255).bits(INT16) for x in pairs)) for bit in (0, 8))
    return (even | odd << 8).bits(UINT8)


def _extreme(choose: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: where(a.ne(a), a, choose(a, b)) if a.dtype.kind == "f" else choose(a, b)


_OPERATIONS: dict[str, Callable[..., Value]] = {
    **FUNCTIONS,
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "and_", "or_", "xor")},
    **{name: partial(intrinsic, name) for name in ("floor", "ceil")},
    "eq": Value.eq,
    "ne": Value.ne,
    "floordiv": _quotient,
    "mod": _remainder,
    "ipow": _integer_power,
    "min": _extreme(minimum),
    "max": _extreme(maximum),
    "unsigned_min": lambda a, b: minimum(a.bits(UINT32), b.bits(UINT32)).bits(INT32),
    "luma": _luma,
    "fma": fma,
    "where": where,
}


def operate(name: str, dtype: DType, *operands: Value) -> Value:
    if name == "cast":
        return convert(operands[0], dtype)
    if name == "bits":
        return operands[0].bits(dtype)
    if name == "lookup":
        return lookup(dtype, *operands)
    return _OPERATIONS[name](*operands)
