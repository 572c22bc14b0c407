"""The types of a kernel's arguments, and how they are passed as an array of 64-bit words.

A type is `bool`, `int`, `float`, an `ArrayType`, `Callee`, or a tuple or record of types.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Any, TypeAlias

from llvmlite import ir

from ogive.core.dtypes import BOOL, FLOAT64, INT64, DType
from ogive.kernels.compiler import memory
from ogive.kernels.compiler.arithmetic import as_int, dtype_of, is_vector, lift
from ogive.kernels.compiler.arrays import Dense, Strided
from ogive.kernels.compiler.function import current, require
from ogive.kernels.compiler.roles import primitive
from ogive.kernels.compiler.trees import leaves, mapped
from ogive.kernels.compiler.values import Value, llvm_type

_SCALARS = {BOOL: bool, INT64: int, FLOAT64: float}


@dataclass(frozen=True)
class ArrayType:
    """An array.

    It is passed as its address and shape, then if strided its strides and item size.
    """

    ndim: int
    dtype: DType | None
    """None for a strided array of any dtype."""
    strided: bool = False


@dataclass(frozen=True, eq=False)
class Callee:
    """A kernel that is passed to another kernel, as its address and its signature's fingerprint."""

    address: Value
    fingerprint: Value


OtherKernel: TypeAlias = Annotated[Callable[..., Any], lambda _: Callee]
"""The annotation of an argument that is a version of a kernel, for `call_kernel`."""


def declared(annotation: Any, dtype: DType | None) -> Any:
    """Return the type that an annotation stands for, in a kernel that is compiled for `dtype`.

    An `Annotated` alias carries a function from that dtype to the type.
    """
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0](dtype)
    if hasattr(annotation, "_fields"):
        return annotation(*(declared(each, dtype) for each in annotation.__annotations__.values()))
    if annotation not in (bool, int, float):
        raise TypeError(f"a kernel cannot take an argument of type {annotation}")
    return annotation


def type_of(tree: Any) -> Any:
    """Return the type of what one function is about to pass to another."""

    def of_leaf(x: Any) -> Any:
        if isinstance(x, Dense):
            return ArrayType(len(x.shape), x.dtype)
        if isinstance(x, Strided):
            return ArrayType(len(x.shape), x.logical, strided=True)
        if is_vector(x):
            raise TypeError("only an inline function can take or return a vector")
        return Callee if isinstance(x, Callee) else _SCALARS[dtype_of(x)]

    return mapped(of_leaf, tree)


def word_count(types: Any) -> int:
    return sum(
        (2 + 2 * kind.ndim if kind.strided else 1 + kind.ndim)
        if isinstance(kind, ArrayType)
        else 1 + (kind is Callee)
        for kind in leaves(types)
    )


def read_words(address: Value, types: Any) -> Any:
    """Load values of some types from the words at an address."""
    words = (memory.load(address + 8 * i, INT64) for i in count())
    origins = count()

    def read(kind: Any) -> Any:
        origin, first = next(origins), next(words)
        if kind is Callee:
            return Callee(first, next(words))
        if not isinstance(kind, ArrayType):
            return first.bits(FLOAT64) if kind is float else first.ne(0) if kind is bool else first
        data, shape = memory.pointer(first), tuple(next(words) for _ in range(kind.ndim))
        if kind.strided:
            return Strided(data, shape, tuple(next(words) for _ in shape), next(words), kind.dtype)
        assert kind.dtype is not None
        return Dense(data, shape, kind.dtype, origin)

    return mapped(read, types)


def write_words(address: Value, tree: Any) -> None:
    for i, word in enumerate(word for leaf in leaves(tree) for word in _words(leaf)):
        memory.store(address + 8 * i, word)


def _words(x: Any) -> Iterator[Value]:
    if isinstance(x, Dense):
        current().written.add(x.origin)  # Whoever receives it may write to it.
        yield from (memory.integer(x.data), *x.shape)
    elif isinstance(x, Strided):
        yield from (memory.integer(x.data), *x.shape, *x.strides, x.itemsize)
    elif isinstance(x, Callee):
        yield from (x.address, x.fingerprint)
    else:
        yield lift(x) if dtype_of(x) is FLOAT64 else as_int(x)


def fingerprint(types: Any, results: int, itemsizes: list[Any]) -> Any:
    """Return a hash of a signature, with which a caller checks a kernel that it was passed.

    The caller may not know the dtypes of its strided arrays, so only their `itemsizes` are
    included.
    """
    known = [kind.ndim if getattr(kind, "strided", False) else kind for kind in leaves(types)]
    number = zlib.crc32(repr((known, results)).encode())
    for itemsize in itemsizes:
        number = itemsize + number * 16  # Each size is at most 8, so it gets a digit of its own.
    return number


def call(function: Any, arguments: tuple[Any, ...], result_types: Any, may_fail: bool) -> Any:
    """Call an LLVM function that takes words, and return its results."""
    code = current().code
    words = code.buffer(8 * max(word_count(type_of(arguments)), word_count(result_types)))
    write_words(words, arguments)
    status = words.new(code.builder.call(function, [words.raw]))
    if may_fail:
        current().pass_on(status)
    return read_words(words, result_types)


@primitive
def call_kernel(kernel: Any, results: int, *arguments: Any) -> tuple[Any, ...]:
    """Call a kernel that was passed as an argument, and that returns `results` integers."""
    itemsizes = [x.itemsize for x in leaves(arguments) if isinstance(x, Strided)]
    expected = fingerprint(type_of(arguments), results, itemsizes)
    reason = "a kernel that was passed as an argument takes other types"
    require(kernel.fingerprint.eq(expected), TypeError, reason)
    signature = ir.FunctionType(llvm_type(INT64), [llvm_type(INT64)])
    function = kernel.address.builder.inttoptr(kernel.address.raw, signature.as_pointer())
    return tuple(call(function, arguments, (int,) * results, may_fail=True))
