"""Finding the data files that paths, folders and patterns name, without reading their data."""

import json
import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import TYPE_CHECKING, TypeAlias

from ogive.core.errors import ArgumentError, ArgumentTypeError, BadFileError, MissingFileError
from ogive.sources import unread, urls
from ogive.sources.archives.names import archives_along, is_archive, mentions_archive
from ogive.sources.archives.outline import Outline
from ogive.sources.dicom.detection import is_dicom, likely_dicom
from ogive.sources.filesystem import (
    FileInfo,
    FileSystem,
    expect_walk,
    is_folder,
    is_hidden,
    is_subfolder,
    read_bytes,
)
from ogive.sources.formats import (
    BY_EXTENSION,
    DICOM,
    ZARR,
    ZARR_MARKS,
    File,
    extension_of,
    format_of,
)
from ogive.sources.patterns import expand

if TYPE_CHECKING:
    from ogive.sources.archives.filesystem import ArchiveFileSystem

PathLike: TypeAlias = str | os.PathLike[str]


def as_paths(source: PathLike | Iterable[PathLike]) -> list[str]:
    """Return the paths and patterns that `open` was given, as strings."""
    single = isinstance(source, str | bytes | os.PathLike) or not isinstance(source, Iterable)
    paths = []
    for item in [source] if single else source:  # type: ignore[union-attr]
        if not isinstance(item, str | bytes | os.PathLike):
            raise ArgumentTypeError(
                f"expected a path, a glob or a list of them, not {type(item).__name__}"
            )
        paths.append(os.fsdecode(item))
    if not paths:
        raise ArgumentError("the list of paths is empty; name at least one file or folder")
    return sorted(paths) if isinstance(source, set | frozenset) else paths


class Search:
    """The files under some paths, in the order given and sorted within each folder.

    A file is identified by its folder and its name, whichever path leads to that folder. Two links
    to the same content count as two files, since that is how Hugging Face stores equal files.

    With `archives`, an archive is searched as a folder if a path or a pattern names it with its
    extension. Any other is searched only if there are no files of `kind` without it.
    """

    def __init__(
        self,
        fs: FileSystem,
        paths: list[str],
        on_bad: Callable[[BadFileError], None],
        *,
        archives: bool = False,
        kind: str | None = None,
        outlines: Mapping[str, Outline] | None = None,
    ) -> None:
        self._fs = self._base = fs
        self.archives: ArchiveFileSystem | None = None
        """The file system that the files need, if any archive was entered."""
        self._enters, self._outlines = archives, outlines
        self._closed: dict[str, str] = {}
        self._identities: dict[str, Hashable] = {}
        self._unread: dict[str, None] = {}
        self.without_extension: dict[str, File] = {}
        """The files that may turn out to be DICOM, by path."""
        self._on_bad = on_bad
        self._files: dict[tuple[Hashable, str], File] = {}
        self._walked: set[Hashable] = set()

        if archives:
            self._index_named(paths)
        roots = [root for path in paths for root in self._expand(path)]
        plain = [urls.absolute(path) for path, _, _ in roots]
        folders = {path for path, (_, _, folder) in zip(plain, roots, strict=True) if folder}
        start = len(
            urls.common_prefix({path if path in folders else urls.parent(path) for path in plain})
        )
        for (path, literal, _), normal in zip(roots, plain, strict=True):
            # Normalising would take `link/..` to the wrong folder.
            full = urls.joined(os.getcwd(), path) if ".." in path else normal
            if normal in folders:
                self._walk(full, os.path.join(normal[start:], ""), literal)
            else:
                self._add_named(full, normal[start:], literal)
        while self._closed and not self._has_files(kind):
            closed, self._closed = self._closed, {}
            self._overlay().index_all(list(closed))
            for path, name in closed.items():
                self._walk(path, name + os.sep)
        if self.archives:
            self.archives.report(on_bad)
        self.files = list(self._files.values())
        self.closed = {
            path: name
            for path, name in self._closed.items()
            if os.path.normpath(path) not in self._walked
        }
        """The name of each archive that was not entered, by path."""
        self.unread = list(self._unread)
        """The names of data files in formats that have no reader."""

    def _has_files(self, kind: str | None) -> bool:
        if any(kind in (None, file.format.kind) for file in self._files.values()):
            return True
        unknown = self.without_extension.values()
        return kind in (None, DICOM.kind) and bool(likely_dicom(self._fs, unknown))

    def _overlay(self) -> "ArchiveFileSystem":
        if self.archives is None:
            from ogive.sources.archives.filesystem import ArchiveFileSystem

            self._fs = self.archives = ArchiveFileSystem(self._base, self._outlines)
        return self.archives

    def _index_named(self, paths: list[str]) -> None:
        """Index the archives that the paths name or lead into, several at a time."""
        named = []
        for start in {next(archives_along(path), "") for path in paths} - {""}:
            with suppress(MissingFileError):
                named += [x for x, _ in expand(self._base, start) if not is_folder(self._base, x)]
        if named:
            self._overlay().index_all(named)

    def _expand(self, path: str) -> list[tuple[str, bool, bool]]:
        """Return what `expand` does, and whether each match is to be searched as a folder."""
        fs = self._fs if mentions_archive(path) else self._base
        try:
            matches = expand(fs, path)
        except MissingFileError:
            if self.archives and self.archives.is_broken(path):
                return []
            raise
        roots = []
        for match, literal in matches:
            unasked = not literal and is_archive(match) and not is_archive(path)
            folder = is_folder(self._base if unasked else fs, urls.absolute(match))
            roots.append((match, literal, folder))
        return roots

    def _add_named(self, path: str, name: str, literal: bool) -> None:
        """Add a file that a path or a pattern matched directly."""
        folder, base = urls.parent(path), os.path.basename(path)
        found = format_of(base) or (DICOM if literal and is_dicom(self._fs, path) else None)
        if found is None:
            if literal:
                raise BadFileError(
                    path, f"its extension is not one that ogive reads ({' '.join(BY_EXTENSION)})"
                )
            self._pass_over(path, name, named=True)
        elif info := _regular(self._fs, path):
            key = (self._identity(folder), base)
            file = self._files.setdefault(key, File(path, name, info.size, found, True))
            file.named, file.literal = True, file.literal or literal
        elif literal:
            self._on_bad(BadFileError(path, "it is a pipe or a device; copy it to a regular file"))

    def _walk(self, path: str, prefix: str, literal: bool = False, stored: bool = False) -> None:
        """Search a folder. `stored` is true inside a Zarr store, which counts as a single file."""
        try:
            folder = self._identity(path)
            if folder in self._walked:
                return
            self._walked.add(folder)
            entries = sorted(self._fs.list(path), key=attrgetter("name"))
        except BadFileError:
            return  # A broken archive is reported when the search ends.
        except OSError as error:
            self._on_bad(BadFileError(path, error.strerror or str(error)))
            return
        marks = [entry.name for entry in entries if entry.name in ZARR_MARKS]
        if not stored and (marks or (not entries and extension_of(path) == ".zarr")):
            name = prefix.rstrip(os.sep) or os.path.basename(path)
            self._files[folder, ""] = File(path, name, 0, ZARR, literal)
        if marks and _is_zarr_array(self._fs, path, marks):
            return
        if not (stored or marks):
            expect_walk(self._fs, path)
        for entry in entries:
            base = entry.name
            if is_hidden(base):
                continue
            if is_subfolder(self._fs, entry):
                self._walk(entry.path, prefix + base + os.sep, stored=stored or bool(marks))
            elif (found := format_of(base)) is None:
                self._pass_over(entry.path, prefix + base)
            elif info := _regular(self._fs, entry.path):
                file = File(entry.path, prefix + base, info.size, found, False)
                file.version = info.version
                self._files.setdefault((folder, base), file)

    def _identity(self, folder: str) -> Hashable:
        """Return a key that is equal for every path to a folder."""
        if folder not in self._identities:
            # Asking about a URL's folder would take a request, which may not be allowed.
            identity = None if urls.is_url(folder) else self._fs.info(folder).identity
            self._identities[folder] = identity or os.path.normpath(folder)
        return self._identities[folder]

    def _pass_over(self, path: str, name: str, named: bool = False) -> None:
        """Remember a file that has no reader, if it is an archive or looks like data."""
        base = os.path.basename(name)
        if self._enters and is_archive(base) and _regular(self._base, path):
            self._closed.setdefault(path, name)
        elif unread.is_data(base):
            self._unread[name] = None
        if unread.lacks_extension(base):
            self.without_extension.setdefault(path, File(path, name, 0, DICOM, named))


def _is_zarr_array(fs: FileSystem, folder: str, marks: list[str]) -> bool:
    """Return whether a Zarr folder is an array. Its chunks, maybe millions, are not searched."""
    try:
        metadata = json.loads(read_bytes(fs, os.path.join(folder, "zarr.json")))
        return bool(metadata["node_type"] == "array")
    except (OSError, ValueError, LookupError, TypeError):
        return ".zarray" in marks


def _regular(fs: FileSystem, path: str) -> FileInfo | None:
    """Describe a file, or return None for a pipe or device, which might block for ever."""
    try:
        info = fs.info(path)
    except OSError:
        # A dangling link is kept, so that reading it reports the missing data.
        return FileInfo("file")
    return info if info.kind == "file" else None
