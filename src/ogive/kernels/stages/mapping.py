"""Planning a map stage: the loop nest that computes a term with one read and one write.

Axes that are contiguous in every operand are merged. One of the remaining axes is vectorised, a
short one (the channels) may be unrolled, and the others are plain loops. The plan depends on the
batch but the results do not, because every plan computes a value with the same instructions.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import is_uniform
from ogive.kernels.compiler.machine import Compiled
from ogive.kernels.emit.access import Access, Bounds
from ogive.kernels.emit.formula import FormulaStep
from ogive.kernels.emit.lookups import shuffles
from ogive.kernels.emit.mapping import Nest, map_kernel
from ogive.kernels.stages.launch import JOB_BYTES, STREAMED_BYTES, Launch, as_fields, cut
from ogive.kernels.stages.map_loops import OUTPUT, SHAPE, Loops
from ogive.kernels.stages.terms import Inside, Read, Scalar, Term, steps_of

_MOST_UNROLLED = 15
_MOST_SPLIT = 4
"""Up to this many interleaved channels, shuffles are faster than loading single values."""
_STRIP = 128
"""The block length of a transpose, short enough that its cache lines are still there on reuse."""
_ZERO = OUTPUT, 0
"""A column of zeros, as the output has no stride along the leading axis that `Loops` adds."""


class _Leaf(NamedTuple):
    """What a plan needs to know of a leaf. The numbers count the leaves that have such a thing."""

    origin: int = 0
    strides: int = 0
    """The part of `Loops.numbers` that holds them."""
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
        own = _Leaf(origin, OUTPUT + len(strides), box, node.border)
        return FormulaStep("read", node.dtype, (), own)

    steps, count = steps_of(term, leaf), len(shapes)
    geometry = [shapes, *strides, *boxes]
    size = term.dtype.itemsize
    large = last and int(offsets[-1]) + math.prod(shapes[-1].tolist()) * size >= STREAMED_BYTES
    if (kinds := _kinds(geometry)) is None:
        kernel, table, samples, blanks = _planned(steps, geometry, mixed, large)
    else:
        # Only the first sample of each kind is planned, and the others copy its rows.
        models = [0, other] if (other := int(kinds.argmax())) else [0]
        numbers = tuple([tuple(x[i % len(x)].tolist()) for x in geometry for i in models])
        kernel, rows, _, blanks = _planned_models(steps, numbers, len(models), mixed, large)
        table = rows.reshape(len(models), -1).take(kinds, 0).reshape(-1, rows.shape[1])
        samples = np.arange(count).repeat(len(rows) // len(models))
    for blank, own in zip(blanks, values, strict=True):
        table[:, blank] = own if len(own) == 1 else own[samples]
    return Launch(kernel, table, samples, [origin for _, origin in origins.values()], keeps=term)


def _kinds(geometry: list[Array]) -> Array | None:
    """Return 0 for each sample with the geometry of the first, and 1 for those with a second one.

    Return None if there are more than two, or if shapes differ. A random mirror gives two.
    """
    if not is_uniform(geometry[0]):
        return None
    if not (varying := [rows for rows in geometry[1:] if not is_uniform(rows)]):
        return np.zeros(len(geometry[0]), np.intp)
    rows = np.concatenate(varying, axis=1)
    others = np.logical_or.reduce(rows != rows[0], 1)
    return others.astype(np.intp) if is_uniform(rows.compress(others, 0)) else None


@lru_cache(256)
def _planned_models(
    steps: tuple[FormulaStep, ...],
    numbers: tuple[tuple[int, ...], ...],
    count: int,
    mixed: int | None,
    large: bool,
) -> _Plan:
    """Plan `count` samples, from which the others differ only in their addresses and scalars.

    `numbers` has their rows of each array of the geometry in turn.
    """
    geometry = [np.array(numbers[i : i + count], np.int64) for i in range(0, len(numbers), count)]
    return _planned(steps, geometry, mixed, large)


@lru_cache(256)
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


def _nested(loops: Loops, channel: int | None) -> tuple[list[int], int | None, bool]:
    """Return the loops from the outermost inwards, the unrolled axis, and whether it transposes.

    They follow the strides of the read that moves along the most axes.
    """
    reads = loops.first[OUTPUT + 1 : loops.first_box]
    main = min(reads, key=lambda strides: strides.count(0), default=loops.first[OUTPUT])
    axes, nearness = loops.axes, list(map(abs, main))
    if channel is None and len(axes) > 1:
        nearest = min(axes, key=lambda axis: nearness[axis] or 1 << 62)
        if loops.unrollable(axes[-1], _MOST_UNROLLED):
            channel = axes[-1]
        elif nearest != axes[-1] and loops.unrollable(nearest, _MOST_SPLIT):
            channel = nearest
    *outer, inner = (axis for axis in axes if axis != channel)
    outer.sort(key=lambda axis: -nearness[axis] or -1 << 62)
    return [*outer, inner], channel, bool(outer) and nearness[inner] > max(64, nearness[outer[-1]])


def _planned(
    given: tuple[FormulaStep, ...], geometry: list[Array], mixed: int | None, large: bool
) -> _Plan:
    leaves = [step.detail for step in given if step.name in ("read", "table", "inside")]
    borders = [leaf.border for leaf in leaves if leaf.box is not None]
    size, widest = given[-1].dtype.itemsize, max([step.dtype.itemsize for step in given])
    channel = None if mixed is None else mixed + 1
    loops = Loops(geometry, borders, size, channel)
    order, channel, transposes = _nested(loops, channel)
    *outer, inner = order
    packed, lengths = channel == loops.axes[-1], loops.numbers[SHAPE, inner]
    channels = 1 if channel is None else loops.first[SHAPE][channel]

    mean = loops.common(SHAPE, inner) or int(lengths.sum()) // len(lengths)
    lanes = _lanes(given, None if channel is None else channels)
    lanes = min(lanes, max(4, 1 << mean.bit_length() - 1))
    columns, blanks = [_ZERO] * len(order) + [(SHAPE, axis) for axis in order], []

    def blank() -> None:
        blanks.append(len(columns))
        columns.append(_ZERO)

    def strides(part: int) -> None:
        columns.extend([(part, axis) for axis in (*order, channel or 0)])

    def bounds(box: int | None) -> Bounds:
        if box is None:
            return Bounds((), range(channels))
        low, bounded = loops.first_box + 2 * box, loops.bounded[box]
        limited = [axis for axis in order if bounded[axis]]
        columns.extend([(part, axis) for part in (low, low + 1) for axis in limited])
        live = range(channels)
        if channel is not None and bounded[channel]:
            live = range(loops.first[low][channel], loops.first[low + 1][channel])
        return Bounds(tuple(map(order.index, limited)), live)

    def access(leaf: _Leaf, size: int) -> Access:
        strides(part := leaf.strides)
        limits = bounds(leaf.box)
        # The stride of a row with one value does not matter, unless a border rule redirects the
        # read.
        steps = loops.steps(part, inner, 2 if leaf.border == "void" else 1) or {size}
        pitch: int | None = abs(min(steps)) // size
        if set(map(abs, steps)) != {size * (pitch or 0)}:
            pitch = None
        gap = loops.common(part, channel) if channel and pitch else None
        together = gap is not None and abs(gap) * (len(limits.live) - 1) < size * (pitch or 0)
        gap = gap // size if gap is not None and together and gap % size == 0 else None
        if pitch and pitch > (_MOST_SPLIT if gap is None else max(_MOST_SPLIT, channels + 1)):
            pitch = gap = None
        fixed = pitch == 0 and not limits.axes and all(loops.common(part, x) == 0 for x in outer)
        return Access(leaf.origin, pitch, gap, min(steps) < 0, fixed, limits, leaf.border)

    def placed(step: FormulaStep) -> FormulaStep:
        """Add a leaf's columns to the table, and describe it for the kernel."""
        name, dtype, _, leaf = step
        if name == "inside":
            return FormulaStep(name, dtype, (), bounds(leaf.box))
        blank()
        if name == "read":
            return FormulaStep(name, dtype, (), access(leaf, dtype.itemsize))
        return FormulaStep(name, dtype, (), leaf.origin) if name == "table" else step

    blank()
    strides(OUTPUT)
    steps = tuple([step if step.operands else placed(step) for step in given])
    # Non-temporal stores must be aligned, and are fast only if they fill whole cache lines in turn.
    stream = large and not (lengths % lanes).any() and lanes * size % (16 if packed else 64) == 0
    stream = stream and not (lengths * size * (channels if packed else 1) % 64).any()
    origins = len({step.detail.origin for step in given if step.name in ("read", "table")})
    short = loops.least[SHAPE][inner] < lanes
    nest = Nest(len(outer), lanes, channels, packed, short, stream, origins)

    table, samples, nbytes = loops.table(columns), loops.samples, loops.sizes * widest
    pieces, shape = nbytes[samples] // JOB_BYTES, loops.first[SHAPE]
    longest = max(outer, key=shape.__getitem__, default=inner)
    if transposes:
        table, samples = _cut(table, samples, order, inner, lengths // _STRIP, lanes)
        pieces = (nbytes // np.maximum(np.bincount(samples, minlength=len(nbytes)), 1))[samples]
        table, samples = _cut(table, samples, order, longest, pieces // JOB_BYTES, 1)
    elif longest != inner and shape[longest] >= pieces[0]:
        table, samples = _cut(table, samples, order, longest, pieces, 1)
    else:
        table, samples = _cut(table, samples, order, inner, pieces, lanes)
    return _Plan(map_kernel(nest, steps), table, samples, blanks)


def _cut(
    table: Array, samples: Array, order: list[int], axis: int, pieces: Array, unit: int
) -> tuple[Array, Array]:
    return cut(table, samples, order.index(axis), len(order) + order.index(axis), pieces, unit)
