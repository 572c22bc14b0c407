"""The fast path for narrow tables of plain numbers, which is Arrow's own CSV reader."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ogive.core.dtypes import Array
from ogive.sources.options import WHITESPACE
from ogive.sources.tables import numerals
from ogive.sources.tables.dialect import Dialect

_WIDEST = 256
"""Arrow's reader has a cost per column and block, so a wider table is faster as `Cells`."""
_NO_MARK = "\x7f"
"""A decimal mark that no number has, so that any fraction fails."""


def suits(dialect: Dialect) -> bool:
    return dialect.width <= _WIDEST and dialect.delimiter != WHITESPACE


def floats(
    data: bytes, dialect: Dialect, places: Sequence[int], booleans: Sequence[bool], mark: str | None
) -> Array | None:
    """Return the columns at `places` with NaN for null, or None if any cell or row is rejected."""
    kinds = [pa.bool_() if boolean else pa.float64() for boolean in booleans]
    if (table := _parsed(data, dialect, places, kinds, mark)) is None:
        return None
    if any(booleans):
        table = table.cast(pa.schema((name, pa.float64()) for name in table.schema.names))
    [batch] = table.combine_chunks().to_batches()
    values: Array = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    return values


def text(data: bytes, dialect: Dialect, place: int) -> Any | None:
    """Return a column as a dictionary array, or None if a cell has quotes or spaces to strip."""
    kind = pa.dictionary(pa.int32(), pa.string())
    if not suits(dialect) or (table := _parsed(data, dialect, [place], [kind], None)) is None:
        return None
    array = table.column(0).combine_chunks()
    distinct = array.dictionary
    if dialect.quote and pc.match_substring(distinct, dialect.quote).true_count:
        return None
    return array if pc.utf8_trim_whitespace(distinct).equals(distinct) else None


def _parsed(
    data: bytes, dialect: Dialect, places: Sequence[int], kinds: Sequence[Any], mark: str | None
) -> Any | None:
    names, wanted = list(map(str, range(dialect.width))), list(map(str, places))
    try:
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote or False,
                newlines_in_values=not data.endswith(b"\n"),
                ignore_empty_lines=dialect.width > 1,
            ),
            csv.ConvertOptions(
                column_types=dict(zip(wanted, kinds, strict=True)),
                include_columns=wanted,
                null_values=numerals.MISSING,
                strings_can_be_null=True,
                true_values=numerals.TRUE,
                false_values=numerals.FALSE,
                decimal_point=mark or _NO_MARK,
            ),
        )
    except pa.ArrowInvalid:
        return None
