"""A range of an archive's bytes as a file of its own."""

import errno
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import partial
from io import BufferedReader, RawIOBase
from itertools import accumulate
from typing import Any, TypeAlias

from ogive.sources.faults import truncated
from ogive.sources.filesystem import Stream
from ogive.sources.ranges import Range, RangedStream

ReadAt: TypeAlias = Callable[[int, memoryview], int]
"""Fills the start of a buffer with the bytes at an offset. It returns how many, or 0 at the end."""


def window(
    read_at: ReadAt,
    start: int,
    size: int,
    buffer: int = 4096,
    on_close: Callable[[], None] | None = None,
) -> BufferedReader:
    """Return the `size` bytes at `start` as a seekable stream. Long reads bypass its buffer."""
    return _Buffered(_Window(read_at, start, size, on_close), buffer)


class _Buffered(BufferedReader):
    raw: "_Window"

    def defer_errors(self) -> None:
        self.raw.defers = True

    def __exit__(self, *details: Any) -> None:
        self.close()
        # A C library that reads through callbacks takes an exception for the end of the file.
        if self.raw.failure and issubclass(details[0] or Exception, Exception):
            raise self.raw.failure


class RangedWindow(_Buffered, RangedStream):
    """A long member of a remote archive. Its reader's hints go to the archive's stream."""

    def __init__(self, file: RangedStream, start: int, size: int) -> None:
        super().__init__(_Window(partial(read_from, file), start, size, file.close))
        self._file, self._start, self._size = file, start, size

    def request(self, ranges: Iterable[Range], most: int) -> object:
        return self._file.request(self._shifted(ranges), most)

    def expect(self, ranges: Iterable[Range], window: int) -> None:
        self._file.expect(self._shifted(ranges), window)

    def _shifted(self, ranges: Iterable[Range]) -> Iterable[Range]:
        return ((self._start + a, self._start + min(b, self._size)) for a, b in ranges)


class _Window(RawIOBase):
    def __init__(
        self, read_at: ReadAt, start: int, size: int, on_close: Callable[[], None] | None
    ) -> None:
        self._read_at, self._start, self._size, self._on_close = read_at, start, size, on_close
        self._at = 0
        self.failure: Exception | None = None
        self.defers = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (at := (0, self._at, self._size)[whence] + offset) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: max(0, self._size - self._at)]
        if not view:
            return 0
        try:
            if not (count := self._read_at(self._start + self._at, view)):
                raise truncated("the archive ends inside it")
        except Exception as error:
            self.failure = error
            if self.defers:
                return 0
            raise
        self._at += count
        return count

    def readall(self) -> bytes:
        data = bytearray(max(0, self._size - self._at))
        view = memoryview(data)
        while view and (count := self.readinto(view)):
            view = view[count:]
        return bytes(data)

    def close(self) -> None:
        if self._on_close:
            self._on_close()
        super().close()


def read_from(file: Stream, offset: int, view: memoryview) -> int:
    file.seek(offset)
    return file.readinto(view)


def copy_from(block: bytes, offset: int, view: memoryview) -> int:
    """Copy as much of `block[offset:]` as fits into `view`, and return how much that is."""
    part = memoryview(block)[offset : offset + len(view)]
    view[: len(part)] = part
    return len(part)


def with_holes(read_at: ReadAt, start: int, extents: list[tuple[int, int]]) -> ReadAt:
    """Return a reader of a sparse file, whose `extents` are stored in a row from `start`."""
    extents = [extent for extent in extents if extent[1]]
    ends = [offset + length for offset, length in extents]
    stored = list(accumulate((length for _, length in extents), initial=start))

    def read(at: int, view: memoryview) -> int:
        if (i := bisect_right(ends, at)) < len(extents):
            if (into := at - extents[i][0]) >= 0:
                return read_at(stored[i] + into, view[: ends[i] - at])
            view = view[:-into]
        view[:] = bytes(len(view))
        return len(view)

    return read
