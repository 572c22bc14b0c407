"""Measuring data a tile at a time. A tile holds whole slices, and is measured as an array is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.executors import driver
from ogive.executors.driver import Advance, Executor
from ogive.executors.threads import ThreadExecutor
from ogive.inputs.source import Chunking, Source
from ogive.stats.accumulators.base import Put
from ogive.stats.planner import Strategy, compares_slices
from ogive.stats.request import Request

if TYPE_CHECKING:
    from ogive.stats.groups import Groups

_LABELS_AT_ONCE = 1 << 19


def executor_for(source: Source, request: Request, advance: Advance) -> Executor[Any]:
    chosen = TileExecutor if suits_tiles(source, request) else ThreadExecutor
    return chosen(source, request, advance)


def suits_tiles(source: Source, request: Request) -> bool:
    """Tiles serve neither to find the groups, nor for statistics that compare slices."""
    finds_groups = source.grouped and source.groups is None
    return not (finds_groups or compares_slices(request)) and bool(source.tiles())


class TileExecutor(Executor[Box]):
    """Loads the source's `tiles` in turn. Plans for data in memory are faster, and read it once."""

    _has_run = False

    def schedule(self, strategy: Strategy, complete: Callable[[list[Box]], None]) -> None:
        """Each tile is planned by itself and for all groups, so only one strategy starts any."""
        if not self._has_run:
            self._has_run = True
            complete(list(self.source.tiles()))

    def run_pass(self, jobs: list[Box], put: Put) -> list[Box]:
        for box in jobs:
            tile = self.source.load(box)
            measure_tile(tile, self.request, self.source.groups, self.in_tile(box, put))
            self.advance(tile.nbytes)
            del tile
        return []

    def in_tile(self, box: Box, put: Put) -> Put:
        """Return a `put` that takes the numbers of slices within a tile."""
        numbers = slice_numbers(box, self.source.shape)
        return lambda slices, output: put(numbers[slices], output)


def measure_tile(tile: Source, request: Request, groups: "Groups | None", put: Put) -> None:
    """`groups` are those of all the data."""
    if groups is not None:
        _check_labels(tile, groups)
        tile.groups = groups
    driver.reduce(ThreadExecutor(tile, request), put)


def _check_labels(tile: Source, groups: "Groups") -> None:
    """Raise if the tile's labels, which were read anew, are not among those found before."""
    for piece in tile.labels_only().pieces(Chunking(_LABELS_AT_ONCE, _LABELS_AT_ONCE, False)):
        for block in piece.blocks:
            assert block.labels is not None
            groups.numbered(block.labels, block.codebook, verify=True)


def slice_numbers(box: Box, shape: tuple[int, ...]) -> Array:
    """Return the numbers of the slices in a box of the kept axes, which have `shape`."""
    numbers = np.zeros(1, np.int64)
    for part, size in zip(box, shape, strict=True):
        numbers = np.add.outer(numbers * size, np.arange(part.start, part.stop)).ravel()
    return numbers
