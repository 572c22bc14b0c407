"""From the bytes of a strip or tile to its values, with the library that reads its kind best."""

from functools import cached_property
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, damaged, unexplained, unsupported
from ogive.sources.images import libtiff
from ogive.sources.images.limits import check_size
from ogive.sources.images.tiff_photometric import JPEG, Photometric

# tifffile misreads some fax codes, and drops the mask in which LERC keeps NaN and alpha.
_BY_LIBTIFF = (2, 3, 4, 32771, COMPRESSION.LERC)
# None, LZW, Deflate (two codes), PackBits, LZMA and Zstandard. Their decoders are complete, so a
# failure means damage.
_COMPLETE = (1, 5, 8, 32946, 32773, 34925, 50000)
_REMEDY = "save it with Deflate compression and no predictor"


class Codec:
    """Chooses the decoder for a page's compression, or raises if there is none."""

    def __init__(self, page: Any, photometric: Photometric) -> None:
        self._page, self._photometric = page, photometric
        compression = page.compression
        if compression == COMPRESSION.OJPEG and page.planarconfig == 1 and not page.is_ndpi:
            self._decode = self._cut_from_page
        elif compression in _BY_LIBTIFF or (photometric.from_ycbcr and compression not in JPEG):
            self._decode = self._by_libtiff
        elif compression not in tifffile.TIFF.DECOMPRESSORS:
            name = getattr(compression, "name", f"number {compression}")
            raise unsupported(f"the TIFF compression {name}", _REMEDY)
        elif page.is_subsampled and (compression not in JPEG or page.shaped[0] > 1):
            raise unsupported("subsampled YCbCr, unless as interleaved bytes", "save it as RGB")
        elif page.bitspersample == 24 and page.predictor != 1:
            raise unsupported("24-bit samples with a predictor", _REMEDY)
        elif compression in JPEG and _holds_bands(page):
            self._decode = self._jpeg_bands
        else:
            self._decode = self._by_tifffile

    def decode(self, data: bytes, index: int, top: int, left: int) -> Array:
        """Return the values, HWC, of the strip or tile `index`, which starts at `top`, `left`."""
        try:
            return self._decode(data, index, top, left)
        except (FormatError, MemoryError, OSError):
            raise
        except Exception as error:
            segment = f"{'tile' if self._page.is_tiled else 'strip'} {index}"
            if self._page.compression in _COMPLETE and self._page.predictor in (1, 2, 3):
                raise damaged(f"{segment} does not decompress to its pixels") from error
            raise unexplained(str(error), segment) from error

    def _by_tifffile(self, data: bytes, index: int, top: int, left: int) -> Array:
        page = self._page
        tables = {"jpegtables": page.jpegtables, "jpegheader": page.jpegheader}
        try:
            values: Array = page.decode(data, index, **tables)[0][0]
        except RuntimeError:
            if page.is_tiled or top + page.rowsperstrip <= page.imagelength:
                raise
            # Some writers fill the last strip up to the length of the first.
            values = page.decode(data, 0, **tables)[0][0]
        if page.bitspersample == 24 and values.dtype.kind == "u" and page.parent.byteorder == ">":
            # Here tifffile takes the first byte as the lowest, and leaves a zero byte below it.
            values = values >> 8 if self._photometric.by_gdal else values.byteswap()
        return values

    def _by_libtiff(self, data: bytes, index: int, top: int, left: int) -> Array:
        page = self._page
        if page.is_tiled:
            return libtiff.decode_segment(page, data, page.tilelength, page.tilewidth)
        height = min(page.rowsperstrip, page.imagelength - top)
        return libtiff.decode_segment(page, data, height, page.imagewidth)

    def _jpeg_bands(self, data: bytes, index: int, top: int, left: int) -> Array:
        """Decode JPEG bands as stored.

        Equal input and output colour spaces prevent any conversion.
        """
        tables, space = self._page.jpegtables, "RGB" if self._page.shaped[4] == 3 else None
        return np.atleast_3d(
            imagecodecs.jpeg_decode(data, tables=tables, colorspace=space, outcolorspace=space)
        )

    def _cut_from_page(self, data: bytes, index: int, top: int, left: int) -> Array:
        return self._whole_page[top:, left:]

    @cached_property
    def _whole_page(self) -> Array:
        """The whole page, since the strips of old-style JPEG cannot be decoded separately."""
        check_size(self._page.imagelength, self._page.imagewidth)
        return libtiff.decode_page(self._page)


def _holds_bands(page: Any) -> bool:
    """Whether a JPEG holds one plane, or three samples that tifffile would take for YCbCr.

    A JFIF marker says that the three are YCbCr after all.
    """
    known = (PHOTOMETRIC.YCBCR, PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.LINEAR_RAW)
    three = page.shaped[4] == 3 and page.photometric not in known
    return bool(page.shaped[0] > 1 or (three and not page.is_jfif))
