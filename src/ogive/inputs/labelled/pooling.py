"""Matching the arrays of a collection, a stream or a meter with the first of them, by name."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.core.adopt import Adopted, adopt, locate
from ogive.core.axes import Axes, AxisError, dimension_names, positions_of, without_dimensions
from ogive.core.errors import DataError, LayoutError
from ogive.inputs.companions import broadcast
from ogive.inputs.labelled.companions import LazyCompanions
from ogive.inputs.labelled.lazy import taken, transposed
from ogive.inputs.labelled.named import named
from ogive.inputs.labelled.names import Names, permutation, plain, shown
from ogive.inputs.labelled.unwrap import Unwrapped, load, unwrap
from ogive.inputs.spec import InputSpec


class Pooling:
    """If the kept axes are given by name, they are moved to the front, and their labels must agree.

    If they are given by number, only the columns of tables are matched by name.
    """

    def __init__(self, axes: Axes, dim: Any = None, names: Names | None = None) -> None:
        """`dim` names the dimensions to reduce. `names` are those of any earlier arrays."""
        self._axes, self._dim, self.names = axes, dim, names
        self._by_name = bool(axes.names) or dim is not None
        self._is_first = names is None
        self.group_names: tuple[str, ...] = ()
        """What the latest array calls its labels."""

    @classmethod
    def of(cls, spec: InputSpec) -> "Pooling":
        spec.check_dim()
        return cls(Axes.for_batches(spec.per, spec.layout), spec.dim)

    @property
    def axes(self) -> Axes:
        """The kept axes of the arrays that `take` has returned."""
        if self._dim is None or self.names is None:
            return self._axes
        return Axes(tuple(range(len(self.names.indexes))))

    def keepdims_shape(self, shape: tuple[int, ...], own: tuple[int, ...]) -> tuple[int, ...]:
        """Undo the moving of axes in a source's `keepdims_shape`, which is `own`."""
        if not self._by_name or self.names is None:
            return own
        sizes = iter(shape)
        return tuple(next(sizes) if keep else 1 for keep in self.names.kept)

    def take(
        self, data: Any, name: str, where: Any = None, weights: Any = None, by: Any = None
    ) -> tuple[Any, LazyCompanions]:
        """Return the array in `data` and its companions, all arranged like the earlier ones."""
        before = None if self._is_first else self.names.left_out if self.names else {}
        given = named(data, where, weights, by, name)
        found, self._is_first = unwrap(given.data, name, before), False
        array, companions = found.array, LazyCompanions.of(given, found, name)
        self.group_names = given.group_names
        if self._dim is not None and found.xarray is None:
            raise without_dimensions(name)
        if not (found.dims or self._by_name):
            return array, companions
        names = self.names = self.names or self._first_names(found, name)
        if self._by_name:
            axes = self._axes_by_name(found, names, name)
        else:
            axes = np.flatnonzero(self._axes.kept(array.shape, name)).tolist()
        if plain([found.dims[axis] for axis in axes]) != plain(names.kept_dims):
            self.names = replace(names, agree=False)
            return array, companions
        others = [axis for axis in range(array.ndim) if axis not in axes]
        pairs = zip(axes, names.plain_indexes, strict=True)
        shuffles = {axis: self._places(found, axis, wanted, name) for axis, wanted in pairs}
        shuffles = {axis: places for axis, places in shuffles.items() if places is not None}
        order = axes + others if self._by_name else list(range(array.ndim))
        if order == sorted(order) and not shuffles and self._dim is None:
            return array, companions

        def arranged(each: Any) -> Any:
            for axis, places in shuffles.items():
                each = each if each.shape[axis] == 1 else taken(each, axis, places)
            return transposed(each, order)

        own = self._axes if self._dim is None else Axes(tuple(others), reduces=True)
        return arranged(array), companions.with_rank(array.shape, own, name).map(arranged)

    def _first_names(self, found: Unwrapped, name: str) -> Names:
        if self._dim is not None:
            reduced = positions_of("dim", dimension_names(self._dim, found.dims), found.dims, name)
            kept = Axes(reduced, reduces=True).kept(found.array.shape, name)
        elif self._by_name:
            self._check_named(found, name)
            axes = positions_of("per", self._axes.names, found.dims, name)
            kept = Axes(axes).kept(found.array.shape, name)
        else:
            kept = self._axes.kept(found.array.shape, name)
        return names_of(found, kept)

    def _check_named(self, found: Unwrapped, name: str) -> None:
        if not found.dims:
            raise LayoutError(
                f"per names {self._axes.names[0]!r}, but {name} has no layout or named dimensions; "
                'give one, such as layout="NCHW", or give per as an axis number'
            )

    def _axes_by_name(self, found: Unwrapped, names: Names, name: str) -> list[int]:
        self._check_named(found, name)
        dims: tuple[Hashable, ...] = plain(found.dims)
        axes = positions_of("per", plain(names.kept_dims), dims, name)
        if self._dim is not None and set(found.dims) != set(names.dims):
            raise AxisError(
                f"{name} has the dimensions {found.dims}, but the first array has {names.dims}; "
                "dim needs them alike, so use per to name those that are kept"
            )
        return list(axes)

    def _places(self, found: Unwrapped, axis: int, wanted: Any, name: str) -> Any:
        """Return the order that gives an axis the labels `wanted`, or None to leave it as it is."""
        assert self.names is not None
        index = found.index(axis)
        if index is None or wanted is None or (labels := plain(index)) == wanted:
            return None
        matches_names = self._by_name or found.channels is not None
        if matches_names and (places := permutation(labels, wanted)) is not None:
            return places
        if self._by_name:
            what = "columns" if found.xarray is None else f"coordinate {found.dims[axis]!r}"
            unshared = set(labels) ^ set(wanted)
            odd = [label for label in (*labels, *wanted) if label in unshared]
            raise DataError(
                f"{name} has the {what} {shown(labels)}, but the data before it has "
                f"{shown(wanted)}{f', and only one has {odd[0]!r}' if odd else ''}; "
                "select the same in both, or give per as an axis number to pool by position"
            )
        self.names = replace(self.names, agree=False)
        return None


def names_of(found: Unwrapped, kept: tuple[bool, ...]) -> Names:
    indexes = tuple(found.index(axis) for axis, keep in enumerate(kept) if keep)
    return Names(found.dims, kept, indexes, found.xarray is None, found.left_out)


def masked(array: Any, mask: Any, name: str) -> Adopted:
    """Load an array, with what `mask` leaves out hidden as in a masked array."""
    if mask is None:
        return locate(load(array, name), name)
    values, dtype, hidden = adopt(load(array, name), name)
    counted = LazyCompanions(mask).with_rank(values.shape, Axes(), name).loaded().where
    outside = broadcast(~np.asarray(counted), values.shape, name)
    return Adopted(values, dtype, outside if hidden is None else np.asarray(hidden | outside))
