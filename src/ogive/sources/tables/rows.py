"""Splitting the first rows of a CSV, and finding the header among them."""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ogive.sources.options import WHITESPACE
from ogive.sources.tables.numerals import MISSING, is_number

_ROWS, _FEW_ROWS, _LONG_TEXT = 40, 8, 1 << 14
_SEEN = 128
"""Only this many cells at each end of a wide row are inspected."""
_MISSING = frozenset(MISSING)
_YEARS = range(1800, 2200)


class Row(NamedTuple):
    start: int
    stop: int
    width: int
    cells: list[str]
    """Its cells, or for a wide row only those at its two ends."""


@lru_cache(maxsize=32)
def _patterns(delimiter: str, quote: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of a field with the delimiter after it, and of a row with its end."""
    marks = " \t" if delimiter == WHITESPACE else re.escape(delimiter)
    between = f"[{marks}]" + "++" * (delimiter == WHITESPACE)
    spaces = "" if delimiter in (" ", WHITESPACE) else " *+"
    q = re.escape(quote or "\0")
    # As in `records.enclosing`, a quote is plain text unless it and its partner are a field's ends.
    quoted = rf"{spaces}{q}([^{q}]*+(?:{q}{q}[^{q}]*+)*+){q}{spaces}(?![^{marks}\r\n])"
    field = rf"(?>{quoted}|([^{marks}\r\n]*+))"
    row = rf"{field}(?:{between}{field})*(?:\r*\n|\r|\Z)"
    return re.compile(rf"{field}(?:{between}|\Z)"), re.compile(row)


def fields(line: str, delimiter: str, quote: str) -> list[str]:
    """Split one row. The spaces around its fields may remain."""
    line = line.strip(" \t\r\n") if delimiter == WHITESPACE else line.rstrip("\r\n")
    if not quote or quote not in line:
        return re.split("[ \t]+", line) if delimiter == WHITESPACE else line.split(delimiter)
    found = _patterns(delimiter, quote)[0].findall(line + (delimiter != WHITESPACE) * delimiter)
    return [plain or quoted.replace(quote * 2, quote) for quoted, plain in found[:-1]]


def first_rows(text: str, whole: bool, delimiter: str, quote: str, skipped: int) -> list[Row]:
    """Return the first rows that are not blank lines: `skipped` of them, and some more."""
    rows: list[Row] = []
    start, blanks = 0, " \t\r\n".replace(delimiter, "")
    while start < len(text) and len(rows) < skipped + _ROWS:
        if len(rows) > skipped + _FEW_ROWS and start > _LONG_TEXT:
            break
        line = _line(text, start, delimiter, quote)
        stop = start + len(line)
        if line.strip(blanks) and (line.endswith(("\r", "\n")) or whole or not rows):
            cells = fields(line, delimiter, quote)
            seen = cells if len(cells) <= 2 * _SEEN else cells[:_SEEN] + cells[-_SEEN:]
            rows.append(Row(start, stop, len(cells), list(map(str.strip, seen))))
        start = stop
    return rows


def _line(text: str, start: int, delimiter: str, quote: str) -> str:
    """Return the row at `start`, with its end."""
    line = text[start : text.find("\n", start) + 1 or None]
    if "\r" not in line.rstrip("\r\n") and not (quote and quote in line):
        return line  # This is far quicker than the pattern for a wide row.
    match = _patterns(delimiter, quote)[1].match(text, start)
    assert match is not None
    return match[0]


def numeric_columns(rows: list[Row]) -> tuple[int, list[int]]:
    """Return the table's width, and which of a row's cells hold numbers in most rows."""
    widths = Counter(row.width for row in rows)
    with_numbers = {row.width for row in rows if any(map(is_number, row.cells))}
    width = max(with_numbers or widths, key=lambda each: (widths[each], each))
    full = [row.cells for row in rows if row.width == width]
    return width, [i for i, cells in enumerate(zip(*full, strict=True)) if _mostly_numbers(cells)]


def table_start(rows: list[Row], width: int, numeric: list[int]) -> tuple[int, bool]:
    """Return at which row the table starts, and whether that is a header."""

    def has_data(row: Row) -> bool:
        # A ragged row of numbers counts as data, so that it raises and is not skipped as a title.
        if row.width != width:
            return all(map(is_number, row.cells)) and row.width > 1
        cells = [row.cells[i] for i in numeric]
        return any(map(is_number, cells)) and not any(map(is_text, cells))

    # Titles may hold a number, as "Year, 2024" does, but they are narrower than the header.
    filled = next((i for i, row in enumerate(rows) if named(row) > 2), None)
    titled = filled and not any(is_number(row.cells[0]) for row in rows[:filled])
    if filled and titled and rows[filled].width == width and all(map(is_text, rows[filled].cells)):
        return filled, True
    data = next((i for i, row in enumerate(rows) if has_data(row)), len(rows))
    lone = not any(any(row.cells[1:]) for row in rows)
    above = [i for i in range(data) if rows[i].width == width and (lone or not _titles(rows[i]))]
    if data == len(rows):
        return next(iter(above), 0), True
    # The header is the row with most names. A tie goes to the first, or in a single column to the
    # last.
    if above:
        return max(reversed(above) if lone else above, key=lambda i: named(rows[i])), True
    return data, rows[data].width == width and _are_labels(rows[data:], numeric)


def is_text(cell: str) -> bool:
    return cell not in _MISSING and not is_number(cell)


def named(row: Row) -> int:
    """Return how many cells of a row are filled."""
    return sum(cell not in _MISSING for cell in row.cells)


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    """Whether the cells from the first number on are numbers, more often than text."""
    numbers = [is_number(cell) for cell in cells if cell not in _MISSING]
    return True in numbers and 2 * sum(numbers) > len(numbers) - numbers.index(True)


def _titles(row: Row) -> bool:
    """Whether a row is a title or a gap, to which a spreadsheet has added empty cells."""
    first, *rest = row.cells
    return bool(rest) and not any(rest) and not is_number(first)


def _are_labels(rows: list[Row], numeric: list[int]) -> bool:
    """Whether a first row of numbers is a header: years, or the 0, 1, 2 that pandas writes."""
    if len(rows) < 2 or rows[0].width != rows[1].width:
        return False
    numeric = [i for i in numeric if i < _SEEN]
    top, below = (
        [int(x) if x.isdecimal() and len(x) < 9 else -1 for x in (row.cells[i] for i in numeric)]
        for row in rows[:2]
    )
    if not rows[0].cells[0] and numeric[:1] == [0]:  # The empty cell is above an index column.
        top, below = top[1:], below[1:]
    if len(top) < 2 or not all(a < b for a, b in pairwise(top)):
        return False
    if all(x in _YEARS for x in top):
        return not any(x in _YEARS for x in below)
    counts = top == list(range(len(top))) and (len(top) > 2 or not rows[0].cells[0])
    return counts and not all(b - a == 1 for a, b in pairwise(below))
