"""Records that each lie in a file of their own, which may be remote or in an archive."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import BadFileError
from ogive.fn._records import Records, identity_of
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run
from ogive.graph.stage import allocated
from ogive.sources import urls
from ogive.sources.archives.filesystem import ArchiveFileSystem, leads_into_archive
from ogive.sources.archives.order import make_room
from ogive.sources.faults import reading
from ogive.sources.filesystem import FileSystem, local_files, regular_file, remote_of
from ogive.sources.prefetch import start_files

_FILES_AHEAD, _SIZES_AHEAD = 64, 256
"""How many remote files beyond a batch are downloaded, and how many are asked for their size."""


class StoredFiles(Records):
    """One record for each path. A subclass says what the outputs are."""

    def __init__(self, fs: FileSystem, paths: list[str]) -> None:
        self.fs, self.paths = fs, paths
        self._upcoming: list[object] = []

    def __len__(self) -> int:
        return len(self.paths)

    def names(self, indices: Array) -> list[str]:
        return self.paths_of(indices)

    def paths_of(self, indices: Array) -> list[str]:
        return [self.paths[i] for i in indices.tolist()]

    def identity(self) -> dict[str, Any]:
        return identity_of(len(self), self.paths)

    def prepare(self, shuffled: bool) -> None:
        if isinstance(self.fs, ArchiveFileSystem):
            reason = "shuffling" if shuffled else "taking files in this order"
            make_room(self.fs, self.paths, reason, shuffled)
            self.fs.report()

    def download(self, indices: Array, later: Array) -> object:
        if not (remote := remote_of(self.fs)):
            return None
        paths, following = self.paths_of(indices), self.paths_of(later[:_SIZES_AHEAD])
        if remote.unseen(paths + following[:_FILES_AHEAD]):
            remote.describe(paths + following)
        own = start_files(self.fs, paths, sys.maxsize)
        self._upcoming[:] = start_files(self.fs, following[:_FILES_AHEAD])
        return own


def contents(run: Run, fs: FileSystem, paths: Sequence[str]) -> Lazy:
    """Return the bytes of one file for each sample."""
    if local := local_files(fs, paths, run.threads):
        sizes = local.sizes
    else:
        sizes = np.array(run.each(lambda i: _size(fs, paths[i]), brief=True))
    memory = allocated(int(sizes.sum()))
    files = Batch._packed(memory, UINT8, sizes[:, None])
    if not (local and local.read_into(memory, run.threads)):
        run.each(lambda i: _read(fs, paths[i], files[i]), brief=True)
    return Lazy.of(files, own=True)


def _size(fs: FileSystem, path: str) -> int:
    with reading(path):
        return regular_file(fs, path).size


def _read(fs: FileSystem, path: str, out: Array) -> None:
    """Read a file into `out`, which is reused because new pages cost more than the read."""
    with reading(path), fs.open(path) as stream:
        room = out.data
        while len(room):
            if not (count := stream.readinto(room)):
                raise BadFileError(path, "it shrank while it was read")
            room = room[count:]


def with_archives(
    fs: FileSystem, paths: list[str], overlay: ArchiveFileSystem | None = None
) -> FileSystem:
    """Overlay `fs` if any path leads into an archive. `overlay` may have indexed it already."""
    if not leads_into_archive(fs, paths):
        return fs
    return overlay if overlay and overlay.base is fs else ArchiveFileSystem(fs)


def absolute(path: str, base: str = "") -> str:
    """Return an absolute path, which stays valid if the working folder changes."""
    return urls.joined(base or os.getcwd(), os.path.expanduser(path))
