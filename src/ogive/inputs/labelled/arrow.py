"""Arrow's columns and tables, and whatever offers Arrow's stream or array interface."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ogive.core.dtypes import Array
from ogive.inputs.labelled.columns import Column
from ogive.sources.tables import arrow
from ogive.sources.tables.parquet_columns import Leaf, column_of, index_columns


class _InMemory(Leaf):
    """A column in memory, which is described by the rules for a Parquet file's."""

    def __init__(self, chunked: Any) -> None:
        self._chunked = chunked

    def bounds(self) -> tuple[list[Any], bool]:
        return [], False

    def shape(self, depth: int) -> tuple[int, ...] | None:
        seen: list[set[int]] = [set() for _ in range(depth)]
        for array in self._chunked.chunks:
            for lengths in seen:
                lengths |= arrow.lengths(array := arrow.plain(array))
                array = array.flatten()
        if any(len(lengths) > 1 for lengths in seen):
            return None
        return tuple(max(lengths, default=0) for lengths in seen)

    def arrays(self, rows: int) -> Iterator[Any]:
        for array in self._chunked.chunks:
            yield from (array.slice(start, rows) for start in range(0, len(array), rows))


def column(chunked: Any, field: Any = None) -> Column:
    """Describe a `ChunkedArray`. A table's `field` may say more than the array's type."""
    if pa.types.is_run_end_encoded(chunked.type):
        chunked, field = pc.run_end_decode(chunked), None
    described = column_of("", field or pa.field("", chunked.type), _InMemory(chunked))
    if described.dtype is None:
        return Column(non_numeric=described.non_numeric)
    dtype = described.dtype.numpy

    def read(rows: slice) -> tuple[Array, Array | None]:
        part = chunked.slice(rows.start, rows.stop - rows.start)
        array = part.chunk(0) if part.num_chunks == 1 else part.combine_chunks()
        values, nulls = arrow.numbers(array, described)
        return values.astype(dtype, copy=False), nulls

    plain = chunked.type.id in arrow.DTYPES and dtype.kind != "b"
    is_view = plain and chunked.num_chunks == 1 and not chunked.null_count
    return Column(dtype, read, described.shape, is_view=is_view)


def converted(data: Any) -> Column:
    """Describe a column of another library, or a NumPy array of objects."""
    try:
        if hasattr(data, "__arrow_c_stream__"):
            return column(pa.chunked_array(data))
        array = pa.array(data, from_pandas=isinstance(data, np.ndarray))
    except (pa.ArrowException, OverflowError):
        return Column(non_numeric="objects")
    return column(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]))


def imported(data: Any) -> Any:
    """Return an object with one of Arrow's interfaces as a `Table`, or else a `ChunkedArray`."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data if isinstance(data, pa.Table) else pa.Table.from_batches([data])
    if isinstance(data, pa.ChunkedArray):
        chunked = data
    elif not hasattr(data, "__arrow_c_stream__"):
        chunked = pa.chunked_array([data if isinstance(data, pa.Array) else pa.array(data)])
    elif (reader := record_batches(data)) is not None:
        return reader.read_all()
    else:
        chunked = pa.chunked_array(data)
    return pa.Table.from_struct_array(chunked) if pa.types.is_struct(chunked.type) else chunked


def record_batches(data: Any) -> Any:
    """Return a reader of a stream's batches, or None if it is the stream of one column."""
    try:
        return pa.RecordBatchReader.from_stream(data)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def columns_of(table: Any) -> list[tuple[str, Column]]:
    """Describe a table's columns. Those that pandas wrote from an index are not data."""
    indices = index_columns(table.schema)
    return [
        (field.name, Column(non_numeric="an index") if field.name in indices else column(x, field))
        for field, x in zip(table.schema, table.columns, strict=True)
    ]
