"""Telling URLs from local paths, and keeping their secrets out of sight. This needs no fsspec."""

import os
import re
from itertools import takewhile
from typing import NamedTuple

_SCHEME = re.compile(r"(?:[a-zA-Z][\w+.-]+::)*([a-zA-Z][\w+.-]+)://")
"""It may follow fsspec's wrappers, as in `simplecache::s3://`. A single letter is a drive."""
_WEB = ("http", "https")


class Parts(NamedTuple):
    """A URL, divided into what may be shown and what may not."""

    public: str
    user: str
    """The `user:password@` before the host, or ""."""
    query: str
    """The `?...` of an HTTP URL, which may be a signature, or "". Elsewhere, `?` is a wildcard."""


def is_url(path: str) -> bool:
    return "://" in path and _SCHEME.match(path) is not None


def is_web(url: str) -> bool:
    return (match := _SCHEME.match(url)) is not None and match[1].lower() in _WEB


def split(url: str) -> tuple[str, str, str]:
    """Return the three parts of a URL such as `s3://`, `bucket` and `/folder/file`."""
    start, mark, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    return start + mark, host, slash + path


def host_of(url: str) -> str:
    """Return the start of a URL, such as `s3://bucket`."""
    return "".join(split(url)[:2])


def parts_of(url: str) -> Parts:
    query = ""
    if is_web(url):
        url, mark, query = url.partition("#")[0].partition("?")
        query = mark + query
    scheme, host, path = split(url)
    user, mark, bare = host.rpartition("@")
    if not mark and re.match(r"[^:\[]*:(?!\d*(/|$)).*@", host + path) and "://" not in path:
        # A password with a slash in it, as AWS keys often have, seems to end the host early.
        user, mark, bare = (host + path).partition("@")
        path = ""
    # A name without a password may be part of the address, as in `abfs://container@account`.
    if ":" in user or is_web(url):
        return Parts(scheme + bare + path, user + mark, query)
    return Parts(url, "", query)


def shown(path: str) -> str:
    """Return a path or URL as it may appear in a message or a file: without secrets."""
    return parts_of(path).public if is_url(path) else path


def absolute(path: str) -> str:
    """Do what `os.path.abspath` does, which would turn a URL's `//` into a single slash."""
    if not is_url(path):
        return os.path.abspath(path)
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{rest.rstrip('/')}"


def parent(path: str) -> str:
    """Do what `os.path.dirname` does. The parent of `s3://bucket` is `s3://`, which has none."""
    if not is_url(path):
        return os.path.dirname(path)
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{rest.rpartition('/')[0]}"


def joined(folder: str, path: str) -> str:
    """Do what `os.path.join` does, where a URL counts as an absolute path."""
    return path if is_url(path) else os.path.join(folder, path)


def common_prefix(folders: set[str]) -> str:
    """Return what all these absolute paths start with, up to a slash. It may be empty."""
    steps = zip(*(os.path.join(folder, "").split(os.sep)[:-1] for folder in folders), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1, steps)
    return "".join(names[0] + os.sep for names in shared)
