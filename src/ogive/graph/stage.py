"""Stages, the deferred computations that cannot be fused into one expression.

On the CPU, a stage runs in one `Pass` together with the stages that feed it. On a GPU, each stage
writes its whole output and the host only queues the kernels.
"""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ogive.core import devices
from ogive.core.batch import Batch
from ogive.core.dtypes import Array, DType
from ogive.core.errors import ArgumentError
from ogive.core.placement import name_of
from ogive.core.ragged import dense_offsets
from ogive.core.samples import Sample
from ogive.graph.passes import LEAST_JOB, Pass, run_passes
from ogive.graph.run import current
from ogive.kernels.backend import StageKernels, backend_for
from ogive.kernels.stages.terms import Read, Term

_MOST_WORKING = 1 << 30
"""The most scratch memory, in bytes, that a kernel may use on each thread."""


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

    @staticmethod
    def feeding(work: Any) -> list["Stage"]:
        """Return the stages that a planned stage reads."""
        return [origin for origin in work.origins if isinstance(origin, Stage)]

    def _computed(self) -> Array:
        memory = allocated(int(self.ends[-1]))
        if len(memory):
            run_passes([Pass({self: memory})])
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
        elif size < LEAST_JOB and isinstance(source, Batch) and source._whole is not None:
            staged.numpy().reshape(source._whole.shape)[...] = source._whole
        elif size:
            run_passes([Pass({self._dense: staged.numpy()})])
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
        run_passes([Pass(memories, final=True)])
    for stage, memory in memories.items():
        stage._memory = memory
