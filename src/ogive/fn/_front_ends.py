"""The `kaldi_fbank` and `whisper_log_mel` operators: the features that speech models expect."""

from functools import lru_cache

import numpy as np

from ogive.core import checks
from ogive.core.dtypes import FLOAT32, INT16, INT32, Array
from ogive.core.errors import ArgumentError, DataError, DTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._distributions import normal_of
from ogive.fn._filters import mel_matrix
from ogive.fn._operands import operand
from ogive.fn._windows import taken
from ogive.graph import spectra, views
from ogive.graph.draws import draw_stage
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import refuse
from ogive.kernels.stages import spectral

MOST_FILTERS = 1024
LOWEST_RATE, HIGHEST_RATE = 1000, 768_000

_FULL_SCALE = {INT16: 2.0**15, INT32: 2.0**31}
_KALDI_SCALE = 2.0**15
"""Kaldi works on the values of 16-bit samples."""
_KALDI_FLOOR = float(np.finfo(np.float32).eps)
_WHISPER_RATE, _WHISPER_SAMPLES = 16000, 480_000
_WHISPER_FRAMES = spectral.Frames(
    np.hanning(401)[:-1].astype(np.float32), 160, 200, "reflect_101", padded=_WHISPER_SAMPLES
)


def _mono(audio: Data, rate: float, remedy: str = "") -> Lazy:
    """Return clips of one channel at `rate` as float32, with a full scale of 1."""
    x = operand(audio)
    if x.dtype.kind != "f" and x.dtype not in _FULL_SCALE:
        raise DTypeError(
            f"the audio must be floats in -1..1, int16 or int32, not {x.dtype}; "
            "convert it to floats, and divide by its full scale"
        )
    refuse(
        (x.shapes > 1).sum(axis=1) > 1,
        lambda i: (
            f"shape {x.shape(i)} has several channels; decode with downmix=True, or slice one "
            "out. If these are several clips, pass og.Batch(clips)"
        ),
        DataError,
    )
    if (rates := x.info.rates) is not None:
        refuse(
            np.abs(rates - rate) > 1e-6 * rate,
            lambda i: (
                f"the audio has {rates[i]:g} Hz, but the features are for {rate:g} Hz; "
                f"pass sample_rate={rate:g} to the decoder{remedy}"
            ),
            DataError,
        )
    term = cast(x.term, FLOAT32)
    if x.dtype in _FULL_SCALE:
        term = apply("mul", term, scalar(1 / _FULL_SCALE[x.dtype], FLOAT32))
    return x._replace(term=term)


def _mel_powers(size: int, filters: Array, count: int) -> list[spectral.Transform]:
    """Return an FFT of `size`, and the product of its powers with `count` packed filters."""
    return [spectral.power(size, False), spectral.product([filters], np.zeros(1, int), count, 1)]


@lru_cache(8)
def kaldi_frames(rate: float) -> spectral.Frames:
    """Return Kaldi's frames of 25 ms every 10 ms, with a window that also scales the samples."""
    length, step = (int(np.float32(rate) * np.float32(0.001) * np.float32(ms)) for ms in (25, 10))
    povey = (np.hanning(length) ** 0.85 * _KALDI_SCALE).astype(np.float32)
    return spectral.Frames(povey, step, 0, "void", preemphasis=0.97)


@lru_cache(8)
def _kaldi_filters(size: int, rate: float, count: int) -> Array:
    """Return filters from 20 Hz to half the rate, whose sides are straight on the mel scale.

    They are computed in float32 as Kaldi's are, since that decides the weights near their ends.
    """

    def mels(hertz: Array) -> Array:
        return np.asarray(1127 * np.log(1 + hertz / 700, dtype=np.float64).astype(np.float32))

    low, high = mels(np.array([20, rate / 2], np.float32))
    edges = low + np.arange(count + 2, dtype=np.float32)[:, None] * ((high - low) / (count + 1))
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    bins = mels(np.arange(size // 2, dtype=np.float32) * np.float32(rate / size))
    weights = np.minimum((bins - left) / (centre - left), (right - bins) / (right - centre))
    return spectral.banded(weights.clip(0), 1)


def filter_banks(x: Lazy, rate: float, count: int) -> Lazy:
    """Return Kaldi's features of float32 clips of one channel."""
    frames = kaldi_frames(rate)
    size = 1 << (len(frames.window) - 1).bit_length()
    counts = np.maximum((x.shapes.prod(axis=1) - len(frames.window)) // frames.step + 1, 0)
    transforms = _mel_powers(size, _kaldi_filters(size, rate, count), count)
    shapes = np.stack([counts, np.full_like(counts, count)], axis=1)
    x = spectra.framed(x, frames, transforms, shapes, "tf")
    floored = apply("max", x.term, scalar(_KALDI_FLOOR, FLOAT32))
    return x._replace(term=apply("log", floored)).staged()


@operator()
def kaldi_fbank(
    audio: Data,
    /,
    *,
    sample_rate: float = 16000,
    nfilter: int = 80,
    dither: float = 0.0,
    seed: int | None = None,
) -> Data:
    """Compute Kaldi's log mel filter banks, which WeNet and many other speech models take.

    The samples are multiplied by 32768 and cut into frames of 25 ms, one every 10 ms. Each frame
    loses its mean, is pre-emphasised by 0.97, and is weighted by Povey's window. The result is the
    natural logarithm of the power in each filter. These are Kaldi's defaults.

    Args:
        audio: A clip of one channel, as floats in -1..1. int16 and int32 use their whole range.
        sample_rate: The audio's sample rate. Decoded audio that has another is refused.
        nfilter: The number of filters, which run from 20 Hz to half the sample rate.
        dither: The standard deviation of Gaussian noise that is added first, in steps of a 16-bit
            sample. Kaldi's own default is 1.
        seed: The operator's own seed, as for `random.uniform`.

    Returns:
        float32 features of shape (frames, nfilter), with the layout "tf". A clip that is shorter
        than a frame has no frames.

    Examples:
        >>> kaldi_fbank(np.zeros(16000)).shape
        (98, 80)
    """
    rate, dither = read.number("sample_rate", sample_rate), read.number("dither", dither)
    count, seed = checks.whole("nfilter", nfilter, 1, MOST_FILTERS), read.seed_of(seed)
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise ArgumentError(
            f"sample_rate must be from {LOWEST_RATE:,} to {HIGHEST_RATE:,} hertz, not {rate:g}"
        )
    if not 0 <= dither <= _KALDI_SCALE:
        raise ArgumentError(f"dither must be from 0 to 32768 steps of 16 bits, not {dither:g}")
    x = _mono(audio, rate, ", or give kaldi_fbank the audio's own sample_rate")
    if dither:
        noise = draw_stage(x.shapes, FLOAT32, normal_of(0, dither / _KALDI_SCALE), seed)
        x = x._replace(term=apply("add", x.term, noise.term))
    return filter_banks(x, rate, count)


@operator()
def whisper_log_mel(audio: Data, /, *, nfilter: int = 80) -> Data:
    """Compute Whisper's log-mel spectrogram, as Transformers' `WhisperFeatureExtractor` does.

    The clip is cut or padded with zeros to 30 seconds. Powers more than 80 dB below the clip's
    greatest are raised to that level, and the result is `(log10(power) + 4) / 4`.

    Args:
        audio: A clip of one channel at 16 kHz, as floats in -1..1. int16 and int32 use their whole
            range. Decoded audio that has another sample rate is refused.
        nfilter: The number of filters: 80, or 128 for large-v3 and its turbo version.

    Returns:
        float32 features of shape (nfilter, 3000), with the layout "ft".

    Examples:
        >>> whisper_log_mel(np.zeros(16000)).shape
        (80, 3000)
    """
    count, frames = checks.whole("nfilter", nfilter, 1, MOST_FILTERS), _WHISPER_FRAMES
    x = _mono(audio, _WHISPER_RATE)
    x = views.window(x, np.zeros_like(x.shapes), np.minimum(x.shapes, _WHISPER_SAMPLES))
    # Frames that hold nothing but padding are not transformed.
    size, total = len(frames.window), _WHISPER_SAMPLES // frames.step
    counts = np.minimum(-(-(x.shapes.prod(axis=1) + frames.lead) // frames.step), total)
    filters, _ = mel_matrix(size // 2 + 1, _WHISPER_RATE, count, 0, 8000, "slaney", True)
    shapes = np.stack([np.full_like(counts, count), counts], axis=1)
    x = spectra.framed(x, frames, _mel_powers(size, filters, count), shapes, "ft")

    # Levels count decades above Whisper's least power, 1e-10, so that silence and padding are 0.
    ratio = apply("max", apply("mul", x.term, scalar(1e10, FLOAT32)), scalar(1, FLOAT32))
    x, peak = spectra.with_peaks(x._replace(term=apply("log10", ratio)))
    x = taken(x, np.zeros_like(x.shapes), np.full_like(x.shapes, (count, total)), "pad", 0)
    level = apply("max", x.term, apply("sub", peak, scalar(8, FLOAT32)))
    return x._replace(term=apply("fma", level, scalar(0.25, FLOAT32), scalar(-1.5, FLOAT32)))
