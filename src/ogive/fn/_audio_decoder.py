"""The `decoders.audio` operator."""

import numpy as np

from ogive.core.batch import Batch, ValueInfo
from ogive.core.dtypes import FLOAT32, FLOAT64, INT16, INT32, Array
from ogive.core.errors import DTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._audio_resample import checked_quality, positive
from ogive.fn._encoded import encoded_files
from ogive.fn._filling import filled
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import check_growth, current
from ogive.sources.audio.convert import converted, gather
from ogive.sources.audio.decode import Sound, describe
from ogive.sources.audio.track import InMemory
from ogive.sources.faults import reading

_FULL_SCALE = {FLOAT32: 1.0, FLOAT64: 1.0, INT16: 2.0**15, INT32: 2.0**31}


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
    wanted, mono = read.dtype_of(dtype) or FLOAT32, read.switch("downmix", downmix)
    if wanted not in (FLOAT32, INT16, INT32):
        raise DTypeError(f"dtype must be float32, int16 or int32, not {wanted}")
    level = checked_quality(quality)
    asked = positive("sample_rate", 0 if sample_rate is None else sample_rate, or_zero=True)
    run, (contents, names) = current(), encoded_files(data)

    def probe(i: int) -> Sound:
        with reading(names[i], "audio"):
            return describe(InMemory(contents[i].data))

    sounds = run.each(probe, brief=True)
    own, channels, frames = np.array([x[:3] for x in sounds], np.float64).reshape(-1, 3).T
    rates = np.where(asked > 0, asked, own)
    sizes = np.stack([np.ceil(frames * rates / own), channels][: 2 - mono], axis=1)
    check_growth(sizes)
    shapes = sizes.astype(np.int64)

    def fill(i: int, out: Array) -> None:
        with reading(names[i], "audio"):
            stream = InMemory(contents[i].data)
            source = converted(stream, sounds[i], float(rates[i]), mono, out.dtype, level)
            gather(source, out[:, None] if mono else out)

    as_stored = (rates == own).all() and (not mono or (channels == 1).all())
    if sounds and as_stored and all(sound.plain is not None for sound in sounds):
        stored = zip(shapes.tolist(), contents, sounds, strict=True)
        x = Lazy.of(Batch([np.ndarray(n, "<i2", data, at.plain or 0) for n, data, at in stored]))
    else:
        work = FLOAT64 if wanted is INT32 else FLOAT32
        x = Lazy.of(filled("decode", work, shapes, fill, (8 * frames * channels).astype(np.int64)))
    x = x.placed(run.place)
    if x.dtype is not wanted:
        real = FLOAT64 if x.dtype is FLOAT64 else FLOAT32
        factor = scalar(_FULL_SCALE[wanted] / _FULL_SCALE[x.dtype], real)
        x = x._replace(term=cast(apply("mul", cast(x.term, real), factor), wanted))
    rate = Lazy.of(Batch(rates.astype(np.float32)), own=True)
    return [x._replace(info=ValueInfo(rates=rates)), rate]
