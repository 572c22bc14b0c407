"""Reading the EXIF orientation. Pillow's parser would add much to the time of a small decode."""

import struct

_ORIENTATION = 274
_INTEGERS = {1: "B", 3: "H", 4: "I"}


def orientation(exif: bytes) -> int:
    """Return the orientation in an EXIF block, or 1 (upright) if it is missing or damaged."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, directory)
        for at in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, at)
            if tag == _ORIENTATION and kind in _INTEGERS:
                return int(struct.unpack_from(order + _INTEGERS[kind], exif, at + 8)[0])
    except struct.error:
        pass
    return 1
