"""Listing the members of a tar archive, and decompressing one."""

import re
import tarfile
from io import BufferedIOBase, BufferedReader
from typing import Any, cast
from zlib import adler32

from ogive.core.errors import missing_extra
from ogive.sources.archives.index import Index, Member
from ogive.sources.concatenated import decompressed_streams
from ogive.sources.faults import damaged, not_a, truncated, unsupported

_BLOCK = tarfile.BLOCKSIZE
_END = bytes(_BLOCK)
_LONGEST_HEADER = 1 << 24
_LONGEST_PADDING = (1 << 20) + 2 * _BLOCK
"""Tar pads its closing zeros to a whole record, which is 10 KiB unless it is written for a tape."""
_CONTINUED = b"M"
"""GNU tar's type for the rest of a file that began in the volume before."""
_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # pzstd starts with a frame that decoders skip.
}
_ONLY_TIMES = re.compile(rb"(?:\d+ [acm]time=[-\d.]+\n)+")


def compression_of(head: bytes) -> str | None:
    """Return the program that compressed a tar, from its first block. Extensions often lie."""
    if head[257:262] == b"ustar" and _usual_size(head) is not None:
        return None
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def decompressed(stream: BufferedReader, compression: str) -> BufferedIOBase:
    if compression == "gzip":
        import gzip

        return gzip.GzipFile(fileobj=stream)
    if compression == "bzip2":
        import bz2

        return decompressed_streams(stream, bz2.BZ2Decompressor)
    if compression == "xz":
        import lzma

        return decompressed_streams(stream, lzma.LZMADecompressor)
    try:
        import pyarrow as pa
    except ImportError as error:
        raise missing_extra("reading a .tar.zst archive needs pyarrow", "tables") from error
    return cast(BufferedIOBase, pa.CompressedInputStream(stream, "zstd"))


class Headers:
    """A tar's bytes as tarfile reads them: forwards, except to read the last block again."""

    def __init__(self, stream: BufferedIOBase, size: int | None) -> None:
        """`size` is None if the stream is compressed, and so cannot seek."""
        self._stream, self._size = stream, size
        self._at, self._unread = 0, b""

    def tell(self) -> int:
        return self._at - len(self._unread)

    def read(self, count: int) -> bytes:
        if not 0 <= count <= _LONGEST_HEADER:
            raise damaged(f"a header claims {count:,} bytes")
        again, self._unread = self._unread[:count], self._unread[count:]
        data = self._stream.read(count - len(again))
        self._at += len(data)
        return again + data

    def unread(self, block: bytes) -> None:
        self._unread = block

    def skip_to(self, offset: int) -> bool:
        """Go forwards to an offset, and return whether the tar reaches that far."""
        if self._size is not None:
            self._at = self._stream.seek(min(offset, self._size))
        while self._at < offset and self.read(min(offset - self._at, 1 << 18)):
            pass
        return self._at == offset


def list_members(source: Headers, index: Index) -> None:
    """Add a tar's members to `index`.

    `TarFile.next` takes a cut or damaged header for the end, so this loop finds the end itself. It
    reads on after the closing zeros, since tars may be joined with `cat`, and since a compressed
    stream's checksum comes last.
    """
    tar = tarfile.TarFile(fileobj=cast(Any, source), mode="w")  # Mode "r" would read a header.
    offset, zeros, name = 0, 0, ""
    while True:
        index.check_size(offset)
        if not source.skip_to(offset):
            raise truncated(f"it ends inside {name}")
        block = source.read(_BLOCK)
        if block == _END or (zeros and not block.strip(b"\0")):
            if len(block) < _BLOCK:
                return
            offset, zeros = offset + _BLOCK, zeros + _BLOCK
            index.has_hole |= zeros > _LONGEST_PADDING
            continue
        if len(block) < _BLOCK:
            if not offset:
                raise not_a("a tar archive", block)
            raise truncated(f"it ends after {name or 'a header'}, without a tar's closing zeros")
        if zeros == _BLOCK:
            raise damaged(f"the header at byte {offset - _BLOCK:,} is all zeros")
        zeros = 0
        # tarfile needs about 30 µs for a header, and Python writes two for each file. The usual
        # ones are taken apart here, ten times as fast.
        if not tar.pax_headers and (size := _usual_size(block)) is not None:
            end = offset + _BLOCK + size + -size % _BLOCK
            if block[156:157] == tarfile.REGTYPE and not block[345]:
                name = _short_name(block, tar)
                index.add_file(name, Member(offset + _BLOCK, size))
                offset = end
                continue
            if block[156:157] == tarfile.XHDTYPE and size <= _BLOCK:
                block += source.read(_BLOCK)
                if _ONLY_TIMES.fullmatch(block, _BLOCK, _BLOCK + size):
                    offset = end
                    continue
        source.unread(block)
        name = _add(_parsed(tar, source, block, offset), index)
        offset = tar.offset


def _short_name(header: bytes, tar: tarfile.TarFile) -> str:
    return header[:100].partition(b"\0")[0].decode(tar.encoding, tar.errors)


def _usual_size(header: bytes) -> int | None:
    """Return the size in a header, if that is in octal and the header's checksum is right."""
    try:
        size, checksum = (
            int(header[124:136].rstrip(b"\0"), 8),
            int(header[148:156].strip(b"\0 "), 8),
        )
    except ValueError:
        return None
    # The low half of Adler-32 is the sum of the bytes, modulo 65521. The checksum's own field
    # counts as eight spaces.
    total = adler32(header[156:], adler32(header[:148], 8 * ord(" "))) & 0xFFFF
    return size if total == checksum and size >= 0 else None


def _parsed(tar: tarfile.TarFile, source: Headers, block: bytes, offset: int) -> tarfile.TarInfo:
    try:
        info = tarfile.TarInfo.fromtarfile(tar)
    except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
        if not offset and _usual_size(block[:_BLOCK]) is None:
            raise not_a("a tar archive", block) from None
        if not source.read(1):
            raise truncated("it ends inside a header") from None
        raise damaged(f"the header at byte {offset:,} is not valid: {error}") from None
    if info.size < 0 or tar.offset < source.tell():
        raise damaged(f"{info.name} has a negative size")
    if block[257:265] == tarfile.GNU_MAGIC and info.offset_data == offset + _BLOCK:
        # An incremental archive has a time where tarfile expects the start of a long name.
        info.name = _short_name(block, tar)
    return info


def _add(info: tarfile.TarInfo, index: Index) -> str:
    """Add a member, and return its name. Pipes and devices are ignored, as they are in a folder."""
    if info.isreg():
        index.add_file(info.name, Member(info.offset_data, info.size, cast(Any, info.sparse)))
    elif info.isdir():
        index.add_folder(info.name)
    elif info.islnk():
        index.add_hard_link(info.name, info.linkname)
    elif info.issym():
        index.add_symbolic_link(info.name, info.linkname)
    elif info.type == _CONTINUED:
        raise unsupported("one volume of a tar that has several", "unpack them with tar -M")
    return info.name
