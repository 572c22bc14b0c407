"""Downmixing and resampling, a block at a time. The result does not depend on the block size."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import missing_extra
from ogive.sources.audio.decode import BLOCK, Sound, blocks
from ogive.sources.audio.track import Encoded

_WIDEST = 1024
"""The greatest resampling ratio in one step, since soxr's time and memory grow with it."""


def length_at(sound: Sound, rate: float) -> int:
    return math.ceil(sound.frames * rate / sound.rate)


def converted(
    stream: Encoded, sound: Sound, rate: float, mono: bool, dtype: Any, quality: float = 50
) -> Iterator[Array]:
    """Yield a file's frames at `rate`. A block is valid until the next is asked for."""
    source = blocks(stream, sound, np.dtype(dtype))
    if mono and sound.channels > 1:
        source = map(_downmixed, source)
    return resampled(source, (sound.rate, rate), (sound.frames, length_at(sound, rate)), quality)


def gather(source: Iterable[Array], out: Array) -> None:
    """Concatenate blocks into `out`, which they must fill exactly."""
    at = 0
    for block in source:
        out[at : at + len(block)] = block
        at += len(block)
    assert at == len(out)


def _downmixed(block: Array) -> Array:
    with np.errstate(all="ignore"):
        total: Array = block[:, :1] + block[:, 1:2]
        for channel in range(2, block.shape[1]):
            total += block[:, channel : channel + 1]
        total /= block.shape[1]
    return total


def resampled(
    source: Iterator[Array], rates: tuple[float, float], lengths: tuple[int, int], quality: float
) -> Iterator[Array]:
    """Resample blocks of (frames, channels), with zeros on both sides.

    `rates` and `lengths` are those of the input and of the output.
    """
    (rate, out_rate), (length, out_length) = rates, lengths
    # soxr's quickest preset has no filter, so it is not used.
    preset = "LQ" if quality < 20 else "MQ" if quality < 40 else "HQ" if quality < 80 else "VHQ"
    while not 1 / _WIDEST <= out_rate / rate <= _WIDEST:
        ratio = _WIDEST if out_rate > rate else 1 / _WIDEST
        rate, length = rate * ratio, math.ceil(length * ratio)
        source = _step(source, 1, ratio, length, preset)
    if (rate, length) == (out_rate, out_length):
        return source
    return _step(source, rate, out_rate, out_length, preset)


def _step(
    source: Iterator[Array], in_rate: float, out_rate: float, length: int, preset: str
) -> Iterator[Array]:
    try:
        import soxr
    except ImportError as error:
        raise missing_extra("resampling needs soxr", "audio") from error
    resampler = None
    for block in source:
        channels = block.shape[1]
        if resampler is None:
            resampler = soxr.ResampleStream(in_rate, out_rate, channels, block.dtype, preset)
        step = math.ceil(BLOCK / channels * min(1, in_rate / out_rate))
        for at in range(0, len(block), step):
            made = resampler.resample_chunk(np.ascontiguousarray(block[at : at + step]))[:length]
            length -= len(made)
            if len(made):
                yield made
    if resampler is not None and length:
        # soxr rounds the output length to the nearest frame, so pad with extra zeros and then trim.
        missing = max(0, length - resampler.delay()) + 2
        zeros = np.zeros((math.ceil(missing * in_rate / out_rate), channels), block.dtype)
        yield resampler.resample_chunk(zeros, last=True)[:length]
