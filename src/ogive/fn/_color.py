"""Brightness, contrast, and linear maps of colour."""

from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import UINT8, DType
from ogive.core.errors import DataError, DTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._frames import per_frame_arguments
from ogive.fn._operands import FRAMES, image, white
from ogive.graph import pointwise
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import refuse

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_TO_RGB = np.linalg.inv(_TO_YIQ)
# Rotating the hue by h and scaling the saturation by s is the matrix _GREY + s * (cos(h) * _COSINE
# + sin(h) * _SINE).
_GREY, _COSINE, _SINE = (
    _TO_RGB @ np.array(part) @ _TO_YIQ
    for part in (np.diag([1, 0, 0]), np.diag([0, 1, 1]), [[0, 0, 0], [0, 0, 1], [0, -1, 0]])
)


def _checked_white(dtype: DType) -> float:
    if dtype.kind == "b":
        raise DTypeError("colours cannot be bool; cast them first")
    return white(dtype)


@read.ignore_float_errors
def _adjusted(data: Any, dtype: Any, gain: Any, shift: Any, contrast: Any, center: Any) -> Lazy:
    wanted, gain = read.dtype_of(dtype), read.reals("brightness", gain)
    shift, contrast = read.reals("brightness_shift", shift), read.reals("contrast", contrast)
    center = None if center is None else read.reals("contrast_center", center)
    x = image(data, FRAMES, needs="")
    wanted, work = wanted or x.dtype, dtypes.work(x.dtype)
    if center is None:
        center = (_checked_white(x.dtype) + (x.dtype.kind != "f")) / 2
    offset = shift * _checked_white(wanted) + gain * (1 - contrast) * center
    factors = (pointwise.scalar(values, work) for values in (gain * contrast, offset))
    term = pointwise.apply("fma", pointwise.cast(x.term, work), *factors)
    return x._replace(term=pointwise.cast(term, wanted))


@operator()
@per_frame_arguments("brightness", "brightness_shift", "contrast", "contrast_center")
def brightness_contrast(
    data: Data,
    /,
    *,
    brightness: PerSample = 1,
    brightness_shift: PerSample = 0,
    contrast: PerSample = 1,
    contrast_center: PerSample | None = None,
    dtype: DTypeLike = None,
) -> Data:
    """Adjust the brightness and contrast of an image.

    The result is `brightness_shift * white + brightness * (center + contrast * (x - center))`,
    where white is 1 for a float output and otherwise the largest value of the output's dtype.
    Each argument but `dtype` may vary by frame.

    Args:
        data: The image.
        brightness: The factor that multiplies the values.
        brightness_shift: The amount to add, as a fraction of white.
        contrast: The factor that multiplies each value's distance from the centre.
        contrast_center: The value that contrast leaves unchanged. The default is half of the
            input's white: 0.5 for floats and 128 for uint8.
        dtype: The output's dtype, by default the input's. Changing it does not rescale the values.

    Examples:
        >>> brightness_contrast(np.uint8([[100, 200]]), contrast=2)
        array([[ 72, 255]], dtype=uint8)
    """
    return _adjusted(data, dtype, brightness, brightness_shift, contrast, contrast_center)


@operator()
@per_frame_arguments("brightness", "brightness_shift")
def brightness(
    data: Data,
    /,
    *,
    brightness: PerSample = 1,
    brightness_shift: PerSample = 0,
    dtype: DTypeLike = None,
) -> Data:
    """Adjust the brightness of an image to `brightness_shift * white + brightness * x`.

    The arguments are those of `brightness_contrast`.
    """
    return _adjusted(data, dtype, brightness, brightness_shift, 1, None)


@operator()
@per_frame_arguments("contrast", "contrast_center")
def contrast(
    data: Data,
    /,
    *,
    contrast: PerSample = 1,
    contrast_center: PerSample | None = None,
    dtype: DTypeLike = None,
) -> Data:
    """Adjust the contrast of an image to `center + contrast * (x - center)`.

    The arguments are those of `brightness_contrast`.
    """
    return _adjusted(data, dtype, 1, 0, contrast, contrast_center)


@read.ignore_float_errors
def _twisted(data: Any, wanted: DType | None, **given: Any) -> Lazy:
    values = {name: read.reals(name, value) for name, value in given.items()}
    one = np.ones(1)
    angle = np.radians(values.get("hue", 0 * one))[:, None, None]
    saturation, contrast = values.get("saturation", one)[:, None, None], values.get("contrast", one)
    gain = values.get("brightness", one) * values.get("value", one)
    x = image(data, FRAMES | {1: "C", 2: ""}, needs="C")
    axis = x.layout.index("C")
    refuse(
        x.shapes[:, axis] != 3,
        lambda i: (
            f"shape {x.shape(i)}, layout {x.layout}, has not the 3 channels of RGB; "
            "decode to RGB, or slice the channels first"
        ),
        DataError,
    )
    twist = _GREY + saturation * (np.cos(angle) * _COSINE + np.sin(angle) * _SINE)
    offset = gain * (1 - contrast) * (0.5 if _checked_white(x.dtype) == 1 else 128)
    mixed = pointwise.mixed(x, axis, (gain * contrast)[:, None, None] * twist, offset)
    return mixed._replace(term=pointwise.cast(mixed.term, wanted or x.dtype))


@operator()
@per_frame_arguments("hue", "saturation", "brightness", "contrast")
def color_twist(
    data: Data,
    /,
    *,
    hue: PerSample = 0,
    saturation: PerSample = 1,
    brightness: PerSample = 1,
    contrast: PerSample = 1,
    dtype: DTypeLike = None,
) -> Data:
    """Adjust the hue, saturation, brightness and contrast of an RGB image.

    As in DALI, this is a linear map through the YIQ colour space, which only approximates HSV.
    Each argument but `dtype` may vary by frame.

    Args:
        data: An image with three channels.
        hue: The angle in degrees by which colours are rotated about the grey axis.
        saturation: The factor for the saturation. 0 gives grey.
        brightness: The factor that multiplies the values.
        contrast: The factor for each value's distance from the centre, which is 0.5 for floats and
            128 for every integer dtype.
        dtype: The output's dtype, by default the input's. Changing it does not rescale the values.

    Examples:
        >>> color_twist(np.uint8([[[255, 0, 0]]]), saturation=0)
        array([[[76, 76, 76]]], dtype=uint8)
    """
    given = {"hue": hue, "saturation": saturation, "brightness": brightness, "contrast": contrast}
    return _twisted(data, read.dtype_of(dtype), **given)


@operator()
@per_frame_arguments("hue", "saturation", "value")
def hsv(
    data: Data,
    /,
    *,
    hue: PerSample = 0,
    saturation: PerSample = 1,
    value: PerSample = 1,
    dtype: DTypeLike = "uint8",
) -> Data:
    """Adjust the hue, saturation and value of an RGB image.

    This is `color_twist` with `value` as the brightness. The default `dtype` is uint8, even for a
    float input.
    """
    return _twisted(
        data, read.dtype_of(dtype) or UINT8, hue=hue, saturation=saturation, value=value
    )


@operator()
@per_frame_arguments("hue")
def hue(data: Data, /, *, hue: PerSample = 0, dtype: DTypeLike = None) -> Data:
    """Rotate the colours of an RGB image by `hue` degrees. See `color_twist` for the arguments."""
    return _twisted(data, read.dtype_of(dtype), hue=hue)


@operator()
@per_frame_arguments("saturation")
def saturation(data: Data, /, *, saturation: PerSample = 1, dtype: DTypeLike = None) -> Data:
    """Multiply an RGB image's saturation, where 0 gives grey.

    See `color_twist` for the arguments.
    """
    return _twisted(data, read.dtype_of(dtype), saturation=saturation)
