"""Evaluating a formula on the tiles of its leaves, as `emit.operations` does on the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.language.extra import libdevice

from ogive.kernels.gpu.operators.jitter import jitter
from ogive.kernels.gpu.operators.numbers import convert, divided, from_memory, like, root, stored


class GpuFormulaStep(NamedTuple):
    """One node of a flattened term, in the plain values that Triton accepts as constants."""

    name: str
    dtype: str
    operands: tuple[int, ...]
    """The indices of the earlier steps that give its operands."""
    detail: Any
    """The constant of a "channel" node, or where a leaf finds its data."""


@triton.constexpr_function
def step_at(steps: Sequence[GpuFormulaStep], at: int) -> GpuFormulaStep:
    """Return `steps[at]`. A subscript inside a kernel would convert its fields to Triton values.

    `steps` must be wrapped in `tl.constexpr`, or the interpreter drops the names of the fields.
    """
    return steps[at]


@triton.jit
def applied(
    steps: tl.constexpr, at: tl.constexpr, values: tl.tensor, channels: tl.constexpr
) -> tl.tensor:
    """Evaluate step `at`, giving one tile per channel.

    `values` holds the earlier results.
    """
    step: tl.constexpr = step_at(steps, at)
    name: tl.constexpr = step.name
    tiles: tl.tensor = ()
    if name == "jitter_pillow" or name == "jitter_tensor":
        for k in tl.static_range(len(step.operands)):
            tiles += (values[step.operands[k]],)
        tiles = jitter(tiles, name == "jitter_pillow", step.detail)
    else:
        tiles = _by_channel(steps, at, values, channels)
    return tiles


@triton.jit
def _by_channel(
    steps: tl.constexpr, at: tl.constexpr, values: tl.tensor, channels: tl.constexpr
) -> tl.tensor:
    step: tl.constexpr = step_at(steps, at)
    name: tl.constexpr = step.name
    dtype: tl.constexpr = step.dtype
    tiles: tl.tensor = ()
    for c in tl.static_range(channels):
        if name == "channel":
            tiles += (values[step.operands[0]][step.detail],)
        else:
            a = values[step.operands[0]][c]
            if len(step.operands) == 1:
                tiles += (_of_one(name, dtype, a),)
            elif len(step.operands) == 2:
                tiles += (_of_two(name, dtype, a, values[step.operands[1]][c]),)
            elif name == "lookup":
                table = values[step.operands[1]][c] + values[step.operands[2]][c]
                tiles += (_of_two(name, dtype, a, table),)
            elif name == "luma":
                tiles += (_luma(a, values[step.operands[1]][c], values[step.operands[2]][c]),)
            elif name == "fma":
                tiles += (tl.fma(a, values[step.operands[1]][c], values[step.operands[2]][c]),)
            else:
                tiles += (tl.where(a, values[step.operands[1]][c], values[step.operands[2]][c]),)
    return tiles


@triton.jit
def _of_one(name: tl.constexpr, dtype: tl.constexpr, x: tl.tensor) -> tl.tensor:
    if name == "cast":
        y = convert(x, dtype)
    elif name == "bits":
        y = x.to(stored(dtype), bitcast=True)
    elif name == "neg":
        # Triton negates by computing 0 - x, which would not turn 0 into -0.
        y = x * -1 if x.dtype.is_floating() else -x
    elif name == "abs":
        y = tl.abs(x)
    elif name == "floor":
        y = tl.floor(x)
    elif name == "ceil":
        y = tl.ceil(x)
    elif name == "sqrt":
        y = root(x)
    elif name == "rsqrt":
        y = divided(like(x, 1), root(x))
    else:
        y = getattr(libdevice, name)(x)
    return y


@triton.jit
def _of_two(name: tl.constexpr, dtype: tl.constexpr, a: tl.tensor, b: tl.tensor) -> tl.tensor:
    if name == "lookup":
        y = from_memory(tl.load(b + a.to(tl.int64)), dtype)
    elif name == "and_":
        y = a & b
    elif name == "or_":
        y = a | b
    elif name == "xor":
        y = a ^ b
    elif dtype == "bool":
        y = _compared(name, a, b)
    elif name == "add":
        y = a + b
    elif name == "sub":
        y = a - b
    elif name == "mul":
        y = a * b
    elif name == "truediv":
        y = divided(a, b)
    elif name == "min":
        y = tl.where((a != a) | (a < b), a, b)
    elif name == "max":
        y = tl.where((a != a) | (a > b), a, b)
    elif name == "unsigned_min":
        y = tl.minimum(a.to(tl.uint32), b.to(tl.uint32)).to(tl.int32)
    elif name == "ipow":
        y = _integer_power(a, b)
    elif name == "floordiv":
        y = tl.floor(divided(a, b)) if a.dtype.is_floating() else _quotient(a, b)
    elif name == "mod":
        y = libdevice.fmod(a, b) if a.dtype.is_floating() else a - _quotient(a, b) * b
    elif name == "pow":  # In float32, even integer powers of integers would be inexact.
        y = libdevice.pow(a.to(tl.float64), b.to(tl.float64)).to(a.dtype)
    else:
        y = libdevice.atan2(a, b)
    return y


@triton.jit
def _luma(red: tl.tensor, green: tl.tensor, blue: tl.tensor) -> tl.tensor:
    total = 9798 * red.to(tl.int32) + 19235 * green.to(tl.int32) + 3735 * blue.to(tl.int32)
    return ((total + (1 << 14)) >> 15).to(tl.uint8)


@triton.jit
def _compared(name: tl.constexpr, a: tl.tensor, b: tl.tensor) -> tl.tensor:
    if a.dtype == tl.int1:
        a, b = a.to(tl.uint8), b.to(tl.uint8)
    if name == "lt":
        y = a < b
    elif name == "le":
        y = a <= b
    elif name == "gt":
        y = a > b
    elif name == "ge":
        y = a >= b
    elif name == "eq":
        y = a == b
    else:
        y = a != b
    return y


@triton.jit
def _quotient(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Divide toward zero. Padding may hold zeros, and the least integer over -1 must wrap."""
    if a.dtype.is_int_signed():
        a, b = tl.where(b == -1, -a, a), tl.where(b == -1, like(b, 1), b)
    return a // tl.where(b == 0, like(b, 1), b)


@triton.jit
def _integer_power(base: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    base, exponent = tl.broadcast(base, exponent)
    result, square, bits = tl.full(base.shape, 1, base.dtype), base, exponent
    for _ in range(base.dtype.primitive_bitwidth):
        result = tl.where((bits & 1) != 0, result * square, result)
        square, bits = square * square, bits >> 1
    if base.dtype.is_int_signed():
        result = tl.where((exponent < 0) & (base != 1) & (base != -1), like(base, 0), result)
    return result
