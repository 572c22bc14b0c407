"""The slices of one or several `Stats`, numbered consecutively. The page calls them channels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.stats.display.table import Entry
from ogive.stats.selection import group_at, slice_of


class Channels:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self._starts = np.cumsum([0, *(entry.stats.count.size for entry in entries)])
        self.count = self._joined(lambda stats: stats.count)
        self.nans = self._joined(lambda stats: stats.nans)
        self.masked = self._joined(lambda stats: stats.masked)
        self.constant = self._joined(lambda stats: (stats.min == stats.max) & (stats.count > 1))
        self.infinite = self._joined(lambda stats: np.isinf(stats.min) | np.isinf(stats.max))
        """Whether each holds an infinity."""
        self.infinities = None
        """How many infinities each holds. This is known only from histograms without weights."""
        if all(entry.stats.histogram and entry.stats.weight is None for entry in entries):
            self.infinities = self.count - self._joined(lambda x: x.histogram.counts.sum(-1))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, number: int) -> Entry:
        """Return the `Stats` of one slice, under its whole name."""
        place = int(np.searchsorted(self._starts, number, "right")) - 1
        entry, flat = self.entries[place], int(number - self._starts[place])
        at = np.unravel_index(flat, entry.stats.count.shape)
        stats, (group, label) = entry.stats, entry.names_of(flat)
        if stats.groups is not None:
            stats, at = group_at(stats, int(at[0])), at[1:]
        if at and not (entry.name or entry.labels):
            label = f"channel {label}"
        parts = entry.name, group, label * (label != entry.name)
        name = (", " if group else " ").join(filter(None, parts))
        return Entry(slice_of(stats, at), name or "all values", [label])

    def _joined(self, column: Callable[[Any], Any]) -> Array:
        return np.concatenate([np.ravel(column(entry.stats)) for entry in self.entries])
