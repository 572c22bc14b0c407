"""The only module that opens, lists or inspects data files.

Readers are given a `FileSystem` in `Options.fs`, and samples keep it for later reads. Another kind
of storage therefore needs four methods and no change to any reader.
"""

import ctypes
import os
import stat
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from io import BufferedIOBase, FileIO
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias, cast

import numpy as np

from ogive.core import pool
from ogive.core.dtypes import Array
from ogive.sources.archives.names import mentions_archive
from ogive.sources.faults import FormatError

if TYPE_CHECKING:
    from ogive.kernels.cpu.file_reads import Library, Paths
    from ogive.sources.remote.filesystem import RemoteFileSystem

Stream: TypeAlias = FileIO | BufferedIOBase
"""A binary file that is open for reading. It must support `seek` and `readinto`."""
Stamp: TypeAlias = tuple[int, Hashable]
"""A file's size and version. If either changes, a header that was read earlier is out of date."""

_READ_FLAGS = sum(getattr(os, x, 0) for x in ("O_RDONLY", "O_NONBLOCK", "O_CLOEXEC", "O_BINARY"))
"""With these, a pipe that has taken a file's place is not waited for."""
_FILES_IN_A_CALL, _BYTES_IN_A_CALL = 256, 16 << 20
"""A native loop returns to Python after about this much, so that Ctrl-C is noticed."""


@dataclass(slots=True)
class FileInfo:
    """What a path names, after following links."""

    kind: Literal["file", "folder", "other"]
    """Pipes and devices are "other". They are never opened, since reading may block for ever."""
    size: int = 0
    version: Hashable = None
    """Changes when the file is written, as a modification time or an ETag does."""
    identity: Hashable = None
    """Equal for all paths to one folder. It may be None where each folder has only one path."""


class ListEntry(Protocol):
    """One name in a folder. This is part of `os.DirEntry`, which answers without a `stat` call."""

    @property
    def name(self) -> str: ...
    @property
    def path(self) -> str: ...
    def is_dir(self) -> bool: ...
    def is_file(self) -> bool: ...
    def is_symlink(self) -> bool: ...


class PlainEntry(NamedTuple):
    """The `ListEntry` of a store that has no links."""

    name: str
    path: str
    folder: bool

    def is_dir(self) -> bool:
        return self.folder

    def is_file(self) -> bool:
        return not self.folder

    def is_symlink(self) -> bool:
        return False


class FileSystem(Hashable, Protocol):
    """Where data files are stored. Paths are joined and split with `os.path`.

    It must be hashable and safe to share among threads. It must also pickle, because samples are
    sent to Dask and DataLoader workers. Its methods report failure with `OSError`, or with
    `StorageError` if the network is at fault. One that overlays another has that one as `base`.
    """

    def open(self, path: str) -> Stream:
        """Open a file for reading."""

    def list(self, path: str) -> Iterable[ListEntry]:
        """Return the contents of a folder, in any order."""

    def info(self, path: str) -> FileInfo:
        """Describe a file or folder."""

    def local_path(self, path: str) -> str | None:
        """Return the path on this machine's disk, or None if there is none.

        Libraries such as HDF5 and FFmpeg read a path faster than a Python stream.
        """


@dataclass(frozen=True)
class LocalFileSystem:
    def open(self, path: str) -> FileIO:
        return FileIO(path)  # It has no buffer, so `readinto` fills an array without a copy.

    def list(self, path: str) -> Iterable[ListEntry]:
        with os.scandir(path) as scan:
            return tuple(scan)

    def info(self, path: str) -> FileInfo:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return FileInfo("file", status.st_size, status.st_mtime_ns)
        if stat.S_ISDIR(status.st_mode):
            return FileInfo("folder", identity=(status.st_dev, status.st_ino))
        return FileInfo("other")

    def local_path(self, path: str) -> str:
        return path


LOCAL: FileSystem = LocalFileSystem()


def remote_of(fs: FileSystem) -> "RemoteFileSystem | None":
    """Return the file system for URLs that `fs` is or overlays, if there is one."""
    while hasattr(fs, "base"):
        fs = fs.base
    return cast("RemoteFileSystem", fs) if hasattr(fs, "list_tree") else None


def expect_walk(fs: FileSystem, folder: str) -> None:
    """Say that all the folders below `folder` will be listed. An object store does that at once."""
    if (remote := remote_of(fs)) and not mentions_archive(folder) and is_folder(remote, folder):
        remote.list_tree(folder)


def read_bytes(fs: FileSystem, path: str) -> bytes:
    with fs.open(path) as stream:
        return stream.read()


def local_heads(paths: Iterable[str], most: int) -> Iterator[bytes]:
    """Yield up to `most` bytes from the start of each local file, with the fewest system calls.

    A pipe is not waited for. The caller must be able to tell whether it got a whole file.
    """
    for path in paths:
        descriptor = os.open(path, _READ_FLAGS)
        try:
            head = os.read(descriptor, most)
        finally:
            os.close(descriptor)
        yield head


class LocalFiles(NamedTuple):
    """Regular files on this machine's disk, which threads read together without the GIL."""

    library: "Library"
    paths: "Paths"
    sizes: Array

    def read_into(self, out: Array, threads: int) -> bool:
        """Fill the bytes `out` with the files' contents, back to back.

        Return whether that succeeded. If not, reading each file by itself will tell why.
        """
        from ogive.kernels.cpu.file_reads import read_files

        count, bounds = len(self.sizes), np.zeros(len(self.sizes) + 1, np.int64)
        np.add.accumulate(self.sizes, out=bounds[1:])
        assert bounds[-1] == len(out)
        loop = partial(read_files, self.library, self.paths, _READ_FLAGS, bounds, out)
        most = min(_FILES_IN_A_CALL, 1 + _BYTES_IN_A_CALL * count // (1 + len(out)))
        return _for_all_files(loop, count, most, threads)


def local_files(fs: FileSystem, paths: Sequence[str], threads: int) -> LocalFiles | None:
    """Inspect many files at once. Return None if they must be taken one by one instead.

    That is so unless all of them are regular files on the disk of a Linux machine.
    """
    if fs != LOCAL or not (library := _c_library()) or not (packed := _packed(paths)):
        return None
    from ogive.kernels.cpu.file_reads import find_sizes

    files = LocalFiles(library, packed, np.empty(len(paths), np.int64))
    loop = partial(find_sizes, *files)
    return files if _for_all_files(loop, len(paths), _FILES_IN_A_CALL, threads) else None


def local_contents(fs: FileSystem, paths: Sequence[str], out: Array) -> Sequence[memoryview] | None:
    """Read listed files into the bytes `out` without the GIL, if they are on a Linux disk.

    `out` needs one byte to spare. A file that does not fit, or cannot be read, comes back empty.
    """
    if fs != LOCAL or not (library := _c_library()) or not (packed := _packed(paths)):
        return None
    from ogive.kernels.cpu.file_reads import read_whole_files

    ends, view = np.empty(len(paths), np.int64), out.data
    read_whole_files(library, packed, _READ_FLAGS, out, ends)
    return [view[start:stop] for start, stop in pairwise([0, *ends.tolist()])]


def _packed(paths: Sequence[str]) -> "Paths | None":
    """Return the paths as C strings, or None if there are none or one cannot name a file."""
    from ogive.kernels.cpu.file_reads import Paths

    try:
        text = np.frombuffer(os.fsencode("\0".join(("", *paths, ""))), np.uint8)
    except UnicodeError:
        return None
    starts = (text == 0).nonzero()[0][:-1] + 1
    # A path with a zero byte would name another file.
    return Paths(text, starts) if 0 < len(starts) == len(paths) else None


def _for_all_files(loop: Callable[[Array, int], int], count: int, most: int, threads: int) -> bool:
    """Call a loop that claims `most` files, often enough for `count` and for every thread."""
    counter, calls = np.zeros(1, np.int64), max(-(-count // most), min(threads, count))
    return all(pool.each(partial(loop, counter), [most] * calls, threads))


@cache
def _c_library() -> "Library | None":
    from ogive.kernels.cpu.file_reads import Library  # This loads the compiler.

    # The loops pass every pointer, size and offset as 64 bits.
    library = sys.platform == "linux" and sys.maxsize > 1 << 32 and ctypes.CDLL(None)
    if not (library and all(hasattr(library, name) for name in Library._fields)):
        return None
    return Library(*(ctypes.cast(library[x], ctypes.c_void_p).value or 0 for x in Library._fields))


def stamp_of(fs: FileSystem, path: str, stream: Stream) -> Stamp:
    """Return the stamp of `path`, which is open as `stream`."""
    if isinstance(stream, FileIO):  # The descriptor is right even if the path has been replaced.
        status = os.fstat(stream.fileno())
        return status.st_size, status.st_mtime_ns
    info = fs.info(path)
    return info.size, info.version


def kind_of(fs: FileSystem, path: str) -> str | None:
    """Return the `FileInfo.kind` of a path, or None if it is missing or is a dangling link."""
    try:
        return fs.info(path).kind
    except (OSError, ValueError):  # A path with a NUL character raises ValueError.
        return None


def regular_file(fs: FileSystem, path: str) -> FileInfo:
    """Describe a file before it is opened, since opening a pipe would wait for ever."""
    if (info := fs.info(path)).kind != "file":
        raise FormatError("it is a folder, a pipe or a device, not a regular file")
    return info


def is_file(fs: FileSystem, path: str) -> bool:
    return kind_of(fs, path) == "file"


def is_folder(fs: FileSystem, path: str) -> bool:
    return kind_of(fs, path) == "folder"


def name_exists(fs: FileSystem, path: str) -> bool:
    """Return whether anything has this path, even a dangling link."""
    local = fs.local_path(path)
    return kind_of(fs, path) is not None if local is None else os.path.lexists(local)


def real_path(fs: FileSystem, path: str) -> str:
    """Return a path with its links resolved, for comparing with others. Only a disk has links."""
    local = fs.local_path(path)
    return os.path.normpath(path) if local is None else os.path.realpath(local)


def is_hidden(name: str) -> bool:
    return name[0] == "." or name == "__MACOSX"


def visible_entries(fs: FileSystem, folder: str) -> list[ListEntry]:
    """Return the contents of a folder that are not hidden, sorted by name."""
    return sorted((x for x in fs.list(folder) if not is_hidden(x.name)), key=attrgetter("name"))


def is_subfolder(fs: FileSystem, entry: ListEntry) -> bool:
    """Return whether a search should enter `entry`. It does not follow a link to an ancestor."""
    if not entry.is_symlink():
        return entry.is_dir()
    if not is_folder(fs, entry.path):
        return False
    here = real_path(fs, os.path.dirname(entry.path))
    return not os.path.join(here, "").startswith(os.path.join(real_path(fs, entry.path), ""))
