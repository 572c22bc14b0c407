"""The names and sizes of an archive's members, which a saved state keeps."""

from typing import NamedTuple

from ogive.sources import urls
from ogive.sources.filesystem import LOCAL, real_path


class Outline(NamedTuple):
    """What a saved state keeps of an archive, so that it can be listed again without being read."""

    version: str
    sizes: dict[str, int]
    """The size of each member, by name."""


def outline_key(path: str) -> str:
    """Return what an archive's outline is filed under: its URL, or its path without links."""
    return path if urls.is_url(path) else real_path(LOCAL, path)
