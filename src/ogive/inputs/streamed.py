"""The input kind for streams. A pass takes a batch at a time, and all threads share each batch."""

import copy
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from ogive.core.adopt import is_array
from ogive.core.boxes import Box
from ogive.core.companions import Companions
from ogive.core.errors import ArgumentError, DataError
from ogive.core.messages import argument
from ogive.inputs.arrays import Arrays, Entries
from ogive.inputs.batch_buffer import BatchBuffer, Schema, finer
from ogive.inputs.buffered_companions import can_wait
from ogive.inputs.companions import lists_arrays
from ogive.inputs.masks import lists_masks
from ogive.inputs.source import Chunking, Piece, Restart, Source
from ogive.inputs.spec import InputSpec
from ogive.inputs.stream import Stream, once, replayed
from ogive.inputs.stream_reader import StreamBatch, StreamReader
from ogive.inputs.tensors import home_of

if TYPE_CHECKING:
    from ogive.inputs.labelled.names import Names
    from ogive.inputs.numbering import Numbering

RUNS_ON_CLUSTER = False
_LIKELY_SIZE = 1 << 24
Reweigh: TypeAlias = Callable[[Entries, Sequence[Companions]], Sequence[Companions]]


def accepts(data: object) -> bool:
    if isinstance(data, Stream) or hasattr(type(data), "_stream"):
        return True
    if is_array(data) or isinstance(data, list | tuple | Mapping | range | str | bytes):
        return False
    return isinstance(data, Iterable) or callable(data)


def open(data: Any, spec: InputSpec) -> Source:
    if hasattr(type(data), "_stream"):  # This recognises a pipeline without importing its modules.
        data = data._stream()
    elif not isinstance(data, Stream):
        data = once(data) if isinstance(data, Iterable) else replayed(data)
    if spec.axis is not None:
        raise ArgumentError(
            f"axis={spec.axis!r} needs one array, not a stream; per names the axes of each to keep"
        )
    if isinstance(spec.where, Mapping) or lists_masks(spec.where):
        raise ArgumentError(
            "a stream takes one mask as where, for all its arrays; to give each its own, "
            "yield masked arrays or use Meter.update(batch, where)"
        )
    for keyword, given in ("weights", spec.weights), ("by", spec.by):
        if lists_arrays(given):
            raise ArgumentError(
                "a stream takes one array as " + argument(keyword) + ", for all its arrays, or a "
                f"name; to give each its own, use Meter.update(batch, {keyword}=...)"
            )
    return Streamed(data, spec)


@dataclass
class _ReadState:
    """What reading has shown so far. Crops of a source share it."""

    schema: Schema
    begun: Generator[StreamBatch, None, None] | None
    """The rest of the first pass, whose first batch has been read and waits in `first`."""
    first: list[StreamBatch]
    values: int | None = None
    """How many values a whole pass gave."""
    home: Any = None
    """The first GPU that an array lay on."""
    numbering: "Numbering | None" = None


class Streamed(Source):
    in_memory = False
    nbytes = 0
    _reweighed: Reweigh | None = None

    def __init__(self, stream: Stream, spec: InputSpec) -> None:
        """Read the first batch, which tells the dtype and the shape."""
        self._stream, self._spec, self._reader = stream, spec, StreamReader(stream, spec)
        begun, first = self._reader.read(), None
        for first in begun:
            if any(entry.values.size for _, entry in first.entries):
                break
        if first is None:
            raise DataError(
                "the stream gave no arrays; an iterator that has been read already has none left"
            )
        pooling, entries = self._reader.pooling, first.entries
        self.axes = pooling.axes if pooling else spec.axes(stream.layout())
        schema = Schema.of(*first, self.axes)
        self._read_state = _ReadState(schema, begun, [first], None, home_of(entries))
        self.dtype, self.shape, self.keepdims_shape = schema[:3]
        self.weighted, self.grouped = schema.weighted, schema.grouped
        self.replayable, self.equal_samples = stream.replayable, spec.equal_samples
        if pooling:
            self.keepdims_shape = pooling.keepdims_shape(self.shape, self.keepdims_shape)
            self.group_names = pooling.group_names
        self._box: Box | None = None
        self.arrays = len(entries)
        self.size = max(_LIKELY_SIZE, math.prod(self.shape), *(x.values.size for _, x in entries))

    def reweigh(self, reweighed: Reweigh) -> None:
        """Carry out `equal_samples` with a function that gives a batch its scaled weights."""
        self._reweighed, self.weighted, self.equal_samples = reweighed, True, False
        self._read_state.schema = self.schema._replace(weighted=True)

    def labels_only(self) -> Self:
        other = copy.copy(self)
        other._reweighed = None
        return other

    @property
    def schema(self) -> Schema:
        return self._read_state.schema

    @property
    def tensors(self) -> bool:  # type: ignore[override]
        return self._reader.has_tensors

    @property
    def home(self) -> Any:
        return self._read_state.home

    @property
    def on_device(self) -> bool:  # type: ignore[override]
        return self.home is not None

    @property
    def names(self) -> "Names | None":  # type: ignore[override]
        return self._reader.pooling.names if self._reader.pooling else None

    def batches(self) -> Generator[StreamBatch, None, None]:
        """Make a pass; each batch is valid until the next is asked for."""
        read_state = self._read_state
        rest, read_state.begun = read_state.begun or self._reader.read(), None
        with closing(rest):
            if read_state.first:
                yield self._weighed(read_state.first.pop())
            yield from map(self._weighed, rest)

    def _weighed(self, batch: StreamBatch) -> StreamBatch:
        return batch._replace(companions=self._reweighed(*batch)) if self._reweighed else batch

    def _numbered(self, companions: Sequence[Companions]) -> Sequence[Companions]:
        """Return the companions with one codebook for all the labels, as the buffer needs."""
        if not self.grouped:
            return companions
        from ogive.inputs.numbering import Numbering

        numbering = self._read_state.numbering = self._read_state.numbering or Numbering()
        return numbering.numbered(companions)

    def _sources(self) -> Iterator[Arrays]:
        read_state = self._read_state
        buffer = BatchBuffer(
            read_state.schema, self.axes, self._spec.nodata, self._spec.memory // 16
        )
        buffered = values = 0
        with closing(self.batches()) as batches:
            for entries, companions in batches:
                values += sum(entry.values.size for _, entry in entries)
                if read_state.values is not None and values > read_state.values:
                    raise _changed(read_state.values, "more")
                columns = buffer.columns(entries)
                if columns and (not buffer.is_accompanied or can_wait(companions)):
                    if buffered + columns > buffer.room:
                        yield buffer.contents(buffered)
                        buffered = 0
                    buffer.write(entries, self._numbered(companions), buffered)
                    buffered += columns
                    continue
                read_state.schema = buffer.schema.holding(entries, self.axes)
                if not read_state.home and (home := home_of(entries)):
                    read_state.home = home
                    raise Restart  # The plans may be ones that need the data on the host.
                if read_state.schema is not buffer.schema:
                    raise Restart
                yield buffer.source(entries, companions)
                del entries, companions
        if buffered:
            yield buffer.contents(buffered)
        if read_state.values not in (None, values):
            raise _changed(read_state.values, f"{values:,}")
        read_state.values = values

    def rounds(self, chunking: Chunking) -> Generator[list[Piece], None, None]:
        for batch in self._sources():
            if batch.size:
                batch = batch if self._box is None else batch.crop(self._box)
                batch = batch.rejoined() if self.together else batch
                yield list(batch.pieces(finer(chunking, batch)))
            del batch

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        """Each is valid only until the next is asked for."""
        return chain.from_iterable(self.rounds(chunking))

    def crop(self, box: Box) -> Self:
        other = super().crop(box)
        other._box = box
        return other

    def restarted(self) -> None:
        self.dtype = self._read_state.schema.dtype

    @property
    def skipped(self) -> tuple[str, ...]:
        return self._stream.skipped()


def _changed(first: int | None, later: str) -> DataError:
    return DataError(
        f"the stream changed between two of the passes that exact quantiles need: one gave "
        f"{first:,} values and the next {later}; return a fresh iterator of the same data from "
        "each call, or pass the iterator itself, which is read once"
    )
