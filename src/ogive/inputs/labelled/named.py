"""Finding the columns and coordinates that `where`, `weights` and `by` name."""

import sys
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ogive.core.adopt import explained
from ogive.core.errors import ArgumentError, DTypeError
from ogive.core.messages import argument
from ogive.inputs.given import refuse_expressions
from ogive.inputs.labelled import columns
from ogive.inputs.labelled.label_columns import LabelColumn
from ogive.inputs.libraries import library_of
from ogive.sources.faults import some
from ogive.sources.tables.date_parts import DATE_PARTS, column_and_part, no_dates


class Named(NamedTuple):
    """The data and its companions, with objects in the place of names."""

    data: Any
    """The columns and variables that were named are no longer among its values."""
    where: Any
    weights: Any
    by: tuple[Any, ...]
    """An object for each column of labels."""
    group_names: tuple[str, ...]
    """What those columns are called, or () unless each has a name."""
    nonzero: bool = False
    """Whether `where` was a name. It may then hold numbers, which are true unless 0 or NaN."""


def is_name(given: Any, data: Any) -> bool:
    """Tell whether a companion of `data` is a name, or a list of them."""
    if not isinstance(given, list | tuple):
        return _is_one_name(given, data)
    if not given or not all(_is_one_name(each, data) for each in given):
        return False
    # Integers that repeat are labels themselves.
    return isinstance(given[0], str) or len(set(given)) == len(given)


def _is_one_name(given: Any, data: Any) -> bool:
    """The columns of a pandas frame may be named by integers."""
    if isinstance(given, Integral) and not isinstance(given, bool):
        return library_of(data) == "pandas" and given in getattr(data, "columns", ())
    return isinstance(given, str)


def named(data: Any, where: Any, weights: Any, by: Any, name: str = "the data") -> Named:
    """Look up any names in the data, which errors call `name`."""
    if where is weights is by is None:
        return Named(data, None, None, (), ())
    refuse_expressions(where=where, weights=weights, by=by)
    nonzero = _is_one_name(where, data)
    if weights is by is None and not nonzero:
        return Named(data, where, None, (), ())
    if isinstance(weights, list | tuple) and is_name(weights, None):
        raise ArgumentError(argument("weights") + f" takes one name, not the list {weights!r:.60}")
    finder = _finder_for(data)
    finder.owner = name
    given = () if by is None else tuple(by) if finder.lists_columns(by) else (by,)
    if nonzero:
        where = finder.numbers("where", where)
    if _is_one_name(weights, data):
        weights = finder.numbers("weights", weights)
    if len(given) > 1 and isinstance(finder, _Table | _Pandas) and hasattr(finder.data, "columns"):
        given = tuple(map(_along_rows, given))
    found = [finder.labels(x) if _is_one_name(x, data) else (x, _own_name(x)) for x in given]
    names = [own for _, own in found]
    if len(set(names)) < len(names):  # For example, by=["start.month", "end.month"].
        names = [x if isinstance(x, str) else "" for x in given]
    labels = tuple(column for column, _ in found)
    group_names = tuple(names) if all(names) else ()
    return Named(finder.rest(), where, weights, labels, group_names, nonzero)


def _along_rows(labels: Any) -> Any:
    """A NumPy array among several columns of a frame goes with the rows, as the others do."""
    return labels[:, None] if isinstance(labels, np.ndarray) and labels.ndim == 1 else labels


def _own_name(column: Any) -> str:
    name = getattr(column, "name", None)
    has_name = library_of(column) in ("pandas", "polars", "xarray") and isinstance(name, str)
    return str(name) if has_name else ""


class _Finder:
    """Looks up names in one object, and remembers which of its columns they took.

    This class is for data that has no names.
    """

    noun = "column or coordinate"
    owner = "the data"

    def __init__(self, data: Any, names: Sequence[Any] = ()) -> None:
        self.data, self.names = data, names
        self.taken: list[str] = []

    def get(self, name: str) -> Any:
        return self.data[name]

    def rest(self) -> Any:
        return self.data

    def lists_columns(self, by: Any) -> bool:
        """Tell whether `by` is a list of columns or their names, and not a list of labels."""
        if not (isinstance(by, list | tuple) and by and library_of(self.data)):
            return False
        if any(map(library_of, by[:2])) or (isinstance(by[0], Integral) and is_name(by, self.data)):
            return True
        is_series = getattr(self.data, "ndim", 2) == 1 and library_of(self.data) == "pandas"
        if is_series:
            return isinstance(by[0], str) and column_and_part(by[0], self.names)[0] in self.names
        first = next((each for each in by if not isinstance(each, np.ndarray)), None)
        return bool(self.names) and isinstance(first, str)

    def numbers(self, keyword: str, name: str) -> Any:
        if name not in self.names:
            raise self.unknown(keyword, name)
        if self.names.count(name) > 1:
            raise ArgumentError(
                argument(keyword, name) + f" names several columns of {self.owner}; rename some"
            )
        self.taken.append(name)
        return self.get(name)

    def labels(self, name: str) -> tuple[Any, str]:
        """Return the labels that a name stands for, and what results call them."""
        column, part = column_and_part(name, self.names)
        values = self.numbers("by", column)
        return LabelColumn(values, f"the column {column!r}", part), part or str(name)

    def unknown(self, keyword: str, name: str) -> ArgumentError:
        remedy = "it has none, so give an array"
        if keyword == "by" and name.rpartition(".")[0] in self.names:
            remedy = f"the parts of a date include {', '.join(DATE_PARTS)}"
        elif self.names:
            remedy = f"it has {some([*map(repr, self.names)], 12)}"
        return ArgumentError(
            argument(keyword, name) + f" names no {self.noun} of {self.owner}; {remedy}"
        )


class _Table(_Finder):
    """A frame of Polars or Arrow."""

    noun = "column"

    def rest(self) -> Any:
        unwanted = list(dict.fromkeys(self.taken))
        _check_some_remain(unwanted, self.names)
        return self.data.drop(unwanted) if unwanted else self.data


class _Pandas(_Finder):
    """A frame or a Series. As in its `query`, an index without a name is called "index"."""

    noun = "column or index level"

    def __init__(self, data: Any) -> None:
        self.columns = list(getattr(data, "columns", ()))
        self.levels = ["index"] if data.index.names == [None] else list(data.index.names)
        levels = [name for name in self.levels if name is not None and name not in self.columns]
        super().__init__(data, self.columns + levels)

    def get(self, name: str) -> Any:
        if name in self.columns:
            return self.data[name]
        return self.data.index.get_level_values(self.levels.index(name))

    def rest(self) -> Any:
        unwanted = [name for name in dict.fromkeys(self.taken) if name in self.columns]
        _check_some_remain(unwanted, self.columns)
        return self.data.drop(columns=unwanted) if unwanted else self.data


class _Xarray(_Finder):
    """A `DataArray` or a `Dataset`. Its dates have all the parts that xarray knows."""

    def __init__(self, data: Any) -> None:
        self.variables = list(getattr(data, "data_vars", ()))
        self.noun = "variable or coordinate" if self.variables else "coordinate"
        super().__init__(data, list(dict.fromkeys([*self.variables, *data.coords, *data.dims])))

    def labels(self, name: str) -> tuple[Any, str]:
        source, _, part = name.partition(".")
        if name in self.names or source not in self.names:
            return self.numbers("by", name), name
        dates = self.numbers("by", source)
        if dates.dtype.kind not in "MmO":
            raise no_dates(repr(source), dates.dtype, part)
        try:
            return _part_of_dates(dates, part), part
        except (AttributeError, TypeError):
            raise self.unknown("by", name) from None

    def rest(self) -> Any:
        """Variables that were named become coordinates."""
        unwanted = [name for name in self.taken if name in self.variables]
        return self.data.set_coords(unwanted) if unwanted else self.data


def _part_of_dates(dates: Any, part: str) -> Any:
    """Return what xarray's `dt` gives, on the clock of any time zone, and with None for NaT."""
    labelled = partial(sys.modules["xarray"].DataArray, coords=dates.coords, dims=dates.dims)
    if getattr(dates.dtype, "tz", None) is not None:
        dates = labelled(dates.variable.to_index().tz_localize(None).to_numpy())
    if dates.dtype.kind == "O" or dates.chunks is not None or not dates.isnull().any():
        return getattr(dates.dt, part).rename(None)
    known = getattr(dates.fillna(np.zeros((), dates.dtype)).dt, part).values.astype(object)
    return labelled(np.where(dates.isnull().values, None, known))


def _check_some_remain(unwanted: Sequence[Any], names: Sequence[Any]) -> None:
    if unwanted and len(unwanted) == len(names):
        raise DTypeError(
            "the table has no column to measure, since those that where, weights and by name are "
            "left out; pass the column itself in place of its name to measure it too"
        )


def _finder_for(data: Any) -> _Finder:
    library = library_of(data)
    if library in ("xarray", "dataset") and hasattr(data, "coords"):
        return _Xarray(data)
    if library == "pandas" and hasattr(data, "iloc"):
        return _Pandas(data)
    if library == "polars" and isinstance(data, sys.modules["polars"].DataFrame):
        return _Table(data, data.columns)
    if library == "arrow" and columns.has_pyarrow():
        from ogive.inputs.labelled import arrow

        data = explained(arrow.imported, data, "")
        return _Table(data, data.column_names) if hasattr(data, "schema") else _Finder(data)
    return _Finder(data)
