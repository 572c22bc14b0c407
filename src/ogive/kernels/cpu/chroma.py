"""From a video frame, whose chroma has half the height and width, to interleaved RGB.

Chroma is interpolated bilinearly, in the fixed-point formats of libswscale's accurate mode.
"""

from typing import NamedTuple

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import load, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline, primitive
from ogive.kernels.compiler.values import pick
from ogive.kernels.cpu.annotations import Bytes, Counters

LEAST_WIDTH = 2 * v.LANES
ONE = 1 << 13
"""The weight that stands for 1."""


class Plane(NamedTuple):
    values: Bytes
    pitch: int
    """The bytes from one row to the next."""


class Matrix(NamedTuple):
    """The luma of black, and the weights of luma and chroma in each colour."""

    black: int
    luma: int
    red_cr: int
    green_cb: int
    green_cr: int
    blue_cb: int


@inline
def _blend_rows(plane: Plane, near: int, far: int, count: int, out: Counters) -> None:
    """Write 3 * row `near` + row `far`, with the first and the last value repeated around it."""
    for start in range(0, count, v.LANES):
        i = min(start, count - v.LANES)
        a = v.convert(load(plane.values, near * plane.pitch + i, v.LANES), out)
        b = v.convert(load(plane.values, far * plane.pitch + i, v.LANES), out)
        store(out, i + 1, a * 3 + b)
    out[0], out[count + 1] = out[1], out[count]


@inline
def _chroma(row: Counters, i: int, on_left: bool) -> tuple[v.Vec, v.Vec]:
    """Return the chroma of the even and the odd columns, in 512ths and as a distance from grey."""
    own = v.as_signed(load(row, i + 1, v.LANES))
    left, right = v.as_signed(load(row, i, v.LANES)), v.as_signed(load(row, i + 2, v.LANES))
    centred = (own << 7) - (128 << 9)
    if on_left:
        return centred, centred + (right - own << 6)
    return centred + (left - own << 5), centred + (right - own << 5)


@inline
def _byte(centred: v.Vec) -> v.Vec:
    return v.minimum(v.maximum((centred >> 22) + 128, 0), 255)


@inline
def _colours(luma: v.Vec, cb: v.Vec, cr: v.Vec, matrix: Matrix) -> v.Vec:
    """Return red, green and blue in the three low bytes of each lane."""
    # The sums are rounded, and centred on 128 so that they fit 32 bits.
    grey = (luma - matrix.black) * (matrix.luma << 9) + ((1 << 21) - (128 << 22))
    red, blue = _byte(grey + cr * matrix.red_cr), _byte(grey + cb * matrix.blue_cb)
    return red | _byte(grey + cb * matrix.green_cb + cr * matrix.green_cr) << 8 | blue << 16


@primitive
def _interleaved(even: v.Vec, odd: v.Vec) -> v.Vec:
    """Return the three low bytes of each four, from the two vectors in turn."""
    starts = [side + i for i in range(0, even.lanes, 4) for side in (0, even.lanes)]
    return pick([even, odd], [start + channel for start in starts for channel in range(3)])


@Kernel
def yuv420_to_rgb(
    luma: Plane,
    cb: Plane,
    cr: Plane,
    height: int,
    width: int,
    on_left: bool,
    matrix: Matrix,
    scratch: Counters,
    out: Bytes,
) -> None:
    """Convert a frame whose sides are even, and which is at least `LEAST_WIDTH` wide.

    Chroma lies midway between two rows. If `on_left`, it lies on the even columns, and otherwise
    midway between two. `scratch` must hold `width + 4` values.
    """
    half = width // 2
    blues, reds = scratch[: half + 2], scratch[half + 2 :]
    for y in range(height):
        far = min(max(y // 2 + (y & 1) * 2 - 1, 0), height // 2 - 1)
        _blend_rows(cb, y // 2, far, half, blues)
        _blend_rows(cr, y // 2, far, half, reds)
        for start in range(0, half, v.LANES):
            i = min(start, half - v.LANES)
            pairs = v.reinterpret(load(luma.values, y * luma.pitch + 2 * i, LEAST_WIDTH), np.uint16)
            both = v.convert(pairs, np.int32)
            blue, red = _chroma(blues, i, on_left), _chroma(reds, i, on_left)
            even = _colours(both & 255, blue[0], red[0], matrix)
            odd = _colours(both >> 8, blue[1], red[1], matrix)
            pixels = _interleaved(v.reinterpret(even, out), v.reinterpret(odd, out))
            store(out, 3 * (y * width + 2 * i), pixels)
