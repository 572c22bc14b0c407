"""The slices of one or several `Stats`, numbered consecutively. The page calls them channels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.stats.display.table import Entry, slice_of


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
        """How many infinities each holds. This is known only if there are histograms."""
        if all(entry.stats.histogram for entry in entries):
            self.infinities = self.count - self._joined(lambda x: x.histogram.counts.sum(-1))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, number: int) -> Entry:
        """Return the `Stats` of one slice, under its whole name."""
        place = int(np.searchsorted(self._starts, number, "right")) - 1
        entry, flat = self.entries[place], int(number - self._starts[place])
        at = np.unravel_index(flat, entry.stats.count.shape)
        label = entry.labels[flat] if entry.labels else ",".join(map(str, at))
        if at and not (entry.name or entry.labels):
            label = f"channel {label}"
        name = entry.name if label == entry.name else f"{entry.name} {label}".strip(" ")
        return Entry(slice_of(entry.stats, at), name or "all values", [label])

    def _joined(self, column: Callable[[Any], Any]) -> Array:
        return np.concatenate([np.ravel(column(entry.stats)) for entry in self.entries])
