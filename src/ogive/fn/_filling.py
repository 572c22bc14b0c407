"""A stage whose samples are written on the host by Python code, such as a decoder."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.core.errors import BadFileError, OgiveError
from ogive.graph.run import Run, current
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels

_Memory = ctypes.c_char * (1 << 40)


def filled(
    kind: str, dtype: DType, shapes: Array, fill: Callable[[int, Array], None], extra: Array
) -> Stage:
    """Return a stage that calls `fill(index, out)` for each sample, on the thread pool.

    The calls happen just before the values are used, so `out` is a buffer that is in cache.
    """
    run, operator = current(), current().operator

    def plan(_: StageKernels, offsets: Array, __: bool) -> Any:
        places = list(zip(shapes.tolist(), offsets.tolist(), strict=True))
        return _Filling(run, operator, fill, dtype.numpy, places, np.arange(len(shapes)))

    return Stage(kind, dtype, shapes, plan, extra=extra)


class _Filling(NamedTuple):
    run: Run
    operator: str
    fill: Callable[[int, Array], None]
    dtype: np.dtype[Any]
    places: list[tuple[list[int], int]]
    """The shape and offset of each sample."""
    samples: Array
    origins: Sequence[Any] = ()
    working_bytes: int = 0

    def write(self, first: int, end: int, output: int) -> None:
        for i in range(first, end):
            shape, offset = self.places[i]
            room: Any = _Memory.from_address(output + offset)
            try:
                self.fill(i, np.ndarray(shape, self.dtype, room))
            except OgiveError as error:
                error._call = f"{self.operator}: "
                if not isinstance(error, BadFileError):
                    raise
                self.run.record_failure(i, error)
