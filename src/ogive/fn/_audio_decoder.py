"""The `decoders.audio` operator."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from ogive.core.batch import Batch, ValueInfo
from ogive.core.dtypes import FLOAT32, FLOAT64, INT16, INT32, Array, DType
from ogive.core.errors import DTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._audio_resample import checked_quality, positive
from ogive.fn._encoded import encoded_views
from ogive.fn._filling import filled
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import check_growth, current
from ogive.sources.audio import pcm
from ogive.sources.audio.convert import converted, gather, read_unconverted
from ogive.sources.audio.decode import AT_ONCE, Sound, describe
from ogive.sources.audio.track import Encoded, InMemory
from ogive.sources.faults import reading

_FULL_SCALE = {FLOAT32: 1.0, FLOAT64: 1.0, INT16: 2.0**15, INT32: 2.0**31}
_HOLDERS = {pcm.INT16: INT16, pcm.INT24: INT32, pcm.INT32: INT32, pcm.FLOAT32: FLOAT32}
"""The dtype that holds the samples of each encoding."""


@operator("decoders.audio", outputs=lambda _: 2)
def audio(
    data: Data,
    /,
    *,
    sample_rate: PerSample | None = 0,
    quality: float = 50,
    downmix: bool = False,
    dtype: DTypeLike = "float32",
) -> Data:
    """Decode the bytes of an audio file, with the same decoder as `og.open`.

    Args:
        data: The file's contents, as a one-dimensional uint8 array. An eager call also takes
            `bytes`.
        sample_rate: The rate to resample to, as `audio_resample` does. 0 keeps the file's rate.
        quality: The quality of resampling, from 0 to 100, as in `audio_resample`.
        downmix: Whether to average the channels into one.
        dtype: float32, whose full scale is 1, or int16 or int32, which use their whole range.

    Returns:
        The audio and its sample rate. The audio has shape (frames, channels), or (frames,) with
        `downmix`, and the rate is a float32 scalar. In a graph or a `Batch`, the audio also carries
        its rate to later operators.
    """
    decoding = decoding_of(0 if sample_rate is None else sample_rate, quality, downmix, dtype)
    contents, names = encoded_views(data)

    def probe(i: int) -> Sound:
        with reading(names[i], "audio"):
            return describe(InMemory(contents[i]))

    sounds = current().each(probe, brief=True)
    return decoding.of(sounds, lambda i: nullcontext(InMemory(contents[i])), names, contents)


class Decoding(NamedTuple):
    """The form that audio is decoded to."""

    rates: Array
    """The rate for each sample or for all. 0 keeps the file's."""
    quality: float
    mono: bool
    dtype: DType

    def of(
        self,
        sounds: list[Sound],
        opened: Callable[[int], AbstractContextManager[Encoded]],
        names: Sequence[str],
        contents: list[memoryview] | None = None,
    ) -> list[Lazy]:
        """Return the audio and the rates of `sounds`, whose files are `opened` by their index.

        `contents` has the bytes of the files, if they are in memory.
        """
        own, channels, frames = np.array([x[:3] for x in sounds], np.float64).reshape(-1, 3).T
        rates = np.where(self.rates > 0, self.rates, own)
        sizes = np.stack([np.ceil(frames * rates / own), channels][: 2 - self.mono], axis=1)
        check_growth(sizes)
        shapes, cost = sizes.astype(np.int64), (8 * frames * channels).astype(np.int64)

        as_stored = (rates == own).all() and (not self.mono or (channels == 1).all())
        # Unconverted samples stay integers, which the kernel that reads them scales at no cost.
        encodings = {sound.encoding for sound in sounds}
        encoding = encodings.pop() if as_stored and len(encodings) == 1 else ""

        def copy(i: int, out: Array) -> None:
            with reading(names[i], "audio"), opened(i) as stream:
                read_unconverted(stream, sounds[i], out[:, None] if self.mono else out)

        def decode(i: int, out: Array) -> None:
            with reading(names[i], "audio"), opened(i) as stream:
                form = float(rates[i]), self.mono, out.dtype, AT_ONCE, self.quality
                gather(converted(stream, sounds[i], *form), out[:, None] if self.mono else out)

        if not encoding:
            work = FLOAT64 if self.dtype is INT32 else FLOAT32
            x = Lazy.of(filled("decode", work, shapes, decode, cost))
        elif contents and all(sound.plain for sound in sounds):
            x = _in_place(contents, sounds, shapes.tolist(), encoding)
        else:
            x = Lazy.of(filled("decode", _HOLDERS[encoding], shapes, copy, cost // 2))
        x = x.placed(current().place)
        if x.dtype is not self.dtype:
            real = FLOAT64 if x.dtype is FLOAT64 else FLOAT32
            factor = scalar(_FULL_SCALE[self.dtype] / _FULL_SCALE[x.dtype], real)
            x = x._replace(term=cast(apply("mul", cast(x.term, real), factor), self.dtype))
        rate = Lazy.of(Batch(rates.astype(np.float32)), own=True)
        return [x._replace(info=ValueInfo(rates=rates)), rate]


def _in_place(
    contents: list[memoryview], sounds: list[Sound], shapes: list[list[int]], encoding: str
) -> Lazy:
    """Return plain samples where they lie in their files' bytes."""
    files = zip(shapes, contents, [sound.plain or 0 for sound in sounds], strict=True)
    if encoding != pcm.INT24:
        dtype = np.dtype(encoding)
        return Lazy.of(Batch([np.ndarray(shape, dtype, data, at) for shape, data, at in files]))
    x = Lazy.of(Batch([pcm.overlapping(data, at, shape) for shape, data, at in files]))
    return x._replace(term=apply("and_", x.term, scalar(pcm.HIGH_24_BITS, INT32)))


def decoding_of(sample_rate: Any, quality: Any, downmix: Any, dtype: Any) -> Decoding:
    """Check the arguments that the decoder shares with `readers.nemo_asr`."""
    wanted, mono = read.dtype_of(dtype) or FLOAT32, read.switch("downmix", downmix)
    if wanted not in (FLOAT32, INT16, INT32):
        raise DTypeError(f"dtype must be float32, int16 or int32, not {wanted}")
    level = checked_quality(quality)
    return Decoding(positive("sample_rate", sample_rate, or_zero=True), level, mono, wanted)
