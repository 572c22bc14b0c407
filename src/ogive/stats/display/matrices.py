"""The covariances and correlations of a `Stats`, as tables."""

from typing import NamedTuple

from ogive.core.dtypes import Array
from ogive.stats import group_labels
from ogive.stats.display import cells
from ogive.stats.display.table import Entry, Row, Table

_MOST_CHANNELS = 16
_MOST_GROUPS = 12


class Matrix(NamedTuple):
    table: Table
    correlations: Array
    """One for each cell of the table."""


def matrices(entry: Entry) -> list[Matrix]:
    """Return both matrices of each group. Only the first groups and channels are shown."""
    stats = entry.stats
    if stats.cov is None:
        return []
    if stats.groups is None:
        return _both(entry, "", stats.cov, stats.corr)
    found = []
    for label, cov, corr in zip(stats.groups[:_MOST_GROUPS], stats.cov, stats.corr, strict=False):
        found += _both(entry, f" of group {cells.printable(group_labels.text(label))}", cov, corr)
    if len(stats.groups) > _MOST_GROUPS:
        found[-1].table.footer.append(_first(_MOST_GROUPS, len(stats.groups), "groups"))
    return found


def _both(entry: Entry, suffix: str, cov: Array, corr: Array) -> list[Matrix]:
    size = min(len(cov), _MOST_CHANNELS)
    names = [cells.printable(entry.labels[i]) if entry.labels else str(i) for i in range(size)]

    def of(title: str, values: Array) -> Matrix:
        rows = [Row("", x, [*map(cells.number, values[i, :size])]) for i, x in enumerate(names)]
        footer = [_first(size, len(cov), "channels")] * (size < len(cov))
        return Matrix(Table(title + suffix, names, rows, footer), corr[:size, :size])

    return [of("covariances", cov), of("correlations", corr)]


def _first(shown: int, count: int, noun: str) -> str:
    return f"the first {shown} of {count:,} {noun}; --json and -o give all"
