"""Downmixing and resampling, a block at a time. The result does not depend on the block size."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import missing_extra
from ogive.sources.audio import pcm
from ogive.sources.audio.decode import AT_ONCE, BLOCK, Sound, at_once, blocks
from ogive.sources.audio.track import Encoded, InMemory
from ogive.sources.faults import damaged

_WIDEST = 1024
"""The greatest resampling ratio in one step, since soxr's time and memory grow with it."""


def length_at(sound: Sound, rate: float) -> int:
    return math.ceil(sound.frames * rate / sound.rate)


def converted(
    stream: Encoded,
    sound: Sound,
    rate: float,
    mono: bool,
    dtype: Any,
    memory: int,
    quality: float = 50,
) -> Iterator[Array]:
    """Yield a file's frames at `rate`, as `blocks` yields them at its own."""
    source = blocks(stream, sound, np.dtype(dtype), memory)
    if mono and sound.channels > 1:
        source = map(_downmixed, _as_floats(source, dtype))
    elif rate != sound.rate:
        source = _as_floats(source, dtype)
    return resampled(source, (sound.rate, rate), (sound.frames, length_at(sound, rate)), quality)


def read_unconverted(stream: Encoded, sound: Sound, out: Array) -> None:
    """Fill the contiguous `out`, whose dtype holds the sound's `encoding`, with its samples."""
    if sound.plain and sound.encoding != pcm.INT24 and not isinstance(stream, InMemory):
        pcm.read_stored(stream, sound.plain, out)
    elif (values := at_once(stream, sound, AT_ONCE)) is not None and values.dtype == out.dtype:
        out[...] = values
    else:
        gather(blocks(stream, sound, np.dtype(np.float32), 0), out)


def copy_block(block: Array, out: Array) -> None:
    """Copy a block to floats of full scale 1, or to integers that can hold its samples."""
    if block.dtype.kind == out.dtype.kind:
        with np.errstate(invalid="ignore"):  # Widening a signalling NaN is no fault.
            out[...] = block
    elif block.dtype.kind == "i":
        np.multiply(block, 2.0 ** (1 - 8 * block.itemsize), out, dtype=out.dtype)
    else:
        out[...] = scaled = block * 2.0 ** (8 * out.itemsize - 1)
        if not np.array_equal(out, scaled):
            raise damaged("its samples have more bits than its header states")


def gather(source: Iterable[Array], out: Array) -> None:
    """Concatenate blocks into `out`, which they must fill exactly."""
    at = 0
    for block in source:
        copy_block(block, out[at : at + len(block)])
        at += len(block)
    assert at == len(out)


def _as_floats(source: Iterator[Array], dtype: Any) -> Iterator[Array]:
    for block in source:
        if block.dtype == dtype:
            yield block
            continue
        room = np.empty_like(block[: BLOCK // block.shape[1]], dtype)
        for at in range(0, len(block), len(room)):
            floats = room[: len(block) - at]
            copy_block(block[at : at + len(room)], floats)
            yield floats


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
