"""`slice`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.errors import ArgumentError, DTypeError
from ogive.core.ragged import rounded
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, Numbers, PerSample
from ogive.fn._operands import (
    VOLUMES,
    gathered,
    letters_of,
    named_axes,
    numbered_axes,
    operand,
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
    """Take a window along any axes: by default "WH", or (1, 0) without a layout, so x comes first.

    Give it as two more inputs, its anchor and its shape, or by name. Floats in those inputs are
    fractions of the extent unless `normalized_anchor` or `normalized_shape` is False, as `rel_`
    arguments always are. Both ends are rounded. A negative start lies outside the sample.

    `out_of_bounds_policy` is "error"; "pad" (or "constant"), with one of `fill_values` for each
    channel or one for all; "trim_to_shape"; "clamp" (or "edge"); "reflect" (or "reflect_1001"),
    which repeats the edge; "reflect_101", which does not; or "wrap".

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
    else:
        chosen = numbered_axes(x, (1, 0)[-x.ndim :] if axes is None else axes)
    extents = gathered(x.shapes, chosen)
    given = {
        name: read.single(name, read.rows(name, value, [chosen.shape[1]]))
        for name, value in (starts | ends).items()
        if value is not None
    }
    if anchor is not None and given["the anchor"].dtype != given["the shape"].dtype:
        raise DTypeError("the anchor and the shape must both be integers, or both be floats")

    # Each product has the precision that it has in DALI, which decides the ties.
    def cells(name: str) -> Any:
        values = given[name]
        if name.startswith("rel"):
            return (values * extents).astype(np.float32).astype(np.float64)
        return values * (extents if relative.get(name) and values.dtype.kind == "f" else 1)

    low = cells(first).astype(np.float64) if first else np.zeros(extents.shape)
    if (first, last) == ("rel_start", "rel_shape"):
        high = (given["rel_start"].astype(np.float64) + given["rel_shape"]) * extents
        high = np.where(given["rel_shape"] >= 0, np.maximum(high, low), high)
    else:
        high = cells(last) + (low if "shape" in last else 0) if last else extents
    low, high = (rounded(end.clip(-(2**50), 2**50)) for end in np.broadcast_arrays(low, high))
    refuse(
        high < low,
        lambda i: (
            f"the window ends at {read.shown(high[i])}, before its start {read.shown(low[i])}"
        ),
    )
    origin = scattered(np.zeros_like(x.shapes), chosen, low)
    return taken(x, origin, scattered(x.shapes, chosen, high - low), policy, fill_values)
