"""One archive: its index, and its members as streams."""

import os
from collections.abc import Callable
from functools import partial
from io import BufferedIOBase, BytesIO
from zipfile import ZipInfo

from ogive.core.locks import fork_safe_lock
from ogive.sources.archives import tars, zips
from ogive.sources.archives.downloads import Downloads
from ogive.sources.archives.index import Index, Member
from ogive.sources.archives.sweeps import Sweeps
from ogive.sources.archives.windows import RangedWindow, ReadAt, read_from, window, with_holes
from ogive.sources.faults import FormatError, note, reading, truncated
from ogive.sources.filesystem import FileSystem, Stamp, Stream, stamp_of
from ogive.sources.ranges import LONGEST_REQUEST, RangedStream
from ogive.sources.raw import unzipping

_SMALL = 1 << 20
"""A zip's members up to this size are unpacked and checked as soon as they are opened."""
_MANY_STARTS = 64


def version_of(stamp: Stamp) -> str:
    """Return the version of the members of an archive that has this stamp."""
    return f"{stamp[0]}:{stamp[1]}"


class Buffers:
    """What is kept between reads. It belongs to one process, since it has locks and threads."""

    def __init__(self, limit: int) -> None:
        self.sweeps, self.downloads, self.process = Sweeps(limit), Downloads(), os.getpid()


class Archive:
    """It holds no open file, and threads may share it. Creating it lists the members."""

    def __init__(
        self, open_file: Callable[[], tuple[Stream, Stamp]], path: str, stamp: Stamp, remote: bool
    ) -> None:
        self.path, self.stamp, self.remote, self.open_file = path, stamp, remote, open_file
        self.size, self.version = stamp[0], version_of(stamp)
        self.index = Index(self.size)
        self.compression: str | None = None
        """The program that compressed a tar as a whole."""
        self.nested = False
        self._starts = 0
        self._checked: set[int] = set()
        self._lock = fork_safe_lock()
        with reading(path), unzipping(), self._file() as file:
            read_at = self._reader(Downloads()) if remote else partial(read_from, file)
            self._list(read_at)
        self.index.finish()

    def _list(self, read_at: ReadAt) -> None:
        stream = window(read_at, 0, self.size, 2048)
        if self.path.lower().endswith(".zip"):
            zips.list_members(stream, self.size, self.index)
            return
        self.compression = tars.compression_of(stream.peek()[:512])
        if self.compression is None:
            tars.list_members(tars.Headers(stream, self.size), self.index)
            return
        try:
            tars.list_members(tars.Headers(self._decompressed(read_at), None), self.index)
        except OSError as error:
            if "Truncated compressed stream" in str(error):  # pyarrow has no class for this.
                raise truncated("it ends too soon") from error
            raise

    def open(self, member: Member, buffers: Buffers) -> Stream:
        if member.zipped:
            return self._open_zipped(member.zipped, buffers)
        if self.is_ranged(member):
            if isinstance(file := self._file(), RangedStream):
                return RangedWindow(file, member.start, member.size)
            file.close()
        read_at, close = self._reader(buffers.downloads), None
        if not self.remote:
            file = self._file()  # This also keeps old blocks of a changed archive from being used.
            close = file.close
            read_at = read_at if self.compression else partial(read_from, file)
        if self.compression:
            read_at = partial(buffers.sweeps.read_at, self, partial(self._decompressed, read_at))
        if member.extents is None:
            return window(read_at, member.start, member.size, on_close=close)
        read_at = with_holes(read_at, member.start, member.extents)
        return window(read_at, 0, member.size, on_close=close)

    def is_ranged(self, member: Member) -> bool:
        """Return whether a member is long enough to be downloaded like a file of its own."""
        plain = not (self.compression or member.zipped) and member.extents is None
        return self.remote and plain and member.size > LONGEST_REQUEST

    def can_seek(self, member: Member) -> bool:
        """Return whether a member is a plain range of the archive's bytes."""
        return zips.is_stored(member.zipped) if member.zipped else not self.compression

    def _open_zipped(self, info: ZipInfo, buffers: Buffers) -> Stream:
        read_at = self._reader(buffers.downloads)
        unpack = partial(zips.unpacked, read_at, self.size, info)
        if info.file_size <= _SMALL:
            with unzipping():
                return BytesIO(unpack().read(info.file_size + 1))
        if not self.remote:
            self._file().close()
        if not zips.is_stored(info):

            def inflate(offset: int, view: memoryview) -> int:
                with unzipping():
                    return buffers.sweeps.read_at((self, info), unpack, offset, view)

            return window(inflate, 0, info.file_size)
        start = zips.data_start(window(read_at, 0, self.size), info)

        def read_checked(offset: int, view: memoryview) -> int:
            # Threads read it in any order, so the CRC takes a read of its own. Listing is spared
            # that, if it needs only a header.
            if offset + len(view) > _SMALL // 2 and start not in self._checked:
                self._check(start, unpack)
            return read_at(start + offset, view)

        return window(read_checked, 0, info.file_size)

    def _check(self, start: int, unpack: Callable[[], BufferedIOBase]) -> None:
        with self._lock, unzipping():
            if start not in self._checked:
                stream = unpack()
                while stream.read(_SMALL):
                    pass
                self._checked.add(start)

    def _decompressed(self, read_at: ReadAt) -> BufferedIOBase:
        assert self.compression
        self._starts += 1
        if self._starts == _MANY_STARTS:
            note(
                f"{self.path} has been decompressed from its start {_MANY_STARTS} times; a plain "
                ".tar or a .zip is far faster to read out of order"
            )
        return tars.decompressed(window(read_at, 0, self.size, 1 << 18), self.compression)

    def _file(self) -> Stream:
        """Open the archive itself. Raise if it has changed since it was listed."""
        stream, stamp = self.open_file()
        if stamp != self.stamp:
            stream.close()
            raise FormatError("the archive has changed since it was listed; open it again")
        return stream

    def _reader(self, downloads: Downloads) -> ReadAt:
        """Return a reader of the archive's own bytes that leaves no file open between reads."""
        if self.remote:
            return partial(downloads.read_at, self, self._fetch, self.size)
        return self._read_once

    def _read_once(self, offset: int, view: memoryview) -> int:
        with self._file() as file:
            return read_from(file, offset, view)

    def _fetch(self, offset: int, count: int) -> bytes:
        with self._file() as file:
            file.seek(offset)
            return file.read(count)


def open_stamped(fs: FileSystem, path: str) -> tuple[Stream, Stamp]:
    stream = fs.open(path)
    return stream, stamp_of(fs, path, stream)
