"""The two passes of histogram select on a GPU. They fill the same tables as the CPU's."""

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from ogive.core.block import Block
from ogive.core.devices import download, upload
from ogive.core.dtypes import Array
from ogive.kernels import tables
from ogive.kernels.coding import coding
from ogive.kernels.gpu import loading, tallies
from ogive.kernels.gpu.launch import Kernel, constant
from ogive.kernels.gpu.layout import opened
from ogive.kernels.pages import Pages, logged

# The fields that follow a slice's counts in its tally.
_CHECKSUM, _LOW, _HIGH, _UNDER, _ON_TIE, _PAST_TIE, _FIELDS = map(tl.constexpr, range(3, 10))
_WINDOW = tl.constexpr(tables.TIE + 1)


@triton.jit
def _window(at: tl.tensor, exist: tl.tensor, view: tl.constexpr) -> tuple[tl.tensor, ...]:
    key: tl.constexpr = loading.key_type(view.pooled.bits)
    return (
        tl.load(at + tables.LOW, exist, 0).to(key)[None],
        tl.load(at + tables.HIGH, exist, 0).to(key)[None],
        tl.load(at + tables.GAP, exist, 0).to(key)[None],
        tl.load(at + tables.BASE, exist, 0).to(key)[None],
        tl.load(at + tables.SHIFT, exist, 0).to(key)[None],
        tl.load(at + tables.TIE, exist, 0).to(key)[None],
    )


@triton.jit
def _bins(keys: tl.tensor, window: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return each key's bin, and its unsigned distance from the first tied key."""
    low, high, gap, base, shift, tie = window
    x = tl.minimum(tl.maximum(keys, low), high)
    x -= tl.minimum(tl.maximum(x, 0 - gap), gap)
    bins = loading.unsigned(x - base) >> loading.unsigned(shift)
    return bins.to(tl.int32), loading.unsigned(keys - tie)


@triton.jit
def _hashed(keys: tl.tensor, counted: tl.tensor) -> tl.tensor:
    x = keys.to(tl.uint32)
    if keys.dtype == tl.int64:
        x += (keys >> 32).to(tl.uint32) * 0x2C1B3C6D
    x = (x ^ (x >> 16)) * 0x45D9F3B
    return tl.sum(tl.where(counted, x ^ (x >> 15), 0).to(tl.int32), 0)


@Kernel
def _count_bins(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    windows: tl.tensor,
    tally: tl.tensor,
    counters: tl.tensor,
    copies: tl.tensor,
    stride: tl.tensor,
    verify: tl.constexpr,
    view: tl.constexpr,
) -> None:
    own, exist, part = loading.place(tl.program_id(0), slices, view)
    window = _window(windows + own * _WINDOW, exist, view)
    counters += ((part % copies * slices + own) * stride)[None]
    none = loading.no_counts(view)
    counts, unmasked, checksum, under, on_tie, past_tie = none, none, none, none, none, none
    least, greatest = loading.no_range(view)
    row, tile = table, part.to(tl.int64)
    while tile < tiles:
        row = loading.row_of(row, tile, view)
        bits, wanted = loading.load_tile(row, tile, own, exist, view)
        keys, counted = loading.keys_of(bits, wanted, view)
        bins, step = _bins(keys, window)
        tl.atomic_add(
            loading.tiled(counters, bins, 1, view), 1, counted & (step > 1), sem="relaxed"
        )
        counts += loading.how_many(counted)
        unmasked += loading.how_many(wanted)
        under += loading.how_many(counted & (keys < window[5]))
        on_tie += loading.how_many(counted & (step == 0))
        past_tie += loading.how_many(counted & (step == 1))
        least, greatest = loading.extended(least, greatest, keys, counted)
        if verify:
            checksum += _hashed(keys, counted)
        tile += parts
    at = tally + own * _FIELDS
    loading.add_counts(at, counts, unmasked, exist)
    loading.add_total(at + _CHECKSUM, checksum, exist)
    loading.add_total(at + _UNDER, under, exist)
    loading.add_total(at + _ON_TIE, on_tie, exist)
    loading.add_total(at + _PAST_TIE, past_tie, exist)
    loading.widen(at + _LOW, least, greatest, exist)


def count_bins(
    block: Block,
    absolute: bool,
    counts: Array,
    windows: Array,
    seen: Array,
    table: Array,
    checksums: Array,
    _: Array,
) -> None:
    """Count a block's keys into bins, like the CPU's `count_bins`.

    The last argument, the range of each bin, is ignored: only plans that sample on the host use it.
    """
    segments, view = opened(block, absolute)
    device, parts, code = segments.device, segments.parts(), coding(block.dtype, absolute)
    tally = tallies.per_slice(segments, 0, code.high, code.low, 0, 0, 0)
    counters, stride = tallies.copies(segments, parts, len(table)), len(table) // len(windows)
    _count_bins(
        device, segments.groups * parts, *segments.walk(parts), constant(windows, device), tally,
        counters, len(counters), stride, verify=len(checksums) > 0, view=view,
    )  # fmt: skip
    table += download(tallies.summed(counters)).view(np.uint32)
    rows = _taken(tally, counts, checksums)
    low, high, under, on_tie, past_tie = rows[:, _LOW.value :].T
    seen[:, tables.LOW] = np.minimum(seen[:, tables.LOW], low)
    seen[:, tables.HIGH] = np.maximum(seen[:, tables.HIGH], high)
    seen[:, tables.UNDER_TIE] += under
    table[stride - tables.SPARE :: stride] += on_tie.astype(np.uint32)
    table[stride - 1 :: stride] += past_tie.astype(np.uint32)


def _taken(tally: Any, counts: Array, checksums: Array) -> Array:
    rows = download(tally)
    tallies.add_counts(counts, rows)
    checksums += rows[: len(checksums), _CHECKSUM.value].astype(np.uint32)
    return rows


@triton.jit
def _field(
    intervals: tl.tensor, which: tl.tensor, field: tl.constexpr, hit: tl.tensor, view: tl.constexpr
) -> tl.tensor:
    return tl.load(loading.tiled(intervals + field, which * tables.INTERVAL, 1, view), hit, 0)


@Kernel
def _refine(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    windows: tl.tensor,
    tally: tl.tensor,
    counters: tl.tensor,
    copies: tl.tensor,
    size: tl.tensor,
    leads: tl.tensor,
    stride: tl.tensor,
    intervals: tl.tensor,
    starts: tl.tensor,
    reach: tl.tensor,
    log: tl.tensor,
    room: tl.tensor,
    verify: tl.constexpr,
    collects: tl.constexpr,
    view: tl.constexpr,
) -> None:
    """The refine pass: count each key of an interval in its finer bin, and collect it if asked to.

    `leads` holds each bin's first interval, or -1 if it has none. A key's interval is found by
    binary search among the `2 * reach` intervals from there. `log` holds a count followed by that
    many (interval, key) pairs, up to `room` of them.
    """
    own, exist, part = loading.place(tl.program_id(0), slices, view)
    window = _window(windows + own * _WINDOW, exist, view)
    stop = tl.load(starts + own + 1, exist, 0).to(tl.int32)[None]
    counters += part % copies * size
    none = loading.no_counts(view)
    counts, unmasked, checksum = none, none, none
    row, tile = table, part.to(tl.int64)
    while tile < tiles:
        row = loading.row_of(row, tile, view)
        bits, wanted = loading.load_tile(row, tile, own, exist, view)
        keys, counted = loading.keys_of(bits, wanted, view)
        counts += loading.how_many(counted)
        unmasked += loading.how_many(wanted)
        if verify:
            checksum += _hashed(keys, counted)
        bins, step = _bins(keys, window)
        lead_at = loading.tiled(leads + (own * stride)[None], bins, 1, view)
        which = tl.load(lead_at, counted & (step > 1), -1)
        hit, leap = which >= 0, reach.to(tl.int32)
        while leap > 0:
            there = hit & (which + leap < stop)
            begins = _field(intervals, which + leap, tables.LOW, there, view)
            which, leap = tl.where(there & (begins <= keys), which + leap, which), leap // 2
        low = _field(intervals, which, tables.LOW, hit, view).to(keys.dtype)
        high = _field(intervals, which, tables.HIGH, hit, view).to(keys.dtype)
        hit &= (keys >= low) & (keys <= high)
        drop = loading.unsigned(_field(intervals, which, tables.DROP, hit, view).to(keys.dtype))
        finer = (loading.unsigned(keys - low) >> drop).to(tl.int32)
        finer += _field(intervals, which, tables.FIRST_BIN, hit, view).to(tl.int32)
        tl.atomic_add(loading.tiled(counters, finer, 1, view), 1, hit, "relaxed")
        if collects:
            hit &= _field(intervals, which, tables.COLLECTS, hit, view) != 0
            entry = tl.atomic_add(loading.tiled(log, which * 0, 1, view), 1, hit, "relaxed")
            tl.store(loading.tiled(log + 1, 2 * entry, 1, view), which, hit & (entry < room))
            tl.store(loading.tiled(log + 2, 2 * entry, 1, view), keys, hit & (entry < room))
        tile += parts
    loading.add_counts(tally + own * _LOW, counts, unmasked, exist)
    loading.add_total(tally + own * _LOW + _CHECKSUM, checksum, exist)


def refine(
    block: Block,
    absolute: bool,
    pages: Pages,
    counts: Array,
    windows: Array,
    flags: Array,
    leads: Array,
    intervals: Array,
    starts: Array,
    found: tuple[Array, ...],
    checksums: Array,
) -> None:
    """Run the refine pass on a block, like the CPU's `refine`.

    Only intervals with at most FEW keys may collect them, which the plan's `collects=False`
    ensures.
    """
    (segments, view), (seen, table, *_) = opened(block, absolute), found
    device, parts, each = segments.device, segments.parts(), intervals.reshape(-1, tables.INTERVAL)
    marked = np.flatnonzero(flags.view(bool))
    firsts = torch.full((len(flags),), -1, dtype=torch.int32, device=device)
    firsts[upload(marked, device)] = upload(leads[marked].astype(np.int32), device)
    crowded = int(np.diff(leads[marked], append=len(each)).max())
    room = tables.FEW * int(each[:, tables.COLLECTS].sum())
    log = torch.zeros(1 + 2 * room, dtype=torch.int64, device=device)
    tally, counters = tallies.per_slice(segments, 0), tallies.copies(segments, parts, len(table))
    _refine(
        device, segments.groups * parts, *segments.walk(parts), constant(windows, device), tally,
        counters, len(counters), len(table), firsts, len(flags) // len(windows),
        constant(intervals, device), constant(starts, device), 1 << (crowded - 1).bit_length() >> 1,
        log, room, verify=len(checksums) > 0, collects=room > 0, view=view,
    )  # fmt: skip
    table += download(tallies.summed(counters)).view(np.uint32)
    _taken(tally, counts, checksums)
    # The range of keys seen in an interval only serves to save passes, so report the whole
    # interval.
    seen.reshape(-1, tables.SEEN)[:, : tables.HIGH + 1] = each[:, : tables.HIGH + 1]
    if room and (entries := download(log))[0]:
        owners, keys = entries[1:].reshape(-1, 2)[: entries[0]].T
        sizes = np.bincount(owners)
        pages.lend([logged(keys[owners.argsort()].astype(pages.last.dtype), sizes)])
