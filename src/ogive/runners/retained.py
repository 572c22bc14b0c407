"""Values retained from a stream: the plan that copies them, and the source that they then are."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.kernels import scan
from ogive.runners.intake import Form
from ogive.runners.source import Cutting, Piece, Source
from ogive.runners.store import Spilled, Store, rows_of
from ogive.stats.plan import Findings, Plan


class Chunk(NamedTuple):
    """Values with a row for each slice from `first` on."""

    first: int
    values: Array | Spilled
    mask: Array | Spilled | None
    nodata: float | None


@dataclass
class Chunks:
    chunks: list[Chunk] = field(default_factory=list)

    def merge(self, other: Self) -> None:
        self.chunks += other.chunks


class Retain(Plan[Chunks]):
    def __init__(self, store: Store | None) -> None:
        """Without a store, the copies are held outside any budget."""
        self._store, self._epoch = store, store.epoch if store else 0

    def start(self) -> Chunks:
        return Chunks()

    def scan(self, tally: Chunks, block: Block) -> None:
        for tile in scan.runs(block):
            values, mask = _rows(tile.values), None if tile.mask is None else _rows(tile.mask)
            if mask is not None and len(values) == 1:
                values, mask = values[mask][None], None
            if values.size:
                tally.chunks.append(self.kept(Chunk(tile.first, values, mask, tile.nodata)))

    def kept(self, chunk: Chunk) -> Chunk:
        """Return a lasting copy of a chunk in memory."""
        mask = None if chunk.mask is None else self._copy(chunk.mask)
        return chunk._replace(values=self._copy(chunk.values), mask=mask)

    def _copy(self, table: Array | Spilled) -> Array | Spilled:
        assert not isinstance(table, Spilled)
        return self._store.keep(table, self._epoch) if self._store else table.copy()

    def finish(self, tally: Chunks) -> Findings:
        return Findings(None)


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

    def crop(self, box: Box) -> Self:
        other = copy.copy(self)
        other.shape = tuple(part.stop - part.start for part in box)
        start = int(np.ravel_multi_index([part.start for part in box], self.shape))
        other._slices = self._slices[start : start + math.prod(other.shape)]
        other.size = self.size * len(other._slices) // len(self._slices)
        return other

    def pieces(self, cutting: Cutting) -> Iterator[Piece]:
        start, stop = self._slices.start, self._slices.stop
        for chunk in self._chunks:
            height, width = chunk.values.shape
            if rows := range(max(start - chunk.first, 0), min(stop - chunk.first, height)):
                yield Piece(len(rows) * width * self.dtype.itemsize, self._read(chunk, rows))

    def _read(self, chunk: Chunk, rows: range) -> Iterator[Block]:
        values = rows_of(chunk.values, rows, "retained values")[None]
        mask = None if chunk.mask is None else rows_of(chunk.mask, rows, "retained mask")[None]
        first = chunk.first + rows.start - self._slices.start
        yield Block(values, mask, self.dtype, first, chunk.nodata)
