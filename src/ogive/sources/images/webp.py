"""WebP."""

import struct
from collections.abc import Iterator

import imagecodecs
import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.faults import damaged, truncated
from ogive.sources.images import exif
from ogive.sources.images.limits import check_size
from ogive.sources.images.picture import Contents, Picture, StoredSize

_HAS_ALPHA = 0x10
_KEY_FRAME, _LOSSLESS = b"\x9d\x01\x2a", b"\x2f"  # The signatures of the two kinds of pixel data.


def decode(data: bytes, color: str) -> Picture:
    end = 8 + int.from_bytes(data[4:8], "little")
    if end > len(data):
        raise truncated(f"its header claims {end:,} bytes and it has {len(data):,}")
    orientation, canvas, frame = 1, None, None
    for name, body in _chunks(memoryview(data)[12:end]):
        if name == b"VP8X":  # Other sizes have 14 bits, and are within the limit.
            width, height = _numbers(body[4:10])
            check_size(height + 1, width + 1)
            canvas = height + 1, width + 1, 4 if body[0] & _HAS_ALPHA else 3
        elif name == b"ANMF" and frame is None:
            frame = bytes(body)
        elif name == b"EXIF":
            orientation = exif.orientation(bytes(body))
    values = _still(data) if frame is None or canvas is None else _on_canvas(frame, canvas)
    return Picture.plain(values, orientation)


def stored_size(data: bytes | memoryview) -> StoredSize | None:
    size, orientation, end = None, 1, 8 + int.from_bytes(data[4:8], "little")
    write = _write if end <= len(data) else None
    for name, body in _chunks(memoryview(data)[12:end]):
        if name == b"VP8X":  # It may be an animation.
            write = None
        if name == b"VP8X" and len(body) >= 10:
            size = [side + 1 for side in _numbers(body[4:10])]
        elif name == b"VP8 " and size is None and body[3:6] == _KEY_FRAME and len(body) >= 10:
            size = [side & 0x3FFF for side in struct.unpack_from("<HH", body, 6)]
        elif name == b"VP8L" and size is None and body[:1] == _LOSSLESS and len(body) >= 5:
            bits = int.from_bytes(body[1:5], "little")
            size = [(bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1]
        elif name == b"EXIF":
            orientation = exif.orientation(bytes(body))
    if size is None or not all(size):
        return None
    width, height = size
    check_size(height, width)
    return StoredSize(height, width, None, orientation, write=write)


def _write(data: Contents, pixels: Array) -> bool:
    try:
        imagecodecs.webp_decode(data, hasalpha=False, out=pixels)  # type: ignore[arg-type]
    except (imagecodecs.WebpError, ValueError):  # The latter if the pixels have 16 bits.
        return False
    return True


def _chunks(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    at = 0
    while at + 8 <= len(data):
        name, length = struct.unpack_from("<4sI", data, at)
        yield name, data[at + 8 : at + 8 + length]
        at += 8 + length + length % 2


def _numbers(data: bytes | memoryview) -> list[int]:
    return [int.from_bytes(data[at : at + 3], "little") for at in range(0, len(data), 3)]


def _still(data: bytes, alpha: bool | None = None) -> Array:
    try:
        values: Array = imagecodecs.webp_decode(data, hasalpha=alpha)
    except imagecodecs.WebpError as error:  # libwebp reads all of the format.
        raise damaged("its compressed pixels cannot be decoded") from error
    return values


def _on_canvas(frame: bytes, shape: tuple[int, int, int]) -> Array:
    """Decode an animation's frame as a file of its own, and place it on a clear canvas."""
    body = struct.pack("<4s4sII", b"WEBP", b"VP8X", 10, _HAS_ALPHA) + frame[6:12] + frame[16:]
    pixels = _still(b"RIFF" + struct.pack("<I", len(body)) + body, alpha=shape[2] == 4)
    canvas, (left, top) = np.zeros(shape, np.uint8), _numbers(frame[:6])
    place = canvas[2 * top :, 2 * left :][: pixels.shape[0], : pixels.shape[1]]
    if place.shape != pixels.shape:
        raise damaged("its first frame lies outside its canvas")
    place[...] = pixels
    return canvas
