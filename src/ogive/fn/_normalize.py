"""The `normalize` operator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core import checks, dtypes
from ogive.core.dtypes import FLOAT32, Array
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._measured import check_stats, mean_and_std, note_unit_mean
from ogive.fn._operands import FRAMES, letters_of, named_axes, numbered_axes, operand, rescaled
from ogive.graph import pointwise, reduction
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.reduction import Slices
from ogive.graph.run import current, refuse
from ogive.stats.result import Stats


@operator(whole_batch=lambda arguments: arguments.get("batch"))
@read.ignore_float_errors
def normalize(
    data: Data,
    /,
    *,
    axes: Sequence[int] | None = None,
    axis_names: str | None = None,
    mean: PerSample | None = None,
    stddev: PerSample | None = None,
    stats: Stats | None = None,
    ddof: int = 0,
    epsilon: float = 0,
    scale: float = 1,
    shift: float = 0,
    batch: bool = False,
    dtype: DTypeLike = "float32",
) -> Data:
    """Standardise the values to `scale * (x - mean) / sqrt(stddev**2 + epsilon) + shift`.

    A mean or standard deviation that is not given is computed from the data. The deviation is taken
    about the mean in use. Where a computed deviation is 0, the result is `shift`.

    Args:
        data: The values to normalise.
        axes: The axes over which the statistics are computed. The default is all axes, or those
            along which a given `mean` or `stddev` is constant.
        axis_names: The same axes, as letters of the layout.
        mean: The mean, which is broadcast against a sample. It is on the input's scale, so a mean
            between 0 and 1 for 8-bit pixels gets a note.
        stddev: The standard deviation, which is broadcast against a sample.
        stats: A result of `og.summarize`, instead of `mean` and `stddev`. It is converted to the
            input's scale. Its values lie along the axes that are not in `axes`, or else along C, f
            or the last axes.
        ddof: The variance is divided by `count - ddof`.
        epsilon: A constant that is added to the variance.
        scale: The factor that is applied after normalising.
        shift: The offset that is added last.
        batch: Whether to compute the statistics over the whole batch instead of each sample.
        dtype: The output's dtype.

    Examples:
        >>> normalize(np.array([[1, 10], [3, 10]]), axes=[0])
        array([[-1.,  0.],
               [ 1.,  0.]], dtype=float32)
    """
    wanted, pooled = read.dtype_of(dtype) or FLOAT32, read.switch("batch", batch)
    ddof, epsilon = checks.whole("ddof", ddof, 0), read.number("epsilon", epsilon)
    scale, shift = read.number("scale", scale), read.number("shift", shift)
    if epsilon < 0:
        raise ArgumentError(f"epsilon must be 0 or more, not {epsilon}")
    if pooled and (read.varies(mean) or read.varies(stddev)):
        raise ArgumentError("with batch=True, mean and stddev are the same for all samples")
    named = read.at_most_one(axis_names=axis_names, axes=axes)
    check_stats(stats, mean=mean, stddev=stddev)
    x = operand(data)
    reduced = None
    if named == "axis_names":
        labelled = x._replace(layout=x.layout or FRAMES.get(x.ndim, ""))
        reduced = named_axes(labelled, letters_of(axis_names) or "")
    elif named:
        reduced = numbered_axes(x, read.constant("axes", axes), negative=False)[0].tolist()
    if stats is not None:
        mean, stddev = (_placed(x, values, reduced) for values in mean_and_std(stats, x))
    prefix = "" if stats is None else "stats."
    centre = None if mean is None else _given(x, prefix + "mean", mean)
    spread = None if stddev is None else _given(x, "stddev", stddev)
    if stats is None:
        note_unit_mean(x, mean, stddev, "stddev")
    variance = spread and spread._replace(values=spread.values**2)
    if centre is None or variance is None:
        if reduced is None:
            reduced = _constant_along(x, centre or variance)
        x, own, scatter, count = reduction.moments(x, reduced, pooled)
        if variance is None:
            if centre is not None:
                scatter = scatter + count * (own.values - _fitted(centre, own)) ** 2
            variance = own._replace(
                values=np.where(count > ddof, scatter, 0) / np.maximum(count - ddof, 1)
            )
        centre = centre or own
    factors = scale / np.sqrt(variance.values + epsilon)
    if spread is None or stats is not None:
        factors[variance.values + epsilon <= 0] = 0
    elif not epsilon:
        factors = scale / spread.values

    # Subtract the mean as a high and a low part. Rounded to one float32, its error could be large
    # next to a small standard deviation.
    work = dtypes.work(x.dtype)
    coarse = pointwise.saturated(centre.values, work)
    fine = np.nan_to_num(centre.values - coarse)
    term = pointwise.cast(x.term, work)
    for part in (coarse, fine):
        term = pointwise.apply("sub", term, centre._replace(values=part).term(work))
    factor = variance._replace(values=factors).term(work)
    term = pointwise.apply("fma", term, factor, pointwise.scalar(shift, work))
    return rescaled(x)._replace(term=pointwise.cast(term, wanted))


def _placed(x: Lazy, values: Array, reduced: list[int] | None) -> Array:
    """Insert axes into the `values` of a `Stats`, so that they broadcast against a sample."""
    if values.ndim == x.ndim or not values.ndim:
        return values
    if reduced is not None:
        kept = [axis for axis in range(x.ndim) if axis not in reduced]
    elif values.ndim == 1 and (letter := next((c for c in "Cf" if c in x.layout), "")):
        kept = [x.layout.index(letter)]
    else:
        kept = list(range(x.ndim))[-values.ndim :]
    if len(kept) != values.ndim:
        raise ArgumentError(
            f"stats have shape {values.shape}, but {len(kept)} of the input's axes are not reduced"
        )
    return np.expand_dims(values, [axis for axis in range(x.ndim) if axis not in kept])


def _given(x: Lazy, name: str, value: Any) -> Slices:
    if not read.varies(value):
        values = read.constant(name, value)
        if not np.isfinite(values).all():
            raise ArgumentError(f"{name} must be finite, not {read.shown(values)}")
        shapes, values = np.array([values.shape], np.int64), values.ravel()
    elif not current().size:
        shapes, values = np.zeros((0, x.ndim), np.int64), np.zeros(0)
    else:
        values, lengths = read.ragged_rows(name, value, finite=False)
        shapes, values = value.shapes, values[np.arange(values.shape[1]) < lengths[:, None]]
    if shapes.shape[1] > x.ndim:
        if (shapes != 1).any():
            raise ArgumentError(f"{name} has {shapes.shape[1]} axes, but a sample has {x.ndim}")
        shapes = shapes[:, : x.ndim]
    full = np.ones((len(shapes), x.ndim), np.int64)
    full[:, x.ndim - shapes.shape[1] :] = shapes
    refuse(
        (full != 1) & (full != x.shapes),
        lambda i: (
            f"{name} has shape {tuple(shapes[i % len(shapes)].tolist())}, "
            f"which does not broadcast to {x.shape(i)}"
        ),
    )
    return Slices(values.astype(np.float64), full, len(x.shapes))


def _constant_along(x: Lazy, given: Slices | None) -> list[int]:
    """Return the axes along which the given statistic is constant, to reduce the other over."""
    return [axis for axis in range(x.ndim) if given is None or (given.shapes[:, axis] == 1).all()]


def _fitted(given: Slices, like: Slices) -> Array:
    """Return the given values for each slice of `like`."""
    if ((given.shapes != 1) & (given.shapes != like.shapes)).any():
        raise ArgumentError("mean varies along an axis that is reduced; leave it out of axes")
    return given.broadcast(like.shapes)
