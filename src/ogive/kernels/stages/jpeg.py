"""Giving one image the losses of JPEG, on the host."""

from functools import cache

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit.jpeg import LANES, jpeg_kernel

# fmt: off
_STEPS = np.array([
    [
        16, 11, 10, 16, 24, 40, 51, 61, 12, 12, 14, 19, 26, 58, 60, 55,
        14, 13, 16, 24, 40, 57, 69, 56, 14, 17, 22, 29, 51, 87, 80, 62,
        18, 22, 37, 56, 68, 109, 103, 77, 24, 35, 55, 64, 81, 104, 113, 92,
        49, 64, 78, 87, 103, 121, 120, 101, 72, 92, 95, 98, 112, 100, 103, 99,
    ],
    [
        17, 18, 24, 47, 99, 99, 99, 99, 18, 21, 26, 66, 99, 99, 99, 99,
        24, 26, 56, 99, 99, 99, 99, 99, 47, 66, *[99] * 38,
    ],
])
"""The JPEG standard's example quantisation tables for luma and chroma, which mean quality 50."""
# fmt: on


@cache
def _tables(quality: int) -> Array:
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    steps = ((_STEPS * percent + 50) // 100).clip(1, 255)
    return np.hstack([steps, 1 / (8 * steps)]).astype(np.float32)


def distort_image(image: Array, out: Array, quality: int) -> None:
    """Fill `out`. It and `image` are contiguous, non-empty RGB images of bytes."""
    height, width, _ = image.shape
    # A row has a margin of one run on each side, and a plane has whole blocks.
    pitch, rows, half = width + 2 * LANES, height + 8, height // 2 + 8
    room, tables = np.empty((rows + 2 * half, pitch), np.uint8), _tables(quality)
    planes = (room.ctypes.data + LANES + row * pitch for row in (0, rows, rows + half))
    addresses = (x.ctypes.data for x in (image, out, tables))
    jpeg_kernel()(*addresses, *planes, pitch, height, width)
