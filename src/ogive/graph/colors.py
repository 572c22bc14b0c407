"""Greys and colour adjustments that round as torchvision's do.

An image is uint8 or float, and all samples have 1 channel or all have the 3 of RGB. A uint8 image
whose layout is HWC is rounded as Pillow would round it, and any other as a tensor.
"""

from collections.abc import Sequence

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, INT32, UINT8, Array, DType
from ogive.graph import views
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import apply, cast, mixing, scalar
from ogive.graph.reduction import reduced
from ogive.graph.run import current
from ogive.kernels.emit.jitter import (
    BRIGHTNESS,
    CONTRAST,
    HUE,
    PILLOW_LUMA,
    SATURATION,
    STEP_BITS,
    TENSOR_LUMA,
)
from ogive.kernels.stages.terms import Apply, Scalar, Term

__all__ = [
    "BRIGHTNESS", "CONTRAST", "HUE", "SATURATION", "grey", "greyed", "jittered", "mean_grey",
]  # fmt: skip

_GREATEST_FACTOR = 1e30
"""A larger factor could become infinite in float32, and would then turn 0 into NaN."""


def _like_pillow(x: Lazy) -> bool:
    return x.layout == "HWC" and x.dtype is UINT8


def _is_rgb(x: Lazy) -> bool:
    return bool((x.shapes[:1, x.layout.index("C")] == 3).any())


def _luma(x: Lazy, channels: Sequence[Term]) -> Term:
    """Return the grey of the red, green and blue of `x`, as floats."""
    work = dtypes.work(x.dtype)
    *weights, bias = PILLOW_LUMA if _like_pillow(x) else TENSOR_LUMA
    term = scalar(bias, work)
    for channel, weight in zip(channels, weights, strict=True):
        term = apply("fma", cast(channel, work), scalar(weight, work), term)
    return apply("floor", term) if x.dtype is UINT8 else term


def grey(x: Lazy) -> Lazy:
    """Return the grey of `x`, in one channel."""
    if not _is_rgb(x):
        return x
    axis = x.layout.index("C")
    x = x.staged() if x.mixed == axis else x  # Otherwise each channel would get its own stage.
    along = np.broadcast_to(np.arange(x.ndim) == axis, x.shapes.shape)
    planes = [views.window(x, along * k, np.where(along, 1, x.shapes)) for k in range(3)]
    return planes[0]._replace(term=cast(_luma(x, [plane.term for plane in planes]), x.dtype))


def greyed(x: Lazy, chosen: Array) -> Lazy:
    """Give every channel the grey of `x`, in the samples for which `chosen` holds."""
    if not _is_rgb(x):
        return x
    x = mixing(x, x.layout.index("C"))
    values = cast(x.term, work := dtypes.work(x.dtype))
    luma = _luma(x, [Apply(work, "channel", (values,), k) for k in range(3)])
    return x._replace(term=apply("where", Scalar(BOOL, chosen), cast(luma, x.dtype), x.term))


def mean_grey(x: Lazy) -> Lazy:
    """Return the mean grey of each image, about which its contrast changes. All axes are kept."""
    first = x.layout.index("H")
    mean = reduced(grey(x), [first, first + 1], "mean", dtypes.work(x.dtype))
    return mean._replace(term=cast(mean.term, UINT8)) if _like_pillow(x) else mean


def jittered(x: Lazy, steps: Array, amounts: Array, chosen: Array | bool = True) -> Lazy:
    """Apply to each sample its own list of adjustments.

    The stages do not depend on the order of the lists. If there is a change of contrast, one map
    does what comes before it, and another does the rest once the mean grey is known.

    Args:
        x: The images.
        steps: A row for each sample, with each of `BRIGHTNESS`, `CONTRAST`, `SATURATION` and `HUE`
            at most once. Either all rows have `CONTRAST`, or none has.
        amounts: A row for each sample, with the three factors and the hue's shift in turns.
        chosen: Whether each sample is changed at all.
    """
    if not _is_rgb(x):
        steps = steps[steps <= CONTRAST].reshape(len(steps), (steps[:1] <= CONTRAST).sum())
    if not steps.size:
        return x
    lists = chosen * (steps @ (1 << STEP_BITS * np.arange(steps.shape[1])))
    work = dtypes.work(x.dtype)
    scalars, unused = _scalars(amounts, _like_pillow(x), work), scalar(0, work)
    if CONTRAST not in steps:
        return _adjusted(x, lists, unused, scalars)
    bits = STEP_BITS * (steps == CONTRAST).argmax(axis=1)
    if steps.shape[1] > 1:
        x = _adjusted(x, lists & (1 << bits) - 1, unused, scalars)
        x = x._replace(operators=(*x.operators, current().operator))
    if steps.shape[1] > 1 or x.origin is None:
        x = _staged_in_planes(x)
    means = views.broadcast(mean_grey(x), x.shapes)
    return _adjusted(x, lists >> bits, cast(means.term, work), scalars)


def _scalars(amounts: Array, pillow: bool, work: DType) -> list[Term]:
    """Return the last operands of a "jitter" operation."""
    *factors, shift = np.minimum(amounts, _GREATEST_FACTOR).T
    columns = [np.trunc(shift * 255) % 256 if pillow else shift]
    columns += [column for factor in factors for column in (factor, 1 - factor)]
    return [Scalar(work, column) for column in np.array(columns, work.numpy)]


def _adjusted(x: Lazy, lists: Array, mean: Term, scalars: list[Term]) -> Lazy:
    name, channels = "jitter_pillow" if _like_pillow(x) else "jitter_tensor", 1
    if _is_rgb(x):
        x, channels = mixing(x, x.layout.index("C")), 3
    pixels = x.term if x.dtype is UINT8 else cast(x.term, dtypes.work(x.dtype))
    operands = pixels, Scalar(INT32, lists.astype(np.int32)), mean, *scalars
    term = cast(Apply(pixels.dtype, name, operands, channels), x.dtype)
    return x._replace(term=term, whole=None)  # Only a map stage has these operations.


def _staged_in_planes(x: Lazy) -> Lazy:
    """End the stage with each channel apart, so that its readers need not separate them again."""
    if x.layout != "HWC":
        return x.staged()
    return views.transposed(views.transposed(x, [2, 0, 1], "CHW").staged(), [1, 2, 0], "HWC")
