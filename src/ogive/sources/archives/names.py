"""Recognising archives by their names. Listing a folder imports no more than this module."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ogive.sources import urls
from ogive.sources.filesystem import LOCAL, real_path

EXTENSIONS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".zip")
_STEP_END = re.compile(f"(?:{'|'.join(map(re.escape, EXTENSIONS))})(?=/|$)", re.IGNORECASE)


class Outline(NamedTuple):
    """What a saved state keeps of an archive, so that it can be listed again without being read."""

    version: str
    sizes: dict[str, int]
    """The size of each member, by name."""


def outline_key(path: str) -> str:
    """Return what an archive's outline is filed under: its URL, or its path without links."""
    return path if urls.is_url(path) else real_path(LOCAL, path)


def is_archive(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def mentions_archive(path: str) -> bool:
    """Return whether any component of a path or a pattern is named as an archive is."""
    return _STEP_END.search(path) is not None


def archives_along(path: str) -> Iterator[str]:
    """Yield the beginnings of a path that are named as archives are, shortest first."""
    return (path[: match.end()] for match in _STEP_END.finditer(path))
