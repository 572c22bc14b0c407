"""The fields of `Stats`. A `Field` knows its dtype, and how it is filled, saved and shown."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.core.errors import DataError

_NON_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_JSON_TYPES: dict[str, set[type]] = {"f": {int, float}, "i": {int}, "u": {int}, "b": {bool}}


class ResultType(NamedTuple):
    """The dtype of each kind of field, and the number of quantiles."""

    element: DType
    """The dtype of a result that is one of the data's values, such as the minimum."""
    quantile: DType
    levels: int
    total: DType = dtypes.INT64
    real: DType = dtypes.FLOAT64
    edges: Array | None = None
    """Those of the histogram, if the caller gave them."""
    weighted: bool = False
    grouped: bool = False


@cache
def result_type(dtype: DType, absolute: bool, unit: bool, picks: bool, levels: int) -> ResultType:
    """`picks` tells whether the quantile method picks an element, rather than interpolating."""
    element = dtypes.magnitude(dtype) if absolute else dtype
    if unit and dtype.kind != "f":
        element = dtypes.FLOAT64
    interpolated = dtypes.FLOAT32 if dtype.kind == "f" and dtype.itemsize < 8 else dtypes.FLOAT64
    return ResultType(element, element if picks else interpolated, levels)


@dataclass(frozen=True)
class Field:
    """One number for each slice, or for a "quantile" field one for each level and slice.

    A field of any other shape overrides the methods, as the histogram's does.
    """

    name: str
    kind: Literal["total", "element", "real", "quantile"] = "real"
    doc: str = ""
    """Its line in the API reference, unless `Stats` lists the field itself."""

    def allocate(self, slices: int, types: ResultType) -> Any:
        """Return the buffer for all slices, which its last axis follows."""
        shape = (types.levels, slices) if self.kind == "quantile" else slices
        return np.empty(shape, getattr(types, self.kind).numpy)

    def store(self, buffer: Any, slices: slice | Array, values: Any, void: Array | None) -> None:
        """Fill some slices of the buffer. `void` marks those whose results are NaN."""
        if void is not None and buffer.dtype.kind == "f":
            values = np.where(void, np.nan, values)
        buffer[..., slices] = values

    def assemble(self, buffer: Any, shaped: Callable[[Array], Any], counts: Array | None) -> Any:
        """Return the value for `Stats`. `counts` is given if some slice has no valid values."""
        if counts is not None and self.kind != "total" and buffer.dtype.kind != "f":
            buffer = np.where(counts, buffer, np.nan)  # Integers have no NaN, so become floats.
        return shaped(buffer)

    def at(self, value: Any, index: tuple[Any, ...]) -> Any:
        """Return the part of a value that belongs to one slice."""
        return value[:, *index] if self.kind == "quantile" else value[index]

    def of_group(self, value: Any, number: int) -> Any:
        """Return the part of a value that belongs to one group."""
        return self.at(value, (number,))

    def encode(self, value: Any) -> Any:
        """Return a value as strict JSON holds it."""
        return to_lists(value)

    def decode(self, content: Any, counts: Array, types: ResultType) -> Any:
        """Return the value that `encode` was given, for slices with these counts."""
        dtype, leading = (
            getattr(types, self.kind).numpy,
            (types.levels,) * (self.kind == "quantile"),
        )
        if self.kind != "total" and dtype.kind != "f" and not counts.all():
            dtype = dtypes.FLOAT64.numpy
        return from_lists(self.name, content, dtype, (*leading, *counts.shape))[()]


def to_lists(values: Any) -> Any:
    """Return an array as nested lists, with text for the numbers that JSON lacks."""
    array = np.asarray(values)
    if (finite := np.isfinite(array)).all():
        return array.tolist()
    cells = array.astype(object)
    cells[~finite] = [str(x) for x in array[~finite].tolist()]
    return cells.tolist()


def from_lists(name: str, value: Any, dtype: np.dtype[Any], shape: Any = None) -> Array:
    """Return nested lists as a read-only array, which must have `shape` if that is given."""
    allowed = _JSON_TYPES[dtype.kind]
    try:
        cells = np.array(value, object)
        numbers = [_NON_FINITE[x] if type(x) is str else x for x in cells.ravel().tolist()]
        shape = cells.shape if shape is None else shape
        if not allowed.issuperset(map(type, numbers)) or (numbers and cells.shape != shape):
            raise ValueError
        with np.errstate(over="raise"):
            array: Array = np.array(numbers, dtype).reshape(shape)
    except (ArithmeticError, KeyError, TypeError, ValueError):
        raise damaged(name, value) from None
    array.flags.writeable = False
    return array


def damaged(name: str, value: object) -> DataError:
    return DataError(f'it is damaged ("{name}" cannot be {reprlib.repr(value)})')
