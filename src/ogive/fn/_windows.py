"""Windows that may reach past the edges of a sample."""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.fn._arguments import choice, memoized
from ogive.fn._operands import per_channel
from ogive.graph import pointwise, views
from ogive.graph.lazy import Lazy
from ogive.graph.run import check_growth, refuse

_POLICIES = {
    "error": "error",
    "pad": "pad",
    "constant": "pad",
    "trim_to_shape": "trim",
    "clamp": "clamp",
    "edge": "clamp",
    "reflect": "reflect",
    "reflect_1001": "reflect",
    "reflect_101": "reflect_101",
    "wrap": "wrap",
}


@memoized
def policy_of(value: Any) -> str:
    return _POLICIES[choice("out_of_bounds_policy", value, list(_POLICIES))]


def taken(x: Lazy, start: Array, shapes: Array, policy: str, fill: Any) -> Lazy:
    """Crop the window of `shapes` at `start`, applying an out-of-bounds `policy`."""
    outside = (start < 0) | (start + shapes > x.shapes)
    if policy == "error":
        refuse(
            outside,
            lambda i: (
                "Slice can't be placed out of bounds with current policy. "
                f"A window of {tuple(shapes[i].tolist())} at {tuple(start[i].tolist())} "
                f"does not fit shape {x.shape(i)}{x.layout and ', layout ' + x.layout}; "
                'resize first, or pass out_of_bounds_policy="pad" or "trim_to_shape"'
            ),
            DataError,
        )
        return views.window(x, start, shapes)
    if policy == "trim":
        start, end = np.clip([start, start + shapes], 0, x.shapes)
        return views.window(x, start, end - start)
    check_growth(shapes, x.shapes)
    if policy == "pad":
        x, real = views.padded(x, start, shapes)
        filling = pointwise.along(x, *per_channel(x, "fill_values", fill, False), x.dtype)
        return x if real is None else views.filled(x, real, filling, inside=False)
    if not outside.any():
        return views.window(x, start, shapes)
    refuse(
        (x.shapes == 0).any(axis=1) & shapes.all(axis=1),
        lambda i: f"shape {x.shape(i)} is empty, so it has no edge to repeat; use the policy pad",
        DataError,
    )
    return views.bordered(x, start, shapes, policy)
