"""Reading the headers of many files without decompressing an archive again for each."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

from ogive.sources.filesystem import FileSystem
from ogive.sources.formats import File
from ogive.sources.prefetch import with_headers

if TYPE_CHECKING:
    from ogive.sources.archives.filesystem import ArchiveFileSystem

T = TypeVar("T")


def visit(fs: FileSystem, work: Callable[[File], T], files: Sequence[File]) -> Iterable[T]:
    """Do what `map` does, but call `work` in the order in which archives store the files."""
    if not hasattr(fs, "locate"):
        return map(work, with_headers(fs, files))
    order = reading_order(fs, [file.path for file in files])
    results = dict(zip(order, map(work, with_headers(fs, [files[i] for i in order])), strict=True))
    return [results[i] for i in range(len(files))]


def reading_order(fs: FileSystem, paths: Sequence[str]) -> Sequence[int]:
    """Return the positions in `paths`, in the order in which any archives store them."""
    if not hasattr(fs, "locate"):
        return range(len(paths))
    from ogive.sources.archives.order import places, stored_order

    return stored_order(places(cast("ArchiveFileSystem", fs), paths))
