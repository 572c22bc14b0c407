"""The axes of a map stage's output, and which of them can be merged or unrolled."""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array


class Loops:
    """The axes of a batch's output, with each operand's strides and each box along them."""

    def __init__(self, shapes: Array, strides: Array, boxes: Array, borders: list[str]) -> None:
        """The arrays end in the axes (sample, axis), and are changed in place."""
        self.shapes, self.strides = shapes, strides
        self.low, self.high = boxes[:, 0], boxes[:, 1]
        self.bounded: Any = ((self.low > 0) | (self.high < shapes)).any(axis=1)
        self.bordered = np.array([border != "void" for border in borders], bool)
        plain = ~self.bordered
        boxes[plain] = np.minimum(np.maximum(boxes[plain], 0), shapes)

    def merged(self, mixed: int | None) -> list[int]:
        """Merge each axis that allows it into the next, and return those that are left."""
        shapes, strides, bounded = self.shapes, self.strides, self.bounded
        limited = bounded.any(axis=0).tolist()
        trivial: Any = (shapes == 1).all(axis=0).tolist()
        axes = [a for a, one in enumerate(trivial) if not one or limited[a] or a == mixed]
        if axes in ([], [mixed]):
            axes.insert(0, 0)
        left = axes[-1:]
        for outer in reversed(axes[:-1]):
            inner = left[0]
            if (
                mixed not in (outer, inner)
                and outer
                and not limited[inner]
                and not (limited[outer] and (bounded[:, outer] & self.bordered).any())
                and (
                    (strides[:, :, outer] == strides[:, :, inner] * shapes[:, inner])
                    | (shapes[:, outer] == 1)
                ).all()
            ):
                self.low[:, :, inner] = self.low[:, :, outer] * shapes[:, inner]
                self.high[:, :, inner] = self.high[:, :, outer] * shapes[:, inner]
                bounded[:, inner], limited[inner] = bounded[:, outer], limited[outer]
                shapes[:, inner] *= shapes[:, outer]
            else:
                left.insert(0, outer)
        return left

    def unrollable(self, axis: int, most: int) -> bool:
        """Whether an axis is short, and has the same length and box bounds in every sample."""
        if not 1 < (common(self.shapes[:, axis]) or 0) <= most:
            return False
        return all(
            not self.bordered[box]
            and common(self.low[box, :, axis]) is not None
            and common(self.high[box, :, axis]) is not None
            for box in np.flatnonzero(self.bounded[:, axis])
        )


def common(column: Array) -> int | None:
    """Return the value that all entries share, or None if they differ."""
    values = set(column.tolist())
    return values.pop() if len(values) == 1 else None
