"""Presenting a range of a file to libsndfile as if it were a whole file."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO, RawIOBase
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from ogive.sources.faults import FormatError, unsupported
from ogive.sources.filesystem import Stream
from ogive.sources.ranges import defer_errors

MOST_STRAY = 1024
"""How many unexplained bytes may follow the samples."""
CONVERT = "convert it with `ffmpeg -i IN -c:a pcm_f32le OUT.wav`"
_MOST_COPIED = 4 << 20


class InMemory:
    """A file's bytes as a stream. `BytesIO` would copy them all to read a header."""

    def __init__(self, data: memoryview) -> None:
        self.data, self._at = data, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = (0, self._at, len(self.data))[whence] + offset
        return self._at


class _Joined:
    """Some ranges of a stream, one after another, as a stream."""

    def __init__(self, stream: "Encoded", pieces: tuple[tuple[int, int], ...]) -> None:
        self.stream, self._pieces, self._at = stream, pieces, 0
        self._ends = list(accumulate(end - start for start, end in pieces))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = (0, self._at, self._ends[-1])[whence] + offset
        return self._at

    def read(self, count: int) -> bytes:
        data = bytearray()
        for index in range(bisect_right(self._ends, self._at), len(self._pieces)):
            if len(data) == count:
                break
            left = self._ends[index] - self._at
            wanted = min(left, count - len(data))
            data += bytes_at(self.stream, self._pieces[index][1] - left, wanted)
            self._at += wanted
        return bytes(data)


Encoded: TypeAlias = Stream | InMemory | _Joined


class Track(NamedTuple):
    """A range of a file's bytes that can be decoded by itself. Most files are a single track."""

    start: int
    end: int
    patches: tuple[tuple[int, bytes], ...] = ()
    """Corrections of its header, each with its place in the file."""
    padding: int = 0
    """How many zero bytes are appended to what libsndfile reads."""
    frames: int | None = None
    """Its length, where libsndfile's would be a guess."""
    pieces: tuple[tuple[int, int], ...] = ()
    """The byte ranges that libsndfile reads, if it should not read the whole track."""
    shift: int = 0
    """How far its 32-bit samples must be shifted left to reach full scale."""


def bytes_at(stream: Encoded, start: int, count: int) -> bytes:
    if isinstance(stream, InMemory):
        return stream.data[start : start + count].tobytes()
    stream.seek(start)
    return stream.read(count)


def view_at(stream: Encoded, start: int, count: int) -> bytes | memoryview:
    """Like `bytes_at`, but do not copy what is in memory."""
    if isinstance(stream, InMemory):
        return stream.data[start : start + count]
    return bytes_at(stream, start, count)


def after_tags(stream: Encoded, start: int) -> int:
    """Return where the ID3v2 tags that begin at `start` end."""
    while len(tag := bytes_at(stream, start, 10)) == 10 and tag.startswith(b"ID3"):
        footer = 10 if tag[5] & 0x10 else 0
        start += 10 + footer + sum((byte & 0x7F) << 7 * i for i, byte in enumerate(tag[:5:-1]))
    return start


def uncounted(size: int, held: int) -> FormatError:
    """Return the error for a file that has more samples than its header says."""
    return FormatError(
        f"its header counts {size:,} bytes of samples, but {held - size:,} more follow; "
        "if it is an unfinished WAV recording, `ffmpeg -ignore_length 1 -i IN.wav -c copy OUT.wav` "
        "repairs it, and if it is several files joined, read them apart"
    )


def unknown_encoding(detail: str) -> FormatError:
    """Return the error for an intact file whose samples libsndfile cannot decode."""
    return unsupported(f"samples in an unknown encoding ({detail})", CONVERT)


class Excerpt(RawIOBase):
    """A track as a file of its own."""

    def __init__(self, stream: Encoded, track: Track) -> None:
        self._stream, self._track, self._at = stream, track, track.start
        defer_errors(stream.stream if isinstance(stream, _Joined) else stream)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start, end = self._track.start, self._track.end + self._track.padding
        self._at = max(start, (start, self._at, end)[whence] + offset)
        return self._at - start

    def readinto(self, buffer: Any) -> int:
        track, at = self._track, self._at
        count = max(0, min(len(buffer), track.end + track.padding - at))
        stored = max(0, min(count, track.end - at))
        data = bytearray(bytes_at(self._stream, at, stored) if stored else b"")
        data += bytes(count - stored)
        for place, patch in track.patches:
            for i in range(max(place, at), min(place + len(patch), at + len(data))):
                data[i - at] = patch[i - place]
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


@contextmanager
def for_soundfile(stream: Encoded, track: Track) -> Iterator[int | RawIOBase]:
    """Yield a track in a form that soundfile can open: if possible a descriptor, which it closes.

    A file object is slower, because it is read through callbacks that wait for the GIL.
    """
    if track.pieces:
        stream = _Joined(stream, track.pieces)
        track = Track(0, stream.seek(0, os.SEEK_END))
    if isinstance(stream, FileIO) and track == Track(0, stream.seek(0, os.SEEK_END)):
        stream.seek(0)
        yield os.dup(stream.fileno())
    elif hasattr(os, "memfd_create") and (size := track.end - track.start) <= _MOST_COPIED:
        with FileIO(os.memfd_create("ogive"), "r+") as copy:
            copy.write(bytes_at(stream, track.start, size))
            for place, patch in track.patches:
                copy.seek(place - track.start)
                copy.write(patch)
            copy.truncate(size + track.padding)
            copy.seek(0)
            yield os.dup(copy.fileno())
    else:
        yield Excerpt(stream, track)
