"""Images and recordings that are stored in a column of Parquet or Arrow files.

The column is presented as a `FileSystem` with a file for each row, such as `train.parquet:17`. The
readers of images and audio then read it as they would a folder, and one bad row can be skipped.
"""

import errno
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from io import BytesIO
from itertools import groupby
from operator import attrgetter
from typing import Any

import pyarrow as pa

from ogive.core.errors import ArgumentError, BadFileError, MissingFileError
from ogive.core.messages import argument
from ogive.sources.archives.visiting import visit
from ogive.sources.audio.decode import describe
from ogive.sources.audio.reader import AudioSample
from ogive.sources.catalog import Catalog
from ogive.sources.faults import FormatError, UnmeasurableError, reading, some
from ogive.sources.filesystem import FileInfo, ListEntry
from ogive.sources.formats import COLUMNAR, File
from ogive.sources.images.decode import module_for
from ogive.sources.images.reader import ImageSample
from ogive.sources.options import Options
from ogive.sources.ranges import Extent, extents_of
from ogive.sources.sample import Part, Sample
from ogive.sources.selection import choose, matching
from ogive.sources.tables import arrow
from ogive.sources.tables.batch_cache import Batch, shared_cache
from ogive.sources.tables.choice import opened_table
from ogive.sources.tables.table import ENCODED, Columnar

_NOUNS = {"image": "images", "audio": "recordings"}
_BATCH_BYTES, _BATCH_ROWS = 1 << 20, 128


class ColumnFiles:
    """The cells of one column as files. A row's path is `prefix` and then its number."""

    def __init__(self, table: Columnar, column: str, prefix: str) -> None:
        self.table, self.column, self.prefix = table, column, prefix
        self.row_bytes = max(1, table.nbytes // max(table.rows, 1))
        """The mean size of a row. Only reading a cell tells its own."""
        self._at_once = max(1, min(_BATCH_BYTES // self.row_bytes, _BATCH_ROWS))
        self._cache = shared_cache()

    def row_of(self, path: str) -> int:
        if not (path.startswith(self.prefix) and (row := path[len(self.prefix) :]).isdecimal()):
            raise FileNotFoundError(errno.ENOENT, "no such row", path)
        return int(row)

    def open(self, path: str) -> BytesIO:
        cell = self.cell(self.row_of(path))
        if isinstance(cell, FormatError):
            raise FormatError(cell.reason)
        if cell is None:
            raise FormatError(f"its cell in the column {self.column!r} is null")
        if isinstance(cell, str):
            raise FormatError(
                f"it holds no data but only the path {cell!r}, which ogive does not follow; open "
                "the folder of those files, or write the table again with their bytes"
            )
        return BytesIO(cell)

    def list(self, path: str) -> Iterable[ListEntry]:
        return ()

    def info(self, path: str) -> FileInfo:
        self.row_of(path)
        return FileInfo("file", self.row_bytes, self.table.stamp)

    def local_path(self, path: str) -> None:
        return None

    def extents_behind(self, path: str) -> tuple[Extent, ...]:
        """Return what to download before a row is read. A group's first row stands for all."""
        group = bisect_right(self.table.starts, row := self.row_of(path)) - 1
        first = row == self.table.starts[group]
        return self.table.column_extents(self.column, group) if first else ()

    def cell(self, row: int) -> bytes | str | FormatError | None:
        """Return a row's bytes, or else its path, or else why it cannot be read."""
        table = self.table
        group = bisect_right(table.starts, row) - 1
        number, place = divmod(row - table.starts[group], self._at_once)
        key = table.fs, table.path, table.stamp, self.column, group
        cell: bytes = self._cache.get(key, number, partial(self._batches, group)).data[place]
        return cell

    def _batches(self, group: int) -> Iterator[Batch]:
        """Yield the cells of a row group, in lists of one length."""
        left = self.table.starts[group + 1] - self.table.starts[group]
        cells: Any = []
        with closing(self.table.batches_of(self.column, group, self._at_once)) as arrays:
            while left:
                count = min(left, self._at_once)
                try:
                    while len(cells) < count:
                        cells += _cells_of(next(arrays))
                except BadFileError as error:
                    if not error.reason.startswith(("it is damaged", "it is valid")):
                        raise FormatError(error.reason) from error  # Another try may succeed.
                    # The rest of the group is lost, and no row should read it again to learn that.
                    cells += [FormatError(error.reason)] * (left - len(cells))
                own, cells, left = cells[:count], cells[count:], left - count
                yield Batch(
                    own, sum(len(x) for x in own if type(x) is bytes) + 64 * count, not left
                )


class _InRow(Sample):
    __slots__ = ()

    @property
    def files(self) -> Sequence[str]:
        return (place_of(self)[0].path,)


class ImageRow(_InRow, ImageSample):
    __slots__ = ()

    def parts(self, limit: int, all_bands: bool = False) -> list[Part]:
        (part,) = super().parts(limit, all_bands)
        extents = extents_of(self.options.fs, self.path)
        return [replace(part, extents=extents) if extents else part]


class AudioRow(_InRow, AudioSample):
    __slots__ = ()


def _cells_of(array: Any) -> list[bytes | str | None]:
    array = arrow.plain(array)
    if not isinstance(array, pa.StructArray):
        return list(array.to_pylist())
    fields = dict(zip(array.type.names, array.flatten(), strict=True))
    cells = fields["bytes"].to_pylist()
    if not all(cells) and "path" in fields:
        paths = fields["path"].to_pylist()
        return [
            cell or (str(path) if path else cell) for cell, path in zip(cells, paths, strict=True)
        ]
    return list(cells)


def listed(
    found: Sequence[File],
    kind: str,
    select: Sequence[str],
    exclude: Sequence[str],
    options: Options,
    on_bad: Callable[[BadFileError], None],
    partly: bool,
) -> list[Sample]:
    """Return a sample for each row. A glob that fits no column is tried on files and rows.

    If the files are only `partly` listed, a glob may match none of them.
    """
    tables = _opened(found, options, on_bad)
    encoded = list(dict.fromkeys(name for table in tables for name in _encoded_columns(table)))
    if tables and not encoded:
        raise MissingFileError(
            f"found no {kind} files, and no column of encoded {_NOUNS[kind]} in "
            f"{some([table.path for table in tables])}; change " + argument("kind")
        )
    wanted, select = _columns_among(select, encoded)
    unwanted, exclude = _columns_among(exclude, encoded)
    names = [name for name in wanted or encoded if name not in unwanted]
    if encoded and not names:
        raise ArgumentError(argument("exclude") + f" leaves no column of {_NOUNS[kind]} to read")
    if len(names) > 1 and not wanted:
        names = [_only_one_of(kind, names, tables)]

    rows: list[Sample] = []
    keys: list[str | None] = []
    for table in tables:
        if not set(names) <= set(_encoded_columns(table)):
            on_bad(_no_column(table, kind, names))
            continue
        for column in names:
            infix = f":{column}:" if len(names) > 1 else ":"
            files = ColumnFiles(table, column, table.path + infix)
            own, name = replace(options, fs=files), table.name + infix
            rows += (
                ImageRow(f"{name}{row}", f"{files.prefix}{row}", files.row_bytes, own)
                for row in range(table.rows)
            )
            keys += [table.name] * table.rows
    if rows and (select or exclude):
        rows = choose(rows, keys, select, exclude, False, on_bad, partly)
    return rows if kind == "image" else list(_recordings(rows, on_bad))


def holding(kind: str, files: Sequence[File], options: Options) -> list[File]:
    """Return the tables that have a column of `kind`.

    Of files whose names differ only in numbers or hashes, the first stands for all.
    """
    shards = defaultdict(list)
    for file in files:
        shards[re.sub(r"[\da-f]*\d[\da-f]*", "", file.name)].append(file)
    tables = _opened([own[0] for own in shards.values()], options, lambda _: None)
    found = {x.path for x in tables if any(_holds(kind, name, [x]) for name in _encoded_columns(x))}
    return [file for own in shards.values() if own[0].path in found for file in own]


def _recordings(rows: Iterable[Any], on_bad: Callable[[BadFileError], None]) -> Iterator[Any]:
    """Read the header of each row, which until now has stood as an image that was never opened."""
    for row in rows:
        try:
            with reading(row.path, "audio"):
                table, _ = place_of(row)
                sound = describe(row.options.fs.open(row.path))
            file = File(row.path, row.name, row.nbytes, COLUMNAR[0], False)
            yield AudioRow(file, (row.nbytes, table.stamp), sound, row.options)
        except BadFileError as error:
            on_bad(error)


def place_of(sample: Any) -> tuple[Columnar, int]:
    """Return the table and the row of one of the samples that `listed` gave."""
    files: ColumnFiles = sample.options.fs
    return files.table, files.row_of(sample.path)


def beside(catalog: Catalog, column: str) -> Catalog:
    """Return the samples that another column has in the same rows, under the same names."""
    rows: list[Sample] = []
    for options, own in groupby(catalog.samples, attrgetter("options")):
        files = ColumnFiles(options.fs.table, column, options.fs.prefix)
        other = replace(options, fs=files)
        rows += (ImageRow(x.name, x.path, x.nbytes, other) for x in own)
    if catalog.kind == "audio":
        rows = list(_recordings(rows, _raise))
    return replace(catalog, samples=tuple(rows), unit=False, skipped=())


def _raise(error: BadFileError) -> None:
    raise error


def _opened(
    files: Sequence[File], options: Options, on_bad: Callable[[BadFileError], None]
) -> list[Columnar]:
    tables = []
    for table in visit(options.fs, partial(opened_table, options=options), files):
        if isinstance(table, BadFileError):
            on_bad(table)
        elif isinstance(table, Columnar):
            tables.append(table)
    return tables


def _encoded_columns(table: Columnar) -> list[str]:
    return [column.name for column in table.columns if column.non_numeric in ENCODED]


def _columns_among(patterns: Sequence[str], columns: list[str]) -> tuple[list[str], list[str]]:
    """Return the columns that match, and the patterns that match none."""
    found = {pattern: matching(pattern, columns, columns) for pattern in patterns}
    places = sorted(set[int]().union(*found.values()))
    return [columns[i] for i in places], [pattern for pattern in patterns if not found[pattern]]


def _only_one_of(kind: str, names: list[str], tables: Sequence[Columnar]) -> str:
    """Return the one column that holds `kind`. Pooling, say, photos and masks must be asked for."""
    fitting = [name for name in names if _holds(kind, name, tables)] or names
    if len(fitting) > 1:
        raise ArgumentError(
            f"several columns of {tables[0].path} may hold {_NOUNS[kind]} ({some(fitting, 8)}); "
            "choose with " + argument("select", fitting[0])
        )
    return fitting[0]


def _holds(kind: str, name: str, tables: Sequence[Columnar]) -> bool:
    """Whether a column may hold `kind`, going by its first cell that has data."""
    table = next(table for table in tables if name in _encoded_columns(table))
    files = ColumnFiles(table, name, "")
    with reading(table.path, "tables"):
        cells = map(files.cell, range(min(table.rows, _BATCH_ROWS)))
        data = next((cell for cell in cells if isinstance(cell, bytes)), None)
    if data is None:
        return True
    with suppress(FormatError, BadFileError):
        if kind == "image":
            module_for(data)
        else:
            with reading(table.path, "audio"):
                describe(BytesIO(data))
        return True
    return False


def _no_column(table: Columnar, kind: str, names: Sequence[str]) -> UnmeasurableError:
    lacking = next(name for name in names if name not in _encoded_columns(table))
    return UnmeasurableError(
        table.path,
        f"it has no column {lacking!r} of encoded {_NOUNS[kind]} "
        f"(it has {some(list(table.places), 8)}); give a glob that leaves it out",
    )
