"""The `readers.webdataset` source."""

import os
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, Unpack

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8, Array, DType
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._packed_records import PackedRecords, Paths, listed, output
from ogive.fn._reader import Order, reader, reader_of
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run
from ogive.graph.stage import allocated
from ogive.sources import webdataset as shards
from ogive.sources.faults import FormatError, note, some
from ogive.sources.filesystem import Stream
from ogive.sources.record_files import RecordFile, read_into
from ogive.sources.webdataset import ABSENT, Extensions


class _Survey(NamedTuple):
    """What in a shard suggests that its user expects other samples. See `Samples`."""

    matched: Array
    """Whether any sample has a member, for each output."""
    scattered: str | None
    link: str | None


class _Shard(NamedTuple):
    """What is kept of one shard's samples."""

    components: Array
    ranges: Array
    names: bytes
    """The samples' names, each of which ends in a zero byte."""
    fault: str | None
    indexed: bool
    """Whether this came from an index file, and so each sample must be confirmed once."""
    survey: _Survey


def _shard_of(file: RecordFile, index: str | None, extensions: Extensions, skip: bool) -> _Shard:
    indexed = shards.from_index(file, index, extensions) if index else None
    samples = indexed or shards.search(file, extensions)
    starts, sizes = samples.components.transpose(2, 0, 1)
    if indexed:
        ranges = shards.surroundings(samples, file.size)
    else:
        stops = (starts + sizes).max(axis=1).clip(0)
        ranges = np.column_stack([np.where(starts == ABSENT, stops[:, None], starts).min(1), stops])
    kept = (starts != ABSENT).all(axis=1) | (not skip)
    if samples.fault:
        kept[-1], sizes[-1] = True, 0
    names = os.fsencode("".join(name + "\0" for name in compress(samples.names, kept)))
    survey = _Survey((starts != ABSENT).any(axis=0), samples.scattered, samples.link)
    components = samples.components[kept]
    return _Shard(components, ranges[kept], names, samples.fault, bool(indexed), survey)


def _note_surprises(files: list[RecordFile], surveys: list[_Survey], outputs: list[str]) -> None:
    """Warn, once for all shards, of the usual reasons why outputs are empty."""
    paths = [file.path for file in files]
    matched, scattered, links = zip(*surveys, strict=True)
    for extension in compress(outputs, ~np.any(matched, axis=0)):
        note(f"no member of {some(paths)} has the extension {extension!r}; check ext")
    if found := [f"{path}:{name}" for path, name in zip(paths, scattered, strict=True) if name]:
        note(
            "members of one name are apart, and so are read as several samples, as at "
            f"{some(found)}; write the shards with `tar --sort=name`"
        )
    if found := [f"{path}:{name}" for path, name in zip(paths, links, strict=True) if name]:
        note(
            f"left out links, such as {some(found)}; write the shards with "
            "`tar --dereference --hard-dereference`"
        )


class _Samples(PackedRecords):
    def __init__(
        self,
        files: list[RecordFile],
        found: list[_Shard],
        extensions: Extensions,
        dtypes: list[DType],
        required: bool,
    ) -> None:
        components, ranges, names, faults, indexed, _ = zip(*found, strict=True)
        super().__init__(files, ranges, faults)
        self._components, self._names = np.concatenate(components), b"".join(names)
        zeros = np.flatnonzero(np.frombuffer(self._names, np.uint8) == 0)
        self._name_starts = np.append(0, zeros + 1)
        self._unconfirmed = np.repeat(indexed, [len(x) for x in ranges])
        self._extensions, self._dtypes, self._required = extensions, dtypes, required
        self._itemsizes = np.array([dtype.itemsize for dtype in dtypes])

    def known(self) -> list[Lazy]:
        return [Lazy.of(Batch(np.empty((0, 0), dtype.numpy))) for dtype in self._dtypes]

    def names(self, indices: Array) -> list[str]:
        starts, stops = self._name_starts[[indices, indices + 1]].tolist()
        return [
            f"{path}:{os.fsdecode(self._names[start : stop - 1])}"
            for path, start, stop in zip(self.paths(indices), starts, stops, strict=True)
        ]

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        components = self._components[indices]
        starts, sizes = components.transpose(2, 0, 1)
        unfit = (sizes % self._itemsizes != 0) | (self._required & (starts == ABSENT))
        stops = sizes.cumsum(axis=0)
        memories = [allocated(total) for total in sizes.sum(axis=0).tolist()]
        views = [memory.data for memory in memories]
        reads = np.stack([starts, stops - sizes, stops], axis=2).tolist()
        doubtful = (unfit.any(axis=1) | self._unconfirmed[indices]).tolist()

        def read_sample(i: int, stream: Stream) -> None:
            if doubtful[i]:
                self._check(int(indices[i]), stream, unfit[i])
            for view, (offset, start, stop) in zip(views, reads[i], strict=True):
                read_into(stream, offset, view[start:stop])

        self.read_each(run, indices, read_sample)
        lengths = sizes // self._itemsizes
        return [
            output(run, memory, dtype, lengths[:, i, None].copy())
            for i, (memory, dtype) in enumerate(zip(memories, self._dtypes, strict=True))
        ]

    def _check(self, index: int, stream: Stream, unfit: Array) -> None:
        """Raise if a sample is not what its index file says, or if any output is `unfit`."""
        components = self._components[index]
        if self._unconfirmed[index]:
            around = self.ranges[index].tolist()
            last = around[1] == self.files[int(self.file_numbers(np.array(index)))].size
            shards.confirm(stream, around, last, components, self._extensions)
            self._unconfirmed[index] = False
        for i in np.flatnonzero(unfit).tolist():
            (start, size), extension = components[i], self._extensions.outputs[i]
            if start == ABSENT:
                raise FormatError(
                    f"the sample lacks the component {extension!r}; see missing_component_behavior"
                )
            raise FormatError(
                f"its component {extension!r} has {size:,} bytes, which is not a whole number of "
                f"{self._dtypes[i].numpy} values; check dtypes"
            )


@reader("readers.webdataset")
def webdataset(
    *,
    paths: Paths,
    ext: str | Sequence[str],
    index_paths: Paths | None = None,
    dtypes: Any = None,
    missing_component_behavior: str = "empty",
    case_sensitive_extensions: bool = True,
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Read WebDataset shards. Each output has the contents of one member of a sample, in one axis.

    A sample is a run of members whose paths agree up to the first dot of the file's name, such as
    `7.jpg` and `7.cls`. Hidden files, links and names without an extension are left out.

    Args:
        paths: Uncompressed tar archives, as paths or URLs.
        ext: The extension of each output, which is all that follows the first dot. Alternatives
            are separated by semicolons, as in `"jpg;png"`, and the first member to match is read.
        index_paths: One index in DALI's format for each shard. None is needed, but one saves the
            search of the shard, which downloads most of a remote one.
        dtypes: The type as which each output's bytes are read. By default, uint8.
        missing_component_behavior: What becomes of a sample that has no member for an output. With
            `"empty"` that output is empty, with `"skip"` the sample is not part of the dataset,
            and with `"error"` it is broken.
        case_sensitive_extensions: Whether extensions distinguish upper from lower case.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: The order of the epochs, as for `readers.file`.
    """
    outputs = [ext] if isinstance(ext, str) else ext
    if not (isinstance(outputs, Sequence) and outputs and all(isinstance(x, str) for x in outputs)):
        raise ArgumentTypeError(f"ext must be an extension or a list of them, not {ext!r}")
    dtypes = [None] * len(outputs) if dtypes is None else dtypes
    given = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    types = [read.dtype_of(x) or UINT8 for x in given]
    if swapped := [x for x in given if isinstance(x, str | np.dtype) and not np.dtype(x).isnative]:
        raise ArgumentError(f"dtypes must be in the machine's byte order, not {swapped[0]!r}")
    if len(types) != len(outputs):
        raise ArgumentError(f"dtypes must have {len(outputs)} types, as ext has, not {len(types)}")
    missing = missing_component_behavior
    missing = (missing.lower() or "empty") if isinstance(missing, str) else missing
    read.choice("missing_component_behavior", missing, ("empty", "skip", "error"))
    case = read.switch("case_sensitive_extensions", case_sensitive_extensions)
    extensions = Extensions(list(outputs), case)
    files, found = listed(
        paths,
        index_paths,
        storage_options,
        lambda file, index: _shard_of(file, index, extensions, missing == "skip"),
    )
    _note_surprises(files, [shard.survey for shard in found], list(outputs))
    return reader_of(_Samples(files, found, extensions, types, missing == "error"), **order)
