"""The columns of pandas and Polars. Those of plain numbers are read without pyarrow."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from ogive.core.dtypes import Array

_DATES = "dates or times"
_CONTENTS = {"c": "complex numbers", "m": _DATES, "M": _DATES, "S": "bytes"}
"""What a column holds, by the letter of its NumPy dtype."""
_NEEDS_PYARROW = "values that only pyarrow can read"


def _nothing(rows: slice) -> tuple[Array, Array | None]:
    count = rows.stop - rows.start
    return np.zeros(count, bool), np.ones(count, bool)


@dataclass(frozen=True, slots=True)
class Column:
    dtype: np.dtype[Any] | None = None
    """None if it holds only nulls, or no numbers."""
    read: Callable[[slice], tuple[Array, Array | None]] = _nothing
    """Returns the values in some rows, and which are null if any may be. Those are arbitrary."""
    shape: tuple[int, ...] = ()
    """The shape of each row's list, or () for a scalar column."""
    non_numeric: str = ""
    """If it is not numeric, what it holds, such as "text"."""
    is_view: bool = False
    """Whether reading it copies nothing."""


def has_pyarrow() -> bool:
    return sys.modules["pyarrow"] is not None if "pyarrow" in sys.modules else _is_installed()


def _is_installed() -> bool:
    return find_spec("pyarrow") is not None


def of_numpy(values: Array) -> Column:
    return Column(values.dtype, lambda rows: (values[rows], None), is_view=True)


def of_pandas(data: Any) -> Column:
    """Describe a Series, an Index or an extension array."""
    pd, kind = sys.modules["pandas"], data.dtype
    if isinstance(kind, np.dtype) and kind.kind in "biuf":
        return of_numpy(np.asarray(data))
    array = getattr(data, "array", data)
    if isinstance(kind, pd.CategoricalDtype):
        return _decoded(array.codes, of_pandas(kind.categories), len(kind.categories))
    if isinstance(kind, pd.StringDtype):
        return Column(non_numeric="text")
    if isinstance(kind, pd.ArrowDtype):
        return _through_arrow(array)
    if kind.kind in "biuf":
        return _of_extension(array)
    if kind.kind in _CONTENTS or isinstance(kind, pd.PeriodDtype):
        return Column(non_numeric=_CONTENTS.get(kind.kind, _DATES))
    objects = np.asarray(array)
    if pd.api.types.infer_dtype(objects) == "string":
        return Column(non_numeric="text")
    return _through_arrow(objects)


def _of_extension(array: Any) -> Column:
    """Describe a pandas array of numbers, such as one of `Int64`, which has a mask."""
    dtype = getattr(array.dtype, "numpy_dtype", None)
    if dtype is None or isinstance(array, sys.modules["pandas"].arrays.NumpyExtensionArray):
        # Such an array, as a sparse one, marks what is missing with NaN, and has no nulls.
        return Column(np.asarray(array[:0]).dtype, lambda rows: (np.asarray(array[rows]), None))

    def read(rows: slice) -> tuple[Array, Array | None]:
        part = array[rows]
        nulls = np.asarray(part.isna())
        return part.to_numpy(dtype, na_value=dtype.type(0)), nulls if nulls.any() else None

    return Column(dtype, read)


def _decoded(codes: Array, categories: Column, count: int) -> Column:
    """Describe a categorical column, whose code -1 is a null."""
    if not count or categories.dtype is None:
        return Column(non_numeric=categories.non_numeric if count else "")
    values = categories.read(slice(0, count))[0]
    return Column(categories.dtype, lambda rows: (values[codes[rows]], codes[rows] < 0))


def of_polars(series: Any) -> Column:
    pl, kind = sys.modules["polars"], series.dtype
    if kind.is_temporal():
        return Column(non_numeric=_DATES)
    if kind in (pl.String, pl.Categorical, pl.Enum):
        return Column(non_numeric="text")
    if kind == pl.Null:
        return Column()
    if kind == pl.Object:
        return Column(non_numeric="objects")
    if "Int128" in str(kind):
        return Column(non_numeric="integers of 128 bits")
    if not (kind.is_integer() or kind.is_float() or kind == pl.Boolean):
        if isinstance(kind, pl.Array) and not has_pyarrow():
            return _of_polars_lists(series)
        return _through_arrow(series)

    def read(rows: slice) -> tuple[Array, Array | None]:
        part = series.slice(rows.start, rows.stop - rows.start)
        if not part.null_count():
            return part.to_numpy(), None
        return part.fill_null(strategy="zero").to_numpy(), part.is_null().to_numpy()

    is_view = series.n_chunks() == 1 and not series.null_count() and kind != pl.Boolean
    return Column(series.head(0).to_numpy().dtype, read, is_view=is_view)


def _of_polars_lists(series: Any) -> Column:
    """Describe lists of one length as the column of their elements."""
    shape, flat = series.dtype.shape, series.reshape((-1,))
    width, inner = int(np.prod(shape)), of_polars(flat)
    if inner.non_numeric or len(flat) != width * len(series):
        return Column(non_numeric=inner.non_numeric or _NEEDS_PYARROW)
    return Column(
        inner.dtype, lambda rows: inner.read(slice(rows.start * width, rows.stop * width)), shape
    )


def _through_arrow(data: Any) -> Column:
    """Describe a column of lists, decimals or Python's numbers, as Arrow understands it."""
    if not has_pyarrow():
        return Column(non_numeric=_NEEDS_PYARROW)
    from ogive.inputs.labelled import arrow

    return arrow.converted(data)
