"""Planning the histograms of the slices of uint8 samples."""

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit.histograms import histogram_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, cut, table_of
from ogive.kernels.stages.terms import Read

MOST_INTERLEAVED = 4
"""The most slices whose bytes may alternate in memory."""


def plan_histograms(
    read: Read, outer: Array, reduced: Array, inner: Array, offsets: Array, equalizing: bool
) -> Launch:
    """Plan to write 256 int64 counts for each slice of dense `(outer, reduced, inner)` samples.

    If `equalizing`, it writes the 256 bytes of the slice's equalisation table instead.
    """
    samples = np.flatnonzero(outer * inner)
    columns = [read.offsets, offsets, np.zeros(1, np.int64), outer, reduced, inner]
    pieces = outer * reduced * inner // JOB_BYTES
    table, samples = cut(table_of(len(outer), columns)[samples], samples, 2, 3, pieces[samples], 1)
    return Launch(histogram_kernel(equalizing), table, samples, [read.origin])
