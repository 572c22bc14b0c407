"""Opening a .npy file so that only the part of it that is used gets read."""

from collections.abc import Sequence
from io import BytesIO, FileIO
from typing import NamedTuple

import numpy as np

from ogive.core.boxes import Box
from ogive.core.dtypes import Array, DType
from ogive.sources.faults import FormatError, reading
from ogive.sources.filesystem import FileSystem, Stamp, Stream, local_heads, regular_file, stamp_of
from ogive.sources.mapping import mapped
from ogive.sources.npy import read_header
from ogive.sources.options import Options
from ogive.sources.raw import Header, RawSample, fill, reopened

SMALL_FILE = 64 << 10
"""A file of up to this many bytes is read at once, which is cheaper than coming back to it."""
WORTH_A_MAP = 2 << 20
"""A smaller file is read whole in less time than its map takes to set up and to fault in."""
_WORTH_A_SEEK = 4 << 10
"""A gap of fewer bytes between the rows of a region is read with them."""
_SLAB = 2 << 20


class NpyFile(NamedTuple):
    """A .npy file whose header has been read, and found to agree with its size."""

    fs: FileSystem
    path: str
    stamp: Stamp
    offset: int
    header: Header
    values: Array | None
    """The array as it is stored, if the file has been read or mapped."""

    def read_into(self, out: Array, start: list[int]) -> None:
        """Fill the contiguous array `out` with the region of its shape at `start`."""
        header = self.header
        box = tuple(slice(at, at + size) for at, size in zip(start, out.shape, strict=True))
        if not out.size:
            return
        if self.values is not None:
            out[...] = self.values[box]
        elif out.shape == header.shape and not header.order and header.stored.isnative:
            with reopened(self.fs, self.path, self.stamp) as stream:
                stream.seek(self.offset)
                fill(stream, out.reshape(-1).view(np.uint8))
        else:
            self._gather(out, box)

    def array(self) -> Array:
        """Return all the values, which are read now unless they are read or mapped already."""
        if self.values is not None:
            return self.values
        values = np.empty(self.header.shape, self.header.dtype.numpy)
        self.read_into(values, [0] * values.ndim)
        return values

    def _gather(self, out: Array, box: Box) -> None:
        options = Options(fs=self.fs)
        sample = RawSample(self.path, self.path, self.stamp, self.offset, self.header, options)
        with sample.random_access() as access:
            for slab in access.read(_widened(box, self.header), _SLAB):
                source, target = [], []
                for wanted, at, size in zip(box, slab.origin, slab.values.shape, strict=True):
                    low = max(wanted.start, at)
                    high = max(low, min(wanted.stop, at + size))
                    source.append(slice(low - at, high - at))
                    target.append(slice(low - wanted.start, high - wanted.start))
                out[tuple(target)] = slab.values[tuple(source)]


def _widened(box: Box, header: Header) -> Box:
    """Extend a box over all of the fastest axes, as long as that only adds short gaps."""
    wider, step = list(box), header.dtype.itemsize
    for axis in reversed((header.order or range(len(box)))[1:]):
        size = header.shape[axis]
        if (size - (box[axis].stop - box[axis].start)) * step >= _WORTH_A_SEEK:
            break
        wider[axis], step = slice(0, size), step * size
    return tuple(wider)


def opened(fs: FileSystem, path: str, may_map: bool) -> NpyFile:
    """Read the header of a file. A small file is read whole, and a large one may be mapped."""
    with reading(path):
        regular_file(fs, path)
        with fs.open(path) as stream:
            stamp = size, _ = stamp_of(fs, path, stream)
            data: bytes | Array | None = None
            if size <= SMALL_FILE:
                data = stream.read(size)
                header, offset = numeric_header(BytesIO(data), len(data))
            else:
                header, offset = numeric_header(stream, size)
                may_map = may_map and size >= WORTH_A_MAP and _is_in_place(header, offset)
                if may_map and isinstance(stream, FileIO):
                    data = mapped(stream.fileno(), size)
    values = None if data is None else values_of(data, header, offset)
    return NpyFile(fs, path, stamp, offset, header, values)


def packed(paths: Sequence[str]) -> tuple[Array, DType, Array] | None:
    """Return the bytes of some small local files' values back to back, their dtype and shapes.

    This is several times faster than `opened`, which is needed if it gives None: for files that
    are large, broken, unlike each other, or not in C's order and the machine's byte order.
    """
    headers: dict[tuple[int, bytes], tuple[Header, slice]] = {}
    pieces, shapes = [], []
    try:
        for data in local_heads(paths, SMALL_FILE):
            key = len(data), data[: data.find(b"\n", 12) + 1]
            if not (found := headers.get(key)):
                header, offset = numeric_header(BytesIO(data), len(data))
                if header.order or not header.stored.isnative or offset != len(key[1]):
                    return None
                found = headers[key] = header, slice(offset, offset + header.nbytes)
            pieces.append(memoryview(data)[found[1]])
            shapes.append(found[0].shape)
    except Exception:  # `opened` will say what is wrong, and with which file.
        return None
    if len({(header.dtype, len(header.shape)) for header, _ in headers.values()}) != 1:
        return None
    values = np.frombuffer(bytearray().join(pieces), np.uint8)
    return values, header.dtype, np.array(shapes, np.int64)


def _is_in_place(header: Header, offset: int) -> bool:
    """Whether kernels can read the values as they are stored."""
    return header.stored.isnative and not offset % header.dtype.itemsize


def numeric_header(stream: Stream, size: int) -> tuple[Header, int]:
    """Like `read_header`, but refuse a file whose values are not real numbers."""
    header, offset = read_header(stream, size)
    if isinstance(header, str):
        raise FormatError(f"it holds {header}")
    return header, offset


def values_of(data: bytes | Array, header: Header, offset: int) -> Array:
    """Return the array in a file's bytes. It is a view of them if kernels can read that."""
    values = np.ndarray(
        header.shape, header.stored, data, offset, order="F" if header.order else "C"
    )
    usable = header.stored.isnative and values.flags.aligned
    return values if usable else values.astype(header.dtype.numpy)
