"""Arrays that lie in a file as a plain run of bytes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase, FileIO, RawIOBase
from math import prod
from typing import Any, TypeAlias

import numpy as np

from ogive.core.boxes import boxes
from ogive.core.dtypes import Array, DType
from ogive.sources.buffers import borrowed
from ogive.sources.faults import Blame, FormatError, cut_short
from ogive.sources.sample import Part, Sample, Slab

Stream: TypeAlias = RawIOBase | BufferedIOBase
Stamp: TypeAlias = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Run:
    """Consecutive bytes of an array, and the box they fill, with axes in the stored order."""

    start: int
    nbytes: int
    origin: tuple[int, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Header:
    """How an array's bytes are to be understood."""

    dtype: DType
    stored: np.dtype[Any]
    """`dtype.storage` in the file's byte order."""
    shape: tuple[int, ...]
    fortran: bool = False

    def __post_init__(self) -> None:
        sizes = all(type(size) is int and size >= 0 for size in self.shape)
        if not sizes or len(self.shape) > 64 or prod(filter(None, self.shape)) >= 1 << 60:
            raise FormatError(f"its header gives the impossible shape {self.shape}")

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def whole(self) -> Run:
        shape = self.shape[::-1] if self.fortran else self.shape
        return Run(0, self.nbytes, (0,) * len(shape), shape)

    def runs(self, limit: int) -> Iterator[Run]:
        """Cut the array into runs of at most `limit` bytes, in order; the first is the longest."""
        start, itemsize = 0, self.dtype.itemsize
        for box in boxes(self.whole().shape, max(1, limit // itemsize)):
            shape = tuple(axis.stop - axis.start for axis in box)
            run = Run(start, prod(shape) * itemsize, tuple(axis.start for axis in box), shape)
            start += run.nbytes
            yield run

    def slab(self, data: Array, run: Run, nodata: float | None) -> Slab:
        """Interpret `data`, the bytes of `run`."""
        values, origin = np.ndarray(run.shape, self.stored, data), run.origin
        if self.fortran:
            values, origin = values.T, origin[::-1]
        full_scale = (1 << 8 * self.dtype.itemsize) - 1 if self.dtype.kind == "u" else None
        return Slab(values, self.dtype, self.shape, origin, nodata, full_scale)


class RawSample(Sample):
    """An array at a known offset. It is read, not mapped: a mapped file swells the resident size,
    and kills the process if it shrinks.
    """

    __slots__ = ("dtype", "header", "name", "nbytes", "nodata", "offset", "path", "shape", "stamp")

    def __init__(
        self, name: str, path: str, stamp: Stamp, offset: int, header: Header, nodata: float | None
    ) -> None:
        self.name, self.path, self.stamp, self.offset = name, path, stamp, offset
        self.header, self.nodata = header, nodata
        self.dtype, self.shape, self.nbytes = header.dtype, header.shape, header.nbytes

    def load(self) -> Slab:
        run = self.header.whole()
        return self._fetch(run, np.empty(run.nbytes, np.uint8))

    def parts(self, limit: int) -> Iterator[Part]:
        return (Part(run.nbytes, partial(self._read, run)) for run in self.header.runs(limit))

    def _read(self, run: Run) -> Iterator[Slab]:
        with borrowed(run.nbytes) as data:
            yield self._fetch(run, data)

    def _fetch(self, run: Run, data: Array) -> Slab:
        with reopened(self.path, self.stamp) as stream:
            stream.seek(self.offset + run.start)
            fill(stream, data)
        return self.header.slab(data, run, self.nodata)


def stamp_of(stream: Stream) -> Stamp:
    """Return an open file's size and time of modification."""
    status = os.fstat(stream.fileno())
    return status.st_size, status.st_mtime_ns


@contextmanager
def reopened(path: str, stamp: Stamp) -> Iterator[FileIO]:
    """Open a file whose header was read earlier, unless that header may no longer hold."""
    with Blame(path), FileIO(path) as stream:
        if stamp_of(stream) != stamp:
            raise FormatError("it has changed since ogive.open listed it; open it again")
        yield stream


def fill(stream: Stream, data: Array, step: int = 1 << 26) -> None:
    """Fill the bytes `data` from `stream`, in steps between which Ctrl-C is noticed."""
    view = data.data
    while len(view):
        count = stream.readinto(view[:step])
        if not count:
            raise cut_short("it ends inside an array")
        view = view[count:]
