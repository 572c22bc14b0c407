"""The header of a netCDF-3 file: classic (CDF-1), 64-bit offset (CDF-2) or 64-bit data (CDF-5).

The libraries that read this format need a path or the whole file, and do not say where a variable's
values lie. Streaming them from any file system needs only this header.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ogive.sources.faults import damaged, truncated
from ogive.sources.filesystem import Stream

MAGICS = b"CDF\x01", b"CDF\x02", b"CDF\x05"
_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12
_TYPES = dict(enumerate(["i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8"], 1))
_READ_AHEAD = 1 << 15


@dataclass
class Variable:
    name: str
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    stored: np.dtype[Any]
    attributes: dict[str, Any]
    offset: int
    stride: int | None = None
    """For a record variable, the bytes from the start of one record to the start of the next."""

    @property
    def record_bytes(self) -> int:
        return prod(self.shape[1:]) * self.stored.itemsize

    @property
    def end(self) -> int:
        """Where its last value ends in the file."""
        if self.stride is None:
            return self.offset + prod(self.shape) * self.stored.itemsize
        records = self.shape[0]
        return self.offset + (records - 1) * self.stride + self.record_bytes if records else 0


def read_header(stream: Stream, size: int) -> tuple[dict[str, Any], list[Variable]]:
    """Return the global attributes and the variables of a file that starts with one of `MAGICS`."""
    parser = _Parser(stream, size)
    records = parser.count()
    dimensions = [(parser.name(), parser.count()) for _ in parser.items(_DIMENSIONS)]
    attributes = parser.attributes()
    variables = [parser.variable(dimensions) for _ in parser.items(_VARIABLES)]
    # The unlimited dimension is stored with the length 0.
    if growing := [each for each in variables if each.shape[:1] == (0,)]:
        sizes = [each.record_bytes for each in growing]
        stride = sizes[0] if len(sizes) == 1 else sum(n + -n % 4 for n in sizes)
        if records == 256**parser.width - 1:  # A file that was streamed does not give the number.
            records = max(0, -((growing[0].offset - size) // max(1, stride)))
        for each in growing:
            each.shape, each.stride = (records, *each.shape[1:]), stride
    if (needed := max((each.end for each in variables), default=0)) > size:
        raise truncated(f"its header claims {needed:,} bytes and the file has {size:,}")
    _check_apart(variables, size - parser.left)
    return attributes, variables


def _check_apart(variables: list[Variable], header_size: int) -> None:
    """Raise if any values overlap others or the header. No checksum would show such damage."""
    spans = [(0, header_size), *((x.offset, x.end) for x in variables if x.stride is None)]
    if growing := [x for x in variables if x.stride and x.shape[0]]:
        spans += [(x.offset, x.offset + x.record_bytes) for x in growing]
        second = min(x.offset + (x.stride or 0) for x in growing)
        if growing[0].shape[0] > 1:
            spans.append((second, max(x.end for x in growing)))
    if any(end > start for (_, end), (start, _) in pairwise(sorted(spans))):
        raise damaged("its variables overlap")


class _Parser:
    def __init__(self, stream: Stream, size: int) -> None:
        stream.seek(0)
        self._stream, self._ahead = stream, bytearray()
        self.left = size
        """The bytes of the file that follow what has been parsed."""
        version = self._take(4)[3]
        self.width = 8 if version == 5 else 4
        """The bytes in a count."""
        self._offset_width = 4 if version == 1 else 8

    def count(self) -> int:
        return self._number(self.width)

    def name(self) -> str:
        return self._take(self.count()).partition(b"\0")[0].decode(errors="surrogateescape")

    def items(self, tag: int) -> Iterator[int]:
        """Read the start of a list, and yield once for each of its items."""
        found, count = self._number(4), self.count()
        if found != tag and (found or count):
            raise damaged("its header does not list dimensions, attributes and variables in turn")
        return iter(range(count))

    def attributes(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for _ in self.items(_ATTRIBUTES):
            name, stored = self.name(), self._type()
            data = self._take(self.count() * stored.itemsize)
            found[name] = data.rstrip(b"\0") if stored.kind == "S" else np.frombuffer(data, stored)
        return found

    def variable(self, dimensions: list[tuple[str, int]]) -> Variable:
        name = self.name()
        ids = np.frombuffer(self._take(self.count() * self.width), f">u{self.width}").tolist()
        if any(i >= len(dimensions) for i in ids) or any(not dimensions[i][1] for i in ids[1:]):
            raise damaged(f"its variable {name!r} has impossible dimensions")
        attributes, stored = self.attributes(), self._type()
        self.count()  # The stated size overflows for large variables.
        names, shape = tuple(dimensions[i][0] for i in ids), tuple(dimensions[i][1] for i in ids)
        return Variable(name, names, shape, stored, attributes, self._number(self._offset_width))

    def _type(self) -> np.dtype[Any]:
        if (code := self._number(4)) not in _TYPES:
            raise damaged(f"its header has the unknown type {code}")
        return np.dtype(">" + _TYPES[code])

    def _number(self, width: int) -> int:
        return int.from_bytes(self._take(width))

    def _take(self, nbytes: int) -> bytes:
        """Read `nbytes`, and the padding that makes them a multiple of four."""
        padded = nbytes + -nbytes % 4
        self.left -= padded
        if self.left >= 0 and padded > len(self._ahead):
            self._ahead += self._stream.read(padded + _READ_AHEAD)
        if padded > len(self._ahead):
            raise truncated("it ends inside its header")
        data = bytes(self._ahead[:nbytes])
        del self._ahead[:padded]
        return data
