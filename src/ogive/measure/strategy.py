"""Choosing plans, and how many slices to take at a time. No choice depends on the threads."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ogive.core.dtypes import Array
from ogive.kernels.coding import key_dtype
from ogive.runners.arrays import Arrays
from ogive.runners.source import Cutting, Source
from ogive.runners.threads import run_pass
from ogive.stats import bracket
from ogive.stats.count import Count
from ogive.stats.gather import Gather, Gathered
from ogive.stats.histogram import Bins
from ogive.stats.moments import Moments
from ogive.stats.narrow import Narrow, counting_only
from ogive.stats.networks import Networks
from ogive.stats.plan import Plan, Question
from ogive.stats.rows import Rows

_SMALL = 4 << 20
"""Working memory that is not worth saving, however small the data."""
_MOST_BRACKETS = 5
_MOST_RESIDENT_BRACKETS = 8
_NARROW_SAMPLE = 1 << 12

Maker = Callable[[Question, Any], Plan[Any]]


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


def choose(question: Question, source: Source) -> Strategy:
    """Return the plans for `question`, which covers every slice of the source."""
    if _counts(question, source):
        per_slice = Count.bytes_per_slice(question.dtype)
        return Strategy([lambda q, _: Count(q)], max(1, question.memory // per_slice))
    makers: list[Maker] = []
    per_slice = 0
    if question.moments:
        makers.append(lambda q, _: Moments(q))
        per_slice += Moments.BYTES_PER_SLICE
    if question.histogram:
        makers.append(lambda q, _: Bins(q))
        per_slice += Bins.BYTES_PER_SLICE
    if len(question.q):
        maker, nbytes = (_resident_ranking if source.resident else _ranking)(question, source)
        makers.append(maker)
        per_slice += nbytes
    group = question.memory // max(per_slice, 1)
    if source.in_memory and not source.resident:
        if group < question.slices:  # Two groups may then be under way at once.
            group = max(question.memory // 2, min(question.memory, _SMALL)) // per_slice
        # Tallies then stay in the cache, and groups are many enough to share among threads.
        group = min(
            group, max(1 << 12, min((1 << 22) // max(question.length, 1), _SMALL // 2 // per_slice))
        )
    return Strategy(makers, max(1, group))


def _counts(question: Question, source: Source) -> bool:
    if question.dtype.itemsize > 2 or not (len(question.q) or question.histogram):
        return False
    table = Count.bytes_per_slice(question.dtype)
    if source.device:
        brackets = len(question.q) <= _MOST_RESIDENT_BRACKETS and not question.histogram
        return not brackets and 4 * question.length >= table <= 6 * question.memory
    if not source.in_memory and question.slices * table <= min(question.memory, 4 * _SMALL):
        return True
    if question.dtype.itemsize == 2 and not question.histogram and _brackets(question, source):
        return False
    return _logged_bytes(question, source) >= table and table <= 6 * question.memory


def _brackets(question: Question, source: Source) -> bool:
    few = len(question.q) <= _MOST_BRACKETS
    return source.in_memory and few and _bracket_bytes(question) <= question.memory


def _bracket_bytes(question: Question) -> int:
    keys = bracket.collected_share(question.q, question.length) * question.length
    return int(keys + bracket.sample_size(question.length)) * key_dtype(question.dtype).itemsize


def _logged_bytes(question: Question, source: Source) -> int:
    """Return what gathering a slice takes: its keys, and a header for each run of them."""
    return (question.length + 2 * source.arrays) * key_dtype(question.dtype).itemsize


def _ranking(question: Question, source: Source) -> tuple[Maker, int]:
    """Return the plan that finds the quantiles, and the bytes that it takes for each slice."""
    keys = question.length * key_dtype(question.dtype).itemsize
    if isinstance(source, Arrays) and source.one_array:
        copied = source.joins * question.length * question.dtype.itemsize
        if Networks.suits(question, source.across):
            return (lambda q, _: Networks(q)), Networks.bytes_per_slice(question) + copied
        # Slices that share cache lines are packed together, sixteen or so at a time.
        together = min(question.slices, 16) if source.across else 4
        if keys * together <= min(question.memory, _SMALL):
            return (lambda q, _: Rows(q)), Rows.bytes_per_slice(question) + copied
    ranks = 256 * len(question.q)
    logged = _logged_bytes(question, source)
    everything = question.memory if source.decodes else min(question.memory, _SMALL)
    short = logged <= min(question.memory, 1 << 17)
    if short or (not source.in_memory and logged * question.slices <= everything):
        return (lambda q, _: Gather(q)), logged + ranks
    if _brackets(question, source):
        return _bracket, _bracket_bytes(question) + ranks
    if source.in_memory:
        bins = Narrow.bins(question._replace(slices=1), True)
        return _sampled_narrow, 16 * bins + keys // 50 + ranks
    return (lambda q, _: Narrow(q)), 16 * 1024 + ranks


def _resident_ranking(question: Question, source: Source) -> tuple[Maker, int]:
    """Like `_ranking`, for data of which some lies on a GPU."""
    from ogive.kernels.gpu.layout import SHORT
    from ogive.stats import resident

    if source.device and question.length <= SHORT:
        nbytes = resident.Rows.bytes_per_slice(question, source.arrays > 1)
        return (lambda q, _: resident.Rows(q)), nbytes
    few = source.device and len(question.q) <= _MOST_RESIDENT_BRACKETS
    if few and (nbytes := resident.Bracket.bytes_per_slice(question)) <= question.memory:
        return (lambda q, _: resident.Bracket(q)), nbytes
    return (lambda q, _: counting_only(q)), 16 * 1024 + 256 * len(question.q)


def _sample(question: Question, source: Arrays, count: int) -> list[Array]:
    plan, cutting = Gather(question._replace(memory=1 << 62)), Cutting(1 << 30, 1 << 30, False)
    tally: Gathered = run_pass([plan], source.sample(count), cutting, 1, lambda _: None)[0]
    return tally.sorted()


def _bracket(question: Question, source: Arrays) -> Plan[Any]:
    return bracket.Bracket(
        question, _sample(question, source, bracket.sample_size(question.length))
    )


def _sampled_narrow(question: Question, source: Arrays) -> Plan[Any]:
    return Narrow(question, _sample(question, source, _NARROW_SAMPLE))
