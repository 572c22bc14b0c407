"""The `resize` operator."""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.core.ragged import rounded
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, Numbers, PerSample
from ogive.fn._operands import image
from ogive.fn._resampling import Filters, resampled, spatial_axes
from ogive.graph.node import operator
from ogive.graph.run import refuse

_MODES = ("default", "stretch", "not_larger", "not_smaller")
_MOST_STRETCH = 10


@operator()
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

    Examples:
        >>> resize(np.zeros((375, 500, 3), np.uint8), resize_shorter=256).shape
        (256, 341, 3)
    """
    wanted, filters = read.dtype_of(dtype), Filters(interp_type, min_filter, mag_filter, antialias)
    subpixel = read.switch("subpixel_scale", subpixel_scale)
    relative = read.switch("roi_relative", roi_relative)
    sides = {"resize_z": resize_z, "resize_y": resize_y, "resize_x": resize_x}
    ways = {"size": size, "resize_shorter": resize_shorter, "resize_longer": resize_longer}
    way = read.at_most_one(**ways, **dict([(k, v) for k, v in sides.items() if v is not None][:1]))
    if way is None:
        raise ArgumentError("give size, resize_shorter, resize_longer, or resize_x, _y or _z")
    if implied := {"resize_shorter": "not_smaller", "resize_longer": "not_larger"}.get(way):
        read.at_most_one(mode=mode, **{way: 1})
    mode = implied or read.choice("mode", "default" if mode is None else mode, _MODES)
    if (roi_start is None) != (roi_end is None):
        raise ArgumentError("give both roi_start and roi_end, or neither")

    x = image(data)
    axes = spatial_axes(x, "DHW" if "D" in x.layout else "HW")
    extents = x.shapes[:, axes].astype(np.float64)
    rank = extents.shape[1]

    def numbers(name: str, value: Any) -> Array:
        return read.single(name, read.rows(name, value, [1, rank])) + np.zeros(rank)

    low, high = np.zeros_like(extents), extents
    if roi_start is not None:
        unit = extents if relative else np.ones_like(extents)
        low, high = numbers("roi_start", roi_start) * unit, numbers("roi_end", roi_end) * unit
    asked = np.zeros_like(extents)
    if way in ways:
        asked[:] = numbers(way, ways[way])
    else:
        for column, (name, side) in zip(asked.T[::-1], reversed(sides.items()), strict=False):
            column[:] = 0 if side is None else read.single(name, read.each(name, side))
    caps = np.inf if max_size is None else numbers("max_size", read.constant("max_size", max_size))
    spans = np.where(extents > 0, np.maximum(np.abs(high - low), 1e-3), 1)
    exact = _sizes(np.abs(asked), spans, mode, np.where(np.greater(caps, 0), caps, np.inf))
    refuse(exact > 2**40, lambda i: f"a size of {read.shown(exact[i])} is past the limit")
    sizes = np.maximum(rounded(exact), 1)
    low, high = np.where(asked < 0, high, low), np.where(asked < 0, low, high)
    if subpixel:
        centre, stretch = (low + high) / 2, np.minimum(sizes / exact, _MOST_STRETCH)
        low, high = (
            np.where(stretch == 1, end, centre + (end - centre) * stretch) for end in (low, high)
        )
    return resampled(x, axes, low, high, sizes * (extents > 0), filters, wanted or x.dtype)


def _sizes(asked: Array, spans: Array, mode: str, caps: Array) -> Array:
    """Return the unrounded size of each axis. `asked` is 0 where no size was given."""
    given, scales = asked > 0, asked / spans
    if mode in ("default", "stretch"):
        product = np.where(given, scales, 1).prod(axis=1, keepdims=True)
        scale = product ** ((mode == "default") / np.maximum(given.sum(axis=1, keepdims=True), 1))
        exact = np.minimum(np.where(given, asked, spans * scale), caps)
    else:
        if mode == "not_larger":
            scale = np.where(given, scales, np.inf).min(axis=1, keepdims=True)
        else:
            scale = scales.max(axis=1, keepdims=True)
        scale = np.where(given.any(axis=1, keepdims=True), scale, 1)
        exact = spans * np.minimum(scale, (caps / spans).min(axis=1, keepdims=True))
    # Rounding to float32 removes float64's error from sizes that should be integers or exact ties.
    return np.clip(exact, 1e-30, 1e30).astype(np.float32).astype(np.float64)


@operator("resize_crop_mirror")
def resize_crop_mirror(data: Data, /) -> Data:
    raise NotImplementedError


@operator("tensor_resize")
def tensor_resize(data: Data, /) -> Data:
    raise NotImplementedError
