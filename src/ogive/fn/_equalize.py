"""The `equalize` operator."""

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8
from ogive.core.errors import DTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._frames import per_frame_arguments
from ogive.fn._operands import image
from ogive.graph import pointwise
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
    sequence = x.layout.startswith("F")
    if not x.shapes.all(axis=1).any():
        return x
    x = x if isinstance(x.origin, Batch) else x.computed()._replace(layout=x.layout, info=x.info)
    axes = [axis for axis, letter in enumerate(x.layout) if letter != "C" and axis >= sequence]
    tables = equalizing_tables(x, axes)
    return _mapped(x, tables._replace(layout="F".ljust(tables.ndim, "*") if sequence else ""))


@per_frame_arguments()
def _mapped(x: Lazy, tables: Lazy) -> Lazy:
    entries = read.ragged_rows("tables", tables)[0].astype(np.uint8)
    channel = x.layout.index("C") if "C" in x.layout else None
    return pointwise.looked_up(x, entries.reshape(len(entries), -1, 256), channel)
