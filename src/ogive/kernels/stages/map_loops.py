"""The axes of a map stage's output, and which of them can be merged or unrolled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import Array

SHAPE, OUTPUT = 0, 1
"""The first two parts of `Loops.numbers`: the lengths of the axes, and the output's strides."""


class Loops:
    """The axes of a batch's output, with each operand's strides and each box along them.

    A NumPy call takes as long as dozens of Python's operations on numbers. So the samples are
    summarised once, by the least and the greatest of each number, and planning reads those.
    """

    def __init__(
        self, geometry: Sequence[Array], borders: list[str], itemsize: int, mixed: int | None
    ) -> None:
        """`geometry` has the shapes, the strides of each read, and the two ends of each box.

        Each of these has a row for each sample, or one for all. `borders` has each box's rule.
        """
        count, ndim = geometry[0].shape
        # A leading axis of length 1 gives even a scalar an axis to loop over.
        numbers = np.zeros((1 + len(geometry), 1 + ndim, count), np.int64)
        numbers[SHAPE, 0], numbers[SHAPE, 1:] = 1, geometry[0].T
        for part, rows in enumerate(geometry[1:], OUTPUT + 1):
            numbers[part, 1:] = rows.T
        nbytes: Any = itemsize
        for axis in range(ndim, -1, -1):
            numbers[OUTPUT, axis] = nbytes if axis else 0
            nbytes = nbytes * numbers[SHAPE, axis]
        self.sizes: Array = nbytes // itemsize
        """The number of values in each sample."""
        self.samples = self.sizes.nonzero()[0]
        """The samples that are not empty. All that follows is only about these."""
        self.numbers = numbers if len(self.samples) == count else numbers.take(self.samples, 2)
        """The geometry by part, axis and sample. The output's strides are inserted as a part."""
        self.first_box = len(numbers) - 2 * len(borders)
        self._bordered = [border != "void" for border in borders]
        self.bounded: list[list[bool]] = self._clipped_boxes() if borders else []
        """Whether a box leaves out some of an axis, by box and axis."""
        self.axes = self._merged(mixed)
        """The axes that are left after merging."""
        self.least: list[list[int]] = np.minimum.reduce(self.numbers, 2).tolist()
        self.most: list[list[int]] = np.maximum.reduce(self.numbers, 2).tolist()
        self.first: list[list[int]] = self.numbers[:, :, 0].tolist()

    def _clipped_boxes(self) -> Any:
        """Limit the boxes that have no border rule to the output, and return `bounded`."""
        shapes, ends = self.numbers[SHAPE], self.numbers[self.first_box :]
        ends[1::2, 0] = 1
        bounded = ((ends[::2] > 0) | (ends[1::2] < shapes)).any(axis=2)
        for box, bordered in enumerate(self._bordered):
            if not bordered:
                own = ends[2 * box : 2 * box + 2]
                np.minimum(np.maximum(own, 0), shapes, out=own)
        return bounded.tolist()

    def _merged(self, mixed: int | None) -> list[int]:
        """Merge each axis that allows it into the next, and return those that are left."""
        shapes, ends = self.numbers[SHAPE], self.numbers[self.first_box :]
        strides, bounded = self.numbers[OUTPUT + 1 : self.first_box], self.bounded
        longest = np.maximum.reduce(shapes, 1).tolist()
        axes = [
            axis
            for axis, length in enumerate(longest)
            if length > 1 or axis == mixed or any(box[axis] for box in bounded)
        ]
        if axes in ([], [mixed]):
            axes.insert(0, 0)
        left = axes[-1:]
        for outer in reversed(axes[:-1]):
            inner = left[0]
            if (
                mixed not in (outer, inner)
                and outer
                and not any(
                    box[inner] or (box[outer] and bordered)
                    for box, bordered in zip(bounded, self._bordered, strict=True)
                )
                and not np.count_nonzero(
                    (strides[:, outer] != strides[:, inner] * shapes[inner]) & (shapes[outer] != 1)
                )
            ):
                ends[:, inner] = ends[:, outer] * shapes[inner]
                for box in bounded:
                    box[inner] = box[outer]
                shapes[inner] *= shapes[outer]
            else:
                left.insert(0, outer)
        return left

    def common(self, part: int, axis: int) -> int | None:
        """Return the number that all samples share, or None if they differ."""
        least = self.least[part][axis]
        return least if least == self.most[part][axis] else None

    def steps(self, part: int, axis: int, shortest: int) -> set[int]:
        """Return an operand's distinct strides along an axis, where that is at least so long."""
        strides = self.numbers[part, axis]
        if self.least[SHAPE][axis] < shortest:
            return set(strides[self.numbers[SHAPE, axis] >= shortest].tolist())
        step = self.common(part, axis)
        return set(strides.tolist()) if step is None else {step}

    def unrollable(self, axis: int, most: int) -> bool:
        """Whether an axis is short, and has the same length and box bounds in every sample."""
        return 1 < (self.common(SHAPE, axis) or 0) <= most and all(
            not self._bordered[box]
            and self.common(self.first_box + 2 * box, axis) is not None
            and self.common(self.first_box + 2 * box + 1, axis) is not None
            for box, bounded in enumerate(self.bounded)
            if bounded[axis]
        )

    def table(self, columns: Sequence[tuple[int, int]]) -> Array:
        """Return a row for each sample, with the numbers that `columns` name by part and axis."""
        _, axes, count = self.numbers.shape
        picked = [part * axes + axis for part, axis in columns]
        return self.numbers.reshape(-1, count).take(picked, 0).T.copy()
