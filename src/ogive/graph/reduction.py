"""The mean and scatter of each sample's slices. They end a stage, since all values come first."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import FLOAT64, Array, DType
from ogive.core.errors import DataError
from ogive.core.ragged import dense_offsets, dense_strides
from ogive.graph import pointwise, views
from ogive.graph.lazy import Lazy
from ogive.graph.run import refuse
from ogive.graph.stage import Stage
from ogive.kernels.stages.moments import plan_moments
from ogive.kernels.stages.terms import Read, Term


class Slices(NamedTuple):
    """Small arrays that broadcast to the samples of a batch: one for each, or one for all."""

    values: Array
    """Those of all the arrays, end to end."""
    shapes: Array
    samples: int

    def arrays(self) -> list[Array]:
        parts = np.split(self.values, dense_offsets(self.shapes, 1)[1:-1])
        return [
            part.reshape(shape) for part, shape in zip(parts, self.shapes.tolist(), strict=True)
        ]

    def term(self, dtype: DType) -> Term:
        values, size = pointwise.saturated(self.values, dtype), dtype.itemsize
        shapes = np.broadcast_to(self.shapes, (self.samples, self.shapes.shape[1]))
        offsets = np.broadcast_to(dense_offsets(self.shapes, size)[:-1], self.samples)
        strides = dense_strides(shapes.copy(), size) * (shapes != 1)
        return Read(dtype, values, offsets + values.ctypes.data, strides)


def moments(x: Lazy, axes: Sequence[int], pooled: bool) -> tuple[Lazy, Slices, Array, Array]:
    """Return `x` in memory; and for each slice its mean, scatter and number of values.

    The scatter is the sum of squared deviations. If `pooled`, all samples share their slices.
    """
    x = x if isinstance(x.term, Read) and not isinstance(x.term.origin, Stage) else x.computed()
    reduced, kept = sorted(axes), [axis for axis in range(x.ndim) if axis not in axes]
    shapes = x.shapes.copy()
    shapes[:, reduced] = 1
    before = [axis for axis in kept if not reduced or axis < reduced[-1]]
    after = kept[len(before) :]
    outer, count, inner = (x.shapes[:, part].prod(axis=1) for part in (before, reduced, after))
    ordered = views.transposed(x, [*before, *reduced, *after], "")._replace(operators=())
    read = ordered.read()[0]

    def plan(offsets: Array, _: bool) -> Any:
        return plan_moments(read, outer * (count > 0), count, inner, offsets)

    slices = outer * inner
    pairs = np.stack([slices * (count > 0), np.full_like(slices, 2)], axis=1)
    found = Stage("moments", FLOAT64, pairs, plan, extra=4 * slices * count).memory()
    counts = np.repeat(count, slices)
    mean, scatter = np.zeros((2, len(counts)))
    mean[counts > 0], scatter[counts > 0] = found.view(np.float64).reshape(-1, 2).T
    if pooled and len(shapes):
        refuse(
            shapes != shapes[0],
            lambda i: (
                f"with batch=True the axes that are not reduced must match, but this has "
                f"shape {x.shape(i)} and sample 0 has {x.shape(0)}"
            ),
            DataError,
        )
        means, scatters, weights = (v.reshape(len(shapes), -1) for v in (mean, scatter, counts))
        pivot, counts = means[count.argmax()], weights.sum(axis=0)
        with np.errstate(invalid="ignore"):
            mean = pivot + (weights * (means - pivot)).sum(axis=0) / np.maximum(counts, 1)
            scatter = (scatters + weights * (means - mean) ** 2).sum(axis=0)
        shapes = shapes[:1]
    return x, Slices(mean, shapes, len(x.shapes)), scatter, counts
