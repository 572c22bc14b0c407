"""Where the rows of a CSV end, so that threads can each parse some and know their numbers."""

from collections.abc import Iterator
from functools import partial
from io import FileIO
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.pool import default_threads, each
from ogive.sources.faults import cut_short
from ogive.sources.tables.dialect import Dialect

_SHARE = 1 << 22
_AT_ONCE = 1 << 19
_STEP = 1 << 13
_QUOTE, _RETURN, _NEWLINE = b'"\r\n'


class Records(NamedTuple):
    offsets: Array
    """Bytes at which a row starts, every few thousand, and then the end of the file."""
    rows: Array
    """How many rows lie before each."""
    quoted: bool
    """Whether quotes enclose fields. If any is out of place, all are taken for plain text."""


def survey(path: str, size: int, dialect: Dialect) -> Records:
    """Threads each take some lines, on the guess that no quote is open where they start."""
    if size % dialect.unit.itemsize:
        raise cut_short("it ends inside a character")
    edges = [dialect.start, *_line_starts(path, size, dialect), size]
    walk = partial(_walk, path, dialect, size)
    shares = each(partial(walk, True), list(pairwise(edges)), default_threads())
    found = [share for share in shares if share is not None]
    if len(found) < len(shares):
        whole = dialect.start, size
        found = list(filter(None, [walk(True, whole) or walk(False, whole)]))
    offsets = np.concatenate([[dialect.start], *(share.offsets for share in found)])
    counts = np.concatenate([[0], *(np.diff(share.rows, prepend=0) for share in found)])
    return Records(offsets, np.cumsum(counts), found[0].quoted)


def _line_starts(path: str, size: int, dialect: Dialect) -> Iterator[int]:
    for at in range(dialect.start + _SHARE, size - _SHARE // 2, _SHARE):
        text = np.fromfile(path, dialect.unit, _SHARE // 64, offset=at)
        for end in np.flatnonzero(text == ord(dialect.ending))[:1].tolist():
            yield at + (end + 1) * dialect.unit.itemsize


def _walk(
    path: str, dialect: Dialect, size: int, quoted: bool, share: tuple[int, int]
) -> Records | None:
    """Return the records after the start of a share of the bytes, or None if quotes are amiss."""
    (at, stop), unit = share, dialect.unit
    offsets, rows, count, span = [np.zeros(0, int)], [np.zeros(0, int)], 0, _AT_ONCE
    with FileIO(path) as stream:
        while at < stop:
            stream.seek(at)
            data = stream.read(min(span, stop - at))
            last, text = len(data) < span or at + span == stop, np.frombuffer(data, unit)
            ends = np.flatnonzero(text == ord(dialect.ending))
            if quoted and b'"' in data and len(quotes := np.flatnonzero(text == _QUOTE)):
                unclosed = last and len(quotes) % 2
                if not _in_place(text, quotes, ord(dialect.delimiter)):
                    return None
                if unclosed and share == (dialect.start, size):
                    raise cut_short("a quote is never closed")
                if unclosed:
                    return None
                ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
            if last and len(text) - 1 not in ends[-1:]:
                ends = np.append(ends, len(text))
            if not len(ends):
                span *= 2
                continue
            cuts = np.searchsorted(ends, np.append(np.arange(_STEP, ends[-1], _STEP), ends[-1]))
            # In a lone column, a blank line is a blank cell.
            blanks = np.searchsorted(_blank(text, ends), cuts, "right") if dialect.width > 1 else 0
            offsets.append(np.minimum(at + (ends[cuts] + 1) * unit.itemsize, stop))
            rows.append(count + cuts + 1 - blanks)
            at, count = stop if last else int(offsets[-1][-1]), int(rows[-1][-1])
    return Records(np.concatenate(offsets), np.concatenate(rows), quoted)


def _blank(text: Array, ends: Array) -> Array:
    """Return the numbers of the lines that hold nothing but their ends."""
    lengths = ends + 1
    lengths[1:] = ends[1:] - ends[:-1]
    short: Array = np.flatnonzero(lengths <= 2)
    return short.compress((lengths[short] == 1) | (text[ends[short] - 1] == _RETURN))


def _in_place(text: Array, quotes: Array, delimiter: int) -> bool:
    """Whether the quotes take turns to open and to close a field. A doubled one does both."""
    beside = quotes - 1
    beside[1::2] += 2
    found = text.take(beside, mode="clip")
    return bool(np.isin(found, [delimiter, _QUOTE, _RETURN, _NEWLINE], kind="table").all())
