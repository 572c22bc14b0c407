"""The fields of a dataset's rows: finding them, and turning their values into batches."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.batch import Batch, ValueInfo, as_sample, on_host
from ogive.core.dtypes import Array
from ogive.core.errors import DataError, DTypeError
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


class Field:
    """One output. All rows must agree with an `example` in dtype and in the number of axes."""

    def __init__(self, place: Place, example: Any, index: int) -> None:
        self.place, self._first = place, index
        self.is_text, self._is_image = isinstance(example, str), _is_image(example)
        sample = self._array(example, index)
        self.dtype, self.ndim = sample.dtype, sample.ndim
        self._plain = type(example) if type(example) in (*_WIDER, bytes) else None
        """A type whose values need no check, and are converted for a whole batch at once."""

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

    def sample(self, row: Any, index: int) -> Any:
        """Return this field of a row, as an array or as a value of its plain type."""
        value = value_at(row, self.place, index)
        kind = type(value)
        if kind is self._plain and (kind is not int or -(1 << 63) <= value < 1 << 63):
            return value
        if kind is str and self.is_text:
            return value.encode(errors="replace")
        sample = value if kind is np.ndarray else self._array(value, index)
        if sample.dtype != self.dtype or sample.ndim != self.ndim:
            sample = self._conformed(self._array(sample, index), value, index)
        if isinstance(value, str) != self.is_text:
            raise self._unlike(index, f"a {kind.__name__}", "text" if self.is_text else "not text")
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

    def output(self, samples: Sequence[Any]) -> Lazy:
        """Return a batch of the results of `sample`."""
        layout, own = "HWC" if self._is_image else "", True
        if not samples or not self.ndim:
            whole = np.array(samples, self.dtype).reshape(len(samples), *[0] * self.ndim)
            batch = Batch(whole, layout)
        elif self.is_text or self._plain is bytes:
            parts = [x if type(x) is bytes else x.tobytes() for x in samples]
            shapes = np.array(list(map(len, parts)))[:, None]
            batch = Batch._packed(
                np.frombuffer(bytearray().join(parts), "u1"), dtypes.UINT8, shapes
            )
        elif samples[0].nbytes <= _SMALL:
            values, shapes = (
                np.concatenate(samples, axis=None),
                np.array([x.shape for x in samples]),
            )
            batch = Batch._packed(values, dtypes.of(self.dtype), shapes, layout)
        else:
            batch, own = Batch(samples, layout), False
        if self._is_image and self.dtype == np.uint8:
            batch._meaning = ValueInfo(scale=255)
        return Lazy.of(batch, own=own)


def _contents(path: str) -> bytes:
    fs, (path,) = located([path], None)
    with reading(path), fs.open(path) as stream:
        return stream.read()
