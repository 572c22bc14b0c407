"""From a slab of a file to spans: its missing values, its companions, and the slices it holds."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from ogive.core import dtypes
from ogive.core.axes import Axes
from ogive.core.boxes import Box, box_at, shape_of
from ogive.core.companions import NO_COMPANIONS, Companions, Labels
from ogive.core.dtypes import Array, DType
from ogive.core.spans import Span
from ogive.inputs.arrays import accompanied
from ogive.inputs.companions import spread
from ogive.inputs.source import kept_shape
from ogive.kernels.coding import held
from ogive.sources.sample import Slab

T = TypeVar("T")


def span_of(slab: Slab, kept: tuple[bool, ...], asked: float | None) -> Span:
    """Return all of a slab. `asked` is the call's nodata, which counts beside the file's own."""
    nodata = None if slab.nodata is None else held(slab.nodata, slab.dtype)
    asked = None if asked is None else held(asked, slab.dtype)
    hidden = slab.hidden
    if nodata is None:
        nodata = asked
    elif asked is not None:  # Kernels take one nodata value, so the call's own becomes a mask.
        equal = equal_to(slab.values, slab.dtype, asked)
        hidden = np.asarray(equal if hidden is None else equal | hidden)
    return Span(slab.values, None, hidden, kept, slab.dtype, 0, nodata)


def equal_to(values: Array, dtype: DType, nodata: float) -> Array:
    """Flag the values that are `nodata`, which may be NaN."""
    plain = dtypes.to_numpy(values, dtype)
    return np.asarray(np.isnan(plain) if math.isnan(nodata) else plain == nodata)


def stored_axes(slab: Slab) -> list[int]:
    """Return the axes of a slab's sample from the slowest in its file to the fastest.

    An axis of which the slab has only one entry, or repeats one, counts as the slowest.
    """
    sizes, strides = slab.values.shape, slab.values.strides
    steps = [abs(step) if size > 1 else 0 for size, step in zip(sizes, strides, strict=True)]
    return sorted(range(len(steps)), key=lambda axis: -steps[axis] or -math.inf)


def in_order(kept: Sequence[T], order: Sequence[int]) -> tuple[T, ...]:
    """Rearrange an item for each kept axis as a source with this `order` has its axes."""
    return tuple(kept[order.index(i)] for i in range(len(order))) or tuple(kept)


def renumbered(
    span: Span, origin: tuple[int, ...], order: Sequence[int]
) -> tuple[Span, tuple[int, ...]]:
    """Rearrange the kept axes of a span and of its origin for a source with this `order`."""
    moved = iter(in_order([axis for axis, keep in enumerate(span.kept) if keep], order))
    axes = [next(moved) if keep else axis for axis, keep in enumerate(span.kept)]
    return span.transposed(axes), tuple(origin[axis] for axis in axes)


def with_companions(span: Span, slab: Slab, arrays: Companions, axes: Axes, name: str) -> Span:
    """Add those that were read with the slab, and its part of the `arrays` of its whole sample."""
    if slab.companions is NO_COMPANIONS and all(x is None for x in arrays):
        return span
    box = box_at(slab.origin, slab.values.shape)

    def fitted(read: Array | None, given: Array | None) -> Array | None:
        if read is not None:
            return np.broadcast_to(read, slab.values.shape)
        return None if given is None else np.asarray(given[box])

    read, given = slab.companions, spread(arrays, slab.shape, axes, name)
    if labels := read.labels or given.labels:
        codes = fitted(labels.codes, None) if read.labels else fitted(None, labels.codes)
        assert codes is not None
        labels = Labels(codes, labels.codebook)
    where, weights = fitted(read.where, given.where), fitted(read.weights, given.weights)
    return accompanied(span, Companions(where, weights, labels))


def within(span: Span, origin: tuple[int, ...], crop: Box) -> Iterator[Span]:
    """Yield the parts of a span at `origin` that lie in a box of the kept axes.

    Each has consecutive slices, which are numbered from the start of the box.
    """
    shape, corners = shape_of(crop), kept_shape(origin, span.kept)
    shifts = [corner - part.start for corner, part in zip(corners, crop, strict=True)]
    overlap = [
        range(max(shift, 0), min(shift + size, room))
        for shift, size, room in zip(shifts, span.sizes(True), shape, strict=True)
    ]
    if not all(overlap):
        return
    # Slices are consecutive from the last axis that the overlap does not fill.
    last = max([0, *(i for i, some in enumerate(overlap) if len(some) < shape[i])])
    for lead in np.ndindex(*map(len, overlap[:last])):
        ranges = [some[i : i + 1] for i, some in zip(lead, overlap, strict=False)] + overlap[last:]
        box = [slice(r.start - by, r.stop - by) for r, by in zip(ranges, shifts, strict=True)]
        yield span.crop(tuple(box), int(np.ravel_multi_index([r.start for r in ranges], shape)))
