"""Image files as samples."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ogive.core.axes import Axes
from ogive.sources.faults import reading
from ogive.sources.filesystem import Stamp, Stream
from ogive.sources.formats import Entry, File
from ogive.sources.images.decode import decode, module_for
from ogive.sources.options import INDEX, Options
from ogive.sources.sample import Part, RandomAccess, Sample, Slab

_HEAD = 64
_FIRST_READ = 1 << 20  # All of a usual photograph.
_SHARE = 4 << 20
_MOST_SHARES = 64  # Each share of a compressed TIFF parses its table of tiles anew.


def entries(file: File, options: Options) -> list[Entry]:
    return [ImageSample(file.name, file.path, file.size, options)]


class ImageSample(Sample):
    """An image or raster. Nothing is known of it until it is read."""

    __slots__ = ("name", "nbytes", "options", "path")

    def __init__(self, name: str, path: str, nbytes: int, options: Options) -> None:
        self.name, self.path, self.nbytes, self.options = name, path, nbytes, options

    def load(self) -> Slab:
        with reading(self.path, "images"), self.options.fs.open(self.path) as stream:
            data = self._unless_tiff(stream)
            if data is None:
                from ogive.sources.images import tiff

                return tiff.whole(stream, self.options, self.path)
        return decode(data, self.options, self.path)

    def parts(self, limit: int, all_bands: bool = False) -> list[Part]:
        """Divide a large TIFF among threads by its file size alone, so a part may be empty."""
        shares = 1
        if self.nbytes >= 2 * _SHARE and self.named_tiff():
            shares = min(self.nbytes // _SHARE, _MOST_SHARES)
        read = partial(self._read, limit, all_bands, {})
        return [
            Part((self.nbytes + share) // shares, partial(read, share, shares))
            for share in range(shares)
        ]

    def slabs(self, limit: int, data: bytes) -> Iterator[Slab]:
        """Decode `data`, the file's bytes. The file is read if they are empty or hold a TIFF."""
        with reading(self.path, "images"):
            whole = data and module_for(data) != "tiff"
        if whole:
            yield decode(data, self.options, self.path)
        else:
            yield from self._read(limit, False, {}, 0, 1)

    def parts_across(self, limit: int, axes: Axes) -> list[Part] | None:
        # Every image has three axes, of which the last is the bands.
        return None if any(axes.kept((0, 0, 0), self.name)[:2]) else self.parts(limit, True)

    @property
    def seekable(self) -> bool:
        return self.named_tiff()

    @contextmanager
    def random_access(self) -> Iterator[RandomAccess | None]:
        if not self.named_tiff():
            yield None
            return
        with reading(self.path, "images"), self.options.fs.open(self.path) as stream:
            if module_for(stream.read(_HEAD)) != "tiff":
                yield None
                return
            from ogive.sources.images import tiff

            with tiff.random_access(stream, self.options, self.path) as opened:
                yield opened

    def as_stored(self) -> "ImageSample":
        return ImageSample(self.name, self.path, self.nbytes, replace(self.options, color=INDEX))

    def _read(
        self, limit: int, all_bands: bool, parsed: dict[Stamp, Any], share: int, shares: int
    ) -> Iterator[Slab]:
        with reading(self.path, "images"), self.options.fs.open(self.path) as stream:
            data = self._unless_tiff(stream)
            if data is None:
                from ogive.sources.images import tiff

                yield from tiff.slabs(
                    stream, self.options, self.path, limit, share, shares, all_bands, parsed
                )
                return
        if share == 0:
            yield decode(data, self.options, self.path)

    def _unless_tiff(self, stream: Stream) -> bytes | None:
        """Return the file's bytes, or None for a TIFF, which is read in pieces."""
        most = _HEAD if self.named_tiff() else _FIRST_READ
        data = stream.read(min(max(self.nbytes + 1, _HEAD), most))
        if module_for(data) == "tiff":
            return None
        return data if len(data) == self.nbytes < most else data + stream.read()

    def named_tiff(self) -> bool:
        return self.path[-5:].lower().endswith((".tif", ".tiff"))

    def band_names(self) -> list[str] | None:
        """Return a raster's band descriptions, which may be empty, or None for a picture."""
        with reading(self.path, "images"), self.options.fs.open(self.path) as stream:
            if module_for(stream.read(_HEAD)) != "tiff":
                return None
            from ogive.sources.images import tiff

            return tiff.band_names(stream, self.options, self.path)
