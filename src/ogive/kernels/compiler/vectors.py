"""The vector functions that kernels call. LLVM maps a vector onto the processor's registers.

A vector has a lane type and a number of lanes. Its arithmetic wraps in the lane type, a scalar
beside it is converted to that type, and comparisons give vectors of booleans. Nothing is contracted
or reordered unless a kernel asks with `fma` or `total`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, UINT16, UINT64, DType
from ogive.kernels.compiler import conversions, values
from ogive.kernels.compiler.arithmetic import as_int, as_vectors, cast, expect, is_vector, lift
from ogive.kernels.compiler.roles import primitive
from ogive.kernels.compiler.values import Value, intrinsic, llvm_type, pick

Vec: TypeAlias = Any
LANES = 8


def _lane_type(kind: Any) -> DType:
    """Return the lane type named by a vector, an array or a class such as `np.int32`."""
    dtype: DType = dtypes.of(np.dtype(kind)) if isinstance(kind, type) else kind.dtype
    return dtype


# Making and converting.


@primitive
def splat(value: Any, kind: Any, lanes: int) -> Vec:
    """Return `lanes` copies of a scalar, with the lane type of `kind`."""
    return cast(value, _lane_type(kind), lanes)


@primitive
def iota(like: Vec) -> Vec:
    """Return 0, 1, 2, ... as a vector like `like`."""
    return like.like(range(like.lanes))


@primitive
def width(a: Any) -> int:
    """Return the number of bits in a lane of a vector, or an element of an array."""
    return 8 * _lane_type(a).itemsize


@primitive
def convert(a: Vec, kind: Any) -> Vec:
    """Convert each lane's value to the lane type of `kind`. True becomes -1."""
    (a,), to = as_vectors(a), _lane_type(kind)
    return a.new(a.builder.sext(a.raw, llvm_type(to, a.lanes)), to) if a.dtype is BOOL else a.to(to)


@primitive
def reinterpret(a: Any, kind: Any) -> Vec:
    """Return the bits of a vector as the lane type of `kind`, or of a scalar as another scalar."""
    to = _lane_type(kind)
    if not is_vector(a) and not {lift(a).dtype, to} <= {INT64, FLOAT64}:
        raise TypeError("the bits of a scalar are those of an int64 or a float64")
    return lift(a).bits(to)


def _same_bits_as(kind: str) -> Callable[[Vec], Vec]:
    return primitive(lambda a: as_vectors(a)[0].bits(dtypes.named(f"{kind}{width(a)}")))


# The same bits in lanes of the same width.
as_signed, as_unsigned, as_float = map(_same_bits_as, ("int", "uint", "float"))


@primitive
def from_half(a: Vec) -> Vec:
    """Return as float32 the float16 values held in the low bits of 32-bit lanes."""
    return conversions.convert(as_vectors(a)[0].to(UINT16).bits(FLOAT16), FLOAT32)


# Lane by lane.


@primitive
def where(mask: Vec, a: Any, b: Any) -> Vec:
    """Return the lanes of `a` where `mask` holds and of `b` elsewhere; one may be a scalar."""
    return values.where(mask, *as_vectors(a, b))


def _extreme(name: str) -> Callable[[Vec, Any], Vec]:
    def extreme(a: Vec, b: Any) -> Vec:
        a, b = as_vectors(a, b)
        if a.dtype.kind != "f":
            return intrinsic(("s" if a.dtype.kind == "i" else "u") + name, a, b)
        # With the no-NaN flag, this is one instruction on every processor.
        result = intrinsic(name + "num", a, b)
        result.raw.fastmath.add("nnan")
        return result

    return primitive(extreme)


# Neither argument may hold NaN.
minimum, maximum = _extreme("min"), _extreme("max")


@primitive
def fma(a: Vec, b: Vec, c: Vec) -> Vec:
    """Return a * b + c, fused where the processor can."""
    return values.fma(*as_vectors(a, b, c))


@primitive
def floor(a: Vec) -> Vec:
    return intrinsic("floor", *as_vectors(a))


# Booleans as the bits of an integer.


@primitive
def bitmask(mask: Vec) -> Any:
    """Return an integer whose bit i is lane i of a vector of booleans."""
    if mask.dtype is not BOOL:
        raise TypeError(f"bitmask takes booleans, not {mask.dtype}")
    bits = mask.builder.bitcast(mask.raw, ir.IntType(mask.lanes))
    return mask.new(mask.builder.zext(bits, llvm_type(INT64)), INT64)


@primitive
def from_bitmask(bits: int, like: Vec) -> Vec:
    """Return the vector of booleans, as long as `like`, whose `bitmask` is `bits`."""
    if like.lanes > width(like):
        raise TypeError(f"{like.dtype} has too few bits to tell {like.lanes} lanes apart")
    places = like.like([1 << i for i in range(like.lanes)])
    return (cast(bits, like.dtype) & places).eq(places)


@primitive
def popcount(bits: int) -> Any:
    return intrinsic("ctpop", as_int(bits))


@primitive
def first_bit(bits: int) -> Any:
    """Return the position of the lowest set bit, or 64."""
    return values.call("llvm.cttz.i64", as_int(bits), as_int(bits), lift(False))


# The bits of an int64, taken as an unsigned integer.


@primitive
def unsigned_shift(bits: int, count: int) -> Any:
    """Return `bits >> count`, with zeros shifted in."""
    expect(count, lambda n: (n >= 0) & (n < 64), ValueError, "a shift is not from 0 to 63")
    return (as_int(bits).bits(UINT64) >> as_int(count).bits(UINT64)).bits(INT64)


@primitive
def unsigned_float(bits: int) -> Any:
    return as_int(bits).bits(UINT64).to(FLOAT64)


# Across lanes.


@primitive
def lane(a: Vec, index: int) -> Any:
    """Return one lane, as int64 or float64."""
    expect(index, lambda i: (i >= 0) & (i < a.lanes), IndexError, "the vector has no such lane")
    one = a.new(a.builder.extract_element(a.raw, as_int(index).raw))
    return one.to(FLOAT64 if a.dtype.kind == "f" else INT64)


def _reduction(combine: Callable[[Value, Value], Value]) -> Callable[[Vec], Any]:
    def reduce(x: Value) -> Any:
        if x.lanes.bit_count() != 1 or x.dtype is BOOL:
            raise TypeError("only numbers, in a power of two lanes, can be reduced")
        while half := x.lanes // 2:
            x = combine(pick([x], range(half)), pick([x], range(half, 2 * half)))
        return lane(x, 0)

    return primitive(reduce)


# Over all lanes, in the lane type and in the same order on every processor.
total = _reduction(operator.add)
least, greatest = _reduction(values.minimum), _reduction(values.maximum)


@primitive
def transpose(rows: tuple[Vec, ...]) -> tuple[Vec, ...]:
    """Transpose a tuple of eight vectors of eight lanes."""
    return tuple(values.transposed(rows))
