"""The reduce stage, which gives one number for each slice of `(outer, reduced, inner)` samples.

As for the moments, a long slice is reduced in parts, which a second kernel combines in order.
Totals have 64 bits here, whatever the host's would have.
"""

from typing import Any

import numpy as np
import triton
import triton.language as tl

from ogive.core.dtypes import FLOAT64, INT64, UINT64, Array
from ogive.kernels.emit.reducing import Reduction
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.jobs import deferred, job, split
from ogive.kernels.gpu.operators.moments import FOLDED, in_parts
from ogive.kernels.gpu.operators.numbers import convert, from_memory, pointer, stored
from ogive.kernels.stages.terms import Read


@triton.jit
def _merged(total: tl.tensor, other: tl.tensor, name: tl.constexpr) -> tl.tensor:
    """Combine two totals. If `other` is NaN, an extreme is `total`."""
    if name == "min":
        total = tl.where(other < total, other, total)
    elif name == "max":
        total = tl.where(other > total, other, total)
    else:
        total += other
    return total


@Kernel
def reduce_parts(
    table: tl.tensor,
    width: tl.tensor,
    share: tl.tensor,
    name: tl.constexpr,
    source: tl.constexpr,
    total: tl.constexpr,
    result: tl.constexpr,
    centre: tl.constexpr,
    finish: tl.constexpr,
    planes: tl.constexpr,
    rows: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    fields, tile, exists = job(table, width, share)
    if exists:
        outer, reduced, inner = tl.load(fields), tl.load(fields + 1), tl.load(fields + 2)
        left, tile = split(tile, inner, lanes)
        part, tile = split(tile, tl.load(fields + 3), 1)
        plane = tile.to(tl.int64) * planes + tl.arange(0, planes)[:, None, None]
        column = left + tl.arange(0, lanes)[None, None, :]
        live = (plane < outer) & (column < inner)
        first = pointer(tl.load(fields + 7), source) + plane * reduced * inner + column
        if centre != "":
            place = pointer(tl.load(fields + 8), centre) + plane * inner + column
            centres = tl.load(place, live, 0).to(tl.float64)
        top = part * tl.load(fields + 4)
        end = tl.minimum(top + tl.load(fields + 4), reduced)
        identity = tl.load(fields + 9).to(stored(total), bitcast=True)
        totals = tl.broadcast_to(identity, (planes, rows, lanes))
        while top < end:
            row = top + tl.arange(0, rows)[None, :, None]
            inside = live & (row < end)
            x = convert(from_memory(tl.load(first + row * inner, inside, 0), source), total)
            if centre != "":
                x -= centres
            if name == "squares":
                x *= x
            totals, top = _merged(totals, tl.where(inside, x, identity), name), top + rows
        if name == "min":
            found = tl.min(totals, 1, keep_dims=True)
        elif name == "max":
            found = tl.max(totals, 1, keep_dims=True)
        else:
            found = tl.sum(totals, 1, keep_dims=True)
        at = (part * outer + plane) * inner + column
        tl.store(pointer(tl.load(fields + 5), total) + at, found, live)


@Kernel
def combine_parts(
    table: tl.tensor,
    width: tl.tensor,
    share: tl.tensor,
    name: tl.constexpr,
    source: tl.constexpr,
    total: tl.constexpr,
    result: tl.constexpr,
    centre: tl.constexpr,
    finish: tl.constexpr,
) -> None:
    fields, tile, exists = job(table, width, share)
    if exists:
        slices, parts = tl.load(fields) * tl.load(fields + 2), tl.load(fields + 3)
        at = tile.to(tl.int64) * FOLDED + tl.arange(0, FOLDED)
        place = pointer(tl.load(fields + 5), total) + at
        totals = tl.broadcast_to(tl.load(fields + 9).to(stored(total), bitcast=True), (FOLDED,))
        while parts > 0:
            totals = _merged(totals, tl.load(place, at < slices, 0), name)
            place, parts = place + slices, parts - 1
        if finish != "total":
            totals = totals.to(tl.float64) / tl.load(fields + 10).to(tl.float64)
        if finish == "root":
            totals = tl.sqrt(totals)
        if totals.dtype.is_floating() and stored(result).is_int() and result != "bool":
            totals = tl.where(totals < 0, tl.ceil(totals), tl.floor(totals))
        output = pointer(tl.load(fields + 6), result) + at
        tl.store(output, convert(totals, result).to(stored(result)), at < slices)


@deferred
def plan_reduce(
    output: Any,
    reduction: Reduction,
    reads: list[Read],
    extents: Array,
    divisors: Array,
    offsets: Array,
) -> None:
    total = {"f": FLOAT64, "u": UINT64}.get(reduction.total.kind, INT64)
    identity = np.array([reduction.identity], total.numpy).view(np.int64)
    in_parts(
        (reduce_parts, combine_parts),
        output,
        list(extents.T),
        offsets,
        [reads[0], reads[-1]],
        identity,
        divisors,
        name=reduction.name,
        source=reduction.source.name,
        total=total.name,
        result=reduction.result.name,
        centre=reduction.centre.name if reduction.centre else "",
        finish="root" if reduction.root else "mean" if reduction.divides else "total",
    )
