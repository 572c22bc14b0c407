"""Counters for every code of every slice, of which only the pages in use take memory."""

from typing import NamedTuple, Self

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels import coding, scan
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import bit_planes, octaves, paging, words
from ogive.kernels.cpu.loading import any_view, key_type
from ogive.kernels.rounding import Grid
from ogive.kernels.tables import COUNT, COUNTS, MOMENTS

_WORTH_A_TABLE = 1 << 15
"""Runs of this many 16-bit values are counted as they are stored, and paged afterwards."""
_FEWEST_OCTAVES, _MOST_OCTAVES = 16, 64
_WINDOW_COUNTERS = 1 << 18
"""The most counters in the windows of all the slices that are counted at a time."""
_STRAYS = 1 << 14


class Packed(NamedTuple):
    """Counters in a few bits each. `cpu/bit_planes.py` describes `starts` and `words`."""

    counts: Array
    """With a row for each slice, unlike other tables of counts."""
    starts: Array
    words: Array

    def is_valid(self, grid: Grid) -> bool:
        """Tell whether kernels can read it safely, and its counters add up to its counts."""
        starts, sums = self.starts, np.empty(len(self.counts), np.int64)
        if starts[0] != 0 or starts[-1] != len(self.words) or (starts[:-1] > starts[1:]).any():
            return False
        well_formed = bit_planes.sum_packed(grid, starts, self.words, sums)
        return bool(well_formed) and np.array_equal(sums, self.counts[:, COUNT])


class Paged:
    def __init__(self, grid: Grid, slices: int, likely: int = 0) -> None:
        """There is room at first for the `likely` number of pages."""
        self.grid = grid
        self.counts = np.zeros((COUNTS, slices), np.int64)
        self._directory: Array = np.zeros(slices * grid.pages, np.uint32)
        self._pool: Array = np.empty(likely << grid.bits, np.int64)
        self._used = 0
        if grid.pages == 1:  # Then the pool is a plain table, which the uint8 kernel can fill.
            self._fill(np.arange(slices))

    @classmethod
    def of(cls, grid: Grid, counts: Array, places: Array, totals: Array) -> Self:
        """Return the counters whose `occupied()` gives `places` and `totals`."""
        paged = cls(grid, counts.shape[1])
        paged.counts += counts
        if grid.pages > 1:
            paged._fill(np.unique(places >> grid.bits))
        pages = paged._directory[places >> grid.bits].astype(np.int64) - 1
        paged._pool[(pages << grid.bits) + (places & (1 << grid.bits) - 1)] = totals
        return paged

    def _fill(self, entries: Array) -> None:
        self._used = len(entries)
        self._directory[entries] = np.arange(1, self._used + 1)
        self._pool = np.zeros(self._used << self.grid.bits, np.int64)

    def _reserve(self, pages: int) -> None:
        bits = self.grid.bits
        wanted = min(self._used + pages, len(self._directory)) << bits
        if wanted > len(self._pool):
            size = min(max(wanted, 2 * len(self._pool)), len(self._directory) << bits)
            pool = np.empty(size, np.int64)
            pool[: self._used << bits] = self._pool[: self._used << bits]
            self._pool = pool

    def add(self, block: Block, absolute: bool) -> None:
        """Count a block that lies on the host."""
        outer, _, inner = block.values.shape
        if block.dtype.itemsize == 1 and block.mask is None and outer * inner >= 256:
            scan.count_bytes(block, absolute, self.counts, self._pool.reshape(-1, 256))
            return
        if self.grid.mantissa and self._add_in_windows(block, absolute):
            return
        for tile in scan.runs(block):
            outer, _, inner = tile.values.shape
            if tile.dtype.itemsize == 2 and tile.mask is None and outer * inner >= _WORTH_A_TABLE:
                self._add_words(tile, absolute)
            else:
                self._add_keys(tile, absolute)

    def _add_words(self, block: Block, absolute: bool) -> None:
        columns = coding.key_columns(block.dtype, absolute, block.nodata)
        table = scratch("word table", words.WORD_TABLE, np.uint32)
        table[:], stored = 0, block.values.view(np.uint16)
        for k in range(block.values.shape[1]):
            self._reserve(self.grid.pages)
            words.count_words[dtypes.UINT16](stored, k, table, scan.tiles(block)[1])
            self._used = words.page_words(
                table, columns, block.first + k, self.grid,
                self.counts, self._directory, self._pool, self._used,
            )  # fmt: skip

    def _add_in_windows(self, block: Block, absolute: bool) -> bool:
        """Count rounded keys as `cpu/octaves.py` does, if the slices are long; tell if so."""
        (outer, kept, inner), per_octave = block.values.shape, 2 << self.grid.bits
        repaid = min(2 * outer * inner, _WINDOW_COUNTERS) // per_octave
        if repaid < _FEWEST_OCTAVES or per_octave < 2 * LANES:
            return False
        at_once = min(kept, _WINDOW_COUNTERS // (_FEWEST_OCTAVES * per_octave))
        fitting = _WINDOW_COUNTERS // (at_once * per_octave)
        span = min(repaid, fitting, _MOST_OCTAVES) << self.grid.bits
        size = at_once * (2 * span + LANES)
        table, strays = scratch("windows", size, np.uint32), scratch("strays", _STRAYS, np.int64)
        table[:size] = 0
        for k in range(0, kept, at_once):
            part = block.cut((slice(None), slice(k, k + at_once)), k)
            floors = np.zeros(part.values.shape[1], np.int64)
            windows = octaves.Windows(part.first, span, floors, table, strays)
            self._count_windows(part, absolute, windows)
        return True

    def _count_windows(self, block: Block, absolute: bool, windows: octaves.Windows) -> None:
        kernel, listed = octaves.count_octaves[key_type(block.dtype)], 0
        code = coding.coding(block.dtype, absolute)
        for tile in scan.runs(block):
            place, listed = kernel(
                any_view(tile, absolute), tile.first, listed, code, self.grid,
                self.counts, windows, *scan.tiles(block),
            )  # fmt: skip
            # If the strays fill their list, the data spans too many octaves for windows to pay.
            if place < tile.values.size:
                self._count(paging.count_codes, tile, tile.first, absolute, place)
        while True:
            done, listed, self._used = octaves.page_octaves(
                windows, listed, self.grid, self._directory, self._pool, self._used
            )
            if done:
                return
            self._reserve(1)

    def _add_keys(self, block: Block, absolute: bool) -> None:
        self._count(paging.count_codes, block, block.first, absolute)

    def add_runs(self, block: Block, starts: Array, absolute: bool) -> None:
        """Count one contiguous row of values, in which slice `s` begins at `starts[s]`."""
        self._count(paging.count_runs, block, starts, absolute)

    def _count(
        self,
        kernels: Kernel[..., tuple[int, int]],
        block: Block,
        slices: int | Array,
        absolute: bool,
        place: int = 0,
    ) -> None:
        kernel, seen = kernels[key_type(block.dtype)], any_view(block, absolute)
        code, recent = coding.coding(block.dtype, absolute), np.empty((COUNTS, 1), np.int64)
        while place < block.values.size:
            self._reserve(max(1, 1 << 14 >> self.grid.bits))
            place, self._used = kernel(
                seen, slices, place, code, self.grid,
                self.counts, self._directory, self._pool, self._used, *scan.tiles(block), recent,
            )  # fmt: skip

    def merge(self, other: Self) -> None:
        """Add `other`, which is left as it is."""
        self.counts += other.counts
        self._reserve(int(np.count_nonzero((other._directory != 0) > (self._directory != 0))))
        self._used = paging.merge_pages(
            self.grid.bits, self._directory, self._pool, self._used, other._directory, other._pool
        )

    def add_packed(self, first: int, packed: Packed) -> None:
        """Add the counters of the slices from `first` on."""
        self.counts[:, first : first + len(packed.counts)] += packed.counts.T
        at, directory = 0, self._directory[first * self.grid.pages :]
        while at < len(packed.words):
            self._reserve(1)
            at, self._used = bit_planes.add_packed(
                self.grid, packed.starts, packed.words, at, directory, self._pool, self._used
            )

    def packed(self) -> Packed:
        """Return the counters packed, as scratch."""
        counts, runs = self.counts[COUNT], -(-(1 << self.grid.bits) // bit_planes.RUN)
        records = min(self._used * runs, int(counts.sum()))
        size = records * (1 + int(counts.max()).bit_length())
        starts, words = np.empty(len(counts) + 1, np.int64), scratch("words", size, np.int64)
        bit_planes.pack(self.grid, self._directory, self._pool, starts, words)
        return Packed(self.counts.T, starts, words[: starts[-1]])

    def occupied(self) -> tuple[Array, Array]:
        """Return the index, `slice * codes + code`, and the total of each counter in use."""
        most = min(self._used << self.grid.bits, int(self.counts[COUNT].sum()))
        places, totals = np.empty((2, most + LANES), np.int64)
        end = paging.list_counters(self.grid.bits, self._directory, self._pool, places, totals)
        return places[:end], totals[:end]


def moments_of(
    code: coding.Coding, grid: Grid, counts: Array, places: Array, totals: Array
) -> Array:
    """Return the table of moments of exact counters, given as `Paged.occupied` gives them."""
    table, part = np.zeros((MOMENTS, counts.shape[1]), np.int64), np.zeros((MOMENTS, 1), np.int64)
    paging.sum_listed(code, grid.pages << grid.bits, places, totals, table, part)
    table[:COUNTS] = counts
    return table
