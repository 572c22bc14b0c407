"""Laying a table out in a terminal's width, without ever cutting a number.

Histograms shrink first. Then names move to lines of their own, and last the columns that still do
not fit continue in a further block below.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style

from ogive.stats.display import cells
from ogive.stats.display.table import Table

_GAP = 2
_LEAST_BARS, _MOST_BARS = 9, 32
_BOLD, _DIM, _BARS = Style(bold=True), Style(dim=True), Style(color="cyan")
_CHANNELS = {"R": Style(color="red"), "G": Style(color="green"), "B": Style(color="blue")}

_Line: TypeAlias = list[Segment]


class _Column(NamedTuple):
    """Padded texts: the header, then one for each row."""

    texts: list[str]
    width: int


@dataclass
class Printed:
    """A table as Rich prints it."""

    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for line in _lines(self.table, options.max_width, options.ascii_only):
            yield from line
            yield Segment.line()


def plain(table: Table) -> str:
    """Return the table in 80 columns, in characters that stdout can print."""
    lines = _lines(table, 80, Console().options.ascii_only)
    return "\n".join("".join(segment.text for segment in line) for line in lines)


def _lines(table: Table, width: int, ascii_only: bool) -> Iterator[_Line]:
    rows = table.rows
    firsts = _once([(row.name,) for row in rows])
    groups = _once([(row.name, row.group) for row in rows])
    names, labels = _left(firsts), _left(groups) + _left([row.label for row in rows])
    columns = [
        _right([header, *(row.cells[i] for row in rows)]) for i, header in enumerate(table.headers)
    ]
    bars = any(row.bins is not None for row in rows)
    needed = _span([*labels, *columns]) + bars * (_GAP + _LEAST_BARS)
    # Names stay beside their numbers if all then fits, or if moving them would not help.
    apart = bool(names) and width < needed + _span(names) + _GAP
    apart = apart and (needed + _GAP <= width or 2 * _span(names) > width)
    stub = [_Column([""] * (len(rows) + 1), 0), *labels] if apart else [*names, *labels]

    blocks = _blocks(stub, columns, width - bars * (_GAP + _LEAST_BARS), width)
    room = min(max(width - _span([*stub, *blocks[0]]) - _GAP, _LEAST_BARS), _MOST_BARS)
    ramp = cells.ASCII_BLOCKS if ascii_only else cells.BLOCKS
    yield [Segment(table.title, _BOLD)]
    for number, block in enumerate(blocks):
        drawn = bars and not number
        texts = [(" " * _GAP).join(x) for x in zip(*(c.texts for c in stub + block), strict=True)]
        if number:
            yield []
        yield [Segment(texts[0] + (" " * _GAP + "histogram") * drawn, _DIM)]
        for row, first, text in zip(rows, firsts, texts[1:], strict=True):
            if apart and first:
                yield [Segment(first)]
            line = [Segment(text.rstrip())]
            if drawn and row.bins is not None and (spark := cells.sparkline(row.bins, room, ramp)):
                line.append(Segment(" " * _GAP + spark, _CHANNELS.get(row.label, _BARS)))
            yield line
    yield from ([Segment(text, _DIM)] for text in table.footer)


def _once(keys: list[tuple[str, ...]]) -> list[str]:
    """Return the last text of each key, or a blank where the key is the same as the one before."""
    return [key[-1] * (not i or key != keys[i - 1]) for i, key in enumerate(keys)]


def _blocks(
    stub: list[_Column], columns: list[_Column], first_width: int, width: int
) -> list[list[_Column]]:
    blocks: list[list[_Column]] = [[]]
    for column in columns:
        limit = first_width if len(blocks) == 1 else width
        if blocks[-1] and _span([*stub, *blocks[-1], column]) > limit:
            blocks.append([])
        blocks[-1].append(column)
    return blocks


def _left(texts: list[str]) -> list[_Column]:
    """Return a column without a header, or none if it would be blank."""
    width = max(map(cell_len, texts), default=0)
    padded = [text + " " * (width - cell_len(text)) for text in ["", *texts]]
    return [_Column(padded, width)] if width else []


def _right(texts: list[str]) -> _Column:
    width = max(map(len, texts))
    return _Column([text.rjust(width) for text in texts], width)


def _span(columns: list[_Column]) -> int:
    return sum(column.width + _GAP for column in columns) - _GAP
