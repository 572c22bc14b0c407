"""Measuring through Dask: every group's pass runs at once, and the client gets only findings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.executors import driver
from ogive.executors.dask.passes import Job, Pass
from ogive.executors.dask.tasks import Outcome, Plans
from ogive.inputs.dask.source import DaskSource
from ogive.inputs.source import Source
from ogive.stats import planner
from ogive.stats.builder import ResultBuilder
from ogive.stats.plan import Plan, PlanOutput
from ogive.stats.plans.gather import Gather
from ogive.stats.request import Request


def fill(
    results: ResultBuilder, source: Source, request: Request, advance: Callable[[int], None]
) -> None:
    """Stand in for `engine.fill`."""
    assert isinstance(source, DaskSource)
    if not math.prod(source.shape) or not (request.moments or len(request.q)):
        return
    # A task takes one of Dask's threads. On a cluster, `threads` may give it more.
    own = replace(request, threads=(source.client is not None and request.threads) or 1)
    new_pass = partial(Pass, source, request.memory, request.threads, advance)
    if whole := source.whole_slices():

        def put(number: int, found: list[tuple[int, int, PlanOutput]]) -> None:
            places = _places(whole[number][0], source.shape)
            for first, slices, findings in found:
                results.put(places[first : first + slices], slices, findings)

        new_pass().each(partial(_alone, own), [share for _, share in whole], put)
        return

    reduction = driver.reduction_of(source, request)
    makers, most = planner.choose(reduction, source)

    @cache
    def first_plans(slices: int) -> Plans:
        return Plans.of([make(reduction._replace(slices=slices), source) for make in makers])

    def done(groups: list[Box], number: int, outcome: Outcome) -> None:
        for findings in outcome.findings:
            places = _places(groups[number], source.shape)
            results.put(places, len(places), findings)
        if outcome.following:
            waiting.append((groups[number], outcome.following))

    waiting = [(box, first_plans(_size(box))) for box in source.groups(most)]
    gathers = any(isinstance(make(reduction._replace(slices=1), source), Gather) for make in makers)
    collected = gathers * source.size * source.dtype.itemsize
    while waiting:
        groups = [box for box, _ in waiting]
        jobs = [Job(plans, source.shares(box)) for box, plans in waiting]
        waiting.clear()
        new_pass().run(partial(_scan, own), jobs, collected, partial(done, groups))


def _size(box: Box) -> int:
    return math.prod(part.stop - part.start for part in box)


def _places(box: Box, shape: tuple[int, ...]) -> Array:
    """Return the numbers of a box's slices."""
    places = np.zeros(1, np.int64)
    for part, size in zip(box, shape, strict=True):
        places = np.add.outer(places * size, np.arange(part.start, part.stop)).ravel()
    return places


def _scan(request: Request, plans: Sequence[Plan[Any]], source: Source) -> list[Any]:
    return driver.run(plans, source, driver.chunking_for(plans, source, request), request)


class _Recorder(ResultBuilder):
    """Keeps what is put, for the client's results."""

    def __init__(self) -> None:
        self.found: list[tuple[Any, int, PlanOutput]] = []

    def put(self, first: int | Array, slices: int, found: PlanOutput) -> None:
        self.found.append((first, slices, found))


def _alone(request: Request, opener: Callable[..., Source], *chunks: Any) -> list[Any]:
    """Measure a chunk that holds its slices whole, as any array in memory."""
    driver.fill(recorder := _Recorder(), opener(*chunks), request)
    return recorder.found
