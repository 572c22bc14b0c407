"""Counting a stream's values by code, in little memory however many slices there are.

Dense counters take tens of KiB a slice. Where slices are many, only a few at a time have them. In
between, the counters are bit-packed, and values too few to be worth counting yet are kept as they
are. Both lie in a `Store`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.core.pool import each
from ogive.inputs.retained import Chunk
from ogive.inputs.store import Store, rows_of
from ogive.kernels import moments
from ogive.kernels.backend import backend_for
from ogive.kernels.paged import Packed, Paged
from ogive.kernels.tables import MOMENTS, NANS
from ogive.stats.plan import Plan, PlanOutput
from ogive.stats.plans.coded import Coded
from ogive.stats.plans.retain import Retain, host_chunks
from ogive.stats.plans.sorted_chunk import SortedChunk

R = TypeVar("R")

_FEW_GROUPS = 16
"""Up to so many groups are scanned one by one, which the kernels for long runs repay."""


class PackedChunk(NamedTuple):
    """The fields of a `Packed`, each an array or `Spilled`, for the slices from `first` on."""

    first: int
    counts: Any
    starts: Any
    words: Any

    def read(self, slices: range) -> Packed:
        """Return the counters of some of its slices."""
        rows = range(slices.start - self.first, slices.stop - self.first)
        starts = rows_of(self.starts, range(rows.start, rows.stop + 1))
        words = rows_of(self.words, range(starts[0], starts[-1]))
        return Packed(rows_of(self.counts, rows), starts - starts[0], words)


def in_memory(first: int, paged: Paged) -> PackedChunk:
    """Return a packed copy of the counters of the slices from `first` on."""
    return PackedChunk(first, *(table.copy() for table in paged.packed()))


def slices_of(chunk: Chunk | SortedChunk | PackedChunk) -> range:
    return range(chunk.first, chunk.first + chunk[1].shape[0])


def overlap(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def ranges(slices: range, step: int) -> list[range]:
    """Cut a range into ranges of at most `step`."""
    return [slices[start : start + step] for start in range(0, len(slices), step)]


@dataclass
class CodeCounts:
    """Values and counters, which add up. Any number of chunks may cover a slice."""

    values: list[Chunk] = field(default_factory=list)
    packed: list[PackedChunk] = field(default_factory=list)
    sorted: list[SortedChunk] = field(default_factory=list)
    dense: Paged | None = None
    """Unpacked counters for all the slices, if those are few."""
    has_nan: bool = False
    """Whether a NaN was seen. Only a plan with `finds_nan` looks everywhere."""

    def merge(self, other: Self) -> None:
        """Add `other`, which is left as it is."""
        self.values += other.values
        self.packed += other.packed
        self.sorted += other.sorted
        self.has_nan |= other.has_nan
        if other.dense:
            self.dense = self.dense or Paged(other.dense.grid, other.dense.counts.shape[1])
            self.dense.merge(other.dense)

    def all_packed(self) -> list[PackedChunk]:
        """Return the packed chunks, with one more for the dense counters."""
        return self.packed + ([in_memory(0, self.dense)] if self.dense else [])


class CountOrRetain(Plan[CodeCounts]):
    """With `dense` counters, count every block. Otherwise copy those whose slices are short."""

    def __init__(
        self, coded: Coded, store: Store | None, dense: bool = False, finds_nan: bool = False
    ) -> None:
        """Without a store, what is kept lies outside any budget, as `dense` counters always do."""
        self._coded, self._dense, self._finds_nan = coded, dense, finds_nan
        self.retain, slices = Retain(store), coded.reduction.slices
        slices = slices if dense else min(slices, coded.slices_at_once())
        self.footprint, self.copies = slices * coded.dense_bytes(), not dense
        self.scatters = coded.reduction.groups > _FEW_GROUPS

    def start(self) -> CodeCounts:
        return CodeCounts()

    def scan(self, tally: CodeCounts, block: Block) -> None:
        coded, backend = self._coded, backend_for(block.device)
        slices = coded.reduction.slices if block.device else block.values.shape[1]
        length = block.values.size // slices
        if self._dense:
            tally.dense = tally.dense or coded.start(coded.reduction.slices)
            if block.groups:
                runs = SortedChunk.of(block, coded.reduction.slices)
                runs.count_into(range(coded.reduction.slices), coded.reduction, tally.dense)
            else:
                backend.scans.count_codes(block, coded.reduction.absolute, tally.dense)
            tally.has_nan |= self._finds_nan and bool(tally.dense.counts[NANS].any())
        elif block.groups:
            runs = SortedChunk.of(block, coded.reduction.slices)
            if self._finds_nan and runs.values.size:
                tally.has_nan |= _has_nan(runs.as_one_slice(), block.dtype)
            tally.sorted.append(runs.kept(self.retain))
        elif not block.device and length >= coded.worth_counting:
            for rows in ranges(range(slices), coded.slices_at_once()):
                paged = coded.start(len(rows))
                paged.add(_cropped(block.replace(first=0), rows), coded.reduction.absolute)
                self.add_packed(tally, block.first + rows.start, paged.packed())
        elif block.device and length >= coded.worth_downloading:
            listed = backend.tensors.list_codes(block, coded.reduction.absolute, coded.grid)
            self.add_listed(tally, *listed)
        else:
            for chunk in host_chunks(block):
                tally.has_nan |= self._finds_nan and _has_nan(chunk, block.dtype)
                tally.values.append(self.retain.kept(chunk))

    def add_packed(self, tally: CodeCounts, first: int, packed: Packed) -> None:
        """Keep a copy of the counters of the slices from `first` on."""
        tally.has_nan |= bool(packed.counts[:, NANS].any())
        tally.packed.append(PackedChunk(first, *map(self.retain.copy, packed)))

    def add_listed(self, tally: CodeCounts, counts: Array, places: Array, totals: Array) -> None:
        """Keep the counters of all slices, given as `Paged.occupied` would, but in any order."""
        grid, order = self._coded.grid, np.argsort(places, kind="stable")
        codes = grid.pages << grid.bits
        for rows in ranges(range(counts.shape[1]), self._coded.slices_at_once()):
            ends = np.searchsorted(places, [rows.start * codes, rows.stop * codes], sorter=order)
            own = order[slice(*ends)]
            listed = places[own] - rows.start * codes, totals[own]
            paged = Paged.of(grid, counts[:, rows.start : rows.stop], *listed)
            self.add_packed(tally, rows.start, paged.packed())

    def finish(self, tally: CodeCounts) -> PlanOutput:
        return PlanOutput(None)


def with_dense_counters(
    work: Callable[[range, Paged], R],
    coded: Coded,
    tally: CodeCounts,
    slices: range,
    threads: int,
) -> list[R]:
    """Add up the counters of a few of `slices` at a time, and return `work` of each, in order."""
    reduction = coded.reduction
    kept: list[Chunk | SortedChunk | PackedChunk]
    kept = [*tally.values, *tally.sorted, *tally.all_packed()]
    kept = [chunk for chunk in kept if overlap(slices_of(chunk), slices)]
    per_slice = 1 + math.ceil(sum(_bytes_per_slice(chunk, slices) for chunk in kept))
    length = math.ceil(per_slice / reduction.dtype.itemsize)
    step = max(1, min(coded.slices_at_once(length), coded.room // per_slice))
    # Values are read for several steps at once, since each chunk has only a few of each slice.
    stride = max(1, coded.room // (per_slice * step)) * step
    reads = ranges(slices, stride)
    chunks: list[list[Any]] = [[] for _ in reads]
    for chunk in kept:
        own = overlap(slices_of(chunk), slices)
        first, last = ((s - slices.start) // stride for s in (own[0], own[-1]))
        for some in chunks[first : last + 1]:
            some.append(chunk)

    def count(index: int) -> list[R]:
        values = (chunk for chunk in chunks[index] if isinstance(chunk, Chunk))
        packed = [chunk for chunk in chunks[index] if isinstance(chunk, PackedChunk)]
        blocks: Iterable[Block] = _joined(values, reads[index], reduction.dtype, coded.room)
        blocks, done = list(blocks) if stride > step else blocks, []
        for rows in ranges(reads[index], step):
            paged = coded.start(len(rows), length)
            for block in blocks:
                if own := overlap(range(block.first, block.first + block.values.shape[1]), rows):
                    part = _cropped(block, own).replace(first=own.start - rows.start)
                    paged.add(part, reduction.absolute)
            for chunk in packed:
                if own := overlap(slices_of(chunk), rows):
                    paged.add_packed(own.start - rows.start, chunk.read(own))
            for runs in tally.sorted:
                runs.count_into(rows, reduction, paged)
            done.append(work(rows, paged))
            del paged
        return done

    # A thread takes up to six times `coded.room`. Together they may take half of the call's memory,
    # which is three times `reduction.memory`.
    fitting = reduction.memory // (2 * max(coded.dense_bytes(), coded.room))
    parts = each(count, range(len(reads)), max(1, min(threads, fitting)))
    return [result for part in parts for result in part]


def _bytes_per_slice(chunk: Chunk | SortedChunk | PackedChunk, slices: range) -> float:
    """Return a chunk's share of the bytes that are kept for an average one of `slices`."""
    table, own = chunk.words if isinstance(chunk, PackedChunk) else chunk.values, slices_of(chunk)
    nbytes: int = math.prod(table.shape) * table.dtype.itemsize
    return nbytes * len(overlap(own, slices)) / (len(own) * len(slices))


def _joined(chunks: Iterable[Chunk], slices: range, dtype: DType, room: int) -> Iterator[Block]:
    """Yield the values of some slices, with like chunks side by side in blocks of `room` bytes."""
    alike = defaultdict(list)
    for chunk in chunks:
        alike[overlap(slices_of(chunk), slices), chunk.mask is None, chunk.nodata].append(chunk)
    for (own, unmasked, nodata), like in alike.items():
        largest = len(own) * max(chunk.values.shape[1] for chunk in like) * dtype.itemsize
        for part in ranges(range(len(like)), max(1, room // largest)):
            some = like[part.start : part.stop]
            rows = [range(own.start - chunk.first, own.stop - chunk.first) for chunk in some]
            values = np.hstack(list(map(rows_of, (chunk.values for chunk in some), rows)))
            masks = map(rows_of, (chunk.mask for chunk in some), rows)
            mask = None if unmasked else np.hstack(list(masks))
            yield Chunk(own.start, values, mask, nodata).block(dtype)


def _has_nan(chunk: Chunk, dtype: DType) -> bool:
    table = np.zeros((MOMENTS, len(chunk.values)), np.int64)
    moments.moments(chunk._replace(first=0).block(dtype), False, table)
    return bool(table[NANS].any())


def _cropped(block: Block, slices: range) -> Block:
    """Return some slices of a block, numbered from 0."""
    rows = slice(slices.start - block.first, slices.stop - block.first)
    mask = None if block.mask is None else block.mask[:, rows]
    return block.replace(values=block.values[:, rows], mask=mask, first=0)
