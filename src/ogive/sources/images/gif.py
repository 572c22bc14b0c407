"""GIF."""

import struct

from ogive.sources.faults import truncated
from ogive.sources.images.limits import check_size
from ogive.sources.images.picture import Picture
from ogive.sources.images.pillow import first_frame
from ogive.sources.options import INDEX

_EXTENSION, _IMAGE, _CONTROL, _DISPOSAL = 0x21, 0x2C, 0xF9, 0b11100


def decode(data: bytes, color: str) -> Picture:
    """Decode the first frame.

    Pillow applies its own pixel limit to a frame that exceeds the canvas or that has a disposal
    method. To avoid that, the header is patched to enlarge the canvas and to clear the method.
    """
    if len(data) < 13:
        raise truncated("it ends inside its GIF header")
    changed, (width, height, flags) = bytearray(data), struct.unpack_from("<HHB", data, 6)
    at = 13 + (6 << flags % 8 if flags & 0x80 else 0)  # Past the palette.
    while at + 10 <= len(data) and data[at] != _IMAGE:
        if data[at] == _EXTENSION:
            if data[at + 1] == _CONTROL and data[at + 2]:
                changed[at + 3] &= ~_DISPOSAL
            at += 2
            while at < len(data) and data[at]:
                at += data[at] + 1
        at += 1
    if at + 10 > len(data):
        raise truncated("it ends before its first frame")
    left, top, across, down = struct.unpack_from("<4H", data, at + 1)
    width, height = max(width, left + across), max(height, top + down)
    check_size(height, width)
    struct.pack_into("<HH", changed, 6, min(width, 0xFFFF), min(height, 0xFFFF))
    return Picture.plain(first_frame(bytes(changed), indices=color == INDEX))
