"""An index of where a CSV's rows start, so that threads can parse blocks independently."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.messages import argument
from ogive.core.pool import default_threads, each
from ogive.sources.faults import FormatError, confirms, truncated
from ogive.sources.filesystem import Stream
from ogive.sources.options import WHITESPACE
from ogive.sources.ranges import expect
from ogive.sources.tables.dialect import Dialect, Remark

_Opener: TypeAlias = Callable[[], Stream]
"""Opens the file, so that each thread has a stream of its own."""

_SHARE = 1 << 22
_AT_ONCE = 1 << 19
_STEP = 1 << 13
_UNKNOWN = sys.maxsize
_END_OF_FILE = 0x1A
"""DOS and some instruments write this character after the last line."""


class Records(NamedTuple):
    offsets: Array
    """The byte offset of a row every few thousand characters, and lastly the end of the data."""
    rows: Array
    """How many rows come before each offset."""
    quoted: bool
    """Whether quotes enclose fields."""


@dataclass
class _Segment:
    """The index of the lines that one thread scanned."""

    offsets: list[Array] = field(default_factory=list)
    counts: list[Array] = field(default_factory=list)
    """How many rows lie between each offset and the one before it."""
    stray: bool = False
    """Whether some quote neither opens nor closes a field."""
    unclosed: str = ""
    """The text from a quote that is still open at the end."""
    joins_rows: bool = False
    """Whether quotes join lines that would each be a row without them."""


def index_rows(
    opener: _Opener, sequential: bool, dialect: Dialect, remark: Remark | None
) -> Records:
    """Index the rows. `remark` is called if the quotes could be read in two ways.

    If some quote neither opens nor closes a field, all quotes are taken as plain text, unless the
    dialect needs them. `sequential` text is scanned in one sweep, which also finds its end.
    """
    edges = [dialect.start, _UNKNOWN]
    if not sequential:
        with opener() as stream:
            size = _end(stream, dialect)
            edges = [dialect.start, *_line_starts(stream, size, dialect), size]
    segments = _segments(opener, edges, dialect)
    records, unclosed = _joined(segments, dialect), segments[-1].unclosed
    if any(segment.stray for segment in segments) and not dialect.needs_quotes:
        plain = index_rows(opener, sequential, replace(dialect, quote=""), None)
        if remark and not unclosed and plain.rows[-1] != records.rows[-1]:
            remark(
                "stray quotes",
                "has stray quotes, so all are read as plain text; "
                + argument("quote", '"')
                + " lets them join lines into one row, and "
                + confirms("quote", "none"),
            )
        return plain
    if unclosed:
        remedy = "close or delete that quote"
        if not dialect.needs_quotes:
            remedy = argument("quote", "none") + " reads quotes as plain text"
        raise FormatError(
            f"it may be truncated (a quote is never closed: {unclosed!r}); if not, " + remedy
        )
    if remark and any(segment.joins_rows for segment in segments):
        remark(
            "joining quotes",
            "has quotes that join lines into one row, although each line could be a row; "
            + argument("quote", "none")
            + " reads them so, and "
            + confirms("quote", '"'),
        )
    return records


def _segments(opener: _Opener, edges: list[int], dialect: Dialect) -> list[_Segment]:
    """Scan the lines between `edges` in parallel, assuming that no edge is inside quotes.

    If one turns out to be, the file is scanned again on one thread.
    """
    walk = partial(_walk, opener, dialect)
    segments = each(walk, list(pairwise(edges)), default_threads())
    return [walk((edges[0], edges[-1]))] if any(x.unclosed for x in segments[:-1]) else segments


def _joined(segments: list[_Segment], dialect: Dialect) -> Records:
    offsets = np.concatenate(
        [[dialect.start], *(x for segment in segments for x in segment.offsets)]
    )
    counts = np.concatenate([[0], *(x for segment in segments for x in segment.counts)])
    # A line that is longer than a step gives the same offset several times.
    distinct = np.diff(offsets, prepend=-1) > 0
    return Records(offsets[distinct], np.cumsum(counts)[distinct], bool(dialect.quote))


def _end(stream: Stream, dialect: Dialect) -> int:
    """Return the offset at which the text ends."""
    size, unit = stream.seek(0, os.SEEK_END), dialect.unit.itemsize
    if size % unit:
        raise truncated("it ends inside a character")
    return size - unit if _units_at(stream, size - unit, 1, dialect)[0] == _END_OF_FILE else size


def _units_at(stream: Stream, at: int, count: int, dialect: Dialect) -> Array:
    stream.seek(at)
    return np.frombuffer(stream.read(count * dialect.unit.itemsize), dialect.unit)


def _line_starts(stream: Stream, size: int, dialect: Dialect) -> Iterator[int]:
    """Yield the start of a line about every `_SHARE` bytes, for dividing the file among threads."""
    places, count = range(dialect.start + _SHARE, size - _SHARE // 2, _SHARE), _SHARE // 64
    expect(stream, ((at, at + count * dialect.unit.itemsize) for at in places))
    for at in places:
        text = _units_at(stream, at, count, dialect)
        for end in np.flatnonzero(text == ord(dialect.ending))[:1].tolist():
            yield at + (end + 1) * dialect.unit.itemsize


def _walk(opener: _Opener, dialect: Dialect, bounds: tuple[int, int]) -> _Segment:
    """Index the rows between two byte offsets."""
    (at, stop), unit, span, segment = bounds, dialect.unit, _AT_ONCE, _Segment()
    with opener() as stream:
        expect(stream, [bounds])
        while at < stop:
            if stop == _UNKNOWN:
                stream.seek(at + span + unit.itemsize)
                if not stream.read(1):
                    stop = _end(stream, dialect)
                    continue
            stream.seek(at)
            data = stream.read(min(span, stop - at))
            last, text = len(data) < span or at + span == stop, np.frombuffer(data, unit)
            lines = np.flatnonzero(text == ord(dialect.ending))
            if last and len(text) - 1 not in lines[-1:]:
                lines = np.append(lines, len(text))
            ends = lines
            if dialect.quote and dialect.quote.encode() in data:
                quotes, stray = enclosing(text, dialect)
                segment.stray |= stray
                if last and len(quotes) % 2:
                    rest = text[quotes[-1] :][:40].tobytes()
                    return replace(segment, unclosed=rest.decode(dialect.encoding, "replace"))
                ends = outside(lines, quotes)
                if len(ends) and lines[len(ends) - 1] != ends[-1]:
                    segment.joins_rows |= _are_rows(text, lines, dialect)
            if not len(ends):
                span *= 2
                continue
            # Cut after the first row that reaches each step, and after the last row.
            cuts = ends.searchsorted(np.arange(_STEP, ends[-1] + _STEP + 1, _STEP))
            cuts = np.minimum(cuts, len(ends) - 1)
            counts = cuts + 1 - blank_lines(text, ends, dialect).searchsorted(cuts, "right")
            counts[1:] -= counts[:-1]
            segment.offsets.append(np.minimum(at + (ends[cuts] + 1) * unit.itemsize, stop))
            segment.counts.append(counts)
            at = stop if last else int(segment.offsets[-1][-1])
    return segment


def _are_rows(text: Array, lines: Array, dialect: Dialect) -> bool:
    """Whether every line that is not blank has the table's width if quotes are ignored."""
    if dialect.delimiter == WHITESPACE:
        return True  # Its fields are harder to count, and such files seldom quote a line's end.
    delimiters = np.flatnonzero(text == ord(dialect.delimiter))
    counts = np.diff(np.searchsorted(delimiters, lines), prepend=0)
    return bool((np.delete(counts, blank_lines(text, lines, dialect)) == dialect.width - 1).all())


def is_any(text: Array, characters: bytes) -> Array:
    """Return where `text` has one of a few characters. This is quicker than `np.isin`."""
    found: Array = text == characters[0]
    for character in characters[1:]:
        found |= text == character
    return found


def outside(places: Array, quotes: Array) -> Array:
    """Return those of `places` that no pair of `quotes` encloses."""
    return places.compress(np.searchsorted(quotes, places) & 1 == 0)


def blank_lines(text: Array, ends: Array, dialect: Dialect) -> Array:
    """Return the numbers of the lines that hold only spaces, and so are no rows."""
    if dialect.width == 1 and dialect.delimiter != WHITESPACE:
        return ends[:0]  # In a single column, a blank line is an empty cell.
    spaces = " \t\r\n".replace(dialect.delimiter, "").encode()
    if text[1:].take(ends[:-1], mode="clip").min(initial=text[0]) > ord(" "):
        return ends[:0]  # No line even starts with a space.
    starts = np.concatenate([[0], ends[:-1] + 1])
    if not is_any(text.take(starts, mode="clip"), spaces).any():
        return ends[:0]
    return np.flatnonzero(~np.logical_or.reduceat(~is_any(text[: ends[-1] + 1], spaces), starts))


def enclosing(text: Array, dialect: Dialect, complete: bool = False) -> tuple[Array, bool]:
    """Return the positions of opening and closing quotes, and whether there are stray ones.

    The last quote may be left open, unless the text is known to hold `complete` rows.
    """
    quote, edges = ord(dialect.quote), dialect.separators + b"\r\n"
    quotes = np.flatnonzero(text == quote)
    # An opening quote follows a field's edge and a closing one precedes it. A doubled one is both.
    beside = quotes - 1
    beside[1::2] += 2
    in_place = is_any(text.take(beside, mode="clip"), edges + bytes([quote])).all()
    if in_place and not (complete and len(quotes) % 2):
        return quotes, False

    data = np.minimum(text, 0xFF).astype(np.uint8).tobytes()
    q, edge = re.escape(bytes([quote])), re.escape(edges)
    whole_field = re.compile(rb"%b(?:[^%b]++|%b%b)*+(?:(%b) *(?![^%b])|\Z)" % (q, q, q, q, q, edge))
    found, done = [], 0
    starts = is_any(text.take(quotes - 1), edges + b" ") | (quotes == 0)
    for at in quotes[starts].tolist():
        first = at
        while first > done and data[first - 1] == ord(" ") and ord(" ") not in edges:
            first -= 1
        if at < done or (first and data[first - 1] not in edges):
            continue
        if (match := whole_field.match(data, at)) and (match[1] or not complete):
            found += [at, match.start(1)] if match[1] else [at]
            done = match.end()
    return np.array(found, int), True
