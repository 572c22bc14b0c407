"""Planning a separable resampling of one axis, or of two adjacent axes."""

from typing import NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.core.ragged import dense_strides, is_uniform, sizes_of
from ogive.kernels.emit import resampling
from ogive.kernels.emit.resampling import ROWS, Resampling, resample_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, as_fields, cut, table_of
from ogive.kernels.stages.terms import Read

FILTERS = tuple(resampling.FILTERS)
_RADII = np.array([radius for radius, _ in resampling.FILTERS.values()])
_STRIP = 2048
"""The approximate number of values of a row in one job, so that its buffers stay in cache."""


class Sampling(NamedTuple):
    """The sampling of one axis.

    Output i is centred at input position `origin + (i + 0.5) * step`.
    """

    origin: Array
    step: Array
    filter: Array
    """The filter, as an index into `FILTERS`."""
    width: Array
    """The factor by which the filter is widened, for antialiasing."""
    trimmed: bool = False
    """Whether the filter ends at the input's edges, as in Pillow, rather than repeating them.

    Every centre must then lie inside the input. The axes of one stage must agree on it.
    """

    @property
    def reach(self) -> Array:
        """How far the filter extends to either side of a centre."""
        return np.asarray(_RADII[self.filter] * self.width)

    @property
    def taps(self) -> Array:
        return np.asarray(np.ceil(2 * self.reach), np.int64)


def plan_resample(
    read: Read,
    given: Array,
    shapes: Array,
    offsets: Array,
    dtype: DType,
    axis: int,
    samplings: list[Sampling],
) -> Launch:
    """Plan to resample `axis`, and the next axis too if there are two samplings.

    `given` holds the input's shapes. `read` must have no box, and its axes after `axis` must be
    contiguous and not empty.
    """
    count, work = len(shapes), dtypes.work(read.dtype)
    strides = dense_strides(shapes, dtype.itemsize)
    channels = sizes_of(shapes[:, axis + len(samplings) :])
    zero = np.zeros(1, np.int64)
    columns = [read.offsets, offsets, read.strides[:, axis], strides[:, axis], channels, zero]
    for i, sampling in enumerate(samplings, axis):
        columns += [zero, shapes[:, i], given[:, i], sampling.taps, sampling.filter]
        columns += [as_fields(x) for x in (sampling.origin, sampling.step, sampling.width)]
    if len(samplings) == 1:
        columns += [zero, channels]
    for i in range(axis):
        columns += [shapes[:, i], read.strides[:, i], strides[:, i]]
    table, samples = table_of(count, columns), sizes_of(shapes).nonzero()[0]
    table = table if len(samples) == count else table[samples]

    pitch, down, across = 5, 6, 14
    growth = np.maximum(np.abs(samplings[-1].step), 1) if len(samplings) == 2 else np.ones(count)
    values = channels * growth * (shapes[:, axis + 1] if len(samplings) == 2 else 1)
    strips = values.astype(np.int64) // _STRIP
    table, samples = cut(table, samples, across, across + 1, strips[samples], 32)
    rows = sizes_of(shapes[:, : axis + 1]) * np.maximum(np.abs(samplings[0].step), 1)
    bands = (np.minimum(values, _STRIP) * rows / JOB_BYTES).astype(np.int64)
    table, samples = cut(table, samples, down, down + 1, bands[samples], ROWS)

    working = (table[:, down + 1] - table[:, down] + 8) * table[:, down + 3] * 12
    group = 0
    if len(samplings) == 2:
        length, taps = table[:, across + 1] - table[:, across], table[:, across + 3]
        span = np.minimum(
            (length * growth[samples]).astype(np.int64) + taps + 5, table[:, across + 2]
        )
        # A pitch of an odd number of cache lines maps the eight rows to different cache sets.
        lines = (np.maximum(span, length) * channels[samples] + 8) * work.itemsize // 64 + 1 | 1
        table[:, pitch] = 64 * lines
        working += (length + 8) * taps * 12 + 2 * ROWS * table[:, pitch]
        group = int(channels[0]) if channels[0] <= 4 and is_uniform(channels) else 1
    filters = tuple(
        np.bincount(np.concatenate([x.filter for x in samplings])).nonzero()[0].tolist()
    )
    kind = Resampling(read.dtype, work, dtype, axis, group, filters, samplings[0].trimmed)
    return Launch(resample_kernel(kind), table, samples, [read.origin], int(working.max()))
