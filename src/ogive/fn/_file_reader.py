"""`readers.file`, and the order of its epochs."""

import os
import stat
import threading
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from io import FileIO
from typing import Any

import numpy as np

from ogive.core import checks, hashing
from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, BadFileError, MissingFileError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.graph.feed import Feed, Fetched, Step, count_batches
from ogive.graph.lazy import Lazy
from ogive.graph.node import source
from ogive.graph.run import Run
from ogive.graph.stage import allocated
from ogive.sources import labelled
from ogive.sources.faults import Blame
from ogive.sources.listing import PathLike, as_paths

_FILTERS = tuple(
    f"*.{extension}"
    for kind in (
        "jpg jpeg jpe jfif png bmp gif tif tiff pnm ppm pgm pbm jp2 webp",
        "flac mp3 ogg opus wav",
    )
    for extension in kind.split()
)
_SHUFFLE = 1 << 32
"""Sets a shuffle's keys apart from those of any operator."""


@dataclass(eq=False)
class FileReader(Feed):
    paths: list[str]
    labels: Array
    shuffle: bool
    seed: int | None
    shard: int
    shards: int
    stick_to_shard: bool
    pad_last_batch: bool
    sampler: Iterable[int] | None
    _orders: dict[tuple[int, int], Array] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    name = "readers.file"
    replayable = True

    def known(self) -> list[Lazy]:
        return [Lazy.of(Batch(np.empty((0, 0), dtype))) for dtype in (np.uint8, np.int32)]

    def _order(self, step: Step) -> Array:
        """Return the indices of this shard's samples in an epoch."""
        with self._lock:
            if (key := (step.seed, step.epoch)) not in self._orders:
                self._orders = {key: self._drawn(step)}
            return self._orders[key]

    def _drawn(self, step: Step) -> Array:
        def shuffled(indices: Array) -> Array:
            seed = step.seed if self.seed is None else self.seed
            return indices[hashing.permutation((_SHUFFLE, seed, step.epoch), len(indices))]

        order = np.arange(len(self.paths)) if self.sampler is None else self._checked(self.sampler)
        if self.shuffle and not self.stick_to_shard:
            order = shuffled(order)
        order = order[slice(*self._ends(len(order)))]
        return shuffled(order) if self.shuffle and self.stick_to_shard else order

    def _ends(self, total: int) -> tuple[int, int]:
        return total * self.shard // self.shards, total * (self.shard + 1) // self.shards

    def _checked(self, sampler: Iterable[int]) -> Array:
        indices = read.constant("the sampler's indices", list(sampler))
        if indices.ndim != 1 or (indices.size and indices.dtype.kind == "f"):
            raise ArgumentTypeError("the sampler must yield whole numbers, one at a time")
        if (wrong := indices[(indices < 0) | (indices >= len(self.paths))]).size:
            raise ArgumentError(
                f"the sampler gave {wrong[0]}, but there are {len(self.paths)} files"
            )
        return indices.astype(np.int64)

    def _length(self, own: int, total: int, step: Step) -> int:
        if not (self.pad_last_batch and own):
            return own
        return -(-total // (self.shards * step.size)) * step.size

    def batches(self, step: Step) -> int | None:
        # Asking for the length must not start the sampler, whose epoch may not have been set.
        sized: Any = self.paths if self.sampler is None else self.sampler
        if not hasattr(sized, "__len__"):
            return None
        first, end = self._ends(len(sized))
        return count_batches(self._length(end - first, len(sized), step), step)

    def fetch(self, step: Step) -> Fetched | None:
        order = self._order(step)
        total = len(self.paths) if self.sampler is None else len(order)
        end = min(step.position + step.size, self._length(len(order), total, step))
        if end - step.position < (step.size if step.drop_last else 1):
            return None
        places = np.arange(step.position, end)
        indices = order[np.minimum(places, len(order) - 1)]
        # A sample that a sampler gives twice must not get the same draws twice.
        ids = indices if self.sampler is None else indices + places * len(self.paths)
        return self.fetched(indices, ids)

    def fetched(self, indices: Array, ids: Array | None) -> Fetched:
        paths = [self.paths[i] for i in indices.tolist()]

        def load(run: Run, kept: Sequence[int]) -> list[Lazy]:
            names = [paths[i] for i in kept]
            shapes = np.array(run.each(lambda i: [_size(names[i])], brief=True))
            files = Batch._packed(allocated(int(shapes.sum())), UINT8, shapes)
            run.each(lambda i: _read(names[i], files[i]), brief=True)
            labels = Batch(self.labels[indices[list(kept)], None])
            return [Lazy.of(files, own=True)._replace(names=names), Lazy.of(labels, own=True)]

        return Fetched(len(paths), load, ids, paths)

    def _identity(self) -> dict[str, Any]:
        names = "\0".join(map(os.path.basename, self.paths))
        return {
            "files": len(self.paths),
            "checksum of the file names": zlib.crc32(os.fsencode(names)),
            "num_shards": self.shards,
            "random_shuffle": self.shuffle,
        }

    def state(self, step: Step) -> dict[str, Any]:
        started = self.sampler is not None and step.position
        return self._identity() | {"order": self._order(step).tolist() if started else None}

    def restorer(self, step: Step, state: dict[str, Any]) -> Callable[[], None]:
        for name, value in self._identity().items():
            if state[name] != value:
                raise ArgumentError(
                    f"the state is for {name}={state[name]}, but readers.file has {value}; "
                    "build the pipeline as it was"
                )
        order = state["order"]
        orders = {} if order is None else {(step.seed, step.epoch): self._checked(order)}
        return lambda: setattr(self, "_orders", orders)


def _size(path: str) -> int:
    with Blame(path):
        status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise BadFileError(path, "it is a folder, a pipe or a device, not a regular file")
    return status.st_size


def _read(path: str, out: Array) -> None:
    """Read a file into memory that is used again, since fresh pages cost more than the read."""
    with Blame(path), FileIO(path) as stream:
        room = out.data
        while len(room):
            if not (count := stream.readinto(room)):
                raise BadFileError(path, "it shrank while it was read")
            room = room[count:]


@source("readers.file")
def file(
    *,
    file_root: PathLike | None = None,
    file_list: PathLike | None = None,
    files: Iterable[PathLike] | None = None,
    labels: Sequence[int] | None = None,
    file_filters: str | Sequence[str] = _FILTERS,
    dir_filters: str | Sequence[str] = "*",
    case_sensitive_filter: bool = False,
    random_shuffle: bool = False,
    shuffle_after_epoch: bool = False,
    shuffle_after_epoch_seed: int | None = None,
    initial_fill: int = 1024,
    sampler: Iterable[int] | None = None,
    shard_id: int = 0,
    num_shards: int = 1,
    stick_to_shard: bool = False,
    pad_last_batch: bool = False,
    seed: int | None = None,
    name: str | None = None,
) -> Data:
    """Read files, each once in an epoch. The outputs are a file's bytes, and its label as (1,).

    Args:
        file_root: Alone, a folder whose folders are the classes, numbered in sorted order; or a
            flat folder, whose files get the label 0. Otherwise, where relative paths start.
        file_list: A text file with a path and a label on each line, or with paths only.
        files: Paths, in order.
        labels: One for each of `files`. Without labels, a file's is its position.
        file_filters: Globs for the names in `file_root`. By default, images and audio.
        dir_filters: Globs for the names of the class folders.
        random_shuffle: Shuffle the whole set anew for each epoch. `shuffle_after_epoch` is the
            same, and `initial_fill` has no effect, since no buffer limits the shuffle.
        sampler: Indices into the list of files, iterated once for each epoch.
        shard_id: Which of `num_shards` disjoint parts of each epoch to read. All need one seed.
        stick_to_shard: Shuffle within the shard, so that it has the same files in every epoch.
        pad_last_batch: Repeat the last sample until all shards have as many whole batches.
        seed: Of the shuffle, and by default the pipeline's: two readers of as many files agree.
    """
    found = _found(
        file_root, file_list, files, labels, file_filters, dir_filters, case_sensitive_filter
    )
    shards = checks.whole("num_shards", num_shards, 1, len(found))
    checks.whole("initial_fill", initial_fill, 0)
    shuffle = read.switch("random_shuffle", random_shuffle)
    shuffle |= read.switch("shuffle_after_epoch", shuffle_after_epoch)
    if sampler is not None and (shuffle or shards > 1):
        raise ArgumentError(
            "a sampler decides the order and the shard; leave out shuffles and shards"
        )
    if sampler is not None and not isinstance(sampler, Iterable):
        raise ArgumentTypeError(f"sampler must yield indices, not be a {type(sampler).__name__}")
    return FileReader(
        [path for path, _ in found],
        np.array([label for _, label in found], np.int32),
        shuffle,
        read.seed_of(seed if shuffle_after_epoch_seed is None else shuffle_after_epoch_seed),
        checks.whole("shard_id", shard_id, 0, shards - 1),
        shards,
        read.switch("stick_to_shard", stick_to_shard),
        read.switch("pad_last_batch", pad_last_batch),
        sampler,
    )


def _found(
    root: Any, listing: Any, files: Any, labels: Any, globs: Any, folder_globs: Any, case: Any
) -> labelled.Labelled:
    way = read.at_most_one(file_list=listing, files=files)
    if labels is not None and way != "files":
        raise ArgumentError("labels go with files; a folder or a file_list has its own")
    if way is None and root is None:
        raise ArgumentError("give file_root, file_list or files")
    base = "" if root is None else _path(root)
    if way == "files":
        paths = [os.path.join(base or os.getcwd(), os.path.expanduser(x)) for x in as_paths(files)]
        numbers = read.constant("labels", range(len(paths)) if labels is None else labels).ravel()
        if len(numbers) != len(paths) or not (np.abs(numbers) < 2**31).all() or (numbers % 1).any():
            raise ArgumentError(f"labels must be {len(paths)} int32 numbers, one for each file")
        return list(zip(paths, numbers.tolist(), strict=True))
    if way:
        found = labelled.in_list(_path(listing), base or os.path.dirname(_path(listing)))
    else:
        case = read.switch("case_sensitive_filter", case)
        filters = (labelled.matcher(as_paths(x), case) for x in (globs, folder_globs))
        found = labelled.in_folders(base, *filters)
    if not found:
        hint = "" if way else f" that match {' '.join(as_paths(globs))}; see file_filters"
        raise MissingFileError(f"No files found in {_path(listing or root)}{hint}")
    return found


def _path(given: Any) -> str:
    """Return a path that stays right if the working folder changes."""
    return os.path.join(os.getcwd(), os.path.expanduser(as_paths([given])[0]))
