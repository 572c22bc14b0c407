"""The plans behind `equal_samples`: one pass weighs the samples, and later ones scale them.

A sample is a file or an array. In each slice, its counted weights are divided by their sum.
"""

from functools import partial
from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.companions import repeated, unbroadcast
from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.core.messages import argument
from ogive.inputs.source import Source
from ogive.kernels.cpu.loading import key_type
from ogive.kernels.cpu.weighing import add_weights
from ogive.kernels.records import record_views
from ogive.stats.plan import Plan, PlanOutput, Reduction, Wrapper
from ogive.stats.planner import Strategy


def with_equal_samples(strategy: Strategy, source: Source) -> Strategy:
    """Return the strategy with one more pass in front. It keeps a sum for each sample and slice."""

    def make(maker: Any, part: Reduction, cropped: Source) -> Plan[Any]:
        return WeighSamples(part, maker(part, cropped))

    reduction, at_once = strategy.reduction, strategy.slices_at_once
    if reduction.groups or not strategy.together:
        at_once = min(at_once, max(1, reduction.memory // (8 * max(source.arrays, 1))))
    makers = [partial(make, maker) for maker in strategy.makers]
    return strategy._replace(makers=makers, slices_at_once=at_once)  # type: ignore[arg-type]


def divisors(totals: Array) -> Array:
    """Return what to divide a sample's weights by. A slice with none keeps them, for its NaNs."""
    if not np.isfinite(totals).all():
        raise DataError(
            "the " + argument("weights") + " of a sample add up to more than float64 holds; "
            "divide them by a constant"
        )
    return np.where(totals > 0, totals, 1.0)


def scaled_weights(weights: Array | float, divisors: Array) -> Array:
    """Return the quotients. A valid weight stays valid, and a positive one stays positive."""
    try:
        with np.errstate(over="raise", under="raise"):
            return np.asarray(weights / divisors)
    except FloatingPointError:
        pass
    # Only the weight of a value that is left out can exceed its divisor, and so overflow.
    with np.errstate(over="ignore", under="ignore"):
        quotients = np.clip(weights / divisors, np.finfo(np.float64).smallest_subnormal, 1)
    return np.where((weights > 0) & np.isfinite(weights), quotients, weights)


class SampleWeights:
    def __init__(self) -> None:
        self.totals: dict[int, Array] = {}
        """By the number of a sample, the weight of each of its slices."""

    def add(self, sample: int, *totals: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # `divisors` reports an overflow.
            self.totals[sample] = sum(totals, self.totals.get(sample, np.zeros(())))

    def merge(self, other: Self) -> None:
        for sample, totals in other.totals.items():
            self.add(sample, totals)

    def divisors(self) -> dict[int, Array]:
        return {sample: divisors(totals) for sample, totals in self.totals.items()}


class WeighSamples(Plan[SampleWeights]):
    ordered = scatters = True
    least_piece = 1

    def __init__(self, reduction: Reduction, following: Plan[Any]) -> None:
        """`following` is the plan that takes the scaled weights."""
        self._reduction, self._following = reduction, following
        self.footprint = 48 * reduction.slices

    def start(self) -> SampleWeights:
        return SampleWeights()

    def scan(self, tally: SampleWeights, block: Block) -> None:
        sums, counts = np.zeros((self._reduction.slices, 2)), self._reduction.new_counts()
        outer, kept, inner = block.values.shape
        extras = block.mask, block.weights, block.groups, block.nodata
        if block.dtype.kind != "f" and all(extra is None for extra in extras):
            sums[block.first : block.first + kept, 0] = outer * inner
        else:
            for view, tile in record_views(block, False):
                add_weights[key_type(block.dtype)](view, tile, counts, sums)
        tally.add(block.sample, *sums.T)

    def finish(self, tally: SampleWeights) -> PlanOutput | Plan[Any]:
        return Scaled(self._following, tally.divisors())


class Scaled(Wrapper):
    def __init__(self, inner: Plan[Any], divisors: dict[int, Array]) -> None:
        super().__init__(inner)
        self._divisors = divisors

    def scan(self, tally: Any, block: Block) -> None:
        slices = np.arange(block.first, block.first + block.values.shape[1])[None, :, None]
        if (groups := block.groups) is not None:
            assert block.labels is not None
            # Values of the other groups are skipped, so any divisor will do for them.
            group = unbroadcast(block.labels).astype(np.int64) - groups.low
            slices = slices + group.clip(0, groups.length - 1) * groups.step
        below = self._divisors[block.sample][slices]
        if (below == below[:, :1]).all():  # Slices that weigh alike then share their weights.
            below = below[:, :1]
        above = 1.0 if block.weights is None else unbroadcast(block.weights)
        weights = repeated(scaled_weights(above, below), block.values.shape)
        self.inner.scan(tally, block.replace(weights=weights))
