"""Planning the mean and the sum of squared deviations of the slices of each sample."""

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit.moments import LANES, moments_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, cut, table_of
from ogive.kernels.stages.terms import Read


def plan_moments(read: Read, outer: Array, reduced: Array, inner: Array, offsets: Array) -> Launch:
    """Plan to write a mean and a sum of squared deviations, as float64, for each slice.

    `read` is dense, and its samples that have slices are not empty.
    """
    width = np.where((inner < 4 * LANES) & (reduced >= 4 * LANES), inner * LANES, inner)
    samples = np.flatnonzero(outer * inner)
    columns = [read.offsets, offsets, np.zeros(1, np.int64), outer, reduced, inner, width]
    pieces = outer * reduced * inner // JOB_BYTES
    table, samples = cut(table_of(len(outer), columns)[samples], samples, 2, 3, pieces[samples], 1)
    return Launch(moments_kernel(read.dtype), table, samples, [read.origin], 24 * int(width.max()))
