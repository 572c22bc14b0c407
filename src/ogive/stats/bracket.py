"""The bracket plan: a few quantiles of long slices in memory, in one pass.

A random sample bounds each quantile. The pass counts what lies below or on the bounds, and
collects the few percent between them. A miss, or more between them than memory allows, falls to
the narrow plan, so luck affects only speed.
"""

from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import finish, scan
from ogive.kernels.pages import Allowance
from ogive.kernels.tables import COUNT, HIGH, INSIDE, LOW
from ogive.stats.gather import Gathered
from ogive.stats.narrow import Narrow
from ogive.stats.plan import Findings, Plan, Question

DEVIATIONS = 4.0
"""How far each bound lies from its quantile in the sample: about one bracket in 16,000 misses."""


def sample_size(length: int) -> int:
    """Return the size that balances the cost of drawing against that of collecting."""
    return int(min(max(length ** (2 / 3) / 5, 1024), 1 << 20))


def _margin(q: Array, n: Any) -> Array:
    """Return how many of `n` sampled keys to leave between each quantile and its bounds."""
    margin: Array = DEVIATIONS * np.sqrt(n * q * (1 - q)) + 2 * DEVIATIONS
    return margin


def collected_share(q: Array, length: int) -> float:
    """Return about what share of a slice the pass would collect."""
    size = sample_size(length)
    return float(2 * _margin(q, size).sum() / size)


class Bracketed(Gathered):
    def __init__(self, question: Question, allowance: Allowance) -> None:
        super().__init__(question, allowance)
        self.about = np.zeros((question.slices * len(question.q), 4), np.int64)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.about += other.about


class Bracket(Plan[Bracketed]):
    def __init__(self, question: Question, sample: Gathered) -> None:
        self._question = question
        self._allowance = Allowance(2 * question.memory)
        n = sample.counts[COUNT, :, None, None]
        q = question.q[:, None]
        ranks = (n * q + _margin(q, n) * [-1, 1]).astype(np.int64)
        inside = np.clip(ranks, 0, np.maximum(n - 1, 0))
        keys = sample.select(inside.reshape(len(n), -1)).reshape(ranks.shape)
        limits = [question.code.low, question.code.high]
        self._bounds = np.where((ranks == inside) & (n > 0), keys, limits).reshape(-1, 2)

    def start(self) -> Bracketed:
        return Bracketed(self._question, self._allowance)

    def scan(self, tally: Bracketed, block: Block) -> None:
        absolute = self._question.absolute
        scan.bracket(block, absolute, tally.pages, tally.counts, self._bounds, tally.about)

    def finish(self, tally: Bracketed) -> Findings | Plan[Any]:
        question = self._question
        ranks, weights = question.positions(tally.counts)
        ranks = ranks.reshape(-1, 2)
        below, to_low, to_high, through = np.cumsum(tally.about, axis=1).T[:, :, None]
        empty = np.repeat(tally.counts[COUNT] == 0, len(question.q))[:, None]
        if tally.pages.overflowed or not (empty | ((below <= ranks) & (ranks < through))).all():
            return Narrow(question)
        keys = np.where(ranks < to_low, self._bounds[:, LOW, None], self._bounds[:, HIGH, None])
        inside, sizes = (to_low <= ranks) & (ranks < to_high), tally.about[:, INSIDE]
        places = (np.cumsum(sizes) - sizes)[:, None] + ranks - to_low
        keys[inside] = finish.select(tally.pages, sizes, places[inside])
        return question.answered(tally.counts, keys.reshape(question.slices, -1), weights)
