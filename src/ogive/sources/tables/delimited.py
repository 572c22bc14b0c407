"""CSV and TSV files, parsed a block of rows at a time.

The rows at both ends tell what each column holds. Arrow then reads a block's numbers directly, and
only a block that it cannot read is taken as text and looked at more closely.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from io import FileIO
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, counted, cut_short
from ogive.sources.formats import Entry, File
from ogive.sources.options import Options
from ogive.sources.raw import reopened, stamp_of
from ogive.sources.sample import Part, Slab
from ogive.sources.tables import numerals
from ogive.sources.tables.dialect import sniff
from ogive.sources.tables.records import survey
from ogive.sources.tables.table import EXACT, Column, Table, unique

_SAMPLED = 1 << 17
"""The bytes at each end of a file that tell what its columns hold."""
_BLOCK = 1 << 21
_NO_MARK = "\x7f"
"""A decimal mark that no number has, so that Arrow leaves all fractions to the closer look."""
_UNEVEN = "its lines end in more than one way; save it again"
_BOOL, _FLOAT = pa.bool_(), pa.float64()
_INT64, _UINT64 = dtypes.named("int64"), dtypes.named("uint64")


def entries(file: File, options: Options) -> list[Entry]:
    with FileIO(file.path) as stream:
        return [Delimited(file, stream, options)]


class Delimited(Table):
    def __init__(self, file: File, stream: FileIO, options: Options) -> None:
        stamp = size, _ = stamp_of(stream)
        self._dialect, header, remarks = sniff(stream)
        self._records = survey(file.path, size, self._dialect)
        # Spreadsheets write semicolons and UTF-16 where the comma may be a decimal mark.
        local = self._dialect.delimiter == ";" or self._dialect.unit.itemsize > 1
        self._mark = None if local else "."
        """The decimal mark of columns that do not show their own, if it is known."""
        self._marks: dict[str, str] = {}
        self._truths: set[str] = set()
        """The columns of true and false."""
        if not self._records.rows[-1]:
            raise FormatError("it has no rows below its first")
        unnamed = "Unnamed: " * any(header)  # As in pandas.
        names = unique([name or f"{unnamed}{place}" for place, name in enumerate(header)])
        columns = self._columns(names, self._sample(stream), remarks)
        if not local and "," in self._marks.values():  # A point may then separate thousands.
            self._mark, self._marks = None, {}
            columns = self._columns(names, self._sample(stream), remarks)
        for place, column in enumerate(columns):
            if column == Column(f"Unnamed: {place}"):
                columns[place] = replace(column, other="nothing")
            elif column.name == "Unnamed: 0":
                columns[place] = replace(column, index=True)
        for remark in remarks:
            options.note_once(file.path, remark)
        super().__init__(file, stamp, int(self._records.rows[-1]), columns, options.nodata)

    def _sample(self, stream: FileIO) -> list[Any]:
        """Return each column's cells at both ends of the file, as text unless they are plain."""
        offsets, last = self._records.offsets, len(self._records.offsets) - 1
        head = min(int(np.searchsorted(offsets, offsets[0] + _SAMPLED)), last)
        tail = max(int(np.searchsorted(offsets, offsets[-1] - _SAMPLED, "right")) - 1, head)
        ends = [range(head), range(tail, last)]
        data = b"".join(self._text(stream, steps) for steps in ends)
        every = range(self._dialect.width)
        try:
            found = list(self._parsed(data, every, None).columns)
        except pa.ArrowInvalid:
            for steps in filter(None, ends):
                self._as_text(self._text(stream, steps), steps, [0])
            raise
        doubted = [pa.int64()] if b"0x" in data or b"0X" in data else []  # Arrow reads hexadecimal.
        unsure = [i for i in every if found[i].type in doubted or not _is_plain(found[i])]
        texts = self._parsed(data, unsure, [pa.binary()] * len(unsure)).columns if unsure else []
        for place, cells in zip(unsure, texts, strict=True):
            found[place] = cells
        return found

    def _columns(self, names: list[str], sample: list[Any], remarks: list[str]) -> list[Column]:
        columns: dict[str, Column] = {}
        texts = {}
        for name, cells in zip(names, sample, strict=True):
            if cells.type == pa.binary():
                cells = numerals.trimmed(_decoded(cells))
            if cells.null_count == len(cells):
                columns[name] = Column(name)
            elif cells.type != pa.string():
                columns[name] = Column(name, dtypes.FLOAT64, whole=cells.type != pa.float64())
                self._truths |= {name} if cells.type == pa.bool_() else set()
            elif not (marks := [x for x in ".," if numerals.misfit(cells, x) is None]):
                example = cells[max(numerals.misfit(cells, x) or 0 for x in ".,")].as_py()
                columns[name] = Column(name, other=f"text such as {example[:20]!r}")
            else:
                texts[name] = cells
                self._marks |= {name: marks[0]} if len(marks) == 1 else {}
        shown = set(self._marks.values()) | {"." for x in sample if x.type == pa.float64()}
        if "," in shown and self._dialect.delimiter == ",":  # Its "1,2" may be no number at all.
            shown.add(".")
        if len(shown) == 1:
            self._mark = min(shown)
        for name, cells in texts.items():
            columns[name] = self._numeric(name, cells, shown, remarks)
        return [columns[name] for name in names]

    def _numeric(self, name: str, cells: Any, shown: set[str], remarks: list[str]) -> Column:
        """Describe a column of numbers that are not plain. `shown` has the file's decimal marks."""
        if name not in self._marks and (cell := numerals.first_with(cells, ".,")):
            if len(shown) == 1:
                self._marks[name] = min(shown)
            elif shown or self._mark is None or ("," in cell and self._dialect.delimiter != ","):
                return Column(name, dtypes.FLOAT64, doubt=numerals.doubt(cell))
            elif "," in cell:
                remarks.append("has commas in numbers, which are taken to separate thousands")
        cells = numerals.plain(cells, self._marks.get(name, "."))
        whole = numerals.first_with(cells, "^-0-9") is None
        if whole and not _is_plain(cells.cast(pa.float64())):
            for dtype in _INT64, _UINT64:
                try:
                    cells.cast(dtype.name)
                except pa.ArrowInvalid:
                    continue
                return Column(name, dtype, whole=True, wide=True)
            return Column(name, other="integers of more than 64 bits")
        return Column(name, dtypes.FLOAT64, whole=whole)

    def parts(self, limit: int) -> Iterator[Part]:
        offsets, rows, _ = self._records
        most = max(1, limit // (8 * self.shape[1]))
        start = weighed = 0
        while start < len(offsets) - 1:
            ends = [
                np.searchsorted(offsets, offsets[start] + min(limit, _BLOCK), "right"),
                np.searchsorted(rows, rows[start] + most, "right"),
            ]
            stop = max(int(min(ends)) - 1, start + 1)
            yield Part(int(offsets[stop]) - weighed, partial(self._read, range(start, stop)))
            start, weighed = stop, int(offsets[stop])

    def _read(self, steps: range) -> Iterator[Slab]:
        row, stop = self._records.rows[[steps.start, steps.stop]].tolist()
        if row == stop:
            return
        with reopened(self.path, self.stamp) as stream:
            data = self._text(stream, steps)
            places = [self.places[column.name] for column in self.columns]
            batch, sure = self._directly(data, places)
            if sure and len(batch) != stop - row:
                raise FormatError(_UNEVEN)
            if len(sure) == self.shape[1]:
                values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
                if _are_small(values.ravel("K")):
                    yield self._whole(values, row)
                    return
            arrays = {
                i: x for i, x in zip(sure, sure and batch.columns, strict=True) if _is_plain(x)
            }
            if unsure := [i for i in range(len(places)) if i not in arrays]:
                texts = self._as_text(data, steps, [places[i] for i in unsure])
                if len(texts[0]) != stop - row:
                    raise FormatError(_UNEVEN)
                for i, cells in zip(unsure, texts, strict=True):
                    arrays[i] = self._numbers(self.columns[i], cells, row)
            yield from self.slabs([arrays[i] for i in range(len(places))], row)

    def _whole(self, values: Array, row: int) -> Slab:
        """Return the slab of all columns, in which NaN stands for null."""
        if self.nodata is None:
            return Slab(values, self.dtype, self.shape, (row, 0), math.nan)
        return Slab(values, self.dtype, self.shape, (row, 0), self.nodata, None, np.isnan(values))

    def _directly(self, data: bytes, places: list[int]) -> tuple[Any, list[int]]:
        """Return as float64 the columns that Arrow can read by itself, and which they are."""
        names = [column.name for column in self.columns]
        sure = [i for i, x in enumerate(names) if self._marks.get(x, self._mark) == self._mark]
        if self.dtype is not dtypes.FLOAT64 or not sure:
            return None, []
        kinds = [_BOOL if names[i] in self._truths else _FLOAT for i in sure]
        try:
            batch = self._parsed(data, [places[i] for i in sure], kinds)
        except pa.ArrowInvalid:
            return None, []
        if self._truths:
            batch = batch.cast(pa.schema((name, _FLOAT) for name in batch.schema.names))
        return batch, sure

    def _numbers(self, column: Column, cells: Any, row: int) -> Any:
        """Read the cells of `column`, from `row` on, however their numbers are written."""
        cells = numerals.trimmed(_decoded(cells))
        known = self._marks.get(column.name, self._mark)
        misfits = {mark: numerals.misfit(cells, mark) for mark in known or ".,"}
        marks = [mark for mark, place in misfits.items() if place is None]
        if not marks:
            place = max(place or 0 for place in misfits.values())
            raise FormatError(
                f"its column {column.name!r} has {cells[place].as_py()[:40]!r} in row "
                f"{row + place + 1:,}, unlike the numbers around it; mend that, or exclude it"
            )
        if len(marks) > 1 and (cell := numerals.first_with(cells, ".,")):
            raise FormatError(f"in its column {column.name!r}, {numerals.doubt(cell)}")
        cells = numerals.plain(cells, marks[0])
        try:
            array = cells.cast(self.dtype.name)
        except pa.ArrowInvalid:
            raise FormatError(
                f"its column {column.name!r} has a number after row {row:,} that {self.dtype} "
                "cannot hold, as other columns need; select it alone, or exclude it"
            ) from None
        if self.dtype.kind == "f" and not _is_plain(array):
            for cell in cells.filter(pc.match_substring_regex(cells, r"^-?\d{16,}$")).to_pylist():
                if float(cell) != int(cell):
                    raise self.too_long(column, cell)
        return array

    def _text(self, stream: FileIO, steps: range) -> bytes:
        """Return the rows between two of the records' offsets, as UTF-8 if they are text at all."""
        start, stop = self._records.offsets[[steps.start, steps.stop]].tolist()
        stream.seek(start)
        data, encoding = stream.read(stop - start), self._dialect.encoding
        return data if encoding == "utf-8" else data.decode(encoding, "replace").encode()

    def _as_text(self, data: bytes, steps: range, places: Sequence[int]) -> list[Any]:
        """Return cells as they stand, unless some row has too many or too few."""
        ragged = []

        def refuse(row: Any) -> str:
            ragged.append(row)
            return "error"

        try:
            # Arrow hands the row over as text, which it must then be.
            text = data.decode(errors="replace").encode()
            return list(self._parsed(text, places, [pa.binary()] * len(places), refuse).columns)
        except pa.ArrowInvalid:
            if not ragged:
                raise
        expected, actual, number, line = ragged[0]
        row = self._records.rows[steps.start] + number
        fields = f"{counted(actual, 'field')}, not {expected}"
        if row == self._records.rows[-1] and actual < expected:
            raise cut_short(f"its last row has {fields}")
        cause = "" if self._records.quoted else ", perhaps because of a stray quote"
        raise FormatError(f"its row {row:,} ({line[:40]!r}) has {fields}{cause}; mend that row")

    def _parsed(
        self, data: bytes, places: Sequence[int], kinds: Sequence[Any] | None, refuse: Any = None
    ) -> Any:
        names, wanted = list(map(str, range(self._dialect.width))), list(map(str, places))
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self._dialect.delimiter,
                quote_char=self._records.quoted and '"',
                newlines_in_values=not data.endswith(b"\n"),
                ignore_empty_lines=self._dialect.width > 1,
                invalid_row_handler=refuse,
            ),
            csv.ConvertOptions(
                column_types=kinds and dict(zip(wanted, kinds, strict=True)),
                include_columns=wanted,
                null_values=numerals.MISSING,
                true_values=numerals.TRUE,
                false_values=numerals.FALSE,
                decimal_point=self._mark or _NO_MARK,
                check_utf8=False,
            ),
        )
        return table.combine_chunks().to_batches()[0]


def _decoded(cells: Any) -> Any:
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([cell.decode("latin-1") for cell in cells.to_pylist()], pa.string())


def _is_plain(array: Any) -> bool:
    """Whether Arrow has read truths, or numbers that are too small to have lost a digit."""
    if array.type in (pa.null(), pa.bool_()):
        return True
    if array.type not in (pa.int64(), pa.float64()):
        return False
    return _are_small(array.to_numpy(zero_copy_only=False))


def _are_small(values: Array) -> bool:
    return not (np.fmin.reduce(values) <= -EXACT or np.fmax.reduce(values) >= EXACT)
