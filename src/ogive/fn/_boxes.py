"""The operators that move boxes as `flip`, `paste` and `rotate` move their image."""

import numpy as np

from ogive.core.dtypes import FLOAT64, Array
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample, ignore_float_errors
from ogive.fn._box_inputs import (
    boxes_of,
    column_order,
    in_layout,
    labels_of,
    packed_rows,
    pixels,
    with_optional_labels,
)
from ogive.fn._rotation import canvas, rotations
from ogive.graph.node import operator
from ogive.graph.run import current, refuse
from ogive.kernels.cpu.box_rotation import rotate_boxes

_GROWTH = {"expand": 1.0, "halfway": 0.5, "fixed": 0.0}
"""How far each mode grows a turned box, from its own size to the size that encloses it."""


@operator()
@ignore_float_errors
def bb_flip(
    boxes: Data, /, *, horizontal: PerSample = 1, vertical: PerSample = 0, ltrb: bool = False
) -> Data:
    """Mirror boxes, as `flip` mirrors their image.

    Args:
        boxes: A row of four numbers from 0 to 1 for each box.
        horizontal: Whether to swap left and right.
        vertical: Whether to swap top and bottom.
        ltrb: Whether a box is (left, top, right, bottom), and not (left, top, width, height).

    Examples:
        >>> bb_flip(np.array([[0, 0, 0.25, 0.5]]), ltrb=True).tolist()
        [[0.75, 0.0, 1.0, 0.5]]
    """
    ltrb = read.switch("ltrb", ltrb)
    flags = read.each("horizontal", horizontal) != 0, read.each("vertical", vertical) != 0
    given = boxes_of(boxes, extents=not ltrb, relative=True)
    result = given.values.copy()
    for axis, flag in enumerate(flags):
        if flag.any():
            flipped = given.spread(flag)
            start, rest = given.values[:, axis], given.values[:, axis + 2]
            np.subtract(1, rest if ltrb else start + rest, result[:, axis], where=flipped)
            if ltrb:
                np.subtract(1, start, result[:, axis + 2], where=flipped)
    return given.replaced(result)


@operator()
@ignore_float_errors
def bbox_paste(
    boxes: Data,
    /,
    *,
    ratio: PerSample,
    paste_x: PerSample = 0.5,
    paste_y: PerSample = 0.5,
    ltrb: bool = False,
) -> Data:
    """Move boxes onto the larger canvas on which `paste` puts their image.

    Args:
        boxes: A row of four numbers from 0 to 1 for each box.
        ratio: The canvas's size as a multiple of the image's, at least 1.
        paste_x: Where the image lies, from 0 at the canvas's left edge to 1 at its right edge.
        paste_y: The same from top to bottom.
        ltrb: Whether a box is (left, top, right, bottom), and not (left, top, width, height).

    Examples:
        >>> bbox_paste(np.array([[0, 0, 1, 1]]), ratio=2, paste_x=0).tolist()
        [[0.0, 0.25, 0.5, 0.5]]
    """
    ltrb, ratios = read.switch("ltrb", ltrb), read.reals("ratio", ratio)
    refuse(ratios < 1, lambda i: f"ratio must be at least 1, not {ratios[i]}")
    places = _share("paste_x", paste_x), _share("paste_y", paste_y)
    given = boxes_of(boxes, extents=not ltrb, relative=True)
    result = given.values / given.spread(ratios)[:, None]
    for axis, place in enumerate(places if len(result) else ()):
        shift = given.spread(place * (1 - 1 / ratios))
        for column in (axis, axis + 2) if ltrb else (axis,):
            result[:, column] += shift
    return given.replaced(result.astype(np.float32))


def _share(name: str, value: PerSample) -> Array:
    shares = read.reals(name, value)
    refuse((shares < 0) | (shares > 1), lambda i: f"{name} must be from 0 to 1, not {shares[i]}")
    return shares


@with_optional_labels(lambda _: 1)
@ignore_float_errors
def bbox_rotate(
    boxes: Data,
    labels: Data = None,
    /,
    *,
    angle: PerSample,
    input_shape: PerSample,
    shape_layout: str = "HW",
    bbox_layout: str = "xyXY",
    bbox_normalized: bool = True,
    keep_size: bool = False,
    size: PerSample | None = None,
    mode: str = "expand",
    remove_threshold: float = 0.1,
) -> Data:
    """Turn boxes, as `rotate` turns their image, and clip them to its new canvas.

    Args:
        boxes: A row of four numbers for each box.
        labels: An integer for each box.
        angle: The counter-clockwise angle in degrees.
        input_shape: The shape of the image before it is turned.
        shape_layout: The axes of `input_shape`, among which are H and W.
        bbox_layout: "xyXY" for starts and ends, or "xyWH" for starts and extents.
        bbox_normalized: Whether boxes are shares of the image's size, and not pixels.
        keep_size: Whether the canvas keeps the image's size. By default it holds the whole image.
        size: The canvas's height and width, if `rotate` is given them.
        mode: "expand" encloses the turned box, "fixed" keeps the box's size, and "halfway" takes
            the mean of those two sizes.
        remove_threshold: A box is removed if less than this share of it is on the canvas.

    Returns:
        The remaining boxes, and then their labels if labels are given.

    Examples:
        >>> bbox_rotate(np.array([[0, 0, 0.25, 0.5]]), angle=90, input_shape=[8, 8]).tolist()
        [[0.0, 0.75, 0.5, 1.0]]
    """
    growth = _GROWTH[read.choice("mode", mode, list(_GROWTH))]
    order, extents = column_order(bbox_layout, 2)
    relative = read.switch("bbox_normalized", bbox_normalized)
    if not 0 <= (least := read.number("remove_threshold", remove_threshold)) <= 1:
        raise ArgumentError(f"remove_threshold must be from 0 to 1, not {least}")
    turns = rotations(np.broadcast_to(read.reals("angle", angle), current().size), None)
    images = _image_sizes(input_shape, shape_layout)
    canvases = _canvas_sizes(turns, images, read.switch("keep_size", keep_size), size)
    given = boxes_of(boxes, extents, relative, order)
    corners, counts = given.corners(extents), np.empty(len(turns), np.int64)
    rows, kept = np.empty(len(corners), np.int64), 0
    if len(turns):
        geometry = turns[:, 0].copy(), images, canvases, relative, growth, least
        kept = rotate_boxes[FLOAT64](given.firsts, corners, *geometry, counts, rows)
    result = packed_rows(in_layout(corners[:kept], order, extents), counts)
    if labels is None:
        return result
    return result, packed_rows(labels_of(labels, given)[rows[:kept]], counts)


def _image_sizes(input_shape: PerSample, layout: str) -> Array:
    """Return each sample's width and height."""
    if not isinstance(layout, str) or layout.count("H") != 1 or layout.count("W") != 1:
        raise ArgumentError(f"shape_layout must name the axes H and W, not {layout!r}")
    axes = [layout.index("W"), layout.index("H")]
    shapes = read.rows("input_shape", input_shape, range(max(axes) + 1, max(len(layout), 5) + 1))
    return pixels("input_shape", shapes[:, axes])


def _canvas_sizes(turns: Array, images: Array, keep_size: bool, size: PerSample | None) -> Array:
    """Return the width and height of each sample's turned image."""
    if size is None or (not read.varies(size) and not read.constant("size", size).size):
        return images if keep_size else canvas(turns, images, None)
    if keep_size:
        raise ArgumentError("give size or keep_size, not both")
    return pixels("size", np.floor(read.rows("size", size, [2])[:, ::-1] + 0.5))
