"""The element types that ogive measures, including those NumPy has no name for."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ogive.core.errors import DTypeError

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False)
class DType:
    """A logical element type. There is one instance of each, so compare with `is`."""

    name: str
    kind: str
    """NumPy's letter: b, u, i or f."""
    storage: np.dtype[Any]
    """The NumPy dtype that holds the bits: unsigned integers for bfloat16 and float8."""
    numpy: np.dtype[Any]
    """The NumPy dtype in which users receive such values."""
    largest: int = 0
    """For floats, the greatest bit pattern without a sign that is not NaN."""

    @cached_property
    def itemsize(self) -> int:
        return self.storage.itemsize

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


def _native(name: str, largest: int = 0) -> DType:
    dtype = np.dtype(name)
    return DType(name, dtype.kind, dtype, dtype, largest)


BOOL = _native("bool")
UINT8, UINT16, UINT32, UINT64 = (_native(f"uint{bits}") for bits in (8, 16, 32, 64))
INT8, INT16, INT32, INT64 = (_native(f"int{bits}") for bits in (8, 16, 32, 64))
FLOAT16 = _native("float16", 0x7C00)
FLOAT32 = _native("float32", 0x7F80_0000)
FLOAT64 = _native("float64", 0x7FF0 << 48)
BFLOAT16 = DType("bfloat16", "f", np.dtype("uint16"), np.dtype("float32"), 0x7F80)
FLOAT8_E4M3 = DType("float8_e4m3fn", "f", np.dtype("uint8"), np.dtype("float32"), 0x7E)
FLOAT8_E5M2 = DType("float8_e5m2", "f", np.dtype("uint8"), np.dtype("float32"), 0x7C)

ALL = {
    dtype.name: dtype
    for dtype in (
        *(BOOL, UINT8, UINT16, UINT32, UINT64, INT8, INT16, INT32, INT64),
        *(FLOAT8_E4M3, FLOAT8_E5M2, FLOAT16, BFLOAT16, FLOAT32, FLOAT64),
    )
}


def named(name: str) -> DType:
    """Return the dtype that NumPy, ml_dtypes or torch calls `name`."""
    if name not in ALL:
        raise DTypeError(
            f"cannot measure values of dtype {name}; convert them to bool, an integer type, "
            "float16, float32, float64, bfloat16, float8_e4m3fn or float8_e5m2"
        )
    return ALL[name]


@cache
def of(dtype: np.dtype[Any]) -> DType:
    """Return the logical type of a NumPy dtype in either byte order."""
    return named(dtype.name)


def to_numpy(values: Array, dtype: DType) -> Array:
    """Return stored `values` as `dtype.numpy`, exactly; a copy only if they must change."""
    if dtype.storage == dtype.numpy:
        return values.astype(dtype.numpy, copy=False)
    return np.asarray(every_value(dtype)[values])


@cache
def every_value(dtype: DType) -> Array:
    """Return the float32 value of each bit pattern of a float of at most 16 bits."""
    bits = np.arange(1 << 8 * dtype.itemsize, dtype=np.uint16)
    if dtype is BFLOAT16:
        return (bits.astype(np.uint32) << 16).view(np.float32)
    if dtype is FLOAT8_E4M3:
        # Its fields fit inside a float16's, whose exponent bias is greater by 8.
        half = ((bits & 0x80) << 8 | (bits & 0x7F) << 7).view(np.float16)
        return np.where(bits & 0x7F == 0x7F, np.nan, half.astype(np.float32) * 256)
    with np.errstate(invalid="ignore"):
        return (bits << 16 - 8 * dtype.itemsize).view(np.float16).astype(np.float32)


def common(a: DType, b: DType) -> DType | None:
    """Return a dtype that holds every value of both dtypes, or None if they must not be mixed.

    Integers are never mixed with floats, nor promoted to them.
    """
    if a is b:
        return a
    if a.kind == b.kind == "f":
        return FLOAT64 if FLOAT64 in (a, b) else FLOAT32
    both = np.result_type(a.storage, b.storage)
    return None if "f" in (a.kind, b.kind, both.kind) else of(both)


def magnitude(dtype: DType) -> DType:
    """Return the dtype that holds the absolute value of every value of `dtype`."""
    return named("u" + dtype.name) if dtype.kind == "i" else dtype


def work(dtype: DType) -> DType:
    """Return the float in which operators compute on values of `dtype`."""
    return FLOAT32 if dtype.itemsize < 4 or dtype is FLOAT32 else FLOAT64
