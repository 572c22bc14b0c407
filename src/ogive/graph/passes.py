"""How stages run on the CPU's threads.

A stage runs in one pass together with the stages that feed it. A feeding stage writes a few samples
at a time into a per-thread buffer, and the next stage reads them while they are still in cache.
Only the last stage writes a whole batch.

The kernels of a job are called by native code. If a pass has only kernels, that code also claims
the jobs, so its threads hardly ever need the GIL.
"""

import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import OgiveError
from ogive.core.pool import share
from ogive.core.ragged import address_of
from ogive.core.recycling import Recycler
from ogive.graph.filling import Filling, FillingJobs, shrinking_turns
from ogive.graph.run import current
from ogive.kernels.cpu.jobs import run_job
from ogive.kernels.stages.jobs import Base, Column, Jobs, StageCalls
from ogive.kernels.stages.launch import Launch

if TYPE_CHECKING:
    from ogive.graph.stage import Stage

LEAST_JOB = 256 << 10
"""The bytes that one job touches.

Less would not repay a call, and much more would leave the cache.
"""
_JOBS_PER_THREAD = 32
_MOST_IN_A_TURN = 32 << 20
"""A thread returns to Python, which handles Ctrl-C, after jobs that touch about this many bytes."""
_MOST_KEPT = 4 << 20
_NO_BUFFER = np.empty(0, np.uint8)


class _PerThread(threading.local):
    """Each thread keeps its own small buffers.

    A pipeline's memory keeps only a dozen, so those of many threads would displace the outputs.
    """

    def __init__(self) -> None:
        self.memory = Recycler(_MOST_KEPT)


_own = _PerThread()


class Pass:
    """Stages that run together on the CPU, a few samples at a time."""

    def __init__(
        self,
        outputs: dict["Stage", Array],
        samples: int = 0,
        offsets: Array | None = None,
        final: bool = False,
    ) -> None:
        """Plan `outputs`, which maps stages to their memory. No pass follows a `final` one.

        A branch's pass is given the number of `samples` in all branches, which share the threads,
        and the `offsets` at which it writes its own.
        """
        self._run, self._outputs, self._final = current(), outputs, final
        self._samples, self._offsets = samples, offsets
        self._works: dict[Stage, Launch | Filling] = {}
        self._bases: dict[int, Base] = {}
        """The base address of each stage, by its id. That of any other origin is 0."""
        for stage, memory in outputs.items():
            if stage not in self._works:
                self._add(stage)
            self._bases[id(stage)] = address_of(memory), 0
        self.titles = [stage.title for stage in self._works]
        self.cost = sum(stage.cost for stage in self._works)
        edges, rows = self._split()
        self._lay_out(edges)
        self._bind(len(edges) - 1, rows)

    def _add(self, stage: "Stage") -> None:
        is_output = stage in self._outputs
        # A branch's size varies with the draws, and its kernel must not, so it is never `last`.
        last = is_output and not (stage.shared and self._final) and self._offsets is None
        work = stage.planned(last, self._offsets if is_output else None)
        for origin in stage.feeding(work):
            if origin not in self._works:
                # A fused sample stays on one thread, so a few large samples would leave threads
                # idle.
                few = (self._samples or len(origin.shapes)) < self._run.cores
                few = few and origin.cost > 4 * LEAST_JOB
                needed_later = origin.shared and not self._final
                if origin._memory is not None or few or needed_later or not origin.ends[-1]:
                    self._bases[id(origin)] = address_of(origin.memory()), 0
                else:
                    self._add(origin)
        self._works[stage] = work

    def _split(self) -> tuple[Array, dict["Stage", tuple[Column, Column]]]:
        """Divide the work into jobs. Return their edges, and each stage's first and end rows.

        The edges count samples, unless there is only one stage, whose samples may be divided.
        """
        works, (*earlier, last) = self._works, self._works
        jobs = self.cost // LEAST_JOB
        if jobs < 2:
            whole: dict[Stage, tuple[Column, Column]]
            whole = {stage: (0, len(work.samples)) for stage, work in works.items()}
            return np.array([0, len(last.shapes)]), whole
        if not earlier:
            # No buffer limits these jobs, and there are enough to even out their different costs.
            count = len(works[last].samples)
            jobs = min(jobs, count, _JOBS_PER_THREAD * self._run.threads)
            edges = np.arange(0, count * jobs + 1, count) // jobs
            return edges, {last: (edges[:-1], edges[1:])}
        edges = _edges(sum((stage.costs for stage in earlier), last.costs), LEAST_JOB)
        rows = {stage: work.samples.searchsorted(edges) for stage, work in works.items()}
        return edges, {stage: (own[:-1], own[1:]) for stage, own in rows.items()}

    def _lay_out(self, edges: Array) -> None:
        """Lay out a thread's buffer: the kernels' scratch space, then the feeding stages' outputs.

        A stage takes over the place of one whose readers have all run, so a long chain needs only
        as much memory as its widest step.
        """
        self.room = max(work.working_bytes for work in self._works.values()) + 63 & -64
        if len(self._works) == len(self._outputs):
            return
        # A job runs its Python before its kernels.
        works = sorted(self._works.items(), key=lambda item: type(item[1]) is Launch)
        last_read = {id(x): i for i, (_, work) in enumerate(works) for x in work.origins}
        places: dict[tuple[int, int], int] = {}
        """The last stage that reads each place, by the place's size and start."""
        for i, (stage, _) in enumerate(works):
            if stage not in self._outputs:
                ends = stage.ends[edges]
                size = int((ends[1:] - ends[:-1]).max()) + 63 & -64
                free = [place for place, last in places.items() if last < i and place[0] >= size]
                size, start = min(free, default=(size, self.room))
                places[size, start] = last_read[id(stage)]
                self.room = max(self.room, start + size)
                self._bases[id(stage)] = start - ends[:-1], 1

    def _bind(self, jobs: int, rows: dict["Stage", tuple[Column, Column]]) -> None:
        """List the calls of each job, and decide on the turns in which threads take them."""
        kernels = []
        self._fillings: list[FillingJobs] = []
        for stage, work in self._works.items():
            if isinstance(work, Launch):
                bases = [self._bases.get(id(x), (0, 0)) for x in (stage, *work.origins)]
                kernels.append(StageCalls(work, *rows[stage], bases))
            else:
                ends, (base, _) = rows[stage][1], self._bases[id(stage)]
                self._fillings.append(FillingJobs(work, ends, self._outputs.get(stage), base))
        # This is the number of jobs after which a thread returns to Python.
        most = max(jobs * _MOST_IN_A_TURN // max(self.cost, 1), 1)
        self._kernels, self._cancelled = Jobs(jobs, kernels, most), False
        self.threads = self._run.threads if self._fillings else self._run.cores
        self.turns: Sequence[Any]
        """An argument for each call of `take_turn` that is needed."""
        if self._fillings:
            self.turns = shrinking_turns(jobs, self.threads)
        else:  # Every thread gets a turn if there are enough jobs.
            self.turns = [None] * min(jobs, -(-jobs // most) + self.threads - 1)

    @property
    def is_spent(self) -> bool:
        """Whether the turns that are left would find nothing to do."""
        return self._kernels.all_claimed

    def cancel(self) -> None:
        """Let no thread begin another job."""
        self._cancelled = True
        self._kernels.cancel()

    def take_turn(self, jobs: range | None, buffer: Array) -> None:
        """Run some `jobs`, or if that is None any unclaimed ones, with this thread's `buffer`."""
        address = address_of(buffer) if self.room else 0
        if jobs is None:
            self._kernels.claim(address)
            return
        stages = [each.calls(jobs, buffer) for each in self._fillings]
        if len(stages) < len(self._works):
            kernel, addresses = run_job[None], self._kernels.addresses[jobs.start : jobs.stop]
            stages.append([[(kernel, job, address, None)] for job in addresses])
        calls = [call for job in zip(*stages, strict=True) for own in job for call in own]
        for function, first, second, failed in calls:
            if self._cancelled:
                break
            try:
                function(first, second)
            except OgiveError as error:
                failed(first, error)


def run_passes(passes: Sequence[Pass]) -> None:
    """Run passes that do not depend on each other, with their jobs shared among the threads."""
    if not passes:
        return
    run, room = current(), max(each.room for each in passes)
    turns = [(each, turn) for each in passes for turn in each.turns]

    def work(mine: Iterator[tuple[int, tuple[Pass, Any]]]) -> None:
        buffer = _NO_BUFFER
        for _, (each, turn) in mine:
            if len(buffer) < room:
                if each.is_spent:  # A thread that comes too late for any job takes no memory.
                    continue
                buffer = (run.memory if room > _MOST_KEPT // 2 else _own.memory).take(room + 64)
                buffer = buffer[-address_of(buffer) % 64 :]
            each.take_turn(turn, buffer)

    small = sum(each.cost for each in passes) < 2 * LEAST_JOB
    threads = 1 if small else min(max(each.threads for each in passes), len(turns))
    try:
        share(turns, work, threads)
    except BaseException:
        for each in passes:  # After Ctrl-C, the other threads are still at work.
            each.cancel()
        raise
    run.passes += [each.titles for each in passes]
    run.check()


def _edges(costs: Array, target: int) -> Array:
    """Return the indices that split a list of costs into jobs of about `target` each."""
    jobs = (costs.cumsum() - costs) // target
    is_edge = np.empty(len(costs) + 1, bool)
    is_edge[0], is_edge[1:-1], is_edge[-1] = True, jobs[1:] != jobs[:-1], True
    return is_edge.nonzero()[0]
