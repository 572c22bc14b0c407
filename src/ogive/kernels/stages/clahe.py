"""Running contrast-limited adaptive histogram equalisation on one plane, on the host."""

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit.clahe import clahe_kernel
from ogive.kernels.emit.histograms import BINS


def equalize_tiles(plane: Array, out: Array, down: int, across: int, limit: float) -> Array:
    """Fill and return `out`. It and `plane` are distinct, contiguous, non-empty images of bytes.

    There are `down` by `across` tiles. `limit` is a multiple of the mean count, or at most 0 for
    no limit.
    """
    height, width = plane.shape[:2]
    # If either side does not divide evenly, OpenCV makes the tiles longer along both.
    uneven = bool(height % down or width % across)
    rows = height, down, height // down + uneven
    columns = width, across, width // across + uneven
    area = rows[2] * columns[2]
    most = max(int(limit * area / BINS), 1) if 0 < limit < BINS else area
    tables = np.empty((down, across, BINS), np.uint8)
    corners = np.empty((across + 1, BINS), np.uint32)
    clahe_kernel()(*(x.ctypes.data for x in (plane, out, tables, corners)), most, *rows, *columns)
    return out
