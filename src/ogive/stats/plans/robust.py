"""The plans of the median absolute deviation and the trimmed mean.

Short slices are finished in one pass, while their keys are at hand. For long ones, the usual plans
first find two order statistics. Further passes then select among the deviations from the median, or
sum the values between the two. For data of up to 16 bits, one count of every value is enough.
"""

import math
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
from ogive.kernels.tables import BELOW, COUNT
from ogive.stats.plan import Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.plans import choice
from ogive.stats.plans.bracket import Bracket, Bracketed
from ogive.stats.plans.count import Count, Counted
from ogive.stats.plans.gather import Gather, Gathered
from ogive.stats.plans.histogram_select import HistogramSelect
from ogive.stats.plans.networks import Networks, Sorted
from ogive.stats.plans.retain import host_blocks
from ogive.stats.plans.rows import Answers

Outcome: TypeAlias = PlanOutput | Plan[Any]
_MEDIAN = np.array([0.5])
_WORTH_COUNTING = 1 << 15
"""The least values in a slice that repay reading its table of counts."""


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
    if reduction.dtype.itemsize <= 2:
        table = Count.bytes_per_slice(reduction.dtype)
        if reduction.length >= max(table // 4, _WORTH_COUNTING) and table <= 6 * reduction.memory:
            return PlanChoice(lambda part, _: RobustCount(whole.replace(slices=part.slices)), table)
    usual = (_plan_for_downloads if source.on_device else choice.quantile_plan)(whole, source)

    # A sample that serves two brackets is worth drawing as large as for a longer slice.
    longer = not robust.trims and whole.length >= 1 << 21 and choice.suits_brackets(whole, source)
    sampled_as = whole.length * (4 if longer else 1)

    def make(part: Reduction, cropped: Source) -> Plan[Any]:
        ends = whole.replace(slices=part.slices)
        first = usual.make(ends.replace(length=sampled_as), cropped)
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
    return BracketedDeviations(reduction, ends, found.counts, wide, samples)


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


class BracketedDeviations(Deviations):
    """The bracket plan over deviations, most of which are never computed.

    Deviations grow on both sides of the median. So the sample also shows which keys surely lie
    below the bracket, an inner range, and which surely lie above it, those beyond an outer range.
    """

    def __init__(
        self,
        reduction: _Ends,
        ends: Array,
        counts: Array | None,
        wide: Reduction,
        samples: list[Array],
    ) -> None:
        code, infinity = reduction.code, wide.code.high
        drawn = list(map(partial(kernels.sampled_deviations, code), ends, samples))
        bracket = Bracket(wide, [np.sort(keys[keys <= infinity]) for keys in drawn])
        super().__init__(reduction, ends, counts, bracket)
        self._rings = np.empty((len(ends), 4), np.int64)
        for i, (low, high) in enumerate(bracket.bounds):
            inner, outer = samples[i][drawn[i] < low], samples[i][drawn[i] > high]
            outer = outer if (drawn[i] <= infinity).all() else outer[:0]
            self._rings[i] = (
                outer[outer <= ends[i, 0]].max(initial=code.low),
                inner.min(initial=code.high),
                inner.max(initial=code.low),
                outer[outer >= ends[i, 1]].min(initial=code.high),
            )

    def scan(self, tally: Bracketed, block: Block) -> None:
        tiles = kernels.deviations_in_ring(block, self._reduction.absolute, self._ends, self._rings)
        for tile, inside, left_out in tiles:
            tally.about[tile.first, BELOW] += inside
            tally.counts[COUNT, tile.first] += left_out
            if tile.values.size:
                self._plan.scan(tally, tile)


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


class RobustCount(Count):
    """Finishes from the count of every value."""

    _reduction: _Ends

    def finish(self, tally: Counted) -> PlanOutput:
        code, robust = self._reduction.code, self._reduction.robust
        results = np.full(self._reduction.slices, np.nan)
        for i, counts in enumerate(self.totals(tally)):
            if len(columns := np.flatnonzero(counts)):
                keys, zeros = np.stack([columns + code.low] * 2, 1), np.zeros((len(columns), 1))
                values = finish.answers(code, METHODS["linear"], keys, zeros)[0].view(np.float64)
                results[i] = _of_repeated(robust, values, counts[columns])
        return PlanOutput(tally.counts, {"robust": results})


def _of_repeated(robust: Robust, values: Array, repeats: Array) -> float:
    """Return the statistic of ascending values of up to 16 bits, each of which is repeated."""

    def median(ascending: Array, ends: Array) -> float:
        middle = np.searchsorted(ends, [(ends[-1] - 1) // 2, ends[-1] // 2], "right")
        return float(sum(ascending[middle].tolist()) / 2)

    ends = np.cumsum(repeats)
    if not robust.trims:
        if not math.isfinite(centre := median(values, ends)):
            return math.nan
        order = np.argsort(deviations := np.abs(values - centre))
        return median(deviations[order], np.cumsum(repeats[order]))
    cut = int(robust.proportion * ends[-1])
    kept = np.diff(ends.clip(cut, ends[-1] - cut), prepend=cut)
    terms = (values[kept > 0] * kept[kept > 0]).tolist()
    if not terms or math.isnan(terms[0] + terms[-1]):
        return math.nan
    return math.fsum(terms) / int(kept.sum())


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
