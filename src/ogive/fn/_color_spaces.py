"""The `color_space_conversion` operator."""

import numpy as np

from ogive.core.dtypes import FLOAT32, UINT8, Array
from ogive.core.errors import DataError, DTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._operands import FRAMES, image
from ogive.graph import pointwise, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.pointwise import along, apply, cast
from ogive.graph.run import refuse

_SPACES = ("rgb", "bgr", "gray", "ycbcr")
_LUMA = np.array([0.299, 0.587, 0.114])
"""The weights of red, green and blue in ITU-R BT.601."""
_BLUE, _RED = np.array([0, 0, 1]) - _LUMA, np.array([1, 0, 0]) - _LUMA
_TO_YCBCR = np.array([219 * _LUMA, 112 * _BLUE / _BLUE[2], 112 * _RED / _RED[0]]) / 255
_BLACK = np.array([16, 128, 128])

# Each conversion is an affine map through RGB, given as a matrix and an offset.
_FROM_RGB = {
    "rgb": (np.eye(3), 0),
    "bgr": (np.eye(3)[::-1], 0),
    "ycbcr": (_TO_YCBCR, _BLACK),
}
_TO_RGB = {
    "rgb": (np.eye(3), np.zeros(3)),
    "bgr": (np.eye(3)[::-1], np.zeros(3)),
    "gray": (np.ones((3, 1)), np.zeros(3)),
    "ycbcr": (np.linalg.inv(_TO_YCBCR), -np.linalg.solve(_TO_YCBCR, _BLACK)),
}


@operator()
def color_space_conversion(data: Data, /, *, image_type: str, output_type: str) -> Data:
    """Convert a uint8 image, volume or sequence from one colour space to another.

    The spaces are "rgb", "bgr", "gray", which has one channel, and "ycbcr". That is ITU-R BT.601 in
    its limited range, where Y runs from 16 to 235.

    Args:
        data: The image.
        image_type: The input's colour space.
        output_type: The output's colour space.

    Examples:
        >>> color_space_conversion(np.uint8([[[255, 0, 0]]]), image_type="rgb", output_type="ycbcr")
        array([[[ 81,  90, 240]]], dtype=uint8)
    """
    source = read.choice("image_type", image_type, _SPACES)
    target = read.choice("output_type", output_type, _SPACES)
    x = image(data, FRAMES, needs="C")
    if x.dtype is not UINT8:
        raise DTypeError(f"the input must be uint8, not {x.dtype}; cast it first")
    axis, channels = x.layout.index("C"), 1 if source == "gray" else 3
    refuse(
        x.shapes[:, axis] != channels,
        lambda i: (
            f"shape {x.shape(i)}, layout {x.layout}, has {x.shapes[i, axis]} channels, but "
            f"{source!r} has {channels}; is image_type right?"
        ),
        DataError,
    )
    if source == target:
        return x
    if {source, target} == {"rgb", "bgr"}:
        return views.flipped(x, np.broadcast_to(np.arange(x.ndim) == axis, x.shapes.shape))
    if source == "gray" and target != "ycbcr":
        return _repeated(x, axis, 3)
    if target == "gray" and source in ("rgb", "bgr"):
        return _gray(x, axis, source)
    if target == "gray":
        return _affine(x, axis, np.array([[255 / 219]]), np.array([-16 * 255 / 219]))
    (first, start), (second, end) = _TO_RGB[source], _FROM_RGB[target]
    return _affine(x, axis, second @ first, second @ start + end)


def _with_channels(x: Lazy, axis: int, count: int) -> Array:
    shapes = x.shapes.copy()
    shapes[:, axis] = count
    return shapes


def _repeated(x: Lazy, axis: int, count: int) -> Lazy:
    """Repeat the only channel of `x`."""
    return views.broadcast(x, _with_channels(x, axis, count))._replace(layout=x.layout)


def _channel(x: Lazy, axis: int, index: int) -> Lazy:
    start = np.zeros_like(x.shapes)
    start[:, axis] = index
    return views.window(x, start, _with_channels(x, axis, 1))


def _affine(x: Lazy, axis: int, matrix: Array, offsets: Array) -> Lazy:
    """Return `matrix @ x + offsets` as uint8. A matrix with one column reads the first channel."""
    if matrix.shape[1] == 3:
        x = pointwise.mixed(x, axis, matrix[None], offsets[None])
        return x._replace(term=cast(x.term, UINT8))
    x = _repeated(_channel(x, axis, 0), axis, len(matrix))
    factors = (along(x, axis, values, FLOAT32) for values in (matrix.T, offsets[None]))
    return x._replace(term=cast(apply("fma", cast(x.term, FLOAT32), *factors), UINT8))


def _gray(x: Lazy, axis: int, source: str) -> Lazy:
    x = x.staged() if x.mixed == axis else x  # Otherwise each channel would get its own stage.
    red, green, blue = (_channel(x, axis, source.index(letter)) for letter in "rgb")
    return red._replace(term=apply("luma", red.term, green.term, blue.term))
