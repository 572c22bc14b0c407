"""Samples that are stored as plain little-endian numbers, and so need no decoder."""

from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.audio.track import Encoded, view_at
from ogive.sources.faults import truncated

INT16, INT24, INT32, FLOAT32 = "<i2", "<i3", "<i4", "<f4"
"""The encodings, in NumPy's notation. NumPy has no dtype for `INT24`."""
HIGH_24_BITS = -256


class Plain(NamedTuple):
    rate: int
    channels: int
    frames: int
    start: int
    encoding: str = INT16


def width_of(encoding: str) -> int:
    """Return the bytes of one value."""
    return int(encoding[2])


def values_at(stream: Encoded, start: int, count: int, encoding: str) -> Array:
    """Return `count` values from `start`. Those of 24 bits are the high bits of an int32."""
    before = int(encoding == INT24)
    size = before + width_of(encoding) * count
    if len(data := view_at(stream, start - before, size)) < size:
        raise truncated("it ends inside its samples")
    if encoding != INT24:
        return np.frombuffer(data, encoding)
    values = overlapping(data, before, [count]).copy()
    values &= HIGH_24_BITS
    return values


def overlapping(data: bytes | memoryview, start: int, shape: list[int]) -> Array:
    """Return a view of 24-bit values as int32, each with the byte before it as its lowest."""
    return np.ndarray(shape, INT32, data, start - 1, (3 * shape[-1], 3)[-len(shape) :])


def read_stored(stream: Any, start: int, out: Array) -> None:
    """Fill the contiguous `out` with the bytes at `start`."""
    stream.seek(start)
    room = out.reshape(-1).view(np.uint8).data
    while len(room):
        if not (count := stream.readinto(room)):
            raise truncated("it ends inside its samples")
        room = room[count:]
