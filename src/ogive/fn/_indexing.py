"""Indexing and slicing each sample, as in `images[::-1, top:bottom, 0]`."""

import operator as python
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, AxisError, LayoutError
from ogive.fn import _arguments as read
from ogive.fn import _forms as forms
from ogive.fn._arguments import Data
from ogive.fn._operands import operand
from ogive.graph import small, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import Node, operator
from ogive.graph.run import refuse

_FAR = 1 << 61
"""Bounds are clipped to this, which is past any axis and leaves room for sums."""


@dataclass(frozen=True)
class NewAxis:
    """In an index, `newaxis` adds an axis of length 1, and `newaxis("C")` also names it."""

    name: str = ""

    def __call__(self, name: str | None = None) -> "NewAxis":
        return NewAxis(forms.letter("the name of a new axis", name))

    def __repr__(self) -> str:
        return f"newaxis({self.name!r})" if self.name else "newaxis"


newaxis = NewAxis()
"""In an index, `newaxis` adds an axis of length 1, and `newaxis("C")` also names it."""


class _Input(NamedTuple):
    """Stands in an index for a number that differs between samples, and is an operator's input."""

    position: int


def subscript(data: Data, index: Any) -> Data:
    """Return `sample[index]` for each sample, by the rules of NumPy's basic indexing.

    Any number in the index may be an operator's output or a `Batch`, with an integer per sample.
    """
    inputs: list[Any] = []

    def number(value: Any) -> int | _Input | None:
        if isinstance(value, Node | Batch):
            inputs.append(value)
            return _Input(len(inputs) - 1)
        try:
            return None if value is None else max(-_FAR, min(python.index(value), _FAR))
        except TypeError:
            raise ArgumentTypeError(
                "subscript: an index holds integers, slices, ..., newaxis and outputs with one "
                f"integer for each sample, not {reprlib.repr(value)}"
            ) from None

    def item(value: Any) -> Any:
        if isinstance(value, slice):
            return slice(number(value.start), number(value.stop), number(value.step))
        if value is None or value is ... or isinstance(value, NewAxis):
            return value or newaxis
        return number(value)

    items = tuple(map(item, index if isinstance(index, tuple) else [index]))
    return _subscript(data, *inputs, items=items)


@operator("subscript", data=1)
def _subscript(data: Data, /, *inputs: Any, items: tuple[Any, ...]) -> Data:
    if any(isinstance(item, slice) and item.step == 0 for item in items):
        raise ArgumentError("the step of a slice cannot be 0")
    x = operand(data)
    along, axes = _by_axis(items, x.ndim)
    names = "".join(item.name for item in items if isinstance(item, NewAxis))
    if 0 < len(names) < axes.count(None):
        raise LayoutError("only some new axes have a name; name all of them, or none")
    layout = forms.layout_with(x.layout, axes, names)
    if not inputs and (picked := _picked_from_small(x, along, axes, layout)):
        return picked
    numbers = list(map(_per_sample, inputs))

    def given(value: Any) -> Any:
        return numbers[value.position] if isinstance(value, _Input) else value

    start, steps, shapes = np.zeros_like(x.shapes), np.ones_like(x.shapes), x.shapes.copy()
    for axis, item in enumerate(along):
        if not isinstance(item, slice):
            start[:, axis], shapes[:, axis] = _position(x, axis, given(item)), 1
        elif item != slice(None):
            bounds = given(item.start), given(item.stop), given(item.step)
            start[:, axis], steps[:, axis], shapes[:, axis] = _range(x.shapes[:, axis], *bounds)
    x = views.sliced(x, start, steps, shapes)
    return small.settled(views.with_axes(x, axes, layout))


def _by_axis(items: Sequence[Any], ndim: int) -> tuple[list[Any], list[int | None]]:
    """Return the number or slice for each input axis, and the input axis of each output axis."""
    ellipses = sum(item is ... for item in items)
    used = sum(not isinstance(item, NewAxis) for item in items) - ellipses
    if ellipses > 1:
        raise AxisError("an index can hold only one ellipsis (...)")
    if used > ndim:
        raise AxisError(f"there are {used} indices, but a sample has {ndim} axes")
    along: list[Any] = []
    axes: list[int | None] = []
    for item in items if ellipses else (*items, ...):
        if isinstance(item, NewAxis):
            axes.append(None)
            continue
        for part in [slice(None)] * (ndim - used) if item is ... else [item]:
            if isinstance(part, slice):
                axes.append(len(along))
            along.append(part)
    forms.check_rank(len(axes))
    return along, axes


def _picked_from_small(
    x: Lazy, along: list[Any], axes: list[int | None], layout: str
) -> Lazy | None:
    """Let NumPy apply a constant index to a small batch, as for `shape[0]`."""
    if (values := small.values_of(x)) is None:
        return None
    try:
        values = values[(slice(None), *along)]
    except IndexError:
        return None  # The general path names the axis and the sample.
    if None in axes:
        values = values[(slice(None), *(None if axis is None else slice(None) for axis in axes))]
    return small.holding(values.copy(), x, layout)


def _per_sample(value: Any) -> Array:
    if (dtype := forms.form_of(value).dtype).kind not in "iu":
        raise ArgumentTypeError(f"an index must be an integer, not {dtype}; cast it first")
    return np.maximum(np.minimum(read.each("an index", value), _FAR).astype(np.int64), -_FAR)


def _position(x: Lazy, axis: int, index: Any) -> Array:
    lengths = x.shapes[:, axis]
    refuse(
        (index >= lengths) | (index < -lengths),
        lambda i: (
            f"index {np.broadcast_to(index, lengths.shape)[i]} is out of range for axis {axis} of "
            f"shape {x.shape(i)}"
        ),
        AxisError,
    )
    return np.asarray(index + lengths * (index < 0))


def _range(lengths: Array, start: Any, stop: Any, step: Any) -> tuple[Any, Any, Array]:
    """Return the first index, the step and the count of a slice, as `slice.indices` would."""
    if step is None:
        step = 1
    elif isinstance(step, np.ndarray):
        refuse(step == 0, lambda _: "the step of a slice cannot be 0")
    backwards = (step < 0) * 1

    def bound(value: Any, default: Array) -> Array:
        if value is None:
            return np.asarray(default - backwards)
        return np.asarray(np.minimum(np.maximum(value + lengths * (value < 0), -backwards), last))

    last = lengths - backwards
    start, stop = bound(start, lengths * backwards), bound(stop, lengths * (1 - backwards))
    return start, step, np.maximum(-((start - stop) // step), 0)
