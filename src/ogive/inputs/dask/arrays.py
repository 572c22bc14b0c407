"""The input kind for Dask arrays. Each chunk is a partition, and is scanned where it lies."""

import math
import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from itertools import accumulate, compress, pairwise, product
from typing import Any, Self

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt
from ogive.core.axes import Axes
from ogive.core.boxes import Box, boxes, shape_of
from ogive.core.companions import Companions
from ogive.core.dtypes import DType
from ogive.core.errors import ArgumentError, DataError
from ogive.inputs.arrays import Arrays
from ogive.inputs.dask.source import DaskSource, Partition
from ogive.inputs.masks import mask_of
from ogive.inputs.source import Chunking, Piece, Source, kept_shape, with_ones
from ogive.inputs.spec import InputSpec

RUNS_ON_CLUSTER = True
_LIKELY_SIZE = 1 << 24


def accepts(data: object) -> bool:
    """Recognise a Dask array without importing Dask."""
    return isinstance(data, getattr(sys.modules.get("dask.array"), "Array", ()))


def open(data: Any, spec: InputSpec) -> Source:
    return DaskArray(data, spec)


class DaskArray(DaskSource):
    def __init__(self, array: Any, spec: InputSpec) -> None:
        from dask.base import get_scheduler

        axes, where = spec.axes(), spec.where
        if accepts(where):
            mask_of(np.zeros(1, where.dtype))  # This checks its dtype without computing it.
        else:
            where = mask_of(where)
        self._array, self._nodata, self._spec = array, spec.nodata, spec
        self._kept = axes.kept(array.shape)
        self.dtype = dtypes.of(array.dtype)
        self.shape = kept_shape(array.shape, self._kept)
        if math.isnan(sum(self.shape if where is None else array.shape + where.shape)):
            raise ArgumentError(
                f"the Dask array has shape {array.shape}, but kept axes and where need known "
                "lengths; call compute_chunk_sizes() first"
            )
        self.keepdims_shape = with_ones(array.shape, self._kept)
        self._where = None if where is None else _aligned(where, array)
        self._edges = [[0, *accumulate(sizes)] for sizes in compress(array.chunks, self._kept)]
        self.arrays = math.prod(compress(array.numblocks, (not kept for kept in self._kept)))
        self.has_whole_slices = self.arrays == 1
        known = not math.isnan(array.size)
        self.size = int(array.size) if known else _LIKELY_SIZE * math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize * known
        self.get = get_scheduler(collections=[array], scheduler=spec.client)
        owner = getattr(self.get, "__self__", None)
        self.client = owner if hasattr(owner, "who_has") else None

    @cached_property
    def _graph(self) -> dict[Any, Any]:
        from dask.highlevelgraph import HighLevelGraph

        arrays = [x for x in (self._array, self._where) if x is not None]
        graph = HighLevelGraph.merge(*(x.__dask_graph__() for x in arrays))
        return dict(self._array.__dask_optimize__(graph, [x.__dask_keys__() for x in arrays]))

    def graph(self) -> Mapping[Any, Any]:
        return self._graph

    def rejoined(self) -> Self:
        """Dask joins the chunks along the kept axes, and cuts them along the others if need be."""
        if all(len(edges) == 2 for edges in self._edges):
            return self
        others = None if math.isnan(self._array.size) else "auto"
        chunks = {axis: -1 if kept else others for axis, kept in enumerate(self._kept)}
        return type(self)(self._array.rechunk(chunks), self._spec)

    def slice_ranges(self, most: int) -> Iterator[Box]:
        """No range crosses the edge of a chunk."""
        for ends in product(*map(pairwise, self._edges)):
            for box in boxes([stop - start for start, stop in ends], most):
                yield _moved(box, [start for start, _ in ends])

    def partitions(self, box: Box) -> list[Partition]:
        pairs = list(zip(self._edges, box, strict=True))
        column = [bisect_right(edges, part.start) - 1 for edges, part in pairs]
        ends = [edges[at : at + 2] for edges, at in zip(self._edges, column, strict=True)]
        shape, own = tuple(stop - start for start, stop in ends), _moved(box, [-x for x, _ in ends])
        opener = partial(_chunk, self.dtype, self._kept, self._nodata, shape, own)
        slices, places = math.prod(shape_of(box)), iter(column)
        nbytes = self.nbytes * slices // (math.prod(self.shape) * self.arrays)
        counts = zip(self._array.numblocks, self._kept, strict=True)
        indices = product(*([next(places)] if kept else range(count) for count, kept in counts))
        return [Partition(nbytes, opener, self._keys(index)) for index in indices]

    def _keys(self, index: tuple[int, ...]) -> tuple[Any, ...]:
        chunk = self._array.name, *index
        if self._where is None:
            return (chunk,)
        counts = zip(index, self._where.numblocks, strict=True)
        return chunk, (self._where.name, *(min(at, count - 1) for at, count in counts))

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        raise NotImplementedError("only tasks read a Dask array")


def _moved(box: Box, shifts: list[int]) -> Box:
    return tuple(slice(x.start + by, x.stop + by) for x, by in zip(box, shifts, strict=True))


def _aligned(where: Any, array: Any) -> Any:
    """Return a mask with the array's rank, and its chunks along the axes that do not broadcast."""
    from dask.array.core import from_array

    shape = (1,) * (array.ndim - where.ndim) + where.shape
    if len(shape) > array.ndim or any(
        n not in (1, m) for n, m in zip(shape, array.shape, strict=True)
    ):
        raise ArgumentError(
            f"where has shape {where.shape}, which does not broadcast to {array.shape}, "
            "that of the data"
        )
    chunks = tuple(
        own if n == sum(own) else (1,) for n, own in zip(shape, array.chunks, strict=True)
    )
    where = where[(None,) * (array.ndim - where.ndim) + (...,)]
    return where.rechunk(chunks) if accepts(where) else from_array(where, chunks, name=False)


def _chunk(
    dtype: DType,
    kept: tuple[bool, ...],
    nodata: float | None,
    shape: tuple[int, ...],
    box: Box,
    chunk: Any,
    where: Any = None,
) -> Arrays:
    """Return a box of the slices of a chunk whose kept axes should have `shape`."""
    name = "a chunk of the Dask array"
    array = values, own, _ = adopt(chunk, name)
    if (own is not dtype and values.size) or values.ndim != len(kept):
        raise DataError(
            f"{name} is {values.ndim}-d {own}, but the array declares {len(kept)}-d {dtype}; "
            "give the call that made it the right dtype and axes"
        )
    if kept_shape(values.shape, kept) != shape:
        raise DataError(
            f"the kept axes of {name} have shape {kept_shape(values.shape, kept)}, but the array "
            f"declares {shape}; call compute_chunk_sizes() first"
        )
    if where is not None:
        where, _, hidden = adopt(where, "where")
        where = where if hidden is None else where & ~hidden
    axes = Axes(tuple(compress(range(len(kept)), kept)))
    source = Arrays([(name, array)], [Companions(where)], axes, nodata, batch_of=dtype)
    return source if shape_of(box) == shape else source.crop(box)
