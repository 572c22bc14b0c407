"""Where the slices of one meter's groups belong among those of another, or of a grown one."""

import numpy as np

from ogive.core.dtypes import Array


class Placement:
    def __init__(self, groups: Array, step: int) -> None:
        """`groups` has the new number of each group, and a group has `step` slices."""
        self.groups, self.step = groups, step
        self.slices: Array = np.add.outer(groups * step, np.arange(step)).ravel()
        """The new number of each slice."""

    @property
    def keeps_numbers(self) -> bool:
        return np.array_equal(self.groups, np.arange(len(self.groups)))


def places_of(placement: Placement | None, slices: int) -> tuple[Array, int]:
    """Return where the slices of a state belong among so many `slices`, and their number."""
    places = np.arange(slices) if placement is None else placement.slices
    return places, len(places)


def placed_runs(flat: Array, sizes: Array, places: Array, count: int) -> tuple[Array, Array]:
    """Reorder runs that lie back to back, so that run `i` becomes run `places[i]` of `count`.

    Return them with their sizes. The other runs are empty.

    >>> placed_runs(np.array([7, 8, 9]), np.array([2, 1]), np.array([2, 0]), 3)
    (array([9, 7, 8]), array([1, 0, 2]))
    """
    new_sizes, placed = np.zeros(count, np.int64), np.empty_like(flat)
    new_sizes[places] = sizes
    shifts = np.cumsum(new_sizes)[places] - np.cumsum(sizes)
    placed[np.arange(len(flat)) + np.repeat(shifts, sizes)] = flat
    return placed, new_sizes
