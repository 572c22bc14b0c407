"""Operators that give a sample's shape, or change its shape or layout without moving a value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.batch import checked_layout
from ogive.core.dtypes import BOOL, INT64, UINT8, Array, DType
from ogive.core.errors import ArgumentError, AxisError, DataError, LayoutError
from ogive.core.ragged import rounded, sizes_of
from ogive.fn import _arguments as read
from ogive.fn import _forms as forms
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._operands import letters_of, named_axes, operand, rescaled
from ogive.graph import pointwise, small, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import check_growth, refuse


@operator(unread=0)
def shapes(data: Data, /, *, dtype: DTypeLike = "int64") -> Data:
    """Return the shape of each sample, without computing its values.

    Args:
        data: The samples.
        dtype: The output's dtype. An extent that it cannot hold is an error.

    Examples:
        >>> shapes(np.zeros((4, 6, 3)))
        array([4, 6, 3])
    """
    wanted, x = read.dtype_of(dtype) or INT64, forms.form_of(data)
    if wanted is INT64:
        return small.holding(x.shapes.copy())
    values = pointwise.saturated(x.shapes, wanted)
    refuse(
        np.isinf(values) if wanted.kind == "f" else values != x.shapes,
        lambda i: f"shape {x.shape(i)} does not fit in {wanted}; ask for a wider dtype",
    )
    return small.holding(values)


@operator()
def per_frame(data: Data, /, *, replace: bool = False) -> Data:
    """Name the first axis F, so that as an argument the data has a value for each frame.

    Args:
        data: The samples. If they have no layout, the other axes are named "*".
        replace: Whether to rename a first axis that has another name, which is otherwise an error.

    Examples:
        >>> from ogive import Batch
        >>> per_frame(Batch(np.zeros((2, 8, 3))))
        Batch(2 samples, shape (8, 3), float64, layout 'F*')
    """
    replace, x = read.switch("replace", replace), operand(data)
    if not x.ndim:
        raise LayoutError("a scalar has no frames; give a value for each frame")
    if x.layout[:1] not in ("", "F") and not replace:
        raise LayoutError(f"layout {x.layout!r} does not start with F; pass replace=True")
    return x._replace(layout="F" + (x.layout[1:] or "*" * (x.ndim - 1)))


@operator(data=1)
def reshape(
    data: Data,
    shape_input: Data = None,
    /,
    *,
    shape: PerSample | None = None,
    rel_shape: PerSample | None = None,
    src_dims: Sequence[int] | None = None,
    layout: str | None = None,
) -> Data:
    """Give each sample another shape or layout. The values keep their order.

    Args:
        data: The samples.
        shape_input: The same as `shape`, given by position.
        shape: The new shape. One extent may be negative, and then takes the values that are left.
        rel_shape: The new shape as factors of the input's extents. One may be negative too.
        src_dims: For each new axis, the input axis whose extent it takes, or -1 for an extent of 1.
            `rel_shape` multiplies those extents, and `shape` overrides them.
        layout: The new layout. By default it is kept if the number of axes stays the same.

    Examples:
        >>> reshape(np.arange(6), shape=[2, -1])
        array([[0, 1, 2],
               [3, 4, 5]])
        >>> reshape(np.zeros((4, 6, 3)), rel_shape=[0.5, -1]).shape
        (2, 36)
    """
    return _reshaped(data, shape_input, shape, rel_shape, src_dims, layout, None)


@operator(data=1)
def reinterpret(
    data: Data,
    shape_input: Data = None,
    /,
    *,
    dtype: DTypeLike = None,
    shape: PerSample | None = None,
    rel_shape: PerSample | None = None,
    src_dims: Sequence[int] | None = None,
    layout: str | None = None,
) -> Data:
    """Read the bytes of each sample as another dtype, and optionally in another shape.

    Args:
        data: The samples.
        shape_input: The same as `shape`, given by position.
        dtype: The new dtype. Without `shape` or `rel_shape`, the last axis changes its length.
        shape: The new shape, as for `reshape`.
        rel_shape: The new shape as factors, as for `reshape`.
        src_dims: The input axis of each new axis, as for `reshape`.
        layout: The new layout, as for `reshape`.

    Examples:
        >>> reinterpret(np.uint8([1, 1, 255, 255]), dtype=np.int16)
        array([257,  -1], dtype=int16)
    """
    return _reshaped(data, shape_input, shape, rel_shape, src_dims, layout, read.dtype_of(dtype))


def _reshaped(
    data: Data,
    shape_input: Any,
    shape: Any,
    rel_shape: Any,
    src_dims: Any,
    layout: str | None,
    dtype: DType | None,
) -> Lazy:
    given = read.at_most_one(shape_input=shape_input, shape=shape, rel_shape=rel_shape)
    if all(x is None for x in (given, src_dims, layout, dtype)):
        raise ArgumentError("there is nothing to change; give shape, rel_shape or layout")
    sources = None if src_dims is None else forms.integer_list("src_dims", src_dims)
    x = operand(data)
    dtype = dtype or x.dtype
    nbytes = sizes_of(x.shapes) * x.dtype.itemsize
    new = x.shapes if sources is None else _source_extents(x, sources)
    if given == "rel_shape":
        new = _scaled(new, read.even_rows("rel_shape", rel_shape), sources is not None)
    elif given:
        new = forms.extents("shape", shape if shape_input is None else shape_input)
    elif dtype.itemsize != x.dtype.itemsize:
        new = new.copy() if new.shape[1] else np.ones((len(new), 1), np.int64)
        new[:, -1] = new[:, -1] * x.dtype.itemsize // dtype.itemsize
    new = _completed(x, new, nbytes, dtype)
    kept = x.layout if new.shape[1] == x.ndim else ""
    layout = kept if layout is None else checked_layout(layout, new.shape[1])
    if dtype is x.dtype:
        same = np.array_equal(new, x.shapes)
        return small.settled(x._replace(layout=layout) if same else views.reshaped(x, new, layout))
    # A byte other than 0 or 1 is no valid bool, so it is converted.
    x = views.reshaped(rescaled(x), new, layout, UINT8 if dtype is BOOL else dtype)
    return small.settled(x._replace(term=pointwise.cast(x.term, dtype)))


def _source_extents(x: Lazy, sources: list[int]) -> Array:
    if not all(-1 <= axis < x.ndim for axis in sources):
        raise AxisError(f"src_dims {sources} must hold -1 or axes of a sample, which has {x.ndim}")
    forms.check_rank(len(sources))
    return np.column_stack([x.shapes, np.ones(len(x.shapes), np.int64)])[:, sources]


def _scaled(extents: Array, factors: Array, has_sources: bool) -> Array:
    """Return the shapes that `rel_shape` asks for, with -1 for a negative factor."""
    count, ndim = factors.shape[1], extents.shape[1]
    if has_sources and count != ndim:
        raise ArgumentError(f"rel_shape has {count} numbers, but src_dims has {ndim}")
    if count > ndim:
        refuse(
            (factors[:, -1] >= 0) | (count > ndim + 1),
            lambda _: (
                f"rel_shape has {count} numbers for {ndim} axes; only a last, negative one "
                "can add an axis"
            ),
        )
        extents = np.column_stack([extents, np.ones(len(extents), np.int64)])
    products = (extents[:, :count] * factors.clip(0, 2**60).astype(np.float64)).clip(max=2**60)
    return np.where(factors < 0, -1, rounded(products))


def _completed(x: Lazy, new: Array, nbytes: Array, dtype: DType) -> Array:
    """Fill in negative extents, and check that each shape holds exactly its sample's bytes."""
    asked, free = new, new < 0
    if np.count_nonzero(free):
        refuse(
            free.sum(axis=1) > 1,
            lambda i: f"shape {tuple(asked[i].tolist())} may have only one negative extent",
        )
        known = np.abs(np.where(free, 1, new).prod(axis=1))
        new = np.where(free, (nbytes // dtype.itemsize // np.maximum(known, 1))[:, None], new)
    # Floats cannot wrap around to the right size, as a product of huge integers could.
    refuse(
        new.prod(axis=1, dtype=np.float64) * dtype.itemsize != nbytes,
        lambda i: (
            f"shape {x.shape(i)} of {x.dtype} cannot become shape {tuple(asked[i].tolist())} of "
            f"{dtype}; the number of {'values' if dtype is x.dtype else 'bytes'} must stay the same"
        ),
        DataError,
    )
    if not nbytes.all():
        check_growth(new * (nbytes == 0)[:, None], x.shapes)
    return new


@operator()
def squeeze(
    data: Data, /, *, axes: int | Sequence[int] | None = None, axis_names: str | None = None
) -> Data:
    """Remove axes of length 1.

    Args:
        data: The samples.
        axes: The axes to remove. Negative numbers count from the end.
        axis_names: The letters of the axes to remove, instead of `axes`.

    Examples:
        >>> squeeze(np.zeros((4, 6, 1)), axes=2).shape
        (4, 6)
    """
    if not read.at_most_one(axes=axes, axis_names=axis_names):
        raise ArgumentError("give the axes to remove, as axes or axis_names")
    numbers = [] if axes is None else forms.integer_list("axes", axes)
    names, x = letters_of(axis_names), operand(data)
    removed = named_axes(x, names) if names else _distinct(numbers, x.ndim)
    kept = [axis for axis in range(x.ndim) if axis not in removed]
    if np.count_nonzero(longer := x.shapes[:, removed] != 1):
        refuse(
            longer.any(axis=1) & x.shapes[:, kept].all(axis=1),
            lambda i: f"axes {removed} of shape {x.shape(i)} must have length 1 to be removed",
            DataError,
        )
    return _with_axes(x, kept, "")


@operator()
def expand_dims(data: Data, /, *, axes: int | Sequence[int], new_axis_names: str = "") -> Data:
    """Add axes of length 1.

    Args:
        data: The samples.
        axes: Where the new axes are in the output. Negative numbers count from its end.
        new_axis_names: A letter for each of `axes`. Without them, the output has no layout.

    Examples:
        >>> expand_dims(np.zeros((4, 6)), axes=[0, 3]).shape
        (1, 4, 6, 1)
    """
    numbers = forms.integer_list("axes", axes)
    names = checked_layout(new_axis_names, None, "new_axis_names")
    if names and len(names) != len(numbers):
        raise LayoutError(f"new_axis_names {names!r} must have a letter for each of axes {numbers}")
    x = operand(data)
    forms.check_rank(ndim := x.ndim + len(numbers))
    added, old = _distinct(numbers, ndim), iter(range(x.ndim))
    names = "".join(name for _, name in sorted(zip(added, names, strict=False)))
    return _with_axes(x, [None if axis in added else next(old) for axis in range(ndim)], names)


def _distinct(numbers: list[int], ndim: int) -> list[int]:
    axes = [forms.axis_among("axis", number, ndim) for number in numbers]
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"axes {numbers} repeats an axis")
    return axes


def _with_axes(x: Lazy, axes: Sequence[int | None], names: str) -> Lazy:
    layout = forms.layout_with(x.layout, axes, names)
    view = views.with_axes(x, axes, layout)
    if x.own and x.origin is not None:  # As an output, a view would be copied.
        view = views.reshaped(x, view.shapes, layout)
    return small.settled(view)
