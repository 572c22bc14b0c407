"""The public functions."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ogive.core.checks import flag
from ogive.core.errors import OgiveError, named
from ogive.inputs.in_memory import tensors_in
from ogive.inputs.libraries import library_of
from ogive.inputs.spec import InputSpec
from ogive.measure import order, small
from ogive.measure.dispatch import measure, source_of
from ogive.stats.request import Options, checked_request
from ogive.stats.result import Stats

T = TypeVar("T")
Axis: TypeAlias = int | Sequence[int] | None
Per: TypeAlias = int | str | Sequence[int | str] | None
Dim: TypeAlias = str | Sequence[str] | None
NanPolicy: TypeAlias = Literal["propagate", "omit", "raise"]


def summarize(
    data: Any,
    axis: Axis = None,
    *,
    quantiles: ArrayLike = (),
    method: str = "linear",
    ddof: float = 0,
    moments: int = 2,
    cov: bool = False,
    histogram: bool | ArrayLike = False,
    each: bool = False,
    nan_policy: NanPolicy = "omit",
    per: Per = None,
    dim: Dim = None,
    layout: str | None = None,
    keepdims: bool = False,
    abs: bool = False,
    where: Any = None,
    weights: Any = None,
    equal_samples: bool = False,
    by: Any = None,
    nodata: float | None = None,
    memory: int | str = "1GiB",
    threads: int | None = None,
    progress: bool | None = None,
    client: Any = None,
) -> Stats | Any:
    """Return the exact count, extremes, mean, deviation and quantiles of `data`.

    Args:
        data: An array or tensor; a list, tuple or dict of them, measured as one; a path;
            a `Dataset`; a function that returns a fresh iterator of arrays, which is read as often
            as needed; any other iterable of arrays, which is read once; a Dask array, which is
            read on its scheduler; a pandas, Polars or Arrow frame or column; an open Zarr, h5py or
            netCDF4 array; or an xarray object. An `xarray.Dataset` gives a dict of results by
            variable. It is never modified.
        axis: The axes to reduce, as in NumPy. With it, a list means the stacked array.
        quantiles: Levels in [0, 1].
        method: Any of the 13 of `numpy.quantile`.
        ddof: The variance's divisor is `count - ddof`.
        moments: 4 adds `skew` and `kurtosis`, as SciPy's defaults define them: biased, and 0 for
            a normal distribution. They are NaN for a constant slice, and `ddof` does not apply.
        cov: Also give `cov` and `corr`, the matrices of covariances and correlations between the
            slices. An observation in which some slice's value is left out is left out of both.
        histogram: Also count the finite values of each slice in at most 256 equal bins. Given
            ascending edges instead of True, count the values between them, as `np.histogram` does.
        each: Return a dict with a `Stats` for each file, tensor, column or array, by its name.
        nan_policy: "omit" leaves NaN out, "propagate" makes its slice NaN, "raise" refuses it.
        per: The axes of each array or sample to keep, as numbers or layout letters. For an xarray
            object without `layout`, the names of dimensions.
        dim: For an xarray object, the names of the dimensions to reduce.
        layout: A letter for each axis, such as "NCHW".
        keepdims: Leave the reduced axes in the results, with length 1.
        abs: Measure magnitudes.
        where: A mask of the values that count. It is an array that broadcasts against the data; a
            list or dict with one for each array; the name of a column or coordinate; or, for
            files, the path of other files, which are paired with them by name.
        weights: Finite weights that are not negative, in any form that `where` takes. They act as
            frequencies, and 0 leaves a value out. With one `axis`, 1-D weights lie along it.
            `method` must be "linear", "inverted_cdf" or "averaged_inverted_cdf".
        equal_samples: Make every file or array weigh the same, in each slice and group.
        by: Labels, in any form that `where` takes, or a list of columns or a name such as
            "time.month". Each statistic gains a leading axis, which follows `Stats.groups`.
        nodata: A value to leave out, compared in the data's dtype and before `abs`.
        memory: The bound on working memory beyond the data and the result.
        threads: By default, as many as the process has cores. It never changes a result.
        progress: Whether to show a bar on stderr. By default, for long work on a terminal.
        client: A Dask client, whose workers read the files or the Dask array.

    >>> stats = summarize([[1, 10], [2, 20], [6, 30]], per=1, quantiles=[0.5])
    >>> stats.mean, stats.quantile(0.5)
    (array([ 3., 20.]), array([ 2., 20.]))
    """
    spec = InputSpec(
        axis=axis, per=per, dim=dim, layout=layout, client=client,
        where=where, weights=weights, equal_samples=equal_samples, by=by,
    )  # fmt: skip
    options: Options = {
        "method": method, "nan_policy": nan_policy, "absolute": abs, "keepdims": keepdims,
        "nodata": nodata, "memory": memory, "threads": threads, "progress": progress,
        "moments": moments, "ddof": ddof, "histogram": histogram, "cov": cov,
    }  # fmt: skip
    if each is not False:
        return untraced(_summarize_each)(each, data, spec, quantiles, options)
    return untraced(_summarize)(data, spec, quantiles, options)


def quantile(
    data: Any,
    q: ArrayLike,
    axis: Axis = None,
    *,
    method: str = "linear",
    nan_policy: NanPolicy = "propagate",
    per: Per = None,
    dim: Dim = None,
    layout: str | None = None,
    keepdims: bool = False,
    abs: bool = False,
    where: Any = None,
    weights: Any = None,
    equal_samples: bool = False,
    nodata: float | None = None,
    memory: int | str = "1GiB",
    threads: int | None = None,
    progress: bool | None = None,
    client: Any = None,
) -> Any:
    """Return the exact quantiles `q` of `data`: torch for torch, and NumPy for all else.

    `q` is a number in [0, 1], or a sequence of them, which adds a leading axis. A method that
    picks an element keeps the data's dtype; the others give float64 for integers and float64, and
    float32 for the rest. A slice with nothing to count gives NaN. Gradients flow to tensors: each
    order statistic's weight is shared equally among the elements equal to it. See `summarize` for
    the other arguments.

    >>> import numpy as np
    >>> weights = [np.array([-4.0, 1.0]), np.array([3.0, -2.0, 5.0])]
    >>> float(quantile(weights, 0.4, abs=True, method="inverted_cdf"))
    2.0
    """
    unset = axis is per is dim is layout is where is weights is nodata is progress is client is None
    if (
        unset
        and keepdims is equal_samples is False
        and type(data) is np.ndarray
        and type(q) is float
    ):
        shortcut = untraced(small.quantile_of_array)
        if (found := shortcut(data, q, method, nan_policy, abs, memory, threads)) is not None:
            return found
    spec = InputSpec(
        axis=axis, per=per, dim=dim, layout=layout, client=client,
        where=where, weights=weights, equal_samples=equal_samples,
    )  # fmt: skip
    options: Options = {
        "method": method, "nan_policy": nan_policy, "absolute": abs, "keepdims": keepdims,
        "nodata": nodata, "memory": memory, "threads": threads, "progress": progress,
    }  # fmt: skip
    return _route("quantile", data, spec, q, options)


def median(
    data: Any,
    axis: Axis = None,
    *,
    method: str = "linear",
    return_index: bool = False,
    nan_policy: NanPolicy = "propagate",
    per: Per = None,
    dim: Dim = None,
    layout: str | None = None,
    keepdims: bool = False,
    abs: bool = False,
    where: Any = None,
    weights: Any = None,
    equal_samples: bool = False,
    nodata: float | None = None,
    memory: int | str = "1GiB",
    threads: int | None = None,
    progress: bool | None = None,
    client: Any = None,
) -> Any:
    """Return the exact median of `data`, which is `quantile(data, 0.5, ...)`.

    With `return_index`, which needs a method that picks an element, also return the first position
    along `axis` that holds it: a flat index if there is no `axis`, and -1 if nothing does.

    >>> float(median([7, 1, 4, 2]))
    3.0
    >>> median([[7, 1, 4, 2], [3, 3, 3, 3]], axis=1, method="lower", return_index=True)
    (array([2, 3]), array([3, 0]))
    """
    unset = axis is per is dim is layout is where is weights is nodata is progress is client is None
    if unset and keepdims is equal_samples is return_index is False and type(data) is np.ndarray:
        shortcut = untraced(small.quantile_of_array)
        if (found := shortcut(data, 0.5, method, nan_policy, abs, memory, threads)) is not None:
            return found
    spec = InputSpec(
        axis=axis, per=per, dim=dim, layout=layout, client=client, indexed=return_index,
        where=where, weights=weights, equal_samples=equal_samples,
    )  # fmt: skip
    options: Options = {
        "method": method, "nan_policy": nan_policy, "absolute": abs, "keepdims": keepdims,
        "nodata": nodata, "memory": memory, "threads": threads, "progress": progress,
    }  # fmt: skip
    return _route("median", data, spec, 0.5, options)


def untraced(function: Callable[..., T]) -> Callable[..., T]:
    """Keep `torch.compile` from rewriting the NumPy calls inside `function`."""
    if "torch._dynamo" not in sys.modules:
        return function
    if function not in _UNTRACED:
        _UNTRACED[function] = sys.modules["torch"].compiler.disable(function)
    return _UNTRACED[function]


_UNTRACED: dict[object, Callable[..., Any]] = {}


def _route(call: str, data: Any, spec: InputSpec, q: Any, options: Options) -> Any:
    """Under `torch.compile`, tensors go to an operator that the compiler can trace."""
    if "torch" not in sys.modules:
        return _quantile(call, data, spec, q, options)
    has_operator = spec.client is None and spec.weights is None and spec.equal_samples is False
    if has_operator and sys.modules["torch"].compiler.is_compiling() and tensors_in(data):
        from ogive.measure import autograd

        return autograd.quantile(data, spec, q, options)
    return untraced(_quantile)(call, data, spec, q, options)


def _summarize(data: Any, spec: InputSpec, q: Any, options: Options) -> Any:
    try:
        request = checked_request(q, options)
        if stats := small.summarize(data, spec, request):
            return stats
        if library_of(data) == "dataset":
            from ogive.measure import labelled

            return labelled.by_variable(data, spec, lambda x, own: _summarize(x, own, q, options))
        source = source_of(data, spec, request)
        stats = measure(source, request).stats()
        if source.names is None:
            return stats
        from ogive.stats.conversions import with_dimensions

        return with_dimensions(stats, source.names, request.keepdims)
    except OgiveError as error:
        error._call = "summarize: "
        raise


def _summarize_each(each: Any, data: Any, spec: InputSpec, q: Any, options: Options) -> Any:
    from ogive.measure.each import summarize_each

    def one(part: Any, own: InputSpec, changes: Options) -> Any:
        return _summarize(part, own, q, options | changes)

    with named("summarize"):
        if not flag("each", each):
            return one(data, spec, {})
        return summarize_each(data, spec, checked_request(q, options), one)


def _quantile(call: str, data: Any, spec: InputSpec, q: Any, options: Options) -> Any:
    try:
        request, tensors = checked_request(q, options), tensors_in(data)
        if spec.indexed is not False and flag("return_index", spec.indexed):
            order.check_indexed(spec, request.method_name)
        if spec.weights is not None or spec.equal_samples is not False:
            weighs = flag("equal_samples", spec.equal_samples) or spec.weights is not None
            if weighs and _needs_gradients(tensors + tensors_in(spec.weights)):
                raise order.no_gradients()
        if tensors and _needs_gradients(tensors):
            from ogive.measure import autograd

            source_of(data, spec, request)  # This raises the errors of bad data.
            return autograd.checked_quantile(data, spec, request)
        if (found := small.quantile(data, spec, request)) is not None:
            return found
        if library_of(data) == "dataset":
            from ogive.measure import labelled

            each = labelled.by_variable(
                data, spec, lambda x, own: _quantile(call, x, own, q, options)
            )
            return each if spec.dim is None else labelled.joined(each, spec.indexed)
        source = source_of(data, spec, request)
        found = order.quantiles(source, request, bool(tensors), spec.indexed)
        if spec.dim is None:
            return found
        from ogive.measure import labelled

        return labelled.data_arrays(found, source, request, call)
    except OgiveError as error:
        error._call = f"{call}: "
        raise


def _needs_gradients(tensors: list[Any]) -> bool:
    return any(x.requires_grad for x in tensors) and sys.modules["torch"].is_grad_enabled()
