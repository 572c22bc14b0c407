"""The plans of the median absolute deviation and the trimmed mean.

Short slices are finished in one pass, while their keys are at hand. For long ones, the usual plans
first find two order statistics. Further passes then select among the deviations from the median, or
sum the values between the two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.inputs.source import Source
from ogive.kernels import finish
from ogive.kernels import robust as kernels
from ogive.kernels.methods import METHODS, Robust
from ogive.kernels.tables import COUNT
from ogive.stats.plan import Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.plans import choice
from ogive.stats.plans.bracket import Bracket
from ogive.stats.plans.gather import Gather, Gathered
from ogive.stats.plans.histogram_select import HistogramSelect
from ogive.stats.plans.networks import Networks, Sorted
from ogive.stats.plans.retain import host_blocks
from ogive.stats.plans.rows import Answers

Outcome: TypeAlias = PlanOutput | Plan[Any]
_MEDIAN = np.array([0.5])


class _Ends(Reduction):
    """Makes a quantile plan return the keys of the two order statistics that `robust` needs."""

    robust: Robust

    def positions(self, counts: Array) -> tuple[Array, Array]:
        n = counts[COUNT]
        ranks = (n - 1) // 2
        if self.robust.trims:
            ranks = np.minimum(ranks, (self.robust.proportion * n).astype(np.int64))
        pairs = np.stack([ranks, n - 1 - ranks], axis=1).clip(0)
        return pairs.repeat(len(self.q), axis=1), np.zeros(0)

    def quantile_output(self, counts: Array, keys: Array, weights: Array) -> PlanOutput:
        return PlanOutput(counts, {"ends": keys[:, [0, -1]].copy()})


def robust_plan(reduction: Reduction, source: Source) -> PlanChoice:
    robust = reduction.robust
    assert robust is not None
    q = np.unique([robust.proportion, 1 - robust.proportion]) if robust.trims else _MEDIAN
    whole = _Ends(**vars(reduction.replace(q=q, method=METHODS["linear"], verify=False)))
    usual = (_plan_for_downloads if source.on_device else choice.quantile_plan)(whole, source)

    def make(part: Reduction, cropped: Source) -> Plan[Any]:
        ends = whole.replace(slices=part.slices)
        first = usual.make(ends, cropped)
        if first.whole:
            return (RobustNetworks if isinstance(first, Networks) else RobustRows)(ends)
        samples = first.samples if isinstance(first, Bracket) else None
        first = RobustGather(ends) if isinstance(first, Gather) else first
        return Steps(part, first, partial(_second_step, ends, samples))

    # The keys of deviations are up to twice as wide as those of the data.
    return PlanChoice(make, 2 * usual.bytes_per_slice + 8)


def _plan_for_downloads(reduction: Reduction, source: Source) -> PlanChoice:
    """Choose for data on a GPU, which `Steps` downloads a block at a time."""
    memory = reduction.memory // 3
    if (gathered := choice.gathered_bytes(reduction, source)) <= min(memory, choice.SMALL):
        return PlanChoice(lambda part, _: Gather(part), 3 * gathered + 256)
    return PlanChoice(lambda part, _: HistogramSelect(part.replace(memory=memory)), 48 * 1024)


def _second_step(reduction: _Ends, samples: list[Array] | None, found: PlanOutput) -> Outcome:
    if (ends := found.tables.get("ends")) is None:
        return found
    if reduction.robust.trims:
        return SumBetween(reduction, ends)
    wide = Reduction(**vars(reduction)).replace(dtype=dtypes.FLOAT64, absolute=False)
    if samples is None:
        return Deviations(reduction, ends, found.counts, HistogramSelect(wide))
    drawn = list(map(partial(kernels.sampled_deviations, reduction.code), ends, samples))
    return Deviations(reduction, ends, found.counts, Bracket(wide, drawn))


@dataclass
class _Checked:
    inner: Any
    checksum: int = 0

    def merge(self, other: Self) -> None:
        self.inner.merge(other.inner)
        self.checksum += other.checksum


class Steps(Plan[_Checked]):
    """Runs a plan to its end, and then what `then` makes of its output, on the host.

    If the data is not in memory, every pass must find the same checksum.
    """

    copies = True

    def __init__(
        self,
        reduction: Reduction,
        plan: Plan[Any],
        then: Callable[[PlanOutput], Outcome] | None,
        checksum: int | None = None,
    ) -> None:
        self._reduction, self._plan, self._then, self._checksum = reduction, plan, then, checksum
        self.ordered, self.gathers, self.footprint = plan.ordered, plan.gathers, plan.footprint

    def start(self) -> _Checked:
        return _Checked(self._plan.start())

    def scan(self, tally: _Checked, block: Block) -> None:
        for part in host_blocks(block):
            self._plan.scan(tally.inner, part)
            if self._reduction.verify:
                tally.checksum += kernels.checksum(part, self._reduction.absolute)

    def finish(self, tally: _Checked) -> Outcome:
        checksum, then = tally.checksum % 2**64, self._then
        if self._checksum not in (None, checksum):
            raise DataError(
                "the data changed between two of the passes that an exact result needs; "
                "measure files while nothing writes to them, and make a stream give the same "
                "values each time or pass its iterator, which is read once"
            )
        outcome = self._plan.finish(tally.inner)
        if then and isinstance(outcome, PlanOutput):
            outcome, then = then(outcome), None
        if isinstance(outcome, PlanOutput):
            return outcome
        return Steps(self._reduction, outcome, then, checksum)


class Deviations(Plan[Any]):
    """Runs a plan for the median over the deviations from the midpoint of each slice's `ends`."""

    def __init__(
        self, reduction: _Ends, ends: Array, counts: Array | None, plan: Plan[Any]
    ) -> None:
        self._reduction, self._ends, self._counts, self._plan = reduction, ends, counts, plan
        self.footprint = plan.footprint

    def start(self) -> Any:
        return self._plan.start()

    def scan(self, tally: Any, block: Block) -> None:
        for tile in kernels.deviations(block, self._reduction.absolute, self._ends):
            self._plan.scan(tally, tile)

    def finish(self, tally: Any) -> Outcome:
        outcome = self._plan.finish(tally)
        if isinstance(outcome, Plan):
            return Deviations(self._reduction, self._ends, self._counts, outcome)
        assert outcome.counts is not None
        medians = outcome.tables["quantiles"][0].view(np.float64)
        # An infinite median leaves no deviation that is a number.
        return PlanOutput(
            self._counts, {"robust": np.where(outcome.counts[COUNT], medians, np.nan)}
        )


@dataclass
class _Sums:
    counts: Array
    sums: Array

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        with np.errstate(invalid="ignore"):  # A slice with an infinite end does not use its sums.
            self.sums += other.sums


class SumBetween(Plan[_Sums]):
    """The trimmed mean, given the keys of the least and greatest value that each slice keeps."""

    ordered = True

    def __init__(self, reduction: _Ends, ends: Array) -> None:
        self._reduction, self._ends = reduction, ends
        self.footprint = 4 * 48 * reduction.slices  # About four tallies wait in the merging tree.

    def start(self) -> _Sums:
        return _Sums(self._reduction.new_counts(), np.zeros((len(self._ends), kernels.SUMS)))

    def scan(self, tally: _Sums, block: Block) -> None:
        kernels.sum_between(block, self._reduction.absolute, self._ends, tally.counts, tally.sums)

    def finish(self, tally: _Sums) -> PlanOutput:
        reduction, n = self._reduction, tally.counts[COUNT]
        means = kernels.means_of_sums(
            reduction.dtype, reduction.code, reduction.robust, self._ends, n, tally.sums
        )
        return PlanOutput(tally.counts, {"robust": means})


class RobustGather(Gather):
    """Finishes from the keys that it has gathered, if memory allows."""

    _reduction: _Ends

    def finish(self, tally: Gathered) -> Outcome:
        reduction, sizes = self._reduction, tally.counts[COUNT]
        if tally.pages.overflowed or kernels.BYTES_PER_KEY * sizes.max() > 2 * reduction.memory:
            return super().finish(tally)
        results = np.zeros(reduction.slices)
        keys, starts = finish.unpack(tally.pages, sizes)
        kernels.of_slices(reduction.code, reduction.robust, keys, starts, results)
        return PlanOutput(tally.counts, {"robust": results})


class RobustRows(Plan[Answers]):
    """Quickselect on each slice, as in the rows plan. The answers are the bits of float64."""

    whole = True

    def __init__(self, reduction: _Ends) -> None:
        self._reduction = reduction
        self.footprint = 32 * reduction.slices + (8 + kernels.BYTES_PER_KEY) * reduction.length

    def start(self) -> Answers:
        return Answers(self._reduction.new_counts(), np.zeros(self._reduction.slices, np.int64))

    def scan(self, tally: Answers, block: Block) -> None:
        reduction, results = self._reduction, tally.answers.view(np.float64)
        kernels.rows(block, reduction.absolute, reduction.robust, tally.counts, results)

    def finish(self, tally: Answers) -> PlanOutput:
        return PlanOutput(tally.counts, {"robust": tally.answers.view(np.float64)})


class RobustNetworks(Plan[Sorted]):
    """Sorting networks, as in the networks plan. The answers are the bits of float64."""

    whole = True

    def __init__(self, reduction: _Ends) -> None:
        self._reduction = reduction
        self.footprint = 8 * reduction.slices

    def start(self) -> Sorted:
        return Sorted(np.zeros(self._reduction.slices, np.int64))

    def scan(self, tally: Sorted, block: Block) -> None:
        reduction, results = self._reduction, tally.answers.view(np.float64)
        tally.met |= kernels.networks(
            block, reduction.absolute, reduction.robust, reduction.propagate, results
        )

    def finish(self, tally: Sorted) -> PlanOutput:
        return PlanOutput(None, {"robust": tally.answers.view(np.float64)}, met=tally.met)
