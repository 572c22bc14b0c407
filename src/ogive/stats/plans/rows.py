"""The rows plan: quickselect on each slice, for slices that lie in one array and fit the cache."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import rows
from ogive.stats.plan import Plan, PlanOutput, Reduction


@dataclass
class Answers:
    """Both tables are zero for the slices that another thread took."""

    counts: Array
    answers: Array

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        self.answers |= other.answers


class Rows(Plan[Answers]):
    whole = True

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self.footprint = self.bytes_per_slice(reduction) * reduction.slices + 32 * reduction.length

    @staticmethod
    def bytes_per_slice(reduction: Reduction) -> int:
        return 8 * (3 + len(reduction.q))

    def start(self) -> Answers:
        reduction = self._reduction
        return Answers(
            reduction.new_counts(), np.zeros((len(reduction.q), reduction.slices), np.int64)
        )

    def scan(self, tally: Answers, block: Block) -> None:
        reduction = self._reduction
        rows.rows(
            block, reduction.absolute, reduction.method, reduction.q, tally.counts, tally.answers
        )

    def finish(self, tally: Answers) -> PlanOutput:
        return PlanOutput(tally.counts, {"quantiles": tally.answers})
