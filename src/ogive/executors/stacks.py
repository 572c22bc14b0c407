"""The executor for quantiles of files that can be stacked, a tile at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.core.boxes import Box, shape_of
from ogive.core.pool import default_threads
from ogive.executors import driver
from ogive.executors.threads import Job, ThreadExecutor
from ogive.executors.tiles import slice_numbers
from ogive.inputs.source import slice_range
from ogive.inputs.stacked_files import StackedFiles
from ogive.stats.accumulators.base import Put
from ogive.stats.planner import Strategy


class StackExecutor(ThreadExecutor):
    """Stacks take the place of the gather plan. A job is one of the source's tiles, or a `Job`.

    The other statistics keep their pass and its ranges of slices, on which their rounding depends.
    """

    source: StackedFiles

    def schedule(self, strategy: Strategy, complete: Callable[[list[Any]], None]) -> None:
        if self._takes_quantiles(strategy):
            complete(list(self.source.tiles()))
            strategy = strategy._replace(makers=strategy.makers[:-1])
        if strategy.makers:
            super().schedule(strategy, complete)

    def _takes_quantiles(self, strategy: Strategy) -> bool:
        source, request = self.source, self.request
        # A sorting network cannot mark an empty slice of integers, which `unit` would make NaN.
        picks_scaled = request.method.picks and source.unit and source.dtype.kind != "f"
        if picks_scaled or request.robust is not None:
            return False
        return strategy.plans_for(1, source)[-1].gathers

    def run_pass(self, jobs: list[Any], put: Put) -> list[Job]:
        if isinstance(jobs[0], Job):
            return super().run_pass(jobs, put)
        quantiles = self.request.replace(moments=0, histogram=False, edges=None)
        threads = quantiles.threads or default_threads()
        for tile in jobs:
            stack, self.source = self.source.stack(tile, threads, self.advance)
            driver.reduce(ThreadExecutor(stack, quantiles), self._in_tile(tile, put))
            del stack
        return []

    def _in_tile(self, tile: Box, put: Put) -> Put:
        """Return a `put` that takes the numbers of slices within a tile's stack."""
        order, shape = self.source.stacked_order, self.source.shape
        run = slice_range(tile, shape)
        last = np.ravel_multi_index([side.stop - 1 for side in tile], shape)
        moved = [axis for axis in order if shape[axis] > 1]
        if moved == sorted(moved) and last == run.stop - 1:  # The slices are consecutive.
            return lambda own, output: put(_shifted(own, run.start), output)
        numbers = slice_numbers(tile, shape).reshape(shape_of(tile)).transpose(order).ravel()
        return lambda own, output: put(numbers[own], output)


def _shifted(slices: Any, by: int) -> slice:
    return slice(slices.start + by, slices.stop + by)
