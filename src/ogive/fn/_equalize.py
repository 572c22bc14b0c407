"""The `equalize` operator."""

import numpy as np

from ogive.core.dtypes import UINT8
from ogive.core.errors import DTypeError, LayoutError
from ogive.fn._arguments import Data
from ogive.fn._frames import per_frame_arguments
from ogive.fn._operands import image
from ogive.graph import pointwise, views
from ogive.graph.histograms import equalizing_tables
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator


@operator()
def equalize(data: Data, /) -> Data:
    """Spread the values of each channel of each frame so that their histogram is nearly flat.

    The least value becomes 0 and the greatest 255, as in OpenCV. A constant channel is unchanged.

    Args:
        data: The uint8 images, volumes or sequences.

    Examples:
        >>> equalize(np.array([[10, 11], [12, 90]], np.uint8))
        array([[  0,  85],
               [170, 255]], dtype=uint8)
    """
    x = image(data)
    if x.dtype is not UINT8:
        raise DTypeError(f"the input must be uint8, not {x.dtype}; cast it first")
    if "F" in x.layout[1:] or x.layout.count("C") > 1:
        raise LayoutError(f"layout {x.layout!r} may have F only first, and C only once")
    x = x if x.origin is not None else x.staged()  # It is read twice.
    sequence = x.layout.startswith("F")
    axes = [axis for axis, letter in enumerate(x.layout) if letter != "C" and axis >= sequence]
    tables = equalizing_tables(x, axes)
    shapes = tables.shapes if "C" in x.layout else np.insert(tables.shapes, -1, 1, axis=1)
    return _looked_up(x, views.reshaped(tables, shapes, "FC*" if sequence else ""))


@per_frame_arguments()
def _looked_up(x: Lazy, tables: Lazy) -> Lazy:
    channel = x.layout.index("C") if "C" in x.layout else None
    # The stage that computes `x` must not take the lookup in, because the tables need its output.
    return pointwise.looked_up(x._replace(whole=None), tables, channel)
