"""The one protocol behind every statistic: scan blocks into tallies, merge them, finish.

Threads and files are only ways to run a pass; they have no statistics code of their own.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.kernels import finish
from ogive.kernels.coding import Coding, coding
from ogive.kernels.methods import Method
from ogive.kernels.tables import COUNT, COUNTS


class Reduction(NamedTuple):
    """What is asked of one group of slices."""

    dtype: DType
    absolute: bool
    slices: int
    length: int
    """About how many values each slice has."""
    q: Array
    """Ascending, and perhaps empty."""
    method: Method
    propagate: bool
    moments: bool
    histogram: bool
    memory: int
    """The bytes that each of a plan's tables, and its collected keys, may take."""
    verify: bool
    """Whether later passes must prove that they read the same data."""
    collects: bool = True
    """Whether the narrow plan may collect more than the last few keys about a rank."""

    @property
    def code(self) -> Coding:
        return coding(self.dtype, self.absolute)

    def new_counts(self) -> Array:
        return np.zeros((COUNTS, self.slices), np.int64)

    def positions(self, counts: Array) -> tuple[Array, Array]:
        """Return the ranks `[slice, 2 * quantile + side]` to find, and their weights."""
        return finish.positions(self.method, counts[COUNT], self.q)

    def answered(self, counts: Array, keys: Array, weights: Array) -> "PlanOutput":
        """Return the findings, given the keys of the ranks from `positions`."""
        return PlanOutput(counts, answers=finish.answers(self.code, self.method, keys, weights))


@dataclass
class PlanOutput:
    """What a finished plan learned. The last axis follows the slices, except in `bins`."""

    counts: Array | None
    moments: Array | None = None
    answers: Array | None = None
    """Picked integers, or the bits of float64; arbitrary for a slice with nothing to count."""
    bins: Array | None = None
    """`[slice, bin]`."""
    grids: Array | None = None
    """The first edge in widths, the width, and the number of bins used."""
    met: int = 0
    """Stands in for absent counts. `answers` then has its NaNs, and may be float32's bits.

    From a GPU, both may be tensors there.
    """


class Tally(Protocol):
    def merge(self, other: Self) -> None:
        """Add `other`, which must not be used afterwards."""


T = TypeVar("T", bound=Tally)


class Plan(ABC, Generic[T]):
    """One pass over the data. Plans and tallies pickle."""

    ordered = False
    """Whether merging rounds, so that tallies must be merged in a fixed tree."""
    whole = False
    """Whether each slice must lie whole in one block."""
    copies = False
    """Whether scanning a block on a GPU may take memory in proportion to it."""
    footprint = 0
    """The bytes that each thread's tally takes."""

    @abstractmethod
    def start(self) -> T:
        """Return the tally of no data."""

    @abstractmethod
    def scan(self, tally: T, block: Block) -> None:
        """Add a block to a tally, and change nothing else."""

    def scan_beside(self, tally: T, other: Tally, block: Block) -> bool:
        """Add a block to another plan's tally too, if one kernel can do both; tell if it did."""
        return False

    @abstractmethod
    def finish(self, tally: T) -> "PlanOutput | Plan[Any]":
        """Return what the tally of all the data shows, or the plan for one more pass."""
