"""`VideoIndex`, which tells where to start decoding to get any frame of a video."""

from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.faults import reading
from ogive.sources.filesystem import FileInfo, FileSystem, Stamp, stamp_of
from ogive.sources.options import Options


@dataclass(frozen=True, eq=False, slots=True)
class VideoIndex:
    """A video's frames and key frames. It holds no open file, and needs no PyAV to be used."""

    fs: FileSystem
    path: str
    stamp: Stamp
    demuxer: str
    size: tuple[int, int]
    """Width and height."""
    times: Array
    """When each frame is shown, in ticks."""
    tick: float
    """The seconds in a tick."""
    seekable: bool
    """Whether `times` are the file's own. If not, decoding always starts with the first frame."""
    keys: Array
    """A row for each key frame, with the `first`, `packets` and `seek` of its `Stretch`."""
    headers: bytes

    def __len__(self) -> int:
        return len(self.times)

    def seconds(self, frames: Array | slice = slice(None)) -> Array:
        """Return when some frames are shown, counted from the start of the video."""
        return np.asarray((self.times[frames] - self.times[0]) * self.tick)


def index_of(path: str, options: Options) -> VideoIndex:
    """Check a video's container and list its packets."""
    with reading(path, "video"):
        from ogive.sources.video.containers import checked_demuxer
        from ogive.sources.video.probe import survey

        with options.fs.open(path) as stream:
            stamp = stamp_of(options.fs, path, stream)
            demuxer = checked_demuxer(stream, stamp[0])
        found = survey(path, demuxer, options)
        stretches = found.stretches(1)
    return VideoIndex(
        options.fs,
        path,
        stamp,
        demuxer,
        (found.first_frame.width, found.first_frame.height),
        found.times,
        float(found.tick),
        found.seekable,
        np.array([(x.first, x.packets or 0, x.seek) for x in stretches], np.int64),
        stretches[0].headers,
    )


class InMemory(NamedTuple):
    """A `FileSystem` in which every path leads to the same bytes."""

    contents: bytes

    def open(self, path: str) -> BytesIO:
        return BytesIO(self.contents)

    def list(self, path: str) -> tuple[()]:
        return ()

    def info(self, path: str) -> FileInfo:
        return FileInfo("file", len(self.contents))

    def local_path(self, path: str) -> None:
        return None
