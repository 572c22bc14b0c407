"""NumPy's .npz archives, stored or compressed."""

import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import FileIO

import numpy as np

from ogive.sources.buffers import borrowed
from ogive.sources.faults import FormatError, cut_short, not_a
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.npy import read_header
from ogive.sources.options import Options
from ogive.sources.raw import Header, Stamp, fill, reopened, stamp_of
from ogive.sources.sample import Part, Sample, Slab

_STEP = 1 << 18  # zipfile copies what it reads, so the pieces had better stay in cache.
_GREATEST_RATIO = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}


def entries(file: File, options: Options) -> Iterator[Entry]:
    with FileIO(file.path) as stream:
        stamp = size, _ = stamp_of(stream)
        head = stream.read(64)
        if not head.startswith(b"PK"):
            raise not_a("a .npz archive", head)
        if not zipfile.is_zipfile(stream):
            raise cut_short("the archive's directory is missing")
        with zipfile.ZipFile(stream) as archive:
            # Of members with one name, the last replaces the others, as in `numpy.load`.
            for name, info in {info.filename: info for info in archive.infolist()}.items():
                if name.endswith("/"):
                    continue
                if not name.endswith(".npy"):
                    yield Unmeasurable(name, file.path, "no array; leave it out of select")
                    continue
                ratio = _GREATEST_RATIO.get(info.compress_type)
                if ratio and info.file_size > ratio * min(size, info.compress_size):
                    raise FormatError(f"its member {name} claims more data than the file holds")
                with archive.open(info) as member:
                    assert isinstance(member, zipfile.ZipExtFile)
                    header, offset = read_header(member, info.file_size)
                key = name.removesuffix(".npy")
                if isinstance(header, str):
                    yield Unmeasurable(key, file.path, header)
                else:
                    yield Member(key, file.path, stamp, info, offset, header, options.nodata)


class Member(Sample):
    """An array in an archive. One thread reads it from end to end, which checks its CRC."""

    def __init__(
        self,
        name: str,
        path: str,
        stamp: Stamp,
        info: zipfile.ZipInfo,
        offset: int,
        header: Header,
        nodata: float | None,
    ) -> None:
        self.name, self.path, self.stamp, self.info = name, path, stamp, info
        self.offset, self.header, self.nodata = offset, header, nodata
        self.dtype, self.shape, self.nbytes = header.dtype, header.shape, info.compress_size

    def load(self) -> Slab:
        run = self.header.whole()
        data = np.empty(run.nbytes, np.uint8)
        with self._values() as member:
            fill(member, data, _STEP)
        return self.header.slab(data, run, self.nodata)

    def parts(self, limit: int) -> list[Part]:
        return [Part(self.nbytes, partial(self._read, limit))]

    def _read(self, limit: int) -> Iterator[Slab]:
        with self._values() as member:
            for run in self.header.runs(limit):
                with borrowed(run.nbytes) as data:
                    fill(member, data, _STEP)
                    yield self.header.slab(data, run, self.nodata)

    @contextmanager
    def _values(self) -> Iterator[zipfile.ZipExtFile]:
        # Going through ZipFile would parse the whole directory again for each member.
        with reopened(self.path, self.stamp) as stream:
            stream.seek(self.info.header_offset)
            name_and_extra = struct.unpack("<26xHH", stream.read(30))
            stream.seek(sum(name_and_extra), 1)
            with zipfile.ZipExtFile(stream, "r", self.info) as member:
                member.read(self.offset)
                yield member
                while member.read(_STEP):  # The CRC is compared only at the very end.
                    pass
