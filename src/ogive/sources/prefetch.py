"""Downloading small remote files before they are read, so that the requests overlap.

A download lasts as long as something refers to it, and every stream of the file finds it during
that time. Readers therefore know nothing of this, and the order of reading does not change.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import TypeVar

from ogive.sources.filesystem import FileSystem, remote_of
from ogive.sources.formats import File, extension_of
from ogive.sources.ranges import LONGEST_REQUEST, Extent, RangedStream
from ogive.sources.sample import Part, Sample

T = TypeVar("T")

_USUAL_ROOM = 64 << 20
_MOST_ITEMS = 128
_HEADER = 64 << 10
_LARGEST_FOR_HEADER = 1 << 20
_HEADER_FIRST = (".npy", ".wav", ".nii", ".safetensors")
"""Other formats may be described at their end, so a small file is downloaded whole."""


def parts_with_extents(sample: Sample, limit: int) -> Iterable[Part]:
    """Return a sample's parts. Those that name no bytes are taken to read all of a small file."""
    parts = sample.parts(limit)
    if not _any_urls() or not (whole := _whole_files(sample)):
        return parts
    return (part if part.extents else replace(part, extents=whole) for part in parts)


def with_downloads(
    samples: Sequence[Sample], room: int = _USUAL_ROOM
) -> Iterator[tuple[Sample, object]]:
    """Yield each sample and what to keep while reading it. Later ones download into `room`."""
    return _ahead(samples, _whole_files, min(room, _USUAL_ROOM))


def with_headers(fs: FileSystem, files: Sequence[File]) -> Iterator[File]:
    """Yield each file, while the headers of later ones download. Images are listed unopened."""

    def header(file: File) -> tuple[Extent, ...]:
        if file.format.kind == "image" or not (size := _listed_size(fs, file.path)):
            return ()
        whole = size <= _LARGEST_FOR_HEADER and extension_of(file.path) not in _HEADER_FIRST
        return (Extent(fs, file.path, [(0, size if whole else min(size, _HEADER))]),)

    for file, _kept in _ahead(files, header, _USUAL_ROOM // 2):
        yield file


def start_files(fs: FileSystem, paths: Iterable[str], room: int = _USUAL_ROOM) -> list[object]:
    """Start to download the first of `paths`, as many as fit in `room`. Keep the result."""
    kept = []
    for path in paths:
        if (room := room - (size := _listed_size(fs, path))) < 0:
            break
        if size:
            kept.append(_start(Extent(fs, path, [(0, size)])))
    return kept


def _ahead(
    items: Sequence[T], wanted: Callable[[T], Sequence[Extent]], room: int
) -> Iterator[tuple[T, object]]:
    if not _any_urls():
        yield from zip(items, repeat(None))
        return
    window: deque[tuple[T, object, int]] = deque()
    held = 0
    for item in items:
        extents = wanted(item)
        nbytes = sum(stop - start for extent in extents for start, stop in extent.ranges)
        if nbytes > room:
            extents, nbytes = (), 0
        while window and (not held or held + nbytes > room or len(window) >= _MOST_ITEMS):
            held -= window[0][2]
            yield window.popleft()[:2]
        window.append((item, list(map(_start, extents)), nbytes))
        held += nbytes
    while window:
        yield window.popleft()[:2]


def _start(extent: Extent) -> object:
    with (remote_of(extent.fs) or extent.fs).open(extent.path) as stream:
        assert isinstance(stream, RangedStream)
        return stream.request(extent.ranges, LONGEST_REQUEST)


def _whole_files(sample: Sample) -> tuple[Extent, ...]:
    """Return those of a sample's files that are remote, and small enough for one request."""
    sizes = ((fs, path, _listed_size(fs, path)) for fs, path in sample.stored_in())
    return tuple(
        Extent(fs, path, [(0, size)]) for fs, path, size in sizes if 0 < size <= LONGEST_REQUEST
    )


def _listed_size(fs: FileSystem, path: str) -> int:
    """Return the size of a remote object, or 0 for a local file or a member of an archive."""
    remote = remote_of(fs)
    return remote.listed_size(path) if remote else 0


def _any_urls() -> bool:
    """Tell whether this process has ever opened a URL. If not, no file needs a closer look."""
    return "ogive.sources.remote.filesystem" in sys.modules
