"""`Stats`, the result of `summarize`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ogive.core.dtypes import Array
from ogive.stats import levels
from ogive.stats.statistics import FIELDS
from ogive.stats.statistics.histogram import Histogram as Histogram

if TYPE_CHECKING:
    from ogive.stats.display.table import Table

T = TypeVar("T")


def _with_declared_fields(cls: type[T]) -> type[T]:
    """Add the fields of the statistics that the class does not list, as None by default."""
    added = [each.name for each in FIELDS if each.name not in cls.__annotations__]
    cls.__annotations__ = cls.__annotations__ | dict.fromkeys(added, Any)
    for name in added:
        setattr(cls, name, field(default=None, kw_only=True))
    return cls


@dataclass(frozen=True, eq=False, repr=False)
@_with_declared_fields
class Stats:
    """Exact statistics, as `summarize` and `Meter.compute` return them.

    Each statistic is an array in the shape of the kept axes, or a NumPy scalar if no axis was
    kept. It prints as a table, and two are equal if all their fields are, NaN being equal to NaN.
    `labels` are compared only if both have them.

    With `by`, every statistic has one more axis in front, which follows `groups`. `stats[label]` is
    then the `Stats` of one group, and `label in stats` tells whether there is such a group.
    """

    count: Any
    """How many values were measured. NaN and masked values are not among them."""
    nans: Any
    """How many values were NaN."""
    masked: Any
    """How many values were left out by `where`, `nodata` or a mask."""
    min: Any
    """The least value."""
    max: Any
    """The greatest value."""
    mean: Any
    """The mean, in float64."""
    var: Any
    """The variance, whose divisor is `count - ddof`, or with weights `weight - ddof`."""
    std: Any
    """The standard deviation, which is the root of `var`."""
    q: Array
    """The quantile levels that were asked for."""
    quantiles: Array
    """The quantiles, with a leading axis that follows `q`."""
    histogram: Histogram | None
    """The histogram, if one was asked for."""
    skipped: tuple[str, ...]
    """The paths of the broken files that were left out."""
    dtype: str
    """The name of the data's dtype."""
    method: str
    """The quantile method."""
    ddof: float
    """What was subtracted from `count` in the variance's divisor."""
    abs: bool
    """Whether magnitudes were measured."""
    unit: bool
    """Whether integers were mapped to 0..1."""
    rtol: float = 0.0
    """The relative error that the quantiles may have. It is 0 if they are exact."""

    labels: tuple[Any, ...] | None = field(default=None, kw_only=True)
    """The names of the channels, such as a table's columns, or None if they have none."""
    groups: tuple[Any, ...] | None = field(default=None, kw_only=True)
    """The labels that `by` gave, sorted, or None. Each statistic has a leading axis for them."""

    __iter__ = None  # Python would otherwise iterate by calling `__getitem__` with 0, 1 and so on.

    if TYPE_CHECKING:  # A type checker cannot see the fields that are added above.

        def __getattr__(self, name: str) -> Any: ...

    @staticmethod
    def _of(**values: Any) -> "Stats":
        """Like the constructor, which would take a quarter of the time of a small call."""
        stats = object.__new__(Stats)
        object.__setattr__(stats, "__dict__", values)
        return stats

    def _replace(self, **changes: Any) -> "Stats":
        """Like `dataclasses.replace`, which would lose the names of the axes."""
        other = replace(self, **changes)
        vars(other).update(vars(self) | vars(other))
        return other

    @property
    def sum(self) -> Any:
        """The sum of the values, each times its weight, in float64. An empty slice has 0."""
        return self._total(self.mean)

    @property
    def sum_squares(self) -> Any:
        """The sum of the squares, each times its weight, in float64. An empty slice has 0."""
        with np.errstate(all="ignore"):
            # With ddof, `var` of a lone value is NaN, and so is that of data with an infinity.
            spread = np.where(self.min == self.max, 0, self.var * (1 - self.ddof / self._size))
            infinite = np.isinf(self.min) | np.isinf(self.max)
            return self._total(np.where(infinite, np.inf, spread + self.mean**2))

    @property
    def _kept_shape(self) -> tuple[int, ...]:
        """The shape of a statistic within one group."""
        shape: tuple[int, ...] = np.shape(self.count)
        return shape if self.groups is None else shape[1:]

    @property
    def _size(self) -> Any:
        """What each slice's values weigh together. Without weights, each weighs 1."""
        return self.count if self.weight is None else self.weight

    def _total(self, mean: Any) -> Any:
        with np.errstate(all="ignore"):
            total = np.where(self.count > 0, mean * self._size, 0.0)
        of_integers = "float" not in self.dtype and not self.unit and self.weight is None
        return (np.rint(total) if of_integers else total)[()]

    def quantile(self, q: ArrayLike) -> Any:
        """Return the quantile at a level that was asked for; a sequence adds a leading axis."""
        return self.quantiles[levels.positions(self.q, q)]

    def __getitem__(self, label: Any) -> "Stats":
        """Return the `Stats` of the group with this label, or raise a `KeyError`.

        A date may be an `np.datetime64`, a `date` or `datetime`, a pandas `Timestamp` or ISO text.
        """
        from ogive.stats import selection

        return selection.group_named(self, label)

    def __contains__(self, label: object) -> bool:
        from ogive.stats import selection

        return selection.position_of(self, label) is not None

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the file that `save` writes, as plain Python values."""
        from ogive.stats import document

        return document.encode(self)

    @staticmethod
    def from_dict(content: Mapping[str, Any]) -> "Stats":
        """Return the `Stats` whose `to_dict()` is `content`."""
        from ogive.stats import document

        return document.decode(content)

    def to_pandas(self) -> Any:
        """Return a pandas `DataFrame` with a row for each channel and a column for each statistic.

        The index is `labels`. With groups there is a row for each group and channel, and the index
        starts with `groups`. A quantile's column is named like "50%". Fields that are not one
        number for each channel, such as the histogram, are left out.
        """
        from ogive.stats import conversions

        return conversions.to_pandas(self)

    def to_xarray(self) -> Any:
        """Return an xarray `Dataset` with a variable for each statistic.

        Results of xarray data have its dimensions and coordinates. Others have the dimension
        "channel", or "dim_0", "dim_1" and so on if several axes were kept. Groups lie along a
        dimension in front of those, which is named after their column or else "group".
        """
        from ogive.stats import conversions

        return conversions.to_xarray(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write strict JSON to `path`, whole or not at all."""
        from ogive.stats import file

        file.save(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Stats":
        """Read a file that `save` or `ogive stats -o` wrote. `path` may be a URL."""
        from ogive.stats import file

        return file.load(path)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stats):
            return NotImplemented
        from ogive.stats import group_labels

        # Results that were stored before they had labels still equal the same results today.
        ignored = "labels" if self.labels is None or other.labels is None else None
        names = (x.name for x in fields(self) if x.name not in (ignored, "groups"))
        alike = all(_same(getattr(self, name), getattr(other, name)) for name in names)
        return alike and group_labels.same(self.groups, other.groups)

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

        entry = Entry(self, labels=[str(label) for label in self.labels or ()])
        return tabulate("Stats", [entry], self.skipped)


def _same(a: object, b: object) -> bool:
    if a is None or b is None:
        return a is b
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
