"""The interface through which pruning reads a tensor, in a file or in memory."""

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
    """Its names, sorted. A tied tensor has several."""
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
        """Return pieces that cover the tensor in C order, each of which can be passed to `bits`."""

    @abstractmethod
    def grouped_pieces(self, axis: int, length: int) -> Sequence[Any]:
        """Return such pieces that split no group of `length` neighbours along `axis`."""

    @abstractmethod
    def bits(self, piece: Any) -> AbstractContextManager[Any]:
        """Lend a piece's bits as flat, contiguous signed integers, in an array or a GPU tensor."""

    @abstractmethod
    def equals(self, other: Self) -> bool:
        """Tell whether a tensor of the same shape and dtype holds the same bits."""
