"""The `FileSystem` in which archives are folders."""

import copy
import errno
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any, Self

from ogive.core import pool
from ogive.core.errors import BadFileError
from ogive.core.locks import fork_safe_lock
from ogive.sources import urls
from ogive.sources.archives.archive import Archive, Buffers, open_stamped, version_of
from ogive.sources.archives.index import Index, Member
from ogive.sources.archives.names import archives_along
from ogive.sources.archives.outline import Outline, outline_key
from ogive.sources.faults import FormatError, note
from ogive.sources.filesystem import (
    FileInfo,
    FileSystem,
    ListEntry,
    PlainEntry,
    Stamp,
    Stream,
    is_file,
)

_FIRST_ROOM = 8 << 20
_MOST_AT_ONCE = 8


@dataclass(frozen=True)
class _Listed:
    """What listing an archive needs. If it is from an `Outline`, its members have no offsets."""

    index: Index
    version: str


class ArchiveFileSystem:
    """Overlays another file system, so that `data/shard-0.tar/dog/1.jpg` is a member's path.

    An archive is listed as a file, so a search does not enter it by itself, but `info` and `list`
    take it for a folder. It is indexed when first entered, and is refused if it changes later. Each
    search for files must therefore make its own overlay.

    A pickle holds the archives' stamps and not their indexes, since every Dask task gets one.
    """

    def __init__(self, base: FileSystem, outlines: Mapping[str, Outline] | None = None) -> None:
        """An unchanged archive among `outlines` is not read until one of its members is opened."""
        self.base = base
        self.room = _FIRST_ROOM
        """How many decompressed bytes are kept. `order` sets this for what is about to be read."""
        self._stamps: dict[str, Stamp] = {}
        self._outlines = outlines or {}
        self._start()

    def _start(self) -> None:
        self._outlined: dict[str, _Listed] = {}
        self._archives: dict[str, Archive] = {}
        self._broken: dict[str, str] = {}
        self._untold: list[Archive] = []
        self._buffers = Buffers(self.room)
        self._locks: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"base": self.base, "room": self.room, "_stamps": self._stamps}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _outlines={})
        self._start()

    def local_path(self, path: str) -> str | None:
        return None if self._split(path) else self.base.local_path(path)

    def open(self, path: str) -> Stream:
        try:
            found = self.locate(path)
        except BadFileError as error:  # The reader names the member, which is the file to skip.
            raise FormatError(f"its archive {error.path} cannot be used: " + error.reason) from None
        if not found:
            return self.base.open(path)
        archive, name = found
        if name in archive.index.folders:
            raise _error(errno.EISDIR, path)
        if name not in archive.index.files:
            raise _error(errno.ENOENT, path)
        return self._open(archive, archive.index.files[name])

    def info(self, path: str) -> FileInfo:
        if not (found := self._split(path)):
            return self.base.info(path)
        outer, name = found
        if not name:
            return FileInfo("folder")
        archive = self._listed(outer)
        if member := archive.index.files.get(name):
            return FileInfo("file", member.size, archive.version)
        if name in archive.index.folders:
            return FileInfo("folder")
        raise _error(errno.ENOENT, path)

    def list(self, path: str) -> Iterable[ListEntry]:
        if not (found := self._split(path)):
            return self.base.list(path)
        archive, name = self._listed(found[0]), found[1]
        folders = archive.index.folders
        if name not in folders:
            raise _error(errno.ENOTDIR if name in archive.index.files else errno.ENOENT, path)
        start, inner = os.path.join(path, ""), posixpath.join(name, "")
        return [PlainEntry(x, start + x, inner + x in folders) for x in folders[name]]

    def locate(self, path: str) -> tuple[Archive, str] | None:
        """Return the archive that holds a path and its name there, or None if it is in none."""
        found = self._split(path)
        return found and (self._archive(found[0]), found[1])

    def reads_ahead(self, path: str) -> bool:
        """Return whether `path` is a member that is read without its reader's hints."""
        if (found := self._split(path)) is None:
            return False
        with suppress(BadFileError, KeyError):
            archive = self._archive(found[0])
            return not archive.is_ranged(archive.index.files[found[1]])
        return True

    def index_all(self, paths: Sequence[str]) -> None:
        """Index several archives at once, where that mostly waits for the network or for zlib."""

        def index(path: str) -> None:
            with suppress(BadFileError):  # `report` or `list` will say what is wrong.
                if found := self._split(path):
                    self._listed(found[0])

        if any(map(urls.is_url, paths)):
            pool.each(index, paths, _MOST_AT_ONCE // 2)
        elif not all(path.lower().endswith((".tar", ".zip")) for path in paths):
            pool.each(index, paths, min(pool.default_threads(), _MOST_AT_ONCE))

    def outlines(self) -> dict[str, Outline]:
        """Return the outline of each archive that has been listed, other than nested ones."""
        found = {(key := outline_key(path)): self._outlines[key] for path in self._outlined}
        for path, archive in self._archives.items():
            if not archive.nested:
                sizes = {name: member.size for name, member in archive.index.files.items()}
                found[outline_key(path)] = Outline(archive.version, sizes)
        return found

    def is_broken(self, pattern: str) -> bool:
        """Return whether a broken archive may be why nothing matches a path or a pattern."""
        starts = [urls.absolute(os.path.expanduser(x)) for x in archives_along(pattern)]
        return any(path == x or fnmatchcase(path, x) for path in self._broken for x in starts)

    def report(self, on_bad: Callable[[BadFileError], None] | None = None) -> None:
        """Tell of members left out, and of broken archives, which look empty to a glob."""
        untold, self._untold = self._untold, []
        for archive in sorted(untold, key=lambda archive: archive.path):
            for remark in archive.index.notes(archive.path):
                note(remark)
        for path, reason in sorted(self._broken.items()):
            if on_bad is None:
                raise BadFileError(path, reason) from None
            on_bad(BadFileError(path, reason))

    @contextmanager
    def reporting(self) -> Iterator[Self]:
        """Call `report` at the end. A broken archive explains more than a missing file does."""
        try:
            yield self
        finally:
            self.report()

    def _open(self, archive: Archive, member: Member) -> Stream:
        if self._buffers.process != os.getpid():
            self._buffers = Buffers(self.room)
        self._buffers.sweeps.limit = self.room
        return archive.open(member, self._buffers)

    def _split(self, path: str) -> tuple[str, str] | None:
        """Return the full path of the innermost archive along `path`, and the name within it."""
        found = None
        for start in archives_along(path):
            if (full := start) not in self._archives and full not in self._outlined:
                # Normalising would take `link/..` to the wrong folder.
                full = urls.joined(os.getcwd(), start) if ".." in start else urls.absolute(start)
            if full in self._archives or self._is_file(full, found and found[0]):
                found = full, path[len(start) :]
        if found is None:
            return None
        name = posixpath.normpath(found[1].lstrip("/"))
        return found[0], "" if name == "." else name

    def _is_file(self, path: str, outer: str | None) -> bool:
        if outer is None:
            return path in self._stamps or path in self._outlined or is_file(self.base, path)
        with suppress(BadFileError):
            return path[len(outer) + 1 :] in self._archive(outer).index.files
        return False

    def _listed(self, path: str) -> Archive | _Listed:
        if known := self._archives.get(path) or self._outlined.get(path):
            return known
        if self._outlines and (outline := self._outlines.get(outline_key(path))):
            info = self.base.info(path)
            if version_of((info.size, info.version)) == outline.version:
                return self._outlined.setdefault(path, _Listed(Index.of(outline), outline.version))
        return self._archive(path)

    def _archive(self, path: str) -> Archive:
        if archive := self._archives.get(path):
            return archive
        with self._locks.setdefault(path, fork_safe_lock()):
            if path not in self._archives and path not in self._broken:
                try:
                    self._archives[path] = self._indexed(path)
                except BadFileError as error:
                    self._broken[path] = error.reason
            if path in self._broken:
                raise BadFileError(path, self._broken[path])
            return self._archives[path]

    def _indexed(self, path: str) -> Archive:
        if stamp := self._stamps.get(path):
            archive = copy.copy(_indexed_again(_Stored(self.base, path, stamp)))
            archive.open_file = partial(open_stamped, self.base, path)  # With its own credentials.
            return archive
        if outer := self.locate(urls.parent(path)):
            archive = self._nested(outer[0], path)
        else:
            info = self.base.info(path)
            archive = _Stored(self.base, path, (info.size, info.version)).indexed()
            self._stamps[path] = archive.stamp
        self._untold.append(archive)
        return archive

    def _nested(self, outer: Archive, path: str) -> Archive:
        member = outer.index.files[path[len(outer.path) + 1 :]]
        if outer.nested or not outer.can_seek(member) or member.extents is not None:
            raise BadFileError(
                path,
                "an archive inside another is read only one level deep, and only if the outer one "
                "does not compress it; unpack the outer one",
            )
        stamp = member.size, outer.version
        archive = Archive(lambda: (self._open(outer, member), stamp), path, stamp, remote=False)
        archive.nested = True
        return archive


class _Stored:
    """One version of an archive in the file system below. Copies of that one count as equal."""

    def __init__(self, base: FileSystem, path: str, stamp: Stamp) -> None:
        self._base, self._key = base, (path, stamp)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Stored) and self._key == other._key

    def indexed(self) -> Archive:
        path, stamp = self._key
        remote = self._base.local_path(path) is None
        return Archive(partial(open_stamped, self._base, path), path, stamp, remote)


_indexed_again = lru_cache(16)(_Stored.indexed)
"""A worker's tasks each unpickle a file system of their own, and share the indexes through this."""


def leads_into_archive(fs: FileSystem, paths: Iterable[str]) -> bool:
    """Return whether any path goes on past an archive. A folder that is named like one is none."""
    starts = {start for path in paths for start in archives_along(path) if start != path}
    return any(is_file(fs, start) for start in starts)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
