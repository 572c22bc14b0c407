"""Aligning `where`, `weights` and `by` with data by dimensions, coordinates, rows and columns."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ogive.core.errors import ArgumentError
from ogive.inputs.labelled.lazy import taken, transposed
from ogive.inputs.labelled.names import permutation, shown
from ogive.inputs.labelled.unwrap import Unwrapped
from ogive.sources.faults import note

_FILLS = {"where": ", fill_value=False", "weights": ", fill_value=0", "by": ", fill_value=-1"}


def aligned(keyword: str, own: Unwrapped, data: Unwrapped, name: str) -> Any:
    """Return the array of a companion, such that NumPy's rules broadcast it against the data.

    Names are used only if both have them. Errors call the two `keyword` and `name`.
    """
    if data.xarray is not None:
        if own.xarray is not None:
            indexes = {dim: own.index(axis) for axis, dim in enumerate(own.dims)}
            return _by_dimension(keyword, own.array, indexes, data, name)
        is_series = own.rows is not None and own.array.ndim == 1
        if is_series and own.rows.name in data.dims:
            return _by_dimension(keyword, own.array, {own.rows.name: own.rows}, data, name)
    if own.is_column and data.channels is not None and own.array.ndim == 1:
        return _column_on_table(keyword, own, data, name)
    array = _by_row(keyword, own, data, name)
    if own.channels is not None and data.channels is not None:
        places = {channel: place for place, channel in enumerate(own.channels)}
        if len(places) == len(own.channels) and all(x in places for x in data.channels):
            return taken(array, 1, [places[channel] for channel in data.channels])
    return array


def _by_dimension(
    keyword: str, array: Any, indexes: dict[Hashable, Any], data: Unwrapped, name: str
) -> Any:
    """`indexes` has the name of each of the array's axes, with the labels along it or None."""
    for axis, (dim, own) in enumerate(indexes.items()):
        if dim not in data.dims:
            raise ArgumentError(
                f"{keyword} has the dimension {dim!r}, but {name} has only {data.dims}; "
                f"rename it, or pass {keyword}.values to broadcast by position"
            )
        size, wanted = array.shape[axis], data.array.shape[data.dims.index(dim)]
        other = data.index(data.dims.index(dim))
        if own is None or other is None:
            if size != wanted and not (size == 1 and own is None):
                raise ArgumentError(
                    f"{keyword} has length {size} along {dim!r}, but {name} has {wanted}; "
                    "select the same part of both"
                )
        elif not own.equals(other):
            if (places := permutation(own, other)) is None:
                raise ArgumentError(
                    f"the coordinate {dim!r} of {keyword}, {shown(own)}, does not align with that "
                    f"of {name}, {shown(other)}; " + _remedy(keyword, own, other)
                )
            array = taken(array, axis, places)
    dims = list(indexes)
    return transposed(array, [dims.index(dim) if dim in dims else None for dim in data.dims])


def _remedy(keyword: str, own: Any, other: Any) -> str:
    """Reindexing would match none of the floats that differ by rounding, and so leave all out."""
    are_floats = own.dtype.kind == other.dtype.kind == "f" and len(own) == len(other)
    if are_floats and np.allclose(np.sort(own), np.sort(other), atol=1e-4):
        return (
            f"they differ only by rounding, so give {keyword}.reindex_like(data, method='nearest')"
        )
    return f"select the same labels in both, as with {keyword}.reindex_like(data{_FILLS[keyword]})"


def _column_on_table(keyword: str, own: Unwrapped, table: Unwrapped, name: str) -> Any:
    """A column goes with the rows, unless its index or its length says that it is for columns."""
    assert table.channels is not None
    length = table.array.shape[0]
    has_other_index = own.rows is not None and not own.rows.equals(table.rows)
    if has_other_index and (places := permutation(own.rows, table.channels)) is not None:
        return taken(own.array, 0, places)
    array = _by_row(keyword, own, table, name)
    return transposed(array, [0, None]) if array.shape == (length,) else array


def _by_row(keyword: str, own: Unwrapped, data: Unwrapped, name: str) -> Any:
    """Put the rows of a pandas object in the order of the data's."""
    if own.rows is None or data.rows is None or own.rows.equals(data.rows):
        return own.array
    if (places := permutation(own.rows, data.rows)) is not None:
        return taken(own.array, 0, places)
    if keyword != "where":
        raise ArgumentError(
            f"the index of {keyword}, {shown(own.rows)} of length {len(own.rows):,}, does not "
            f"align with that of {name}, {shown(data.rows)} of length {len(data.rows):,}; pass "
            f"{keyword}.reindex(data.index), or {keyword}.array to match rows by position"
        )
    if len(own.rows) == len(data.rows):
        note("the index of where has other labels than the data's, so rows are matched by position")
    return own.array
