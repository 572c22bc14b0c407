"""`to_decibels` and `preemphasis_filter`."""

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, FLOAT32
from ogive.core.errors import ArgumentError, LayoutError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._operands import operand, rescaled
from ogive.graph import pointwise, spectra, views
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import refuse

_MOST_CHANNELS = 256


@operator()
def to_decibels(
    data: Data,
    /,
    *,
    multiplier: float = 10,
    reference: float | None = None,
    cutoff_db: float = -200,
) -> Data:
    """Compute `multiplier * log10(x / reference)`, but no less than `cutoff_db`.

    `reference` is by default the sample's own greatest value, or 1 if none is positive. Zeros and
    negative values give the cutoff, and NaN stays. For magnitudes, pass a `multiplier` of 20.

    >>> to_decibels(np.array([100, 1, 0]), cutoff_db=-80)
    array([  0., -20., -80.], dtype=float32)
    """
    multiplier, cutoff = read.number("multiplier", multiplier), read.number("cutoff_db", cutoff_db)
    if not multiplier:
        raise ArgumentError("multiplier must not be 0; it is 10 for powers and 20 for magnitudes")
    level = None if reference is None else np.array([read.number("reference", reference)])
    if level is not None and not pointwise.saturated(level, FLOAT32).all():
        raise ArgumentError("reference must not be 0; leave it out for each sample's maximum")
    x = operand(data)
    if level is None:
        x, peak = spectra.with_peaks(x)
        silent = apply("eq", peak, scalar(0, FLOAT32), dtype=BOOL)
        divisor = apply("where", silent, scalar(1, FLOAT32), peak)
    else:
        divisor = scalar(level, FLOAT32)
    floor = scalar(10 ** np.clip(cutoff / multiplier, -44.8, 38.5), FLOAT32)
    ratio = apply("truediv", cast(x.term, FLOAT32), divisor)
    decibels = apply("mul", apply("log10", apply("max", ratio, floor)), scalar(multiplier, FLOAT32))
    # The cutoff is exact, whatever the rounding of the floor.
    term = apply("where", apply("le", ratio, floor, dtype=BOOL), scalar(cutoff, FLOAT32), decibels)
    return rescaled(x)._replace(term=term)


@operator()
def preemphasis_filter(
    data: Data,
    /,
    *,
    preemph_coeff: PerSample = 0.97,
    border: str = "clamp",
    dtype: DTypeLike = "float32",
) -> Data:
    """Compute `x[t] - preemph_coeff * x[t - 1]` in each channel, without rescaling.

    Time is the axis t, or else the first that is longer than 1. Before the start lies 0 if `border`
    is "zero", `x[0]` if "clamp", and `x[1]` if "reflect".

    >>> preemphasis_filter(np.array([2, 4, 4]), preemph_coeff=0.5)
    array([1., 3., 2.], dtype=float32)
    """
    wanted, factor = read.dtype_of(dtype) or FLOAT32, read.each("preemph_coeff", preemph_coeff)
    border = read.choice("border", border, ("zero", "clamp", "reflect"))
    x = operand(data)
    if not x.ndim:
        raise LayoutError("the input needs an axis of time")
    if "t" in x.layout:
        axes = np.full(len(x.shapes), x.layout.index("t"))
    else:
        axes = (x.shapes != 1).argmax(axis=1)
        times = x.shapes[np.arange(len(axes)), axes]
        refuse(
            x.shapes.prod(axis=1) > times * np.maximum(times, _MOST_CHANNELS),
            lambda i: (
                f"shape {x.shape(i)} seems to have its channels first; "
                'transpose it, or name its axes: og.Batch(clips, layout="Ct")'
            ),
            LayoutError,
        )
    x = x if x.origin is not None else x.staged()  # It is read twice.
    start, work = -np.eye(x.ndim, dtype=np.int64)[axes], dtypes.work(x.dtype)
    if border == "zero":
        before, real = views.padded(x, start, x.shapes)
        before = before if real is None else views.filled(before, real, scalar(0, x.dtype), False)
    else:
        before = views.bordered(x, start, x.shapes, "clamp" if border == "clamp" else "reflect_101")
    term = apply("fma", cast(before.term, work), scalar(-1.0 * factor, work), cast(x.term, work))
    return rescaled(x)._replace(term=cast(term, wanted))
