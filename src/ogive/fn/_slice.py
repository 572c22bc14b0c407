"""The `slice` operator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DTypeError
from ogive.core.ragged import rounded
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, Numbers, PerSample
from ogive.fn._operands import (
    VOLUMES,
    gathered,
    letters_of,
    named_axes,
    operand,
    per_axis,
    ragged_axes,
    scattered,
)
from ogive.fn._windows import policy_of, taken
from ogive.graph import pointwise
from ogive.graph.node import operator
from ogive.graph.run import refuse


@operator(data=1)
def slice(
    data: Data,
    anchor: PerSample | None = None,
    extent: PerSample | None = None,
    /,
    *,
    start: PerSample | None = None,
    rel_start: PerSample | None = None,
    end: PerSample | None = None,
    rel_end: PerSample | None = None,
    shape: PerSample | None = None,
    rel_shape: PerSample | None = None,
    axis_names: str | None = None,
    axes: PerSample | Sequence[int] | None = None,
    normalized_anchor: bool = True,
    normalized_shape: bool = True,
    out_of_bounds_policy: str = "error",
    fill_values: Numbers = 0,
    dtype: DTypeLike = None,
) -> Data:
    """Extract a window along any axes.

    Give the window either by the two positional inputs or by keyword arguments. Both ends are
    rounded to integers. A negative start lies outside the sample, and does not count from the end.

    Args:
        data: The samples.
        anchor: The window's start, as a positional input.
        extent: The window's shape, as a positional input.
        start: The window's start.
        rel_start: The window's start, as a fraction of the sample's extent.
        end: The window's end, which is excluded.
        rel_end: The window's end, as a fraction of the sample's extent.
        shape: The window's shape.
        rel_shape: The window's shape, as a fraction of the sample's extent.
        axis_names: The axes that the numbers refer to. The default is "WH", so x comes first.
        axes: The same axes as indices. Without a layout, the default is (1, 0).
        normalized_anchor: Whether floats in `anchor` are fractions of the sample's extent.
        normalized_shape: Whether floats in `extent` are fractions of the sample's extent.
        out_of_bounds_policy: What to do if the window does not fit. "error" raises an error,
            "trim_to_shape" shrinks the window, and "pad" (or "constant") uses `fill_values`.
            "clamp" (or "edge") repeats the edge, and "wrap" continues from the other side.
            "reflect" (or "reflect_1001") mirrors the sample including its edge, and "reflect_101"
            without it.
        fill_values: The padding: one number, or one per channel.
        dtype: The output's dtype, by default the input's.

    Examples:
        >>> slice(np.arange(4), start=[-2], end=[5], axes=[0], out_of_bounds_policy="reflect_101")
        array([2, 1, 0, 1, 2, 3, 2])
    """
    policy, wanted = policy_of(out_of_bounds_policy), read.dtype_of(dtype)
    axis_names = letters_of(axis_names)
    read.at_most_one(axis_names=axis_names, axes=axes)
    if (anchor is None) != (extent is None):
        raise ArgumentError("give both an anchor and a shape as inputs, or neither")
    starts: dict[str, Any] = {"the anchor": anchor, "start": start, "rel_start": rel_start}
    ends: dict[str, Any] = {"the shape": extent, "end": end, "rel_end": rel_end}
    ends |= {"shape": shape, "rel_shape": rel_shape}
    first, last = read.at_most_one(**starts), read.at_most_one(**ends)
    relative = {
        "the anchor": read.switch("normalized_anchor", normalized_anchor),
        "the shape": read.switch("normalized_shape", normalized_shape),
    }
    x = operand(data)
    x = x._replace(term=pointwise.cast(x.term, wanted or x.dtype))
    if axis_names or (axes is None and x.layout):
        labelled = x._replace(layout=x.layout or VOLUMES.get(x.ndim, ""))
        chosen = np.array([named_axes(labelled, axis_names or "WH")])
        counts = np.array([chosen.size])
    else:
        chosen, counts = ragged_axes(x, (1, 0)[-x.ndim :] if axes is None else axes)
    extents = gathered(x.shapes, chosen)
    given = {
        name: read.single(name, per_axis(name, value, counts))
        for name, value in (starts | ends).items()
        if value is not None
    }
    if anchor is not None and given["the anchor"].dtype != given["the shape"].dtype:
        raise DTypeError("the anchor and the shape must both be integers, or both be floats")
    low, high = window_ends(extents, given, first, last, relative)
    origin = scattered(np.zeros_like(x.shapes), chosen, low)
    return taken(x, origin, scattered(x.shapes, chosen, high - low), policy, fill_values)


def window_ends(
    extents: Array,
    given: Mapping[str, Array],
    first: str | None,
    last: str | None,
    relative: Mapping[str, bool],
) -> tuple[Array, Array]:
    """Return where a window starts and ends along axes of `extents`.

    `first` and `last` are the names in `given` of its start, and of its end or shape. An argument
    holds fractions if its name starts with "rel", or if it has floats and `relative` says so.
    """

    # Each product uses the same precision as in DALI, because that decides how ties are rounded.
    def cells(name: str) -> Any:
        values = given[name]
        if name.startswith("rel"):
            return (values * extents).astype(np.float32).astype(np.float64)
        return values * (extents if relative.get(name) and values.dtype.kind == "f" else 1)

    low = cells(first).astype(np.float64) if first else np.zeros(extents.shape)
    if first and last and first.startswith("rel") and last.startswith("rel") and "shape" in last:
        high = (given[first].astype(np.float64) + given[last]) * extents
        high = np.where(given[last] >= 0, np.maximum(high, low), high)
    else:
        high = cells(last) + (low if "shape" in last else 0) if last else extents
    low, high = (rounded(end.clip(-(2**50), 2**50)) for end in np.broadcast_arrays(low, high))
    refuse(
        high < low,
        lambda i: (
            f"the window ends at {read.shown(high[i])}, before its start {read.shown(low[i])}"
        ),
    )
    return low, high
