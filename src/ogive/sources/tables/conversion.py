"""Converting a block of CSV rows to the numbers of a table's channels."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.messages import argument
from ogive.sources.faults import FormatError
from ogive.sources.tables import direct, numerals
from ogive.sources.tables.arrow import values_of
from ogive.sources.tables.cells import Cells
from ogive.sources.tables.dialect import Dialect, Remark
from ogive.sources.tables.exact import EXACT
from ogive.sources.tables.inference import Notation, remark_on_numbers
from ogive.sources.tables.table import Table


class _Group(NamedTuple):
    """Channels whose numbers are written alike."""

    channels: Array
    mark: str | None
    booleans: bool


class Converter:
    """Converts the channels in `table.wanted`, which are numbered from 0 here.

    `remark` is called for numbers that could be read in two ways.
    """

    def __init__(
        self, table: Table, dialect: Dialect, notation: Notation, remark: Remark | None
    ) -> None:
        self._table, self._dialect, self._notation, self._remark = table, dialect, notation, remark
        columns, wanted = table.columns, slice(table.wanted.start, table.wanted.stop)
        if len(columns) != table.shape[1]:  # A blank column is pooled with another file's lists.
            columns = tuple(column for column in columns for _ in range(column.width))
        self._columns = columns[wanted]
        self._places = np.array([table.places[column.name] for column in self._columns])
        self._groups = [_Group(np.arange(len(self._columns)), notation.mark, False)]
        if notation.marks or notation.booleans:
            alike: dict[tuple[str | None, bool], list[int]] = {}
            for channel, name in enumerate(column.name for column in self._columns):
                kind = notation.marks.get(name, notation.mark), name in notation.booleans
                alike.setdefault(kind, []).append(channel)
            self._groups = [_Group(np.array(x), *kind) for kind, x in alike.items()]

    def directly(self, data: bytes) -> Array | None:
        """Try the fast path of Arrow's CSV reader.

        Return float64 with NaN for null, or else None.
        """
        marks = {group.mark for group in self._groups}
        if self._table.dtype is not dtypes.FLOAT64 or len(marks) > 1:
            return None
        if not direct.suits(self._dialect):
            return None
        booleans = [column.name in self._notation.booleans for column in self._columns]
        values = direct.floats(data, self._dialect, self._places.tolist(), booleans, marks.pop())
        return values if values is not None and _are_small(values.ravel("K")) else None

    def from_cells(self, cells: Cells, row: int) -> tuple[Array, Array | None]:
        """Return the values of `cells`, which start at `row`, and for integers a mask of nulls."""
        found = [pair for group in self._groups for pair in self._numbers(cells, group, row)]
        shape = cells.rows, len(self._columns)
        if self._table.dtype.kind == "f":
            return _joined([(at, x.to_numpy(zero_copy_only=False)) for at, x in found], shape), None
        nulls = [(at, x.is_null().to_numpy(zero_copy_only=False)) for at, x in found]
        return _joined([(at, values_of(x)) for at, x in found], shape), _joined(nulls, shape)

    def _numbers(self, every: Cells, group: _Group, row: int) -> Iterator[tuple[Array, Any]]:
        """Yield channels of a group, and their numbers row after row as one Arrow array."""
        cells = every.columns(self._places[group.channels]).stripped(self._dialect)
        if self._table.dtype is dtypes.FLOAT64:
            text = cells.array
            array = numerals.booleans(text) if group.booleans else numerals.floats(text, group.mark)
            if array is not None:
                yield group.channels, self._unrounded(array, text, group.channels)
                return
        cells = cells.decoded()
        for mark, places in self._by_mark(cells, group, row).items():
            channels = group.channels[places]
            text = numerals.plain(cells.columns(places).array, mark)
            yield channels, self._unrounded(self._cast(text, channels, row), text, channels)

    def _by_mark(self, cells: Cells, group: _Group, row: int) -> dict[str, Array]:
        """Group the columns of `cells` by their decimal mark. Raise if no mark fits one of them."""
        every = np.arange(cells.width)
        misfits = {x: cells.first(numerals.NUMBER[x], every, matching=False) for x in ".,"}
        allowed = np.array([misfits[mark] for mark in group.mark or ".,"])
        for place in np.flatnonzero(allowed.min(0) >= 0)[:1]:
            at, name = int(allowed[:, place].max()), self._columns[group.channels[place]].name
            [cell] = cells.at([at], [place])
            raise FormatError(
                f"its column {name!r} has {cell[:40]!r} in row {row + at + 1:,}, "
                "unlike the numbers around it; mend that, or " + argument("exclude") + " it"
            )
        either = (misfits["."] < 0) & (misfits[","] < 0)
        if self._remark:
            remark_on_numbers(cells, either, self._notation, self._dialect, self._remark)
        if group.mark:
            return {group.mark: every}
        for place, cell in cells.examples("[.,]", either, 1):
            name = self._columns[group.channels[place]].name
            raise FormatError(f"in its column {name!r}, " + numerals.ambiguity(cell))
        found = {".": every[misfits["."] < 0], ",": every[misfits["."] >= 0]}
        return {mark: places for mark, places in found.items() if len(places)}

    def _cast(self, text: Any, channels: Array, row: int) -> Any:
        dtype = self._table.dtype
        try:
            return text.cast(dtype.name)
        except pa.ArrowInvalid:
            at = _first_uncastable(text, dtype.name)
        column = self._columns[channels[at % len(channels)]]
        remedy = "mend that" if column.wide else argument("select") + " it alone"
        raise FormatError(
            f"its column {column.name!r} has {text[at].as_py()[:40]!r} in row "
            f"{row + at // len(channels) + 1:,}, which does not fit the {dtype} that the other "
            "values need; " + remedy + ", or " + argument("exclude") + " it"
        )

    def _unrounded(self, array: Any, text: Any, channels: Array) -> Any:
        """Return `array`, after checking that it has rounded no value in a column of integers."""
        if self._table.dtype.kind != "f" or _are_small(values := values_of(array)):
            return array
        large = (np.abs(values) >= EXACT).reshape(-1, len(channels))
        for place in np.flatnonzero(large.any(0)):
            column = self._columns[channels[place]]
            if column.whole or column.dtype is None:
                cells = text.take(np.flatnonzero(large[:, place]) * len(channels) + place)
                for cell in cells.drop_null().to_pylist():
                    if cell.lstrip("+-").isdecimal() and float(cell) != int(cell):
                        raise self._table.too_long(column, cell, alone=column.wide)
        return array


def _joined(found: list[tuple[Array, Array]], shape: tuple[int, int]) -> Array:
    """Assemble a block from groups of channels, each of which is given in row-major order."""
    if len(found) == 1:
        return found[0][1].reshape(shape)
    block = np.empty(shape, found[0][1].dtype)
    for channels, values in found:
        block[:, channels] = values.reshape(shape[0], -1)
    return block


def _first_uncastable(text: Any, dtype: str) -> int:
    """Return the index of the first cell that cannot be cast. There must be one."""

    def fails(last: int) -> bool:
        try:
            text[: last + 1].cast(dtype)
        except pa.ArrowInvalid:
            return True
        return False

    return bisect_left(range(len(text)), True, key=fails)


def _are_small(values: Array) -> bool:
    """Return whether all values lie in the range in which float64 holds every integer."""
    return not (np.fmin.reduce(values) <= -EXACT or np.fmax.reduce(values) >= EXACT)
