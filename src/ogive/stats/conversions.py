"""`Stats` as a pandas frame and as an xarray dataset."""

from collections.abc import Hashable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import MissingExtraError
from ogive.stats import group_labels, levels
from ogive.stats.fields import Field
from ogive.stats.statistics import FIELDS

if TYPE_CHECKING:
    from ogive.inputs.labelled.names import Names
    from ogive.stats.result import Stats

_CHANNEL, _GROUP = "channel", "group"
_RESERVED = {field.name for field in FIELDS} | {"quantile", "bin", "edge", f"{_CHANNEL}_2"}
"""The names that `to_xarray` gives to other things than the groups."""


def with_dimensions(stats: "Stats", names: "Names | None", keepdims: bool) -> "Stats":
    """Give new results the names and coordinates of the dimensions of xarray data.

    They are kept as NumPy's arrays, so that a pickle of the results loads without xarray.
    """
    if names is None or names.is_table or not names.agree or not np.ndim(stats.count):
        return stats
    vars(stats)["_dimensions"] = names.dims if keepdims else names.kept_dims, names.coordinates()
    return stats


def to_pandas(stats: "Stats") -> Any:
    pd, shape = _imported("pandas"), np.shape(stats.count)
    columns: dict[str, Array] = {}
    for field, value in _measured(stats):
        if field.kind == "quantile":
            percents = map(levels.percent, stats.q.tolist())
            columns |= {name: np.ravel(row) for name, row in zip(percents, value, strict=True)}
        elif _is_one_for_each_slice(value, shape):
            columns[field.name] = np.ravel(value)
    dims, coordinates = _dimensions(stats)
    indexes = [
        pd.Index(coordinates[dim][1], name=dim, tupleize_cols=False)
        if dim in coordinates and len(coordinates[dim][1]) == size
        else pd.RangeIndex(size, name=dim)
        for dim, size in zip(dims, stats._kept_shape, strict=True)
        if stats.labels is None or dim in coordinates or len(dims) == 1
    ]
    index = pd.MultiIndex.from_product(indexes) if len(indexes) > 1 else next(iter(indexes), None)
    if stats.groups is not None:
        index = _index_with_groups(pd, _group_columns(stats, set(dims)), index)
    return pd.DataFrame(columns, index, copy=True)


def _index_with_groups(pd: Any, groups: dict[Hashable, Array], channels: Any) -> Any:
    """Return an index that has all of `channels`, if there are any, within each group."""
    parts = [pd.Index(labels, name=name) for name, labels in groups.items()]
    if channels is not None:
        rows = np.tile(np.arange(len(channels)), len(parts[0]))
        parts = [part.repeat(len(channels)) for part in parts]
        parts += [channels.get_level_values(i)[rows] for i in range(channels.nlevels)]
    return pd.MultiIndex.from_arrays(parts) if len(parts) > 1 else parts[0]


def to_xarray(stats: "Stats") -> Any:
    xr, shape = _imported("xarray"), np.shape(stats.count)
    dims, coordinates = _dimensions(stats)
    if stats.groups is not None:
        dim, labels = _group_dimension(stats, {*dims, *coordinates, *_RESERVED})
        dims, coordinates = (dim, *dims), labels | coordinates
    variables: dict[Hashable, Any] = {}
    for field, value in _measured(stats):
        if field.kind == "quantile":
            if len(stats.q):
                level = "q" if "quantile" in dims else "quantile"
                variables[field.name], coordinates[level] = (
                    ((level, *dims), value),
                    (level, stats.q),
                )
        elif isinstance(value, tuple):  # Its parts have one more axis, as a histogram's have bins.
            for part, values in zip(value._fields, value, strict=True):  # type: ignore[attr-defined]
                name = f"{field.name}_{part}"
                variables[name] = (
                    (*dims, {"counts": "bin", "edges": "edge"}.get(part, part)),
                    values,
                )
        elif _is_one_for_each_slice(value, shape):
            variables[field.name] = dims, value
        else:
            at = int(stats.groups is not None)
            axes = _axes_of(field.name, np.shape(value)[at:], shape[at:], dims[at:], coordinates)
            variables[field.name] = (*dims[:at], *axes), value
    names = "dtype", "method", "ddof", "abs", "unit", "rtol"
    # netCDF has no booleans for attributes.
    attrs = {x: int(v) if isinstance(v := getattr(stats, x), bool) else v for x in names}
    coords = {name: x for name, x in coordinates.items() if name not in variables}
    return xr.Dataset(variables, coords, attrs).copy(deep=True)


def _imported(library: str) -> Any:
    try:
        return import_module(library)
    except ImportError as error:
        raise MissingExtraError(
            f"Stats.to_{library} needs {library}: run `pip install {library}`"
        ) from error


def _measured(stats: "Stats") -> Iterator[tuple[Field, Any]]:
    """Given edges belong to no slice, and the histogram has them too."""
    values = ((field, getattr(stats, field.name)) for field in FIELDS if field.name != "edges")
    return ((field, value) for field, value in values if value is not None)


def _is_one_for_each_slice(value: Any, shape: tuple[int, ...]) -> bool:
    return not isinstance(value, tuple) and np.shape(value) == shape


def _group_columns(stats: "Stats", taken: set[Hashable]) -> dict[Hashable, Array]:
    """Return the labels of the groups, as an array for each column, under names not `taken`."""
    groups = stats.groups or ()
    columns = list(zip(*groups, strict=True)) if groups and type(groups[0]) is tuple else [groups]
    names = vars(stats).get("_group_names")
    if not names:
        names = [f"{_GROUP}_{i}" for i in range(len(columns))] if len(columns) > 1 else [_GROUP]
    found: dict[Hashable, Array] = {}
    for name, labels in zip(names, columns if groups else columns * len(names), strict=True):
        found[_unused(name, {*taken, *found})] = group_labels.as_array(labels)
    return found


def _group_dimension(stats: "Stats", taken: set[Hashable]) -> tuple[Hashable, dict[Hashable, Any]]:
    """Return the name of the groups' dimension, and a coordinate along it for each column."""
    columns = _group_columns(stats, taken)
    dim = next(iter(columns)) if len(columns) == 1 else _unused(_GROUP, {*taken, *columns})
    return dim, {name: (dim, labels) for name, labels in columns.items()}


def _unused(name: Hashable, taken: set[Hashable]) -> Hashable:
    while name in taken:
        name = f"{name}_{_GROUP}"
    return name


def _dimensions(stats: "Stats") -> tuple[tuple[Hashable, ...], dict[Hashable, Any]]:
    """Return a name for each kept axis, and coordinates as `(dims, values)` or with attributes."""
    if own := vars(stats).get("_dimensions"):
        return own[0], dict(own[1])
    shape = stats._kept_shape
    dims: list[Hashable] = [f"dim_{axis}" for axis in range(len(shape))]
    if stats.labels is None:
        return (_CHANNEL,) if len(shape) == 1 else tuple(dims), {}
    # With keepdims, the other axes have length 1.
    dims[max(axis for axis, size in enumerate(shape) if size == len(stats.labels))] = _CHANNEL
    alike = len(set(map(type, stats.labels))) == 1
    return tuple(dims), {_CHANNEL: (_CHANNEL, np.array(stats.labels, None if alike else object))}


def _axes_of(
    name: str,
    own_shape: tuple[int, ...],
    shape: tuple[int, ...],
    dims: tuple[Hashable, ...],
    coordinates: dict[Hashable, Any],
) -> tuple[Hashable, ...]:
    """Name the axes of a field of any shape. A matrix between channels adds a coordinate."""
    size = int(np.prod(shape))
    if own_shape != (size, size) or size not in shape:
        return tuple(f"{name}_{axis}" for axis in range(len(own_shape)))
    fitting = [dim for dim, length in zip(dims, shape, strict=True) if length == size]
    dim = next((dim for dim in fitting if dim in coordinates), fitting[-1])
    other = f"{dim}_2"
    if dim in coordinates:
        coordinates[other] = other, coordinates[dim][1]
    return dim, other
