"""`RandomRotation` and `RandomAffine`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ogive.compat.torchvision.transforms._fill import checked_fill, fill_for, for_kind
from ogive.compat.torchvision.transforms._geometry import (
    Geometric,
    Motion,
    in_memory_order,
    range_of,
)
from ogive.compat.torchvision.transforms._interpolation import InterpolationMode, interpolation_of
from ogive.compat.torchvision.transforms._warping import warped_as_torchvision
from ogive.core import hashing
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, named
from ogive.fn import _arguments as read
from ogive.graph.lazy import Lazy


class _Warping(Geometric):
    """A transform whose parameters are a `Motion`."""

    _random = _needs_one_size = True

    def __init__(self, degrees: Any, interpolation: Any, fill: Any, center: Any) -> None:
        super().__init__()
        with named(type(self).__name__):
            self.degrees, self.fill = _angles("degrees", degrees, [1, 2]), checked_fill(fill)
            self.interpolation = interpolation_of(interpolation, ("nearest", "bilinear", "bicubic"))
            self.center = center if center is None else list(range_of("center", center))

    def _about_the_center(self, matrices: Array, sizes: Array) -> Motion:
        center = sizes[:, ::-1] / 2 if self.center is None else np.array([self.center])
        return Motion(matrices, center - np.vecdot(matrices, center[:, None]), sizes)

    def _motion(self, sizes: Array, parameters: Motion) -> Motion:
        return parameters

    def _moved(self, x: Lazy, kind: str, parameters: Motion) -> Lazy:
        inverse = np.linalg.inv(parameters.matrices)
        shifts = -np.vecdot(inverse, parameters.shifts[:, None])
        matrices = np.concatenate([inverse, shifts[..., None]], axis=2)

        key, as_pillow = kind.replace("palette", "image"), x.layout == "HWC" and kind != "mask"
        unfilled = for_kind("fill", self.fill, key, x.layout) is None
        warp = partial(
            warped_as_torchvision,
            matrices=matrices,
            interpolation=self.interpolation if kind == "image" else InterpolationMode.NEAREST,
            fill=None if unfilled else fill_for(self.fill, x, key),
            sizes=parameters.sizes,
            pillow=as_pillow,
        )
        return in_memory_order(x, warp)


def _angles(name: str, value: Any, counts: list[int]) -> list[float]:
    """Return the ends of ranges of degrees. One number stands for as much to either side."""
    numbers: list[float] = (
        read.rows(name, read.constant(name, value), counts)[0].astype(float).tolist()
    )
    if len(numbers) > 1:
        return numbers
    if numbers[0] < 0:
        raise ArgumentError(f"{name} must be a range, or one number of at least 0, not {value}")
    return [-numbers[0], numbers[0]]


def _between(ends: Sequence[float], draws: Array) -> Array:
    return ends[0] + (ends[1] - ends[0]) * draws


def _clockwise(degrees: Array) -> Array:
    """Return matrices of rotations. They are rounded, so that a quarter turn is exact."""
    radians = np.radians(degrees % 360)
    cos, sin = np.cos(radians).round(15), np.sin(radians).round(15)
    return np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)


class RandomRotation(_Warping):
    """Turn an image anticlockwise by a uniformly drawn angle.

    Args:
        degrees: The range of the angle, or one number for as much to either side.
        interpolation: NEAREST, BILINEAR, or for PIL images BICUBIC. Masks take the nearest.
        expand: Whether the result grows to hold the whole image.
        center: The (x, y) that stays in place, by default the image's centre.
        fill: The value outside the image: a number, one for each channel, or a dict of those by the
            input's type.

    Examples:
        >>> RandomRotation((90, 90), expand=True)(np.uint8([[1, 2, 3]])).tolist()
        [[3], [2], [1]]
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Any = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
    ) -> None:
        super().__init__(degrees, interpolation, fill, center)
        with named("RandomRotation"):
            self.expand = read.switch("expand", expand)

    def _parameters_for(self, sizes: Array, keys: Array) -> Motion:
        degrees = _between(self.degrees, hashing.uniform(keys, 1)[:, 0])
        motion = self._about_the_center(_clockwise(-degrees), sizes)
        if not self.expand:
            return motion
        # The canvas is the whole pixels that the image covers when it is turned the other way.
        matrices, sides = motion.matrices, sizes[:, ::-1]
        middle = np.vecdot(matrices.mT, (sides / 2 - motion.shifts)[:, None])
        reach = np.vecdot(np.abs(matrices), sides[:, None]) / 2
        grown = np.ceil((middle + reach).round(9)) - np.floor((middle - reach).round(9))
        if self.center is None:
            grown = np.where(degrees[:, None] % 90 == 0, np.rint(2 * reach), grown)
        shifts = motion.shifts + (grown - sides) / 2
        return Motion(matrices, shifts, grown[:, ::-1].astype(np.int64))


class RandomAffine(_Warping):
    """Shear, scale, turn clockwise and shift an image, each by a uniformly drawn amount.

    Args:
        degrees: The range of the angle, or one number for as much to either side.
        translate: The largest shifts along x and y, as shares of the width and the height. A shift
            is rounded to whole pixels.
        scale: The range of the factor.
        shear: The angle of a shear along x, as for `degrees`, or four numbers for the ranges along
            x and along y.
        interpolation: NEAREST, BILINEAR, or for PIL images BICUBIC. Masks take the nearest.
        fill: As for `RandomRotation`.
        center: The (x, y) that stays in place before the shift, by default the image's centre.

    Examples:
        >>> RandomAffine((180, 180))(np.uint8([[1, 2, 3]]))
        array([[3, 2, 1]], dtype=uint8)
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: Any = InterpolationMode.NEAREST,
        fill: Any = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__(degrees, interpolation, fill, center)
        with named("RandomAffine"):
            self.translate = None if translate is None else range_of("translate", translate, 0)
            if self.translate and max(self.translate) > 1:
                raise ArgumentError(f"translate must be shares from 0 to 1, not {translate}")
            self.scale = None if scale is None else range_of("scale", scale, 1e-9)
            self.shear = None if shear is None else _angles("shear", shear, [1, 2, 4])
            if self.shear and max(map(abs, self.shear)) >= 90:
                raise ArgumentError(f"shear must lie between -90 and 90 degrees, not {shear}")

    def _parameters_for(self, sizes: Array, keys: Array) -> Motion:
        draws, shear = hashing.uniform(keys, 6), [*(self.shear or ()), 0, 0, 0, 0]
        along_x = -np.tan(np.radians(_between(shear[:2], draws[:, 0])))
        along_y = -np.tan(np.radians(_between(shear[2:], draws[:, 1])))
        entries = [np.ones(len(sizes)), along_x, along_y, 1 + along_x * along_y]
        matrices = _clockwise(_between(self.degrees, draws[:, 2])) @ np.stack(
            entries, axis=1
        ).reshape(-1, 2, 2)
        matrices *= _between(self.scale or (1, 1), draws[:, 3, None, None])
        shifts = np.rint((2 * draws[:, 4:] - 1) * sizes[:, ::-1] * (self.translate or 0))
        motion = self._about_the_center(matrices, sizes)
        return motion._replace(shifts=motion.shifts + shifts)
