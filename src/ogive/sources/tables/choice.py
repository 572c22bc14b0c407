"""Choosing the tables and columns to read, and aligning the columns of several files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import DType
from ogive.core.errors import ArgumentError, BadFileError, DataError
from ogive.core.messages import alternatives, argument
from ogive.sources.archives.visiting import visit
from ogive.sources.faults import UnmeasurableError, counted, note, reading, some
from ogive.sources.formats import File
from ogive.sources.options import Options
from ogive.sources.selection import matches_nothing, matching
from ogive.sources.tables.date_parts import column_and_part
from ogive.sources.tables.table import ENCODED, Column, Table


def listed(
    files: Sequence[File],
    select: Sequence[str],
    exclude: Sequence[str],
    options: Options,
    on_bad: Callable[[BadFileError], None],
    unopened: Sequence[str] = (),
) -> list[Table]:
    """Return the chosen files, each with its chosen columns. These may differ between files.

    `unopened` has the names of further files of the dataset, which globs may match too.
    """
    headers = visit(options.fs, lambda file: opened_table(file, options), files)
    opened = {file.name: table for file, table in zip(files, headers, strict=True)}
    tables = [x for x in opened.values() if isinstance(x, Table)]
    names = []
    if select or exclude:
        names = list(dict.fromkeys([column.name for table in tables for column in table.columns]))
    if not names:  # If no table could be read, its own error is reported and not the glob.
        select = ()
    every = [*opened, *unopened]
    wanted, wanted_files = _matches("select", select, names, every)
    unwanted, unwanted_files = _matches("exclude", exclude, names, every)
    chosen = (wanted or set(names)) - unwanted
    chosen_files = (wanted_files or set(every)) - unwanted_files
    if not chosen_files or (names and not chosen):
        raise ArgumentError(argument("exclude", list(exclude)) + " leaves nothing to read")

    _note_guesses([x for x in tables if x.name in chosen_files], options)
    found: list[tuple[Table, Sequence[Column]]] = []
    for name, table in opened.items():
        try:
            if name not in chosen_files:
                continue
            if isinstance(table, BadFileError):
                raise table
            columns = [x for x in table.columns if x.name in chosen] if names else table.columns
            if options.unmeasured:
                columns = _measured(table, before := columns, options.unmeasured)
                if len(columns) < len(before) and all(column.non_numeric for column in columns):
                    raise _only_unmeasured(table)
            _check(table, columns, select)
            found.append((table, columns))
        except BadFileError as error:
            on_bad(error)

    if gone := _left_out([x for _, columns in found for x in columns], bool(wanted)):
        found = [(table, [x for x in columns if x.name not in gone]) for table, columns in found]
    if found and not any(columns for _, columns in found):
        raise DataError(
            f"no column of {found[0][0].path} is left to read; "
            + argument("select")
            + " names some"
        )
    return [_with_columns(table, columns, bool(wanted)) for table, columns in found]


def without(tables: Sequence[Table], names: Collection[str]) -> list[Table]:
    """Return the tables without the columns that `where`, `weights` or `by` name."""
    rest = [(table, _measured(table, table.columns, names)) for table in tables]
    if not any(columns for _, columns in rest):
        raise _only_unmeasured(tables[0])
    return [table.with_columns(columns, _dtype(columns)) for table, columns in rest]


def _measured(table: Table, columns: Sequence[Column], names: Collection[str]) -> list[Column]:
    gone = {column_and_part(name, table.places)[0] for name in names}
    return [column for column in columns if column.name not in gone]


def _only_unmeasured(table: Table) -> DataError:
    return DataError(
        f"no column of {table.path} is left to measure, as a mask, weights or labels are not "
        "measured themselves; " + argument("select") + " a column of numbers beside them"
    )


def _note_guesses(tables: Sequence[Table], options: Options) -> None:
    """Log each kind of guess once, naming the first file that needed it."""
    topics = defaultdict(list)
    for table in tables:
        for topic in table.guesses:
            topics[topic].append(table)
    for topic, (first, *rest) in topics.items():
        others = f"(like {some([table.name for table in rest])}) " if rest else ""
        options.note_once(first.path, others + first.guesses[topic], topic)


def _left_out(columns: Sequence[Column], named: bool) -> set[str]:
    """Note and return the names of the columns that are not measured."""
    others = {x.name: x.non_numeric for x in columns if x.non_numeric}
    indices = {x.name: None for x in columns if x.index and not named and x.name not in others}
    if others:
        listing = some([f"{name}: {what}" for name, what in others.items()], 8)
        note(
            f"left out {counted(len(others), 'column')} without numbers ({listing})"
            + _how_to_decode(others.values())
        )
    if indices:
        listing = some([*indices])
        note(
            f"left out {counted(len(indices), 'index column')} ({listing}); "
            + argument("select")
            + " reads them"
        )
    # A column that is blank in one file and text in another is text. One that has numbers in some
    # file is kept, so that pooling reports the conflict.
    mixed = {x.name for x in columns if x.name in others and x.dtype} if others else set()
    return indices.keys() | (others.keys() - mixed)


def _how_to_decode(contents: Iterable[str]) -> str:
    """Return the end of a message about columns without numbers, if any may hold media."""
    if set(contents).isdisjoint(ENCODED):
        return ""
    either = argument("kind", "image") + " or " + argument("kind", "audio")
    return "; " + either + " decodes a column of encoded images or recordings"


def _with_columns(table: Table, columns: Sequence[Column], named: bool) -> Table:
    table = table.with_columns(columns, _dtype(columns))
    table.named = named
    return table


def opened_table(file: File, options: Options) -> Table | BadFileError:
    """Open a table. An error is returned and not raised, since the file may yet be excluded."""
    try:
        with reading(file.path, "tables"):
            (table,) = file.format.entries(file, options)
    except BadFileError as error:
        return error
    assert isinstance(table, Table)
    return table


def _matches(
    name: str, patterns: Sequence[str], columns: list[str], files: list[str]
) -> tuple[set[str], set[str]]:
    """Return the matching columns and files. A pattern is tried on files if it fits no column."""
    found: tuple[set[str], set[str]] = set(), set()
    for pattern in patterns:
        for names, own in zip((columns, files), found, strict=True):
            if fitting := matching(pattern, names, names):
                own.update(names[i] for i in fitting)
                break
        else:
            message = matches_nothing(name, pattern, columns, 8)
            if name == "select":
                raise ArgumentError(message)
            note(message)
    return found


def _check(table: Table, columns: Sequence[Column], select: Sequence[str]) -> None:
    """Raise if a column is ambiguous, if a named one has no numbers, or if none has any."""
    for column in columns:
        if column.ambiguity:
            raise BadFileError(table.path, f"in its column {column.name!r}, " + column.ambiguity)
        if column.non_numeric and column.name in select:
            raise UnmeasurableError(
                table.path,
                f"its column {column.name!r} holds {column.non_numeric}, not numbers"
                + _how_to_decode([column.non_numeric]),
            )
    if columns and all(column.non_numeric for column in columns):
        listing = some([f"{x.name}: {x.non_numeric}" for x in columns])
        remedy = table.remedy_for_text() + _how_to_decode(x.non_numeric for x in columns)
        raise UnmeasurableError(table.path, f"it has no column of numbers ({listing})" + remedy)


def pooled(tables: Sequence[Table]) -> list[Table]:
    """Return the tables with their columns in the first one's order, and in one dtype."""
    first, *rest = tables
    names = {x.name for x in first.columns} if rest else set()
    for table in rest:
        own = {x.name for x in table.columns}
        for a, b, lacking in (first, table, own), (table, first, names):
            if extra := [x.name for x in a.columns if x.name not in lacking]:
                raise DataError(
                    f"{a.name} has columns that {b.name} lacks ({some(extra, 8)}); "
                    + alternatives("select or exclude", "use --each, or --select or --exclude")
                    + " columns or files until they agree"
                )
    merged = _merged_columns(tables)
    wide = [x.name for x in merged if x.wide and x.whole]
    if wide and not first.named and not all(x.whole for x in merged if x.dtype):
        note(
            f"left out {counted(len(wide), 'column')} of integers that would lose digits "
            f"beside floats ({some(wide)}); " + argument("select") + " reads them alone"
        )
        merged = [x for x in merged if not (x.wide and x.whole)]
    elif not rest:
        return [first]
    return _aligned(tables, merged)


def by_column(tables: Sequence[Table], together: bool) -> list[list[Table]]:
    """Split tables by column, for `--each`. Each group has the tables that hold its column.

    A column keeps its own dtype. If `together`, scalar columns that have the same dtype and the
    same files share a group, so that they are read in one pass.
    """
    groups: dict[object, tuple[list[Table], list[Column]]] = {}
    for name, pairs in _by_name(tables).items():
        column, holders = _merged_column(pairs), [table for table, _ in pairs]
        key = (column.dtype, *holders) if together and not column.shape else name
        groups.setdefault(key, (holders, []))[1].append(column)
    return [_aligned(holders, columns) for holders, columns in groups.values()]


def _by_name(tables: Iterable[Table]) -> dict[str, list[tuple[Table, Column]]]:
    named = defaultdict(list)
    for table in tables:
        for column in table.columns:
            named[column.name].append((table, column))
    return named


def _merged_columns(tables: Sequence[Table]) -> Sequence[Column]:
    """Return one description of each column across `tables`, which have the same column names."""
    first, *rest = tables
    if all(table.columns == first.columns for table in rest):
        return first.columns
    return [_merged_column(pairs) for pairs in _by_name(tables).values()]


def _merged_column(pairs: Sequence[tuple[Table, Column]]) -> Column:
    """Merge the descriptions that several files give of one column, or raise if they conflict."""
    shown = [(table, x) for table, x in pairs if x.dtype or x.non_numeric] or pairs[:1]
    first, column = shown[0]
    for table, other in shown:
        if (bool(other.non_numeric), other.shape) != (bool(column.non_numeric), column.shape):
            raise DataError(
                f"column {column.name!r} holds {_content(column)} in {first.name} but "
                f"{_content(other)} in {table.name}, so they cannot be pooled; "
                + argument("exclude")
                + " it"
            )
    if column.dtype is None or len(shown) == 1:
        return column
    every = [x for _, x in shown]
    whole, wide = all(x.whole for x in every), any(x.wide for x in every)
    return replace(column, dtype=_dtype(every), whole=whole, wide=wide)


def _content(column: Column) -> str:
    lists = f"lists of {' by '.join(map(str, column.shape))}"
    return column.non_numeric or (lists if column.shape else "numbers")


def _aligned(tables: Sequence[Table], merged: Sequence[Column]) -> list[Table]:
    """Return the tables with the columns `merged`, in that order and in one dtype."""
    dtype, found = _dtype(merged), []
    for table in tables:
        own = {column.name: column for column in table.columns}
        found.append(
            table.with_columns([own[x.name] if own[x.name].dtype else x for x in merged], dtype)
        )
    return found


def _dtype(columns: Sequence[Column]) -> DType:
    """Return the narrowest dtype for all of `columns`.

    If that is float64, reading checks for integers that it would round.
    """
    kinds = {x.dtype for x in columns if x.dtype}
    if all(x.whole for x in columns if x.dtype) and any(x.wide for x in columns):
        # A CSV's small integers are described as float64, but here they join the 64-bit integers.
        kinds = {kind for kind in kinds if kind.kind != "f"}
    return dtypes.of(np.result_type(*(x.storage for x in kinds))) if kinds else dtypes.FLOAT64
