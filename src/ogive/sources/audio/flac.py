"""Decoding a FLAC clip by a kernel, which is faster than libsndfile."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.sources.audio.decode import Sound
from ogive.sources.audio.track import Encoded, bytes_at

_MOST = 1 << 24
"""The most values of a clip that are held in memory at once."""
_NEAR, _MOST_GUESSES = 2, 64
"""Seeking ends within this many frames of its goal, or gives up after this many reads."""
_POLYNOMIAL = 0x18005


class _Frame(NamedTuple):
    byte: int
    sample: int


def flac_clip(stream: Encoded, sound: Sound, dtype: np.dtype[np.floating]) -> Array | None:
    """Return a FLAC file, or the part that `sound` is, or None to leave it to libsndfile.

    That is so for other formats, for long clips, and for unusual or damaged files.
    """
    if len(sound.tracks) != 1 or not 0 < sound.frames * sound.channels <= _MOST:
        return None
    ((track, total),) = sound.tracks
    head = bytes_at(stream, track.start, 22)
    block, depth = int.from_bytes(head[10:12]), (int.from_bytes(head[20:]) >> 4 & 31) + 1
    if not head.startswith((b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22")) or depth not in (8, 16, 24):
        return None
    from ogive.kernels.cpu.flac_frames import MOST_TAPS, PADDING, decode_flac

    at = track.start + 4
    while at < track.end and (header := bytes_at(stream, at, 4)):  # Skip the blocks of metadata.
        at += 4 + int.from_bytes(header[1:])
        if header[0] >= 0x80:
            break
    width = sound.channels * (depth // 8 + 1)  # No usual encoder spends more bytes on a sample.
    start = _seek(stream, _Frame(at, 0), _Frame(track.end, total), sound.first, block, width)
    if start is None:
        return None
    size = min(track.end - start.byte, (sound.frames + (_NEAR + 1) * block) * width)
    data = np.frombuffer(bytes_at(stream, start.byte, max(size, 0)) + bytes(PADDING), np.uint8)
    out = np.empty((sound.frames, sound.channels), dtype)
    room = np.zeros((sound.channels + 1, MOST_TAPS + block), np.int64)
    kernel = decode_flac[dtypes.of(dtype)]
    end = kernel(data, start.sample, sound.first, depth, out.ravel(), room, _checksums())
    return out if 0 <= end <= total else None


def _seek(
    stream: Encoded, low: _Frame, high: _Frame, sample: int, block: int, width: int
) -> _Frame | None:
    """Find a frame shortly before `sample` by interpolating between `low` and `high`."""
    from ogive.kernels.cpu.flac_frames import find_flac_frame

    for attempt in range(_MOST_GUESSES):
        if sample - low.sample < _NEAR * block:
            return low
        share = (sample - block - low.sample) / (high.sample - low.sample)
        if attempt % 3 == 2:  # Halving bounds the search where the bit rate is uneven.
            share = 0.5
        guess = low.byte + int(share * (high.byte - low.byte)) + 1
        window = np.frombuffer(bytes_at(stream, guess, block * width + 64), np.uint8)
        place, found = find_flac_frame[dtypes.UINT8](window, block)
        if low.sample < found <= sample:
            low = _Frame(guess + place, found)
        else:  # No frame at all is found from within the last one.
            high = _Frame(guess, found if sample < found < high.sample else high.sample)
    return None


@cache
def _checksums() -> Array:
    """Return the CRC-16 of each byte, in a row for each number of zero bytes that follow it."""
    crc, rows = np.arange(256, dtype=np.int64) << 8, []
    for _ in range(8):
        for _ in range(8):
            crc = crc << 1 ^ (crc >> 15) * _POLYNOMIAL
        rows.append(crc)
    return np.stack(rows)
