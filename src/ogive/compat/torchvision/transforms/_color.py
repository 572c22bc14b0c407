"""Transforms that change an image's colours."""

from collections.abc import Sequence
from copy import copy
from typing import Any, TypeAlias

import numpy as np

from ogive.compat.torchvision.transforms._base import Transform, probability
from ogive.compat.torchvision.transforms._items import Item, check_colors
from ogive.core import dtypes, hashing
from ogive.core.dtypes import BOOL, UINT8, Array
from ogive.core.errors import ArgumentError, DataError, DTypeError, named
from ogive.fn import _arguments as read
from ogive.fn._operands import white
from ogive.graph import colors, views
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import refuse

_Amount: TypeAlias = float | Sequence[float] | None


def number_range(name: str, value: Any, least: float, most: float = np.inf) -> tuple[float, float]:
    """Return the ends of a range, which is given as two numbers or as one for both."""
    ends = read.constant(name, value).astype(np.float64).ravel()
    if len(ends) not in (1, 2) or not np.isfinite(ends).all():
        raise ArgumentError(f"{name} must be one or two finite numbers, not {ends.tolist()}")
    low, high = ends[[0, -1]].tolist()
    if not least <= low <= high <= most:
        limits = f"from {least:g} to {most:g}" if most < np.inf else f"at least {least:g}"
        raise ArgumentError(f"{name} must be (min, max), in order and {limits}, not {(low, high)}")
    return low, high


class ColorTransform(Transform):
    """A transform that computes with an image's values, which must therefore be colours."""

    def _palette(self, x: Lazy, parameters: Any) -> Lazy:
        raise DataError(
            'the values of a PIL image of mode "P" or "1" are not colours; call its '
            'convert("RGB") or convert("L") first'
        )


class _GreyOrRGB(ColorTransform):
    """A transform that gives each channel a meaning."""

    def _changes(self, item: Item) -> bool:
        check_colors(item)
        return super()._changes(item)


def _checked(x: Lazy) -> Lazy:
    """Refuse all but grey and RGB images of uint8 or floats."""
    if x.dtype is not UINT8 and x.dtype.kind != "f":
        raise DTypeError(
            f"the image is {x.dtype}, but must be uint8 or float; put "
            "ToDtype(torch.float32, scale=True) first"
        )
    channels = x.shapes[:, x.layout.index("C")]
    refuse(
        (channels != 1) & (channels != 3),
        lambda i: (
            f"shape {x.shape(i)}, layout {x.layout}, has {channels[i]} channels, not 1 or 3; "
            "convert the image to RGB or grey"
        ),
        DataError,
    )
    refuse(
        channels != channels[:1],
        lambda i: f"it has {channels[i]} channels, not {channels[0]}; give all samples as many",
        DataError,
    )
    return x


class ColorJitter(_GreyOrRGB):
    """Change the brightness, contrast, saturation and hue by random amounts, in a random order.

    Each argument is a range (min, max), or the greatest distance from the amount that changes
    nothing. Float images must be on the scale from 0 to 1, to which each change clamps them.

    Args:
        brightness: The factor for the values.
        contrast: The factor for each value's distance from the image's mean grey.
        saturation: The factor for each value's distance from its pixel's grey.
        hue: The fraction of a turn, from -0.5 to 0.5, that is added to the hue of HSV.

    Examples:
        >>> ColorJitter(brightness=(0.5, 0.5), hue=(1 / 3, 1 / 3))(np.uint8([[[200, 0, 0]]]))
        array([[[  0, 100,   0]]], dtype=uint8)
    """

    _random = True
    _p = 1.0
    """The probability that a sample is changed."""

    def __init__(
        self,
        brightness: _Amount = None,
        contrast: _Amount = None,
        saturation: _Amount = None,
        hue: _Amount = None,
    ) -> None:
        super().__init__()
        with named("ColorJitter"):
            self.brightness = _amounts("brightness", brightness, 1, 0, np.inf)
            self.contrast = _amounts("contrast", contrast, 1, 0, np.inf)
            self.saturation = _amounts("saturation", saturation, 1, 0, np.inf)
            self.hue = _amounts("hue", hue, 0, -0.5, 0.5)

    def _sometimes(self, p: float) -> "ColorJitter":
        """Return a copy that changes each sample with the probability `p`."""
        other = copy(self)
        other._p = p
        return other

    def _parameters_for(self, sizes: Array, keys: Array) -> tuple[Array, Array, Array]:
        ranges = self.brightness, self.contrast, self.saturation, self.hue
        used = np.flatnonzero([ends is not None for ends in ranges])
        low, high = np.array([ends or (0, 0) for ends in ranges]).T
        draws = hashing.uniform(keys, 9)
        steps = colors.BRIGHTNESS + used[draws[:, used].argsort(axis=1)]
        return steps, low + (high - low) * draws[:, 4:8], draws[:, 8] < self._p

    def _image(self, x: Lazy, parameters: tuple[Array, Array, Array]) -> Lazy:
        return colors.jittered(_checked(x), *parameters)


def _amounts(
    name: str, value: Any, centre: float, least: float, most: float
) -> tuple[float, float] | None:
    """Return the range of one of `ColorJitter`'s arguments, or None if it changes nothing."""
    if value is None:
        return None
    if read.constant(name, value).size == 1:
        if not 0 <= (distance := read.number(name, value)) <= most:
            limits = f"from 0 to {most:g}" if most < np.inf else "at least 0"
            raise ArgumentError(f"{name} must be {limits}, not {distance:g}")
        value = max(centre - distance, least), centre + distance
    ends = number_range(name, value, least, most)
    return None if ends == (centre, centre) else ends


class Grayscale(_GreyOrRGB):
    """Convert an image to grey.

    Args:
        num_output_channels: 1, or 3 for an RGB image whose channels are equal.

    Examples:
        >>> Grayscale()(np.uint8([[[255, 0, 0], [0, 255, 0]]]))[..., 0]
        array([[ 76, 150]], dtype=uint8)
    """

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        with named("Grayscale"):
            if (count := read.number("num_output_channels", num_output_channels)) not in (1, 3):
                raise ArgumentError(f"num_output_channels must be 1 or 3, not {count:g}")
        self.num_output_channels = int(count)

    def _image(self, x: Lazy, parameters: None) -> Lazy:
        axis, shapes = _checked(x).layout.index("C"), x.shapes.copy()
        shapes[:, axis] = self.num_output_channels
        if (shapes == x.shapes).all():
            return colors.greyed(x, np.ones(1, bool))
        return views.broadcast(colors.grey(x), shapes)._replace(layout=x.layout)


class RandomGrayscale(_GreyOrRGB):
    """Make an image grey with the probability `p`. It keeps its number of channels.

    Examples:
        >>> RandomGrayscale(1)(np.uint8([[[255, 0, 0]]]))
        array([[[76, 76, 76]]], dtype=uint8)
    """

    _random = True

    def __init__(self, p: float = 0.1) -> None:
        super().__init__()
        with named("RandomGrayscale"):
            self.p = probability("p", p)

    def _parameters_for(self, sizes: Array, keys: Array) -> Array:
        return hashing.uniform(keys, 1)[:, 0] < self.p

    def _image(self, x: Lazy, parameters: Array) -> Lazy:
        return colors.greyed(_checked(x), parameters)


class RandomSolarize(ColorTransform):
    """Invert the values that are at least `threshold`, with the probability `p`.

    Args:
        threshold: On the image's own scale, which is from 0 to 1 for floats.
        p: The probability that an image is changed.

    Examples:
        >>> RandomSolarize(128, p=1)(np.uint8([[0, 127, 128, 255]]))
        array([[  0, 127, 127,   0]], dtype=uint8)
    """

    _random = True

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__()
        with named("RandomSolarize"):
            self.threshold, self.p = read.number("threshold", threshold), probability("p", p)

    def _parameters_for(self, sizes: Array, keys: Array) -> Array:
        return hashing.uniform(keys, 1)[:, 0] < self.p

    def _image(self, x: Lazy, parameters: Array) -> Lazy:
        if x.dtype is BOOL:
            raise DTypeError("the image is bool, which has no levels to invert; cast it first")
        top, is_float = white(x.dtype), x.dtype.kind == "f"
        if self.threshold > top:
            if x.layout == "HWC" and not is_float:  # Pillow takes 256 for "never".
                return x
            raise ArgumentError(
                f"threshold is {self.threshold:g}, but the white of {x.dtype} is {top:g}; give it "
                "on the image's scale"
            )
        if is_float:
            values = cast(x.term, work := dtypes.work(x.dtype))
            least = cast(scalar(self.threshold, x.dtype), work)
            signs, whites = scalar(np.where(parameters, -1, 1), work), scalar(parameters, work)
            inverted = apply("fma", values, signs, whites)
        else:
            values, least = x.term, scalar(np.ceil(self.threshold), x.dtype)
            masks = parameters.astype(x.dtype.numpy) * np.iinfo(x.dtype.numpy).max
            inverted = apply("xor", values, scalar(masks, x.dtype))
        term = apply("where", apply("ge", values, least, dtype=BOOL), inverted, values)
        return x._replace(term=cast(term, x.dtype))
