"""Finding the elements of an array that equal its quantiles, for indices and gradients."""

import math
import threading
from collections.abc import Callable, Iterator

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block, block_bytes, canonical
from ogive.core.boxes import Box, boxes
from ogive.core.dtypes import Array, DType
from ogive.core.pool import default_threads, share
from ogive.core.record import Record
from ogive.core.spans import Span, joined
from ogive.kernels import match
from ogive.kernels.match import Tile

_LEAST_SLICES, _MOST_SLICES = 1 << 12, 1 << 15
"""The slices in a box: enough for long runs if they are interleaved, few enough for the cache."""


class TieOptions(Record):
    dtype: DType
    """The common dtype of all the arrays that were measured together with this one."""
    absolute: bool
    memory: int
    threads: int | None
    reorder: bool
    """Whether the axes may be walked in the order of their strides."""


class Ties:
    """Walks one array a box at a time. Per-slice arrays end in the shape of the kept axes."""

    def __init__(self, span: Span, options: TieOptions) -> None:
        if options.dtype is dtypes.FLOAT64 and span.dtype is not options.dtype:
            values = dtypes.to_numpy(span.values, span.dtype).astype(np.float64)
            span = span._replace(values=values, dtype=options.dtype)
        strides = span.values.strides
        self._order = sorted(range(len(strides)), key=lambda i: -abs(strides[i]) * options.reorder)
        self._span, self._options = span.transposed(self._order), options
        kept_axes = [axis for axis in self._order if span.kept[axis]]
        self._kept_order = [sorted(kept_axes).index(axis) for axis in kept_axes]
        self._lock = threading.Lock()

    def first(self, targets: Array) -> Array:
        """Return the first position in each slice that holds its target, or -1."""
        found = np.full(targets.shape, -1, np.int64)

        def visit(box: Box) -> None:
            corner = [part.start for part in self._only(box, False)]
            offset = int(np.ravel_multi_index(corner, self._span.sizes(False))) if corner else 0
            own = self._part(found[None], box)
            if offset and (own.view(np.uint64) < offset).all():
                return
            tile, _ = self._tile(box)
            places = match.find(
                tile, self._options.absolute, self._part(targets[None], box).ravel()
            )
            places = places.reshape(own.shape)
            if tile.block.values.size == tile.slices * math.prod(self._span.sizes(False)):
                own[...] = places  # These slices lie whole in the box.
                return
            places = np.where(places < 0, -1, places + np.int64(offset))
            with self._lock:  # As unsigned, -1 is greater than any position.
                np.minimum(own.view(np.uint64), places.view(np.uint64), out=own.view(np.uint64))

        self._walk(visit)
        return found

    def count(self, targets: Array, counts: Array) -> None:
        """Count the values that equal `targets`, or all valid values if there are no targets."""

        def visit(box: Box) -> None:
            (tile, _), own = self._tile(box), self._part(counts, box)
            rows = self._part(targets, box).reshape(len(targets), tile.slices)
            found = match.count(tile, self._options.absolute, rows).reshape(own.shape)
            with self._lock:
                own += found

        self._walk(visit)

    def share_out(self, targets: Array, shares: Array, out: Array) -> None:
        """Set each element of `out` to the sum of the `shares` of the targets that it equals."""
        out = out.transpose(self._order)

        def visit(box: Box) -> None:
            tile, order = self._tile(box)
            rows = [self._part(x, box).reshape(len(x), tile.slices) for x in (targets, shares)]
            own, shape = out[(*box, ...)].transpose(order), tile.block.values.shape  # type: ignore[arg-type]
            direct = _in_place(own, shape)
            buffer = np.empty(shape, out.dtype) if direct is None else direct
            match.share_out(tile, self._options.absolute, rows[0], rows[1], buffer)
            if direct is None:
                own[...] = buffer.reshape(own.shape)

        self._walk(visit)

    def _walk(self, visit: Callable[[Box], None]) -> None:
        def work(items: Iterator[tuple[int, Box]]) -> None:
            for _, box in items:
                visit(box)

        limit = block_bytes(self._options.memory) // 4
        useful = -(-self._span.values.size // limit)
        share(self._boxes(limit), work, min(self._options.threads or default_threads(), useful))

    def _boxes(self, limit: int) -> Iterator[Box]:
        span = self._span
        if not span.values.size:
            return
        slices = min(max(limit // math.prod(span.sizes(False)), _LEAST_SLICES), _MOST_SLICES)
        for slice_range in boxes(span.sizes(True), slices):
            parts = iter(slice_range)
            outer = [
                next(parts) if kept else slice(0, size)
                for kept, size in zip(span.kept, span.values.shape, strict=True)
            ]
            for box in boxes([part.stop - part.start for part in outer], limit):
                pairs = zip(outer, box, strict=True)
                yield tuple(slice(a.start + b.start, a.start + b.stop) for a, b in pairs)

    def _only(self, box: Box, kept: bool) -> Box:
        return tuple(part for part, k in zip(box, self._span.kept, strict=True) if k == kept)

    def _part(self, rows: Array, box: Box) -> Array:
        """Return the view of `[row, *kept axes]` that goes with a box."""
        rows = rows.transpose(0, *(axis + 1 for axis in self._kept_order))
        return rows[(slice(None), *self._only(box, True))]

    def _tile(self, box: Box) -> tuple[Tile, list[int]]:
        """Return a box with three axes, copied only if it must be, and the order of its axes."""
        span = self._span.map(lambda x: np.asarray(x[box]), self._span.kept)
        order = list(range(len(box)))
        if len(joined(span.values.shape, span.kept)[0]) > 3:
            order.sort(key=lambda axis: not span.kept[axis])
            span = span.transposed(order)
        sizes, kept = joined(span.values.shape, span.kept)
        shape = (1,) * (3 - len(sizes)) + tuple(sizes)

        def shaped(array: Array) -> Array:
            direct = _in_place(array, shape)
            if direct is not None:
                return direct
            return array.astype(array.dtype.newbyteorder("="), order="C").reshape(shape)

        mask = span.where
        if span.hidden is not None:
            mask = np.asarray(~span.hidden if mask is None else mask > span.hidden)
        if span.weights is not None:
            mask = np.asarray(span.weights > 0 if mask is None else mask & (span.weights > 0))
        mask = None if mask is None else shaped(mask)
        block = Block(
            values=canonical(shaped(span.values), span.dtype),
            mask=mask,
            dtype=span.dtype,
            nodata=span.nodata,
        )
        return Tile(
            block, (False,) * (3 - len(kept)) + tuple(kept), math.prod(span.sizes(True))
        ), order


def _in_place(array: Array, shape: tuple[int, ...]) -> Array | None:
    """Return a view in `shape`, if one exists with native bytes and a contiguous last axis."""
    try:
        array = array.reshape(shape, copy=False)
    except ValueError:
        return None
    adjacent = array.strides[-1] == array.itemsize or shape[-1] == 1
    return array if adjacent and array.dtype.isnative else None
