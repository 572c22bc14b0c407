"""Arrow IPC files, in the file format (which is Feather's) or the stream format."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ogive.core.axes import Axes
from ogive.core.companions import NO_COMPANIONS
from ogive.sources.faults import damaged
from ogive.sources.filesystem import Stamp, stamp_of
from ogive.sources.formats import Entry, File
from ogive.sources.options import Options
from ogive.sources.ranges import Extent, Range, extents_of
from ogive.sources.raw import reopened
from ogive.sources.sample import Part, Slab
from ogive.sources.tables import arrow
from ogive.sources.tables.ipc_messages import Contents, contents
from ogive.sources.tables.parquet import arrow_file, explained
from ogive.sources.tables.parquet_columns import Leaf, described
from ogive.sources.tables.table import Columnar

_RUN = 1 << 21
"""Record batches are read several at a time until they have this many bytes."""


def entries(file: File, options: Options) -> list[Entry]:
    with options.fs.open(file.path) as stream:
        stamp = size, _ = stamp_of(options.fs, file.path, stream)
        found = contents(stream, size)
    if not found.closed:
        options.note_once(file.path, "lacks the mark that ends an Arrow stream, so it may be cut")
    return [Ipc(file, stamp, found, options)]


class Ipc(Columnar):
    def __init__(self, file: File, stamp: Stamp, found: Contents, options: Options) -> None:
        self.fs, self.path, self.stamp = options.fs, file.path, stamp
        self._schema, self._batches = found.schema, found.batches
        self._starts = [0, *accumulate(batch.rows for batch in found.batches)]
        with self._reader(range(0), None) as reader:
            schema = reader.schema
        # The last of a field's nodes is that of its values, if it is a list of numbers.
        ends = accumulate(map(_nodes_of, schema.types))
        counts = [found.lengths[end - 1] if found.batches else 0 for end in ends]
        sampled = cache(self._sampled)
        leaves = [_Field(self, place, count, sampled) for place, count in enumerate(counts)]
        super().__init__(file, stamp, self._starts[-1], described(schema, leaves), options)

    def parts(self, limit: int) -> Iterator[Part]:
        first = weighed = held = 0
        for stop, batch in enumerate(self._batches, 1):
            held += batch.nbytes
            if held >= min(limit, _RUN) or stop == len(self._batches):
                done = self.nbytes * self._starts[stop] // max(self.rows, 1)
                numbers = range(first, stop)
                extents = self._extents(numbers, len(self.columns))
                yield Part(done - weighed, partial(self._read, numbers, limit), extents)
                first, weighed, held = stop, done, 0

    def parts_across(self, limit: int, axes: Axes) -> Iterable[Part] | None:
        return None if axes.kept(self.shape, self.name)[0] else self.parts(limit)

    def batches_of(self, name: str, group: int, rows: int) -> Generator[Any, None, None]:
        return (x for (x,) in self.arrays(range(group, group + 1), [self.places[name]], rows))

    def column_extents(self, name: str, group: int) -> tuple[Extent, ...]:
        return self._extents(
            range(group, group + 1), len(self.places)
        )  # Media are most of a batch.

    def _extents(self, numbers: range, columns: int) -> tuple[Extent, ...]:
        """Return none if it is cheaper to read a few columns, which only the file format allows."""
        if self._schema is None and 2 * columns < len(self.places):
            return ()
        return extents_of(self.fs, self.path, *(self._batches[i].span for i in numbers))

    def arrays(self, numbers: range, places: Sequence[int], rows: int) -> Iterator[list[Any]]:
        """Yield the columns at `places` of some record batches, at most `rows` rows at a time."""
        included = sorted(set(places))
        order = {place: i for i, place in enumerate(included)}
        with self._reader(numbers, included) as reader:
            for number in numbers:
                batch = reader.read_next_batch() if self._schema else reader.get_batch(number)
                if len(batch) != self._batches[number].rows:
                    raise damaged("its rows are not as many as its headers say")
                batch.validate(full=True)  # Arrow trusts a file's offsets unless it is asked.
                columns = batch.columns
                for row in range(0, len(batch), rows):
                    yield [columns[order[place]].slice(row, rows) for place in places]

    def _read(self, numbers: range, limit: int) -> Iterator[Slab]:
        extras = self.extras.columns if self.extras else ()
        convert = self.extras.converter(self.path) if self.extras else lambda _: NO_COMPANIONS
        run, size = range(0), 8
        if self.columns:
            run = range(self.place_of(self.wanted[0]), self.place_of(self.wanted[-1]) + 1)
            size = (self.edges[run.stop] - self.edges[run.start]) * self.dtype.itemsize
        places = [self.places[x.name] for x in (*self.columns[run.start : run.stop], *extras)]
        row = self._starts[numbers.start]
        for arrays in self.arrays(numbers, places, max(1, limit // size)):
            companions = convert(arrays[len(run) :])
            if run:
                yield from self.slabs(arrays[: len(run)], row, run.start, companions)
            else:
                yield Slab.of_labels(companions.labels)
            row += len(arrays[0])

    def _sampled(self) -> list[list[Any]]:
        """Return the least and the greatest 64-bit integer of each column at the file's ends."""
        with self._reader(range(0), None) as reader:
            kinds = list(map(_innermost, reader.schema.types))
        found: list[list[Any]] = [[] for _ in kinds]
        places = [i for i, kind in enumerate(kinds) if kind in (pa.int64(), pa.uint64())]
        filled = [number for number, batch in enumerate(self._batches) if batch.rows]
        for number in {*filled[:1], *filled[-1:]} if places else ():
            for arrays in self.arrays(range(number, number + 1), places, self._starts[-1]):
                for place, array in zip(places, arrays, strict=True):
                    while arrow.is_list((array := arrow.plain(array)).type):
                        array = array.flatten()
                    found[place] += filter(None, pc.min_max(array).as_py().values())
        return found

    @contextmanager
    def _reader(self, numbers: range, places: list[int] | None) -> Iterator[Any]:
        """Open a reader for some record batches, which decodes only the columns at `places`."""
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=places)
        batches = self._batches[numbers.start : numbers.stop]
        with (
            reopened(self.fs, self.path, self.stamp) as stream,
            arrow_file(self.fs, self.path, stream) as file,
            explained("a record batch" if batches else "its schema"),
        ):
            if self._schema is None:
                yield pa.ipc.open_file(file, options=options)
                return
            wanted = [self._schema, *(x for b in batches for x in (*b.dictionaries, b.span))]
            messages = _Messages(file, dict.fromkeys(wanted))
            yield pa.ipc.open_stream(pa.PythonFile(messages, "r"), options=options)


class _Messages:
    """Some messages of a stream, as a stream of their own. Arrow reads none across two."""

    closed = False

    def __init__(self, file: Any, spans: Iterable[Range]) -> None:
        self._file, self._spans, self._held = file, iter(spans), pa.py_buffer(b"")

    def read(self, count: int) -> Any:
        if count and not self._held.size and (span := next(self._spans, None)):
            self._file.seek(span[0])
            self._held = self._file.read_buffer(span[1] - span[0])
        data, self._held = self._held[:count], self._held[count:]
        return data

    read_buffer = read

    def close(self) -> None:
        self.closed = True


class _Field(Leaf):
    """A column of an Arrow file. No footer has its bounds, so its two ends stand in for that."""

    def __init__(
        self, table: Ipc, place: int, values: int, sampled: Callable[[], list[list[Any]]]
    ) -> None:
        self._table, self._place, self._values, self._sampled = table, place, values, sampled

    def bounds(self) -> tuple[list[Any], bool]:
        return self._sampled()[self._place], False

    def counts(self) -> tuple[int, int]:
        return self._table.starts[-1], self._values

    def arrays(self, rows: int) -> Iterator[Any]:
        every = range(len(self._table.starts) - 1)
        return (array for (array,) in self._table.arrays(every, [self._place], rows))


def _nodes_of(kind: Any) -> int:
    """Return how many lengths a record batch's header has for a field."""
    if isinstance(kind, pa.BaseExtensionType):
        return _nodes_of(kind.storage_type)
    return 1 + sum(_nodes_of(kind.field(i).type) for i in range(kind.num_fields))


def _innermost(kind: Any) -> Any:
    kind = arrow.stored(kind)
    return _innermost(kind.value_type) if arrow.is_list(kind) else kind
