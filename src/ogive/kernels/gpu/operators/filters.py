"""The kernel that computes the input indices ("cells") and weights of a resampling filter.

It matches `emit.resampling`. Each result has one row per tap and one column per output.
"""

import math

import triton
import triton.language as tl
from triton.language.extra import libdevice

from ogive.kernels.emit.resampling import FILTERS
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.jobs import job
from ogive.kernels.gpu.operators.numbers import divided, from_field, pointer, stored

BLOCK = tl.constexpr(128)
FIELDS = tl.constexpr(9)
"""The number of fields per axis.

They are the numbers of outputs, cells and taps; the addresses of the cells and weights; the filter;
and the origin, step and width.
"""
_NAMES = tl.constexpr(tuple(FILTERS))
_RADII = tl.constexpr(tuple(float(radius) for radius, _ in FILTERS.values()))
_PI = tl.constexpr(math.pi)


@triton.jit
def _weight(t: tl.tensor, place: tl.constexpr) -> tl.tensor:
    name: tl.constexpr = _NAMES[place]
    if name == "nn":
        weight = tl.full(t.shape, 1, tl.float32)
    elif name == "linear":
        weight = 1 - t
    elif name == "cubic":
        weight = tl.where(t < 1, (t * 1.5 - 2.5) * (t * t) + 1, ((2.5 - t * 0.5) * t - 4) * t + 2)
    elif name == "lanczos3":
        third = libdevice.sin(t * (_PI / 3))
        weight = third * third * (3 - 4 * third * third) * (3 / (_PI * _PI))
        weight = tl.where(t < 1e-4, 1, tl.where(t == tl.floor(t), 0, divided(weight, t * t)))
    else:
        weight = libdevice.exp(t * t * -4)
    return weight


@triton.jit
def _tap(
    index: tl.tensor, centre: tl.tensor, width: tl.tensor, chosen: tl.tensor, filters: tl.constexpr
) -> tl.tensor:
    distance = (tl.abs(index + 0.5 - centre) / width).to(tl.float32)
    weight = tl.full(distance.shape, 0, tl.float32)
    for i in tl.static_range(len(filters)):
        reached = (distance < _RADII[filters[i]]) | (chosen == 0)
        own = _weight(distance, filters[i])
        weight = tl.where((chosen == filters[i]) & reached, own, weight)
    return weight


@triton.jit
def _within(
    weight: tl.tensor, index: tl.tensor, last: tl.tensor, trimmed: tl.constexpr
) -> tl.tensor:
    if trimmed:
        weight = tl.where((index >= 0) & (index <= last), weight, 0)
    return weight


@Kernel
def list_taps(
    table: tl.tensor,
    width: tl.tensor,
    share: tl.tensor,
    work: tl.constexpr,
    filters: tl.constexpr,
    trimmed: tl.constexpr,
) -> None:
    """Write the cells and weights for a job's two axes, which take its tiles alternately."""
    fields, tile, exists = job(table, width, share)
    fields += tile % 2 * FIELDS
    count, start = tl.load(fields), (tile // 2).to(tl.int64) * BLOCK
    if exists & (start < count):
        at, last = start + tl.arange(0, BLOCK), (tl.load(fields + 1) - 1).to(tl.float64)
        taps, chosen = tl.load(fields + 2), tl.load(fields + 5)
        origin, step = from_field(fields + 6, "float64"), from_field(fields + 7, "float64")
        stretch, radius = from_field(fields + 8, "float64"), tl.full((), 0, tl.float64)
        for i in tl.static_range(len(filters)):
            radius = tl.where(chosen == filters[i], _RADII[filters[i]], radius)
        centre = origin + (at.to(tl.float64) + 0.5) * step
        first = tl.floor(centre - radius * stretch + 0.5)

        total, tap = tl.full((BLOCK,), 0, stored(work)), tl.full((), 0, tl.int64)
        while tap < taps:
            index = first + tap.to(tl.float64)
            weight = _within(_tap(index, centre, stretch, chosen, filters), index, last, trimmed)
            total, tap = total + weight.to(total.dtype), tap + 1
        cells, weights = pointer(tl.load(fields + 3), "int32"), pointer(tl.load(fields + 4), work)
        while tap > 0:
            tap -= 1
            index = first + tap.to(tl.float64)
            weight = _within(_tap(index, centre, stretch, chosen, filters), index, last, trimmed)
            # Redirect taps of zero weight to the centre, since 0 * NaN would be NaN.
            cell = tl.minimum(tl.maximum(tl.where(weight == 0, tl.floor(centre), index), 0), last)
            tl.store(cells + tap * count + at, cell.to(tl.int32), at < count)
            tl.store(weights + tap * count + at, divided(weight.to(total.dtype), total), at < count)
