"""Decoding a whole FLAC clip by a kernel, which is several times faster than libsndfile."""

from functools import cache

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.sources.audio.decode import Sound
from ogive.sources.audio.track import Encoded, bytes_at

_MOST = 1 << 24
"""The most bytes, and the most values, of a clip that is held in memory at once."""
_POLYNOMIAL = 0x18005


def whole_clip(stream: Encoded, sound: Sound, dtype: np.dtype[np.floating]) -> Array | None:
    """Return all frames of a FLAC file, or None to leave the sound to libsndfile.

    That is so for other formats, parts of files, and long, unusual or damaged files.
    """
    if len(sound.tracks) != 1:
        return None
    ((track, frames),) = sound.tracks
    size = track.end - track.start
    if frames != sound.frames or max(size, frames * sound.channels) > _MOST:
        return None
    head = bytes_at(stream, track.start, 22)
    depth = (int.from_bytes(head[20:]) >> 4 & 31) + 1
    if not head.startswith((b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22")) or depth not in (8, 16, 24):
        return None
    from ogive.kernels.cpu.flac_frames import MOST_TAPS, PADDING, decode_flac

    data = bytes_at(stream, track.start, size) + bytes(PADDING)
    at, is_last = 4, False
    while not is_last:  # Skip the blocks of metadata.
        if at >= len(data) - PADDING:
            return None
        at, is_last = at + 4 + int.from_bytes(data[at + 1 : at + 4]), data[at] >= 0x80
    out = np.empty((frames, sound.channels), dtype)
    longest_block = int.from_bytes(head[10:12])
    room = np.zeros((sound.channels + 1, MOST_TAPS + longest_block), np.int64)
    kernel = decode_flac[dtypes.of(dtype)]
    intact = kernel(np.frombuffer(data, np.uint8), at, depth, out.ravel(), room, _checksums())
    return out if intact else None


@cache
def _checksums() -> Array:
    """Return the CRC-16 of each byte, in a row for each number of zero bytes that follow it."""
    crc, rows = np.arange(256, dtype=np.int64) << 8, []
    for _ in range(8):
        for _ in range(8):
            crc = crc << 1 ^ (crc >> 15) * _POLYNOMIAL
        rows.append(crc)
    return np.stack(rows)
