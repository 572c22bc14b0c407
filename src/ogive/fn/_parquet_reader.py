"""The `readers.parquet` source."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any, NoReturn, Unpack

import numpy as np

from ogive.core import checks, hashing, pool
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import (
    ArgumentTypeError,
    BadFileError,
    DataError,
    MissingFileError,
    missing_extra,
)
from ogive.fn._arguments import Data
from ogive.fn._packed_records import Paths, in_each, output
from ogive.fn._reader import Order, reader, reader_of
from ogive.fn._records import Records, identity_of
from ogive.fn._stored_files import absolute
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run
from ogive.graph.stage import allocated
from ogive.sources.faults import note, some
from ogive.sources.filesystem import FileSystem, kind_of
from ogive.sources.listing import Search, as_paths
from ogive.sources.locations import located
from ogive.sources.record_files import RecordFile
from ogive.sources.tables import batch_cache

if TYPE_CHECKING:
    from ogive.sources.tables.parquet_rows import Cells, ColumnType, RowGroup

_WINDOW, _BLOCK = 0.4, 0.1
"""As parts of the buffer. It holds two windows, each of which may end in one block too many."""
_EXTENSIONS = ".parquet", ".parq", ".pq"


class _TableRows(Records):
    """The rows of some row groups, which are decoded and kept in blocks.

    A block is a row group, or a part of a large one, whose parts are best read in their order.
    """

    def __init__(self, groups: list["RowGroup"], buffer: int) -> None:
        self._groups, self._buffer = groups, buffer
        self._types = [leaf.type for leaf in groups[0].leaves]
        self.texts = {i for i, kind in enumerate(self._types) if kind.is_text}
        self._group_starts = np.cumsum([0, *(group.rows for group in groups)])
        self._block_rows = [group.rows_in(int(buffer * _BLOCK)) for group in groups]
        runs = zip(pairwise(self._group_starts), self._block_rows, strict=True)
        self._starts = np.concatenate([np.arange(*ends, rows) for ends, rows in runs])
        """The first row of each block."""
        self._group_of = self._group_starts.searchsorted(self._starts, "right") - 1
        self._first_blocks = self._starts.searchsorted(self._group_starts)
        row_bytes = np.array([group.nbytes / group.rows for group in groups])
        self._nbytes = np.diff(self._starts, append=len(self)) * row_bytes[self._group_of]
        self.random_access = sum(group.nbytes for group in groups) <= buffer

    def __len__(self) -> int:
        return int(self._group_starts[-1])

    def known(self) -> list[Lazy]:
        return [Lazy.of(Batch(np.empty((0,) * (1 + x.ndim), x.dtype.numpy))) for x in self._types]

    def names(self, indices: Array) -> list[str]:
        numbers = self._group_starts.searchsorted(indices, "right") - 1
        groups = [self._groups[number] for number in numbers.tolist()]
        rows = (indices - self._group_starts[numbers]).tolist()
        return [f"{x.file.path}:{x.first + row}" for x, row in zip(groups, rows, strict=True)]

    def identity(self) -> dict[str, Any]:
        paths = [path for path, _ in groupby(group.file.path for group in self._groups)]
        # The size of the windows and of the blocks decides the order.
        sizes = None if self.random_access else [self._buffer, round(self._nbytes.sum())]
        blocks = {"buffer_bytes and the columns' bytes": sizes if self._shuffled else None}
        return identity_of(len(paths), paths) | {"rows": len(self)} | blocks

    def prepare(self, shuffled: bool) -> None:
        self._shuffled = shuffled
        keeps = shuffled or self.random_access
        self._cache = batch_cache.BatchCache(self._buffer if keeps else int(self._buffer * _BLOCK))

    def shuffled(self, indices: Array, key: tuple[int, ...]) -> Array:
        """Shuffle the row groups, divide their blocks into windows, and shuffle each window."""
        if self.random_access:
            return super().shuffled(indices, key)
        indices = np.sort(indices)
        blocks = np.split(indices, indices.searchsorted(self._starts[1:]))
        ranks = hashing.permutation((*key, 0), len(self._groups))
        order = np.argsort(ranks[self._group_of], kind="stable")
        order = order[[len(blocks[i]) > 0 for i in order]]
        windows = (self._nbytes[order].cumsum() - self._nbytes[order]) // (self._buffer * _WINDOW)
        shuffled = []
        for number, window in enumerate(np.split(order, np.flatnonzero(np.diff(windows)) + 1)):
            rows = np.concatenate([blocks[i] for i in window])
            shuffled.append(super().shuffled(rows, (*key, 1 + number)))
        return np.concatenate(shuffled)

    def _blocks_of(self, group: int) -> Iterator[batch_cache.Batch]:
        first, stop = self._first_blocks[group : group + 2].tolist()
        for block, cells in enumerate(self._groups[group].runs(self._block_rows[group]), first):
            yield batch_cache.Batch(cells, int(self._nbytes[block]), block == stop - 1)

    def _decoded(self, blocks: Array, threads: int) -> list[Any]:
        """Return what `RowGroup.runs` gives for some sorted blocks. Threads share the groups."""
        groups = self._group_of[blocks]
        numbers = blocks - self._first_blocks[groups]
        places = list(zip(groups.tolist(), numbers.tolist(), strict=True))
        found = dict(zip(places, self._cache.held(places), strict=True))

        def decode(wanted: list[tuple[int, int]]) -> None:
            for group, number in wanted:
                read = partial(self._blocks_of, group)
                found[group, number] = self._cache.fetch(group, number, read)

        missing = groupby((x for x in places if found[x] is None), lambda place: place[0])
        pool.each(decode, [list(wanted) for _, wanted in missing], threads)
        return [batch and batch.data for batch in found.values()]

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        own = self._starts.searchsorted(indices, "right") - 1
        rows = indices - self._starts[own]
        wanted, which = np.unique(own, return_inverse=True)
        blocks = self._decoded(wanted, run.threads)
        picks = list(zip(which.tolist(), rows.tolist(), strict=True))
        if any(isinstance(x, str) or any(cells.faults for cells in x) for x in blocks):
            for i, (block, row) in enumerate(picks):
                if fault := _fault(blocks[block], row):
                    run.record_failure(i, BadFileError(self.names(indices[i : i + 1])[0], fault))
            run.check()
        order = np.argsort(which, kind="stable")
        stops = np.bincount(which).cumsum().tolist()
        sorted_rows, back = rows[order], np.argsort(order)
        by_block = [sorted_rows[start:stop] for start, stop in pairwise([0, *stops])]
        return [
            _taken(run, kind, cells, picks, by_block, back)
            for kind, cells in zip(self._types, zip(*blocks, strict=True), strict=True)
        ]


def _fault(block: "list[Cells] | str", row: int) -> str | None:
    if isinstance(block, str):
        return block
    return next((cells.faults[row] for cells in block if row in cells.faults), None)


def _taken(
    run: Run,
    kind: "ColumnType",
    blocks: Sequence["Cells"],
    picks: list[tuple[int, int]],
    by_block: list[Array],
    back: Array,
) -> Lazy:
    """Copy one column of a batch from its blocks.

    `picks` has each sample's block and row. `by_block` has each block's rows, and `back` puts those
    in the order of the batch.
    """
    pairs = zip(blocks, by_block, strict=True)
    if not kind.ndim:
        values = np.concatenate([cells.values[rows] for cells, rows in pairs])[back]
        return Lazy.of(Batch._dense(values, ""), own=True)._replace(names=run.names)
    shapes = np.concatenate([cells.shapes.take(rows, 0) for cells, rows in pairs])[back]
    stops = (shapes.prod(axis=1) * kind.dtype.itemsize).cumsum().tolist()
    memory = allocated(stops[-1])
    target, start = memory.data, 0
    for (block, row), stop in zip(picks, stops, strict=True):
        _, data, starts, _, _ = blocks[block]
        target[start:stop], start = data[starts[row] : starts[row + 1]], stop
    return output(run, memory, kind.dtype, shapes)


def _refuse(error: BadFileError) -> NoReturn:
    raise error


def _expanded(fs: FileSystem, path: str) -> list[str]:
    """Return the Parquet files in a folder or that match a glob, or else the path itself."""
    if kind_of(fs, path) == "file":
        return [path]
    found = [x.path for x in Search(fs, [path], _refuse).files]
    if not (found := [x for x in found if x.lower().endswith(_EXTENSIONS)]):
        raise MissingFileError(f"No Parquet files found in {path}")
    return found


@reader("readers.parquet")
def parquet(
    files: Paths,
    columns: str | Sequence[str],
    *,
    buffer_bytes: int = 1 << 29,
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Read the rows of Parquet files, each once in an epoch. There is an output for each column.

    A column holds numbers, lists of numbers at any depth, bytes or text. Bytes and text are uint8
    with one axis, and `ogive.torch.Loader` turns text back into strings. An image or audio column
    of Hugging Face's gives the encoded file, for a decoder. A row with a null is broken.

    Columns that fit in `buffer_bytes` are shuffled as a whole. Of larger ones, each epoch shuffles
    the row groups, and then the rows within each window of 40% of `buffer_bytes`.

    Args:
        files: Paths or URLs of files, folders or globs.
        columns: The name of each column. Dots lead to a field of a struct, as in `"objects.bbox"`.
        buffer_bytes: About how much memory the decoded rows may take.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: The order of the epochs, as for `readers.file`.

    Returns:
        The only column's output, or a tuple of outputs.
    """
    try:
        from ogive.sources.tables.parquet_rows import row_groups
    except ImportError as error:
        raise missing_extra("reading Parquet needs pyarrow", "tables") from error
    names = [columns] if isinstance(columns, str) else columns
    if not (isinstance(names, Sequence) and names and all(isinstance(x, str) for x in names)):
        raise ArgumentTypeError(f"columns must be a name or a list of names, not {columns!r}")
    buffer = checks.whole("buffer_bytes", buffer_bytes, 1 << 10, 1 << 50)
    fs, given = located(as_paths(files), storage_options)
    listed = in_each(fs, lambda path: _expanded(fs, absolute(path)), given)
    paths = [path for each in listed for path in each]
    found = in_each(fs, lambda path: row_groups(RecordFile.at(fs, path), names), paths)
    if not (groups := [group for each in found for group in each]):
        raise DataError(f"there are no rows in {some(paths)}")
    for group in (each[0] for each in found if each):
        for leaf, first in zip(group.leaves, groups[0].leaves, strict=True):
            if leaf.type != first.type:
                raise DataError(
                    f"the column {leaf.name!r} is {leaf.type} in {group.file.path}, but "
                    f"{first.type} in {groups[0].file.path}; write the files with one schema"
                )
    feed = reader_of(rows := _TableRows(groups, buffer), **order)
    if feed.sampler is not None and not rows.random_access:
        note(
            f"the columns take about {sum(x.nbytes for x in groups):,} bytes, so a sampler's order "
            "may decode a row group for each row; raise buffer_bytes, or use random_shuffle"
        )
    return feed
