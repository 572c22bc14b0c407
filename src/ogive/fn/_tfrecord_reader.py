"""The `readers.tfrecord` source."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Unpack

import numpy as np

from ogive.core import checks, dtypes
from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8, Array, DType
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn._arguments import Data
from ogive.fn._packed_records import PackedRecords, Paths, listed, output
from ogive.fn._reader import Order, reader, reader_of
from ogive.graph.lazy import Lazy
from ogive.graph.run import MOST_VALUES, Run
from ogive.graph.stage import allocated
from ogive.sources.buffers import borrowed
from ogive.sources.filesystem import Stream
from ogive.sources.record_files import RecordFile, read_into
from ogive.sources.tfrecord import LISTS, Feature, Parser, from_index


class _Examples(PackedRecords):
    def __init__(
        self,
        files: list[RecordFile],
        found: list[tuple[Array, str | None]],
        features: list[Feature],
        parser: Parser,
    ) -> None:
        super().__init__(files, *zip(*found, strict=True))
        self._features, self._parser = features, parser
        self.keys = [feature.name for feature in features]

    def known(self) -> list[Lazy]:
        return [
            Lazy.of(Batch(np.empty((0, *(max(n, 0) for n in x.shape)), _dtype_of(x).numpy)))
            for x in self._features
        ]

    def names(self, indices: Array) -> list[str]:
        places = zip(self.paths(indices), self.ranges[indices, 0].tolist(), strict=True)
        return [f"{path} at index {start}" for path, start in places]

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        ranges = self.ranges[indices].tolist()

        def parse(i: int, stream: Stream) -> list[Any]:
            start, stop = ranges[i]
            with borrowed(stop - start) as buffer:
                read_into(stream, start, record := buffer.data)
                stored = self._parser.features_of(record)
            return [feature.values_in(stored) for feature in self._features]

        rows = self.read_each(run, indices, parse)
        return [_packed(run, x, [row[i] for row in rows]) for i, x in enumerate(self._features)]


def _dtype_of(feature: Feature) -> DType:
    return UINT8 if feature.kind == "bytes" else dtypes.named(feature.kind)


def _packed(run: Run, feature: Feature, samples: Sequence[Any]) -> Lazy:
    """Return the output that has each sample's bytes or list of numbers."""
    dtype, counts = _dtype_of(feature), list(map(len, samples))
    if feature.kind == "bytes":
        memory = allocated(sum(counts))
        view, start = memory.data, 0
        for sample in samples:
            view[start : (start := start + len(sample))] = sample
    else:
        memory = np.fromiter(chain.from_iterable(samples), dtype.numpy, sum(counts))
    shapes = np.full((len(samples), len(feature.shape)), feature.shape, np.int64)
    if -1 in feature.shape:
        shapes[:, 0] = np.array(counts) // math.prod(feature.shape[1:])
    return output(run, memory, dtype, shapes)


def _feature(name: Any, description: Any) -> Feature:
    """Check one entry of the argument `features`."""
    where = f"features[{name!r}]"
    given = description if isinstance(description, Mapping) else {"dtype": description}
    if not isinstance(name, str) or given.keys() - {"dtype", "shape", "default"}:
        raise ArgumentTypeError(
            f"{where}: a feature has a name, and a type or a dict of dtype, shape and default"
        )
    kind, default = given.get("dtype"), given.get("default")
    with suppress(TypeError, ValueError):
        kind = kind and np.dtype(kind).name
    kind = checks.choice(f"the dtype of {where}", kind, LISTS)
    lengths = np.array(given.get("shape", -1), object, ndmin=1)
    shape = tuple(checks.whole(f"the shape of {where}", n, -1) for n in lengths)
    varies = -1 in shape
    if -1 in shape[1:] or (varies and 0 in shape) or abs(math.prod(shape)) > MOST_VALUES:
        raise ArgumentError(
            f"{where} cannot have the shape {shape}; only the first length may be -1, the others "
            f"are then positive, and the limit is {MOST_VALUES:,} values"
        )
    if kind != "bytes":
        return _with_default(Feature(name, kind, shape, [] if varies else None), default)
    if shape not in ((), (1,), (-1,)) or not isinstance(default, str | bytes | None):
        raise ArgumentError(f"{where} is one string, so it has no shape, and a string as default")
    return Feature(name, kind, (-1,), default.encode() if isinstance(default, str) else default)


def _with_default(feature: Feature, default: Any) -> Feature:
    """Give a feature of numbers its default. A single number fills the shape."""
    if default is None:
        return feature
    with suppress(TypeError, ValueError):
        given = np.asarray(default)
        casting: Any = "safe" if feature.kind == "int64" else "same_kind"
        values = given.astype(feature.kind, casting=casting if given.size else "unsafe")
        count = values.size if values.ndim else abs(math.prod(feature.shape))
        if feature.fits(count):
            return feature._replace(default=np.broadcast_to(values.ravel(), count))
    raise ArgumentError(
        f"the default of features[{feature.name!r}] must be one {feature.kind} or fill the shape "
        f"{feature.shape}, not be {default!r}"
    )


@reader("readers.tfrecord")
def tfrecord(
    *,
    path: Paths,
    features: Mapping[str, Any],
    index_path: Paths | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Read the `Example` records of TFRecord files. The result has an output for each feature.

    Both checksums of every record are checked. It needs the extra `tfrecord`.

    Args:
        path: Uncompressed TFRecord files, as paths or URLs.
        features: A description of each feature by its name. That is a type, or a dict with the
            type as `dtype` and optionally a `shape` and a `default`, as in
            `{"image": bytes, "boxes": {"dtype": "float32", "shape": [-1, 4]}}`. The types are
            int64, float32 and bytes, which gives one string as uint8. The shape is `[-1]` unless
            given, and a first length of -1 depends on the record. A record that has no values for
            a feature gets the default. Without one, it gets no numbers if the shape allows that,
            and is broken otherwise.
        index_path: One index in DALI's format for each file. None is needed, but one saves the
            search of the file, which downloads most of a remote one.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: The order of the epochs, as for `readers.file`.
    """
    if not (isinstance(features, Mapping) and features):
        raise ArgumentTypeError(f"features must be a dict of one or more, not {features!r}")
    wanted, parser = [_feature(*entry) for entry in features.items()], Parser()

    def find(file: RecordFile, index: str | None) -> tuple[Array, str | None]:
        ranges = from_index(file, index) if index else None
        return parser.search(file) if ranges is None else (ranges, None)

    files, found = listed(path, index_path, storage_options, find)
    return reader_of(_Examples(files, found, wanted, parser), **order)
