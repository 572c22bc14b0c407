"""The fields of a dataset's rows: finding them, and turning their values into batches."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.batch import Batch, ValueInfo
from ogive.core.dtypes import Array
from ogive.core.errors import DataError, DTypeError
from ogive.core.samples import as_sample, on_host
from ogive.graph.lazy import Lazy
from ogive.sources.faults import reading
from ogive.sources.locations import located

Place: TypeAlias = tuple[Any, ...]
"""The keys and positions that lead from a row to one of its values."""
_SMALL = 1 << 14
"""Samples of up to this many bytes are packed, which costs less than describing each of them."""
_WIDER = {bool: "biuf", int: "iuf", float: "f"}
"""The kinds of dtype that can hold each of Python's numbers."""


def _is_file(value: Any) -> bool:
    """Whether it is an image or a sound that a Hugging Face dataset has not decoded."""
    return isinstance(value, Mapping) and value.keys() == {"bytes", "path"}


def _is_image(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _is_numbers(value: Any) -> bool:
    """Whether it is a number, or a list that holds nothing else at any depth."""
    if isinstance(value, list):
        return all(_is_numbers(list(x) if isinstance(x, tuple) else x) for x in value)
    return isinstance(value, Number | np.bool_)


def parts_of(value: Any) -> Mapping[Any, Any] | None:
    """Return the entries of a dict, tuple or list of fields, or None if it is one field."""
    if isinstance(value, Mapping):
        return None if _is_file(value) else value
    if isinstance(value, tuple | list) and not _is_numbers(value):
        return dict(enumerate(value))
    return None


def places_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, int | None]]:
    """Yield the place of each field with None, and that of each tuple or list with its length."""
    if (parts := parts_of(value)) is None:
        yield place, None
        return
    if not isinstance(value, Mapping):
        yield place, len(parts)
    for key, part in parts.items():
        yield from places_in(part, (*place, key))


def mirror_of(value: Any) -> Callable[[Iterator[Any]], Any]:
    """Return a function that nests one item for each field in the way that `value` does."""
    if (parts := parts_of(value)) is None:
        return next
    inner = {key: mirror_of(part) for key, part in parts.items()}
    if isinstance(value, Mapping):
        return lambda items: {key: mirror(items) for key, mirror in inner.items()}
    return lambda items: tuple(mirror(items) for mirror in inner.values())


def spelled(index: int, place: Place = ()) -> str:
    return "dataset" + "".join(f"[{key!r}]" for key in (index, *place))


def value_at(row: Any, place: Place, index: int) -> Any:
    try:
        for key in place:
            row = row[key]
    except (LookupError, TypeError):
        raise DataError(
            f"there is no {spelled(index, place)}; all rows must have the same fields"
        ) from None
    return row


def values_at(rows: Sequence[Any], place: Place, indices: Sequence[int]) -> Sequence[Any]:
    """Return `value_at` for each row."""
    with suppress(LookupError, TypeError):
        values = rows
        for key in place:
            values = [value[key] for value in values]
        return values
    return [value_at(row, place, index) for row, index in zip(rows, indices, strict=True)]


class Field:
    """One output. All rows must agree with an `example` in dtype and in the number of axes."""

    def __init__(self, place: Place, example: Any, index: int) -> None:
        self.place, self._first, self._type = place, index, type(example)
        self.is_text, self._is_image = isinstance(example, str), _is_image(example)
        self.is_slow = self._is_image or _is_file(example)
        """Whether converting a value may read or decode a file, which threads should share."""
        sample = self._array(example, index)
        self.dtype, self.ndim = sample.dtype, sample.ndim

    def _array(self, value: Any, index: int) -> Array:
        if _is_file(value):
            value = _contents(value["path"]) if value["bytes"] is None else value["bytes"]
        if isinstance(value, str):
            value = value.encode(errors="replace")
        if isinstance(value, bytes | bytearray):
            return np.frombuffer(value, np.uint8)
        if _is_image(value):
            pixels = np.asarray(value)
            # Pillow stores True as 255, which kernels must not see.
            value = np.atleast_3d(pixels.view(np.uint8) != 0 if value.mode == "1" else pixels)
        try:
            sample: Array = as_sample(on_host(value), "it")
        except (TypeError, ValueError) as error:
            raise DTypeError(
                f"{spelled(index, self.place)} is a {type(value).__name__} that makes no array of "
                "numbers; convert it in the dataset, or name the other fields in `fields`"
            ) from error
        return sample

    def sample(self, value: Any, index: int) -> Array:
        """Return one row's value as an array."""
        sample = self._array(value, index)
        if sample.dtype != self.dtype or sample.ndim != self.ndim:
            sample = self._conformed(sample, value, index)
        if isinstance(value, str) != self.is_text:
            expected = "text" if self.is_text else "not text"
            raise self._unlike(index, f"a {type(value).__name__}", expected)
        return sample

    def _conformed(self, sample: Array, value: Any, index: int) -> Array:
        """Convert Python's numbers, which have no dtype of their own, and refuse all else."""
        if isinstance(value, list) and not sample.size and self.ndim:
            return np.empty((0,) * self.ndim, self.dtype)
        if sample.ndim != self.ndim:
            raise self._unlike(index, f"of {sample.ndim} axes", f"of {self.ndim}")
        if sample.dtype != self.dtype:
            untyped = type(value) in (*_WIDER, list, tuple) and not self._is_image
            fits = untyped and self.dtype.kind in _WIDER[type(sample.dtype.type().item())]
            if not fits or (self.dtype.kind != "f" and (sample.astype(self.dtype) != sample).any()):
                raise self._unlike(index, str(sample.dtype), str(self.dtype))
        return sample.astype(self.dtype, copy=False)

    def _unlike(self, index: int, found: str, expected: str) -> DataError:
        return DataError(
            f"{spelled(index, self.place)} is {found}, but {spelled(self._first, self.place)} is "
            f"{expected}; convert it in the dataset"
        )

    def output(self, values: Sequence[Any], indices: Sequence[int]) -> Lazy:
        """Return the values of the rows `indices` as a batch."""
        if not values:
            return self.stacked(np.empty((0,) * (1 + self.ndim), self.dtype))
        if (usual := self._at_once(values)) is not None:
            return usual
        return self.listed(list(map(self.sample, values, indices)))

    def _at_once(self, values: Sequence[Any]) -> Lazy | None:
        """Convert values of the example's type in a few calls. Return None if any is unusual."""
        if set(map(type, values)) != {kind := self._type}:
            return None
        if kind in (str, bytes):
            parts = [x.encode(errors="replace") for x in values] if kind is str else values
            joined = np.frombuffer(bytearray().join(parts), np.uint8)
            shapes = np.array(list(map(len, parts)))[:, None]
            return Lazy.of(Batch._packed(joined, dtypes.UINT8, shapes), own=True)
        with suppress(OverflowError, RuntimeError, TypeError, ValueError):
            if kind in _WIDER or issubclass(kind, np.number | np.bool_):
                return self.stacked(np.array(values, self.dtype))
            if kind is list:
                values = list(map(np.array, values))
            elif kind is getattr(sys.modules.get("torch"), "Tensor", None):
                values = [x.numpy() for x in values]
            elif kind is not np.ndarray:
                return None
            if {(x.dtype, x.ndim) for x in values} == {(self.dtype, self.ndim)}:
                return self.listed(values)
        return None

    def listed(self, samples: Sequence[Array]) -> Lazy:
        """Return a batch of samples that have the right dtype and number of axes."""
        if samples[0].nbytes > _SMALL:
            return self._labelled(Batch(samples), own=False)
        if len(set(shapes := [x.shape for x in samples])) == 1:
            return self.stacked(np.array(samples))
        values = np.concatenate(samples, axis=None)
        return self._labelled(Batch._packed(values, dtypes.of(self.dtype), np.array(shapes)), True)

    def stacked(self, whole: Array) -> Lazy:
        """Return a batch of a new array whose first axis indexes the samples."""
        return self._labelled(Batch._dense(np.ascontiguousarray(whole), ""), own=True)

    def _labelled(self, batch: Batch, own: bool) -> Lazy:
        if self._is_image:
            batch = batch._labelled("HWC")
            batch._meaning = ValueInfo(scale=255 if self.dtype == np.uint8 else None)
        return Lazy.of(batch, own=own)


def _contents(path: str) -> bytes:
    fs, (path,) = located([path], None)
    with reading(path), fs.open(path) as stream:
        return stream.read()
