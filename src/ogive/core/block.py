"""The unit of data that a plan scans."""

from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import BOOL, Array, DType


class Block(NamedTuple):
    """An `(outer, kept, inner)` view: `values[:, k, :]` belongs to slice `first + k`."""

    values: Array
    """Not empty, in native byte order, with any strides. On a GPU, `Segments` stand for them."""
    mask: Array | None
    """Booleans of the same shape: which values count."""
    dtype: DType
    first: int
    nodata: float | None
    """A value of `dtype` that does not count."""

    @property
    def on_device(self) -> bool:
        """Whether it lies on a GPU. It then has every slice, and may come from many tensors."""
        return not isinstance(self.values, np.ndarray)


def canonical(values: Array, dtype: DType) -> Array:
    """Return values as kernels may read them: NumPy allows any byte but 0 for True."""
    return values.view(np.uint8) != 0 if dtype is BOOL else values
