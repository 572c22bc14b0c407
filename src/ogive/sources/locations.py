"""Choosing the file system for the paths and URLs that a user gave."""

import re
from collections.abc import Mapping
from typing import Any

from ogive.core.errors import ArgumentTypeError, MissingFileError, missing_extra
from ogive.sources import urls
from ogive.sources.filesystem import LOCAL, FileSystem, name_exists, remote_of

_MANGLED = re.compile(r"([a-z][a-z0-9]+):/(?!/)")


def located(
    paths: list[str], storage_options: Mapping[str, Any] | None = None, fs: FileSystem = LOCAL
) -> tuple[FileSystem, list[str]]:
    """Return a file system that reads all of `paths`, and the paths by which it knows them.

    Those hold no secrets, so they may be shown and stored. `fs` is kept if it can read them.
    """
    if not isinstance(storage_options, Mapping | None):
        raise ArgumentTypeError(
            f"storage_options must be a dict, not a {type(storage_options).__name__}"
        )
    if not any(":/" in path for path in paths):
        return fs, paths
    for path in paths:
        if (match := _MANGLED.match(path)) and not name_exists(LOCAL, match[1] + ":"):
            raise MissingFileError(
                f"a path starts with {match[1]}:/ where a URL has {match[1]}://; give the URL as "
                "a string, since pathlib drops one of the slashes"
            )
    paths = [plain(path) for path in paths]
    if fs == LOCAL and (url := next(filter(urls.is_url, paths), None)):
        try:
            from ogive.sources.remote.filesystem import RemoteFileSystem
        except ImportError:
            extra = "s3" if url.startswith("s3") else "remote"
            raise missing_extra(f"reading {urls.shown(url)} needs fsspec", extra) from None
        fs = RemoteFileSystem(storage_options or {})
    if remote := remote_of(fs):
        paths = remote.admit(paths)
    return fs, paths


def plain(path: str) -> str:
    """Return the local path that a `file://` URL names. Anything else stays as it is."""
    if path[:7].lower() != "file://":
        return path
    from urllib.parse import unquote

    path = path[7:].removeprefix("localhost") if path[7:17] == "localhost/" else path[7:]
    # `Path.as_uri` writes a space as %20, and fsspec takes the same characters literally.
    return path if name_exists(LOCAL, path) else unquote(path, errors="surrogateescape")
