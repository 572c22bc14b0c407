"""Splitting an array's index space into boxes (tuples of slices) of bounded size."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import TypeAlias

Box: TypeAlias = tuple[slice, ...]


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def box_at(origin: Sequence[int], shape: Sequence[int]) -> Box:
    return tuple(slice(start, start + size) for start, size in zip(origin, shape, strict=True))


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


def aligned_boxes(region: Box, chunks: Sequence[int], most: int) -> Iterator[Box]:
    """Cover a region with boxes that end where chunks do: at most `most` values, or one chunk."""
    axes = [(part, max(1, step)) for part, step in zip(region, chunks, strict=True)]
    if 0 in shape_of(region):
        return
    if all(part.start == 0 and step == 1 for part, step in axes):  # The same boxes, but sooner.
        yield from boxes(shape_of(region), max(1, most))
        return
    grid = [-(-part.stop // step) - part.start // step for part, step in axes]
    each = prod(min(step, part.stop - part.start) for part, step in axes)
    for cells in boxes(grid, max(1, most // each)):
        yield tuple(
            slice(
                max((part.start // step + some.start) * step, part.start),
                min((part.start // step + some.stop) * step, part.stop),
            )
            for some, (part, step) in zip(cells, axes, strict=True)
        )
