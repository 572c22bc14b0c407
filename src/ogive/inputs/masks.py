"""Checking `where`: one mask for all the data, or one for each array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import locate
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, DTypeError
from ogive.inputs.libraries import library_of


def masks_for(where: Any, keys: Sequence[Any]) -> list[Array | None]:
    """Return a mask for each entry, or one for all."""
    return [mask_of(mask) for mask in listed_masks(where, keys)]


def listed_masks(where: Any, keys: Sequence[Any]) -> list[Any]:
    """Like `masks_for`, but leave the masks as they were given."""
    if isinstance(where, Mapping):
        if missing := [key for key in keys if key not in where]:
            raise ArgumentError(f"where has no mask for entry {missing[0]!r}; None masks nothing")
        where = [where[key] for key in keys]
    if not lists_masks(where):
        return [where]
    if len(where) != len(keys):
        raise ArgumentError(
            f"where has {len(where)} masks for {len(keys)} arrays; give one each, or one array"
        )
    return list(where)


def lists_masks(where: Any) -> bool:
    return isinstance(where, list | tuple) and not (where and isinstance(where[0], bool | np.bool_))


def mask_of(where: Any) -> Array | None:
    if where is None:
        return None
    if callable(where):
        raise ArgumentTypeError(
            "where is a function, but it takes the mask itself; compute that, as in where=(x > 0), "
            "or leave one value out with nodata"
        )
    if type(where) is not np.ndarray and library_of(where):
        from ogive.inputs.labelled.unwrap import load, unwrap

        where = load(unwrap(where, "where").array, "where")
    values, dtype, hidden = locate(where, "where")
    if dtype is not dtypes.BOOL and values.size:
        raise DTypeError(f"where must be boolean, not {dtype}; try where=(mask != 0)")
    return values if hidden is None else values & ~hidden
