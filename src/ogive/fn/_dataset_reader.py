"""The `readers.dataset` source."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from ogive.core import checks, pool
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, BadFileError, DataError, OgiveError
from ogive.core.locks import fork_safe_lock
from ogive.core.placement import on_this_stream
from ogive.fn._arguments import Data
from ogive.fn._fields import (
    Field,
    Place,
    mirror_of,
    parts_of,
    places_in,
    spelled,
    value_at,
    values_at,
)
from ogive.fn._reader import Order, reader, reader_of
from ogive.fn._records import Records
from ogive.fn._users_code import called
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run

_UNREAD = object()
_MOST_EXAMPLES = 256
"""How many rows may be read to find one that is not broken, or a list that is not empty."""


class _Rows(Records):
    def __init__(self, rows: Any, fields: Sequence[Any] | None, threads: int | None) -> None:
        self._rows, self._length, self._threads = rows, len(rows), threads
        self.in_turn = threads == 1
        self._batched = callable(getattr(type(rows), "__getitems__", None))
        self._reading = fork_safe_lock()
        index, row = next(self._examples(0))
        if fields is None:
            found = dict(places_in(row))
            places = [place for place, length in found.items() if length is None]
            self._lengths = {place: n for place, n in found.items() if n is not None}
            self._mirror = mirror_of(row)
        else:
            places, self._lengths = [_place_of(name, row, index) for name in fields], {}
            self._mirror = tuple if len(places) > 1 else next
        if not places:
            raise ArgumentError(
                f"{spelled(index)} has no field" if fields is None else "fields is empty"
            )
        self._fields = [self._field(place, row, index) for place in places]
        self._is_slow = any(field.is_slow for field in self._fields)
        self.texts = {i for i, field in enumerate(self._fields) if field.is_text}

    def _row(self, index: int) -> Any:
        return called(f"readers.dataset, at index {index}", self._rows.__getitem__, index)

    def _examples(self, start: int) -> Iterator[tuple[int, Any]]:
        """Yield the first rows from `start` on, without those that `on_error` may skip."""
        stop, found = min(self._length, _MOST_EXAMPLES), bool(start)
        for index in range(start, stop):
            try:
                yield index, self._row(index)
                found = True
            except BadFileError:
                if index == stop - 1 and not found:
                    raise

    def _field(self, place: Place, row: Any, index: int) -> Field:
        """Describe a field by its first value that is not an empty list, which has no dtype."""
        if _is_empty_list(value := value_at(row, place, index)):
            later = ((value_at(row, place, i), i) for i, row in self._examples(index + 1))
            value, index = next((x for x in later if not _is_empty_list(x[0])), (value, index))
        return Field(place, value, index)

    def __len__(self) -> int:
        return self._length

    def known(self) -> list[Lazy]:
        return [field.output([], []) for field in self._fields]

    def arranged(self, nodes: tuple[Any, ...]) -> Any:
        return self._mirror(iter(nodes))

    def names(self, indices: Array) -> list[str]:
        return [f"dataset[{index}]" for index in indices.tolist()]

    def identity(self) -> dict[str, Any]:
        return {"rows": self._length}

    def _together(self, indices: list[int]) -> list[Any]:
        """Return rows from one call of `__getitems__`, or `_UNREAD` for each if that fails.

        Reading them singly then finds the row that is at fault.
        """
        with suppress(Exception):
            rows = self._rows.__getitems__(indices)
            if isinstance(rows, list) and len(rows) == len(indices):
                return rows
            self._batched = False  # It collates the rows.
        return [_UNREAD] * len(indices)

    def _check_lengths(self, rows: Sequence[Any], indices: list[int]) -> None:
        """Refuse a row with more fields than the first, which would be lost without a sign."""
        for place, length in self._lengths.items():
            for found, index in zip(values_at(rows, place, indices), indices, strict=True):
                if not isinstance(found, (tuple, list)) or len(found) != length:
                    raise DataError(
                        f"{spelled(index, place)} is not a tuple or list of {length} fields, as in "
                        "the first row; make it an array, or name the other fields in `fields`"
                    )

    def _samples(self, row: Any, index: int) -> list[Array]:
        """Convert the fields of one row, which is when Pillow reads and decodes an image."""
        self._check_lengths([row], [index])
        try:
            return [x.sample(value_at(row, x.place, index), index) for x in self._fields]
        except Exception as error:
            if not isinstance(error, OgiveError):
                error.add_note(f"in readers.dataset, at index {index}")
            raise

    def _read(self, run: Run, indices: list[int]) -> list[Any]:
        """Return the rows, or if any field is slow to convert, the `_samples` of each."""
        if type(self._rows) in (list, tuple, range) and not self._is_slow:
            return [self._rows[index] for index in indices]
        threads, rows = self._threads or run.threads, [_UNREAD] * len(indices)

        def read(i: int) -> Any:
            row = self._row(indices[i]) if rows[i] is _UNREAD else rows[i]
            return self._samples(row, indices[i]) if self._is_slow else row

        with self._reading:  # Two batches may be under way, which would double the threads.
            if self._batched:
                size = -(-len(indices) // threads)
                shares = [indices[i : i + size] for i in range(0, len(indices), size)]
                found = pool.each(on_this_stream(run.gpu, self._together), shares, threads)
                rows = [row for share in found for row in share]
            brief = self._threads is None
            return replace(run, threads=threads).each(on_this_stream(run.gpu, read), brief)

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        if arrays := _arrays_of(self._rows, self._fields):
            return [x.stacked(y[indices]) for x, y in zip(self._fields, arrays, strict=True)]
        rows = self._read(run, numbers := indices.tolist())
        if self._is_slow:
            return [x.listed(y) for x, y in zip(self._fields, zip(*rows, strict=True), strict=True)]
        self._check_lengths(rows, numbers)
        return [x.output(values_at(rows, x.place, numbers), numbers) for x in self._fields]


def _arrays_of(rows: Any, fields: Sequence[Field]) -> list[Array] | None:
    """Return an array for each field, if the dataset is one on the host or a `TensorDataset`."""
    torch = sys.modules.get("torch")
    several = torch and type(rows) is torch.utils.data.TensorDataset
    arrays = [rows.tensors[field.place[0]] for field in fields] if several else [rows]
    with suppress(RuntimeError, TypeError):
        arrays = [x.numpy() if torch and type(x) is torch.Tensor else x for x in arrays]
    plain = (
        type(x) is np.ndarray and x.dtype == y.dtype for x, y in zip(arrays, fields, strict=False)
    )
    return arrays if all(plain) else None


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list) and not value


def _place_of(name: Any, row: Any, index: int) -> Place:
    """Return the place of a field, which is named by a key, a position, or several with dots."""
    place: Place = ()
    whole = isinstance(row, Mapping) and name in row
    for key in [name] if whole or not isinstance(name, str) else name.split("."):
        parts = dict(enumerate(row)) if isinstance(row, list) else parts_of(row) or {}
        if key not in parts and isinstance(key, str) and key.isdecimal():
            key = int(key)
        if key not in parts:
            has = f"the fields {list(parts)}" if parts else "no fields"
            raise ArgumentError(f"there is no field {name!r}; {spelled(index, place)} has {has}")
        place, row = (*place, key), parts[key]
    return place


@reader("readers.dataset")
def dataset(
    dataset: Any,
    fields: str | int | Iterable[str | int] | None = None,
    io_threads: int | None = None,
    **order: Unpack[Order],
) -> Data:
    """Read the rows of anything that has a length and takes an index, each once in an epoch.

    A field is an array, a tensor, a number, a list of numbers, a PIL image, bytes or text. Images
    have the layout "HWC". Bytes and text are uint8 with one axis, and `ogive.torch.Loader` turns
    text back into strings. The first row is read at once, to learn what the fields are.

    Args:
        dataset: A torch or Hugging Face dataset, a list, an array, or the like.
        fields: The keys or positions of the fields to read, with dots between those of nested
            ones, as in `"audio.array"`. By default, all.
        io_threads: How many threads may read rows at once. The default is the pipeline's
            `threads`. Give more if rows come over a network, and 1 if the dataset is not safe for
            threads.
        **order: The order of the epochs, as for `readers.file`.

    Returns:
        The outputs, nested in tuples and dicts as a row is. With `fields`, the only one's output
        or a tuple of them.

    Examples:
        >>> import ogive as og
        >>> @og.pipeline_def(batch_size=2)
        ... def doubled(rows):
        ...     return dataset(rows)["size"] * 2
        >>> rows = [{"size": 1, "name": "a"}, {"size": 2, "name": "b"}, {"size": 3, "name": "c"}]
        >>> [batch.numpy().tolist() for (batch,) in doubled(rows)]
        [[2, 4], [6]]
    """
    streams = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ())
    indexable = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if not indexable or isinstance(dataset, (str, bytes, streams)):
        raise ArgumentTypeError(
            f"dataset must have a length and rows by index, which a {type(dataset).__name__} has "
            "not; read a stream with fn.external_source"
        )
    if not len(dataset):
        raise ArgumentError("the dataset is empty")
    if isinstance(dataset, Mapping) and 0 not in dataset:
        raise ArgumentTypeError(
            f"dataset has keys such as {next(iter(dataset))!r} in place of indices; if they are "
            "splits, give one of them"
        )
    names = None
    if fields is not None:
        single = isinstance(fields, str) or not isinstance(fields, Iterable)
        names = [fields] if single else list(fields)  # type: ignore[arg-type]
        if not all(isinstance(name, str | int) for name in names):
            raise ArgumentTypeError(f"fields must be keys or positions, not {fields!r}")
    if io_threads is not None:
        io_threads = checks.whole("io_threads", io_threads, 1, checks.MOST_THREADS)
    return reader_of(_Rows(dataset, names, io_threads), **order)
