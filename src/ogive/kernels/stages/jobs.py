"""`Jobs`, the table from which threads run the kernels of a pass without Python between them."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import address_of
from ogive.kernels.emit.jobs import CALL_FIELDS, claiming_kernel
from ogive.kernels.stages.launch import Launch

Column: TypeAlias = int | Array
"""A number for each job, or one for all."""
Base: TypeAlias = tuple[Column, int]
"""A base address, and 1 if it is relative to the thread's buffer or else 0."""
_Queue = ctypes.c_int64 * 5


class StageCalls(NamedTuple):
    """The calls of one stage's kernel, one in each job."""

    launch: Launch
    first: Column
    """The first row of the launch's table that a job computes."""
    end: Column
    bases: Sequence[Base]
    """Those of the output, and then of each origin."""

    def fields(self) -> list[Column]:
        """Return the record that `emit.jobs` describes."""
        # The memory of a ctypes function holds the address of its machine code.
        kernel = ctypes.c_int64.from_buffer(self.launch.kernel)  # type: ignore[arg-type]
        table, length = self.launch.table, CALL_FIELDS + 2 * len(self.bases)
        fields = [kernel.value, length, address_of(table), table.strides[0], self.first, self.end]
        for base in self.bases:
            fields += base
        return fields


class Jobs:
    """`count` jobs, each of which calls the kernel of every stage in turn."""

    def __init__(self, count: int, stages: Sequence[StageCalls], most: int) -> None:
        """One call of `claim` runs at most `most` jobs."""
        fields: list[Column] = [len(stages)]
        for stage in stages:
            fields += stage.fields()
        table = np.empty((count, len(fields)), np.int64)
        table[:] = [x if type(x) is int else 0 for x in fields]
        for i, x in enumerate(fields):
            if type(x) is not int:
                table[:, i] = x
        self._kept = table, stages
        """What native code knows only by address, and which must outlive every thread's call."""
        first, pitch = address_of(table), 8 * len(fields)
        self.addresses = range(first, first + count * pitch, pitch)
        """The address of each job, as `cpu.jobs.run_job` takes it."""
        self._queue = _Queue(0, count, first, pitch, most)
        """The record that `claiming_kernel` describes. It starts with the next job's number."""

    def claim(self, buffer: int) -> None:
        """Run some jobs that no thread has claimed yet, given the address of this one's buffer."""
        claiming_kernel()(ctypes.addressof(self._queue), buffer)

    @property
    def all_claimed(self) -> bool:
        return bool(self._queue[0] >= self._queue[1])

    def cancel(self) -> None:
        """Let no thread claim another job."""
        self._queue[0] = self._queue[1]


def run_alone(launch: Launch, output: Array) -> None:
    """Run a whole launch on this thread. It must need no scratch memory, and read no stage."""
    bases = [(address_of(output), 0), *[(0, 0)] * len(launch.origins)]
    call = np.array(StageCalls(launch, 0, len(launch.table), bases).fields(), np.int64)
    launch.kernel(address_of(call), 0)
