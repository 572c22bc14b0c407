"""Arrays that a file stores as contiguous bytes, possibly inside a compressed stream."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from math import prod
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.axes import Axes
from ogive.core.boxes import Box, aligned_boxes, boxes, shape_of
from ogive.core.dtypes import Array, DType
from ogive.core.spans import observation_boxes
from ogive.sources.buffers import borrowed
from ogive.sources.faults import changed, damaged, reading, truncated
from ogive.sources.filesystem import LOCAL, FileSystem, Stamp, Stream, stamp_of
from ogive.sources.options import Options
from ogive.sources.ranges import Range, expect, extents_of, is_remote
from ogive.sources.sample import Part, RandomAccess, Sample, Slab

DEFLATE_RATIO = 1032
"""The most that deflate can shrink anything."""
_STEP = 1 << 18  # zipfile and gzip copy what they read, so each read should fit the cache.
_WORTH_A_SEEK = 1 << 12  # Values.
_REFUSED = {
    "O": "Python objects, which are never unpickled",
    "c": "complex numbers",
    "S": "text",
    "T": "text",
    "U": "text",
    "M": "dates",
    "m": "durations",
    "V": "structured records, or a type such as bfloat16 as raw bytes",
}


@dataclass(frozen=True, slots=True)
class Run:
    """A contiguous range of an array's bytes, and the box that it fills, in stored axis order."""

    start: int
    nbytes: int
    origin: tuple[int, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Header:
    """An array's dtype, shape and memory order, as its file stores them."""

    dtype: DType
    stored: np.dtype[Any]
    """`dtype.storage` in the file's byte order."""
    shape: tuple[int, ...]
    order: tuple[int, ...] | None = None
    """The axes as they are stored, slowest first, unless that is C's order."""

    def __post_init__(self) -> None:
        sizes = all(type(size) is int and size >= 0 for size in self.shape)
        if not sizes or len(self.shape) > 64 or prod(filter(None, self.shape)) >= 1 << 60:
            raise damaged(f"its header gives the impossible shape {self.shape}")

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def whole(self) -> Run:
        shape = tuple(self.shape[axis] for axis in self.order) if self.order else self.shape
        return Run(0, self.nbytes, (0,) * len(shape), shape)

    def runs(self, limit: int) -> Iterator[Run]:
        """Cut the array into runs of at most `limit` bytes, in order; the first is the longest."""
        start, itemsize = 0, self.dtype.itemsize
        for box in boxes(self.whole().shape, max(1, limit // itemsize)):
            shape = shape_of(box)
            run = Run(start, prod(shape) * itemsize, tuple(axis.start for axis in box), shape)
            start += run.nbytes
            yield run

    def slab(self, data: Array, run: Run, nodata: float | None) -> Slab:
        """Return `data`, the bytes of `run`, as a slab with its axes in their logical order."""
        values, origin = np.ndarray(run.shape, self.stored, data), run.origin
        if self.order:
            back = [self.order.index(axis) for axis in range(len(origin))]
            values, origin = values.transpose(back), tuple(origin[axis] for axis in back)
        return self.box(values, origin, nodata)

    def box(self, values: Array, origin: tuple[int, ...], nodata: float | None) -> Slab:
        """Return `values`, which lie at `origin` in the array, as a slab."""
        full_scale = (1 << 8 * self.dtype.itemsize) - 1 if self.dtype.kind == "u" else None
        return Slab(values, self.dtype, self.shape, origin, nodata, full_scale)


class ArraySample(Sample):
    """An array whose dtype and shape are known from a header."""

    fs: FileSystem = LOCAL  # The default serves pickles that have none.

    def __init__(self, name: str, path: str, header: Header, options: Options) -> None:
        self.name, self.path, self.header = name, path, header
        self.fs, self.nodata = options.fs, options.nodata
        self.dtype, self.shape, self.nbytes = header.dtype, header.shape, header.nbytes


class RawSample(ArraySample):
    """An uncompressed array at a known offset in a file.

    It is read and not memory-mapped, because a mapping inflates the process's resident size, and
    crashes the process if the file shrinks.
    """

    def __init__(
        self, name: str, path: str, stamp: Stamp, offset: int, header: Header, options: Options
    ) -> None:
        super().__init__(name, path, header, options)
        self.stamp, self.offset = stamp, offset

    def load(self) -> Slab:
        run = self.header.whole()
        return self._fetch(run, np.empty(run.nbytes, np.uint8))

    def parts(self, limit: int) -> Iterator[Part]:
        remote = is_remote(self.fs, self.path)
        for run in self.header.runs(limit):
            ranges = self._ranges([run.start], run.nbytes)
            extents = extents_of(self.fs, self.path, *ranges) if remote else ()
            yield Part(run.nbytes, partial(self._read, run), extents)

    def parts_across(self, limit: int, axes: Axes) -> Iterator[Part]:
        header, kept = self.header, axes.kept(self.header.shape, self.name)
        stored = [kept[axis] for axis in header.order or range(len(kept))]
        itemsize, remote = header.dtype.itemsize, is_remote(self.fs, self.path)
        for box in observation_boxes(header.whole().shape, stored, limit // itemsize):
            nbytes = prod(shape_of(box)) * itemsize
            ranges = self._ranges(self._starts(box), nbytes) if remote else ()
            extents = extents_of(self.fs, self.path, *ranges)
            yield Part(nbytes, partial(self._gather, box, nbytes), extents)

    def _ranges(self, starts: list[int], nbytes: int) -> Iterator[Range]:
        """Yield where in the file some equal runs lie, which have `nbytes` in all."""
        for start in starts:
            yield self.offset + start, self.offset + start + nbytes // len(starts)

    @property
    def seekable(self) -> bool:
        return True

    def random_access(self) -> AbstractContextManager[RandomAccess]:
        header = self.header
        cell, room = list(header.shape), _WORTH_A_SEEK
        for axis in reversed(header.order or range(len(cell))):
            # A power of two is the likeliest to divide the chunks of another file.
            cell[axis] = max(1, min(cell[axis], 1 << room.bit_length() - 1))
            room = max(1, room // cell[axis])
        itemsize = header.dtype.itemsize
        return nullcontext(
            RandomAccess(header.shape, itemsize, tuple(cell), self._read_box, header.order)
        )

    def _read_box(self, box: Box, limit: int) -> Iterator[Slab]:
        stored = tuple(box[axis] for axis in self.header.order or range(len(box)))
        itemsize = self.header.dtype.itemsize
        for part in aligned_boxes(stored, (1,) * len(box), max(1, limit // itemsize)):
            yield from self._gather(part, prod(shape_of(part)) * itemsize)

    def _starts(self, box: Box) -> list[int]:
        """Return where the runs that fill a box of the stored axes start, within the array."""
        full, origin = self.header.whole().shape, tuple(axis.start for axis in box)
        shape = shape_of(box)
        outer = max([0, *(axis for axis, size in enumerate(shape) if size < full[axis])])
        corners = np.ix_(*(range(x.start, x.stop) for x in box[:outer]), *zip(origin[outer:]))
        starts = np.ravel(np.ravel_multi_index(corners, full)) * self.header.dtype.itemsize
        return list(starts.tolist())

    def _gather(self, box: Box, nbytes: int) -> Iterator[Slab]:
        """Read a box of the stored axes, which may take several runs of the file."""
        starts, origin = self._starts(box), tuple(axis.start for axis in box)
        with borrowed(nbytes) as data:
            with reopened(self.fs, self.path, self.stamp) as stream:
                expect(stream, self._ranges(starts, nbytes), nbytes)
                for start, run in zip(starts, data.reshape(len(starts), -1), strict=True):
                    stream.seek(self.offset + start)
                    fill(stream, run)
            yield self.header.slab(data, Run(starts[0], nbytes, origin, shape_of(box)), self.nodata)

    def _read(self, run: Run) -> Iterator[Slab]:
        with borrowed(run.nbytes) as data:
            yield self._fetch(run, data)

    def _fetch(self, run: Run, data: Array) -> Slab:
        with reopened(self.fs, self.path, self.stamp) as stream:
            stream.seek(self.offset + run.start)
            fill(stream, data)
        return self.header.slab(data, run, self.nodata)


class SerialSample(ArraySample):
    """An array in a zip or gzip stream. One thread reads it to the end, which checks its CRC."""

    def __init__(
        self, name: str, path: str, stamp: Stamp, offset: int, header: Header, options: Options
    ) -> None:
        """`offset` counts bytes of the stream that `unpacked` gives."""
        super().__init__(name, path, header, options)
        self.stamp, self.offset, self.nbytes = stamp, offset, stamp[0]

    @abstractmethod
    def unpacked(self, file: Stream) -> AbstractContextManager[BufferedIOBase]: ...

    def load(self) -> Slab:
        run = self.header.whole()
        data = np.empty(run.nbytes, np.uint8)
        with self._values(run.nbytes // 4) as stream:
            fill(stream, data, _STEP)
        return self.header.slab(data, run, self.nodata)

    def parts(self, limit: int) -> list[Part]:
        extents = extents_of(self.fs, self.path, self.packed_range())
        return [Part(self.nbytes, partial(self._read, limit), extents)]

    def packed_range(self) -> Range:
        """Return the bytes of the file that hold its stream. They may reach a little further."""
        return 0, self.stamp[0]

    def _read(self, limit: int) -> Iterator[Slab]:
        with self._values(limit) as stream:
            for run in self.header.runs(limit):
                with borrowed(run.nbytes) as data:
                    fill(stream, data, _STEP)
                    yield self.header.slab(data, run, self.nodata)

    @contextmanager
    def _values(self, limit: int) -> Iterator[BufferedIOBase]:
        with (
            reopened(self.fs, self.path, self.stamp) as file,
            unzipping(),
            self.unpacked(file) as stream,
        ):
            expect(file, [self.packed_range()], limit)
            for start in range(0, self.offset, _STEP):
                stream.read(min(_STEP, self.offset - start))
            yield stream
            self.finish(stream)

    def finish(self, stream: BufferedIOBase) -> None:
        """Read what follows the values, since the CRC is compared only at the very end."""
        while stream.read(_STEP):
            pass


class GzippedSample(SerialSample):
    """An array in a gzip stream."""

    compressed = True

    def unpacked(self, file: Stream) -> AbstractContextManager[BufferedIOBase]:
        import gzip

        return gzip.GzipFile(fileobj=file)

    def finish(self, stream: BufferedIOBase) -> None:
        try:
            super().finish(stream)
        except OSError as error:
            # Stray bytes may follow the compressed data, whose CRC has been compared by now.
            if not str(error).startswith("Not a gzipped file"):
                raise


def header_of(stored: np.dtype[Any], shape: tuple[int, ...], fortran: bool = False) -> Header | str:
    """Return the header of an array. If it holds no real numbers, return what it holds as text."""
    if stored.kind not in "buif" or stored.name not in dtypes.ALL:
        what = _REFUSED.get(stored.kind, stored.name)
        return f"{what}; save the values as bool, integers or floats of up to 64 bits"
    order = tuple(reversed(range(len(shape)))) if fortran else None
    return Header(dtypes.of(stored), np.dtype(stored.str), shape, order)


@contextmanager
def reopened(fs: FileSystem, path: str, stamp: Stamp) -> Iterator[Stream]:
    """Open a file whose header was read earlier. Raise if the file has changed since then."""
    with reading(path), fs.open(path) as stream:
        if stamp_of(fs, path, stream) != stamp:
            raise changed()
        yield stream


@contextmanager
def unzipping() -> Iterator[None]:
    """Report the errors of zlib, gzip and zipfile that only damage can cause."""
    # Files that are not compressed should not wait for these imports.
    import zlib
    from gzip import BadGzipFile
    from zipfile import BadZipFile

    try:
        yield
    except (zlib.error, BadGzipFile, BadZipFile) as error:
        if "CRC" in str(error):
            raise damaged("its contents do not match their CRC") from error
        raise damaged(f"it cannot be unpacked: {error}") from error


def fill(stream: Stream, data: Array, step: int = 1 << 26) -> None:
    """Fill the bytes `data` from `stream`, in steps between which Ctrl-C is noticed."""
    view = data.data
    while len(view):
        count = stream.readinto(view[:step])
        if not count:
            raise truncated("it ends inside an array")
        view = view[count:]
