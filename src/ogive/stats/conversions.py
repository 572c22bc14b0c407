"""`Stats` as a pandas frame and as an xarray dataset."""

from collections.abc import Hashable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import MissingExtraError
from ogive.stats import levels
from ogive.stats.fields import Field
from ogive.stats.statistics import FIELDS

if TYPE_CHECKING:
    from ogive.inputs.labelled.names import Names
    from ogive.stats.result import Stats

_CHANNEL = "channel"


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
        for dim, size in zip(dims, shape, strict=True)
        if stats.labels is None or dim in coordinates or len(shape) == 1
    ]
    index = pd.MultiIndex.from_product(indexes) if len(indexes) > 1 else next(iter(indexes), None)
    return pd.DataFrame(columns, index, copy=True)


def to_xarray(stats: "Stats") -> Any:
    xr, shape = _imported("xarray"), np.shape(stats.count)
    dims, coordinates = _dimensions(stats)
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
            variables[field.name] = _axes_of(field.name, value, shape, dims, coordinates), value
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


def _dimensions(stats: "Stats") -> tuple[tuple[Hashable, ...], dict[Hashable, Any]]:
    """Return a name for each axis, and coordinates as `(dims, values)` or with attributes too."""
    if own := vars(stats).get("_dimensions"):
        return own[0], dict(own[1])
    shape = np.shape(stats.count)
    dims: list[Hashable] = [f"dim_{axis}" for axis in range(len(shape))]
    if stats.labels is None:
        return (_CHANNEL,) if len(shape) == 1 else tuple(dims), {}
    # With keepdims, the other axes have length 1.
    dims[max(axis for axis, size in enumerate(shape) if size == len(stats.labels))] = _CHANNEL
    alike = len(set(map(type, stats.labels))) == 1
    return tuple(dims), {_CHANNEL: (_CHANNEL, np.array(stats.labels, None if alike else object))}


def _axes_of(
    name: str,
    value: Array,
    shape: tuple[int, ...],
    dims: tuple[Hashable, ...],
    coordinates: dict[Hashable, Any],
) -> tuple[Hashable, ...]:
    """Name the axes of a field of any shape. A matrix between channels adds a coordinate."""
    size = int(np.prod(shape))
    if np.shape(value) != (size, size) or size not in shape:
        return tuple(f"{name}_{axis}" for axis in range(np.ndim(value)))
    fitting = [dim for dim, length in zip(dims, shape, strict=True) if length == size]
    dim = next((dim for dim in fitting if dim in coordinates), fitting[-1])
    other = f"{dim}_2"
    if dim in coordinates:
        coordinates[other] = other, coordinates[dim][1]
    return dim, other
