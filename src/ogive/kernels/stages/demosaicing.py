"""Planning the bilinear interpolation of Bayer images, which runs only on the host."""

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import numbered
from ogive.kernels.emit.demosaicing import demosaic_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, cut, table_of
from ogive.kernels.stages.terms import Read


def plan_demosaic(read: Read, sides: Array, blue: Array, offsets: Array) -> Launch:
    """Plan for samples whose `sides` are (H, W) or (F, H, W), with even H and W of at least 4.

    `read` must have contiguous rows, and `blue` holds the position of the blue sensor.
    """
    strides, sizes = read.strides, 3 * read.dtype.itemsize * sides[:, -2:].prod(axis=1)
    columns = [np.zeros(1, np.int64), sides[:, -2], read.offsets, strides[:, sides.shape[1] - 2]]
    samples, frames = numbered(sides[:, :-2].prod(axis=1) * (sizes > 0))
    table = table_of(len(sides), [*columns, offsets, sides[:, -2:], blue])[samples]
    table[:, 2] += frames * strides[samples % len(strides), 0]
    table[:, 4] += frames * sizes[samples]
    table, samples = cut(table, samples, 0, 1, sizes[samples] // JOB_BYTES, 1)
    return Launch(demosaic_kernel(read.dtype), table, samples, [read.origin])
