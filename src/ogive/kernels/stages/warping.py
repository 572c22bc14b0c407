"""Planning a warp of two or three adjacent axes."""

from typing import NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, FLOAT32, FLOAT64, Array, DType
from ogive.core.ragged import dense_strides
from ogive.kernels.emit.warp_pixels import Warping
from ogive.kernels.emit.warp_taps import LANES
from ogive.kernels.emit.warping import warp_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, as_fields, cut, table_of
from ogive.kernels.stages.terms import Read

_AHEAD = 16
"""How many rows ahead the kernel prefetches."""
_LONGEST_IN_FLOAT32 = 4096
"""Up to this many pixels, float32 holds a position to about a thousandth of a pixel."""


class Warp(NamedTuple):
    """Where each output pixel comes from, and how it is sampled there."""

    mapping: str
    """The formula that gives a source position, and so the meaning of `parameters`.

    - "affine" and "perspective": a matrix, row by row, that multiplies the centre (x, y, 1) or
      (x, y, z, 1) of an output pixel.
    - "grid": the first output pixel's x and y from the output's centre. Then, for x and for y, a
      row of a matrix whose results span the source from -1 to 1, and half the source's length.
    - "water": the amplitude, frequency and phase of a wave, and a shift, for x and then for y.
    - "sphere": the centre's x and y, and a and b such that a distance r becomes r (a r + b).
    """
    parameters: Array
    """A row of float64 for each sample, or one for all."""
    interpolation: str = "linear"
    """One of "nn", "linear" and "cubic", or "nn_even", whose ties go to the even index.

    "sharp_cubic" is Keys' cubic with a = -1 instead of -0.75.
    """
    border: str = "clamp"
    """One of "constant", "clamp", "reflect", "reflect_101" and "wrap", or one of these two.

    - "cutoff": the fill value at positions outside the image, and "clamp" at all others.
    - "masked", for "linear": sample with zeros outside, and then blend that with the fill value
      by the share of the taps that lie inside.
    """
    fill: Array = np.zeros((1, 1))
    """For the borders that fill. It has the shape (samples or 1, channels or 1)."""


class Geometry(NamedTuple):
    """A warp's samples as both back ends need them. Warped axes are in the order x, y, z."""

    sizes: Array
    extents: Array
    strides: Array
    """The source's, in bytes, and 0 along an axis of one pixel."""
    channels: Array
    precise: Array
    """Whether positions need float64. It depends on the sample alone, not on its batch."""
    fill: Array
    """The fill values, with one for every channel."""
    fill_offsets: Array
    fill_strides: list[int]
    """The step in bytes through `fill` along each leading axis."""

    @staticmethod
    def of(
        read: Read, given: Array, shapes: Array, axes: slice, channel_axis: int, fill: Array
    ) -> "Geometry":
        sizes, extents = shapes[:, axes][:, ::-1], given[:, axes][:, ::-1]
        strides = read.strides[:, axes][:, ::-1] * (extents > 1)
        channels = shapes[:, axes.stop :].prod(axis=1)
        precise = np.maximum(sizes, extents).max(axis=1) > _LONGEST_IN_FLOAT32
        precise |= dtypes.work(read.dtype) is FLOAT64
        planar = fill.shape[1] > 1 and channel_axis < axes.start
        steps = [fill.itemsize * (planar and i == channel_axis) for i in range(axes.start)]
        fill = fill.repeat(channels.max() if fill.shape[1] == 1 else 1, axis=1)
        offsets = np.arange(len(fill)) * fill.strides[0]
        return Geometry(sizes, extents, strides, channels, precise, fill, offsets, steps)


def plan_warp(
    read: Read,
    given: Array,
    shapes: Array,
    offsets: Array,
    axes: slice,
    channel_axis: int,
    warp: Warp,
) -> Launch:
    """Plan to warp `axes` of a source whose shapes are `given`.

    `read` must have no box, and at most one axis may follow `axes`, which must be contiguous. The
    output has the dtype of the fill values.
    """
    dtype, work = dtypes.of(warp.fill.dtype), dtypes.work(read.dtype)
    own = Geometry.of(read, given, shapes, axes, channel_axis, warp.fill)
    columns = [np.zeros(1, np.int64), own.sizes[:, 1], 4 + 4 * own.precise]
    columns += [_prefetch_distance(warp, own.strides), own.channels]
    columns += [read.offsets, offsets, own.fill_offsets + own.fill.ctypes.data]
    columns += [own.sizes, own.extents, own.strides, as_fields(warp.parameters)]
    output_strides = dense_strides(shapes, dtype.itemsize)
    for i, step in enumerate(own.fill_strides):
        columns += [shapes[:, i], read.strides[:, i], output_strides[:, i], np.array([step])]
    values = shapes.prod(axis=1)
    live = np.flatnonzero(values)
    bands = values[live] * dtype.itemsize * 4 // JOB_BYTES
    table, samples = cut(table_of(len(shapes), columns)[live], live, 0, 1, bands, 4 * _AHEAD)

    precise = own.precise[live]
    reals = (FLOAT32,) * (not precise.all()) + (FLOAT64,) * bool(precise.any())
    formula = warp.mapping, warp.parameters.shape[1], warp.interpolation, warp.border
    access = _access(own, live, read.dtype, dtype, warp)
    rank = axes.stop - axes.start
    kind = Warping(read.dtype, work, dtype, *formula, rank, axes.start, reals, *access)
    return Launch(warp_kernel(kind), table, samples, [read.origin], keeps=own.fill)


def _prefetch_distance(warp: Warp, strides: Array) -> Array:
    """Return about how many bytes further on the source of a pixel `_AHEAD` rows below is."""
    if warp.mapping != "affine":
        return np.asarray(_AHEAD * strides[:, 1])
    down = warp.parameters[:, 1 :: strides.shape[1] + 1]
    down = np.where(np.abs(down) < 1024, down, 0)
    return np.asarray(np.vecdot((_AHEAD * down).astype(np.int64), strides))


def _access(
    own: Geometry, live: Array, source: DType, output: DType, warp: Warp
) -> tuple[str, int]:
    """Return the quickest access that is safe for all `live` samples, and its channels."""
    channels, steps = own.channels[live], np.abs(own.strides[live])
    fewest = int(channels.min())
    if fewest > 4 or fewest < channels.max():
        return "groups", min(1 << fewest.bit_length() - 1, 16)
    pixel = fewest * source.itemsize
    spans = np.vecdot(own.extents[live] - 1, steps) + pixel
    # A larger pixel that is only copied is quicker to move whole than to split.
    small = source.itemsize <= 4 and (pixel <= 4 or not warp.interpolation.startswith("nn"))
    small &= BOOL not in (source, output)
    if not small or own.sizes[live, 0].min() < LANES or spans.min() < 4 or spans.max() >> 31:
        return "channels", fewest
    spare = (8 if pixel > 2 else 4) - pixel - steps[:, 0]
    paired = warp.interpolation == "linear" and warp.border != "wrap" and pixel <= 4
    return "pairs" if paired and ((spare >= 0) & (spare <= steps[:, 1])).all() else "words", fewest
