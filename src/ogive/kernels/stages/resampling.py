"""Planning a separable resampling of one axis, or of two neighbours."""

from typing import NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.core.ragged import dense_strides
from ogive.kernels.emit import resampling
from ogive.kernels.emit.resampling import ROWS, Resampling, resample_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, as_fields, cut, table_of
from ogive.kernels.stages.terms import Read

FILTERS = tuple(resampling.FILTERS)
_RADII = np.array([radius for radius, _ in resampling.FILTERS.values()])
_STRIP = 2048
"""About how many values of a row a job takes, so that its buffers stay in the caches."""


class Sampling(NamedTuple):
    """Along one axis, output i is centred at `origin + (i + 0.5) * step`, in cells."""

    origin: Array
    step: Array
    filter: Array
    """By its place in `FILTERS`."""
    width: Array
    """By how much the filter is stretched."""

    @property
    def taps(self) -> Array:
        return np.asarray(np.ceil(2 * _RADII[self.filter] * self.width), np.int64)


def plan_resample(
    read: Read,
    given: Array,
    shapes: Array,
    offsets: Array,
    dtype: DType,
    axis: int,
    samplings: list[Sampling],
) -> Launch:
    """Plan to resample `axis`, and the next if there are two samplings, from shapes `given`.

    The axes after `axis` are dense in `read`, which has no box and no empty axis among these.
    """
    count, work = len(shapes), dtypes.work(read.dtype)
    strides = dense_strides(shapes, dtype.itemsize)
    channels = shapes[:, axis + len(samplings) :].prod(axis=1)
    zero = np.zeros(1, np.int64)
    columns = [read.offsets, offsets, read.strides[:, axis], strides[:, axis], channels, zero]
    for i, sampling in enumerate(samplings, axis):
        columns += [zero, shapes[:, i], given[:, i], sampling.taps, sampling.filter]
        columns += [as_fields(x) for x in (sampling.origin, sampling.step, sampling.width)]
    if len(samplings) == 1:
        columns += [zero, channels]
    for i in range(axis):
        columns += [shapes[:, i], read.strides[:, i], strides[:, i]]
    samples = np.flatnonzero(shapes.prod(axis=1))
    table = table_of(count, columns)[samples]

    pitch, down, across = 5, 6, 14
    growth = np.maximum(np.abs(samplings[-1].step), 1) if len(samplings) == 2 else np.ones(count)
    values = channels * growth * (shapes[:, axis + 1] if len(samplings) == 2 else 1)
    strips = (values // _STRIP).astype(np.int64)
    table, samples = cut(table, samples, across, across + 1, strips[samples], 32)
    rows = shapes[:, : axis + 1].prod(axis=1) * np.maximum(np.abs(samplings[0].step), 1)
    bands = (np.minimum(values, _STRIP) * rows // JOB_BYTES).astype(np.int64)
    table, samples = cut(table, samples, down, down + 1, bands[samples], ROWS)

    working = (table[:, down + 1] - table[:, down] + 8) * table[:, down + 3] * 12
    group = 0
    if len(samplings) == 2:
        length, taps = table[:, across + 1] - table[:, across], table[:, across + 3]
        span = np.minimum(
            (length * growth[samples]).astype(np.int64) + taps + 5, table[:, across + 2]
        )
        # An odd number of cache lines keeps the eight rows out of each other's way.
        lines = (np.maximum(span, length) * channels[samples] + 8) * work.itemsize // 64 + 1 | 1
        table[:, pitch] = 64 * lines
        working += (length + 8) * taps * 12 + 2 * ROWS * table[:, pitch]
        group = int(channels[0]) if channels.max() <= 4 and channels.min() == channels.max() else 1
    filters = tuple(sorted({i for sampling in samplings for i in sampling.filter.tolist()}))
    kernel = resample_kernel(Resampling(read.dtype, work, dtype, axis, group, filters))
    return Launch(kernel, table, samples, [read.origin], int(working.max()))
