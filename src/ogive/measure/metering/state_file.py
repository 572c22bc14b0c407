"""The file in which a meter is saved. `docs/reference/state-file.md` describes its layout.

Arrays are written and read one at a time, so retained values may be larger than memory.
"""

import json
import math
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np

from ogive.core import atomic
from ogive.core.dtypes import Array
from ogive.core.errors import BadFileError, MissingFileError, OgiveError

FORMAT = 1
_MAGIC = b"\x89OGIVE METER"
_HEAD = struct.Struct("<12sI")
"""The magic and the format number."""
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_READ_AT_ONCE = 1 << 20
_ARRAY, _STREAM = "$array", "$stream"


def write(path: str, content: Mapping[str, Any]) -> None:
    """Save plain values, arrays and iterators of those, replacing the file atomically."""
    with atomic.new_file(path) as file:
        checksum = 0

        def put(data: Any) -> None:
            nonlocal checksum
            file.write(data)
            checksum = zlib.crc32(data, checksum)

        def encoded(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if isinstance(value, np.ndarray):
                place = [value.dtype.str, value.shape, file.tell()]
                put(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
                return {_ARRAY: place}
            # Each item becomes plain at once, so that its arrays are freed before the next is read.
            return {_STREAM: [json.loads(json.dumps(item, default=encoded)) for item in value]}

        put(_HEAD.pack(_MAGIC, FORMAT))
        index = json.dumps(content, default=encoded, separators=(",", ":")).encode()
        put(index)
        put(_LENGTH.pack(len(index)))
        file.write(_CHECKSUM.pack(checksum))


def is_state(path: str) -> bool:
    """Tell whether a file starts as a saved state does. A pipe or a device is not opened."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    return False


@contextmanager
def opened(path: str) -> Iterator["StateFile"]:
    """Check a file, and keep it open. A fault in using its content is reported as damage."""
    if not os.path.exists(path):
        raise MissingFileError(f"{path} does not exist")
    if not os.path.isfile(path):
        raise BadFileError(path, "it is not a regular file, so it is no saved state")
    try:
        with open(path, "rb") as file:
            yield StateFile(path, file)
    except OgiveError:
        raise
    except OSError as error:
        raise BadFileError(path, error.strerror or str(error)) from error
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise _damaged(path, repr(error)) from error


class StateFile:
    def __init__(self, path: str, file: BinaryIO) -> None:
        self.path, self._file = path, file
        size = os.fstat(file.fileno()).st_size
        self._check_head(size)
        self._check_sum(size - _CHECKSUM.size)
        end = file.seek(size - _CHECKSUM.size - _LENGTH.size)
        (length,) = _LENGTH.unpack(file.read(_LENGTH.size))
        if length > end - _HEAD.size:
            raise _damaged(path, "its index is longer than the file")
        self._arrays_end = file.seek(end - length)
        self.index: dict[str, Any] = json.loads(file.read(length))
        """What was written, with a reference in place of each array."""

    def _check_head(self, size: int) -> None:
        head = self._file.read(_HEAD.size)
        if not head.startswith(_MAGIC):
            raise BadFileError(
                self.path,
                ("it is empty" if not head else "it is no state that ogive saved")
                + "; name a file from Meter.save or --state, or for a new state one that does not "
                "exist",
            )
        if size < _HEAD.size + _LENGTH.size + _CHECKSUM.size:
            raise _damaged(self.path, "it ends too soon")
        if (number := _HEAD.unpack(head)[1]) > FORMAT:
            raise BadFileError(
                self.path,
                f"it has format {number}, and this version of ogive reads up to format {FORMAT}; "
                "upgrade ogive",
            )

    def _check_sum(self, end: int) -> None:
        self._file.seek(0)
        checksum = 0
        for start in range(0, end, _READ_AT_ONCE):
            checksum = zlib.crc32(self._file.read(min(_READ_AT_ONCE, end - start)), checksum)
        if self._file.read() != _CHECKSUM.pack(checksum):
            raise _damaged(self.path, "its checksum is wrong, so it was cut short or altered")

    def resolved(self, value: Any) -> Any:
        """Return a part of the index with its arrays. An iterator reads them as it advances."""
        if isinstance(value, list):
            return list(map(self.resolved, value))
        if not isinstance(value, dict):
            return value
        if isinstance(value.get(_ARRAY), list):
            return self._array(*value[_ARRAY])
        if isinstance(value.get(_STREAM), list):
            return map(self.resolved, value[_STREAM])
        return {key: self.resolved(entry) for key, entry in value.items()}

    def _array(self, name: str, shape: list[int], offset: int) -> Array:
        dtype = np.dtype(name)
        end = offset + math.prod(shape) * dtype.itemsize
        if dtype.kind not in "biuf" or not _HEAD.size <= offset <= end <= self._arrays_end:
            raise _damaged(self.path, "an array is described wrongly")
        array = np.empty(shape, dtype)
        self._file.seek(offset)
        if self._file.readinto(array.reshape(-1).view(np.uint8)) < array.nbytes:  # type: ignore[attr-defined]
            raise _damaged(self.path, "it was cut short while it was being read")
        return array.astype(dtype.newbyteorder("="), copy=False)


def _damaged(path: str, how: str) -> BadFileError:
    return BadFileError(path, f"it is damaged ({how}); restore a copy, or measure again")
