"""What a statistic declares.

`Stats` imports every declaration, and loading a Stats file needs no compiler. So a statistic
imports its kernels inside its methods, or reaches them through `backend_for`.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.core.record import Record
from ogive.inputs.source import Source
from ogive.kernels.coding import coding
from ogive.stats.accumulators.base import Accumulator, Retention
from ogive.stats.fields import Field
from ogive.stats.plan import PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request


class Measurement(Record):
    """What `finalize` needs to know about a call."""

    request: Request
    dtype: DType
    scale: int = 1
    """The data's values are divided by this, as `unit=True` asks."""

    def values_of(self, words: Array, picked: bool = True) -> Array:
        """Return a kernel's words, which `decoded` describes, as values on the caller's scale."""
        values = decoded(words, self.dtype, self.request.absolute, picked)
        return values if self.scale == 1 else values / self.scale


def decoded(words: Array, dtype: DType, absolute: bool, picked: bool = True) -> Array:
    """View the integer words in which kernels return values as the numbers that they stand for.

    Values are `picked` if they are elements of the data, rather than interpolated.
    """
    if words.itemsize == 4:
        return words.view(np.float32)
    if dtype.kind == "f" or not picked:
        return words.view(np.float64)
    return words.view(np.uint64) if coding(dtype, absolute).bias else words


class Statistic(ABC):
    name: ClassVar[str]
    """Its key in `Reduction.statistics` and in `PlanOutput.tables`."""
    fields: ClassVar[tuple[Field, ...]]
    """What it adds to `Stats`."""
    survives_widening: ClassVar[bool] = False
    """Whether a meter's tally of it stays valid when a later batch has a wider dtype."""
    in_stats: ClassVar[bool] = True
    """Whether `Stats` has its fields. If not, a function of its own returns them."""
    together: ClassVar[bool] = False
    """Whether it compares slices, so that its plan is for all of them at once."""

    @abstractmethod
    def is_requested(self, request: Request) -> bool: ...

    def check(self, shape: tuple[int, ...], request: Request) -> None:  # noqa: B027
        """Raise if it cannot be computed for kept axes of this shape. Nothing is scanned before."""

    @abstractmethod
    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        """Choose how to compute it from data that can be read again."""

    @abstractmethod
    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        """Return what a meter keeps of it, before any data."""

    @abstractmethod
    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        """Return the values of its fields by name. It is called once, and may change `output`."""
