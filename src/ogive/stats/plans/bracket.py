"""The bracket plan: a few quantiles of long slices in memory, in one pass.

A random sample bounds each quantile. The pass counts what lies below or on the bounds, and
collects the few percent between them, as in Floyd and Rivest's selection. If a rank lies outside
its bounds, or too much lies between them, histogram select takes over, so luck affects only speed.
"""

from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import brackets, finish
from ogive.kernels.pages import Allowance
from ogive.kernels.tables import BELOW, COUNT, HIGH, INSIDE, LOW, ON_LOW
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans.gather import Gathered
from ogive.stats.plans.histogram_select import HistogramSelect

DEVIATIONS = 4.0
"""How far each bound lies from its quantile in the sample: about one bracket in 16,000 misses."""
_WORTH_TIGHTENING = 1 << 17


def sample_size(length: int) -> int:
    """Return the size that balances the cost of drawing against that of collecting."""
    return int(min(max(length ** (2 / 3) / 5, 2048), 1 << 20))


def _margin(q: Array, n: Any) -> Array:
    """Return how many of `n` sampled keys to leave between each quantile and its bounds."""
    per_root, constant = margin_terms(q)
    margin: Array = per_root * np.sqrt(n) + constant
    return margin


def margin_terms(q: Array) -> tuple[Array, float]:
    """Return what `_margin` multiplies the root of `n` by, and what it adds."""
    return DEVIATIONS * np.sqrt(q * (1 - q)), 2 * DEVIATIONS


def collected_share(q: Array, length: int) -> float:
    """Return about what share of a slice the pass would collect."""
    size = sample_size(length)
    return float(2 * _margin(q, size).sum() / size)


class Bracketed(Gathered):
    def __init__(self, reduction: Reduction, allowance: Allowance) -> None:
        super().__init__(reduction, allowance)
        self.about = np.zeros((reduction.slices * len(reduction.q), 4), np.int64)
        """For each bracket, how many keys lie below it, on each bound and inside."""

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.about += other.about


def _bounds(sample: Array, q: Array, low: int, high: int) -> Array:
    """Return a pair of keys around each quantile of a sorted sample that lies from low to high."""
    ranks = len(sample) * q[:, None] + _margin(q[:, None], len(sample)) * [-1, 1]
    if not len(sample):
        return np.where(ranks < 0, low, high)
    keys = sample.take(ranks.astype(np.int64), mode="clip").astype(np.int64)
    return np.where(ranks < 0, low, np.where(ranks >= len(sample), high, keys))


class Bracket(Plan[Bracketed]):
    def __init__(self, reduction: Reduction, samples: list[Array]) -> None:
        """`samples` holds some keys of each slice, ascending."""
        self._reduction, self.samples = reduction, samples
        self._allowance = Allowance(2 * reduction.memory)
        limits = reduction.code.low, reduction.code.high
        self.bounds = np.concatenate([_bounds(keys, reduction.q, *limits) for keys in samples])

    def start(self) -> Bracketed:
        return Bracketed(self._reduction, self._allowance)

    def scan(self, tally: Bracketed, block: Block) -> None:
        absolute = self._reduction.absolute
        brackets.bracket(block, absolute, tally.pages, tally.counts, self.bounds, tally.about)

    def finish(self, tally: Bracketed) -> PlanOutput | Plan[Any]:
        reduction, bounds, about, pages = self._reduction, self.bounds, tally.about, tally.pages
        ranks, weights = reduction.positions(tally.counts)
        ranks = ranks.reshape(-1, 2)
        wanted = np.repeat(tally.counts[COUNT] > 0, 2 * len(reduction.q)).reshape(-1, 2)
        keys = np.zeros_like(ranks)
        if pages.overflowed or misses(about, ranks, wanted):
            return HistogramSelect(reduction)
        ranks, wanted = settle(bounds, about, ranks, wanted, keys)
        if about[:, INSIDE].max() > _WORTH_TIGHTENING:
            # Now that the ranks are known, the sample bounds them far more closely.
            bounds = self._tightened(ranks.mean(axis=1) / np.maximum(about[:, INSIDE], 1))
            fewer, closer = finish.tighten(pages, bounds)
            if not misses(closer, ranks, wanted):
                pages.clear()
                pages, about = fewer, closer
                ranks, wanted = settle(bounds, about, ranks, wanted, keys)
        sizes = about[:, INSIDE]
        places = (np.cumsum(sizes) - sizes)[:, None] + ranks
        keys[wanted] = finish.select(pages, sizes, places[wanted])
        return reduction.quantile_output(tally.counts, keys.reshape(reduction.slices, -1), weights)

    def _tightened(self, q: Array) -> Array:
        """Return bounds around quantile `q[i]` of the keys inside each bracket i."""
        pairs = []
        for i, (low, high) in enumerate(self.bounds.tolist()):
            sample = self.samples[i // len(self._reduction.q)]
            inside = sample[(low < sample) & (sample < high)]
            pairs.append(_bounds(inside, q[i : i + 1].clip(0, 1), low, high))
        return np.concatenate(pairs)


def misses(about: Array, ranks: Array, wanted: Array) -> bool:
    outside = (ranks < about[:, BELOW, None]) | (ranks >= about.sum(axis=1, keepdims=True))
    return bool((wanted & outside).any())


def settle(
    bounds: Array, about: Array, ranks: Array, wanted: Array, keys: Array
) -> tuple[Array, Array]:
    """Fill the `keys` of ranks on a bound; return the ranks inside, and which are still wanted."""
    ranks = ranks - about[:, BELOW, None] - about[:, ON_LOW, None]
    keys[wanted] = np.where(ranks < 0, bounds[:, LOW, None], bounds[:, HIGH, None])[wanted]
    return ranks, wanted & (ranks >= 0) & (ranks < about[:, INSIDE, None])
