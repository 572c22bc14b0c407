"""What the table of one or several `Stats` says, wherever it is then drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.stats import levels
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
_MOST_IN_MATRIX = 16
_MOST_SKIPPED = 5
_LAID_OUT = {field.name for field in MomentsStatistic.fields} | {"quantiles"}
"""These have their own place or rounding. Any other plain field gets a column after `std`."""


class Entry(NamedTuple):
    stats: Stats
    name: str = ""
    labels: Sequence[str] = ()
    """A label for each slice, in place of its index."""

    @property
    def most_rows(self) -> int:
        return _MOST_LABELLED if self.labels else MOST_ROWS


class Row(NamedTuple):
    name: str
    label: str
    cells: list[str]
    bins: Array | None = None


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
    dtypes = list(dict.fromkeys(stats.dtype for stats in every))
    mixed = len(dtypes) > 1
    percents = [levels.percent(level) for level in every[0].q.tolist()]
    headers = ["dtype"] * mixed + counts + ["min", "max", "mean", "std"]
    headers += _other_columns(every[0]) + percents
    rows = [row for entry in entries for row in _rows(entry, counts, mixed, len(headers))]
    shape = np.shape(every[0].count)
    whole = len(every) > 1 or 0 < every[0].count.size <= entries[0].most_rows
    facts = [subject, *dtypes, *_settings(every[0])] + [f"shape {shape}"] * (not whole)
    footer = [f"skipped {cells.printable(path)}" for path in skipped[:_MOST_SKIPPED]]
    if len(skipped) > _MOST_SKIPPED:
        footer.append(f"skipped {len(skipped) - _MOST_SKIPPED:,} more")
    return Table(cells.printable(", ".join(facts)), headers, rows, footer)


def matrix_table(title: str, matrix: Array, labels: Sequence[str]) -> Table:
    """Return a matrix between channels. Of a large one, only the first channels are shown."""
    size = min(len(matrix), _MOST_IN_MATRIX)
    names = [cells.printable(labels[i]) if labels else str(i) for i in range(size)]
    rows = [
        Row("", name, list(map(cells.number, matrix[i, :size]))) for i, name in enumerate(names)
    ]
    more = f"the first {size} of {len(matrix):,} channels; --json and -o give all"
    return Table(title, names, rows, [more] * (size < len(matrix)))


def number_columns(request: Request) -> list[str]:
    """Return the names of the fields that have one number for each slice."""
    fields = (field for each in statistics_of(requested(request)) for field in each.fields)
    return [field.name for field in fields if type(field) is Field and field.kind != "quantile"]


def slice_of(stats: Stats, at: tuple[Any, ...]) -> Stats:
    """Return the `Stats` of one slice."""
    values = ((field, getattr(stats, field.name)) for field in FIELDS)
    own = {field.name: field.at(value, at) for field, value in values if value is not None}
    return replace(stats, **own, labels=None)


def _other_columns(stats: Stats) -> list[str]:
    names = (field.name for field in FIELDS if type(field) is Field and field.name not in _LAID_OUT)
    return [name for name in names if getattr(stats, name) is not None]


def _settings(stats: Stats) -> list[str]:
    """Return how `stats` was measured, where that is not the default."""
    settings = {
        "absolute values": stats.abs,
        "unit scale": stats.unit,
        f"method {stats.method}": stats.method != "linear" and len(stats.q),
        f"ddof {stats.ddof}": stats.ddof,
        f"quantiles within rtol {stats.rtol:g}": stats.rtol,
    }
    return [text for text, applies in settings.items() if applies]


def _rows(entry: Entry, counts: list[str], with_dtype: bool, width: int) -> Iterator[Row]:
    stats, name = entry.stats, cells.printable(entry.name)
    size = stats.count.size
    ends = [*range(_END_ROWS), None, *range(size - _END_ROWS, size)]
    for flat in range(size) if size <= entry.most_rows else ends:
        if flat is None:
            yield Row(name, "...", [""] * width)
            continue
        at = np.unravel_index(flat, stats.count.shape)
        low, high, mean, *quantiles = cells.located(
            stats.min[at], stats.max[at], stats.mean[at], stats.std[at], stats.quantiles[:, *at]
        )
        texts = [stats.dtype] * with_dtype + [f"{getattr(stats, x)[at]:,}" for x in counts]
        plain = (getattr(stats, x)[at] for x in ("std", *_other_columns(stats)))
        texts += [low, high, mean, *map(cells.number, plain), *quantiles]
        label = cells.printable(entry.labels[flat]) if entry.labels else ",".join(map(str, at))
        yield Row(name, label, texts, stats.histogram.counts[at] if stats.histogram else None)
