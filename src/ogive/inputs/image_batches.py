"""Reading 8-bit image files a batch at a time, for a pass that takes their pixels as they are.

A decoder pushes Python's code and data out of the processor's caches. The same lines then take
several times as long, all of it under the GIL. So the files of a piece are read, their headers
parsed and their blocks made before the first is decoded. If the pass allows it, several images are
decoded side by side and scanned as one block.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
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

_MOST_VALUES = 1 << 25
"""About the most in a piece, since a thread notices Ctrl-C only between pieces."""
_TINY = 1 << 14
"""An image with fewer values than this is tiny."""
_LONGEST_WAIT = 0.5  # Seconds.


class Group(NamedTuple):
    """Consecutive images that make one block. Without a block, it is one file of another sort."""

    positions: range
    block: Block | None = None
    writes: Sequence[tuple[Writer, Contents, Array]] = ()
    """For each image, what decodes it, and the arguments for that."""

    def decoded(self) -> Block | None:
        """Fill the block and return it. None means that each file must be decoded by itself."""
        try:
            for write, data, pixels in self.writes:
                if not write(data, pixels):
                    return None
        except Exception:  # Decoding the file by itself meets the same fault, and names the file.
            return None
        return self.block


def are_plain_images(samples: Sequence[Sample]) -> bool:
    """Tell whether all are image files that are decoded whole, with no download and no nodata."""
    if type(first := samples[0]) is not ImageSample:
        return False
    if (options := first.options).nodata is not None or remote_of(options.fs):
        return False
    return all(type(x) is ImageSample and not x.named_tiff() for x in samples)


class ImageBatches:
    """How one pass reads its batches."""

    def __init__(
        self, options: Options, shape: tuple[int, ...], chunking: Chunking, limit: int
    ) -> None:
        """`shape` has the number of bands, if those are kept. `limit` is the most to read ahead."""
        self._options, self._chunking, self._limit = options, chunking, limit
        self._bands = shape[0] if shape else None
        # Threads that share a core also share the bytes of pixels that one would have.
        sharing = max(1, chunking.parts // default_threads())
        self._room = chunking.block // sharing if chunking.exact else 0
        # Joined images are scanned without the GIL, which leaves work for a second thread.
        self._turns = threading.Semaphore(2 if chunking.exact else 1)

    def piece_sizes(self, least: int, total: int, values: int) -> Iterator[int]:
        """Yield the bytes of files for each piece, of a `total` that holds about so many `values`.

        Long pieces repay the work on a batch. They shrink at the end, so threads finish together.
        """
        most = min(self._room // 2, total * _MOST_VALUES // max(values, 1))
        while True:
            size = max(least, min(most, total // (2 * self._chunking.parts)))
            total -= size
            yield size

    def contents(self, samples: Sequence[ImageSample]) -> Sequence[Contents]:
        """Return each file's bytes, which are empty if it is to be read by itself."""
        paths, size = [], 1
        for sample in samples:
            # A BMP's decoder wants its own copy of the file, which takes as long as decoding.
            wanted = sample.nbytes <= self._limit and not sample.path.endswith(".bmp")
            paths.append(sample.path if wanted else "")
            size += sample.nbytes if wanted else 0
        memory = scratch("image files", size, np.uint8)[:size]
        return local_contents(self._options.fs, paths, memory) or [
            _read(sample) if path else b"" for sample, path in zip(samples, paths, strict=True)
        ]

    def groups(self, files: Sequence[Contents]) -> list[Group]:
        """Divide files into groups. Their blocks share one buffer, and so are filled in turn."""
        known = outlines(files, self._options)
        sizes = [self._size(outline) for outline in known]
        runs = list(_runs(sizes, self._room))
        memory = scratch("pixels", max([size for _, size in runs]), np.uint8)
        blocks = {size: self._block(memory, size) for size in {size for _, size in runs} if size}
        found = []
        for positions, size in runs:
            writes, start = [], 0
            for i in positions:
                if size and (outline := known[i]) and outline.write:
                    pixels = np.ndarray(outline.shape, UINT8.storage, memory, start)
                    writes.append((outline.write, files[i], pixels))
                    start += sizes[i]
            found.append(Group(positions, blocks.get(size), writes))
        return found

    def turn(self, groups: Sequence[Group]) -> AbstractContextManager[None]:
        """Let few threads at a time decode tiny images, while any number read files.

        Such an image takes less time than handing the GIL to another thread does.
        """
        tiny = all(x.block and x.block.values.size < _TINY * len(x.positions) for x in groups)
        return self._waiting() if tiny else nullcontext()

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        # A turn is held while the caller scans the blocks. If a scan raises, the generator that
        # holds the turn is not closed until the error is dropped, so the wait must have an end.
        # Going ahead without a turn is safe, as turns save time and guard no data.
        taken = self._turns.acquire(timeout=_LONGEST_WAIT)
        try:
            yield
        finally:
            if taken:
                self._turns.release()

    def _size(self, outline: Outline | None) -> int:
        """Return the bytes of an image, or 0 unless it can be decoded straight into a block."""
        if outline is None or outline.write is None or outline.dtype is not UINT8:
            return 0
        if not (outline.dense or self._chunking.exact):  # How moments round depends on strides.
            return 0
        height, width, bands = outline.shape
        size = height * width * bands
        return size if size <= self._chunking.block and self._bands in (None, bands) else 0

    def _block(self, memory: Array, size: int) -> Block:
        slices = self._bands or 1
        shape, strides = (1, slices, size // slices), (size, 1, slices)
        return Block(values=np.ndarray(shape, UINT8.storage, memory, 0, strides), dtype=UINT8)


def _read(sample: ImageSample) -> bytes:
    with suppress(Exception), sample.options.fs.open(sample.path) as stream:
        if len(data := stream.read(sample.nbytes + 1)) == sample.nbytes:
            return data
    return b""


def _runs(sizes: Sequence[int], room: int) -> Iterator[tuple[range, int]]:
    """Yield the positions of consecutive images that fit `room` together, and their bytes.

    An image stands alone if it is larger than that, or if its size is 0.
    """
    start, total = 0, sizes[0]
    for i, size in enumerate(sizes[1:], 1):
        if not (total and 0 < size <= room - total):
            yield range(start, i), total
            start, total = i, 0
        total += size
    yield range(start, len(sizes)), total
