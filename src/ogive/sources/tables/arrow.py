"""Converting Arrow arrays to NumPy values and a mask of nulls."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.sources.faults import FormatError, unmeasurable

if TYPE_CHECKING:
    from ogive.sources.tables.table import Column

_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
BINARY = pa.binary(), pa.large_binary(), pa.binary_view()
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES: dict[int, DType] = {
    pa.from_numpy_dtype(np.dtype(name)).id: dtypes.named(name)
    for name in ["bool", *_INTEGERS, "float16", "float32", "float64"]
}


def stored(kind: Any) -> Any:
    """Return the type beneath an extension or a dictionary."""
    if isinstance(kind, pa.BaseExtensionType):
        return stored(kind.storage_type)
    return kind.value_type if isinstance(kind, pa.DictionaryType) else kind


def is_list(kind: Any) -> bool:
    return isinstance(kind, _LISTS)


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def plain(array: Any) -> Any:
    """Return the array beneath an extension or a dictionary."""
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def lengths(lists: Any) -> set[int]:
    """Return the least and the greatest length of the lists that are not null."""
    if isinstance(lists, pa.FixedSizeListArray):
        return {lists.type.list_size}
    views = isinstance(lists, pa.ListViewArray | pa.LargeListViewArray)
    each = lists.sizes.to_numpy() if views else np.diff(lists.offsets.to_numpy())
    each = each[~_nulls(lists)] if lists.null_count else each
    return {int(each.min()), int(each.max())} if each.size else set()


def numbers(array: Any, column: "Column", depth: int = 0) -> tuple[Array, Array | None]:
    """Return an array's values as `(rows, channels)`, and which of them are null, if any is."""
    array, shape = plain(array), column.shape[depth:]
    rows, nulls = len(array), array.null_count
    if nulls == rows:
        size = rows, int(np.prod(shape))
        return np.zeros(size, np.uint8), np.ones(size, bool)
    if not shape:
        if array.type.id not in DTYPES:  # Casting a decimal through text gives the nearest float.
            array = array.cast(pa.string()).cast("int64" if column.whole else "float64")
        elif column.dtype is dtypes.BOOL:  # The extension bool8 stores them as bytes.
            array = array.cast(pa.bool_())
        return values_of(array)[:, None], _nulls(array)[:, None] if nulls else None
    if unlike := lengths(array) - {shape[0]}:
        lists = f"lists of {shape[0]} and of {unlike.pop()} values"
        raise FormatError(f"its column {column.name!r} holds " + unmeasurable(lists))
    values, hidden = (
        x if x is None else x.reshape(rows - nulls, -1)
        for x in numbers(array.flatten(), column, depth + 1)
    )
    assert values is not None
    if not nulls:
        return values, hidden
    size, present = (rows, values.shape[1]), ~_nulls(array)
    spread, flags = np.zeros(size, values.dtype), np.ones(size, bool)
    spread[present], flags[present] = values, hidden is not None and hidden
    return spread, flags


def values_of(array: Any) -> Array:
    """Return the values without a copy, except for booleans. Those under nulls are arbitrary."""
    dtype = DTYPES[array.type.id]
    if dtype is dtypes.BOOL:
        return _bits(array, 1)
    start = array.offset * dtype.itemsize
    return np.frombuffer(array.buffers()[1], dtype.storage, len(array), start)


def _nulls(array: Any) -> Array:
    return ~_bits(array, 0)


def _bits(array: Any, buffer: int) -> Array:
    skipped, start = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[skipped:]
    return np.unpackbits(packed, count=start + len(array), bitorder="little")[start:].view(bool)
