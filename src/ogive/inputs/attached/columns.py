"""The columns of tables that `where`, `weights` and `by` name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.companions import Companions, Labels
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DataError, DTypeError
from ogive.core.messages import argument
from ogive.inputs.attached.partner import check_weights
from ogive.inputs.given import nonzero
from ogive.inputs.labels import combined
from ogive.sources.faults import some
from ogive.sources.tables import arrow, choice
from ogive.sources.tables.date_parts import DATE_PARTS, column_and_part
from ogive.sources.tables.labels import as_dates, labels_in
from ogive.sources.tables.table import Column, Table

_NESTED = "lists", "records"


@dataclass(frozen=True)
class _Named:
    """The `Extras` of a table."""

    columns: Sequence[Column]
    where: str | None
    weights: str | None
    by: Sequence[tuple[str, str | None]]
    """Each column of labels, and which part of its dates is wanted, if any."""
    dates: frozenset[str]
    """The columns of a CSV whose text is dates."""

    def converter(self, path: str) -> Callable[[Sequence[Any]], Companions]:
        return partial(self._converted, path, {})

    def _converted(self, path: str, known: dict[str, Any], arrays: Sequence[Any]) -> Companions:
        found = {x.name: array for x, array in zip(self.columns, arrays, strict=True)}
        where = weights = labels = None
        if self.where is not None:
            where = nonzero(_numbers(found[self.where], self.where))
        if self.weights is not None:
            weights = _numbers(found[self.weights], self.weights)
            check_weights(weights, _called(self.weights, path))
        if each := [self._labels(found[x], x, part, path, known) for x, part in self.by]:
            codes, codebook = each[0] if len(each) == 1 else combined(each)
            labels = Labels(codes[:, None], codebook)
        return Companions(where, weights, labels)

    def _labels(
        self, array: Any, name: str, part: str | None, path: str, known: dict[str, Any]
    ) -> Labels:
        what = _called(name, path)
        if name in self.dates or (part and arrow.is_text(arrow.stored(array.type))):
            if (dates := as_dates(array)) is None:
                raise DataError(
                    argument("by") + f" needs dates in {what}, but not all of it is written like "
                    "2024-01-31 or 2024-01-31 23:59:00; convert it to that form"
                )
            array = dates
        return labels_in(array, what, part, known)

    def of_labels(self) -> "_Named":
        names = {name for name, _ in self.by}
        return _Named([x for x in self.columns if x.name in names], None, None, self.by, self.dates)


def attach(
    tables: Sequence[Table], named: Mapping[str, Sequence[str]]
) -> tuple[tuple[Table, ...], tuple[str, ...]]:
    """Return tables that read the named columns and do not measure them, and the labels' names."""
    by = [column_and_part(name, tables[0].places) for name in named.get("by", ())]
    wanted = {**named, "by": [name for name, _ in by]}
    columns = {name: _described(tables, name, key) for key in wanted for name in wanted[key]}
    for keyword in named.keys() - {"by"}:
        _check_has_numbers(tables, name := named[keyword][0], keyword)
        if columns[name].dtype is None:  # It is blank as far as has been seen.
            columns[name] = Column(name, dtypes.FLOAT64)
    dates = frozenset(name for name, _ in by if _holds_dates_as_text(tables, name))
    where, weights = (named[key][0] if key in named else None for key in ("where", "weights"))
    extras = _Named(list(columns.values()), where, weights, by, dates)
    if any(column.name in columns for column in tables[0].columns):
        tables = choice.pooled(choice.without(tables, columns))
    return tuple(x.with_extras(extras) for x in tables), tuple(part or name for name, part in by)


def _described(tables: Sequence[Table], name: str, keyword: str) -> Column:
    """Describe a column for all the tables. If it is text in one CSV, it is read so in all."""
    for table in tables:
        if name not in table.places:
            dated = keyword == "by" and name.rpartition(".")[0] in table.places
            remedy = f"the parts of a date are {', '.join(DATE_PARTS)}"
            raise ArgumentError(
                argument(keyword, name)
                + f" is not a column of {table.path}; "
                + (remedy if dated else f"it has {some(list(table.places), 8)}")
            )
        if (column := table.described(name)).shape or column.non_numeric.startswith(_NESTED):
            raise DTypeError(
                argument(keyword, name) + f" needs one value in each row of {table.path}, but "
                f"that column holds {column.non_numeric or 'lists'}; name another"
            )
    every = [table.described(name) for table in tables]
    return max(every, key=lambda x: (bool(x.non_numeric), x.wide, x.dtype is not None))


def _check_has_numbers(tables: Sequence[Table], name: str, keyword: str) -> None:
    for table in tables:
        column = table.described(name)
        if column.non_numeric or column.ambiguity:
            fault = f"holds {column.non_numeric}; name one of numbers or booleans"
            raise DTypeError(
                argument(keyword, name)
                + f" is a column of {table.path} that "
                + ("is unclear: " + column.ambiguity if column.ambiguity else fault)
            )


def _holds_dates_as_text(tables: Sequence[Table], name: str) -> bool:
    table = next((x for x in tables if x.described(name).non_numeric), None)
    text = table and table.sampled_text(name)
    return text is not None and as_dates(text) is not None


def _numbers(array: Any, name: str) -> Array:
    """Return a column of shape (rows, 1), with 0 for null."""
    values, nulls = arrow.numbers(array, Column(name))
    return values if nulls is None else np.where(nulls, values.dtype.type(0), values)


def _called(name: str, path: str) -> str:
    return f"the column {name!r} of {path}"
