"""The operators that draw a pixel or an object of a mask."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ogive.core import checks, hashing
from ogive.core.dtypes import INT64, Array, DType
from ogive.core.errors import DataError, DTypeError, LayoutError
from ogive.core.ragged import dense_strides, sizes_of
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample, ignore_float_errors
from ogive.fn._masks import drawn_objects, foreground_pixels
from ogive.fn._operands import operand
from ogive.graph import small
from ogive.graph.node import operator
from ogive.graph.pointwise import saturated
from ogive.graph.run import MOST_VALUES, current, refuse
from ogive.kernels.cpu.mask_draws import ANY_CLASS, LISTED_CLASS, NO_CLASS, Rules

_FORMATS = ("anchor_shape", "start_end", "box")
_ALL = 1 << 62


@operator("segmentation.random_mask_pixel")
@ignore_float_errors
def random_mask_pixel(
    mask: Data,
    /,
    *,
    foreground: PerSample = 0,
    threshold: PerSample | None = None,
    value: PerSample | None = None,
    seed: int | None = None,
) -> Data:
    """Draw a pixel of a mask uniformly, and return its index on each axis as int64.

    Args:
        mask: The mask, with any number of axes.
        foreground: If it is not 0, the pixel is drawn from the foreground. A mask without any
            foreground gives any pixel.
        threshold: The foreground is the values above this. The default is 0.
        value: The foreground is the values equal to this. It replaces `threshold`.
        seed: The operator's own seed, instead of the pipeline's.

    Examples:
        >>> random_mask_pixel(np.array([[0, 1, 0], [0, 1, 7]]), foreground=1, value=7)
        array([1, 2])
    """
    name = read.at_most_one(threshold=threshold, value=value) or "threshold"
    wanted, seed = read.each("foreground", foreground) != 0, read.seed_of(seed)
    level = read.each(name, next((x for x in (threshold, value) if x is not None), 0))
    x = operand(mask, on_host=True)
    sizes = sizes_of(x.shapes)
    refuse(
        sizes == 0,
        lambda i: f"a mask of shape {x.shape(i)} has no pixel to draw; leave such samples out",
        DataError,
    )
    draws = hashing.uniform(current().keys(seed), 1)[:, 0]
    picked = (draws * sizes).astype(np.int64)
    if len(sizes):
        bounds = _above if value is None else _equal_to
        least, most, possible = bounds(np.broadcast_to(level, len(sizes)), x.dtype)
        if len(rows := np.flatnonzero(wanted & possible)):
            foreground_pixels(x, rows, least[rows], most[rows], draws[rows], picked)
    return small.holding(picked[:, None] // dense_strides(x.shapes, 1) % x.shapes)


def _above(threshold: Array, dtype: DType) -> tuple[Array, Array, Array]:
    """Return the least and the greatest value above each threshold, and whether there is any."""
    if dtype.kind == "f":
        if dtype.itemsize < 8:  # A constant then rounds as a per-sample threshold does.
            threshold = threshold.astype(np.float32)
        near = threshold.astype(dtype.numpy)
        most = np.full_like(near, np.inf)
        least = np.where(near > threshold, near, np.nextafter(near, most))
        return np.where(least == 0, -abs(least), least), most, threshold < np.inf
    if dtype.kind == "b":
        return threshold >= 0, np.ones(len(threshold), bool), threshold < 1
    limits, floor = np.iinfo(dtype.numpy), np.floor(threshold)
    most = np.full(len(floor), limits.max, dtype.numpy)
    return saturated(floor, dtype) + (floor >= limits.min), most, floor < limits.max


def _equal_to(value: Array, dtype: DType) -> tuple[Array, Array, Array]:
    """Like `_above`, for the values that equal `value`. Floats have two zeros."""
    near = saturated(value, dtype)
    if dtype.kind == "f":
        least, most = np.where(near == 0, -abs(near), near), np.where(near == 0, abs(near), near)
        return least, most, near == value
    return near, near, near == value


def count_outputs(arguments: Mapping[str, Any]) -> int:
    """Return the number of outputs of `random_object_bbox`."""
    is_box = str(arguments.get("format")).lower() == "box"
    with_class = arguments.get("output_class")
    return 2 - is_box + (isinstance(with_class, int | np.generic) and bool(with_class))


@operator("segmentation.random_object_bbox", outputs=count_outputs)
@ignore_float_errors
def random_object_bbox(
    mask: Data,
    /,
    *,
    format: str = "anchor_shape",
    foreground_prob: PerSample = 1.0,
    background: PerSample | None = None,
    classes: PerSample | None = None,
    class_weights: PerSample | None = None,
    ignore_class: bool = False,
    threshold: PerSample | None = None,
    k_largest: int | None = None,
    output_class: bool = False,
    cache_objects: bool = False,
    seed: int | None = None,
) -> Data:
    """Draw an object of a mask of labels, and return its bounding box as int32.

    An object is a set of pixels with one label that are joined by their faces. A class is drawn
    from those that have an object, and then one of its objects uniformly. If there is no object to
    draw, the box is the whole mask.

    Args:
        mask: The labels, as integers or bools, with any number of axes.
        format: "anchor_shape" gives the box's start and its shape, and "start_end" its start and
            its exclusive end. "box" gives one output, with the start and then the end.
        foreground_prob: The probability of drawing an object, and not taking the whole mask.
        background: The label that forms no objects. The default is 0, or if that is among
            `classes`, one less than the least of them.
        classes: The labels that form objects. The default is all but the background.
        class_weights: The relative probability of each of `classes`. Without those, it is of the
            labels 0, 1, 2 and so on, leaving out the background.
        ignore_class: Whether all objects are equally likely, whatever their class.
        threshold: The least length of a box on each axis, or one for all axes.
        k_largest: Draw only from this many objects with the largest boxes: of the class, or with
            `ignore_class` of the mask. Among equals, those that start first are kept.
        output_class: Whether a last output gives the object's label, or else the background's.
        cache_objects: Whether to remember a mask's objects by a hash of its values. It changes no
            result, and pays for masks with many objects. The cache holds at most 32 MiB of boxes.
        seed: The operator's own seed, instead of the pipeline's.

    Examples:
        >>> mask = np.array([[0, 0, 0, 1], [0, 2, 2, 0], [0, 2, 0, 0]])
        >>> random_object_bbox(mask, classes=2, format="box")
        array([1, 1, 3, 3], dtype=int32)
    """
    format, seed = read.choice("format", format, _FORMATS), read.seed_of(seed)
    with_class = read.switch("output_class", output_class)
    cached = read.switch("cache_objects", cache_objects)
    if pooled := read.switch("ignore_class", ignore_class):
        read.at_most_one(
            ignore_class=True,
            classes=classes,
            class_weights=class_weights,
            output_class=with_class or None,
        )
    most = _ALL if k_largest is None else min(checks.whole("k_largest", k_largest, 1), _ALL)
    chance = read.reals("foreground_prob", foreground_prob)
    backgrounds, listed, weights = _classes(background, classes, class_weights)
    x = operand(mask, on_host=True)
    if x.dtype.kind == "f":
        raise DTypeError(f"labels must be integers or bool, not {x.dtype}; cast them first")
    if not x.ndim:
        raise LayoutError("the mask has no axes, but needs at least one")
    least = read.rows("threshold", 0 if threshold is None else threshold, [1, x.ndim])
    refuse(
        x.shapes >= MOST_VALUES,
        lambda i: f"shape {x.shape(i)} is too long for int32 results; split the mask",
        DataError,
    )

    draws = hashing.uniform(current().keys(seed), 3)
    starts, ends = np.zeros_like(x.shapes), x.shapes.copy()
    labels = _of_samples(backgrounds, np.arange(len(draws)))
    if len(rows := ((draws[:, 0] < chance) & x.shapes.all(axis=1)).nonzero()[0]):
        way = NO_CLASS if pooled else ANY_CLASS if listed is None else LISTED_CLASS
        rules = Rules(
            saturated(np.ceil(_of_samples(least, rows)), INT64) + starts[rows],
            _of_samples(backgrounds[:, None] if listed is None else listed, rows),
            _of_samples(weights / max(weights.shape[1], 1), rows),  # No sum can then overflow.
            draws[rows, 1:].copy(),
            way,
            most,
        )
        rows, found, boxes = drawn_objects(x, rows, labels[rows], rules, cached)
        starts[rows], ends[rows], labels[rows] = boxes[:, 0], boxes[:, 1], saturated(found, INT64)
    results = [starts, ends - starts if format == "anchor_shape" else ends]
    if format == "box":
        results = [np.concatenate(results, axis=1)]
    if with_class:
        refuse(
            labels != labels.astype(np.int32),
            lambda i: f"the label {labels[i]} does not fit the int32 of output_class; renumber it",
            DataError,
        )
        results.append(labels)
    return [small.holding(result.astype(np.int32)) for result in results]


def _of_samples(rows: Array, samples: Array) -> Array:
    """Return the row of each of `samples`, from a row for each sample or one for all."""
    return rows.take(samples, axis=0, mode="clip")


def _labels(name: str, values: Array) -> Array:
    refuse(
        (values % 1 != 0) | (np.abs(values, dtype=np.float64) >= 2.0**62),
        lambda i: f"{name} must be whole numbers below 2**62, not {read.shown(values[i])}",
    )
    return values.astype(np.int64)


@read.memoized
def _classes(
    background: Any, classes: Any, class_weights: Any
) -> tuple[Array, Array | None, Array]:
    """Return the background, the classes or None for all, and their weights, padded with zeros."""
    backgrounds = _labels(
        "background", read.each("background", 0 if background is None else background)
    )
    if class_weights is None:
        if classes is None:
            return backgrounds, None, np.ones((1, 1))
    else:
        weights, counts = read.ragged_rows("class_weights", class_weights)
        refuse(
            weights < 0,
            lambda i: f"class_weights must not be negative, but are {read.shown(weights[i])}",
        )
    if classes is None:
        places = np.arange(weights.shape[1])
        return backgrounds, places + (places >= backgrounds[:, None]), weights
    listed, lengths = read.ragged_rows("classes", classes)
    listed, real = _labels("classes", listed), np.arange(listed.shape[1]) < lengths[:, None]
    clash = ((listed == backgrounds[:, None]) & real).any(axis=1)
    if background is None:
        backgrounds = np.where(clash, listed.min(axis=1, initial=0) - 1, 0)
    else:
        refuse(clash, lambda _: "the background is among the classes; leave it out of one")
    if class_weights is None:
        return backgrounds, listed, real
    refuse(counts != lengths, lambda _: "class_weights must hold one number for each of classes")
    return backgrounds, listed, weights
