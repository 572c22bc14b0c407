"""The `FileSystem` for URLs."""

import copy
import errno
import os
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from ogive.core.errors import ArgumentError, MissingExtraError, StorageError, missing_extra
from ogive.core.locks import fork_safe_lock
from ogive.sources import urls
from ogive.sources.faults import note
from ogive.sources.filesystem import LOCAL, FileInfo, ListEntry, PlainEntry, Stream, kind_of
from ogive.sources.formats import format_of
from ogive.sources.ranges import Pieces
from ogive.sources.remote import drivers
from ogive.sources.remote.credentials import Credentials
from ogive.sources.remote.downloads import THREADS
from ogive.sources.remote.drivers import FOLDER, ChangedError, Driver, Listing
from ogive.sources.remote.stream import RemoteStream

_CONNECTING = fork_safe_lock()
_STEP = re.compile(r"(?:^|/)(/*[^/]+)")
"""One name in a key. If a key has two slashes in a row, the second belongs to the next name."""


class RemoteFileSystem:
    """Reads URLs through fsspec, and any other path from the disk.

    It remembers the size and version that each object had when it was first seen, so that reading
    one takes a single request, and fails if the object has changed. Each search for files must
    therefore make its own. Its methods take URLs without secrets, which `admit` returns.

    A missing object is a `FileNotFoundError`. Any other failure is a `StorageError`, which is not
    an `OSError`, so that nothing mistakes it for a missing or broken file.
    """

    def __init__(self, storage_options: Mapping[str, Any]) -> None:
        self._credentials = Credentials(storage_options)
        self._known: dict[str, FileInfo] = {}
        self._folders: dict[str, dict[str, bool]] = {}
        """The names in each listed folder, and whether each is a folder."""
        self._absent: set[str] = set()
        """What was asked for and is missing. Each part of a TIFF looks for the same sidecars."""
        self._shadowed: set[str] = set()
        """The objects that have the name of a folder, and have had their note."""
        self._drivers: dict[tuple[int, str], Driver] = {}
        self._sorted: list[str] = []

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_credentials", "_known", "_folders")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(RemoteFileSystem({})) | state)

    def narrowed(self, paths: Iterable[str]) -> "RemoteFileSystem":
        """Return a copy that knows only of these files, so that a task need not carry a listing.

        It keeps their folders or archives, and whatever starts with their paths, such as chunks.
        """
        if len(self._sorted) != len(self._known):
            self._sorted = sorted(self._known)
        kept: set[str] = set()
        for path in filter(urls.is_url, paths):
            start = bisect_left(self._sorted, path)
            kept.update(self._sorted[start : bisect_left(self._sorted, path + "\U0010ffff", start)])
            while (path := urls.parent(path)) not in kept:
                kept.add(path)
        other = copy.copy(self)
        other._known = {path: self._known[path] for path in sorted(kept) if path in self._known}
        other._folders = {}
        return other

    def options_for(self, url: str) -> Mapping[str, Any] | None:
        """Return the storage options, if they were given for the bucket or host of `url`."""
        return self._credentials.options if urls.host_of(url) in self._credentials.hosts else None

    def admit(self, paths: Iterable[str]) -> list[str]:
        """Remember the secrets in some URLs, and return the paths without them."""
        public = self._credentials.admit(paths)
        # A protocol or an option that fsspec refuses must not pass for a missing file later.
        for path in {urls.host_of(x): x for x in public if urls.is_url(x)}.values():
            with suppress(FileNotFoundError), self._request(path):
                pass
        return public

    def local_path(self, path: str) -> str | None:
        return None if urls.is_url(path) else path

    def open(self, path: str) -> Stream:
        if not urls.is_url(path):
            return LOCAL.open(path)
        if (info := self.info(path)).kind != "file":
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        return RemoteStream(partial(self.fetch, path), info.size, key=(self, path))

    def listed_size(self, path: str) -> int:
        """Return the size of an object that has been seen, or else 0. This makes no request."""
        return known.size if (known := self._known.get(path)) else 0

    def unseen(self, paths: Iterable[str]) -> Sequence[str]:
        """Return the URLs that have no `info` yet, except those that lead into an archive."""

        def is_member(path: str) -> bool:
            above = urls.parent(path)
            return above != path and (self.listed_size(above) > 0 or is_member(above))

        return [x for x in paths if x not in self._known and urls.is_url(x) and not is_member(x)]

    def describe(self, paths: Iterable[str]) -> None:
        """Ask for the `info` of many paths at once. What is missing is reported when it is used."""
        if len(unseen := self.unseen(paths)) > 1:
            with ThreadPoolExecutor(THREADS, "ogive-describe") as threads:
                deque(threads.map(partial(kind_of, self), unseen), 0)

    def fetch(self, path: str, start: int, stop: int) -> Pieces:
        """Download exactly these bytes of an object, in one request. Any thread may call this."""
        info = self.info(path)
        if (stop := min(stop, info.size)) <= start:
            return []
        with self._request(path) as (driver, url):
            data = driver.get(url, info, start, stop)
        if (sent := sum(map(len, data))) != stop - start:
            raise StorageError(
                path, f"the server sent {sent:,} bytes in place of {stop - start:,}; try again"
            )
        return data

    def info(self, path: str) -> FileInfo:
        if known := self._known.get(path):
            return known
        if not urls.is_url(path):
            return LOCAL.info(path)
        if (path := urls.absolute(path)) not in self._known:
            names = self._folders.get(urls.parent(path))
            # A page of links need not show every file.
            unlisted = names is not None and os.path.basename(path) not in names
            if self._credentials.lacks_signature(path) if urls.is_web(path) else unlisted:
                raise _missing(path)
            if path in self._absent:
                raise _missing(path)
            try:
                with self._request(path) as (driver, url):
                    self._known.setdefault(path, driver.info(url))
            except FileNotFoundError:
                self._absent.add(path)
                raise
        return self._known[path]

    def list(self, path: str) -> Iterable[ListEntry]:
        if not urls.is_url(path):
            return LOCAL.list(path)
        if (path := urls.absolute(path)) not in self._folders:
            if self.info(path).kind != "folder":
                raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
            with self._request(path) as (driver, url):
                self._remember(path, driver.list(url), whole=False)
            # A page of links gives no sizes.
            self.describe(
                os.path.join(path, name) for name in self._folders[path] if format_of(name)
            )
        start = os.path.join(path, "")
        return [PlainEntry(name, start + name, sub) for name, sub in self._folders[path].items()]

    def list_tree(self, path: str) -> None:
        """List everything below a folder now, which takes a request for each page of keys."""
        if not urls.is_url(path):
            return
        start = os.path.join(path := urls.absolute(path), "")
        below = [start + entry.name for entry in self.list(path) if entry.is_dir()]
        if not all(folder in self._folders for folder in below):
            with self._request(path) as (driver, url):
                if (found := driver.tree(url)) is not None:
                    self._remember(path, found, whole=True)

    def _remember(self, top: str, found: Listing, whole: bool) -> None:
        """Store a listing of the folder `top`, or of the `whole` tree below it."""
        folders: dict[str, dict[str, bool]] = {top: dict(self._folders.get(top, {}))}
        shadowed: set[str] = set()
        for relative, info in found:
            steps, path = _STEP.findall(relative), top
            for depth, step in enumerate(steps, 1):
                names, path = folders.setdefault(path, {}), os.path.join(path, "") + step
                # Some tools mark a folder with an empty object, with or without a final slash.
                folder = depth < len(steps) or relative.endswith("/") or info is FOLDER
                names[step] = folder or names.get(step, False)
                covered = self._known.get(path) if folder else info
                if names[step] and covered and covered.size and format_of(step):
                    shadowed.add(path)
                if names[step]:
                    self._known[path] = FOLDER
                    if whole:
                        folders.setdefault(path, {})
                elif info is not None:
                    self._known.setdefault(path, info)
        self._folders.update(folders)
        for path in sorted(shadowed - self._shadowed):
            note(f"{path} is both an object and a prefix, and only the prefix is read; rename one")
        self._shadowed |= shadowed

    @contextmanager
    def _request(self, path: str) -> Iterator[tuple[Driver, str]]:
        """Give the driver and the whole URL of `path`, and translate the errors of a request.

        The library's own error is not kept as the cause, since it may quote a secret.
        """
        url = self._credentials.whole(path)
        try:
            yield self._driver(path, url), url
            return
        except (ArgumentError, MissingExtraError, MemoryError):
            raise
        except FileNotFoundError:
            failure: Exception = _missing(path)
        except ChangedError:
            failure = StorageError(path, "it has changed since it was listed; open it again")
        except Exception as error:
            failure = StorageError(path, self._credentials.hidden(_reason(error)))
        raise failure from None

    def _driver(self, path: str, url: str) -> Driver:
        # A connection does not survive a fork, so each process makes its own.
        key = os.getpid(), urls.host_of(path)
        with _CONNECTING:
            if key in self._drivers:
                return self._drivers[key]
            protocol = path.partition("://")[0]
            try:
                self._drivers[key] = drivers.connect(url, self._credentials.options)
            except ImportError as error:
                if protocol in ("s3", "s3a"):
                    raise missing_extra(f"reading {path} needs s3fs", "s3") from None
                raise MissingExtraError(f"reading {path} needs a driver: {error}") from None
            except (TypeError, ValueError) as error:
                said = self._credentials.hidden(str(error))
                raise ArgumentError(
                    f"fsspec cannot open {path} ({said}); check the URL and the storage options"
                ) from None
        return self._drivers[key]


def _missing(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def _reason(error: Exception) -> str:
    """Say why a request failed, and what to do about it."""
    status = getattr(error, "status", None)
    said = f"HTTP {status}" if status else " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, PermissionError) or status in (401, 403) or "credentials" in said:
        return f"access was refused ({said}); check the credentials"
    if type(error) is ValueError:
        return said
    return f"the request failed ({said}); check the connection and try again"
