"""From whatever a caller passes as `data` and `where` to a source."""

import os
import reprlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import Adopted, adopt, is_array, is_tensor
from ogive.core.axes import Axes
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, DTypeError, OgiveError
from ogive.measure.order import check_indexed
from ogive.measure.request import Request
from ogive.measure.strategy import block_bytes
from ogive.runners.arrays import Arrays
from ogive.runners.files import Files
from ogive.runners.source import Source
from ogive.sources import dataset
from ogive.sources.dataset import Dataset


def source_of(
    data: Any, axis: Any, per: Any, layout: Any, where: Any, request: Request, indexed: bool = False
) -> Source:
    if _is_path(data) or (isinstance(data, list | tuple) and data and _is_path(data[0])):
        data = dataset.open(data)
    if isinstance(data, Dataset):
        axes = Axes.parse(axis, per, layout, data.layout)
        if axis is not None and len(data) > 1:
            raise ArgumentError(
                f"axis needs one array, but the files hold {len(data)}; "
                "per names the axes of each that are kept"
            )
        if indexed:
            check_indexed(axes, axis, request.method_name, False)
        masks, limit = _masks(where, data.names), block_bytes(request.memory) // 2
        return Files(dataset.catalog_of(data), masks, axes, request.nodata, limit)
    axes = Axes.parse(axis, per, layout)
    if axis is not None and _entries(data) is not None:
        data = stacked(data)
    if indexed:
        check_indexed(axes, axis, request.method_name, _entries(data) is None)
    return arrays_of(data, axes, where, request)


def arrays_of(data: Any, axes: Axes, where: Any, request: Request) -> Arrays:
    entries = _entries(data)
    if entries is None:
        mask = None if where is None else _mask(where)
        return Arrays([("the data", _adopt(data))], [mask], axes, request.nodata)
    arrays = [(name := f"entry {key!r}", _adopt(entry, name)) for key, entry in entries.items()]
    masks = _masks(where, list(entries))
    return Arrays(arrays, masks * len(arrays) if len(masks) == 1 else masks, axes, request.nodata)


def tensors_in(data: Any) -> list[Any]:
    """Return the torch tensors that `data` is or holds."""
    torch = sys.modules.get("torch")
    if torch is None or type(data) is np.ndarray:
        return []
    if isinstance(data, Mapping):
        data = list(data.values())
    entries = data if isinstance(data, list | tuple) else [data]
    return [entry for entry in entries if isinstance(entry, torch.Tensor)]


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _entries(data: Any) -> Mapping[Any, Any] | None:
    """Return the entries of a collection, or None if `data` is one array."""
    if is_array(data) or isinstance(data, Number | range):
        return None
    if isinstance(data, Mapping):
        if not data:
            raise ArgumentError("the dict is empty; it should map names to arrays")
        return data
    if isinstance(data, list | tuple):
        if any(is_array(entry) and not isinstance(entry, np.generic) for entry in data[:1]):
            return dict(enumerate(data))
        nested = bool(data) and isinstance(data[0], list | tuple)
        ragged = (
            len({len(x) if hasattr(x, "__len__") else -1 for x in data}) > 1 if nested else False
        )
        return dict(enumerate(data)) if ragged else None
    if isinstance(data, Iterable) and not isinstance(data, bytes):
        raise ArgumentTypeError(
            f"cannot measure a {type(data).__name__}; if it yields arrays, pass list(...) of it"
        )
    raise ArgumentTypeError(
        f"data is an array, a list or dict of arrays, a path or a Dataset, not {reprlib.repr(data)}"
    )


def _adopt(data: Any, name: str = "") -> Adopted:
    try:
        return adopt(data)
    except OgiveError as error:
        raise type(error)(f"{name}: {error}" if name else str(error)) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise ArgumentTypeError(
            f"{name or 'the data'} is not an array of numbers: {error}"
        ) from None


def stacked(data: Any) -> Any:
    """With `axis`, a list means the array that stacks it."""
    if isinstance(data, Mapping):
        raise ArgumentError("axis needs one array, not a dict; per names the axes of each to keep")
    if len(shapes := {tuple(x.shape if is_tensor(x) else np.shape(x)) for x in data}) > 1:
        raise ArgumentError(
            f"with axis, a list is stacked, so its arrays need one shape, "
            f"not {sorted(shapes)[:2]}; per pools arrays of different shapes"
        )
    if tensors_in(data):
        import torch

        return torch.stack([torch.as_tensor(entry) for entry in data])
    masked = any(isinstance(entry, np.ma.MaskedArray) for entry in data)
    return np.ma.stack(data) if masked else np.stack(data)


def _masks(where: Any, keys: Sequence[Any]) -> list[Array | None]:
    """Return a mask for each entry, or one for all."""
    if isinstance(where, Mapping):
        if missing := [key for key in keys if key not in where]:
            raise ArgumentError(f"where has no mask for entry {missing[0]!r}; None masks nothing")
        where = [where[key] for key in keys]
    if not isinstance(where, list | tuple):
        return [None if where is None else _mask(where)]
    if len(where) != len(keys):
        raise ArgumentError(
            f"where has {len(where)} masks for {len(keys)} arrays; give one each, or one array"
        )
    return [None if mask is None else _mask(mask) for mask in where]


def _mask(where: Any) -> Array:
    values, dtype, hidden = _adopt(where, "where")
    if dtype is not dtypes.BOOL and values.size:
        raise DTypeError(f"where must be boolean, not {dtype}; try where=(mask != 0)")
    return values if hidden is None else values & ~hidden
