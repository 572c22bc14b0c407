"""The covariances and correlations between channels, as `np.cov` and `np.corrcoef` define them.

The channels are the slices, and an observation is one value of each. Its weight is a frequency, as
`fweights` is. Each group has matrices of its own.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DataError
from ogive.core.messages import argument
from ogive.inputs.source import Source
from ogive.kernels.table_tally import TableTally
from ogive.kernels.tables import MET_NAN, NANS
from ogive.stats.accumulators.base import Accumulator, Retention, TreeAccumulator
from ogive.stats.fields import Field, ResultType, from_lists
from ogive.stats.plan import Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic

_BYTES_PER_PAIR = 64
"""The memory that a call needs, over the square of the number of channels."""
_THREAD_BYTES_PER_PAIR = 28
"""What a thread takes of that: a tally, a tile and its products. The rest is the merging tree's."""
_MOST_ENTRIES = 1 << 28
"""The most numbers in the matrices of all groups. Covariances and correlations then take 4 GiB."""


class _MatrixField(Field):
    """One number for each pair of a group's slices.

    Its buffer has the number of slices, whether they are grouped, and a list. That receives the
    rows of whole groups, each time with the number of the first.
    """

    def allocate(self, slices: int, types: ResultType) -> tuple[int, bool, list[Any]]:
        return slices, types.grouped, []

    def store(self, buffer: Any, slices: slice | Array, values: Any, void: Array | None) -> None:
        buffer[2].append(((slices.start or 0) if isinstance(slices, slice) else slices[0], values))

    def assemble(self, buffer: Any, shaped: Callable[[Array], Any], counts: Array | None) -> Any:
        """The source may have numbered the slices in another order than the result's."""
        slices, grouped, parts = buffer
        numbers = shaped(np.arange(slices))
        groups, channels = numbers.shape[:grouped], math.prod(numbers.shape[grouped:])
        rows = [part for _, part in sorted(parts, key=itemgetter(0))] or [np.empty(0)]
        matrices = rows[0] if len(rows) == 1 else np.concatenate(rows)
        matrices = matrices.reshape(*groups, channels, channels)
        if (np.diff(order := numbers.ravel()[:channels]) != 1).any():
            matrices = matrices[..., order[:, None], order]
        matrices.setflags(write=False)
        return matrices

    def at(self, value: Any, index: tuple[Any, ...]) -> None:
        """One slice has no pairs."""

    def of_group(self, value: Any, number: int) -> Any:
        return value[number]

    def decode(self, content: Any, counts: Array, types: ResultType) -> Array:
        groups, channels = counts.shape[: types.grouped], math.prod(counts.shape[types.grouped :])
        return from_lists(self.name, content, types.real.numpy, (*groups, channels, channels))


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
        return PlanChoice(lambda part, _: Covariance(part), _BYTES_PER_PAIR * _channels(reduction))

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        return TreeAccumulator(self.name, Covariance(reduction))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        from ogive.kernels.covariance import matrices, total_weights

        (table, channels), request = output.tables[self.name], measurement.request
        if np.isinf(total_weights(table)).any():
            raise DataError(
                argument("cov")
                + " needs the sum of "
                + argument("weights")
                + ", which is too large for float64; divide them all by the same number"
            )
        cov, corr = matrices(table, channels, request.ddof, measurement.scale)
        if request.nan_policy == "propagate":  # A NaN may lie in an observation that was left out.
            void = (table[NANS] > 0).reshape(-1, 1, channels)
            pairs = (void | void.swapaxes(1, 2)).reshape(cov.shape)
            cov[pairs] = corr[pairs] = np.nan
        return {"cov": cov, "corr": corr}


def _channels(reduction: Reduction) -> int:
    """Return the number of slices in each group, and raise if their matrices are too many."""
    channels = reduction.slices // max(reduction.groups, 1)
    if reduction.groups > 1 and reduction.slices * channels > _MOST_ENTRIES:
        raise ArgumentError(
            argument("cov") + f" of {channels:,} channels in each of {reduction.groups:,} groups "
            f"has more than {_MOST_ENTRIES:,} numbers; measure fewer groups at a time"
        )
    return channels


def _shared(array: Array | None, name: str, noun: str) -> Array | None:
    """Return a block's weights or labels as a view in which all channels share their elements."""
    if array is None or not array.strides[1]:
        return array
    shared = np.broadcast_to(array[:, :1], array.shape)
    if not np.array_equal(array, shared, equal_nan=True):
        remedy = "give " + argument(name) + " a length of 1 along the axes of the channels"
        if name == "weights":
            remedy += (
                "; "
                + argument("equal_samples")
                + " weighs each channel on its own, so with it use "
                + argument("where")
                + " to leave out whole observations that lack a value"
            )
        raise DataError(
            argument("cov")
            + f" needs one {noun} for each observation, but its channels have different {noun}s; "
            + remedy
        )
    return shared


class Covariance(Plan[TableTally]):
    """Its table is the one that `kernels/cpu/comoments.py` describes."""

    ordered = True
    together = True
    copies = True
    scatters = True

    def __init__(self, reduction: Reduction) -> None:
        from ogive.kernels.covariance import FEW_CHANNELS

        self._reduction, self._channels = reduction, _channels(reduction)
        self.threaded = self._channels > FEW_CHANNELS
        self.footprint = _THREAD_BYTES_PER_PAIR * reduction.slices * self._channels

    def start(self) -> TableTally:
        from ogive.kernels.covariance import merge
        from ogive.kernels.cpu.comoments import table_rows

        channels = self._channels
        return TableTally(table_rows(channels), self._reduction.slices, partial(merge, channels))

    def scan(self, tally: TableTally, block: Block) -> None:
        """The kernels are the CPU's, so a block on a GPU is downloaded a part at a time."""
        from ogive.kernels import covariance
        from ogive.stats.plans.retain import host_observations

        reduction = self._reduction
        for part in host_observations(block):
            if (given := part.values.shape[1]) != self._channels:
                raise DataError(
                    argument("cov") + f" needs all {self._channels:,} channels at once, but this "
                    f"data is read {given:,} at a time; load it into an array first"
                )
            weights = _shared(part.weights, "weights", "weight")
            shared = part.replace(weights=weights, labels=_shared(part.labels, "by", "label"))
            covariance.add(shared, reduction.absolute, not reduction.propagate, tally.table)

    def finish(self, tally: TableTally) -> PlanOutput:
        """It gives no counts, because a slice may have values though no observation is complete."""
        met = MET_NAN * bool(tally.table[NANS].any())
        return PlanOutput(None, {CovarianceStatistic.name: (tally.table, self._channels)}, met)
