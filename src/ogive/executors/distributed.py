"""The executor for data that is spread over the ranks of a distributed job."""

from typing import Any

from ogive.executors.ranks import Ranks
from ogive.executors.threads import Job, ThreadExecutor
from ogive.inputs.source import Source
from ogive.stats.request import Request


class DistributedExecutor(ThreadExecutor):
    """Each rank scans its own source, and every rank finishes the merged tallies.

    All ranks must be given the same strategy, so that they take the same steps.
    """

    def __init__(self, source: Source, request: Request, ranks: Ranks) -> None:
        super().__init__(source, request)
        self._ranks = ranks

    def _tallies(self, job: Job) -> list[Any]:
        return [self._ranks.merged(tally) for tally in super()._tallies(job)]
