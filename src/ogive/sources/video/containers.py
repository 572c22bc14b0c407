"""Identifying a video's container, and checking that it is complete.

FFmpeg treats a truncated file as a shorter video, and silently skips damaged regions.
"""

import re
import struct
from collections.abc import Callable
from io import RawIOBase

from ogive.sources.faults import FormatError, not_a, truncated, unsupported
from ogive.sources.filesystem import Stream

_HEAD = 16
_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"skip", b"wide", b"pnot")
_EBML = b"\x1a\x45\xdf\xa3"
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_OTHER_CONTAINERS = {
    rb"(.{4})?G.{187}(.{4})?G": "MPEG-TS",
    rb"\0\0\x01\xba": "MPEG-PS",
    rb"FLV\x01": "FLV",
    rb"0&\xb2u": "ASF",
}
"""Signatures of unsupported containers, which downloaders often name .mp4."""


def checked_demuxer(stream: Stream, size: int) -> str:
    """Return FFmpeg's name for the file's container. None of these refers to other files."""
    head = stream.read(256)
    if head[4:8] in _FIRST_BOXES:
        check_boxes(stream, size)
        return "mov"
    if head.startswith(_EBML):
        _check_nested(stream, size, _element)
        return "matroska"
    if head.startswith(b"RIFF") and head.startswith(b"AVI ", 8):
        _check_nested(stream, size, _chunk)
        return "avi"
    for pattern, name in _OTHER_CONTAINERS.items():
        if re.match(pattern, head, re.DOTALL):
            remedy = "convert it with `ffmpeg -fflags +genpts -i IN -c copy OUT.mkv`"
            raise unsupported(f"{name} video, whatever the file's name", remedy)
    raise not_a("an MP4, QuickTime, Matroska, WebM or AVI video", head)


def _head_at(stream: Stream | RawIOBase, at: int) -> bytes:
    stream.seek(at)
    return stream.read(_HEAD).ljust(_HEAD, b"\1")


def _check_end(end: int, size: int) -> None:
    if end > size:
        raise truncated(f"it claims at least {end:,} bytes and has {size:,}")


def check_boxes(stream: Stream | RawIOBase, size: int) -> None:
    """Check the top-level boxes of an MP4, ignoring the other data that phones append."""
    at, seen = 0, [b""]
    while at + 8 <= size:
        length, name, long = struct.unpack(">I4sQ", _head_at(stream, at))
        length = {0: size - at, 1: long}.get(length, length)
        if length < 8 or not name.isalnum():
            break
        if name in (b"moov", b"moof", b"mdat"):
            _check_end(at + length, size)
            seen.append(name)
        at += length
    if b"moov" not in seen:
        raise truncated("it lacks the index that is written last, the moov box")
    if b"moof" in seen and (seen[-1] == b"moof" or at < size):
        raise truncated("it ends inside a fragment")


def _check_nested(
    stream: Stream, size: int, parse: Callable[[bytes], tuple[int, int | None] | None]
) -> None:
    """Check the nested elements down to each frame.

    `parse` takes a header, and returns the step to the next header and the length that it states.
    """
    at, stated, open_ended = 0, 0, False
    while at < size:
        head = _head_at(stream, at)
        if at and at >= stated and not open_ended and not head.startswith((_SEGMENT, b"RIFF")):
            return  # Data after the end of a complete container is ignored.
        if (parsed := parse(head)) is None:
            raise FormatError(f"it is damaged or truncated (no frame starts at byte {at:,})")
        step, length = parsed
        open_ended |= length is None
        stated = max(stated, at + (length or step))
        _check_end(stated, size)
        at += step


def _element(head: bytes) -> tuple[int, int | None] | None:
    """Parse a Matroska header: two numbers, whose leading zeros tell their widths."""
    named = 9 - head[0].bit_length()
    sized = 9 - head[named].bit_length()
    if named > 4 or sized > 8:
        return None
    unknown = (1 << 7 * sized) - 1
    body, header = int.from_bytes(head[named : named + sized], "big") & unknown, named + sized
    if head[:named] in (_SEGMENT, _CLUSTER):
        return header, None if body == unknown else header + body
    return header + body, header + body


def _chunk(head: bytes) -> tuple[int, int | None] | None:
    """Parse an AVI header. A writer that cannot seek leaves the lengths of lists unset."""
    name, body = struct.unpack_from("<4sI", head)
    if name in (b"RIFF", b"LIST") and head[8:12] in (b"AVI ", b"AVIX", b"movi", b"rec "):
        return 12, None if body in (0, 0xFFFFFFFF) else 8 + body
    return (8 + body + body % 2, 8 + body) if name.replace(b" ", b"").isalnum() else None
