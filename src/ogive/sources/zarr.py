"""Zarr stores of versions 2 and 3, which are folders, through zarr."""

import asyncio
import base64
import json
import os
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.core.errors import missing_extra
from ogive.core.messages import argument
from ogive.sources.chunked import ChunkedSample, Fetch, Unreadable
from ogive.sources.coordinates import Coordinates
from ogive.sources.faults import (
    FormatError,
    changed,
    damaged,
    not_a,
    reading,
    truncated,
    unexplained,
    unmeasurable,
    unsupported,
)
from ogive.sources.filesystem import (
    FileSystem,
    expect_walk,
    is_file,
    is_folder,
    is_subfolder,
    read_bytes,
    real_path,
    visible_entries,
)
from ogive.sources.formats import ZARR_MARKS, Entry, File, Unmeasurable
from ogive.sources.options import Options
from ogive.sources.packing import Packing
from ogive.sources.ranges import Extent
from ogive.sources.raw import header_of
from ogive.sources.urls import is_url, is_web

try:
    import zarr
    from zarr.abc.store import RangeByteRequest, SuffixByteRequest
    from zarr.core.buffer.cpu import Buffer, NDBuffer
except ImportError as error:
    raise missing_extra("reading Zarr stores needs zarr", "zarr") from error

_NUMBERS = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|[<>|](b1|[iu][1248]|f[248])")
_MISSING_CODEC = re.compile(r"(?:codec not available|Unknown codec): '+([^']+)")


class _BloscStore(zarr.storage.LocalStore):  # type: ignore[misc]
    """A local store that checks each Blosc chunk before it is decoded."""

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        data = await super().get(key, prototype, byte_range)
        if data is not None:
            _check_blosc(data, self.root.name, key)
        return data


class _FolderStore(zarr.storage.MemoryStore):  # type: ignore[misc]
    """The files of an array that is not on a local disk. Of a shard, it reads only ranges."""

    def __init__(self, fs: FileSystem, folder: str, blosc: bool) -> None:
        super().__init__(read_only=True)
        self._fs, self._folder, self._blosc = fs, folder, blosc

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        # On zarr's event loop, the requests for a box's chunks would wait for each other.
        return await asyncio.to_thread(self.get_sync, key, byte_range=byte_range)

    def get_sync(self, key: str, *, prototype: Any = None, byte_range: Any = None) -> Any:
        try:
            with self._fs.open(os.path.join(self._folder, key)) as stream:
                stop = size = stream.seek(0, os.SEEK_END)
                start = getattr(byte_range, "offset", 0)
                if isinstance(byte_range, RangeByteRequest):
                    start, stop = byte_range.start, byte_range.end
                elif isinstance(byte_range, SuffixByteRequest):
                    start = max(0, size - byte_range.suffix)
                stream.seek(start)
                data = Buffer.from_bytes(stream.read(stop - start))
        except FileNotFoundError:
            # A chunk that was never written is the fill value, but one that has gone is not.
            if is_file(self._fs, os.path.join(self._folder, key)):
                raise changed() from None
            return None
        if self._blosc:
            _check_blosc(data, os.path.basename(self._folder), key)
        return data


def _check_blosc(data: Any, array: str, key: str) -> None:
    """Blosc trusts the length in a chunk's header, and would read past the end of a short one."""
    if key not in (*ZARR_MARKS, ".zattrs"):
        head = data.as_numpy_array()[:16].tobytes()
        if len(head) < 16 or int.from_bytes(head[12:], "little") > len(data):
            raise truncated(f"its chunk {array}/{key} is shorter than its header says")


def _store(fs: FileSystem, folder: str, blosc: bool) -> Any:
    if (local := fs.local_path(folder)) is None:
        return _FolderStore(fs, folder, blosc)
    return (_BloscStore if blosc else zarr.storage.LocalStore)(local, read_only=True)


class _Array(ChunkedSample):
    folder: str
    text: bytes
    """The metadata when the array was listed, by which a later change is detected."""
    array: Any
    """A `zarr.Array`, which pickles, and opens files only while it reads."""

    def extents(self, reads: list[Box]) -> tuple[Extent, ...]:
        if not is_url(self.folder) or is_web(self.folder):  # HTTP has no listing with sizes.
            return ()
        expect_walk(self.fs, self.folder)  # This saves asking for the size of each chunk.
        if self.array.shards:  # Only a shard's own index says where its chunks lie.
            return ()
        found = []
        for box in reads:
            for cell in product(*(range(side.start, side.stop) for side in self.chunks_of(box))):
                path = os.path.join(self.folder, self.array.metadata.encode_chunk_key(cell))
                if is_file(self.fs, path):
                    found.append(Extent(self.fs, path, [(0, self.fs.info(path).size)]))
        return tuple(found)

    @contextmanager
    def opened(self) -> Iterator[Fetch]:
        with reading(self.path):
            if _metadata(self.fs, self.folder) != self.text:
                raise changed()
            yield partial(_fetch, self.array)


def _fetch(array: Any, box: Box, out: Array) -> Array:
    if not box:
        return np.asarray(array[()])
    array.get_basic_selection(box, out=NDBuffer(out))
    return out


def entries(file: File, options: Options) -> list[Entry]:
    if not is_folder(options.fs, file.path):
        raise FormatError("it is a file, and a Zarr store is a folder; unpack it")
    if _metadata(options.fs, file.path) is None:
        raise not_a("a Zarr store", b"")
    found: list[Entry] = []
    coordinates = Coordinates()
    for folder, text, fields in _arrays(options.fs, file.path, set()):
        key = os.path.relpath(folder, file.path).replace(os.sep, "/")
        key = os.path.splitext(os.path.basename(file.path))[0] if key == "." else key
        try:
            found.append(_entry(key, file.path, folder, text, fields, options, coordinates))
        except FormatError as error:
            found.append(Unreadable(key, file.path, str(error)))
    return coordinates.marked(found, left_out=False)


def _metadata(fs: FileSystem, folder: str) -> bytes | None:
    for mark in ZARR_MARKS:
        if is_file(fs, path := os.path.join(folder, mark)):
            return read_bytes(fs, path)
    return None


def _arrays(
    fs: FileSystem, folder: str, seen: set[str]
) -> Iterator[tuple[str, bytes, dict[str, Any]]]:
    """Yield each array's folder and metadata. zarr's own walk gives up at the first bad array."""
    if (real := real_path(fs, folder)) in seen:
        return
    seen.add(real)
    if (text := _metadata(fs, folder)) is not None:
        try:
            fields = dict(json.loads(text))
        except (TypeError, ValueError):
            raise damaged(f"the metadata in {os.path.basename(folder)} is not JSON") from None
        if "shape" in fields or fields.get("node_type") == "array":
            yield folder, text, fields
            return
    for entry in visible_entries(fs, folder):
        if is_subfolder(fs, entry):
            yield from _arrays(fs, entry.path, seen)


def _entry(
    key: str,
    path: str,
    folder: str,
    text: bytes,
    fields: dict[str, Any],
    options: Options,
    coordinates: Coordinates,
) -> Entry:
    if not _NUMBERS.fullmatch(str(kind := fields.get("dtype") or fields["data_type"])):
        return Unmeasurable(key, path, unmeasurable(f"{kind} values"))
    codecs = [*(fields.get("filters") or ()), fields.get("compressor"), *fields.get("codecs", ())]
    chain = [{"name": codec} if isinstance(codec, str) else codec for codec in codecs if codec]
    if "pickle" in str(chain):
        return Unmeasurable(
            key, path, "pickled chunks, which are never unpickled; " + argument("exclude") + " it"
        )
    last = chain[-1].get("id") or chain[-1]["name"] if chain else ""
    store = _store(options.fs, folder, last.endswith("blosc"))
    try:
        # The warnings are meant for the store's writer.
        with warnings.catch_warnings(action="ignore"):
            array = zarr.open_array(store, mode="r", zarr_format=fields["zarr_format"])
    except (LookupError, TypeError, ValueError) as error:
        if codec := _MISSING_CODEC.search(str(error)):
            remedy = (
                "install or register that codec for zarr, or " + argument("exclude") + " the entry"
            )
            raise unsupported(f"it without the codec {codec[1]!r}", remedy) from None
        raise unexplained(str(error), "its metadata") from None
    if isinstance(header := header_of(array.dtype, array.shape), str):
        return Unmeasurable(key, path, header)
    sample = _Array(key, path, header, array.chunks, options)
    sample.folder, sample.text, sample.array = folder, text, array
    sample.compressed = last not in ("", "bytes")
    attributes = _attributes(array)
    dimensions = fields.get("dimension_names") or attributes.get("_ARRAY_DIMENSIONS")
    is_axis = isinstance(dimensions, list) and key.rpartition("/")[2] in dimensions
    coordinates.add(key, attributes, is_axis)
    return Packing.of_cf(attributes, header.dtype, options).applied(sample)


def _attributes(array: Any) -> dict[str, Any]:
    """Return an array's attributes, with `_FillValue` taken from wherever xarray keeps it."""
    attributes = dict(array.attrs)
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attributes:
        attributes.setdefault("_FillValue", array.metadata.fill_value)
    fill = attributes.get("_FillValue")
    if isinstance(fill, str) and len(fill) == 12 and fill.endswith("="):
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(fill))
    return {name: value for name, value in attributes.items() if value is not None}
