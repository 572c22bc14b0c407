"""Planning a filter of one to three adjacent axes: a sum of separable filters, or a dense one.

The arrays that describe a filter have one row for each sample, or a single row for all.
"""

from typing import NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.core.ragged import dense_strides
from ogive.kernels.emit.correlation import correlation_kernel
from ogive.kernels.emit.filter_jobs import Axis, Filtering
from ogive.kernels.emit.separable import separable_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, as_fields, cut, table_of
from ogive.kernels.stages.terms import Read

_STRIP = 2048
"""The approximate number of values of a row in one job, so that its buffers stay in cache."""
_JOB = JOB_BYTES // 4
"""The approximate number of outputs of a job."""
_RING = 1 << 15
"""The most values in a job's ring of planes, so that it stays in the second-level cache."""
_DEPTH, _HEIGHT, _WIDTH = range(3)
_PITCH, _FIRST_AXIS = 3, 4
"""Columns of the table."""


class Separable(NamedTuple):
    """A sum of terms, each of which has a symmetric window for each axis."""

    weights: Array
    """Of shape (samples, terms, axes, weights): each window from its centre outward."""
    radii: Array
    """Of shape (samples, terms, axes): how many weights after the central one are used."""

    @property
    def border(self) -> str:
        return "reflect_101"

    @property
    def anchors(self) -> Array:
        return np.asarray(self.radii.max(axis=1))

    @property
    def shapes(self) -> Array:
        return np.asarray(2 * self.anchors + 1)


class Dense(NamedTuple):
    """A filter with a weight for each position."""

    weights: Array
    """Of shape (samples, weights): each filter in C order, followed by any padding."""
    shapes: Array
    anchors: Array
    """The position in the filter that lies over the output."""
    border: str = "reflect_101"
    """One of "reflect_101", "reflect", "wrap", "clamp" and "constant"."""
    fill: Array = np.zeros(1)
    """The value outside a sample, if the border is "constant"."""


@np.errstate(over="ignore")  # A weight may be too large for float32.
def plan_filter(
    read: Read,
    given: Array,
    shapes: Array,
    offsets: Array,
    dtype: DType,
    axis: int,
    taps: Separable | Dense,
) -> Launch:
    """Plan to filter the axes from `axis` on, as many as `taps` has.

    `given` holds the input's shapes. `read` must have no box, and must be contiguous from the last
    filtered axis on.
    """
    work, sizes = dtypes.work(read.dtype), taps.shapes
    count, axes = len(shapes), sizes.shape[1]
    strides = dense_strides(shapes, dtype.itemsize)
    # The fields of `Axis` for the depth, the height and the width.
    geometry = np.empty((count, 3, len(Axis._fields)), np.int64)
    geometry[:] = 0, 1, 1, 0, 1, 0, 0
    ends, extents, *steps = (
        x[:, axis : axis + axes] for x in (shapes, given, read.strides, strides)
    )
    for i, field in enumerate((ends, extents, taps.anchors, sizes, *steps), 1):
        geometry[:, 3 - axes :, i] = field
    channels = shapes[:, axis + axes :].prod(axis=1)
    columns = [read.offsets, offsets, channels, np.zeros(1, np.int64), geometry.reshape(count, -1)]
    for i in range(axis):
        columns += [shapes[:, i], read.strides[:, i], strides[:, i]]

    kind = Filtering(read.dtype, work, dtype, axis, taps.border)
    if isinstance(taps, Separable):
        weights, radii = _with_height(taps) if axes == 1 else taps
        weights = np.ascontiguousarray(weights, work.numpy)
        windows = np.stack([radii.ravel(), _addresses(weights)], axis=1)
        columns.append(windows.reshape(len(radii), -1))
        kernel = separable_kernel(kind, *radii.shape[1:])
    else:
        weights = np.ascontiguousarray(taps.weights, work.numpy)
        columns += [_addresses(weights), as_fields(taps.fill.astype(work.numpy))]
        kernel = correlation_kernel(kind)
    samples = np.flatnonzero(shapes.all(axis=1))
    frames = shapes[:, :axis].prod(axis=1)
    table, samples = _split(table_of(count, columns)[samples], samples, frames, channels, taps)
    working = _laid_out(table, channels[samples], work, taps)
    return Launch(kernel, table, samples, [read.origin], working, keeps=weights)


def _with_height(taps: Separable) -> Separable:
    """Add a vertical window that changes nothing to a filter of one axis."""
    return Separable(
        np.concatenate([np.ones_like(taps.weights), taps.weights], axis=2),
        np.concatenate([np.zeros_like(taps.radii), taps.radii], axis=2),
    )


def _addresses(weights: Array) -> Array:
    """Return the address of each row along the last axis of a contiguous array."""
    return np.arange(0, weights.nbytes, weights.shape[-1] * weights.itemsize) + weights.ctypes.data


def _field(table: Array, name: str) -> Array:
    """Return the columns of a field of `Axis`, for the depth, the height and the width."""
    width = len(Axis._fields)
    return table[:, _FIRST_AXIS + Axis._fields.index(name) : _FIRST_AXIS + 3 * width : width]


def _split(
    table: Array, samples: Array, frames: Array, channels: Array, taps: Separable | Dense
) -> tuple[Array, Array]:
    """Split large samples into strips of columns, bands of rows and slabs of planes."""
    axes = taps.shapes.shape[1]
    # The inputs that two neighbouring jobs share are handled twice, except along one axis.
    free = _HEIGHT if isinstance(taps, Separable) else _DEPTH
    for axis in (_WIDTH, free, _DEPTH + _HEIGHT - free):
        lengths, sizes = _field(table, "end") - _field(table, "begin"), _field(table, "taps")
        row = lengths[:, _WIDTH] * channels[samples]
        plane = row * lengths[:, _HEIGHT]
        if axis == _WIDTH:
            pieces = row // (_STRIP if axes > 1 else 8 * _STRIP)
        else:
            pieces = plane * lengths[:, _DEPTH] * frames[samples] // _JOB
        if axis == free == _HEIGHT and axes == 3:
            pieces = np.maximum(pieces, -(-plane * sizes[:, _DEPTH] // _RING))
        if pieces.max() > 1:
            most = lengths[:, axis] // (4 if axis == free else 4 * sizes[:, axis])
            begin = _FIRST_AXIS + axis * len(Axis._fields)
            table, samples = cut(table, samples, begin, begin + 1, np.minimum(pieces, most), 1)
    return table, samples


def _laid_out(table: Array, channels: Array, work: DType, taps: Separable | Dense) -> int:
    """Set the pitch of each job's row buffers, and return the most working memory of a job."""
    depth, height, width = (sizes := _field(table, "taps")).T
    outputs = _field(table, "end") - _field(table, "begin")
    planes, rows, columns = (outputs + sizes - 1).T
    # A pitch of an odd number of cache lines maps the rows of a ring to different cache sets.
    table[:, _PITCH] = pitch = 64 * (columns * channels * work.itemsize // 64 + 2 | 1)
    lists = 8 * (planes + rows + 1) + 16 * width * channels + 4 * 64
    if isinstance(taps, Dense):
        return int((lists + depth * (height + 1) * (pitch + 8 * width)).max())
    _, terms, axes = taps.radii.shape
    ring = np.minimum(depth, _field(table, "extent")[:, _DEPTH]) * (outputs[:, _HEIGHT] | 1)
    return int((lists + terms * pitch * (1 + ring * (axes == 3))).max())
