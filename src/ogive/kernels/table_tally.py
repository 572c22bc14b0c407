"""The tally of a plan whose partial result is one table."""

from collections.abc import Callable
from typing import Self

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.tables import COUNTS


class TableTally:
    """An int64 table with a column for each slice. Its first rows are the counts.

    A column of zeros stands for no data. `add(table, other)` adds another such table and leaves
    that as it is. It must pickle, which a function of a module does and a kernel does not.
    """

    def __init__(self, rows: int, slices: int, add: Callable[[Array, Array], None]) -> None:
        self.table, self._add = np.zeros((rows, slices), np.int64), add

    @property
    def counts(self) -> Array:
        return self.table[:COUNTS]

    def merge(self, other: Self) -> None:
        """Add `other`, which is left as it is."""
        self._add(self.table, other.table)
