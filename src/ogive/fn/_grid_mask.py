"""The `grid_mask` operator."""

import numpy as np

from ogive.core.dtypes import BOOL, FLOAT32, Array
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._operands import image
from ogive.graph import pointwise
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, scalar
from ogive.graph.run import refuse
from ogive.kernels.stages.terms import Apply, Term


@operator()
def grid_mask(
    data: Data,
    /,
    *,
    tile: PerSample = 100,
    ratio: PerSample = 0.5,
    angle: PerSample = 0,
    shift_x: PerSample = 0,
    shift_y: PerSample = 0,
) -> Data:
    """Set a regular grid of squares in an image to zero, as the GridMask augmentation does.

    Args:
        data: The image. All frames of a sequence and all planes of a volume get the same grid.
        tile: The distance in whole pixels from one square to the next.
        ratio: The side of a square, as a fraction of `tile`.
        angle: The angle in radians by which the grid is rotated about the top left pixel.
        shift_x: How many pixels the grid is moved along its own rotated x axis.
        shift_y: The same along its y axis.

    Examples:
        >>> grid_mask(np.ones((3, 8), np.uint8), tile=4, shift_x=1)
        array([[1, 0, 0, 1, 1, 0, 0, 1],
               [1, 0, 0, 1, 1, 0, 0, 1],
               [1, 1, 1, 1, 1, 1, 1, 1]], dtype=uint8)
    """
    given = {"tile": tile, "ratio": ratio, "angle": angle, "shift_x": shift_x, "shift_y": shift_y}
    tiles, ratios, angles, shifts_x, shifts_y = (
        read.single(name, read.each(name, value)).astype(np.float32)
        for name, value in given.items()
    )
    refuse(tiles < 1, lambda i: f"tile must be at least 1 pixel, not {tiles[i]:g}")
    tiles = np.trunc(tiles)
    cos, sin = (f(angles, dtype=np.float64).astype(np.float32) / tiles for f in (np.cos, np.sin))
    x = image(data)
    row, column = (pointwise.index(x, x.layout.index(letter), FLOAT32) for letter in "HW")

    def in_square(start: Array, per_row: Array, per_column: Array) -> Term:
        """Tell whether a pixel's place along one axis of the grid, in tiles, is in a square."""
        place = scalar(start, FLOAT32)
        for index, step in ((row, per_row), (column, per_column)):
            place = apply("add", place, apply("mul", index, scalar(step, FLOAT32)))
        fraction = apply("sub", place, apply("floor", place))
        return apply("lt", fraction, scalar(ratios, FLOAT32), dtype=BOOL)

    masked = apply(
        "and_", in_square(-shifts_x / tiles, -sin, cos), in_square(-shifts_y / tiles, cos, sin)
    )
    if (axis := x.layout.find("C")) >= 0 and pointwise.can_mix(x, axis):
        # The mask is then computed once for all channels of a pixel.
        x, masked = pointwise.mixing(x, axis), Apply(BOOL, "channel", (masked,))
    return x._replace(term=apply("where", masked, scalar(0, x.dtype), x.term))
