"""The `gaussian_blur`, `laplacian` and `filter` operators."""

import math
import re
from functools import cache
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, Array, DType
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError, LayoutError
from ogive.core.ragged import frozen
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._frames import per_frame_arguments
from ogive.fn._operands import operand, rescaled
from ogive.graph.filtering import filtered
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, operator
from ogive.graph.pointwise import saturated
from ogive.graph.run import NotYetKnown, refuse
from ogive.kernels.stages.filtering import Dense, Separable

LONGEST_GAUSSIAN = 32767
_LONGEST_DERIVATIVE = 23
_BORDERS = {
    **{name: name for name in ("reflect_101", "reflect", "wrap", "clamp", "constant")},
    "reflect_1001": "reflect",
}


def _filtered_axes(x: Lazy, volume: bool) -> tuple[int, int]:
    """Return the first axis to filter, and their number.

    Three axes without a layout are an image with channels, unless the arguments are for a `volume`.
    """
    assumed = {1: "W", 2: "HW", 3: "DHW" if volume else "HWC"}
    found = re.fullmatch("([FC]*)([^FC]{1,3})C?", x.layout or assumed.get(x.ndim, ""))
    if not found:
        has = f"layout {x.layout!r}" if x.layout else f"{x.ndim} axes and no layout"
        raise LayoutError(
            f"the input has {has}, but needs 1 to 3 axes to filter, with any frames (F) before "
            'them and any channels (C) before or after them, as in "HWC", "FCHW" or "DHWC"'
        )
    return len(found[1]), len(found[2])


def _output_dtype(x: Lazy, wanted: DType | None) -> DType:
    if (dtype := wanted or x.dtype) is BOOL:
        raise ArgumentTypeError('a weighted sum cannot be bool; give dtype="float32"')
    return dtype


def _prepared(data: Any, **arguments: Any) -> tuple[Lazy, int, list[Array]]:
    """Return the input, its first axis to filter, and each argument's number for each such axis."""
    lists = [read.ragged_rows(name, value) for name, value in arguments.items()]
    x = operand(data)
    axis, count = _filtered_axes(x, any((lengths == 3).any() for _, lengths in lists))
    samples = len(x.shapes) if any(len(values) != 1 for values, _ in lists) else 1
    spread = np.empty((len(lists), samples, count))
    for name, (values, lengths), own in zip(arguments, lists, spread, strict=True):
        _check_count(name, lengths, count)
        own[:] = np.where(lengths[:, None] == 1, values[:, :1], values)
    return x, axis, list(spread)


def _check_count(name: str, lengths: Array, count: int) -> None:
    refuse(
        (lengths != 1) & (lengths != count),
        lambda i: (
            f"{name} has {lengths[i]} values, but {count} axes are filtered; "
            "give one for each, or one for all"
        ),
    )


def _check_odd(name: str, sizes: Array, least: int, most: int, unset: Any = False) -> None:
    wrong = ((sizes % 2 != 1) | (sizes < least) | (sizes > most)) & np.logical_not(unset)
    refuse(
        wrong,
        lambda i: f"{name} must be odd and from {least} to {most}, not {sizes[i][wrong[i]][0]:g}",
    )


@operator()
@per_frame_arguments("sigma", "window_size")
@read.ignore_float_errors
def gaussian_blur(
    data: Data, /, *, sigma: PerSample = 0.0, window_size: PerSample = 0, dtype: DTypeLike = None
) -> Data:
    """Blur with a Gaussian window along each axis but the frames and the channels.

    The input is reflected at its edges, without repeating the outermost values.

    Args:
        data: A signal, image or volume, or a sequence of them.
        sigma: The standard deviation, in pixels: one for all axes, or one for each, outermost
            first. Where it is 0, it is `0.3 * (radius - 1) + 0.8`, from the window's radius.
        window_size: The window's odd length, for all axes or for each. Where it is 0, it is
            `2 * ceil(3 * sigma) + 1`.
        dtype: The result's dtype. The default is the input's.

    Examples:
        >>> gaussian_blur(np.array([0, 0, 0, 100, 0, 0, 0], np.uint8), sigma=0.6)
        array([ 0,  0, 17, 66, 17,  0,  0], dtype=uint8)
    """
    wanted = read.dtype_of(dtype)
    x, axis, (sigmas, sizes) = _prepared(data, sigma=sigma, window_size=window_size)
    result = _output_dtype(x, wanted)
    refuse(sigmas < 0, lambda i: f"sigma must not be negative, but is {sigmas[i].min():g}")
    refuse((sigmas == 0) & (sizes == 0), lambda _: "give a sigma or a window_size that is not 0")
    _check_odd("window_size", sizes, 1, LONGEST_GAUSSIAN, unset=sizes == 0)
    # The product is rounded to float32, as in DALI, so that a sigma of 1/3 has a radius of 1.
    radii = np.where(sizes == 0, np.ceil(sigmas.astype(np.float32) * np.float32(3)), sizes // 2)
    refuse(
        radii > LONGEST_GAUSSIAN // 2,
        lambda i: (
            f"a sigma of {sigmas[i].max():g} needs a window past the limit of "
            f"{LONGEST_GAUSSIAN}; give a smaller sigma, or a window_size"
        ),
    )
    sigmas = np.where(sigmas == 0, 0.3 * (radii - 1) + 0.8, sigmas)
    return filtered(x, axis, gaussian(sigmas, radii, x.dtype, result), result)


def gaussian(sigmas: Array, radii: Array, source: DType, result: DType) -> Separable:
    """Return normalised windows, given a row of `sigmas` and of `radii` for each sample.

    They leave out the taps at their ends that are too small to matter.
    """
    distances = np.arange(int(radii.max(initial=0)) + 1)
    weights = np.exp(-0.5 * (distances / sigmas[..., None]) ** 2) * (distances <= radii[..., None])
    # Summed from the outside in, a window gives the same bits beside any others in a batch.
    tails = 2 * np.add.accumulate(weights[..., ::-1], axis=-1)[..., ::-1]
    total, limits = tails[..., :1] - 1, np.finfo(dtypes.work(source).numpy)
    weights /= total
    if source.kind == "f" or result.kind == "f" or source.itemsize > 4:
        kept = weights >= limits.tiny
    else:
        # Together, the dropped taps move a sum by less than the rounding of its largest value.
        kept = tails > total * float(limits.epsneg)
    return Separable(weights[:, None], kept[:, None, :, 1:].sum(axis=-1))


@cache
def _sobel_windows() -> Array:
    """Return the smoothing windows and the second derivatives by radius, from the centre out."""
    count = _LONGEST_DERIVATIVE // 2 + 1
    windows = np.zeros((2, count, count))
    for radius in range(count):
        binomial = [math.comb(2 * radius, k) for k in range(2 * radius + 1)]
        windows[0, radius, : radius + 1] = binomial[radius:]
        if radius + 1 < count:
            windows[1, radius + 1, : radius + 2] = np.convolve(binomial, [1, -2, 1])[radius + 1 :]
    return frozen(windows)


@operator()
@per_frame_arguments("window_size", "smoothing_size", "scale")
@read.ignore_float_errors
def laplacian(
    data: Data,
    /,
    *,
    window_size: PerSample = 3,
    smoothing_size: PerSample | None = None,
    scale: PerSample | None = None,
    normalized_kernel: bool = False,
    dtype: DTypeLike = None,
) -> Data:
    """Sum the second derivatives along each axis but the frames and the channels.

    Each derivative is a Sobel filter, which also smooths along the other axes. The input is
    reflected at its edges, without repeating the outermost values.

    Args:
        data: A signal, image or volume, or a sequence of them.
        window_size: The length of a derivative's window, which is odd and from 3 to 23: one for
            all axes, or one for each, outermost first.
        smoothing_size: The length of the window that smooths an axis in the other axes'
            derivatives, which is odd and from 1 to 23. By default, a derivative is smoothed by
            windows as long as its own.
        scale: The factor of each derivative, or one for all. The default is 1.
        normalized_kernel: Whether to scale the derivatives so that their size does not depend on
            the windows' lengths. It replaces `scale`.
        dtype: The result's dtype. The default is the input's, to whose range the sums are clipped.

    Examples:
        >>> laplacian(np.array([0, 1, 4, 9, 16], np.uint8), dtype="float32")
        array([  2.,   2.,   2.,   2., -14.], dtype=float32)
    """
    wanted, normalized = read.dtype_of(dtype), read.switch("normalized_kernel", normalized_kernel)
    read.at_most_one(scale=scale, normalized_kernel=normalized or None)
    x, axis, (sizes, smoothing, scales) = _prepared(
        data,
        window_size=window_size,
        smoothing_size=1 if smoothing_size is None else smoothing_size,
        scale=1 if scale is None else scale,
    )
    _check_odd("window_size", sizes, 3, _LONGEST_DERIVATIVE)
    _check_odd("smoothing_size", smoothing, 1, _LONGEST_DERIVATIVE)
    # Term i is the derivative along axis i.
    derivative = np.eye(sizes.shape[1], dtype=np.int64)
    others = sizes[:, :, None] if smoothing_size is None else smoothing[:, None]
    radii = np.where(derivative, sizes[:, None], others).astype(np.int64) // 2
    weights = _sobel_windows()[derivative, radii]
    weights[:, :, -1] *= (4.0 ** (1 - radii.sum(axis=2)) if normalized else scales)[..., None]
    return rescaled(filtered(x, axis, Separable(weights, radii), _output_dtype(x, wanted)))


@operator(data=1)
@per_frame_arguments("anchor")
@read.ignore_float_errors
def filter(
    data: Data,
    weights: Data,
    fill_value: Data = None,
    /,
    *,
    anchor: PerSample = -1,
    border: str = "reflect_101",
    mode: str = "same",
    dtype: DTypeLike = None,
) -> Data:
    """Correlate with a filter: each output is the sum of the weights times the inputs below them.

    The filter is not flipped, and each frame and each channel is filtered alone.

    Args:
        data: A signal, image or volume, or a sequence of them.
        weights: The filter, with an axis for each axis of `data` but the frames and the channels.
            It may differ in shape and values from sample to sample, or from frame to frame.
        fill_value: The number outside the input if `border` is "constant". The default is 0.
        anchor: The position in the filter that lies over the output, for all axes or for each.
            -1 stands for half the filter's length, rounded down.
        border: How the input `abcd` goes on past its edges: "reflect_101" (`cb|abcd|cb`),
            "reflect_1001" or "reflect" (`ba|abcd|dc`), "wrap" (`cd|abcd|ab`), "clamp"
            (`aa|abcd|dd`) or "constant".
        mode: "same" keeps the shape. "valid" keeps only the outputs whose filter lies inside the
            input, and ignores `anchor` and `border`.
        dtype: The result's dtype. The default is the input's, to whose range the sums are clipped.

    Examples:
        >>> filter(np.array([[1, 2, 4], [8, 16, 32]]), [[-1, 1]], mode="valid")
        array([[ 1,  2],
               [ 8, 16]])
    """
    wanted, rule = read.dtype_of(dtype), _BORDERS[read.choice("border", border, list(_BORDERS))]
    valid = read.choice("mode", mode, ("same", "valid")) == "valid"
    values, sizes = _weights(weights)
    x = operand(data)
    axis, count = _filtered_axes(x, volume=sizes.shape[1] == 3)
    if count != sizes.shape[1]:
        raise ArgumentError(
            f"the filter has {sizes.shape[1]} axes, but the input has {count} to filter; "
            'give it as many, or name the frames and channels in the layout, as in "FHWC"'
        )
    refuse(sizes == 0, lambda i: f"the filter of shape {tuple(sizes[i].tolist())} is empty")
    if valid:
        taps = Dense(values, sizes, np.zeros_like(sizes))
        return filtered(x, axis, taps, _output_dtype(x, wanted), _valid_shapes(x, axis, sizes))
    fill = read.each("fill_value", 0 if fill_value is None else fill_value, finite=False)
    taps = Dense(values, sizes, _anchors(anchor, sizes), rule, saturated(fill, x.dtype))
    return filtered(x, axis, taps, _output_dtype(x, wanted))


def _weights(weights: Any) -> tuple[Array, Array]:
    """Return each sample's filter as a row, and its shape."""
    if weights is UNKNOWN:
        raise NotYetKnown
    values, _ = read.ragged_rows("the filter", weights, finite=False)
    if isinstance(weights, Lazy):
        return values, weights.shapes
    return values, np.array([read.constant("the filter", weights).shape], np.int64)


def _valid_shapes(x: Lazy, axis: int, sizes: Array) -> Array:
    shapes = x.shapes.copy()
    spatial = shapes[:, axis : axis + sizes.shape[1]]
    spatial -= sizes - 1
    refuse(
        (spatial < 1) & x.shapes.all(axis=1, keepdims=True),
        lambda i: (
            f"a filter of shape {tuple(sizes[i % len(sizes)].tolist())} does not fit in shape "
            f'{x.shape(i)}; give a smaller one, or mode="same"'
        ),
        DataError,
    )
    return np.maximum(shapes, 0)


def _anchors(anchor: Any, sizes: Array) -> Array:
    values, lengths = read.ragged_rows("anchor", anchor)
    _check_count("anchor", lengths, sizes.shape[1])
    given, sizes = np.broadcast_arrays(
        np.where(lengths[:, None] == 1, values[:, :1], values), sizes
    )
    refuse(
        (given < -1) | (given >= sizes) | (given % 1 != 0),
        lambda i: (
            f"anchor {read.shown(given[i])} is no position in a filter of shape "
            f"{tuple(sizes[i].tolist())}; give whole numbers within it, or -1 for its middle"
        ),
    )
    return np.where(given == -1, sizes // 2, given.astype(np.int64))
