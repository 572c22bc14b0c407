"""A block of CSV rows as one flat Arrow array of strings, which avoids any cost per column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.core.dtypes import Array
from ogive.sources.options import WHITESPACE
from ogive.sources.tables import numerals
from ogive.sources.tables.dialect import Dialect
from ogive.sources.tables.records import blank_lines, enclosing, is_any, outside

_SPACES = " \t\r\n"
_FEW = 1 << 12
"""A larger block is matched in two steps, since its first rows rule out most columns cheaply."""


class RaggedError(Exception):
    """A row with too many or too few fields."""

    def __init__(self, row: int, fields: int, line: str) -> None:
        self.row, self.fields, self.line = row, fields, line


@dataclass(frozen=True)
class Cells:
    array: Any
    """The text of each cell, row after row."""
    width: int

    @property
    def rows(self) -> int:
        return len(self.array) // self.width

    def columns(self, places: Array) -> "Cells":
        if len(places) == self.width and (places == np.arange(self.width)).all():
            return self
        starts = np.arange(0, len(self.array), self.width)
        return Cells(pc.take(self.array, np.add.outer(starts, places).ravel()), len(places))

    def at(self, rows: Array | Sequence[int], places: Array | Sequence[int]) -> list[str]:
        if not len(places):
            return []
        return list(self.array.take(np.multiply(rows, self.width) + places).to_pylist())

    def stripped(self, dialect: Dialect) -> "Cells":
        """Strip spaces, delimiters and quotes from fields, and turn missing values into nulls."""
        array = pc.ascii_trim(self.array, _SPACES + dialect.separators.decode())
        if dialect.quote and (quoted := pc.starts_with(array, dialect.quote)).true_count:
            inner = pc.binary_slice(array.view(pa.large_binary()), 1, -1).view(array.type)
            quoted = pc.and_(quoted, pc.ends_with(array, dialect.quote))
            array = pc.if_else(quoted, pc.ascii_trim(inner, _SPACES), array)
        return Cells(numerals.with_nulls(array), self.width)

    def decoded(self) -> "Cells":
        """Return valid UTF-8 with Unicode spaces stripped too. Plain numbers never need this."""
        raw = self.array.view(pa.large_binary())
        try:
            array = raw.cast(pa.large_string())
        except pa.ArrowInvalid:  # The first lines were ASCII, and these are Windows-1252.
            array = pa.array([x and x.decode("latin-1") for x in raw.to_pylist()], self.array.type)
        trimmed = pc.utf8_trim_whitespace(array).fill_null("")
        return Cells(numerals.with_nulls(trimmed), self.width)

    def filled(self) -> Array:
        """Return whether each column has any value."""
        present = self.array.is_valid().to_numpy(zero_copy_only=False)
        return np.asarray(present.reshape(-1, self.width).any(0))

    def first(self, pattern: str, places: Array, matching: bool = True) -> Array:
        """Return for each of `places` the first row that matches `pattern`, or -1.

        With `matching` false, it is the first row with a value that does not.
        """
        found = np.full(len(places), -1)
        early = self.rows if len(self.array) <= _FEW else 1 + _FEW // 4 // self.width
        for start, stop in (0, early), (early, self.rows):
            if start < stop and len(left := np.flatnonzero(found < 0)):
                some = Cells(self.array[start * self.width : stop * self.width], self.width)
                hits = pc.match_substring_regex(some.columns(places[left]).array, pattern)
                hits = hits.fill_null(not matching).to_numpy(zero_copy_only=False) == matching
                hits = hits.reshape(-1, len(left))
                found[left] = np.where(hits.any(0), start + hits.argmax(0), -1)
        return found

    def examples(
        self, pattern: str, among: Array, most: int | None = None
    ) -> list[tuple[int, str]]:
        """Return the index and first match of each column in the mask `among` that has one."""
        places = np.flatnonzero(among)
        rows = self.first(pattern, places)
        places, rows = places[rows >= 0][:most], rows[rows >= 0][:most]
        return list(zip(places.tolist(), self.at(rows, places), strict=True))

    def all_match(self, pattern: str, among: Array) -> Array:
        """Return a mask of the columns in the mask `among` whose values all match `pattern`."""
        found = among.copy()
        found[among] = self.first(pattern, np.flatnonzero(among), matching=False) < 0
        return found


def split(data: bytes, dialect: Dialect) -> Cells:
    """Return the fields of whole rows, each still with its quotes and the delimiter after it."""
    ending = dialect.ending.encode()
    data = data if data.endswith(ending) else data + ending
    text, aligned = np.frombuffer(data, np.uint8), dialect.delimiter == WHITESPACE
    ends = np.flatnonzero(is_any(text, dialect.separators + (b"\r\n" if aligned else ending)))
    if dialect.quote and dialect.quote.encode() in data:
        ends = outside(ends, enclosing(text, dialect, complete=True)[0])
    lasts = np.flatnonzero(text.take(ends) == ord(ending))  # Each line's last field.
    offsets = np.zeros(len(ends) + 1, np.int64)
    np.add(ends, 1, out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    array = pa.Array.from_buffers(pa.large_string(), len(ends), buffers)

    kept, widths = None, np.diff(lasts, prepend=-1)
    if aligned:
        kept = np.diff(offsets) > 1
        widths = np.diff(np.cumsum(kept)[lasts], prepend=0)
    elif widths.min() == 1 and len(blank := blank_lines(text, ends[lasts], dialect)):
        kept = np.ones(len(ends), bool)
        kept[lasts[blank]], widths[blank] = False, 0
    if len(ragged := np.flatnonzero((widths != dialect.width) & (widths > 0))):
        line = int(ragged[0])
        start, stop = offsets[lasts[line - 1] + 1] if line else 0, ends[lasts[line]]
        shown = data[start:stop].decode(errors="replace").strip("\r\n")
        raise RaggedError(int(np.count_nonzero(widths[:line])), int(widths[line]), shown)
    return Cells(array if kept is None else array.filter(kept), dialect.width)
