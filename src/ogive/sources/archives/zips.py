"""Listing the members of a zip archive, and unpacking one."""

import os
import stat
import struct
import zipfile
from contextlib import suppress
from functools import partial
from io import BufferedIOBase, BufferedReader
from typing import Any, cast

from ogive.sources.archives.index import Index, Member
from ogive.sources.archives.windows import ReadAt, read_from, window
from ogive.sources.faults import damaged, not_a, truncated, unsupported
from ogive.sources.raw import unzipping

_ENCRYPTED, _UTF8 = 1, 1 << 11
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MEMBER, _ENTRY = b"PK\3\4", b"PK\1\2"
"""How a member's own header starts, and how its entry in the directory does."""
_LONGEST_PATH = 4096
_REMEDY = "unpack the archive with 7-Zip"
_STEPS = {zipfile.ZIP_BZIP2: 64, zipfile.ZIP_LZMA: 4096}
"""zipfile decompresses all that it reads in these methods, so it gets only this much at once."""


def list_members(stream: BufferedReader, size: int, index: Index) -> None:
    """Add a zip's members to `index`. This reads the directory at its end, and any links."""
    if not zipfile.is_zipfile(stream):
        stream.seek(0)
        if (head := stream.read(64)).startswith(b"PK"):
            raise truncated("the archive's directory is missing")
        raise not_a("a zip archive", head)
    with unzipping(), zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
    if sum(x.compress_size for x in members) > size or any(x.header_offset < 0 for x in members):
        raise damaged("its members overlap, or some of it is missing")
    # zipfile does not count the entries, so one with a wrong length hides those after it.
    if any(_ENTRY in x.comment or _ENTRY.decode() in x.orig_filename for x in members):
        raise damaged("an entry of its directory runs into the next")
    # zipfile takes the last directory that it finds, which may be that of a member such as an .npz.
    if all(x.header_offset for x in members):
        stream.seek(0)
        if stream.read(len(_MEMBER)) == _MEMBER:
            raise truncated("it has no directory that lists its first member")
    for info in members:
        name = _name(info)
        if name.endswith("/"):
            index.add_folder(name)
        elif info.flag_bits & _ENCRYPTED:
            raise unsupported("an encrypted archive", _REMEDY)
        elif stat.S_ISLNK(info.external_attr >> 16):
            target = unpacked(partial(read_from, stream), size, info).read(_LONGEST_PATH)
            index.add_symbolic_link(name, os.fsdecode(target))
        else:
            index.add_file(name, Member(info.header_offset, info.file_size, zipped=info))


def _name(info: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 without saying so, and PowerShell 5 writes backslashes."""
    name = info.filename
    if not info.flag_bits & _UTF8 and not name.isascii():
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def is_stored(info: zipfile.ZipInfo) -> bool:
    return info.compress_type == zipfile.ZIP_STORED


def data_start(stream: BufferedReader, info: zipfile.ZipInfo) -> int:
    """Move the archive's stream past a member's own header, and return that offset."""
    stream.seek(info.header_offset)
    header = stream.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
    magic, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    if magic != _MEMBER:
        raise damaged("its header in the archive is missing")
    return stream.seek(name_length + extra_length, 1)


def unpacked(read_at: ReadAt, size: int, info: zipfile.ZipInfo) -> BufferedIOBase:
    """Open a member of an archive of `size` bytes. Reading its last byte checks its CRC."""
    # One read usually fetches both the header and the data of a small member.
    stream = window(read_at, 0, size, min(info.compress_size + 1024, 1 << 20))
    data_start(stream, info)
    source = _Rationed(stream, _STEPS.get(info.compress_type))
    try:
        return zipfile.ZipExtFile(cast(Any, source), "r", info)
    except NotImplementedError:
        raise unsupported(f"zip's compression method {info.compress_type}", _REMEDY) from None


class _Rationed:
    """A stream that gives at most `step` bytes at a time."""

    def __init__(self, stream: BufferedReader, step: int | None) -> None:
        self._stream, self._step = stream, step

    def read(self, count: int) -> bytes:
        return self._stream.read(min(count, self._step or count))
