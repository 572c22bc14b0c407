"""netCDF files. Version 4 is HDF5, and version 3 holds plain big-endian arrays after a header."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod

import numpy as np

from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.sources import netcdf
from ogive.sources.buffers import borrowed
from ogive.sources.chunked import ChunkedSample, Fetch, Unreadable
from ogive.sources.coordinates import Coordinates
from ogive.sources.faults import FormatError, not_a, unmeasurable, unsupported
from ogive.sources.filesystem import Stamp, Stream, stamp_of
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.netcdf3_header import MAGICS, Variable, read_header
from ogive.sources.options import Options
from ogive.sources.packing import Packing
from ogive.sources.ranges import Extent, Range, expect, extents_of, is_remote
from ogive.sources.raw import RawSample, fill, header_of, reopened
from ogive.sources.sample import Sample

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HEAD = 4096 + len(_HDF5)  # The signature of HDF5 may follow a block of other data.
_NASA_CDF = b"\xcd\xf3\x00\x01", b"\xcd\xf2\x60\x02"
_LONGEST_GAP = 1 << 14  # Reading past a shorter gap is faster than seeking.
_LONGEST_SPAN = 1 << 18


def entries(file: File, options: Options) -> list[Entry]:
    with options.fs.open(file.path) as stream:
        stamp = size, _ = stamp_of(options.fs, file.path, stream)
        if (head := stream.read(_HEAD)).startswith(MAGICS):
            attributes, variables = read_header(stream, size)
            coordinates = Coordinates()
            coordinates.add("", attributes)
            for each in variables:
                coordinates.add(each.name, each.attributes, each.name in each.dimensions)
            found = (_entry(each, file.path, stamp, options) for each in variables)
            return coordinates.marked(found, left_out=True)
    if head.startswith(_NASA_CDF):
        raise unsupported("NASA's CDF, which is not netCDF", "convert it to netCDF")
    if _HDF5 not in head:
        raise not_a("a netCDF file", head)
    from ogive.sources import hdf5

    return hdf5.entries(file, options, named_netcdf=True)


def _entry(variable: Variable, path: str, stamp: Stamp, options: Options) -> Entry:
    name = variable.name
    if isinstance(header := header_of(variable.stored, variable.shape), str):
        return Unmeasurable(name, path, unmeasurable("text"))
    sample: Sample
    if variable.stride is None or variable.stride == variable.record_bytes:
        sample = RawSample(name, path, stamp, variable.offset, header, options)
    else:
        sample = _Records(name, path, header, (1,) * len(header.shape), options)
        sample.stamp, sample.offset, sample.stride = stamp, variable.offset, variable.stride
    attributes = dict(variable.attributes)
    if (default := netcdf.fill_of(variable.stored, attributes)) is not None:
        attributes.setdefault("_FillValue", default)
    try:
        return Packing.of_cf(attributes, header.dtype, options).applied(sample)
    except FormatError as error:
        return Unreadable(name, path, str(error))


class _Records(ChunkedSample):
    """A variable whose records take turns in the file with those of other variables."""

    stamp: Stamp
    offset: int
    stride: int

    @contextmanager
    def opened(self) -> Iterator[Fetch]:
        with reopened(self.fs, self.path, self.stamp) as stream:
            yield partial(self._fetch, stream)

    def extents(self, reads: list[Box]) -> tuple[Extent, ...]:
        if not is_remote(self.fs, self.path):
            return ()
        return extents_of(self.fs, self.path, *(x for box in reads for x in self._ranges(box)))

    def _fetch(self, stream: Stream, box: Box, out: Array) -> Array:
        expect(stream, self._ranges(box))
        _read_strided(stream, self._offset_of([side.start for side in box]), self._strides(), out)
        return out

    def _strides(self) -> list[int]:
        shape, itemsize = self.header.shape, self.header.dtype.itemsize
        return [self.stride, *(prod(shape[i + 1 :]) * itemsize for i in range(1, len(shape)))]

    def _offset_of(self, index: list[int]) -> int:
        return self.offset + sum(i * step for i, step in zip(index, self._strides(), strict=True))

    def _ranges(self, box: Box) -> Iterator[Range]:
        """Yield the bytes that hold a box in each record, or in all if they lie close together."""
        start = self._offset_of([side.start for side in box])
        stop = self._offset_of([side.stop - 1 for side in box]) + self.header.dtype.itemsize
        length = stop - start - (box[0].stop - box[0].start - 1) * self.stride
        if self.stride - length <= _LONGEST_GAP:
            yield start, stop
        else:
            yield from ((at, at + length) for at in range(start, stop, self.stride))


def _read_strided(stream: Stream, start: int, strides: list[int], out: Array) -> None:
    """Fill the C-contiguous `out` with values that lie `strides` apart in a file."""
    reaches = [(size - 1) * stride for size, stride in zip(out.shape, strides, strict=True)]
    span = sum(reaches) + out.itemsize
    if span == out.nbytes:
        stream.seek(start)
        fill(stream, out.reshape(-1).view(np.uint8))
    elif len(out) == 1 or strides[0] - (span - reaches[0]) > _LONGEST_GAP:
        for index in range(len(out)):
            _read_strided(stream, start + index * strides[0], strides[1:], out[index, ...])
    elif span > _LONGEST_SPAN:
        half = len(out) // 2
        _read_strided(stream, start, strides, out[:half])
        _read_strided(stream, start + half * strides[0], strides, out[half:])
    else:
        with borrowed(span) as data:
            stream.seek(start)
            fill(stream, data)
            out[...] = np.ndarray(out.shape, out.dtype, data, strides=strides)
