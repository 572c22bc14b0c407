"""The objects of other libraries as labels. Each library numbers its own text."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ogive.core.adopt import explained
from ogive.core.companions import Codebook, Labels
from ogive.core.errors import ArgumentTypeError, DTypeError
from ogive.inputs.labelled import columns, lazy
from ogive.inputs.labelled.frames import ROWS
from ogive.inputs.labelled.lazy import LazyArray
from ogive.inputs.labelled.unwrap import Unwrapped, unwrap
from ogive.inputs.labels import float_labels, labels_of, plain_label
from ogive.inputs.libraries import library_of
from ogive.sources.tables.date_parts import no_dates, part_of

_CODE_BYTES = 8
_SPARE_CODES = 1 << 12
_DATES = "datetime64", "datetime", "date", "period", "empty"
"""What pandas calls the contents of a column of dates."""


@dataclass(frozen=True)
class LabelColumn:
    """A column that `by` has named."""

    values: Any
    what: str
    """How errors refer to it, such as "the column 'city'"."""
    part: str | None = None
    """Which of `DATE_PARTS` gives the labels, if any."""


def unwrap_labels(by: Any) -> Unwrapped:
    """Like `unwrap`. The array, or each box of a lazy one, is something that `labels_of` takes."""
    column = by if isinstance(by, LabelColumn) else LabelColumn(by, "a column")
    if (opener := _OPENERS.get(library_of(column.values))) is None:
        return unwrap(column.values, "by")
    return explained(opener, column, "")


def _in_parts(rows: int, read: Callable[[slice], Labels]) -> LazyArray:
    return LazyArray((rows,), _CODE_BYTES, (ROWS,), lambda box: read(box[0]))


def _whole_table() -> ArgumentTypeError:
    return ArgumentTypeError("by is a whole table; give one of its columns, or a list of them")


def _xarray(column: LabelColumn) -> Unwrapped:
    data = column.values
    data = data if hasattr(data, "coords") else sys.modules["xarray"].DataArray(data)
    if not isinstance(data.dtype, np.dtype):  # It is one of pandas' types, and has one axis.
        values = data.to_index() if data.name in data.indexes else data.data
        return Unwrapped(_of_pandas(LabelColumn(values, column.what)), data)
    if data.dtype.kind in "fc":
        raise DTypeError(
            f"{float_labels(data.dtype)}. If NaN marks missing labels, give "
            "by=labels.fillna(0).astype(int) and where=labels.notnull()"
        )
    array = unwrap(data).array
    if isinstance(array, np.ndarray) and array.dtype == object:
        codes, codebook = _factorized(array.reshape(-1))
        array = lazy.of_labels(Labels(codes.reshape(array.shape), codebook))
    return Unwrapped(array, data)


def _pandas(column: LabelColumn) -> Unwrapped:
    pd, data = sys.modules["pandas"], column.values
    if isinstance(data, pd.DataFrame):
        raise _whole_table()
    rows = data.index if isinstance(data, pd.Series) else None
    return Unwrapped(_of_pandas(column), rows=rows, is_column=True)


def _of_pandas(column: LabelColumn) -> Any:
    pd, data = sys.modules["pandas"], column.values
    if isinstance(data, pd.MultiIndex):
        raise ArgumentTypeError(f"by is a MultiIndex; give a list of its levels, {[*data.names]}")
    kind, array = data.dtype, getattr(data, "array", data)
    if isinstance(kind, pd.ArrowDtype):
        return _of_arrow(array.__arrow_array__(), column)
    if (part := column.part) is not None:
        return _in_parts(len(array), lambda rows: part_of(_pandas_dates(array[rows], column), part))
    if isinstance(kind, pd.CategoricalDtype):
        return lazy.of_labels(Labels(array.codes, _codebook(kind.categories)))
    if kind.kind in "fc":
        raise DTypeError(
            f"{float_labels(kind)}. If {column.what} has floats only because of NaN, convert it "
            'with astype("Int64")'
        )
    if isinstance(kind, np.dtype) and kind.kind in "iub":
        return np.asarray(data)
    return _in_parts(len(array), lambda rows: _factorized(array[rows]))


def _factorized(array: Any) -> Labels:
    codes, distinct = sys.modules["pandas"].factorize(array)
    return Labels(codes, _codebook(distinct))


def _codebook(distinct: Any) -> Codebook:
    """Return the codebook for pandas' codes, among which -1 is a missing label."""
    if distinct.dtype.kind == "M":
        dates = sys.modules["pandas"].DatetimeIndex(distinct)
        return Codebook(names=list(dates.tz_localize(None).to_numpy()), missing=-1)
    return Codebook(names=[_label(each) for each in distinct.tolist()], missing=-1)


def _label(value: Any) -> Any:
    """Intervals, periods and the dates of other calendars become text."""
    if type(value) is str:
        return value
    if type(value).__module__.startswith("cftime"):
        return value.isoformat()
    pd = sys.modules["pandas"]
    return str(value) if isinstance(value, pd.Interval | pd.Period) else plain_label(value)


def _pandas_dates(array: Any, column: LabelColumn) -> Any:
    """Return a pandas array as NumPy's dates. Times with a zone are read on its clock."""
    pd = sys.modules["pandas"]
    index = pd.Index(np.asarray(array) if isinstance(array, pd.Categorical) else array, copy=False)
    if pd.api.types.infer_dtype(index) not in _DATES and not index.isna().all():
        raise no_dates(column.what, array.dtype, str(column.part))
    dates = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else pd.DatetimeIndex(index)
    return dates.tz_localize(None).to_numpy()


def _polars(column: LabelColumn) -> Unwrapped:
    pl, series = sys.modules["polars"], column.values
    if isinstance(series, pl.DataFrame):
        raise _whole_table()
    kind = series.dtype
    if kind in (pl.Date, pl.Datetime):
        encode = partial(_polars_dates, part=column.part)
    elif column.part is not None and kind != pl.Null:
        raise no_dates(column.what, kind, column.part)
    elif kind.is_integer() or kind == pl.Boolean:
        return unwrap(series, "by")
    elif kind in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        encode = partial(_polars_text)
    elif kind.is_float():
        raise float_labels(kind)
    elif kind != pl.Object and columns.has_pyarrow():
        return _arrow(column)
    else:
        encode = partial(lambda part: labels_of(part.to_numpy()))
    return Unwrapped(_in_parts(len(series), lambda rows: encode(series[rows])), is_column=True)


def _polars_dates(series: Any, part: str | None) -> Labels:
    has_zone = getattr(series.dtype, "time_zone", None) is not None
    dates = (series.dt.replace_time_zone(None) if has_zone else series).to_numpy()
    return labels_of(dates) if part is None else part_of(dates, part)


def _polars_text(series: Any) -> Labels:
    pl = sys.modules["polars"]
    if series.dtype == pl.Categorical:
        # Its codes are shared with other columns, so they may be many more than its labels.
        distinct = series.unique().drop_nulls()
        numbers, codes = (x.to_physical().cast(pl.Int32) for x in (distinct, series))
        if (count := (numbers.max() or 0) + 1) <= 4 * len(distinct) + _SPARE_CODES:
            known = np.full(count, "", object)
            known[numbers.to_numpy()] = distinct.to_list()
            return Labels(codes.fill_null(-1).to_numpy(), Codebook(names=[*known], missing=-1))
    if series.dtype != pl.Enum:
        series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
    names, codes = series.dtype.categories.to_list(), series.to_physical()
    if codes.null_count():
        codes = codes.cast(pl.Int32).fill_null(-1)
        return Labels(codes.to_numpy(), Codebook(names=names, missing=-1))
    return Labels(codes.to_numpy(), Codebook(names=names))


def _arrow(column: LabelColumn) -> Unwrapped:
    if not columns.has_pyarrow():
        return unwrap(column.values)
    from ogive.inputs.labelled import arrow

    if hasattr(chunked := arrow.imported(column.values), "schema"):
        raise _whole_table()
    return Unwrapped(_of_arrow(chunked, column), is_column=True)


def _of_arrow(chunked: Any, column: LabelColumn) -> LazyArray:
    from ogive.sources.tables.labels import labels_in

    return _in_parts(len(chunked), lambda rows: labels_in(chunked[rows], column.what, column.part))


_OPENERS = {"xarray": _xarray, "pandas": _pandas, "polars": _polars, "arrow": _arrow}
