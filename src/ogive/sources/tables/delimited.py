"""CSV and TSV files, plain or compressed, parsed a block of rows at a time.

Column types are inferred from the rows at both ends of the file. Arrow's reader then parses each
block directly. A block that it rejects is split into text cells, which is slower but handles other
notations and gives exact errors.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.core import dtypes
from ogive.core.companions import NO_COMPANIONS
from ogive.core.dtypes import Array
from ogive.core.messages import alternatives, argument
from ogive.sources.faults import FormatError, changed, counted, damaged, reading
from ogive.sources.filesystem import Stamp, Stream, stamp_of
from ogive.sources.formats import COMPRESSED_CSV, Entry, File
from ogive.sources.options import Options
from ogive.sources.ranges import extents_of
from ogive.sources.raw import reopened
from ogive.sources.sample import Part, Slab
from ogive.sources.tables import direct, numerals
from ogive.sources.tables.cells import Cells, RaggedError, split
from ogive.sources.tables.compressed import Compressed, codec_of
from ogive.sources.tables.conversion import Converter
from ogive.sources.tables.dialect import Dialect, sniff
from ogive.sources.tables.inference import Notation, infer
from ogive.sources.tables.records import index_rows
from ogive.sources.tables.rows import fields
from ogive.sources.tables.table import Column, Table, unique

_SAMPLED = 1 << 17
"""How many bytes at each end of a file are used to infer the column types."""
_BLOCK = 1 << 21


def entries(file: File, options: Options) -> list[Entry]:
    with options.fs.open(file.path) as stream:
        stamp = stamp_of(options.fs, file.path, stream)
        # A browser may unpack a download and keep its name, so the content decides.
        if file.format is COMPRESSED_CSV and (codec := codec_of(stream.read(8))):
            packed = Compressed(options.fs, file.path, stamp, codec)
            return [Delimited(file, stamp, packed.open(), options, packed)]
        stream.seek(0)
        return [Delimited(file, stamp, stream, options, None)]


class _Block(NamedTuple):
    """Some rows. They are split into cells only if Arrow's reader rejects them."""

    rows: range
    data: bytes
    cells: Callable[[], Cells]

    def numbers(self, converter: Converter) -> tuple[Array, Array | None]:
        values = converter.directly(self.data)
        if values is not None and len(values) == len(self.rows):
            return values, None
        return converter.from_cells(self.cells(), self.rows.start)

    def text(self, dialect: Dialect, place: int) -> Any:
        array = direct.text(self.data, dialect, place)
        if array is not None and len(array) == len(self.rows):
            return array
        array = self.cells().columns(np.array([place])).stripped(dialect).decoded().array
        quote = dialect.quote
        return pc.replace_substring(array, 2 * quote, quote) if quote else array


class Delimited(Table):
    whole_rows = True
    _options = Options()
    _assumed = False
    _packed: Compressed | None = None

    def __init__(
        self, file: File, stamp: Stamp, stream: Stream, options: Options, packed: Compressed | None
    ) -> None:
        self._packed, self.sequential = packed, packed is not None
        self._options, self.guesses = options, {}
        given, remark = options.csv, self.guesses.setdefault
        dialect, header = sniff(stream, given, remark)
        on_quotes = remark if given.quote is None else None
        opener = packed.open if packed else partial(options.fs.open, file.path)
        self._records = index_rows(opener, self.sequential, dialect, on_quotes)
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
        if packed:  # The work of parsing goes by the length of the text.
            self.nbytes = packed.size()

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
        converter = self._converter(self) if self.columns else None
        most = max(1, limit // (8 * max(1, len(self.wanted))))
        start = weighed = 0
        while start < len(offsets) - 1:
            ends = [
                np.searchsorted(offsets, offsets[start] + min(limit, _BLOCK), "right"),
                np.searchsorted(rows, rows[start] + most, "right"),
            ]
            stop = max(int(min(ends)) - 1, start + 1)
            done = self.nbytes if stop == len(offsets) - 1 else int(offsets[stop])
            text = int(offsets[start]), int(offsets[stop])
            extents = () if self._packed else extents_of(self.fs, self.path, text)
            yield Part(done - weighed, partial(self._read, range(start, stop), converter), extents)
            start, weighed = stop, done

    def sampled_text(self, name: str) -> Any:
        with self._reopened() as stream:
            return self._sample(stream).columns(np.array([self.places[name]])).array

    @contextmanager
    def _reopened(self) -> Iterator[Stream]:
        if self._packed is None:
            with reopened(self.fs, self.path, self.stamp) as stream:
                yield stream
        else:
            with reading(self.path):
                yield self._packed.open()

    def _converter(self, table: Table) -> Converter:
        notation = Notation(self._mark, self._assumed, self._marks, self._truths)
        remark = self._note if self._options.csv.decimal is None else None
        return Converter(table, self._dialect, notation, remark)

    def _read(self, steps: range, converter: Converter | None) -> Iterator[Slab]:
        rows = range(*self._records.rows[[steps.start, steps.stop]].tolist())
        if not rows:
            return
        with self._reopened() as stream:
            data, companions = self._text(stream, steps), NO_COMPANIONS
            block = _Block(rows, data, cache(partial(self._cells, data, steps)))
            if self.extras:
                arrays = [self._extra(column, block) for column in self.extras.columns]
                companions = self.extras.converter(self.path)(arrays)
            found = None if converter is None else block.numbers(converter)
            del block
        if found is None:
            yield Slab.of_labels(companions.labels)
            return
        (values, nulls), nodata = found, self.nodata
        if nulls is None and nodata is None:  # NaN stands for null, so no mask is needed.
            nodata = math.nan
        elif nulls is None:
            nulls = np.isnan(values)
        origin = rows.start, self.wanted.start
        yield Slab(values, self.dtype, self.shape, origin, nodata, None, nulls, companions)

    def _extra(self, column: Column, block: _Block) -> Any:
        """Return a column as an Arrow array of text, booleans, integers or floats."""
        if column.dtype is None:
            return block.text(self._dialect, self.places[column.name])
        alone = self.with_columns([column], column.dtype if column.wide else dtypes.FLOAT64)
        values, nulls = block.numbers(self._converter(alone.cropped(slice(0, 1))))
        array = pa.array(values[:, 0], mask=(np.isnan(values) if nulls is None else nulls)[:, 0])
        with suppress(pa.ArrowInvalid):  # Where integers have gaps, pandas writes 1.0.
            return array.cast("bool" if column.name in self._truths else "int64")
        return array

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
