"""Arrays inside kernels, and the functions that load and store their vectors.

In bounds mode every access is checked.
"""

import math
from dataclasses import dataclass
from typing import Any

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, FLOAT64, INT8, INT64, UINT64, DType
from ogive.kernels.compiler import memory
from ogive.kernels.compiler.arithmetic import (
    Number,
    as_int,
    as_vectors,
    cast,
    dtype_of,
    expect,
    is_vector,
)
from ogive.kernels.compiler.function import checked, current, require
from ogive.kernels.compiler.roles import primitive
from ogive.kernels.compiler.values import Value, clamp, intrinsic, maximum, minimum, where

_OUTSIDE = "an access is out of bounds"


def position(index: Number) -> Value:
    """Return an index or the end of a slice. Unlike Python's, it cannot count from the end."""
    if dtype_of(index) is BOOL:
        raise TypeError("an index cannot be a bool, which NumPy would take for a mask")
    value = as_int(index)
    known = not isinstance(index, Value)
    expect(index if known else value, lambda i: i >= 0, IndexError, "an index is negative")
    return value


@dataclass(frozen=True, eq=False)
class Dense:
    """A C-contiguous array of one or two axes. Its vectors are addressed by flat index."""

    data: Value
    shape: tuple[Value, ...]
    dtype: DType
    origin: int
    """The index of the function argument that this array is, or is a view of."""

    def address(self, at: Number, count: Number = None) -> Value:
        """Return a pointer to element `at`, from which `count` elements will be touched."""
        at = as_int(at) if count is None or isinstance(at, Value) else position(int(at))
        if count is not None and checked():
            size: Any = math.prod(self.shape)
            require((at >= 0) & (at <= size - as_int(count)), IndexError, _OUTSIDE)
        return memory.offset(self.data, at, self.dtype)

    def read(self, index: Any) -> Any:
        """Return `array[index]`: a Python int or float, a row, or a slice of one axis."""
        if isinstance(index, slice) and len(self.shape) == 1:
            stop = self.shape[0]
            stop = stop if index.stop is None else minimum(position(index.stop), stop)
            start = clamp(position(0 if index.start is None else index.start), 0, stop)
            return Dense(self.address(start), (stop - start,), self.dtype, self.origin)
        if not isinstance(index, tuple) and len(self.shape) == 2:
            start = self._inside(index, self.shape[0]) * self.shape[1]
            return Dense(self.address(start), self.shape[1:], self.dtype, self.origin)
        value = memory.load(self._element(index), self.dtype)
        if self.dtype is UINT64:
            expect(value, lambda x: x < 1 << 63, OverflowError, "an element does not fit int64")
        return value.to(FLOAT64 if self.dtype.kind == "f" else INT64)

    def write(self, index: Any, value: Number) -> None:
        """Set `array[index]`. As in NumPy, an integer must fit."""
        if is_vector(value):
            raise TypeError("an element takes a scalar; use store() for a vector")
        if self.dtype.kind in "iu" and self.dtype is not INT64:
            bits, signed = 8 * self.dtype.itemsize, self.dtype.kind == "i"
            low = -1 << bits - 1 if signed else 0
            high = min(low + (1 << bits), 1 << 63) - 1
            number = as_int(value) if isinstance(value, Value) else value
            reason = f"an integer does not fit {self.dtype}"
            expect(number, lambda x: (x >= low) & (x <= high), OverflowError, reason)
        current().written.add(self.origin)
        memory.store(self._element(index), cast(value, self.dtype))

    def _element(self, index: Any) -> Value:
        index = index if isinstance(index, tuple) else (index,)
        if len(index) != len(self.shape):
            raise IndexError(f"the array has {len(self.shape)} axes, not {len(index)}")
        first, *rest = map(self._inside, index, self.shape)
        return self.address(first * self.shape[1] + rest[0] if rest else first)

    @staticmethod
    def _inside(index: Number, length: Value) -> Value:
        at = position(index)
        if checked():
            require(at < length, IndexError, _OUTSIDE)
        return at


class Strided:
    """A read-only array of any strides. It is addressed by byte, and gives raw signed integers."""

    def __init__(
        self,
        data: Value,
        shape: tuple[Value, ...],
        strides: tuple[Value, ...],
        itemsize: Value,
        logical: DType | None,
    ) -> None:
        self.data, self.shape, self.strides, self.itemsize = data, shape, strides, itemsize
        self.logical = logical
        """The logical dtype of the bits.

        If it is None, the array can only be passed to another kernel.
        """
        if checked():
            self._low, self._high = as_int(0), itemsize
            for length, stride in zip(shape, strides, strict=True):
                reach = (length - 1) * stride
                self._low += minimum(reach, 0)
                self._high += maximum(reach, 0)
            size: Any = math.prod(shape)
            self._high = where(size > 0, self._high, self._low)

    @property
    def dtype(self) -> DType:
        if self.logical is None:
            raise TypeError("an array of any dtype can only be passed to another kernel")
        return dtypes.named(f"int{8 * self.logical.itemsize}")

    def address(self, at: Number, count: Number = None) -> Value:
        """Return a pointer to byte `at`, from which `count` elements will be touched."""
        at = as_int(at)
        if count is not None and checked():
            last = self._high - as_int(count) * self.dtype.itemsize
            require((at >= self._low) & (at <= last), IndexError, _OUTSIDE)
        return memory.offset(self.data, at, INT8)


@primitive
def box_of(array: Any, corner: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    """Return the part of a strided array that starts at `corner`. Its bounds are not checked."""
    at = as_int(0)
    for index, stride in zip(corner, array.strides, strict=True):
        at += as_int(index) * stride
    lengths = tuple(map(as_int, shape))
    return Strided(array.address(at), lengths, array.strides, array.itemsize, array.logical)


@primitive
def load(array: Any, at: int, lanes: int) -> Any:
    """Load `lanes` consecutive elements."""
    if lanes < 1:
        raise ValueError("a vector has one lane at least")
    return memory.load(array.address(at, lanes), array.dtype, lanes)


@primitive
def load_some(array: Any, at: int, lanes: int, live: int) -> Any:
    """Like `load`, but touch at most `live` elements; the other lanes are zero."""
    count = as_int(live)
    expect(live, lambda n: n >= 0, IndexError, "a count of lanes is negative")
    return current().code.choose(
        count >= lanes,
        lambda: [load(array, at, lanes)],
        lambda: [memory.load_first(array.address(at, count), array.dtype, lanes, count)],
        likely=True,
    )[0]


@primitive
def store(array: Any, at: int, vector: Any) -> None:
    """Store the bits of a vector whose lanes are as wide as the array's elements."""
    _store(array, at, *as_vectors(vector))


def _store(array: Any, at: Number, value: Value) -> None:
    if not isinstance(array, Dense):
        raise TypeError("only a contiguous array can be written to")
    if value.dtype.itemsize != array.dtype.itemsize:
        raise TypeError(f"{value.dtype} is not as wide as the array's {array.dtype}")
    current().written.add(array.origin)
    memory.store(array.address(at, value.lanes or 1), value)


@primitive
def get(array: Any, at: int) -> Any:
    """Return one integer, which is addressed as `load` addresses it."""
    return cast(memory.load(array.address(at, 1), array.dtype), INT64)


@primitive
def put(array: Any, at: int, value: int) -> None:
    """Store the low bits of one integer, which is addressed as `store` addresses it."""
    _store(array, at, as_int(value).to(array.dtype))


@primitive
def claim(counter: Any) -> Any:
    """Add 1 to `counter[0]` atomically, and return what it was, which no other thread gets."""
    if not isinstance(counter, Dense) or counter.dtype is not INT64:
        raise TypeError("a counter is a contiguous array of int64")
    current().written.add(counter.origin)
    return memory.increment(counter.address(0, 1))


@primitive
def prefetch(array: Any, at: int) -> None:
    """Prefetch a cache line. Any address is safe."""
    memory.prefetch(array.address(at))


@primitive
def compress(array: Any, at: int, vector: Any, chosen: int) -> Any:
    """Store, from `at` on, the lanes whose bits are set in `chosen`; return where they end.

    Up to a whole vector is overwritten, so `array` needs that much room.
    """
    end, lanes = as_int(at), memory.compressible_lanes(vector)
    for start in range(0, vector.lanes, lanes):
        subset = as_int(chosen) >> start & (1 << lanes) - 1
        _store(array, end, memory.compressed(vector, start, subset))
        end += intrinsic("ctpop", subset)
    return end
