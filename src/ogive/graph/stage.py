"""Stages, and how they run on the thread pool.

On the CPU, a stage runs in one pass together with the stages that feed it. A feeding stage writes a
few samples at a time into a per-thread buffer, and the next stage reads them while they are still
in cache. Only the last stage writes a whole batch. On a GPU, each stage writes its whole output and
the host only queues the kernels.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from ogive.core import devices
from ogive.core.batch import Batch, Sample
from ogive.core.dtypes import Array, DType
from ogive.core.errors import ArgumentError
from ogive.core.placement import name_of
from ogive.core.pool import share
from ogive.core.ragged import dense_offsets
from ogive.graph.run import current
from ogive.kernels.backend import StageKernels, backend_for
from ogive.kernels.stages.terms import Read, Term

_LEAST_JOB = 256 << 10
"""The bytes that one job touches.

Less would not repay a call, and much more would leave the cache.
"""
_JOBS_PER_THREAD = 8
_MOST_WORKING = 1 << 30
"""The most scratch memory, in bytes, that a kernel may use on each thread."""


class Work(Protocol):
    """A planned stage: a kernel's `Launch`, or Python code with the same interface."""

    @property
    def samples(self) -> Array: ...
    @property
    def origins(self) -> Sequence[Any]: ...
    @property
    def working_bytes(self) -> int: ...
    def bound(self) -> Callable[..., None]: ...


class Stage:
    """A deferred computation whose output is contiguous samples, stored back to back."""

    def __init__(
        self,
        kind: str,
        dtype: DType,
        shapes: Array,
        plan: Callable[[StageKernels, Array, bool], Any],
        operators: Sequence[str] = (),
        extra: Array | int = 0,
        gpu: Any = None,
    ) -> None:
        """Describe a stage without running it.

        `plan` is called with the device's planner, each sample's output offset, and whether the
        output is a whole batch rather than a per-thread buffer. `extra` is a sample's cost beyond
        writing its output, in bytes, and is used to balance the threads.
        """
        self.dtype, self.shapes, self.plan, self.gpu = dtype, shapes, plan, gpu
        self.operators = operators or [current().operator or "copy"]
        self.title = f"{kind}: {', '.join(self.operators)}"
        self.ends = dense_offsets(shapes, dtype.itemsize)
        self.offsets, self._extra = self.ends[:-1], extra
        self._memory: Sample = None
        self.shared = False
        """Whether several operators read it.

        It is then fused only into a pass that has them all.
        """

    @property
    def costs(self) -> Array:
        return np.asarray(self.ends[1:] - self.offsets + self._extra)

    @property
    def cost(self) -> int:
        """The sum of `costs`."""
        if isinstance(self._extra, int):
            return int(self.ends[-1]) + self._extra * len(self.shapes)
        return int(self.costs.sum())

    def absorbed(self, term: Term, whole: Read, operators: Sequence[str]) -> "Stage | None":
        """Return a stage that also computes `term` from this stage's output `whole`, or None."""
        return None

    def batch(self, layout: str = "") -> Batch:
        return Batch._packed(self.memory(), self.dtype, self.shapes, layout)

    def memory(self) -> Sample:
        """Return the output's bytes, or on a GPU its values, running the stage if need be."""
        if self._memory is None:
            self.store(self._computed() if self.gpu is None else self._queued())
        return self._memory

    def store(self, memory: Sample) -> None:
        self._memory = memory
        del self.plan  # Release the inputs, which the plan refers to.

    def planned(self, last: bool, offsets: Array | None = None) -> Any:
        offsets = self.offsets if offsets is None else offsets
        work = self.plan(backend_for(self.gpu).stages, offsets, last)
        if work.working_bytes > _MOST_WORKING:
            error = ArgumentError(
                f"it needs {work.working_bytes / 2**30:,.1f} GiB of working memory, past the limit "
                f"of {_MOST_WORKING >> 30} GiB; shorten the axis first, or shrink it in two steps"
            )
            error._call = f"{self.operators[-1]}: "  # Another operator may be current by now.
            raise error
        return work

    def _computed(self) -> Array:
        memory = allocated(int(self.ends[-1]))
        if len(memory):
            run_passes([Pass({self: memory.ctypes.data})])
        return memory

    def _form(self) -> tuple[int, Any]:
        """Return the output's length and dtype, as torch takes them."""
        count = int(self.ends[-1]) // self.dtype.itemsize
        return count, getattr(sys.modules["torch"], self.dtype.name)

    def _queued(self) -> Any:
        count, dtype = self._form()
        work = self.planned(last=True) if count else None
        output = sys.modules["torch"].empty(count, dtype=dtype, device=self.gpu)
        if work is not None:
            work.queue(output)
            current().passes.append([self.title])
        return output


def _unplanned(*_: Any) -> Any:
    raise AssertionError("an upload has no kernel")


class Upload(Stage):
    """A copy from the host to a GPU. The host's stage writes directly into pinned memory."""

    def __init__(self, dense: Stage, source: Batch | Stage, own: bool, gpu: Any) -> None:
        """`dense` computes the values.

        `source` may hold them already, and `own` is as in `Lazy`.
        """
        super().__init__("upload", dense.dtype, dense.shapes, _unplanned, [name_of(gpu)], gpu=gpu)
        self._dense, self.source, self.own = dense, source, own

    def _queued(self) -> Any:
        staged, source, size = devices.pinned(*self._form()), self.source, int(self.ends[-1])
        if size and isinstance(source, Stage) and source._memory is not None:
            staged.numpy().view(np.uint8)[:] = source._memory
        elif size < _LEAST_JOB and isinstance(source, Batch) and source._whole is not None:
            staged.numpy().reshape(source._whole.shape)[...] = source._whole
        elif size:
            run_passes([Pass({self._dense: staged.data_ptr()})])
        current().passes.append([self.title])
        return staged.to(self.gpu, non_blocking=True)


def allocated(nbytes: int) -> Array:
    if nbytes > 1 << 30 and hasattr(os, "sysconf"):
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if nbytes > installed:
            raise ArgumentError(
                f"an output of {nbytes / 2**30:,.1f} GiB is past the limit, this machine's "
                f"memory of {installed / 2**30:,.1f} GiB; use smaller batches or samples"
            )
    return current().memory.take(nbytes)


def compute_together(outputs: Sequence[Stage]) -> None:
    """Compute a batch's remaining outputs in one pass, so that no shared stage is stored whole.

    Several crops of one photograph then need only one decoded image per thread.
    """
    waiting = [stage for stage in outputs if stage._memory is None and stage.ends[-1]]
    memories = {stage: allocated(int(stage.ends[-1])) for stage in dict.fromkeys(waiting)}
    if memories:
        addresses = {stage: memory.ctypes.data for stage, memory in memories.items()}
        run_passes([Pass(addresses, final=True)])
    for stage, memory in memories.items():
        stage._memory = memory


class Pass:
    """Stages that run together on the CPU, a few samples at a time."""

    def __init__(
        self,
        outputs: dict[Stage, int],
        samples: int = 0,
        offsets: Array | None = None,
        final: bool = False,
    ) -> None:
        """Plan `outputs`, which maps stages to output addresses. No pass follows a `final` one.

        A branch's pass is given the number of `samples` in all branches, which share the threads,
        and the `offsets` at which it writes its own.
        """
        self._run, self._outputs, self._final = current(), outputs, final
        self._samples, self._offsets = samples, offsets
        self._works: dict[Stage, Work] = {}
        self._stored: dict[int, int] = {}
        """The base address, by id, of each origin that is not computed in this pass."""
        for stage in outputs:
            if stage not in self._works:
                self._add(stage)
        self._split()

    def _add(self, stage: Stage) -> None:
        is_output = stage in self._outputs
        # A branch's size varies with the draws, and its kernel must not, so it is never `last`.
        last = is_output and not (stage.shared and self._final) and self._offsets is None
        work: Work = stage.planned(last, self._offsets if is_output else None)
        for origin in work.origins:
            if not isinstance(origin, Stage):
                self._stored[id(origin)] = 0
            elif origin not in self._works:
                # A fused sample stays on one thread, so a few large samples would leave threads
                # idle.
                few = (self._samples or len(origin.shapes)) < self._run.threads
                few = few and origin.cost > 4 * _LEAST_JOB
                needed_later = origin.shared and not self._final
                if origin._memory is not None or few or needed_later or not origin.ends[-1]:
                    self._stored[id(origin)] = origin.memory().ctypes.data
                else:
                    self._add(origin)
        self._works[stage] = work

    def _split(self) -> None:
        """Divide the work into jobs."""
        threads, (*earlier, last) = self._run.threads, self._works
        self.cost = sum(stage.cost for stage in self._works)
        if self.cost < 2 * _LEAST_JOB:
            edges = np.array([0, len(last.shapes)])
            rows = [[0, len(work.samples)] for work in self._works.values()]
        elif earlier:
            edges = _edges(sum((stage.costs for stage in earlier), last.costs), _LEAST_JOB)
            rows = [work.samples.searchsorted(edges).tolist() for work in self._works.values()]
        else:
            samples, costs = self._works[last].samples, last.costs
            costs = (costs // np.maximum(np.bincount(samples, minlength=len(costs)), 1))[samples]
            edges = _edges(costs, max(_LEAST_JOB, self.cost // (_JOBS_PER_THREAD * threads)))
            rows = [edges.tolist()]
        self.jobs = len(edges) - 1
        self._lay_out(edges)
        self._stored |= {id(stage): at for stage, at in self._outputs.items()}
        self._calls = [
            (id(stage), work.bound(), [id(origin) for origin in work.origins], own)
            for (stage, work), own in zip(self._works.items(), rows, strict=True)
        ]

    def _lay_out(self, edges: Array) -> None:
        """Lay out a thread's buffer: the kernels' scratch space, then the feeding stages' outputs.

        A stage takes over the place of one whose readers have all run, so a long chain needs only
        as much memory as its widest step.
        """
        self.room = max(work.working_bytes for work in self._works.values()) + 63 & -64
        self._shifts = []
        last_read = {id(x): i for i, work in enumerate(self._works.values()) for x in work.origins}
        places: dict[tuple[int, int], int] = {}
        """The last stage that reads each place, by the place's size and start."""
        for i, stage in enumerate(self._works):
            if stage not in self._outputs:
                ends = stage.ends[edges].tolist()
                size = max(end - start for start, end in pairwise(ends)) + 63 & -64
                free = [place for place, last in places.items() if last < i and place[0] >= size]
                size, start = min(free, default=(size, self.room))
                places[size, start] = last_read[id(stage)]
                self.room = max(self.room, start + size)
                self._shifts.append((id(stage), [start - end for end in ends]))

    def run_job(self, job: int, buffer: int) -> None:
        bases = self._stored.copy()
        for stage, shift in self._shifts:
            bases[stage] = buffer + shift[job]
        for stage, call, origins, rows in self._calls:
            call(rows[job], rows[job + 1], buffer, bases[stage], *map(bases.get, origins))

    @property
    def titles(self) -> list[str]:
        return [stage.title for stage in self._works]


def run_passes(passes: Sequence[Pass]) -> None:
    """Run passes that do not depend on each other, with their jobs shared among the threads."""
    if not passes:
        return
    run, room = current(), max(each.room for each in passes)
    jobs = [(each.run_job, job) for each in passes for job in range(each.jobs)]

    def work(mine: Iterator[tuple[int, int]]) -> None:
        memory = run.memory.take(room + 64) if room else None
        buffer = 0 if memory is None else memory.ctypes.data + 63 & -64
        for index, _ in mine:
            run_job, job = jobs[index]
            run_job(job, buffer)

    small = sum(each.cost for each in passes) < 2 * _LEAST_JOB
    share(range(len(jobs)), work, 1 if small else min(run.threads, len(jobs)))
    run.passes += [each.titles for each in passes]
    run.check()


def _edges(costs: Array, target: int) -> Array:
    """Return the indices that split a list of costs into jobs of about `target` each."""
    jobs = (costs.cumsum() - costs) // target
    is_edge = np.ones(len(costs) + 1, bool)
    is_edge[1:-1] = jobs[1:] != jobs[:-1]
    return is_edge.nonzero()[0]
