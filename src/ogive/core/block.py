"""The unit of data that a plan scans."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from ogive.core.companions import Codebook
from ogive.core.dtypes import BOOL, Array, DType
from ogive.core.record import Record


class GroupRange(NamedTuple):
    """The labels from `low` on whose values a plan counts. It skips the values of all others."""

    low: int
    length: int
    step: int
    """`values[o, k, i]` belongs to slice `(labels[o, k, i] - low) * step + first + k`."""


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
    weights: Array | None = None
    """Float32 or float64, of the same shape. Like the labels, they often have strides of zero."""
    labels: Array | None = None
    """Integers of the same shape, which `codebook` explains, or else `groups` if that is set."""
    codebook: Codebook = Codebook()
    groups: GroupRange | None = None
    sample: int = 0
    """The number of the file or array that it comes from, if the source has `equal_samples`."""

    def map(self, function: Callable[[Array], Array], skip: int = 0) -> Self:
        """Apply `function` to each of its arrays; it leaves out the first `skip` slices."""
        return self.replace(
            values=function(self.values),
            mask=None if self.mask is None else function(self.mask),
            weights=None if self.weights is None else function(self.weights),
            labels=None if self.labels is None else function(self.labels),
            first=self.first + skip,
        )

    def cut(self, index: tuple[Any, ...], skip: int = 0) -> Self:
        """Return a part of it, which leaves out the first `skip` slices."""
        return self.map(lambda array: array[index], skip)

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
