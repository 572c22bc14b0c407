"""Crops, padding and flips. They only change where pixels are read, so they fuse with the rest."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ogive.compat.torchvision.transforms._base import probability, sizes_in
from ogive.compat.torchvision.transforms._fill import checked_fill, fill_for
from ogive.compat.torchvision.transforms._geometry import (
    Geometric,
    Motion,
    in_axes,
    in_memory_order,
    size_of,
    whole_numbers,
)
from ogive.core import checks, hashing
from ogive.core.dtypes import Array
from ogive.core.errors import DataError, named
from ogive.fn import _arguments as read
from ogive.fn._resampling import resampled_window
from ogive.fn._windows import taken
from ogive.graph import views
from ogive.graph.lazy import Lazy
from ogive.graph.run import MOST_VALUES, refuse

_POLICIES = {"constant": "pad", "edge": "clamp", "reflect": "reflect_101", "symmetric": "reflect"}
"""The out-of-bounds policy for each `padding_mode`."""


class _Crop(Geometric):
    """Takes a window, which may reach past the image's edges."""

    fill: Any = 0
    padding_mode = "constant"

    def _window(self, sizes: Array, parameters: Any) -> tuple[Array, Array]:
        """Return the window's (top, left) and (height, width) in images of `sizes`."""
        raise NotImplementedError

    def _moved(self, x: Lazy, kind: str, parameters: Any) -> Lazy:
        start, sizes = self._window(sizes_in(x), parameters)
        policy, fill = _POLICIES[self.padding_mode], 0
        if policy == "pad":
            fill = fill_for(self.fill, x, "mask" if kind == "mask" else "image")[0].tolist()
        return in_memory_order(x, lambda x: _cropped(x, start, sizes, policy, fill))

    def _motion(self, sizes: Array, parameters: Any) -> Motion:
        start, sizes = self._window(sizes, parameters)
        return Motion.along_axes(1, -start, sizes)


def _cropped(x: Lazy, start: Array, sizes: Array, policy: str, fill: Any) -> Lazy:
    start, shapes = in_axes(x, start), in_axes(x, sizes, x.shapes)
    if policy == "pad":
        # After a resize, only the pixels that the window keeps are computed.
        low, high = np.clip([start, start + shapes], 0, x.shapes)
        if (part := resampled_window(x, low, high - low)) is not None:
            x, start = part, start - low
            if np.array_equal(x.shapes, shapes):
                return x
    return taken(x, start, shapes, policy, fill)


def _margins(padding: Any) -> Array:
    """Return a `padding` as ((top, left), (bottom, right))."""
    numbers = whole_numbers("padding", padding, [1, 2, 4], -MOST_VALUES)
    return np.resize(numbers, (2, 2))[:, ::-1]


class CenterCrop(_Crop):
    """Crop the middle of an image, which is first padded with zeros if it is too small.

    Args:
        size: The result's (height, width), or one number for both.

    Examples:
        >>> CenterCrop((1, 2))(np.uint8([[1, 2, 3, 4, 5]]))
        array([[3, 4]], dtype=uint8)
    """

    def __init__(self, size: int | Sequence[int]) -> None:
        super().__init__()
        with named("CenterCrop"):
            self.size = size_of(size)

    def _window(self, sizes: Array, parameters: None) -> tuple[Array, Array]:
        # Half of an odd margin is rounded to the even number, and half of an odd lack towards zero.
        half = (sizes - self.size) / 2
        start = np.where(half < 0, np.ceil(half), np.rint(half)).astype(np.int64)
        return start, np.zeros_like(sizes) + self.size


class Pad(_Crop):
    """Add a border to an image. A negative width crops it.

    Args:
        padding: One width for all sides, (left and right, top and bottom), or (left, top, right,
            bottom).
        fill: The constant: a number, one for each channel, or a dict of those by the input's type.
        padding_mode: "constant", "edge", "reflect", which does not repeat the edge, or "symmetric",
            which does.

    Examples:
        >>> Pad((2, 0), padding_mode="reflect")(np.uint8([[1, 2, 3]]))
        array([[3, 2, 1, 2, 3, 2, 1]], dtype=uint8)
    """

    def __init__(
        self, padding: int | Sequence[int], fill: Any = 0, padding_mode: str = "constant"
    ) -> None:
        super().__init__()
        with named("Pad"):
            self.padding, self._margins, self.fill = padding, _margins(padding), checked_fill(fill)
            self.padding_mode = checks.choice("padding_mode", padding_mode, tuple(_POLICIES))

    def _window(self, sizes: Array, parameters: None) -> tuple[Array, Array]:
        padded = sizes + self._margins.sum(axis=0)
        refuse(
            padded < 0,
            lambda i: f"padding {self.padding} takes more than the size {read.shown(sizes[i])}",
            DataError,
        )
        return np.zeros_like(sizes) - self._margins[0], padded


class RandomCrop(_Crop):
    """Crop a window at a uniformly drawn position.

    Args:
        size: The result's (height, width), or one number for both.
        padding: A border that is added first, as for `Pad`.
        pad_if_needed: Whether an image that is too small gets what it lacks on both sides.
        fill: As for `Pad`.
        padding_mode: As for `Pad`.

    Examples:
        >>> RandomCrop(32, padding=4)(np.zeros((32, 32, 3), np.uint8)).shape
        (32, 32, 3)
    """

    _random = _needs_one_size = True

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        with named("RandomCrop"):
            self.size, self.padding, self.fill = size_of(size), padding, checked_fill(fill)
            self._margins = _margins(0 if padding is None else padding)
            self.pad_if_needed = read.switch("pad_if_needed", pad_if_needed)
            self.padding_mode = checks.choice("padding_mode", padding_mode, tuple(_POLICIES))

    def _parameters_for(self, sizes: Array, keys: Array) -> Array:
        spare = sizes + self._margins.sum(axis=0) - self.size
        refuse(
            (spare < 0) & (not self.pad_if_needed),
            lambda i: (
                f"the crop {list(self.size)} is larger than the image, which with its padding is "
                f"{read.shown(spare[i] + self.size)}; resize it first, or pass pad_if_needed=True"
            ),
            DataError,
        )
        offsets: Array = (hashing.uniform(keys, 2) * (np.abs(spare) + 1)).astype(np.int64)
        offsets += np.minimum(spare, 0) - self._margins[0]
        return offsets

    def _window(self, sizes: Array, parameters: Array) -> tuple[Array, Array]:
        return parameters, np.zeros_like(sizes) + self.size


class _RandomFlip(Geometric):
    _random = True
    _axis: ClassVar[str]

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        with named(type(self).__name__):
            self.p = probability("p", p)

    def _parameters_for(self, sizes: Array, keys: Array) -> Array:
        return hashing.uniform(keys, 1) < self.p

    def _moved(self, x: Lazy, kind: str, parameters: Array) -> Lazy:
        return views.flipped(x, parameters & [letter == self._axis for letter in x.layout])

    def _motion(self, sizes: Array, parameters: Array) -> Motion:
        flips = parameters & [letter == self._axis for letter in "HW"]
        return Motion.along_axes(1 - 2 * flips, sizes * flips, sizes, clamps=False)


class RandomHorizontalFlip(_RandomFlip):
    """Swap an image's left and right, at random.

    Args:
        p: The probability of a flip.

    Examples:
        >>> RandomHorizontalFlip(p=1)(np.uint8([[1, 2, 3]]))
        array([[3, 2, 1]], dtype=uint8)
    """

    _axis = "W"


class RandomVerticalFlip(_RandomFlip):
    """Swap an image's top and bottom, at random.

    Args:
        p: The probability of a flip.

    Examples:
        >>> RandomVerticalFlip(p=1)(np.uint8([[1], [2]])).tolist()
        [[2], [1]]
    """

    _axis = "H"
