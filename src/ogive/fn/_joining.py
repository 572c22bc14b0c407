"""The `cat` and `stack` operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.adopt import is_array
from ogive.core.batch import ValueInfo
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DataError, DTypeError, LayoutError
from ogive.core.samples import as_sample
from ogive.fn import _arguments as read
from ogive.fn import _forms as forms
from ogive.fn._arguments import Data
from ogive.fn._operands import operand
from ogive.graph import joins, pointwise, small, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import check_growth, refuse


@operator()
def cat(*inputs: Data, axis: int | None = None, axis_name: str | None = None) -> Data:
    """Join the samples of several inputs along an axis that they have.

    Args:
        *inputs: Inputs of one dtype, whose shapes differ only along the axis. An empty sample may
            have any shape. Constants take the dtype of the other inputs.
        axis: The axis, which is 0 by default. A negative number counts from the end.
        axis_name: The axis's letter in the first input's layout, instead of `axis`.

    Returns:
        The joined samples, with the first input's layout.

    Examples:
        >>> cat(np.float32([1, 2]), np.float32([3]), [4])
        array([1., 2., 3., 4.], dtype=float32)
    """
    read.at_most_one(axis=axis, axis_name=axis_name)
    number = forms.integer("axis", 0 if axis is None else axis)
    name = forms.letter("axis_name", axis_name)
    parts = _alike(inputs)
    if name and (number := _layout(parts).find(name)) < 0:
        raise LayoutError(f"there is no axis {name} in the inputs' layout {_layout(parts)!r}")
    axis = forms.axis_among("axis", number, parts[0].ndim)
    layout, shapes = _layout(parts) if name else parts[0].layout, _joined_shapes(parts, axis)
    if values := _small_values(parts):
        joined = small.holding(np.concatenate(values, axis + 1))
    else:
        joined = joins.concatenated(parts, axis, shapes)
    return joined._replace(layout=layout, info=_info(parts))


@operator()
def stack(*inputs: Data, axis: int = 0, axis_name: str | None = None) -> Data:
    """Join the samples of several inputs along a new axis.

    Args:
        *inputs: Inputs of one dtype and shape. Constants take the dtype of the other inputs.
        axis: Where the new axis is in the output. A negative number counts from the output's end.
        axis_name: The new axis's letter. Without it, the output has no layout.

    Examples:
        >>> stack(np.array([1, 2]), np.array([3, 4]), axis=1)
        array([[1, 3],
               [2, 4]])
    """
    axis, name = forms.integer("axis", axis), forms.letter("axis_name", axis_name)
    parts = _alike(inputs)
    first = parts[0]
    forms.check_rank(first.ndim + 1)
    axis = forms.axis_among("axis", axis, first.ndim + 1)
    axes = [*range(axis), None, *range(axis, first.ndim)]
    layout = forms.layout_with(_layout(parts), axes, name)
    for number, x in enumerate(parts[1:], 1):
        _check_shapes(x.shapes != first.shapes, first.shapes, x, number, "the shapes must be equal")
    if values := _small_values(parts):
        index = (slice(None),) * (axis + 1) + (None,)
        joined = small.holding(np.concatenate([x[index] for x in values], axis + 1))
    else:
        parts = [views.with_axes(x, axes, "") for x in parts]
        joined = joins.concatenated(parts, axis, _joined_shapes(parts, axis))
    return joined._replace(layout=layout, info=_info(parts))


def _alike(inputs: Sequence[Any]) -> list[Lazy]:
    """Return the inputs as operands of one dtype and rank."""
    if not inputs:
        raise ArgumentError("give at least one input")
    # The dtype is that of an input that varies by sample, or else that of an array.
    at = min(
        range(len(inputs)), key=lambda i: (not read.varies(inputs[i]), not is_array(inputs[i]))
    )
    main = operand(inputs[at])
    parts = [main if i == at else _converted(x, main, inputs[at]) for i, x in enumerate(inputs)]
    for number, x in enumerate(parts):
        if x.dtype is not main.dtype:
            raise DTypeError(
                f"input {number} is {x.dtype} but input {at} is {main.dtype}; cast one of them"
            )
        if x.ndim != main.ndim:
            raise DataError(
                f"input {number} has {x.ndim} axes but input {at} has {main.ndim}, so they cannot "
                "be joined; add axes with expand_dims"
            )
    return parts


def _converted(value: Any, main: Lazy, beside: Any) -> Lazy:
    """Return an input. A constant takes the dtype of `main`, unless an integer would be wrong."""
    if not read.varies(value) and (read.varies(beside) or not is_array(value)):
        value = as_sample(value, "an input")
        if isinstance(value, np.ndarray):
            converted = pointwise.saturated(value, main.dtype)
            if main.dtype.kind == "f" or (converted == value).all():
                value = converted
    return operand(value)


def _layout(parts: Sequence[Lazy]) -> str:
    return next((x.layout for x in parts if x.layout), "")


def _info(parts: Sequence[Lazy]) -> ValueInfo:
    """Return the first input's metadata, with its pixel scale only if all inputs have it."""
    scale, rates = parts[0].info.scale, parts[0].info.rates
    return ValueInfo(scale if all(x.info.scale == scale for x in parts) else None, rates)


def _small_values(parts: Sequence[Lazy]) -> list[Array]:
    """Return the values of each input if all are small, and otherwise nothing."""
    found = []
    for x in parts:
        if (values := small.values_of(x)) is None:
            return []
        found.append(values)
    return found


def _joined_shapes(parts: Sequence[Lazy], axis: int) -> Array:
    given = np.array([x.shapes for x in parts])
    shapes, lengths = given[0], given[:, :, axis].copy()
    given[:, :, axis] = 0
    if np.count_nonzero(given != shapes):
        # The first input with values sets the shape, and empty ones that differ are left out.
        filled = np.array([x.shapes.all(axis=1) for x in parts])
        leader, samples = filled.argmax(axis=0), np.arange(len(shapes))
        shapes = given[leader, samples]
        unlike = (given != shapes).any(axis=2)
        expected = np.array([x.shapes for x in parts])[leader, samples]
        for number, x in enumerate(parts):
            rule = f"the shapes may differ only along axis {axis}"
            _check_shapes(unlike[number] & filled[number], expected, x, number, rule)
        lengths *= ~unlike
    shapes = shapes.copy()
    shapes[:, axis] = lengths.sum(axis=0)
    check_growth(shapes, parts[0].shapes)
    return np.asarray(shapes)


def _check_shapes(wrong: Array, expected: Array, x: Lazy, number: int, rule: str) -> None:
    refuse(
        wrong,
        lambda i: (
            f"input {number} of shape {x.shape(i)} cannot be joined to shape "
            f"{tuple(expected[i].tolist())}; {rule}"
        ),
        DataError,
    )
