"""JPEG.

libjpeg paints what is missing from a damaged file grey, and only warns. simplejpeg raises those
warnings, so it decodes first. imagecodecs, which hides them, takes the files that simplejpeg
refuses for a harmless oddity, or for more than 8 bits.
"""

import re
import struct
from dataclasses import dataclass, field

import numpy as np
import simplejpeg  # type: ignore[import-untyped, unused-ignore]

from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, cut_short
from ogive.sources.images import exif
from ogive.sources.images.limits import check_length, check_size
from ogive.sources.images.picture import Model, Picture
from ogive.sources.options import Options

_START_OF_SCAN, _APP1, _END = 0xDA, 0xE1, b"\xff\xd9"
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_HUFFMAN_FRAMES = range(0xC0, 0xC4)
_BARE_MARKERS = frozenset({0x00, 0x01, *range(0xD0, 0xD9), 0xFF})  # No length follows these.
_MODELS: dict[int, Model] = {1: "gray", 3: "rgb", 4: "cmyk"}
_MOST_SLACK = 8  # Stray bytes that an encoder may leave when it flushes its bits.


@dataclass(slots=True)
class _Header:
    bits: int = 0
    height: int = 0
    width: int = 0
    components: int = 0
    orientation: int = 0
    scan: int = 0
    """Where the first scan starts: past every thumbnail."""
    segments: list[slice] = field(default_factory=list)


def decode(data: bytes, color: str) -> Picture:
    header = _read_header(data)
    model = _MODELS[header.components]
    if model == "gray" and color == "rgb" and header.bits == 8:
        model = "rgb"  # The decoder repeats grey faster than a strided view is read.
    try:
        values = simplejpeg.decode_jpeg(data, model, strict=True)
    except ValueError:
        # Only the first warning is reported, so an oddity in the header could hide real damage.
        data = _tidied(data, header)
        try:
            values = simplejpeg.decode_jpeg(data, model, strict=True)
        except ValueError as error:
            model = _MODELS[header.components]
            values = _decode_unusual(data, _read_header(data), str(error))
    full_scale = (1 << header.bits) - 1
    if model == "cmyk":  # Stored inverted, as Photoshop does and every reader assumes.
        np.subtract(full_scale, values, out=values)
    return Picture(values, model, full_scale, header.orientation)


def plain_shape(data: bytes, options: Options) -> tuple[int, int, int] | None:
    """Return the shape of an 8-bit grey or RGB image that needs no turning."""
    header = _read_header(data)
    if header.bits != 8 or header.components == 4 or (options.orient and header.orientation > 1):
        return None
    return header.height, header.width, 3 if options.color == "rgb" else header.components


def decode_into(data: Array, pixels: Array) -> bool:
    """Decode an image that has a `plain_shape` in place, and tell whether that worked."""
    if pixels.itemsize > 1:
        return False
    try:
        simplejpeg.decode_jpeg(data, _MODELS[pixels.shape[2]], strict=True, buffer=pixels)
    except ValueError:
        return False
    return True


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
                raise FormatError(f"its JPEG header gives {header.components} colour components")
            header.scan = at
            return header
        if marker in _FRAMES:
            header.bits, height, width, header.components = struct.unpack_from(
                ">BHHB", data, at + 4
            )
            check_size(height, width)
            header.height, header.width = height, width
            if marker in _HUFFMAN_FRAMES:  # An 8 x 8 block takes at least a bit.
                check_length(height, width, height * width // 1024, len(data))
        elif marker == _APP1 and not header.orientation and data.startswith(b"Exif\0", at + 4):
            header.orientation = exif.orientation(data[at + 10 : end])
        header.segments.append(slice(at, end))
        at = end
    raise cut_short("it ends inside its JPEG header")


def _tidied(data: bytes, header: _Header) -> bytes:
    """Return the file without bytes between its segments, and with a known JFIF version."""
    segments = [data[segment] for segment in header.segments]
    known = (x[:9] + b"\x01" + x[10:] if x.startswith(b"JFIF\0", 4) else x for x in segments)
    return b"".join([data[:2], *known, data[header.scan :]])


def _decode_unusual(data: bytes, header: _Header, complaint: str) -> Array:
    # A harmless warning may still hide that the end is missing.
    end = data.find(_END, header.scan)
    if end < 0 or "Premature end of JPEG file" in complaint:
        raise cut_short("the JPEG's end marker is missing")
    if stray := re.search(r"(\d+) extraneous bytes", complaint):
        count = int(stray[1])
        padding = len(set(data[max(0, end - count) : end])) == 1
        harmless = count <= _MOST_SLACK or padding
    else:
        harmless = not complaint.startswith(("Corrupt JPEG data", "Inconsistent progression"))
    if not harmless:
        raise FormatError(f"it is damaged ({complaint})")

    import imagecodecs

    values: Array = imagecodecs.jpeg8_decode(data)
    return np.atleast_3d(values)
