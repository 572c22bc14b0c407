"""Sun AU and NIST SPHERE headers, whose stated length is checked against the file's size."""

import re
import struct

from ogive.sources.audio.track import (
    CONVERT,
    MOST_STRAY,
    Encoded,
    Track,
    bytes_at,
    uncounted,
    unknown_encoding,
)
from ogive.sources.faults import truncated, unsupported

_AU_ENCODINGS = 1, 2, 3, 4, 5, 6, 7, 23, 25, 26, 27
"""Those that libsndfile decodes: integers, floats, A-law, mu-law, G.721 and G.723."""


def au_tracks(stream: Encoded, start: int, end: int) -> list[Track]:
    header = bytes_at(stream, start, 16).ljust(16, b"\0")
    offset, size, encoding = struct.unpack(">4x3I" if header[:4] == b".snd" else "<4x3I", header)
    found = _checked(start, end, max(offset, 24), None if size == 0xFFFFFFFF else size)
    if encoding not in _AU_ENCODINGS:
        raise unknown_encoding(f"AU encoding {encoding}")
    return found


def sphere_tracks(stream: Encoded, start: int, end: int) -> list[Track]:
    header = bytes_at(stream, start, 1024)
    if b"embedded-" in header:
        raise unsupported("compressed SPHERE", CONVERT)
    fields = dict(re.findall(rb"\n(\w+) -\w+ (\d+)", header))
    size = None
    if b"sample_count" in fields and b"sample_n_bytes" in fields:
        frame_bytes = int(fields[b"sample_n_bytes"]) * int(fields.get(b"channel_count", 1))
        size = int(fields[b"sample_count"]) * frame_bytes
    return _checked(start, end, int(header[8:15]) if len(header) == 1024 else 1024, size)


def _checked(start: int, end: int, header_size: int, size: int | None) -> list[Track]:
    if (held := end - start - header_size) < 0:
        raise truncated("it ends before its samples begin")
    if size and size > held:
        raise truncated(f"it holds {held:,} of {size:,} bytes of samples")
    if size and held > size + MOST_STRAY:
        raise uncounted(size, held)
    return [Track(start, start + header_size + size if size else end)]
