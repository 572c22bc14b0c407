"""A Dask array as a source. Each chunk is a partition, and is scanned where it lies."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, compress, pairwise, product
from typing import Any, Self
from uuid import uuid4

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt
from ogive.core.axes import Axes
from ogive.core.boxes import Box, boxes, shape_of
from ogive.core.companions import Codebook, Labels
from ogive.core.dtypes import Array, DType
from ogive.core.errors import ArgumentError, DataError
from ogive.core.record import Record
from ogive.inputs.arrays import Arrays
from ogive.inputs.companions import weights_of
from ogive.inputs.dask.source import DaskSource, Partition
from ogive.inputs.labelled.companions import LazyCompanions
from ogive.inputs.labelled.unwrap import load
from ogive.inputs.labels import labels_of
from ogive.inputs.libraries import is_dask
from ogive.inputs.masks import mask_of
from ogive.inputs.source import Chunking, Piece, Source, kept_shape, with_ones
from ogive.inputs.spec import InputSpec

_LIKELY_SIZE = 1 << 24


def chunked_like(array: Array, companions: LazyCompanions, axes: Axes) -> Any:
    """Return a NumPy array as a Dask array with the chunks of its largest Dask companion."""
    from dask.array.core import normalize_chunks

    _check_known(companions.arrays)
    ranked = companions.with_rank(array.shape, axes, "the data")
    model = max(filter(is_dask, ranked.arrays), key=lambda x: x.size)
    pairs = zip(model.chunks, array.shape, strict=True)
    chunks = tuple(own if sum(own) == size else "auto" for own, size in pairs)
    return _from_views(array, normalize_chunks(chunks, array.shape, dtype=array.dtype))


class DaskArray(DaskSource):
    def __init__(self, array: Any, companions: LazyCompanions, spec: InputSpec) -> None:
        from dask.base import get_scheduler

        axes = spec.axes()
        self._array, self._companions, self._spec = array, companions, spec
        self._kept = axes.kept(array.shape)
        self.dtype = dtypes.of(array.dtype)
        self.shape = kept_shape(array.shape, self._kept)
        if companions.arrays or math.isnan(sum(self.shape)):
            _check_known([array, *companions.arrays])
        self.keepdims_shape = with_ones(array.shape, self._kept)
        self._chunked, self._codebooks = _chunked(companions, array, axes)
        self.weighted, self.grouped = companions.weights is not None, bool(companions.by)
        self.equal_samples = spec.equal_samples
        self._edges = [[0, *accumulate(sizes)] for sizes in compress(array.chunks, self._kept)]
        self.arrays = math.prod(compress(array.numblocks, (not kept for kept in self._kept)))
        known = not math.isnan(array.size)
        self.size = int(array.size) if known else _LIKELY_SIZE * math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize * known
        self.get = get_scheduler(collections=[array], scheduler=spec.client)
        owner = getattr(self.get, "__self__", None)
        self.client = owner if hasattr(owner, "who_has") else None

    @cached_property
    def _graph(self) -> dict[Any, Any]:
        from dask.highlevelgraph import HighLevelGraph

        arrays = [self._array, *self._chunked.arrays]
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
        other = type(self)(self._array.rechunk(chunks), self._companions, self._spec)
        other.groups = self.groups
        return other

    def labels_only(self) -> Source:
        """Zeros stand in for the data, and are not repeated where the labels are."""
        from dask.array.wrap import zeros

        if not self.size:
            return self
        by = self._chunked.by
        chunks = tuple(max(some, key=sum) for some in zip(*(x.chunks for x in by), strict=True))
        blank = zeros(tuple(map(sum, chunks)), chunks=chunks, dtype=np.uint8)
        other = DaskArray(blank, LazyCompanions(by=by), InputSpec())
        other._codebooks, other.get, other.client = self._codebooks, self.get, self.client
        return other

    def tiles(self) -> Sequence[Box]:
        """The chunks are tiles if the reduced axes are not cut."""
        return list(self.slice_ranges(max(1, math.prod(self.shape)))) if self.arrays == 1 else ()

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
        opener = _ChunkOpener(
            dtype=self.dtype, kept=self._kept, shape=shape, box=own, nodata=self._spec.nodata,
            equal_samples=self.equal_samples, kinds=self._chunked.map(lambda _: True),
            codebooks=self._codebooks,
        )  # fmt: skip
        slices, places = math.prod(shape_of(box)), iter(column)
        nbytes = self.nbytes * slices // (math.prod(self.shape) * self.arrays)
        counts = zip(self._array.numblocks, self._kept, strict=True)
        indices = product(*([next(places)] if kept else range(count) for count, kept in counts))
        return [Partition(nbytes, opener, self._keys(index)) for index in indices]

    def _keys(self, index: tuple[int, ...]) -> tuple[Any, ...]:
        """A companion has one chunk along each axis that it broadcasts over."""
        return tuple(
            (x.name, *(min(at, count - 1) for at, count in zip(index, x.numblocks, strict=True)))
            for x in (self._array, *self._chunked.arrays)
        )

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        raise NotImplementedError("only tasks read a Dask array")


def _moved(box: Box, shifts: list[int]) -> Box:
    return tuple(slice(x.start + by, x.stop + by) for x, by in zip(box, shifts, strict=True))


def _check_known(arrays: Sequence[Any]) -> None:
    for array in filter(is_dask, arrays):
        if math.isnan(array.size):
            raise ArgumentError(
                f"the Dask array has shape {array.shape}, but kept axes, where, weights and by "
                "need known lengths; call compute_chunk_sizes() first"
            )


def _chunked(
    companions: LazyCompanions, array: Any, axes: Axes
) -> tuple[LazyCompanions, tuple[Codebook | None, ...]]:
    """Return the companions as Dask arrays, chunked as `array` is along the axes that they have.

    Labels that were in memory have become codes, and the codebook of each is returned too.
    """
    codebooks: list[Codebook | None] = []

    def chunked(keyword: str, own: Any) -> Any:
        pairs = zip(own.shape, array.chunks, strict=True)
        chunks = tuple(sizes if length == sum(sizes) else (1,) for length, sizes in pairs)
        check = {"where": mask_of, "weights": weights_of, "by": labels_of}[keyword]
        if is_dask(own):
            if own.dtype != object:
                check(np.zeros(1, own.dtype))  # This checks its dtype without computing it.
            codebooks.extend([None] * (keyword == "by"))
            return own.rechunk(chunks)
        values: Any = check(load(own, keyword))
        if keyword == "by":
            values, codebook = values
            codebooks.append(codebook)
        return _from_views(values, chunks)

    ranked = companions.with_rank(array.shape, axes, "the data")
    return ranked.with_arrays([chunked(*item) for item in ranked.items()]), tuple(codebooks)


def _from_views(array: Array, chunks: tuple[tuple[int, ...], ...]) -> Any:
    """Like Dask's `from_array`, which would copy the whole array first."""
    from dask.array.core import Array as Chunked
    from dask.array.core import slices_from_chunks

    name = f"ogive-array-{uuid4().hex}"
    keys = product([name], *(range(len(sizes)) for sizes in chunks))
    views = (array[(*box, ...)] for box in slices_from_chunks(chunks))
    return Chunked(dict(zip(keys, views, strict=True)), name, chunks, array.dtype)


class _ChunkOpener(Record):
    """Called by a task with a chunk and its companions' chunks. It returns a box of its slices."""

    dtype: DType
    kept: tuple[bool, ...]
    shape: tuple[int, ...]
    """The shape that the chunk's kept axes should have."""
    box: Box
    nodata: float | None
    equal_samples: bool
    kinds: LazyCompanions
    """It has True in the place of each companion."""
    codebooks: tuple[Codebook | None, ...]

    def __call__(self, chunk: Any, *others: Any) -> Arrays:
        name, dtype, kept, shape = "a chunk of the Dask array", self.dtype, self.kept, self.shape
        array = values, own, _ = adopt(chunk, name)
        if (own is not dtype and values.size) or values.ndim != len(kept):
            raise DataError(
                f"{name} is {values.ndim}-d {own}, but the array declares {len(kept)}-d {dtype}; "
                "give the call that made it the right dtype and axes"
            )
        if kept_shape(values.shape, kept) != shape:
            raise DataError(
                f"the kept axes of {name} have shape {kept_shape(values.shape, kept)}, but the "
                f"array declares {shape}; call compute_chunk_sizes() first"
            )
        given = self.kinds.with_arrays(others)
        pairs = zip(given.by, self.codebooks, strict=True)
        by = tuple(x if codebook is None else Labels(x, codebook) for x, codebook in pairs)
        companions = given._replace(by=by).loaded()
        axes = Axes(tuple(compress(range(len(kept)), kept)))
        source = Arrays([(name, array)], [companions], axes, self.nodata, dtype, self.equal_samples)
        return source if shape_of(self.box) == shape else source.crop(self.box)
