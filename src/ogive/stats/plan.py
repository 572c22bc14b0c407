"""The protocol behind every statistic: scan blocks into tallies, merge the tallies, and finish.

Executors only run passes of plans. They have no statistics code of their own.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ogive.core.block import Block
from ogive.core.claims import Claims
from ogive.core.dtypes import Array, DType
from ogive.core.record import Record
from ogive.kernels.coding import Coding, coding
from ogive.kernels.methods import Method, Robust
from ogive.kernels.tables import COUNT, COUNTS

ORDERED_TALLIES = 4
"""About so many tallies of an `ordered` plan are being filled, or wait in the merging tree."""


class Reduction(Record):
    """What a plan must compute for a range of slices, and the memory that it may use."""

    statistics: frozenset[str]
    """The names of the statistics that are wanted."""
    dtype: DType
    absolute: bool
    slices: int
    length: int
    """About how many values each slice has."""
    q: Array
    """The quantile levels, ascending. There may be none."""
    method: Method
    edges: Array | None = None
    """Those of the histogram, if the caller gave them."""
    weighted: bool = False
    """Whether every block has weights."""
    groups: int = 0
    """How many groups the slices fall into, group after group; 0 if the data has no labels."""
    robust: Robust | None = None
    propagate: bool = False
    """Whether a NaN makes its slice's results NaN."""
    memory: int = 0
    """The bytes that each of a plan's tables, and its collected keys, may take."""
    verify: bool = False
    """Whether later passes must check that they read the same data as the first."""
    collects: bool = True
    """Whether histogram select may collect keys, beyond the last few around a rank."""

    @property
    def code(self) -> Coding:
        return coding(self.dtype, self.absolute)

    @property
    def rounds(self) -> bool:
        """Whether sums may be wanted too, such as moments or a trimmed mean.

        Their last bits depend on which plan finds the quantiles, and on how many slices it takes at
        a time. Those choices must then stay as they are, whatever would be faster.
        """
        trims = self.robust is not None and self.robust.trims
        return trims or not self.statistics <= {"quantiles", "robust"}

    def new_counts(self) -> Array:
        return np.zeros((COUNTS, self.slices), np.int64)

    def positions(self, counts: Array) -> tuple[Array, Array]:
        """Return the ranks `[slice, 2 * quantile + side]` to find, and their weights."""
        from ogive.kernels.finish import positions

        return positions(self.method, counts[COUNT], self.q)

    def quantile_output(self, counts: Array, keys: Array, weights: Array) -> "PlanOutput":
        """Return the quantiles, given the keys at the ranks from `positions`."""
        from ogive.kernels.finish import answers

        return PlanOutput(counts, {"quantiles": answers(self.code, self.method, keys, weights)})


@dataclass
class PlanOutput:
    """What a finished plan has computed."""

    counts: Array | None
    """For each slice, how many values were valid, NaN and masked. `nan_policy` relies on them."""
    tables: dict[str, Any] = field(default_factory=dict)
    """By the name of a statistic, what its `finalize` takes."""
    met: int = 0
    """For a plan that keeps no counts: whether any slice had a NaN or was empty, as `MET_` flags.

    Such a plan must itself set the results of those slices to NaN.
    """
    groups: range | None = None
    """The numbers of the groups that it is for, if the data has labels."""


class Tally(Protocol):
    """A plan's partial result, for the blocks that it has scanned so far."""

    def merge(self, other: Self) -> None:
        """Add `other`, which must not be used afterwards."""


T = TypeVar("T", bound=Tally)


class Plan(ABC, Generic[T]):
    """One pass over the data. Plans and tallies pickle."""

    ordered = False
    """Whether merging rounds, so that tallies must be merged in a fixed tree."""
    whole = False
    """Whether each slice must lie whole in one block."""
    together = False
    """Whether each block must hold every slice, as when the plan compares slices."""
    copies = False
    """Whether it copies a block on a GPU. The blocks of its whole pass are then kept small."""
    threaded = False
    """Whether its scan has threads of its own, as BLAS does. More would only get in their way."""
    gathers = False
    """Whether its tally holds every value, so that it grows with the data."""
    scatters = False
    """Whether it also takes blocks that have `groups`, whose values each name their own slice."""
    footprint = 0
    """The bytes that each thread's tally takes."""
    least_piece = 0
    """If set, the values in a piece that repay making and merging an `ordered` tally."""

    @abstractmethod
    def start(self) -> T:
        """Return the tally of no data."""

    @abstractmethod
    def scan(self, tally: T, block: Block) -> None:
        """Add a block to a tally, and change nothing else."""

    def scan_beside(self, tally: T, other: Tally, block: Block) -> bool:
        """Add a block to another plan's tally too, if one kernel can do both; tell if it did."""
        return False

    def scan_whole(self, block: Block, claims: Claims) -> T | None:
        """Return the tally of a source that is one block, if a kernel can claim its pieces.

        It must have the same bits as if the pieces had been scanned one by one.
        """
        return None

    @abstractmethod
    def finish(self, tally: T) -> "PlanOutput | Plan[Any]":
        """Return the output, given the tally of all the data, or the plan for one more pass."""


class Wrapper(Plan[Any]):
    """A plan that changes blocks on their way to another plan, and to those of its later passes."""

    _SHARED = ("ordered", "together", "threaded", "gathers", "scatters", "footprint", "least_piece")

    def __init__(self, inner: Plan[Any]) -> None:
        assert not inner.whole
        self.inner = inner
        vars(self).update({name: getattr(inner, name) for name in self._SHARED})

    def start(self) -> Any:
        return self.inner.start()

    def finish(self, tally: Any) -> "PlanOutput | Plan[Any]":
        outcome = self.inner.finish(tally)
        if isinstance(outcome, PlanOutput):
            return outcome
        following = copy.copy(self)
        Wrapper.__init__(following, outcome)
        return following


class PlanChoice(NamedTuple):
    make: Callable[[Reduction, Any], Plan[Any]]
    """Makes the plan for a range of slices, from its reduction and its source."""
    bytes_per_slice: int
    """The memory that the plan needs, which decides how many slices are taken at a time."""
