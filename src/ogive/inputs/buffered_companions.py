"""The weights and labels of the values in a `BatchBuffer`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.companions import Codebook, Companions, Labels
from ogive.core.dtypes import Array
from ogive.inputs.companions import broadcast


def can_wait(companions: Sequence[Companions]) -> bool:
    """Tell whether a buffer can take these, and a later scan will find nothing wrong in them."""
    for _, weights, labels in companions:
        if not (labels is None or isinstance(labels.codes, np.ndarray)):
            return False
        if not (weights is None or (isinstance(weights, np.ndarray) and are_weights(weights))):
            return False
    return True


def are_weights(array: Array) -> bool:
    """Tell whether there are some numbers, all finite and not negative."""
    return bool(array.size and array.min() >= 0 and array.max() < math.inf)


class BufferedCompanions:
    def __init__(self, shape: tuple[int, ...], room: int, across: bool) -> None:
        """The buffer has `room` columns for kept axes of `shape`, interleaved if `across`."""
        self._weights = _Table("weights", np.float64, shape, room, across)
        self._labels = _Table("by", np.int32, shape, room, across)
        self._codebook = Codebook()

    def write(
        self, own: Companions, shape: tuple[int, ...], order: list[int], part: slice, name: str
    ) -> None:
        """Copy those of the array `name`, whose axes in `order` have the kept ones first."""
        if own.weights is not None:
            self._weights.write(own.weights, shape, order, part, name)
        if own.labels is not None:
            self._labels.write(own.labels.codes, shape, order, part, name)
            self._codebook = own.labels.codebook

    def contents(self, where: Array | None, columns: int) -> Companions:
        """Return those of the first columns."""
        codes = self._labels.contents(columns)
        labels = None if codes is None else Labels(codes, self._codebook)
        return Companions(where, self._weights.contents(columns), labels)


class _Table:
    """It has one row for all slices until an array comes whose slices differ."""

    def __init__(
        self, keyword: str, dtype: Any, shape: tuple[int, ...], room: int, across: bool
    ) -> None:
        self._keyword, self._dtype, self._shape = keyword, dtype, shape
        self._room, self._across = room, across
        self._rows: Array | None = None

    def write(
        self, array: Array, shape: tuple[int, ...], order: list[int], part: slice, name: str
    ) -> None:
        kept = len(self._shape)
        turned = broadcast(array, shape, name, self._keyword).transpose(order)
        if self._rows is None or (not part.start and len(self._rows) > 1):
            self._rows = np.empty((1, self._room), self._dtype)
        if len(self._rows) == 1:
            axes = zip(self._shape, turned.strides, strict=False)
            if any(size > 1 and stride for size, stride in axes):
                size = math.prod(self._shape), self._room
                rows = np.empty(size, self._dtype, "F" if self._across else "C")
                rows[:, : part.start] = self._rows[:, : part.start]
                self._rows = rows
            else:
                turned = turned[(*[0] * kept, ...)]
        self._rows[:, part].reshape(turned.shape)[...] = turned

    def contents(self, columns: int) -> Array | None:
        if self._rows is None:
            return None
        rows = self._rows[:, :columns]
        return rows[0] if len(rows) == 1 else rows.reshape(*self._shape, columns)
