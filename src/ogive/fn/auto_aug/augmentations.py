"""The built-in augmentations, with DALI's definitions and default ranges.

Call one with `magnitude_bin` and `num_magnitude_bins`, or list it in a policy. Its method
`augmentation` gives a copy with another range. The geometric ones also take `fill_value`, where
None repeats the edge, and `interp_type`, which is "linear" by default or "nn".
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._rotation import rotations
from ogive.fn.auto_aug._augmentation import Augmentation
from ogive.fn.auto_aug._built_in import BuiltIn
from ogive.fn.auto_aug._families import Effect, Filter, Lookup, Saturation, Warp

__all__ = [
    "auto_contrast",
    "brightness",
    "color",
    "contrast",
    "equalize",
    "identity",
    "invert",
    "poster_mask_uint8",
    "posterize",
    "rotate",
    "sharpness",
    "sharpness_kernel",
    "sharpness_kernel_shifted",
    "shear_x",
    "shear_y",
    "shift_enhance_range",
    "solarize",
    "solarize_add",
    "solarize_add_shift",
    "translate_x",
    "translate_x_no_shape",
    "translate_y",
    "translate_y_no_shape",
    "warp_x_param",
    "warp_y_param",
]

_VALUES = np.arange(256, dtype=np.float32)
_LUMA = (0.299, 0.587, 0.114)


def _built_in(
    magnitudes: tuple[float, float] | None = None,
    to_parameter: Callable[[Any], Any] | None = None,
    *,
    size: int = 1,
    signed: bool = False,
) -> Callable[[Callable[..., Effect]], Augmentation]:
    """Return a decorator that makes an augmentation from a function that describes its `Effect`.

    That function gets many parameters at once, each as a row of `size` float32 numbers.
    """
    return lambda describe: Augmentation(BuiltIn(describe, size), magnitudes, signed, to_parameter)


def _bytes(values: Any) -> Array:
    """Round to the nearest values of uint8, with ties upward."""
    return np.asarray(np.minimum(np.maximum(np.add(values, 0.5, dtype=float), 0), 255), np.uint8)


# Warps


def warp_x_param(magnitude: float) -> list[float]:
    """Return the parameter of a shear or translation along x."""
    return [magnitude, 0]


def warp_y_param(magnitude: float) -> list[float]:
    """Return the parameter of a shear or translation along y."""
    return [0, magnitude]


def _warped(fill_value: Any, interp_type: Any, columns: slice, values: Array) -> Effect:
    """Return the warp whose matrices are the identity, except for `values` in some columns."""
    matrices = np.tile(np.eye(2, Warp.COLUMNS), (len(values), 1, 1))
    matrices[:, :, columns] = values
    interp_type = "linear" if interp_type is None else interp_type
    interpolation = read.choice("interp_type", interp_type, ["linear", "nn"])
    fill = None if fill_value is None else _bytes(read.number("fill_value", fill_value)).item()
    return Effect(Warp(interpolation, fill), matrices)


@_built_in((0, 30), signed=True)
def rotate(
    angle: Array, fill_value: Any = 128, interp_type: Any = None, rotate_keep_size: bool = True
) -> Effect:
    """Turn the image about its centre, anticlockwise, by the magnitude in degrees.

    Without `rotate_keep_size`, the image grows to hold all of the result.
    """
    turns = rotations(angle[:, 0].astype(np.float64), None).mT
    family, matrices = _warped(fill_value, interp_type, Warp.POSITION, turns)
    matrices[:, :, Warp.SIZE] = (np.eye(2) - turns) / 2
    assert isinstance(family, Warp)
    grows = not read.switch("rotate_keep_size", rotate_keep_size)
    return Effect(replace(family, grows=grows), matrices)


def _sheared(shear: Array, fill_value: Any, interp_type: Any) -> Effect:
    x, y = shear.astype(np.float64).T
    if (x * y == 1).any():
        raise ArgumentError("a shear whose two factors multiply to 1 flattens the image to a line")
    inverses = np.stack([np.ones_like(x), -x, -y, np.ones_like(x)], 1) / (1 - x * y)[:, None]
    return _warped(fill_value, interp_type, Warp.POSITION, inverses.reshape(-1, 2, 2))


@_built_in((0, 0.3), warp_x_param, size=2, signed=True)
def shear_x(shear: Array, fill_value: Any = 128, interp_type: Any = None) -> Effect:
    """Move each row sideways, by the magnitude times its distance from the top."""
    return _sheared(shear, fill_value, interp_type)


@_built_in((0, 0.3), warp_y_param, size=2, signed=True)
def shear_y(shear: Array, fill_value: Any = 128, interp_type: Any = None) -> Effect:
    """Move each column down, by the magnitude times its distance from the left."""
    return _sheared(shear, fill_value, interp_type)


@_built_in((0.0, 1.0), warp_x_param, size=2, signed=True)
def translate_x(
    offset: Array, shape: Any, fill_value: Any = 128, interp_type: Any = None
) -> Effect:
    """Move the image sideways by a fraction of the width in `shape`, which is (height, width)."""
    return _warped(fill_value, interp_type, Warp.GIVEN_WIDTH, -offset[:, :, None])


@_built_in((0.0, 1.0), warp_y_param, size=2, signed=True)
def translate_y(
    offset: Array, shape: Any, fill_value: Any = 128, interp_type: Any = None
) -> Effect:
    """Move the image down by a fraction of the height in `shape`, which is (height, width)."""
    return _warped(fill_value, interp_type, Warp.GIVEN_HEIGHT, -offset[:, :, None])


@_built_in((0, 250), size=2, signed=True)
def _translate(offset: Array, fill_value: Any = 128, interp_type: Any = None) -> Effect:
    """Move the image by a number of pixels."""
    return _warped(fill_value, interp_type, Warp.CONSTANT, -offset[:, :, None])


translate_x_no_shape = _translate.augmentation(mag_to_param=warp_x_param, name="translate_x")
"""Move the image sideways by a number of pixels."""
translate_y_no_shape = _translate.augmentation(mag_to_param=warp_y_param, name="translate_y")
"""Move the image down by a number of pixels."""


# Blends of the image with its grey, or with a blurred copy


def shift_enhance_range(magnitude: float) -> float:
    """Return the factor `1 + magnitude`, so that a magnitude of 0 changes nothing."""
    return 1 + magnitude


_enhancement = _built_in((0, 0.9), shift_enhance_range, signed=True)
"""The decorator of the augmentations whose parameter is a factor around 1."""


@_enhancement
def color(factor: Array) -> Effect:
    """Multiply the saturation of an RGB image by a factor, as `fn.saturation` does."""
    return Effect(Saturation(_LUMA), factor[:, 0])


def sharpness_kernel(magnitude: float) -> Array:
    """Return the 3x3 filter that sharpens by `magnitude`, or blurs if that is negative."""
    weights = np.full((3, 3), (0 - magnitude) * np.float32(1 / 13), np.float32)
    weights[1, 1] = 1 + magnitude - magnitude * np.float32(5 / 13)
    return weights


def sharpness_kernel_shifted(magnitude: float) -> Array:
    """Return `sharpness_kernel(magnitude - 1)`, so that a magnitude of 1 changes nothing."""
    return sharpness_kernel(magnitude - 1)


@_built_in((0, 0.9), sharpness_kernel, size=9, signed=True)
def sharpness(kernel: Array) -> Effect:
    """Sharpen or blur the image with a 3x3 filter, reflecting it at the edges."""
    return Effect(Filter(), kernel.reshape(-1, 3, 3))


# Lookup tables that are known in advance


@_enhancement
def brightness(factor: Array) -> Effect:
    """Multiply the values by a factor."""
    return Effect(Lookup(), _bytes(factor * _VALUES))


@_built_in(size=0)
def invert(rows: Array) -> Effect:
    """Subtract each value from 255."""
    return Effect(Lookup(), np.tile((255 - _VALUES).astype(np.uint8), (len(rows), 1)))


@_built_in((256, 0))
def solarize(threshold: Array) -> Effect:
    """Invert the values that reach the magnitude."""
    return Effect(Lookup(), np.where(threshold > _VALUES, _VALUES, 255 - _VALUES).astype(np.uint8))


def solarize_add_shift(shift: float) -> np.uint8:
    """Return `shift` rounded down, as the amount that `solarize_add` adds."""
    if not 0 <= shift < 128:
        raise ArgumentError(f"solarize_add adds at least 0 and less than 128, not {shift}")
    return np.uint8(shift)


@_built_in((0, 110), solarize_add_shift)
def solarize_add(shift: Array) -> Effect:
    """Add the magnitude to the values below 128."""
    return Effect(Lookup(), _bytes(_VALUES + shift * (_VALUES < 128)))


def poster_mask_uint8(magnitude: float) -> Array:
    """Return the mask of a byte's `magnitude` highest bits, rounded to between 1 and 8."""
    return np.array(256 - (256 >> min(max(round(magnitude), 1), 8)), np.uint8)


@_built_in((0, 4), poster_mask_uint8)
def posterize(mask: Array) -> Effect:
    """Keep as many of each value's highest bits as the magnitude says, and at least one."""
    return Effect(Lookup(), _VALUES.astype(np.uint8) & _bytes(mask))


# Lookup tables that are made from each image's histograms


def _contrast_tables(counts: Array, factor: Array) -> Array:
    means = (counts @ np.arange(256) / np.maximum(counts.sum(axis=2), 1)).astype(np.float32)
    centre = (means * np.array(_LUMA, np.float32)).sum(axis=1, keepdims=True)
    return _bytes(centre + (_VALUES - centre) * factor)[:, None]


@_enhancement
def contrast(factor: Array) -> Effect:
    """Multiply each value's distance from the mean grey of its image, or frame, by a factor."""
    return Effect(Lookup(_contrast_tables, channels=(1, 3)), factor)


def _stretching_tables(counts: Array, _: Array) -> Array:
    used = counts > 0
    low, high = _VALUES[used.argmax(axis=2)], _VALUES[255 - used[..., ::-1].argmax(axis=2)]
    low, span = (low * (high > low))[..., None], np.where(high > low, high - low, 255)[..., None]
    return _bytes((_VALUES - low) * (255 / span))


@_built_in(size=0)
def auto_contrast(rows: Array) -> Effect:
    """Stretch the values of each channel, unless all are equal, so that they span 0 to 255."""
    return Effect(Lookup(_stretching_tables), rows)


def _equalizing_tables(counts: Array, _: Array) -> Array:
    below = counts.cumsum(axis=2)
    darkest = np.take_along_axis(counts, (counts > 0).argmax(axis=2)[..., None], 2)
    others = (below[..., -1:] - darkest).astype(np.float32)
    levels = (below - darkest).astype(np.float32) * (255 / np.maximum(others, 1))
    return np.where(others > 0, np.rint(levels).clip(0, 255), _VALUES).astype(np.uint8)


@_built_in(size=0)
def equalize(rows: Array) -> Effect:
    """Flatten the histogram of each channel, as `fn.equalize` does."""
    return Effect(Lookup(_equalizing_tables), rows)


# No change


@_built_in(size=0)
def identity(rows: Array) -> Effect:
    """Leave the image as it is."""
    return Effect(None, rows)
