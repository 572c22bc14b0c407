"""Elementary functions of float32 and float64 values."""

from collections.abc import Callable
from functools import partial

from ogive.core.dtypes import FLOAT32, INT32
from ogive.kernels.emit.values import Value, aligned, call, constant, intrinsic


def _library(name: str, *operands: Value) -> Value:
    """Call the C library for each lane."""
    operands = tuple(aligned(*operands))
    first = operands[0]
    if not first.lanes:
        return call(name + "f" * (first.dtype is FLOAT32), first, *operands)
    builder, raw = first.builder, first.raw
    for i in range(first.lanes):
        result = _library(name, *(x.lane(i) for x in operands))
        raw = builder.insert_element(raw, result.raw, constant(builder, i, INT32).raw)
    return first.new(raw)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)


_NAMES = "cbrt exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
FUNCTIONS: dict[str, Callable[..., Value]] = {"sqrt": sqrt, "rsqrt": rsqrt} | {
    name: partial(_library, name) for name in [*_NAMES.split(), "pow", "atan2"]
}
log, exp, sin = FUNCTIONS["log"], FUNCTIONS["exp"], FUNCTIONS["sin"]
