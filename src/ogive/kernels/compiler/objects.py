"""What attributes, subscripts and comparisons mean for a kernel's tuples, records and arrays."""

import operator
from functools import partial, reduce
from types import ModuleType
from typing import Any

from ogive.core.dtypes import FLOAT64
from ogive.kernels.compiler.arithmetic import (
    Number,
    as_int,
    binary,
    cast,
    common_type,
    dtype_of,
    expect,
    truth,
)
from ogive.kernels.compiler.arrays import Dense, Strided
from ogive.kernels.compiler.trees import mapped
from ogive.kernels.compiler.values import Value, where


def attribute(owner: Any, name: str) -> Any:
    """Return `owner.name`, of a module, a record or an array."""
    known = {Dense: ["shape"], Strided: ["shape", "strides"]}.get(type(owner), ())
    if not isinstance(owner, ModuleType) and name not in getattr(owner, "_fields", known):
        raise AttributeError(f"a kernel cannot read the attribute {name} of this")
    return getattr(owner, name)


def length(owner: Any) -> Number:
    if not isinstance(owner, Dense | Strided | tuple):
        raise TypeError("only an array or a tuple has a length")
    return len(owner) if isinstance(owner, tuple) else owner.shape[0]


def writable(owner: Any) -> Dense:
    if not isinstance(owner, Dense):
        raise TypeError("only the elements of a contiguous array can be assigned to")
    return owner


def item(owner: Any, index: Any) -> Any:
    """Return `owner[index]`, of a contiguous array or a tuple."""
    if isinstance(owner, Dense):
        return owner.read(index)
    if not isinstance(owner, tuple):
        raise TypeError("only a contiguous array or a tuple can be indexed")
    if not isinstance(index, Value):
        return owner[index]
    at, size = as_int(index), len(owner)
    expect(at, lambda i: (i >= 0) & (i < size), IndexError, "a tuple's index is out of bounds")

    def select(*options: Number) -> Value:
        kind = common_type(*options)
        chosen = cast(options[0], *kind)
        for i in range(1, size):
            chosen = where(at.eq(i), cast(options[i], *kind), chosen)
        return chosen

    return mapped(select, *owner)


def same(a: Any, b: Any) -> Number:
    """Compare two scalars or tuples as Python compares the items of a tuple."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and reduce(partial(binary, operator.and_), map(same, a, b), True)
    for x in (a, b):
        if dtype_of(x) is FLOAT64:  # Python would take one NaN object to equal itself.
            expect(x, lambda x: binary(operator.eq, x, x), ValueError, "a tuple holds NaN")
    return truth(binary(operator.eq, a, b))


def contains(items: Any, x: Any) -> Number:
    if not isinstance(items, tuple):
        raise TypeError("only a tuple can follow `in`")
    return reduce(partial(binary, operator.or_), (same(x, each) for each in items), False)
