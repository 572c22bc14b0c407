"""The public functions."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from ogive.core.adopt import as_tensor, is_tensor
from ogive.core.errors import OgiveError
from ogive.measure import small
from ogive.measure.engine import measure
from ogive.measure.inputs import source_of
from ogive.measure.request import Request, request
from ogive.stats.result import Stats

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
) -> Stats:
    """Return the exact count, extremes, mean, deviation and quantiles of `data`.

    Args:
        data: An array or tensor; a list, tuple or dict of them, pooled where they lie; a path;
            or a `Dataset`. It is never modified.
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

    >>> stats = summarize([[1, 10], [2, 20], [6, 30]], per=1, quantiles=[0.5])
    >>> stats.mean, stats.quantile(0.5)
    (array([ 3., 20.]), array([ 2., 20.]))
    """
    try:
        options = method, nan_policy, abs, keepdims, nodata, memory, threads, progress
        asked = request(quantiles, *options, True, ddof, histogram)
        plain = axis is per is layout is where is None
        if (
            plain
            and (block := small.block_of(data, asked))
            and (stats := small.stats(block, asked))
        ):
            return stats
        return measure(source_of(data, axis, per, layout, where, asked)[0], asked).stats()
    except OgiveError as error:
        error._call = "summarize: "
        raise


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
) -> Any:
    """Return the exact quantiles `q` of `data`: torch for torch, and NumPy for all else.

    `q` is a number in [0, 1], or a sequence of them, which adds a leading axis. A method that
    picks an element keeps the data's dtype; the others give float64 for integers and float64, and
    float32 for the rest. A slice with nothing to count gives NaN. See `summarize` for the other
    arguments.

    >>> import numpy as np
    >>> weights = [np.array([-4.0, 1.0]), np.array([3.0, -2.0, 5.0])]
    >>> float(quantile(weights, 0.4, abs=True, method="inverted_cdf"))
    2.0
    """
    try:
        asked = request(q, method, nan_policy, abs, keepdims, nodata, memory, threads, progress)
        return _quantile(data, axis, per, layout, where, asked)
    except OgiveError as error:
        error._call = "quantile: "
        raise


def median(
    data: Any,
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
) -> Any:
    """Return the exact median of `data`, which is `quantile(data, 0.5, ...)`.

    >>> float(median([7, 1, 4, 2])), int(median([7, 1, 4, 2], method="lower"))
    (3.0, 2)
    """
    try:
        asked = request(0.5, method, nan_policy, abs, keepdims, nodata, memory, threads, progress)
        return _quantile(data, axis, per, layout, where, asked)
    except OgiveError as error:
        error._call = "median: "
        raise


def _quantile(data: Any, axis: Axis, per: Per, layout: Any, where: Any, asked: Request) -> Any:
    plain = axis is per is layout is where is None
    if (
        plain
        and (block := small.block_of(data, asked))
        and (found := small.quantiles(block, asked))
    ):
        values, dtype = found[0][0] if asked.scalar else found[0], found[1]
        return as_tensor(values, dtype) if is_tensor(data) else values
    source, tensors = source_of(data, axis, per, layout, where, asked)
    results = measure(source, asked)
    return as_tensor(results.quantiles(), results.dtype) if tensors else results.quantiles()
