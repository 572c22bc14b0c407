"""Converting a constant argument to the type that DALI declares for it.

DALI passes each through `int`, `float` or `bool`. So programs give it `0.02 * 16000` as a length,
or the string "1e-5" that YAML makes of a small number.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from ogive.graph.node import Node

_WHOLE = {
    "align", "axes", "blue_position", "depthwise", "end", "flip_x", "flip_y", "flip_z",
    "horizontal", "in_anchors", "in_ids", "indices", "keys", "mirror", "new_order", "out_anchors",
    "out_length", "output_size", "shape", "shapes", "smoothing_size", "src_dims", "start", "tile",
    "vertical", "window_size", "filter.anchor", "jpeg_compression_distortion.quality",
    "paste.fill_value", "sphere.mask", "water.mask", "random_resized_crop.size",
    "readers.numpy.roi_start", "readers.numpy.roi_end", "readers.numpy.roi_shape",
    "segmentation.random_mask_pixel.foreground", "segmentation.random_mask_pixel.value",
    "segmentation.random_object_bbox.background", "segmentation.random_object_bbox.classes",
    "segmentation.random_object_bbox.threshold", "roi_random_crop.crop_shape",
    "roi_random_crop.in_shape", "roi_random_crop.roi_end", "roi_random_crop.roi_shape",
    "roi_random_crop.roi_start",
    "random_bbox_crop.crop_shape", "random_bbox_crop.input_shape", "bbox_rotate.input_shape",
    "decoders.video.start_frame", "decoders.video.end_frame", "decoders.video.sequence_length",
    "decoders.video.stride", "decoders.video.frames",
}  # fmt: skip
"""The arguments that DALI holds as integers, although their annotations allow floats."""
_REAL = {"erase.shape"}
"""The exceptions to `_WHOLE`."""


def kind_of(operator: str, parameter: inspect.Parameter) -> type | None:
    """Return `bool`, `int` or `float` for an argument that holds numbers, and otherwise None."""
    hint, names = parameter.annotation, {parameter.name, f"{operator}.{parameter.name}"}
    allowed = set(get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint])
    allowed.discard(type(None))
    if allowed == {bool}:
        return bool
    if allowed <= {int, Sequence[int]} or (names & _WHOLE and not names & _REAL):
        return int
    return float if allowed & {float, Sequence[float], Node} else None


def conversion(operator: str, parameter: inspect.Parameter) -> Callable[[Any], Any]:
    return partial(_converted, kind_of(operator, parameter))


def _converted(kind: type | None, value: Any) -> Any:
    """Convert plain numbers and strings. What fails is left for the operator to refuse by name."""
    if kind is not None and isinstance(value, list) and kind is not bool:
        return [_converted(kind, x) for x in value]
    plain = isinstance(value, int | float | str | np.generic)
    if kind is not None and (plain or (isinstance(value, np.ndarray) and not value.ndim)):
        # An integer stays one, because a float cannot hold all the values of int64.
        exact = kind is float and isinstance(value, int | np.integer)
        with suppress(ValueError, OverflowError):
            return int(value) if exact else kind(value)
    return value
