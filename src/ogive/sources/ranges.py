"""How readers say which bytes they will need, so that a remote file's requests can overlap.

These are only hints. A stream gives the same bytes without them, and a local file ignores them.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedIOBase, FileIO
from typing import NamedTuple, TypeAlias

from ogive.sources.filesystem import FileSystem, Stream

Range: TypeAlias = tuple[int, int]
"""The offset of a first byte, and the offset after a last one."""
Pieces: TypeAlias = list[bytes]
"""The bytes of a range, in the pieces in which they were received."""

LONGEST_REQUEST = 8 << 20
USUAL_LIMIT = 2 << 20
"""The most bytes in a slab with the default `memory`."""
WHOLE: Range = 0, 1 << 62
"""All of a file, whatever its size."""
SLABS_AHEAD = 4
"""How many slabs' worth of bytes a stream downloads ahead of its reader."""
_WORTH_A_REQUEST = 1 << 14
"""A gap of fewer bytes is downloaded, since that is cheaper than a second request."""


class Extent(NamedTuple):
    """The bytes of a file that one part of a sample reads."""

    fs: FileSystem
    path: str
    ranges: Sequence[Range]


class RangedStream(BufferedIOBase):
    """A stream for which each read may be a request to a server."""

    @abstractmethod
    def request(self, ranges: Iterable[Range], most: int) -> object:
        """Start to download some ranges, in requests of up to `most` bytes.

        Every stream of the file can read them for as long as the caller keeps the result.
        """

    @abstractmethod
    def expect(self, ranges: Iterable[Range], window: int) -> None:
        """Keep `window` bytes of these ranges downloading, ahead of this stream's reads."""

    @abstractmethod
    def defer_errors(self) -> None:
        """Make a failed request look like the end of the file, until `with` ends and raises it."""


def is_remote(fs: FileSystem, path: str) -> bool:
    return fs.local_path(path) is None


def extents_of(fs: FileSystem, path: str, *ranges: Range) -> tuple[Extent, ...]:
    """Return the extents of a part that reads some ranges. A local file needs none.

    Nor do most members of archives, whose file system reads ahead by itself.
    """
    if hasattr(fs, "extents_behind"):  # Its files are made from the contents of another file.
        return tuple(fs.extents_behind(path))
    if not is_remote(fs, path) or (hasattr(fs, "reads_ahead") and fs.reads_ahead(path)):
        return ()
    return (Extent(fs, path, ranges),)


def expect(stream: Stream, ranges: Iterable[Range], limit: int = USUAL_LIMIT) -> None:
    """Tell a stream which ranges will be read next, in order. A local one never iterates them.

    It reads a few slabs ahead, where `limit` is the most bytes in a slab.
    """
    if type(stream) is not FileIO and isinstance(stream, RangedStream):  # The first is quicker.
        stream.expect(ranges, SLABS_AHEAD * limit)


def defer_errors(stream: object) -> None:
    """Prepare a stream for a C library, which would print any exception that a callback raises."""
    if hasattr(stream, "defer_errors"):  # Members of archives have it too.
        stream.defer_errors()


def joined(ranges: Iterable[Range], most: int) -> Iterator[Range]:
    """Join each range to one that it follows closely, and cut them to about `most` bytes."""
    first = last = 0
    for start, stop in ranges:
        if start >= stop:
            continue
        if first == last or not first <= start <= last + min(_WORTH_A_REQUEST, most):
            if first < last:
                yield first, last
            first = last = start
        last = max(last, stop)
        while last - first > most + most // 4:  # A short remainder is not worth its own request.
            yield first, first + most
            first += most
    if first < last:
        yield first, last
