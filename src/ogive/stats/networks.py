"""The networks plan: many short slices that lie whole in one array, sorted side by side."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.kernels import finish, scan
from ogive.stats.plan import Findings, Plan, Question


@dataclass
class Sorted:
    """The answers are zero for the slices that another thread took."""

    answers: Array
    met: int = 0

    def merge(self, other: Self) -> None:
        self.answers |= other.answers
        self.met |= other.met


class Networks(Plan[Sorted]):
    """Slices are so many that no counts are kept for them, and NaN is propagated in the kernel."""

    whole = True

    def __init__(self, question: Question) -> None:
        self._question = question
        self._positions = finish.positions(
            question.method, np.arange(question.length + 1), question.q
        )
        self.footprint = self.bytes_per_slice(question) * question.slices

    @staticmethod
    def suits(question: Question, across: bool) -> bool:
        """Tell whether this beats selection, which must transpose slices that lie `across`."""
        longest = 128 if question.dtype.itemsize == 8 else 512 if across else 256
        return question.length <= longest and question.slices >= 32

    @staticmethod
    def bytes_per_slice(question: Question) -> int:
        return _word(question.dtype).itemsize * len(question.q)

    def start(self) -> Sorted:
        question = self._question
        return Sorted(np.zeros((len(question.q), question.slices), _word(question.dtype)))

    def scan(self, tally: Sorted, block: Block) -> None:
        question = self._question
        tally.met |= scan.networks(
            block,
            question.absolute,
            question.method,
            question.propagate,
            *self._positions,
            tally.answers,
        )

    def finish(self, tally: Sorted) -> Findings:
        return Findings(None, answers=tally.answers, met=tally.met)


def _word(dtype: DType) -> np.dtype[np.uint32] | np.dtype[np.int64]:
    return np.dtype(np.uint32) if dtype.kind == "f" and dtype.itemsize < 8 else np.dtype(np.int64)
