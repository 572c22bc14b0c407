"""The tally of moments, which may be partly on the host and partly on a GPU."""

from typing import TYPE_CHECKING, Self

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.tables import COUNTS, MOMENTS

if TYPE_CHECKING:
    from ogive.kernels.gpu.moments import Queued


class MomentSums:
    """Sums from a GPU stay there until `table` is read, so that scanning never waits for it."""

    def __init__(self, floating: bool, slices: int, table: Array | None = None) -> None:
        self._floating, self._slices = floating, slices
        self._table = table
        self._queued: Queued | None = None

    @property
    def table(self) -> Array:
        self._download()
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
            self._download()
        self._queued = self._queued.plus(more) if self._queued else more

    def _download(self) -> None:
        if self._queued:
            self._add(self._queued.table())
            self._queued = None

    def _add(self, table: Array) -> None:
        if self._table is None:
            self._table = table
        else:
            from ogive.kernels.finish import merge_moments

            merge_moments(self._floating, self._table, table)
