"""What the numbers in a TIFF page stand for: grey, colours, or the bands of a raster."""

from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError
from ogive.sources.images.gdal import METADATA, NODATA, Records, holds
from ogive.sources.images.picture import Model, Picture

_PHOTOMETRIC, _ORIENTATION = 262, 274
# Pixel scale, tie points, transformation, GeoTIFF keys, rational polynomials; and GDAL's nodata,
# whose value converting colours would lose.
_RASTER_TAGS = (33550, 33922, 34264, 34735, 50844, NODATA)
ESSENTIAL_TAGS = frozenset(
    {256, 257, 258, 259, 262, 273, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325, 338, 339, 347}
).union(_RASTER_TAGS, [METADATA])
_JPEG = (6, 7, 33007, 34892)
_CHANNELS: dict[int, tuple[Model, int]] = {
    PHOTOMETRIC.MINISWHITE: ("gray", 1),
    PHOTOMETRIC.MINISBLACK: ("gray", 1),
    PHOTOMETRIC.PALETTE: ("gray", 1),
    PHOTOMETRIC.RGB: ("rgb", 3),
    PHOTOMETRIC.SEPARATED: ("cmyk", 4),
}


class Meaning:
    def __init__(self, page: Any, path: str | None = None) -> None:
        """`path` tells where to look for GDAL's sidecar."""
        if page.dtype is None or page.dtype.kind not in "buif":
            what = page.dtype or f"{page.bitspersample}-bit"
            raise FormatError(f"it holds {what} samples, which cannot be measured")
        self.stored: np.dtype[Any] = np.dtype("uint8") if page.dtype == bool else page.dtype
        # tifffile widens channels of unequal depths, such as RGB565, to the whole dtype.
        self._bits: int = page.bitspersample if isinstance(page.bitspersample, int) else 0
        self._bits = self._bits or 8 * self.stored.itemsize
        if self.stored.kind == "i" and self._bits != 8 * self.stored.itemsize:
            raise FormatError(f"it holds signed {self._bits}-bit samples, which are not supported")

        photometric = page.photometric if _PHOTOMETRIC in page.tags else PHOTOMETRIC.MINISBLACK
        if photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG:
            converted = page.planarconfig == 1 and not page.extrasamples
            photometric = PHOTOMETRIC.RGB if converted else photometric
        self.records = Records(page, self.stored, path)
        self.model = self._model(page, photometric)
        self.foreign = None if photometric in _CHANNELS else getattr(photometric, "name", "unknown")
        """The name of a colour space that is left as it is."""
        self.alpha = self.model == "bands" and self._masks_by_alpha(page)
        """Whether the last band, where it is 0, marks the others as missing."""

        picture = self.model != "bands"
        self._orientation = page.tags.valueof(_ORIENTATION, 1) if picture else 1
        self._inverted = picture and photometric == PHOTOMETRIC.MINISWHITE
        self._palette = _palette(page) if picture and photometric == PHOTOMETRIC.PALETTE else None

    @property
    def growth(self) -> int:
        """How many times more bytes `picture` may give than it takes."""
        return 1 if self._palette is None else 3

    def _model(self, page: Any, photometric: int) -> Model:
        marks = self.records.blank or any(value is not None for value in self.records.nodata)
        if photometric not in _CHANNELS or marks or any(code in page.tags for code in _RASTER_TAGS):
            return "bands"
        model, channels = _CHANNELS[photometric]
        if model == "cmyk" and (self.stored.kind != "u" or self._bits > 16):
            return "bands"
        # OpenCV writes alpha without declaring it; an infrared band is declared unspecified.
        declared = tuple(page.extrasamples)
        alpha = declared[0] != EXTRASAMPLE.UNSPECIFIED if declared else model == "rgb"
        extra = page.samplesperpixel - channels
        return model if extra == 0 or (extra == 1 and alpha) else "bands"

    def _masks_by_alpha(self, page: Any) -> bool:
        """GDAL's rule. It writes any fourth band of bytes as alpha, so nodata goes first."""
        return (
            page.samplesperpixel in (2, 4)
            and any(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples[-1:])
            and self.stored.name in ("uint8", "uint16")
            and not self.records.blank
            and not any(holds(self.stored, value) for value in self.records.nodata)
        )

    def picture(
        self, values: Array, shape: tuple[int, int, int], origin: tuple[int, int, int]
    ) -> Picture:
        """Interpret a box of stored samples, HWC, which may be overwritten."""
        model = self.model
        full_scale = (1 << self._bits) - 1 if self.stored.kind == "u" else None
        if self._palette is not None:
            values, model, full_scale = self._palette[values[..., 0]], "rgb", 255
        elif full_scale is not None and model != "bands":
            if self._inverted:
                np.subtract(full_scale, values[..., 0], out=values[..., 0])
            if self._bits in (1, 2, 4):
                values *= 255 // full_scale
                full_scale = 255
        return Picture(values, model, full_scale, self._orientation, shape, origin)


def _palette(page: Any) -> Array:
    """Return 8-bit colours. TIFF stores 16 bits, though some writers fill only the lower 8."""
    if page.colormap is None:
        raise FormatError("it is a palette TIFF without a palette")
    colors: Array = page.colormap.T
    return (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8, order="C")
