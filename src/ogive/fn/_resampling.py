"""What the resizing operators share: filters, and the stages that apply them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.core.errors import DataError, LayoutError
from ogive.core.ragged import dense_strides, sizes_of
from ogive.fn import _arguments as read
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import cast
from ogive.graph.run import check_growth, current, refuse
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.resampling import FILTERS, Sampling
from ogive.kernels.stages.terms import Read

_NAMES = ("nn", "linear", "cubic", "lanczos3", "triangular", "gaussian")
"""A per-sample filter is given as an index into this tuple, as in DALI."""
_PLACES = np.array([FILTERS.index(name.replace("triangular", "linear")) for name in _NAMES])
_LONGEST = 1 << 28
_NUDGE = 2.0**-32
"""Puts a centre on the border of two cells into the second, even if its step was rounded down."""


class Filters:
    def __init__(
        self,
        interp_type: Any,
        min_filter: Any,
        mag_filter: Any,
        antialias: Any,
        trimmed: bool = False,
    ) -> None:
        both = _filter("interp_type", interp_type)
        self.down = both if min_filter is None else _filter("min_filter", min_filter)
        self.up = both if mag_filter is None else _filter("mag_filter", mag_filter)
        self.antialias = read.switch("antialias", antialias)
        self.trimmed = trimmed

    def sampling(
        self, low: Array, high: Array, count: Array, kept: Array | None = None
    ) -> Sampling:
        """Return the sampling of one axis. The samples for which it is `kept` are only copied."""
        step = (high - low) / np.maximum(count, 1)
        chosen = np.where(np.abs(step) > 1, self.down, self.up)
        if kept is not None:
            chosen = np.where(kept, FILTERS.index("nn"), chosen)
        nearest = chosen == FILTERS.index("nn")
        width = np.maximum(np.abs(step) * (self.antialias & ~nearest), 1)
        return Sampling(low + nearest * _NUDGE, step, chosen, width, self.trimmed)


@read.memoized
def _filter(name: str, value: Any) -> Array:
    if not read.varies(value):
        return _PLACES[[_NAMES.index(read.choice(name, value, _NAMES))]]
    numbers = read.each(name, value)
    refuse(
        ~np.isin(numbers, range(len(_NAMES))),
        lambda i: f"{name} is {numbers[i]}; for each sample give a place in {list(_NAMES)}",
    )
    return _PLACES[numbers.astype(np.int64)]


def spatial_axes(x: Lazy, letters: str) -> slice:
    if (first := x.layout.find(letters)) < 0:
        raise LayoutError(f"layout {x.layout!r} must have {letters} together; transpose it first")
    return slice(first, first + len(letters))


def resampled(
    x: Lazy, axes: slice, low: Array, high: Array, sizes: Array, filters: Filters, dtype: DType
) -> Lazy:
    """Resample the box from `low` to `high` of two or three axes to `sizes`."""
    shapes = _checked_shapes(x, axes, low, high, sizes)
    samplings = [filters.sampling(*columns) for columns in zip(low.T, high.T, sizes.T, strict=True)]
    if len(samplings) == 3:
        planes = x.shapes.copy()
        planes[:, axes.start + 1 :] = shapes[:, axes.start + 1 :]
        x = _stage(x, planes, axes.start + 1, samplings[1:], dtypes.work(x.dtype))
        del samplings[1:]
    return _stage(x, shapes, axes.start, samplings, dtype)


def resampled_anywhere(
    x: Lazy, low: Array, high: Array, sizes: Array, filters: Filters, dtype: DType
) -> Lazy:
    """Like `resampled`, with a column for every axis. An axis that stays as it is has no filter."""
    _checked_shapes(x, slice(None), low, high, sizes)
    kept = (low == 0) & (high == x.shapes) & (sizes == x.shapes)
    left = np.flatnonzero(~kept.all(axis=0)).tolist()
    while left:
        last = left.pop()
        # The kernel's vectors run along the later axes, or for the second of two axes, across the
        # rows of the first. So a late axis takes the one before it along.
        first = last - 1 if last - 1 in left or last >= max(x.ndim - 2, 1) else last
        left, shapes = [axis for axis in left if axis < first], x.shapes.copy()
        shapes[:, first:] = sizes[:, first:]
        check_growth(shapes, x.shapes)
        samplings = [
            filters.sampling(low[:, axis], high[:, axis], sizes[:, axis], kept[:, axis])
            for axis in range(first, last + 1)
        ]
        x = _stage(x, shapes, first, samplings, dtypes.work(x.dtype) if left else dtype)
    return x._replace(term=cast(x.term, dtype))


def _checked_shapes(x: Lazy, axes: slice, low: Array, high: Array, sizes: Array) -> Array:
    """Return the output's shapes, after refusing what cannot be resampled."""
    shapes, extents = x.shapes.copy(), x.shapes[:, axes]
    shapes[:, axes] = sizes
    check_growth(shapes, x.shapes)
    refuse(
        ((extents == 0) & shapes.all(axis=1, keepdims=True)) | (extents > _LONGEST),
        lambda i: f"shape {x.shape(i)} cannot be resampled: a side must be from 1 to {_LONGEST:,}",
        DataError,
    )
    refuse(
        np.abs(high - low) > 16 * extents + 4096,
        lambda i: (
            f"the region from {read.shown(low[i])} to {read.shown(high[i])} lies mostly "
            f"outside shape {x.shape(i)}; is roi_relative right?"
        ),
    )
    return shapes


class _Plan(NamedTuple):
    """A resample stage's arguments."""

    source: Read
    given: Array
    shapes: Array
    dtype: DType
    axis: int
    samplings: list[Sampling]
    undivided: "_Plan | None" = None
    """If this is the second of two steps, the plan of both."""

    def kernel(self, kernels: StageKernels, offsets: Array, last: bool) -> Any:
        source, given, shapes, dtype, axis, samplings, _ = self
        return kernels.resample(source, given, shapes, offsets, dtype, axis, samplings)

    def lazy(self, like: Lazy, operators: Sequence[str]) -> Lazy:
        cost = sizes_of(self.given)
        stage = Stage("resample", self.dtype, self.shapes, self.kernel, operators, cost, like.gpu)
        return Lazy.of(stage, like.layout)._replace(info=like.info)

    def in_two_steps(self, like: Lazy, operators: Sequence[str]) -> Lazy:
        """Resample along the rows that are needed, round to the dtype, and then resample down."""
        (down, across), axis, halfway = self.samplings, self.axis, self.shapes.copy()
        ends = down.origin - down.reach, down.origin + down.step * halfway[:, axis] + down.reach
        low, high = np.clip([np.floor(ends[0]), np.ceil(ends[1])], 0, self.given[:, axis])
        halfway[:, axis], ones = high - low, np.ones(len(low))
        check_growth(halfway, self.given)
        copied = Sampling(low, ones, np.full(len(low), FILTERS.index("nn")), ones, down.trimmed)
        rows, _ = (
            self._replace(shapes=halfway, samplings=[copied, across]).lazy(like, operators).read()
        )
        down = down._replace(origin=down.origin - low)
        second = self._replace(source=rows, given=halfway, samplings=[down], undivided=self)
        return second.lazy(like, operators)


def _stage(x: Lazy, shapes: Array, axis: int, samplings: list[Sampling], dtype: DType) -> Lazy:
    source, views = x.read(dense_from=axis + 1)
    plan = _Plan(source, x.shapes, shapes, dtype, axis, samplings)
    return plan.lazy(x, (*views, current().operator))


def resized_as_pillow(x: Lazy, sizes: Array, filters: Filters) -> Lazy:
    """Resize the axes H and W. Like Pillow, it rounds the values after it has resized W."""
    axes = spatial_axes(x, "HW")
    high = x.shapes[:, axes]
    shapes = _checked_shapes(x, axes, 0 * high, high, sizes)
    samplings = [filters.sampling(0 * a, a, b) for a, b in zip(high.T, sizes.T, strict=True)]
    source, views = x.read(dense_from=axes.start + 1)
    plan = _Plan(source, x.shapes, shapes, x.dtype, axes.start, samplings)
    return plan.in_two_steps(x, (*views, current().operator))


def resampled_window(x: Lazy, start: Array, shapes: Array) -> Lazy | None:
    """If `x` is a resampling that has not run, return one that computes only a window of it.

    The window must lie inside `x`, and may cut only the axes H and W.
    """
    read = x.term
    if not isinstance(read, Read) or read.box or not isinstance(stage := read.origin, Stage):
        return None
    plan = getattr(vars(stage).get("plan"), "__self__", None)  # A stage that has run has no plan.
    if not isinstance(plan, _Plan) or stage.shared or read.offsets is not stage.offsets:
        return None
    whole = np.array_equal(x.shapes, stage.shapes) and read.dtype is stage.dtype
    if not whole or not np.array_equal(read.strides, dense_strides(x.shapes, x.dtype.itemsize)):
        return None
    build, plan = (_Plan.in_two_steps, plan.undivided) if plan.undivided else (_Plan.lazy, plan)
    if plan.axis != x.layout.find("HW") or len(plan.samplings) != 2:
        return None
    samplings = [
        own._replace(origin=own.origin + start[:, axis] * own.step)
        for axis, own in enumerate(plan.samplings, plan.axis)
    ]
    operators = (*stage.operators, current().operator)
    return build(plan._replace(shapes=shapes, samplings=samplings), x, operators)
