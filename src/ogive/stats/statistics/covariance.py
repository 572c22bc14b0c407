"""The covariances and correlations between channels, as `np.cov` and `np.corrcoef` define them.

The channels are the slices, and an observation is one value of each.
"""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DataError
from ogive.core.messages import argument
from ogive.inputs.source import Source
from ogive.kernels.tables import COUNTS, MET_NAN, NANS
from ogive.stats.accumulators.base import Accumulator, Retention, TreeAccumulator
from ogive.stats.fields import Field, ResultType, from_lists
from ogive.stats.plan import Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic

_BYTES_PER_PAIR = 64
"""The memory that a call needs, over the square of the number of channels."""
_THREAD_BYTES_PER_PAIR = 28
"""What a thread takes of that: a tally, a tile and its products. The rest is the merging tree's."""


class _MatrixField(Field):
    """One number for each pair of slices. Its buffer is a list that receives the whole matrix."""

    def allocate(self, slices: int, types: ResultType) -> list[Array]:
        return [np.empty((0, 0))]

    def store(self, buffer: Any, slices: slice | Array, values: Any, void: Array | None) -> None:
        buffer[0] = values

    def assemble(self, buffer: Any, shaped: Callable[[Array], Any], counts: Array | None) -> Any:
        """The source may have numbered the slices in another order than the result's."""
        matrix = buffer[0]
        order = shaped(np.arange(len(matrix))).ravel()
        if (np.diff(order) != 1).any():
            matrix = matrix[np.ix_(order, order)]
        matrix.setflags(write=False)
        return matrix

    def at(self, value: Any, index: tuple[Any, ...]) -> None:
        """One slice has no pairs."""

    def decode(self, content: Any, counts: Array, types: ResultType) -> Array:
        return from_lists(self.name, content, types.real.numpy, (counts.size, counts.size))


class CovarianceStatistic(Statistic):
    """A channel that holds an infinity is NaN in both, and a constant one in the correlations."""

    name = "covariance"
    fields = (
        _MatrixField("cov", doc="The matrix of covariances between the slices, with `cov=True`."),
        _MatrixField("corr", doc="The matrix of their Pearson correlations, with `cov=True`."),
    )
    survives_widening = True
    together = True

    def is_requested(self, request: Request) -> bool:
        return request.cov

    def check(self, shape: tuple[int, ...], request: Request) -> None:
        if not shape:
            raise ArgumentError(
                argument("cov") + " compares channels, but no axis is kept; "
                "name the axis of the channels with " + argument("per")
            )
        channels, most = math.prod(shape), math.isqrt(request.memory // _BYTES_PER_PAIR)
        if channels > most:
            needed = f"{-(-_BYTES_PER_PAIR * channels**2 >> 20)}MiB"
            raise ArgumentError(
                argument("cov")
                + f" of {channels:,} channels needs more memory than the call has, which is enough "
                f"for {most:,}; give "
                + argument("memory", needed)
                + ", or check that "
                + argument("per")
                + " names the channels and not the observations"
            )

    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        return PlanChoice(lambda part, _: Covariance(part), _BYTES_PER_PAIR * reduction.slices)

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        return TreeAccumulator(self.name, Covariance(reduction))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        from ogive.kernels.covariance import matrices

        table, request = output.tables[self.name], measurement.request
        cov, corr = matrices(table, request.ddof, measurement.scale)
        if request.nan_policy == "propagate":  # A NaN may lie in an observation that was left out.
            void = table[NANS] > 0
            cov[void] = cov[:, void] = corr[void] = corr[:, void] = np.nan
        return {"cov": cov, "corr": corr}


class Comoments:
    """The table that `kernels/cpu/comoments.py` describes."""

    def __init__(self, channels: int) -> None:
        from ogive.kernels.cpu.comoments import empty_table

        self.table = empty_table(channels)

    @property
    def counts(self) -> Array:
        return self.table[:COUNTS]

    def merge(self, other: Self) -> None:
        """Add `other`, which is left as it is."""
        from ogive.kernels.covariance import merge

        merge(self.table, other.table)


class Covariance(Plan[Comoments]):
    ordered = True
    together = True
    copies = True

    def __init__(self, reduction: Reduction) -> None:
        from ogive.kernels.covariance import FEW_CHANNELS

        self._reduction = reduction
        self.threaded = reduction.slices > FEW_CHANNELS
        self.footprint = _THREAD_BYTES_PER_PAIR * reduction.slices**2

    def start(self) -> Comoments:
        return Comoments(self._reduction.slices)

    def scan(self, tally: Comoments, block: Block) -> None:
        """The kernels are the CPU's, so a block on a GPU is downloaded a part at a time."""
        from ogive.kernels import covariance
        from ogive.stats.plans.retain import host_observations

        reduction = self._reduction
        for part in host_observations(block):
            if (given := part.values.shape[1]) != reduction.slices:
                raise DataError(
                    argument("cov") + f" needs all {reduction.slices:,} channels at once, but this "
                    f"data is read {given:,} at a time; load it into an array first"
                )
            covariance.add(part, reduction.absolute, not reduction.propagate, tally.table)

    def finish(self, tally: Comoments) -> PlanOutput:
        """It gives no counts, because a slice may have values though no observation is complete."""
        met = MET_NAN * bool(tally.table[NANS].any())
        return PlanOutput(None, {CovarianceStatistic.name: tally.table}, met)
