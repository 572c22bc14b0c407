"""The `to_decibels` and `preemphasis_filter` operators."""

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
    """Convert powers or magnitudes to decibels, as `multiplier * log10(x / reference)`.

    Args:
        data: The values, such as a spectrogram.
        multiplier: 10 for powers, or 20 for magnitudes.
        reference: The value that becomes 0 dB. The default is the sample's maximum, or 1 if no
            value is positive.
        cutoff_db: The lowest result. Zeros and negative values give it, while NaN stays NaN.

    Returns:
        The decibels, as float32.

    Examples:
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
    # Select the cutoff itself, since the logarithm of the rounded floor would only be close to it.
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
    """Boost high frequencies by computing `x[t] - preemph_coeff * x[t - 1]` in each channel.

    Args:
        data: The audio. Time is the axis t, or else the first axis that is longer than 1.
        preemph_coeff: The weight of the previous value.
        border: The value before the start: 0 for "zero", `x[0]` for "clamp", or `x[1]` for
            "reflect".
        dtype: The output's dtype. The values are not rescaled.

    Examples:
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
