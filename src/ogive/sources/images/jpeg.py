"""JPEG.

libjpeg fills the missing parts of a damaged file with grey, and only warns. simplejpeg raises those
warnings as errors, so it is tried first. Files that it rejects go to `jpeg_unusual`.
"""

import struct
from dataclasses import dataclass

import numpy as np
import simplejpeg  # type: ignore[import-untyped, unused-ignore]

from ogive.core.dtypes import Array
from ogive.sources.faults import damaged, truncated, unsupported
from ogive.sources.images import exif
from ogive.sources.images.limits import check_length, check_size
from ogive.sources.images.picture import Model, Picture, StoredSize

_START_OF_SCAN, _APP1, _JPEG_LS, _NUMBER_OF_LINES = 0xDA, 0xE1, 0xF7, b"\xff\xdc\0\4"
_FRAMES = frozenset({*range(0xC0, 0xD0), _JPEG_LS}) - {0xC4, 0xC8, 0xCC}
_HUFFMAN_FRAMES, _ARITHMETIC_FRAMES, _LOSSLESS = range(0xC0, 0xC4), (0xC9, 0xCA), 0xC3
_BARE_MARKERS = frozenset({*range(0xC0), *range(0xD0, 0xDA), 0xFF})  # No length follows these.
_MODELS: dict[int, Model] = {1: "gray", 3: "rgb", 4: "cmyk"}
_LONGEST_SIDE = 65_500  # Compiled into libjpeg.
_DIVISORS = 8, 4, 2  # libjpeg's other scales take about as long as the next larger one, or longer.
_FULL_SIZE = 0, 0  # The least size that tells simplejpeg not to scale.
_REMEDY = "convert it to TIFF"


@dataclass(slots=True)
class _Header:
    bits: int = 0
    height: int = 0
    width: int = 0
    components: int = 0
    orientation: int = 0
    lossless: bool = False

    def divisor(self, min_size: int | None) -> int:
        """Return the factor by which to shrink the image, leaving no side below `min_size`."""
        if min_size is None or self.lossless or self.bits != 8:
            return 1
        return next((n for n in _DIVISORS if min(self.size(n)) >= min_size), 1)

    def size(self, divisor: int) -> tuple[int, int]:
        return -(-self.height // divisor), -(-self.width // divisor)


def decode(data: bytes, color: str, min_size: int | None = None) -> Picture:
    header = _read_header(data)
    divisor = header.divisor(min_size)
    least = header.size(divisor) if divisor > 1 else _FULL_SIZE
    model = _MODELS[header.components]
    if model == "gray" and color == "rgb" and header.bits == 8:
        model = "rgb"  # Letting the decoder repeat grey is faster than reading a broadcast view.
    try:
        values = decoded(data, model, least)
    except ValueError:
        from ogive.sources.images import jpeg_unusual

        model = _MODELS[header.components]
        values = jpeg_unusual.decode(data, header.height, model, least, divisor)
    full_scale = (1 << header.bits) - 1
    if model == "cmyk":  # Stored inverted, as Photoshop does and every reader assumes.
        np.subtract(full_scale, values, out=values)
    return Picture(values, model, full_scale, header.orientation)


def stored_size(data: bytes, min_size: int | None = None) -> StoredSize | None:
    header = _read_header(data)
    if header.bits != 8:
        return None
    divisor = header.divisor(min_size)
    return StoredSize(*header.size(divisor), header.components, header.orientation, divisor > 1)


def described_size(data: bytes) -> StoredSize:
    """Like `stored_size`, but for any depth."""
    header = _read_header(data)
    return StoredSize(header.height, header.width, header.components, header.orientation)


def decode_into(data: Array, pixels: Array, shrunk: bool) -> bool:
    """Decode an 8-bit grey or RGB image in place, and tell whether that worked.

    `pixels` has the size that `stored_size` gave. `shrunk` tells whether that is reduced.
    """
    if pixels.itemsize > 1:
        return False
    height, width, bands = pixels.shape
    try:
        decoded(data, _MODELS[bands], (height, width) if shrunk else _FULL_SIZE, pixels)
    except ValueError:
        return False
    return True


def decoded(
    data: bytes | Array,
    model: str,
    least: tuple[int, int],
    out: Array | None = None,
    strict: bool = True,
) -> Array:
    """Decode at the smallest of libjpeg's scales that gives the `least` height and width."""
    values: Array = simplejpeg.decode_jpeg(
        data, model, min_height=least[0], min_width=least[1], buffer=out, strict=strict
    )
    return values


def _read_header(data: bytes) -> _Header:
    header, at, last = _Header(), 2, len(data) - 10
    while at <= last:
        marker = data[at + 1]
        if data[at] != 0xFF or marker in _BARE_MARKERS:
            at = data.find(0xFF, at + 1)
            if at < 0:
                break
            continue
        end = at + 2 + (data[at + 2] << 8 | data[at + 3])
        if marker == _START_OF_SCAN:
            if header.components not in _MODELS:
                raise damaged(f"its JPEG header gives {header.components} colour components")
            return header
        if marker in _FRAMES:
            _read_frame(header, marker, data, at)
        elif marker == _APP1 and not header.orientation and data.startswith(b"Exif\0", at + 4):
            header.orientation = exif.orientation(data[at + 10 : end])
        at = end
    raise truncated("it ends inside its JPEG header")


def _read_frame(header: _Header, marker: int, data: bytes, at: int) -> None:
    header.bits, height, width, header.components = struct.unpack_from(">BHHB", data, at + 4)
    if not height and (found := data.find(_NUMBER_OF_LINES, at)) >= 0:
        height = int.from_bytes(data[found + 4 : found + 6])  # Scanners give it after the scan.
    check_size(height, width)
    header.height, header.width, header.lossless = height, width, marker == _LOSSLESS
    if marker in _HUFFMAN_FRAMES:  # An 8 x 8 block takes at least a bit.
        check_length(height, width, height * width // 1024, len(data))
    elif marker not in _ARITHMETIC_FRAMES:
        kind = "JPEG-LS" if marker == _JPEG_LS else "hierarchical or arithmetic lossless JPEG"
        raise unsupported(kind, _REMEDY)
    if height > _LONGEST_SIDE or width > _LONGEST_SIDE:
        raise unsupported(f"a JPEG with a side of over {_LONGEST_SIDE:,} pixels", _REMEDY)
    if header.components not in _MODELS and data[at + 3] == 8 + 3 * header.components:
        raise unsupported(f"a JPEG of {header.components} components", _REMEDY)
