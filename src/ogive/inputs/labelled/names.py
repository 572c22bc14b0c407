"""The names of the axes that a call keeps, and the labels along them."""

import math
import reprlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ogive.core.errors import DataError
from ogive.core.locks import cached_property

Label = str | int | float | bool


@dataclass(frozen=True)
class Names:
    dims: tuple[Hashable, ...]
    """The name of each axis of the first array. A table's are N and C."""
    kept: tuple[bool, ...]
    indexes: tuple[Any, ...]
    """The first array's labels along each kept axis: a sequence, or None."""
    is_table: bool
    left_out: Mapping[str, str]
    """What each column that the first table left out holds."""
    agree: bool = True
    """Whether all the arrays have had these names. If not, the results have none."""
    xarray: Any = None
    """The `DataArray`, if it is all the data. The results then get its other coordinates too."""

    @property
    def kept_dims(self) -> tuple[Hashable, ...]:
        return tuple(dim for dim, keep in zip(self.dims, self.kept, strict=True) if keep)

    @cached_property
    def plain_indexes(self) -> tuple[tuple[Label, ...] | None, ...]:
        return tuple(None if index is None else plain(index) for index in self.indexes)

    @property
    def labels(self) -> tuple[Label, ...] | None:
        return self.plain_indexes[0] if self.agree and len(self.indexes) == 1 else None

    def coordinates(self) -> dict[Hashable, tuple[Any, ...]]:
        """Return the dimensions, values and attributes of the coordinates along the kept axes."""
        dims = self.kept_dims
        if self.xarray is None:
            pairs = zip(dims, self.indexes, strict=True)
            return {dim: ((dim,), np.array(x), {}) for dim, x in pairs if x is not None}
        return {
            name: (x.dims, np.array(x.values), dict(x.attrs))
            for name, x in self.xarray.coords.variables.items()
            if set(x.dims) <= set(dims)
        }

    def state(self) -> dict[str, Any]:
        """Return the names as plain values, for a meter's state."""
        return {
            "dims": list(plain(self.dims)),
            "kept": list(self.kept),
            "indexes": [index and list(index) for index in self.plain_indexes],
            "is_table": self.is_table,
            "left_out": dict(self.left_out),
            "agree": self.agree,
        }

    @classmethod
    def of_state(cls, state: Mapping[str, Any], shape: tuple[int, ...]) -> Self:
        """Return the names whose `state` this is, or raise `ValueError` unless they fit `shape`."""
        indexes = tuple(None if index is None else plain(index) for index in state["indexes"])
        dims, kept = plain(state["dims"]), tuple(map(bool, state["kept"]))
        names = cls(dims, kept, indexes, bool(state["is_table"]), dict(state["left_out"]))
        axes = zip(names.kept_dims, indexes, shape, strict=True)
        if any(index is not None and len(index) != size for _, index, size in axes):
            raise ValueError("the labels do not fit the shape")
        return replace(names, agree=bool(state["agree"]))

    def merged(self, other: Self, by_name: bool) -> Self:
        """Return the names of two meters' results, which are added slice by slice."""
        own, others = ((plain(x.kept_dims), x.plain_indexes) for x in (self, other))
        if own == others:
            return self if other.agree else replace(self, agree=False)
        pairs = zip(self.plain_indexes, other.plain_indexes, strict=False)
        shuffled = self.is_table and any(a and b and permutation(a, b) for a, b in pairs)
        if by_name or shuffled:
            raise DataError(
                f"the other meter measured {other._described()}, but this one "
                f"{self._described()}; give the first batch of each the same order and labels"
            )
        return replace(self, agree=False)

    def _described(self) -> str:
        pairs = zip(self.kept_dims, self.indexes, strict=True)
        return " by ".join(f"{dim}{'' if x is None else ' ' + shown(x)}" for dim, x in pairs)


def plain(labels: Sequence[Any]) -> tuple[Label, ...]:
    """Return labels as the text and numbers that JSON can hold. Dates become ISO text."""
    return tuple(map(_plain, labels.tolist() if hasattr(labels, "tolist") else labels))


def _plain(label: Any) -> Label:
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    if type(label) in (str, int, bool) or (type(label) is float and math.isfinite(label)):
        found: Label = label
        return found
    if isinstance(label, tuple):
        return ", ".join(str(_plain(part)) for part in label)
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return str(label.isoformat() if hasattr(label, "isoformat") else label)


def permutation(labels: Sequence[Any], wanted: Sequence[Any]) -> Sequence[int] | None:
    """Return where each of `wanted` is among `labels`, or None unless both have the same, once."""
    if len(labels) != len(wanted):
        return None
    if hasattr(labels, "get_indexer") and hasattr(wanted, "is_unique"):
        index: Any = labels
        if not (index.is_unique and wanted.is_unique):
            return None
        found: Sequence[int] = index.get_indexer(wanted)
        return None if np.less(found, 0).any() else found
    places = {label: place for place, label in enumerate(labels)}
    if len(places) < len(labels) or places.keys() != set(wanted):
        return None
    return [places[label] for label in wanted]


def shown(labels: Sequence[Any]) -> str:
    """Return the first few labels, for an error."""
    short = reprlib.Repr()
    short.maxlist, short.maxstring = 4, 40
    return short.repr(list(plain(labels[:5])))
