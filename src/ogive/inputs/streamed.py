"""A stream as a source. A pass takes it a group at a time, and all threads share each group."""

import copy
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

from ogive.core.adopt import is_tensor, locate
from ogive.core.axes import Axes
from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.core.errors import DataError, OgiveError
from ogive.inputs.arrays import Arrays
from ogive.inputs.batch_buffer import BatchBuffer, Entries, Form, finer
from ogive.inputs.source import Chunking, Piece, Restart, Source
from ogive.inputs.stream import Stream
from ogive.inputs.tensors import home_of

_LIKELY_SIZE = 1 << 24


@dataclass
class _ReadState:
    """What reading has shown so far. Crops of a source share it."""

    form: Form
    begun: Generator[Entries, None, None] | None
    """The first pass, from which one group has been taken to look at, and that group."""
    first: list[Entries]
    values: int | None = None
    """How many a whole pass gave."""
    home: Any = None
    """The first GPU that an array lay on."""


class Streamed(Source):
    in_memory = False
    nbytes = 0

    def __init__(
        self,
        stream: Stream,
        axes: Callable[[str | None], Axes],
        mask: Array | None,
        nodata: float | None,
        limit: int,
    ) -> None:
        """Read the first group. `axes` takes the stream's layout; `limit` bounds a copy's bytes."""
        self._stream, self.mask, self._nodata, self._limit = stream, mask, nodata, limit
        self.replayable, self.tensors = stream.replayable, False
        begun, first = self._read(), None
        for first in begun:
            if any(entry.values.size for _, entry in first):
                break
        if first is None:
            raise DataError(
                "the stream gave no arrays; an iterator that has been read already has none left"
            )
        self.axes = axes(stream.layout())
        self.form = Form.of(first, self.axes)
        self._read_state = _ReadState(self.form, begun, [first], None, home_of(first))
        self.dtype, self.shape, self.keepdims_shape, _ = self.form
        self._box: Box | None = None
        self.arrays = len(first)
        self.size = max(_LIKELY_SIZE, math.prod(self.shape), *(x.values.size for _, x in first))

    @property
    def home(self) -> Any:
        return self._read_state.home

    @property
    def on_device(self) -> bool:  # type: ignore[override]
        return self.home is not None

    def _read(self) -> Generator[Entries, None, None]:
        count = 0
        try:
            for group in self._stream.open():
                entries = []
                for array in group:
                    self.tensors = self.tensors or is_tensor(array)
                    entries.append((name := f"array {count} of the stream", locate(array, name)))
                    count += 1
                if entries:
                    yield entries
                group = array = entries = ()  # type: ignore[assignment]
        except OgiveError:
            raise
        except Exception as error:
            error.add_note(f"The stream raised this after it had given {count} arrays to ogive.")
            raise

    def groups(self) -> Generator[Entries, None, None]:
        """Make a pass; each group is valid until the next is asked for."""
        read_state = self._read_state
        rest, read_state.begun = read_state.begun or self._read(), None
        with closing(rest):
            if read_state.first:
                yield read_state.first.pop()
            yield from rest

    def _batches(self) -> Iterator[Arrays]:
        read_state = self._read_state
        buffer = BatchBuffer(read_state.form, self.axes, self._nodata, self._limit)
        staged = values = 0
        with closing(self.groups()) as groups:
            for entries in groups:
                values += sum(entry.values.size for _, entry in entries)
                if read_state.values is not None and values > read_state.values:
                    raise _changed(read_state.values, "more")
                masks = [self.mask] * len(entries)
                if columns := buffer.columns(entries):
                    if staged + columns > buffer.room:
                        yield buffer.staged(staged)
                        staged = 0
                    buffer.stage(entries, masks, staged)
                    staged += columns
                    continue
                read_state.form = buffer.form.holding(entries, self.axes)
                if not read_state.home and (home := home_of(entries)):
                    read_state.home = home
                    raise Restart  # The plans may be ones that need the data on the host.
                if read_state.form is not buffer.form:
                    raise Restart
                yield buffer.source(entries, masks)
                del entries
        if staged:
            yield buffer.staged(staged)
        if read_state.values not in (None, values):
            raise _changed(read_state.values, f"{values:,}")
        read_state.values = values

    def rounds(self, chunking: Chunking) -> Generator[list[Piece], None, None]:
        for batch in self._batches():
            if batch.size:
                batch = batch if self._box is None else batch.crop(self._box)
                yield list(batch.pieces(finer(chunking, batch)))
            del batch

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        """Each is valid only until the next is asked for."""
        return chain.from_iterable(self.rounds(chunking))

    def crop(self, box: Box) -> Self:
        other = copy.copy(self)
        other._box, other.shape = box, tuple(part.stop - part.start for part in box)
        other.size = self.size * math.prod(other.shape) // math.prod(self.shape)
        return other

    def restarted(self) -> None:
        self.dtype = self._read_state.form.dtype

    @property
    def skipped(self) -> tuple[str, ...]:
        return self._stream.skipped()


def _changed(first: int | None, later: str) -> DataError:
    return DataError(
        f"the stream changed between two of the passes that exact quantiles need: one gave "
        f"{first:,} values and the next {later}; return a fresh iterator of the same data from "
        "each call, or pass the iterator itself, which is read once"
    )
