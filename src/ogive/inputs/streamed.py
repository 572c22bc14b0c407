"""The input kind for streams. A pass takes a batch at a time, and all threads share each batch."""

import math
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

from ogive.core.adopt import Adopted, is_array, is_tensor, locate
from ogive.core.boxes import Box
from ogive.core.errors import ArgumentError, DataError, OgiveError
from ogive.inputs.arrays import Arrays, Entries
from ogive.inputs.batch_buffer import BatchBuffer, Schema, finer
from ogive.inputs.companions import companions_of
from ogive.inputs.libraries import library_of
from ogive.inputs.masks import lists_masks, mask_of
from ogive.inputs.source import Chunking, Piece, Restart, Source
from ogive.inputs.spec import InputSpec
from ogive.inputs.stream import Stream, once, replayed
from ogive.inputs.tensors import home_of

if TYPE_CHECKING:
    from ogive.inputs.labelled.names import Names
    from ogive.inputs.labelled.pooling import Pooling

RUNS_ON_CLUSTER = False
_LIKELY_SIZE = 1 << 24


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
    return Streamed(data, spec)


@dataclass
class _ReadState:
    """What reading has shown so far. Crops of a source share it."""

    schema: Schema
    begun: Generator[Entries, None, None] | None
    """The rest of the first pass, whose first batch has been read and waits in `first`."""
    first: list[Entries]
    values: int | None = None
    """How many values a whole pass gave."""
    home: Any = None
    """The first GPU that an array lay on."""


class Streamed(Source):
    in_memory = False
    nbytes = 0
    _pooling: "Pooling | None" = None
    """Set if the first array is another library's object. It then applies `where` to each."""
    _has_begun = False

    def __init__(self, stream: Stream, spec: InputSpec) -> None:
        """Read the first batch, which tells the dtype and the shape."""
        self._stream, self._spec, self.mask = stream, spec, mask_of(spec.where)
        self.replayable, self.tensors = stream.replayable, False
        begun, first = self._read(), None
        for first in begun:
            if any(entry.values.size for _, entry in first):
                break
        if first is None:
            raise DataError(
                "the stream gave no arrays; an iterator that has been read already has none left"
            )
        self.axes = self._pooling.axes if self._pooling else spec.axes(stream.layout())
        self.schema = Schema.of(first, self.axes)
        self._read_state = _ReadState(self.schema, begun, [first], None, home_of(first))
        self.dtype, self.shape = self.schema.dtype, self.schema.shape
        self.keepdims_shape = self.schema.keepdims_shape
        if self._pooling:
            self.keepdims_shape = self._pooling.keepdims_shape(self.shape, self.keepdims_shape)
        self._box: Box | None = None
        self.arrays = len(first)
        self.size = max(_LIKELY_SIZE, math.prod(self.shape), *(x.values.size for _, x in first))

    @property
    def home(self) -> Any:
        return self._read_state.home

    @property
    def on_device(self) -> bool:  # type: ignore[override]
        return self.home is not None

    @property
    def names(self) -> "Names | None":  # type: ignore[override]
        return self._pooling.names if self._pooling else None

    def _located(self, array: Any, name: str) -> Adopted:
        is_first, self._has_begun = not self._has_begun, True
        if not (self._pooling or library_of(array)):
            return locate(array, name)
        from ogive.inputs.labelled.pooling import Pooling, masked

        if is_first:
            self._pooling, self.mask = Pooling.of(self._spec), None
        if self._pooling:
            array, companions = self._pooling.take(array, name, self._spec.where)
            return masked(array, companions.where, name)
        return masked(Pooling.of(InputSpec()).take(array, name)[0], None, name)

    def _read(self) -> Generator[Entries, None, None]:
        count = 0
        try:
            for batch in self._stream.open():
                entries = []
                for array in batch:
                    self.tensors = self.tensors or is_tensor(array)
                    name = f"array {count} of the stream"
                    entries.append((name, self._located(array, name)))
                    count += 1
                if entries:
                    yield entries
                batch = array = entries = ()  # type: ignore[assignment]
        except OgiveError:
            raise
        except Exception as error:
            error.add_note(f"The stream raised this after it had given {count} arrays to ogive.")
            raise

    def batches(self) -> Generator[Entries, None, None]:
        """Make a pass; each batch is valid until the next is asked for."""
        read_state = self._read_state
        rest, read_state.begun = read_state.begun or self._read(), None
        with closing(rest):
            if read_state.first:
                yield read_state.first.pop()
            yield from rest

    def _sources(self) -> Iterator[Arrays]:
        read_state = self._read_state
        buffer = BatchBuffer(
            read_state.schema, self.axes, self._spec.nodata, self._spec.memory // 16
        )
        buffered = values = 0
        with closing(self.batches()) as batches:
            for entries in batches:
                values += sum(entry.values.size for _, entry in entries)
                if read_state.values is not None and values > read_state.values:
                    raise _changed(read_state.values, "more")
                companions = [companions_of(self.mask)] * len(entries)
                if columns := buffer.columns(entries):
                    if buffered + columns > buffer.room:
                        yield buffer.contents(buffered)
                        buffered = 0
                    buffer.write(entries, companions, buffered)
                    buffered += columns
                    continue
                read_state.schema = buffer.schema.holding(entries, self.axes)
                if not read_state.home and (home := home_of(entries)):
                    read_state.home = home
                    raise Restart  # The plans may be ones that need the data on the host.
                if read_state.schema is not buffer.schema:
                    raise Restart
                yield buffer.source(entries, companions)
                del entries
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
