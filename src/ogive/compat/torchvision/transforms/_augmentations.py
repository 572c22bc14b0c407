"""torchvision's augmentations, as effects of the families in `fn/auto_aug/_families.py`.

torchvision leaves PIL images to Pillow, and has formulas of its own for tensors. Both round down.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive.compat.torchvision.transforms._interpolation import InterpolationMode
from ogive.compat.torchvision.transforms._warping import warped_as_torchvision
from ogive.core.dtypes import FLOAT32, UINT8, Array
from ogive.fn._rotation import rotations
from ogive.fn.auto_aug._families import Effect, Lookup, Warp
from ogive.graph import views
from ogive.graph.colors import SATURATION, jittered
from ogive.graph.filtering import filtered
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import apply, cast
from ogive.kernels.emit.jitter import PILLOW_LUMA, TENSOR_LUMA
from ogive.kernels.stages.filtering import Dense
from ogive.kernels.stages.terms import Box, Inside, Scalar

_VALUES = np.arange(256, dtype=np.float32)
_SMOOTHING = Dense(
    np.array([[1, 1, 1, 1, 5, 1, 1, 1, 1]]) / 13, np.full((1, 2), 3), np.ones((1, 2), np.int64)
)


class Setting(NamedTuple):
    """All that an augmentation depends on, apart from its magnitude."""

    pillow: bool
    channels: int
    interpolation: InterpolationMode
    fill: tuple[float, ...] | None


# Warps


@dataclass(frozen=True)
class _Affine:
    """Warps with the parameters of `Warp`. Shifts by a share of the size lose their fraction."""

    setting: Setting

    def apply(self, x: Lazy, parameters: Array, _: Array) -> Lazy:
        pillow, __, interpolation, fill = self.setting
        matrices, sizes = parameters[:, :, :3], x.shapes[:, None, 1::-1]
        matrices[:, :, 2] += np.vecdot(parameters[:, :, Warp.SIZE], sizes)
        # Float32 restores the whole numbers that a rounded share just misses.
        shifts = np.vecdot(parameters[:, :, Warp.SIZE.stop :], sizes).astype(np.float32)
        matrices[:, :, 2] += np.trunc(shifts)
        fills = None if fill is None else np.array([fill])
        return warped_as_torchvision(x, matrices, interpolation, fills, pillow=pillow)


def _warp(row: int | slice, column: int | slice, values: Array, setting: Setting) -> Effect:
    """Return the warps whose matrices are the identity, except for `values`."""
    matrices = np.tile(np.eye(2, Warp.COLUMNS), (len(values), 1, 1))
    matrices[:, row, column] = values
    return Effect(_Affine(setting), matrices)


def _rotate(degrees: Array, setting: Setting) -> Effect:
    turns = rotations(degrees, None).mT
    effect = _warp(slice(2), Warp.POSITION, turns, setting)
    effect.parameters[:, :, Warp.SIZE] = (np.eye(2) - turns) / 2
    return effect


def _shift(axis: int, pixels: Array, setting: Setting) -> Effect:
    return _warp(axis, Warp.CONSTANT.start, -np.trunc(pixels), setting)


def _translate(axis: int, shares: Array, setting: Setting) -> Effect:
    return _warp(axis, Warp.SIZE.stop + axis, -shares, setting)


# Blends of the image with its grey, or with a blurred copy


@dataclass(frozen=True)
class _Color:
    pillow: bool

    def apply(self, x: Lazy, parameters: Array, _: Array) -> Lazy:
        steps, amounts = (
            np.full((len(parameters), 1), SATURATION),
            parameters[:, None] * [0, 0, 1, 0],
        )
        if self.pillow:
            return jittered(x, steps, amounts)
        planes = jittered(views.transposed(x, [2, 0, 1], "CHW"), steps, amounts)
        return views.transposed(planes, [1, 2, 0], "HWC")


@dataclass(frozen=True)
class _Sharpness:
    """Blends with a smoothed copy, which leave the outermost pixels as they are."""

    def apply(self, x: Lazy, parameters: Array, _: Array) -> Lazy:
        smooth = cast(filtered(x, 0, _SMOOTHING, UINT8).term, FLOAT32)
        detail = apply("sub", cast(x.term, FLOAT32), smooth)
        blend = apply("add", smooth, apply("mul", detail, Scalar(FLOAT32, parameters)))
        low = np.minimum(x.shapes, [1, 1, 0])
        inner = Inside(Box(low, np.maximum(x.shapes - low, low)))
        return views.filled(x, inner, cast(apply("floor", blend), UINT8), inside=True)


def _factors(magnitudes: Array) -> Array:
    return (1 + magnitudes).astype(np.float32)


def _color(magnitudes: Array, setting: Setting) -> Effect:
    return Effect(_Color(setting.pillow) if setting.channels == 3 else None, _factors(magnitudes))


# Lookup tables that are known in advance


def _bytes(values: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(values, 0), 255), np.uint8)


def _brightness(magnitudes: Array, _: Setting) -> Effect:
    return Effect(Lookup(), _bytes(_factors(magnitudes)[:, None] * _VALUES))


def _posterize(bits: Array, _: Setting) -> Effect:
    masks = 256 - (256 >> np.rint(bits).astype(int))
    return Effect(Lookup(), _bytes(np.arange(256) & masks[:, None]))


def _solarize(shares: Array, setting: Setting) -> Effect:
    real = np.float64 if setting.pillow else np.float32
    thresholds: Array = (255 * shares[:, None]).astype(real)
    return Effect(Lookup(), _bytes(np.where(thresholds > _VALUES, _VALUES, 255 - _VALUES)))


def _invert(rows: Array, _: Setting) -> Effect:
    return Effect(Lookup(), np.tile(_bytes(255 - _VALUES), (len(rows), 1)))


# Lookup tables that are made from each image's histograms


def _contrast_tables(pillow: bool, counts: Array, factors: Array) -> Array:
    means = counts @ np.arange(256) / np.maximum(counts.sum(axis=2), 1)
    if counts.shape[1] == 3:
        *weights, bias = PILLOW_LUMA if pillow else TENSOR_LUMA
        # Rounding each pixel's grey down lowers their mean by about a half.
        means = np.maximum(means @ np.array(weights)[:, None] + bias - 0.5, 0)
    centres = (np.floor(means + 0.5) if pillow else means).astype(np.float32)
    return _bytes(centres + (_VALUES - centres) * factors[:, None])[:, None]


def _stretching_tables(pillow: bool, counts: Array, _: Array) -> Array:
    used = counts > 0
    low = used.argmax(axis=2, keepdims=True)
    span = 255 - used[..., ::-1].argmax(axis=2, keepdims=True) - low
    low, span = low * (span > 0), np.where(span > 0, span, 255)
    if pillow:
        return _bytes(_VALUES * (255 / span) - low * (255 / span))
    steps = span.astype(np.float32) * np.float32(1 / 255)
    return _bytes((_VALUES - low.astype(np.float32)) / steps)


def _equalizing_tables(counts: Array, _: Array) -> Array:
    below = counts.cumsum(axis=2) - counts
    brightest = 255 - (counts[..., ::-1] > 0).argmax(axis=2, keepdims=True)
    steps = np.take_along_axis(below, brightest, 2) // 255
    return _bytes(np.where(steps > 0, (below + steps // 2) / np.maximum(steps, 1), _VALUES))


def _from_histograms(tables: Callable[..., Array], factors: Array, setting: Setting) -> Effect:
    return Effect(Lookup(partial(tables, setting.pillow)), factors)


AUGMENTATIONS: dict[str, Callable[[Array, Setting], Effect]] = {
    "identity": lambda rows, _: Effect(None, rows),
    "shear_x": partial(_warp, 0, 1),
    "shear_y": partial(_warp, 1, 0),
    "shift_x": partial(_shift, 0),
    "shift_y": partial(_shift, 1),
    "translate_x": partial(_translate, 0),
    "translate_y": partial(_translate, 1),
    "rotate": _rotate,
    "brightness": _brightness,
    "color": _color,
    "contrast": lambda m, setting: _from_histograms(_contrast_tables, _factors(m), setting),
    "sharpness": lambda magnitudes, _: Effect(_Sharpness(), _factors(magnitudes)),
    "posterize": _posterize,
    "solarize": _solarize,
    "invert": _invert,
    "auto_contrast": partial(_from_histograms, _stretching_tables),
    "equalize": lambda rows, _: Effect(Lookup(_equalizing_tables), rows),
}
"""Each gives the effect of several magnitudes. Shifts are in pixels, and translations in shares."""
