"""Measuring data a tile at a time. A tile holds whole slices, and is measured as an array is."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.block import block_bytes
from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.core.pool import default_threads, share
from ogive.executors import driver
from ogive.executors.driver import Advance, Executor
from ogive.executors.threads import ThreadExecutor
from ogive.inputs import group_tiles
from ogive.inputs.source import Chunking, Source
from ogive.stats.accumulators.base import Put
from ogive.stats.plan import PlanOutput
from ogive.stats.planner import Strategy, compares_slices
from ogive.stats.request import Request

if TYPE_CHECKING:
    from ogive.stats.groups import Groups

_LABELS_AT_ONCE = 1 << 19
_MOST_THREADS = 16
"""So many tiles of groups, and their tallies, fit in `memory` at once."""


def executor_for(source: Source, request: Request, advance: Advance) -> Executor[Any]:
    if source.grouped and not compares_slices(request):
        axis = group_tiles.label_axis(source, _tile_values(source, request))
        if axis is not None:
            return _GroupTileExecutor(source, request, advance, axis)
    if not (len(request.q) and suits_tiles(source, request)):
        return ThreadExecutor(source, request, advance)
    from ogive.executors.stacks import StackExecutor  # Arrays need not wait for these imports.
    from ogive.inputs.stacked_files import StackedFiles

    chosen = StackExecutor if isinstance(source, StackedFiles) else TileExecutor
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
            complete(self.jobs())

    def jobs(self) -> list[Any]:
        return list(self.source.tiles())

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


class _GroupTileExecutor(TileExecutor):
    """Each thread copies and measures tiles of one group, which `inputs/group_tiles.py` cuts."""

    source: Any

    def __init__(self, source: Source, request: Request, advance: Advance, axis: int) -> None:
        super().__init__(source, request, advance)
        self._axis = axis

    def jobs(self) -> list[Any]:
        return list(group_tiles.group_tiles(self.source, _tile_values(self.source, self.request)))

    def run_pass(self, jobs: list[Any], put: Put) -> list[Box]:
        alone = self.request.replace(threads=1, memory=self.request.memory // _MOST_THREADS)

        def work(tiles: Iterator[tuple[int, group_tiles.GroupTile]]) -> None:
            for _, tile in tiles:
                loaded = group_tiles.load(self.source, self._axis, tile)
                in_group = _in_group(tile.group, self.in_tile(tile.box, put))
                driver.reduce(ThreadExecutor(loaded, alone, self.advance), in_group)

        share(jobs, work, min(self.request.threads or default_threads(), _MOST_THREADS))
        return []


def _tile_values(source: Source, request: Request) -> int:
    """A value may come with two masks and a weight."""
    return block_bytes(request.memory // 2) // (source.dtype.itemsize + 2 + 8 * source.weighted)


def _in_group(group: int, put: Put) -> Put:
    def put_in_group(slices: slice | Array, output: PlanOutput) -> None:
        output.groups = range(group, group + 1)
        put(slices, output)

    return put_in_group


def measure_tile(tile: Source, request: Request, groups: "Groups | None", put: Put) -> None:
    """`groups` are those of all the data."""
    if groups is not None:
        _check_labels(tile, groups)
        tile.groups = groups
    driver.reduce(executor_for(tile, request, driver.no_progress), put)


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
