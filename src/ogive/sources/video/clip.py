"""A video as a sample. Each thread decodes a stretch of frames that starts at a key frame."""

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np
from av.video.reformatter import VideoReformatter

from ogive.core.dtypes import UINT8, UINT16, Array, DType
from ogive.core.errors import BadFileError
from ogive.core.pool import default_threads, each
from ogive.sources.buffers import borrowed
from ogive.sources.filesystem import stamp_of
from ogive.sources.formats import File
from ogive.sources.images.limits import MAX_BYTES
from ogive.sources.options import Options
from ogive.sources.ranges import extents_of
from ogive.sources.raw import reopened
from ogive.sources.sample import Part, Sample, Slab
from ogive.sources.video.containers import checked_demuxer
from ogive.sources.video.decode import Stretch, frames_of, opened
from ogive.sources.video.probe import probe

_SLAB_BYTES = 1 << 19
"""Small frames are gathered into slabs of this size, since each slab has a fixed overhead."""


class VideoSample(Sample):
    __slots__ = (
        "demuxer", "dtype", "look", "name", "nbytes", "options", "path", "shape", "stamp",
        "stretches",
    )  # fmt: skip
    dtype: DType
    shape: tuple[int, ...]
    whole_rows = True

    def __init__(self, file: File, options: Options) -> None:
        self.name, self.path, self.nbytes, self.options = file.name, file.path, file.size, options
        with options.fs.open(file.path) as stream:
            self.stamp = stamp_of(options.fs, file.path, stream)
            self.demuxer = checked_demuxer(stream, self.stamp[0])
        self.look, self.shape, self.stretches = probe(file.path, self.demuxer, options)
        self.dtype = UINT8 if self.look.full_scale == 255 else UINT16

    def load(self) -> Slab:
        if (size := prod(self.shape) * self.dtype.itemsize) > MAX_BYTES:
            raise BadFileError(
                self.path,
                f"its {self.shape[0]:,} frames take {size / 2**30:,.1f} GiB, past the limit of "
                f"{MAX_BYTES >> 30} GiB decoded at once; statistics have no such limit",
            )
        values = np.empty(self.shape, self.dtype.storage)

        def fill(stretch: Stretch) -> None:
            for index, pixels in self._frames(stretch, _SLAB_BYTES):
                values[index] = pixels

        each(fill, self.stretches, default_threads())
        return self._slab(values, 0)

    def parts(self, limit: int) -> Iterator[Part]:
        for stretch in self.stretches:
            ends = stretch.first, stretch.first + stretch.frames
            start, stop = (self.nbytes * frame // self.shape[0] for frame in ends)
            read = partial(self._read, stretch, min(limit, _SLAB_BYTES))
            yield Part(stop - start, read, extents_of(self.options.fs, self.path, *stretch.ranges))

    def _read(self, stretch: Stretch, limit: int) -> Iterator[Slab]:
        frame_bytes = prod(self.shape[1:]) * self.dtype.itemsize
        most = max(1, limit // frame_bytes)
        with borrowed(most * frame_bytes) as memory:
            room = memory.view(self.dtype.storage).reshape(most, *self.shape[1:])
            for index, pixels in self._frames(stretch, limit):
                # A large frame is copied only if its rows are padded, which slows the kernels.
                if most == 1 and (pixels.flags.c_contiguous or not pixels[0].flags.c_contiguous):
                    yield self._slab(pixels[None], index)
                    # This lets the next frame reuse the same memory, which is in the cache.
                    del pixels
                    continue
                before = (index - stretch.first) % most
                room[before] = pixels
                del pixels
                if before + 1 == most or index + 1 == stretch.first + stretch.frames:
                    yield self._slab(room[: before + 1], index - before)

    def _frames(self, stretch: Stretch, limit: int) -> Iterator[tuple[int, Array]]:
        fs = self.options.fs
        with (
            reopened(fs, self.path, self.stamp),
            opened(fs, self.path, self.demuxer, stretch.ranges, limit) as stream,
        ):
            converter = VideoReformatter()
            for index, frame in enumerate(frames_of(stream, stretch), stretch.first):
                yield index, self.look.pixels(frame, converter, self.options)

    def _slab(self, values: Array, first: int) -> Slab:
        origin, nodata = (first, 0, 0, 0), self.options.nodata
        return Slab(values, self.dtype, self.shape, origin, nodata, self.look.full_scale)
