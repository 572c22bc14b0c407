"""What record select knows of each quantile, from the totals of the first pass to the answers.

`kernels/cpu/weighted_ranks.py` explains targets, needs and windows. Without weights, each value
weighs 1. A target's *place* is its index in the flattened `[slice, side, quantile]`.
"""

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.kernels import finish
from ogive.kernels.cpu import weighted_ranks
from ogive.kernels.record_tables import Collected, WeightTotals
from ogive.kernels.tables import COUNT
from ogive.stats.plan import PlanOutput, Reduction


class Targets:
    def __init__(self, reduction: Reduction, counts: Array, totals: WeightTotals) -> None:
        slices, levels = reduction.slices, len(reduction.q)
        self.reduction, self.counts, self.per_slice = reduction, counts, 2 * levels
        self.keys = np.zeros(slices * 2 * levels, np.int64)
        self.widths, self._slivers = np.zeros((2, slices))
        if reduction.weighted:
            needs, self._fractions = np.zeros((slices, 2 * levels)), np.zeros((slices, levels))
            weighted_ranks.aim(
                reduction.method, reduction.q, counts[COUNT], totals.table,
                needs, self._fractions, self.widths, self._slivers,
            )  # fmt: skip
        else:
            ranks, self._fractions = reduction.positions(counts)
            needs = ranks.reshape(slices, levels, 2).transpose(0, 2, 1) + 1.0
        self._needs = needs.ravel()
        """The weight that each target needs from within the interval that it is known to lie in."""
        self._has_windows = bool(self.widths.any())
        self._held = np.zeros(len(self.keys) * self._has_windows)
        """The weight of that interval."""
        self.between = np.zeros((slices * levels * self._has_windows, 2))
        """For each window, what `weighted_ranks.sum_windows` gives of the values found inside."""

    def places(self) -> Array:
        """Return the targets of the slices that are not empty."""
        return np.flatnonzero(np.repeat(self.counts[COUNT] > 0, self.per_slice))

    def locate(
        self, places: Array, segments: Array, starts: Array, counts: Array, weights: Array
    ) -> Array:
        """Narrow each target to one of the bins of its segment, and return those bins."""
        needs, found = self._needs[places], np.empty(len(places), np.int64)
        weighted_ranks.locate(counts, weights, starts, segments, needs, found)
        self._needs[places] = needs
        if self._has_windows:
            self._held[places] = weights[found]
        return found

    def select(self, places: Array, buckets: Array, records: Collected, sizes: Array) -> None:
        """Find the keys of some targets, each among the records of its bucket."""
        keys, weights, starts = records.by_bucket(sizes)
        if not self.reduction.weighted:
            ranks = starts[buckets] + self._needs[places].astype(np.int64) - 1
            self.keys[places] = finish.select_among(keys, starts, ranks)
            return
        found = self.locate(places, buckets, starts, sizes[:0], weights)
        self.keys[places] = keys[found]
        if self._has_windows:
            ends = np.full(len(self.keys), -1)
            ends[places] = found
            weighted_ranks.sum_windows[dtypes.of(keys.dtype)](
                self.reduction.code, keys, weights, self._pairs(ends), self.widths, self.between
            )

    def _pairs(self, flat: Array) -> Array:
        """Return what each target has as `[slice * quantiles + quantile, side]`."""
        by_side = flat.reshape(self.reduction.slices, 2, -1)
        return np.ascontiguousarray(by_side.transpose(0, 2, 1)).reshape(-1, 2)

    def _shares(self) -> tuple[Array, Array]:
        """Return the shares of both ends of each window, and whether it has values left to sum."""
        shares, unsummed = np.zeros_like(self.between), np.zeros(len(self.between), np.uint8)
        weighted_ranks.share_ends(
            self._pairs(self.keys), self._pairs(self._needs), self._pairs(self._held),
            self.widths, self._slivers, self.between, shares, self._fractions.ravel(), unsummed,
        )  # fmt: skip
        return shares, unsummed

    def unsummed(self) -> tuple[Array, Array]:
        """Once every key is found, return the windows that hold values not yet summed, and ends."""
        windows = np.flatnonzero(self._shares()[1]) if self._has_windows else self.keys[:0]
        return windows, self._pairs(self.keys)[windows]

    def output(self) -> PlanOutput:
        reduction, ends = self.reduction, self._pairs(self.keys)
        shares = self._shares()[0] if self._has_windows else None
        output = reduction.quantile_output(
            self.counts, ends.reshape(reduction.slices, -1), self._fractions
        )
        if shares is not None:
            means = output.tables["quantiles"].view(np.float64)
            weighted_ranks.window_means(reduction.code, ends, shares, self.between, means)
        return output
