"""Copying neighbouring columns of a table side by side, in one dtype."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.sources.tables.arrow import DTYPES

Numbers: TypeAlias = tuple[Array, Array | None]
"""Values as `(rows, channels)`, and which of them are null, if any is."""


def plain_columns(arrays: Sequence[Any], dtype: DType, memory: Array) -> Numbers | None:
    """Copy Arrow arrays that have `dtype`, or int64 if that is float64, to the bytes `memory`.

    Return None for any other arrays, and if an integer is so large that it might be rounded.
    """
    rows, columns, any_null = len(arrays[0]), [], False
    for array in arrays:
        own = DTYPES.get(array.type.id)
        converted = own is dtypes.INT64 and dtype is dtypes.FLOAT64
        if not (own is dtype or converted) or own is dtypes.BOOL or len(array) != rows:
            return None
        validity, values = array.buffers()
        bitmap = validity.address if array.null_count else 0
        columns.append((values.address, bitmap, array.offset, converted))
        any_null |= bitmap != 0

    from ogive.kernels.cpu.table_columns import PADDING, join  # This loads the compiler.

    count = len(arrays) * rows
    flags = np.empty(count + PADDING if any_null else 0, np.uint8)
    if not join(np.array(columns, np.int64), rows, dtype.itemsize, memory, flags):
        return None
    hidden = flags[:count].view(bool).reshape(-1, rows).T if any_null else None
    return memory.view(dtype.storage).reshape(-1, rows).T, hidden


def any_columns(found: Sequence[Numbers], dtype: DType, memory: Array) -> Numbers:
    """Copy one column of lists, or any scalar columns, to the bytes `memory`."""
    out = memory.view(dtype.storage)
    if len(found) == 1:
        values, hidden = found[0]
        out.reshape(values.shape)[...] = values
        return out.reshape(values.shape), hidden
    out = out.reshape(len(found), -1)
    np.concatenate([values.T for values, _ in found], out=out, casting="unsafe")
    if all(hidden is None for _, hidden in found):
        return out.T, None
    flags = np.zeros(out.shape, bool)
    for column, (_, hidden) in enumerate(found):
        if hidden is not None:
            flags[column] = hidden.T
    return out.T, flags.T
