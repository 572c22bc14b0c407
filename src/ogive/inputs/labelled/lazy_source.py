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
from ogive.inputs.labelled.lazy import LazyArray, as_lazy
from ogive.inputs.spec import InputSpec
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset
from ogive.sources.sample import MOST_SLABS, Part, Sample, Slab


class _LazySample(Sample):
    """Unlike the sample of a file, it holds an open array, and does not pickle."""

    dtype: DType
    shape: tuple[int, ...]

    def __init__(self, name: str, array: Any, companions: LazyCompanions, axes: Axes) -> None:
        self.name = self.path = name
        array = as_lazy(array)
        self._array = array if isinstance(array, LazyArray) else _in_memory(array, name)
        self.shape, self.compressed = self._array.shape, self._array.decodes
        self.region: Box = tuple(slice(0, size) for size in self.shape)
        """The part that is read."""
        self.dtype = self._values(_corner(self.shape)).dtype
        self.nbytes = prod(self.shape) * self.dtype.itemsize
        self._companions = companions.map(as_lazy).with_rank(self.shape, axes, name)

    def load(self) -> Slab:
        return next(self._read(self.region))

    def parts(self, limit: int) -> Iterator[Part]:
        return self._parts(self._array.chunks, limit)

    def parts_across(self, limit: int, axes: Axes) -> Iterator[Part]:
        """Read the chunks along the kept axes as one, or in parts if that would be too large."""
        kept, most = axes.kept(self.shape, self.name), MOST_SLABS * limit // self.dtype.itemsize
        return self._parts(joined_chunk(self.shape, self._array.chunks, kept, most), limit)

    def _parts(self, chunks: Sequence[int], limit: int) -> Iterator[Part]:
        itemsize = self.dtype.itemsize
        for box in aligned_boxes(self.region, chunks, max(1, limit // itemsize)):
            yield Part(prod(shape_of(box)) * itemsize, partial(self._read, box))

    def _values(self, box: Box) -> Adopted:
        return adopt(explained(self._array.read, box, self.name), self.name)

    def _read(self, box: Box) -> Iterator[Slab]:
        values, dtype, hidden = self._values(box)
        if dtype is not self.dtype or values.shape != shape_of(box):
            raise DataError(
                f"{self.name} gave {dtype} of shape {values.shape} in place of {self.dtype} of "
                f"shape {shape_of(box)}; it must not change while it is measured"
            )
        if (mask := self._companions.read(box).where) is not None:
            hidden = np.broadcast_to(~mask, values.shape) if hidden is None else hidden | ~mask
        yield Slab(values, dtype, self.shape, tuple(part.start for part in box), hidden=hidden)


def _corner(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, min(size, 1)) for size in shape)


def _in_memory(array: Any, name: str) -> LazyArray:
    """Wrap an ordinary array, which is pooled with lazy ones."""
    values, dtype, hidden = adopt(array, name)
    values = dtypes.to_numpy(values, dtype)
    values = values if hidden is None else np.ma.array(values, mask=hidden)
    steps = (1,) * values.ndim
    return LazyArray(values.shape, values.itemsize, steps, lambda box: values[box or ...])


class LazyArrays(Files):
    def __init__(self, arrays: Sequence[tuple[str, Any, Any]], axes: Axes, spec: InputSpec) -> None:
        """Each of `arrays` is a name, an array and its companions."""
        every = [_LazySample(*each, axes) for each in arrays]
        samples = tuple(sample for sample in every if sample.nbytes) or (every[0],)
        # Files would refuse a mix of dtypes too, but with advice about selecting files.
        reduce(lambda dtype, x: pooled(dtype, x.dtype, x.name), samples, samples[0].dtype)
        catalog = Catalog(samples, "array", None, color="rgb", unit=False, skip=False, skipped=())
        super().__init__(Dataset(catalog), InputSpec(nodata=spec.nodata, memory=spec.memory), axes)

    def _first_slab(self, sample: Sample) -> Slab:
        """Only the shape and dtype are wanted, so nothing is read."""
        assert isinstance(sample, _LazySample)
        return Slab(np.empty(0), sample.dtype, sample.shape, (0,) * len(sample.shape))

    def widen(self, dtype: DType) -> None:
        """Give the blocks a dtype that holds their own."""
        self._admit(Depth(dtype, None, self._first))
        self._adapt()

    def crop(self, box: Box) -> Self:
        other, samples = super().crop(box), []
        for sample in map(copy, self.samples):
            assert isinstance(sample, _LazySample)
            parts, kept = iter(box), self._axes.kept(sample.shape)
            pairs = zip(sample.region, kept, strict=True)
            sample.region = tuple(next(parts) if keep else whole for whole, keep in pairs)
            samples.append(sample)
        other._catalog = replace(self._catalog, samples=tuple(samples))
        return other
