"""The `audio_resample` operator."""

from typing import Any

import numpy as np

from ogive.core.batch import ValueInfo
from ogive.core.dtypes import FLOAT32, FLOAT64, Array, DType
from ogive.core.errors import ArgumentError, DataError, DTypeError, LayoutError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._filling import filled
from ogive.fn._operands import operand
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import check_growth, refuse
from ogive.sources.audio.convert import gather, resampled
from ogive.sources.audio.decode import MOST_CHANNELS


def checked_quality(quality: Any) -> float:
    if not 0 <= (level := read.number("quality", quality)) <= 100:
        raise ArgumentError(f"quality must be from 0 to 100, not {level:g}")
    return level


@read.ignore_float_errors
def positive(name: str, value: Any, or_zero: bool = False) -> Array:
    """Return a rate or ratio for each sample or for all, rounded to float32 as DALI's are."""
    given = read.reals(name, value)
    rounded = given.astype(np.float32).astype(np.float64)
    refuse(
        ~(((rounded > 0) & np.isfinite(rounded)) | ((given == 0) & or_zero)),
        lambda i: f"{name} must be {'0 or ' * or_zero}a positive float32, not {given[i]:g}",
    )
    return rounded


@operator()
def audio_resample(
    data: Data,
    /,
    *,
    in_rate: PerSample | None = None,
    out_rate: PerSample | None = None,
    scale: PerSample | None = None,
    out_length: PerSample | None = None,
    quality: float = 50,
    dtype: DTypeLike = None,
) -> Data:
    """Resample audio to another rate, filtering out the frequencies that the new rate cannot hold.

    Give exactly one of `out_rate`, `scale` and `out_length`. A NaN in the input spreads to a few
    thousand frames around it.

    Args:
        data: Audio of shape (frames,) or (frames, channels).
        in_rate: The input's rate, for use with `out_rate`. The default is the rate that decoded
            audio carries, which it must not contradict.
        out_rate: The output's rate.
        scale: The ratio of the output's rate to the input's.
        out_length: The number of output frames.
        quality: Selects soxr's preset: low below 20, medium below 40, high below 80, and very high
            up to 100.
        dtype: The output's dtype, by default the input's. The full range of one is mapped to the
            full range of the other, which for floats is -1 to 1.

    Returns:
        Audio of `ceil(frames * ratio)` frames, which carries the input's rate times the ratio.

    Examples:
        >>> audio_resample(np.zeros((441, 2), np.float32), in_rate=44100, out_rate=16000).shape
        (160, 2)
    """
    given = read.at_most_one(out_rate=out_rate, scale=scale, out_length=out_length)
    if given is None or (in_rate is not None and out_rate is None):
        raise ArgumentError("give in_rate with out_rate, or else scale, or else out_length")
    level, wanted = checked_quality(quality), read.dtype_of(dtype)
    if wanted is not None:
        _check_dtype("dtype", wanted)
    stated = None if in_rate is None else positive("in_rate", in_rate)
    if out_length is None:
        new = positive(given, scale if out_rate is None else out_rate)
    else:
        new = read.reals(given, out_length)
        refuse(
            (new < 0) | (new % 1 != 0),
            lambda i: f"out_length must be a whole number, 0 or more, not {new[i]:g}",
        )
    x = _signal(data)
    frames, rates = x.shapes[:, 0].astype(np.float64), x.info.rates
    new = np.broadcast_to(new, frames.shape)
    if out_length is not None:
        refuse(
            (frames == 0) & (new > 0),
            lambda i: f"it is empty, so it cannot be stretched to an out_length of {new[i]:g}",
            DataError,
        )
        old, lengths, new = frames.clip(1), new, np.where(frames > 0, new, 1)
    else:
        old = np.ones_like(frames) if out_rate is None else _in_rates(stated, rates, len(frames))
        lengths = np.ceil(frames * new / old)
    sizes = np.column_stack([lengths, x.shapes[:, 1:]])
    check_growth(sizes, x.shapes)
    if out_rate is not None:
        rates = new.copy()
    elif rates is not None:
        rates = np.where(new > 0, rates * new / old, rates)
    y = _resampled(x, wanted or x.dtype, sizes.astype(np.int64), old, new, level)
    return y._replace(info=ValueInfo(rates=rates))


def _check_dtype(name: str, dtype: DType) -> None:
    if dtype.kind == "b" or (dtype.kind != "f" and dtype.itemsize > 4):
        raise DTypeError(
            f"{name} must be floats or integers of up to 32 bits, not {dtype}; use float32"
        )


def _signal(data: Data) -> Lazy:
    x = operand(data)
    _check_dtype("the input", x.dtype)
    if x.ndim not in (1, 2) or "t" in x.layout[1:]:
        found = f"layout {x.layout!r}" if x.layout else f"{x.ndim} axes"
        raise LayoutError(f"the input has {found}, but must be (frames,) or (frames, channels)")
    refuse(
        x.shapes[:, 1:] > MOST_CHANNELS,
        lambda i: (
            f"shape {x.shape(i)} has more than {MOST_CHANNELS:,} channels; "
            "time is the first axis, so transpose it"
        ),
        LayoutError,
    )
    return x


def _in_rates(stated: Array | None, carried: Array | None, count: int) -> Array:
    if stated is None:
        if carried is None:
            raise ArgumentError("the input does not carry its sample rate; give in_rate too")
        return carried
    rates = np.broadcast_to(stated, count)
    if carried is not None:
        refuse(
            ~np.isclose(rates, carried, rtol=1e-6, atol=0),
            lambda i: (
                f"in_rate is {rates[i]:.8g}, but the audio is at {carried[i]:.8g} Hz; "
                "leave in_rate out, or use scale to change the speed"
            ),
        )
    return rates


def _range(dtype: DType) -> tuple[float, float]:
    """Return the value of silence, and the distance from it to full scale."""
    top = 1 if dtype.kind == "f" else np.iinfo(dtype.numpy).max
    return (top / 2, top / 2) if dtype.kind == "u" else (0, top)


def _resampled(
    x: Lazy, wanted: DType, shapes: Array, old: Array, new: Array, quality: float
) -> Lazy:
    wide = any(dtype.itemsize > (4 if dtype.kind == "f" else 2) for dtype in (x.dtype, wanted))
    work = FLOAT64 if wide else FLOAT32
    (zero, reach), (new_zero, new_reach) = _range(x.dtype), _range(wanted)
    gpu = x.gpu
    if (old != new).any():
        x = x.placed(None)  # soxr runs only on the host.
    term = cast(x.term, work)
    if (zero, reach) != (new_zero, new_reach):
        term = apply("sub", term, scalar(zero, work))
        term = apply("fma", term, scalar(new_reach / reach, work), scalar(new_zero, work))
    x = x._replace(term=term)
    if (old != new).any():
        signals = x.batch()

        def fill(i: int, out: Array) -> None:
            if out.size:
                signal, rates = signals[i], (float(old[i]), float(new[i]))
                source = iter([signal.reshape(len(signal), -1)])
                made = resampled(source, rates, (len(signal), len(out)), quality)
                gather(made, out.reshape(len(out), -1))

        extra = 16 * (x.shapes.prod(axis=1) + shapes.prod(axis=1))
        x = Lazy.of(filled("resample", work, shapes, fill, extra), x.layout).placed(gpu)
    return x._replace(term=cast(x.term, wanted))
