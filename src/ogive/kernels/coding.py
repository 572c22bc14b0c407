"""Keys: signed integers that represent values and sort in the same order, on every device.

A float's key is its bit pattern without the sign, inverted if the float is negative, so -0.0 lies
just below 0.0. NaN has no key. An integer is its own key, minus a bias if it would not otherwise
fit. Keys have 64 bits for 64-bit data, and 32 bits for the rest.
"""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
_MANTISSA_BITS = {
    dtypes.FLOAT8_E4M3: 3,
    dtypes.FLOAT8_E5M2: 2,
    dtypes.FLOAT16: 10,
    dtypes.BFLOAT16: 7,
    dtypes.FLOAT32: 23,
    dtypes.FLOAT64: 52,
}


def key_dtype(dtype: DType) -> np.dtype[Any]:
    return _INT64 if dtype.itemsize == 8 else _INT32


class Coding(NamedTuple):
    """The parameters that convert the keys of one dtype back into values."""

    floating: bool
    low: int
    high: int
    """The least and greatest key."""
    bias: int = 0
    """An integer equals its key plus this, modulo 2^64. It is unsigned unless this is 0."""
    mantissa: int = 0
    rebias: int = 0
    """The exponent bias of float64 minus that of this format."""
    tiny: float = 0.0
    """The smallest subnormal number."""
    infinity: int = -1
    """The key of infinity, or -1 if the format has none."""


@cache
def coding(dtype: DType, absolute: bool) -> Coding:
    """Return the coding of the keys of `dtype`, or of its magnitudes."""
    bits = 8 * dtype.itemsize
    if dtype.kind == "f":
        mantissa = _MANTISSA_BITS[dtype]
        bias = (1 << bits - mantissa - 2) - 1
        infinity = -1 if dtype is dtypes.FLOAT8_E4M3 else dtype.largest
        tiny = math.ldexp(1, 1 - bias - mantissa)
        low = 0 if absolute else ~dtype.largest
        return Coding(True, low, dtype.largest, 0, mantissa, 1023 - bias, tiny, infinity)
    half = 1 << bits - 1
    if dtype.kind == "i" and not absolute:
        return Coding(False, -half, half - 1)
    if bits < 32:
        return Coding(False, 0, 2 * half - 1)
    return Coding(False, -half, half - 1, half if bits == 32 else -half)


@lru_cache(maxsize=256)
def held(value: float, dtype: DType) -> float | None:
    """Round `value` to `dtype`, or return None if the dtype cannot represent it.

    A float is rounded to the nearest value unless it overflows or underflows. An integer must be
    exact.
    """
    if dtype.kind != "f":
        low, high = (0, 1) if dtype is dtypes.BOOL else _limits(dtype)
        return int(value) if low <= value <= high and value == int(value) else None
    try:
        value = float(value)
    except OverflowError:
        return None
    if not math.isfinite(value) or value == 0:
        return None if math.isinf(value) and coding(dtype, False).infinity < 0 else value
    code = coding(dtype, False)
    step = max(math.ldexp(1, math.frexp(value)[1] - 1 - code.mantissa), code.tiny)
    nearest = round(value / step) * step
    top = np.array(code.high - (code.infinity >= 0), f"u{dtype.itemsize}").view(dtype.storage)
    return nearest if 0 < abs(nearest) <= float(dtypes.to_numpy(top, dtype)) else None


def _limits(dtype: DType) -> tuple[int, int]:
    info = np.iinfo(dtype.storage)
    return info.min, info.max


@lru_cache(maxsize=256)
def nodata_bits(value: float, dtype: DType) -> tuple[int, int, int]:
    """Return `(select, low, span)`, which test a bit pattern for the nodata `value`.

    A pattern matches if `0 <= (bits & select) - low < span`. This also covers both zeros and every
    NaN. `value` must be a result of `held`.
    """
    magnitude = (1 << 8 * dtype.itemsize - 1) - 1
    if dtype.kind == "f" and math.isnan(value):
        return magnitude, dtype.largest + 1, magnitude - dtype.largest
    if dtype.kind == "f" and value == 0:
        return magnitude, 0, 1
    if dtype.storage == dtype.numpy:
        bits = np.array(value, dtype.storage)
    else:
        bits = np.flatnonzero(dtypes.every_value(dtype) == value).astype(dtype.storage)
    return -1, bits.view(f"i{dtype.itemsize}").item(), 1


NAN, LEFT_OUT = -1, -2


@lru_cache(maxsize=32)
def key_columns(dtype: DType, absolute: bool, nodata: float | None) -> Array:
    """Map each bit pattern of an 8- or 16-bit dtype to its key minus the lowest key.

    NaN maps to NAN, and the nodata value to LEFT_OUT.
    """
    size, ones = dtype.itemsize, (1 << 8 * dtype.itemsize) - 1
    raw = np.arange(ones + 1, dtype=f"u{size}").view(f"i{size}").astype(np.int64)
    if dtype.kind == "f":
        keys = raw & ones // 2 if absolute else (raw & ones // 2) ^ (raw >> 63)
    else:
        keys = raw & ones if dtype.kind != "i" else np.abs(raw) if absolute else raw
    columns: Array = keys - coding(dtype, absolute).low
    if dtype.kind == "f":
        columns[raw & ones // 2 > dtype.largest] = NAN
    if nodata is not None:
        select, low, span = nodata_bits(nodata, dtype)
        columns[((raw & select) >= low) & ((raw & select) < low + span)] = LEFT_OUT
    return columns
