"""What the first lines of a CSV tell: its encoding, delimiter and header."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from io import FileIO
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from ogive.sources.faults import FormatError, not_a
from ogive.sources.tables.numerals import MISSING, is_number

_HEAD, _LONGEST_HEAD, _ROWS = 1 << 15, 1 << 26, 40
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_DELIMITERS = "\t;|,"
"""The less likely one is to stand in a field, the earlier it comes."""
_MISSING = frozenset(MISSING)
_YEARS = range(1800, 2200)


@dataclass(frozen=True)
class Dialect:
    encoding: str
    ending: str
    """The last character of a line's end."""
    delimiter: str
    start: int
    """The byte at which the first row of data starts."""
    width: int

    @property
    def unit(self) -> np.dtype[Any]:
        """That of which a line's end, a quote and the delimiter are each one."""
        order = ">" if self.encoding.endswith("be") else "<"
        return np.dtype(f"{order}u{len(self.ending.encode(self.encoding))}")


class _Row(NamedTuple):
    start: int
    stop: int
    cells: list[str]


class _Reading(NamedTuple):
    """The first rows as one delimiter splits them."""

    merit: tuple[bool, ...]
    delimiter: str
    above: list[_Row]
    first: _Row
    """The header, or else the first row of data."""
    headed: bool


def sniff(stream: FileIO) -> tuple[Dialect, list[str], list[str]]:
    """Return a file's dialect, the cells of its header, and remarks on what was assumed."""
    encoding, start, text, whole = _head(stream)
    delimiters = [x for x in _DELIMITERS if x in text]
    if stated := re.match(r'"?sep=([^\w\r\n"])"?(?:\r\n|\r|\n)', text):  # A hint for Excel.
        delimiters, text = [stated[1]], text[stated.end() :]
        start += len(stated[0].encode(encoding))
    elif absent := [x for x in ";|\t," if x not in text]:  # It would leave one column.
        delimiters.append(absent[0] if "," in text else ",")
    if not text.strip():
        raise FormatError("it is empty")
    best = max((_reading(text, x, whole) for x in delimiters), key=lambda x: x.merit)
    names, remarks = [""] * len(best.first.cells), []
    if best.above:
        title = text[best.above[0].start : best.above[0].stop].strip()[:40]
        remarks.append(f"has lines above its table, which are not read ({title!r})")
    if not best.headed:
        remarks.append("has no header, so its first row is data and its columns are numbered")
    else:
        names = best.first.cells
        if all(is_number(name) for name in names[1:] or names):
            remarks.append("has numbers in its first row, which are taken for the columns' names")
    if len(names) == 1 and best.delimiter != "," and "," in text and best.merit[0]:
        remarks.append("is read as one column, whose commas belong to its numbers")
    start += len(text[: best.first.stop if best.headed else best.first.start].encode(encoding))
    ending = "\r" if text[: best.first.stop].endswith("\r") else "\n"
    if encoding == "latin-1":  # It keeps every byte, but Windows' own letters are likelier.
        names = [name.encode(encoding).decode("cp1252", "replace") for name in names]
    return Dialect(encoding, ending, best.delimiter, start, len(names)), names, remarks


def _head(stream: FileIO) -> tuple[str, int, str, bool]:
    """Return the encoding, where the text starts, its first lines, and whether they are all."""
    data = stream.read(_HEAD)
    while max(data.count(b"\n"), data.count(b"\r")) <= _ROWS and len(data) < _LONGEST_HEAD:
        if not (more := stream.read(len(data))):
            break
        data += more
    whole = not stream.read(1)
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS.get(mark, "utf-8")
    if not mark and len(data) > 3 and data[:4].count(0) == 2:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(data[len(mark) :])
    except UnicodeDecodeError:
        encoding, text = "latin-1", data[len(mark) :].decode("latin-1")
    if "\0" in text or text.startswith(("version https://git-lfs", "PK\3\4")):
        raise not_a("a CSV file", data)
    return encoding, len(mark), text, whole


def _rows(text: str, delimiter: str, whole: bool) -> list[_Row]:
    """Return the first rows that are not blank lines."""
    ends = re.escape(delimiter) + r"\r\n"
    field = re.compile(rf'(?:"([^"]*+(?:""[^"]*+)*+)"|([^{ends}]*+))(\r\n|[{ends}]|\Z)')
    rows: list[_Row] = []
    start, cells = 0, []
    for match in field.finditer(text):
        cells.append((match[2] or (match[1] or "").replace('""', '"')).strip())
        if match[3] != delimiter:
            if (match[3] or whole or not rows) and text[start : match.end()].strip("\r\n"):
                rows.append(_Row(start, match.end(), cells))
            start, cells = match.end(), []
            if len(rows) == _ROWS or (len(rows) > _ROWS // 5 and match.end() > _HEAD // 2):
                break
    return rows


def _reading(text: str, delimiter: str, whole: bool) -> _Reading:
    rows = _rows(text, delimiter, whole)
    widths = Counter(len(row.cells) for row in rows)
    with_numbers = {len(row.cells) for row in rows if any(map(is_number, row.cells))}
    width = max(with_numbers or widths, key=lambda each: (widths[each], each))
    full = [row.cells for row in rows if len(row.cells) == width]
    numeric = [i for i, cells in enumerate(zip(*full, strict=True)) if _mostly_numbers(cells)]
    at, headed = _start(rows, width, numeric)
    first = rows[at]
    if not headed and at and _named(rows[at - 1]) > 1:
        # It is a header that does not fit, which is refused, unless R wrote it above row names.
        at, headed, first = at - 1, True, rows[at - 1]
        if len(first.cells) == width - 1 and text[first.start] == '"':
            first = first._replace(cells=["", *first.cells])
    even = all(len(row.cells) == len(first.cells) for row in rows[at + 1 :])
    worded = headed and not any(map(is_number, first.cells))
    # A comma can belong to the numbers of a lone column only below a header that has none.
    lone = delimiter not in text and "," in text
    sound = bool(numeric) and not (lone and (not worded or "," in text[: first.stop]))
    if width == 1 and re.search("[\t;|]", text[rows[min(at, 1)].start :]):
        sound = False
    return _Reading((sound, even and sound, worded, width > 1), delimiter, rows[:at], first, headed)


def _start(rows: list[_Row], width: int, numeric: list[int]) -> tuple[int, bool]:
    """Return at which row the table starts, and whether that is a header."""

    def has_data(row: _Row) -> bool:
        if len(row.cells) != width:  # A ragged row is refused, and not passed over as a title.
            return all(map(is_number, row.cells)) and len(row.cells) > 1
        cells = [row.cells[i] for i in numeric]
        return any(map(is_number, cells)) and not any(map(_is_text, cells))

    # Titles may hold a number, as "Year, 2024" does, but they are narrower than the header.
    filled = next((i for i, row in enumerate(rows) if _named(row) > 2), None)
    titled = filled and not any(is_number(row.cells[0]) for row in rows[:filled])
    if filled and titled and sum(map(_is_text, rows[filled].cells)) == width:
        return filled, True
    data = next((i for i, row in enumerate(rows) if has_data(row)), len(rows))
    above = [i for i in range(data) if len(rows[i].cells) == width and not _titles(rows[i])]
    if data == len(rows):
        return next(iter(above), 0), True
    if above:  # Of rows that name as many columns the first is the header, unless there is one.
        return max(above, key=lambda i: _named(rows[i])) if width > 1 else above[-1], True
    return data, _are_labels(rows[data:], numeric)


def _is_text(cell: str) -> bool:
    return cell not in _MISSING and not is_number(cell)


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    """Whether the cells from the first number on are numbers, more often than text."""
    first = next((i for i, cell in enumerate(cells) if is_number(cell)), len(cells))
    rest = cells[first:]
    return sum(map(is_number, rest)) > sum(map(_is_text, rest))


def _named(row: _Row) -> int:
    return sum(cell not in _MISSING for cell in row.cells)


def _titles(row: _Row) -> bool:
    """Whether a row is a title or a gap, to which a spreadsheet has added empty cells."""
    first, *rest = row.cells
    return bool(rest) and not any(rest) and not is_number(first)


def _are_labels(rows: list[_Row], numeric: list[int]) -> bool:
    """Whether a first row of numbers is a header: years, or the 0, 1, 2 that pandas writes."""
    if len(rows) < 2 or len(rows[0].cells) != len(rows[1].cells):
        return False
    top, below = (
        [int(x) if x.isdecimal() and len(x) < 9 else -1 for x in (row.cells[i] for i in numeric)]
        for row in islice(rows, 2)
    )
    if not rows[0].cells[0] and numeric[:1] == [0]:  # Above an index.
        top, below = top[1:], below[1:]
    if len(top) < 2 or not all(a < b for a, b in pairwise(top)):
        return False
    if all(x in _YEARS for x in top):
        return not any(x in _YEARS for x in below)
    counts = top == list(range(len(top))) and (len(top) > 2 or not rows[0].cells[0])
    return counts and not all(b - a == 1 for a, b in pairwise(below))
