"""What the table of one or several `Stats` says, wherever it is then drawn."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.faults import counted
from ogive.stats import group_labels, levels
from ogive.stats.display import cells
from ogive.stats.fields import Field
from ogive.stats.request import Request
from ogive.stats.result import Stats
from ogive.stats.statistics import FIELDS, requested, statistics_of
from ogive.stats.statistics.moments import MomentsStatistic

MOST_ROWS = 36
"""Of a `Stats` with more slices, only those at the ends are shown."""
_MOST_LABELLED = 128
_END_ROWS = 10
_MOST_SKIPPED = 5
_LAID_OUT = {field.name for field in MomentsStatistic.fields} | {"quantiles", "weight"}
"""These have their own place or rounding. Any other plain field gets a column after `std`."""


class Entry(NamedTuple):
    stats: Stats
    name: str = ""
    labels: Sequence[str] = ()
    """A label for each slice of a group, in place of its index."""

    @property
    def most_rows(self) -> int:
        return _MOST_LABELLED if self.labels or self.stats.groups else MOST_ROWS

    def names_of(self, flat: int) -> tuple[str, str]:
        """Return the group of the slice with this number, if there are groups, and its label."""
        group, channel = divmod(flat, math.prod(self.stats._kept_shape))
        index = ",".join(map(str, np.unravel_index(channel, self.stats._kept_shape)))
        return (
            group_labels.text(self.stats.groups[group]) if self.stats.groups else "",
            self.labels[channel] if self.labels else index,
        )


class Row(NamedTuple):
    name: str
    label: str
    cells: list[str]
    bins: Array | None = None
    group: str = ""


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[Row]
    footer: list[str]


def tabulate(subject: str, entries: Sequence[Entry], skipped: Sequence[str]) -> Table:
    """Return a row for each slice of `entries`, which were all measured alike."""
    every = [entry.stats for entry in entries]
    counts = ["count"] + [
        name for name in ("nans", "masked") if any(getattr(x, name).any() for x in every)
    ]
    counts += ["weight"] * (every[0].weight is not None)
    dtypes = list(dict.fromkeys(stats.dtype for stats in every))
    mixed = len(dtypes) > 1
    percents = [levels.percent(level) for level in every[0].q.tolist()]
    headers = ["dtype"] * mixed + counts + ["min", "max", "mean", "std"]
    headers += _other_columns(every[0]) + percents
    rows = [row for entry in entries for row in _rows(entry, counts, mixed, len(headers))]
    shape = np.shape(every[0].count)
    whole = len(every) > 1 or 0 < every[0].count.size <= entries[0].most_rows
    facts = [subject, *dtypes, *grouping(every), *_settings(every[0])]
    facts += [f"shape {shape}"] * (not whole)
    footer = [f"skipped {cells.printable(path)}" for path in skipped[:_MOST_SKIPPED]]
    if len(skipped) > _MOST_SKIPPED:
        footer.append(f"skipped {len(skipped) - _MOST_SKIPPED:,} more")
    return Table(cells.printable(", ".join(facts)), headers, rows, footer)


def number_columns(request: Request) -> list[str]:
    """Return the names of the fields that have one number for each slice."""
    fields = (field for each in statistics_of(requested(request)) for field in each.fields)
    return [field.name for field in fields if type(field) is Field and field.kind != "quantile"]


def grouping(every: Sequence[Stats]) -> list[str]:
    """Return a fact for the title, such as "12 groups by month", if the results have groups."""
    if every[0].groups is None:
        return []
    count = len(
        {label for x in every for label in x.groups or ()} if every[1:] else every[0].groups
    )
    names = " and ".join(map(str, vars(every[0]).get("_group_names") or ()))
    return [counted(count, "group") + f" by {names}" * bool(names)]


def _other_columns(stats: Stats) -> list[str]:
    names = (field.name for field in FIELDS if type(field) is Field and field.name not in _LAID_OUT)
    return [name for name in names if getattr(stats, name) is not None]


def _settings(stats: Stats) -> list[str]:
    """Return how `stats` was measured, where that is not the default."""
    settings = {
        "weighted": stats.weight is not None,
        "absolute values": stats.abs,
        "unit scale": stats.unit,
        f"method {stats.method}": stats.method != "linear" and len(stats.q),
        f"ddof {stats.ddof}": stats.ddof,
        f"quantiles within rtol {stats.rtol:g}": stats.rtol,
    }
    return [text for text, applies in settings.items() if applies]


def _rows(entry: Entry, counts: list[str], with_dtype: bool, width: int) -> Iterator[Row]:
    stats, sample = entry.stats, cells.printable(entry.name)
    for flat in _shown(entry):
        if flat is None:
            group, label = ("...", "") if stats.groups else ("", "...")
            yield Row(sample, label, [""] * width, None, group)
            continue
        at: tuple[Any, ...] = np.unravel_index(flat, stats.count.shape)
        low, high, mean, *quantiles = cells.located(
            stats.min[at], stats.max[at], stats.mean[at], stats.std[at], stats.quantiles[:, *at]
        )
        texts = [stats.dtype] * with_dtype + [cells.total(getattr(stats, x)[at]) for x in counts]
        plain = (getattr(stats, x)[at] for x in ("std", *_other_columns(stats)))
        texts += [low, high, mean, *map(cells.number, plain), *quantiles]
        group, label = map(cells.printable, entry.names_of(flat))
        bins = stats.histogram.counts[at] if stats.histogram else None
        yield Row(sample, label, texts, bins, group)


def _shown(entry: Entry) -> Sequence[int | None]:
    """Return the numbers of the slices that get a row, and None where others are left out."""
    if (size := entry.stats.count.size) <= entry.most_rows:
        return range(size)
    channels = math.prod(entry.stats._kept_shape)
    end = _END_ROWS - _END_ROWS % channels or _END_ROWS  # Small groups are shown whole.
    return [*range(end), None, *range(size - end, size)]
