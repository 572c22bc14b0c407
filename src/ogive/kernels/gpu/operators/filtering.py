"""Filters of one to three axes. A separable filter takes a launch for each of its windows.

Neighbouring outputs read nearly the same inputs, and rely on the cache to share them.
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
from ogive.kernels.gpu.operators.jobs import (
    Column,
    Jobs,
    bits_of,
    column_of,
    columns_of,
    deferred,
    job,
    mean_of,
    split,
)
from ogive.kernels.gpu.operators.mapping import lanes_for
from ogive.kernels.gpu.operators.numbers import (
    convert,
    from_field,
    from_memory,
    gathered,
    pointer,
    size_of,
    stored,
)
from ogive.kernels.gpu.operators.tiles import continued
from ogive.kernels.stages.filtering import Dense, Separable
from ogive.kernels.stages.terms import Read

_TILE = 1024


class Correlation(NamedTuple):
    source: str
    work: str
    output: str
    outer: int
    """The number of leading axes that are not filtered."""
    border: str
    adds: bool
    """Whether the sums start from those of earlier terms."""
    to_even: bool
    """Whether to round to integers with ties to even."""
    rows: int
    lanes: int


@triton.jit
def _within(
    at: tl.tensor, extent: tl.tensor, crosses: tl.tensor, border: tl.constexpr
) -> tl.tensor:
    """Return the indices that stand for `at`. Only a tile that `crosses` an edge pays for it."""
    if border != "constant":  # noqa: SIM102  # The first test is made at compile time.
        if crosses:
            at = continued(at, 0, extent, border)
    return at


@triton.jit
def _axis(fields: tl.tensor, axis: tl.constexpr) -> tl.tensor:
    """Return an axis's number of outputs and of inputs, its anchor, its taps and its stride."""
    own = fields + 6 + 5 * axis
    return tl.load(own), tl.load(own + 1), tl.load(own + 2), tl.load(own + 3), tl.load(own + 4)


@triton.jit
def _to_even(x: tl.tensor) -> tl.tensor:
    below = tl.floor(x)
    return tl.where(x - below == 0.5, 2 * tl.floor((below + 1) * 0.5), x)


@Kernel
def correlate(table: tl.tensor, width: tl.tensor, share: tl.tensor, kind: tl.constexpr) -> None:
    """Compute a tile of one plane of the output. The lanes run over pixels and channels.

    A job holds the output, the earlier sums, the channels, the fill value, the source and the
    weights. Then come the depth, the height and the width, and each outer axis.
    """
    fields, tile, exists = job(table, width, share)
    if exists:
        given: tl.constexpr = kind.source
        work: tl.constexpr = kind.work
        dtype: tl.constexpr = kind.output
        outer: tl.constexpr = kind.outer
        border: tl.constexpr = kind.border
        size: tl.constexpr = size_of(given)
        channels, fill = tl.load(fields + 2), from_field(fields + 3, work)
        source, weights = pointer(tl.load(fields + 4), given), pointer(tl.load(fields + 5), work)
        planes, depth, front, z_taps, z_stride = _axis(fields, 0)
        rows, height, above, y_taps, y_stride = _axis(fields, 1)
        columns, breadth, before, x_taps, _ = _axis(fields, 2)
        length = columns * channels
        left, tile = split(tile, length, kind.lanes)
        top, tile = split(tile, rows, kind.rows)
        y, at = top + tl.arange(0, kind.rows)[:, None], left + tl.arange(0, kind.lanes)[None, :]
        place, live = (tile * rows + y) * length + at, (y < rows) & (at < length)
        z, tile = split(tile, planes, 1)
        for axis in tl.static_range(outer):
            index, tile = split(tile, tl.load(fields + 21 + 2 * axis), 1)
            source += index * (tl.load(fields + 22 + 2 * axis) // size)

        x, source = at // channels - before, source + at % channels
        x_crosses = (tl.min(x) < 0) | (tl.max(x) + x_taps > breadth)
        y_crosses = (top < above) | (top - above + kind.rows + y_taps - 1 > height)
        # Start from -0, so that a sum of -0 keeps its sign.
        total = tl.full((kind.rows, kind.lanes), 0, stored(work)) * -1
        k = tl.full((), 0, tl.int64)
        while k < z_taps * y_taps:
            plane = z - front + k // y_taps
            plane = _within(plane, depth, (plane < 0) | (plane >= depth), border)
            row = _within(y - above + k % y_taps, height, y_crosses, border)
            start = source + plane * (z_stride // size) + row * (y_stride // size)
            j = tl.full((), 0, tl.int64)
            while j < x_taps:
                column, inside = _within(x + j, breadth, x_crosses, border), live
                if border == "constant":
                    inside &= (plane >= 0) & (plane < depth) & (row >= 0) & (row < height)
                    inside &= (column >= 0) & (column < breadth)
                values = gathered(start + column * channels, inside)
                values = convert(from_memory(values, given), work)
                if border == "constant":
                    values = tl.where(inside, values, fill)
                total = tl.fma(values, tl.load(weights + k * x_taps + j), total)
                j += 1
            k += 1
        if kind.adds:
            total += tl.load(pointer(tl.load(fields + 1), work) + place, live)
        if kind.to_even:
            total = _to_even(total)
        tl.store(pointer(tl.load(fields), dtype) + place, convert(total, dtype), live)


@deferred
def plan_filter(
    output: Any,
    read: Read,
    given: Array,
    shapes: Array,
    offsets: Array,
    dtype: DType,
    axis: int,
    taps: Separable | Dense,
) -> None:
    result = Read(dtype, output, offsets, dense_strides(shapes, dtype.itemsize))
    if isinstance(taps, Dense):
        _queue(result, shapes, read, given, axis, taps, to_even=dtype.kind != "f")
        return
    work, (_, terms, axes) = dtypes.work(read.dtype), taps.radii.shape
    ends, strides = dense_offsets(shapes, work.itemsize), dense_strides(shapes, work.itemsize)

    def buffer() -> Read:
        memory = torch.empty(int(ends[-1]), dtype=torch.uint8, device=output.device)
        return Read(work, memory, ends[:-1], strides)

    halfway, sums = [buffer() for _ in range(axes - 1)], buffer() if terms > 1 else result
    for term in range(terms):
        steps = [read, *halfway, sums if term + 1 < terms else result]
        for i in range(axes):
            earlier = sums if term and i + 1 == axes else None
            _queue(steps[i + 1], shapes, steps[i], shapes, axis, _window(taps, term, i), earlier)


def _window(taps: Separable, term: int, axis: int) -> Dense:
    """Return one window of a separable filter as a dense filter."""
    radii, anchors = taps.radii[:, term, axis, None], np.zeros_like(taps.radii[:, term])
    anchors[:, axis] = radii[:, 0]
    distances = np.minimum(np.abs(np.arange(2 * radii.max() + 1) - radii), radii)
    weights = np.take_along_axis(taps.weights[:, term, axis], distances, axis=1)
    return Dense(weights, 2 * anchors + 1, anchors, taps.border)


@np.errstate(over="ignore")  # A weight may be too large for float32.
def _queue(
    result: Read,
    shapes: Array,
    read: Read,
    given: Array,
    axis: int,
    taps: Dense,
    earlier: Read | None = None,
    to_even: bool = False,
) -> None:
    work, end = dtypes.work(read.dtype), axis + taps.shapes.shape[1]
    jobs, channels = Jobs(len(shapes)), column_of(shapes[:, end:].prod(axis=1))
    jobs.add_address(result)
    jobs.add_address(earlier or result)
    jobs.add(channels, bits_of(taps.fill.astype(work.numpy)))
    jobs.add_address(read)
    weights = taps.weights.astype(work.numpy)
    jobs.attach(weights, np.arange(len(weights)) * weights[0].nbytes)
    parts = shapes[:, axis:end], given[:, axis:end], taps.anchors, taps.shapes
    axes: list[tuple[Column, ...]] = [(1, 1, 0, 1, 0)] * (3 - (end - axis))
    axes += zip(*map(columns_of, (*parts, read.strides[:, axis:end])), strict=True)
    for fields in axes:
        jobs.add(*fields)
    planes, height, length = axes[0][0], axes[1][0], axes[2][0] * channels
    lanes = lanes_for(length, 64 if mean_of(height) >= 8 else _TILE)
    rows = min(_TILE // lanes, power_of_two(mean_of(height)))
    tiles = -(-length // lanes) * -(-height // rows) * planes
    for i in reversed(range(axis)):
        jobs.add(column_of(shapes[:, i]), column_of(read.strides[:, i]))
        tiles = tiles * column_of(shapes[:, i])
    names = read.dtype.name, work.name, result.dtype.name
    kind = Correlation(*names, axis, taps.border, earlier is not None, to_even, rows, lanes)
    jobs.launch(correlate, result.origin.device, tiles, kind=kind)
