"""Listing files without opening those that a state has seen, and telling if one has changed."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TypeAlias
from urllib.parse import unquote

from ogive.sources import urls
from ogive.sources.archives.outline import Outline
from ogive.sources.catalog import Catalog, Found, Sieve
from ogive.sources.dataset import Dataset, catalog_of
from ogive.sources.filesystem import FileSystem, is_subfolder
from ogive.sources.formats import File

Stamp: TypeAlias = tuple[int, str]
"""An input's size and version."""
Lister: TypeAlias = Callable[..., Dataset]
"""It is `ogive.sources.dataset.listed` with every argument but `sieve`."""
_SAME_SCHEME = {"s3a": "s3", "gcs": "gs", "abfs": "az", "http": "https"}


class Listing:
    """The files under some paths, each with its key and its stamp.

    A key is a URL, or an absolute path without links in its folders. So, as in a search, a file is
    known by its folder and its name, whichever path leads to that folder.
    """

    found: Found
    files: dict[str, File]
    """The files that one call would read, by key."""

    def __init__(
        self,
        lister: Lister,
        is_seen: Callable[["Listing", str, File], bool],
        outlines: Mapping[str, Outline],
        kind: str | None = None,
    ) -> None:
        """Files for which `is_seen` holds are not opened. `kind` is preferred to a guess."""
        self._is_seen = is_seen
        self._real_folder: Callable[[str], str] = cache(os.path.realpath)
        self._stamps: dict[str, Stamp] = {}
        self.unopened: dict[str, File] = {}
        self.catalog: Catalog = catalog_of(lister(sieve=Sieve(self._unseen, kind, outlines)))
        """The samples of the other files, of which there may be none."""
        self.outlines = self.catalog.archives.outlines() if self.catalog.archives else {}

    def _unseen(self, found: Found) -> list[File]:
        self.found = found
        self.files = {self.key(file.path): file for file in found.files}
        unseen = []
        for key, file in self.files.items():
            # The stamp is taken before any reading, so that no later change is missed.
            if file.version is None:
                self.stamp(file.path)
            else:
                self._stamps[file.path] = file.size, str(file.version)
            if self._is_seen(self, key, file):
                self.unopened[key] = file
            else:
                unseen.append(file)
        return unseen

    def key(self, path: str) -> str:
        if urls.is_url(path):
            return urls.shown(path)
        folder, _, name = path.rpartition(os.sep)
        if name.lower().endswith(".zarr"):
            return self._real_folder(path)
        return self._real_folder(folder + os.sep).rstrip(os.sep) + os.sep + name

    def stamp(self, path: str) -> Stamp:
        if path not in self._stamps:
            self._stamps[path] = _stamp(self.found.fs, path)
        return self._stamps[path]


def plain_spelling(key: str) -> str:
    """Return the one form of the URLs that lead to the same object, such as `s3a://` and `s3://`."""
    if not urls.is_url(key):
        return key
    start, _, rest = key.partition("://")
    scheme, rest = start.rpartition("::")[2].lower(), rest.lstrip("/")
    if urls.is_web(key):
        host, slash, path = rest.partition("/")
        rest = host.lower() + slash + unquote(path)
    return f"{_SAME_SCHEME.get(scheme, scheme)}://{rest}"


def _stamp(fs: FileSystem, path: str) -> Stamp:
    """A Zarr store is a folder, whose version follows those of all the files in it."""
    try:
        if (info := fs.info(path)).kind != "folder":
            return info.size, str(info.version)
        files = sorted(_files_below(fs, path, ""))
    except OSError:
        return 0, "missing"  # Reading it will tell what is wrong.
    return sum(size for _, size, _ in files), hashlib.sha256(ascii(files).encode()).hexdigest()


def _files_below(fs: FileSystem, folder: str, prefix: str) -> Iterator[tuple[str, int, str]]:
    for entry in fs.list(folder):
        if is_subfolder(fs, entry):
            yield from _files_below(fs, entry.path, f"{prefix}{entry.name}/")
        elif entry.name != ".DS_Store":
            info = fs.info(entry.path)
            yield prefix + entry.name, info.size, str(info.version)
