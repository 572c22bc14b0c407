"""The operators of `fn.reductions`, which reduce each sample over some of its axes."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ogive.core import checks
from ogive.core.batch import ValueInfo
from ogive.core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType
from ogive.core.errors import DataError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike
from ogive.fn._operands import letters_of, named_axes, numbered_axes, operand
from ogive.graph import views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.reduction import reduced
from ogive.graph.run import MOST_VALUES, refuse

Axes: TypeAlias = int | Sequence[int] | None


@operator("reductions.sum")
def sum(
    data: Data,
    /,
    *,
    axes: Axes = None,
    axis_names: str | None = None,
    keep_dims: bool = False,
    dtype: DTypeLike = None,
) -> Data:
    """Add up the values along some axes. Integers are added exactly, and floats in float64.

    Args:
        data: The values to reduce.
        axes: The axes to reduce. The default is all of them, and an empty list is none.
        axis_names: The same axes, as letters of the layout.
        keep_dims: Whether the reduced axes stay, with a length of 1.
        dtype: The output's dtype. The default is 64 bits for integers, and for floats
            float32, or float64 if they have it.

    Examples:
        >>> sum(np.array([[200, 100], [1, 2]], np.uint8), axes=1)
        array([300,   3], dtype=uint64)
    """
    return _reduce("sum", data, axes, axis_names, keep_dims, dtype)


@operator("reductions.mean")
def mean(
    data: Data,
    /,
    *,
    axes: Axes = None,
    axis_names: str | None = None,
    keep_dims: bool = False,
    dtype: DTypeLike = None,
) -> Data:
    """Average the values along some axes.

    Args:
        data: The values to reduce.
        axes: The axes to reduce. The default is all of them, and an empty list is none.
        axis_names: The same axes, as letters of the layout.
        keep_dims: Whether the reduced axes stay, with a length of 1.
        dtype: The output's dtype. The default is float32, or float64 for float64 values.

    Examples:
        >>> mean(np.array([[1, 7], [5, 5]]), axes=1)
        array([4., 5.], dtype=float32)
    """
    return _reduce("mean", data, axes, axis_names, keep_dims, dtype)


@operator("reductions.mean_square")
def mean_square(
    data: Data,
    /,
    *,
    axes: Axes = None,
    axis_names: str | None = None,
    keep_dims: bool = False,
    dtype: DTypeLike = None,
) -> Data:
    """Average the squares of the values along some axes.

    Args:
        data: The values to reduce.
        axes: The axes to reduce. The default is all of them, and an empty list is none.
        axis_names: The same axes, as letters of the layout.
        keep_dims: Whether the reduced axes stay, with a length of 1.
        dtype: The output's dtype. The default is float32, or float64 for float64 values.

    Examples:
        >>> mean_square(np.array([[1, 7], [5, 5]]), axes=0)
        array([13., 37.], dtype=float32)
    """
    return _reduce("mean_square", data, axes, axis_names, keep_dims, dtype)


@operator("reductions.rms")
def rms(
    data: Data,
    /,
    *,
    axes: Axes = None,
    axis_names: str | None = None,
    keep_dims: bool = False,
    dtype: DTypeLike = None,
) -> Data:
    """Return the square root of the mean of the squares along some axes.

    Args:
        data: The values to reduce.
        axes: The axes to reduce. The default is all of them, and an empty list is none.
        axis_names: The same axes, as letters of the layout.
        keep_dims: Whether the reduced axes stay, with a length of 1.
        dtype: The output's dtype. The default is float32, or float64 for float64 values.

    Examples:
        >>> rms(np.array([[1, 7], [5, 5]]), axes=1)
        array([5., 5.], dtype=float32)
    """
    return _reduce("rms", data, axes, axis_names, keep_dims, dtype)


@operator("reductions.min")
def min(
    data: Data,
    /,
    *,
    axes: Axes = None,
    axis_names: str | None = None,
    keep_dims: bool = False,
) -> Data:
    """Return the least value along some axes. NaN is skipped.

    Args:
        data: The values to reduce.
        axes: The axes to reduce. The default is all of them, and an empty list is none.
        axis_names: The same axes, as letters of the layout.
        keep_dims: Whether the reduced axes stay, with a length of 1.

    Examples:
        >>> min(np.array([[1, 7], [5, 5]]), axes=1)
        array([1, 5])
    """
    return _reduce("min", data, axes, axis_names, keep_dims)


@operator("reductions.max")
def max(
    data: Data,
    /,
    *,
    axes: Axes = None,
    axis_names: str | None = None,
    keep_dims: bool = False,
) -> Data:
    """Return the greatest value along some axes. NaN is skipped.

    Args:
        data: The values to reduce.
        axes: The axes to reduce. The default is all of them, and an empty list is none.
        axis_names: The same axes, as letters of the layout.
        keep_dims: Whether the reduced axes stay, with a length of 1.

    Examples:
        >>> max(np.array([[1, 7], [5, 5]]), axes=1)
        array([7, 5])
    """
    return _reduce("max", data, axes, axis_names, keep_dims)


@operator("reductions.variance", data=1)
def variance(
    data: Data,
    mean: Data,
    /,
    *,
    axes: Axes = None,
    axis_names: str | None = None,
    keep_dims: bool = False,
    ddof: int = 0,
) -> Data:
    """Return the variance about a given mean along some axes.

    Args:
        data: The values to reduce.
        mean: The mean of each slice, with or without the reduced axes, or one number for all.
        axes: The axes to reduce. The default is all of them, and an empty list is none.
        axis_names: The same axes, as letters of the layout.
        keep_dims: Whether the reduced axes stay, with a length of 1.
        ddof: The sum of squared deviations is divided by `count - ddof`.

    Examples:
        >>> x = np.array([[1, 7], [5, 5]])
        >>> variance(x, mean(x, axes=1), axes=1)
        array([9., 0.], dtype=float32)
    """
    return _spread("mean_square", data, mean, axes, axis_names, keep_dims, ddof)


@operator("reductions.std_dev", data=1)
def std_dev(
    data: Data,
    mean: Data,
    /,
    *,
    axes: Axes = None,
    axis_names: str | None = None,
    keep_dims: bool = False,
    ddof: int = 0,
) -> Data:
    """Return the standard deviation about a given mean along some axes.

    Args:
        data: The values to reduce.
        mean: The mean of each slice, with or without the reduced axes, or one number for all.
        axes: The axes to reduce. The default is all of them, and an empty list is none.
        axis_names: The same axes, as letters of the layout.
        keep_dims: Whether the reduced axes stay, with a length of 1.
        ddof: The sum of squared deviations is divided by `count - ddof`.

    Examples:
        >>> x = np.array([[1, 7], [5, 5]])
        >>> std_dev(x, mean(x, axes=1), axes=1)
        array([3., 0.], dtype=float32)
    """
    return _spread("rms", data, mean, axes, axis_names, keep_dims, ddof)


def _reduce(
    name: str, data: Any, axes: Any, axis_names: Any, keep_dims: Any, dtype: Any = None
) -> Lazy:
    wanted, keep = read.dtype_of(dtype), read.switch("keep_dims", keep_dims)
    x, chosen = _with_axes(data, axes, axis_names)
    result = reduced(x, chosen, name, wanted or _default_dtype(name, x.dtype))
    if name in ("min", "max"):
        result = result._replace(info=ValueInfo(x.info.scale))
    return result if keep else _without(result, chosen)


def _spread(
    name: str, data: Any, mean: Any, axes: Any, axis_names: Any, keep_dims: Any, ddof: Any
) -> Lazy:
    keep = read.switch("keep_dims", keep_dims)
    ddof = checks.whole("ddof", ddof, -MOST_VALUES, MOST_VALUES)
    x, chosen = _with_axes(data, axes, axis_names)
    centre = _centres(x, chosen, operand(mean))
    result = reduced(x, chosen, name, _default_dtype(name, x.dtype), centre, ddof)
    return result if keep else _without(result, chosen)


def _with_axes(data: Any, axes: Any, axis_names: Any) -> tuple[Lazy, list[int]]:
    """Return the input, and the axes to reduce."""
    named = read.at_most_one(axis_names=axis_names, axes=axes)
    numbers = read.constant("axes", axes) if named == "axes" else None
    x = operand(data)
    if numbers is not None:
        return x, numbered_axes(x, numbers)[0].tolist()
    return x, named_axes(x, letters_of(axis_names) or "") if named else list(range(x.ndim))


def _default_dtype(name: str, dtype: DType) -> DType:
    if name in ("min", "max"):
        return dtype
    if name == "sum" and dtype.kind != "f":
        return UINT64 if dtype.kind == "u" else INT64
    return FLOAT64 if dtype is FLOAT64 else FLOAT32


def _centres(x: Lazy, axes: list[int], mean: Lazy) -> Lazy:
    """Return `mean` in the shape that `x` has after a reduction that keeps its axes."""
    shapes = x.shapes.copy()
    shapes[:, axes] = 1
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    given = np.ones_like(shapes)
    if mean.ndim in (x.ndim, len(kept)):
        given[:, kept if mean.ndim < x.ndim else slice(None)] = mean.shapes
    refuse(
        ((given != shapes) & (given != 1)).any(axis=1)
        | (given.prod(axis=1) != mean.shapes.prod(axis=1)),
        lambda i: (
            f"mean has shape {mean.shape(i)}, but the result has "
            f"{tuple(shapes[i, kept].tolist())}; reduce the mean over the same axes"
        ),
        DataError,
    )
    return views.broadcast(views.reshaped(mean, given, ""), shapes)


def _without(x: Lazy, axes: list[int]) -> Lazy:
    """Drop some axes of length 1."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return views.reshaped(
        x, x.shapes[:, kept], x.layout and "".join(x.layout[axis] for axis in kept)
    )
