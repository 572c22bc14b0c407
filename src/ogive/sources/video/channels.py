"""Writing a decoded frame as three channels of 8 bits, with interpolated chroma, as DALI does."""

from functools import cache
from typing import Any

import numpy as np
from av.video.reformatter import VideoReformatter

from ogive.core.dtypes import UINT8, Array
from ogive.kernels.cpu.chroma import LEAST_WIDTH, ONE, Matrix, Plane, yuv420_to_rgb
from ogive.sources.video.pixels import converted

_ACCURATE = 0x2 | 0x2000 | 0x40000
"""libswscale's flags BILINEAR, FULL_CHR_H_INT and ACCURATE_RND."""
_FULL_RANGE = 2
_BT601, _BT709 = (0.299, 0.114), (0.2126, 0.0722)
_RED_AND_BLUE = {1: _BT709, 2: _BT601, 5: _BT601, 6: _BT601}
"""Their shares of luma, by a frame's tag. 2 means that it has none."""


class FrameWriter:
    """Converts the frames of one video. A kernel does the usual ones, and libswscale the rest."""

    def __init__(self) -> None:
        self._converter = VideoReformatter()
        self._on_left: list[bool] | None = None

    def write(self, frame: Any, ycbcr: bool, out: Array) -> None:
        """Write a frame as it is stored, not upright, into contiguous HWC memory of its size."""
        height, width, _ = out.shape
        stored = frame.format
        usual = stored.name in ("yuv420p", "yuvj420p") and frame.colorspace in _RED_AND_BLUE
        fits = (frame.height, frame.width) == (height, width) and not (height % 2 or width % 2)
        if usual and fits and min(height, width) >= LEAST_WIDTH and not ycbcr:
            if self._on_left is None:
                self._on_left = _chroma_positions(frame)
            if self._on_left:
                _by_kernel(frame, self._on_left[0], out)
                return
        how: dict[str, Any] = {"format": "yuv444p" if ycbcr else "rgb24"}
        if ycbcr and (stored.is_rgb or stored.has_palette):
            how |= {"dst_colorspace": "ITU601", "dst_color_range": "MPEG"}
        result = converted(frame, self._converter, (width, height), interpolation=_ACCURATE, **how)
        if ycbcr:
            np.stack(result.to_ndarray(), axis=2, out=out)
        else:
            out[...] = result.to_ndarray()


def _chroma_positions(frame: Any) -> list[bool]:
    """Return the values of the kernel's `on_left` that suit a frame, if any does.

    PyAV does not tell where chroma lies, but libswscale knows. So the two convert a small test
    pattern that has the frame's tags.
    """
    # The size differs from the frame's, since PyAV would otherwise return the frame itself.
    height, width = LEAST_WIDTH + 2 * (frame.height == LEAST_WIDTH), LEAST_WIDTH
    converter, out = VideoReformatter(), np.empty((height, width, 3), np.uint8)
    tags = {"dst_color_range": frame.color_range, "src_color_range": frame.color_range}
    pattern: Any = converter.reformat(
        frame, width, height, interpolation="POINT", threads=1, **tags
    )
    for plane in pattern.planes:
        rows, columns = np.ogrid[: plane.height, : plane.line_size]
        values = (80 + rows % 2 * 48 + columns % 2 * 48).astype(np.uint8)
        np.frombuffer(plane, np.uint8)[: values.size] = values.ravel()
    wanted = converter.reformat(pattern, format="rgb24", interpolation=_ACCURATE, threads=1)
    pixels = wanted.to_ndarray().astype(np.int16)
    return [x for x in (False, True) if np.abs(_by_kernel(pattern, x, out) - pixels).max() <= 1]


def _by_kernel(frame: Any, on_left: bool, out: Array) -> Array:
    full = frame.format.name == "yuvj420p" or frame.color_range == _FULL_RANGE
    matrix = _matrix(*_RED_AND_BLUE[frame.colorspace], full)
    luma, cb, cr = (Plane(np.frombuffer(x, np.uint8), x.line_size) for x in frame.planes)
    height, width, _ = out.shape
    scratch = np.empty(width + 4, np.uint32)
    yuv420_to_rgb[UINT8](luma, cb, cr, height, width, on_left, matrix, scratch, out.reshape(-1))
    return out


@cache
def _matrix(red: float, blue: float, full_range: bool) -> Matrix:
    luma, chroma = (1, 1) if full_range else (255 / 219, 255 / 224)
    cr, cb, green = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma, 1 - red - blue
    weights = luma, cr, -cb * blue / green, -cr * red / green, cb
    return Matrix(0 if full_range else 16, *(round(ONE * weight) for weight in weights))
