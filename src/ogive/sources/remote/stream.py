"""A remote file as a stream, which downloads the ranges that are read."""

import os
from collections.abc import Callable
from io import BufferedIOBase
from typing import Any

_LEAST_REQUEST = 1 << 20


class RemoteStream(BufferedIOBase):
    """`fetch(start, stop)` returns exactly those bytes of the file, or raises. Any thread may call
    it. `head` is the start of the file, or all of it, if that has been downloaded already.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, head: bytes = b"") -> None:
        self._fetch, self._size = fetch, size
        self._position = 0
        self._start, self._block = 0, head
        self._failure: Exception | None = None

    def __exit__(self, *details: Any) -> None:
        self.close()
        # A C library that reads through callbacks takes an exception for the end of the file.
        if self._failure:
            raise self._failure

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(22, "Invalid argument")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        stop = self._size if size is None or size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        if start < self._start or stop > self._start + len(self._block):
            try:
                end = min(max(stop, start + _LEAST_REQUEST), self._size)
                self._start, self._block = start, self._fetch(start, end)
            except Exception as error:
                self._failure = error
                raise
        self._position = stop
        return self._block[start - self._start : stop - self._start]

    read1 = read
