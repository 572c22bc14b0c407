"""Reading a sample so that each slab has all the channels, which are the axes that a call keeps.

Most formats can be read that way directly. In the others, such as a compressed array whose channels
follow each other, values wait in memory until the rest of their observations have been read.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from ogive.core import dtypes
from ogive.core.axes import Axes
from ogive.core.boxes import Box
from ogive.core.dtypes import Array, DType
from ogive.core.errors import DataError
from ogive.core.messages import argument
from ogive.kernels.coding import held
from ogive.sources.filesystem import FileSystem
from ogive.sources.sample import MOST_SLABS, Part, RandomAccess, Sample, Slab, slabs_of


@dataclass
class _Waiting:
    """Some observations, of which `missing` channels have not been read yet."""

    values: Array
    hidden: Array
    missing: int


class Rejoined(Sample):
    def __init__(self, sample: Sample, axes: Axes, nodata: float | None, memory: int) -> None:
        """`nodata` is the call's. Waiting values may take half of its `memory`."""
        self.name, self.path, self.nbytes = sample.name, sample.path, sample.nbytes
        self.dtype, self.shape, self.sequential = sample.dtype, sample.shape, sample.sequential
        self._sample, self._axes, self._nodata, self._room = sample, axes, nodata, memory // 2

    def stored_in(self) -> Iterable[tuple[FileSystem, str]]:
        return self._sample.stored_in()

    def load(self) -> Slab:
        return self._sample.load()

    def parts(self, limit: int) -> Iterable[Part]:
        if (parts := self._sample.parts_across(limit, self._axes)) is None:
            return [
                Part(self.nbytes, partial(self._joined, partial(slabs_of, self._sample, limit)))
            ]
        return (Part(part.nbytes, partial(self._joined, part.read), part.extents) for part in parts)

    @property
    def seekable(self) -> bool:
        return self._sample.seekable

    @contextmanager
    def random_access(self) -> Iterator[RandomAccess | None]:
        def read(box: Box, limit: int) -> Iterator[Slab]:
            assert own is not None
            return self._joined(partial(own.read, box, limit))

        with self._sample.random_access() as own:
            if own is None:
                yield None
                return
            axes = zip(own.shape, own.cell, self._axes.kept(own.shape, self.name), strict=True)
            cell = tuple(size if keep else step for size, step, keep in axes)
            yield replace(own, cell=cell, read=read)

    def most_held(self, limit: int) -> int:
        """Return about how many bytes a thread may hold while it reads one of the parts."""
        usual = MOST_SLABS * limit
        size = _bytes_to_hold(self.shape, self.dtype) if self.shape and self.dtype else 0
        if size <= usual or self._sample.parts_across(limit, self._axes) is not None:
            return usual
        return min(size, self._room)

    def _joined(self, read: Callable[[], Iterator[Slab]]) -> Iterator[Slab]:
        """Yield the slabs of `read`, after joining those that have the same observations."""
        waiting: dict[tuple[tuple[int, ...], ...], _Waiting] = {}
        nbytes = 0
        for slab in read():
            kept, own = self._axes.kept(slab.shape, self.name), slab.values.shape
            shape = tuple(slab.shape[i] if keep else own[i] for i, keep in enumerate(kept))
            if shape == own or not slab.values.size:
                yield slab
                continue
            origin = tuple(0 if keep else at for at, keep in zip(slab.origin, kept, strict=True))
            dtype = self.dtype or slab.dtype
            if (origin, shape) not in waiting:
                if (nbytes := nbytes + _bytes_to_hold(shape, dtype)) > self._room:
                    raise self._too_large(_bytes_to_hold(slab.shape, dtype))
                values = np.empty_like(slab.values, dtype.storage, shape=shape)
                channels = math.prod(compress(shape, kept))
                waiting[origin, shape] = _Waiting(values, np.zeros_like(values, bool), channels)
            whole = waiting[origin, shape]
            self._copy(slab, dtype, origin, whole)
            whole.missing -= math.prod(compress(own, kept))
            if not whole.missing:
                del waiting[origin, shape]
                nbytes -= _bytes_to_hold(shape, dtype)
                hidden = whole.hidden if whole.hidden.any() else None
                joined = replace(slab, values=whole.values, dtype=dtype, origin=origin)
                yield replace(joined, nodata=None, hidden=hidden)
        if waiting:
            raise DataError(
                f"the channels of {self.name} are stored in pieces that do not line up, so they "
                "cannot be read together; load it into an array first"
            )

    def _copy(self, slab: Slab, dtype: DType, origin: tuple[int, ...], whole: _Waiting) -> None:
        """Each slab has its own nodata and its own dtype to compare it in, so it becomes a mask."""
        corners = zip(slab.origin, origin, slab.values.shape, strict=True)
        box = tuple(slice(at - start, at - start + size) for at, start, size in corners)
        numbers = dtypes.to_numpy(slab.values, slab.dtype)
        whole.values[box] = slab.values if slab.dtype is dtype else numbers
        if slab.hidden is not None:
            whole.hidden[box] = slab.hidden
        for nodata in slab.nodata, self._nodata:
            if nodata is not None and (value := held(nodata, slab.dtype)) is not None:
                whole.hidden[box] |= np.isnan(numbers) if math.isnan(value) else numbers == value

    def _too_large(self, nbytes: int) -> DataError:
        return DataError(
            f"{self.name} can only be read some channels at a time, so "
            + argument("cov")
            + " must hold them until the last one comes; give "
            + argument("memory", f"{-(-2 * nbytes >> 20)}MiB")
            + ", or store it as .npy, HDF5 or Zarr"
        )


def _bytes_to_hold(shape: tuple[int, ...], dtype: DType) -> int:
    return math.prod(shape) * (dtype.itemsize + 1)
