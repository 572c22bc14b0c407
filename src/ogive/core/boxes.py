"""Splitting an array's index space into boxes (tuples of slices) of bounded size."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import TypeAlias

Box: TypeAlias = tuple[slice, ...]


def boxes(shape: Sequence[int], limit: int) -> Iterator[Box]:
    """Cover `shape` with boxes of at most `limit` elements, each contiguous in C order.

    Examples:
        >>> [(rows.start, rows.stop) for rows, _ in boxes((5, 3), 6)]
        [(0, 2), (2, 4), (4, 5)]
    """
    if 0 in shape:
        return
    axis, inner = len(shape), 1
    while axis and inner * shape[axis - 1] <= limit:
        axis -= 1
        inner *= shape[axis]
    whole = tuple(slice(0, size) for size in shape[axis:])
    if axis == 0:
        yield whole
        return
    size, step = shape[axis - 1], max(1, limit // inner)
    for index in product(*map(range, shape[: axis - 1])):
        fixed = tuple(slice(i, i + 1) for i in index)
        for start in range(0, size, step):
            yield (*fixed, slice(start, min(start + step, size)), *whole)
