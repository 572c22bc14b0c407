"""Arrays that are read a box at a time, and rearranging them without reading them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from math import isnan, prod
from typing import Any

import numpy as np

from ogive.core.boxes import Box
from ogive.core.companions import Labels
from ogive.core.dtypes import Array
from ogive.core.locks import fork_safe_lock
from ogive.inputs.libraries import is_dask

_NETCDF_LOCK = fork_safe_lock()
"""The netCDF library may be called by only one thread at a time, even for different files."""


@dataclass(frozen=True)
class LazyArray:
    shape: tuple[int, ...]
    itemsize: int
    """At least the bytes in a value. Only a read shows the dtype, since it may unpack values."""
    chunks: tuple[int, ...]
    """The shape of the boxes that are cheapest to read."""
    read: Callable[[Box], Any]
    """Returns a box as an array, a masked array or `Labels`. Threads may call it at once."""
    decodes: bool = False
    """Whether reading it again costs far more than keeping its values."""

    @property
    def ndim(self) -> int:
        return len(self.shape)


def loaded(array: Any) -> Any:
    """Return all of a lazy array. Anything else is returned as it is."""
    if not isinstance(array, LazyArray):
        return array
    return array.read(tuple(slice(0, size) for size in array.shape))


def fit_in(memory: int, arrays: Sequence[Any]) -> bool:
    """Tell whether the lazy ones among `arrays` can be loaded whole, which saves passes.

    They may take a quarter of `memory`, because decoding and masking them takes as much again.
    """
    lazy = [array for array in arrays if isinstance(array, LazyArray)]
    return sum(prod(array.shape) * array.itemsize for array in lazy) <= memory // 4


def of_store(array: Any) -> LazyArray:
    """Wrap an array of Zarr, h5py or h5netcdf."""
    chunks = array.chunks
    return _indexed(array, np.dtype(array.dtype).itemsize, chunks, nullcontext())


def of_netcdf(variable: Any) -> LazyArray:
    with _NETCDF_LOCK:
        # A variable of several files has no `chunking`, and one of netCDF-3 has no chunks.
        chunks = variable.chunking() if hasattr(type(variable), "chunking") else None
        packed = {"scale_factor", "add_offset"} & set(variable.ncattrs())
        itemsize = 8 if packed else np.dtype(variable.dtype).itemsize
        return _indexed(
            variable, itemsize, chunks if isinstance(chunks, list) else None, _NETCDF_LOCK
        )


def of_xarray(variable: Any) -> LazyArray:
    """Wrap an `xarray.Variable` whose values are still in a file."""
    preferred = variable.encoding.get("preferred_chunks") or {}
    chunks = [int(np.max(preferred.get(dim, 1))) for dim in variable.dims]
    # Only a variable from a Zarr store has this key. Any other may come from the netCDF library.
    lock = nullcontext() if "chunks" in variable.encoding else _NETCDF_LOCK
    return _indexed(variable, variable.dtype.itemsize, chunks if preferred else None, lock)


def as_lazy(array: Any) -> Any:
    """Wrap a Dask array of known shape, to compute it in parts. Return any other array as it is."""
    if not is_dask(array) or isnan(array.size):
        return array
    shape, chunks = tuple(map(int, array.shape)), tuple(map(int, array.chunksize))
    return LazyArray(shape, array.itemsize, chunks, lambda box: array[box].compute(), decodes=True)


def of_labels(labels: Labels) -> LazyArray:
    """Wrap labels that are in memory, so that loading them takes no more."""
    codes, codebook = labels
    steps = (1,) * codes.ndim
    return LazyArray(codes.shape, 0, steps, lambda box: Labels(codes[box or ...], codebook))


def _indexed(
    array: Any, itemsize: int, chunks: Sequence[int] | None, lock: AbstractContextManager[Any]
) -> LazyArray:
    def read(box: Box) -> Any:
        with lock:
            return np.asanyarray(array[box or ...])

    shape = tuple(map(int, array.shape))
    steps = tuple(map(int, chunks)) if chunks else (1,) * len(shape)
    return LazyArray(shape, itemsize, steps, read, decodes=bool(chunks))


def transposed(array: Any, order: Sequence[int | None]) -> Any:
    """Return an array with its axes in `order`, in which None adds an axis of length 1."""
    if isinstance(array, Labels):
        return Labels(transposed(array.codes, order), array.codebook)
    old = [axis for axis in order if axis is not None]
    if list(order) == list(range(array.ndim)):
        return array
    if not isinstance(array, LazyArray):
        return array.transpose(old)[tuple(None if axis is None else slice(None) for axis in order)]

    def read(box: Box) -> Any:
        values = array.read(tuple(box[order.index(axis)] for axis in range(array.ndim)))
        return transposed(values, order)

    def moved(sizes: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(1 if axis is None else sizes[axis] for axis in order)

    return replace(array, shape=moved(array.shape), chunks=moved(array.chunks), read=read)


def taken(array: Any, axis: int, places: Sequence[int] | Array) -> Any:
    """Return the entries at `places` along an axis."""
    if isinstance(array, Labels):
        return Labels(taken(array.codes, axis, places), array.codebook)
    index = np.asarray(places, np.intp)
    if np.array_equal(index, np.arange(array.shape[axis])):
        return array
    if not isinstance(array, LazyArray):
        return array[(*(slice(None),) * axis, index)]

    def put(items: tuple[Any, ...], item: Any) -> tuple[Any, ...]:
        return (*items[:axis], item, *items[axis + 1 :])

    def read(box: Box) -> Any:
        wanted = index[box[axis]]
        low, high = (int(wanted.min()), int(wanted.max()) + 1) if len(wanted) else (0, 0)
        return taken(array.read(put(box, slice(low, high))), axis, wanted - low)

    # A few entries may lie anywhere along the axis, so a box is sized for all of it.
    chunks = put(array.chunks, array.shape[axis])
    return replace(array, shape=put(array.shape, len(index)), chunks=chunks, read=read)
