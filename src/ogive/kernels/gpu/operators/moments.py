"""The mean and the sum of squared deviations of the slices of `(outer, reduced, inner)` samples.

As on the host, differences from each slice's first value are summed in float64, in an order that
depends only on the sample's own shape. A long slice is summed in parts, which a second kernel adds
up in order.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from ogive.core.dtypes import Array
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.jobs import Jobs, deferred, job, split
from ogive.kernels.gpu.operators.numbers import convert, from_memory, pointer
from ogive.kernels.stages.terms import Read

_TILE = 1024
_LEAST_PART = 16
"""The smallest part of a slice, in tiles."""
_MOST_PARTS = 512
FOLDED = tl.constexpr(128)


@triton.jit
def _values(place: tl.tensor, inside: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    return convert(from_memory(tl.load(place, inside, 0), dtype), "float64")


@Kernel
def sum_parts(
    table: tl.tensor,
    width: tl.tensor,
    share: tl.tensor,
    dtype: tl.constexpr,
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
        first = pointer(tl.load(fields + 7), dtype) + plane * reduced * inner + column
        pivot = _values(first, live, dtype)
        top = part * tl.load(fields + 4)
        end = tl.minimum(top + tl.load(fields + 4), reduced)
        sums = tl.full((planes, rows, lanes), 0, tl.float64)
        squares = sums
        while top < end:
            row = top + tl.arange(0, rows)[None, :, None]
            inside = live & (row < end)
            gap = tl.where(inside, _values(first + row * inner, inside, dtype) - pivot, 0)
            sums, squares, top = sums + gap, tl.fma(gap, gap, squares), top + rows
        pair = pointer(tl.load(fields + 5), "float64") + 2 * (
            (part * outer + plane) * inner + column
        )
        tl.store(pair, tl.sum(sums, 1, keep_dims=True), live)
        tl.store(pair + 1, tl.sum(squares, 1, keep_dims=True), live)


@Kernel
def fold_parts(table: tl.tensor, width: tl.tensor, share: tl.tensor, dtype: tl.constexpr) -> None:
    fields, tile, exists = job(table, width, share)
    if exists:
        outer, reduced, inner = tl.load(fields), tl.load(fields + 1), tl.load(fields + 2)
        at = tile.to(tl.int64) * FOLDED + tl.arange(0, FOLDED)
        live = at < outer * inner
        pair, parts = pointer(tl.load(fields + 5), "float64") + 2 * at, tl.load(fields + 3)
        sums = tl.full((FOLDED,), 0, tl.float64)
        squares = sums
        while parts > 0:
            sums, squares = sums + tl.load(pair, live, 0), squares + tl.load(pair + 1, live, 0)
            pair, parts = pair + 2 * outer * inner, parts - 1
        first = pointer(tl.load(fields + 7), dtype) + at // inner * reduced * inner + at % inner
        shift, output = sums / reduced.to(tl.float64), pointer(tl.load(fields + 6), "float64")
        tl.store(output + 2 * at, _values(first, live, dtype) + shift, live)
        tl.store(output + 2 * at + 1, squares - sums * shift, live)


def in_parts(
    kernels: tuple[Kernel, Kernel],
    output: Any,
    extents: Sequence[Array],
    offsets: Array,
    reads: Sequence[Read],
    *fields: Array,
    **constants: Any,
) -> None:
    """Queue a kernel that reduces parts of slices, each to 16 bytes, and one that combines them.

    A job's fields are its `(outer, reduced, inner)`, the count and length of its parts, the
    addresses of the parts and of the output, the addresses of `reads`, and then `fields`.
    """
    outer, reduced, inner = extents
    lanes = np.where(inner > 4, 32, np.where(inner > 1, 4, 1))
    rows = np.minimum(np.where(reduced > 128, _TILE, np.where(reduced > 4, 32, 4)), _TILE // lanes)
    length = np.maximum(_LEAST_PART, -(-reduced // (_MOST_PARTS * rows))) * rows
    parts, slices, device = -(-reduced // length), outer * inner, output.device
    sizes = 16 * parts * slices
    sums = torch.empty(int(sizes.sum()), dtype=torch.uint8, device=device)
    jobs = Jobs(len(outer), outer, reduced, inner, parts, length)
    jobs.add(np.cumsum(sizes) - sizes + sums.data_ptr(), offsets + output.data_ptr())
    for read in reads:
        jobs.add_address(read)
    jobs.add(*fields)
    for high, wide in set(zip(rows.tolist(), lanes.tolist(), strict=True)):
        planes = _TILE // (high * wide)
        tiles = -(-outer // planes) * parts * -(-inner // wide) * ((rows == high) & (lanes == wide))
        jobs.launch(kernels[0], device, tiles, **constants, planes=planes, rows=high, lanes=wide)
    jobs.launch(kernels[1], device, -(-slices // FOLDED.value), **constants)


@deferred
def plan_moments(
    output: Any, read: Read, outer: Array, reduced: Array, inner: Array, offsets: Array
) -> None:
    extents = outer, reduced, inner
    in_parts((sum_parts, fold_parts), output, extents, offsets, [read], dtype=read.dtype.name)
