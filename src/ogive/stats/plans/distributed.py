"""Exact quantiles across processes, which exchange bounded histograms instead of their data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels import finish
from ogive.kernels.tables import INSIDE
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans.histogram_select import HistogramSelect
from ogive.stats.plans.tail import Tail, Tails

_BINS = 1 << 12
"""The most bins of a slice in the first pass."""
_FINER_BINS = 1 << 10
"""The bins that a later pass can give to each wanted rank."""


def bytes_per_slice(reduction: Reduction) -> int:
    """Return the `memory` that `counting` gives each slice. No tally takes over a third of it."""
    return 16 * max(_BINS, 2 * len(reduction.q) * _FINER_BINS)


def counting(reduction: Reduction, ranks: Array | None = None) -> Plan[Any]:
    """Return histogram select, with tallies whose size is bounded however many values there are.

    Given `ranks[slice, i]`, its answers are their keys, in place of the quantiles.
    """
    reduction = reduction.replace(
        length=min(reduction.length, 8 * _BINS),
        memory=reduction.slices * bytes_per_slice(reduction),
        verify=False,
        collects=False,
    )
    if reduction.weighted or reduction.groups:
        from ogive.stats.plans.record_select import CountRecords

        return CountRecords(reduction)
    if ranks is not None:
        reduction = _GivenRanks(**vars(reduction), ranks=ranks)
    if reduction.weighted or reduction.groups:
        return CountRecords(reduction)
    return HistogramSelect(reduction)


class _GivenRanks(Reduction):
    ranks: Array

    def positions(self, counts: Array) -> tuple[Array, Array]:
        return self.ranks.copy(), np.empty(0)

    def quantile_output(self, counts: Array, keys: Array, weights: Array) -> PlanOutput:
        return PlanOutput(counts, {"quantiles": keys})


class DistributedTails(Tails):
    """Tails with the counts and bounds of all the data, but only this process's keys."""

    def __init__(
        self,
        plan: Tail,
        total: Callable[[Array], Array],
        search: Callable[[list[Array], Array], Array],
    ) -> None:
        """`total` sums an array over all the processes.

        `search` takes this process's keys of each bucket, and `ranks[bucket, i]` among the keys of
        all processes. It returns the keys at those ranks.
        """
        super().__init__(plan)
        self._total, self._search = total, search
        self._here: list[Array] = []

    def tighten(self) -> None:
        super().tighten()
        keys, starts = finish.unpack(self, self.about[:, INSIDE])
        self._here = np.split(keys[: starts[-1]].copy(), starts[1:-1])
        self.about[:, INSIDE] = self._total(self.about[:, INSIDE])

    def select(self, buckets: Array, depths: Array) -> Array:
        sizes = self.about[:, INSIDE]
        wanted = np.where(self.plan.upper[buckets], sizes[buckets] - 1 - depths, depths)
        # A slice's wanted ranks are consecutive here, so each gets a column of its own.
        ranks = np.zeros((len(sizes), 2 * len(self.plan.reduction.q)), np.int64)
        columns = np.arange(len(buckets)) % ranks.shape[1]
        ranks[buckets] = wanted[:, None]  # Spare columns then ask for nothing new.
        ranks[buckets, columns] = wanted
        keys: Array = self._search(self._here, ranks)[buckets, columns]
        return keys
