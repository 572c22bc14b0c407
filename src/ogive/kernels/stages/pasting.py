"""Planning a paste stage, which copies rectangles of its inputs onto black canvases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.kernels.emit.pasting import STRIP, paste_kernel
from ogive.kernels.stages.launch import JOB_BYTES, STREAMED_BYTES, Launch, cut, table_of
from ogive.kernels.stages.terms import Read


class Canvases(NamedTuple):
    """The images or frames of the output, as matrices whose rows hold all channels."""

    sample: Array
    start: Array
    """The offset in bytes within the sample."""
    height: Array
    width: Array
    regions: Array
    """How many regions are pasted onto each."""


class Regions(NamedTuple):
    """Rectangles with contiguous rows, canvas by canvas. A later one covers an earlier one."""

    input: Array
    offset: Array
    """The offset of the first value in bytes, from the base address of the input's origin."""
    pitch: Array
    """The distance between the input's rows, in bytes."""
    top: Array
    height: Array
    left: Array
    width: Array


def plan_paste(
    inputs: Sequence[Read],
    canvases: Canvases,
    regions: Regions,
    offsets: Array,
    dtype: DType,
    last: bool,
) -> Launch:
    """Plan to write the samples at `offsets`. `last` is as for `plan_map`."""
    sample, start, height, width, counts = canvases
    listed = table_of(len(regions.input), regions)
    addresses = listed.ctypes.data + (np.cumsum(counts) - counts) * 8 * len(regions)
    columns = [np.zeros(1, np.int64), height, offsets[sample] + start, width, addresses, counts]
    pitch = width * dtype.itemsize
    # A large output is put together in scratch memory, a strip at a time, and then streamed out.
    streams = last and height @ pitch >= STREAMED_BYTES and not (pitch % 32).any()
    streams = streams and STRIP * pitch.max() <= JOB_BYTES
    table = table_of(len(sample), [*columns, np.array([streams])])
    table, samples = cut(table, sample, 0, 1, height * pitch // JOB_BYTES, 1)
    kernel = paste_kernel(inputs[0].dtype, dtype)
    working = STRIP * int(pitch.max()) if streams else 0
    return Launch(kernel, table, samples, [read.origin for read in inputs], working, listed)
