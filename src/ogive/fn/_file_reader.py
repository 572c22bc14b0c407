"""`readers.file`, and the order of its epochs."""

import os
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.core import checks, hashing, processes
from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, BadFileError, MissingFileError
from ogive.core.locks import cached_property, fork_safe_lock
from ogive.fn import _arguments as read
from ogive.fn import _samplers
from ogive.fn._arguments import Data
from ogive.graph.feed import Feed, Fetched, PipelineStep, count_batches
from ogive.graph.lazy import Lazy
from ogive.graph.node import source
from ogive.graph.run import Run
from ogive.graph.stage import allocated
from ogive.sources import labelled, urls
from ogive.sources.archives.filesystem import ArchiveFileSystem, leads_into_archive
from ogive.sources.archives.order import make_room
from ogive.sources.faults import reading
from ogive.sources.filesystem import LOCAL, FileSystem, remote_of
from ogive.sources.listing import PathLike, as_paths
from ogive.sources.locations import located
from ogive.sources.prefetch import start_files

_FILTERS = tuple(
    f"*.{extension}"
    for kind in (
        "jpg jpeg jpe jfif png bmp gif tif tiff pnm ppm pgm pbm jp2 webp",
        "flac mp3 ogg opus wav",
    )
    for extension in kind.split()
)
_FILES_AHEAD, _SIZES_AHEAD = 64, 256
"""How many remote files beyond a batch are downloaded, and how many are asked for their size."""
_SHUFFLE = 1 << 32
"""Keeps the random keys of a shuffle distinct from those of any operator."""


@dataclass(eq=False)
class FileReader(Feed):
    """The feed behind `readers.file`. A batch depends only on its step, so it can be replayed."""

    paths: list[str]
    labels: Array
    shuffle: bool
    seed: int | None
    shard: int
    shards: int
    stick_to_shard: bool
    pad_last_batch: bool
    sampler: Iterable[int] | None
    fs: FileSystem = LOCAL
    _orders: dict[tuple[int, ...], Array] = field(default_factory=dict)
    _upcoming: list[object] = field(default_factory=list)
    _lock: Any = field(default_factory=fork_safe_lock)
    _process: int = field(default_factory=os.getpid)

    name = "readers.file"
    replayable = True

    def known(self) -> list[Lazy]:
        return [Lazy.of(Batch(np.empty((0, 0), dtype))) for dtype in (np.uint8, np.int32)]

    def _order(self, step: PipelineStep) -> Array:
        """Return the indices of this shard's samples in an epoch."""
        with self._lock:
            if (key := _epoch_of(step)) not in self._orders:
                self._keep({key: self._drawn(step)})
            return self._orders[key]

    def _keep(self, orders: dict[tuple[int, ...], Array]) -> None:
        self._orders.clear()  # In place, since readers of one sampler share it.
        self._orders.update(orders)

    def _drawn(self, step: PipelineStep) -> Array:
        """Compute what `_order` returns, from the sampler or by shuffling and sharding."""
        if self.sampler is not None:
            return _samplers.indices_of(self.sampler, len(self.paths))

        def shuffled(indices: Array, epoch: int) -> Array:
            seed = step.seed if self.seed is None else self.seed
            return indices[hashing.permutation((_SHUFFLE, seed, epoch), len(indices))]

        order = np.arange(len(self.paths))
        if self.shuffle and not self.stick_to_shard:
            order = shuffled(order, step.epoch)
        order = order[slice(*self._ends(len(order)))]
        # Ranks may have different salts, so the salt must not decide which shard a sample is in.
        again = self.shuffle and (self.stick_to_shard or step.salt)
        return shuffled(order, step.epoch + step.salt) if again else order

    def _ends(self, total: int) -> tuple[int, int]:
        """Return the start and the stop of this shard among `total` samples."""
        return total * self.shard // self.shards, total * (self.shard + 1) // self.shards

    def _length(self, total: int, step: PipelineStep, longest: bool = False) -> int:
        """Return this shard's length with padding, or that of the `longest` shard."""
        first, end = self._ends(total)
        most = -(-total // self.shards)
        if step.drop_last:  # Then every shard has as many batches.
            return most if self.pad_last_batch else total // self.shards
        if self.pad_last_batch:
            return count_batches(most, step) * step.size
        return most if longest else end - first

    def _left(self, step: PipelineStep, longest: bool = False) -> int:
        """Return how many samples the step's batch has: 0 at the end of an epoch."""
        total = len(self.paths if self.sampler is None else self._order(step))
        left = min(step.size, self._length(total, step, longest) - step.position)
        return left if left >= (step.size if step.drop_last else 1) else 0

    def batches(self, step: PipelineStep) -> int | None:
        # Asking for the length must not start the sampler, whose epoch may not have been set.
        sized: Any = self.paths if self.sampler is None else self.sampler
        if not hasattr(sized, "__len__"):
            return None
        return count_batches(self._length(len(sized), step), step)

    def is_over(self, step: PipelineStep) -> bool:
        return not self._left(step)

    def goes_on_elsewhere(self, step: PipelineStep) -> bool:
        return bool(self._left(step, longest=True))

    def warning(self, draws: bool) -> str | None:
        worker = processes.loader_worker()
        inherited = self._process != os.getpid() and self.shards == 1 and self.sampler is None
        if not (worker and worker.num_workers > 1 and inherited) or worker.id:
            return None
        return (
            f"each of the DataLoader's {worker.num_workers} workers gives all the files of "
            "readers.file; use ogive.torch.Loader in its place, or build the pipeline in the "
            "worker with the worker's id as shard_id"
        )

    @property
    def needs_common_seed(self) -> bool:
        """Whether its shards overlap unless all ranks give their pipelines the same seed."""
        return self.shards > 1 and self.shuffle and not self.stick_to_shard and self.seed is None

    def fetch(self, step: PipelineStep) -> Fetched | None:
        if not (count := self._left(step)):
            return None
        order, end = self._order(step), step.position + count
        places = np.arange(step.position, end)
        indices = order[np.minimum(places, len(order) - 1)]
        # A sample that a sampler gives twice must not get the same draws twice.
        ids = indices if self.sampler is None else indices + places * len(self.paths)
        return self.fetched(indices, ids, order[end:])

    def fetched(self, indices: Array, ids: Array | None, later: Array) -> Fetched:
        """Return the batch of `indices`. `later` has those that are likely to follow."""
        paths = [self.paths[i] for i in indices.tolist()]
        downloads = self._download(paths, later)

        def load(run: Run, kept: Sequence[int], _: object = downloads) -> list[Lazy]:
            # The last argument keeps the downloads alive for as long as the batch may be loaded.
            names = [paths[i] for i in kept]
            shapes = np.array(run.each(lambda i: [_size(self.fs, names[i])], brief=True))
            files = Batch._packed(allocated(int(shapes.sum())), UINT8, shapes)
            run.each(lambda i: _read(self.fs, names[i], files[i]), brief=True)
            labels = Batch(self.labels[indices[list(kept)], None])
            return [Lazy.of(files, own=True)._replace(names=names), Lazy.of(labels, own=True)]

        return Fetched(len(paths), load, ids, paths)

    def _download(self, paths: list[str], later: Array) -> list[object]:
        """Start to download a batch's remote files, and some of those that follow it."""
        if not (remote := remote_of(self.fs)):
            return []
        following = [self.paths[i] for i in later[:_SIZES_AHEAD].tolist()]
        if remote.unseen(paths + following[:_FILES_AHEAD]):
            remote.describe(paths + following)
        own = start_files(self.fs, paths, sys.maxsize)
        self._upcoming[:] = start_files(self.fs, following[:_FILES_AHEAD])
        return own

    @cached_property
    def _identity(self) -> dict[str, Any]:
        names = "\0".join(map(os.path.basename, self.paths))
        return {
            "files": len(self.paths),
            "checksum of the file names": zlib.crc32(os.fsencode(names)),
            "num_shards": self.shards,
            "random_shuffle": self.shuffle,
        }

    def state(self, step: PipelineStep) -> dict[str, Any]:
        if self.sampler is None or not step.position:
            return self._identity | {"order": None}
        order = self._order(step).tolist()
        return self._identity | {"order": order, "owner": _samplers.owner(self.sampler)}

    def restorer(self, step: PipelineStep, state: dict[str, Any]) -> Callable[[], None]:
        for name, value in self._identity.items():
            if state[name] != value:
                raise ArgumentError(
                    f"the state is for {name}={state[name]}, but readers.file has {value}; "
                    "build the pipeline as it was"
                )
        if state["order"] is None:
            return lambda: self._keep({})
        if self.sampler is None:
            raise ArgumentError(
                "the state is for a readers.file with a sampler; build the pipeline as it was"
            )
        order = _samplers.indices_of(state["order"], len(self.paths))
        order = _samplers.resumed(
            self.sampler, len(self.paths), order, state.get("owner"), step.epoch
        )
        return lambda: self._keep({_epoch_of(step): order})


def _epoch_of(step: PipelineStep) -> tuple[int, ...]:
    return step.seed, step.epoch, step.salt


def share_samplers(feeds: Iterable[Feed]) -> None:
    """Make readers with the same sampler and number of files share one iteration of it."""
    firsts: dict[tuple[int, int], FileReader] = {}
    for feed in feeds:
        if isinstance(feed, FileReader) and feed.sampler is not None:
            first = firsts.setdefault((id(feed.sampler), len(feed.paths)), feed)
            feed._orders, feed._lock = first._orders, first._lock


def _size(fs: FileSystem, path: str) -> int:
    with reading(path):
        info = fs.info(path)
    if info.kind != "file":
        raise BadFileError(path, "it is a folder, a pipe or a device, not a regular file")
    return info.size


def _read(fs: FileSystem, path: str, out: Array) -> None:
    """Read a file into `out`, which is reused because new pages cost more than the read."""
    with reading(path), fs.open(path) as stream:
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
    storage_options: Mapping[str, Any] | None = None,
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
        random_shuffle: Shuffle the whole set anew for each epoch. `shuffle_after_epoch` is the
            same, and `initial_fill` has no effect, since no buffer limits the shuffle.
        sampler: Indices into the list of files, iterated once for each epoch.
        shard_id: Which of `num_shards` disjoint parts of each epoch to read. All need one seed.
        stick_to_shard: Shuffle within the shard, so that it has the same files in every epoch.
        pad_last_batch: Repeat the last sample until all shards have as many whole batches. With
            the pipeline's `drop_last`, only until all are as long as the longest.
        seed: The seed of the shuffle. By default it is the pipeline's, so two readers with equally
            many files shuffle alike. `shuffle_after_epoch_seed` overrides it.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
    """
    filters = file_filters, dir_filters, case_sensitive_filter
    fs, found = _found(storage_options, file_root, file_list, files, labels, *filters)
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
    paths = [path for path, _ in found]
    if isinstance(fs, ArchiveFileSystem):
        shuffled = shuffle or sampler is not None
        make_room(fs, paths, "shuffling" if shuffled else "taking files in this order", shuffled)
        fs.report()
    return FileReader(
        paths,
        np.array([label for _, label in found], np.int32),
        shuffle,
        read.seed_of(seed if shuffle_after_epoch_seed is None else shuffle_after_epoch_seed),
        checks.whole("shard_id", shard_id, 0, shards - 1),
        shards,
        read.switch("stick_to_shard", stick_to_shard),
        read.switch("pad_last_batch", pad_last_batch),
        sampler,
        fs,
    )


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
    base, listing = "" if root is None else _absolute(base), _absolute(listing)
    if way == "files":
        fs, paths = located(as_paths(files), storage_options, fs)
        paths = [_absolute(path, base) for path in paths]
        numbers = read.constant("labels", range(len(paths)) if labels is None else labels).ravel()
        if len(numbers) != len(paths) or not (np.abs(numbers) < 2**31).all() or (numbers % 1).any():
            raise ArgumentError(f"labels must be {len(paths)} int32 numbers, one for each file")
        return _with_archives(fs, paths), list(zip(paths, numbers.tolist(), strict=True))
    if way:
        with ArchiveFileSystem(fs).reporting() as overlay:
            found = labelled.in_list(overlay, listing, base or urls.parent(listing))
        fs, paths = located([path for path, _ in found], storage_options, fs)
        found = [(path, label) for path, (_, label) in zip(paths, found, strict=True)]
        fs = _with_archives(fs, paths, overlay)
    else:
        case = read.switch("case_sensitive_filter", case)
        filters = (labelled.matcher(as_paths(x), case) for x in (globs, folder_globs))
        with ArchiveFileSystem(fs).reporting() as overlay:
            fs = _with_archives(fs, [os.path.join(base, "")], overlay)
            found = labelled.in_folders(fs, base, *filters)
    if not found:
        hint = "" if way else f" that match {' '.join(as_paths(globs))}; see file_filters"
        raise MissingFileError(f"No files found in {listing if way else base}{hint}")
    return fs, found


def _with_archives(
    fs: FileSystem, paths: list[str], overlay: ArchiveFileSystem | None = None
) -> FileSystem:
    """Overlay `fs` if any path leads into an archive. `overlay` may have indexed it already."""
    if not leads_into_archive(fs, paths):
        return fs
    return overlay if overlay and overlay.base is fs else ArchiveFileSystem(fs)


def _absolute(path: str, base: str = "") -> str:
    """Return an absolute path, which stays valid if the working folder changes."""
    return urls.joined(base or os.getcwd(), os.path.expanduser(path))
