"""The interface of accumulators, and the one for any plan whose tally is a table of sums.

An accumulator is immutable. A batch is scanned into a fresh tally, which then takes in the old
one, so an update that fails leaves the old accumulator whole.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.record import Record
from ogive.inputs.source import Chunking, Source
from ogive.kernels.tables import COUNTS, NANS
from ogive.stats.accumulators.placement import Placement, places_of
from ogive.stats.accumulators.saved import array_in, require
from ogive.stats.plan import Plan, PlanOutput
from ogive.stats.request import Request

if TYPE_CHECKING:
    from ogive.inputs.store import Budget, Store

Put: TypeAlias = Callable[[slice | Array, PlanOutput], None]
"""Takes the numbers of some slices, and a plan's output for them."""

_FAN_IN = 256


class Retention(Record):
    """How much of the data a meter may keep, and where."""

    request: Request
    budget: "Budget"
    advice: str
    """What an error suggests when exact quantiles run out of room."""
    rtol: float = 0
    max_count: int | None = None
    tails: bool | None = None
    """Whether `max_count` keeps the tails or every value. By default, memory decides."""


class Accumulator(ABC):
    name: str
    """Its key in a saved state."""
    plan: Plan[Any]
    rtol = 0.0
    """The relative error that its quantiles may have."""
    store: "Store | None" = None
    """Where it keeps data that may spill to disk."""
    _mark = (0, 0)
    """How many of the store's bytes, in memory and on disk, belong to this accumulator."""

    def plan_for_batch(self, keep: bool) -> Plan[Any]:
        """Return the plan for one more batch. Without `keep`, nothing enters the store."""
        return self.plan

    def adapted(self, chunking: Chunking, batch: Source) -> Chunking:
        """Return the chunking that suits it for a batch. Only a meter's last one is asked."""
        return chunking

    @abstractmethod
    def tally(self) -> Any:
        """Return the tally of all the data, which `plan.finish` may change."""

    @abstractmethod
    def add(self, tally: Any) -> Self:
        """Return the accumulator of this data and that of `tally`, which it takes over."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Return the tally as plain values and arrays, which must not be changed."""

    def shared_state(self) -> dict[str, Any]:
        """Return the part of the state that is small enough to send to every rank."""
        return self.state()

    @abstractmethod
    def load(self, state: Mapping[str, Any], placement: Placement | None = None) -> Any:
        """Check a state and return its tally. It may be damaged, and kernels check no bounds.

        A state with groups may have fewer slices, and in another order, which `placement` gives.
        """

    def regrouped(self, empty: Self, placement: Placement) -> Self:
        """Return its data in `empty`, an accumulator for as many groups or more."""
        return empty.add(empty.load(self.state(), placement))

    def finish(self, put: Put, accumulators: Sequence["Accumulator"]) -> None:
        """Give its output to `put`. `accumulators` are all those of the same data."""
        output = self.plan.finish(self.tally())
        assert isinstance(output, PlanOutput)
        put(slice(None), output)

    def for_levels(self, q: Array, count: int) -> Self | None:
        """Return it as it finishes other quantiles, or None if it has not kept enough for them.

        `q` ascends. Only tails need `count`, which is the most values that any slice has.
        """
        return None

    def has_nan(self) -> bool:
        """Tell whether the data holds NaN. Only a meter's first accumulator is asked."""
        return bool(self.tally().counts[NANS].any())

    def compacted(self) -> Self:
        """Return an accumulator of the same data that is smaller, if that is worth the time."""
        return self

    def restore(self) -> None:
        """Free the storage of all the accumulators that were derived from this one."""
        if self.store:
            self.store.rewind(self._mark)

    def _writable(self, keep: bool) -> "Store | None":
        """Return the store for one more batch, or None unless it is to `keep` that."""
        if keep and self.store and self.store.mark != self._mark:
            self.restore()  # This process was forked in the middle of an update.
        return self.store if keep else None

    def _with(self, **fields: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **fields)
        return other


class TreeAccumulator(Accumulator):
    """Merges in a 256-way tree, so rounding error grows with the logarithm of the batch count.

    The plan's tally has an int64 `table`, and `counts`, which are that table's first rows. Its
    `merge` leaves the other tally as it is.
    """

    def __init__(self, name: str, plan: Plan[Any]) -> None:
        self.name, self.plan = name, plan
        self._levels: tuple[Any, ...] = ()
        """The sum that is being built at each level of the tree, or None."""
        self._added = 0

    def tally(self) -> Any:
        total = self.plan.start()
        for subtotal in filter(None, self._levels):
            total.merge(subtotal)
        return total

    def add(self, tally: Any) -> Self:
        levels, level = list(self._levels), 0
        while True:
            levels += [None] * (level == len(levels))
            if subtotal := levels[level]:
                tally.merge(subtotal)
            if (self._added + 1) % _FAN_IN ** (level + 1):
                levels[level] = tally
                return self._with(_levels=tuple(levels), _added=self._added + 1)
            levels[level], level = None, level + 1

    def state(self) -> dict[str, Any]:
        return {"table": self.tally().table}

    def load(self, state: Mapping[str, Any], placement: Placement | None = None) -> Any:
        tally = self.plan.start()
        places, slices = places_of(placement, tally.table.shape[1])
        tally.table[:, places] = array_in(state, "table", np.int64, (len(tally.table), slices))
        require((tally.table[:COUNTS] >= 0).all(), "counts")
        return tally
