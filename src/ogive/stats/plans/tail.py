"""The tail plan: given a bound on the count, extreme quantiles need only the outermost keys.

Each tail of a slice is a bracket from an end of the key range to an inner bound, which moves
outwards as keys arrive. Enough keys for any wanted rank lie on or beyond that bound. Those on it
are all equal, so only those beyond it are kept.
"""

import copy
import math
from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import brackets, finish
from ogive.kernels.backend import backend_for
from ogive.kernels.coding import key_dtype
from ogive.kernels.moment_sums import MomentSums
from ogive.kernels.pages import Allowance, Pages, padded
from ogive.kernels.tables import COUNT, HIGH, INSIDE, LOW, ON_HIGH, ON_LOW
from ogive.stats.plan import Plan, PlanOutput, Reduction, Tally

_WORTH_PRUNING = 1 << 15


def tail_depths(q: Array, most: int) -> dict[bool, int]:
    """Return how many of `most` keys the lower (False) and the upper (True) tail must hold."""
    shares = {False: q[q < 0.5], True: 1 - q[q >= 0.5]}
    return {upper: _depth(share.max(), most) for upper, share in shares.items() if len(share)}


def _depth(share: float, count: int) -> int:
    # Every method's two ranks lie within two of `q * count`, which is itself rounded.
    return min(count, math.ceil(share * count + count * 2.0**-50) + 3)


class Tail(Plan["Tails"]):
    copies = True

    def __init__(self, reduction: Reduction, most: int) -> None:
        """No slice may count more than `most` values."""
        self.reduction, self._depths = reduction, tail_depths(reduction.q, most)
        self._from_top = reduction.q >= 0.5
        """Whether each level is found in the upper tail."""
        self.keys = sum(self._depths.values()) * reduction.slices
        """How many keys the quantiles can need."""
        self.nbytes = 6 * self.keys * key_dtype(reduction.dtype).itemsize
        """Up to twice the needed keys are held between prunings, and pruning takes two copies."""
        self.upper = np.tile(list(self._depths), reduction.slices)
        self.depths = np.tile(list(self._depths.values()), reduction.slices)
        rows = np.arange(len(self.upper))
        self.inner = rows, np.where(self.upper, LOW, HIGH)
        self.on_end = rows, np.where(self.upper, ON_HIGH, ON_LOW)
        self.ends = np.where(self.upper, reduction.code.high, reduction.code.low)
        self.bounds = np.tile([reduction.code.low, reduction.code.high], (len(rows), 1))
        """A new tally's bounds. A meter sets those of its earlier data, so little is collected."""

    def for_levels(self, q: Array, count: int) -> Self | None:
        """Return the plan that finds other levels, if its tails hold them among `count` values."""
        below, above = (
            np.array([_depth(share, count) <= self._depths.get(upper, -1) for share in shares])
            for upper, shares in ((False, q), (True, 1 - q))
        )
        if not (below | above).all():
            return None
        other = copy.copy(self)
        other.reduction, other._from_top = self.reduction.replace(q=q), above
        return other

    def start(self) -> "Tails":
        return Tails(self)

    def scan(self, tally: "Tails", block: Block) -> None:
        backend_for(block.device).scans.tails(block, self.reduction.absolute, tally)

    def scan_beside(self, tally: "Tails", other: Tally, block: Block) -> bool:
        if block.device or not isinstance(other, MomentSums):
            return False
        tables = tally.counts, tally.bounds, tally.about, other.table
        brackets.bracket(block, self.reduction.absolute, tally, *tables)
        return True

    def finish(self, tally: "Tails") -> PlanOutput:
        reduction, counts = self.reduction, tally.counts[COUNT, :, None]
        tally.tighten()
        ranks, weights = reduction.positions(tally.counts)
        upper = np.repeat(self._from_top, 2)
        sides = len(self._depths)
        buckets = np.arange(reduction.slices)[:, None] * sides + upper * (sides - 1)
        depths = np.where(upper, counts - 1 - ranks, ranks) - tally.about[self.on_end][buckets]
        keys = np.where(depths < 0, self.ends[buckets], tally.bounds[self.inner][buckets])
        kept = (depths >= 0) & (depths < tally.about[buckets, INSIDE])
        keys[kept] = tally.select(buckets[kept], depths[kept])
        return reduction.quantile_output(tally.counts, keys, weights)


class Tails(Pages):
    """Every key between a bucket's bounds, and some that lay between its earlier ones."""

    def __init__(self, plan: Tail) -> None:
        super().__init__(plan.reduction.dtype, Allowance(math.inf))
        self.plan = plan
        self.counts = plan.reduction.new_counts()
        self.bounds = plan.bounds.copy()
        self.about = np.zeros((len(self.bounds), 4), np.int64)

    def make_room(self, keys: int) -> bool:
        if self.used and self.used + keys > len(self.last):
            self.prune()
        return super().make_room(keys)

    def merge(self, other: Self) -> None:  # type: ignore[override]
        """Add `other`, which is left as it is if it is `frozen`."""
        super().merge(other)
        self.counts += other.counts
        self.about += other.about
        self._narrow(other.bounds)

    def _narrow(self, bounds: Array) -> None:
        if bounds.tobytes() == self.bounds.tobytes():  # As after most batches.
            return
        np.maximum(self.bounds[:, LOW], bounds[:, LOW], out=self.bounds[:, LOW])
        np.minimum(self.bounds[:, HIGH], bounds[:, HIGH], out=self.bounds[:, HIGH])

    def select(self, buckets: Array, depths: Array) -> Array:
        """Return the kept keys that have `depths` others between them and their buckets' ends."""
        sizes = self.about[:, INSIDE]
        ranks = np.where(self.plan.upper[buckets], sizes[buckets] - 1 - depths, depths)
        return finish.select(self, sizes, (np.cumsum(sizes) - sizes)[buckets] + ranks, keep=True)

    def prune(self) -> None:
        """If twice the keys needed are kept, move the bounds as far out as they may go."""
        plan, sizes = self.plan, self.about[:, INSIDE]
        if sizes.sum() < max(2 * plan.keys, _WORTH_PRUNING):
            return
        depths = plan.depths - 1 - self.about[plan.on_end]
        inner = np.where(depths < 0, plan.ends, self.bounds[plan.inner])
        deep = np.flatnonzero((depths >= 0) & (depths < sizes))
        inner[deep] = self.select(deep, depths[deep])
        bounds = self.bounds.copy()
        bounds[plan.inner] = inner
        self._narrow(bounds)
        self.tighten()

    def tighten(self) -> None:
        """Drop the keys that are no longer between their bounds."""
        fewer, about = finish.tighten(self, self.bounds)
        self.clear()
        self._full, self.last, self.used = fewer._full, fewer.last, fewer.used
        self.about[:, INSIDE] = about[:, INSIDE]

    def frozen(self) -> Self:
        """Replace the pages by exact-size, read-only copies, which several tallies can share."""
        pages = list(self)
        logs = [page for page, _ in pages if page.base is not None]
        own = [page[:used] for page, used in pages if page.base is None and used]
        logs += [padded(own)] if own else []
        self.clear()
        self.lend(logs)
        return self
