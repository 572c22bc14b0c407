"""Reading the arguments that give shapes, axes and the names of axes."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, AxisError, LayoutError
from ogive.fn import _arguments as read
from ogive.fn._operands import operand
from ogive.graph.lazy import Lazy
from ogive.graph.run import current, refuse

MOST_AXES = 32


def form_of(data: Any) -> Lazy:
    """Return an input of which only the shape, dtype or layout is used. It stays on its device."""
    return data if isinstance(data, Lazy) else operand(data)


def integers(name: str, values: Array) -> Array:
    """Return whole numbers as int64. As in DALI, they may be given as floats."""
    if values.dtype.kind != "i":
        refuse(
            (values != np.floor(values)) | (values >= 2**63) | (values < -(2.0**63)),
            lambda i: f"{name} must be whole numbers below 2**63, not {read.shown(values[i])}",
        )
    return values.astype(np.int64, copy=False)


@read.memoized
def integer_list(name: str, value: Any) -> list[int]:
    """Return a constant argument that is one whole number or a list of them."""
    return list(integers(name, read.constant(name, value).reshape(1, -1))[0].tolist())


def integer(name: str, value: Any) -> int:
    if len(found := integer_list(name, value)) != 1:
        raise ArgumentError(f"{name} must be one whole number, not {reprlib.repr(found)}")
    return found[0]


def extents(name: str, value: Any) -> Array:
    """Return a shape for each sample, whose extents may be negative."""
    if read.varies(value):
        rows = integers(name, read.even_rows(name, value))
    else:
        rows = np.array([integer_list(name, value)], np.int64).repeat(current().size, axis=0)
    check_rank(rows.shape[1])
    return rows


def check_rank(ndim: int) -> None:
    if ndim > MOST_AXES:
        raise ArgumentError(f"an output of {ndim} axes is past the limit of {MOST_AXES}")


def axis_among(name: str, axis: int, ndim: int) -> int:
    """Return one of `ndim` axes, counting a negative number from the end."""
    if not -ndim <= axis < ndim:
        allowed = f"give one from {-ndim} to {ndim - 1}" if ndim else "a scalar has no axes"
        raise AxisError(f"{name} {axis} is out of range; {allowed}")
    return axis % ndim


def letter(name: str, value: Any) -> str:
    """Return the name of one axis, or an empty string for None."""
    if value is not None and not (isinstance(value, str) and len(value) < 2):
        raise LayoutError(f'{name} must be one letter, such as "C", not {value!r}')
    return value or ""


def layout_with(layout: str, axes: Sequence[int | None], names: str) -> str:
    """Return the layout of the `axes` of an input, where each None is a new axis from `names`.

    There is no layout if the new axes have no names.
    """
    kept = [axis for axis in axes if axis is not None]
    if names and kept and not layout:
        raise LayoutError(
            f"a new axis is named {names!r}, but the input has no layout for the others; "
            "give it one with reshape(data, layout=...), or leave out the name"
        )
    if (kept and not layout) or len(kept) + len(names) < len(axes):
        return ""
    new = iter(names)
    return "".join(next(new) if axis is None else layout[axis] for axis in axes)
