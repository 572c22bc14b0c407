"""Results for xarray's objects: one for each variable of a `Dataset`, with the data's names."""

import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from ogive.core.axes import dimension_names, positions_of
from ogive.core.errors import ArgumentError, DTypeError, OgiveError
from ogive.inputs.labelled.named import named
from ogive.inputs.libraries import library_of
from ogive.inputs.source import Source
from ogive.inputs.spec import InputSpec
from ogive.sources.faults import counted, note, some
from ogive.stats.request import Request

T = TypeVar("T")


def by_variable(
    dataset: Any, spec: InputSpec, measure: Callable[[Any, InputSpec], T]
) -> dict[Hashable, T]:
    """Measure each variable of numbers. `per` and `dim` apply to the dimensions that it has."""
    spec.check_dim()
    given = () if spec.per is None else dimension_names(spec.per, ())
    if spec.axis is not None or spec.layout is not None or not _are_names(given):
        raise ArgumentError(
            "the variables of an xarray Dataset have no common order of axes; "
            "name dimensions with per or dim, and leave axis and layout out"
        )
    keyword, dims = "per" if spec.dim is None else "dim", tuple(dataset.dims)
    names = given if spec.dim is None else dimension_names(spec.dim, dims)
    positions_of(keyword, names, dims, "the Dataset")
    results = {}
    for name, (variable, companions) in _measurable(dataset, spec).items():
        has = [dim for dim in names if dim in variable.dims]
        own = spec.replace(**companions, **{keyword: has[0] if len(has) == 1 else has})
        try:
            results[name] = measure(variable, own)
        except OgiveError as error:
            error.add_note(f"This was raised for the variable {name!r}.")
            raise
    return results


def _are_names(items: tuple[Any, ...]) -> bool:
    return all(isinstance(item, str) for item in items)


def _measurable(dataset: Any, spec: InputSpec) -> dict[Hashable, tuple[Any, dict[str, Any]]]:
    """Return the variables to measure, each with its companions, and note the others."""
    given = {"where": spec.where, "weights": spec.weights, "by": spec.by}
    dataset, where, weights, by, *_ = named(dataset, *given.values())
    arrays = ("where", where), ("weights", weights), *(("by", column) for column in by)
    needed = [
        (keyword, x) for keyword, each in arrays if library_of(each) == "xarray" for x in each.dims
    ]
    found, left_out = {}, []
    for name, variable in dataset.data_vars.items():
        if variable.dtype.kind not in "biuf" and "float" not in variable.dtype.name:
            left_out.append(f"{name}: no numbers")
        elif lacking := [(keyword, dim) for keyword, dim in needed if dim not in variable.dims]:
            left_out.append(f"{name}: no dimension {lacking[0][1]!r}, which {lacking[0][0]} has")
        else:
            found[name] = variable, {x: _for_variable(x, each, name) for x, each in given.items()}
    if not found:
        listing = f" ({some(left_out, 8)})" if left_out else ""
        raise DTypeError(f"the Dataset has no variable to measure{listing}")
    if left_out:
        note(f"left out {counted(len(left_out), 'variable')} ({some(left_out, 8)})")
    return found


def _for_variable(keyword: str, given: Any, name: Hashable) -> Any:
    """A dict or a `Dataset` has a companion for each variable."""
    if not isinstance(given, Mapping):
        return given
    if name not in given:
        what = "mask" if keyword == "where" else "entry"
        raise ArgumentError(f"{keyword} has no {what} for the variable {name!r}; add one, or None")
    return given[name]


def joined(results: Mapping[Hashable, Any], indexed: bool) -> Any:
    """Return the `DataArray` of each variable as one `Dataset`, or as two if they come in pairs."""
    xr = sys.modules["xarray"]
    if not indexed:
        return xr.Dataset(results)
    return tuple(xr.Dataset({name: pair[i] for name, pair in results.items()}) for i in range(2))


def data_arrays(found: Any, source: Source, request: Request, call: str) -> Any:
    """Return the values that `quantile` or `median` found as a `DataArray`, and indices too."""
    names = source.names
    assert names is not None
    dims = names.dims if request.keepdims else names.kept_dims
    if not request.scalar and "quantile" in dims:
        raise ArgumentError(
            "the result needs a dimension called 'quantile', but the data has one; rename that"
        )
    if (data := names.xarray) is None:
        name, attrs, coords = None, {}, names.coordinates()
    else:  # These keep their indexes, such as that of a stacked dimension.
        reduced = [key for key, x in data.coords.items() if not set(x.dims) <= {*names.kept_dims}]
        name, attrs, coords = data.name, data.attrs, data.drop_vars(reduced).coords
    dims = dims if request.scalar else ("quantile", *dims)
    values, *indices = found if isinstance(found, tuple) else (found,)
    xr = sys.modules["xarray"]
    result = xr.DataArray(values, coords, dims, name, dict(attrs))
    if call == "quantile" and not (request.scalar and "quantile" in dims):
        result = result.assign_coords(quantile=request.q[0] if request.scalar else request.q)
    return (result, xr.DataArray(indices[0], coords, dims, name)) if indices else result
