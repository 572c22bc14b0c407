"""Separable resampling of one axis or two adjacent ones: horizontally, then vertically.

Normally one launch does both, and relies on the cache for pixels that neighbouring outputs share.
With wide filters, each axis gets its own launch. The sums and their order are the same either way.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.core.ragged import dense_offsets, dense_strides
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.layout import power_of_two
from ogive.kernels.gpu.operators import filters
from ogive.kernels.gpu.operators.jobs import (
    Column,
    Jobs,
    Pending,
    bits_of,
    column_of,
    columns_of,
    job,
    mean_of,
    most_of,
    split,
)
from ogive.kernels.gpu.operators.mapping import MOST_UNROLLED, lanes_for
from ogive.kernels.gpu.operators.numbers import (
    convert,
    from_memory,
    gathered,
    pointer,
    size_of,
    stored,
)
from ogive.kernels.gpu.operators.tiles import store_pixels
from ogive.kernels.stages.resampling import Sampling
from ogive.kernels.stages.terms import Read

_TILE = 512
_WARPS = 4
_MOST_TAPS = 64
"""The largest product of the two axes' taps that is handled in a single launch."""


class Blend(NamedTuple):
    source: str
    work: str
    output: str
    outer: int
    """The number of leading axes, which index the planes."""
    channels: int
    """The number of unrolled channels: all of them, or 1 if they are `spread` over the lanes."""
    spread: bool
    """Whether the lanes run over channels as well as pixels."""
    nearest: bool
    """Whether cells are only copied, which needs no arithmetic."""
    rows: int
    lanes: int


@triton.jit
def _pixels(place: tl.tensor, kind: tl.constexpr, dtype: tl.constexpr) -> tl.tensor:
    source: tl.constexpr = kind.source
    channels: tl.constexpr = kind.channels
    tiles: tl.tensor = ()
    for c in tl.static_range(channels):
        tiles += (convert(from_memory(gathered(place + c, True), source), dtype),)
    return tiles


@triton.jit
def _added(sums: tl.tensor, tiles: tl.tensor, weight: tl.tensor) -> tl.tensor:
    added: tl.tensor = ()
    for c in tl.static_range(len(sums)):
        added += (tl.fma(tiles[c], weight, sums[c]),)
    return added


@Kernel
def blend(table: tl.tensor, width: tl.tensor, share: tl.tensor, kind: tl.constexpr) -> None:
    """Compute each output pixel as the weighted sum of its input pixels.

    For the vertical and then the horizontal axis, a job holds the numbers of outputs and taps and
    the addresses of the cells and weights. Then come the channels, the output, the source and its
    row stride, and each outer axis.
    """
    fields, tile, exists = job(table, width, share)
    if exists:
        given: tl.constexpr = kind.source
        work: tl.constexpr = kind.work
        dtype: tl.constexpr = kind.output
        outer: tl.constexpr = kind.outer
        size: tl.constexpr = size_of(given)
        height, count = tl.load(fields), tl.load(fields + 4)
        depth = tl.load(fields + 8) if kind.spread else tl.full((), kind.channels, tl.int64)
        length = count * depth if kind.spread else count
        left, tile = split(tile, length, kind.lanes)
        top, tile = split(tile, height, kind.rows)
        output = pointer(tl.load(fields + 9), dtype) + tile * height * count * depth
        source, pitch = pointer(tl.load(fields + 10), given), tl.load(fields + 11) // size
        for axis in tl.static_range(outer):
            plane, tile = split(tile, tl.load(fields + 12 + 2 * axis), 1)
            source += plane * (tl.load(fields + 13 + 2 * axis) // size)

        # Past the edges the last output is computed again, so no load needs a mask.
        row = top + tl.arange(0, kind.rows)[:, None]
        y = tl.minimum(row, height - 1)
        x = tl.minimum(left + tl.arange(0, kind.lanes)[None, :], length - 1)
        if kind.spread:
            source, x = source + x % depth, x // depth
        rows, columns = pointer(tl.load(fields + 2), "int32"), pointer(tl.load(fields + 6), "int32")
        if kind.nearest:
            place = source + tl.load(rows + y) * pitch + tl.load(columns + x) * depth
            tiles = _pixels(place, kind, dtype)
        else:
            down, across = tl.load(fields + 3), tl.load(fields + 7)
            # Start from -0, so that a sum of -0 keeps its sign.
            nothing = tl.full((kind.rows, kind.lanes), 0, stored(work)) * -1
            channels: tl.constexpr = kind.channels
            zeros = (nothing,) * channels
            sums, i = zeros, tl.full((), 0, tl.int64)
            rows_end, columns_end = tl.load(fields + 1) * height, tl.load(fields + 5) * count
            while i < rows_end:
                start = source + tl.load(rows + i + y) * pitch
                line, j = zeros, tl.full((), 0, tl.int64)
                while j < columns_end:
                    pixels = _pixels(start + tl.load(columns + j + x) * depth, kind, work)
                    line = _added(line, pixels, tl.load(pointer(across, work) + j + x))
                    j += count
                sums = _added(sums, line, tl.load(pointer(down, work) + i + y))
                i += height
            tiles = [convert(total, dtype) for total in sums]
        starts = output + row * count * depth
        store_pixels(starts, row < height, left, length, tiles, kind.rows, kind.lanes, dtype)


class _Axis(NamedTuple):
    outputs: Column
    cells: Column
    taps: Column = 1
    filter: Column = 0
    shape: tuple[Array, Array, Array] = (np.zeros(1), np.ones(1), np.ones(1))
    """The origin, step and width. The default leaves the axis unchanged."""
    trimmed: bool = False


def plan_resample(
    read: Read,
    given: Array,
    shapes: Array,
    offsets: Array,
    dtype: DType,
    axis: int,
    samplings: list[Sampling],
) -> Pending:
    axes = []
    for i, own in enumerate(samplings, axis):
        columns = map(column_of, (shapes[:, i], given[:, i], own.taps, own.filter))
        shape = own.origin, own.step, own.width
        axes.append(_Axis(*columns, shape, own.trimmed))  # type: ignore[call-arg]
    working = most_of(sum((own.outputs + 8) * own.taps * 12 for own in axes))

    def queue(output: Any) -> None:
        work, source = dtypes.work(read.dtype), read
        down, across = axes if len(axes) == 2 else (axes[0], _Axis(1, 1))
        depth = column_of(shapes[:, axis + len(axes) :].prod(axis=1))
        if len(axes) == 2 and most_of(down.taps * across.taps) > _MOST_TAPS:
            halfway = shapes.copy()
            halfway[:, axis] = given[:, axis] * shapes.all(axis=1)
            ends = dense_offsets(halfway, work.itemsize)
            rows = torch.empty(int(ends[-1]), dtype=torch.uint8, device=output.device)
            kept = _Axis(column_of(halfway[:, axis]), down.cells)
            _queue(rows, ends[:-1], work, source, shapes[:, :axis], kept, across, depth)
            strides = dense_strides(halfway, work.itemsize)
            source, across = Read(work, rows, ends[:-1], strides), _Axis(*[across.outputs] * 2)
        _queue(output, offsets, dtype, source, shapes[:, :axis], down, across, depth)

    return Pending(queue, working)


def _queue(
    output: Any,
    offsets: Array,
    dtype: DType,
    read: Read,
    planes: Array,
    down: _Axis,
    across: _Axis,
    depth: Column,
) -> None:
    count, device, work = len(offsets), output.device, dtypes.work(read.dtype)
    # A sample's cells and weights are stored back to back, each in a slot the size of a weight.
    slots = [axis.outputs * axis.taps * work.itemsize for axis in (down, across)]
    sizes = np.zeros(count, np.int64) + 2 * sum(slots)
    ends = np.add.accumulate(sizes)
    lists = torch.empty(int(ends[-1]), dtype=torch.uint8, device=device)
    start, weighing, blending = ends - sizes + lists.data_ptr(), Jobs(count), Jobs(count)
    used: set[int] = set()
    for axis, size in zip((down, across), slots, strict=True):
        addresses, start = (start, start + size), start + 2 * size
        weighing.add(*axis[:3], *addresses, axis.filter, *map(bits_of, axis.shape))
        blending.add(axis.outputs, axis.taps, *addresses)
        used.update(np.atleast_1d(axis.filter).tolist())
    tiles = 2 * -(-max(most_of(down.outputs), most_of(across.outputs)) // filters.BLOCK.value)
    chosen, trimmed = tuple(sorted(used)), down.trimmed or across.trimmed
    weighing.launch(
        filters.list_taps, device, tiles, work=work.name, filters=chosen, trimmed=trimmed
    )

    spread = type(depth) is not int or depth > MOST_UNROLLED
    length = across.outputs * depth if spread else across.outputs
    lanes = lanes_for(length, 64 if mean_of(down.outputs) >= 8 else _TILE)
    rows = min(_TILE // lanes, power_of_two(mean_of(down.outputs)))
    tiles = -(-length // lanes) * -(-down.outputs // rows)
    strides, outer = columns_of(read.strides), columns_of(planes)
    blending.add(depth, offsets + output.data_ptr())
    blending.add_address(read)
    blending.add(strides[len(outer)])
    for extent, stride in reversed(list(zip(outer, strides, strict=False))):
        blending.add(extent, stride)
        tiles = tiles * extent
    names = read.dtype.name, work.name, dtype.name
    kind = Blend(*names, len(outer), 1 if spread else depth, spread, used == {0}, rows, lanes)
    blending.launch(blend, device, tiles, warps=_WARPS, kind=kind)
