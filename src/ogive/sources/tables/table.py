"""A table as a sample of shape (rows, channels), where a list column gives several channels."""

import copy
import math
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from operator import attrgetter
from types import MappingProxyType
from typing import Any, Protocol, Self

import numpy as np

from ogive.core import dtypes
from ogive.core.companions import NO_COMPANIONS, Companions
from ogive.core.dtypes import Array, DType
from ogive.core.errors import DataError
from ogive.core.messages import argument
from ogive.sources.buffers import borrowed
from ogive.sources.filesystem import LOCAL, FileSystem, Stamp
from ogive.sources.formats import File
from ogive.sources.options import Options
from ogive.sources.ranges import Extent
from ogive.sources.sample import Sample, Slab
from ogive.sources.tables.arrow import numbers
from ogive.sources.tables.exact import inexact
from ogive.sources.tables.joining import Numbers, any_columns, plain_columns

_LOADED_AT_ONCE = 4 << 20
BYTES, RECORDS_OF_BYTES = ENCODED = "bytes", "records of bytes"
"""The `Column.non_numeric` of columns that may hold encoded images or audio."""


@dataclass(slots=True)
class Column:
    """What is known about one column.

    It must not be changed once it is in a table. It is not frozen, as that would slow wide tables.
    """

    name: str
    dtype: DType | None = None
    """None if the column is empty or not numeric."""
    shape: tuple[int, ...] = ()
    """The shape of each row's list, or () for a scalar column."""
    non_numeric: str = ""
    """If it is not numeric, what it holds, such as "text"."""
    ambiguity: str = ""
    """If its numbers could be read in two ways, the message that says so."""
    index: bool = False
    """Whether it is the row index that pandas wrote."""
    whole: bool = False
    """Whether all the values seen so far are integers."""
    wide: bool = False
    """Whether an integer beyond `EXACT` has been seen."""

    def __getstate__(self) -> list[Any]:
        return [getattr(self, name) for name in self.__slots__]

    def __setstate__(self, state: list[Any]) -> None:
        for name, value in zip(self.__slots__, state, strict=True):
            setattr(self, name, value)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def positions(self) -> list[str]:
        """Where each channel lies in a row's list, as in "[2]"."""
        if not self.shape:
            return [""]
        return [f"[{','.join(map(str, at))}]" for at in np.ndindex(self.shape)]


class Extras(Protocol):
    """Columns that are read beside those that are measured, as the companions of each row."""

    @property
    def columns(self) -> Sequence[Column]: ...

    def converter(self, path: str) -> Callable[[Sequence[Any]], Companions]:
        """Return a function for one thread, which takes an Arrow array for each column."""

    def of_labels(self) -> "Extras":
        """Return only those that hold labels, if any."""


class Table(Sample):
    """One table file. A reader lists all its columns, and `with_columns` picks those to read."""

    dtype: DType
    shape: tuple[int, int]
    edges: Sequence[int]
    """The first channel of each column, and lastly the number of channels."""
    compressed = True
    named = False
    """Whether `select` chose its columns, so that none may be left out."""
    guesses: Mapping[str, str] = MappingProxyType({})
    """A note on each topic on which its reader had to guess."""
    fs: FileSystem = LOCAL  # The default serves pickles that have none.
    extras: Extras | None = None
    _crop: range | None = None
    _every_column: Sequence[Column] = ()

    def __init__(
        self, file: File, stamp: Stamp, rows: int, columns: Sequence[Column], options: Options
    ) -> None:
        self.name, self.path, self.nbytes, self.stamp = file.name, file.path, file.size, stamp
        self.rows, self.columns, self.nodata = rows, tuple(columns), options.nodata
        self.fs, self._every_column = options.fs, self.columns
        self.places = {column.name: place for place, column in enumerate(columns)}
        """Where each column lies in the file."""

    def with_columns(self, columns: Sequence[Column], dtype: DType) -> Self:
        other = copy.copy(self)
        other.columns, other.dtype = tuple(columns), dtype
        other.edges = range(len(columns) + 1)
        if any(map(attrgetter("shape"), columns)):
            other.edges = [0, *accumulate(column.width for column in columns)]
        other.shape = self.rows, other.edges[-1]
        return other

    def described(self, name: str) -> Column:
        """Return any column of the file, whether it is measured or not."""
        if not self._every_column:
            raise DataError(f"an earlier release of ogive listed {self.path}; open it again")
        return self._every_column[self.places[name]]

    def sampled_text(self, name: str) -> Any | None:
        """Return some cells of a column, if the format cannot tell dates from other text."""
        return None

    def with_extras(self, extras: Extras) -> Self:
        other = copy.copy(self)
        other.extras = extras
        return other

    def labels_alone(self) -> Self | None:
        """The result has no columns to measure, which tells its reader to give only labels."""
        if self.extras is None or not (extras := self.extras.of_labels()).columns:
            return None
        return self.with_columns((), self.dtype).with_extras(extras)

    def cropped(self, channels: slice) -> Self:
        """Return a copy with the same shape, whose parts may leave out all but `channels`."""
        other = copy.copy(self)
        other._crop = range(channels.start, channels.stop)
        return other

    @property
    def wanted(self) -> range:
        """The channels that parts must give."""
        return self._crop or range(self.shape[1])

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(column.name + at for column in self.columns for at in column.positions)

    def place_of(self, channel: int) -> int:
        """Return the number of the column that holds `channel`."""
        return bisect_right(self.edges, channel) - 1

    def load(self) -> Slab:
        """Read the whole table. Nulls become NaN, so integers with nulls become float64."""
        values, hidden = np.empty(self.shape, self.dtype.storage), np.zeros(self.shape, bool)
        for part in self.parts(_LOADED_AT_ONCE):
            for slab in part.read():
                (row, channel), (rows, channels) = slab.origin, slab.values.shape
                box = np.s_[row : row + rows, channel : channel + channels]
                values[box], hidden[box] = slab.values, slab.hidden is not None and slab.hidden
        if hidden.any():
            if self.dtype.kind != "f":
                if (value := inexact(values, hidden)) is not None:
                    raise DataError(
                        f"{self.path} has nulls, which only floats can show, and {value}, which no "
                        "float can hold; statistics take both, or exclude one of the columns"
                    )
                values = values.astype(np.float64)
            values[hidden] = np.nan
        return Slab(values, dtypes.of(values.dtype), self.shape, (0, 0), self.nodata, None, hidden)

    def slabs(
        self,
        arrays: Sequence[Any],
        row: int,
        first: int = 0,
        companions: Companions = NO_COMPANIONS,
    ) -> Iterator[Slab]:
        """Convert Arrow `arrays` to slabs. They start at the row `row` and the column `first`."""
        start = 0
        # Floats keep their own dtype, in which nodata is compared. A list column gets a slab of its
        # own, which keeps its memory order.
        for (dtype, _), group in groupby(self.columns[first : first + len(arrays)], self._run_key):
            columns = list(group)
            some = arrays[start : start + len(columns)]
            channel, stop = self.edges[first + start], self.edges[first + start + len(columns)]
            stays = len(columns) == 1 and columns[0].dtype is dtype
            size = 0 if stays else len(some[0]) * (stop - channel) * dtype.itemsize
            with borrowed(size) as memory:
                values, hidden = self._joined(columns, some, dtype, memory)
                origin = row, channel
                yield Slab(values, dtype, self.shape, origin, self.nodata, None, hidden, companions)
            start += len(columns)

    def _run_key(self, column: Column) -> tuple[DType, str | None]:
        """Return a key that is equal for neighbouring columns that can share a slab."""
        floats = column.dtype is not None and column.dtype.kind == self.dtype.kind == "f"
        return column.dtype if floats and column.dtype else self.dtype, (
            column.name if column.shape else None
        )

    def _joined(
        self, columns: Sequence[Column], arrays: Sequence[Any], dtype: DType, memory: Array
    ) -> Numbers:
        """Copy the columns of a slab to `memory`, which is empty for one that needs no copy."""
        found = (self._checked(*pair, dtype) for pair in zip(columns, arrays, strict=True))
        if not memory.size:
            values, hidden = next(found)
            return values.astype(dtype.storage, copy=False), hidden  # All may be null, as bytes.
        # Booleans may be stored as bytes, of which any but 0 is true.
        plain = all(column.dtype is not dtypes.BOOL for column in columns)
        joined = plain_columns(arrays, dtype, memory) if plain else None
        return joined or any_columns(list(found), dtype, memory)

    def _checked(self, column: Column, array: Any, dtype: DType) -> Numbers:
        values, hidden = numbers(array, column)
        rounds = dtype.kind == "f" and values.dtype.kind in "iu" and values.itemsize == 8
        if rounds and (value := inexact(values, hidden)) is not None:
            raise self.too_long(column, value)
        return values, hidden

    def remedy_for_text(self) -> str:
        """Return what to add to the error for a table without any column of numbers."""
        return ""

    def too_long(self, column: Column, value: object, alone: bool = True) -> DataError:
        """Return the error for an integer that would be rounded. Skipping files does not hide it.

        `alone` says whether the column would be read as integers if it were selected by itself.
        """
        remedy = argument("exclude") + " it"
        if alone and len(self.columns) > 1:
            remedy = argument("select") + " it alone, or " + remedy
        return DataError(
            f"column {column.name!r} of {self.path} holds {value}, which would lose digits as "
            "float64; " + remedy
        )


class Columnar(Table):
    """A table that is stored in groups of rows, of which each column can be read by itself."""

    _starts: list[int]

    @property
    def starts(self) -> Sequence[int]:
        """The first row of each group, and lastly the number of rows."""
        return self._starts

    @abstractmethod
    def batches_of(self, name: str, group: int, rows: int) -> Generator[Any, None, None]:
        """Yield any column of a group as Arrow arrays of at most `rows` rows."""

    @abstractmethod
    def column_extents(self, name: str, group: int) -> tuple[Extent, ...]:
        """Return the bytes of a remote file that `batches_of` reads at once, if any."""


def unique(names: Sequence[str]) -> list[str]:
    """Tell repeated names apart as pandas does: a, a.1, a.2."""
    if len(taken := set(names)) == len(names):
        return list(names)
    repeats: dict[str, int] = {}
    found = []
    for name in names:
        own = name
        while name in repeats and own in taken:
            repeats[name] += 1
            own = f"{name}.{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(own)
        found.append(own)
    return found
