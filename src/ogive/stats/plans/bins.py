"""The bins plan: a histogram in one pass, with no range known beforehand.

Bins are anchored at zero and their width is a power of two. When the range of the data outgrows
them the width doubles, which merges neighbouring bins exactly.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import finish, scan
from ogive.kernels.backend import backend_for
from ogive.kernels.coding import Coding, coding
from ogive.kernels.tables import HIGH, HISTOGRAM_BINS, HISTOGRAM_START, LOW
from ogive.stats.plan import Plan, PlanOutput, Reduction


@dataclass
class Binned:
    code: Coding
    precision: int
    """Bins are no finer than the data's mantissa, or than float64 can tell their edges apart."""
    counts: Array
    table: Array
    weighted: bool = False
    """Whether the bins hold the bits of float64 sums of weights."""

    @classmethod
    def empty(cls, reduction: Reduction, code: Coding) -> Self:
        table = np.zeros((reduction.slices, HISTOGRAM_START + HISTOGRAM_BINS), np.int64)
        table[:, LOW], table[:, HIGH] = code.high, code.low
        precision = min(reduction.code.mantissa, 51) if code.floating else 51
        return cls(code, precision, reduction.new_counts(), table, reduction.weighted)

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        self.merge_tables(self.table, other.table)

    def merge_tables(self, table: Array, other: Array) -> None:
        """Add some rows of a table like its own to those of another. This overwrites `other`."""
        finish.merge_bins(self.code, self.precision, self.weighted, table, other)

    def bins_and_grids(self) -> tuple[Array, Array]:
        """Return the counts `[slice, bin]`, and three rows with a column for each slice.

        The rows hold the first edge in widths, the width, and the number of bins in use.
        """
        grids = np.empty((3, len(self.table)))
        finish.grids(self.code, self.precision, self.table, grids)
        bins = self.table[:, HISTOGRAM_START:]
        return bins.view(np.float64) if self.weighted else bins, grids


class Bins(Plan[Binned]):
    BYTES_PER_SLICE = 8 * (HISTOGRAM_START + HISTOGRAM_BINS)
    scatters = True

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self.ordered = reduction.weighted
        self.footprint = self.BYTES_PER_SLICE * reduction.slices

    def start(self) -> Binned:
        reduction = self._reduction
        return Binned.empty(reduction, coding(scan.binned_as(reduction.dtype), reduction.absolute))

    def scan(self, tally: Binned, block: Block) -> None:
        one_by_one = block.groups or block.weights is not None
        bins = scan.bin_records if one_by_one else backend_for(block.device).scans.bins
        bins(block, self._reduction.absolute, tally.precision, tally.counts, tally.table)

    def finish(self, tally: Binned) -> PlanOutput:
        return PlanOutput(tally.counts, {"histogram": tally.bins_and_grids()})
