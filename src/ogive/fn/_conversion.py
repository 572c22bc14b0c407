"""The `copy`, `cast_like` and `one_hot` operators."""

import numpy as np

from ogive.core import checks
from ogive.core.dtypes import BOOL, FLOAT16, FLOAT32, INT32, DType
from ogive.core.ragged import sizes_of
from ogive.fn import _arguments as read
from ogive.fn import _forms as forms
from ogive.fn._arguments import Data, DTypeLike
from ogive.fn._operands import operand
from ogive.graph import pointwise, small, views
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import MOST_VALUES, NotYetKnown, check_growth
from ogive.graph.stage import Stage
from ogive.kernels.stages.terms import Term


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


@operator(data=1)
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
    count = checks.whole(
        "num_classes", forms.integer("num_classes", num_classes), 0, MOST_VALUES - 1
    )
    place = -1 if axis is None else forms.integer("axis", axis)
    name, wanted = forms.letter("axis_name", axis_name), read.dtype_of(dtype) or FLOAT32
    on, off = _level("on_value", on_value, wanted), _level("off_value", off_value, wanted)
    x = operand(data)
    kept = range(x.ndim)
    if axis is None and x.ndim:
        if not len(x.shapes):
            raise NotYetKnown
        kept = range(0) if (sizes_of(x.shapes) == 1).all() else kept
    forms.check_rank(len(kept) + 1)
    place = forms.axis_among("axis", place, len(kept) + 1)
    axes = [*kept[:place], None, *kept[place:]]
    layout = forms.layout_with(x.layout, axes, name)
    x = views.with_axes(x._replace(term=_class_numbers(x.term, count)), axes, "")
    shapes = x.shapes.copy()
    shapes[:, place] = count
    check_growth(shapes, x.shapes)
    x = views.broadcast(x, shapes)
    classes = np.arange(max(count * bool(len(shapes)), 1), dtype=x.dtype.numpy)
    marked = apply("eq", x.term, pointwise.along(x, place, classes[None], x.dtype), dtype=BOOL)
    return x._replace(
        term=apply("where", marked, on, off), layout=layout, info=x.info._replace(scale=None)
    )


def _level(name: str, value: float, dtype: DType) -> Term:
    return scalar(read.rows(name, read.constant(name, value), [1], finite=False)[0], dtype)


def _class_numbers(term: Term, count: int) -> Term:
    """Return the values in an integer dtype that holds every class, and no other value as one."""
    if term.dtype.kind == "f":
        term = cast(term, FLOAT32) if term.dtype is FLOAT16 else term
        none = scalar(-1, term.dtype)
        valid = apply("gt", term, none, dtype=BOOL)  # NaN is not valid.
        term = apply("where", valid, apply("floor", apply("abs", term)), none)
    elif (
        term.dtype.kind != "b"
        and term.dtype.itemsize < 4
        and count <= np.iinfo(term.dtype.numpy).max
    ):
        return term
    return cast(term, INT32)
