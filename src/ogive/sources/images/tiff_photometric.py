"""What the samples of a TIFF page represent: grey, colours, or the bands of a raster."""

from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, damaged, unsupported
from ogive.sources.images.gdal import METADATA, NODATA, Records, holds
from ogive.sources.images.picture import Model, Picture

_PHOTOMETRIC, _ORIENTATION, _SOFTWARE, _SAMPLE_FORMAT = 262, 274, 305, 339
# Tags that mark a raster: pixel scale, tie points, transformation, GeoTIFF keys and rational
# polynomials. GDAL's nodata is one too, since converting colours would lose that value.
_RASTER_TAGS = (33550, 33922, 34264, 34735, 50844, NODATA)
ESSENTIAL_TAGS = frozenset(
    {256, 257, 258, 259, 262, 273, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325, 338, 339, 347}
).union(_RASTER_TAGS, [METADATA])
JPEG = (6, 7, 33007, 34892)
_WIDEN = "save it with 8, 16, 32 or 64 bits to a sample"
_CHANNELS: dict[int, tuple[Model, int]] = {
    PHOTOMETRIC.MINISWHITE: ("gray", 1),
    PHOTOMETRIC.MINISBLACK: ("gray", 1),
    PHOTOMETRIC.PALETTE: ("gray", 1),
    PHOTOMETRIC.RGB: ("rgb", 3),
    PHOTOMETRIC.SEPARATED: ("cmyk", 4),
    PHOTOMETRIC.CIELAB: ("cielab", 3),
    PHOTOMETRIC.ICCLAB: ("icclab", 3),
}


class Photometric:
    """The photometric interpretation of a page: how its stored samples become pixel values."""

    def __init__(self, page: Any, sidecar: Element | None = None, as_stored: bool = False) -> None:
        """`sidecar` is the content of the `.aux.xml` file that GDAL keeps beside the TIFF.

        With `as_stored`, no palette is applied, and grey is neither inverted nor stretched.
        """
        if page.dtype is None:
            kind = {2: "signed ", 3: "floating-point "}.get(page.sampleformat, "")
            raise unsupported(f"{kind}samples of {page.bitspersample} bits", _WIDEN)
        if page.dtype.kind not in "buif":
            raise FormatError(f"it holds {page.dtype} samples, which cannot be measured")
        self.stored: np.dtype[Any] = np.dtype("uint8") if page.dtype == bool else page.dtype
        # tifffile widens channels of unequal depths, such as RGB565, to the whole dtype.
        self._bits: int = page.bitspersample if isinstance(page.bitspersample, int) else 0
        self._bits = self._bits or 8 * self.stored.itemsize
        if self.stored.kind == "i" and self._bits != 8 * self.stored.itemsize:
            raise unsupported(f"signed samples of {self._bits} bits", _WIDEN)

        photometric = page.photometric if _PHOTOMETRIC in page.tags else PHOTOMETRIC.MINISBLACK
        self.from_ycbcr: bool = (
            photometric == PHOTOMETRIC.YCBCR
            and page.shaped[4] == 3
            and (page.compression in JPEG or (self.stored.kind, self._bits) == ("u", 8))
        )
        """Whether the decoder turns YCbCr into RGB."""
        photometric = PHOTOMETRIC.RGB if self.from_ycbcr else photometric
        self.records = Records(page, self.stored, sidecar)
        self.model = self._model(page, photometric)
        self.unconverted_space = None
        """The name of its colour space, if that is one that is not converted to RGB."""
        if self.model == "bands" and photometric > PHOTOMETRIC.PALETTE:
            name = getattr(photometric, "name", "in an unknown colour space")
            self.unconverted_space = "CMYK" if photometric == PHOTOMETRIC.SEPARATED else name
        self.by_gdal = any(code in page.tags for code in (*_RASTER_TAGS, METADATA)) or (
            _SAMPLE_FORMAT in page.tags and _SOFTWARE not in page.tags
        )
        """Whether its tags are those that GDAL writes."""
        self.alpha = self.model == "bands" and self._masks_by_alpha(page)
        """Whether the last band, where it is 0, marks the others as missing."""

        picture = self.model != "bands"
        self._orientation = page.tags.valueof(_ORIENTATION, 1) if picture else 1
        self._shown = picture and not as_stored
        self._inverted = photometric == PHOTOMETRIC.MINISWHITE
        self._premultiplied = (
            picture
            and self.stored.kind == "u"
            and tuple(page.extrasamples) == (EXTRASAMPLE.ASSOCALPHA,)
        )
        indexed = self._shown and photometric == PHOTOMETRIC.PALETTE
        self._palette = _palette(page) if indexed else None

    @property
    def band_names(self) -> list[str] | None:
        return self.records.names if self.model == "bands" else None

    @property
    def growth(self) -> int:
        """The factor by which `picture` may enlarge the data, which is 3 for a palette."""
        return 1 if self._palette is None else 3

    def _model(self, page: Any, photometric: int) -> Model:
        marks = self.records.blank or any(value is not None for value in self.records.nodata)
        if photometric not in _CHANNELS or marks or any(code in page.tags for code in _RASTER_TAGS):
            return "bands"
        model, channels = _CHANNELS[photometric]
        if model == "cmyk" and (self.stored.kind != "u" or self._bits > 16):
            return "bands"
        if model in ("cielab", "icclab") and (self.stored.kind != "u" or self._bits not in (8, 16)):
            return "bands"
        # OpenCV writes alpha without declaring it; an infrared band is declared unspecified.
        declared = tuple(page.extrasamples)
        alpha = declared[0] != EXTRASAMPLE.UNSPECIFIED if declared else model == "rgb"
        alpha = alpha if self.records.last_is_alpha is None else self.records.last_is_alpha
        extra = page.samplesperpixel - channels
        return model if extra == 0 or (extra == 1 and alpha) else "bands"

    def _masks_by_alpha(self, page: Any) -> bool:
        """Return whether GDAL would use the last band as a mask.

        GDAL labels any fourth band of bytes as alpha, so a nodata value takes precedence.
        """
        if (alpha := self.records.last_is_alpha) is None:
            alpha = any(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples[-1:])
        return (
            alpha
            and page.samplesperpixel in (2, 4)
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
            alpha = values[..., 1:] >> max(0, self._bits - 8)
            values, model, full_scale = self._palette[values[..., 0]], "rgb", 255
            if alpha.size:
                alpha *= 255 // min(255, (1 << self._bits) - 1)
                values = np.concatenate([values, alpha.astype(np.uint8)], axis=2)
        elif full_scale is not None and self._shown:
            if self._inverted:
                np.subtract(full_scale, values[..., 0], out=values[..., 0])
            if self._bits in (1, 2, 4):
                values *= 255 // full_scale
                full_scale = 255
        return Picture(
            values,
            model,
            full_scale,
            self._orientation,
            shape,
            origin,
            premultiplied=self._premultiplied,
        )


def _palette(page: Any) -> Array:
    """Return 8-bit colours. TIFF stores 16 bits, though some writers fill only the lower 8."""
    if page.colormap is None:
        raise damaged("it is a palette TIFF without a palette")
    colors: Array = page.colormap.T
    return (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8, order="C")
