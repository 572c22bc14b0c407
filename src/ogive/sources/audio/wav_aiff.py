"""WAV, RF64 and AIFF headers. They are parsed here because libsndfile ignores truncation."""

import re
import struct
from typing import Literal

import numpy as np

from ogive.sources.audio import mp3, pcm
from ogive.sources.audio.pcm import Plain
from ogive.sources.audio.track import (
    MOST_STRAY,
    Encoded,
    Track,
    bytes_at,
    uncounted,
    unknown_encoding,
)
from ogive.sources.faults import FormatError, damaged, truncated, unsupported

_PLACEHOLDERS = 0x7F000000, 0x7FFF0000, 0x7FFFF000, 1 << 31, 1 << 32
"""The lengths, roughly, that programs put in the header when they write to a pipe."""
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_PCM, _MPEG, _EXTENSIBLE = 1, (0x50, 0x55), 0xFFFE
_DECODED = _PCM, 2, 3, 6, 7, 0x11, 0x31, 0x38, 0x40
"""The format tags that libsndfile decodes: floats, A-law, mu-law, GSM and four kinds of ADPCM."""
_Order = Literal["little", "big"]
_STEP = 1 << 20

USUAL_HEADER = 512
"""How many of a file's first bytes `usual` looks at."""
_RIFF_AND_FMT, _CHUNK = struct.Struct("<4s4x8sIHHI4xHH"), struct.Struct("<4sI")
_GUID_TAIL = bytes.fromhex("000000001000800000aa00389b71")
"""What follows the format tag in the subformat of an extensible header."""
_PLAIN = {(_PCM, 16): pcm.INT16, (_PCM, 24): pcm.INT24, (_PCM, 32): pcm.INT32, (3, 32): pcm.FLOAT32}
"""The encoding for a format tag and a number of bits."""


def usual(head: bytes, end: int) -> Plain | None:
    """Describe a WAV of `end` bytes from its `head`, if it is laid out as most programs write it.

    Its header then holds nothing to doubt, and its samples end where the file does. Any other file
    gives None, and needs the checks of `contents`.
    """
    if len(head) < _RIFF_AND_FMT.size:
        return None
    riff, wave, size, codec, channels, rate, frame_bytes, bits = _RIFF_AND_FMT.unpack_from(head)
    if riff != b"RIFF" or wave != b"WAVEfmt " or size not in (16, 18, 40):
        return None
    if codec == _EXTENSIBLE and size == 40 and head.startswith(_GUID_TAIL, 46):
        codec = int.from_bytes(head[44:46], "little")
    encoding = _PLAIN.get((codec, bits))
    if not (encoding and 0 < rate < 2**31 and 0 < 8 * frame_bytes == channels * bits):
        return None
    at = 20 + size
    while at + 8 <= len(head):
        name, size = _CHUNK.unpack_from(head, at)
        after = at + 8 + size + size % 2
        if name == b"data" and at + 8 + size <= end <= after and not size % frame_bytes:
            return Plain(rate, channels, size // frame_bytes, at + 8, encoding)
        if name not in (b"LIST", b"fact", b"PEAK"):
            break
        at = after
    return None


def contents(stream: Encoded, start: int, end: int) -> Plain | list[Track]:
    """Check the chunks between `start` and `end`, and return where and how samples are stored."""
    magic = bytes_at(stream, start, 4)
    order: _Order = "big" if magic in (b"RIFX", b"FORM") else "little"
    at, form, form_at, wide = start + 12, b"", 0, None
    while True:
        if len(header := bytes_at(stream, at, 8)) < 8:
            raise truncated("it ends before its samples begin")
        name, size, at = header[:4], int.from_bytes(header[4:], order), at + 8
        if name in (b"data", b"SSND"):
            break
        if not any(name):
            raise damaged("there are zeros in place of its header")
        if name == b"fmt ":
            form, form_at = bytes_at(stream, at, min(size, 28)), at
        elif name == b"ds64":
            wide = at + 8
        at += size + size % 2
    field, width = (at - 4, 4) if wide is None else (wide, 8)
    size = int.from_bytes(bytes_at(stream, field, width), order)
    patches: tuple[tuple[int, bytes], ...] = ()
    if _is_placeholder(stream, size, at, end, order):
        size = end - at
        patches = ((field, min(size, 256**width - 1).to_bytes(width, order)),)
    elif size > end - at:
        raise truncated(f"it holds {end - at:,} of {size:,} bytes of samples")
    elif _is_uncounted(stream, at + size, end, order):
        raise uncounted(size, end - at)
    if name == b"SSND" and size and int.from_bytes(bytes_at(stream, at, 4)) > size - 8:
        raise damaged("its header puts the samples past their end")
    shift = 0
    if len(form) >= 16:
        layout = "<HHIIHH" if order == "little" else ">HHIIHH"
        codec, channels, rate, _, frame_bytes, bits = struct.unpack_from(layout, form)
        if codec == _EXTENSIBLE:  # The tag is then the low half of a 32-bit number.
            codec = int.from_bytes(form[24:26] if order == "little" else form[26:], order)
        if codec in _MPEG:
            return mp3.tracks(stream, at, at + size)
        if codec and codec not in _DECODED:
            raise unknown_encoding(f"WAV format {codec:#06x}")
        if codec == _PCM and channels and rate:
            if (order, bits, frame_bytes) == ("little", 16, 2 * channels):
                return Plain(rate, channels, size // frame_bytes, at)
            if 16 < bits <= 24 and frame_bytes == 4 * channels:
                shift = _shift_of(stream, at, size, bits, order)
                patches += ((form_at + 14, (32).to_bytes(2, order)),)
    if size >= 256**width:
        raise FormatError(
            "it is past the 4 GiB that its format can count; convert a WAV to RF64 with "
            "`ffmpeg -ignore_length 1 -i IN.wav -c copy -rf64 always OUT.wav`"
        )
    return [Track(start, end, patches, shift=shift)]


def _is_placeholder(stream: Encoded, size: int, at: int, end: int, order: _Order) -> bool:
    """Return whether the header's `size` was written before the real size was known."""
    if not size:
        return at < end and not _is_chunk(stream, at, end, order)
    near = size == 2**64 - 1 or any(abs(size - usual) <= 256 for usual in _PLACEHOLDERS)
    return near and (size > end - at or _is_uncounted(stream, at + size, end, order))


def _is_chunk(stream: Encoded, at: int, end: int, order: _Order) -> bool:
    header = bytes_at(stream, at, 8)
    fits = at + 8 + int.from_bytes(header[4:], order) <= end
    return fits and bool(_CHUNK_NAME.match(header)) and not header.startswith((b"RIFF", b"FORM"))


def _is_uncounted(stream: Encoded, at: int, end: int, order: _Order) -> bool:
    """Whether more follows the samples than chunks, tags or padding."""
    if end - at <= MOST_STRAY or any(_is_chunk(stream, at + pad, end, order) for pad in (0, 1)):
        return False
    rest = bytes_at(stream, at, 1 << 16).lstrip(b"\0")
    return bool(rest) and not rest.startswith((b"ID3", b"id3 ", b"LIST", b"TAG", b"APETAGEX"))


def _shift_of(stream: Encoded, start: int, size: int, bits: int, order: _Order) -> int:
    """Return the left shift that puts samples of 17 to 24 bits at the top of their four bytes.

    WAV puts such a sample in the high bits, but ALSA's arecord puts it in the low bits and writes
    the same header. Only the samples themselves can show which bits are padding.
    """
    spare, end = 32 - bits, start + size - size % 4
    high = low = silent = True
    for at in range(start, end, _STEP):
        data = bytes_at(stream, at, min(_STEP, end - at))
        cells = np.frombuffer(data, "<i4" if order == "little" else ">i4")
        silent = silent and not cells.any()
        high = high and not (cells & ((1 << spare) - 1)).any()
        # The bits above a sample are zeros, or copies of its sign.
        low = low and bool(((cells >> bits == 0) | (cells >> (bits - 1) == -1)).all())
    if high == low and not silent:
        raise unsupported(
            f"{bits}-bit samples in 4-byte cells that do not show which bits are padding",
            "convert it with `ffmpeg -c:a pcm_s32le -i IN.wav -c:a pcm_s24le OUT.wav`, with "
            f"`-af volume={1 << spare}` before OUT.wav if arecord wrote it",
        )
    return 0 if high else spare
