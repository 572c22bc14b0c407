"""What pruning needs of a tensor, wherever it lies."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self

from ogive.core.dtypes import DType

PIECE_BYTES = 1 << 21


@dataclass(eq=False)
class Weight(ABC):
    names: list[str]
    """Sorted. A tied tensor has several."""
    shape: tuple[int, ...]
    dtype: DType | None
    """None unless it holds floats that ogive knows."""

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @abstractmethod
    def pieces(self) -> Sequence[Any]:
        """Return what `bits` takes, to cover the tensor in C order."""

    @abstractmethod
    def bits(self, piece: Any) -> AbstractContextManager[Any]:
        """Lend a piece as dense, flat, signed integers: an array, or a tensor off the host."""

    @abstractmethod
    def equals(self, other: Self) -> bool:
        """Tell whether a tensor of the same shape and dtype holds the same bits."""
