"""From whatever a caller passes as `data` and `where` to a source."""

import os
import reprlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import is_array, is_array_type, is_tensor, locate
from ogive.core.axes import Axes
from ogive.core.batch import Batch
from ogive.core.device_array import DeviceArray
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, DTypeError
from ogive.inputs.arrays import Arrays
from ogive.inputs.batch_buffer import Entries, Masks
from ogive.inputs.source import Source
from ogive.inputs.stream import Stream, once, replayed
from ogive.inputs.streamed import Streamed
from ogive.inputs.tensors import Flat, pool
from ogive.measure.order import check_indexed
from ogive.stats.planner import block_bytes
from ogive.stats.request import Request


def source_of(
    data: Any,
    axis: Any,
    per: Any,
    layout: Any,
    where: Any,
    request: Request,
    indexed: bool = False,
    client: Any = None,
) -> Source:
    plain = axis is per is layout is where is client is request.nodata is None and not indexed
    if plain and (flat := Flat.of(_listed(data))):
        return flat
    in_memory = client is None and (type(data) is np.ndarray or is_tensor(data))
    if not in_memory and (
        source := _stored(data, axis, per, layout, where, request, indexed, client)
    ):
        return source
    if stream := stream_of(data):
        return _streamed(stream, axis, per, layout, where, request, indexed)
    own_layout = None
    if isinstance(data, Batch):
        own_layout, data = data.layout or None, list(data)
    axes = Axes.parse(axis, per, layout, own_layout)
    if axis is not None and _entries(data) is not None:
        shape = _stacked_shape(data)
        kept = axes.kept(shape)
        if not (kept[0] or indexed) and where is None:
            # To reduce the stack's own axis is to pool the arrays, which needs no copy.
            per = tuple(i for i, keep in enumerate(kept[1:]) if keep)
            source = arrays_of(data, Axes(per), None, request)
            source.keepdims_shape = (1, *source.keepdims_shape)
            return source
        data = stacked(data)
    if indexed:
        check_indexed(axes, axis, request.method_name, _entries(data) is None)
    return arrays_of(data, axes, where, request)


def _stored(
    data: Any,
    axis: Any,
    per: Any,
    layout: Any,
    where: Any,
    request: Request,
    indexed: bool,
    client: Any,
) -> Source | None:
    """Return the source of files or of a Dask array, if `data` is either."""
    # These are imported late, because they would add a tenth to the first call on an array.
    from ogive.inputs.dask import clients
    from ogive.inputs.dask.arrays import Chunked, is_dask_array
    from ogive.inputs.dask.files import ClusterFiles
    from ogive.inputs.files import Files
    from ogive.sources import dataset
    from ogive.sources.dataset import Dataset

    if client is not None:
        clients.check(client)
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
        files = Files if client is None else partial(ClusterFiles, client)
        return files(dataset.catalog_of(data), masks, axes, request.nodata, limit)
    if is_dask_array(data):
        axes = Axes.parse(axis, per, layout)
        if indexed:
            check_indexed(axes, axis, request.method_name, False)
        if is_dask_array(where):
            _mask(np.zeros(1, where.dtype))  # For its error.
        elif where is not None:
            where = _mask(where)
        return Chunked(data, where, axes, request.nodata, client)
    if client is not None:
        raise ArgumentError(
            f"client measures files and Dask arrays, not this {type(data).__name__}; "
            "leave client out, or pass dask.array.from_array(...)"
        )
    return None


def stream_of(data: Any) -> Stream | None:
    """Return the stream that `data` is, if it is one."""
    if isinstance(data, Stream):
        return data
    if hasattr(type(data), "_stream"):  # A pipeline, whose modules need not be imported to tell.
        stream: Stream = data._stream()
        return stream
    if is_array(data) or isinstance(data, list | tuple | Mapping | range | str | bytes):
        return None
    return once(data) if isinstance(data, Iterable) else replayed(data) if callable(data) else None


def _streamed(
    stream: Stream, axis: Any, per: Any, layout: Any, where: Any, request: Request, indexed: bool
) -> Streamed:
    if axis is not None:
        raise ArgumentError(
            f"axis={axis!r} needs one array, not a stream; per names the axes of each to keep"
        )
    if indexed:
        check_indexed(Axes(), None, request.method_name, False)
    if isinstance(where, Mapping) or _lists_masks(where):
        raise ArgumentError(
            "a stream takes one mask as where, for all its arrays; to give each its own, "
            "yield masked arrays or use Meter.update(batch, where)"
        )
    mask, axes = None if where is None else _mask(where), partial(Axes.parse, None, per, layout)
    return Streamed(stream, axes, mask, request.nodata, request.memory // 16)


def arrays_of(data: Any, axes: Axes, where: Any, request: Request) -> Arrays:
    return pool(*_adopted(data, where, "the data"), axes, request.nodata)


def batch_of(data: Any, where: Any) -> tuple[Entries, Masks]:
    """Return the arrays in a meter's batch, and a mask for each."""
    if type(data) is np.ndarray or is_array(data):
        return [("the batch", locate(data))], [None if where is None else _mask(where)]
    if not isinstance(data, list | tuple | Mapping | Number | range):
        raise ArgumentTypeError(
            f"a batch is an array, or a list or dict of arrays, not {reprlib.repr(data)}; "
            "give a stream's arrays one at a time, and files to summarize"
        )
    return _adopted(data, where, "the batch")


def _adopted(data: Any, where: Any, name: str) -> tuple[Entries, Masks]:
    entries = _entries(data)
    if entries is None:
        return [(name, locate(data))], [None if where is None else _mask(where)]
    arrays = [(name := f"entry {key!r}", locate(entry, name)) for key, entry in entries.items()]
    masks = _masks(where, list(entries))
    return arrays, masks * len(arrays) if len(masks) == 1 else masks


def tensors_in(data: Any) -> list[Any]:
    """Return the torch tensors that `data` is or holds."""
    torch = sys.modules.get("torch")
    if torch is None or type(data) is np.ndarray:
        return []
    return [entry for entry in _listed(data) if isinstance(entry, torch.Tensor)]


def _listed(data: Any) -> Sequence[Any]:
    if isinstance(data, Mapping):
        return list(data.values())
    return data if isinstance(data, list | tuple) else [data]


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
        kinds = set(map(type, data))
        if any(map(is_array_type, kinds - set(np.ScalarType))):
            return dict(enumerate(data))
        ragged = kinds & {list, tuple} and (
            not kinds <= {list, tuple} or len(set(map(len, data))) > 1
        )
        return dict(enumerate(data)) if ragged else None
    raise ArgumentTypeError(
        "data is an array, a list or dict of arrays, a stream of them, a path or a Dataset, "
        f"not {reprlib.repr(data)}"
    )


def _stacked_shape(data: Any) -> tuple[int, ...]:
    if isinstance(data, Mapping):
        raise ArgumentError("axis needs one array, not a dict; per names the axes of each to keep")
    shapes = {locate(entry, f"entry {i}").values.shape for i, entry in enumerate(data)}
    if len(shapes) > 1:
        raise ArgumentError(
            f"with axis, a list is stacked, so its arrays need one shape, "
            f"not {sorted(shapes)[:2]}; per pools arrays of different shapes"
        )
    return len(data), *shapes.pop()


def stacked(data: Any) -> Any:
    """Return the array that stacks a list's arrays, in the dtype that holds them all exactly."""
    arrays = [(name := f"entry {i}", locate(entry, name)) for i, entry in enumerate(data)]
    source = pool(arrays, [None] * len(arrays), Axes(), None)
    dtype, tensors = source.dtype, tensors_in(data)
    if tensors or source.on_device:
        import torch

        # Another library's array has come through DLPack, which `as_tensor` would not use.
        given = [
            x.values.tensor if isinstance(x.values, DeviceArray) and not is_tensor(entry) else entry
            for entry, (_, x) in zip(data, arrays, strict=True)
        ]
        device, kind = source.home, getattr(torch, dtype.name)
        return torch.stack([torch.as_tensor(x, device=device).to(kind) for x in given])
    values = np.stack([dtypes.to_numpy(x.values, x.dtype) for _, x in arrays], dtype=dtype.numpy)
    if all(x.hidden is None for _, x in arrays):
        return values
    return np.ma.array(values, mask=[np.ma.getmaskarray(entry) for entry in data])


def _masks(where: Any, keys: Sequence[Any]) -> list[Array | None]:
    """Return a mask for each entry, or one for all."""
    if isinstance(where, Mapping):
        if missing := [key for key in keys if key not in where]:
            raise ArgumentError(f"where has no mask for entry {missing[0]!r}; None masks nothing")
        where = [where[key] for key in keys]
    if not _lists_masks(where):
        return [None if where is None else _mask(where)]
    if len(where) != len(keys):
        raise ArgumentError(
            f"where has {len(where)} masks for {len(keys)} arrays; give one each, or one array"
        )
    return [None if mask is None else _mask(mask) for mask in where]


def _lists_masks(where: Any) -> bool:
    return isinstance(where, list | tuple) and not (where and isinstance(where[0], bool | np.bool_))


def _mask(where: Any) -> Array:
    values, dtype, hidden = locate(where, "where")
    if dtype is not dtypes.BOOL and values.size:
        raise DTypeError(f"where must be boolean, not {dtype}; try where=(mask != 0)")
    return values if hidden is None else values & ~hidden
