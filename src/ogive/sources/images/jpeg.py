"""JPEG.

libjpeg fills the missing parts of a damaged file with grey, and only warns. simplejpeg raises those
warnings as errors, so it is tried first. Files that it rejects go to `jpeg_unusual`.
"""

import re
import struct
from dataclasses import dataclass
from functools import partial

import numpy as np
import simplejpeg  # type: ignore[import-untyped, unused-ignore]

from ogive.core.dtypes import UINT8, Array
from ogive.sources.faults import damaged, truncated, unsupported
from ogive.sources.images import exif
from ogive.sources.images.limits import LONGEST_SHARED_HEADER, check_length, check_size
from ogive.sources.images.picture import Contents, Model, Picture, StoredSize

_START_OF_SCAN, _APP1, _JPEG_LS = 0xDA, 0xE1, 0xF7
_MARKER, _NUMBER_OF_LINES = re.compile(b"\xff"), re.compile(b"\xff\xdc\0\4")
_FRAMES = frozenset({*range(0xC0, 0xD0), _JPEG_LS}) - {0xC4, 0xC8, 0xCC}
_HUFFMAN_FRAMES, _ARITHMETIC_FRAMES, _LOSSLESS = range(0xC0, 0xC4), (0xC9, 0xCA), 0xC3
_WITH_LENGTH = frozenset({*range(0xC0, 0xD0), *range(0xDA, 0xFF)})
_PASSED_OVER = frozenset(0xFF00 + x for x in _WITH_LENGTH - _FRAMES - {_START_OF_SCAN, _APP1})
_SEGMENT_START = struct.Struct(">HH")  # 0xFF and the marker, then the length.
_MODELS: dict[int, Model] = {1: "gray", 3: "rgb", 4: "cmyk"}
_LONGEST_SIDE = 65_500  # Compiled into libjpeg.
_DIVISORS = 8, 4, 2  # libjpeg's other scales take about as long as the next larger one, or longer.
_FULL_SIZE = 0, 0  # The least size that tells simplejpeg not to scale.
_SCAN_HEADER = 10  # The least bytes in the header of a scan.
_REMEDY = "convert it to TIFF"


@dataclass(slots=True)
class _Header:
    bits: int = 0
    height: int = 0
    width: int = 0
    components: int = 0
    orientation: int = 0
    lossless: bool = False
    late_height: bool = False
    """Whether the height follows the scan, as some scanners write it."""
    length: int = 0
    """Its bytes, with the start of the first scan."""
    parsed: int = 0
    """Where its last segment that is not merely passed over ends."""
    least_bytes: int = 0
    """The shortest file that could hold the pixels."""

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


def stored_size(data: memoryview, as_rgb: bool, min_size: int | None) -> StoredSize | None:
    header = _read_header(data)
    if header.bits != 8:
        return None
    divisor, bands, test, write = header.divisor(min_size), header.components, None, None
    size = header.size(divisor)
    if header.length <= LONGEST_SHARED_HEADER and not header.late_height:
        test = partial(_is_alike, header, data[: header.length].tobytes())
    if bands != 4:
        least = size if divisor > 1 else _FULL_SIZE
        write = partial(_write, "rgb" if as_rgb else _MODELS[bands], *least)
    return StoredSize(*size, bands, header.orientation, divisor > 1, UINT8, test, write, bands != 4)


def _is_alike(header: _Header, head: bytes, data: Contents) -> bool:
    """Return whether parsing `data` would give the `header` that `head` gave."""
    size = len(data)
    if size < header.least_bytes:
        return False
    if size >= header.length and head.startswith(data[: header.length]):
        return True
    # Encoders that fit the Huffman tables to each image write them after all that is parsed.
    at = header.parsed
    if not head.startswith(data[:at]):
        return False
    while at <= size - _SCAN_HEADER:
        code, length = _SEGMENT_START.unpack_from(data, at)
        if code not in _PASSED_OVER:
            return bool(code == 0xFF00 + _START_OF_SCAN)
        at += 2 + length
    return False


def _write(model: str, height: int, width: int, data: Contents, pixels: Array) -> bool:
    if pixels.itemsize > 1:
        return False
    try:  # This is `decoded` with a buffer, and without the time that matching keywords takes.
        simplejpeg.decode_jpeg(data, model, False, False, height, width, 1, pixels)
    except ValueError:
        return False
    return True


def described_size(data: bytes) -> StoredSize:
    """Like `stored_size`, but for any depth."""
    header = _read_header(data)
    return StoredSize(header.height, header.width, header.components, header.orientation)


def decoded(data: bytes, model: str, least: tuple[int, int], strict: bool = True) -> Array:
    """Decode at the smallest of libjpeg's scales that gives the `least` height and width."""
    values: Array = simplejpeg.decode_jpeg(
        data, model, min_height=least[0], min_width=least[1], strict=strict
    )
    return values


def _read_header(data: bytes | memoryview) -> _Header:
    header, at, last = _Header(), 2, len(data) - _SCAN_HEADER
    while at <= last:
        code, length = _SEGMENT_START.unpack_from(data, at)
        if code in _PASSED_OVER:
            at += 2 + length
            continue
        marker, end = code - 0xFF00, at + 2 + length
        if marker == _START_OF_SCAN:
            if header.components not in _MODELS:
                raise damaged(f"its JPEG header gives {header.components} colour components")
            header.length = at + _SCAN_HEADER
            return header
        if marker in _FRAMES:
            _read_frame(header, marker, data, at)
        elif marker != _APP1:  # No segment starts here, so look for the next.
            found = _MARKER.search(data, at + 1)
            end = found.start() if found else len(data)
        elif not header.orientation and data[at + 4 : at + 9] == b"Exif\0":
            header.orientation = exif.orientation(bytes(data[at + 10 : end]))
        at = header.parsed = end
    raise truncated("it ends inside its JPEG header")


def _read_frame(header: _Header, marker: int, data: bytes | memoryview, at: int) -> None:
    header.bits, height, width, header.components = struct.unpack_from(">BHHB", data, at + 4)
    if not height and (found := _NUMBER_OF_LINES.search(data, at)):
        height, header.late_height = int.from_bytes(data[found.end() : found.end() + 2]), True
    check_size(height, width)
    header.height, header.width, header.lossless = height, width, marker == _LOSSLESS
    if marker in _HUFFMAN_FRAMES:  # An 8 x 8 block takes at least a bit.
        header.least_bytes = height * width // 1024
        check_length(height, width, header.least_bytes, len(data))
    elif marker not in _ARITHMETIC_FRAMES:
        kind = "JPEG-LS" if marker == _JPEG_LS else "hierarchical or arithmetic lossless JPEG"
        raise unsupported(kind, _REMEDY)
    if height > _LONGEST_SIDE or width > _LONGEST_SIDE:
        raise unsupported(f"a JPEG with a side of over {_LONGEST_SIDE:,} pixels", _REMEDY)
    if header.components not in _MODELS and data[at + 3] == 8 + 3 * header.components:
        raise unsupported(f"a JPEG of {header.components} components", _REMEDY)
