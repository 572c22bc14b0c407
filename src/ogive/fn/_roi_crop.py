"""The `roi_random_crop` operator."""

from typing import Any

import numpy as np

from ogive.core import hashing
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._operands import operand
from ogive.graph import small
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, operator
from ogive.graph.run import NotYetKnown, current, refuse


@operator(unread=0)
def roi_random_crop(
    data: Data = None,
    /,
    *,
    crop_shape: PerSample,
    roi_start: PerSample,
    roi_end: PerSample | None = None,
    roi_shape: PerSample | None = None,
    in_shape: PerSample | None = None,
    seed: int | None = None,
) -> Data:
    """Place a window so that it covers as much as it can of a region, and return its start.

    On each axis, the window contains a smaller region and lies inside a larger one. Its start is
    uniform over the positions that do so, and is int64. Each argument holds a number for each axis,
    or one for all.

    Args:
        data: The sample, inside which the window stays. Only its shape is used.
        crop_shape: The window's shape.
        roi_start: Where the region of interest starts.
        roi_end: Its exclusive end.
        roi_shape: Its shape, instead of `roi_end`.
        in_shape: The sample's shape, instead of `data`. Without both, the window has no bounds.
        seed: The operator's own seed, instead of the pipeline's.

    Examples:
        >>> roi_random_crop(np.zeros((9, 9)), crop_shape=4, roi_start=[0, 3], roi_end=[2, 7])
        array([0, 3])
    """
    if not (far := read.at_most_one(roi_end=roi_end, roi_shape=roi_shape)):
        raise ArgumentError("give roi_end or roi_shape")
    read.at_most_one(data=data, in_shape=in_shape)
    seed = read.seed_of(seed)
    given: dict[str, Any] = {"crop_shape": crop_shape, "roi_start": roi_start}
    given[far] = roi_shape if roi_end is None else roi_end
    if in_shape is not None:
        given["in_shape"] = in_shape
    found = {name: _coordinates(name, value) for name, value in given.items()}
    if data is UNKNOWN:
        raise NotYetKnown
    if data is not None:
        # The shape is all that is needed, so the values stay on whichever device they are.
        found["the input's shape"] = (data if isinstance(data, Lazy) else operand(data)).shapes
    if not current().size:
        return small.holding(np.zeros((0, 0), np.int64))
    lengths = [values.shape[1] for values in found.values()]
    ndim = max(lengths) if data is None else lengths[-1]
    for name, values in found.items():
        if values.shape[1] not in (1, ndim):
            raise ArgumentError(f"{name} must hold 1 or {ndim} numbers, not {values.shape[1]}")
    zeros = np.zeros((current().size, ndim), np.int64)
    crop, start, end, *bounds = (zeros + values for values in found.values())
    end = start + end if roi_end is None else end
    refuse(crop < 0, lambda i: f"crop_shape must not be negative, but is {read.shown(crop[i])}")

    def region(i: int) -> str:
        return f"the region from {read.shown(start[i])} to {read.shown(end[i])}"

    refuse(end < start, lambda i: f"{region(i)} ends before it starts; swap the two")
    low, high = np.minimum(start, end - crop), np.maximum(start, end - crop)
    if bounds:
        shape = bounds[0]
        refuse(
            crop > shape,
            lambda i: (
                f"crop_shape {read.shown(crop[i])} is larger than the input's shape "
                f"{read.shown(shape[i])}; pad the input, or leave it out for an unbounded window"
            ),
        )
        refuse(
            (start < 0) | (end > shape),
            lambda i: f"{region(i)} reaches outside the shape {read.shown(shape[i])}; clip it",
        )
        low, high = np.maximum(low, 0), np.minimum(high, shape - crop)
    draws = hashing.uniform(current().keys(seed), ndim)
    return small.holding(low + (draws * (high - low + 1)).astype(np.int64))


@read.memoized
def _coordinates(name: str, value: Any) -> Array:
    if isinstance(value, Lazy) and not current().size:
        return np.zeros((0, 1), np.int64)
    values = read.even_rows(name, value)
    if values.dtype.kind == "f":
        refuse(values % 1 != 0, lambda i: f"{name} must be whole, not {read.shown(values[i])}")
    read.single(name, values)  # This refuses numbers so large that their sums might overflow.
    return values.astype(np.int64, copy=False)
