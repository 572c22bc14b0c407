"""The rows and bracket plans for slices that lie on one GPU.

They use the same algorithms as the CPU's. Samples, collected keys and the answers of many slices
stay on the device, and all of a plan's launches are queued before any is waited for.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.devices import download
from ogive.core.dtypes import Array, DType
from ogive.kernels import finish
from ogive.kernels.coding import key_dtype
from ogive.kernels.cpu.settling import SETTLED
from ogive.kernels.gpu import bracketing, ordering, rows, sampling, selection
from ogive.kernels.gpu.layout import SHORT, power_of_two
from ogive.kernels.methods import Method
from ogive.kernels.tables import COUNT
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans import bracket
from ogive.stats.plans.histogram_select import counting_only

_MANY = 16
"""With more brackets than this, each is a quarter wider, so that a miss stays rare in a call."""


class Blocks(list[Block]):
    """A block on a GPU stays valid, so the work on it can wait until all are known."""

    def merge(self, other: Self) -> None:
        self.extend(other)


class _DevicePlan(Plan[Blocks]):
    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction

    def start(self) -> Blocks:
        return Blocks()

    def scan(self, tally: Blocks, block: Block) -> None:
        tally.append(block)


class Rows(_DevicePlan):
    whole = True

    @staticmethod
    def suits(reduction: Reduction) -> bool:
        return reduction.length <= SHORT

    @staticmethod
    def bytes_per_slice(reduction: Reduction, packed: bool) -> int:
        return 8 * len(reduction.q) + packed * reduction.length * (reduction.dtype.itemsize + 1)

    def finish(self, tally: Blocks) -> PlanOutput:
        reduction, (block,) = self._reduction, tally
        answers, met = rows.quantiles(
            block, reduction.absolute, reduction.method, reduction.q, reduction.propagate
        )
        if "moments" not in reduction.statistics:  # The result is then a tensor.
            return PlanOutput(None, {"quantiles": answers}, met=met)
        words = download(answers)
        words = words.view(np.uint32 if words.itemsize == 4 else np.int64)
        return PlanOutput(None, {"quantiles": words})


class Bracket(_DevicePlan):
    @staticmethod
    def bytes_per_slice(reduction: Reduction) -> int:
        size, _, share, _ = _design_for(reduction)
        collected = len(reduction.q) * share * reduction.length * max(reduction.dtype.itemsize, 2)
        return int(collected) + size * (key_dtype(reduction.dtype).itemsize + 1)

    def finish(self, tally: Blocks) -> PlanOutput | Plan[Any]:
        reduction, levels = self._reduction, len(self._reduction.q)
        size, rules, share, likely = _design_for(reduction)
        bounds = sampling.bounds_of(tally, reduction.absolute, size, rules)
        room = bracketing.room_for(tally, levels, share)
        collected = bracketing.collect(tally, reduction.absolute, bounds, room)
        # Unless some values do not count, the ranks are known before the pass is over.
        likely = np.tile(likely, reduction.slices)
        selection.select(collected, likely)
        seen = bracketing.tallied(collected)
        counts = seen.counts[::levels].T
        ranks, weights = reduction.positions(counts)
        ranks = ranks.reshape(-1, 2)
        keys, lost = np.zeros_like(ranks), seen.fullest > room
        inner = finish.settle(
            counts[COUNT].copy(), seen.bounds.copy(), seen.about.copy(), ranks, keys
        )
        if inner is None or (
            lost and bracketing.nbytes(tally, levels, seen.fullest) > reduction.memory
        ):
            return counting_only(reduction)
        if lost:
            del collected
            collected = bracketing.collect(tally, reduction.absolute, bounds, seen.fullest)
        if lost or (ranks[:, 0] != likely).any():
            selection.select(collected, ranks[:, 0])
            seen = bracketing.tallied(collected)
        # The first key that was selected is that of the first rank inside the bracket.
        second = inner > inner[:, :1].clip(0)
        selected = np.where(second, seen.selected[:, 1:], seen.selected[:, :1])
        keys = np.where(inner == SETTLED, keys, selected)
        return reduction.quantile_output(counts, keys.reshape(reduction.slices, -1), weights)


class _Design(NamedTuple):
    size: int
    rules: Array
    """The size of the sample, and how the ranks of the bounds follow from it."""
    share: float
    """About the most of a slice that a bracket will hold."""
    likely: Array
    """Each quantile's lower rank, if every value counts."""


def _design_for(reduction: Reduction) -> _Design:
    many = reduction.slices * len(reduction.q) > _MANY
    return _design(reduction.q.tobytes(), reduction.method, reduction.length, reduction.dtype, many)


@lru_cache(maxsize=64)
def _design(levels: bytes, method: Method, length: int, dtype: DType, many: bool) -> _Design:
    most = ordering.MOST_KEYS * 4 // key_dtype(dtype).itemsize
    q, size = np.frombuffer(levels).copy(), min(power_of_two(bracket.sample_size(length)), most)
    per_root, constant = bracket.margin_terms(q)
    margins = np.stack([0 * q, per_root, 0 * q + constant], axis=1) * (1.25 if many else 1)
    rules = margins[:, None] * [[-1], [1]]
    rules[:, :, 0] = q[:, None]
    # The share of the data between two sampled keys varies by the root of their distance.
    apart = 2 * float((margins @ [0, math.sqrt(size), 1]).max()) + 1
    share = min(1, (apart + 4 * math.sqrt(apart)) / size)
    likely = finish.positions(method, np.array([length]), q)[0][0, ::2]
    return _Design(size, rules.reshape(-1, 3), share, likely)
