"""The driver, which repeats passes until every plan has finished.

It knows neither the statistics nor where the work runs. The planner gives it plans, and an executor
runs each pass: on threads, as Dask tasks, or on several ranks.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from ogive.core.progress import Progress
from ogive.inputs.source import Restart, Source
from ogive.stats import planner
from ogive.stats.accumulators.base import Put
from ogive.stats.builder import ResultBuilder, builder_for
from ogive.stats.plan import Plan, PlanOutput
from ogive.stats.planner import Strategy
from ogive.stats.request import Request

if TYPE_CHECKING:
    from ogive.stats.groups import Groups

Job = TypeVar("Job")
"""The plans of the next pass over a range of slices, in whatever form suits an executor."""
Advance: TypeAlias = Callable[[int], None]
"""Takes the number of bytes that were just read, for the progress bar."""


def no_progress(nbytes: int) -> None:
    pass


class Executor(ABC, Generic[Job]):
    def __init__(self, source: Source, request: Request, advance: Advance = no_progress) -> None:
        self.source, self.request, self.advance = source, request, advance

    @abstractmethod
    def schedule(self, strategy: Strategy, complete: Callable[[list[Job]], None]) -> None:
        """Divide the slices into jobs, and call `complete` with each set that runs together."""

    @abstractmethod
    def run_pass(self, jobs: list[Job], put: Put) -> list[Job]:
        """Read the data once for each job, and finish its plans.

        Give the outputs to `put`, and return the jobs that need another pass.
        """


def run(executor: Executor[Job], strategy: Strategy, put: Put) -> None:
    """Run a strategy to its end, and give every output to `put`."""

    def complete(jobs: list[Job]) -> None:
        while jobs:
            jobs = executor.run_pass(jobs, put)

    executor.schedule(strategy, complete)


def reduce(executor: Executor[Any], put: Put) -> None:
    """Plan and run all that the executor's request asks of its source."""
    source = executor.source
    planner.check(source.shape, executor.request)
    if math.prod(source.shape) and (source.groups or not source.grouped):
        reduction = planner.reduction_of(source, executor.request)
        for strategy in planner.strategies(reduction, source) if reduction.statistics else ():
            run(executor, strategy, put)


def find_groups(executor: Executor[Any], slices: int) -> "Groups":
    """Return the groups of the executor's labels, each of which will have so many slices."""
    from ogive.stats.groups import Groups, check_count

    labels: set[Any] = set()
    if math.prod(executor.source.shape):
        strategy = planner.for_labels(executor.source, executor.request, slices)
        run(executor, strategy, lambda _, output: labels.update(output.tables["labels"]))
    check_count(len(labels), slices)
    return Groups.sorted(labels)


def measure(
    source: Source,
    request: Request,
    new_executor: Callable[[Source, Request, Advance], Executor[Any]],
) -> ResultBuilder:
    """Return the results for a source, from the start again whenever it raises `Restart`."""
    with Progress(source.nbytes, request.progress) as progress:
        while True:
            try:
                if source.grouped and source.groups is None:
                    labels = new_executor(source.labels_only(), request, no_progress)
                    source.groups = find_groups(labels, math.prod(source.shape))
                results = builder_for(source, request)
                reduce(new_executor(source, request, progress.advance), results.put)
                return results
            except Restart:
                source.restarted()
                progress.restart()


def finish(plans: Sequence[Plan[Any]], tallies: list[Any]) -> Iterator[PlanOutput | Plan[Any]]:
    """Finish each plan in turn. Its tally is removed from the list, so that it can be freed."""
    return (plan.finish(tallies.pop(0)) for plan in plans)
