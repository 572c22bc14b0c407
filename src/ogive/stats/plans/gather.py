"""The gather plan: when slices are short, keep all their keys and select among them."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import finish, scan
from ogive.kernels.pages import Allowance, Pages
from ogive.kernels.tables import COUNT
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans.histogram_select import HistogramSelect


class Gathered:
    def __init__(self, reduction: Reduction, allowance: Allowance) -> None:
        self.counts = reduction.new_counts()
        self.pages = Pages(reduction.dtype, allowance)

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        self.pages.merge(other.pages)

    def sorted(self) -> list[Array]:
        """Return each slice's keys, ascending."""
        keys, starts = finish.unpack(self.pages, self.counts[COUNT])
        return [np.sort(keys[start:stop]) for start, stop in pairwise(starts.tolist())]

    def select(self, ranks: Array) -> Array:
        """Return the keys of `ranks[slice, i]`; those of an empty slice are arbitrary."""
        sizes, keys = self.counts[COUNT], np.zeros_like(ranks)
        places = (np.cumsum(sizes) - sizes)[:, None] + ranks
        keys[sizes > 0] = finish.select(self.pages, sizes, places[sizes > 0])
        return keys


class Gather(Plan[Gathered]):
    gathers = True

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self._allowance = Allowance(2 * reduction.memory)

    def start(self) -> Gathered:
        return Gathered(self._reduction, self._allowance)

    def scan(self, tally: Gathered, block: Block) -> None:
        scan.collect(block, self._reduction.absolute, tally.pages, tally.counts)

    def finish(self, tally: Gathered) -> PlanOutput | Plan[Any]:
        reduction = self._reduction
        if tally.pages.overflowed:  # The files held more than the first of them suggested.
            return HistogramSelect(
                reduction.replace(length=max(reduction.length, reduction.memory))
            )
        ranks, weights = reduction.positions(tally.counts)
        return reduction.quantile_output(tally.counts, tally.select(ranks), weights)
