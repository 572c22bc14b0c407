"""The `paste` and `multi_paste` operators."""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DTypeError, LayoutError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, Numbers, PerSample
from ogive.fn._operands import image, per_channel
from ogive.fn._pasted_regions import Pastes
from ogive.graph import pointwise, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import check_growth, refuse


@operator()
def paste(
    data: Data,
    /,
    *,
    ratio: PerSample,
    fill_value: Numbers,
    paste_x: PerSample = 0.5,
    paste_y: PerSample = 0.5,
    min_canvas_size: PerSample = 0,
) -> Data:
    """Place an image on a larger canvas of one colour.

    Sizes and positions are rounded down to whole pixels.

    Args:
        data: The image, volume or sequence.
        ratio: The canvas's height and width, as a multiple of the image's. It is at least 1.
        fill_value: The canvas's colour: one number, or one per channel.
        paste_x: The image's position, from 0 at the canvas's left edge to 1 at its right edge.
        paste_y: The image's position, from 0 at the top to 1 at the bottom.
        min_canvas_size: The least height and width of the canvas.

    Examples:
        >>> paste(np.uint8([[1, 2]]), ratio=2, fill_value=9, paste_y=1)
        array([[9, 9, 9, 9],
               [9, 1, 2, 9]], dtype=uint8)
    """
    ratios, least = _within("ratio", ratio, 1), _within("min_canvas_size", min_canvas_size, 0)
    positions = {"H": _within("paste_y", paste_y, 0, 1), "W": _within("paste_x", paste_x, 0, 1)}
    x = image(data)
    shapes, start = x.shapes.astype(np.float64), np.zeros_like(x.shapes)
    axes = list(map(x.layout.index, positions))
    for axis in axes:
        extents = x.shapes[:, axis]
        shapes[:, axis] = np.maximum(np.maximum(ratios * np.float32(extents), least), extents)
    check_growth(np.floor(shapes), x.shapes)
    shapes = shapes.astype(np.int64)
    for axis, position in zip(axes, positions.values(), strict=True):
        margins = shapes[:, axis] - x.shapes[:, axis]
        start[:, axis] = -np.minimum(position * np.float32(margins), margins)
    filling = per_channel(x, "fill_value", fill_value, finite=False)
    x, real = views.padded(x, start, shapes)
    fill = pointwise.along(x, *filling, x.dtype)
    return x if real is None else views.filled(x, real, fill, inside=False)


def _within(name: str, value: Any, low: float, high: float = np.inf) -> Array:
    values = read.single(name, read.each(name, value)).astype(np.float32)
    allowed = f"lie in [{low}, {high}]" if high < np.inf else f"be at least {low}"
    refuse((values < low) | (values > high), lambda i: f"{name} must {allowed}, not {values[i]:g}")
    return values


@operator(whole_batch=lambda arguments: arguments.get("in_ids") is not None)
def multi_paste(
    data: Data,
    /,
    *more: Data,
    in_ids: PerSample | None = None,
    in_anchors: PerSample | None = None,
    in_anchors_rel: PerSample | None = None,
    shapes: PerSample | None = None,
    shapes_rel: PerSample | None = None,
    out_anchors: PerSample | None = None,
    out_anchors_rel: PerSample | None = None,
    output_size: PerSample | None = None,
    dtype: DTypeLike = None,
) -> Data:
    """Paste regions of several images onto a black canvas, as for a mosaic or CutMix.

    Each output gets one region from the same sample of each input, or with `in_ids`, regions of any
    samples of a single input. Later regions cover earlier ones. The anchors and shapes have a row
    (y, x) for each region, and may vary by frame.

    Args:
        data: The images (HWC) or sequences (FHWC).
        *more: Further inputs of the same dtype and layout.
        in_ids: The index in the batch of the sample that each region comes from.
        in_anchors: Each region's top left corner in its source. The default is (0, 0).
        in_anchors_rel: The same as fractions of the source's size, which are rounded down.
        shapes: Each region's height and width. By default it reaches to the end of its source.
        shapes_rel: The same as fractions of the source's size, which are rounded up.
        out_anchors: Each region's top left corner on the canvas. The default is (0, 0).
        out_anchors_rel: The same as fractions of the canvas's size, which are rounded down.
        output_size: The canvas's height and width. It may be left out if all images have one size.
        dtype: The output's dtype, by default the input's.

    Examples:
        >>> left, right = np.uint8([[[1], [2]]]), np.uint8([[[3], [4]]])
        >>> multi_paste(left, right, out_anchors=[[0, 0], [0, 3]], output_size=[1, 5]).ravel()
        array([1, 2, 0, 3, 4], dtype=uint8)
    """
    wanted = read.dtype_of(dtype)
    read.at_most_one(in_anchors=in_anchors, in_anchors_rel=in_anchors_rel)
    read.at_most_one(shapes=shapes, shapes_rel=shapes_rel)
    read.at_most_one(out_anchors=out_anchors, out_anchors_rel=out_anchors_rel)
    if more and in_ids is not None:
        raise ArgumentError(f"in_ids picks samples of one input, but there are {1 + len(more)}")
    inputs = _alike([image(x) for x in (data, *more)])
    pastes = Pastes(inputs, in_ids, output_size)
    source, canvas = pastes.source_sizes, pastes.canvas_sizes
    start = pastes.pairs("in_anchors", in_anchors, in_anchors_rel, source, np.zeros_like(source))
    size = pastes.pairs("shapes", shapes, shapes_rel, source, source - start)
    place = pastes.pairs("out_anchors", out_anchors, out_anchors_rel, canvas, np.zeros_like(canvas))
    pastes.check_fit("its source", start, size, source)
    pastes.check_fit("the canvas", place, size, canvas)
    return pastes.pasted(start, size, place, wanted or inputs[0].dtype)


def _alike(inputs: list[Lazy]) -> list[Lazy]:
    first = inputs[0]
    if first.layout not in ("HWC", "FHWC"):
        raise LayoutError(f"the layout must be HWC or FHWC, not {first.layout}; transpose first")
    for i, x in enumerate(inputs):
        if x.layout != first.layout:
            raise LayoutError(f"input {i} has layout {x.layout}, but input 0 has {first.layout}")
        if x.dtype is not first.dtype:
            raise DTypeError(f"input {i} is {x.dtype}, but input 0 is {first.dtype}; cast it first")
    return inputs
