"""Values retained from a stream: the plan that copies them, and the source that they then are."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.boxes import Box, boxes
from ogive.core.device_array import DeviceArray
from ogive.core.devices import download
from ogive.core.dtypes import BOOL, Array, DType
from ogive.core.spans import Span
from ogive.inputs.batch_buffer import Form
from ogive.inputs.source import Chunking, Piece, Source
from ogive.inputs.store import Spilled, Store, rows_of
from ogive.inputs.tensors import device_piece
from ogive.kernels import scan
from ogive.stats.plan import Plan, PlanOutput

_SPILLED = 1 << 20
"""How many values of a GPU's make a chunk on the host."""


class Chunk(NamedTuple):
    """Values with a row for each slice from `first` on."""

    first: int
    values: Any
    mask: Any
    """Each is an array, `Spilled` or `DeviceArray`. The mask may be None."""
    nodata: float | None


@dataclass
class Chunks:
    chunks: list[Chunk] = field(default_factory=list)

    def merge(self, other: Self) -> None:
        self.chunks += other.chunks


class Retain(Plan[Chunks]):
    copies = True

    def __init__(self, store: Store | None) -> None:
        """Without a store, the copies are held outside any budget."""
        self._store, self._epoch = store, store.begin() if store else 0

    def start(self) -> Chunks:
        return Chunks()

    def scan(self, tally: Chunks, block: Block) -> None:
        if not block.on_device:
            for chunk in host_chunks(block):
                if chunk.mask is not None and len(chunk.values) == 1:
                    chunk = chunk._replace(values=chunk.values[chunk.mask][None], mask=None)
                if chunk.values.size:
                    tally.chunks.append(self.kept(chunk))
            return
        # The copy stays on the block's GPU while memory lasts.
        span = _copied_on_device(block)
        nbytes = span.values.nbytes + (span.where.nbytes if span.where else 0)
        if not self._store or self._store.hold(nbytes, self._epoch):
            tally.chunks.append(Chunk(0, span.values, span.where, None))
        else:
            tally.chunks += map(self.kept, _downloaded(span))

    def kept(self, chunk: Chunk) -> Chunk:
        """Return a lasting copy of a chunk in memory."""
        mask = None if chunk.mask is None else self.copy(chunk.mask)
        return chunk._replace(values=self.copy(chunk.values), mask=mask)

    def copy(self, table: Array) -> Array | Spilled:
        """Return a lasting copy of an array."""
        return self._store.keep(table, self._epoch) if self._store else table.copy()

    def finish(self, tally: Chunks) -> PlanOutput:
        return PlanOutput(None)


def host_chunks(block: Block) -> Iterator[Chunk]:
    """Yield a block as chunks in the host's memory, each valid until the next is asked for."""
    if block.on_device:
        yield from _downloaded(_copied_on_device(block))
        return
    for tile in scan.runs(block):
        values, mask = _rows(tile.values), None if tile.mask is None else _rows(tile.mask)
        yield Chunk(tile.first, values, mask, tile.nodata)


def _copied_on_device(block: Block) -> Any:
    from ogive.kernels.gpu.packing import packed

    return packed([block])


def _downloaded(span: Any) -> Iterator[Chunk]:
    for rows, columns in boxes(span.values.shape, _SPILLED):
        mask = span.where and on_host(span.where[rows, columns], BOOL)
        yield Chunk(rows.start, on_host(span.values[rows, columns], span.dtype), mask, None)


def on_host(table: DeviceArray, dtype: DType) -> Array:
    """Return a copy of the values or the mask that `Retain` keeps on a GPU."""
    return download(table.ready().contiguous()).view(dtype.storage)


def _rows(array: Array) -> Array:
    return array.swapaxes(0, 1).reshape(array.shape[1], -1)


class Retained(Source):
    in_memory = False

    def __init__(self, form: Form, chunks: Sequence[Chunk] = ()) -> None:
        self.dtype, self.shape, self.keepdims_shape, _ = form
        self._chunks, self._slices = chunks, range(math.prod(form.shape))
        self.size = sum(math.prod(chunk.values.shape) for chunk in chunks)
        self.arrays = sum(chunk.values.shape[0] for chunk in chunks) // max(1, len(self._slices))
        self.nbytes = self.size * self.dtype.itemsize
        self.on_device = any(isinstance(chunk.values, DeviceArray) for chunk in chunks)

    def crop(self, box: Box) -> Self:
        other = copy.copy(self)
        other.shape = tuple(part.stop - part.start for part in box)
        start = int(np.ravel_multi_index([part.start for part in box], self.shape))
        other._slices = self._slices[start : start + math.prod(other.shape)]
        other.size = self.size * len(other._slices) // len(self._slices)
        return other

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        start, stop = self._slices.start, self._slices.stop
        spans = []
        for chunk in self._chunks:
            height, width = chunk.values.shape
            if isinstance(chunk.values, DeviceArray):
                values, mask = (x and x[start:stop] for x in chunk[1:3])
                spans.append(Span(values, mask, None, (True, False), self.dtype))
            elif rows := range(max(start - chunk.first, 0), min(stop - chunk.first, height)):
                yield Piece(len(rows) * width * self.dtype.itemsize, self._read(chunk, rows))
        if spans:
            yield device_piece(spans, self.dtype, chunking)

    def _read(self, chunk: Chunk, rows: range) -> Iterator[Block]:
        values = rows_of(chunk.values, rows, "retained values")[None]
        mask = None if chunk.mask is None else rows_of(chunk.mask, rows, "retained mask")[None]
        first = chunk.first + rows.start - self._slices.start
        yield Block(values, mask, self.dtype, first, chunk.nodata)
