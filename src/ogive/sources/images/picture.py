"""Decoded pixels, and how they become a slab in the colours that were asked for."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.boxes import boxes
from ogive.core.dtypes import Array
from ogive.sources.options import Options
from ogive.sources.sample import Slab

Model: TypeAlias = Literal["gray", "rgb", "cmyk", "bands"]

_STEP = 1 << 15  # Pixels converted at a time, so that the wide temporaries stay in cache.
LUMA = (19595, 38470, 7471)  # ITU-R BT.601 weights, times 2**16.
# EXIF orientation: whether to transpose, then reverse the rows, then reverse the columns.
_TURNS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


@dataclass(slots=True)
class Picture:
    """An image, or a box of one, as stored."""

    values: Array
    """HWC. Alpha, if any, follows the model's channels. CMYK counts ink: 0 is none."""
    model: Model
    full_scale: int | None
    orientation: int = 1
    shape: tuple[int, int, int] | None = None
    """For a box, the shape of the whole."""
    origin: tuple[int, int, int] = (0, 0, 0)
    nodata: float | None = None
    hidden: Array | None = None
    """True for what is missing: of a raster each value, and otherwise each pixel, as HW1."""

    @classmethod
    def plain(cls, values: Array, orientation: int = 1) -> "Picture":
        """Wrap grey or RGB pixels, with or without alpha, that use all the bits of their dtype."""
        values = np.atleast_3d(values)
        full_scale = (1 << 8 * values.itemsize) - 1
        return cls(values, "gray" if values.shape[2] < 3 else "rgb", full_scale, orientation)

    def slab(self, options: Options) -> Slab:
        values = self._in_color(options.color)
        height, width, bands = self.shape or values.shape
        if self.model != "bands":
            bands = values.shape[2]
        top, left, band = self.origin
        hidden = None if self.hidden is None else np.broadcast_to(self.hidden, values.shape)
        if options.orient and self.orientation in _TURNS:
            transpose, flip_rows, flip_columns = _TURNS[self.orientation]
            values, hidden = self._turned(values), None if hidden is None else self._turned(hidden)
            if transpose:
                height, width, top, left = width, height, left, top
            top = height - top - values.shape[0] if flip_rows else top
            left = width - left - values.shape[1] if flip_columns else left
        nodata = self.nodata if options.use_tags else options.nodata
        dtype, shape = dtypes.of(values.dtype), (height, width, bands)
        return Slab(values, dtype, shape, (top, left, band), nodata, self.full_scale, hidden)

    def _turned(self, values: Array) -> Array:
        transpose, *flips = _TURNS[self.orientation]
        axes = tuple(axis for axis, flip in enumerate(flips) if flip)
        return np.flip(values.swapaxes(0, 1) if transpose else values, axes)

    def _in_color(self, color: str) -> Array:
        values = self.values
        if color == "unchanged" or self.model == "bands":
            return values
        if self.model == "gray":
            gray = values[..., :1]
            return gray if color == "gray" else np.broadcast_to(gray, (*gray.shape[:2], 3))
        if self.model == "cmyk":
            assert self.full_scale is not None
            values = _cmyk_to_rgb(values, self.full_scale)
        return values[..., :3] if color == "rgb" else _rgb_to_gray(values)


def _cmyk_to_rgb(cmyk: Array, full_scale: int) -> Array:
    rgb = np.empty((*cmyk.shape[:2], 3), cmyk.dtype)
    for box in boxes(cmyk.shape[:2], _STEP):
        paper = full_scale - cmyk[box].astype(np.uint32)
        rgb[box] = (paper[..., :3] * paper[..., 3:4] + full_scale // 2) // full_scale
    return rgb


def _rgb_to_gray(rgb: Array) -> Array:
    narrow = rgb.dtype.kind == "u" and rgb.itemsize <= 2
    gray = np.empty(rgb.shape[:2], rgb.dtype)
    for box in boxes(gray.shape, _STEP):
        pixels = rgb[box]
        if narrow:
            terms = [pixels[..., i] * np.uint32(weight) for i, weight in enumerate(LUMA)]
            gray[box] = terms[0] + terms[1] + terms[2] + (1 << 15) >> 16
        else:
            with np.errstate(invalid="ignore"):
                luma = pixels[..., :3] @ (np.array(LUMA) / 2**16)
                gray[box] = luma if rgb.dtype.kind == "f" else np.rint(luma)
    return gray[..., None]
