"""`Run`, the context that operators share while one batch is processed."""

import os
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ogive.core import pool
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, BadFileError, OgiveError
from ogive.core.hashing import keys_of
from ogive.core.recycling import Recycler

T = TypeVar("T")
MOST_VALUES = 1 << 31
"""No operator makes a sample grow past this."""
SAMPLES_IN_A_SHARD = 1 << 40
"""The distance between the sample ids of consecutive shards of an external source."""
_BRIEF = 100e-6
_eager_memory = Recycler(512 << 20)


class NotYetKnown(Exception):
    """Raised while a graph is built, when an operator needs what only the data can tell."""


class SamplesSkipped(Exception):
    """Raised when some samples are broken, so that the batch is computed again without them."""


class UnusableSample(BadFileError):
    """A sample is unusable this time, but other random draws may make its file usable."""


@dataclass
class Run:
    ids: Array
    """The id that seeds each sample's random draws. It is empty while a graph is built."""
    seed: int | None = None
    epoch: int = 0
    threads: int = field(default_factory=pool.default_threads)
    memory: Recycler = _eager_memory
    broken: dict[int, BadFileError] | None = None
    """The errors of broken samples by their index in the batch, or None if errors are raised."""
    passes: list[list[str]] = field(default_factory=list)
    """The stages that have run, grouped by the pass over memory that they share."""
    operator: str = ""
    stream: int = 0
    """The current operator's index among the graph's random operators, which selects its stream."""
    names: Sequence[str] | None = None
    """The file of each sample of the current operator's input."""
    positions: Sequence[int] | None = None
    """Where each sample was in the batch before any were skipped."""
    gpu: Any = None
    """The device of a pipeline that has one."""
    place: Any = None
    """The device on which the current operator runs, or None for the host."""
    uploads: dict[int, Any] = field(default_factory=dict)
    """The uploads by the id of their source, so that data that two operators read is sent once."""
    rows: Array | None = None
    """In a branch, the index of each of its samples in the whole batch."""

    @property
    def size(self) -> int:
        return len(self.ids)

    @cached_property
    def cores(self) -> int:
        """How many of the threads can compute at once. More help only with work that waits."""
        return 1 if self.threads == 1 else min(self.threads, pool.default_threads())

    def subset(self, rows: Array) -> "Run":
        """Return the run over the samples `rows`, such as those that take a branch."""
        run, positions = Run.__new__(Run), self.positions
        vars(run).update(vars(self), ids=self.ids[rows], names=None)
        run.positions = [positions[i] for i in rows.tolist()] if positions else rows.tolist()
        run.rows = rows if self.rows is None else self.rows[rows]
        return run

    def places(self, rows: Array) -> Array:
        """Return where some samples are in this run, given their indices in the whole batch."""
        return rows if self.rows is None else self.rows.searchsorted(rows)

    def keys(self, seed: int | None) -> Array:
        """Return each sample's random key.

        Operators that are given the same `seed` get the same keys.
        """
        if seed is not None:
            return keys_of((0, seed, self.epoch), self.ids)
        seed = int.from_bytes(os.urandom(8)) if self.seed is None else self.seed
        return keys_of((1 + self.stream, seed, self.epoch), self.ids)

    def sample(self, index: int) -> str:
        number = self.positions[index] if self.positions else index
        return f"sample {number}" + (f" ({self.names[index]})" if self.names else "")

    def each(self, work: Callable[[int], T], brief: bool = False) -> list[T]:
        """Return `work(index)` for each sample, computed on the thread pool.

        If `brief`, the work stays on this thread for as long as it proves to be quick, because
        threads would lose more time contending for the GIL.
        """

        def attempt(index: int) -> Any:
            try:
                return work(index)
            except BadFileError as error:
                return self.record_failure(index, error)

        results: list[T] = []
        start = time.perf_counter()
        while brief and len(results) < self.size:
            results.append(attempt(len(results)))
            brief = time.perf_counter() - start < _BRIEF * (len(results) + 8)
        results += pool.each(attempt, range(len(results), self.size), self.threads)
        self.check()
        return results

    def record_failure(self, index: int, error: BadFileError) -> None:
        """Raise a sample's error, or if broken samples are skipped, record it for `check`."""
        if self.broken is None:
            raise error
        self.broken[index if self.rows is None else int(self.rows[index])] = error

    def check(self) -> None:
        if self.broken:
            raise SamplesSkipped


_current: ContextVar[Run] = ContextVar("run")
current = _current.get


class running:
    """A context manager that makes a run current, and adds the operator's name to errors."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def __enter__(self) -> None:
        self._token = _current.set(self._run)

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        _current.reset(self._token)
        if isinstance(error, OgiveError):
            error._call = error._call or (self._run.operator and f"{self._run.operator}: ")


def refuse(
    wrong: Array, reason: Callable[[int], str], kind: type[OgiveError] = ArgumentError
) -> None:
    """Raise `reason(row)` for the first row of `wrong` that contains True.

    The message names the sample if `wrong` has one row per sample.
    """
    if np.count_nonzero(wrong):
        run, index = current(None), int(wrong.reshape(len(wrong), -1).any(axis=1).argmax())
        sample = f"{run.sample(index)}: " if run and len(wrong) == run.size else ""
        raise kind(sample + reason(index))


def check_growth(shapes: Array, given: Array | None = None) -> None:
    """Raise if an output shape exceeds `MOST_VALUES`, unless the input `given` was as large."""
    if float(shapes.max(initial=1)) <= MOST_VALUES ** (1 / max(shapes.shape[1], 1)) - 1:
        return
    sizes = np.maximum(shapes, 1).prod(axis=1, dtype=np.float64)
    limit = MOST_VALUES if given is None else np.maximum(given, 1).prod(axis=1).clip(MOST_VALUES)
    refuse(
        sizes > limit,
        lambda i: (
            f"an output of shape {tuple(map(int, shapes[i]))} is past the limit of "
            f"{MOST_VALUES:,} values in a sample; ask for a smaller one"
        ),
    )
