"""The input kind for the objects of other libraries and Dask arrays, alone or in a collection."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import is_array, locate
from ogive.core.axes import Axes, dimension_names, positions_of, without_dimensions
from ogive.core.companions import Codebook, Companions, Labels
from ogive.core.devices import on_gpu
from ogive.core.errors import ArgumentError
from ogive.core.messages import argument
from ogive.inputs import in_memory, streamed
from ogive.inputs.arrays import Entries
from ogive.inputs.dask import arrays as dask_arrays
from ogive.inputs.given import for_entries
from ogive.inputs.labelled import columns
from ogive.inputs.labelled.companions import LazyCompanions
from ogive.inputs.labelled.lazy import as_lazy, fit_in
from ogive.inputs.labelled.lazy_source import LazyArrays
from ogive.inputs.labelled.named import is_name, named
from ogive.inputs.labelled.pooling import Pooling, masked, names_of
from ogive.inputs.labelled.unwrap import TABLE_LAYOUT, Unwrapped, load, unwrap
from ogive.inputs.labels import combined
from ogive.inputs.libraries import holds_labelled, is_dask, library_of
from ogive.inputs.source import Source
from ogive.inputs.spec import InputSpec
from ogive.inputs.tensors import pool

NamedArrays = Sequence[tuple[str, Any, LazyCompanions]]
"""For each array, the name by which errors call it, the array and its companions."""


def open(data: Any, spec: InputSpec) -> Source:
    """`data` may also be plain arrays, whose weights or labels are such objects."""
    spec.check_dim()
    if _entries(data) is None:
        if (reader := _record_batches(data, spec)) is not None:
            return streamed.open(iter(reader), spec)
        return _open_one(data, spec)
    if spec.client is not None:
        raise in_memory.no_cluster(data)
    return _open_several(data, spec) if spec.axis is None else _open_stack(data, spec)


def _entries(data: Any) -> Mapping[Any, Any] | None:
    """Return the entries of a collection, or None if `data` is one array."""
    if library_of(data):
        return None
    if isinstance(data, list | tuple) and holds_labelled(data):
        return dict(enumerate(data))
    return in_memory.entries_of(data)


def _record_batches(data: Any, spec: InputSpec) -> Any:
    """Return the batches of an Arrow stream that is no array, since they may not fit in memory.

    An array as a companion is for all the rows, and so is `equal_samples`.
    """
    given = spec.where, spec.weights, spec.by
    has_arrays = not all(x is None or is_name(x, data) for x in given)
    whole = spec.axis is not None or has_arrays or spec.indexed or spec.equal_samples
    if is_array(data) or not hasattr(data, "__arrow_c_stream__") or library_of(data) != "arrow":
        return None
    if spec.client is not None:
        raise in_memory.no_cluster(data)
    if whole or not columns.has_pyarrow():
        return None
    from ogive.inputs.labelled import arrow

    return arrow.record_batches(data)


def _open_one(data: Any, spec: InputSpec) -> Source:
    given = named(data, spec.where, spec.weights, spec.by)
    found = unwrap(given.data)
    spec = _by_position(found, spec)
    array, companions = found.array, LazyCompanions.of(given, found, "the data")
    if isinstance(array, np.ndarray) and any(map(is_dask, (companions.weights, *companions.by))):
        array = dask_arrays.chunked_like(array, companions, spec.axes())
    source: Source
    if is_dask(array) and not spec.indexed:
        source = dask_arrays.DaskArray(array, companions, spec)
    elif spec.client is not None:
        raise in_memory.no_cluster(data)
    else:
        source = source_of([("the data", array, companions)], spec.axes(), spec)
    if found.dims:
        source.names = replace(names_of(found, spec.axes().kept(array.shape)), xarray=found.xarray)
    source.group_names = given.group_names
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
    arrays = arrays_in(data, pooling, spec.where, spec.weights, spec.by)
    source = source_of(arrays, pooling.axes, spec)
    source.names, source.group_names = pooling.names, pooling.group_names
    source.keepdims_shape = pooling.keepdims_shape(source.result_shape, source.keepdims_shape)
    return source


def _open_stack(data: Any, spec: InputSpec) -> Source:
    """With `axis`, a list is stacked by position, in memory."""
    if isinstance(data, Mapping):
        return in_memory.open(data, spec)  # This raises.
    # A companion with names is for each array, as the stack has no name for its first axis.
    given = {"where": spec.where, "weights": spec.weights, "by": spec.by}
    own = {keyword: x for keyword, x in given.items() if _is_for_each(keyword, x, data[0])}
    pooling, stack, companions = Pooling(Axes()), [], []
    for name, array, lazy in arrays_in(data, pooling, **own):
        array = load(array, name)
        if lazy.where is not None:
            values, dtype, hidden = masked(array, lazy.where, name)
            array = np.ma.array(dtypes.to_numpy(values, dtype), mask=np.asarray(hidden))
        stack.append(array)
        companions.append(lazy._replace(where=None).with_rank(np.shape(array), Axes(), name))
    changes: dict[str, Any] = dict.fromkeys(own)
    if own.keys() - {"where"}:
        _, changes["weights"], changes["by"] = _stacked([x.loaded() for x in companions])
    source = in_memory.open(stack, spec.replace(**{keyword: changes[keyword] for keyword in own}))
    source.group_names = pooling.group_names
    return source


def _is_for_each(keyword: str, given: Any, first: Any) -> bool:
    """Tell whether a companion aligns with each array of a stack, and not with the whole."""
    is_frame = library_of(first) and hasattr(first, "columns")
    if is_name(given, first):
        return isinstance(given, str) or bool(is_frame)
    has_names = bool(library_of(given)) and np.ndim(given) <= np.ndim(first)
    if keyword == "where":
        return has_names
    if isinstance(given, list | tuple):
        return holds_labelled(given)
    # Weights with one axis and no names in common with the data lie along the reduced axis.
    return has_names and bool(is_frame or library_of(given) == library_of(first) == "xarray")


def _stacked(companions: Sequence[Companions]) -> Companions:
    """Stack the weights and the labels of several arrays. Their codebooks are joined end to end."""
    weights = labels = None
    if companions[0].weights is not None:
        weights = np.stack(np.broadcast_arrays(*(np.asarray(x.weights) for x in companions)))
    if own := [combined([x.labels]) for x in companions if x.labels is not None]:
        names: list[Any] = []
        codes = []
        for numbers, codebook in own:
            codes.append(np.where(numbers < 0, -1, numbers + len(names)))
            names += [label for (label,) in codebook.names or ()]
        labels = Labels(np.stack(np.broadcast_arrays(*codes)), Codebook(names=names, missing=-1))
    return Companions(None, weights, labels)


def arrays_in(
    data: Any, pooling: Pooling, where: Any = None, weights: Any = None, by: Any = None
) -> NamedArrays:
    """Return the arrays of a collection, or one array, as `pooling` arranges them."""
    if (entries := _entries(data)) is None:
        return [("the batch", *pooling.take(data, "the batch", where, weights, by))]
    arrays, given = [], for_entries(where, weights, by, list(entries))
    for (key, entry), own in zip(entries.items(), given, strict=True):
        if weights is not None and own["weights"] is None:
            own["weights"] = np.ones(())
        if by is not None and own["by"] is None:
            raise ArgumentError(argument("by") + f" is None for entry {key!r}; label it")
        name = f"entry {key!r}"
        arrays.append((name, *pooling.take(entry, name, **own)))
    return arrays


def must_stream(arrays: NamedArrays, memory: int) -> bool:
    """Tell whether the arrays are too large to load. Those beside a GPU's are always loaded."""
    every = [as_lazy(x) for _, array, companions in arrays for x in (array, *companions.arrays)]
    return not fit_in(memory, every) and not any(on_gpu(array) for _, array, _ in arrays)


def loaded_entries(arrays: NamedArrays) -> tuple[Entries, list[Companions]]:
    entries = [(name, locate(load(array, name), name)) for name, array, _ in arrays]
    return entries, [companions.loaded() for _, _, companions in arrays]


def source_of(arrays: NamedArrays, axes: Axes, spec: InputSpec) -> Source:
    if must_stream(arrays, spec.memory) and not spec.indexed:
        return LazyArrays(arrays, axes, spec)
    return pool(*loaded_entries(arrays), axes, spec.nodata, equal_samples=spec.equal_samples)
