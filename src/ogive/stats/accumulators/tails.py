"""Exact quantiles under `max_count`, from the outermost values alone."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels import finish
from ogive.kernels.coding import key_dtype
from ogive.kernels.pages import logged
from ogive.kernels.tables import INSIDE
from ogive.stats.accumulators.base import Accumulator
from ogive.stats.accumulators.placement import Placement, placed_runs, places_of
from ogive.stats.accumulators.saved import array_in, counts_in, require
from ogive.stats.plans.tail import Tail, Tails


class TailsAccumulator(Accumulator):
    name = "tails"

    def __init__(self, plan: Tail) -> None:
        self.plan: Tail = plan
        self._tally = plan.start()

    def plan_for_batch(self, keep: bool) -> Tail:
        plan = copy.copy(self.plan)
        plan.bounds = self._tally.bounds
        return plan

    def tally(self) -> Tails:
        tally = self.plan.start()
        tally.merge(self._tally)
        return tally

    def add(self, tally: Tails) -> Self:
        tally.merge(self._tally)
        tally.prune()
        return self._with(_tally=tally.frozen())

    def for_levels(self, q: Array, count: int) -> Self | None:
        plan = self.plan.for_levels(q, count)
        return self._with(plan=plan) if plan else None

    def state(self) -> dict[str, Any]:
        tally, plan = self.tally(), self.plan
        tally.tighten()
        sizes = tally.about[:, INSIDE]
        keys, starts = finish.unpack(tally, sizes)
        return {
            "counts": tally.counts,
            "bounds": tally.bounds[plan.inner],
            "on_ends": tally.about[plan.on_end],
            "sizes": sizes,
            "keys": keys[: starts[-1]].copy(),
        }

    def shared_state(self) -> dict[str, Any]:
        state = self.state()
        return state | {"sizes": state["sizes"] * 0, "keys": state["keys"][:0]}

    def load(self, state: Mapping[str, Any], placement: Placement | None = None) -> Tails:
        plan, reduction, tally = self.plan, self.plan.reduction, self.plan.start()
        places, slices = places_of(placement, reduction.slices)
        tails = np.arange(len(plan.ends)).reshape(reduction.slices, -1)[places].ravel()
        bounds, on_ends, sizes = (
            array_in(state, name, np.int64, tails.shape) for name in ("bounds", "on_ends", "sizes")
        )
        keys = array_in(state, "keys", key_dtype(reduction.dtype), (None,))
        require(((sizes >= 0) & (sizes <= len(keys))).all() and sizes.sum() == len(keys), "sizes")
        require(((bounds >= reduction.code.low) & (bounds <= reduction.code.high)).all(), "bounds")
        tally.counts[:, places] = counts_in(state, slices)
        tally.bounds[tails, plan.inner[1][tails]] = bounds
        tally.about[tails, plan.on_end[1][tails]] = on_ends
        if placement is not None:
            keys, sizes = placed_runs(keys, sizes, tails, len(plan.ends))
        tally.about[:, INSIDE] = sizes
        tally.lend([logged(keys, sizes)])
        return tally
