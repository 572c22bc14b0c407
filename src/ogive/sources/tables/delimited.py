"""CSV and TSV files, parsed a block of rows at a time.

Column types are inferred from the rows at both ends of the file. Arrow's reader then parses each
block directly. A block that it rejects is split into text cells, which is slower but handles other
notations and gives exact errors.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ogive.core.messages import alternatives, argument
from ogive.sources.faults import FormatError, changed, counted, damaged
from ogive.sources.filesystem import Stream, stamp_of
from ogive.sources.formats import Entry, File
from ogive.sources.options import Options
from ogive.sources.raw import reopened
from ogive.sources.sample import Part, Slab
from ogive.sources.tables import numerals
from ogive.sources.tables.cells import Cells, RaggedError, split
from ogive.sources.tables.conversion import Converter
from ogive.sources.tables.dialect import sniff
from ogive.sources.tables.inference import Notation, infer
from ogive.sources.tables.records import index_rows
from ogive.sources.tables.rows import fields
from ogive.sources.tables.table import Column, Table, unique

_SAMPLED = 1 << 17
"""How many bytes at each end of a file are used to infer the column types."""
_BLOCK = 1 << 21


def entries(file: File, options: Options) -> list[Entry]:
    with options.fs.open(file.path) as stream:
        return [Delimited(file, stream, options)]


class Delimited(Table):
    whole_rows = True
    _options = Options()
    _assumed = False

    def __init__(self, file: File, stream: Stream, options: Options) -> None:
        stamp = size, _ = stamp_of(options.fs, file.path, stream)
        self._options, self.guesses = options, {}
        given, remark = options.csv, self.guesses.setdefault
        dialect, header = sniff(stream, given, remark)
        on_quotes = remark if given.quote is None else None
        self._records = index_rows(partial(options.fs.open, file.path), size, dialect, on_quotes)
        self._dialect = dialect if self._records.quoted else replace(dialect, quote="")
        if not self._records.rows[-1]:
            raise FormatError("it has no rows below its first")
        unnamed = "Unnamed: " * any(header)  # As in pandas.
        if not all(header):
            header = [name or f"{unnamed}{place}" for place, name in enumerate(header)]
        names = unique(header)
        columns, notation = infer(names, self._sample(stream), self._dialect, given.decimal, remark)
        self._mark, self._assumed, self._marks, self._truths = notation
        for place, column in enumerate(columns):
            if column.dtype is None and column == Column(f"Unnamed: {place}"):
                columns[place] = replace(column, non_numeric="nothing")
            elif column.name == "Unnamed: 0":
                columns[place] = replace(column, index=True)
        super().__init__(file, stamp, int(self._records.rows[-1]), columns, options)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self._records.quoted:  # The dialect in a pickle of the first release has no `quote`.
            self._dialect = replace(self._dialect, quote="")

    def _sample(self, stream: Stream) -> Cells:
        """Return the cells at both ends of the file."""
        offsets, last = self._records.offsets, len(self._records.offsets) - 1
        head = min(int(np.searchsorted(offsets, offsets[0] + _SAMPLED)), last)
        tail = max(int(np.searchsorted(offsets, offsets[-1] - _SAMPLED, "right")) - 1, head)
        ends = [range(head), range(tail, last)] if tail > head else [range(last)]
        array = pa.concat_arrays(
            [self._cells(self._text(stream, steps), steps).array for steps in ends]
        )
        return Cells(array, self._dialect.width).stripped(self._dialect).decoded()

    def remedy_for_text(self) -> str:
        lone = self._dialect.width == 1 and self._options.csv.delimiter is None
        flag = alternatives("the delimiter", "--delimiter")
        return "; if a character separates its fields, give it as " + flag if lone else ""

    def parts(self, limit: int) -> Iterator[Part]:
        offsets, rows, _ = self._records
        notation = Notation(self._mark, self._assumed, self._marks, self._truths)
        remark = self._note if self._options.csv.decimal is None else None
        converter = Converter(self, self._dialect, notation, remark)
        most = max(1, limit // (8 * len(self.wanted)))
        start = weighed = 0
        while start < len(offsets) - 1:
            ends = [
                np.searchsorted(offsets, offsets[start] + min(limit, _BLOCK), "right"),
                np.searchsorted(rows, rows[start] + most, "right"),
            ]
            stop = max(int(min(ends)) - 1, start + 1)
            done = self.nbytes if stop == len(offsets) - 1 else int(offsets[stop])
            yield Part(done - weighed, partial(self._read, range(start, stop), converter))
            start, weighed = stop, done

    def _read(self, steps: range, converter: Converter) -> Iterator[Slab]:
        row, stop = self._records.rows[[steps.start, steps.stop]].tolist()
        if row == stop:
            return
        with reopened(self.fs, self.path, self.stamp) as stream:
            data = self._text(stream, steps)
            values, nulls = converter.directly(data), None
            if values is None or len(values) != stop - row:
                values, nulls = converter.from_cells(self._cells(data, steps), row)
        nodata = self.nodata
        if nulls is None and nodata is None:  # NaN stands for null, so no mask is needed.
            nodata = math.nan
        elif nulls is None:
            nulls = np.isnan(values)
        yield Slab(values, self.dtype, self.shape, (row, self.wanted.start), nodata, None, nulls)

    def _note(self, topic: str, remark: str) -> None:
        self._options.note_once(self.path, remark, topic)

    def _text(self, stream: Stream, steps: range) -> bytes:
        """Return the bytes between two of the indexed offsets, converted to UTF-8 if need be."""
        start, stop = self._records.offsets[[steps.start, steps.stop]].tolist()
        stream.seek(start)
        data, encoding = stream.read(stop - start), self._dialect.encoding
        return data if encoding == "utf-8" else data.decode(encoding, "replace").encode()

    def _cells(self, data: bytes, steps: range) -> Cells:
        first, last = self._records.rows[[steps.start, steps.stop]].tolist()
        try:
            cells = split(data, self._dialect)
        except RaggedError as error:
            raise self._ragged(first + error.row + 1, error.fields, error.line) from None
        if cells.rows != last - first:
            raise changed()
        return cells

    def _ragged(self, row: int, count: int, line: str) -> FormatError:
        """Return the error for a row of `count` fields, with the likeliest cause."""
        dialect = self._dialect
        if "\0" in line:
            return damaged(f"its row {row:,} has NUL bytes")
        if ("\r" in line or "\n" in line) and '"' not in line:
            return FormatError("its lines end in more than one way; save it again")
        has = f"has {counted(count, 'field')}, not {dialect.width}"
        fault = f"its row {row:,} ({line[:40]!r}) {has}"
        for quote in '"', "'", "":
            if (
                quote != dialect.quote
                and len(fields(line, dialect.delimiter, quote)) == dialect.width
            ):
                return FormatError(
                    f"{fault}; " + argument("quote", quote or "none") + f" gives it {dialect.width}"
                )
        if row == self._records.rows[-1] and count < dialect.width:
            return FormatError(
                f"it may be truncated (its last row {has}: {line[:40]!r}); "
                "if not, mend or delete that row"
            )
        numeric = any(map(numerals.is_number, fields(line, dialect.delimiter, dialect.quote)))
        if row == 1 and numeric and self._options.csv.header is None:
            return FormatError(
                f"{fault}; mend that row, or if a title is above it, give "
                + argument("header", "none")
            )
        return FormatError(f"{fault}; mend that row")
