"""Taking another library's object apart into an array and the names that go with it."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ogive.core.adopt import explained, is_array
from ogive.core.errors import ArgumentTypeError, missing_extra
from ogive.inputs.labelled import columns, frames, lazy, plain_frames
from ogive.inputs.libraries import library_of
from ogive.sources.faults import note

TABLE_LAYOUT = "NC"
_PACKING = "_FillValue", "missing_value", "scale_factor", "add_offset"


@dataclass(frozen=True)
class Unwrapped:
    array: Any
    """A `LazyArray`, or anything else that the other kinds of input take as one array."""
    xarray: Any = None
    """The `DataArray` that it came from, if it did."""
    channels: Sequence[Hashable] | None = None
    """The names of its channels, if it is a table."""
    rows: Any = None
    """The index of a pandas object, by which masks are aligned."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """What each column of a table that is not measured holds."""
    is_column: bool = False

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The name of each axis, or () if they have none."""
        if self.xarray is not None:
            return tuple(self.xarray.dims)
        return () if self.channels is None else tuple(TABLE_LAYOUT)

    def index(self, axis: int) -> Any:
        """Return the labels along an axis as a list or a pandas index, or else None."""
        if self.xarray is None:
            return self.channels if axis == 1 else None
        dim, coords = self.xarray.dims[axis], self.xarray.coords.variables
        return coords[dim].to_index() if dim in coords and coords[dim].dims == (dim,) else None


def unwrap(data: Any, name: str = "", before: Mapping[str, str] | None = None) -> Unwrapped:
    """Take `data` apart, without reading a lazy array. Errors refer to it as `name`.

    If it is pooled with earlier objects, `before` is the first one's `left_out`.
    """
    if not (library := library_of(data)):
        return Unwrapped(data)
    return explained(partial(_OPENERS[library], before=before), data, name)


def load(array: Any, name: str = "") -> Any:
    """Return all of a lazy array, or any other array as it is. Errors refer to it as `name`."""
    return explained(lazy.loaded, array, name)


def _xarray(data: Any, before: Mapping[str, str] | None) -> Unwrapped:
    xr = sys.modules["xarray"]
    data = data if isinstance(data, xr.DataArray) else xr.DataArray(data)
    variable = data.variable
    # xarray has no public way to ask this. `data` would load the values, and keep them.
    if not variable._in_memory and type(variable._data).__module__.startswith("xarray."):
        return Unwrapped(lazy.of_xarray(variable), data)
    return Unwrapped(unwrap(variable.data).array, data)


def _dataset(data: Any, before: Mapping[str, str] | None) -> Unwrapped:
    raise ArgumentTypeError(
        "an xarray Dataset holds several arrays, and one is needed here; "
        f"pass a variable, such as dataset[{next(iter(data), 'name')!r}]"
    )


def _pandas(data: Any, before: Mapping[str, str] | None) -> Unwrapped:
    pd = sys.modules["pandas"]
    if not isinstance(data, pd.DataFrame):
        array = frames.array_of(columns.of_pandas(data), len(data))
        rows = data.index if isinstance(data, pd.Series) else None
        return Unwrapped(array, rows=rows, is_column=True)
    if not before and (array := plain_frames.of_pandas(data)) is not None:
        return Unwrapped(array, channels=data.columns, rows=data.index)
    described = [(name, columns.of_pandas(column)) for name, column in data.items()]
    return _table(frames.frame_of(described, len(data), before), data.index)


def _polars(data: Any, before: Mapping[str, str] | None) -> Unwrapped:
    pl = sys.modules["polars"]
    if isinstance(data, pl.Series) and data.dtype != pl.Struct:
        return Unwrapped(frames.array_of(columns.of_polars(data), len(data)), is_column=True)
    frame = data.struct.unnest() if isinstance(data, pl.Series) else data
    if not before and (array := plain_frames.of_polars(frame)) is not None:
        return Unwrapped(array, channels=frame.columns)
    described = [(column.name, columns.of_polars(column)) for column in frame.get_columns()]
    return _table(frames.frame_of(described, len(frame), before))


def _arrow(data: Any, before: Mapping[str, str] | None) -> Unwrapped:
    if not columns.has_pyarrow():
        if is_array(data):
            return Unwrapped(np.asanyarray(data))
        raise missing_extra(f"reading this {type(data).__name__} needs pyarrow", "tables")
    from ogive.inputs.labelled import arrow

    data = arrow.imported(data)
    if not hasattr(data, "schema"):
        return Unwrapped(frames.array_of(arrow.column(data), len(data)), is_column=True)
    if not before and (array := plain_frames.of_arrow(data)) is not None:
        return Unwrapped(array, channels=data.column_names)
    return _table(frames.frame_of(arrow.columns_of(data), len(data), before))


def _table(frame: frames.Frame, rows: Any = None) -> Unwrapped:
    return Unwrapped(frame.array, channels=frame.channels, rows=rows, left_out=frame.left_out)


def _store(data: Any, before: Mapping[str, str] | None) -> Unwrapped:
    array = lazy.of_store(data)
    if before is None and (found := [name for name in _PACKING if name in data.attrs]):
        note(
            f"this {type(data).__name__} is measured as indexing gives it, whatever its "
            f"{found[0]} says; pass its file's path, or open it with xarray, to apply that"
        )
    return Unwrapped(array)


def _netcdf(data: Any, before: Mapping[str, str] | None) -> Unwrapped:
    return Unwrapped(lazy.of_netcdf(data))


_OPENERS = {
    "xarray": _xarray,
    "dataset": _dataset,
    "pandas": _pandas,
    "polars": _polars,
    "arrow": _arrow,
    "store": _store,
    "netcdf": _netcdf,
}
