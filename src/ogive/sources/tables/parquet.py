"""Parquet files, read a few row groups and columns at a time."""

import json
import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from io import FileIO
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ogive.core import dtypes
from ogive.sources.faults import FormatError, cut_short, not_a
from ogive.sources.formats import Entry, File
from ogive.sources.options import Options
from ogive.sources.raw import Stamp, reopened, stamp_of
from ogive.sources.sample import Part, Slab
from ogive.sources.tables import arrow
from ogive.sources.tables.table import EXACT, Column, Table, unique

_MAGIC = b"PAR1"
_BUFFER = 1 << 16
_LISTS_AT_ONCE = 1 << 10
_SHORT = 1 << 13
"""Row groups of fewer rows are read several at a time."""


def checked_stamp(path: str) -> Stamp:
    """Refuse a file that does not begin and end as Parquet does."""
    with FileIO(path) as stream:
        stamp = size, _ = stamp_of(stream)
        head = stream.read(64)
        if head.startswith(b"PARE"):
            raise FormatError("it is encrypted; write a plain copy with pyarrow")
        if not head.startswith(_MAGIC):
            raise not_a("a Parquet file", head)
        stream.seek(size - len(_MAGIC))
        if size == len(_MAGIC) or stream.read() != _MAGIC:
            raise cut_short("its footer is missing")
    return stamp


def entries(file: File, options: Options) -> list[Entry]:
    with _opened(file.path, stamp := checked_stamp(file.path)) as reader:
        return [Parquet(file, stamp, reader, options.nodata)]


class Parquet(Table):
    def __init__(self, file: File, stamp: Stamp, reader: Any, nodata: float | None) -> None:
        schema, footer = reader.schema_arrow, reader.metadata
        groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
        self._starts = [0, *accumulate(group.num_rows for group in groups)]
        self._leaves = [0, *accumulate(_leaves(field.type) for field in schema)]
        indices = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", ())
        columns = [
            _column(name, field.type, reader, groups, leaf)
            for name, field, leaf in zip(unique(schema.names), schema, self._leaves, strict=False)
        ]
        columns = [replace(x, index=True) if x.name in indices else x for x in columns]
        super().__init__(file, stamp, self._starts[-1], columns, nodata)

    def parts(self, limit: int) -> Iterator[Part]:
        """A long row group gives each column a part, so that threads share even a single one."""
        done = weighed = 0
        # Opening a reader takes longer with every column of the file.
        at_once = 1 + min(self._leaves[-1] // 100, 15)
        for groups in self._runs_of_groups():
            rows = self._starts[groups.stop] - self._starts[groups.start]
            runs = list(self._runs_of_columns(limit // (rows * self.dtype.itemsize)))
            for first in range(0, len(runs), at_once):
                some = runs[first : first + at_once]
                done += rows * (self.edges[some[-1].stop] - self.edges[some[0].start])
                share = self.nbytes * done // (self.rows * self.shape[1]) - weighed
                weighed += share
                yield Part(share, partial(self._read, groups, some, limit))

    def _runs_of_groups(self) -> Iterator[range]:
        first = 0
        for stop, row in enumerate(self._starts):
            rows = row - self._starts[first]
            if rows >= _SHORT or (rows and stop == len(self._starts) - 1):
                yield range(first, stop)
                first = stop

    def _runs_of_columns(self, room: int) -> Iterator[range]:
        """Yield as many columns as have `room` channels, or else one."""
        first = 0
        while first < len(self.columns):
            stop = max(first + 1, bisect_right(self.edges, self.edges[first] + room) - 1)
            yield range(first, stop)
            first = stop

    def _read(self, groups: range, runs: list[range], limit: int) -> Iterator[Slab]:
        start, stop = self._starts[groups.start], self._starts[groups.stop]
        widest = max(self.edges[run.stop] - self.edges[run.start] for run in runs)
        short = (stop - start) * widest * self.dtype.itemsize <= 2 * limit
        with _opened(self.path, self.stamp, 0 if short else _BUFFER) as reader:
            for run in runs:
                leaves = [self._leaves[self.places[self.columns[i].name]] for i in run]
                each = (self.edges[run.stop] - self.edges[run.start]) * self.dtype.itemsize
                row, rows = start, max(1, limit // each)
                for batch in reader.iter_batches(rows, groups, leaves, use_threads=False):
                    if (row := row + len(batch)) <= stop:
                        yield from self.slabs(batch.columns, row - len(batch), run.start)
                if row != stop:
                    raise FormatError("it is damaged (its rows are not as many as its footer says)")


@contextmanager
def _opened(path: str, stamp: Stamp, buffer: int = _BUFFER) -> Iterator[Any]:
    """Open a reader that takes columns by number, as names may repeat or hold dots.

    Without a `buffer` it takes a row group's column whole, which is faster.
    """
    with reopened(path, stamp), pa.OSFile(os.fsencode(path)) as stream:
        reader = pq.ParquetReader()
        reader.open(
            stream,
            metadata=_footer(path, stamp),
            buffer_size=buffer,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        yield reader


@lru_cache(maxsize=8)
def _footer(path: str, stamp: Stamp) -> Any:
    with pa.OSFile(os.fsencode(path)) as stream:
        return pq.read_metadata(stream)


def _leaves(kind: Any) -> int:
    """Return how many of Parquet's own columns store a field."""
    kind = arrow.stored(kind)
    return sum(_leaves(kind.field(i).type) for i in range(kind.num_fields)) or 1


def _column(name: str, kind: Any, reader: Any, groups: Sequence[Any], leaf: int) -> Column:
    depth, kind = 0, arrow.stored(kind)
    while arrow.is_list(kind):
        depth, kind = depth + 1, arrow.stored(kind.value_type)
    if pa.types.is_null(kind):
        return Column(name)
    if pa.types.is_decimal(kind):
        dtype = dtypes.FLOAT64 if kind.scale else dtypes.named("int64")
    elif kind.id in arrow.DTYPES:
        dtype = arrow.DTYPES[kind.id]
    else:
        texts = pa.string(), pa.large_string(), pa.string_view()
        what = "text" if kind in texts else "records" if kind.num_fields else str(kind)
        return Column(name, other="dates or times" if pa.types.is_temporal(kind) else what)
    shape = _shape(reader, groups, leaf, depth) if depth else ()
    if shape is None:
        return Column(name, other="lists of unequal lengths")
    if 0 in shape:
        return Column(name)
    whole = dtype.kind != "f"
    wide = whole and dtype.itemsize == 8 and any(_wide(group.column(leaf)) for group in groups)
    return Column(name, dtype, shape, whole=whole, wide=wide)


def _wide(chunk: Any) -> bool:
    known = chunk.statistics
    return known is not None and known.has_min_max and max(-known.min, known.max) > EXACT


def _shape(reader: Any, groups: Sequence[Any], leaf: int, depth: int) -> tuple[int, ...] | None:
    """Return the shape of a column's lists, with zeros if none has a value, or None if they differ.

    The first rows settle it where the footer's count of values agrees with them.
    """
    rows = sum(group.num_rows for group in groups)
    values = sum(group.column(leaf).num_values for group in groups)
    seen: list[set[int]] = [set() for _ in range(depth)]
    at_once = max(1, min(_LISTS_AT_ONCE, rows * _BUFFER // max(values, 1)))
    for batch in reader.iter_batches(at_once, range(len(groups)), [leaf], use_threads=False):
        array, each = batch.column(0), 1
        for lengths in seen:
            array = arrow.plain(array)
            lengths |= arrow.lengths(array)
            array, each = array.flatten(), each * max(lengths, default=0)
        if any(len(lengths) > 1 for lengths in seen):
            return None
        if rows * each == values:
            break
    return tuple(max(lengths, default=0) for lengths in seen)
