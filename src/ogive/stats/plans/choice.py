"""Choosing the plan that finds quantiles. No choice depends on the number of threads."""

from typing import Any

from ogive.core.dtypes import Array
from ogive.inputs.arrays import Arrays
from ogive.inputs.source import Chunking, Source
from ogive.kernels import brackets
from ogive.kernels.coding import key_dtype
from ogive.stats.plan import Plan, PlanChoice, Reduction
from ogive.stats.plans import bracket
from ogive.stats.plans.counted_bracket import CountedBracket
from ogive.stats.plans.gather import Gather
from ogive.stats.plans.histogram_select import HistogramSelect, counting_only
from ogive.stats.plans.networks import Networks
from ogive.stats.plans.rows import Rows

SMALL = 4 << 20
"""Working memory that is not worth saving, however small the data."""
MOST_BRACKETS, MOST_DEVICE_BRACKETS = 5, 8
_SELECT_SAMPLE = 1 << 12
_FEW_RECORDS = 1 << 13
_WORTH_COUNTERS = 1 << 20
"""From this length on, a bracket's counters take less memory than its keys would."""


def quantile_plan(reduction: Reduction, source: Source) -> PlanChoice:
    if reduction.weighted or reduction.groups:
        return _plan_for_records(reduction, source)
    return (_plan_on_device if source.on_device else _plan_on_host)(reduction, source)


def suits_brackets(reduction: Reduction, source: Source) -> bool:
    few = len(reduction.q) <= MOST_BRACKETS and not reduction.groups
    if not (source.in_memory and few):
        return False
    return _counts_brackets(reduction, source) or bracket_bytes(reduction) <= reduction.memory


def _counts_brackets(reduction: Reduction, source: Source) -> bool:
    """Tell whether the keys in brackets are better counted than collected.

    Other statistics rule that out, as they share the pass of the bracket plan or the count plan.
    """
    suits = reduction.dtype.itemsize == 2 and reduction.statistics == {"quantiles"}
    fits = reduction.memory >= CountedBracket.BYTES_PER_SLICE and not source.on_device
    pays = reduction.length >= _WORTH_COUNTERS and len(reduction.q) <= CountedBracket.MOST
    return suits and fits and pays


def bracket_bytes(reduction: Reduction) -> int:
    keys = bracket.collected_share(reduction.q, reduction.length) * reduction.length
    return int(keys + bracket.sample_size(reduction.length)) * key_dtype(reduction.dtype).itemsize


def gathered_bytes(reduction: Reduction, source: Source) -> int:
    """Return what gathering a slice takes: its keys, and a header for each run of them."""
    return (reduction.length + 2 * source.arrays) * key_dtype(reduction.dtype).itemsize


def _plan_on_host(reduction: Reduction, source: Source) -> PlanChoice:
    memory, keys = reduction.memory, reduction.length * key_dtype(reduction.dtype).itemsize
    if isinstance(source, Arrays) and source.one_array:
        copied = source.joins * reduction.length * reduction.dtype.itemsize
        if Networks.suits(reduction, source.across):
            nbytes = Networks.bytes_per_slice(reduction) + copied
            return PlanChoice(lambda part, _: Networks(part), nbytes)
        # Slices that share cache lines are packed together, sixteen or so at a time.
        together = min(reduction.slices, 16) if source.across else 4
        if keys * together <= min(memory, SMALL):
            return PlanChoice(lambda part, _: Rows(part), Rows.bytes_per_slice(reduction) + copied)
    ranks, gathered = 256 * len(reduction.q), gathered_bytes(reduction, source)
    # Keeping all the values saves a pass, which is worth more memory if a pass decodes files.
    all_fit = gathered * reduction.slices <= (memory if source.decodes else min(memory, SMALL))
    if gathered <= min(memory, 1 << 17) or (all_fit and not source.in_memory):
        return PlanChoice(lambda part, _: Gather(part), gathered + ranks)
    if suits_brackets(reduction, source):
        if _counts_brackets(reduction, source):
            return PlanChoice(_counted_bracket, CountedBracket.BYTES_PER_SLICE + ranks)
        return PlanChoice(_bracket, bracket_bytes(reduction) + ranks)
    if source.in_memory:
        bins = HistogramSelect.budgeted_bins(reduction)
        return PlanChoice(_fitted_select, 16 * bins + keys // 50 + ranks)
    return PlanChoice(lambda part, _: HistogramSelect(part), 16 * 1024 + ranks)


def _plan_for_records(reduction: Reduction, source: Source) -> PlanChoice:
    """Choose for data that has weights or labels."""
    from ogive.stats.plans.record_sample import fit
    from ogive.stats.plans.record_select import CountRecords, GatherRecords

    gathered, memory = GatherRecords.bytes_per_slice(reduction), reduction.memory
    short = reduction.length <= 192 + 32 * len(reduction.q) and gathered <= memory
    # Sorting all the records is slower than counting them twice, unless a pass decodes files.
    few = source.decodes or reduction.length * reduction.slices <= _FEW_RECORDS
    if reduction.collects and (short or (few and gathered * reduction.slices <= memory)):
        return PlanChoice(lambda part, _: GatherRecords(part), gathered)

    def counting(part: Reduction, own: Source) -> Plan[Any]:
        return CountRecords(
            part, fit(part, own) if isinstance(own, Arrays) and own.in_memory else None
        )

    return PlanChoice(counting, CountRecords.bytes_per_slice(reduction))


def _plan_on_device(reduction: Reduction, source: Source) -> PlanChoice:
    """Choose for data of which some lies on a GPU. `source.device` is set if all lies on one."""
    from ogive.stats.plans import gpu

    if source.device and gpu.Rows.suits(reduction):
        nbytes = gpu.Rows.bytes_per_slice(reduction, source.arrays > 1)
        return PlanChoice(lambda part, _: gpu.Rows(part), nbytes)
    few = source.device and len(reduction.q) <= MOST_DEVICE_BRACKETS
    if few and (nbytes := gpu.Bracket.bytes_per_slice(reduction)) <= reduction.memory:
        return PlanChoice(lambda part, _: gpu.Bracket(part), nbytes)
    return PlanChoice(lambda part, _: counting_only(part), 16 * 1024 + 256 * len(reduction.q))


def _sample(reduction: Reduction, source: Arrays, count: int) -> list[Array]:
    """Return about `count` random keys of each slice, sorted."""
    block = source.as_block()
    if block is not None and block.mask is None and block.nodata is None:
        return brackets.sample(block, reduction.absolute, count)
    plan = Gather(reduction.replace(memory=1 << 62))
    tally = plan.start()
    for piece in source.sample(count).pieces(Chunking(1 << 30, 1 << 30, False)):
        for block in piece.blocks:
            plan.scan(tally, block)
    return tally.sorted()


def _bracket(reduction: Reduction, source: Arrays) -> Plan[Any]:
    size = bracket.sample_size(reduction.length)
    return bracket.Bracket(reduction, _sample(reduction, source, size))


def _counted_bracket(reduction: Reduction, source: Arrays) -> Plan[Any]:
    size = bracket.sample_size(reduction.length)
    return CountedBracket(reduction, _sample(reduction, source, size))


def _fitted_select(reduction: Reduction, source: Arrays) -> Plan[Any]:
    return HistogramSelect(reduction, _sample(reduction, source, _SELECT_SAMPLE))
