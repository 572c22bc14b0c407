"""The `copy`, `cast_like` and `one_hot` operators."""

import numpy as np

from ogive.core import checks
from ogive.core.dtypes import BOOL, FLOAT16, FLOAT32, INT16, INT32, UINT8, Array, DType
from ogive.fn import _arguments as read
from ogive.fn import _forms as forms
from ogive.fn._arguments import Data, DTypeLike
from ogive.fn._operands import operand, rescaled
from ogive.graph import pointwise, small, views
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import MOST_VALUES, NotYetKnown, check_growth
from ogive.graph.stage import Stage
from ogive.kernels.stages.terms import Scalar, Term

_MOST_SCATTERED = 1 << 18
"""The most output values that `one_hot` writes with NumPy."""


@operator()
def copy(data: Data, /) -> Data:
    """Return the same values in memory of their own.

    In a pipeline nothing is copied unless the result is an output, since no operator changes its
    input.

    Args:
        data: The samples.

    Examples:
        >>> values = np.arange(3)
        >>> np.shares_memory(copy(values), values)
        False
    """
    x = operand(data)
    if isinstance(origin := x.origin, Stage) and not origin.shared:
        return x  # Nothing else refers to the stage's output.
    return small.settled(x._replace(whole=None))


@operator(data=1, unread=1)
def cast_like(data: Data, like: Data, /) -> Data:
    """Convert the values to the dtype of another input, as `cast` does.

    Args:
        data: The values to convert.
        like: An input that has the wanted dtype. Its values are not used.

    Examples:
        >>> cast_like(np.array([0.5, 300.0]), np.zeros(1, np.uint8))
        array([  1, 255], dtype=uint8)
    """
    x = operand(data)
    return small.settled(x._replace(term=cast(x.term, forms.form_of(like).dtype)))


@operator()
def one_hot(
    data: Data,
    /,
    *,
    num_classes: int = 0,
    axis: int | None = None,
    axis_name: str | None = None,
    on_value: float = 1,
    off_value: float = 0,
    dtype: DTypeLike = "float32",
) -> Data:
    """Turn each class number into a vector along a new axis, which marks that class.

    Args:
        data: The class numbers. Floats are rounded toward zero. A number that is no class, such as
            -1, marks none.
        num_classes: The length of the new axis.
        axis: Where the new axis is in the output. By default it is last, and if every sample holds
            exactly one value, it is the only axis.
        axis_name: The new axis's letter. Without it, the output has no layout.
        on_value: The value that marks a class.
        off_value: The value for the other classes.
        dtype: The output's dtype.

    Examples:
        >>> one_hot(np.array([2, 0]), num_classes=3)
        array([[0., 0., 1.],
               [1., 0., 0.]], dtype=float32)
    """
    count = forms.integer("num_classes", num_classes)
    checks.whole("num_classes", count, 0, MOST_VALUES - 1)
    place = -1 if axis is None else forms.integer("axis", axis)
    name, wanted = forms.letter("axis_name", axis_name), read.dtype_of(dtype) or FLOAT32
    on, off = _level("on_value", on_value, wanted), _level("off_value", off_value, wanted)
    x = rescaled(operand(data))
    kept = range(x.ndim)
    if axis is None and x.ndim:
        if not len(x.shapes):
            raise NotYetKnown
        kept = range(0) if (x.shapes == 1).all() else kept
    forms.check_rank(len(kept) + 1)
    place = forms.axis_among("axis", place, len(kept) + 1)
    axes = [*kept[:place], None, *kept[place:]]
    layout = forms.layout_with(x.layout, axes, name)
    x = x._replace(term=_class_numbers(x.term, count))
    labels = small.values_of(x) if place == len(kept) else None
    if labels is not None and labels.size * count <= _MOST_SCATTERED:
        marked = _scattered(labels.ravel(), count, on, off)
        return small.holding(marked.reshape(*labels.shape[: place + 1], count), x, layout)
    x = views.with_axes(x, axes, "")
    shapes = x.shapes.copy()
    shapes[:, place] = count
    check_growth(shapes, x.shapes)
    x = views.broadcast(x, shapes)
    classes = np.arange(count if count and len(shapes) else 1, dtype=x.dtype.numpy)
    equal = apply("eq", x.term, pointwise.along(x, place, classes[None], x.dtype), dtype=BOOL)
    term = apply("where", equal, Scalar(wanted, on), Scalar(wanted, off))
    return x._replace(term=term, layout=layout)


def _scattered(labels: Array, count: int, on: Array, off: Array) -> Array:
    """Return a row for each label. For a few labels this takes less than planning a kernel."""
    rows = np.full((len(labels), count), off[0])
    valid = ((labels >= 0) & (labels < count)).nonzero()[0]
    rows[valid, labels[valid]] = on
    return rows


def _level(name: str, value: float, dtype: DType) -> Array:
    if type(value) not in (int, float) or abs(value) >= 2**63:
        value = read.rows(name, read.constant(name, value), [1], finite=False).item()
    term = scalar(value, dtype)
    assert isinstance(term, Scalar)
    return term.values


def _class_numbers(term: Term, count: int) -> Term:
    """Return the values in an integer dtype that holds every class, and no other value as one."""
    if term.dtype.kind == "f":
        term = cast(term, FLOAT32) if term.dtype is FLOAT16 else term
        none = scalar(-1, term.dtype)
        valid = apply("gt", term, none, dtype=BOOL)  # NaN is not valid.
        term = apply("where", valid, apply("floor", apply("abs", term)), none)
    elif term.dtype in (UINT8, INT16, INT32) and count <= np.iinfo(term.dtype.numpy).max:
        return term
    return cast(term, INT32)
