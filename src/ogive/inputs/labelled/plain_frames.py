"""The shortcut for frames that hold only numbers, and no nulls.

Their own library joins the columns, which for a wide frame is a hundred times as fast as describing
each. A function here returns an array, or None for a frame that needs the general way.
"""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.inputs.labelled.frames import ROWS
from ogive.inputs.labelled.lazy import LazyArray
from ogive.sources.tables.exact import EXACT


def of_pandas(frame: Any) -> Any:
    kinds = set(frame.dtypes.tolist())
    if frame.empty or not all(isinstance(x, np.dtype) and x.kind in "biuf" for x in kinds):
        return None
    if len(kinds) == 1:
        # If the columns are one array already, pandas gives a view of it.
        row = frame.iloc[:1]
        if np.may_share_memory(row.to_numpy(), row.to_numpy()):
            return frame.to_numpy()

    def extremes() -> list[float]:
        integers = frame.select_dtypes("integer")
        return [*integers.min(), *integers.max()]

    return _lazy(frame.shape, kinds, lambda box, dtype: frame.iloc[box].to_numpy(dtype), extremes)


def of_polars(frame: Any) -> Any:
    pl, types = sys.modules["polars"], set(frame.dtypes)
    signed = pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64
    if frame.is_empty() or not types <= {*signed, pl.UInt8, pl.UInt16, pl.UInt32}:
        return None
    if any(frame.null_count().row(0)):
        return None
    if len(types) == 1:
        with suppress(RuntimeError):  # This works if the columns lie side by side in memory.
            return frame.to_numpy(allow_copy=False)

    def read(box: Box, dtype: np.dtype[Any]) -> Any:
        part = frame.slice(box[0].start, box[0].stop - box[0].start)
        part = part if box[1] == slice(0, frame.width) else part[:, box[1]]
        return part.to_numpy().astype(dtype, copy=False)

    def extremes() -> list[float]:
        integers = frame.select(pl.col(pl.Int64))
        return [*integers.min().row(0), *integers.max().row(0)]

    kinds = {np.dtype(str(each).lower()) for each in types}
    return _lazy(frame.shape, kinds, read, extremes)


def of_arrow(table: Any) -> Any:
    import pyarrow.compute as pc

    from ogive.sources.tables.arrow import DTYPES

    # pandas says in the metadata which columns of integers are an index, or periods.
    if 0 in table.shape or b"pandas" in (table.schema.metadata or ()):
        return None
    ids, columns = [each.id for each in table.schema.types], table.columns
    if not DTYPES.keys() >= set(ids) or any(column.null_count for column in columns):
        return None

    def read(box: Box, dtype: np.dtype[Any]) -> Array:
        start, count, some = box[0].start, box[0].stop - box[0].start, columns[box[1]]
        out = np.empty((len(some), count), dtype)
        for place, column in enumerate(some):
            out[place] = (column if count == len(table) else column.slice(start, count)).to_numpy()
        return out.T

    def extremes() -> list[float]:
        wide = (x for x, id in zip(columns, ids, strict=True) if _is_wide(DTYPES[id].numpy))
        return [value for column in wide for value in pc.min_max(column).as_py().values()]

    return _lazy(table.shape, {DTYPES[id].numpy for id in set(ids)}, read, extremes)


def _is_wide(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8


def _lazy(
    shape: tuple[int, int],
    kinds: set[np.dtype[Any]],
    read: Callable[[Box, np.dtype[Any]], Array],
    extremes: Callable[[], Iterable[float]],
) -> LazyArray | None:
    """`extremes` gives the least and the greatest values of the columns of 64-bit integers."""
    dtype = np.result_type(*kinds)
    may_round = dtype.kind == "f" and any(map(_is_wide, kinds))
    if may_round and any(abs(float(value)) >= EXACT for value in extremes()):
        return None
    return LazyArray(shape, dtype.itemsize, (ROWS, 1), lambda box: read(box, dtype))
