"""Where the rows of a CSV end, so that threads can each parse some and know their numbers."""

from io import FileIO
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.faults import cut_short
from ogive.sources.tables.dialect import Dialect

_AT_ONCE = 1 << 18
_STEP = 1 << 13
_QUOTE, _RETURN, _NEWLINE = b'"\r\n'


class Records(NamedTuple):
    offsets: Array
    """Bytes at which a row starts, every few thousand, and then the end of the file."""
    rows: Array
    """How many rows lie before each."""
    quoted: bool
    """Whether quotes enclose fields. If any is out of place, all are taken for plain text."""


def survey(stream: FileIO, size: int, dialect: Dialect) -> Records:
    records = _survey(stream, size, dialect, True) or _survey(stream, size, dialect, False)
    assert records is not None
    return records


def _survey(stream: FileIO, size: int, dialect: Dialect, quoted: bool) -> Records | None:
    unit, ending = dialect.unit, ord(dialect.ending)
    if size % unit.itemsize:
        raise cut_short("it ends inside a character")
    offsets, rows = [np.array([dialect.start])], [np.array([0])]
    at, count, span = dialect.start, 0, _AT_ONCE
    while at < size:
        stream.seek(at)
        data = stream.read(span)
        last, text = len(data) < span, np.frombuffer(data, unit)
        ends = np.flatnonzero(text == ending)
        if quoted and b'"' in data:
            quotes = np.flatnonzero(text == _QUOTE)
            if not _in_place(text, quotes, ord(dialect.delimiter)):
                return None
            if last and len(quotes) % 2:
                raise cut_short("a quote is never closed")
            ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
        if last:
            ends = np.append(ends, len(text))
        if not len(ends):
            span *= 2
            continue
        lengths = np.diff(ends, prepend=-1) - 1
        filled = lengths > 0
        if dialect.width == 1:  # A blank line is then a blank cell.
            filled[: len(ends) - last] = True
        elif len(short := np.flatnonzero(lengths == 1)):
            filled[short] = text[ends[short] - 1] != _RETURN
        cuts = np.unique(np.searchsorted(ends, [*range(_STEP, ends[-1], _STEP), ends[-1]]))
        offsets.append(np.minimum(at + (ends[cuts] + 1) * unit.itemsize, size))
        rows.append(count + np.cumsum(filled)[cuts])
        at, count = size if last else int(offsets[-1][-1]), int(rows[-1][-1])
    return Records(np.concatenate(offsets), np.concatenate(rows), quoted)


def _in_place(text: Array, quotes: Array, delimiter: int) -> bool:
    """Whether the quotes take turns to open and to close a field. A doubled one does both."""
    beside = quotes - 1
    beside[1::2] += 2
    found = text.take(beside, mode="clip")
    return bool(np.isin(found, [delimiter, _QUOTE, _RETURN, _NEWLINE], kind="table").all())
