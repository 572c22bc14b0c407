"""Choosing plans, and how many slices to take at a time. No choice depends on the threads."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ogive.core.dtypes import Array
from ogive.executors.threads import run_pass
from ogive.inputs.arrays import Arrays
from ogive.inputs.source import Chunking, Source
from ogive.kernels.coding import key_dtype
from ogive.stats.plan import Plan, Reduction
from ogive.stats.plans import bracket
from ogive.stats.plans.count import Count
from ogive.stats.plans.gather import Gather, Gathered
from ogive.stats.plans.histogram import Bins
from ogive.stats.plans.histogram_select import HistogramSelect, counting_only
from ogive.stats.plans.moments import Moments
from ogive.stats.plans.networks import Networks
from ogive.stats.plans.rows import Rows

_SMALL = 4 << 20
"""Working memory that is not worth saving, however small the data."""
_MOST_BRACKETS = 5
_MOST_RESIDENT_BRACKETS = 8
_NARROW_SAMPLE = 1 << 12

Maker = Callable[[Reduction, Any], Plan[Any]]


class Strategy(NamedTuple):
    makers: list[Maker]
    """Each makes a plan for a group of slices, from the question and the group's source."""
    group: int
    """The most slices in a group."""


def block_bytes(memory: int) -> int:
    """Return the most bytes in a block: many for a call's sake, few for the cache's."""
    return min(4 << 20, memory >> 4)


def share_of(memory: int, source: Source) -> int:
    """Return the bytes that a table may take: a fraction, as tallies are merged and copied."""
    if source.device:  # There is one tally, and it stays there.
        return memory // 2
    frugal = max(_SMALL, source.nbytes // 24)
    return min(memory // 6, frugal) if source.in_memory else memory // 6


def choose(reduction: Reduction, source: Source) -> Strategy:
    """Return the plans for `reduction`, which covers every slice of the source."""
    if _counts(reduction, source):
        per_slice = Count.bytes_per_slice(reduction.dtype)
        return Strategy([lambda q, _: Count(q)], max(1, reduction.memory // per_slice))
    makers: list[Maker] = []
    per_slice = 0
    if reduction.moments:
        makers.append(lambda q, _: Moments(q))
        per_slice += Moments.BYTES_PER_SLICE
    if reduction.histogram:
        makers.append(lambda q, _: Bins(q))
        per_slice += Bins.BYTES_PER_SLICE
    if len(reduction.q):
        maker, nbytes = (_device_ranking if source.on_device else _ranking)(reduction, source)
        makers.append(maker)
        per_slice += nbytes
    group = reduction.memory // max(per_slice, 1)
    if source.in_memory and not source.on_device:
        if group < reduction.slices:  # Two groups may then be under way at once.
            group = max(reduction.memory // 2, min(reduction.memory, _SMALL)) // per_slice
        # Tallies then stay in the cache, and groups are many enough to share among threads.
        group = min(
            group,
            max(1 << 12, min((1 << 22) // max(reduction.length, 1), _SMALL // 2 // per_slice)),
        )
    return Strategy(makers, max(1, group))


def _counts(reduction: Reduction, source: Source) -> bool:
    if reduction.dtype.itemsize > 2 or not (len(reduction.q) or reduction.histogram):
        return False
    table = Count.bytes_per_slice(reduction.dtype)
    if source.device:
        brackets = len(reduction.q) <= _MOST_RESIDENT_BRACKETS and not reduction.histogram
        return not brackets and 4 * reduction.length >= table <= 6 * reduction.memory
    if not source.in_memory and reduction.slices * table <= min(reduction.memory, 4 * _SMALL):
        return True
    if reduction.dtype.itemsize == 2 and not reduction.histogram and _brackets(reduction, source):
        return False
    return _logged_bytes(reduction, source) >= table and table <= 6 * reduction.memory


def _brackets(reduction: Reduction, source: Source) -> bool:
    few = len(reduction.q) <= _MOST_BRACKETS
    return source.in_memory and few and _bracket_bytes(reduction) <= reduction.memory


def _bracket_bytes(reduction: Reduction) -> int:
    keys = bracket.collected_share(reduction.q, reduction.length) * reduction.length
    return int(keys + bracket.sample_size(reduction.length)) * key_dtype(reduction.dtype).itemsize


def _logged_bytes(reduction: Reduction, source: Source) -> int:
    """Return what gathering a slice takes: its keys, and a header for each run of them."""
    return (reduction.length + 2 * source.arrays) * key_dtype(reduction.dtype).itemsize


def _ranking(reduction: Reduction, source: Source) -> tuple[Maker, int]:
    """Return the plan that finds the quantiles, and the bytes that it takes for each slice."""
    keys = reduction.length * key_dtype(reduction.dtype).itemsize
    if isinstance(source, Arrays) and source.one_array:
        copied = source.joins * reduction.length * reduction.dtype.itemsize
        if Networks.suits(reduction, source.across):
            return (lambda q, _: Networks(q)), Networks.bytes_per_slice(reduction) + copied
        # Slices that share cache lines are packed together, sixteen or so at a time.
        together = min(reduction.slices, 16) if source.across else 4
        if keys * together <= min(reduction.memory, _SMALL):
            return (lambda q, _: Rows(q)), Rows.bytes_per_slice(reduction) + copied
    ranks = 256 * len(reduction.q)
    logged = _logged_bytes(reduction, source)
    everything = reduction.memory if source.decodes else min(reduction.memory, _SMALL)
    short = logged <= min(reduction.memory, 1 << 17)
    if short or (not source.in_memory and logged * reduction.slices <= everything):
        return (lambda q, _: Gather(q)), logged + ranks
    if _brackets(reduction, source):
        return _bracket, _bracket_bytes(reduction) + ranks
    if source.in_memory:
        bins = HistogramSelect.bins(reduction._replace(slices=1), True)
        return _sampled_narrow, 16 * bins + keys // 50 + ranks
    return (lambda q, _: HistogramSelect(q)), 16 * 1024 + ranks


def _device_ranking(reduction: Reduction, source: Source) -> tuple[Maker, int]:
    """Like `_ranking`, for data of which some lies on a GPU."""
    from ogive.kernels.gpu.layout import SHORT
    from ogive.stats.plans import gpu

    if source.device and reduction.length <= SHORT:
        nbytes = gpu.Rows.bytes_per_slice(reduction, source.arrays > 1)
        return (lambda q, _: gpu.Rows(q)), nbytes
    few = source.device and len(reduction.q) <= _MOST_RESIDENT_BRACKETS
    if few and (nbytes := gpu.Bracket.bytes_per_slice(reduction)) <= reduction.memory:
        return (lambda q, _: gpu.Bracket(q)), nbytes
    return (lambda q, _: counting_only(q)), 16 * 1024 + 256 * len(reduction.q)


def _sample(reduction: Reduction, source: Arrays, count: int) -> list[Array]:
    plan, chunking = Gather(reduction._replace(memory=1 << 62)), Chunking(1 << 30, 1 << 30, False)
    tally: Gathered = run_pass([plan], source.sample(count), chunking, 1, lambda _: None)[0]
    return tally.sorted()


def _bracket(reduction: Reduction, source: Arrays) -> Plan[Any]:
    return bracket.Bracket(
        reduction, _sample(reduction, source, bracket.sample_size(reduction.length))
    )


def _sampled_narrow(reduction: Reduction, source: Arrays) -> Plan[Any]:
    return HistogramSelect(reduction, _sample(reduction, source, _NARROW_SAMPLE))
