"""Frames as tables of (rows, channels), and single columns as arrays, with their nulls masked."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.core.errors import DataError, DTypeError
from ogive.inputs.labelled.columns import Column
from ogive.inputs.labelled.lazy import LazyArray
from ogive.sources.faults import counted, note, some
from ogive.sources.tables.exact import inexact

ROWS = 1 << 14
"""A read takes this many rows of a column at least, to repay the calls that it makes."""
_CHECKED_AT_ONCE = 1 << 17
_ROUNDED = "integers that would lose digits beside floats"


class Frame(NamedTuple):
    array: Any
    channels: Sequence[Hashable]
    """The name of each channel. A column of lists has several, such as `state[0]`."""
    left_out: Mapping[str, str] = {}
    """What each column that is not measured holds."""


def frame_of(
    columns: Sequence[tuple[Hashable, Column]], rows: int, before: Mapping[str, str] | None
) -> Frame:
    """Join the columns that hold numbers, and note the others.

    If the frame is pooled with earlier ones, `before` is what the first of those left out.
    """
    left_out = {str(name): x.non_numeric for name, x in columns if x.non_numeric}
    if columns and all(x.non_numeric for _, x in columns):
        raise DTypeError(f"the table has no column of numbers ({_listing(left_out)})")
    known = before or {}
    if new := {name: what for name, what in left_out.items() if name not in known}:
        note(f"left out {counted(len(new), 'column')} without numbers ({_listing(new)})")
    # A column of nulls has no type of its own, so it follows the earlier frames.
    chosen = [
        (name, x)
        for name, x in columns
        if not (x.non_numeric or (str(name) in known and x.dtype is None))
        and known.get(str(name)) != _ROUNDED
    ]
    if rounded := _rounded(chosen, rows, before is None):
        left_out |= dict.fromkeys(rounded, _ROUNDED)
        chosen = [(name, x) for name, x in chosen if str(name) not in rounded]
    channels = [channel for name, x in chosen for channel in channels_of(name, x.shape)]
    return Frame(_joined([x for _, x in chosen], rows), channels, left_out)


def _listing(left_out: Mapping[str, str]) -> str:
    return some([f"{name}: {what}" for name, what in left_out.items()], 8)


def channels_of(name: Hashable, shape: tuple[int, ...]) -> list[Hashable]:
    if not shape:
        return [name]
    return [f"{name}[{','.join(map(str, at))}]" for at in np.ndindex(shape)]


def _common_dtype(columns: Sequence[Column]) -> np.dtype[Any]:
    kinds = {column.dtype for column in columns if column.dtype is not None}
    return np.result_type(*kinds) if kinds else np.dtype(np.float64)


def _rounded(columns: Sequence[tuple[Hashable, Column]], rows: int, first: bool) -> list[str]:
    """Note and return the columns of integers that the table's dtype would round.

    Only the `first` of several frames may leave them out, or a column would be counted in part.
    """
    if _common_dtype([x for _, x in columns]).kind != "f":
        return []
    found = {str(name): value for name, x in columns if (value := _lost(x, rows)) is not None}
    if found and not (first and len(found) < len(columns)):
        name, value = next(iter(found.items()))
        raise DataError(
            f"column {name!r} holds {value}, which would lose digits as float64; "
            "measure it alone, or drop it"
        )
    if found:
        note(
            f"left out {counted(len(found), 'column')} of {_ROUNDED} ({some([*found])}); "
            "measure them alone"
        )
    return list(found)


def _lost(column: Column, rows: int) -> int | None:
    """Return an integer of a column that float64 cannot hold, if there is any."""
    if column.dtype is None or column.dtype.kind not in "iu" or column.dtype.itemsize < 8:
        return None
    step = max(1, _CHECKED_AT_ONCE // prod(column.shape))
    for start in range(0, rows, step):
        if (value := inexact(*column.read(slice(start, min(start + step, rows))))) is not None:
            return value
    return None


def _joined(columns: Sequence[Column], rows: int) -> LazyArray:
    dtype, edges = _common_dtype(columns), [0, *accumulate(prod(x.shape) for x in columns)]

    def read(box: Box) -> Array:
        some_rows, wanted = box
        count = some_rows.stop - some_rows.start
        out, hidden = np.empty((count, wanted.stop - wanted.start), dtype, "F"), None
        for i in range(bisect_right(edges, wanted.start) - 1, bisect_left(edges, wanted.stop)):
            low, high = max(edges[i], wanted.start), min(edges[i + 1], wanted.stop)
            own = np.s_[:, low - edges[i] : high - edges[i]]
            place = np.s_[:, low - wanted.start : high - wanted.start]
            values, nulls = columns[i].read(some_rows)
            size = count, edges[i + 1] - edges[i]
            with np.errstate(invalid="ignore"):  # Any bits may lie under a null.
                out[place] = values.reshape(size)[own]
            if nulls is not None:
                hidden = np.zeros_like(out, bool) if hidden is None else hidden
                hidden[place] = nulls.reshape(size)[own]
        return out if hidden is None else np.ma.array(out, mask=hidden)

    # A list's values lie side by side, so they are read together.
    widest = max((prod(x.shape) for x in columns), default=1)
    chunks = max(1, ROWS // widest), widest
    return LazyArray((rows, edges[-1]), dtype.itemsize, chunks, read)


def array_of(column: Column, rows: int) -> Any:
    """Return one column as an array, which has further axes if the column holds lists."""
    if column.non_numeric:
        raise DTypeError(f"the column holds {column.non_numeric}, not numbers; convert it")
    if column.is_view:
        return column.read(slice(0, rows))[0].reshape(rows)
    dtype = _common_dtype([column])

    def read(box: Box) -> Array:
        values, nulls = column.read(box[0])
        shape, index = (box[0].stop - box[0].start, *column.shape), (slice(None), *box[1:])
        values = values.astype(dtype, copy=False).reshape(shape)[index]
        return values if nulls is None else np.ma.array(values, mask=nulls.reshape(shape)[index])

    return LazyArray((rows, *column.shape), dtype.itemsize, (1, *column.shape), read)
