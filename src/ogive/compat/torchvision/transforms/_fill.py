"""The argument `fill`, and other arguments that may be a dict by the type of the input."""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._operands import per_channel
from ogive.graph.lazy import Lazy

_TYPE_NAMES = {"mask": ["Mask"], "boxes": ["BoundingBoxes"], "image": ["Image", "Tensor"]}


def for_kind(name: str, value: Any, kind: str, layout: str) -> Any:
    """Return an argument, or if it is a dict by type, its entry for an image, a mask or boxes."""
    if not isinstance(value, dict):
        return value
    # PIL's and tv_tensors' classes are both called Image. The one that suits the layout wins.
    keys = sorted(value, key=lambda key: ("PIL" in str(key)) == (layout == "HWC"))
    by_name = {getattr(key, "__name__", key): value[key] for key in keys}
    for key in (*_TYPE_NAMES[kind], "others"):
        if key in by_name:
            return by_name[key]
    raise ArgumentError(f'{name} has no entry for {_TYPE_NAMES[kind][0]}; add one, or "others"')


def checked_fill(fill: Any) -> Any:
    """Return `fill`, which must be None, a number, a number for each channel, or a dict of them."""
    for each in fill.values() if isinstance(fill, dict) else [fill]:
        if each is not None:
            read.constant("fill", each)
    return fill


def fill_for(fill: Any, x: Lazy, kind: str = "image") -> Array:
    """Return the fill values, of shape (1, channels or 1). Only floats keep a fraction."""
    value = for_kind("fill", fill, kind, x.layout)
    if value is None:
        return np.zeros((1, 1))
    values = per_channel(x, "fill", value, finite=False)[1]
    return values if x.dtype.kind == "f" else np.trunc(values)
