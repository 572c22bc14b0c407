"""NumPy's .npz archives, stored or compressed."""

import struct
import zipfile
from collections.abc import Iterator

from numpy.lib.format import MAGIC_PREFIX

from ogive.core.messages import argument
from ogive.sources.faults import damaged, not_a, truncated, unsupported
from ogive.sources.filesystem import Stamp, Stream, stamp_of
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.npy import read_header
from ogive.sources.options import Options
from ogive.sources.ranges import Range, expect
from ogive.sources.raw import DEFLATE_RATIO, Header, SerialSample, unzipping

_GREATEST_RATIO = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: DEFLATE_RATIO}
_USUAL_HEADER = 4096  # zipfile reads no less.
_REPACK = "unpack it with 7-Zip, and read the .npy files in it"


def entries(file: File, options: Options) -> Iterator[Entry]:
    with options.fs.open(file.path) as stream:
        stamp = size, _ = stamp_of(options.fs, file.path, stream)
        head = stream.read(64)
        if not head.startswith(b"PK"):
            raise not_a("a .npz archive", head)
        if not zipfile.is_zipfile(stream):
            raise truncated("the archive's directory is missing")
        with unzipping(), zipfile.ZipFile(stream) as archive:
            expect(stream, (head_of(info, _USUAL_HEADER) for info in archive.infolist()))
            # Of members with one name, the last replaces the others, as in `numpy.load`.
            for name, info in {info.filename: info for info in archive.infolist()}.items():
                if name.endswith("/") or name.startswith("__MACOSX/"):
                    continue
                if not name.endswith(".npy") and not _is_array(archive, info):
                    yield Unmeasurable(
                        name, file.path, "no array; leave it out of " + argument("select")
                    )
                    continue
                ratio = _GREATEST_RATIO.get(info.compress_type)
                if ratio and info.file_size > ratio * min(size, info.compress_size):
                    raise damaged(f"its member {name} claims more data than the file holds")
                with _opened(archive, info) as member:
                    header, offset = read_header(member, info.file_size)
                key = name.removesuffix(".npy")
                if isinstance(header, str):
                    yield Unmeasurable(key, file.path, header)
                else:
                    yield Member(key, file.path, stamp, info, offset, header, options)


def _opened(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> zipfile.ZipExtFile:
    if info.flag_bits & 1:
        raise unsupported("an encrypted archive", _REPACK)
    try:
        member = archive.open(info)
    except NotImplementedError:
        raise unsupported(f"zip's compression method {info.compress_type}", _REPACK) from None
    assert isinstance(member, zipfile.ZipExtFile)
    return member


def _is_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bool:
    """Whether a member holds an array. `numpy.load` goes by the content, whatever the name."""
    with _opened(archive, info) as member:
        return member.read(len(MAGIC_PREFIX)) == MAGIC_PREFIX


class Member(SerialSample):
    """An array in an archive."""

    def __init__(
        self,
        name: str,
        path: str,
        stamp: Stamp,
        info: zipfile.ZipInfo,
        offset: int,
        header: Header,
        options: Options,
    ) -> None:
        super().__init__(name, path, stamp, offset, header, options)
        self.info, self.nbytes = info, info.compress_size

    def packed_range(self) -> Range:
        return head_of(self.info, self.info.compress_size)

    def unpacked(self, file: Stream) -> zipfile.ZipExtFile:
        # Going through ZipFile would parse the whole directory again for each member.
        file.seek(start_of(self.info, file))
        return zipfile.ZipExtFile(file, "r", self.info)


def head_of(info: zipfile.ZipInfo, count: int) -> Range:
    """Return a range that is all but sure to hold a member's header and its first `count` bytes."""
    return info.header_offset, info.header_offset + 4 * len(info.filename) + 256 + count


def start_of(info: zipfile.ZipInfo, archive: Stream) -> int:
    """Return where a member's bytes start."""
    archive.seek(info.header_offset)
    name, extra = struct.unpack("<26xHH", archive.read(30))
    return int(archive.tell() + name + extra)
