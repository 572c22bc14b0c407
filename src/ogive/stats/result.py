"""`Stats`, the result of `summarize`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.stats import levels

if TYPE_CHECKING:
    from ogive.stats.display.table import Table


@cache
def element_dtype(dtype: DType, absolute: bool, unit: bool) -> DType:
    """Return the dtype of a result that is one of the data's values."""
    if unit and dtype.kind != "f":
        return dtypes.FLOAT64
    return dtypes.magnitude(dtype) if absolute else dtype


@cache
def quantile_dtype(dtype: DType, absolute: bool, unit: bool, picks: bool) -> DType:
    """Return the dtype of the quantiles of a method that `picks` an element, or interpolates."""
    if picks:
        return element_dtype(dtype, absolute, unit)
    return dtypes.FLOAT32 if dtype.kind == "f" and dtype.itemsize < 8 else dtypes.FLOAT64


class Histogram(NamedTuple):
    """Exact counts of each slice's finite values in equal bins, which the last axis follows."""

    counts: Array
    edges: Array
    """Each slice's own. Bin i holds the values from `edges[..., i]` up to but not the next."""


@dataclass(frozen=True, eq=False, repr=False)
class Stats:
    """Exact statistics, with an entry for each slice: NumPy scalars if no axis was kept.

    It prints as a table, and two are equal if all their fields are, NaN being equal to NaN.
    """

    count: Any
    nans: Any
    masked: Any
    min: Any
    max: Any
    mean: Any
    var: Any
    std: Any
    q: Array
    quantiles: Array
    histogram: Histogram | None
    skipped: tuple[str, ...]
    dtype: str
    method: str
    ddof: float
    abs: bool
    unit: bool
    rtol: float = 0.0

    def quantile(self, q: ArrayLike) -> Any:
        """Return the quantile at a level that was asked for; a sequence adds a leading axis."""
        return self.quantiles[levels.positions(self.q, q)]

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the file that `save` writes, as plain Python values."""
        from ogive.stats import document

        return document.encode(self)

    @staticmethod
    def from_dict(content: Mapping[str, Any]) -> "Stats":
        """Return the `Stats` whose `to_dict()` is `content`."""
        from ogive.stats import document

        return document.decode(content)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write strict JSON to `path`, whole or not at all."""
        from ogive.stats import file

        file.save(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Stats":
        """Read a file that `save` or `ogive stats -o` wrote."""
        from ogive.stats import file

        return file.load(path)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stats):
            return NotImplemented
        return all(_same(value, getattr(other, name)) for name, value in vars(self).items())

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _read_only(value) for name, value in state.items()})

    def __repr__(self) -> str:
        from ogive.stats.display.terminal import plain

        return plain(self._table())

    def __rich__(self) -> object:
        from ogive.stats.display.terminal import Printed

        return Printed(self._table())

    def _repr_html_(self) -> str:
        from ogive.stats.display.notebook import html

        return html(self._table())

    def _table(self) -> "Table":
        from ogive.stats.display.table import Entry, tabulate

        return tabulate("Stats", [Entry(self)], self.skipped)


def _same(a: object, b: object) -> bool:
    if isinstance(a, Histogram) and isinstance(b, Histogram):
        return all(map(_same, a, b))
    if isinstance(a, np.ndarray | np.generic) and isinstance(b, np.ndarray | np.generic):
        return np.array_equal(a, b, equal_nan=True)
    return bool(a == b)


def _read_only(value: Any) -> Any:
    if isinstance(value, Histogram):
        return Histogram(*map(_read_only, value))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value
