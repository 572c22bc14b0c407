"""The draw stage, which fills samples with random numbers."""

from typing import Any

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import Array, DType
from ogive.core.ragged import dense_offsets, sizes_of
from ogive.graph.lazy import Lazy
from ogive.graph.run import current
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.draws import Distribution, plan_draws
from ogive.kernels.stages.jobs import run_alone

_FEW = 1 << 12
"""Up to this many draws are made at once and on the host, as they are often arguments."""


def drawn(shapes: Array, dtype: DType, distribution: Distribution, seed: int | None) -> Lazy:
    """Return draws of `shapes`, which stay on the host if they are few."""
    ends = dense_offsets(shapes, dtype.itemsize)
    if not 0 < ends[-1] <= _FEW * dtype.itemsize:
        return draw_stage(shapes, dtype, distribution, seed)
    # Planning a pass would take several times as long as these draws.
    run = current()
    run.passes.append([f"draw: {run.operator}"])
    launch = plan_draws(run.keys(seed), sizes_of(shapes), ends[:-1], dtype, distribution)
    memory = np.empty(ends[-1], np.uint8)
    run_alone(launch, memory)
    return Lazy.of(Batch._packed(memory, dtype, shapes), own=True)


def draw_stage(shapes: Array, dtype: DType, distribution: Distribution, seed: int | None) -> Lazy:
    """Return draws of `shapes` as a stage on the operator's device. It may read another stage."""
    run = current()
    return keyed_draws(shapes, dtype, distribution, run.keys(seed), run.place)


def keyed_draws(
    shapes: Array, dtype: DType, distribution: Distribution, keys: Array, gpu: Any
) -> Lazy:
    """Return a stage that draws from a given key for each sample, on `gpu` or on the host."""
    sizes = sizes_of(shapes)

    def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
        return kernels.draws(keys, sizes, offsets, dtype, distribution)

    return Lazy.of(Stage("draw", dtype, shapes, plan, extra=8 * sizes, gpu=gpu))
