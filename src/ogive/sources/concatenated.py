"""Decompressing a bzip2 or xz file that consists of several streams, as `cat` and pbzip2 write.

`BZ2File` and `LZMAFile` silently end at a later stream whose start is damaged, and at the zeros
that xz allows between streams.
"""

from collections.abc import Callable
from io import BufferedIOBase, BufferedReader, RawIOBase
from typing import Any

from ogive.sources.filesystem import Stream

_STEP = 1 << 16


def decompressed_streams(file: Stream, decompressor: Callable[[], Any]) -> BufferedIOBase:
    """Return the data of all of a file's streams. `decompressor` is the class that decodes one."""
    return BufferedReader(_Streams(file, decompressor))


class _Streams(RawIOBase):
    def __init__(self, file: Stream, decompressor: Callable[[], Any]) -> None:
        self._file, self._new, self._current = file, decompressor, decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            given = b""
            if self._current.eof:
                given = self._current.unused_data.lstrip(b"\0")
                while not given and (more := self._file.read(_STEP)):
                    given = more.lstrip(b"\0")
                if not given:
                    return 0
                self._current = self._new()
            elif self._current.needs_input and not (given := self._file.read(_STEP)):
                raise EOFError("the file ends inside a compressed stream")
            data = self._current.decompress(given, len(buffer))
        buffer[: len(data)] = data
        return len(data)
