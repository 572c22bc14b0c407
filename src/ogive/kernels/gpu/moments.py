"""Moments, in the tally that `cpu/sums.py` describes, without waiting for the device.

Each thread sums `x - pivot` and its square in float64, and moves its pivot to its mean every few
tiles. The pivot has the values' own type, so integers are subtracted before they are converted.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from ogive.core.block import Block
from ogive.core.device_array import DeviceArray
from ogive.core.devices import download
from ogive.core.dtypes import Array
from ogive.kernels import tables
from ogive.kernels.gpu import loading
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.layout import opened, power_of_two
from ogive.kernels.moment_sums import MomentSums


@triton.jit
def _scale(least: tl.tensor, greatest: tl.tensor) -> tl.tensor:
    one = tl.full(least.shape, 1.0, tl.float64)
    if least.dtype == tl.float64:
        span = greatest - least
        small = tl.where((span > 0) & (span < one * 2.0**-400), one * 2.0**600, one)
        return tl.where(span > one * 2.0**400, one * 2.0**-600, small)
    else:
        return one


@triton.jit
def _gap(a: tl.tensor, b: tl.tensor, scale: tl.tensor) -> tl.tensor:
    """Return `(a - b) * scale`, rounded once."""
    if a.dtype == tl.int64:
        low = (a & 0xFFFFFFFF) - (b & 0xFFFFFFFF)
        return ((a >> 32) - (b >> 32)).to(tl.float64) * 2.0**32 + low.to(tl.float64)
    elif a.dtype == tl.float64:
        return a * scale - b * scale
    else:
        return a.to(tl.float64) - b.to(tl.float64)


@triton.jit
def _moved(pivot: tl.tensor, offset: tl.tensor, scale: tl.tensor) -> tl.tensor:
    """Return the value nearest to `pivot + offset`."""
    if pivot.dtype.is_floating():
        return ((pivot.to(tl.float64) * scale + offset) / scale).to(pivot.dtype)
    else:
        # The whole step may not fit an int64, and four quarters do.
        quarter = tl.floor(offset * 0.25)
        rest = tl.floor(offset - 4 * quarter + 0.5)
        return pivot + (4 * quarter.to(tl.int64) + rest.to(tl.int64)).to(pivot.dtype)


@triton.jit
def _about(
    step: tl.tensor, n: tl.tensor, total: tl.tensor, squares: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return the sums of `n` values about a pivot that is `step` further."""
    fewer = total - n * step
    return fewer, squares - step * (total + fewer)


@triton.jit
def _ends(like: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the greatest and the least value of a type."""
    if like.dtype.is_floating():
        top = tl.full(like.shape, float("inf"), like.dtype)
        return top, -top
    else:
        top = tl.full(like.shape, loading.greatest_key(like.dtype.primitive_bitwidth), like.dtype)
        return top, ~top


@triton.jit
def _mark(x: tl.tensor) -> tl.tensor:
    if x.dtype.is_floating():
        return x.to(tl.float64).to(tl.int64, bitcast=True)
    else:
        return x.to(tl.int64)


@triton.jit
def _store_pooled(
    at: tl.tensor,
    slices: tl.tensor,
    exist: tl.tensor,
    counts: tl.tensor,
    least: tl.tensor,
    greatest: tl.tensor,
    pivot: tl.tensor,
    total: tl.tensor,
    squares: tl.tensor,
) -> None:
    """Pool the sums along each slice's row, and store all but NANS and MASKED."""
    top, bottom = _ends(least)
    some, n = counts > 0, counts.to(tl.float64)
    low = tl.min(tl.where(some, least, top), 1, keep_dims=True)
    high = tl.max(tl.where(some, greatest, bottom), 1, keep_dims=True)
    scale, count = _scale(low, high), loading.per_slice(counts)
    if pivot.dtype == tl.float64:
        ratio = scale / _scale(least, greatest)
        total, squares = total * ratio, squares * ratio * ratio
    everyone = tl.maximum(count, 1).to(tl.float64)
    above = loading.per_slice(tl.where(some, _gap(pivot, low, scale) * n + total, 0))
    centre = _moved(low, above / everyone, scale)
    total, squares = _about(_gap(centre, pivot, scale), n, total, squares)
    total = loading.per_slice(tl.where(some, total, 0))
    offset = total / everyone
    m2 = loading.per_slice(tl.where(some, squares, 0)) - total * offset
    tl.store(at + tables.COUNT * slices, count.to(tl.int64), exist)
    tl.store(at + tables.LEAST * slices, _mark(low), exist)
    tl.store(at + tables.GREATEST * slices, _mark(high), exist)
    tl.store(at + tables.PIVOT * slices, _mark(centre), exist)
    tl.store(at + tables.OFFSET * slices, _mark(offset), exist)
    tl.store(at + tables.M2 * slices, _mark(tl.where(m2 < 0, 0, m2)), exist)


@triton.jit
def _numbers(bits: tl.tensor, wanted: tl.tensor, view: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return floats, which are NaN unless they count, or integers' keys; and which count."""
    if view.pooled.kind == "f":
        x = loading.floats_of(bits, view.pooled)
        x = tl.where(wanted, tl.abs(x) if view.absolute else x, float("nan"))
        return x, x == x
    else:
        return loading.keys_of(bits, wanted, view)


@Kernel
def _sum(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    length: tl.tensor,
    out: tl.tensor,
    view: tl.constexpr,
) -> None:
    own, exist, part = loading.place(tl.program_id(0), slices, view)
    counts = loading.no_counts(view)
    unmasked = loading.no_counts(view)
    zeros = counts.to(loading.key_type(view.pooled.bits))
    pivot = _numbers(zeros, counts == 0, view)[0]
    least, greatest = _ends(pivot)
    total, squares, scale = counts.to(tl.float64), counts.to(tl.float64), _scale(pivot, pivot)
    row, tile, taken = table, part.to(tl.int64), 0
    while tile < tiles:
        row = loading.row_of(row, tile, view)
        bits, wanted = loading.load_tile(row, tile, own, exist, view)
        x, counted = _numbers(bits, wanted, view)
        if view.pooled.kind == "f":
            low, high = tl.min(x, 0), tl.max(x, 0)  # These ignore NaN.
        else:
            top, bottom = _ends(x)
            low, high = (
                tl.min(tl.where(counted, x, top), 0),
                tl.max(tl.where(counted, x, bottom), 0),
            )
        least = tl.where(low < least, low, least)
        greatest = tl.where(high > greatest, high, greatest)
        fresh = loading.how_many(counted)
        pivot = tl.where((counts == 0) & (fresh > 0), low, pivot)
        counts += fresh
        unmasked += loading.how_many(wanted)
        if view.pooled.name == "float64":
            ratio = _scale(least, greatest) / scale
            total, squares, scale = total * ratio, squares * ratio * ratio, _scale(least, greatest)
        x = tl.where(counted, x, pivot[None])
        if view.pooled.bits == 8 and view.pooled.kind != "f":
            gaps = x - pivot[None]
        else:
            gaps = _gap(x, pivot[None], scale[None])
        total += tl.sum(gaps, 0).to(tl.float64)
        squares += tl.sum(gaps * gaps, 0).to(tl.float64)
        if taken % 8 == 0:
            n = counts.to(tl.float64)
            nearer = _moved(pivot, total / tl.maximum(n, 1), scale)
            total, squares = _about(_gap(nearer, pivot, scale), n, total, squares)
            pivot = nearer
        tile, taken = tile + parts, taken + 1
    at = out + part * tables.MOMENTS * slices + own
    _store_pooled(at, slices, exist, counts, least, greatest, pivot, total, squares)
    tl.store(at + tables.NANS * slices, loading.per_slice(unmasked - counts), exist)
    masked = tl.where(part == 0, length, 0) - loading.per_slice(unmasked)
    tl.store(at + tables.MASKED * slices, masked, exist)


@Kernel
def _pool(
    tallies: tl.tensor,
    last: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    out: tl.tensor,
    floating: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """Merge `parts` tallies, of which the last lies apart."""
    own = tl.program_id(0) * height + tl.arange(0, height)[:, None]
    part, exist = tl.arange(0, width)[None, :], own < slices
    at = tl.where(part == parts - 1, last, tallies + part * tables.MOMENTS * slices) + own
    there = exist & (part < parts)
    number: tl.constexpr = tl.float64 if floating else tl.int64
    counts = tl.load(at + tables.COUNT * slices, there, 0)
    least = tl.load(at + tables.LEAST * slices, there, 0).to(number, bitcast=True)
    greatest = tl.load(at + tables.GREATEST * slices, there, 0).to(number, bitcast=True)
    pivot = tl.load(at + tables.PIVOT * slices, there, 0).to(number, bitcast=True)
    offset = tl.load(at + tables.OFFSET * slices, there, 0).to(tl.float64, bitcast=True)
    m2 = tl.load(at + tables.M2 * slices, there, 0).to(tl.float64, bitcast=True)
    total = offset * counts.to(tl.float64)
    squares = m2 + total * offset
    _store_pooled(out + own, slices, exist, counts, least, greatest, pivot, total, squares)
    nans, masked = tables.NANS * slices, tables.MASKED * slices
    tl.store(out + nans + own, loading.per_slice(tl.load(at + nans, there, 0)), exist)
    tl.store(out + masked + own, loading.per_slice(tl.load(at + masked, there, 0)), exist)


class Queued(NamedTuple):
    """A tally that a GPU has made, or soon will have. It never changes."""

    floating: bool
    tally: DeviceArray

    @property
    def device(self) -> Any:
        return self.tally.tensor.device

    def plus(self, other: "Queued") -> "Queued":
        both = _pooled(self.floating, self.tally.ready(), other.tally.ready(), 2)
        return Queued(self.floating, DeviceArray(both, own=True))

    def table(self) -> Array:
        return download(self.tally.ready())


def add_moments(block: Block, absolute: bool, sums: MomentSums) -> None:
    sums.queue(Queued(block.dtype.kind == "f", DeviceArray(_summed(block, absolute), own=True)))


def small_moments(block: Block, absolute: bool) -> Array:
    return download(_summed(block, absolute))


def _summed(block: Block, absolute: bool) -> Any:
    """Queue the tally of a block."""
    segments, view = opened(block, absolute)
    device, parts = segments.device, segments.parts()
    out = torch.empty((parts, tables.MOMENTS, segments.slices), dtype=torch.int64, device=device)
    _sum(device, segments.groups * parts, *segments.walk(parts), segments.length, out, view=view)
    return out[0] if parts == 1 else _pooled(view.pooled.kind == "f", out, out[-1], parts)


def _pooled(floating: bool, tallies: Any, last: Any, parts: int) -> Any:
    out, slices = torch.empty_like(last), last.shape[1]
    width = 2 if parts == 2 else max(power_of_two(parts), 256)
    height = 128 if parts == 2 else 1
    _pool(
        last.device, -(-slices // height), tallies, last, parts, slices, out,
        warps=max(4, width // 128), floating=floating, height=height, width=width,
    )  # fmt: skip
    return out
