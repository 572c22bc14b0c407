"""The networks plan: sorting networks over many short slices of one array, one to a SIMD lane."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.kernels import finish, rows
from ogive.kernels.methods import Method
from ogive.stats.plan import Plan, PlanOutput, Reduction

_LONGEST = 1024
_MOST_POSITIONS = 1 << 17
"""This bounds the table of positions, which has one for each quantile and each count of values."""


@dataclass
class Sorted:
    """The answers are zero for the slices that another thread took."""

    answers: Array
    met: int = 0

    def merge(self, other: Self) -> None:
        self.answers |= other.answers
        self.met |= other.met


class Networks(Plan[Sorted]):
    """Slices are so many that no counts are kept for them, and NaN is propagated in the kernel."""

    whole = True

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self._positions = _positions(reduction.method, reduction.length, reduction.q.tobytes())
        self.footprint = self.bytes_per_slice(reduction) * reduction.slices

    @staticmethod
    def suits(reduction: Reduction, across: bool) -> bool:
        """Tell whether this beats selection, which must transpose interleaved (`across`) slices."""
        wide, levels = reduction.dtype.itemsize == 8, max(len(reduction.q), 1)
        longest = 128 if wide else 512 if across else 256
        if not reduction.rounds:
            # One sort serves every quantile, where selection pays for each. Wide keys cost double.
            pays = min((640 if across else 320) * levels, _LONGEST) // (2 if wide else 1)
            longest = max(longest, min(pays, _MOST_POSITIONS // levels))
        return reduction.length <= longest and reduction.slices >= 32

    @staticmethod
    def bytes_per_slice(reduction: Reduction) -> int:
        return _word(reduction.dtype).itemsize * len(reduction.q)

    def start(self) -> Sorted:
        reduction = self._reduction
        return Sorted(np.zeros((len(reduction.q), reduction.slices), _word(reduction.dtype)))

    def scan(self, tally: Sorted, block: Block) -> None:
        reduction = self._reduction
        tally.met |= rows.networks(
            block,
            reduction.absolute,
            reduction.method,
            reduction.propagate,
            *self._positions,
            tally.answers,
        )

    def finish(self, tally: Sorted) -> PlanOutput:
        return PlanOutput(None, {"quantiles": tally.answers}, met=tally.met)


@lru_cache(maxsize=16)
def _positions(method: Method, length: int, levels: bytes) -> tuple[Array, Array]:
    """Return the ranks and weights for every count of valid values that a slice may have."""
    return finish.positions(method, np.arange(length + 1), np.frombuffer(levels).copy())


def _word(dtype: DType) -> np.dtype[np.uint32] | np.dtype[np.int64]:
    return np.dtype(np.uint32) if dtype.kind == "f" and dtype.itemsize < 8 else np.dtype(np.int64)
