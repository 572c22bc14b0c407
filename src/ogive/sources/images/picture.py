"""Decoded pixels, and how they become a slab in the colours that were asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError
from ogive.sources.images import colors
from ogive.sources.images.colors import LUMA as LUMA
from ogive.sources.options import INDEX, Options
from ogive.sources.sample import Slab

Model: TypeAlias = Literal["gray", "rgb", "cmyk", "cielab", "icclab", "bands"]
Contents: TypeAlias = bytes | memoryview
"""All the bytes of a file."""
Writer: TypeAlias = Callable[[Contents, Array], bool]
"""Decodes a file into a dense array, without turning it.

It returns False if the file needs the whole decoder, and may raise a `FormatError` if it is broken.
"""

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
TRANSPOSED = frozenset(orientation for orientation, turn in _TURNS.items() if turn[0])


class StoredSize(NamedTuple):
    """What the header of an image says, before the image is turned upright."""

    height: int
    width: int
    bands: int | None
    """None if that depends on more than the header."""
    orientation: int
    shrunk: bool = False
    """Whether the height and width are those of a JPEG that is decoded at a reduced scale."""
    dtype: dtypes.DType = dtypes.UINT8
    """The dtype of its pixels, which use all of its bits."""
    also_describes: Callable[[Contents], bool] | None = None
    """A test of whether all this is true of another file too. It is quicker than parsing."""
    write: Writer | None = None
    dense: bool = False
    """As in `deferred.Outline`."""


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
    """A mask of missing values. For a raster it is HWC, and otherwise it has one channel."""
    premultiplied: bool = False
    """Whether the colours have been multiplied by alpha."""

    @classmethod
    def plain(cls, values: Array, orientation: int = 1) -> "Picture":
        """Wrap grey or RGB pixels, with or without alpha, that use all the bits of their dtype."""
        values = np.atleast_3d(values)
        full_scale = (1 << 8 * values.itemsize) - 1
        return cls(values, "gray" if values.shape[2] < 3 else "rgb", full_scale, orientation)

    def slab(self, options: Options) -> Slab:
        if options.color == INDEX and self.model != "bands" and self.values.shape[2] > 1:
            return self._one_channel().slab(options)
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

    def _one_channel(self) -> "Picture":
        """Return a mask or labels that may have been saved in colour. Clear pixels are missing."""
        count = 1 if self.model == "gray" else 3
        first, *others = (self.values[..., i : i + 1] for i in range(self.values.shape[2]))
        differ = any((channel != first).any() for channel in others[: count - 1])
        if differ or self.model not in ("gray", "rgb"):
            raise FormatError(
                "it holds colours, where a mask, weights or labels need one number for each "
                "pixel; save it as a grey image, or with a palette whose indices are the labels"
            )
        hidden = self.hidden
        for alpha in others[count - 1 :]:
            hidden = alpha == 0 if hidden is None else hidden | (alpha == 0)
        return replace(self, values=first, model="gray", hidden=hidden)

    def _turned(self, values: Array) -> Array:
        transpose, *flips = _TURNS[self.orientation]
        axes = tuple(axis for axis, flip in enumerate(flips) if flip)
        return np.flip(values.swapaxes(0, 1) if transpose else values, axes)

    def _in_color(self, color: str) -> Array:
        values = self.values
        if color in ("unchanged", INDEX) or self.model == "bands":
            return values
        if self.premultiplied and self.full_scale is not None:
            values = colors.divided_by_alpha(values, self.full_scale)
        if self.model == "gray":
            gray = values[..., :1]
            return gray if color == "gray" else np.broadcast_to(gray, (*gray.shape[:2], 3))
        if self.model == "cmyk":
            assert self.full_scale is not None
            values = colors.cmyk_to_rgb(values, self.full_scale)
        elif self.model != "rgb":
            values = colors.lab_to_rgb(values, icc=self.model == "icclab")
        return values[..., :3] if color == "rgb" else colors.rgb_to_gray(values)
