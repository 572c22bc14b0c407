"""The `random_bbox_crop` operator."""

import math
import warnings
from typing import Any

import numpy as np

from ogive.core import checks
from ogive.core.dtypes import FLOAT64, Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, Numbers, PerSample, ignore_float_errors
from ogive.fn._box_inputs import (
    boxes_of,
    column_order,
    in_layout,
    labels_of,
    packed_rows,
    pixels,
    with_optional_labels,
)
from ogive.fn._operands import operand
from ogive.graph import small
from ogive.graph.run import current
from ogive.kernels.cpu.box_cropping import BY_CENTRE, NO_CROP, Rules, crop_boxes

_MOST_ATTEMPTS = 100_000
"""The search ends after this many attempts for a sample, so that impossible rules cannot hang."""


@with_optional_labels(
    lambda given: 3 + read.switch("output_bbox_indices", given.get("output_bbox_indices", False))
)
@ignore_float_errors
def random_bbox_crop(
    boxes: Data,
    labels: Data = None,
    /,
    *,
    thresholds: Numbers = (0.0,),
    threshold_type: str = "iou",
    all_boxes_above_threshold: bool = True,
    allow_no_crop: bool = True,
    scaling: Numbers | None = None,
    aspect_ratio: Numbers | None = None,
    crop_shape: PerSample | None = None,
    input_shape: PerSample | None = None,
    shape_layout: str = "",
    bbox_layout: str = "",
    ltrb: bool | None = None,
    bbox_prune_threshold: float | None = None,
    num_attempts: int = 1,
    total_num_attempts: int = -1,
    output_bbox_indices: bool = False,
    quiet: bool = False,
    seed: int | None = None,
) -> tuple[Data, ...]:
    """Draw a crop window that overlaps an image's boxes enough, and move the boxes into it.

    A threshold is drawn, and then up to `num_attempts` windows. This repeats until a window reaches
    its threshold and keeps a box. For an image without boxes, any window of the right shape does.

    Args:
        boxes: A row of numbers from 0 to 1 for each box: four in an image, or six in a volume.
        labels: An integer, or a row of them, for each box.
        thresholds: The least overlaps to draw from.
        threshold_type: "iou" for intersection over union, or "overlap" for the share of a box
            that is in the window.
        all_boxes_above_threshold: Whether every box must reach the threshold, and not just one.
        allow_no_crop: Whether keeping the whole image is drawn as often as each threshold. It has
            no effect with `crop_shape`.
        scaling: The range of the window's extents, as shares of the image's. The default is 1.
        aspect_ratio: The range of width over height, by default 1. A volume may have three ranges,
            for x/y, x/z and y/z. Ratios are of pixels given `input_shape`, and otherwise of shares.
        crop_shape: A fixed size in pixels, in place of `scaling` and `aspect_ratio`.
        input_shape: The image's size in pixels, which `crop_shape` needs.
        shape_layout: The order of the axes in those two shapes. The default is "WH" or "WHD".
        bbox_layout: A letter for each column: "xyz" for the start, and "XYZ" for the end or "WHD"
            for the extent. The default is "xyXY" or "xyzXYZ".
        ltrb: An older way to give `bbox_layout`: True for ends, and False for extents.
        bbox_prune_threshold: The share of a box that must be in the window for it to be kept. By
            default a box is kept if its centre is.
        num_attempts: The windows to try before another threshold is drawn.
        total_num_attempts: The windows to try before the best one is taken, with a warning. It is
            rounded up to a multiple of `num_attempts`. The default and the limit are 100,000.
        output_bbox_indices: Whether to return which boxes were kept.
        quiet: Whether to leave out that warning.
        seed: Fixes this operator's draws.

    Returns:
        The window's anchor and shape, which `slice` takes, and the kept boxes, clipped and relative
        to the window. Then their labels, if given, and their int32 indices, if asked for. Anchor
        and shape are float32 in the order x, y, z: pixels with `crop_shape`, and otherwise shares.

    Examples:
        >>> box = np.array([[0.25, 0.25, 0.75, 0.75]])
        >>> anchor, shape, kept = random_bbox_crop(box, crop_shape=[6, 4], input_shape=[8, 8])
        >>> shape.tolist(), kept.shape
        ([6.0, 4.0], (1, 4))
    """
    for name, layout in (("shape_layout", shape_layout), ("bbox_layout", bbox_layout)):
        if not isinstance(layout, str | None):
            raise ArgumentTypeError(f"{name} must be a string of letters, not {layout!r}")
    with_indices = read.switch("output_bbox_indices", output_bbox_indices)
    fixed = crop_shape is not None
    read.at_most_one(crop_shape=crop_shape, scaling=scaling)
    read.at_most_one(crop_shape=crop_shape, aspect_ratio=aspect_ratio)
    read.at_most_one(bbox_layout=bbox_layout or None, ltrb=ltrb)
    if fixed and input_shape is None:
        raise ArgumentError("crop_shape needs input_shape, the size of the image in pixels")
    total = checks.whole("total_num_attempts", total_num_attempts, -1)
    attempts = min(checks.whole("num_attempts", num_attempts, 1), _MOST_ATTEMPTS)
    total = math.ceil(total / attempts) * attempts if 0 < total < _MOST_ATTEMPTS else _MOST_ATTEMPTS
    least_scale, most_scale = _ranges("scaling", scaling, 1)[0].tolist()
    rules = Rules(
        _thresholds(thresholds, read.switch("allow_no_crop", allow_no_crop) and not fixed),
        _ranges("aspect_ratio", aspect_ratio, 3),
        least_scale,
        most_scale,
        attempts=attempts,
        total_attempts=min(total, _MOST_ATTEMPTS),
        iou=read.choice("threshold_type", threshold_type, ("iou", "overlap")) == "iou",
        every_box=read.switch("all_boxes_above_threshold", all_boxes_above_threshold),
        prune=_pruning(bbox_prune_threshold),
        fixed=fixed,
    )
    run, quiet = current(), read.switch("quiet", quiet)
    keys = run.keys(read.seed_of(seed)).view(np.int64)
    x = operand(boxes, on_host=True)
    if bbox_layout:
        ndim = 3 if len(bbox_layout) > 4 else 2
    else:
        ndim = 3 if x.ndim > 1 and x.shapes[:, -1].max(initial=0) == 6 else 2
    ends = "XYZ" if ltrb is None or read.switch("ltrb", ltrb) else "WHD"
    order, extents = column_order(bbox_layout or "xyz"[:ndim] + ends[:ndim], ndim)
    images = _sizes("input_shape", input_shape, shape_layout, ndim)
    sizes = _sizes("crop_shape", crop_shape, shape_layout, ndim)
    given = boxes_of(x, extents, relative=True, order=order)
    all_labels = None if labels is None else labels_of(labels, given)

    corners, firsts = given.corners(extents), given.firsts
    windows = np.full((run.size, 2 * ndim), [0.0] * ndim + [1.0] * ndim)
    counts, rows = np.empty(run.size, np.int64), np.empty(len(corners), np.int64)
    kept = failures = 0
    if run.size:
        inputs = keys, firsts, corners, images, sizes, np.empty(2 * ndim)
        kept, failures = crop_boxes[FLOAT64](rules, *inputs, windows, counts, rows)
    if failures and not quiet:
        warnings.warn(
            f"random_bbox_crop: a sample had no valid window in {rules.total_attempts:,} attempts, "
            "so the best one was taken; lower the thresholds, or pass quiet=True",
            RuntimeWarning,
            stacklevel=2,
        )
    corners, rows = corners[:kept], rows[:kept]
    anchors = np.rint(windows[:, :ndim] * images) if fixed else windows[:, :ndim]
    shapes = sizes if fixed else windows[:, ndim:] - anchors
    outputs = [small.holding(values.astype(np.float32)) for values in (anchors, shapes)]
    outputs.append(packed_rows(in_layout(corners, order, extents), counts))
    if all_labels is not None:
        outputs.append(packed_rows(all_labels[rows], counts))
    if with_indices:
        outputs.append(packed_rows((rows - firsts[:-1].repeat(counts)).astype(np.int32), counts))
    return tuple(outputs)


def _thresholds(value: Numbers, no_crop: bool) -> Array:
    numbers = read.constant("thresholds", value).ravel().tolist()
    if not numbers or not all(0 <= x <= 1 for x in numbers):
        raise ArgumentError(f"thresholds must be numbers from 0 to 1, not {numbers}")
    return np.array(numbers + [NO_CROP] * no_crop, np.float64)


def _pruning(value: float | None) -> float:
    if value is None:
        return BY_CENTRE
    if not 0 <= (share := read.number("bbox_prune_threshold", value)) <= 1:
        raise ArgumentError(f"bbox_prune_threshold must be from 0 to 1, not {share}")
    return share


def _ranges(name: str, value: Numbers | None, count: int) -> Array:
    """Return `count` rows of a least and a greatest value. One number or range may serve all."""
    numbers = [1.0] if value is None else read.constant(name, value).ravel().tolist()
    if len(numbers) in (1, 2, 2 * count):
        ranges = np.array(numbers * (2 * count // len(numbers)), np.float64).reshape(count, 2)
        if all(0 <= low <= high < 2**48 and high > 0 for low, high in ranges.tolist()):
            return ranges
    raise ArgumentError(f"{name} must be a positive range (least, greatest), not {numbers}")


def _sizes(name: str, value: Any, layout: str, ndim: int) -> Array:
    """Return a size for each sample in the order x, y, z, or ones if there is none."""
    # Only the samples may tell `ndim`, so nothing can be checked without them.
    if value is None or not current().size:
        return np.ones((current().size, ndim))
    usual = "WHD"[:ndim]
    if sorted(layout or usual) != sorted(usual):
        raise ArgumentError(f"shape_layout must be {usual!r} in any order, not {layout!r}")
    axes = [(layout or usual).index(letter) for letter in usual]
    return pixels(name, read.rows(name, value, [ndim])[:, axes]).astype(np.float64)
