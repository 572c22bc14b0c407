"""Histograms of uint8 samples, and the tables that equalise them. Both are fused stages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import INT64, UINT8, Array
from ogive.graph import views
from ogive.graph.lazy import Lazy
from ogive.graph.run import check_growth
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.histograms import MOST_INTERLEAVED


def histograms(x: Lazy, axes: Sequence[int]) -> Lazy:
    """Count the uint8 values of `x` over `axes`.

    The int64 result has the other axes, in their order, and then one of 256 bins.
    """
    return _counted(x, axes, False)


def equalizing_tables(x: Lazy, axes: Sequence[int]) -> Lazy:
    """Return the uint8 tables that flatten the `histograms` of `x`, which they are shaped like."""
    return _counted(x, axes, True)


def _counted(x: Lazy, axes: Sequence[int], equalizing: bool) -> Lazy:
    assert x.dtype is UINT8
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shapes = np.full((len(x.shapes), len(kept) + 1), 256)
    shapes[:, :-1] = x.shapes[:, kept]
    check_growth(shapes)
    after = [axis for axis in kept if axis > max(axes, default=x.ndim)]
    if x.shapes[:, after].prod(axis=1).max(initial=0) > MOST_INTERLEAVED:
        after = []
    parts = kept[: len(kept) - len(after)], sorted(axes), after
    outer, reduced, inner = (x.shapes[:, part].prod(axis=1) for part in parts)
    if (order := [axis for part in parts for axis in part]) != sorted(order):
        x = views.transposed(x, order, "")
    read = x.read()[0]

    def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
        return kernels.histograms(read, outer, reduced, inner, offsets, equalizing)

    dtype, cost = UINT8 if equalizing else INT64, 2 * outer * reduced * inner
    return Lazy.of(Stage("histogram", dtype, shapes, plan, extra=cost, gpu=x.gpu))
