"""Loading a block's values as records, each of a key, a slice's number and a weight.

Kernels for weighted or grouped data read through `fetch_records`. It calls one small kernel for the
values, one for the labels and one for the weights, so a kernel that uses it is compiled only once
for each width of key, whatever those three dtypes are. `kernels/records.py` makes the arguments.

A block's values are numbered slice by slice, so `place = k * slice_length + index`.
"""

import math
from typing import NamedTuple

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arguments import OtherKernel, call_kernel
from ogive.kernels.compiler.arrays import compress, load, load_some, prefetch, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import AnyValues, Counters, Floats, IntTable, Keys, Values
from ogive.kernels.cpu.loading import (
    AHEAD,
    TILE,
    AnyView,
    View,
    is_float,
    is_signed,
    item_size,
    key_lanes,
    keys_of,
    largest,
    load_filtered,
    slice_length,
)
from ogive.kernels.tables import MASKED, NANS

SKIPPED = 0xFFFFFFFF
"""The slice of a value whose label is outside the range of groups."""
_ZERO, _BAD = 1, 2
"""Flags for what `load_weights` met."""


class Tile(NamedTuple):
    """The records that were last fetched. Each array has room for two vectors beyond TILE."""

    keys: Keys
    slices: Counters
    weights: Floats
    passed: Counters
    """Scratch space: whether each value passes `where` and `nodata`."""
    bad: Counters
    """Its one element is set if a weight was negative or not finite."""


class Grouping(NamedTuple):
    """A value belongs to slice `(label - low) * step + first + k`, for `length` labels."""

    first: int
    low: int
    length: int
    step: int


class RecordView(NamedTuple):
    """A block whose labels and weights are contiguous or constant along the last axis."""

    source: AnyView
    """The values. Its loader is `load_values`."""
    lowest: int
    highest: int
    """A key outside these limits stands for NaN."""
    grouped: bool
    grouping: Grouping
    labels: AnyValues
    load_slices: OtherKernel
    weighted: bool
    weights: AnyValues
    load_weights: OtherKernel
    compact: OtherKernel


@inline
def _position(values: Values, place: int) -> tuple[int, int, int]:
    outer, _, inner = values.shape
    row = place // inner
    return row % outer, row // outer, place - row * inner


@inline
def _address(values: Values, o: int, k: int, i: int) -> int:
    return int(o * values.strides[0] + k * values.strides[1] + i * values.strides[2])


@inline
def _next_run(values: Values, o: int, k: int) -> tuple[int, int, int]:
    return (0, k + 1, 0) if o + 1 == values.shape[0] else (o + 1, k, 0)


@inline
def _whole_vectors(values: Values, run: int) -> int:
    """Return how many values of a run can be read as whole, contiguous vectors."""
    return run & -LANES if values.strides[2] else 0


@inline
def _load_rest(values: Values, at: int, j: int, run: int) -> Vec:
    """Load from index `j` of a run that may end early, or that may repeat a single value."""
    if values.strides[2]:
        return load_some(values, at + j * item_size(values), LANES, run - j)
    one = load(values, at, 1)
    return v.splat(v.lane(one, 0), one, LANES)


@Kernel
def load_values(view: View, place: int, count: int, keys: Keys, passed: Counters) -> int:
    """Write the keys of `count` values, and fill `passed` if the view is filtered.

    Return whether any of them may have to be left out.
    """
    values, size = view.values, item_size(view.values)
    o, k, i = _position(values, place)
    end, sizes, failed = 0, key_lanes(values), 0
    while end < count:
        run, at = min(count - end, values.shape[2] - i), _address(values, o, k, i)
        whole = 0 if view.filtered else run & -LANES
        for j in range(0, whole, LANES):
            prefetch(values, at + j * size + AHEAD)
            own, own_sizes = keys_of(view, load(values, at + j * size, LANES))
            store(keys, end + j, own)
            sizes |= own_sizes + ((1 << v.width(sizes) - 1) - 1 - largest(values))  # NaN overflows.
        mask_at = _address(view.mask, o, k, i)
        for j in range(whole, run, LANES):
            prefetch(values, at + j * size + AHEAD)
            raw, wanted = load_filtered(view, at + j * size, mask_at + j, run - j)
            own, own_sizes = keys_of(view, raw)
            store(keys, end + j, own)
            lanes = v.splat(0, passed, LANES)
            store(passed, end + j, v.convert(v.from_bitmask(wanted, lanes), lanes))
            sizes |= own_sizes + ((1 << v.width(sizes) - 1) - 1 - largest(values))
            failed |= wanted ^ (1 << min(run - j, LANES)) - 1
        end += run
        o, k, i = _next_run(values, o, k)
    return failed | (v.bitmask(sizes < 0) if is_float(values) else 0)


@inline
def _slices(labels: Values, raw: Vec, grouping: Grouping, k: int) -> Vec:
    if item_size(labels) < 4:
        raw = v.convert(raw if is_signed(labels) else v.as_unsigned(raw), np.int32)
    group = v.as_unsigned(raw - grouping.low)
    own = v.convert(group, np.uint32) * grouping.step + (grouping.first + k)
    return v.where(group < grouping.length, own, SKIPPED)


@Kernel
def load_slices(labels: Values, grouping: Grouping, place: int, count: int, out: Counters) -> int:
    """Write the slices of `count` values, and return whether any may be SKIPPED."""
    o, k, i = _position(labels, place)
    end, size, greatest = 0, item_size(labels), v.splat(0, out, LANES)
    while end < count:
        run, at = min(count - end, labels.shape[2] - i), _address(labels, o, k, i)
        whole = _whole_vectors(labels, run)
        for j in range(0, whole, LANES):
            prefetch(labels, at + j * size + AHEAD)
            own = _slices(labels, load(labels, at + j * size, LANES), grouping, k)
            store(out, end + j, own)
            greatest = v.maximum(greatest, own)
        for j in range(whole, run, LANES):
            own = _slices(labels, _load_rest(labels, at, j, run), grouping, k)
            store(out, end + j, own)
            greatest = v.maximum(greatest, v.where(v.iota(own) < min(run - j, LANES), own, 0))
        end += run
        o, k, i = _next_run(labels, o, k)
    return int(v.bitmask(greatest == SKIPPED))


@Kernel
def load_weights(weights: Values, place: int, count: int, out: Floats) -> int:
    """Write `count` weights as float64, and return flags for any that are zero or bad."""
    o, k, i = _position(weights, place)
    # The bits of zero turn negative if one is subtracted, and those of infinity and NaN overflow if
    # `headroom` is added.
    end, size, odd, zeros = 0, item_size(weights), key_lanes(weights), key_lanes(weights)
    headroom = (1 << v.width(odd) - 1) - largest(weights)
    while end < count:
        run, at = min(count - end, weights.shape[2] - i), _address(weights, o, k, i)
        whole = _whole_vectors(weights, run)
        for j in range(0, whole, LANES):
            prefetch(weights, at + j * size + AHEAD)
            raw = load(weights, at + j * size, LANES)
            store(out, end + j, v.convert(v.as_float(raw), np.float64))
            odd, zeros = odd | raw | (raw + headroom), zeros | (raw - 1)
        for j in range(whole, run, LANES):
            raw = _load_rest(weights, at, j, run)
            store(out, end + j, v.convert(v.as_float(raw), np.float64))
            odd |= raw | (raw + headroom)
            zeros |= v.where(v.iota(raw) < run - j, raw - 1, 0)
        end += run
        o, k, i = _next_run(weights, o, k)
    if not v.bitmask(odd < 0):
        return _ZERO if v.bitmask(zeros < 0) else 0
    store(out, count, v.splat(0.0, out, LANES))  # The odd weight may be only a negative zero.
    good = (1 << LANES) - 1
    for j in range(0, count, LANES):
        x = load(out, j, LANES)
        good &= v.bitmask((x >= 0.0) & (x < math.inf))
    return _ZERO if good == (1 << LANES) - 1 else _BAD


@Kernel
def compact(
    keys: Keys,
    slices: Counters,
    weights: Floats,
    passed: Counters,
    count: int,
    filtered: bool,
    weighted: bool,
    lowest: int,
    highest: int,
    only: int,
    counts: IntTable,
) -> int:
    """Drop and count the records that are left out, and return how many remain.

    `only` is the slice of all the records, or -1 if they may have several.
    """
    store(slices, count, v.splat(SKIPPED, slices, LANES))
    end, nans, masked = 0, 0, 0
    for i in range(0, count, LANES):
        x, own = load(keys, i, LANES), load(slices, i, LANES)
        inside = wanted = v.bitmask(own != SKIPPED)
        if filtered:
            wanted &= v.bitmask(load(passed, i, LANES) != 0)
        if weighted:
            wanted &= v.bitmask(load(weights, i, LANES) != 0.0)
        counted = wanted & v.bitmask((x >= lowest) & (x <= highest))
        if only >= 0:
            nans, masked = nans + v.popcount(wanted ^ counted), masked + v.popcount(inside ^ wanted)
        else:
            left_out = inside ^ counted
            while left_out:
                j = v.first_bit(left_out)
                counts[NANS if wanted >> j & 1 else MASKED, slices[i + j]] += 1
                left_out &= left_out - 1
        if weighted:
            compress(weights, end, v.as_signed(load(weights, i, LANES)), counted)
        if only < 0:
            compress(slices, end, own, counted)
        end = compress(keys, end, x, counted)
    if only >= 0:
        counts[NANS, only] += nans
        counts[MASKED, only] += masked
    return end


@inline
def record_count(view: RecordView) -> int:
    """Return the number of values in the view, which is where its places end."""
    return int(slice_length(view.source) * view.source.values.shape[1])


@inline
def tile_length(view: RecordView, place: int) -> int:
    """Return how many values to fetch from `place` on. Only short slices share a tile."""
    length = slice_length(view.source)
    return min(TILE, length - place % length if length >= TILE // 8 else record_count(view) - place)


@inline
def fetch_keys(view: RecordView, place: int, count: int, tile: Tile) -> int:
    """Write only the keys of `count` values to the tile, including those that do not count."""
    source = view.source
    return int(call_kernel(source.loader, 1, source[:-1], place, count, tile.keys, tile.passed)[0])


@inline
def _number_slices(first: int, length: int, place: int, count: int, slices: Counters) -> None:
    """Write the slices of values that have no labels."""
    k = place // length
    start, stop = 0, (k + 1) * length - place
    while start < count:
        for i in range(start, min(stop, count), LANES):
            store(slices, i, v.splat(first + k, slices, LANES))
        start, stop, k = stop, stop + length, k + 1


@inline
def fetch_records(
    view: RecordView, place: int, count: int, tile: Tile, counts: IntTable
) -> tuple[int, int]:
    """Load the records of up to TILE values from `place` on into the tile, in order.

    Return their number, and the one slice to which they all belong or else -1. The tile's `slices`
    are filled in either case, and its `weights` if the view is weighted. What is left out is added
    to the rows NANS and MASKED of `counts`. The row COUNT is left to the caller.
    """
    keys, slices, weights, passed, bad = tile
    sparse, only, length = fetch_keys(view, place, count, tile), -1, slice_length(view.source)
    if view.grouped:
        grouping = view.grouping
        sparse |= call_kernel(view.load_slices, 1, view.labels, grouping, place, count, slices)[0]
    else:
        _number_slices(view.grouping.first, length, place, count, slices)
        if slices[0] == slices[count - 1]:
            only = slices[0]
    if view.weighted:
        met = call_kernel(view.load_weights, 1, view.weights, place, count, weights)[0]
        if met == _BAD:
            bad[0] = 1
            return 0, -1
        sparse |= met
    if sparse:
        count = call_kernel(
            view.compact, 1, keys, slices, weights, passed, count,
            view.source.filtered, view.weighted, view.lowest, view.highest, only, counts,
        )[0]  # fmt: skip
    return count, only
