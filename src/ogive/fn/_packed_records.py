"""Records that lie many to a file, as those of WebDataset and TFRecord do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import numpy as np

from ogive.core import pool
from ogive.core.batch import Batch
from ogive.core.dtypes import Array, DType
from ogive.core.errors import ArgumentError, DataError
from ogive.fn._records import Records, identity_of
from ogive.fn._stored_files import absolute
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run
from ogive.sources.faults import FormatError, reading, some
from ogive.sources.filesystem import FileSystem, Stream, remote_of
from ogive.sources.listing import PathLike, as_paths
from ogive.sources.locations import located
from ogive.sources.record_files import RecordFile, is_shareable

T = TypeVar("T")
Paths = PathLike | Iterable[PathLike]
_RECORDS_AHEAD, _BYTES_AHEAD = 256, 32 << 20
"""How much is downloaded beyond a batch, at most."""
_MOST_OPEN = 32
_LISTED_AT_ONCE = 8


def listed(
    paths: Paths,
    index_paths: Paths | None,
    storage_options: Mapping[str, Any] | None,
    find: Callable[[RecordFile, str | None], T],
) -> tuple[list[RecordFile], list[T]]:
    """Return the files, and what `find` makes of each file and the path of its index."""
    own = as_paths(paths)
    is_empty = isinstance(index_paths, list | tuple) and not index_paths
    indexes = [] if index_paths is None or is_empty else as_paths(index_paths)
    if indexes and len(indexes) != len(own):
        raise ArgumentError(
            f"the numbers of files ({len(own)}) and of index files ({len(indexes)}) differ; "
            "give one index for each file, or none"
        )
    fs, given = located(own + indexes, storage_options)
    given = [absolute(path) for path in given]
    if remote := remote_of(fs):
        remote.describe(given)
    files = [RecordFile.at(fs, path) for path in given[: len(own)]]

    def in_file(number: int) -> T:
        with reading(files[number].path):
            return find(files[number], given[len(own) + number] if indexes else None)

    return files, in_each(fs, in_file, range(len(files)))


def in_each(fs: FileSystem, find: Callable[[Any], T], files: Sequence[Any]) -> list[T]:
    """Return what `find` makes of each file."""
    # Threads overlap the requests to a server, but on a disk they would only contend for the GIL.
    return pool.each(find, files, _LISTED_AT_ONCE if remote_of(fs) else 1)


class PackedRecords(Records):
    """The records of some files, in order. A subclass says what the outputs are.

    `ranges` has for each file the start and the stop of its records. A file that is damaged ends
    in one record that stands for all that is lost, and reading it raises the file's `faults`.
    """

    def __init__(
        self, files: list[RecordFile], ranges: Sequence[Array], faults: Sequence[str | None]
    ) -> None:
        self.files, self.ranges = files, np.concatenate(ranges)
        self._ends = np.cumsum([len(x) for x in ranges])
        self.faults = {int(end) - 1: x for end, x in zip(self._ends, faults, strict=True) if x}
        self.ranges[list(self.faults), 1] = self.ranges[list(self.faults), 0]
        self._is_remote = np.array([file.is_remote for file in files])
        self._upcoming: object = None
        if not len(self):
            raise DataError(f"there are no samples in {some([file.path for file in files])}")

    def __len__(self) -> int:
        return len(self.ranges)

    def identity(self) -> dict[str, Any]:
        paths = [file.path for file in self.files]
        return identity_of(len(paths), paths) | {"records": len(self)}

    def file_numbers(self, indices: Array) -> Array:
        return self._ends.searchsorted(indices, "right")

    def paths(self, indices: Array) -> list[str]:
        return [self.files[number].path for number in self.file_numbers(indices).tolist()]

    def download(self, indices: Array, later: Array) -> object:
        if not self._is_remote.any():
            return None
        own, later = self._request(indices), later[:_RECORDS_AHEAD]
        self._upcoming = self._request(later[np.diff(self.ranges[later]).cumsum() <= _BYTES_AHEAD])
        return own

    def _request(self, indices: Array) -> object:
        wanted = defaultdict(list)
        numbers = self.file_numbers(indices).tolist()
        for number, bounds in zip(numbers, self.ranges[indices].tolist(), strict=True):
            wanted[number].append(bounds)
        return [self.files[i].request(x) for i, x in wanted.items() if self._is_remote[i]]

    def read_each(self, run: Run, indices: Array, read: Callable[[int, Stream], T]) -> list[T]:
        """Return `read(sample, file)` for each sample of a batch. An error names the record."""
        numbers, records, names = self.file_numbers(indices).tolist(), indices.tolist(), run.names
        shared: dict[int, Stream] = {}
        assert names is not None

        def one(i: int) -> T:
            with reading(names[i]):
                if records[i] in self.faults:
                    raise FormatError(self.faults[records[i]])
                if stream := shared.get(numbers[i]):
                    return read(i, stream)
                with self.files[numbers[i]].open() as stream:
                    return read(i, stream)

        with ExitStack() as opened:
            for number, uses in Counter(numbers).most_common(_MOST_OPEN):
                if uses > 1 and not self._is_remote[number]:
                    with suppress(OSError, FormatError):  # Each of its samples reports this.
                        if is_shareable(file := opened.enter_context(self.files[number].open())):
                            shared[number] = file
            return run.each(one, brief=True)


def output(run: Run, memory: Array, dtype: DType, shapes: Array) -> Lazy:
    """Return samples that lie back to back in `memory`. Any output may be the one to decode."""
    return Lazy.of(Batch._packed(memory, dtype, shapes), own=True)._replace(names=run.names)
