"""Ogg, whose pages are checked here.

libsndfile skips damaged or missing pages, and reads only the first link of a chained file. It
decodes only Vorbis and Opus, and only as a file's first stream. Other streams are therefore removed
here, and FLAC is extracted from its pages.
"""

import struct
import zlib
from typing import NamedTuple

from ogive.sources.audio.track import Encoded, Track, bytes_at, unknown_encoding
from ogive.sources.faults import damaged, truncated

_PAGE = struct.Struct("<4sxB8xIIIB")
_FIRST, _LAST = 2, 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_FLAC, _FLAC_PREFIX = b"\x7fFLAC", 9
"""In Ogg FLAC, this many bytes of the first packet precede the ordinary FLAC header."""
_CODECS = b"\x01vorbis", b"OpusHead", _FLAC


class _Page(NamedTuple):
    start: int
    body: int
    end: int


def tracks(stream: Encoded, start: int, end: int) -> list[Track]:
    """Check every page, and return the links of the chain."""
    found: list[Track] = []
    expected: dict[int, int] = {}
    """For each stream that has begun and not ended, the number of its next page."""
    pages: dict[int, list[_Page]] = {}
    """The pages of each stream in the current link."""
    at = start
    while at < end:
        header = bytes_at(stream, at, _PAGE.size + 255)
        if not b"OggS".startswith(header[:4]):
            if expected or b"OggS\0" in bytes_at(stream, at, 1 << 17):
                raise damaged(f"there is no Ogg page at byte {at:,}")
            break  # Tags or padding.
        if len(header) < _PAGE.size:
            raise truncated("it ends inside an Ogg page")
        _, flags, serial, number, checksum, segments = _PAGE.unpack_from(header)
        size = _PAGE.size + segments + sum(header[_PAGE.size :][:segments])
        if at + size > end:
            raise truncated("it ends inside an Ogg page")
        if _checksum(bytes_at(stream, at, size)) != checksum:
            raise damaged(f"the Ogg page at byte {at:,} fails its checksum")
        if not flags & _FIRST and expected.get(serial) != number:
            raise damaged(f"an Ogg page is missing before byte {at:,}")
        expected[serial] = number + 1
        pages.setdefault(serial, []).append(_Page(at, at + _PAGE.size + segments, at + size))
        at += size
        if flags & _LAST:
            del expected[serial]
            if not expected:
                found.append(Track(start, at, pieces=_audio(stream, list(pages.values()))))
                start, pages = at, {}
    if expected:
        raise truncated("its last Ogg page is missing")
    return found


def _audio(stream: Encoded, streams: list[list[_Page]]) -> tuple[tuple[int, int], ...]:
    """Return the byte ranges of a link's first audio stream, or none if that is all of it."""
    heads = [bytes_at(stream, pages[0].body, 8) for pages in streams]
    for head, pages in zip(heads, streams, strict=True):
        if head.startswith(_FLAC):
            first, *rest = pages
            return (first.body + _FLAC_PREFIX, first.end), *((x.body, x.end) for x in rest)
        if head.startswith(_CODECS):
            return tuple((x.start, x.end) for x in pages) if len(streams) > 1 else ()
    raise unknown_encoding(f"an Ogg stream that starts with {heads[-1]!r}")


def _checksum(page: bytes) -> int:
    """Return Ogg's CRC, which is zlib's with the bits in the other order and none inverted."""
    mirrored = (page[:22] + bytes(4) + page[26:]).translate(_MIRRORED)
    crc = zlib.crc32(mirrored, 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(crc.to_bytes(4, "little").translate(_MIRRORED))
