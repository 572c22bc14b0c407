"""Choosing the plans for a call, and how many slices to take at a time.

Each statistic chooses its own plan, except that for data of up to 16 bits one count of every value
can serve several of them. No choice depends on the number of threads.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from ogive.inputs.source import Source
from ogive.stats.accumulators.base import Accumulator, Retention
from ogive.stats.plan import Plan, PlanChoice, Reduction
from ogive.stats.plans import choice
from ogive.stats.plans.choice import SMALL
from ogive.stats.plans.count import Count
from ogive.stats.request import Request
from ogive.stats.statistics import requested, statistics_of
from ogive.stats.statistics.base import Statistic

_FEW_GROUPS = 32


class Strategy(NamedTuple):
    reduction: Reduction
    """What is asked of all the slices."""
    makers: list[Callable[[Reduction, Any], Plan[Any]]]
    slices_at_once: int
    together: bool = False
    """Whether a plan needs every slice in each block. The source must then be `rejoined`."""

    def plans_for(self, slices: int, source: Source) -> list[Plan[Any]]:
        """Return the plans of the first pass over a range of so many slices."""
        whole = self.reduction
        reduction = whole if slices == whole.slices else whole.replace(slices=slices)
        return [make(reduction, source) for make in self.makers]


def check(shape: tuple[int, ...], request: Request) -> None:
    """Raise if a statistic cannot be computed for kept axes of this shape."""
    for each in statistics_of(requested(request)):
        each.check(shape, request)


def compares_slices(request: Request) -> bool:
    return bool(_comparing(requested(request)))


@cache
def _comparing(names: frozenset[str]) -> tuple[Statistic, ...]:
    """Return the statistics that compare slices."""
    return tuple(each for each in statistics_of(names) if each.together)


def reduction_of(source: Source, request: Request) -> Reduction:
    """Return what is asked of a source that has at least one slice."""
    groups = len(source.groups or ())
    slices = math.prod(source.shape) * max(groups, 1)
    return Reduction(
        statistics=requested(request),
        dtype=source.dtype,
        absolute=request.absolute,
        slices=slices,
        length=source.size // slices,
        q=request.ascending,
        method=request.method,
        edges=request.edges,
        weighted=source.weighted or source.equal_samples,
        groups=groups,
        robust=request.robust,
        propagate=request.nan_policy == "propagate",
        memory=_table_bytes(request.memory, source),
        verify=not source.in_memory,
    )


def _table_bytes(memory: int, source: Source) -> int:
    """Return the part of `memory` for one table. Tallies are merged and copied, so it is small."""
    if source.device:  # A GPU has one tally, which stays there.
        return memory // 2
    if not source.in_memory:
        return memory // 6
    if source.grouped:  # Each range of groups costs a scan of all the data, so they get more.
        frugal = max(SMALL, (source.nbytes + 4 * source.size) // 8, source.arrays << 16)
        return min(memory // 6, frugal)
    return table_bytes(memory, source.nbytes)


def table_bytes(memory: int, nbytes: int) -> int:
    """Return the same for `nbytes` of arrays on the host, which have no labels."""
    return min(memory // 6, max(SMALL, nbytes // 24))


def _wanted(names: frozenset[str], counted: bool) -> tuple[Statistic, ...]:
    """Return the statistics that need a plan of their own."""
    return statistics_of(names - Count.SERVES if counted else names)


def strategies(reduction: Reduction, source: Source) -> list[Strategy]:
    """Return how to compute a reduction from a source that can be read again."""
    found = _strategies(reduction, source)
    if source.equal_samples:
        from ogive.stats.plans.equal_samples import with_equal_samples

        found = [with_equal_samples(strategy, source) for strategy in found]
    if source.grouped:
        return [each for strategy in found for each in by_group(strategy, source)]
    return found


def for_labels(source: Source, request: Request, slices: int) -> Strategy:
    """Return the strategy that finds the labels, whose groups will each have so many slices."""
    from ogive.stats.plans.grouped import FindLabels

    reduction = reduction_of(source, request)
    return Strategy(reduction, [lambda *_: FindLabels(slices)], reduction.slices)


def by_group(strategy: Strategy, source: Source) -> Iterator[Strategy]:
    """Turn a strategy for the slices of all groups into strategies for the source's own slices.

    Taking a range of those reads only its own values, so groups are divided as a last resort.
    """
    from ogive.stats.plans.grouped import Grouped

    whole, groups = strategy.reduction, source.groups
    slices = whole.slices // len(groups)
    fitting = max(1, strategy.slices_at_once // (slices if strategy.together else 1))
    ranges = -(-len(groups) // fitting)

    def make(maker: Any, wanted: range, part: Reduction, cropped: Source) -> Plan[Any]:
        inner = maker(part.replace(slices=part.slices * len(wanted), groups=len(wanted)), cropped)
        return Grouped(inner, groups, wanted, part.slices, whole.verify)

    for number in range(ranges):
        wanted = range(len(groups) * number // ranges, len(groups) * (number + 1) // ranges)
        makers: list[Any] = [partial(make, maker, wanted) for maker in strategy.makers]
        at_once = slices if strategy.together else max(1, strategy.slices_at_once // len(wanted))
        yield Strategy(whole.replace(slices=slices), makers, at_once, strategy.together)


def _strategies(reduction: Reduction, source: Source) -> list[Strategy]:
    """Return the strategies, as if each group's slices were the source's own.

    Statistics that compare slices get a pass of their own, unless sharing the first pass of the
    others saves reading files or a stream again, and those too can take all slices at once.
    """
    if not (together := _comparing(reduction.statistics)):
        return _apart(reduction, source)
    names = reduction.statistics - {each.name for each in together}
    others = choose(reduction.replace(statistics=names), source)
    choices = [each.plan(reduction, source) for each in together]
    makers, at_once = [each.make for each in choices], reduction.slices
    if reduction.groups:
        at_once = reduction.memory // sum(each.bytes_per_slice for each in choices)
    if source.in_memory or min(at_once, others.slices_at_once) < reduction.slices:
        return [others, Strategy(reduction, makers, at_once, True)]
    return [Strategy(reduction, others.makers + makers, reduction.slices, True)]


def _apart(reduction: Reduction, source: Source) -> list[Strategy]:
    """Return one strategy, or two if quantiles must take groups in memory a range at a time.

    Each range is a scan of all the data, which the other statistics then need not join.
    """
    shared, own = choose(reduction, source), frozenset({"quantiles"})
    if not (
        source.in_memory and shared.slices_at_once < reduction.groups and own < reduction.statistics
    ):
        return [shared]
    parts = reduction.statistics - own, own
    return [choose(reduction.replace(statistics=names), source) for names in parts]


def choose(reduction: Reduction, source: Source) -> Strategy:
    """Return the strategy for statistics that take each slice on its own."""
    counted = _can_count(reduction) and _is_worth_counting(reduction, source)
    choices = [each.plan(reduction, source) for each in _wanted(reduction.statistics, counted)]
    if counted:
        choices.append(PlanChoice(lambda x, _: Count(x), Count.bytes_per_slice(reduction.dtype)))
    per_slice, memory = sum([x.bytes_per_slice for x in choices]) or 1, reduction.memory
    slices = memory // per_slice
    if source.in_memory and not (source.on_device or counted):
        if slices < reduction.slices and not reduction.groups:
            # Two ranges of slices may then be under way at once.
            slices = max(memory // 2, min(memory, SMALL)) // per_slice
        # Tallies then stay in the cache, and there are enough ranges to share among threads.
        cached = min((1 << 22) // max(reduction.length, 1), SMALL // 2 // per_slice)
        slices = min(slices, max(1 << 12, cached, reduction.groups))
    return Strategy(reduction, [x.make for x in choices], max(1, slices))


def accumulators(reduction: Reduction, retention: Retention) -> tuple[Accumulator, ...]:
    """Return the empty accumulators for data that is seen once."""
    from ogive.stats.accumulators.counters import CountersAccumulator
    from ogive.stats.plans.coded import Exact

    counted = _can_count(reduction)
    wanted = _wanted(reduction.statistics | {"moments"}, counted)  # The moments count the values.
    own = [each.accumulator(reduction, retention) for each in wanted]
    return (*own, CountersAccumulator(Exact(reduction), retention)) if counted else tuple(own)


def _can_count(reduction: Reduction) -> bool:
    """Counting pays only for quantiles or a histogram. For moments alone, summing is faster."""
    narrow = reduction.dtype.itemsize <= 2 and not reduction.weighted
    return narrow and bool(reduction.statistics & Count.SERVES - {"moments"})


def _is_worth_counting(reduction: Reduction, source: Source) -> bool:
    table, memory = Count.bytes_per_slice(reduction.dtype), reduction.memory
    histogram = "histogram" in reduction.statistics
    if reduction.groups > _FEW_GROUPS and not histogram:  # Counting would sort blocks by group.
        return False
    if source.device:
        brackets = len(reduction.q) <= choice.MOST_DEVICE_BRACKETS and not histogram
        return not brackets and 4 * reduction.length >= table <= 6 * memory
    if not source.in_memory and reduction.slices * table <= min(memory, 4 * SMALL):
        return True
    wide = reduction.dtype.itemsize == 2
    if wide and not histogram and choice.suits_brackets(reduction, source):
        return False
    return choice.gathered_bytes(reduction, source) >= table and table <= 6 * memory
