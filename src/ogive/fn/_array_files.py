"""What the readers of array files share: finding the files, and checking that they make a batch."""

from collections.abc import Sequence
from typing import Any

from ogive.core.dtypes import DType
from ogive.core.errors import ArgumentError, DataError, DTypeError, MissingFileError
from ogive.fn import _arguments as read
from ogive.fn._stored_files import absolute, with_archives
from ogive.graph.run import current
from ogive.sources import labelled, urls
from ogive.sources.archives.filesystem import ArchiveFileSystem
from ogive.sources.faults import reading
from ogive.sources.filesystem import (
    LOCAL,
    FileSystem,
    expect_walk,
    is_folder,
    is_subfolder,
    visible_entries,
)
from ogive.sources.listing import as_paths
from ogive.sources.locations import located
from ogive.sources.text_lines import numbered_lines


def array_files(
    root: Any, listing: Any, files: Any, globs: Any, storage_options: Any
) -> tuple[FileSystem, list[str]]:
    """Return the file system and the paths that `file_root`, `file_list` or `files` describe."""
    way = read.at_most_one(file_list=listing, files=files)
    if way is None and root is None:
        raise ArgumentError("give file_root, file_list or files")
    given = as_paths(["" if x is None else x for x in (root, listing)])
    fs, (base, listing) = located(given, storage_options, LOCAL)
    base, listing = "" if root is None else absolute(base), absolute(listing)
    with ArchiveFileSystem(fs).reporting() as overlay:
        if way == "files":
            paths, lack = as_paths(files), "in files, which is empty"
        elif way:
            paths = [line for _, line in numbered_lines(overlay, listing, "file_list")]
            lack = f"in {listing}"
            base = base or urls.parent(listing)
        else:
            paths = _in_folder(overlay, base, labelled.matcher(as_paths(globs), True))
            lack = f"in {base} that match {' '.join(as_paths(globs))}; see file_filter"
    if not paths:
        raise MissingFileError(f"No files found {lack}")
    fs, paths = located(paths, storage_options, fs)
    paths = [absolute(path, base) for path in paths]
    return with_archives(fs, paths, overlay), paths


def _in_folder(fs: FileSystem, root: str, wanted: labelled.Filter) -> list[str]:
    """Return the wanted files in `root`, and then those directly in each of its folders."""
    if not is_folder(fs, root) and not is_folder(fs, root + "/"):
        raise MissingFileError(f"file_root must be a folder, and there is none at {root!r}")
    expect_walk(fs, root)
    with reading(root):
        entries = visible_entries(fs, root)
        for folder in [x.path for x in entries if is_subfolder(fs, x)]:
            entries += visible_entries(fs, folder)
    return [x.path for x in entries if wanted(x.name) and not x.is_dir()]


def check_alike(dtypes: Sequence[DType], shapes: Sequence[tuple[int, ...]], remedy: str) -> None:
    """Raise unless the arrays share a dtype and a number of axes. `remedy` is for the dtypes."""
    run = current()
    for i, (dtype, shape) in enumerate(zip(dtypes, shapes, strict=True)):
        if dtype is not dtypes[0]:
            raise DTypeError(
                f"{run.sample(i)} is {dtype} but {run.sample(0)} is {dtypes[0]}; {remedy}"
            )
        if len(shape) != len(shapes[0]):
            raise DataError(
                f"{run.sample(i)} has shape {shape} but {run.sample(0)} has {shapes[0]}; "
                "the samples of a batch need the same number of axes"
            )
