"""Conversions between dtypes, with the operators' rounding and saturation."""

import numpy as np
from llvmlite import ir

from ogive.core.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT16, DType
from ogive.kernels.compiler.target import has_feature
from ogive.kernels.compiler.values import (
    Value,
    clamp,
    intrinsic,
    llvm_type,
    maximum,
    minimum,
    where,
)


def convert(value: Value, dtype: DType) -> Value:
    """Return the nearest value of `dtype`.

    Integers saturate, ties go away from zero and NaN becomes 0. Floats round as IEEE 754 does.
    """
    if value.dtype is dtype:
        return value
    if value.dtype is FLOAT16:
        return convert(_from_half(value), dtype)
    if dtype is FLOAT16:
        return _to_half(_rounded_to_odd(value) if value.dtype is FLOAT64 else value.to(FLOAT32))
    if dtype.kind in "fb" or value.dtype is BOOL:
        return value.to(dtype)
    if value.dtype.kind == "f":
        return _to_integer(value, dtype)
    have, want = np.iinfo(value.dtype.numpy), np.iinfo(dtype.numpy)
    value = maximum(value, want.min) if have.min < want.min else value
    return (minimum(value, want.max) if have.max > want.max else value).to(dtype)


def _before_truncation(value: Value, dtype: DType) -> Value:
    """Round and clamp floats, so that truncating them gives the nearest value of the integer
    `dtype`.
    """
    real, limits = value.dtype.numpy.type, np.iinfo(dtype.numpy)
    # Adding 0.5 itself would round the float just below 0.5 up to 1.
    half = float(np.nextafter(real(0.5), real(0)))
    top = float(real(limits.max))
    top = top if top == limits.max else float(np.nextafter(real(top), real(0)))
    if dtype.kind == "u":
        return clamp(value + half, 0.25, top)  # LLVM takes two instructions for a bound of 0.
    value = where(value.eq(value), value + intrinsic("copysign", half, value), 0)
    return clamp(value, limits.min, top)


def _to_integer(value: Value, dtype: DType) -> Value:
    inside, limits = _before_truncation(value, dtype), np.iinfo(dtype.numpy)
    if dtype.itemsize < 4:  # The second clamp costs nothing: it selects the packing instructions.
        return clamp(inside.to(INT32), limits.min, limits.max).to(dtype)
    if (top := float(value.dtype.numpy.type(limits.max))) == limits.max:
        return inside.to(dtype)
    return where(value >= top, limits.max, inside.to(dtype))


def through(value: Value, dtype: DType) -> Value:
    """Convert floats to an unsigned `dtype` of up to 16 bits and back, without leaving floats."""
    return intrinsic("trunc", _before_truncation(value, dtype))


def _rounded_to_odd(value: Value) -> Value:
    """Narrow float64 to float32 by rounding to odd, which avoids double rounding on the way to
    float16.
    """
    near = value.to(FLOAT32)
    back = near.to(FLOAT64)
    toward_zero = near.bits(INT32) - (abs(back) > abs(value)).to(INT32)
    return (toward_zero | back.ne(value).to(INT32)).bits(FLOAT32)


def _half_type(lanes: int) -> object:
    """Return LLVM's half type if the processor converts it.

    LLVM's software fallback is not linked.
    """
    if not (has_feature("f16c") or has_feature("neon")):
        return None
    return ir.VectorType(ir.HalfType(), lanes) if lanes else ir.HalfType()


def _from_half(value: Value) -> Value:
    builder = value.builder
    if half := _half_type(value.lanes):
        wide = llvm_type(FLOAT32, value.lanes)
        return value.new(builder.fpext(builder.bitcast(value.raw, half), wide), FLOAT32)
    bits = value.bits(UINT16).to(INT32)
    size = bits & 0x7FFF
    normal = (size << 13) + where(size >= 0x7C00, size.like(224 << 23), 112 << 23)
    subnormal = (size.to(FLOAT32) * 2.0**-24).bits(INT32)
    return (where(size < 0x400, subnormal, normal) | (bits & 0x8000) << 16).bits(FLOAT32)


def _to_half(value: Value) -> Value:
    builder = value.builder
    if half := _half_type(value.lanes):
        stored = llvm_type(FLOAT16, value.lanes)
        return value.new(builder.bitcast(builder.fptrunc(value.raw, half), stored), FLOAT16)
    size = abs(value).bits(INT32)
    normal = size - (112 << 23) + 0xFFF + (size >> 13 & 1) >> 13
    # Just above 0.5, float32 has the spacing of float16's subnormals, so adding 0.5 does the
    # rounding.
    subnormal = (abs(value) + 0.5).bits(INT32) - (126 << 23)
    finite = where(size < 113 << 23, subnormal, minimum(normal, 0x7C00))
    bits = where(value.ne(value), 0x7E00, finite) | value.bits(INT32) >> 16 & 0x8000
    return bits.to(UINT16).bits(FLOAT16)


def from_field(field: Value, dtype: DType) -> Value:
    """Return the value of `dtype` that lies in the low bytes of an int64."""
    assert field.dtype is INT64
    if dtype is BOOL:
        return field.ne(0)
    raw = field.builder.trunc(field.raw, ir.IntType(8 * dtype.itemsize))
    return field.new(field.builder.bitcast(raw, llvm_type(dtype)), dtype)
