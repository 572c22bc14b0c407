"""WAV samples of 17 to 24 bits that are stored in four bytes each.

The format puts a sample in the high bits of its cell, but ALSA's arecord puts it in the low bits,
and the header is the same for both. Only the samples can tell which bits are padding.
"""

from typing import Literal

import numpy as np

from ogive.sources.audio.track import Encoded, bytes_at
from ogive.sources.faults import unsupported

_STEP = 1 << 20


def shift_of(
    stream: Encoded, start: int, size: int, bits: int, order: Literal["little", "big"]
) -> int:
    """Return how far each cell must be shifted left to put its sample in the high bits."""
    spare, end = 32 - bits, start + size - size % 4
    high = low = silent = True
    for at in range(start, end, _STEP):
        data = bytes_at(stream, at, min(_STEP, end - at))
        cells = np.frombuffer(data, "<i4" if order == "little" else ">i4")
        silent = silent and not cells.any()
        high = high and not (cells & ((1 << spare) - 1)).any()
        # The bits above a sample are zeros, or copies of its sign.
        low = low and bool(((cells >> bits == 0) | (cells >> (bits - 1) == -1)).all())
    if high == low and not silent:
        raise unsupported(
            f"{bits}-bit samples in 4-byte cells that do not show which bits are padding",
            "convert it with `ffmpeg -c:a pcm_s32le -i IN.wav -c:a pcm_s24le OUT.wav`, with "
            f"`-af volume={1 << spare}` before OUT.wav if arecord wrote it",
        )
    return 0 if high else spare
