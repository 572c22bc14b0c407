"""A stage whose samples are written on the host by Python code, such as a decoder."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.core.errors import BadFileError, OgiveError
from ogive.graph.filling import Filling
from ogive.graph.run import current
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels


def filled(
    kind: str, dtype: DType, shapes: Array, fill: Callable[[int, Array], None], extra: Array
) -> Stage:
    """Return a stage that calls `fill(index, out)` for each sample, on the thread pool.

    The calls happen just before the values are used, so `out` is a buffer that is in cache.
    """
    run, operator = current(), current().operator

    def failed(index: int, error: OgiveError) -> None:
        error._call = f"{operator}: "
        if not isinstance(error, BadFileError):
            raise error
        run.record_failure(index, error)

    def plan(_: StageKernels, offsets: Array, __: bool) -> Any:
        return Filling(fill, failed, dtype.numpy, shapes, offsets, np.arange(len(shapes)))

    return Stage(kind, dtype, shapes, plan, extra=extra)
