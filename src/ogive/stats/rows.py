"""The rows plan: slices that lie whole in one array, and fit the cache, are settled one by one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import scan
from ogive.stats.plan import Findings, Plan, Question


@dataclass
class Settled:
    """Zero for the slices that another thread took."""

    counts: Array
    answers: Array

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        self.answers |= other.answers


class Rows(Plan[Settled]):
    whole = True

    def __init__(self, question: Question) -> None:
        self._question = question
        self.footprint = self.bytes_per_slice(question) * question.slices + 32 * question.length

    @staticmethod
    def bytes_per_slice(question: Question) -> int:
        return 8 * (3 + len(question.q))

    def start(self) -> Settled:
        question = self._question
        return Settled(
            question.new_counts(), np.zeros((len(question.q), question.slices), np.int64)
        )

    def scan(self, tally: Settled, block: Block) -> None:
        question = self._question
        scan.rows(
            block, question.absolute, question.method, question.q, tally.counts, tally.answers
        )

    def finish(self, tally: Settled) -> Findings:
        return Findings(tally.counts, answers=tally.answers)
