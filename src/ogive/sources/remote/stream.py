"""A remote file as a stream, which downloads the ranges that are read, or are about to be."""

import errno
import os
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from ogive.sources.ranges import LONGEST_REQUEST, Pieces, Range, RangedStream, joined
from ogive.sources.remote.downloads import Download, Downloads

_BLOCK = 1 << 16
"""The least that a read asks for, so that one request serves the many small reads of a header."""
_WINDOW = 8 << 20
"""How far a stream reads ahead at most, unless its reader says otherwise."""
_REQUESTS_IN_WINDOW = 4


class RemoteStream(RangedStream):
    """Reads what has been downloaded already, and requests the rest.

    It reads ahead along the ranges that it was told to expect, or else once its reads prove to be
    consecutive. `fetch(start, stop)` returns exactly those bytes of the file, or raises, and any
    thread may call it. `head` is the start of the file, or all of it, if that has been downloaded
    already. Streams with an equal `key` share their downloads.
    """

    def __init__(
        self,
        fetch: Callable[[int, int], Pieces],
        size: int,
        head: bytes = b"",
        key: Hashable = None,
    ) -> None:
        self._file = Downloads(fetch) if key is None else Downloads.shared(key, fetch)
        self._size, self._position = size, 0
        self._head = Download(self._file, 0, len(head), [head])
        self._recent = deque([self._head], maxlen=2)  # A parser may step back a little.
        self._ahead: deque[Download] = deque()
        self._expected: Iterator[Range] | None = None
        self._window = _WINDOW
        self._run = 0, 0
        """The range that the latest consecutive reads have covered."""
        self._failure: Exception | None = None
        self._defers = False

    def __exit__(self, *details: Any) -> None:
        self.close()
        # A C library that reads through callbacks takes an exception for the end of the file.
        if self._failure and issubclass(details[0] or Exception, Exception):
            raise self._failure

    def close(self) -> None:
        self._expected = None
        self._recent.clear()
        self._ahead.clear()
        super().close()

    def request(self, ranges: Iterable[Range], most: int) -> object:
        return [x for piece in self._pieces(ranges, most) for x in self._file.covering(*piece)]

    def expect(self, ranges: Iterable[Range], window: int) -> None:
        earlier, self._ahead = self._ahead, deque()  # The new ranges may need some of them.
        self._expected, self._window = self._pieces(ranges, _request_size(window)), window
        self._top_up()
        earlier.clear()

    def defer_errors(self) -> None:
        self._defers = True

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = int(offset) + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        views = list(self._views(self._size if size is None or size < 0 else size))
        if len(views) == 1 and isinstance(whole := views[0].obj, bytes):
            return whole if len(whole) == len(views[0]) else bytes(views[0])
        return b"".join(views)

    read1 = read

    def readinto(self, buffer: Any) -> int:
        target, done = np.frombuffer(memoryview(buffer), np.uint8), 0
        for view in self._views(len(target)):
            target[done : done + len(view)] = np.frombuffer(view, np.uint8)  # NumPy frees the GIL.
            done += len(view)
        return done

    def _views(self, count: int) -> Iterator[memoryview]:
        """Yield the next `count` bytes, as views of the pieces that were downloaded."""
        stop, (first, last) = min(self._position + int(count), self._size), self._run
        if not first <= self._position <= last + _BLOCK:
            first = last = self._position
        self._run, streak = (first, max(last, stop)), self._position - first
        while (at := self._position) < stop and not (self._defers and self._failure):
            if not (self._recent and self._recent[-1].has(at)):
                self._recent.append(self._next(stop, streak))
            download = self._recent[-1]
            try:
                views = download.views(at, stop)
            except Exception as error:
                self._failure = self._failure or error
                if self._defers:
                    return
                raise
            self._position = min(stop, download.stop)
            yield from views

    def _next(self, stop: int, streak: int) -> Download:
        """Return a download that has the present position, and request those that should follow.

        The read ends at `stop`, and comes after `streak` bytes of consecutive reads.
        """
        at, size = self._position, self._size
        if self._head.has(at):
            return self._head
        if not any(download.has(at) for download in self._ahead):
            if held := self._file.holding(at):
                return held
            if stop - at <= _BLOCK and streak < _BLOCK:
                start = max(0, min(at, size - _BLOCK))  # A footer is read from its end.
                return self._file.block(start, min(start + _BLOCK, size))
            if self._ahead and self._expected:  # A detour, as to a mask, keeps what is ahead.
                return self._file.new(at, min(max(stop, at + _BLOCK), at + LONGEST_REQUEST, size))
            self._ahead.clear()
            self._expected = None
        while self._ahead and not self._ahead[0].has(at):
            self._ahead.popleft()
        if stop - at > self._window:  # One long read is no time for small requests.
            self._expected = None
        if self._expected is None:
            self._guess(stop, streak)
        found = self._ahead.popleft()
        self._top_up()
        return found

    def _pieces(self, ranges: Iterable[Range], most: int) -> Iterator[Range]:
        lacking = ((max(start, self._head.stop), min(stop, self._size)) for start, stop in ranges)
        return joined(lacking, most)

    def _top_up(self) -> None:
        """Request the next expected ranges, as far as the window allows."""
        room = self._window - sum(max(x.stop - x.start, _BLOCK) for x in self._ahead)
        while room > 0 and self._expected and (piece := next(self._expected, None)):
            self._ahead += self._file.covering(*piece)
            room -= max(piece[1] - piece[0], _BLOCK)

    def _guess(self, stop: int, streak: int) -> None:
        """Request the rest of a long read, or as much again as has been read consecutively."""
        at, size = self._position, self._size
        wanted = min(stop - at, _REQUESTS_IN_WINDOW * LONGEST_REQUEST)
        further = min(streak, self._window)
        if wanted > further:
            reach, most, end = wanted, LONGEST_REQUEST, min(max(stop, at + _BLOCK), size)
        else:
            reach, most, end = further, _request_size(further), size
        start = self._ahead[-1].stop if self._ahead else at
        while start < min(at + reach, size):
            self._ahead += self._file.covering(start, min(start + most, end))
            start = self._ahead[-1].stop


def _request_size(window: int) -> int:
    return max(_BLOCK, min(window // _REQUESTS_IN_WINDOW, LONGEST_REQUEST))
