"""Lazy arrays that are too large to load, as a source. Each pass reads them as it would files."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from math import prod
from typing import Any, Self

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import Adopted, adopt, explained
from ogive.core.axes import Axes
from ogive.core.boxes import Box, aligned_boxes, shape_of
from ogive.core.dtypes import DType
from ogive.core.errors import DataError
from ogive.core.spans import joined_chunk
from ogive.inputs.batch_buffer import pooled
from ogive.inputs.depth import Depth
from ogive.inputs.files import Files
from ogive.inputs.labelled.companions import LazyCompanions
from ogive.inputs.labelled.lazy import LazyArray, as_lazy, fit_in
from ogive.inputs.source import Source, kept_shape
from ogive.inputs.spec import InputSpec
from ogive.inputs.tensors import pool
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset
from ogive.sources.sample import MOST_SLABS, Part, Sample, Slab

_LEAST_RUN = 1 << 10
"""A tile of an array without chunks has runs of so many neighbouring values, to repay a seek."""


class _LazySample(Sample):
    """Unlike the sample of a file, it holds an open array, and does not pickle."""

    dtype: DType
    shape: tuple[int, ...]

    def __init__(self, name: str, array: LazyArray, companions: LazyCompanions) -> None:
        """The companions have the array's rank."""
        self.name = self.path = name
        self._array, self._companions, self.shape = array, companions, array.shape
        self.region: Box = tuple(slice(0, size) for size in self.shape)
        """The part that is read."""
        self.dtype = self._values(_corner(self.shape)).dtype
        self.nbytes = prod(self.shape) * self.dtype.itemsize
        self.unread = [x for x in companions.arrays if isinstance(x, LazyArray) and x.itemsize]
        """The companions that are not in memory."""
        whole = [x for x in self.unread if x.shape == self.shape]
        self.itemsize = self.dtype.itemsize + sum(x.itemsize for x in whole)
        """The bytes that are read for each value."""
        # Boxes follow the chunks of the first array that would be costly to read twice.
        model = next((x for x in (array, *whole) if x.decodes), array)
        self.chunks, self.compressed = model.chunks, model.decodes

    def load(self) -> Slab:
        return self.slab(self.region)

    def parts(self, limit: int) -> Iterator[Part]:
        return self._parts(self.chunks, limit)

    def parts_across(self, limit: int, axes: Axes) -> Iterator[Part]:
        """Read the chunks along the kept axes as one, or in parts if that would be too large."""
        kept, most = axes.kept(self.shape, self.name), MOST_SLABS * limit // self.itemsize
        return self._parts(joined_chunk(self.shape, self.chunks, kept, most), limit)

    def _parts(self, chunks: Sequence[int], limit: int) -> Iterator[Part]:
        for box in aligned_boxes(self.region, chunks, max(1, limit // self.itemsize)):
            yield Part(prod(shape_of(box)) * self.dtype.itemsize, partial(self._read, box))

    def labels_alone(self) -> Sample:
        return _LazyLabels(self.name, LazyCompanions(by=self._companions.by))

    def cropped(self, box: Box, axes: Axes) -> Self:
        """Return the sample that reads only a box of the kept axes."""
        other, parts = copy(self), iter(box)
        pairs = zip(self.region, axes.kept(self.shape), strict=True)
        other.region = tuple(next(parts) if keep else whole for whole, keep in pairs)
        return other

    def _values(self, box: Box) -> Adopted:
        return adopt(explained(self._array.read, box, self.name), self.name)

    def _read(self, box: Box) -> Iterator[Slab]:
        yield self.slab(box)

    def slab(self, box: Box) -> Slab:
        values, dtype, hidden = self._values(box)
        if dtype is not self.dtype or values.shape != shape_of(box):
            raise DataError(
                f"{self.name} gave {dtype} of shape {values.shape} in place of {self.dtype} of "
                f"shape {shape_of(box)}; it must not change while it is measured"
            )
        origin, companions = tuple(part.start for part in box), self._companions.read(box)
        return Slab(values, dtype, self.shape, origin, hidden=hidden, companions=companions)


class _LazyLabels(Sample):
    """The labels of a `_LazySample`, each read once however many values share it."""

    shape: tuple[int, ...]

    def __init__(self, name: str, labels: LazyCompanions) -> None:
        self.name = self.path = name
        self._labels, self.shape = labels, np.broadcast_shapes(*(x.shape for x in labels.by))
        self._whole: Box = tuple(slice(0, size) for size in self.shape)
        self._itemsize = sum(x.itemsize or 4 for x in labels.by)
        self.nbytes = prod(self.shape) * self._itemsize

    def load(self) -> Slab:
        return next(self._read(self._whole))

    def parts(self, limit: int) -> Iterator[Part]:
        chunks = max(self._labels.by, key=lambda x: prod(x.shape)).chunks
        for box in aligned_boxes(self._whole, chunks, max(1, limit // self._itemsize)):
            yield Part(prod(shape_of(box)) * self._itemsize, partial(self._read, box))

    def _read(self, box: Box) -> Iterator[Slab]:
        yield Slab.of_labels(self._labels.read(box).labels)


def _corner(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, min(size, 1)) for size in shape)


def _as_lazy(array: Any, name: str) -> LazyArray:
    """Wrap an ordinary array, which is pooled with lazy ones or has lazy companions."""
    if isinstance(array := as_lazy(array), LazyArray):
        return array
    values, dtype, hidden = adopt(array, name)
    values = dtypes.to_numpy(values, dtype)
    values = values if hidden is None else np.ma.array(values, mask=hidden)
    steps = (1,) * values.ndim
    return LazyArray(values.shape, values.itemsize, steps, lambda box: values[box or ...])


class LazyArrays(Files):
    samples: tuple[_LazySample, ...]

    def __init__(
        self, arrays: Sequence[tuple[str, Any, LazyCompanions]], axes: Axes, spec: InputSpec
    ) -> None:
        """Each of `arrays` is a name, an array and its companions.

        `spec` gives `nodata`, `memory` and `equal_samples`.
        """
        # Small companions, such as a column of labels, are read once and not for each pass.
        are_small = fit_in(spec.memory // 2, [as_lazy(x) for *_, own in arrays for x in own.arrays])
        every = []
        for name, given, companions in arrays:
            array = _as_lazy(given, name)
            companions = companions.each_loaded() if are_small else companions.map(as_lazy)
            every.append(_LazySample(name, array, companions.with_rank(array.shape, axes, name)))
        samples = tuple(sample for sample in every if sample.nbytes) or (every[0],)
        # Files would refuse a mix of dtypes too, but with advice about selecting files.
        reduce(lambda dtype, x: pooled(dtype, x.dtype, x.name), samples, samples[0].dtype)
        catalog = Catalog(samples, "array", None, color="rgb", unit=False, skip=False, skipped=())
        own = InputSpec(nodata=spec.nodata, memory=spec.memory, equal_samples=spec.equal_samples)
        super().__init__(Dataset(catalog), own, axes)
        self.weighted, self.grouped = companions.weights is not None, bool(companions.by)

    def _first_slab(self, sample: Sample) -> Slab:
        """Only the shape and dtype are wanted, so nothing is read."""
        assert isinstance(sample, _LazySample)
        return Slab(np.empty(0), sample.dtype, sample.shape, (0,) * len(sample.shape))

    def widen(self, dtype: DType) -> None:
        """Give the blocks a dtype that holds their own."""
        self._admit(Depth(dtype, None, self._first))
        self._adapt()

    def crop(self, box: Box) -> Self:
        other = super().crop(box)
        samples = tuple(sample.cropped(box, self._axes) for sample in self.samples)
        other._catalog = replace(self._catalog, samples=samples)
        return other

    def tiles(self) -> Sequence[Box]:
        """A tile has whole chunks, and takes a quarter of `memory` as a loaded array may."""
        steps, nbytes = np.ones(len(self.shape), np.int64), 0
        for sample in self.samples:
            kept = self._axes.kept(sample.shape)
            if any(kept_shape(x.shape, kept) != self.shape for x in sample.unread):
                return ()  # Every tile would read that companion again.
            steps = np.maximum(steps, kept_shape(_least_box(sample), kept))
            nbytes += prod(sample.shape) * sample.itemsize
        most = self._memory // 4 * prod(self.shape) // max(nbytes, 1)
        if not nbytes or np.prod(np.minimum(steps, self.shape)) > most:
            return ()
        return list(aligned_boxes(self._box, steps.tolist(), most))

    def load(self, tile: Box) -> Source:
        slabs = [(x.name, x.cropped(tile, self._axes).load()) for x in self.samples]
        entries = [(name, Adopted(x.values, x.dtype, x.hidden)) for name, x in slabs]
        companions = [slab.companions for _, slab in slabs]
        return pool(entries, companions, self._axes, self._nodata, self.dtype, self.equal_samples)


def _least_box(sample: _LazySample) -> tuple[int, ...]:
    """Return the shape of the least box that is worth reading."""
    if prod(sample.chunks) > 1:
        return sample.chunks
    shape, run = [], _LEAST_RUN
    for size in reversed(sample.shape):
        shape.append(min(size, run))
        run = -(-run // max(size, 1))
    return tuple(reversed(shape))
