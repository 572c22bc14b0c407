"""The unit of data that a plan scans."""

from typing import Any

import numpy as np

from ogive.core.dtypes import BOOL, Array, DType
from ogive.core.record import Record


class Block(Record):
    """An `(outer, kept, inner)` view: `values[:, k, :]` belongs to slice `first + k`."""

    values: Array
    """Not empty, in native byte order, with any strides. On a GPU, this is a `Segments` table."""
    mask: Array | None = None
    """Booleans of the same shape: which values count."""
    dtype: DType
    first: int = 0
    nodata: float | None = None
    """A value of `dtype` that does not count."""

    @property
    def device(self) -> Any:
        """Its GPU, or None. A block on a GPU has every slice, and may come from many tensors."""
        return None if isinstance(self.values, np.ndarray) else self.values.device


def block_bytes(memory: int) -> int:
    """Return the size of a block: large enough to repay a call, and small enough for the cache."""
    return min(4 << 20, memory >> 4)


def canonical(values: Array, dtype: DType) -> Array:
    """Return values as kernels may read them: NumPy allows any byte but 0 for True."""
    return values.view(np.uint8) != 0 if dtype is BOOL else values
