"""Joining batches along an axis, and picking frames in any order.

A few inputs that are joined along their channels become one expression, which shuffles vectors.
Any other join is a stage that copies contiguous pieces, with one kernel for all dtypes and counts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import is_uniform, sizes_of
from ogive.graph import pointwise, views
from ogive.graph.lazy import Lazy
from ogive.graph.run import current
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.pieces import Pieces, plan_pieces
from ogive.kernels.stages.terms import Read

_MOST_FUSED = 4
"""The most inputs that become one expression."""
_MOST_CHANNELS = 15
"""The map kernel unrolls up to this many channels, and then knows which input gives each."""
_LEAST_PIXELS = 1 << 12
"""Fewer pixels in a batch do not repay compiling an expression."""


def concatenated(inputs: Sequence[Lazy], axis: int, shapes: Array) -> Lazy:
    """Join inputs of one dtype along `axis`. In each sample, an input fits `shapes` or is empty."""
    if len(inputs) == 1:
        return inputs[0]
    if not len(shapes):
        return inputs[0]._replace(whole=None)
    heights = shapes[:, :axis].prod(axis=1)
    if inputs[0].gpu is None:
        fused = len(inputs) <= _MOST_FUSED and _along_channels(inputs, axis, shapes, heights)
    elif not (fused := len(inputs) <= _MOST_FUSED) and (heights > 1).any():
        return concatenated(_in_groups(inputs, axis, shapes), axis, shapes)
    if fused:
        return _selected(inputs, axis, shapes)
    reads, names = zip(*(x.read() for x in inputs), strict=True)
    origins = {id(read.origin): read.origin for read in reads}
    numbers = {key: number for number, key in enumerate(origins)}
    offsets, widths = np.empty((2, len(shapes), len(inputs)), np.int64)
    for i, (x, read) in enumerate(zip(inputs, reads, strict=True)):
        offsets[:, i], widths[:, i] = read.offsets, sizes_of(x.shapes)
    widths = widths // np.maximum(heights, 1)[:, None] * inputs[0].dtype.itemsize
    sources = [numbers[id(read.origin)] for read in reads]
    pieces = Pieces(list(origins.values()), sources, offsets, widths, heights)
    return _assembled(inputs[0], pieces, shapes, [name for each in names for name in each])


def reordered(x: Lazy, order: Array, counts: Array) -> Lazy:
    """Pick the indices `order[i, :counts[i]]` along the first axis of each sample `i`."""
    read, operators = x.read(dense_from=1)
    shapes = x.shapes.copy()
    shapes[:, 0] = counts
    offsets = read.offsets[:, None] + order * read.strides[:, :1]
    widths = sizes_of(shapes[:, 1:])[:, None] * x.dtype.itemsize
    widths = widths * (np.arange(order.shape[1]) < counts[:, None])
    pieces = Pieces([read.origin], 0, offsets, widths, np.ones(len(shapes), np.int64))
    return _assembled(x, pieces, shapes, operators)


def _along_channels(inputs: Sequence[Lazy], axis: int, shapes: Array, heights: Array) -> bool:
    return bool(
        heights.sum() >= _LEAST_PIXELS
        and shapes[0, axis] <= _MOST_CHANNELS
        and (shapes[:, axis + 1 :] == 1).all()
        and all(is_uniform(x.shapes[:, axis]) and x.shapes.all() for x in inputs)
    )


def _length(x: Lazy, axis: int) -> Array:
    """Return how far each sample reaches along the joined axis. An empty one takes no room."""
    return np.asarray(x.shapes[:, axis] * x.shapes.all(axis=1))


def _selected(inputs: Sequence[Lazy], axis: int, shapes: Array) -> Lazy:
    """Pad each input to the whole output, and select each value from the input that has it."""
    start, parts, masks = np.zeros_like(shapes), [], []
    for x in inputs:
        part, mask = views.padded(x, start.copy(), shapes)
        parts.append(part)
        masks.append(mask)
        start[:, axis] -= _length(x, axis)
    result, terms = pointwise.joined(parts)
    term = terms.pop()
    for own, mask in zip(terms, masks, strict=False):
        term = own if mask is None else pointwise.apply("where", mask, own, term)
    return result._replace(term=term, whole=None)


def _in_groups(inputs: Sequence[Lazy], axis: int, shapes: Array) -> list[Lazy]:
    """Join every few inputs in a stage, so that no expression grows with their number."""
    groups = []
    for first in range(0, len(inputs), _MOST_FUSED):
        group, own = inputs[first : first + _MOST_FUSED], shapes.copy()
        own[:, axis] = sum(_length(x, axis) for x in group)
        groups.append(group[0] if len(group) == 1 else _selected(group, axis, own).staged())
    return groups


def _assembled(like: Lazy, pieces: Pieces, shapes: Array, operators: Sequence[str]) -> Lazy:
    dtype, gpu = like.dtype, like.gpu

    def plan(kernels: StageKernels, offsets: Array, last: bool) -> Any:
        if gpu is None:
            return plan_pieces(pieces, offsets, last)
        # On a GPU each piece is one row, so a map stage can copy it as if it were a sample.
        bases = [x.memory().data_ptr() if isinstance(x, Stage) else 0 for x in pieces.origins]
        first = pieces.origins[0]  # A read from a batch has addresses for its offsets.
        batch = first.batch() if isinstance(first, Stage) else first
        addresses, widths = pieces.offsets + np.take(bases, pieces.sources), pieces.widths.ravel()
        read = Read(dtype, batch, addresses.ravel(), np.array([[dtype.itemsize]]))
        lengths = widths[:, None] // dtype.itemsize
        return kernels.map(read, lengths, widths.cumsum() - widths, None, last)

    stage = Stage("join", dtype, shapes, plan, (*operators, current().operator), gpu=gpu)
    return Lazy.of(stage, like.layout)._replace(info=like.info)
