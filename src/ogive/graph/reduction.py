"""Reductions within each sample. A reduction needs all its inputs first, so it ends a stage."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import FLOAT32, FLOAT64, Array, DType
from ogive.core.errors import DataError
from ogive.core.ragged import dense_offsets, dense_strides
from ogive.core.samples import on_host
from ogive.graph import pointwise, views
from ogive.graph.lazy import Lazy
from ogive.graph.run import check_growth, refuse
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.emit.reducing import Reduction, total_dtype
from ogive.kernels.stages.terms import Read, Term

_AVERAGES = {"mean": "sum", "mean_square": "squares", "rms": "squares"}
"""The total that each average is made from."""


def reduced(
    x: Lazy, axes: Sequence[int], name: str, dtype: DType, centre: Lazy | None = None, ddof: int = 0
) -> Lazy:
    """Reduce `x` over `axes`, which stay with a length of 1.

    `name` is "min", "max", "sum", "mean", "mean_square" or "rms". A `centre`, which has the shape
    of the result, is subtracted from the values first. Averages divide by the count less `ddof`,
    or by 0 if that is negative.
    """
    divisors = np.maximum(x.shapes[:, axes].prod(axis=1) - ddof, 0)
    kind = _AVERAGES.get(name, name)
    integers = name == "sum" and dtype.kind != "f"
    total = total_dtype(kind, x.dtype, integers) if centre is None else FLOAT64
    *earlier, last = _runs(x, axes)
    for run in earlier:
        x = _reduced(x, run, Reduction(kind, x.dtype, total, total), centre, divisors)
        kind, centre = "sum" if kind == "squares" else kind, None
    final = Reduction(kind, x.dtype, total, dtype, None, name in _AVERAGES, name == "rms")
    return _reduced(x, last, final, centre, divisors)


def _runs(x: Lazy, axes: Sequence[int]) -> list[range]:
    """Group `axes` into runs of neighbours, in the order in which to reduce them.

    The first run should be long, so that it leaves little to do. A choice by length would make a
    sample's sums depend on its batch, so runs go from last to first, with the channels at the end.
    """
    starts = [axis for axis in sorted(axes) if axis - 1 not in axes]
    ends = [axis + 1 for axis in sorted(axes) if axis + 1 not in axes]
    runs = list(map(range, starts, ends))[::-1] or [range(0)]
    channel = x.layout.find("C") if x.layout else x.ndim - 1
    return sorted(runs, key=lambda run: list(run) == [channel])


def _reduced(
    x: Lazy, run: range, reduction: Reduction, centre: Lazy | None, divisors: Array
) -> Lazy:
    """Add the stage that reduces one run of axes."""
    parts = slice(run.start), slice(run.start, run.stop), slice(run.stop, None)
    extents = np.stack([x.shapes[:, part].prod(axis=1) for part in parts], axis=1)
    shapes, reads = x.shapes.copy(), [x.read()[0]]
    shapes[:, parts[1]] = 1
    if not extents[:, 1].all():  # Reducing an empty axis makes a sample grow.
        check_growth(shapes * (extents[:, 1:2] == 0))
    if centre is not None:
        term = centre.term if centre.dtype is FLOAT32 else pointwise.cast(centre.term, FLOAT64)
        reads.append(views.broadcast(centre._replace(term=term), shapes).read()[0])
        reduction = reduction._replace(centre=term.dtype)

    def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
        return kernels.reduce(reduction, reads, extents, divisors, offsets)

    cost = extents.prod(axis=1) * x.dtype.itemsize
    stage = Stage("reduce", reduction.result, shapes, plan, extra=cost, gpu=x.gpu)
    return Lazy.of(stage, x.layout)


class Slices(NamedTuple):
    """Small arrays, such as means, that broadcast against the samples: one each, or one for all."""

    values: Array
    """The flattened arrays, back to back."""
    shapes: Array
    samples: int

    def _places(self, samples: int, itemsize: int) -> tuple[Array, Array]:
        """Return each sample's offset in the values, and its strides."""
        rows = np.arange(samples) * (len(self.shapes) > 1)
        strides = dense_strides(self.shapes, itemsize) * (self.shapes != 1)
        return dense_offsets(self.shapes, itemsize)[rows], strides[rows]

    def broadcast(self, shapes: Array) -> Array:
        """Broadcast the arrays to `shapes`, and return them flattened and back to back."""
        (offsets, strides), ends = self._places(len(shapes), 1), dense_offsets(shapes, 1)
        row = np.repeat(np.arange(len(shapes)), np.diff(ends))
        flat = np.arange(len(row)) - ends[row]
        index = flat[:, None] // dense_strides(shapes, 1)[row] % shapes[row]
        return np.asarray(self.values[offsets[row] + (index * strides[row]).sum(axis=1)])

    def term(self, dtype: DType) -> Term:
        values = pointwise.saturated(self.values, dtype)
        offsets, strides = self._places(self.samples, dtype.itemsize)
        return Read(dtype, values, offsets + values.ctypes.data, strides)


def moments(x: Lazy, axes: Sequence[int], pooled: bool) -> tuple[Lazy, Slices, Array, Array]:
    """Reduce `x` over `axes`. Return `x` in memory, and each slice's mean, scatter and count.

    The scatter is the sum of squared deviations from the mean. If `pooled`, the reduction also runs
    over the samples of the batch.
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

    def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
        return kernels.moments(read, outer * (count > 0), count, inner, offsets)

    slices = outer * inner
    pairs = np.stack([slices * (count > 0), np.full_like(slices, 2)], axis=1)
    stage = Stage("moments", FLOAT64, pairs, plan, extra=4 * slices * count, gpu=x.gpu)
    found = on_host(stage.memory())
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
        mean = pivot + (weights * (means - pivot)).sum(axis=0) / np.maximum(counts, 1)
        scatter = (scatters + weights * (means - mean) ** 2).sum(axis=0)
        shapes = shapes[:1]
    return x, Slices(mean, shapes, len(x.shapes)), scatter, counts
