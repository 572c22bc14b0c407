"""The `mel_filter_bank` and `mfcc` operators, which apply a matrix along the frequency axis."""

import warnings
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ogive.core import checks
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DataError, LayoutError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._operands import numbered_axes, operand
from ogive.graph import spectra
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import refuse
from ogive.kernels.stages import spectral

_DEFAULT_RATE = 44100
_MOST_WEIGHTS = 1 << 27
_MOST_BINS = 1 << 22
_WEIGHTS_AT_ONCE = 1 << 20
_DCT_GROUP = 8
"""The DCT's rows are computed in groups, which share their loads and hide each other's latency."""


def _bins(x: Lazy, axis: int, rows: int) -> int:
    """Return the length of `axis`, which all samples must share, or 2 for an empty batch."""
    lengths = x.shapes[:, axis]
    refuse(
        (lengths != lengths[:1]) | (lengths == 0),
        lambda i: f"shape {x.shape(i)} must have bins along axis {axis}, as many in each sample",
        DataError,
    )
    bins = int(lengths[0]) if len(lengths) else 2
    if bins > _MOST_BINS or bins * min(rows, 1 << 20) > _MOST_WEIGHTS:
        raise ArgumentError(
            f"{rows:,} outputs of {bins:,} bins are past the limit of {_MOST_BINS:,} bins and "
            f"{_MOST_WEIGHTS:,} weights; is axis {axis} the frequencies?"
        )
    return bins


def _some_rows(count: int, columns: int, group: int) -> Iterator[Array]:
    """Yield a matrix's row indices as column vectors, in chunks of whole groups to bound memory."""
    step = group * max(_WEIGHTS_AT_ONCE // (group * columns), 1)
    for first in range(0, count, step):
        yield np.arange(first, min(first + step, count))[:, None]


def _edges(low: float, high: float, count: int, formula: str) -> Array:
    """Return frequencies that are evenly spaced in mels."""
    if formula == "htk":
        return np.asarray(
            700 * np.expm1(np.linspace(np.log1p(low / 700), np.log1p(high / 700), count))
        )
    ends, growth = np.array([low, high]), np.log(6.4) / 27
    ends = np.where(ends < 1000, ends * 3 / 200, 15 + np.log(np.maximum(ends, 1) / 1000) / growth)
    mels = np.linspace(ends[0], ends[1], count)
    return np.asarray(np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * growth)))


@lru_cache(32)
def mel_matrix(
    bins: int, rate: float, count: int, low: float, high: float, formula: str, normalize: bool
) -> tuple[Array, int]:
    """Return the filters, packed, and how many cover no bin."""
    edges, hertz = _edges(low, high, count + 2, formula), np.linspace(0, rate / 2, bins)
    parts, empty = [], 0
    for k in _some_rows(count, bins, 1):
        left, centre, right = edges[k], edges[k + 1], edges[k + 2]
        weights = np.minimum((hertz - left) / (centre - left), (right - hertz) / (right - centre))
        weights = np.where(weights > 1e-9, weights * (2 / (right - left) if normalize else 1), 0)
        parts.append(spectral.banded(weights, 1))
        empty += int((~weights.any(axis=1)).sum())
    return np.concatenate(parts), empty


@operator()
def mel_filter_bank(
    data: Data,
    /,
    *,
    nfilter: int = 128,
    sample_rate: float | None = None,
    freq_low: float = 0,
    freq_high: float = 0,
    mel_formula: str = "slaney",
    normalize: bool = True,
) -> Data:
    """Convert a spectrogram to a mel spectrogram, by applying triangular filters to its bins.

    A filter that covers no bin gives 0, with a warning.

    Args:
        data: A spectrogram whose bins run evenly from 0 to half the sample rate. They lie along the
            axis f, or without a layout along the second to last axis.
        nfilter: The number of filters, which are evenly spaced on the mel scale.
        sample_rate: The audio's sample rate. The default is the rate that decoded audio carries,
            which it must not contradict, or else 44100.
        freq_low: The lowest frequency that the filters cover, in hertz.
        freq_high: The highest frequency that the filters cover. 0 means half the sample rate.
        mel_formula: The mel scale to use: "slaney" or "htk".
        normalize: Whether to give every filter the same area.

    Returns:
        A float32 spectrogram with `nfilter` bins.

    Examples:
        >>> mel_filter_bank(np.ones((257, 5)), nfilter=80, sample_rate=16000).shape
        (80, 5)
    """
    count = checks.whole("nfilter", nfilter, 1, 1 << 16)
    formula = read.choice("mel_formula", mel_formula, ("slaney", "htk"))
    normalize = read.switch("normalize", normalize)
    low, high = read.number("freq_low", freq_low), read.number("freq_high", freq_high)
    rate = _DEFAULT_RATE if sample_rate is None else read.number("sample_rate", sample_rate)
    if not 1e-6 <= rate <= 1e12:
        raise ArgumentError(f"sample_rate must be a positive number of hertz, not {rate:g}")

    def check_band(rates: Array) -> None:
        tops = np.where(high, high, rates / 2)
        refuse(
            (low < 0) | (low >= tops * (1 - 1e-6)) | (tops <= 1e-9) | (tops > rates),
            lambda i: (
                f"the filters must run upward from 0 Hz to at most the sample rate, not from "
                f"{low:g} to {tops[i]:g}; see freq_low and freq_high"
            ),
        )

    check_band(np.array([1e12 if sample_rate is None else rate]))
    x = operand(data)
    if not x.ndim or (x.layout and x.layout.count("f") != 1):
        raise LayoutError(f"the input needs one axis f, but has {x.ndim} axes, layout {x.layout!r}")
    axis = x.layout.index("f") if x.layout else max(x.ndim - 2, 0)
    rates = np.full(len(x.shapes), rate) if x.info.rates is None else x.info.rates
    refuse(
        (np.abs(rates - rate) > 1e-6 * rate) & (sample_rate is not None),
        lambda i: (
            f"sample_rate is {rate:g}, but the audio has {rates[i]:g} Hz; "
            "leave it out, or give it to the decoder"
        ),
    )
    check_band(rates)
    bins, matrices = _bins(x, axis, count), []
    distinct, chosen = np.unique(rates, return_inverse=True)
    for own in distinct.tolist():
        matrix, empty = mel_matrix(bins, own, count, low, high or own / 2, formula, normalize)
        matrices.append(matrix)
        if empty:
            warnings.warn(
                f"mel_filter_bank: {empty} of {count} filters cover none of the {bins} bins at "
                f"{own:g} Hz, and give 0; use fewer filters, a larger nfft or a lower freq_high",
                stacklevel=5,
            )
    return spectra.transformed(x, axis, spectral.product(matrices, chosen, count, 1), count)


@lru_cache(8)
def _dct_matrix(size: int, count: int, kind: int, normalize: bool, lifter: float) -> Array:
    rows = _some_rows(count, size, _DCT_GROUP)
    return np.concatenate([_dct_rows(k, size, kind, normalize, lifter) for k in rows])


def _dct_rows(k: Array, size: int, kind: int, normalize: bool, lifter: float) -> Array:
    n = np.arange(size)
    weights = np.cos(
        np.pi * (n + 0.5 * (kind in (2, 4))) * (k + 0.5 * (kind > 2)) / (size - (kind == 1))
    )
    if kind in (1, 3):
        weights[:, 0] *= np.sqrt(0.5) if normalize else 0.5
    if kind == 1:
        weights[:, -1] *= 0.5
    if normalize:
        weights *= np.sqrt(np.where((k == 0) & (kind == 2), 1, 2) / size)
    if lifter:
        weights *= 1 + lifter / 2 * np.sin(np.pi * (k + 1) / lifter)
    return spectral.banded(weights, _DCT_GROUP)


@operator()
def mfcc(
    data: Data,
    /,
    *,
    n_mfcc: int = 20,
    dct_type: int = 2,
    normalize: bool = False,
    axis: int | None = None,
    lifter: float = 0,
) -> Data:
    """Compute mel-frequency cepstral coefficients, by a discrete cosine transform (DCT).

    Args:
        data: A mel spectrogram, of which the logarithm has already been taken.
        n_mfcc: The number of coefficients to keep, at most the number of bins.
        dct_type: The type of DCT, from 1 to 4.
        normalize: Whether to match SciPy's `norm="ortho"`, which type 1 does not support here.
            Otherwise the values are half of SciPy's.
        axis: The axis to transform. The default is the axis f, or else 0.
        lifter: A value L other than 0 multiplies coefficient k by
            `1 + L / 2 * sin(pi * (k + 1) / L)`.

    Returns:
        The coefficients, as float32.

    Examples:
        >>> mfcc(np.ones((4, 1)), n_mfcc=1)
        array([[4.]], dtype=float32)
    """
    count, kind = checks.whole("n_mfcc", n_mfcc, 1), checks.whole("dct_type", dct_type, 1, 4)
    normalize, lifter = read.switch("normalize", normalize), read.number("lifter", lifter)
    if normalize and kind == 1:
        raise ArgumentError("dct_type 1 has no normalized form; leave normalize out")
    if lifter and not 1e-9 < abs(lifter) < 1e9:
        raise ArgumentError(
            f"lifter must be 0, or about the number of coefficients; not {lifter:g}"
        )
    axis = None if axis is None else checks.whole("axis", axis, 0, 64)
    x = operand(data)
    if x.ndim < 2:
        raise LayoutError("the input needs an axis of bins and one of frames; add one of length 1")
    axis = max(x.layout.find("f"), 0) if axis is None else int(numbered_axes(x, axis)[0, 0])
    bins = _bins(x, axis, min(count, int(x.shapes[:, axis].max(initial=1))))
    if kind == bins == 1:
        raise DataError("dct_type 1 needs at least 2 bins, and the input has 1")
    count = min(count, bins)
    matrix = _dct_matrix(bins, count, kind, normalize, lifter)
    transform = spectral.product([matrix], np.zeros(1, int), count, _DCT_GROUP)
    return spectra.transformed(x, axis, transform, count)
