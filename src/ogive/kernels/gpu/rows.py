"""Quantiles of slices that fit in a program's registers, in one pass and without leaving the GPU.

Slices are sorted if they are short or if many quantiles are wanted. Otherwise each rank is found by
bisecting the range of keys. The ranks come from a table that the CPU's rule fills for every
possible count.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
import triton.language as tl

from ogive.core.block import Block
from ogive.core.devices import upload
from ogive.core.dtypes import Array
from ogive.kernels import finish, tables
from ogive.kernels.gpu import answers, loading, ordering
from ogive.kernels.gpu.launch import Kernel, stream_key
from ogive.kernels.gpu.layout import SHORT, opened, power_of_two
from ogive.kernels.methods import Method

_LONGEST_SORTED = 1 << 12
_MOST_CACHED = 1 << 16


@Kernel
def _settle(
    table: tl.tensor,
    slices: tl.tensor,
    positions: tl.tensor,
    levels: tl.tensor,
    propagate: tl.tensor,
    out: tl.tensor,
    met: tl.tensor,
    picks: tl.constexpr,
    sorts: tl.constexpr,
    view: tl.constexpr,
) -> None:
    """Compute the quantiles of each slice.

    `positions[count, level]` holds a rank and the bits of a weight. `sorts` is the number of levels
    to pick at a time from the sorted keys, or 0 to bisect instead.
    """
    own, exist, tile = loading.place(tl.program_id(0), slices, view)
    bits, wanted = loading.load_in_order(table, tile, own, exist, view)
    bits, wanted = tl.reshape(bits, bits.shape[1:]), tl.reshape(wanted, wanted.shape[1:])
    keys, counted = loading.keys_of(bits, wanted, view)
    top: tl.constexpr = loading.greatest_key(view.pooled.bits)
    count = loading.per_slice(counted.to(tl.int32))
    nans = loading.per_slice(wanted.to(tl.int32)) > count
    void = (count == 0) | (nans & (propagate != 0))
    flags = tl.max(nans * tables.MET_NAN) | tl.max((exist & (count == 0)) * tables.MET_EMPTY)
    tl.atomic_or(met, flags, flags != 0, sem="relaxed")
    positions += count * levels * 2
    if sorts:
        keys, done = ordering.ascending(tl.where(counted, keys, top)), 0
        while done < levels:
            level = done + tl.arange(0, sorts)[None, :]
            rank = tl.load(positions + 2 * level, level < levels, 0).to(tl.int32)
            weight = tl.load(positions + 2 * level + 1, level < levels, 0)
            low = ordering.at_ranks(keys, rank)
            high = low if picks else ordering.at_ranks(keys, rank + (weight != 0))
            value = answers.answer(
                low, high, weight.to(tl.float64, bitcast=True), void, picks, view
            )
            tl.store(out + level * slices + own, value, exist & (level < levels))
            done += sorts
    else:
        greatest = tl.max(tl.where(counted, keys, -top - 1), 1, keep_dims=True)
        keys, level = tl.where(counted, keys, top), 0
        least = tl.min(keys, 1, keep_dims=True)
        while level < levels:
            rank = tl.load(positions + 2 * level).to(tl.int32)
            weight = tl.load(positions + 2 * level + 1).to(tl.float64, bitcast=True)
            least, high = ordering.neighbours(keys, rank, least, greatest)
            value = answers.answer(least, high, weight, void, picks, view)
            tl.store(out + level * slices + own, value, exist)
            level += 1


def quantiles(
    block: Block, absolute: bool, method: Method, q: Array, propagate: bool
) -> tuple[Any, Any]:
    """Return the quantiles of a one-segment block, as `[quantile, slice]`, and the MET flags.

    The results are int64 if the method picks integers, float32 for floats of up to 32 bits, and
    otherwise float64.
    """
    segments, view = opened(block, absolute)
    device, width = segments.device, max(power_of_two(segments.length), 4)
    sorts = width <= 128 or (width <= _LONGEST_SORTED and len(q) > 4)
    at_a_time = min(width, 32) if len(q) > 1 else 1
    # Give one program the slices that share a memory sector, as far as its registers allow.
    most = SHORT * 4 // max(block.dtype.itemsize, 4) // width
    together = max(1, min(8, most)) if view.adjacent == "across" else 1
    height = max(1024 // width, together)
    vector = 1 if view.ragged else min(view.vector, height if view.adjacent == "across" else width)
    view = view._replace(vector=vector, ragged=False, depth=1, height=height, width=width)
    dtype = torch.float64
    if block.dtype.kind == "f" and block.dtype.itemsize < 8:
        dtype = torch.float32
    elif block.dtype.kind != "f" and method.picks:
        dtype = torch.int64
    out = torch.empty((len(q), segments.slices), dtype=dtype, device=device)
    met = torch.zeros(1, dtype=torch.int32, device=device)
    make = _positions if segments.length * len(q) > _MOST_CACHED else _cached
    positions = make(method, segments.length, q.tobytes(), device, stream_key(device))
    _settle(
        device, -(-segments.slices // height), segments.table, segments.slices, positions, len(q),
        int(propagate), out, met,
        warps=4 if sorts and width <= 128 else ordering.warps_for(height * width),
        picks=method.picks, sorts=sorts * at_a_time, view=view,
    )  # fmt: skip
    return out, met


def _positions(method: Method, length: int, q: bytes, device: Any, _: int) -> Any:
    ranks, weights = finish.positions(method, np.arange(length + 1), np.frombuffer(q).copy())
    return upload(np.stack([ranks[:, ::2], weights.view(np.int64)], axis=2), device)


_cached = lru_cache(maxsize=16)(_positions)
