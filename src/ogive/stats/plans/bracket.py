"""The bracket plan: a few quantiles of long slices in memory, in one pass.

A random sample bounds each quantile. The pass counts what lies below or on the bounds, and
collects the few percent between them, as in Floyd and Rivest's selection. If a rank lies outside
its bounds, or too much lies between them, histogram select takes over, so luck affects only speed.
"""

import math
from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.claims import Claims
from ogive.core.dtypes import Array
from ogive.kernels import brackets, finish
from ogive.kernels.pages import Allowance
from ogive.kernels.shared_blocks import count_pieces, has_long_runs
from ogive.kernels.tables import COUNT, INSIDE
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans.gather import Gathered
from ogive.stats.plans.histogram_select import HistogramSelect

DEVIATIONS = 4.0
"""How far each bound lies from its quantile in the sample: about one bracket in 16,000 misses."""
_WORTH_TIGHTENING = 1 << 17


def sample_size(length: int) -> int:
    """Return the size that balances the cost of drawing against that of collecting."""
    return int(min(max(length ** (2 / 3) / 5, 2048), 1 << 20))


def _margin(q: float, n: int) -> float:
    """Return how many of `n` sampled keys to leave between a quantile and its bounds."""
    per_root, constant = margin_terms(q)
    return float(per_root * math.sqrt(n) + constant)


def margin_terms(q: Any) -> tuple[Any, float]:
    """Return what `_margin` multiplies the root of `n` by, and what it adds."""
    return DEVIATIONS * (q * (1 - q)) ** 0.5, 2 * DEVIATIONS


def collected_share(q: Array, length: int) -> float:
    """Return about what share of a slice the pass would collect."""
    size = sample_size(length)
    return 2 * sum(_margin(level, size) for level in q.tolist()) / size


class Bracketed(Gathered):
    def __init__(self, reduction: Reduction, allowance: Allowance) -> None:
        super().__init__(reduction, allowance)
        self.about = np.zeros((reduction.slices * len(reduction.q), 4), np.int64)
        """For each bracket, how many keys lie below it, on each bound and inside."""

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.about += other.about


def _bounds(sample: Array, q: float, low: int, high: int) -> tuple[int, int]:
    """Return a pair of keys around a quantile of a sorted sample that lies from low to high."""
    n = len(sample)
    first, last = n * q - _margin(q, n), n * q + _margin(q, n)
    return (
        sample.item(int(first)) if 0 <= first < n else low,
        sample.item(int(last)) if last < n else high,
    )


class Bracket(Plan[Bracketed]):
    def __init__(self, reduction: Reduction, samples: list[Array]) -> None:
        """`samples` holds some keys of each slice, ascending."""
        self._reduction, self.samples = reduction, samples
        self._allowance = Allowance(2 * reduction.memory)
        code, levels = reduction.code, reduction.q.tolist()
        pairs = [_bounds(keys, q, code.low, code.high) for keys in samples for q in levels]
        self.bounds = np.array(pairs, np.int64)

    def start(self) -> Bracketed:
        return Bracketed(self._reduction, self._allowance)

    def scan(self, tally: Bracketed, block: Block) -> None:
        absolute = self._reduction.absolute
        brackets.bracket(block, absolute, tally.pages, tally.counts, self.bounds, tally.about)

    def scan_whole(self, block: Block, claims: Claims) -> Bracketed | None:
        if not has_long_runs(block):
            return None
        reduction, values = self._reduction, block.values
        expected = collected_share(reduction.q, reduction.length) * values.size / claims.threads

        def work(counter: Array) -> Bracketed:
            tally = self.start()
            tally.pages.expected = int(expected)
            tables = tally.pages, tally.counts, self.bounds, tally.about
            brackets.bracket_claimed(block, reduction.absolute, counter, *tables)
            return tally

        total, *others = claims.run(work, count_pieces(block, brackets.PIECE), values.nbytes)
        for other in others:
            total.merge(other)
        return total

    def finish(self, tally: Bracketed) -> PlanOutput | Plan[Any]:
        reduction, about, pages = self._reduction, tally.about, tally.pages
        lengths = tally.counts[COUNT]
        ranks, weights = finish.positions(reduction.method, lengths, reduction.q)
        keys = np.zeros((len(about), 2), np.int64)
        inner = finish.settle(lengths, self.bounds, about, ranks.reshape(-1, 2), keys)
        if pages.overflowed or inner is None:
            return HistogramSelect(reduction)
        sizes = about[:, INSIDE].tolist()
        if max(sizes) > _WORTH_TIGHTENING:
            # Now that the ranks are known, the sample bounds them far more closely.
            bounds = self._tightened(inner.tolist(), sizes)
            fewer, about = finish.tighten(pages, bounds)
            if (closer := finish.settle(lengths, bounds, about, inner, keys)) is not None:
                pages.clear()
                pages, inner, sizes = fewer, closer, about[:, INSIDE].tolist()
        finish.select_inside(pages, sizes, inner, keys)
        return reduction.quantile_output(tally.counts, keys.reshape(reduction.slices, -1), weights)

    def _tightened(self, ranks: list[list[int]], sizes: list[int]) -> Array:
        """Return bounds around each bracket's `ranks` among the `sizes` keys inside it."""
        pairs = []
        for i, (low, high) in enumerate(self.bounds.tolist()):
            sample = self.samples[i // len(self._reduction.q)]
            key = sample.dtype.type  # With a Python int, NumPy would convert the whole sample.
            inside = sample[sample.searchsorted(key(low), "right") : sample.searchsorted(key(high))]
            pairs.append(_bounds(inside, max(*ranks[i], 0) / max(sizes[i], 1), low, high))
        return np.array(pairs, np.int64)
