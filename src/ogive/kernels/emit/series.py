"""Building blocks of the elementary functions: polynomials, slow paths and C library calls."""

from collections.abc import Callable, Sequence
from functools import wraps

from llvmlite import ir

from ogive.core.dtypes import FLOAT32, INT32, INT64
from ogive.kernels.compiler.values import Operand, Value, aligned, call, fma, intrinsic, llvm_type


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate a polynomial whose constant term comes first."""
    if len(coefficients) > 5:  # Split into even and odd terms, whose chains run in parallel.
        square = x * x
        return fma(_horner(square, coefficients[1::2]), x, _horner(square, coefficients[::2]))
    return _horner(x, coefficients)


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def odd_series(x: Value, square: Value, coefficients: Sequence[float]) -> Value:
    """Return x + x³ P(x²). The sign of a zero may be lost."""
    return fma(x * square, polynomial(square, coefficients), x)


def raw_bits(x: Value) -> Value:
    return x.bits(INT32 if x.dtype is FLOAT32 else INT64)


def signed(size: Operand, sign: Value) -> Value:
    return intrinsic("copysign", size, sign)


def nearest(x: Value, scale: float) -> tuple[Value, Value]:
    """Round x * scale, which must be small, to the nearest integer.

    Return it as float and as int.
    """
    # Floats of this size are 1 apart, so adding one rounds. SSE2 has no rounding instruction.
    shift = x.like(1.5 * 2.0 ** (23 if x.dtype is FLOAT32 else 52))
    total = fma(x, scale, shift)
    return total - shift, raw_bits(total) - raw_bits(shift)


def with_slow_path(
    usual: Sequence[Value], rare: Value, slow_path: Callable[[], Sequence[Value]]
) -> Sequence[Value]:
    """Return `usual`, or `slow_path()` if any lane is `rare`. Other lanes must not change."""
    builder, flags = rare.builder, ir.IntType(rare.lanes or 1)
    before = builder.block
    any_rare = builder.icmp_unsigned("!=", builder.bitcast(rare.raw, flags), flags(0))
    with builder.if_then(any_rare, likely=False):
        others = slow_path()
        inside = builder.block
    merged = [value.new(builder.phi(value.raw.type)) for value in usual]
    for result, value, other in zip(merged, usual, others, strict=True):
        result.raw.add_incoming(value.raw, before)
        result.raw.add_incoming(other.raw, inside)
    return merged


def library(name: str, *operands: Value) -> Value:
    """Call the C library for each lane."""
    first, *rest = aligned(*operands)
    if not first.lanes:
        return call(name + "f" if first.dtype is FLOAT32 else name, first, first, *rest)
    raw = first.raw
    for i in range(first.lanes):
        result = library(name, *(x.lane(i) for x in (first, *rest)))
        raw = first.builder.insert_element(raw, result.raw, llvm_type(INT32)(i))
    return first.new(raw)


def single(write: Callable[..., Value]) -> Callable[..., Value]:
    """Decorate a float32 function, so that float64 calls the C function of the same name."""

    @wraps(write)
    def function(*operands: Value) -> Value:
        if operands[0].dtype is FLOAT32:
            return write(*aligned(*operands))
        return library(write.__name__, *operands)

    return function
