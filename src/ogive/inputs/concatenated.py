"""Many small arrays, concatenated a piece at a time, which is faster than a call for each."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.core.spans import Span, blocks, simplified
from ogive.inputs.arrays import Arrays
from ogive.inputs.source import Chunking, Piece, Source, slice_range

_THIN = 256
"""Arrays with fewer values than this for each slice, as in a list of frames, are joined."""
_TINY = 1 << 13
_PIECE_BYTES = 1 << 19


def concatenated(source: Arrays) -> Arrays:
    """Return the source as a `ConcatenatedArrays` if that would be faster."""
    spans, slices = [span for span in source.given if span.values.size], math.prod(source.shape)
    if len(spans) < 2 or source.size >= len(spans) * max(_THIN * slices, _TINY):
        return source
    if source.equal_samples or not all(x.dtype is source.dtype and x.is_bare for x in spans):
        return source
    try:
        return ConcatenatedArrays(source, [_rows(span, slices) for span in spans])
    except ValueError:  # Strides that only a copy could flatten.
        return source


def _rows(span: Span, slices: int) -> Array:
    values = span.values if list(span.kept) == sorted(span.kept) else span.kept_first(False).values
    return values.reshape((-1, slices), copy=False)


class ConcatenatedArrays(Arrays):
    def __init__(self, source: Arrays, rows: list[Array]) -> None:
        """`rows` has a 2-D view of each array of `source`, with a column for each slice."""
        vars(self).update(vars(source))
        self._rows = rows
        self.joins = self.one_array = True
        self.across = rows[0].shape[1] > 1 and abs(rows[0].strides[1]) <= abs(rows[0].strides[0])
        self._nodata = next(span.nodata for span in source.given if span.values.size)

    def _span(self, rows: Array) -> Span:
        return simplified(Span(rows, None, None, (False, True), self.dtype, 0, self._nodata))

    @cached_property
    def spans(self) -> list[Span]:
        return [self._span(rows) for rows in self._rows]

    def crop(self, box: Box) -> Self:
        other, columns = Source.crop(self, box), slice_range(box, self.shape)
        vars(other).pop("spans", None)
        other._rows = [rows[:, columns] for rows in self._rows]
        other.nbytes = other.size * self.dtype.itemsize
        return other

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        slices = math.prod(self.shape)
        # Several rows to a block at least, so that the work for each slice is shared among them.
        size = min(chunking.block, max(_PIECE_BYTES // self.dtype.itemsize, 64 * slices))
        height = self.size if chunking.whole else max(1, size // slices)
        batches = self._batches(height)
        if chunking.whole:
            yield Piece(self.nbytes, self._read(list(batches), True))
            return
        piece: list[list[Array]] = []
        for batch in batches:
            piece.append(batch)
            if len(piece) * height * slices >= chunking.piece:
                yield self._piece(piece)
                piece = []
        if piece:
            yield self._piece(piece)

    def _batches(self, height: int) -> Iterator[list[Array]]:
        """Yield the rows, `height` at a time."""
        batch: list[Array] = []
        room = height
        for rows in self._rows:
            while len(rows) >= room:
                yield [*batch, rows[:room]]
                batch, rows, room = [], rows[room:], height
            if len(rows):
                batch.append(rows)
                room -= len(rows)
        if batch:
            yield batch

    def _piece(self, batches: list[list[Array]]) -> Piece:
        nbytes = sum(rows.nbytes for batch in batches for rows in batch)
        return Piece(nbytes, self._read(batches, False))

    def _read(self, batches: list[list[Array]], whole: bool) -> Iterator[Block]:
        for batch in batches:
            span = self._span(np.concatenate(batch))
            yield from blocks(span.kept_first() if whole else span, whole)
