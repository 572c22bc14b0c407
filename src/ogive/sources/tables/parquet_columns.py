"""What each field of a Parquet or Arrow file holds, from its schema, headers and first rows."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ogive.core import dtypes
from ogive.sources.tables import arrow
from ogive.sources.tables.exact import EXACT
from ogive.sources.tables.table import BYTES, ENCODED, RECORDS_OF_BYTES, Column, unique

_INT64 = dtypes.named("int64")
_VALUES_AT_ONCE, _LISTS_AT_ONCE = 1 << 16, 1 << 10
_DATES = "dates or times"
_PERIOD = "pandas.period"
"""An extension type that stores dates as integers."""


def leaves_of(kind: Any) -> int:
    """Return how many leaf columns store a field."""
    if kind.id in arrow.DTYPES:
        return 1
    kind = arrow.stored(kind)
    return sum(leaves_of(kind.field(i).type) for i in range(kind.num_fields)) or 1


def described(schema: Any, leaves: "Iterable[Leaf]") -> list[Column]:
    """Return a column for each field. `leaves` has each field's first leaf column."""
    indices = index_columns(schema)
    columns = [
        column_of(name, field, leaf)
        for name, field, leaf in zip(unique(schema.names), schema, leaves, strict=False)
    ]
    return [replace(x, index=True) if x.name in indices else x for x in columns]


def index_columns(schema: Any) -> set[str]:
    """Return the names of the fields that pandas wrote from a frame's index."""
    # The table can be read without this metadata.
    with suppress(ValueError, LookupError, TypeError):
        return {
            x for x in json.loads(schema.metadata[b"pandas"])["index_columns"] if isinstance(x, str)
        }
    return set()


class Leaf(ABC):
    """The values of a field, across a whole file."""

    @abstractmethod
    def bounds(self) -> tuple[list[Any], bool]:
        """Return least and greatest values that are cheap to find, and whether those are all."""

    def counts(self) -> tuple[int, int]:
        """Return the number of rows, and that of the values in their lists, for `shape`."""
        raise NotImplementedError

    @abstractmethod
    def arrays(self, rows: int) -> Iterator[Any]:
        """Yield the field as Arrow arrays of at most `rows` rows."""

    def scanned_bounds(self, depth: int) -> list[Any]:
        """Return the least and the greatest value of each batch, by reading the column."""
        found = []
        for array in self.arrays(_LISTS_AT_ONCE if depth else _VALUES_AT_ONCE):
            for _ in range(depth):
                array = arrow.plain(array).flatten()
            wide = arrow.plain(array).cast(pa.decimal256(76, 0))
            found += pc.min_max(wide).as_py().values()
        return [x for x in found if x is not None]

    def shape(self, depth: int) -> tuple[int, ...] | None:
        """Return the shape of its lists, with zeros if none has a value, or None if they differ.

        Reading stops early if the first rows agree with the footer's count of values.
        """
        rows, values = self.counts()
        seen: list[set[int]] = [set() for _ in range(depth)]
        at_once = max(1, min(_LISTS_AT_ONCE, rows * _VALUES_AT_ONCE // max(values, 1)))
        for array in self.arrays(at_once):
            each = 1
            for lengths in seen:
                array = arrow.plain(array)
                lengths |= arrow.lengths(array)
                array, each = array.flatten(), each * max(lengths, default=0)
            if any(len(lengths) > 1 for lengths in seen):
                return None
            if rows * each == values:
                break
        return tuple(max(lengths, default=0) for lengths in seen)


class ParquetLeaf(Leaf):
    def __init__(self, reader: Any, groups: Sequence[Any], number: int) -> None:
        self._reader, self._groups, self._number = reader, groups, number

    def bounds(self) -> tuple[list[Any], bool]:
        known = [group.column(self._number).statistics for group in self._groups]
        ranges = [(x.min, x.max) for x in known if x is not None and x.has_min_max]
        return [value for pair in ranges for value in pair], len(ranges) == len(known)

    def counts(self) -> tuple[int, int]:
        rows = sum(group.num_rows for group in self._groups)
        return rows, sum(group.column(self._number).num_values for group in self._groups)

    def arrays(self, rows: int) -> Iterator[Any]:
        every = range(len(self._groups))
        for batch in self._reader.iter_batches(rows, every, [self._number], use_threads=False):
            yield batch.column(0)


def column_of(name: str, field: Any, leaf: Leaf) -> Column:
    dtype = arrow.DTYPES.get(field.type.id)
    if dtype and dtype.kind == "f":  # Wide tables are mostly floats, which need nothing below.
        return Column(name, dtype)
    depth = 0
    while arrow.is_list(kind := arrow.stored(field.type)):
        depth, field = depth + 1, kind.value_field
    if (extension := _extension(field)) == _PERIOD:
        return Column(name, non_numeric=_DATES)
    if (dtype := arrow.DTYPES.get(kind.id)) is None and not pa.types.is_decimal(kind):
        if pa.types.is_null(kind):
            return Column(name)
        content = _content(kind)
        return Column(
            name, non_numeric=f"lists of {content}" if depth and content in ENCODED else content
        )
    dtype = dtypes.BOOL if extension == "arrow.bool8" else dtype
    shape = leaf.shape(depth) if depth else ()
    if shape is None:
        return Column(name, non_numeric="lists of unequal lengths")
    if 0 in shape:
        return Column(name)
    if dtype is None and kind.scale:
        return Column(name, dtypes.FLOAT64, shape)
    if dtype is not None and (dtype.kind == "f" or dtype.itemsize < 8):
        return Column(name, dtype, shape, whole=dtype.kind != "f")
    bounds, complete = leaf.bounds()
    if dtype is None:  # Decimals without a fraction are integers, if those can hold them.
        bounds = bounds if complete or kind.precision <= 18 else leaf.scanned_bounds(depth)
        if not all(-(1 << 63) <= x < 1 << 63 for x in bounds):
            return Column(name, dtypes.FLOAT64, shape)
    wide = any(abs(x) > EXACT for x in bounds)
    return Column(name, dtype or _INT64, shape, whole=True, wide=wide)


def _extension(field: Any) -> str:
    """Return the name of a field's extension type, which is metadata unless it is registered."""
    if isinstance(kind := field.type, pa.BaseExtensionType):
        return str(kind.extension_name)
    return str((field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace"))


def _content(kind: Any) -> str:
    if pa.types.is_temporal(kind):
        return _DATES
    if pa.types.is_struct(kind) and any(x.name == "bytes" and x.type in arrow.BINARY for x in kind):
        return RECORDS_OF_BYTES  # Hugging Face stores images and audio so.
    return "text" if arrow.is_text(kind) else "records" if kind.num_fields else BYTES
