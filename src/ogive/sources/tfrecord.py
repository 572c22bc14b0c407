"""The records of a TFRecord file, and the features of the `Example` in each.

A record is its length as 8 bytes, a checksum of the length, the data, and a checksum of the data.
"""

import math
import struct
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import missing_extra
from ogive.sources.archives.tars import compression_of
from ogive.sources.faults import FormatError, counted, damaged, not_a, truncated, unsupported
from ogive.sources.filesystem import read_bytes
from ogive.sources.record_files import RecordFile

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
_FRAMING = _HEADER.size + _FOOTER.size
_ZLIB_STARTS = b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"
LISTS = {"bytes": "bytes_list", "float32": "float_list", "int64": "int64_list"}
"""The field of the message `Feature` that holds each type."""


class Feature(NamedTuple):
    name: str
    kind: str
    """One of the keys of `LISTS`."""
    shape: tuple[int, ...]
    """The first length is -1 if it depends on the record, as it always does for bytes."""
    default: Any
    """The bytes or the list of numbers for a record that has none, or None if that is an error."""

    def values_in(self, stored: Any) -> Any:
        """Return the bytes or the sequence of numbers that a record's features have for it."""
        feature, field = stored.get(self.name), LISTS[self.kind]
        values: Any = () if feature is None else getattr(feature, field).value
        if not (count := len(values)):
            other = feature is not None and feature.WhichOneof("kind")
            if other and len(getattr(feature, other).value):
                kind = next(kind for kind, name in LISTS.items() if name == other)
                raise FormatError(f"its feature {self.name!r} is {kind}, not {self.kind}")
            if self.default is None:
                raise FormatError(f"it lacks the feature {self.name!r}; give that a default")
            return self.default
        if self.kind == "bytes":
            if count > 1:
                raise FormatError(f"its feature {self.name!r} has {count} strings, not one")
            return values[0]
        if not self.fits(count):
            raise FormatError(
                f"its feature {self.name!r} has {counted(count, 'value')}, which do not make "
                f"the shape {self.shape}"
            )
        return values[:]

    def fits(self, count: int) -> bool:
        size = math.prod(self.shape)
        return count == size if size >= 0 else count % size == 0


class Parser:
    """Checks and parses records, with the libraries of the extra `tfrecord`."""

    def __init__(self) -> None:
        try:
            from crc32c import crc32c

            self._crc32c, self._example = crc32c, _example_class()
        except ImportError as error:
            raise missing_extra("reading TFRecord files needs tfrecord", "tfrecord") from error

    def _checksum(self, data: bytes | memoryview) -> int:
        """Return the CRC-32C, rotated and offset as the format prescribes."""
        crc: int = self._crc32c(data)
        return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF

    def _size_in(self, header: bytes | memoryview) -> int | None:
        """Return the size of the record that starts so, or None if that is no record's start."""
        if len(header) < _HEADER.size:
            return None
        length, checksum = _HEADER.unpack_from(header)
        return length + _FRAMING if self._checksum(header[:8]) == checksum else None

    def search(self, file: RecordFile) -> tuple[Array, str | None]:
        """Return the start and the stop of each record, and why the last one is broken, if it is.

        A broken length hides where the next record starts, so that record runs to the file's end.
        """
        bounds, fault = [0], None
        with file.open_for_listing() as stream:
            while (start := bounds[-1]) < file.size:
                stream.seek(start)
                size = self._size_in(header := stream.read(_HEADER.size))
                if size is None or start + size > file.size:
                    fault = _why_broken(header, start, size).reason
                    size = file.size - start
                bounds.append(start + size)
        return np.column_stack([bounds[:-1], bounds[1:]]).astype(np.int64), fault

    def features_of(self, record: memoryview) -> Any:
        """Check a whole record, and return its features by name."""
        if self._size_in(record) != len(record):
            raise FormatError(
                "its length is damaged, or the index is another file's; leave out index_path"
            )
        data = record[_HEADER.size : -_FOOTER.size]
        if (self._checksum(data),) != _FOOTER.unpack(record[-_FOOTER.size :]):
            raise damaged("the checksum of the record's data is wrong")
        return self._example.FromString(data).features.feature


def _why_broken(header: bytes, start: int, size: int | None) -> FormatError:
    if not start and size is None:
        if name := "zlib" if header.startswith(_ZLIB_STARTS) else compression_of(header):
            raise unsupported(f"a TFRecord file compressed with {name}", "decompress it")
        return not_a("a TFRecord file", header)
    if size is None and len(header) == _HEADER.size:
        return damaged("the checksum of the record's length is wrong, so the rest cannot be found")
    return truncated("it ends inside this record")


def from_index(file: RecordFile, index_path: str) -> Array | None:
    """Return the start and the stop of each record in an index, unless they miss part of the file.

    The index has a start and a size on each line. Reading a record confirms its line.
    """
    with suppress(OSError, ValueError, OverflowError):
        starts, sizes = np.array(read_bytes(file.fs, index_path).split(), np.int64).reshape(-1, 2).T
        stops = starts + sizes
        sound = ((sizes >= _FRAMING) & (sizes <= file.size)).all()
        if sound and np.array_equal(np.append(starts, file.size), np.append(0, stops)):
            return np.column_stack([starts, stops])
    file.note_unused_index(index_path)
    return None


@cache
def _example_class() -> Any:
    """Return the message `Example`. Importing its whole package would import torch, for seconds."""
    if (module := sys.modules.get("tfrecord.example_pb2")) is None:
        folders = (package := find_spec("tfrecord")) and package.submodule_search_locations
        spec = folders and PathFinder.find_spec("tfrecord.example_pb2", folders)
        if not (spec and spec.loader):
            raise ImportError(name="tfrecord")
        spec.loader.exec_module(module := module_from_spec(spec))
    return module.Example
