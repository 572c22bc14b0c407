"""Selecting two adjacent ranks among the keys that a bracket has collected.

A few keys are handled in the registers of one program. More take a radix select with one launch per
byte, in which every program first works out the digits so far from the earlier launches' counts. A
"step" is a key's distance from the bracket's low bound.
"""

import torch
import triton
import triton.language as tl

from ogive.core.dtypes import Array
from ogive.kernels import tables
from ogive.kernels.gpu import layout, loading, ordering
from ogive.kernels.gpu.bracketing import ABOUT, BOUNDS, FIELDS, SELECTED, Collected
from ogive.kernels.gpu.launch import Kernel, constant

_BINS, _AT_A_TIME = tl.constexpr(256), tl.constexpr(1024)
_IN_REGISTERS = ordering.MOST_KEYS
_CROWDED = 1 << 16
"""Above this many keys, each program builds a local histogram, to avoid contention on atomics."""


@triton.jit
def _target(
    tally: tl.tensor, ranks: tl.tensor, bracket: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Return a bracket's low bound, its span, the wanted rank clamped to it, and its key count."""
    about, bounds = tally + bracket * FIELDS + ABOUT, tally + bracket * FIELDS + BOUNDS
    low = tl.load(bounds + tables.LOW)
    rank = tl.load(ranks + bracket) - tl.load(about + tables.BELOW) - tl.load(about + tables.ON_LOW)
    size, span = tl.load(about + tables.INSIDE), tl.load(bounds + tables.HIGH) - low
    return low, span, tl.maximum(tl.minimum(rank, size - 1), 0), size


@triton.jit
def _load(at: tl.tensor, there: tl.tensor) -> tl.tensor:
    steps = tl.load(at, there, 0)
    if steps.dtype == tl.int16:
        return steps.to(tl.uint16, bitcast=True).to(tl.uint32)
    else:
        return loading.unsigned(steps)


@Kernel
def _in_registers(
    tally: tl.tensor,
    ranks: tl.tensor,
    steps: tl.tensor,
    room: tl.tensor,
    width: tl.constexpr,
) -> None:
    bracket = tl.program_id(0).to(tl.int64)
    low, span, rank, size = _target(tally, ranks, bracket)
    index = tl.arange(0, width)[None, :]
    there = index < tl.minimum(size, room)
    loaded = _load(steps + bracket * room + index, there)
    key: tl.constexpr = loading.key_type(loaded.dtype.primitive_bitwidth)
    top: tl.constexpr = loading.greatest_key(loaded.dtype.primitive_bitwidth)
    keys = tl.where(there, loaded.to(key, bitcast=True) + low.to(key), top)
    least = tl.zeros([1, 1], key) + low.to(key)
    first, second = ordering.neighbours(keys, rank.to(tl.int32), least, least + span.to(key))
    at = tally + bracket * FIELDS + SELECTED + tl.zeros([1, 1], tl.int32)
    tl.store(at, first)
    tl.store(at + 1, second)


@triton.jit
def _radix_prefix(
    counters: tl.tensor, span: tl.tensor, rank: tl.tensor, size: tl.tensor, done: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Replay `done` rounds of the radix select from their counts.

    Return the known leading bits of the wanted step, the number of bits that remain, its rank among
    the steps with those leading bits, and the number of such steps.
    """
    left = tl.sum((loading.unsigned(span) >> tl.arange(0, 64).to(tl.uint64) != 0).to(tl.int64))
    leading, bins = tl.zeros_like(left), tl.arange(0, _BINS)
    while (done > 0) & (left > 0):
        totals = tl.load(counters + bins)
        passed = tl.cumsum(totals, 0) <= rank
        digit, bits = tl.sum(passed.to(tl.int32)), tl.minimum(left, 8)
        rank -= tl.sum(tl.where(passed, totals, 0))
        size = tl.sum(tl.where(bins == digit, totals, 0))
        leading, left = (leading << bits) + digit, left - bits
        counters, done = counters + _BINS, done - 1
    return leading, left, rank, size


@Kernel
def _radix_round(
    tally: tl.tensor,
    ranks: tl.tensor,
    steps: tl.tensor,
    room: tl.tensor,
    sizes: tl.tensor,
    regions: tl.tensor,
    counters: tl.tensor,
    rounds: tl.tensor,
    done: tl.tensor,
    crowded: tl.tensor,
) -> None:
    """Count the next byte of the steps that share the leading bits found in the rounds `done`."""
    region = tl.program_id(0).to(tl.int64)
    bracket = region // regions
    counters += bracket * rounds * _BINS
    low, span, rank, size = _target(tally, ranks, bracket)
    tl.store(tally + bracket * FIELDS + SELECTED + 1, low + span, region % regions == 0)
    leading, left, _, size = _radix_prefix(counters, span, rank, size, done)
    counters += done * _BINS
    kind: tl.constexpr = tl.uint64 if steps.dtype.element_ty == tl.int64 else tl.uint32
    bits = tl.minimum(left, 8)
    drop, base = (left - bits).to(kind), (leading << bits).to(kind)
    end = tl.where(left > 0, tl.minimum(tl.load(sizes + region), room), 0).to(tl.int32)
    totals, start = tl.zeros([_BINS], tl.int32), 0
    while start < end:
        index = start + tl.arange(0, _AT_A_TIME)
        digits = (_load(steps + region * room + index, index < end) >> drop) - base
        there = (index < end) & (digits < (1 << bits).to(kind))
        if size > crowded:
            totals += tl.histogram(digits.to(tl.int32) & _BINS - 1, _BINS, there)
        else:
            tl.atomic_add(counters + digits.to(tl.int32), 1, there, sem="relaxed")
        start += _AT_A_TIME
    tl.atomic_add(counters + tl.arange(0, _BINS), totals.to(tl.int64), totals > 0, sem="relaxed")


@Kernel
def _conclude(
    tally: tl.tensor,
    ranks: tl.tensor,
    steps: tl.tensor,
    room: tl.tensor,
    sizes: tl.tensor,
    regions: tl.tensor,
    counters: tl.tensor,
    rounds: tl.tensor,
) -> None:
    """Store the selected key, and find its successor as an atomic minimum over all regions."""
    region = tl.program_id(0).to(tl.int64)
    bracket = region // regions
    low, span, rank, size = _target(tally, ranks, bracket)
    step, _, rank, size = _radix_prefix(
        counters + bracket * rounds * _BINS, span, rank, size, rounds
    )
    kind: tl.constexpr = tl.uint64 if steps.dtype.element_ty == tl.int64 else tl.uint32
    following = tl.zeros([_AT_A_TIME], kind) + tl.where(rank + 1 < size, step, span).to(kind)
    end = tl.where(rank + 1 < size, 0, tl.minimum(tl.load(sizes + region), room)).to(tl.int32)
    start = 0
    while start < end:
        index = start + tl.arange(0, _AT_A_TIME)
        loaded = _load(steps + region * room + index, index < end)
        following = tl.where((loaded > step.to(kind)) & (loaded < following), loaded, following)
        start += _AT_A_TIME
    at = tally + bracket * FIELDS + SELECTED
    tl.store(at, low + step, region % regions == 0)
    tl.atomic_min(at + 1, low + tl.min(following).to(tl.int64), sem="relaxed")


def select(collected: Collected, ranks: Array) -> None:
    """Queue the search for each bracket's rank and the rank after it.

    `ranks` count from the start of the whole slice. One outside its bracket is clamped to it.
    """
    tally, steps, sizes, _ = collected
    (rows, regions, room), device = steps.shape, steps.device
    common = tally, constant(ranks, device), steps, room
    if regions == 1 and room <= _IN_REGISTERS // max(steps.itemsize // 4, 1):
        width = max(layout.power_of_two(room), 1024)
        _in_registers(device, rows, *common, warps=ordering.warps_for(width), width=width)
        return
    rounds = steps.itemsize
    counters = torch.zeros((rows, rounds, _BINS.value), dtype=torch.int64, device=device)
    for done in range(rounds):
        _radix_round(
            device, rows * regions, *common, sizes, regions, counters, rounds, done, _CROWDED
        )
    _conclude(device, rows * regions, *common, sizes, regions, counters, rounds)
