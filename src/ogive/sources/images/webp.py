"""WebP."""

import struct

import imagecodecs

from ogive.sources.faults import cut_short
from ogive.sources.images import exif
from ogive.sources.images.limits import check_size
from ogive.sources.images.picture import Picture


def decode(data: bytes, color: str) -> Picture:
    end = 8 + int.from_bytes(data[4:8], "little")
    if end > len(data):
        raise cut_short(f"its header claims {end:,} bytes and it has {len(data):,}")
    at, orientation, animated = 12, 1, False
    while at + 8 <= end:
        name, length = struct.unpack_from("<4sI", data, at)
        at += 8
        if name == b"VP8X":  # Other sizes have 14 bits, and are within the limit.
            width, height = (int.from_bytes(data[i : i + 3], "little") for i in (at + 4, at + 7))
            check_size(height + 1, width + 1)
        elif name == b"ANIM":
            animated = True
        elif name == b"EXIF":
            orientation = exif.orientation(data[at : at + length])
        at += length + length % 2
    if animated:  # A frame may cover only part of the canvas, and Pillow places it there.
        from ogive.sources.images.pillow import first_frame

        return Picture.plain(first_frame(data), orientation)
    return Picture.plain(imagecodecs.webp_decode(data), orientation)
