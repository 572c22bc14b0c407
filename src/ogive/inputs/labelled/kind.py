"""The input kind for the objects of other libraries, alone or in a list or dict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import is_array, locate
from ogive.core.axes import Axes, dimension_names, positions_of, without_dimensions
from ogive.core.companions import Companions
from ogive.core.devices import on_gpu
from ogive.inputs import in_memory, streamed
from ogive.inputs.arrays import Entries
from ogive.inputs.companions import companions_of
from ogive.inputs.dask import arrays as dask_arrays
from ogive.inputs.labelled import columns
from ogive.inputs.labelled.lazy import fit_in
from ogive.inputs.labelled.lazy_source import LazyArrays
from ogive.inputs.labelled.masks import aligned
from ogive.inputs.labelled.pooling import Pooling, masked, names_of
from ogive.inputs.labelled.unwrap import TABLE_LAYOUT, Unwrapped, load, unwrap
from ogive.inputs.libraries import holds_labelled, library_of
from ogive.inputs.masks import listed_masks
from ogive.inputs.source import Source
from ogive.inputs.spec import InputSpec
from ogive.inputs.tensors import pool

NamedArrays = Sequence[tuple[str, Any, Any]]
"""For each array, the name by which errors call it, the array and its mask."""


def open(data: Any, spec: InputSpec) -> Source:
    spec.check_dim()
    if library_of(data):
        if (reader := _record_batches(data, spec)) is not None:
            return streamed.open(iter(reader), spec)
        return _open_one(data, spec)
    if spec.client is not None:
        raise in_memory.no_cluster(data)
    return _open_several(data, spec) if spec.axis is None else _open_stack(data, spec)


def _record_batches(data: Any, spec: InputSpec) -> Any:
    """Return the batches of an Arrow stream that is no array, since they may not fit in memory."""
    whole = spec.axis is not None or spec.where is not None or spec.indexed
    if is_array(data) or not hasattr(data, "__arrow_c_stream__") or library_of(data) != "arrow":
        return None
    if spec.client is not None:
        raise in_memory.no_cluster(data)
    if whole or not columns.has_pyarrow():
        return None
    from ogive.inputs.labelled import arrow

    return arrow.record_batches(data)


def _open_one(data: Any, spec: InputSpec) -> Source:
    found = unwrap(data)
    spec = _by_position(found, spec)
    array, mask = found.array, aligned(spec.where, found, "the data")
    if dask_arrays.accepts(array) and not spec.indexed:
        source = dask_arrays.open(array, spec.replace(where=load(mask, "where")))
    elif spec.client is not None:
        raise in_memory.no_cluster(data)
    else:
        source = source_of([("the data", array, mask)], spec.axes(), spec)
    if found.dims:
        source.names = replace(names_of(found, spec.axes().kept(array.shape)), xarray=found.xarray)
    return source


def _by_position(found: Unwrapped, spec: InputSpec) -> InputSpec:
    """Return the arguments with numbers for the names of dimensions."""
    if found.xarray is None:
        if spec.dim is not None:
            raise without_dimensions("the data")
        is_table = found.channels is not None and spec.layout is None
        return spec.replace(layout=TABLE_LAYOUT) if is_table else spec
    if spec.dim is not None:
        axes = positions_of("dim", dimension_names(spec.dim, found.dims), found.dims, "the data")
        return spec.replace(axis=axes, dim=None)
    if spec.per is None or spec.layout is not None:
        return spec
    per = [
        positions_of("per", [item], found.dims, "the data")[0] if isinstance(item, str) else item
        for item in (spec.per if isinstance(spec.per, tuple | list) else [spec.per])
    ]
    return spec.replace(per=per)


def _open_several(data: Any, spec: InputSpec) -> Source:
    if spec.indexed:
        raise in_memory.no_positions()
    pooling = Pooling.of(spec)
    source = source_of(arrays_in(data, spec.where, pooling), pooling.axes, spec)
    source.names = pooling.names
    source.keepdims_shape = pooling.keepdims_shape(source.result_shape, source.keepdims_shape)
    return source


def _open_stack(data: Any, spec: InputSpec) -> Source:
    """With `axis`, a list is stacked by position, in memory."""
    if isinstance(data, Mapping):
        return in_memory.open(data, spec)  # This raises.
    # A mask with names is for each array, as the stack has no name for its first axis.
    named = library_of(spec.where) and np.ndim(spec.where) <= np.ndim(data[0])
    pooling, stack = Pooling(Axes()), []
    for name, array, mask in arrays_in(data, spec.where if named else None, pooling):
        array = load(array, name)
        if mask is not None:
            values, dtype, hidden = masked(array, mask, name)
            array = np.ma.array(dtypes.to_numpy(values, dtype), mask=np.asarray(hidden))
        stack.append(array)
    return in_memory.open(stack, spec.replace(where=None) if named else spec)


def arrays_in(data: Any, where: Any, pooling: Pooling) -> NamedArrays:
    """Return the arrays of a collection, or one array, as `pooling` arranges them."""
    if library_of(data) or not holds_labelled(data):
        return [("the batch", *pooling.take(data, where, "the batch"))]
    entries = data if isinstance(data, Mapping) else dict(enumerate(data))
    masks = listed_masks(where, list(entries))
    pairs = zip(entries.items(), masks * len(entries) if len(masks) == 1 else masks, strict=True)
    return [(name := f"entry {key!r}", *pooling.take(x, mask, name)) for (key, x), mask in pairs]


def must_stream(arrays: NamedArrays, memory: int) -> bool:
    """Tell whether the arrays are too large to load. Those beside a GPU's are always loaded."""
    lazy = [each for _, *both in arrays for each in both]
    return not fit_in(memory, lazy) and not any(on_gpu(array) for _, array, _ in arrays)


def loaded_entries(arrays: NamedArrays) -> tuple[Entries, list[Companions]]:
    entries = [(name, locate(load(array, name), name)) for name, array, _ in arrays]
    return entries, [companions_of(load(mask, "where")) for _, _, mask in arrays]


def source_of(arrays: NamedArrays, axes: Axes, spec: InputSpec) -> Source:
    if must_stream(arrays, spec.memory) and not spec.indexed:
        return LazyArrays(arrays, axes, spec)
    return pool(*loaded_entries(arrays), axes, spec.nodata)
