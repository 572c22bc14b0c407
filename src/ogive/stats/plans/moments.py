"""The moments plan: count, minimum, maximum, mean and variance in one pass."""

from typing import TYPE_CHECKING, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import finish, scan
from ogive.kernels.tables import COUNTS, MOMENTS
from ogive.stats.plan import Plan, PlanOutput, Reduction

if TYPE_CHECKING:
    from ogive.kernels.gpu.moments import Queued


class Sums:
    """What a GPU has summed stays there, and is not waited for, until the table is read."""

    def __init__(self, floating: bool, slices: int) -> None:
        self._floating, self._slices = floating, slices
        self._table: Array | None = None
        self._queued: Queued | None = None

    @property
    def table(self) -> Array:
        self._settle()
        if self._table is None:
            self._table = np.zeros((MOMENTS, self._slices), np.int64)
        return self._table

    @property
    def counts(self) -> Array:
        return self.table[:COUNTS]

    def merge(self, other: Self) -> None:
        """Add `other`, which is left as it is."""
        if other._table is not None:
            self._add(other._table if self._table is not None else other._table.copy())
        if other._queued is not None:
            self.queue(other._queued)

    def queue(self, more: "Queued") -> None:
        if self._queued and self._queued.device != more.device:
            self._settle()
        self._queued = self._queued.plus(more) if self._queued else more

    def _settle(self) -> None:
        if self._queued:
            self._add(self._queued.table())
            self._queued = None

    def _add(self, table: Array) -> None:
        if self._table is None:
            self._table = table
        else:
            finish.merge_moments(self._floating, self._table, table)


class Moments(Plan[Sums]):
    ordered = True
    BYTES_PER_SLICE = 8 * MOMENTS * 4
    """Several tallies wait in the merging tree."""

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self.footprint = self.BYTES_PER_SLICE * reduction.slices

    def start(self) -> Sums:
        return Sums(self._reduction.code.floating, self._reduction.slices)

    def scan(self, tally: Sums, block: Block) -> None:
        if block.on_device:
            from ogive.kernels.gpu.moments import Queued

            tally.queue(Queued.of(block, self._reduction.absolute))
        else:
            scan.moments(block, self._reduction.absolute, tally.table)

    def finish(self, tally: Sums) -> PlanOutput:
        return PlanOutput(tally.counts, moments=tally.table)
