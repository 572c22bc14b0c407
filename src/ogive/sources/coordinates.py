"""Telling coordinates, bounds and grid mappings from data, as the CF conventions define them."""

import posixpath
from collections.abc import Iterable, Mapping
from typing import Any

from ogive.sources.formats import Entry
from ogive.sources.packing import attribute_text
from ogive.sources.sample import Auxiliary, Sample

REFERENCES = ("coordinates", "bounds", "climatology", "grid_mapping")
"""The attributes in which a variable, or a whole file, names those that describe its grid."""


class Coordinates:
    """Collects what the variables of one file say of each other, and then marks the coordinates."""

    def __init__(self) -> None:
        self._axes: set[str] = set()
        self._references: set[tuple[str, str]] = set()

    def add(self, key: str, attributes: Mapping[str, Any], is_axis: bool = False) -> None:
        """Take in a variable. `is_axis` says that it has the name of one of its dimensions."""
        if is_axis:
            self._axes.add(key)
        for name in REFERENCES:
            if name in attributes:
                # A grid mapping may have the form "crs: x y".
                words = attribute_text(attributes[name]).replace(":", " ").split()
                self._references.update((posixpath.dirname(key), word) for word in words)

    def marked(self, entries: Iterable[Entry], left_out: bool) -> list[Entry]:
        """Mark the coordinates among `entries`. `left_out` says that they are not data."""
        entries = list(entries)
        names = {entry.name for entry in entries}
        found = self._axes | {_resolved(group, word, names) for group, word in self._references}
        for entry in entries:
            if entry.name in found and isinstance(entry, Sample):
                entry.auxiliary = Auxiliary("coordinate", left_out)  # type: ignore[misc]
        return entries


def _resolved(group: str, reference: str, names: set[str]) -> str:
    """Return the variable that `reference` means: a path, or the nearest one of that name."""
    while True:
        key = posixpath.normpath(posixpath.join(group, reference)).lstrip("/")
        if key in names or "/" in reference or not group:
            return key
        group = posixpath.dirname(group)
