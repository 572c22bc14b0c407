"""The `coord_transform` operator."""

from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import FLOAT32, Array, DType
from ogive.core.errors import ArgumentError, DataError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._frames import per_frame_arguments
from ogive.fn._operands import operand, rescaled
from ogive.graph import pointwise, small, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import check_growth, current, refuse
from ogive.kernels.stages.terms import Apply, Read, Term

_MOST_COORDINATES = 256


@operator(data=1)
@per_frame_arguments("M", "T", "MT")
@read.ignore_float_errors
def coord_transform(
    data: Data,
    /,
    *,
    M: PerSample | None = None,
    T: PerSample | None = None,
    MT: PerSample | None = None,
    dtype: DTypeLike = "float32",
) -> Data:
    """Map each point p, which lies along the last axis, to M p + T.

    A matrix may be given as a flat list, row by row, or as one number, which is put on its
    diagonal. `M`, `T` and `MT` may vary by frame.

    Args:
        data: The points, or the pixels, with n coordinates each.
        M: A matrix of m rows and n columns, by default the identity. The result has m coordinates.
        T: The m numbers to add, or one for all.
        MT: Instead of both, a matrix whose last column is T, as `transforms` makes.
        dtype: The output's dtype.

    Examples:
        >>> coord_transform(np.array([[1, 2], [3, 4]]), M=[[1, 1]], T=10).tolist()
        [[13.0], [17.0]]
    """
    wanted = read.dtype_of(dtype) or FLOAT32
    if MT is not None and (M is not None or T is not None):
        raise ArgumentError("MT holds both M and T; give it alone, or give those")
    x = rescaled(operand(data))
    if not x.ndim:
        raise DataError("the input is a scalar; give points, with coordinates along the last axis")
    if not current().size:
        return x._replace(term=pointwise.cast(x.term, wanted))
    counts = x.shapes[:, -1]
    count = int(counts[0])
    refuse(
        (counts != count) | (not 1 <= count <= _MOST_COORDINATES),
        lambda i: (
            f"the last axis has length {counts[i]}; give all points the same number of "
            f"coordinates, from 1 to {_MOST_COORDINATES}"
        ),
        DataError,
    )
    if MT is None:
        linear = _matrix("M", 1 if M is None else M, count, count)
        shift = read.rows("T", 0 if T is None else T, [1, linear.shape[1]])
    else:
        matrices = _matrix("MT", MT, count, count + 1)
        linear, shift = matrices[:, :, :-1], matrices[:, :, -1]
    real, shapes = dtypes.work(x.dtype), x.shapes.copy()
    shapes[:, -1] = linear.shape[1]
    check_growth(shapes, x.shapes)
    if linear.shape[1] <= _MOST_COORDINATES and (points := small.values_of(x)) is not None:
        moved = pointwise.saturated(_at_once(points, linear, shift, real), wanted)
        return small.holding(np.ascontiguousarray(moved), x, x.layout)
    y = _formula(x, shapes, linear, shift, real)
    return y._replace(term=pointwise.cast(y.term, wanted))


def _matrix(name: str, value: Any, count: int, columns: int) -> Array:
    """Return an argument's matrices, for points of `count` coordinates."""
    values = read.even_rows(name, value)
    if values.shape[1] == 1:
        return np.asarray(values[:, :, None] * np.eye(count, columns))
    if isinstance(value, Lazy):
        shapes = value.shapes
    else:
        shapes = np.array([read.constant(name, value).shape])
    flat = shapes.shape[1] == 1
    refuse(
        (shapes[:, -1] % columns != 0 if flat else shapes[:, -1] != columns)
        | (shapes.shape[1] > 2 or not values.size),
        lambda i: (
            f"{name} has shape {tuple(shapes[i].tolist())}, but points of {count} coordinates need "
            f"a matrix of {columns} columns, or one number"
        ),
    )
    return values.reshape(len(values), -1, columns)


def _at_once(points: Array, linear: Array, shift: Array, real: DType) -> Array:
    """Return `linear @ points + shift` for a few stacked samples, rounded as `_formula` rounds."""
    spread = (slice(None), *[None] * (points.ndim - 2))
    points, factors, total = (a.astype(real.numpy) for a in (points, linear[spread], shift[spread]))
    for k in range(linear.shape[2]):
        total = total + factors[..., k] * points[..., k, None]
    return total


def _formula(x: Lazy, shapes: Array, linear: Array, shift: Array, real: DType) -> Lazy:
    """Return `linear @ x + shift` along the last axis. The result has `shapes`."""
    axis, (_, rows, columns) = x.ndim - 1, linear.shape
    if rows == columns <= 4:  # One read then serves all coordinates.
        x = pointwise.mixing(x, axis)
        values = pointwise.cast(x.term, real)
        coordinates: list[Term] = [Apply(real, "channel", (values,), k) for k in range(columns)]
    else:
        if not isinstance(x.term, Read) or x.boxed():  # Each coordinate would repeat the formula.
            x = x.staged()
        last = np.arange(x.ndim) == axis
        planes = (
            views.window(x, last[None] * k, np.where(last, 1, shapes)) for k in range(columns)
        )
        coordinates = [pointwise.cast(views.broadcast(y, shapes).term, real) for y in planes]
    y = x._replace(term=pointwise.along(x, axis, shift, real), shapes=shapes)
    for k, coordinate in enumerate(coordinates):
        part = pointwise.apply("mul", pointwise.along(y, axis, linear[:, :, k], real), coordinate)
        y = y._replace(term=pointwise.apply("add", y.term, part))
        if y.mixed is None:  # A new stage would lose the axis that "channel" nodes index.
            y = y.bounded()
    return y
