"""Recognising archives by their names. Listing a folder imports no more than this module."""

import re
from collections.abc import Iterator

EXTENSIONS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".zip")
_STEP_END = re.compile(f"(?:{'|'.join(map(re.escape, EXTENSIONS))})(?=/|$)", re.IGNORECASE)


def is_archive(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def mentions_archive(path: str) -> bool:
    """Return whether any component of a path or a pattern is named as an archive is."""
    return _STEP_END.search(path) is not None


def archives_along(path: str) -> Iterator[str]:
    """Yield the beginnings of a path that are named as archives are, shortest first."""
    return (path[: match.end()] for match in _STEP_END.finditer(path))
