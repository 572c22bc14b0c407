"""The `spectrogram` and `power_spectrum` operators."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ogive.core import checks
from ogive.core.dtypes import FLOAT32, Array
from ogive.core.errors import ArgumentError, DataError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, Numbers
from ogive.fn._filling import filled
from ogive.fn._operands import numbered_axes, operand
from ogive.fn._windows import taken
from ogive.graph import spectra
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import UnusableSample, check_growth, current, refuse
from ogive.kernels.stages import spectral

_LONGEST_FRAME = 1 << 20
_LONGEST_PADDED = 1 << 26
"""NumPy's FFT may need over a hundred bytes for each value."""


def _takes_root(power: Any) -> bool:
    if (exponent := read.number("power", power)) not in (1, 2):
        raise ArgumentError(f"power must be 2, or 1 for magnitudes; not {exponent:g}")
    return exponent == 1


def _refuse_clips(unfit: Array, reason: Callable[[int], str]) -> None:
    """Raise for a clip that cannot be used, or under `on_error="skip"` leave out its file."""
    run = current()
    if run.broken is not None and run.names:
        for i in np.flatnonzero(unfit).tolist():
            run.record_failure(i, UnusableSample(run.names[i], reason(i)))
        run.check()
    refuse(unfit, reason, DataError)


@lru_cache(4)
def _hann(length: int) -> Array:
    """Return the default window. It is shared, so callers must not modify it."""
    return 0.5 - 0.5 * np.cos(2 * np.pi * (np.arange(length) + 0.5) / length)


@operator()
def spectrogram(
    data: Data,
    /,
    *,
    window_length: int = 512,
    window_step: int = 256,
    nfft: int | None = None,
    window_fn: Numbers | None = None,
    power: int = 2,
    center_windows: bool = True,
    reflect_padding: bool = True,
    layout: str = "ft",
) -> Data:
    """Compute the spectrogram of a mono signal: `|DFT| ** power` of each windowed frame.

    Args:
        data: The signal. At most one of its axes may be longer than 1.
        window_length: The number of samples in a frame.
        window_step: The number of samples from one frame to the next.
        nfft: The size of the FFT, which may be any number from `window_length` up. The default is
            `window_length`.
        window_fn: One weight per sample of a frame. The default is a Hann window that is sampled at
            half-integer positions, so it is neither the periodic nor the symmetric one.
        power: 2 for power, or 1 for magnitude.
        center_windows: Whether frame t is centred on sample `t * window_step`. Otherwise all frames
            lie wholly inside the signal.
        reflect_padding: Whether centred frames see the signal mirrored at its ends, instead of
            zeros.
        layout: "ft" to put frequency first, or "tf" to put time first.

    Returns:
        A float32 spectrogram with `nfft // 2 + 1` bins.

    Examples:
        >>> spectrogram(np.zeros(16000), nfft=512, window_length=400, window_step=160).shape
        (257, 101)
    """
    length = checks.whole("window_length", window_length, 1, _LONGEST_FRAME)
    step = checks.whole("window_step", window_step, 1, 1 << 40)
    size = length if nfft is None else checks.whole("nfft", nfft, 1, _LONGEST_FRAME)
    if size < length:
        raise ArgumentError(f"nfft must be at least window_length, {length}; not {size}")
    window = np.zeros(0) if window_fn is None else read.constant("window_fn", window_fn)
    if window.size:
        window = read.single("window_fn", read.rows("window_fn", window, [length]))[0]
    else:
        window = _hann(length)
    root, layout = _takes_root(power), checks.choice("layout", layout, ("ft", "tf"))
    centred = read.switch("center_windows", center_windows)
    border = "reflect_101" if read.switch("reflect_padding", reflect_padding) else "void"

    x = operand(data)
    sizes = x.shapes.prod(axis=1)
    _refuse_clips(sizes == 0, lambda _: "the clip is empty, so it has no frame")
    refuse(
        (x.shapes > 1).sum(axis=1) > 1,
        lambda i: (
            f"shape {x.shape(i)} has several channels; decode with downmix=True, or slice one out"
        ),
        DataError,
    )
    _refuse_clips(
        (sizes < length) & (not centred),
        lambda i: (
            f"the clip has {sizes[i]} samples, fewer than window_length, {length}; "
            "pad it, or pass center_windows=True"
        ),
    )
    extents = {
        "f": np.full_like(sizes, size // 2 + 1),
        "t": (sizes - length * (not centred)) // step + 1,
    }
    shapes = np.stack([extents[letter] for letter in layout], axis=1)
    frames = spectral.Frames(window.astype(np.float32), step, length // 2 * centred, border)
    return spectra.framed(x, frames, [spectral.power(size, root)], shapes, layout)


@operator()
def power_spectrum(
    data: Data, /, *, nfft: int | None = None, axis: int = -1, power: int = 2
) -> Data:
    """Compute `|DFT| ** power` along an axis, with no window and no scaling.

    Args:
        data: The signal.
        nfft: The size of the FFT, to which the axis is cut or zero-padded. The default is its
            length.
        axis: The axis to transform.
        power: 2 for power, or 1 for magnitude.

    Returns:
        A float32 spectrum with `nfft // 2 + 1` bins.

    Examples:
        >>> power_spectrum(np.array([1, 0, -1, 0]))
        array([0., 4., 0.], dtype=float32)
    """
    size = None if nfft is None else checks.whole("nfft", nfft, 1, _LONGEST_PADDED)
    root, axis = _takes_root(power), checks.whole("axis", axis, -64, 64)
    x = operand(data)
    axis = int(numbered_axes(x, axis)[0, 0])
    lengths = x.shapes[:, axis]
    refuse(lengths == 0, lambda i: f"shape {x.shape(i)} is empty along axis {axis}", DataError)

    if not len(lengths):
        return spectra.transformed(x, axis, spectral.power(2, root), 2)
    sizes, shapes = lengths if size is None else np.full_like(lengths, size), x.shapes.copy()
    shapes[:, axis] = sizes
    check_growth(shapes, x.shapes)
    last, size = axis + 1 == x.ndim, int(sizes[0])
    if (sizes == size).all() and (method := "tiles" if x.gpu else spectral.fft_method(size, last)):
        x = x if (lengths == size).all() else taken(x, np.zeros_like(shapes), shapes, "pad", 0)
        if method == "alone":
            return spectra.long_powers(x, size, root)
        return spectra.transformed(x, axis, spectral.power(size, root), size // 2 + 1)
    if x.gpu:
        return spectra.ragged_powers(x, axis, root)
    samples = x.batch()

    def fill(i: int, out: Array) -> None:
        # Use the kernel that this sample would get alone, so that its bits do not depend on the
        # rest of the batch.
        if spectral.fft_method(int(sizes[i]), last):
            out[...] = power_spectrum(samples[i], axis=axis, power=power)
            return
        with np.errstate(all="ignore"):
            np.abs(np.fft.rfft(samples[i].astype(np.float32, copy=False), sizes[i], axis), out=out)
            if not root:
                np.square(out, out=out)

    cost, shapes[:, axis] = 64 * shapes.prod(axis=1), sizes // 2 + 1
    result = Lazy.of(filled("python", FLOAT32, shapes, fill, cost), x.layout)
    return result._replace(info=x.info._replace(scale=None))
