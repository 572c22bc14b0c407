"""Planning a map stage: the loop nest that computes a term with one read and one write.

Axes that are contiguous in every operand are merged. One of the remaining axes is vectorised, a
short one (the channels) may be unrolled, and the others are plain loops. The plan depends on the
batch but the results do not, because every plan computes a value with the same instructions.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import dense_strides
from ogive.kernels.compiler.machine import Compiled
from ogive.kernels.emit.access import Access, Bounds
from ogive.kernels.emit.formula import FormulaStep
from ogive.kernels.emit.lookups import shuffles
from ogive.kernels.emit.mapping import Nest, map_kernel
from ogive.kernels.stages.launch import JOB_BYTES, STREAMED_BYTES, Launch, as_fields, cut, table_of
from ogive.kernels.stages.map_loops import Loops, common
from ogive.kernels.stages.terms import Inside, Read, Scalar, Term, steps_of

_MOST_UNROLLED = 15
_MOST_SPLIT = 4
"""Up to this many interleaved channels, shuffles are faster than loading single values."""
_STRIP = 128
"""The block length of a transpose, short enough that its cache lines are still there on reuse."""


class _Leaf(NamedTuple):
    """What a plan needs to know of a leaf. The numbers count the leaves that have such a thing."""

    origin: int = 0
    strides: int = 0
    """Its place among the operands, of which the output is the first."""
    box: int | None = None
    border: str = "void"


class _Plan(NamedTuple):
    kernel: Compiled
    table: Array
    samples: Array
    blanks: list[int]
    """The table's columns for the output's offset, and for each leaf's offset or value."""


def plan_map(term: Term, shapes: Array, offsets: Array, mixed: int | None, last: bool) -> Launch:
    """Plan to compute `term` into contiguous samples at `offsets`. Not all may be empty.

    `mixed` is the axis that "channel" nodes index. `last` means that no stage reads the output in
    the same pass, and promises that its base address is a multiple of 64.
    """
    origins: dict[int, tuple[int, object]] = {}
    values, strides = [offsets], list[Array]()
    boxes: list[Array] = []

    def leaf(node: Any) -> FormulaStep:
        if isinstance(node, Scalar):
            values.append(as_fields(node.values))
            return FormulaStep("scalar", node.dtype)
        box = None
        if isinstance(node, Read | Inside) and node.box is not None:
            box = len(boxes) // 2
            boxes.extend(node.box)
        if isinstance(node, Inside):
            return FormulaStep("inside", node.dtype, (), _Leaf(box=box))
        values.append(node.offsets)
        origin = origins.setdefault(id(node.origin), (len(origins), node.origin))[0]
        if not isinstance(node, Read):
            return FormulaStep("table", node.dtype, (), _Leaf(origin))
        strides.append(node.strides)
        return FormulaStep("read", node.dtype, (), _Leaf(origin, len(strides), box, node.border))

    steps, count = steps_of(term, leaf), len(shapes)
    geometry = np.empty((count, 1 + len(strides) + len(boxes), shapes.shape[1]), np.int64)
    for i, columns in enumerate((shapes, *strides, *boxes)):
        geometry[:, i] = columns
    large = last and int(shapes.prod(axis=1).sum()) * term.dtype.itemsize >= STREAMED_BYTES
    first = geometry[0].tobytes()
    if geometry.tobytes() == first * count:
        kernel, rows, _, blanks = _planned_alike(steps, first, geometry.shape[1:], mixed, large)
        table = rows[None].repeat(count, axis=0).reshape(-1, rows.shape[1])
        samples = np.arange(count).repeat(len(rows))
    else:
        kernel, table, samples, blanks = _planned(steps, geometry, mixed, large)
    for blank, own in zip(blanks, values, strict=True):
        table[:, blank] = own if len(own) == 1 else own[samples]
    return Launch(kernel, table, samples, [origin for _, origin in origins.values()], keeps=term)


@lru_cache(256)
def _planned_alike(
    steps: tuple[FormulaStep, ...],
    geometry: bytes,
    shape: tuple[int, ...],
    mixed: int | None,
    large: bool,
) -> _Plan:
    """Plan one sample of a batch whose samples differ only in their addresses and scalars."""
    return _planned(steps, np.frombuffer(geometry, np.int64).reshape(1, *shape), mixed, large)


def _loops(steps: tuple[FormulaStep, ...], geometry: Array) -> Loops:
    """Unpack each sample's shape, the strides of its reads, and the two ends of its boxes."""
    leaves = [step.detail for step in steps if step.name in ("read", "inside")]
    operands = 1 + sum(step.name == "read" for step in steps)
    # A leading axis of length 1 gives even a scalar an axis to loop over.
    count, parts, ndim = geometry.shape
    wide = np.zeros((parts, count, 1 + ndim), np.int64)
    wide[:, :, 1:] = geometry.swapaxes(0, 1)
    wide[0, :, 0] = wide[operands + 1 :: 2, :, 0] = 1
    shapes = wide[0].copy()
    wide[0] = dense_strides(shapes, steps[-1].dtype.itemsize)
    boxes = wide[operands:].reshape(-1, 2, *shapes.shape)
    return Loops(shapes, wide[:operands], boxes, [x.border for x in leaves if x.box is not None])


def _lanes(steps: tuple[FormulaStep, ...], channels: int | None) -> int:
    """Return the length of a tile for long rows, given the number of unrolled channels, if any."""
    size, widest = steps[-1].dtype.itemsize, max(step.dtype.itemsize for step in steps)
    if (channels or 1) <= _MOST_SPLIT and any(
        step.name == "lookup" and shuffles(steps[step.operands[0]].dtype, step.dtype)
        for step in steps
    ):
        # Such a lookup takes as long for a few lanes as for a whole register.
        return 64 if channels is None and size == 1 else 32
    if channels == 3 and any(step.name.startswith("jitter") for step in steps):
        return 32  # Its long chains of dependent instructions need more vectors side by side.
    if channels is not None:
        return min(64 // widest, 16 if channels <= _MOST_SPLIT else 8)
    if any(step.name == "luma" for step in steps):
        return 32  # Splitting more pixels into their channels would run out of registers.
    # Narrowing is cheaper per value when the output fills more of a vector.
    return min(128 // widest, 64 // size)


def _planned(
    given: tuple[FormulaStep, ...], geometry: Array, mixed: int | None, large: bool
) -> _Plan:
    count, sizes = len(geometry), geometry[:, 0].prod(axis=1)
    samples = np.flatnonzero(sizes)
    loops = _loops(given, geometry[samples])
    shapes, strides = loops.shapes, loops.strides

    channel = None if mixed is None else mixed + 1
    axes = loops.merged(channel)
    main = int(np.count_nonzero(strides[1:, 0], axis=1).argmax()) + 1 if len(strides) > 1 else 0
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
    lanes = _lanes(given, None if channel is None else channels)
    lanes = min(lanes, max(4, 1 << int(lengths.mean()).bit_length() - 1))
    columns, blanks = [np.zeros((1, len(order)), np.int64), shapes[:, order]], []

    def blank() -> None:
        blanks.append(sum(block.shape[1] for block in columns))
        columns.append(np.zeros((1, 1), np.int64))

    def bounds(box: int | None) -> Bounds:
        if box is None:
            return Bounds((), range(channels))
        limited = [axis for axis in order if loops.bounded[box, axis]]
        columns.extend([loops.low[box][:, limited], loops.high[box][:, limited]])
        live = range(channels)
        if channel is not None and loops.bounded[box, channel]:
            live = range(loops.low[box, 0, channel], loops.high[box, 0, channel])
        return Bounds(tuple(map(order.index, limited)), live)

    def access(leaf: _Leaf, size: int) -> Access:
        own = strides[leaf.strides]
        columns.append(own[:, [*order, channel or 0]])
        limits = bounds(leaf.box)
        # The stride of a row with one value does not matter, unless a border rule redirects the
        # read.
        steps = set(own[lengths > (leaf.border == "void"), inner].tolist()) or {size}
        pitch: int | None = abs(min(steps)) // size
        if any(abs(step) != size * (pitch or 0) for step in steps):
            pitch = None
        gap = common(own[:, channel]) if channel and pitch else None
        together = gap is not None and abs(gap) * (len(limits.live) - 1) < size * (pitch or 0)
        gap = gap // size if gap is not None and together and gap % size == 0 else None
        if pitch and pitch > (_MOST_SPLIT if gap is None else max(_MOST_SPLIT, channels + 1)):
            pitch = gap = None
        fixed = pitch == 0 and not limits.axes and not own[:, outer].any()
        return Access(leaf.origin, pitch, gap, min(steps) < 0, fixed, limits, leaf.border)

    def placed(step: FormulaStep) -> FormulaStep:
        """Add a leaf's columns to the table, and describe it for the kernel."""
        if step.name == "inside":
            return step._replace(detail=bounds(step.detail.box))
        blank()
        if step.name == "read":
            return step._replace(detail=access(step.detail, step.dtype.itemsize))
        return step._replace(detail=step.detail.origin) if step.name == "table" else step

    blank()
    columns.append(strides[0][:, [*order, channel or 0]])
    steps = tuple(step if step.operands else placed(step) for step in given)
    size, widest = steps[-1].dtype.itemsize, max(step.dtype.itemsize for step in steps)
    # Non-temporal stores must be aligned, and are fast only if they fill whole cache lines in turn.
    stream = large and not (lengths % lanes).any() and lanes * size % (16 if packed else 64) == 0
    stream = stream and not (lengths * size * (channels if packed else 1) % 64).any()
    origins = len({step.detail.origin for step in given if step.name in ("read", "table")})
    nest = Nest(len(outer), lanes, channels, packed, bool(lengths.min() < lanes), stream, origins)
    table = table_of(len(samples), columns)
    pieces = sizes[samples] * widest // JOB_BYTES
    longest = max(outer, key=lambda axis: shapes[0, axis], default=inner)
    if outer and nearness[inner] > max(64, nearness[outer[-1]]):
        table, samples = _cut(table, samples, order, inner, lengths // _STRIP, lanes)
        pieces = (sizes * widest // np.maximum(np.bincount(samples, minlength=count), 1))[samples]
        table, samples = _cut(table, samples, order, longest, pieces // JOB_BYTES, 1)
    elif longest != inner and shapes[0, longest] >= pieces[0]:
        table, samples = _cut(table, samples, order, longest, pieces, 1)
    else:
        table, samples = _cut(table, samples, order, inner, pieces, lanes)
    return _Plan(map_kernel(nest, steps), table, samples, blanks)


def _cut(
    table: Array, samples: Array, order: list[int], axis: int, pieces: Array, unit: int
) -> tuple[Array, Array]:
    return cut(table, samples, order.index(axis), len(order) + order.index(axis), pieces, unit)
