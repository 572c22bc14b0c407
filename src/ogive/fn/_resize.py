"""The `resize`, `resize_crop_mirror` and `tensor_resize` operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, Numbers, PerSample
from ogive.fn._crop import Window
from ogive.fn._operands import image, letters_of, named_axes, numbered_axes, operand, scattered
from ogive.fn._resampling import Filters, resampled, resampled_anywhere, spatial_axes
from ogive.fn._resize_geometry import (
    MODES,
    ROUNDINGS,
    Geometry,
    ImageSize,
    Region,
    fitted,
    limits,
    numbers,
)
from ogive.graph import small
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import refuse


@operator(outputs=lambda given: 1 + read.switch("save_attrs", given.get("save_attrs", False)))
def resize(
    data: Data,
    /,
    *,
    size: PerSample | None = None,
    resize_x: PerSample | None = None,
    resize_y: PerSample | None = None,
    resize_z: PerSample | None = None,
    resize_shorter: PerSample | None = None,
    resize_longer: PerSample | None = None,
    mode: str | None = None,
    max_size: Numbers | None = None,
    interp_type: str | PerSample = "linear",
    min_filter: str | PerSample | None = None,
    mag_filter: str | PerSample | None = None,
    antialias: bool = True,
    subpixel_scale: bool = True,
    roi_start: PerSample | None = None,
    roi_end: PerSample | None = None,
    roi_relative: bool = False,
    dtype: DTypeLike = None,
    save_attrs: bool = False,
) -> Data:
    """Resize an image, a volume or a sequence along H and W, and along D if it has that axis.

    Give the size in one of four ways: `size`, `resize_shorter`, `resize_longer`, or any of
    `resize_x`, `resize_y` and `resize_z`. A size of 0 counts as not given, and a negative size
    flips the axis. An empty axis stays empty.

    Args:
        data: The image, volume or sequence.
        size: The output's size in the layout's order, or one number for all axes.
        resize_x: The output's width.
        resize_y: The output's height.
        resize_z: The output's depth.
        resize_shorter: The length of the shorter side. The aspect ratio is kept.
        resize_longer: The length of the longer side. The aspect ratio is kept.
        mode: "default" scales the axes without a size by the geometric mean of the other scales,
            and "stretch" leaves them unchanged. "not_larger" and "not_smaller" keep the aspect
            ratio, by applying the smallest or the largest scale to all axes.
        max_size: An upper limit on the output's size, for each axis or for all.
        interp_type: The filter: "nn", "linear", "cubic", "lanczos3" or "gaussian".
        min_filter: The filter for axes that shrink, instead of `interp_type`.
        mag_filter: The filter for axes that grow, instead of `interp_type`.
        antialias: Whether to widen the filter when shrinking.
        subpixel_scale: Whether a fractional size keeps its exact scale after it is rounded.
        roi_start: The start of the region to resize. The default is the whole input.
        roi_end: The end of that region. An end before the start flips the axis.
        roi_relative: Whether the region is given in fractions of the input's size.
        dtype: The output's dtype, by default the input's.
        save_attrs: Whether to give a second output: the input's lengths along the resized axes, as
            int32.

    Examples:
        >>> resize(np.zeros((375, 500, 3), np.uint8), resize_shorter=256).shape
        (256, 341, 3)
    """
    wanted, filters = read.dtype_of(dtype), Filters(interp_type, min_filter, mag_filter, antialias)
    asked = ImageSize(size, resize_shorter, resize_longer, [resize_z, resize_y, resize_x], mode)
    region = Region(roi_start, roi_end, roi_relative)
    x, axes, geometry = _resized(data, asked, region, max_size, subpixel_scale)
    resized = resampled(x, axes, *geometry, filters, wanted or x.dtype)
    if not read.switch("save_attrs", save_attrs):
        return resized
    lengths = x.shapes[:, axes]
    refuse(lengths >= 1 << 31, lambda i: f"save_attrs is int32, which cannot hold {x.shape(i)}")
    return [resized, small.holding(lengths.astype(np.int32))]


def _resized(
    data: Data, asked: ImageSize, region: Region, max_size: Any, subpixel_scale: Any
) -> tuple[Lazy, slice, Geometry]:
    """Return an image, its spatial axes, and how they are resized."""
    subpixel = read.switch("subpixel_scale", subpixel_scale)
    x = image(data)
    axes = spatial_axes(x, "DHW" if "D" in x.layout else "HW")
    extents = x.shapes[:, axes].astype(np.float64)
    ends, sizes, caps = region.of(extents), asked.of(extents), limits(max_size, extents.shape[1])
    return x, axes, fitted(extents, ends, sizes, asked.mode, caps, subpixel)


@operator()
def resize_crop_mirror(
    data: Data,
    /,
    *,
    size: PerSample | None = None,
    resize_x: PerSample | None = None,
    resize_y: PerSample | None = None,
    resize_z: PerSample | None = None,
    resize_shorter: PerSample | None = None,
    resize_longer: PerSample | None = None,
    mode: str | None = None,
    max_size: Numbers | None = None,
    interp_type: str | PerSample = "linear",
    min_filter: str | PerSample | None = None,
    mag_filter: str | PerSample | None = None,
    antialias: bool = True,
    subpixel_scale: bool = True,
    roi_start: PerSample | None = None,
    roi_end: PerSample | None = None,
    roi_relative: bool = False,
    crop: PerSample | None = None,
    crop_h: PerSample | None = None,
    crop_w: PerSample | None = None,
    crop_d: PerSample | None = None,
    crop_pos_x: PerSample = 0.5,
    crop_pos_y: PerSample = 0.5,
    crop_pos_z: PerSample = 0.5,
    rounding: str = "round",
    mirror: PerSample = 0,
    dtype: DTypeLike = None,
) -> Data:
    """Resize an image, crop it and flip it, computing only the pixels inside the crop.

    The arguments up to `roi_relative` are those of `resize`. The ones from `crop` to `rounding`
    choose a window of the resized image, as they do for the `crop` operator. Where the window
    reaches past the image, its edge is repeated.

    Args:
        data: The image, volume or sequence.
        mirror: The axes to reverse, as a sum of 1 for W, 2 for H and 4 for D.
        dtype: The output's dtype, by default the input's.

    Examples:
        >>> resize_crop_mirror(np.uint8([[0, 40, 80]]), size=[1, 6], crop=[1, 4], mirror=1)
        array([[70, 50, 30, 10]], dtype=uint8)
    """
    wanted, filters = read.dtype_of(dtype), Filters(interp_type, min_filter, mag_filter, antialias)
    asked = ImageSize(size, resize_shorter, resize_longer, [resize_z, resize_y, resize_x], mode)
    region = Region(roi_start, roi_end, roi_relative)
    window = Window(crop, [crop_d, crop_h, crop_w], [crop_pos_z, crop_pos_y, crop_pos_x], rounding)
    bits = read.single("mirror", read.each("mirror", mirror)).astype(np.int64)
    x, axes, (low, high, sizes) = _resized(data, asked, region, max_size, subpixel_scale)
    start, cropped = window.of(x._replace(shapes=sizes, layout=x.layout[axes]))
    step = (high - low) / np.maximum(sizes, 1)
    low, high = low + start * step, low + (start + cropped) * step
    flips = bits[:, None] & np.array([4, 2, 1])[-sizes.shape[1] :]
    low, high = np.where(flips, high, low), np.where(flips, low, high)
    return resampled(x, axes, low, high, cropped, filters, wanted or x.dtype)


@operator()
def tensor_resize(
    data: Data,
    /,
    *,
    sizes: PerSample | None = None,
    scales: PerSample | None = None,
    axes: int | Sequence[int] | None = None,
    axis_names: str | None = None,
    size_rounding: str = "round",
    alignment: PerSample = 0.5,
    mode: str = "default",
    max_size: Numbers | None = None,
    interp_type: str | PerSample = "linear",
    min_filter: str | PerSample | None = None,
    mag_filter: str | PerSample | None = None,
    antialias: bool = True,
    subpixel_scale: bool = True,
    roi_start: PerSample | None = None,
    roi_end: PerSample | None = None,
    roi_relative: bool = False,
    dtype: DTypeLike = None,
) -> Data:
    """Resize any axes of a tensor.

    The arguments from `mode` on are those of `resize`. Lists have a number for each chosen axis, or
    one for all. The other axes ask for the size that they have, so they change only in the modes
    "not_larger" and "not_smaller", which scale all axes alike.

    Args:
        data: The tensor.
        sizes: The output's sizes. 0 leaves a size to `mode`, and a negative one flips the axis.
        scales: The sizes as multiples of the whole input's, instead of `sizes`.
        axes: The indices of the axes to resize. The default is all of them.
        axis_names: Their letters in the layout, instead of `axes`.
        size_rounding: How a size becomes an integer: "round", "truncate" or "ceil".
        alignment: The point of the region that stays in place when `subpixel_scale` stretches it,
            from 0 for its start to 1 for its end.

    Examples:
        >>> tensor_resize(np.float32([[0, 4], [8, 12]]), scales=2, axes=[1])
        array([[ 0.,  1.,  3.,  4.],
               [ 8.,  9., 11., 12.]], dtype=float32)
    """
    wanted, filters = read.dtype_of(dtype), Filters(interp_type, min_filter, mag_filter, antialias)
    mode, region = read.choice("mode", mode, MODES), Region(roi_start, roi_end, roi_relative)
    rounding = read.choice("size_rounding", size_rounding, list(ROUNDINGS))
    subpixel = read.switch("subpixel_scale", subpixel_scale)
    if read.at_most_one(sizes=sizes, scales=scales) is None:
        raise ArgumentError("give sizes or scales")
    if scales is not None and mode.startswith("not_"):
        raise ArgumentError(f"mode {mode!r} chooses the scale itself; give sizes, not scales")
    letters = letters_of(axis_names)
    read.at_most_one(axes=axes, axis_names=letters)
    x = operand(data)
    if not x.ndim:
        raise ArgumentError("the input is a scalar, which has no axis to resize")
    chosen = named_axes(x, letters) if letters else list(range(x.ndim))
    if axes is not None:
        chosen = numbered_axes(x, read.constant("axes", axes))[0].tolist() or chosen
    extents, count = x.shapes.astype(np.float64), len(chosen)

    def on_all_axes(values: Array, others: Array | float) -> Array:
        return scattered(others + np.zeros_like(extents), chosen, values)

    if scales is None:
        asked = numbers("sizes", sizes, count)
    else:
        asked = numbers("scales", scales, count) * extents[:, chosen]
    low, high = region.of(extents[:, chosen])
    ends = on_all_axes(low, 0), on_all_axes(high, extents)
    caps = on_all_axes(limits(max_size, count), np.inf)
    fixed = on_all_axes(numbers("alignment", alignment, count), 0.5)
    asked = on_all_axes(asked, extents)
    geometry = fitted(extents, ends, asked, mode, caps, subpixel, rounding, fixed)
    return resampled_anywhere(x, *geometry, filters, wanted or x.dtype)
