"""FLAC files that miniaudio decodes at once, in about half of libsndfile's time.

miniaudio passes over damage in silence. So it gets only files that are known to be intact, and its
result counts only if it has the stated length. libsndfile reads any other, and finds the fault.
Neither library checks the order of the frames.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.cpu.crc16 import SCRATCH_BYTES, crc16
from ogive.sources.audio import pcm
from ogive.sources.audio.track import Encoded, Track, bytes_at, view_at

_PADDING, _SEEK_TABLE, _COMMENTS, _LAST = 1, 3, 4, 0x80
"""The types of some metadata blocks, and the flag of the last one."""
_AFTER_STREAM_INFO = 42
_DEPTH_CODES = {8: 1, 16: 4, 24: 6}
"""The numbers of bits that libsndfile reads, and how a frame's header states them."""


class StreamInfo(NamedTuple):
    rate: int
    channels: int
    bits: int
    frames: int
    """It is 0 if the encoder did not know the length."""

    @property
    def encoding(self) -> str:
        """The integers that hold its samples."""
        return pcm.INT32 if self.bits > 16 else pcm.INT16


def stream_info(stream: Encoded, track: Track) -> StreamInfo | None:
    """Return what a track's header states, or None if the track is not FLAC."""
    head = bytes_at(stream, track.start, 26)
    if len(head) < 26 or not head.startswith((b"fLaC\0", b"fLaC\x80")):
        return None
    word = int.from_bytes(head[18:])
    return StreamInfo(word >> 44, (word >> 41 & 7) + 1, (word >> 36 & 31) + 1, word % 2**36)


def decoded(stream: Encoded, track: Track, memory: int) -> Array | None:
    """Return a track's (frames, channels) as integers that fill their dtype's range.

    Return None unless it is intact FLAC, and can be decoded within `memory` bytes.
    """
    info, size = stream_info(stream, track), track.end - track.start
    if info is None or info.bits not in _DEPTH_CODES or not info.frames:
        return None
    dtype, count = np.dtype(info.encoding), info.frames * info.channels
    if size + 2 * count * dtype.itemsize > memory:  # miniaudio copies its result.
        return None
    import miniaudio

    if _is_intact(data := view_at(stream, track.start, size), info.bits):
        read = miniaudio.flac_read_s32 if info.bits > 16 else miniaudio.flac_read_s16
        with suppress(miniaudio.DecodeError):
            if len(samples := read(bytes(data)).samples) == count:
                return np.frombuffer(samples, dtype).reshape(info.frames, info.channels)
    return None


def _is_intact(data: bytes | memoryview, bits: int) -> bool:
    """Return whether a file has well-formed metadata of the usual kinds, and then intact frames.

    A frame ends in its own checksum, which brings the running checksum back to zero. So one sum
    over all frames checks them, without finding where each begins.
    """
    at, kind = _AFTER_STREAM_INFO, data[4]
    while not kind & _LAST and at < len(data):
        kind, size = data[at], int.from_bytes(data[at + 1 : at + 4])
        if not _is_well_formed(kind & ~_LAST, data[at + 4 : at + 4 + size]):
            return False
        at += 4 + size
    # The first block has no checksum, so check its size, its two lengths of a frame, and its bits.
    if data[5:8] != b"\0\0\x22" or data[8:10] != data[10:12] or at + 4 > len(data):
        return False
    if data[at : at + 2] != b"\xff\xf8" or data[at + 3] >> 1 & 7 != _DEPTH_CODES[bits]:
        return False
    return not crc16(np.frombuffer(data, np.uint8, offset=at), np.empty(SCRATCH_BYTES, np.uint8))


def _is_well_formed(kind: int, block: bytes | memoryview) -> bool:
    if kind != _COMMENTS:
        return kind == _PADDING or (kind == _SEEK_TABLE and not len(block) % 18)
    # The encoder's name is followed by the number of comments. Each text follows its length.
    at = 8 + int.from_bytes(block[:4], "little")
    left = int.from_bytes(block[at - 4 : at], "little")
    while left and at < len(block):
        at, left = at + 4 + int.from_bytes(block[at : at + 4], "little"), left - 1
    return not left and at == len(block)
