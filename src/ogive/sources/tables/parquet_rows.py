"""Columns of Parquet files, decoded so that single rows can be taken from them quickly."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ogive.core.dtypes import UINT8, Array, DType
from ogive.core.errors import ArgumentError, BadFileError, DTypeError
from ogive.sources.faults import damaged, reading, some
from ogive.sources.record_files import RecordFile
from ogive.sources.tables import arrow
from ogive.sources.tables.parquet import checked_stamp, opened
from ogive.sources.tables.parquet_columns import leaves_of

_BUFFER = 1 << 20


class ColumnType(NamedTuple):
    dtype: DType
    ndim: int
    is_text: bool = False

    def __str__(self) -> str:
        return "text" if self.is_text else f"{self.dtype} with {self.ndim} axes"


class Leaf(NamedTuple):
    """One column that Parquet stores, which may lie inside structs and lists."""

    name: str
    path: list[str]
    """The name of the table's column, and then that of a field in each struct."""
    number: int
    type: ColumnType


class Cells(NamedTuple):
    """The values of one leaf for some rows, back to back."""

    values: Array
    data: memoryview
    """The values' bytes."""
    starts: memoryview
    """Where each row starts in `data`, and where the last one ends."""
    shapes: Array
    faults: dict[int, str]
    """What is wrong with each row that makes no array."""


def leaf_of(schema: Any, name: str, path: str) -> Leaf:
    """Find the leaf with a dotted `name`. An image or a sound of Hugging Face's is its bytes."""
    fields, keys = list(schema), [name] if name in schema.names else name.split(".")
    taken: list[str] = []
    number = ndim = 0
    while True:
        names = [field.name for field in fields]
        key = keys.pop(0) if keys else "bytes"
        if names.count(key) != 1:
            where = f"{'.'.join(taken)!r} has the fields" if taken else "it has"
            raise ArgumentError(
                f"{name!r} does not name one column of values in {path}; {where} {some(names, 20)}"
            )
        number += sum(leaves_of(field.type) for field in fields[: names.index(key)])
        taken.append(key)
        kind = fields[names.index(key)].type
        while arrow.is_list(stored := arrow.stored(kind)):
            # pyarrow and Arrow's specification disagree about what a permutation means.
            if (order := getattr(kind, "permutation", None)) and order != sorted(order):
                raise DTypeError(
                    f"the column {name!r} of {path} holds tensors with permuted axes; write it "
                    "again from a C-contiguous array"
                )
            ndim, kind = ndim + len(getattr(kind, "shape", [0])), stored.value_type
        fields = list(stored) if pa.types.is_struct(stored) else []
        if not (fields or keys):
            break
    if stored.id in arrow.DTYPES:
        return Leaf(name, taken, number, ColumnType(arrow.DTYPES[stored.id], ndim))
    binary = stored in arrow.BINARY or pa.types.is_fixed_size_binary(stored)
    if ndim or not (binary or arrow.is_text(stored)):
        raise DTypeError(
            f"the column {name!r} of {path} holds {'lists of ' * bool(ndim)}{stored}; a column "
            "must hold numbers, lists of numbers, bytes or text"
        )
    return Leaf(name, taken, number, ColumnType(UINT8, 1, not binary))


def cells_of(batch: Any, leaf: Leaf) -> Cells:
    """Return a leaf's values in a record batch, without a copy where Arrow's layout allows."""
    array, keys = batch.column(leaf.path[0]), leaf.path[1:]
    ends = np.arange(len(batch) + 1)  # Where each row's items end, at the depth of `array`.
    axes: list[Array] = []
    faults: dict[int, str] = {}

    def blame(items: Array, fault: str) -> None:
        rows = np.unique(ends.searchsorted(np.flatnonzero(items), "right") - 1)
        faults.update(dict.fromkeys(rows.tolist(), f"its column {leaf.name!r} {fault}"))

    while True:
        kind, array = array.type, arrow.plain(array)
        if array.null_count:
            hint = "; ogive does not follow its path" * (leaf.path[1:] == ["bytes"] and not keys)
            blame(array.is_null().to_numpy(zero_copy_only=False), "holds a null" + hint)
        if pa.types.is_struct(array.type):
            array = array.flatten()[array.type.get_field_index(keys.pop(0))]
        elif arrow.is_list(array.type):
            lengths = _lengths(array)
            counts = np.diff(ends)
            axes.append(np.where(counts, np.append(lengths, 0)[ends[:-1]], 0))
            blame(lengths != axes[-1].repeat(counts), "holds lists of unequal lengths")
            if isinstance(kind, pa.FixedShapeTensorType):
                axes[-1:] = [np.full(len(batch), n) for n in kind.shape]
            ends, array = np.append(0, lengths.cumsum())[ends], array.flatten()
        else:
            break
    if array.type.id in arrow.DTYPES:
        values = arrow.values_of(array) if len(array) else np.zeros(0, leaf.type.dtype.numpy)
    else:
        array = array.cast(pa.large_binary())
        _, offsets, content = array.buffers()
        ends = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        values, axes = np.frombuffer(content or b"", np.uint8), [np.diff(ends)]
    shapes = np.column_stack(axes) if axes else np.zeros((len(batch), 0), np.int64)
    starts = np.ascontiguousarray(ends * values.itemsize, np.int64)
    return Cells(values, values.view(np.uint8).data, starts.data, shapes, faults)


def _lengths(lists: Any) -> Array:
    """Return the length of each list, which is 0 for a null."""
    if isinstance(lists, pa.FixedSizeListArray):
        valid = lists.is_valid().to_numpy(zero_copy_only=False)
        return np.asarray(valid * lists.type.list_size, np.int64)
    return np.asarray(lists.value_lengths().fill_null(0), np.int64)


class RowGroup(NamedTuple):
    """The chosen leaves of a row group."""

    file: RecordFile
    leaves: list[Leaf]
    number: int
    first: int
    """The number of its first row in the file."""
    rows: int
    nbytes: int
    """An estimate of its size when it is decoded."""

    def rows_in(self, nbytes: int) -> int:
        """Return the length of the runs of rows into which it divides, none over `nbytes`."""
        return math.ceil(self.rows / math.ceil(self.nbytes / nbytes))

    def runs(self, rows: int) -> Iterator[list[Cells] | str]:
        """Yield each leaf's cells for `rows` rows at a time, or why they cannot be read."""
        left = -(-self.rows // rows)
        try:
            with closing(self._decoded(rows)) as decoded:
                while left:
                    cells, left = next(decoded), left - 1
                    if not left:
                        decoded.close()  # The caller may never ask for more.
                    yield cells
        except BadFileError as error:
            yield from [error.reason] * left

    def _decoded(self, rows: int) -> Generator[list[Cells], None, None]:
        numbers, left = sorted({leaf.number for leaf in self.leaves}), self.rows
        buffer = 0 if rows >= self.rows else _BUFFER
        with opened(*self.file, buffer, limit=2 * _BUFFER) as reader:
            for batch in reader.iter_batches(rows, [self.number], numbers, use_threads=False):
                if len(batch) != min(rows, left):
                    break
                left -= len(batch)
                yield [cells_of(batch, leaf) for leaf in self.leaves]
            raise damaged("its rows are not as many as its footer says")


def row_groups(file: RecordFile, columns: Sequence[str]) -> list[RowGroup]:
    """Return the row groups of a file that have rows."""
    with reading(file.path):
        checked_stamp(file.fs, file.path)
    with opened(*file) as reader:
        leaves = [leaf_of(reader.schema_arrow, name, file.path) for name in columns]
        groups = [reader.metadata.row_group(i) for i in range(reader.metadata.num_row_groups)]
        firsts = [0, *accumulate(group.num_rows for group in groups)]
        return [
            RowGroup(file, leaves, i, firsts[i], x.num_rows, sum(_nbytes(x, y) for y in leaves))
            for i, x in enumerate(groups)
            if x.num_rows
        ]


def _nbytes(group: Any, leaf: Leaf) -> int:
    """Estimate the size of a leaf's `Cells`, which have a start and a shape for each row."""
    chunk = group.column(leaf.number)
    values = max(chunk.total_uncompressed_size, chunk.num_values * leaf.type.dtype.itemsize)
    return int(values + group.num_rows * 8 * (1 + leaf.type.ndim))
