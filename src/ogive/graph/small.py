"""Computing tiny batches, such as shapes, anchors and labels, at once with NumPy.

Planning a kernel for a few hundred numbers takes far longer than computing them, and compiling it
takes longer still. Only operations that NumPy rounds as the kernels do are computed here, so the
size of a batch changes no result.
"""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import FLOAT16, Array
from ogive.core.ragged import is_uniform
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import saturated
from ogive.graph.stage import Stage
from ogive.kernels.stages.terms import Apply, Read, Scalar, Term, walk

MOST_VALUES = 1 << 13
"""A batch is small up to this many values in all."""

_Memory = ctypes.c_char * (1 << 62)
_EXACT: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "neg": np.negative,
    "floor": np.floor,
    "ceil": np.ceil,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def values_of(x: Lazy) -> Array | None:
    """Return the stacked samples of a small, uniform batch on the host, and otherwise None.

    The array may be read-only, or be the memory of an input.
    """
    count = len(x.shapes)
    if x.gpu is not None or not count:
        return None
    if isinstance(origin := x.origin, Batch) and isinstance(whole := origin._whole, np.ndarray):
        return whole if 0 < whole.size <= MOST_VALUES else None
    shape = x.shapes[0].tolist()
    if not 0 < count * math.prod(shape) <= MOST_VALUES or not is_uniform(x.shapes):
        return None
    nodes = walk(x.term)
    if not all(map(_is_simple, nodes)):
        return None
    found: dict[int, Any] = {}
    for node in nodes:
        if isinstance(node, Read):
            values = _gathered(node, shape)
        elif isinstance(node, Apply):
            values = _applied(node, [found[id(operand)] for operand in node.operands])
        else:
            assert isinstance(node, Scalar)
            values = node.values.reshape(-1, *[1] * len(shape))
        found[id(node)] = values
    return values if values.shape == (count, *shape) else np.full((count, *shape), values)


def holding(values: Array, like: Lazy | None = None, layout: str = "") -> Lazy:
    """Return a batch of new stacked `values`, with the metadata of `like`."""
    batch = Batch._dense(np.ascontiguousarray(values), layout)
    if like is None:
        return Lazy.of(batch, own=True)
    batch._meaning = like.info
    x = Lazy.of(batch, own=True)
    return x._replace(names=like.names) if like.names else x


def settled(x: Lazy) -> Lazy:
    """Return `x`, computed now into memory of its own if it is small."""
    if (x.own and x.origin is not None) or (values := values_of(x)) is None:
        return x
    return holding(values.copy(), x, x.layout)


def _is_simple(node: Term) -> bool:
    if isinstance(node, Read):
        origin = node.origin
        waits = isinstance(origin, Stage) and origin._memory is None
        return node.box is None and not (waits and origin.costs.sum() > 8 * MOST_VALUES)
    if isinstance(node, Apply):
        return node.name in _EXACT or (node.name == "cast" and node.dtype is not FLOAT16)
    return isinstance(node, Scalar)


@np.errstate(all="ignore")
def _applied(node: Apply, operands: list[Array]) -> Array:
    if node.name == "cast":
        return saturated(operands[0], node.dtype)
    return _EXACT[node.name](*operands)


def _is_whole(read: Read, shape: list[int]) -> bool:
    """Whether a read gives exactly the stacked array of a batch."""
    batch = read.origin
    if not isinstance(batch, Batch) or batch._whole is None or read.dtype is not batch._dtype:
        return False
    unmoved = read.offsets is batch._offsets and read.strides is batch._strides
    return unmoved and list(batch._whole.shape[1:]) == shape


def _gathered(read: Read, shape: list[int]) -> Array:
    """Load the values of a read by their addresses, which serves any origin and any strides."""
    addresses, origin = read.offsets, read.origin
    if isinstance(origin, Stage):
        addresses = addresses + origin.memory().ctypes.data
    elif _is_whole(read, shape):
        return np.asarray(origin._whole)
    for axis, length in enumerate(shape):
        strides = read.strides[(slice(None), axis) + (None,) * (axis + 1)]
        addresses = addresses[..., None] + strides * np.arange(length)
    lowest = int(addresses.min())
    memory: Any = _Memory.from_address(lowest)
    return np.asarray(np.ndarray(1 << 58, read.dtype.numpy, memory, 0, (1,))[addresses - lowest])
