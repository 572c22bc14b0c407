"""The kernel of a warp. It follows the formulas of `kernels/emit/warp_taps.py` step by step."""

from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.kernels.emit.warp_taps import FILLING
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.jobs import (
    Jobs,
    bits_of,
    column_of,
    columns_of,
    deferred,
    job,
    split,
)
from ogive.kernels.gpu.operators.mapping import MOST_UNROLLED
from ogive.kernels.gpu.operators.numbers import (
    convert,
    from_memory,
    gathered,
    pointer,
    size_of,
    stored,
)
from ogive.kernels.gpu.operators.tiles import store_pixels
from ogive.kernels.gpu.operators.warp_taps import positions_of, taps_at
from ogive.kernels.stages.terms import Read
from ogive.kernels.stages.warping import Geometry, Warp

_ROWS, _LANES = tl.constexpr(16), tl.constexpr(32)
"""A tile is nearly square, so that its source pixels are close together at any angle."""


class Warping(NamedTuple):
    source: str
    work: str
    output: str
    real: str
    """The dtype of positions."""
    mapping: str
    interpolation: str
    border: str
    fills: bool
    rank: int
    outer: int
    """The number of leading axes, which index the planes."""
    channels: int
    """The number of unrolled channels: all of them, or 1 if they are `spread` over the lanes."""
    spread: bool


@triton.jit
def _between(a: tl.tensor, b: tl.tensor, t: tl.tensor) -> tl.tensor:
    a, b = tl.broadcast(a, b)
    mixed = tl.fma(b, t, tl.fma(-a, t, a))
    return tl.where(t == 0, a, tl.where(t == 1, b, mixed))


@triton.jit
def _blended(
    place: tl.tensor, axes: tl.tensor, axis: tl.constexpr, kind: tl.constexpr
) -> tl.tensor:
    """Blend one channel along the axes up to `axis`. `axes` holds their offsets and weights."""
    source: tl.constexpr = kind.source
    work: tl.constexpr = kind.work
    if axis < 0:
        value = from_memory(gathered(place, True), source)
    else:
        offsets, weights = axes[axis]
        value = _blended(place + offsets[0], axes, axis - 1, kind)
        if len(offsets) == 2:
            second = _blended(place + offsets[1], axes, axis - 1, kind)
            value = _between(convert(value, work), convert(second, work), weights[0])
        elif len(offsets) == 4:
            value = tl.where(weights[0] == 0, 0, convert(value, work)) * weights[0]
            for i in tl.static_range(1, 4):
                part = convert(_blended(place + offsets[i], axes, axis - 1, kind), work)
                value = tl.fma(tl.where(weights[i] == 0, 0, part), weights[i], value)
    return value


@triton.jit
def _filled(
    value: tl.tensor, fill: tl.tensor, coverage: tl.tensor, kind: tl.constexpr
) -> tl.tensor:
    work: tl.constexpr = kind.work
    dtype: tl.constexpr = kind.output
    if kind.border == "masked":
        value *= coverage
    if kind.interpolation == "linear":
        value = _between(convert(fill, work), value, coverage)
    elif kind.interpolation == "cubic":
        value = tl.where(coverage == 1, value, convert(fill, work) * (1 - coverage) + value)
    return tl.where(coverage == 0, fill, convert(value, dtype))


@Kernel
def warp_tile(table: tl.tensor, width: tl.tensor, share: tl.tensor, kind: tl.constexpr) -> None:
    """Compute a tile of one output plane.

    A job holds the channels, and the addresses of the output, the source and the fill values. Then
    come the output's size and the source's extent and stride for x, y and z, the extent and the
    strides in the source and the fill values for each outer axis, and the mapping's parameters.
    """
    fields, tile, exists = job(table, width, share)
    if exists:
        given: tl.constexpr = kind.source
        work: tl.constexpr = kind.work
        dtype: tl.constexpr = kind.output
        rank: tl.constexpr = kind.rank
        outer: tl.constexpr = kind.outer
        channels: tl.constexpr = kind.channels
        size: tl.constexpr = size_of(given)
        count, height = tl.load(fields + 4), tl.load(fields + 7)
        depth = tl.load(fields) if kind.spread else tl.full((), channels, tl.int64)
        length = count * depth if kind.spread else count
        left, tile = split(tile, length, _LANES)
        top, tile = split(tile, height, _ROWS)
        output = pointer(tl.load(fields + 1), dtype) + tile * height * count * depth
        source, fills = pointer(tl.load(fields + 2), given), pointer(tl.load(fields + 3), dtype)
        z = tl.full((), 0, tl.int64)
        if rank == 3:
            z, tile = split(tile, tl.load(fields + 10), 1)
        for axis in tl.static_range(rank, rank + outer):
            plane, tile = split(tile, tl.load(fields + 4 + 3 * axis), 1)
            source += plane * (tl.load(fields + 5 + 3 * axis) // size)
            fills += plane * (tl.load(fields + 6 + 3 * axis) // size_of(dtype))

        # Every index is clamped into the source, so no load needs a mask, even past the output.
        y, x = top + tl.arange(0, _ROWS)[:, None], left + tl.arange(0, _LANES)[None, :]
        if kind.spread:
            source, fills, x = source + x % depth, fills + x % depth, x // depth
        numbers = pointer((fields + 4 + 3 * (rank + outer)).to(tl.int64), "float64")
        positions = positions_of(numbers, x, y, z, kind)
        axes: tl.tensor = ()
        coverage = tl.full((_ROWS, _LANES), 1, stored(work))
        for axis in tl.static_range(rank):
            extent, stride = tl.load(fields + 5 + 3 * axis), tl.load(fields + 6 + 3 * axis) // size
            offsets, weights, inside = taps_at(positions[axis], extent, stride, kind)
            axes += ((offsets, weights),)
            coverage *= inside
        tiles: tl.tensor = ()
        for c in tl.static_range(channels):
            value = _blended(source + c, axes, rank - 1, kind)
            if kind.fills:
                value = _filled(value, from_memory(tl.load(fills + c), dtype), coverage, kind)
            tiles += (convert(value, dtype),)
        starts = output + y * count * depth
        store_pixels(starts, y < height, left, length, tiles, _ROWS, _LANES, dtype)


@deferred
def plan_warp(
    output: Any,
    read: Read,
    given: Array,
    shapes: Array,
    offsets: Array,
    axes: slice,
    channel_axis: int,
    warp: Warp,
) -> None:
    own = Geometry.of(read, given, shapes, axes, channel_axis, warp.fill)
    depth, sizes = column_of(own.channels), columns_of(own.sizes)
    spread = type(depth) is not int or depth > MOST_UNROLLED
    jobs = Jobs(len(shapes), depth, offsets + output.data_ptr())
    jobs.add_address(read)
    jobs.attach(own.fill, column_of(own.fill_offsets))
    for fields in zip(sizes, columns_of(own.extents), columns_of(own.strides), strict=True):
        jobs.add(*fields)
    for i in reversed(range(axes.start)):
        jobs.add(column_of(shapes[:, i]), column_of(read.strides[:, i]), own.fill_strides[i])
    jobs.add(*map(bits_of, warp.parameters.T))
    length = own.sizes[:, 0] * (own.channels if spread else 1)
    tiles = -(-length // _LANES.value) * -(-own.sizes[:, 1] // _ROWS.value)
    tiles *= shapes[:, : axes.stop - 2].prod(axis=1)
    for precise in np.unique(own.precise).tolist():
        kind = Warping(
            source=read.dtype.name,
            work=dtypes.work(read.dtype).name,
            output=warp.fill.dtype.name,
            real="float64" if precise else "float32",
            mapping=warp.mapping,
            interpolation=warp.interpolation,
            border=warp.border,
            fills=warp.border in FILLING,
            rank=len(sizes),
            outer=axes.start,
            channels=1 if spread else depth,
            spread=spread,
        )
        own_tiles = column_of(tiles * (own.precise == precise))
        jobs.launch(warp_tile, output.device, own_tiles, kind=kind)
