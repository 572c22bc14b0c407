"""Loading a PyTorch checkpoint with `weights_only`, and finding each storage's file offset."""

import ctypes
import pickle
import re
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from io import BufferedReader
from typing import Any, TypeAlias

from ogive.core.errors import missing_extra
from ogive.sources.faults import FormatError, not_a, truncated, unexplained, unsupported
from ogive.sources.filesystem import FileSystem, Stream
from ogive.sources.npz import head_of, start_of
from ogive.sources.ranges import expect
from ogive.sources.raw import unzipping

try:
    import torch as torch
except ImportError as error:
    raise missing_extra("reading PyTorch checkpoints needs torch", "torch") from error

Locate: TypeAlias = Callable[[list[Any]], dict[int, int]]
"""Takes storages, and maps the memory address of each to its file offset, where that is known."""

_LEGACY_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")
_UNGUARDED = "torch.load(path, weights_only=False)"


def load(fs: FileSystem, path: str, stream: Stream) -> tuple[Any, Locate]:
    """Return the saved object, and a function that locates its storages in the file.

    A storage that can be located may not have been read, so its values must be taken from the file.
    """
    head = stream.read(64)
    if head.startswith(b"PK"):
        return _mapped(fs.local_path(path), stream)
    if head.startswith(b"\x80") and _LEGACY_MAGIC in head:
        file: Any = fs.open(path)
        with BufferedReader(file) as buffered:  # Unpickling makes many tiny reads.
            source = _OffsetRecorder(buffered)
            try:
                return _loaded(source, False), lambda storages: source.offsets
            finally:
                if source.tell() > fs.info(path).size:
                    raise truncated("it ends inside a tensor")
    if re.match(rb"\x80[\2-\5]", head):
        raise FormatError(f"it is a plain pickle, which ogive never loads; {_remedy('pickle')}")
    raise not_a("a PyTorch checkpoint", head)


def _loaded(source: Any, mmap: bool) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(source, map_location="cpu", weights_only=True, mmap=mmap)
    except pickle.UnpicklingError as error:
        # torch's own message runs to paragraphs, and suggests turning the guard off.
        if found := re.search(r"GLOBAL ([\w.]+)", str(error)):
            what = f"the {found[1]} in it, since it never unpickles objects"
        elif f"Unsupported operand {pickle.FRAME[0]}" in str(error):
            what = "a checkpoint saved with a pickle_protocol above 3"
        else:
            said = str(error).rpartition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
            raise FormatError(f"{unexplained(said)}; {_remedy(_UNGUARDED)}") from error
        raise unsupported(what, _remedy(_UNGUARDED)) from error


def _remedy(loader: str) -> str:
    return (
        f"if you trust it, load it with {loader} and torch.save only its tensors, such as a "
        "model's state_dict()"
    )


def _mapped(local: str | None, stream: Stream) -> tuple[Any, Locate]:
    """Load a zip checkpoint without its values, by memory-mapping it if it has a `local` path.

    If its values are compressed or big-endian, load it whole.
    """
    if not zipfile.is_zipfile(stream):
        raise truncated("the archive's directory is missing")
    with unzipping(), zipfile.ZipFile(stream) as archive:
        members = {info.filename.partition("/")[2]: info for info in archive.infolist()}
        if "constants.pkl" in members:
            raise unsupported("a TorchScript program", _remedy("torch.jit.load"))
        if "data.pkl" not in members:
            raise FormatError("it is a zip archive, but not one that torch.save wrote")
    # The record says "little" or "big". zipfile could not read it if torch wrote no CRCs.
    little = "byteorder" not in members or members["byteorder"].file_size == len("little")
    records = [info for name, info in members.items() if name.startswith("data/")]
    if not little or any(info.compress_type != zipfile.ZIP_STORED for info in records):
        stream.seek(0)
        return _loaded(stream, False), lambda storages: {}
    if local is None:
        expect(stream, sorted(head_of(info, 0) for info in records))
        source = _MemberSkipper(stream, records)
        return _loaded(source, False), source.located
    sizes = {start_of(info, stream): info.file_size for info in records}
    return _loaded(local, True), partial(_matched, sizes)


def _matched(records: dict[int, int], storages: list[Any]) -> dict[int, int]:
    """Return the file offset of each storage, by finding the address of torch's memory map.

    `records` has the size of each zip member by its offset. The right address is the only one that
    puts every storage on a member of its own size.
    """
    sizes = {each.data_ptr(): each.nbytes() for each in storages if each.nbytes()}
    if not sizes:
        return {}
    first, last = min(sizes), max(sizes)
    bases = [
        base
        for base in (first - start for start, size in records.items() if size == sizes[first])
        if records.get(last - base) == sizes[last]
        and all(records.get(address - base) == size for address, size in sizes.items())
    ]
    return {address: address - bases[0] for address in sizes} if len(bases) == 1 else {}


class _MemberSkipper:
    """Wraps a zip checkpoint that is not on a local disk.

    torch reads a storage's zip header, and then its data straight into the storage. That second
    read records the offset and skips the data, so the storage's memory is never touched.
    """

    def __init__(self, file: Stream, records: list[zipfile.ZipInfo]) -> None:
        self._file, self._sizes = file, {info.header_offset: info.file_size for info in records}
        self._offsets: dict[int, int] = {}
        self._next_size: int | None = None
        self.read, self.seek, self.tell = file.read, file.seek, file.tell
        file.seek(0)

    def readinto(self, buffer: memoryview) -> int:
        start, skips = self.tell(), len(buffer) == self._next_size
        self._next_size = self._sizes.get(start)
        if not (skips and len(buffer)):
            return self._file.readinto(buffer)
        self._offsets[ctypes.addressof(ctypes.c_char.from_buffer(buffer))] = start
        return self.seek(start + len(buffer)) - start

    def located(self, storages: list[Any]) -> dict[int, int]:
        # A tensor that torch converted while loading would hold values that were never read.
        if self._offsets and any(
            x.nbytes() and x.data_ptr() not in self._offsets for x in storages
        ):
            raise unsupported("its tensors where it lies", "copy it to a local disk")
        return self._offsets


class _OffsetRecorder:
    """Wraps a file in the format from before torch 1.6, which cannot be memory-mapped.

    It has no `fileno`, so torch calls `readinto` for each storage. That records the offset and
    skips the data.
    """

    def __init__(self, file: BufferedReader) -> None:
        self.offsets: dict[int, int] = {}
        self._file = file
        self.read, self.readline = file.read, file.readline
        self.seek, self.tell = file.seek, file.tell

    def readinto(self, buffer: memoryview) -> int:
        start = self.tell()
        if len(buffer):
            self.offsets[ctypes.addressof(ctypes.c_char.from_buffer(buffer))] = start
        if len(buffer) <= 8:  # The length before each storage.
            self._file.readinto(buffer)
        return self.seek(start + len(buffer)) - start
