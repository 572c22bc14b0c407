"""PNG, with all 16 bits of grey and colour."""

import struct
import zlib

import imagecodecs

from ogive.sources.faults import FormatError, cut_short
from ogive.sources.images import exif
from ogive.sources.images.limits import check_length, check_size
from ogive.sources.images.picture import Picture
from ogive.sources.images.quiet import quiet

_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_GREATEST_RATIO = 1032  # Of deflate.
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")


def decode(data: bytes, color: str) -> Picture:
    if len(data) < 33:
        raise cut_short("it ends inside its PNG header")
    first, width, height, bits, color_type = struct.unpack_from(">4sIIBB", data, 12)
    if first != b"IHDR" or color_type not in _CHANNELS:
        raise FormatError("its PNG header is damaged")
    check_size(height, width)
    least = height * width * _CHANNELS[color_type] * bits // 8 // _GREATEST_RATIO
    check_length(height, width, least, len(data))
    orientation = _check_chunks(data)
    with quiet():
        return Picture.plain(imagecodecs.png_decode(data), orientation)


def _check_chunks(data: bytes) -> int:
    """Check that the pixels are whole, and return the orientation.

    libpng would notice too, but each of its errors makes imagecodecs drop a reference to None
    that it does not own, and some thousands of those abort Python 3.11.
    """
    view, at, orientation = memoryview(data), 8, 1
    while at + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if name == b"IEND":
            return orientation
        if end + 4 > len(data):
            break
        if name in _PIXEL_CHUNKS:
            if zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4]):
                raise FormatError(f"it is damaged (its {name.decode()} chunk fails its checksum)")
        elif name == b"eXIf":
            orientation = exif.orientation(data[at + 8 : end])
        at = end + 4
    raise cut_short("the PNG's end chunk is missing")
