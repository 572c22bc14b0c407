"""Estimating brackets around quantiles from a random sample, entirely on the device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import triton.language as tl

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels.coding import coding
from ogive.kernels.gpu import layout, loading, ordering
from ogive.kernels.gpu.launch import Kernel, constant

_DRAWS = tl.constexpr(128)
"""The number of keys that each program draws."""


@Kernel
def _draw(
    table: tl.tensor,
    segments: tl.tensor,
    length: tl.tensor,
    start: tl.tensor,
    draws: tl.tensor,
    size: tl.tensor,
    sample: tl.tensor,
    counted: tl.tensor,
    view: tl.constexpr,
) -> None:
    """Draw a stratified sample of `draws` keys per slice, into the columns from `start` on."""
    each = tl.cdiv(draws, _DRAWS).to(tl.int32)
    own = tl.program_id(0) // each
    stratum = tl.program_id(0) % each * _DRAWS + tl.arange(0, _DRAWS)
    there = stratum < draws
    jitter = (stratum + 1).to(tl.uint32) * 0x45D9F3B
    jitter = (jitter ^ (jitter >> 16)) * 0x2C1B3C6D
    jitter = ((jitter ^ (jitter >> 15)) * 0x45D9F3B) >> 16
    index = ((stratum.to(tl.int64) << 16) + jitter) * length // (draws << 16)
    fields: tl.constexpr = layout.LEVELS + layout.LEVEL * (view.kept + view.reduced)
    row = table
    if view.many:
        first, left = tl.zeros_like(index), segments
        while left > 1:
            further = first + left // 2
            reached = tl.load(table + further * fields + layout.START) <= index
            first, left = tl.where(reached, further, first), left - left // 2
        row = table + first * fields
    index, slices = (index - tl.load(row + layout.START)).to(tl.int32), own + tl.zeros_like(stratum)
    kind: tl.constexpr = loading.signed(view.stored.bits)
    stored = tl.load(loading.pointers(row, slices, index, layout.VALUES, kind, view), there)
    wanted = there
    if view.masked:
        flags = loading.pointers(row, slices, index, layout.MASK, tl.int8, view)
        wanted &= tl.load(flags, there) != 0
    bits, wanted = loading.settled(row, stored, wanted, view)
    keys, wanted = loading.keys_of(bits, wanted, view)
    tl.store(sample + own * size + start + stratum, keys, there)
    tl.store(counted + own * size + start + stratum, wanted, there)


@Kernel
def _bound(
    sample: tl.tensor,
    counted: tl.tensor,
    rules: tl.tensor,
    sides: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    bounds: tl.tensor,
    size: tl.constexpr,
) -> None:
    at = (tl.program_id(0) // sides * size + tl.arange(0, size))[None, :]
    keys, there = tl.load(sample + at), tl.load(counted + at) != 0
    top: tl.constexpr = loading.greatest_key(keys.dtype.primitive_bitwidth)
    count, rule = loading.per_slice(there.to(tl.int32)), rules + 3 * (tl.program_id(0) % sides)
    n = count.to(tl.float64)
    rank = tl.floor(n * tl.load(rule) + tl.sqrt(n) * tl.load(rule + 1) + tl.load(rule + 2))
    rank = rank.to(tl.int32)
    ends = tl.zeros_like(rank).to(keys.dtype)
    within = (rank >= 0) & (rank < count)
    least, greatest = ends + low.to(keys.dtype), tl.where(within, high, low).to(keys.dtype)
    key = ordering.neighbours(tl.where(there, keys, top), rank, least, greatest)[0]
    key = tl.where(within, key, tl.where(rank < 0, low, high))
    tl.store(bounds + tl.program_id(0) + tl.zeros_like(rank), key)


def bounds_of(blocks: Sequence[Block], absolute: bool, size: int, rules: Array) -> Any:
    """Return bracket bounds, indexed `[slice, side]`, from a sample of `size` keys per slice.

    If `n` sampled keys are valid, a bound is the one at rank `rules[side] @ (n, sqrt(n), 1)`. A
    rank outside the sample gives the lowest or highest possible key.
    """
    opened, code = [layout.opened(x, absolute) for x in blocks], coding(blocks[0].dtype, absolute)
    device, slices = opened[0][0].device, opened[0][0].slices
    wide = torch.int64 if blocks[0].dtype.itemsize == 8 else torch.int32
    sample = torch.empty((slices, size), dtype=wide, device=device)
    counted = torch.empty((slices, size), dtype=torch.uint8, device=device)
    length, before = sum(segments.length for segments, _ in opened), 0
    for segments, view in opened:
        start, before = size * before // length, before + segments.length
        draws = size * before // length - start
        _draw(
            device, slices * -(-draws // _DRAWS.value), segments.table, len(segments.table),
            segments.length, start, draws, size, sample, counted, view=view,
        )  # fmt: skip
    bounds = torch.empty((slices, len(rules)), dtype=torch.int64, device=device)
    _bound(
        device, slices * len(rules), sample, counted, constant(rules.astype(np.float64), device),
        len(rules), code.low, code.high, bounds, warps=ordering.warps_for(size), size=size,
    )  # fmt: skip
    return bounds
