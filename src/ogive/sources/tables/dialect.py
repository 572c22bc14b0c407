"""Detecting a CSV's delimiter and header from its first lines, and noting what is a guess."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ogive.core.messages import argument
from ogive.sources.faults import FormatError, confirms, counted
from ogive.sources.filesystem import Stream
from ogive.sources.options import WHITESPACE, CsvOptions
from ogive.sources.tables.encoding import head_of
from ogive.sources.tables.numerals import is_number
from ogive.sources.tables.rows import (
    Row,
    fields,
    first_rows,
    is_text,
    named,
    numeric_columns,
    table_start,
)

Remark: TypeAlias = Callable[[str, str], object]
"""Takes a topic and a note on a file. A dataset gives one note for each topic."""
_DELIMITERS = "\t;|,"
"""Delimiters in the order that breaks a tie: those least likely to occur inside a field first."""
_SPACES = " ", WHITESPACE


@dataclass(frozen=True)
class Dialect:
    encoding: str
    ending: str
    """The last character of a line's end."""
    delimiter: str
    start: int
    """The byte at which the first row of data starts."""
    width: int
    quote: str = '"'
    """Empty if quotes are plain text."""
    needs_quotes: bool = False
    """Whether the caller or the first rows show that quotes enclose fields."""

    @property
    def unit(self) -> np.dtype[Any]:
        """The dtype of one code unit. A line ending, a quote and the delimiter each take one."""
        order = ">" if self.encoding.endswith("be") else "<"
        return np.dtype(f"{order}u{len(self.ending.encode(self.encoding))}")

    @property
    def separators(self) -> bytes:
        """The characters that can stand between two fields."""
        return b" \t" if self.delimiter == WHITESPACE else self.delimiter.encode()


class _Candidate(NamedTuple):
    """The table that the first rows give if they are split by one delimiter."""

    delimiter: str
    rows: list[Row]
    at: int
    """The row of the header, or else the first row of data."""
    has_header: bool
    width: int
    numeric: list[int]

    @property
    def data(self) -> list[Row]:
        return self.rows[self.at + self.has_header :]

    @property
    def is_rectangular(self) -> bool:
        """Whether all rows of data have the table's width."""
        return all(row.width == self.width for row in self.data)

    @property
    def has_text_header(self) -> bool:
        """Whether it has a header without numbers."""
        return self.has_header and not any(map(is_number, self.rows[self.at].cells))

    @property
    def text_columns(self) -> int:
        """How many of its columns hold text."""
        columns = zip(*(row.cells for row in self.data), strict=False)
        return sum(any(map(is_text, cells)) for cells in columns)


def sniff(stream: Stream, given: CsvOptions, remark: Remark) -> tuple[Dialect, list[str]]:
    """Return a file's dialect and the cells of its header, and remark on each guess."""
    header, quote = given.header, '"' if given.quote is None else given.quote
    # Rows above the header may have blank lines between them, or be several lines each.
    encoding, start, text, whole = head_of(stream, 8 * header if isinstance(header, int) else 0)
    delimiter = given.delimiter
    if stated := re.match(r'"?sep=((?a:[^\w\r\n"\x80-\U0010ffff]))"?(?:\r*\n|\r)', text):
        # This hint for Excel counts as a row, as it does in pandas.
        delimiter, text = delimiter or stated[1], text[stated.end() :]
        start += len(stated[0].encode(encoding))
        header = max(header - 1, 0) if isinstance(header, int) else header
    if not text.strip():
        raise FormatError("it is empty")
    quote = "" if quote == delimiter else quote
    delimiters = _delimiters_to_try(text, delimiter)
    row = header if isinstance(header, int) else None
    candidates = [x for each in delimiters if (x := _candidate(text, whole, each, quote, row))]
    if not candidates:
        raise FormatError(
            "it has too few rows; " + argument("header", given.header) + " names one past its end"
        )
    best = max(candidates, key=lambda x: _score(x, text, given))
    if delimiter is None:
        _remark_on_other_delimiters(best, candidates, text, remark)
    best = _without_header(best) if header == "none" else best
    for topic, guess in _header_guesses(best, text, header, bool(stated)):
        remark(topic, guess)

    first, names = best.rows[best.at], [""] * best.width
    if best.has_header:
        line = text[first.start : first.stop]
        if encoding == "latin-1":
            line = line.encode(encoding).decode("cp1252", "replace")
        names = list(map(str.strip, fields(line, best.delimiter, quote)))
        # `numpy.savetxt` adds a "#" before the names, and R writes no name above its row names.
        names = ["", *names][-best.width :]
    start += len(text[: first.stop if best.has_header else first.start].encode(encoding))
    ending = "\r" if text[first.stop - 1] == "\r" else "\n"
    needed = given.quote is not None or _needs_quotes(best, text)
    return Dialect(encoding, ending, best.delimiter, start, best.width, quote, needed), names


def _delimiters_to_try(text: str, given: str | None) -> list[str]:
    """Return the delimiters to try, in the order that settles a tie."""
    if given not in (None, " "):
        return [given]
    spaces = []
    if given or (" " in text and "\t" not in text):
        padded = any(x in f"\n{text}\n" for x in ("  ", "\n ", " \n", "\r ", " \r"))
        spaces = [WHITESPACE, " "] if padded else [" "]
    if given:
        return spaces
    # A delimiter that does not occur stands for a file with a single column.
    absent = [x for x in ",;|\t" if x not in text]
    return [x for x in _DELIMITERS if x in text] + absent[:1] + spaces


def _candidate(
    text: str, whole: bool, delimiter: str, quote: str, header: int | None
) -> _Candidate | None:
    """Return the table that `delimiter` gives, or None if it has no row number `header`."""
    skipped = header or 0
    rows = first_rows(text, whole, delimiter, quote, skipped)
    if len(rows) <= skipped:
        return None
    width, numeric = numeric_columns(rows[skipped:])
    at, has_header = table_start(rows, width, numeric) if header is None else (header, True)
    if not has_header and at and named(rows[at - 1]) > 1:
        at, has_header = at - 1, True  # This header has the wrong width, which raises later.
    first = rows[at]
    by_r = first.width == width - 1 and text[first.start] == quote
    by_numpy = first.width == width + 1 and first.cells[0] == "#" and delimiter in _SPACES
    width = width if has_header and (by_r or by_numpy) else first.width
    return _Candidate(delimiter, rows, at, has_header, width, numeric)


def _without_header(candidate: _Candidate) -> _Candidate:
    """Return `candidate` with its header as data. Only rows that cannot be data are passed over."""
    rows, at = candidate.rows, candidate.at
    width = numeric_columns(rows)[0]
    at += candidate.has_header and rows[at].width != width and bool(candidate.data)
    while at and rows[at - 1].width == rows[at].width == width:
        if any(is_text(rows[at - 1].cells[i]) for i in candidate.numeric):
            break
        at -= 1
    return candidate._replace(at=at, has_header=False, width=rows[at].width)


def _score(candidate: _Candidate, text: str, given: CsvOptions) -> tuple[bool, ...]:
    """Return a sort key that is greatest for the likeliest candidate."""
    plausible, first = bool(candidate.numeric), candidate.rows[candidate.at]
    if candidate.delimiter in _SPACES and given.delimiter is None:
        if not (plausible and _is_split_by_spaces(candidate)):
            return ()
    elif candidate.delimiter not in text and "," in text:
        # In a single column, commas can be part of the numbers only if the header has no comma.
        told = given.decimal == "," and not candidate.text_columns
        plausible &= "," not in text[: first.stop] if candidate.has_text_header else told
    if candidate.width == 1 and re.search(
        "[\t;|]", text[candidate.rows[min(candidate.at, 1)].start :]
    ):
        plausible = False
    free = candidate.delimiter != given.decimal
    return (
        plausible,
        plausible and candidate.is_rectangular,
        candidate.has_text_header,
        free,
        candidate.width > 1,
    )


def _is_split_by_spaces(candidate: _Candidate) -> bool:
    """Return whether spaces give a clean table. They also occur in text, so the test is strict."""
    if any(row.width == 1 and is_number(row.cells[0]) for row in candidate.rows):
        return False
    cells = (cell for row in candidate.rows[candidate.at :] for cell in row.cells)
    if any(re.search("[;|]|,$", cell) or ("," in cell and is_text(cell)) for cell in cells):
        return False
    return (
        candidate.width > 1
        and candidate.is_rectangular
        and (candidate.has_text_header or not candidate.text_columns)
    )


def _remark_on_other_delimiters(
    best: _Candidate, candidates: list[_Candidate], text: str, remark: Remark
) -> None:
    """Remark on another delimiter that gives as clean a table, but of another width."""
    for other in candidates:
        if other.width == best.width or not (other.numeric and other.data and other.is_rectangular):
            continue
        if other.delimiter in _SPACES and (
            best.delimiter in _SPACES or not _is_split_by_spaces(other)
        ):
            continue
        first = other.rows[other.at]
        if other.width == 1 and other.has_header and "," in text[first.start : first.stop]:
            continue
        if (
            other.has_text_header or not best.has_text_header or best.width == 1
        ) and other.text_columns <= best.text_columns:
            guess, alternative = (
                x.delimiter.replace(WHITESPACE, "whitespace") for x in (best, other)
            )
            line = text[other.data[0].start : other.data[0].stop].strip()[:40]
            remark(
                "delimiter",
                f"is read as {counted(best.width, 'column')}, although rows such as {line!r} "
                f"could be {counted(other.width, 'field')}; "
                + argument("delimiter", alternative)
                + " reads them so, and "
                + confirms("delimiter", guess),
            )
            return


def _header_guesses(
    candidate: _Candidate, text: str, header: int | str | None, stated: bool
) -> Iterator[tuple[str, str]]:
    """Yield a topic and a remark for each guess about the header."""
    if isinstance(header, int):
        return
    row, first = candidate.at + stated, candidate.rows[candidate.at]
    if candidate.at:
        title = text[candidate.rows[0].start : candidate.rows[0].stop].strip()[:40]
        remedy = (
            "; "
            + argument("header", row)
            + " confirms which row has the names, and another number changes it"
        )
        above = f"has lines above its table, which are not read ({title!r})"
        yield "title", above + remedy if candidate.has_header else above
    if header == "none" or first.width != candidate.width or not candidate.is_rectangular:
        return
    if not candidate.has_header:
        yield (
            "no header",
            (
                "has no header, so its first row is data and its columns are numbered; "
                + argument("header", row)
                + " takes that row for names, and "
                + argument("header", "none")
                + " keeps it as data"
            ),
        )
        return
    numeric = [i for i in candidate.numeric if i < len(first.cells)]
    names = [first.cells[i] for i in numeric]
    if names and (any(map(is_number, names)) or not any(map(is_text, names))):
        yield (
            "numeric header",
            (
                "has numbers in its first row, which are taken for the columns' names; "
                + argument("header", "none")
                + " reads them as data, and "
                + confirms("header", row)
            ),
        )
    elif names and candidate.data:
        below = [candidate.data[0].cells[i] for i in numeric]
        if any(map(is_text, below)) and not any(map(is_number, below)):
            yield (
                "units",
                (
                    "has a second row of text, such as units, which counts as data; "
                    + argument("header", row + 1)
                    + " takes that row for the names"
                ),
            )


def _needs_quotes(candidate: _Candidate, text: str) -> bool:
    """Whether the first rows would be ragged, or lose their numbers, if quotes were plain text."""
    for row in candidate.data:
        if '"' in (lines := text[row.start : row.stop].rstrip("\r\n")):
            for line in re.split("\r*\n|\r", lines):
                cells = fields(line, candidate.delimiter, "")
                if len(cells) != row.width:
                    return True
            if any(
                re.fullmatch(' *"[-.,0-9]+" *', cells[i])
                for i in candidate.numeric[:8]
                if i < row.width
            ):
                return True
    return False
