"""The input kind for arrays, tensors, and lists and dicts of them."""

import reprlib
import sys
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import is_array, is_array_type, is_tensor, locate
from ogive.core.axes import Axes
from ogive.core.batch import Batch
from ogive.core.companions import NO_COMPANIONS, Companions
from ogive.core.device_array import DeviceArray
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.inputs.arrays import Arrays, Entries
from ogive.inputs.companions import check_flat_lists, companions_for, companions_of
from ogive.inputs.source import Source
from ogive.inputs.spec import InputSpec
from ogive.inputs.tensors import FlatTensors, pool

RUNS_ON_CLUSTER = False


def accepts(data: object) -> bool:
    """It is the last kind to be tried, and its errors say what `data` may be."""
    return True


def open(data: Any, spec: InputSpec) -> Source:
    if spec.is_plain and spec.axis is None and (flat := FlatTensors.of(_listed(data))):
        return flat
    own_layout = None
    if isinstance(data, Batch):
        own_layout, data = data.layout or None, list(data)
    axes = spec.cached_axes(own_layout)
    if spec.axis is not None and entries_of(data) is not None:
        kept = axes.kept(_stacked_shape(data))
        if not (kept[0] or spec.indexed or spec.weighs_or_groups) and spec.where is None:
            # Reducing the axis of the stack is the same as pooling, which needs no copy.
            per = tuple(i for i, keep in enumerate(kept[1:]) if keep)
            source = arrays_of(data, Axes(per), None, spec.nodata)
            source.keepdims_shape = (1, *source.keepdims_shape)
            return source
        data = _stacked(data)
    if spec.indexed and entries_of(data) is not None:
        raise no_positions()
    entries, companions = _adopted(data, "the data", spec.where, spec.weights, spec.by)
    return pool(entries, companions, axes, spec.nodata, equal_samples=spec.equal_samples)


def no_positions() -> ArgumentError:
    return ArgumentError(
        "return_index needs one array in memory, not a collection, files, a stream or a Dask array"
    )


def no_cluster(data: object) -> ArgumentError:
    return ArgumentError(
        f"client measures files and Dask arrays, not this {type(data).__name__}; "
        "leave client out, or pass dask.array.from_array(...)"
    )


def arrays_of(data: Any, axes: Axes, where: Any, nodata: float | None) -> Arrays:
    return pool(*_adopted(data, "the data", where), axes, nodata)


def batch_of(
    data: Any, where: Any, weights: Any = None, by: Any = None
) -> tuple[Entries, list[Companions]]:
    """Return the arrays in a meter's batch, and the companions of each."""
    if type(data) is np.ndarray or is_array(data):
        return [("the batch", locate(data))], [companions_of(where, weights, by)]
    if not isinstance(data, list | tuple | Mapping | Number | range):
        raise ArgumentTypeError(
            f"a batch is an array, or a list or dict of arrays, not {reprlib.repr(data)}; "
            "give a stream's arrays one at a time, and files to summarize"
        )
    return _adopted(data, "the batch", where, weights, by)


def _adopted(
    data: Any, name: str, where: Any, weights: Any = None, by: Any = None
) -> tuple[Entries, list[Companions]]:
    entries = entries_of(data)
    if entries is None:
        return [(name, locate(data))], [companions_of(where, weights, by)]
    arrays = [(name := f"entry {key!r}", locate(entry, name)) for key, entry in entries.items()]
    if where is weights is by is None:
        return arrays, [NO_COMPANIONS] * len(arrays)
    check_flat_lists({"weights": weights, "by": by}, len(arrays))
    companions = companions_for(where, weights, by, list(entries))
    return arrays, companions * len(arrays) if len(companions) == 1 else companions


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


def entries_of(data: Any) -> Mapping[Any, Any] | None:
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


def _stacked(data: Any) -> Any:
    """Stack a list's arrays, in the dtype that holds them all exactly."""
    arrays = [(name := f"entry {i}", locate(entry, name)) for i, entry in enumerate(data)]
    source = pool(arrays, [NO_COMPANIONS] * len(arrays), Axes(), None)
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
    none = np.zeros(values.shape[1:], bool)
    return np.ma.array(values, mask=[none if x.hidden is None else x.hidden for _, x in arrays])
