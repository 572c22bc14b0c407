"""The retain plan, which copies a stream's values so that further passes can read them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from ogive.core.block import Block
from ogive.core.boxes import boxes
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

    def __init__(self, store: Store | None) -> None:
        """Without a store, the copies are held outside any budget."""
        self._store, self._epoch = store, store.begin() if store else 0

    def start(self) -> Chunks:
        return Chunks()

    def scan(self, tally: Chunks, block: Block) -> None:
        if not block.device:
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
    if block.device:
        yield from _downloaded(_copied_on_device(block))
        return
    for tile in scan.runs(block):
        values, mask = _rows(tile.values), None if tile.mask is None else _rows(tile.mask)
        yield Chunk(tile.first, values, mask, tile.nodata)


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
