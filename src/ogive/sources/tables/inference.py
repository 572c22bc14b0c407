"""Inferring each CSV column's type and decimal mark from a sample of rows."""

import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.messages import argument
from ogive.sources.faults import confirms
from ogive.sources.tables import numerals
from ogive.sources.tables.cells import Cells
from ogive.sources.tables.dialect import Dialect, Remark
from ogive.sources.tables.exact import EXACT
from ogive.sources.tables.table import Column

_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|合計|合计|итого):?")


class Notation(NamedTuple):
    """How a file writes its numbers."""

    mark: str | None
    """The file's decimal mark, or None if it cannot be determined."""
    assumed: bool
    """Whether the mark is a point only by default, with no number to confirm it."""
    marks: dict[str, str]
    """The columns that show another decimal mark."""
    booleans: set[str]
    """The columns of true and false."""


class _Kinds(NamedTuple):
    """For each kind of content, a mask of the columns that hold it. The others are blank."""

    integers: Array
    """Integers of up to 15 digits, without separators."""
    plain: Array
    """Floats without thousands separators, at least one of which must have a decimal point."""
    points: Array
    """Other numbers that are valid only with a decimal point."""
    commas: Array
    either: Array
    texts: Array


def _kinds(cells: Cells, decimal: str | None) -> _Kinds:
    filled = cells.filled()
    nothing = np.zeros_like(filled)
    # Short patterns settle the commonest columns, as the full ones are slow to compile.
    integers = cells.all_match(numerals.SHORT_INTEGER, filled)
    plain = cells.all_match(numerals.PLAIN, nothing if decimal == "," else filled & ~integers)
    plain[plain] = cells.first(numerals.DECIMAL_POINT, np.flatnonzero(plain)) >= 0
    rest = filled & ~integers & ~plain
    point, comma = (
        cells.all_match(numerals.NUMBER[mark], rest if decimal in (None, mark) else nothing)
        for mark in ".,"
    )
    texts = rest & ~point & ~comma
    return _Kinds(integers, plain, point & ~comma, comma & ~point, point & comma, texts)


def infer(
    names: list[str], cells: Cells, dialect: Dialect, decimal: str | None, remark: Remark
) -> tuple[list[Column], Notation]:
    """Describe the columns of `cells`, and remark on each guess."""
    kinds = _kinds(cells, decimal)
    notation = _notation(names, cells, kinds, dialect, decimal)
    commas = kinds.commas | (kinds.either & (notation.mark == ","))
    whole = cells.all_match(numerals.WHOLE["."], (kinds.points | kinds.either) & ~commas)
    whole |= cells.all_match(numerals.WHOLE[","], commas)

    columns = list(map(Column, names, repeat(dtypes.FLOAT64)))
    for i in np.flatnonzero(whole | kinds.integers).tolist():
        columns[i].whole = True
    for i in np.flatnonzero(~np.any(kinds, 0)).tolist():
        columns[i] = Column(names[i])
    for i, cell in _texts(cells, kinds.texts, decimal):
        columns[i] = Column(names[i], non_numeric=f"text such as {cell[:20]!r}")
    for i, _ in cells.examples(numerals.LONG, whole):
        digits = numerals.plain(cells.columns(np.array([i])).array, "," if commas[i] else ".")
        columns[i] = _long_integers(names[i], digits)
    guessed = kinds.either.copy()
    if notation.mark is None or notation.assumed:
        for i, cell in cells.examples("[.,]", kinds.either):
            if notation.mark is None or ("," in cell and dialect.delimiter != ","):
                columns[i] = Column(names[i], dtypes.FLOAT64, ambiguity=numerals.ambiguity(cell))
                guessed[i] = False

    if decimal is None:
        remark_on_numbers(cells, guessed, notation, dialect, remark)
        for _, cell in cells.examples(",", kinds.commas & (dialect.delimiter == ","), 1):
            remark(
                "decimal commas",
                f"has commas in numbers such as {cell!r}, which are taken to mark decimals; "
                + argument("decimal", ".")
                + " leaves them out as text, and "
                + confirms("decimal", ","),
            )
    _remark_on_totals(cells, kinds.texts, remark)
    return columns, notation


def _notation(
    names: list[str], cells: Cells, kinds: _Kinds, dialect: Dialect, decimal: str | None
) -> Notation:
    own = {".": kinds.plain | kinds.points, ",": kinds.commas}
    shown = {decimal} if decimal else {mark for mark in own if own[mark].any()}
    if decimal is None and "," in shown and dialect.delimiter == ",":
        shown.add(".")  # Between commas, "1,2" may not be a number at all.
    # Spreadsheets write semicolons and UTF-16 where the comma may be a decimal mark.
    assumed = not shown and dialect.delimiter != ";" and dialect.unit.itemsize == 1
    mark = min(shown) if len(shown) == 1 else "." if assumed else None
    marks = {names[i]: x for x in own if x != mark for i in np.flatnonzero(own[x])}
    booleans = cells.all_match(numerals.BOOLEAN, kinds.points | kinds.commas | kinds.either)
    return Notation(mark, assumed, marks, {names[i] for i in np.flatnonzero(booleans)})


def remark_on_numbers(
    cells: Cells, among: Array, notation: Notation, dialect: Dialect, remark: Remark
) -> None:
    """Note numbers that could be read in two ways, in columns that fit either decimal mark."""
    guesses = (".", "points", "mark decimals"), (",", "commas", "separate thousands")
    for symbol, name, purpose in guesses if notation.assumed else ():
        for _, cell in cells.examples(f"[{symbol}]", among, 1):
            remark(
                name,
                f"has {name} in numbers such as {cell!r}, which are taken to {purpose}; "
                + argument("decimal", ",")
                + " reads them the other way, and "
                + confirms("decimal", "."),
            )
    if dialect.width > 1:  # In a single column, the note about the delimiter covers spaces.
        for _, cell in cells.examples(numerals.SPACED, among, 1):
            remark(
                "spaces",
                f"has spaces in numbers such as {cell!r}, which are taken to separate thousands; "
                + confirms("decimal", notation.mark or "."),
            )


def _remark_on_totals(cells: Cells, texts: Array, remark: Remark) -> None:
    """Note a last row that is labelled like a total, since it would distort the statistics."""
    for label in cells.at([cells.rows - 1], np.flatnonzero(texts)[:1]):
        if label and _TOTAL.fullmatch(label) and cells.rows > 1:
            remark(
                "totals",
                f"ends in a row labelled {label!r}, which counts as data; "
                "delete that row if it sums the others",
            )


def _texts(cells: Cells, among: Array, decimal: str | None) -> Iterator[tuple[int, str]]:
    """Yield each column of `among` with a cell that shows why it is text and not numbers."""
    places = np.flatnonzero(among)
    rows = [cells.first(numerals.NUMBER[mark], places, matching=False) for mark in decimal or ".,"]
    return zip(places.tolist(), cells.at(np.max(rows, 0), places), strict=True)


def _long_integers(name: str, digits: Any) -> Column:
    """Describe a column with integers of 16 digits or more, which float64 may not hold."""
    values = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if np.nanmax(np.abs(values)) < EXACT:
        return Column(name, dtypes.FLOAT64, whole=True)
    for dtype in "int64", "uint64":
        try:
            digits.cast(dtype)
        except pa.ArrowInvalid:
            continue
        return Column(name, dtypes.named(dtype), whole=True, wide=True)
    return Column(name, non_numeric="integers of more than 64 bits")
