"""The public functions."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from ogive.core.adopt import as_tensor
from ogive.core.checks import flag
from ogive.core.errors import OgiveError
from ogive.inputs.kinds import source_of, tensors_in
from ogive.measure import order, small
from ogive.measure.dispatch import measure
from ogive.stats.request import request
from ogive.stats.result import Stats

T = TypeVar("T")
Axis: TypeAlias = int | Sequence[int] | None
Per: TypeAlias = int | str | Sequence[int | str] | None
NanPolicy: TypeAlias = Literal["propagate", "omit", "raise"]


def summarize(
    data: Any,
    axis: Axis = None,
    *,
    quantiles: ArrayLike = (),
    method: str = "linear",
    ddof: float = 0,
    histogram: bool = False,
    nan_policy: NanPolicy = "omit",
    per: Per = None,
    layout: str | None = None,
    keepdims: bool = False,
    abs: bool = False,
    where: Any = None,
    nodata: float | None = None,
    memory: int | str = "1GiB",
    threads: int | None = None,
    progress: bool | None = None,
    client: Any = None,
) -> Stats:
    """Return the exact count, extremes, mean, deviation and quantiles of `data`.

    Args:
        data: An array or tensor; a list, tuple or dict of them, pooled where they lie; a path;
            a `Dataset`; a function that returns a fresh iterator of arrays, which is read as often
            as needed; any other iterable of arrays, which is read once; or a Dask array, which is
            read on its scheduler. It is never modified.
        axis: The axes to reduce, as in NumPy. With it, a list means the stacked array.
        quantiles: Levels in [0, 1].
        method: Any of the 13 of `numpy.quantile`.
        ddof: The variance's divisor is `count - ddof`.
        histogram: Also count the finite values of each slice in at most 256 equal bins.
        nan_policy: "omit" leaves NaN out, "propagate" makes its slice NaN, "raise" refuses it.
        per: The axes of each array or sample to keep, as numbers or layout letters.
        layout: A letter for each axis, such as "NCHW".
        keepdims: Leave the reduced axes in the results, with length 1.
        abs: Measure magnitudes.
        where: A broadcastable mask of the values that count, or a list with one for each array.
        nodata: A value to leave out, compared in the data's dtype and before `abs`.
        memory: The bound on working memory beyond the data and the result.
        threads: By default, as many as the process has cores. It never changes a result.
        progress: Whether to show a bar on stderr. By default, for long work on a terminal.
        client: A Dask client, whose workers read the files or the Dask array.

    >>> stats = summarize([[1, 10], [2, 20], [6, 30]], per=1, quantiles=[0.5])
    >>> stats.mean, stats.quantile(0.5)
    (array([ 3., 20.]), array([ 2., 20.]))
    """
    options = method, nan_policy, abs, keepdims, nodata, memory, threads, progress
    return untraced(_summarize)(
        data, client, quantiles, axis, per, layout, where, ddof, histogram, *options
    )


def quantile(
    data: Any,
    q: ArrayLike,
    axis: Axis = None,
    *,
    method: str = "linear",
    nan_policy: NanPolicy = "propagate",
    per: Per = None,
    layout: str | None = None,
    keepdims: bool = False,
    abs: bool = False,
    where: Any = None,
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
    options = method, nan_policy, abs, keepdims, nodata, memory, threads, progress
    return _route("quantile", data, client, q, axis, per, layout, where, False, *options)


def median(
    data: Any,
    axis: Axis = None,
    *,
    method: str = "linear",
    return_index: bool = False,
    nan_policy: NanPolicy = "propagate",
    per: Per = None,
    layout: str | None = None,
    keepdims: bool = False,
    abs: bool = False,
    where: Any = None,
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
    options = method, nan_policy, abs, keepdims, nodata, memory, threads, progress
    return _route("median", data, client, 0.5, axis, per, layout, where, return_index, *options)


def _compiling() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].compiler.is_compiling())


def untraced(function: Callable[..., T]) -> Callable[..., T]:
    """Keep `torch.compile` from rewriting the NumPy calls inside `function`."""
    if "torch._dynamo" not in sys.modules:
        return function
    if function not in _UNTRACED:
        _UNTRACED[function] = sys.modules["torch"].compiler.disable(function)
    return _UNTRACED[function]


_UNTRACED: dict[object, Callable[..., Any]] = {}


def _route(call: str, data: Any, client: Any, *arguments: Any) -> Any:
    if client is None and _compiling() and tensors_in(data):
        from ogive.measure import autograd

        return autograd.quantile(data, *arguments)
    return untraced(_quantile)(call, data, client, *arguments)


def _summarize(
    data: Any,
    client: Any,
    q: Any,
    axis: Any,
    per: Any,
    layout: Any,
    where: Any,
    ddof: Any,
    histogram: Any,
    *options: Any,
) -> Stats:
    try:
        asked = request(q, *options, True, ddof, histogram)
        plain = axis is per is layout is where is client is None
        block = small.block_of(data, asked) if plain else None
        stats = block and small.stats(block, asked)
        if stats:
            return stats
        source = source_of(data, axis, per, layout, where, asked, client=client)
        return measure(source, asked).stats()
    except OgiveError as error:
        error._call = "summarize: "
        raise


def _quantile(
    call: str,
    data: Any,
    client: Any,
    q: Any,
    axis: Any,
    per: Any,
    layout: Any,
    where: Any,
    indexed: Any,
    *options: Any,
) -> Any:
    try:
        asked, tensors = request(q, *options), tensors_in(data)
        indexed = indexed is not False and flag("return_index", indexed)
        if (
            tensors
            and any(x.requires_grad for x in tensors)
            and sys.modules["torch"].is_grad_enabled()
        ):
            from ogive.measure import autograd

            source_of(data, axis, per, layout, where, asked, indexed, client)  # For its errors.
            levels = asked.q.item() if asked.scalar else asked.q.tolist()
            return autograd.quantile(
                data, levels, axis, per, layout, where, indexed, *asked.options
            )
        plain = per is layout is where is client is None and not indexed and len(asked.q)
        if plain and (block := small.block_of(data, asked, axis)):
            found = (small.quantiles if axis is None else small.quantiles_along)(block, asked)
            if found is not None:
                values, dtype = found
                if axis is not None:
                    axis %= data.ndim
                    values = values.reshape(-1, *data.shape[:axis], *data.shape[axis + 1 :])
                values = values[0] if asked.scalar else values
                return as_tensor(values, dtype) if tensors else values
        source = source_of(data, axis, per, layout, where, asked, indexed, client)
        return order.quantiles(source, asked, bool(tensors), indexed)
    except OgiveError as error:
        error._call = f"{call}: "
        raise
