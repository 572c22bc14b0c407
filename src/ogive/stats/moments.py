"""The moments plan: count, minimum, maximum, mean and variance in one pass."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import finish, scan
from ogive.kernels.tables import COUNTS, MOMENTS
from ogive.stats.plan import Findings, Plan, Question


@dataclass
class Sums:
    floating: bool
    table: Array

    @property
    def counts(self) -> Array:
        return self.table[:COUNTS]

    def merge(self, other: Self) -> None:
        finish.merge_moments(self.floating, self.table, other.table)


class Moments(Plan[Sums]):
    ordered = True
    BYTES_PER_SLICE = 8 * MOMENTS * 4
    """Several tallies wait in the merging tree."""

    def __init__(self, question: Question) -> None:
        self._question = question
        self.footprint = self.BYTES_PER_SLICE * question.slices

    def start(self) -> Sums:
        table = np.zeros((MOMENTS, self._question.slices), np.int64)
        return Sums(self._question.code.floating, table)

    def scan(self, tally: Sums, block: Block) -> None:
        scan.moments(block, self._question.absolute, tally.table)

    def finish(self, tally: Sums) -> Findings:
        return Findings(tally.counts, moments=tally.table)
