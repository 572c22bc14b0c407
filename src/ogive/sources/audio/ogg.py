"""Ogg. libsndfile would pass over damaged or missing pages, and all but the first of a chain."""

import struct
import zlib

from ogive.sources.audio.track import Encoded, Track, bytes_at
from ogive.sources.faults import FormatError, cut_short

_PAGE = struct.Struct("<4sxB8xIIIB")
_FIRST, _LAST = 2, 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def tracks(stream: Encoded, start: int, end: int) -> list[Track]:
    """Check every page, and return the links of the chain."""
    found: list[Track] = []
    expected: dict[int, int] = {}
    """For each stream that has begun and not ended, the number of its next page."""
    at = start
    while at < end:
        header = bytes_at(stream, at, _PAGE.size + 255)
        if not b"OggS".startswith(header[:4]):
            if expected or b"OggS\0" in bytes_at(stream, at, 1 << 17):
                raise FormatError(f"it is damaged (there is no Ogg page at byte {at:,})")
            break  # Tags or padding.
        if len(header) < _PAGE.size:
            raise cut_short("it ends inside an Ogg page")
        _, flags, serial, number, checksum, segments = _PAGE.unpack_from(header)
        size = _PAGE.size + segments + sum(header[_PAGE.size :][:segments])
        if at + size > end:
            raise cut_short("it ends inside an Ogg page")
        if _checksum(bytes_at(stream, at, size)) != checksum:
            raise FormatError(f"it is damaged (the Ogg page at byte {at:,} fails its checksum)")
        if not flags & _FIRST and expected.get(serial) != number:
            raise FormatError(f"it is damaged (an Ogg page is missing before byte {at:,})")
        expected[serial] = number + 1
        at += size
        if flags & _LAST:
            del expected[serial]
            if not expected:
                found.append(Track(start, at))
                start = at
    if expected:
        raise cut_short("its last Ogg page is missing")
    return found


def _checksum(page: bytes) -> int:
    """Return Ogg's CRC, which is zlib's with the bits in the other order and none inverted."""
    mirrored = (page[:22] + bytes(4) + page[26:]).translate(_MIRRORED)
    crc = zlib.crc32(mirrored, 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(crc.to_bytes(4, "little").translate(_MIRRORED))
