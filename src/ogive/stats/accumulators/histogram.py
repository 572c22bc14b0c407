"""A meter's histogram, for data of more than 16 bits."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ogive.kernels.tables import HISTOGRAM_START
from ogive.stats.accumulators.base import Accumulator
from ogive.stats.accumulators.placement import Placement, places_of
from ogive.stats.accumulators.saved import array_in, counts_in, require
from ogive.stats.plan import Reduction
from ogive.stats.plans.bins import Binned, Bins

_BINNED_AT_ONCE = 256


class HistogramAccumulator(Accumulator):
    name = "histogram"

    def __init__(self, reduction: Reduction) -> None:
        self.plan: Bins = Bins(reduction)
        self._tally = self.plan.start()

    def tally(self) -> Binned:
        return self._tally

    def add(self, tally: Binned) -> Self:
        own = self._tally
        tally.counts += own.counts
        # Merging destroys the other table, so it gets copies, of a few slices at a time.
        for first in range(0, len(own.table), _BINNED_AT_ONCE):
            rows = slice(first, first + _BINNED_AT_ONCE)
            own.merge_tables(tally.table[rows], own.table[rows].copy())
        return self._with(_tally=tally)

    def state(self) -> dict[str, Any]:
        return {"counts": self._tally.counts, "table": self._tally.table}

    def load(self, state: Mapping[str, Any], placement: Placement | None = None) -> Binned:
        tally = self.plan.start()
        places, slices = places_of(placement, len(tally.table))
        tally.counts[:, places] = counts_in(state, slices)
        tally.table[places] = array_in(state, "table", np.int64, (slices, tally.table.shape[1]))
        code, (low, high) = tally.code, tally.table[:, :HISTOGRAM_START].T
        infinite = code.floating
        finite = (low >= code.low + (infinite and code.low < 0)) & (high <= code.high - infinite)
        require((finite | (low == code.high) & (high == code.low)).all(), "the histogram's range")
        return tally
