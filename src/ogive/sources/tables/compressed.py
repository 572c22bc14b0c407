"""A compressed CSV as a stream of its text, which threads read without unpacking it again."""

import lzma
import os
from collections.abc import Iterator
from io import BufferedIOBase
from typing import Any

import pyarrow as pa

from ogive.core.errors import OgiveError
from ogive.sources.concatenated import decompressed_streams
from ogive.sources.faults import damaged, truncated, unsupported
from ogive.sources.filesystem import FileSystem, Stamp
from ogive.sources.ranges import expect
from ogive.sources.raw import reopened
from ogive.sources.tables.batch_cache import Batch, shared_cache

_BLOCK = 1 << 20
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # pzstd starts with a frame that decoders skip.
}


def codec_of(head: bytes) -> str | None:
    """Return the compression of a file that starts with `head`, if it has any."""
    return next((name for mark, name in _SIGNATURES.items() if head.startswith(mark)), None)


class Compressed:
    """A compressed file, whose text is read in numbered blocks."""

    def __init__(self, fs: FileSystem, path: str, stamp: Stamp, codec: str) -> None:
        self._file, self._codec, self._cache = (fs, path, stamp), codec, shared_cache()
        self._seen = 0
        """How many blocks are known to exist."""
        self._size: int | None = None

    def open(self) -> BufferedIOBase:
        return _Text(self)

    def size(self) -> int:
        """Return the length of the text, which takes unpacking all that has not been seen yet."""
        while self._size is None:
            self.block(self._seen)
        return self._size

    def block(self, number: int) -> bytes:
        """Return a block of the text. The last is short, and those after it are empty."""
        while self._size is None and self._seen < number:
            self.block(self._seen)
        if self._size is not None and number * _BLOCK >= self._size:
            return b""
        data: bytes = self._cache.get(self._file, number, self._unpacked).data
        self._seen = max(self._seen, number + 1)
        if len(data) < _BLOCK:
            self._size = number * _BLOCK + len(data)
        return data

    def _unpacked(self) -> Iterator[Batch]:
        fs, path, stamp = self._file
        with reopened(fs, path, stamp) as stream, _unpacking(stream, self._codec) as text:
            expect(stream, [(0, stamp[0])])
            while len(data := self._next(text)) == _BLOCK:
                yield Batch(data, _BLOCK, False)
        yield Batch(data, len(data), True)

    def _next(self, text: Any) -> bytes:
        try:
            data: bytes = text.read(_BLOCK)
        except (EOFError, OSError, lzma.LZMAError, pa.ArrowInvalid) as error:
            if isinstance(error, OgiveError) or getattr(error, "errno", None):
                raise
            if isinstance(error, EOFError) or "truncated" in str(error).lower():
                raise truncated(f"it ends inside its {self._codec} stream") from error
            if "too much memory" in str(error):
                raise unsupported("zstd with a window of over 128 MiB", "unpack it") from error
            raise damaged(f"it cannot be unpacked: {error}") from error
        return data


def _unpacking(stream: Any, codec: str) -> Any:
    """Arrow unpacks without Python's lock, and it has zstd, but it lacks xz."""
    if codec == "xz":
        return decompressed_streams(stream, lzma.LZMADecompressor)
    return pa.CompressedInputStream(pa.PythonFile(stream, "r"), codec)


class _Text(BufferedIOBase):
    def __init__(self, file: Compressed) -> None:
        self._file, self._at = file, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (self._file.size() if whence == os.SEEK_END else whence * self._at)
        return self._at

    def read(self, size: int | None = -1) -> bytes:
        stop = self._file.size() if size is None or size < 0 else self._at + size
        pieces = []
        while self._at < stop:
            number, start = divmod(self._at, _BLOCK)
            if not (piece := memoryview(self._file.block(number))[start:][: stop - self._at]):
                break
            pieces.append(piece)
            self._at += len(piece)
        return b"".join(pieces)
