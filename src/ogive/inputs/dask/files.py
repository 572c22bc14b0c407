"""Files that a cluster's workers read. The client lists them, and partitions the list."""

import copy
import io
import pickle
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ogive.core.boxes import Box, boxes
from ogive.core.companions import NO_COMPANIONS
from ogive.core.errors import BadFileError
from ogive.inputs import stored_order
from ogive.inputs.dask import clients
from ogive.inputs.dask.source import DaskSource, Partition, compressed, decompressed
from ogive.inputs.depth import Depth
from ogive.inputs.file_blocks import OPENING_BYTES, ReadState
from ogive.inputs.files import Files, band_names, first_slab
from ogive.inputs.spec import InputSpec
from ogive.sources.dataset import Dataset
from ogive.sources.filesystem import FileSystem, remote_of
from ogive.sources.sample import Part, Sample, Slab

_LEAST_BYTES, _USUAL_BYTES = 1 << 18, 64 << 20
_FEW_PARTITIONS, _MOST_PARTITIONS = 32, 4096


class _Portion(Sample):
    """The parts of a sample that start within a range of its bytes."""

    def __init__(self, sample: Sample, within: range) -> None:
        self.name, self.path, self.nbytes = sample.name, sample.path, len(within)
        self._sample, self._within = sample, within

    def stored_in(self) -> Iterable[tuple[FileSystem, str]]:
        return self._sample.stored_in()

    def load(self) -> Slab:
        return self._sample.load()

    def parts(self, limit: int) -> Iterator[Part]:
        start, last = 0, self._sample.nbytes - 1
        for part in self._sample.parts(limit):
            if min(start, last) >= self._within.stop:
                return
            if min(start, last) >= self._within.start:
                yield part
            start += part.nbytes


def _divided(
    samples: Sequence[tuple[int, Sample]], swept: Mapping[int, bool]
) -> Iterator[list[tuple[int, Sample]]]:
    """Yield runs of numbered samples of about equal weight. Long samples are cut.

    One task reads all of a compressed tar. `swept` says after which of its samples a run may end.
    """
    total = sum(sample.nbytes + OPENING_BYTES for _, sample in samples)
    count = max(total // _USUAL_BYTES, min(total // _LEAST_BYTES, _FEW_PARTITIONS), 1)
    weight = -(-total // min(count, _MOST_PARTITIONS))
    run: list[tuple[int, Sample]] = []
    filled = 0
    for index, sample in samples:
        cuts = 1 if sample.sequential or index in swept else max(1, sample.nbytes // weight)
        for cut in range(cuts):
            within = range(sample.nbytes * cut // cuts, sample.nbytes * (cut + 1) // cuts)
            run.append((index, sample if cuts == 1 else _Portion(sample, within)))
            filled += len(within) + OPENING_BYTES
            if filled >= weight and swept.get(index, True):
                yield run
                run, filled = [], 0
    if run:
        yield run


def _packed(value: object, samples: Sequence[Sample]) -> bytes:
    """Do what `compressed` does, with only as much of a remote listing as `samples` need."""
    paths: dict[Any, list[str]] = defaultdict(list)
    for sample in samples:
        for fs, path in sample.stored_in():
            paths[remote_of(fs)].append(path)
    narrowed = {id(remote): remote.narrowed(own) for remote, own in paths.items() if remote}
    if not narrowed:
        return compressed(value)

    class Pickler(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            own = narrowed.get(id(part))
            return NotImplemented if own is None else own.__reduce_ex__(pickle.HIGHEST_PROTOCOL)

    Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return zlib.compress(stream.getvalue(), 1)


def _described(sample: Sample, limit: int) -> Slab | BadFileError:
    try:
        return replace(
            first_slab(sample, limit), values=np.empty(0), hidden=None, companions=NO_COMPANIONS
        )
    except BadFileError as error:
        return type(error)(error.path, error.reason)


class ClusterFiles(Files, DaskSource):
    def __init__(self, data: Dataset, spec: InputSpec) -> None:
        self.client = spec.client
        self._only_pass = True
        """Whether no other pass, before this one or beside it, has read the files."""
        super().__init__(data, spec)
        self._swept = stored_order.swept(self._catalog, self._order)
        self.decodes = False  # Sending every value would cost more than one more pass.

    def _first_slab(self, sample: Sample) -> Slab:
        found: Slab | BadFileError = clients.call(self.client, _described, sample, self._limit)
        if isinstance(found, BadFileError):
            raise found
        return found

    def _band_names(self, sample: Sample) -> list[str]:
        return list(clients.call(self.client, band_names, sample))

    @cached_property
    def _runs(self) -> list[tuple[int, bytes]]:
        """For each partition, its size and a pickle of its samples and what goes with them."""
        runs = list(_divided(list(self._as_read()), self._swept))
        readers = Counter(path for run in runs for path in {sample.path for _, sample in run})
        packed = []
        for run in runs:
            numbers, samples = zip(*run, strict=True)
            arrays = [self._arrays[i] for i in numbers] if len(self._arrays) > 1 else None
            shared = {sample.path for sample in samples if readers[sample.path] > 1}
            pickled = _packed((samples, numbers, arrays, shared), samples)
            packed.append((sum(x.nbytes for x in samples), pickled))
        return packed

    def rejoined(self) -> Self:
        other = super().rejoined()
        vars(other).pop("_runs", None)
        return other

    def labels_only(self) -> Self:
        other = super().labels_only()
        other._swept = self._swept if other._order else {}
        vars(other).pop("_runs", None)
        return other

    def slice_ranges(self, most: int) -> Iterator[Box]:
        ranges = list(boxes(self.shape, most))
        self._only_pass = len(ranges) == 1
        return iter(ranges)

    def partitions(self, box: Box) -> list[Partition]:
        state = copy.copy(vars(self.crop(box)))
        for name in "client", "_runs", "_read_state", "groups", "_order", "_swept":
            state.pop(name, None)
        state["_catalog"] = replace(self._catalog, samples=(), skipped=())
        state["_arrays"] = self._arrays if len(self._arrays) == 1 else []
        opener = partial(FilePartition, compressed((state, self.skipped, self._only_pass)))
        return [Partition(nbytes, partial(opener, run)) for nbytes, run in self._runs]

    def widen(self, depth: Depth) -> None:
        self._admit(depth)

    def record_skipped(self, failed: Mapping[str, str]) -> None:
        self._only_pass = False
        for path in sorted(failed):
            self._skip(BadFileError(path, failed[path]))


class FilePartition(Files):
    """One partition of `ClusterFiles`, on a worker."""

    def __init__(self, common: bytes, run: bytes) -> None:
        state, skipped, only_pass = decompressed(common)
        vars(self).update(state)
        samples, self._numbers, arrays, shared = decompressed(run)
        self._catalog, self._arrays = (
            replace(self._catalog, samples=samples),
            arrays or self._arrays,
        )
        # Other tasks may have counted some of these files, so if one breaks, the pass restarts.
        counted = shared if only_pass else {sample.path for sample in samples}
        self._read_state = ReadState(self._depth, dict.fromkeys(skipped), counted - set(skipped))
        self.failed: dict[str, str] = {}
        """The files that broke here, and why."""

    def _skip(self, error: BadFileError) -> None:
        if not self._catalog.skip:
            raise error
        self._read_state.failed[error.path] = None
        self.failed.setdefault(error.path, error.reason)

    def wider_depth(self) -> Depth | None:
        """Return the depth that the samples turned out to need, if it is not that of the pass."""
        depth = self._read_state.depth
        return depth if depth and depth[:2] != self._depth[:2] else None
