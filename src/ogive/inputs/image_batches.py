"""Reading 8-bit image files a batch at a time, for a pass that takes their pixels as they are.

A decoder pushes Python's code and data out of the processor's caches. The same lines then take
several times as long, all of it under the GIL. So the files of a piece are read, their headers
parsed and their blocks made before the first is decoded. If the pass allows it, several images are
decoded side by side and scanned as one block.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import repeat, starmap
from operator import call
from typing import NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import UINT8, Array
from ogive.core.pool import default_threads
from ogive.core.scratch import scratch
from ogive.inputs.source import Chunking
from ogive.sources.filesystem import local_contents, remote_of
from ogive.sources.images.deferred import Outline, outlines
from ogive.sources.images.picture import Contents, Writer
from ogive.sources.images.reader import ImageSample
from ogive.sources.options import Options
from ogive.sources.sample import Sample

_JPEG_START = 0xFF
_MOST_VALUES = 1 << 25
"""About the most in a piece, since a thread notices Ctrl-C only between pieces."""


class Group(NamedTuple):
    """Consecutive images that make one block. Without a block, it is one file of another sort."""

    positions: range
    block: Block | None = None
    writes: Sequence[tuple[Writer, Contents, Array]] = ()
    """For each image, what decodes it, and the arguments for that."""

    def decoded(self) -> Block | None:
        """Fill the block and return it. None means that each file must be decoded by itself."""
        try:
            return self.block if all(starmap(call, self.writes)) else None
        except Exception:  # Decoding the file by itself meets the same fault, and names the file.
            return None


def are_plain_images(samples: Sequence[Sample]) -> bool:
    """Tell whether all are image files that are decoded whole, with no download and no nodata."""
    if type(first := samples[0]) is not ImageSample:
        return False
    if (options := first.options).nodata is not None or remote_of(options.fs):
        return False
    return all(type(x) is ImageSample and not x.named_tiff() for x in samples)


def piece_sizes(least: int, total: int, values: int, chunking: Chunking) -> Iterator[int]:
    """Yield the bytes of files for each piece, out of a `total` that holds about so many `values`.

    Long pieces repay the work on a batch. They shrink towards the end, so threads finish together.
    """
    if not chunking.exact:
        yield from repeat(least)
    most = min(_room(chunking) // 2, total * _MOST_VALUES // max(values, 1))
    while True:
        size = max(least, min(most, total // (2 * chunking.parts)))
        total -= size
        yield size


def contents(samples: Sequence[ImageSample], limit: int) -> Sequence[Contents]:
    """Return each file's bytes, or none if it is over `limit`, has grown or cannot be read."""
    paths = [sample.path if sample.nbytes <= limit else "" for sample in samples]
    size = sum([sample.nbytes for sample in samples if sample.nbytes <= limit]) + 1
    memory = scratch("image files", size, np.uint8)[:size]
    return local_contents(samples[0].options.fs, paths, memory) or [
        _read(sample) if sample.nbytes <= limit else b"" for sample in samples
    ]


def groups(
    files: Sequence[Contents], options: Options, shape: tuple[int, ...], chunking: Chunking
) -> list[Group]:
    """Divide files into groups, whose blocks share their memory. `shape` is `()` or the bands."""
    if not chunking.exact:
        # Other formats may be repacked on the way, and how moments round depends on the strides.
        files = [data if data and data[0] == _JPEG_START else b"" for data in files]
    known = outlines(files, options)
    sizes = [_size(outline, shape) for outline in known]
    runs = list(_runs(sizes, _room(chunking) if chunking.exact else 0, chunking.block))
    memory = scratch("pixels", max([size for _, size in runs]), np.uint8)
    slices = shape[0] if shape else 1
    found = []
    for positions, size in runs:
        writes, start = [], 0
        for i in positions:
            if size and (outline := known[i]) and outline.write:
                pixels = np.ndarray(outline.shape, np.uint8, memory, start)
                writes.append((outline.write, files[i], pixels))
                start += sizes[i]
        values = np.ndarray((1, slices, size // slices), np.uint8, memory, 0, (size, 1, slices))
        found.append(Group(positions, Block(values=values, dtype=UINT8) if size else None, writes))
    return found


def _room(chunking: Chunking) -> int:
    """Return the bytes of pixels for each thread. Threads that share a core share its room too."""
    return chunking.block // max(1, chunking.parts // default_threads())


def _read(sample: ImageSample) -> bytes:
    with suppress(Exception), sample.options.fs.open(sample.path) as stream:
        if len(data := stream.read(sample.nbytes + 1)) == sample.nbytes:
            return data
    return b""


def _size(outline: Outline | None, shape: tuple[int, ...]) -> int:
    """Return the bytes of an image, or 0 unless it can be decoded straight into a block."""
    if outline is None or outline.write is None or outline.dtype is not UINT8:
        return 0
    height, width, bands = outline.shape
    return height * width * bands if not shape or shape[0] == bands else 0


def _runs(sizes: Sequence[int], room: int, largest: int) -> Iterator[tuple[range, int]]:
    """Yield the positions of consecutive images that fit `room` together, and their bytes.

    An image that has no size or is over `largest` stands alone, and counts as 0 bytes.
    """
    start = total = 0
    for i, size in enumerate(sizes):
        if total and not 0 < size <= room - total:
            yield range(start, i), total
            start, total = i, 0
        if 0 < size <= largest:
            total += size
        else:
            yield range(i, i + 1), 0
            start = i + 1
    if total:
        yield range(start, len(sizes)), total
