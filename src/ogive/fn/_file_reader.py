"""The `readers.file` source."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, MissingFileError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._reader import Order, reader, reader_of
from ogive.fn._stored_files import StoredFiles, absolute, contents, with_archives
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run
from ogive.sources import labelled, urls
from ogive.sources.archives.filesystem import ArchiveFileSystem
from ogive.sources.filesystem import LOCAL, FileSystem
from ogive.sources.listing import PathLike, as_paths
from ogive.sources.locations import located

_FILTERS = tuple(
    f"*.{extension}"
    for kind in (
        "jpg jpeg jpe jfif png bmp gif tif tiff pnm ppm pgm pbm jp2 webp",
        "flac mp3 ogg opus wav",
    )
    for extension in kind.split()
)


class _LabelledFiles(StoredFiles):
    def __init__(self, fs: FileSystem, paths: list[str], labels: Array) -> None:
        super().__init__(fs, paths)
        self._labels = labels

    def known(self) -> list[Lazy]:
        return [Lazy.of(Batch(np.empty((0, 0), dtype))) for dtype in (np.uint8, np.int32)]

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        labels = Lazy.of(Batch(self._labels[indices, None]), own=True)
        return [contents(run, self.fs, self.names(indices)), labels]


@reader("readers.file")
def file(
    *,
    file_root: PathLike | None = None,
    file_list: PathLike | None = None,
    files: Iterable[PathLike] | None = None,
    labels: Sequence[int] | None = None,
    file_filters: str | Sequence[str] = _FILTERS,
    dir_filters: str | Sequence[str] = "*",
    case_sensitive_filter: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Read files, each once in an epoch. The outputs are a file's bytes, and its label as (1,).

    Args:
        file_root: Alone, a folder whose folders are the classes, numbered in sorted order; or a
            flat folder, whose files get the label 0. Otherwise, where relative paths start.
            A tar or zip archive counts as a folder, here and in any path.
        file_list: A text file with a path and a label on each line, or with paths only.
        files: Paths, in order.
        labels: One for each of `files`. Without labels, a file's is its position.
        file_filters: Globs for the names in `file_root`. By default, images and audio.
        dir_filters: Globs for the names of the class folders.
        case_sensitive_filter: Whether both kinds of glob distinguish upper from lower case.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: The order of the epochs, which all readers take in the same way.

    Keyword Args:
        random_shuffle (bool): Shuffle the whole set anew for each epoch. `shuffle_after_epoch` is
            the same, and `initial_fill` has no effect, since no buffer limits the shuffle.
        sampler (Iterable[int]): Indices into the samples, iterated once for each epoch.
        batch_sampler (Iterable[Iterable[int]]): The indices of each batch, iterated once for each
            epoch. The pipeline's `batch_size` and `drop_last` then have no effect.
        shard_id (int): Which of `num_shards` disjoint parts of each epoch to read. All need one
            seed.
        stick_to_shard (bool): Shuffle within the shard, so that it has the same samples in every
            epoch.
        pad_last_batch (bool): Repeat the last sample until all shards have as many whole batches.
            With the pipeline's `drop_last`, only until all are as long as the longest.
        seed (int): The seed of the shuffle. By default it is the pipeline's, so two readers with
            equally many samples shuffle alike. `shuffle_after_epoch_seed` overrides it.
    """
    filters = file_filters, dir_filters, case_sensitive_filter
    fs, found = _found(storage_options, file_root, file_list, files, labels, *filters)
    paths, numbers = zip(*found, strict=True)
    return reader_of(_LabelledFiles(fs, list(paths), np.array(numbers, np.int32)), **order)


def _found(
    storage_options: Any,
    root: Any,
    listing: Any,
    files: Any,
    labels: Any,
    globs: Any,
    folder_globs: Any,
    case: Any,
) -> tuple[FileSystem, labelled.Labelled]:
    """Return the file system, paths and labels that the arguments of `file` describe."""
    way = read.at_most_one(file_list=listing, files=files)
    if labels is not None and way != "files":
        raise ArgumentError("labels go with files; a folder or a file_list has its own")
    if way is None and root is None:
        raise ArgumentError("give file_root, file_list or files")
    given = as_paths(["" if x is None else x for x in (root, listing)])
    fs, (base, listing) = located(given, storage_options, LOCAL)
    base, listing = "" if root is None else absolute(base), absolute(listing)
    if way == "files":
        fs, paths = located(as_paths(files), storage_options, fs)
        paths = [absolute(path, base) for path in paths]
        numbers = read.constant("labels", range(len(paths)) if labels is None else labels).ravel()
        if len(numbers) != len(paths) or not (np.abs(numbers) < 2**31).all() or (numbers % 1).any():
            raise ArgumentError(f"labels must be {len(paths)} int32 numbers, one for each file")
        return with_archives(fs, paths), list(zip(paths, numbers.tolist(), strict=True))
    if way:
        with ArchiveFileSystem(fs).reporting() as overlay:
            found = labelled.in_list(overlay, listing, base or urls.parent(listing))
        fs, paths = located([path for path, _ in found], storage_options, fs)
        found = [(path, label) for path, (_, label) in zip(paths, found, strict=True)]
        fs = with_archives(fs, paths, overlay)
    else:
        case = read.switch("case_sensitive_filter", case)
        filters = (labelled.matcher(as_paths(x), case) for x in (globs, folder_globs))
        with ArchiveFileSystem(fs).reporting() as overlay:
            fs = with_archives(fs, [os.path.join(base, "")], overlay)
            found = labelled.in_folders(fs, base, *filters)
    if not found:
        hint = "" if way else f" that match {' '.join(as_paths(globs))}; see file_filters"
        raise MissingFileError(f"No files found in {listing if way else base}{hint}")
    return fs, found
