"""Statistics from paged counters, whose size has a bound however much they count.

A code is the number of a counter. For data of at most 16 bits, each value has its own, which gives
every statistic exactly. Wider data is first rounded to a short mantissa.
"""

from abc import ABC, abstractmethod

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.kernels import finish, rounding
from ogive.kernels.coding import coding
from ogive.kernels.paged import Paged, moments_of
from ogive.kernels.tables import COUNT, GREATEST, HISTOGRAM_BINS, LEAST
from ogive.stats.plan import PlanOutput, Reduction
from ogive.stats.plans.count import histogram_of
from ogive.stats.plans.counters import locate

_ROOM = 1 << 21
_RESERVED = 1 << 25
"""The most counters that a tally has room for in advance. Untouched pages cost no memory."""


class Coded(ABC):
    """Says how many slices to count at a time, and turns their counters into statistics."""

    rtol = 0.0

    def __init__(self, reduction: Reduction, grid: rounding.Grid, pages: int) -> None:
        """`pages` is how many a slice is likely to fill."""
        self.reduction, self.grid, self._pages = reduction, grid, min(pages, grid.pages)
        self.room = min(_ROOM, reduction.memory // 4)
        """The bytes for one thread's dense counters, which should stay in the cache."""
        self.counters = self._pages << grid.bits
        """How many counters a slice is likely to have."""
        self.packed_bytes = 32 + self.counters // 4
        """About what those take when packed, after a few thousand values."""
        self.worth_counting = self.counters // 2
        """Below this many values in a slice, copying them is faster than packing counters."""
        self.worth_downloading = 4 * self.counters
        """From a GPU, fewer values are cheaper to download than their counters, at 16 bytes."""

    def _likely_pages(self, length: int | None) -> int:
        return self._pages if length is None else min(self._pages, length)

    def dense_bytes(self, length: int | None = None) -> int:
        """Return what a slice's counters are likely to take, if it has `length` values."""
        return 4 * self.grid.pages + (8 * self._likely_pages(length) << self.grid.bits)

    def slices_at_once(self, length: int | None = None) -> int:
        """Return how many slices have room for dense counters, if each has `length` values."""
        slices = max(1, self.room // self.dense_bytes(length))
        return slices if slices < 8 else slices & -8  # Kernels transpose eight at a time.

    def start(self, slices: int, length: int | None = None) -> Paged:
        """Return the dense counters of no data."""
        pages = slices * self._likely_pages(length)
        return Paged(self.grid, slices, min(pages, _RESERVED >> self.grid.bits))

    @abstractmethod
    def finish(self, tally: Paged, moments: Array | None) -> PlanOutput:
        """Return the output for some slices. Rounded counts need the extremes in `moments`."""

    def _codes(self, counts: Array, places: Array, totals: Array, ranks: Array) -> Array:
        """Return the codes at `ranks[slice, i]`; an empty slice gets the code of zero."""
        codes, width = np.full_like(ranks, self.grid.zero), self.grid.pages << self.grid.bits
        if len(rows := np.flatnonzero(counts[COUNT])):
            starts = np.searchsorted(places, rows * width)[:, None]
            codes[rows] = places[starts + locate(totals, starts, ranks[rows])[0]] % width
        return codes


class Exact(Coded):
    def __init__(self, reduction: Reduction) -> None:
        grid, code = rounding.exact(reduction.dtype, reduction.absolute), reduction.code
        # Floats seldom span more than twenty powers of two, with either sign.
        pages = max(1, 40 << code.mantissa >> grid.bits) if code.floating else grid.pages
        super().__init__(reduction, grid, pages)

    def finish(self, tally: Paged, moments: Array | None) -> PlanOutput:
        counts, (places, totals) = tally.counts, tally.occupied()
        reduction = self.reduction.replace(slices=counts.shape[1])
        ranks, weights = reduction.positions(counts)
        keys = self._codes(counts, places, totals, ranks) + reduction.code.low
        found = reduction.quantile_output(counts, keys, weights)
        if "moments" in reduction.statistics:
            found.tables["moments"] = moments_of(reduction.code, self.grid, counts, places, totals)
        if "histogram" in reduction.statistics:
            found.tables["histogram"] = self._histograms(reduction, places, totals)
        return found

    def _histograms(
        self, reduction: Reduction, places: Array, totals: Array
    ) -> tuple[Array, Array]:
        """Return the bins and grids. They are found from a table with a column for every code."""
        width, grids = self.grid.pages << self.grid.bits, np.empty((3, reduction.slices))
        bins = np.empty((reduction.slices, HISTOGRAM_BINS), np.int64)
        step = max(1, self.room // (8 * width))
        for first in range(0, reduction.slices, step):
            own = reduction.replace(slices=min(step, reduction.slices - first))
            part = slice(*np.searchsorted(places, [first * width, (first + step) * width]))
            table = np.zeros((own.slices, width), np.int64)
            table.ravel()[places[part] - first * width] = totals[part]
            bins[first : first + step], grids[:, first : first + step] = histogram_of(own, table)
        return bins, grids


class Rounded(Coded):
    def __init__(self, reduction: Reduction, rtol: float) -> None:
        # A page holds one power of two. Data seldom spans more than twenty, with either sign.
        super().__init__(reduction, rounding.rounded(reduction.dtype, rtol), 40)
        self.rtol = rtol

    def finish(self, tally: Paged, moments: Array | None) -> PlanOutput:
        assert moments is not None
        reduction, code, counts = self.reduction, self.reduction.code, tally.counts
        ranks, weights = reduction.positions(counts)
        values = rounding.values_of(self._codes(counts, *tally.occupied(), ranks), self.grid)
        least, greatest = (moments[row, :, None] for row in (LEAST, GREATEST))
        if code.floating:
            code = coding(dtypes.FLOAT64, False)
            keys, least, greatest = map(_float_keys, (values.view(np.int64), least, greatest))
        else:
            keys = np.vectorize(int, [object])(values) - abs(code.bias)
        # The extremes are known exactly, and no other rank may pass them.
        keys = np.minimum(np.maximum(keys, least), greatest).astype(np.int64)
        keys = np.where(ranks == counts[COUNT, :, None] - 1, greatest, keys)
        keys = np.where(ranks == 0, least, keys)
        answers = finish.answers(code, reduction.method, keys, weights)
        return PlanOutput(counts, {"quantiles": answers})


def _float_keys(bits: Array) -> Array:
    keys: Array = bits ^ (bits >> 63 & np.iinfo(np.int64).max)
    return keys
