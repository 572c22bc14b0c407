"""The part of a pass that is Python code, such as a decoder.

A decoder evicts the interpreter from the cache, so Python runs many times slower between two
samples than it does in a loop. A thread therefore takes several jobs at a time, and prepares all
their calls before it makes the first.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import OgiveError
from ogive.kernels.stages.jobs import Column

_MOST_JOBS = 256
"""The most jobs that a thread takes at a time."""
PreparedCall: TypeAlias = tuple[Callable[[int, Any], None], int, Any, Any]
"""A function, its two arguments, and what is given the first argument and the error if it fails."""


class Filling(NamedTuple):
    """A planned stage that runs Python code, and reads no other stage. It resembles a `Launch`."""

    fill: Callable[[int, Array], None]
    """Writes the sample with an index into an array."""
    failed: Callable[[int, OgiveError], None]
    """Raises or records the error of the sample with an index."""
    dtype: np.dtype[Any]
    shapes: Array
    offsets: Array
    samples: Array
    origins: Sequence[Any] = ()
    working_bytes: int = 0


class FillingJobs:
    """A `Filling`, divided into jobs."""

    def __init__(self, work: Filling, ends: Column, output: Array | None, bases: Column) -> None:
        """Each job has the samples up to its entry in `ends`.

        Without an `output`, a job writes to the thread's buffer, at offsets from its base there.
        """
        self._work, self._output, edges = work, output, np.append(0, ends)
        self._edges, self._offsets = edges.tolist(), work.offsets
        if output is None:
            self._offsets = work.offsets + np.repeat(bases, edges[1:] - edges[:-1])

    def calls(self, jobs: range, buffer: Array) -> list[list[PreparedCall]]:
        """Return the calls of each of some jobs, for the thread that owns `buffer`."""
        fill, failed, dtype, shapes = self._work[:4]
        memory: Any = buffer if self._output is None else self._output
        first, end = self._edges[jobs.start], self._edges[jobs.stop]
        places = list(
            zip(self._offsets[first:end].tolist(), *shapes[first:end].T.tolist(), strict=True)
        )
        # Samples of one shape come to the same places in the buffer, and share their arrays.
        arrays = {place: np.ndarray(place[1:], dtype, memory, place[0]) for place in set(places)}
        calls = [(fill, i, arrays[place], failed) for i, place in enumerate(places, first)]
        return [calls[self._edges[job] - first : self._edges[job + 1] - first] for job in jobs]


def shrinking_turns(jobs: int, threads: int) -> list[range]:
    """Divide jobs into turns that get shorter, so that the threads finish at about one time."""
    turns, start = [], 0
    while start < jobs:
        # Of several threads, each takes about a third of its share of what is left.
        size = min(max((jobs - start) // (3 * threads - 2), 1), _MOST_JOBS)
        turns.append(range(start, start := start + size))
    return turns
