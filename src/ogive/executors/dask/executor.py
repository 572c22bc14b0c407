"""The executors for Dask. All ranges of slices run at once, and the client gets only outputs."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from ogive.core.boxes import Box, shape_of
from ogive.core.dtypes import Array
from ogive.executors import threads
from ogive.executors.dask.passes import Pass
from ogive.executors.dask.tasks import PackedPlans, PassResult
from ogive.executors.driver import Advance, Executor
from ogive.executors.tiles import TileExecutor, measure_tile, slice_numbers, suits_tiles
from ogive.inputs.dask.source import DaskSource
from ogive.inputs.source import Source
from ogive.stats.accumulators.base import Put
from ogive.stats.groups import Groups
from ogive.stats.plan import PlanOutput
from ogive.stats.planner import Strategy
from ogive.stats.request import Request

_Outputs = list[tuple[slice | Array, PlanOutput]]


def executor_for(source: Source, request: Request, advance: Advance) -> Executor[Any]:
    assert isinstance(source, DaskSource)
    by_chunk = suits_tiles(source, request)
    return (_ChunkExecutor if by_chunk else DaskExecutor)(source, request, advance)


class Job(NamedTuple):
    box: Box
    plans: PackedPlans


class DaskExecutor(Executor[Job]):
    """A task scans each partition, and further tasks merge the tallies and finish the plans."""

    source: DaskSource

    def schedule(self, strategy: Strategy, complete: Callable[[list[Job]], None]) -> None:
        self._read = source = self.source.rejoined() if strategy.together else self.source

        @cache
        def first_plans(slices: int) -> PackedPlans:
            return PackedPlans.of(strategy.plans_for(slices, source))

        gathers = any(plan.gathers for plan in strategy.plans_for(1, source))
        self._collected = gathers * source.size * source.dtype.itemsize
        boxes = source.slice_ranges(strategy.slices_at_once)
        complete([Job(box, first_plans(math.prod(shape_of(box)))) for box in boxes])

    def run_pass(self, jobs: list[Job], put: Put) -> list[Job]:
        source, following = self._read, []

        def done(number: int, result: PassResult) -> None:
            box = jobs[number].box
            for output in result.outputs:
                put(slice_numbers(box, source.shape), output)
            if result.following:
                following.append(Job(box, result.following))

        scan = partial(threads.scan, request=_for_task(self.request, source))
        work = [(job.plans, source.partitions(job.box)) for job in jobs]
        Pass(source, self.request, self.advance).run(scan, work, self._collected, done)
        return following


class _ChunkExecutor(TileExecutor):
    """For a Dask array whose chunks hold whole slices. A task measures each as a tile."""

    source: DaskSource

    def run_pass(self, jobs: list[Box], put: Put) -> list[Box]:
        source = self.source

        def done(number: int, outputs: _Outputs) -> None:
            own = self.in_tile(jobs[number], put)
            for slices, output in outputs:
                own(slices, output)

        work = partial(_measure_chunk, _for_task(self.request, source), source.groups)
        partitions = [source.partitions(box)[0] for box in jobs]
        Pass(source, self.request, self.advance).each(work, partitions, done)
        return []


def _for_task(request: Request, source: DaskSource) -> Request:
    """A task takes one of Dask's threads. On a cluster, `threads` may give it more."""
    return request.replace(threads=(source.client is not None and request.threads) or 1)


def _measure_chunk(
    request: Request, groups: Groups | None, opener: Callable[..., Source], *chunks: Any
) -> _Outputs:
    outputs: _Outputs = []
    measure_tile(opener(*chunks), request, groups, lambda *pair: outputs.append(pair))
    return outputs
