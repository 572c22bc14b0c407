"""Parquet files, read a few row groups and columns at a time."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ogive.core.axes import Axes
from ogive.core.companions import NO_COMPANIONS, Companions
from ogive.core.dtypes import Array
from ogive.core.errors import OgiveError
from ogive.sources.faults import damaged, not_a, truncated, unsupported
from ogive.sources.filesystem import FileSystem, Stamp, Stream, stamp_of
from ogive.sources.formats import Entry, File
from ogive.sources.options import Options
from ogive.sources.ranges import Extent, expect, extents_of, is_remote
from ogive.sources.raw import reopened
from ogive.sources.sample import Part, Slab
from ogive.sources.tables.parquet_columns import ParquetLeaf, described, leaves_of
from ogive.sources.tables.table import Column, Columnar

_MAGIC = b"PAR1"
_BUFFER, _MEDIA_BUFFER = 1 << 16, 1 << 20
_WHOLE_CHUNK = 1 << 24
"""The images or audio of a remote row group are read at once if they have at most this size."""
_SHORT = 1 << 13
"""Row groups of fewer rows are read several at a time."""
_MOST_COLUMNS = 1 << 9
"""Arrow holds some kilobytes for each column that it is reading, however short."""
_BESIDE_EXTRAS = 16
"""Each run of columns decodes the extras again, so it has at least this many channels."""
_ENCRYPTED = "encrypted columns", "write a plain copy with pyarrow"
_REWRITE = "upgrade pyarrow, or write the file again with its writer's default settings"
_UNSUPPORTED = {
    "crypt": _ENCRYPTED,
    "lzo": ("LZO compression", "write it again with Snappy or zstd"),
    "support for codec": ("its compression with this build of pyarrow", "use pyarrow's wheel"),
    "expected all lists to be of size": (
        "null lists of a fixed size with this version of pyarrow",
        "upgrade pyarrow, or write them as ordinary lists",
    ),
}
"""Phrases in pyarrow's errors that mean an unsupported feature, each with its name and remedy."""


def checked_stamp(fs: FileSystem, path: str) -> Stamp:
    """Return a file's stamp, after checking that it begins and ends as Parquet does."""
    with fs.open(path) as stream:
        stamp = size, _ = stamp_of(fs, path, stream)
        head = stream.read(64)
        if head.startswith(b"PARE"):
            raise unsupported(*_ENCRYPTED)
        if not head.startswith(_MAGIC):
            raise not_a("a Parquet file", head)
        stream.seek(size - len(_MAGIC))
        if size == len(_MAGIC) or stream.read() != _MAGIC:
            raise truncated("its footer is missing")
    return stamp


def arrow_file(fs: FileSystem, path: str, stream: Stream | None = None) -> Any:
    """Open a file for Arrow, which reads a local one without Python's lock.

    Any other is read through `stream`, if it is open already.
    """
    if (local := fs.local_path(path)) is None:
        return pa.PythonFile(stream or fs.open(path), "r")
    return pa.OSFile(os.fsencode(local))  # Arrow would take some plain strings for URLs.


def entries(file: File, options: Options) -> list[Entry]:
    stamp = checked_stamp(options.fs, file.path)
    with opened(options.fs, file.path, stamp) as reader:
        return [Parquet(file, stamp, reader, options)]


class Parquet(Columnar):
    _chunks: Array | None = None
    """For a remote file, the range of each column chunk, by its row group and its leaf."""

    def __init__(self, file: File, stamp: Stamp, reader: Any, options: Options) -> None:
        schema, footer = reader.schema_arrow, reader.metadata
        groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
        self._starts = [0, *accumulate(group.num_rows for group in groups)]
        self._leaves = [0, *accumulate(map(leaves_of, schema.types))]
        if is_remote(options.fs, file.path):
            self._chunks = np.array([_chunk_ranges(group) for group in groups], np.int64)
        columns = described(schema, (ParquetLeaf(reader, groups, x) for x in self._leaves))
        super().__init__(file, stamp, self._starts[-1], columns, options)

    def parts(self, limit: int) -> Iterator[Part]:
        """Divide the file by row groups and columns, so that threads can share a single group."""
        if not self.columns:
            yield from self._by_groups(partial(self._read_labels, limit=limit), [])
            return
        done = weighed = 0
        # Opening a reader takes longer with every column of the file.
        at_once = max(1 + min(self._leaves[-1] // 100, 15), len(self.columns) // _MOST_COLUMNS // 4)
        for groups in self._runs_of_groups():
            rows = self._starts[groups.stop] - self._starts[groups.start]
            room = limit // (rows * self.dtype.itemsize)
            runs = self._runs_of_columns(max(room, _BESIDE_EXTRAS) if self.extras else room)
            while some := list(islice(runs, at_once)):
                done += rows * (self.edges[some[-1].stop] - self.edges[some[0].start])
                share = self.nbytes * done // (self.rows * self.shape[1]) - weighed
                weighed += share
                extents = self._extents(groups, some)
                yield Part(share, partial(self._read, groups, some, limit), extents)

    def parts_across(self, limit: int, axes: Axes) -> Iterable[Part] | None:
        """Divide the file by row groups alone."""
        if axes.kept(self.shape, self.name)[0]:
            return None
        runs = [range(len(self.columns))]
        return self._by_groups(partial(self._read, runs=runs, limit=limit), runs)

    def batches_of(self, name: str, group: int, rows: int) -> Generator[Any, None, None]:
        place, left = self.places[name], self._starts[group + 1] - self._starts[group]
        leaves = range(self._leaves[place], self._leaves[place + 1])
        buffer = 0 if self.column_extents(name, group) else _MEDIA_BUFFER
        with opened(self.fs, self.path, self.stamp, buffer, limit=2 * _MEDIA_BUFFER) as reader:
            for batch in reader.iter_batches(rows, [group], leaves, use_threads=False):
                left -= len(batch)
                yield batch.column(0)
            if left:
                raise damaged("its rows are not as many as its footer says")

    def column_extents(self, name: str, group: int) -> tuple[Extent, ...]:
        if self._chunks is None:
            return ()
        place = self.places[name]
        ranges = self._chunks[group, self._leaves[place] : self._leaves[place + 1]]
        if np.diff(ranges).sum() > _WHOLE_CHUNK:
            return ()
        return extents_of(self.fs, self.path, *map(tuple, ranges.tolist()))

    def _by_groups(
        self, read: Callable[[range], Iterator[Slab]], runs: list[range]
    ) -> Iterator[Part]:
        for groups in self._runs_of_groups():
            ends = self._starts[groups.start], self._starts[groups.stop]
            start, stop = (self.nbytes * row // self.rows for row in ends)
            yield Part(stop - start, partial(read, groups), self._extents(groups, runs))

    def _extents(self, groups: range, runs: list[range]) -> tuple[Extent, ...]:
        if self._chunks is None:
            return ()
        runs = self._wanted_runs(runs) if self.columns else []
        columns = [column for run in runs for column in self.columns[run.start : run.stop]]
        leaves = self._leaves_of([*columns, *(self.extras.columns if self.extras else ())])
        ranges = self._chunks[groups.start : groups.stop, leaves].reshape(-1, 2)
        return (Extent(self.fs, self.path, list(map(tuple, ranges.tolist()))),)

    def _wanted_runs(self, runs: list[range]) -> list[range]:
        """Return those runs of columns that have some channel of this crop."""
        first, last = self.place_of(self.wanted[0]), self.place_of(self.wanted[-1])
        return [run for run in runs if run.start <= last and first < run.stop]

    def _runs_of_groups(self) -> Iterator[range]:
        """Yield runs of row groups, joining short ones so that each run is worth a read."""
        first = 0
        for stop, row in enumerate(self._starts):
            rows = row - self._starts[first]
            if rows >= _SHORT or (rows and stop == len(self._starts) - 1):
                yield range(first, stop)
                first = stop

    def _runs_of_columns(self, room: int) -> Iterator[range]:
        """Yield runs of columns that have at most `room` channels together, or else one column."""
        first = 0
        while first < len(self.columns):
            stop = max(
                first + 1, min(self.place_of(self.edges[first] + room), first + _MOST_COLUMNS)
            )
            yield range(first, stop)
            first = stop

    def _read(self, groups: range, runs: list[range], limit: int) -> Iterator[Slab]:
        start, stop = self._starts[groups.start], self._starts[groups.stop]
        if not (runs := self._wanted_runs(runs)):
            return
        widest = max(self.edges[run.stop] - self.edges[run.start] for run in runs)
        short = (stop - start) * widest * self.dtype.itemsize <= 2 * limit
        with self._reader(
            0 if short else self._buffer(max(map(len, runs)), limit), limit
        ) as reader:
            for run in runs:
                each = (self.edges[run.stop] - self.edges[run.start]) * self.dtype.itemsize
                for row, arrays, companions in self._batches(reader, groups, run, limit // each):
                    yield from self.slabs(arrays, row, run.start, companions)

    def _read_labels(self, groups: range, limit: int) -> Iterator[Slab]:
        with self._reader(self._buffer(0, limit), limit) as reader:
            for _, _, companions in self._batches(reader, groups, range(0), limit // 8):
                yield Slab.of_labels(companions.labels)

    def _buffer(self, columns: int, limit: int) -> int:
        """Return the size of each column's buffer. Filling one from a remote file is a request."""
        columns += len(self.extras.columns) if self.extras else 0
        return (
            _BUFFER if self._chunks is None or columns < 2 else max(_BUFFER, 4 * limit // columns)
        )

    def _reader(self, buffer: int, limit: int) -> AbstractContextManager[Any]:
        """Text among the extras keeps the dictionary with which the file has encoded it."""
        extras = [self.described(x.name) for x in self.extras.columns] if self.extras else []
        texts = self._leaves_of([column for column in extras if column.non_numeric == "text"])
        return opened(self.fs, self.path, self.stamp, buffer, texts, limit)

    def _leaves_of(self, columns: Sequence[Column]) -> list[int]:
        return [self._leaves[self.places[column.name]] for column in columns]

    def _batches(
        self, reader: Any, groups: range, run: range, rows: int
    ) -> Iterator[tuple[int, list[Any], Companions]]:
        """Yield the first row of each batch, its arrays for a run of columns, and its extras."""
        row, stop = self._starts[groups.start], self._starts[groups.stop]
        extras = self.extras.columns if self.extras else ()
        convert = self.extras.converter(self.path) if self.extras else lambda _: NO_COMPANIONS
        leaves = self._leaves_of([*self.columns[run.start : run.stop], *extras])
        for batch in reader.iter_batches(max(1, rows), groups, leaves, use_threads=False):
            if len(batch) and (row := row + len(batch)) <= stop:
                arrays = batch.columns
                yield row - len(batch), arrays[: len(run)], convert(arrays[len(run) :])
        if row != stop:
            raise damaged("its rows are not as many as its footer says")


def _chunk_ranges(group: Any) -> list[tuple[int, int]]:
    """Return where in the file each column chunk of a row group lies."""
    ranges = []
    for chunk in map(group.column, range(group.num_columns)):
        start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
        ranges.append((start, start + chunk.total_compressed_size))
    return ranges


@contextmanager
def opened(
    fs: FileSystem,
    path: str,
    stamp: Stamp,
    buffer: int = _BUFFER,
    dictionaries: Sequence[int] = (),
    limit: int = _BUFFER,
) -> Iterator[Any]:
    """Open a reader that takes columns by number, since names may repeat or contain dots.

    With a `buffer` of 0 it reads each column chunk whole, which is faster but takes more memory.
    """
    with (
        reopened(fs, path, stamp) as file,
        arrow_file(fs, path, file) as stream,
        explained("a page"),
    ):
        expect(file, (), limit)  # This only bounds how far it reads ahead.
        reader = pq.ParquetReader()
        reader.open(
            stream,
            metadata=_footer(fs, path, stamp),
            read_dictionary=dictionaries or None,
            buffer_size=buffer,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        yield reader


@lru_cache(maxsize=8)
def _footer(fs: FileSystem, path: str, stamp: Stamp) -> Any:
    with fs.open(path) as file, arrow_file(fs, path, file) as stream, explained("its footer"):
        # Arrow's default limits would refuse a valid footer of over a million columns or 100 MB.
        limit = min(max(stamp[0], 1 << 20), (1 << 31) - 1)
        reader = pq.ParquetReader()
        reader.open(stream, thrift_string_size_limit=limit, thrift_container_size_limit=limit)
        return reader.metadata


@contextmanager
def explained(part: str) -> Iterator[None]:
    """Translate pyarrow's errors about `part` of a file into a `FormatError`."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError | OgiveError) or getattr(error, "errno", None):
            raise
        message = str(error).lower()
        for words, (what, remedy) in _UNSUPPORTED.items():
            if words in message:
                raise unsupported(what, remedy) from error
        if isinstance(error, NotImplementedError):
            raise unsupported(f"a feature of {part}", _REWRITE) from error
        fault = "fails its checksum" if "checksum" in message else "cannot be decoded"
        raise damaged(f"{part} {fault}") from error
