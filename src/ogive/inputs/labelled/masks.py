"""Aligning `where` with data by the names of their dimensions, coordinates, rows and columns."""

from typing import Any

import numpy as np

from ogive.core.device_array import DeviceArray
from ogive.core.devices import download
from ogive.core.errors import ArgumentError
from ogive.inputs.labelled.lazy import LazyArray, taken, transposed
from ogive.inputs.labelled.names import permutation, shown
from ogive.inputs.labelled.unwrap import Unwrapped, unwrap
from ogive.inputs.masks import mask_of
from ogive.sources.faults import note


def aligned(where: Any, data: Unwrapped, name: str) -> Any:
    """Return `where` as a mask that NumPy's rules broadcast against the data, or as None.

    Names are used only if both have them.
    """
    if where is None:
        return None
    # The columns of a mask that hold no numbers are those that the data has already noted.
    mask = unwrap(where, "where", data.left_out or None)
    if mask.xarray is not None and data.xarray is not None:
        return _by_dimension(mask, data, name)
    if mask.is_column and data.channels is not None and mask.array.ndim == 1:
        return _column_on_table(mask, data)
    array = _by_row(mask, data)
    if mask.channels is not None and data.channels is not None:
        places = {channel: place for place, channel in enumerate(mask.channels)}
        if len(places) == len(mask.channels) and all(x in places for x in data.channels):
            return taken(array, 1, [places[channel] for channel in data.channels])
    return array


def _by_dimension(mask: Unwrapped, data: Unwrapped, name: str) -> Any:
    array = mask.array
    for axis, dim in enumerate(mask.dims):
        if dim not in data.dims:
            raise ArgumentError(
                f"where has the dimension {dim!r}, but {name} has only {data.dims}; "
                "rename it, or pass where.values to broadcast by position"
            )
        size, wanted = array.shape[axis], data.array.shape[data.dims.index(dim)]
        own, other = mask.index(axis), data.index(data.dims.index(dim))
        if own is None or other is None:
            if size != wanted and not (size == 1 and own is None):
                raise ArgumentError(
                    f"where has length {size} along {dim!r}, but {name} has {wanted}; "
                    "select the same part of both"
                )
        elif not own.equals(other):
            if (places := permutation(own, other)) is None:
                raise ArgumentError(
                    f"the coordinate {dim!r} of where, {shown(own)}, does not align with that of "
                    f"{name}, {shown(other)}; select the same labels in both, as with "
                    "where.reindex_like(data, fill_value=False)"
                )
            array = taken(array, axis, places)
    return transposed(array, [mask.dims.index(x) if x in mask.dims else None for x in data.dims])


def _column_on_table(mask: Unwrapped, table: Unwrapped) -> Any:
    """A column of booleans picks rows, unless its index or length says that it picks columns."""
    assert table.channels is not None
    length = table.array.shape[0]
    has_other_index = mask.rows is not None and not mask.rows.equals(table.rows)
    if has_other_index and (places := permutation(mask.rows, table.channels)) is not None:
        return taken(mask.array, 0, places)
    if mask.array.shape != (length,):
        return mask.array
    return transposed(_by_row(mask, table), [0, None])


def _by_row(mask: Unwrapped, data: Unwrapped) -> Any:
    """Put the rows of a pandas mask in the order of the data's."""
    if mask.rows is None or data.rows is None or mask.rows.equals(data.rows):
        return mask.array
    if (places := permutation(mask.rows, data.rows)) is not None:
        return taken(mask.array, 0, places)
    if len(mask.rows) == len(data.rows):
        note("the index of where has other labels than the data's, so rows are matched by position")
    return mask.array


def on_host(mask: Any) -> Any:
    """Return a mask as a lazy array, or as booleans in the host's memory."""
    if mask is None or isinstance(mask, LazyArray):
        return mask
    found: Any = mask_of(mask)
    return download(found.tensor) if isinstance(found, DeviceArray) else np.asarray(found)
