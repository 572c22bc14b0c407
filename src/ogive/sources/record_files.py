"""Files that hold many records, each of which is read by its position."""

import os
from collections.abc import Iterable
from functools import partial
from io import BufferedReader, FileIO
from typing import NamedTuple, Self

from ogive.core.errors import MissingFileError
from ogive.sources.archives.downloads import Downloads
from ogive.sources.archives.windows import read_from, window
from ogive.sources.faults import FormatError, note, reading
from ogive.sources.filesystem import (
    FileSystem,
    Stamp,
    Stream,
    kind_of,
    regular_file,
    remote_of,
    stamp_of,
)
from ogive.sources.ranges import Range, RangedStream

_HEADER_BUFFER = 2048
_LONGEST_REQUEST = 2 << 20
"""Requests are kept this short so that those of one batch overlap."""
_HAS_PREADV = hasattr(os, "preadv")


class RecordFile(NamedTuple):
    """A local or remote file as it was when it was listed. It holds no descriptor."""

    fs: FileSystem
    path: str
    stamp: Stamp

    @classmethod
    def at(cls, fs: FileSystem, path: str) -> Self:
        if kind_of(fs, path) is None:
            is_pattern = "*" in path or "{" in path
            hint = "; patterns are not expanded, so give a list of paths" if is_pattern else ""
            raise MissingFileError(f"No such file: {path}{hint}")
        with reading(path):
            info = regular_file(fs, path)
        return cls(fs, path, (info.size, info.version))

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def is_remote(self) -> bool:
        return self.fs.local_path(self.path) is None

    def open(self) -> Stream:
        stream = self.fs.open(self.path)
        if stamp_of(self.fs, self.path, stream) != self.stamp:
            stream.close()
            raise _changed()
        return stream

    def open_for_listing(self) -> BufferedReader:
        """Return a stream that suits short reads of one header after another."""
        if not (self.is_remote and (remote := remote_of(self.fs))):
            return BufferedReader(self.open(), _HEADER_BUFFER)

        def fetch(offset: int, count: int) -> bytes:
            return b"".join(remote.fetch(self.path, offset, offset + count))

        read_at = partial(Downloads().read_at, self.path, fetch, self.size)
        return window(read_at, 0, self.size, _HEADER_BUFFER)

    def request(self, ranges: Iterable[Range]) -> object:
        """Start to download some ranges. Reads find them for as long as the result is kept."""
        with self.fs.open(self.path) as stream:
            assert isinstance(stream, RangedStream)
            return stream.request(sorted(ranges), _LONGEST_REQUEST)

    def note_unused_index(self, index_path: str) -> None:
        note(f"{index_path} is not a usable index of {self.path}, which is searched instead")


def read_into(stream: Stream, offset: int, view: memoryview) -> int:
    """Fill `view` with the bytes at an offset. Threads may share a stream if `is_shareable`."""
    if not view:
        return 0
    if is_shareable(stream):
        count = os.preadv(stream.fileno(), (view,), offset)
    else:
        count = read_from(stream, offset, view)
    if not count:
        raise _changed()
    return count if count == len(view) else count + read_into(stream, offset + count, view[count:])


def is_shareable(stream: Stream) -> bool:
    return _HAS_PREADV and type(stream) is FileIO


def _changed() -> FormatError:
    return FormatError("the file has changed since it was listed; build the pipeline again")
