"""The public functions `mad` and `trim_mean`."""

import math
import numbers
from typing import Any, Literal

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import as_tensor
from ogive.core.checks import number
from ogive.core.errors import ArgumentError, named
from ogive.inputs.in_memory import tensors_in
from ogive.inputs.libraries import library_of
from ogive.inputs.spec import InputSpec
from ogive.kernels.methods import Robust
from ogive.measure import labelled
from ogive.measure.api import Axis, Dim, NanPolicy, Per, untraced
from ogive.measure.dispatch import measure, source_of
from ogive.stats.request import Options, checked_request

_NORMAL_MAD = 0.6744897501960817
"""The median absolute deviation of the standard normal distribution: its third quartile."""


def mad(
    data: Any,
    axis: Axis = None,
    *,
    scale: float | Literal["normal"] = 1.0,
    nan_policy: NanPolicy = "propagate",
    per: Per = None,
    dim: Dim = None,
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
    """Return the exact median absolute deviation, `median(|data - median(data)|) / scale`.

    The median, the deviations and the result are float64. `scale` is a positive number, or "normal"
    to estimate the standard deviation of normally distributed data. Tensors give a tensor, without
    gradients. A slice with nothing to count gives NaN. See `summarize` for the other arguments.

    >>> float(mad([1, 2, 4, 7, 1000]))
    3.0
    >>> mad([[1, 2, 4], [10, 30, 31]], axis=1, scale="normal")
    array([1.48260222, 1.48260222])
    """
    spec = InputSpec(axis=axis, per=per, dim=dim, layout=layout, where=where, client=client)
    options: Options = {
        "method": "linear", "nan_policy": nan_policy, "absolute": abs, "keepdims": keepdims,
        "nodata": nodata, "memory": memory, "threads": threads, "progress": progress,
    }  # fmt: skip
    return untraced(_mad)(data, spec, options, scale)


def trim_mean(
    data: Any,
    proportion: float,
    axis: Axis = None,
    *,
    nan_policy: NanPolicy = "propagate",
    per: Per = None,
    dim: Dim = None,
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
    """Return the float64 mean of `data`, after cutting `int(proportion * n)` values from each end.

    `proportion` is in [0, 0.5], and `n` is the number of values that count in a slice. Tensors give
    a tensor, without gradients. A slice with nothing left gives NaN. See `summarize` for the other
    arguments.

    >>> float(trim_mean([1, 2, 3, 7, 1000], 0.2))
    4.0
    """
    spec = InputSpec(axis=axis, per=per, dim=dim, layout=layout, where=where, client=client)
    options: Options = {
        "method": "linear", "nan_policy": nan_policy, "absolute": abs, "keepdims": keepdims,
        "nodata": nodata, "memory": memory, "threads": threads, "progress": progress,
    }  # fmt: skip
    return untraced(_trim_mean)(data, spec, options, proportion)


def _mad(data: Any, spec: InputSpec, options: Options, scale: Any) -> Any:
    with named("mad"):
        allowed = 'a positive number or "normal"'
        if not isinstance(scale, str):
            scale = number("scale", scale, numbers.Real, allowed)
        elif scale.lower() == "normal":
            scale = _NORMAL_MAD
        if isinstance(scale, str) or not 0 < scale < math.inf:
            raise ArgumentError(f"scale must be {allowed}, not {scale!r}")
        return _measure(data, spec, options, Robust(trims=False), float(scale))


def _trim_mean(data: Any, spec: InputSpec, options: Options, proportion: Any) -> Any:
    with named("trim_mean"):
        proportion = number("proportion", proportion, numbers.Real, "a number from 0 to 0.5")
        if not 0 <= proportion <= 0.5:
            hint = (
                f"; for {proportion:g}% use {proportion / 100:g}" if 1 <= proportion <= 50 else ""
            )
            raise ArgumentError(
                f"proportion is cut from each end, so it must be from 0 to 0.5, not {proportion}"
                + hint
            )
        return _measure(data, spec, options, Robust(True, float(proportion)), 1.0)


def _measure(data: Any, spec: InputSpec, options: Options, robust: Robust, scale: float) -> Any:
    request = checked_request((), options).replace(robust=robust, scalar=True)
    if library_of(data) == "dataset":
        each = labelled.by_variable(
            data, spec, lambda x, own: _measure(x, own, options, robust, scale)
        )
        return each if spec.dim is None else labelled.joined(each, False)
    source = source_of(data, spec, request)
    values = measure(source, request).values("robust")
    if scale != 1:
        with np.errstate(over="ignore"):
            values /= scale
    if source.tensors or tensors_in(data):
        return as_tensor(values, dtypes.FLOAT64).to(source.home or "cpu")
    return values[()] if spec.dim is None else labelled.data_arrays(values, source, request, "")
