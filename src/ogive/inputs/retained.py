"""The values that a meter has retained, as a source for further passes."""

import copy
import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.boxes import Box
from ogive.core.companions import Codebook, repeated
from ogive.core.device_array import DeviceArray
from ogive.core.dtypes import Array, DType
from ogive.core.spans import Span
from ogive.inputs.batch_buffer import Schema
from ogive.inputs.source import Chunking, Piece, Source, slice_range
from ogive.inputs.store import Spilled, rows_of
from ogive.inputs.tensors import device_piece

_WORTH_SAMPLING = 1 << 18
"""Shorter slices are selected as fast without a sample."""


class Chunk(NamedTuple):
    """Values with a row for each slice from `first` on."""

    first: int
    values: Any
    mask: Any
    """Each is an array, a `Spilled` table or a `DeviceArray`. The mask may be None."""
    nodata: float | None
    weights: Any = None
    labels: Any = None
    """The number of each value's group, or -1. Like the weights, it broadcasts to the values."""

    def block(self, dtype: DType) -> Block:
        """Return a chunk that is in the host's memory as a block."""
        values, mask = self.values[None], None if self.mask is None else self.mask[None]
        block = Block(values=values, mask=mask, dtype=dtype, first=self.first, nodata=self.nodata)
        if self.weights is self.labels is None:
            return block
        return block.replace(
            weights=None if self.weights is None else repeated(self.weights, values.shape),
            labels=None if self.labels is None else repeated(self.labels, values.shape),
        )


class Retained(Source):
    in_memory = False

    def __init__(
        self, schema: Schema, chunks: Sequence[Chunk] = (), labels: Sequence[Any] = ()
    ) -> None:
        """`labels` has the label of each group's number."""
        self.weighted, self.grouped = schema.weighted, schema.grouped
        self._codebook = Codebook(names=labels, missing=-1)
        self.dtype, self.shape, self.keepdims_shape = (
            schema.dtype,
            schema.shape,
            schema.keepdims_shape,
        )
        self._chunks, self.slices = chunks, range(math.prod(schema.shape))
        self.size = sum(math.prod(chunk.values.shape) for chunk in chunks)
        self.arrays = sum(chunk.values.shape[0] for chunk in chunks) // max(1, len(self.slices))
        self.nbytes = self.size * self.dtype.itemsize
        self.on_device = any(isinstance(chunk.values, DeviceArray) for chunk in chunks)

    def crop(self, box: Box) -> Self:
        other = super().crop(box)
        other.slices = self.slices[slice_range(box, self.shape)]
        return other

    def in_memory_if_held(self) -> Self:
        """Return it as a source in memory, which plans may `sample`, if that holds long slices."""
        other = copy.copy(self)
        spilled = any(isinstance(table, Spilled) for chunk in self._chunks for table in chunk)
        plain = not (spilled or self.on_device or self.weighted or self.grouped)
        other.in_memory = plain and self.size >= _WORTH_SAMPLING * len(self.slices)
        return other

    def sample(self, count: int) -> Self:
        """Return about `count` values of each slice: one at random from each of as many strata."""
        alike: dict[tuple[Any, ...], list[Chunk]] = {}
        for chunk in self._chunks:
            if rows := self._rows(chunk):
                like = chunk.first, rows, chunk.nodata, chunk.mask is None
                alike.setdefault(like, []).append(chunk)
        other, stride = copy.copy(self), self.size / len(self.slices) / count
        other._chunks = [_drawn(chunks, like[1], stride) for like, chunks in alike.items()]
        return other

    def _rows(self, chunk: Chunk) -> range:
        """Return the rows of a chunk that belong to its slices."""
        first, height = chunk.first, chunk.values.shape[0]
        return range(max(self.slices.start - first, 0), min(self.slices.stop - first, height))

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        start, stop = self.slices.start, self.slices.stop
        spans, parts, size = [], [], 0
        for chunk in self._chunks:
            if isinstance(chunk.values, DeviceArray):
                values: Any = chunk.values[start:stop]
                mask = chunk.mask and chunk.mask[start:stop]
                spans.append(Span(values, mask, None, (True, False), self.dtype))
            elif rows := self._rows(chunk):
                parts.append(self._read(chunk, rows))
                size += len(rows) * chunk.values.shape[1]
                if 2 * size > chunking.piece:
                    yield Piece(size * self.dtype.itemsize, chain(*parts))
                    parts, size = [], 0
        if parts:
            yield Piece(size * self.dtype.itemsize, chain(*parts))
        if spans:
            yield device_piece(spans, self.dtype, chunking)

    def _read(self, chunk: Chunk, rows: range) -> Iterator[Block]:
        values = rows_of(chunk.values, rows, "retained values")
        mask = None if chunk.mask is None else rows_of(chunk.mask, rows, "retained mask")
        first = chunk.first + rows.start - self.slices.start
        weights = _shared_rows(chunk.weights, rows, "retained weights")
        labels = _shared_rows(chunk.labels, rows, "retained labels")
        block = Chunk(first, values, mask, chunk.nodata, weights, labels).block(self.dtype)
        yield block.replace(codebook=self._codebook) if self.grouped else block


def _drawn(chunks: list[Chunk], rows: range, stride: float) -> Chunk:
    """Return a random column of every `stride`, from some `rows` of chunks that are alike."""
    ends = np.cumsum([0, *(chunk.values.shape[1] for chunk in chunks)])
    count = math.ceil(ends[-1] / stride)
    strata = np.arange(count) + np.random.default_rng(0).random(count)
    places = (strata * (ends[-1] / count)).astype(np.int64)
    cuts = np.searchsorted(places, ends).tolist()
    columns = [places[low:high] - end for end, low, high in zip(ends, cuts, cuts[1:], strict=False)]

    def joined(tables: list[Array]) -> Array:
        pairs = zip(tables, columns, strict=True)
        return np.hstack([table[rows.start : rows.stop].take(own, 1) for table, own in pairs])

    first, _, mask, nodata, *_ = chunks[0]
    mask = None if mask is None else joined([chunk.mask for chunk in chunks])
    return Chunk(first + rows.start, joined([chunk.values for chunk in chunks]), mask, nodata)


def _shared_rows(table: Any, rows: range, use: str) -> Array | None:
    """Like `rows_of`, for a table that may be absent, or have one row for all slices."""
    return None if table is None else rows_of(table, rows if table.shape[0] > 1 else range(1), use)
