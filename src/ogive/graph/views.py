"""Crops, slices, padding, flips and transposes, which only change where a term reads its values.

The array arguments have one row per sample and one column per axis.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import Array, DType
from ogive.core.ragged import dense_strides, is_same
from ogive.graph.lazy import Lazy
from ogive.graph.stage import Stage, Upload
from ogive.kernels.stages.terms import Apply, Box, Inside, Read, Term, moved, walk

_FAR = 1 << 60


def _whole(x: Lazy, changed: Array) -> Lazy:
    """End the stage of `x` if its mixed axis is among the `changed` ones."""
    return x.staged() if x.mixed is not None and changed[:, x.mixed].any() else x


def _whole_in(x: Lazy, start: Array, shapes: Array) -> Lazy:
    """End the stage of `x` if the window would cut its mixed axis."""
    return x if x.mixed is None else _whole(x, (start != 0) | (shapes != x.shapes))


def window(x: Lazy, start: Array, shapes: Array) -> Lazy:
    """Crop a window of `shapes` at `start`. To reach past the edges, use `padded` or `bordered`."""
    x = _whole_in(x, start, shapes)

    def move(leaf: Any) -> Term:
        box = leaf.box and Box(leaf.box.low - start, leaf.box.high - start)
        if isinstance(leaf, Read):
            offsets = leaf.offsets + np.vecdot(start, leaf.strides)
            return Read(leaf.dtype, leaf.origin, offsets, leaf.strides, box, leaf.border)
        return Inside(box)

    return x._replace(term=moved(x.term, move), shapes=shapes)


def padded(x: Lazy, start: Array, shapes: Array) -> tuple[Lazy, Inside | None]:
    """Crop a window that may reach past the edges.

    The second result is the mask of the values that lie inside `x`, or None if all do.
    """
    if not ((start < 0) | (start + shapes > x.shapes)).any():
        return window(x, start, shapes), None
    x = _whole_in(x, start, shapes)

    def limit(leaf: Read | Inside) -> Term:
        if isinstance(leaf, Inside) or leaf.border != "void":
            return leaf
        # An operand that is constant along an axis can be read at any index of it.
        free = (leaf.strides == 0) & (x.shapes > 0)
        low, high = np.where(free, -_FAR, 0), np.where(free, _FAR, x.shapes)
        if leaf.box is not None:
            low, high = np.maximum(low, leaf.box.low), np.minimum(high, leaf.box.high)
        return leaf._replace(box=Box(low, high))

    real = Inside(Box(-start, x.shapes - start))
    return window(x._replace(term=moved(x.term, limit)), start, shapes), real


def bordered(x: Lazy, start: Array, shapes: Array, border: str) -> Lazy:
    """Crop a window of a non-empty `x`, extended past its edges by the rule `border`."""
    x = _unboxed(_whole_in(x, start, shapes))
    box = Box(np.zeros_like(x.shapes), x.shapes)
    term = moved(x.term, lambda leaf: leaf._replace(box=box, border=border))
    return window(x._replace(term=term), start, shapes)


def _unboxed(x: Lazy) -> Lazy:
    boxed = any(isinstance(node, Read | Inside) and node.box for node in walk(x.term))
    return x.staged() if boxed else x


def filled(x: Lazy, mask: Inside, fill: Term, inside: bool) -> Lazy:
    """Replace the values of `x` by `fill`, either `inside` the mask's box or outside it."""
    sides = (fill, x.term) if inside else (x.term, fill)
    return x._replace(term=Apply(x.dtype, "where", (mask, *sides)))


def flipped(x: Lazy, flips: Array) -> Lazy:
    """Reverse the axes where `flips` holds."""
    if not np.count_nonzero(flips):
        return x._replace(whole=None)
    x = _whole(x, flips)
    shapes = x.shapes

    def move(leaf: Any) -> Term:
        box = leaf.box and Box(
            np.where(flips, shapes - leaf.box.high, leaf.box.low),
            np.where(flips, shapes - leaf.box.low, leaf.box.high),
        )
        if isinstance(leaf, Inside):
            return Inside(box)
        assert isinstance(leaf, Read)
        turned = leaf.strides * flips
        offsets, strides = leaf.offsets + np.vecdot(turned, shapes - 1), leaf.strides - 2 * turned
        return Read(leaf.dtype, leaf.origin, offsets, strides, box, leaf.border)

    return x._replace(term=moved(x.term, move))


def transposed(x: Lazy, order: Sequence[int], layout: str) -> Lazy:
    """Permute the axes, so that axis `order[i]` of the input becomes axis `i`."""
    columns = np.array(order, np.intp)

    def move(leaf: Any) -> Term:
        box = leaf.box and Box(leaf.box.low.take(columns, 1), leaf.box.high.take(columns, 1))
        if isinstance(leaf, Read):
            strides = leaf.strides.take(columns, 1)
            return Read(leaf.dtype, leaf.origin, leaf.offsets, strides, box, leaf.border)
        return Inside(box)

    mixed = None if x.mixed is None else order.index(x.mixed)
    return x._replace(
        term=moved(x.term, move), shapes=x.shapes.take(columns, 1), layout=layout, mixed=mixed
    )


def sliced(x: Lazy, start: Array, steps: Array, shapes: Array) -> Lazy:
    """Take `shapes` values along each axis, `steps` apart, beginning at `start`."""
    steps = np.where(shapes > 1, steps, 1)
    if not np.count_nonzero(steps != 1):
        return window(x, start, shapes)
    backwards, distances = steps < 0, np.abs(steps)
    reach = (shapes - 1) * distances
    x = flipped(window(x, start - reach * backwards, reach + 1), backwards)
    if not np.count_nonzero(distances > 1):
        return x
    x = _unboxed(_whole(x, distances > 1))
    term = moved(x.term, lambda leaf: leaf._replace(strides=leaf.strides * distances))
    return x._replace(term=term, shapes=shapes)


def with_axes(x: Lazy, axes: Sequence[int | None], layout: str) -> Lazy:
    """Keep the `axes` of `x`, and add one of length 1 for each None among them.

    An axis that is left out must have length 1, unless the sample is empty with and without it.
    """
    if any(axis == x.mixed or x.boxed(axis) for axis in range(x.ndim) if axis not in axes):
        x = x.staged()
    columns = np.array([x.ndim if axis is None else axis for axis in axes], np.intp)

    def arranged(rows: Array, new: int) -> Array:
        wider = np.empty((len(rows), x.ndim + 1), np.int64)
        wider[:, :-1], wider[:, -1] = rows, new
        return wider.take(columns, 1)

    def move(leaf: Any) -> Term:
        box = leaf.box and Box(arranged(leaf.box.low, 0), arranged(leaf.box.high, 1))
        if isinstance(leaf, Read):
            return leaf._replace(strides=arranged(leaf.strides, 0), box=box)
        return Inside(box)

    mixed = None if x.mixed is None else axes.index(x.mixed)
    shapes = arranged(x.shapes, 1)
    return x._replace(term=moved(x.term, move), shapes=shapes, layout=layout, mixed=mixed)


def reshaped(x: Lazy, shapes: Array, layout: str, dtype: DType | None = None) -> Lazy:
    """Read the bytes of each sample, in C order, as `shapes` values of `dtype`."""
    dtype = dtype or x.dtype
    if x.gpu is not None and dtype.itemsize > x.dtype.itemsize and not isinstance(x.origin, Stage):
        x = x.staged()  # A GPU needs aligned addresses, which a stage's output has.
    read, operators = x.read()
    origin = x.origin if read is x.term else read.origin
    if (renamed := _with_shapes(origin, shapes, dtype)) is not None:
        own = x.own or isinstance(origin, Stage)
        return Lazy.of(renamed, own=own)._replace(layout=layout, names=x.names, info=x.info)
    term = Read(dtype, read.origin, read.offsets, dense_strides(shapes, dtype.itemsize))
    return Lazy(term, shapes, layout, None, operators, names=x.names, info=x.info, gpu=x.gpu)


def _with_shapes(origin: Any, shapes: Array, dtype: DType) -> Batch | Stage | None:
    """Return an origin with the same bytes in other shapes, which as an output needs no copy."""
    if isinstance(origin, Stage) and origin._memory is not None:
        origin = origin.batch()
    if isinstance(origin, Batch):
        values = origin._flat if origin._whole is None else origin._whole
        if isinstance(values, np.ndarray) and values.flags.c_contiguous:
            return Batch._packed(values.reshape(-1).view(np.uint8), dtype, shapes)
    if not isinstance(origin, Stage) or origin.shared or isinstance(origin, Upload):
        return None
    if origin.gpu is not None and dtype is not origin.dtype:
        return None
    stage = Stage("", dtype, shapes, origin.plan, origin.operators, origin._extra, origin.gpu)
    stage.title = origin.title
    return stage


def broadcast(x: Lazy, shapes: Array) -> Lazy:
    """Repeat `x` along new leading axes, and along those of length 1."""
    added = shapes.shape[1] - x.ndim
    if is_same(x.shapes, shapes):
        return x
    x = _unboxed(x)
    kept = x.shapes == shapes[:, added:]

    def move(leaf: Read) -> Term:
        strides = np.zeros_like(shapes)
        strides[:, added:] = leaf.strides * kept
        return leaf._replace(strides=strides)

    mixed = None if x.mixed is None else x.mixed + added
    return x._replace(term=moved(x.term, move), shapes=shapes, layout="", mixed=mixed)
