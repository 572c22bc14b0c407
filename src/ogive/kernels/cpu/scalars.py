"""Conversions of single values.

A "wide" value is held in an int64: the bits of a float64, or the key of an integer. It lets one
table type and one kernel serve all dtypes.
"""

import math

import numpy as np

from ogive.kernels.coding import Coding
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import Vec


@inline
def to_bits(value: float) -> int:
    return int(v.reinterpret(value, np.int64))


@inline
def from_bits(bits: int) -> float:
    return float(v.reinterpret(bits, np.float64))


@inline
def wide_of(code: Coding, key: int) -> int:
    if not code.floating:
        return key
    size = key ^ (key >> 63)
    if size == code.infinity:
        bits = to_bits(math.inf)
    elif size >> code.mantissa == 0:
        bits = to_bits(size * code.tiny)
    else:
        bits = (size << 52 - code.mantissa) + (code.rebias << 52)
    return bits | (key & -1 << 63)


@inline
def float_wides(keys: Vec) -> Vec:
    """Return the wide values of a vector of the keys of float32 or float64."""
    bits = keys ^ v.as_signed(v.as_unsigned(keys >> v.width(keys) - 1) >> 1)
    return v.as_signed(v.convert(v.as_float(bits), np.float64))


@inline
def value_of(code: Coding, wide: int) -> float:
    if code.floating:
        return from_bits(wide)
    return float(v.unsigned_float(wrapped(wide + code.bias)) if code.bias else float(wide))


@inline
def before(floating: bool, a: int, b: int) -> bool:
    return from_bits(a) < from_bits(b) if floating else a < b


@inline
def difference(floating: bool, a: int, b: int, scale: float) -> float:
    """Return `(a - b) * scale` for two wide values, rounded once. Integers are never scaled."""
    if floating:
        return from_bits(a) * scale - from_bits(b) * scale
    return float((a >> 32) - (b >> 32)) * 2.0**32 + float((a & 0xFFFFFFFF) - (b & 0xFFFFFFFF))
