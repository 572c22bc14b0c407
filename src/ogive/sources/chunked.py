"""Arrays that are stored in chunks and read by slicing, as in HDF5 and Zarr."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from math import prod
from typing import TypeAlias

import numpy as np

from ogive.core.axes import Axes
from ogive.core.boxes import Box, aligned_boxes, boxes, shape_of
from ogive.core.dtypes import Array
from ogive.core.errors import BadFileError
from ogive.core.spans import joined_chunk
from ogive.sources.buffers import borrowed
from ogive.sources.options import Options
from ogive.sources.ranges import Extent
from ogive.sources.raw import ArraySample, Header
from ogive.sources.sample import MOST_SLABS, Part, RandomAccess, Sample, Slab

Fetch: TypeAlias = Callable[[Box, Array], Array]
"""Reads a box of the array. It may fill the array that it is given, or return a new one."""

_READS_IN_PART = 4  # Each part opens the file again.


class ChunkedSample(ArraySample):
    """A chunked array. Reads follow chunk boundaries, so a pass decodes each chunk only once."""

    def __init__(
        self, name: str, path: str, header: Header, chunks: tuple[int, ...], options: Options
    ) -> None:
        super().__init__(name, path, header, options)
        self.chunks = chunks
        self._steps = [max(1, min(pair)) for pair in zip(chunks, header.shape, strict=True)]

    @abstractmethod
    def opened(self) -> AbstractContextManager[Fetch]: ...

    def extents(self, reads: list[Box]) -> tuple[Extent, ...]:
        """Return the bytes of a remote file that hold some boxes, if that is known."""
        return ()

    def chunks_of(self, box: Box) -> Box:
        """Return the part of the grid of chunks that holds a box."""
        sides = zip(box, self.chunks, strict=True)
        return tuple(slice(side.start // step, -(-side.stop // step)) for side, step in sides)

    def load(self) -> Slab:
        shape = self.header.shape
        values = np.empty(shape, self.header.stored)
        if values.size:
            with self.opened() as fetch:
                values = fetch(tuple(slice(0, size) for size in shape), values)
        return self.header.box(values, (0,) * len(shape), self.nodata)

    def parts(self, limit: int) -> Iterator[Part]:
        most = max(1, limit // self.header.dtype.itemsize)
        reads = aligned_boxes(tuple(slice(0, n) for n in self.header.shape), self._steps, most)
        while some := list(islice(reads, _READS_IN_PART if prod(self._steps) <= most else 1)):
            nbytes = sum(prod(shape_of(box)) for box in some) * self.header.dtype.itemsize
            yield Part(nbytes, partial(self._read, some, most), self.extents(some))

    def parts_across(self, limit: int, axes: Axes) -> Iterator[Part]:
        """Read the chunks along the kept axes as one, or in parts if that would be too large."""
        shape, itemsize = self.header.shape, self.header.dtype.itemsize
        kept, other = axes.kept(shape, self.name), copy.copy(self)
        other._steps = list(joined_chunk(shape, self.chunks, kept, MOST_SLABS * limit // itemsize))
        return other.parts(max(limit, prod(other._steps) * itemsize))

    @property
    def seekable(self) -> bool:
        return True

    def random_access(self) -> AbstractContextManager[RandomAccess]:
        shape, itemsize = self.header.shape, self.header.dtype.itemsize
        return nullcontext(RandomAccess(shape, itemsize, tuple(self._steps), self._read_box))

    def _read_box(self, box: Box, limit: int) -> Iterator[Slab]:
        most = max(1, limit // self.header.dtype.itemsize)
        return self._read(aligned_boxes(box, self._steps, most), most)

    def _read(self, reads: Iterable[Box], most: int) -> Iterator[Slab]:
        stored = self.header.stored
        with self.opened() as fetch:
            for box in reads:
                shape = shape_of(box)
                with borrowed(prod(shape) * stored.itemsize) as data:
                    values = fetch(box, np.ndarray(shape, stored, data))
                    for some in boxes(shape, most):
                        origin = tuple(a.start + b.start for a, b in zip(box, some, strict=True))
                        yield self.header.box(np.asarray(values[some]), origin, self.nodata)


class Unreadable(Sample):
    """An entry that fails only when it is read, so that it can be left out with `exclude`."""

    def __init__(self, name: str, path: str, reason: str) -> None:
        self.name, self.path, self.nbytes = name, path, 0
        self._reason = f"its entry {name!r} cannot be read: {reason}"

    def load(self) -> Slab:
        raise BadFileError(self.path, self._reason)
