"""The tally of moments of data that has weights or labels, and adding blocks to it."""

from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.companions import repeated
from ogive.core.dtypes import Array
from ogive.core.scratch import aligned, scratch
from ogive.kernels import scan
from ogive.kernels.coding import key_dtype
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import scattering, weighted_columns, weighted_runs, weighted_sums
from ogive.kernels.cpu.loading import TILE, compiled_as, key_type, view
from ogive.kernels.cpu.packing import adjacent, runs
from ogive.kernels.records import bad_weight, record_views
from ogive.kernels.tables import COUNT, COUNTS, WEIGHTED_HIGHER_MOMENTS, WEIGHTED_MOMENTS

_ONE = np.ones((1, 1, 1), np.float32)
_ALONG_RUNS = {
    (False, 4): weighted_runs.by_singles,
    (False, 8): weighted_runs.by_doubles,
    (True, 4): weighted_runs.higher_by_singles,
    (True, 8): weighted_runs.higher_by_doubles,
}
"""The kernels, by whether they sum the higher powers and by the size of a weight."""
_ACROSS_COLUMNS = {4: weighted_columns.by_singles, 8: weighted_columns.by_doubles}
_FIRST_ROWS = 64
"""So many rows of interleaved slices are summed as runs, which gives their columns a pivot."""


class WeightedSums:
    """The table that `cpu/weighted_sums.py` describes. Without weights, each value weighs 1.

    Scattered values wait in the cells of `cpu/scattering.py` until `table` is read.
    """

    def __init__(self, floating: bool, slices: int, higher: bool) -> None:
        """`higher` asks for the third and fourth moments too."""
        self._floating, self._higher = floating, higher
        rows = WEIGHTED_HIGHER_MOMENTS if higher else WEIGHTED_MOMENTS
        self._table = np.zeros((rows, slices), np.int64)
        self._cells: Array | None = None

    @staticmethod
    def bytes_per_slice(higher: bool, grouped: bool) -> int:
        cell = scattering.HIGHER_CELL if higher else scattering.CELL
        return 8 * ((WEIGHTED_HIGHER_MOMENTS if higher else WEIGHTED_MOMENTS) + cell * grouped)

    @property
    def table(self) -> Array:
        if self._cells is not None:
            scattering.flush(self._floating, self._cells, self._table)
            self._cells = None
        return self._table

    @property
    def counts(self) -> Array:
        return self.table[:COUNTS]

    def merge(self, other: Self) -> None:
        """Add `other`, whose moments are left as they are."""
        weighted_sums.merge(self._floating, self.table, other.table)

    def add(self, block: Block, absolute: bool) -> None:
        if block.groups:
            self._scatter(block, absolute)
            return
        if block.weights is None:
            block = block.replace(weights=repeated(_ONE, block.values.shape))
        if not self._higher and (rows := _as_rows(block)):
            for k in range(0, rows.values.shape[2], weighted_columns.PANEL):
                panel = rows.cut((..., slice(k, k + weighted_columns.PANEL)), k)
                self._add_columns(panel, absolute)
        else:
            self._add_runs(block, absolute)

    def _add_columns(self, block: Block, absolute: bool) -> None:
        """Add a block from `_as_rows`. Rows that its kernel declines are transposed into runs."""
        weights: Any = block.weights
        dtype = compiled_as(block.dtype)
        kernel: Any = _ACROSS_COLUMNS[weights.itemsize][dtype]
        state: Any = (
            scratch("panel floats", weighted_columns.FLOAT_STATE, np.float64),
            scratch("panel lanes", weighted_columns.LANE_STATE, key_dtype(dtype)),
        )
        height = _FIRST_ROWS
        is_new = not self._table[COUNT, block.first : block.first + block.values.shape[2]].any()
        while len(block.values):
            seen = view(block, absolute)
            done = 0 if is_new else kernel(seen, block.weights, block.first, state, self._table)
            if done < len(block.values):
                declined = block.cut((slice(done, done + height),))
                self._add_runs(declined.map(lambda x: x.transpose(1, 2, 0)), absolute)
            block, height, is_new = block.cut((slice(done + height, None),)), 2 * height, False

    def _add_runs(self, block: Block, absolute: bool) -> None:
        for tile in runs(block):
            weights: Any = tile.weights
            kernel = _ALONG_RUNS[self._higher, weights.itemsize][compiled_as(block.dtype)]
            if kernel(view(tile, absolute), weights, tile.first, self._table):
                raise bad_weight(weights)

    def _scatter(self, block: Block, absolute: bool) -> None:
        if self._cells is None:
            length = scattering.HIGHER_CELL if self._higher else scattering.CELL
            self._cells = aligned(self._table.shape[1] * length, np.int64).reshape(-1, length)
            self._cells.fill(0)
        kernel = scattering.scatter_higher if self._higher else scattering.scatter
        tables = scratch("wide values", TILE + LANES, np.int64), self._cells, self._table
        for part in scan.widened(block):
            for records, tile in record_views(part, absolute):
                kernel[key_type(part.dtype)](records, tile, self._floating, *tables)


def _as_rows(block: Block) -> Block | None:
    """Return a block as `(rows, 1, slices)` if it has many rows, which each fill a vector."""
    assert block.weights is not None
    outer, kept, inner = block.values.shape
    if kept < LANES or min(outer, inner) > 1 or outer * inner < 2 * _FIRST_ROWS:
        return None
    even = adjacent(block.weights, 1) or not block.weights.strides[1]
    if not (even and adjacent(block.values, 1) and adjacent(block.mask, 1)):
        return None
    return block.map(lambda x: x.transpose((2, 0, 1) if outer == 1 else (0, 2, 1)))
