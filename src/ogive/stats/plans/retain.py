"""The retain plan, which copies a stream's values so that further passes can read them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.boxes import boxes
from ogive.core.companions import repeated, unbroadcast
from ogive.core.device_array import DeviceArray
from ogive.core.devices import download
from ogive.core.dtypes import BOOL, Array, DType
from ogive.core.spans import observation_boxes, observations_at_once
from ogive.inputs.retained import Chunk
from ogive.inputs.store import Spilled, Store
from ogive.kernels import scan
from ogive.kernels.backend import backend_for
from ogive.stats.plan import Plan, PlanOutput

_SPILLED = 1 << 20
"""The most values in a chunk that is downloaded from a GPU."""


@dataclass
class Chunks:
    chunks: list[Chunk] = field(default_factory=list)

    def merge(self, other: Self) -> None:
        self.chunks += other.chunks


class Retain(Plan[Chunks]):
    copies = True
    scatters = True

    def __init__(self, store: Store | None, step: int | None = None) -> None:
        """Without a store, the copies are held outside any budget.

        If the data has labels, `step` is the number of slices in a group.
        """
        self._store, self._epoch, self._step = store, store.begin() if store else 0, step

    def start(self) -> Chunks:
        return Chunks()

    def scan(self, tally: Chunks, block: Block) -> None:
        if not block.device:
            for chunk in host_chunks(self._numbered(block)):
                if chunk.mask is not None and len(chunk.values) == 1:
                    chunk = _unmasked(chunk)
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

    def _numbered(self, block: Block) -> Block:
        """Return a block with the numbers of its groups as labels, and slices within a group."""
        if self._step is None:
            return block
        if block.groups:
            return block.replace(labels=repeated(group_numbers(block), block.values.shape))
        group, first = divmod(block.first, self._step)
        return block.replace(
            first=first, labels=np.broadcast_to(np.int32(group), block.values.shape)
        )

    def kept(self, chunk: Chunk) -> Chunk:
        """Return a lasting copy of a chunk in memory."""
        values, mask, weights, labels = (
            None if table is None else self.copy(table)
            for table in (chunk.values, chunk.mask, chunk.weights, chunk.labels)
        )
        return Chunk(chunk.first, values, mask, chunk.nodata, weights, labels)

    def copy(self, table: Array) -> Array | Spilled:
        """Return a lasting copy of an array."""
        return self._store.keep(table, self._epoch) if self._store else table.copy()

    def finish(self, tally: Chunks) -> PlanOutput:
        return PlanOutput(None)


def group_numbers(block: Block) -> Array:
    """Return the groups of a block that has `groups`, or -1, as narrow integers that broadcast."""
    assert block.labels is not None
    assert block.groups is not None
    labels, (low, length, _) = unbroadcast(block.labels), block.groups
    numbers = np.empty_like(labels, np.min_scalar_type(-length))
    np.subtract(labels, low, out=numbers, dtype=np.int64, casting="unsafe")
    numbers[(labels < low) | (labels >= low + length)] = -1
    return numbers


def _unmasked(chunk: Chunk) -> Chunk:
    """Return a chunk of one slice without the values that its mask leaves out."""
    weights, labels = (
        table if table is None or table.size == 1 else table[chunk.mask][None]
        for table in (chunk.weights, chunk.labels)
    )
    return Chunk(chunk.first, chunk.values[chunk.mask][None], None, chunk.nodata, weights, labels)


def host_chunks(block: Block) -> Iterator[Chunk]:
    """Yield a block as chunks in the host's memory, each valid until the next is asked for."""
    if block.device:
        yield from _downloaded(_copied_on_device(block))
        return
    for tile in scan.runs(block):
        values, mask = _rows(tile.values), None if tile.mask is None else _rows(tile.mask)
        weights, labels = _distinct_rows(tile.weights), _distinct_rows(tile.labels)
        yield Chunk(tile.first, values, mask, tile.nodata, weights, labels)


def host_blocks(block: Block) -> Iterable[Block]:
    """Return a block as it is or, for a plan with no GPU kernel, downloaded a part at a time."""
    return (x.block(block.dtype) for x in host_chunks(block)) if block.device else [block]


def host_observations(block: Block) -> Iterator[Block]:
    """Like `host_blocks`, but each part has all the slices."""
    if not block.device:
        yield block
        return
    span = _copied_on_device(block)
    slices = span.values.shape[0]
    limit = max(_SPILLED, slices * observations_at_once(slices))
    for box in observation_boxes(span.values.shape, span.kept, limit):
        yield _download(span, *box).block(block.dtype)


def _copied_on_device(block: Block) -> Any:
    return backend_for(block.device).tensors.packed([block])


def _downloaded(span: Any) -> Iterator[Chunk]:
    return (_download(span, *box) for box in boxes(span.values.shape, _SPILLED))


def _download(span: Any, rows: slice, columns: slice) -> Chunk:
    mask = span.where and on_host(span.where[rows, columns], BOOL)
    return Chunk(rows.start, on_host(span.values[rows, columns], span.dtype), mask, None)


def on_host(table: DeviceArray, dtype: DType) -> Array:
    """Return a copy of the values or the mask that `Retain` keeps on a GPU."""
    return download(table.ready().contiguous()).view(dtype.storage)


def _rows(array: Array) -> Array:
    return array.swapaxes(0, 1).reshape(array.shape[1], -1)


def _distinct_rows(array: Array | None) -> Array | None:
    """Like `_rows`, but with one row if all slices share it, and one column if each is constant."""
    if array is None:
        return None
    distinct = unbroadcast(array)
    return _rows(distinct if distinct.size == distinct.shape[1] else array[:, : distinct.shape[1]])
