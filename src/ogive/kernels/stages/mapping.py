"""Planning a map stage: the loop nest that computes a term with one read and one write.

Axes that are contiguous in every operand are merged. One of the remaining axes is vectorised, a
short one (the channels) may be unrolled, and the others are plain loops. The plan depends on the
batch but the results do not, because every plan computes a value with the same instructions.
"""

import itertools
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import dense_strides
from ogive.kernels.emit.access import Access, Bounds
from ogive.kernels.emit.formula import FormulaStep
from ogive.kernels.emit.lookups import shuffles
from ogive.kernels.emit.mapping import Nest, map_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, as_fields, cut, table_of
from ogive.kernels.stages.terms import Apply, Inside, Read, Scalar, Term, steps_of, walk

_MOST_UNROLLED = 15
_MOST_SPLIT = 4
"""Up to this many interleaved channels, shuffles are faster than loading single values."""
_STRIP = 128
"""The block length of a transpose, short enough that its cache lines are still there on reuse."""
_STREAMED_BYTES = 6 << 20
"""A larger output would leave the cache before it is read, so it is written by non-temporal stores.
"""


class _Loops:
    """The axes of a batch's output, with each operand's strides and each box along them."""

    def __init__(self, shapes: Array, strides: Array, boxed: list[Read | Inside]) -> None:
        self.shapes, self.strides = shapes.copy(), strides
        boxes = np.array([leaf.box for leaf in boxed], np.int64).reshape(-1, 2, *shapes.shape)
        self.low, self.high = boxes[:, 0], boxes[:, 1]
        self.bounded: Any = ((self.low > 0) | (self.high < shapes)).any(axis=1)
        self.bordered = np.array([getattr(x, "border", "void") != "void" for x in boxed], bool)
        plain = ~self.bordered
        boxes[plain] = np.minimum(np.maximum(boxes[plain], 0), shapes)

    def merged(self, mixed: int | None) -> list[int]:
        """Merge each axis that allows it into the next, and return those that are left."""
        shapes, strides, bounded = self.shapes, self.strides, self.bounded
        limited = bounded.any(axis=0).tolist()
        trivial: Any = (shapes == 1).all(axis=0).tolist()
        axes = [a for a, one in enumerate(trivial) if not one or limited[a] or a == mixed]
        if axes in ([], [mixed]):
            axes.insert(0, 0)
        left = axes[-1:]
        for outer in reversed(axes[:-1]):
            inner = left[0]
            if (
                mixed not in (outer, inner)
                and outer
                and not limited[inner]
                and not (limited[outer] and (bounded[:, outer] & self.bordered).any())
                and (
                    (strides[:, :, outer] == strides[:, :, inner] * shapes[:, inner])
                    | (shapes[:, outer] == 1)
                ).all()
            ):
                self.low[:, :, inner] = self.low[:, :, outer] * shapes[:, inner]
                self.high[:, :, inner] = self.high[:, :, outer] * shapes[:, inner]
                bounded[:, inner], limited[inner] = bounded[:, outer], limited[outer]
                shapes[:, inner] *= shapes[:, outer]
            else:
                left.insert(0, outer)
        return left

    def unrollable(self, axis: int, most: int) -> bool:
        """Whether an axis is short, and has the same length and box bounds in every sample."""
        if not 1 < (_common(self.shapes[:, axis]) or 0) <= most:
            return False
        return all(
            not self.bordered[box]
            and _common(self.low[box, :, axis]) is not None
            and _common(self.high[box, :, axis]) is not None
            for box in np.flatnonzero(self.bounded[:, axis])
        )


def _common(column: Array) -> int | None:
    """Return the value that all entries share, or None if they differ."""
    values = set(column.tolist())
    return values.pop() if len(values) == 1 else None


def _is_byte_lookup(node: Term) -> bool:
    if not isinstance(node, Apply) or node.name != "lookup":
        return False
    return shuffles(node.operands[0].dtype, node.dtype)


def plan_map(term: Term, shapes: Array, offsets: Array, mixed: int | None, last: bool) -> Launch:
    """Plan to compute `term` into contiguous samples at `offsets`. Not all may be empty.

    `mixed` is the axis that "channel" nodes index. `last` means that no stage reads the output in
    the same pass, and promises that its base address is a multiple of 64.
    """
    nodes = walk(term)
    reads = [x for x in nodes if isinstance(x, Read)]
    boxed = [x for x in nodes if isinstance(x, Read | Inside) and x.box is not None]
    count, sizes = len(shapes), shapes.prod(axis=1)

    # A leading axis of length 1 gives even a scalar an axis to loop over.
    wide = np.ones((count, 1 + shapes.shape[1]), np.int64)
    wide[:, 1:] = shapes
    strides = np.zeros((1 + len(reads), *wide.shape), np.int64)
    strides[0] = dense_strides(wide, term.dtype.itemsize)
    for i, read in enumerate(reads, 1):
        strides[i, :, 1:] = read.strides
    samples = np.flatnonzero(sizes)
    rows = slice(None) if len(samples) == count else samples
    loops = _Loops(wide[rows], strides[:, rows], [_widened(leaf, rows) for leaf in boxed])
    shapes, strides = loops.shapes, loops.strides

    channel = None if mixed is None else mixed + 1
    axes = loops.merged(channel)
    main = int(np.count_nonzero(strides[1:, 0], axis=1).argmax()) + 1 if reads else 0
    nearness = np.abs(strides[main, 0]).tolist()
    if channel is None and len(axes) > 1:
        nearest = min(axes, key=lambda axis: nearness[axis] or 1 << 62)
        if loops.unrollable(axes[-1], _MOST_UNROLLED):
            channel = axes[-1]
        elif nearest != axes[-1] and loops.unrollable(nearest, _MOST_SPLIT):
            channel = nearest
    packed = channel == axes[-1]
    *outer, inner = (axis for axis in axes if axis != channel)
    outer.sort(key=lambda axis: -nearness[axis] or -1 << 62)
    order = [*outer, inner]
    channels = 1 if channel is None else int(shapes[0, channel])

    lengths = shapes[:, inner]
    widest = max(node.dtype.itemsize for node in nodes)
    lanes = min(64 // widest, 64 if channel is None else 16 if channels <= _MOST_SPLIT else 8)
    if channel is None and widest > term.dtype.itemsize:
        # Narrowing is cheaper per value when the output fills more of a vector.
        lanes = min(2 * lanes, 64 // term.dtype.itemsize)
    if any(map(_is_byte_lookup, nodes)) and channels <= _MOST_SPLIT:
        # Such a lookup takes as long for a few lanes as for a whole register.
        lanes = 64 if channel is None and term.dtype.itemsize == 1 else 32
    lanes = min(lanes, max(4, 1 << int(lengths.mean()).bit_length() - 1))

    def bounds(leaf: Read | Inside) -> Bounds:
        if leaf.box is None:
            return Bounds((), range(channels))
        box = next(i for i, other in enumerate(boxed) if other is leaf)
        limited = [axis for axis in order if loops.bounded[box, axis]]
        columns.extend([loops.low[box][:, limited], loops.high[box][:, limited]])
        live = range(channels)
        if channel is not None and loops.bounded[box, channel]:
            live = range(loops.low[box, 0, channel], loops.high[box, 0, channel])
        return Bounds(tuple(map(order.index, limited)), live)

    def access(index: int, leaf: Read) -> Access:
        own, size = strides[index], leaf.dtype.itemsize
        columns.extend([_of(leaf.offsets, rows), own[:, [*order, channel or 0]]])
        limits = bounds(leaf)
        # The stride of a row with one value does not matter, unless a border rule redirects the
        # read.
        steps = set(own[lengths > (leaf.border == "void"), inner].tolist()) or {size}
        pitch: int | None = abs(min(steps)) // size
        if any(abs(step) != size * (pitch or 0) for step in steps):
            pitch = None
        gap = _common(own[:, channel]) if channel and pitch else None
        together = gap is not None and abs(gap) * (len(limits.live) - 1) < size * (pitch or 0)
        gap = gap // size if gap is not None and together and gap % size == 0 else None
        if pitch and pitch > (_MOST_SPLIT if gap is None else max(_MOST_SPLIT, channels + 1)):
            pitch = gap = None
        fixed = pitch == 0 and not limits.axes and not own[:, outer].any()
        origin = number_of(leaf.origin)
        return Access(origin, pitch, gap, min(steps) < 0, fixed, limits, leaf.border)

    def number_of(origin: object) -> int:
        return origins.setdefault(id(origin), (len(origins), origin))[0]

    columns = [np.zeros((1, len(order)), np.int64), shapes[:, order]]
    columns += [offsets[rows], strides[0][:, [*order, channel or 0]]]
    origins: dict[int, tuple[int, object]] = {}
    numbers = itertools.count(1)

    def leaf(node: Any) -> FormulaStep:
        if isinstance(node, Read):
            return FormulaStep("read", node.dtype, (), access(next(numbers), node))
        if isinstance(node, Inside):
            return FormulaStep("inside", node.dtype, (), bounds(node))
        if isinstance(node, Scalar):
            columns.append(as_fields(_of(node.values, rows)))
            return FormulaStep("scalar", node.dtype)
        columns.append(_of(node.offsets, rows))
        return FormulaStep("table", node.dtype, (), number_of(node.origin))

    steps = steps_of(term, leaf)
    size = term.dtype.itemsize
    stream = (
        last
        and int(sizes.sum()) * size >= _STREAMED_BYTES
        and lanes * size * (channels if packed else 1) % 64 == 0
        and not (lengths % lanes).any()
    )
    short = bool(lengths.min() < lanes)
    nest = Nest(len(outer), lanes, channels, packed, short, stream, len(origins))
    table = table_of(len(samples), columns)
    pieces = sizes[rows] * widest // JOB_BYTES
    longest = max(outer, key=lambda axis: shapes[0, axis], default=inner)
    if outer and nearness[inner] > max(64, nearness[outer[-1]]):
        table, samples = _cut(table, samples, order, inner, lengths // _STRIP, lanes)
        pieces = (sizes * widest // np.maximum(np.bincount(samples, minlength=count), 1))[samples]
        table, samples = _cut(table, samples, order, longest, pieces // JOB_BYTES, 1)
    elif longest != inner and shapes[0, longest] >= pieces[0]:
        table, samples = _cut(table, samples, order, longest, pieces, 1)
    else:
        table, samples = _cut(table, samples, order, inner, pieces, lanes)
    kernel = map_kernel(nest, steps)
    return Launch(kernel, table, samples, [origin for _, origin in origins.values()], keeps=term)


def _of(values: Array, rows: slice | Array) -> Array:
    """Return some samples' values, given each sample's or one for all."""
    return values if len(values) == 1 else values[rows]


def _cut(
    table: Array, samples: Array, order: list[int], axis: int, pieces: Array, unit: int
) -> tuple[Array, Array]:
    return cut(table, samples, order.index(axis), len(order) + order.index(axis), pieces, unit)


def _widened(leaf: Read | Inside, rows: slice | Array) -> Read | Inside:
    """Restrict a leaf's box to some `rows`, and add the leading axis of length 1 to it."""
    assert leaf.box is not None
    box = np.empty((2, len(leaf.box.low), 1 + leaf.box.low.shape[1]), np.int64)
    box[0, :, 0], box[1, :, 0] = 0, 1
    box[0, :, 1:], box[1, :, 1:] = leaf.box
    return leaf._replace(box=type(leaf.box)(*box[:, rows]))
