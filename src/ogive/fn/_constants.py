"""Operators whose output is a constant, or one value repeated."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.adopt import is_array
from ogive.core.batch import checked_layout
from ogive.core.dtypes import FLOAT32, INT32, Array, DType
from ogive.core.errors import ArgumentError, DataError
from ogive.core.samples import as_sample
from ogive.fn import _arguments as read
from ogive.fn import _forms as forms
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._arithmetic import _weak
from ogive.fn._operands import operand, rescaled
from ogive.graph import pointwise, small, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import check_growth, current, refuse


@operator()
def constant(
    *,
    fdata: float | Sequence[float] | None = None,
    idata: int | Sequence[int] | None = None,
    shape: int | Sequence[int] | None = None,
    dtype: DTypeLike = None,
    layout: str = "",
) -> Data:
    """Give every sample the same array.

    Args:
        fdata: The values as floats, in C order. A single one fills the whole shape.
        idata: The values as integers, instead of `fdata`.
        shape: The shape of a sample. By default it has one axis.
        dtype: The output's dtype. The default is float32 for `fdata` and int32 for `idata`.
        layout: The output's layout.

    Examples:
        >>> constant(idata=[1, 2, 3, 4], shape=[2, 2])
        array([[1, 2],
               [3, 4]], dtype=int32)
    """
    if not (name := read.at_most_one(fdata=fdata, idata=idata)):
        raise ArgumentError("give the values, as fdata or idata")
    values = read.constant(name, idata if fdata is None else fdata).ravel()
    if fdata is None and values.dtype.kind == "f":
        values = forms.integers(name, values[None])[0]
    wanted = read.dtype_of(dtype) or (_weak(values) if fdata is None else FLOAT32)
    extents = [values.size] if shape is None else forms.integer_list("shape", shape)
    if values.size == 1:
        return _filled(values, wanted, _shapes(extents), layout)
    forms.check_rank(len(extents))
    if min(extents, default=0) < 0 or math.prod(extents) != values.size:
        raise ArgumentError(f"{name} has {values.size} values, which do not fill shape {extents}")
    if not values.size:
        return _filled(0, wanted, _shapes(extents), layout)
    x = operand(pointwise.saturated(values, wanted).reshape(extents))
    return small.settled(x._replace(layout=checked_layout(layout, x.ndim)))


@operator()
def zeros(*, shape: PerSample = (), dtype: DTypeLike = "int32", layout: str = "") -> Data:
    """Return samples that are filled with zeros.

    Args:
        shape: The shape of a sample. The default is a scalar.
        dtype: The output's dtype.
        layout: The output's layout.

    Examples:
        >>> zeros(shape=[3])
        array([0, 0, 0], dtype=int32)
    """
    return _filled(0, read.dtype_of(dtype) or INT32, _shapes(shape), layout)


@operator()
def ones(*, shape: PerSample = (), dtype: DTypeLike = "int32", layout: str = "") -> Data:
    """Return samples that are filled with ones.

    Args:
        shape: The shape of a sample. The default is a scalar.
        dtype: The output's dtype.
        layout: The output's layout.

    Examples:
        >>> ones(shape=[2], dtype=np.float32)
        array([1., 1.], dtype=float32)
    """
    return _filled(1, read.dtype_of(dtype) or INT32, _shapes(shape), layout)


@operator(generates=True)
def full(fill_value: Data, /, *, shape: PerSample = (), layout: str = "") -> Data:
    """Return samples that are filled with a value.

    Args:
        fill_value: A number, or an array that broadcasts to `shape`. It gives the output's dtype,
            which for Python's numbers is int32 or float32.
        shape: The shape of a sample. The default is a scalar.
        layout: The output's layout.

    Examples:
        >>> full([1, 2], shape=[2, 2])
        array([[1, 2],
               [1, 2]], dtype=int32)
    """
    if not (read.varies(fill_value) or is_array(fill_value) or isinstance(fill_value, np.generic)):
        fill_value = as_sample(fill_value, "fill_value")
        fill_value = pointwise.saturated(fill_value, _weak(fill_value))
    shapes = _shapes(shape)
    return _spread(operand(fill_value), shapes, checked_layout(layout, shapes.shape[1]))


@operator(unread=0)
def zeros_like(data_like: Data, /, *, dtype: DTypeLike = None) -> Data:
    """Return zeros with the shape, dtype and layout of an input, whose values are not used.

    Args:
        data_like: The input.
        dtype: The output's dtype, instead of the input's.

    Examples:
        >>> zeros_like(np.uint8([7, 8]))
        array([0, 0], dtype=uint8)
    """
    wanted, x = read.dtype_of(dtype), forms.form_of(data_like)
    return _filled(0, wanted or x.dtype, x.shapes, x.layout)


@operator(unread=0)
def ones_like(data_like: Data, /, *, dtype: DTypeLike = None) -> Data:
    """Return ones with the shape, dtype and layout of an input, whose values are not used.

    Args:
        data_like: The input.
        dtype: The output's dtype, instead of the input's.

    Examples:
        >>> ones_like(np.uint8([7, 8]), dtype=bool)
        array([ True,  True])
    """
    wanted, x = read.dtype_of(dtype), forms.form_of(data_like)
    return _filled(1, wanted or x.dtype, x.shapes, x.layout)


@operator(unread=0)
def full_like(data_like: Data, fill_value: Data, /) -> Data:
    """Return a value repeated to the shape, dtype and layout of an input.

    Args:
        data_like: The input, whose values are not used.
        fill_value: A number, or an array that broadcasts to the input's shape. It is converted as
            `cast` does.

    Examples:
        >>> full_like(np.uint8([7, 8]), 300)
        array([255, 255], dtype=uint8)
    """
    x, fill = forms.form_of(data_like), operand(fill_value)
    return _spread(fill._replace(term=pointwise.cast(fill.term, x.dtype)), x.shapes, x.layout)


def _shapes(shape: Any) -> Array:
    shapes = forms.extents("shape", shape)
    refuse(shapes < 0, lambda i: f"shape {tuple(shapes[i].tolist())} has a negative extent")
    check_growth(shapes)
    return shapes


def _filled(value: Array | int, dtype: DType, shapes: Array, layout: str) -> Lazy:
    layout = checked_layout(layout, shapes.shape[1])
    return small.settled(Lazy(pointwise.scalar(value, dtype), shapes, layout, gpu=current().place))


def _spread(fill: Lazy, shapes: Array, layout: str) -> Lazy:
    """Broadcast `fill` to `shapes`. It may have more axes, if those have length 1."""
    fill, ndim = small.settled(fill), shapes.shape[1]
    target = np.ones((len(shapes), max(ndim, fill.ndim)), np.int64)
    target[:, target.shape[1] - ndim :] = shapes
    refuse(
        (fill.shapes != 1) & (fill.shapes != target[:, target.shape[1] - fill.ndim :]),
        lambda i: (
            f"fill_value of shape {fill.shape(i)} does not broadcast to shape "
            f"{tuple(shapes[i].tolist())}"
        ),
        DataError,
    )
    if fill.ndim > ndim:
        fill = views.with_axes(fill, range(fill.ndim - ndim, fill.ndim), "")
    return small.settled(rescaled(views.broadcast(fill, shapes))._replace(layout=layout))
