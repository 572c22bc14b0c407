"""Which part of the input a resize reads, and how large its output is."""

from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.core.ragged import rounded
from ogive.fn import _arguments as read
from ogive.graph.run import refuse

MODES = ("default", "stretch", "not_larger", "not_smaller")
ROUNDINGS: dict[str, Any] = {"round": rounded, "truncate": np.floor, "ceil": np.ceil}
_MOST_STRETCH = 10


class Geometry(NamedTuple):
    """The region from `low` to `high`, and its size in the output, by sample and axis."""

    low: Array
    high: Array
    sizes: Array


@read.memoized
def numbers(name: str, value: Any, count: int) -> Array:
    """Return `count` coordinates for each sample or for all. One number stands for all axes."""
    return read.single(name, read.rows(name, value, [1, count])) + np.zeros(count)


class Region:
    """The arguments that choose a region of interest."""

    def __init__(self, start: Any, end: Any, relative: Any) -> None:
        self._start, self._end = start, end
        self._relative = read.switch("roi_relative", relative)
        if (start is None) != (end is None):
            raise ArgumentError("give both roi_start and roi_end, or neither")

    def of(self, extents: Array) -> tuple[Array, Array]:
        if self._start is None:
            return np.zeros_like(extents), extents
        unit, rank = extents if self._relative else np.ones_like(extents), extents.shape[1]
        low, high = numbers("roi_start", self._start, rank), numbers("roi_end", self._end, rank)
        return low * unit, high * unit


class ImageSize:
    """The arguments that choose the size of a resized image, in one of four ways."""

    def __init__(self, size: Any, shorter: Any, longer: Any, sides: list[Any], mode: Any) -> None:
        self._sides = dict(zip(("resize_z", "resize_y", "resize_x"), sides, strict=True))
        self._ways = {"size": size, "resize_shorter": shorter, "resize_longer": longer}
        first_side = dict([(k, v) for k, v in self._sides.items() if v is not None][:1])
        if (way := read.at_most_one(**self._ways, **first_side)) is None:
            raise ArgumentError("give size, resize_shorter, resize_longer, or resize_x, _y or _z")
        if implied := {"resize_shorter": "not_smaller", "resize_longer": "not_larger"}.get(way):
            read.at_most_one(mode=mode, **{way: 1})
        self._way = way
        self.mode = implied or read.choice("mode", "default" if mode is None else mode, MODES)

    def of(self, extents: Array) -> Array:
        """Return the size that is asked for on each axis, or 0."""
        asked = np.zeros_like(extents)
        if self._way in self._ways:
            asked[:] = numbers(self._way, self._ways[self._way], extents.shape[1])
            return asked
        for column, (name, side) in zip(asked.T[::-1], reversed(self._sides.items()), strict=False):
            column[:] = 0 if side is None else read.single(name, read.each(name, side))
        return asked


@read.memoized
def limits(max_size: Any, count: int) -> Array:
    """Return the greatest size on each of `count` axes, which is infinite if there is none."""
    if max_size is None:
        return np.full((1, count), np.inf)
    caps = numbers("max_size", read.constant("max_size", max_size), count)
    return np.where(caps > 0, caps, np.inf)


def fitted(
    extents: Array,
    region: tuple[Array, Array],
    asked: Array,
    mode: str,
    caps: Array,
    subpixel: bool,
    rounding: str = "round",
    alignment: Array | float = 0.5,
) -> Geometry:
    """Complete the sizes that are `asked` for, and round them.

    If `subpixel`, the region is stretched about the point `alignment` to keep the exact scale.
    """
    low, high = region
    spans = np.where(extents > 0, np.maximum(np.abs(high - low), 1e-3), 1)
    exact = _sizes(np.abs(asked), spans, mode, caps)
    refuse(exact > 2**40, lambda i: f"a size of {read.shown(exact[i])} is past the limit")
    sizes = np.maximum(ROUNDINGS[rounding](exact), 1).astype(np.int64)
    low, high = np.where(asked < 0, high, low), np.where(asked < 0, low, high)
    if subpixel:
        fixed = (1 - alignment) * low + alignment * high
        stretch = np.minimum(sizes / exact, _MOST_STRETCH)
        low, high = (
            np.where(stretch == 1, end, fixed + (end - fixed) * stretch) for end in (low, high)
        )
    return Geometry(low, high, sizes * (extents > 0))


def _sizes(asked: Array, spans: Array, mode: str, caps: Array) -> Array:
    """Return the unrounded size of each axis. `asked` is 0 where no size was given."""
    given, scales = asked > 0, asked / spans
    if mode in ("default", "stretch"):
        product = np.where(given, scales, 1).prod(axis=1, keepdims=True)
        scale = product ** ((mode == "default") / np.maximum(given.sum(axis=1, keepdims=True), 1))
        exact = np.minimum(np.where(given, asked, spans * scale), caps)
    else:
        if mode == "not_larger":
            scale = np.where(given, scales, np.inf).min(axis=1, keepdims=True)
        else:
            scale = scales.max(axis=1, keepdims=True)
        scale = np.where(given.any(axis=1, keepdims=True), scale, 1)
        exact = spans * np.minimum(scale, (caps / spans).min(axis=1, keepdims=True))
    # Rounding to float32 removes float64's error from sizes that should be integers or exact ties.
    exact = np.clip(exact, 1e-30, 1e30)
    return np.where(exact == np.floor(exact), exact, exact.astype(np.float32))
