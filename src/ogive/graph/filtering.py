"""Filtering a batch along adjacent axes, with separable windows or with dense weights."""

from typing import Any

from ogive.core.dtypes import Array, DType
from ogive.core.ragged import sizes_of
from ogive.graph.lazy import Lazy
from ogive.graph.run import current
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.filtering import Dense, Separable


def filtered(
    x: Lazy, axis: int, taps: Separable | Dense, dtype: DType, shapes: Array | None = None
) -> Lazy:
    """Correlate `x` with a filter along the axes from `axis` on, as many as the filter has.

    The axes after those are channels. `shapes` may keep only the first outputs along the filtered
    axes. A dense filter rounds ties to even integers, and a separable one away from zero.
    """
    given, wanted = x.shapes, x.shapes if shapes is None else shapes
    source, views = x.read(dense_from=axis + taps.shapes.shape[1] - 1)

    def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
        return kernels.filter(source, given, wanted, offsets, dtype, axis, taps)

    operators = (*views, current().operator)
    # A large dense filter takes far longer than its bytes suggest, and Ctrl-C would have to wait.
    cost = sizes_of(given) * (1 + taps.weights.shape[1] // 16 if isinstance(taps, Dense) else 1)
    stage = Stage("filter", dtype, wanted, plan, operators, cost, x.gpu)
    return Lazy.of(stage, x.layout)._replace(info=x.info)
