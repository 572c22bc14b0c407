"""What operators know of the batch that they are working on."""

import os
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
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
"""The ids of an external source's shards start so far apart."""
_BRIEF = 100e-6
_eager_memory = Recycler(512 << 20)


class NotYetKnown(Exception):
    """While a graph is built, an operator needs what only the data can tell."""


class Skipped(Exception):
    """Some samples are broken, so the batch starts again without them."""


class Unfit(BadFileError):
    """A sample cannot be used as it now is. With other draws, its file may give one that can."""


@dataclass
class Run:
    ids: Array
    """A number for each sample, which its draws follow. There is none while a graph is built."""
    seed: int | None = None
    epoch: int = 0
    threads: int = field(default_factory=pool.default_threads)
    memory: Recycler = _eager_memory
    broken: dict[int, BadFileError] | None = None
    """By position in the batch, if such samples are to be skipped."""
    passes: list[list[str]] = field(default_factory=list)
    """The stages that have run, grouped by the pass over memory that they share."""
    operator: str = ""
    stream: int = 0
    """Numbers the current operator among those of its graph that can draw."""
    names: Sequence[str] | None = None
    """The file of each sample of the current operator's input."""
    positions: Sequence[int] | None = None
    """Where each sample was in the batch before any were skipped."""
    gpu: Any = None
    """The device of a pipeline that has one."""
    place: Any = None
    """The device on which the current operator runs, or None for the host."""
    uploads: dict[int, Any] = field(default_factory=dict)
    """By the ids of their sources, so that what two operators read is sent once."""

    @property
    def size(self) -> int:
        return len(self.ids)

    def keys(self, seed: int | None) -> Array:
        """Return each sample's key. Operators with equal seeds of their own draw alike."""
        if seed is not None:
            return keys_of((0, seed, self.epoch), self.ids)
        seed = int.from_bytes(os.urandom(8)) if self.seed is None else self.seed
        return keys_of((1 + self.stream, seed, self.epoch), self.ids)

    def sample(self, index: int) -> str:
        number = self.positions[index] if self.positions else index
        return f"sample {number}" + (f" ({self.names[index]})" if self.names else "")

    def each(self, work: Callable[[int], T], brief: bool = False) -> list[T]:
        """Return `work(index)` for each sample, from all threads.

        Work that may be `brief` stays on this thread while it is, since threads would spend
        longer in handing each other the GIL.
        """

        def attempt(index: int) -> Any:
            try:
                return work(index)
            except BadFileError as error:
                return self.give_up(index, error)

        results: list[T] = []
        start = time.perf_counter()
        while brief and len(results) < self.size:
            results.append(attempt(len(results)))
            brief = time.perf_counter() - start < _BRIEF * (len(results) + 8)
        results += pool.each(attempt, range(len(results), self.size), self.threads)
        self.check()
        return results

    def give_up(self, index: int, error: BadFileError) -> None:
        """Raise a sample's error, or note it so that `check` can act on it."""
        if self.broken is None:
            raise error
        self.broken[index] = error

    def check(self) -> None:
        if self.broken:
            raise Skipped


_current: ContextVar[Run] = ContextVar("run")
current = _current.get


class running:
    """Makes a run current, and puts the operator's name on errors that have none."""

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
    """Raise for the first row of `wrong` that holds True: a sample, or an argument of all."""
    if np.count_nonzero(wrong):
        run, index = current(), int(wrong.reshape(len(wrong), -1).any(axis=1).argmax())
        raise kind((f"{run.sample(index)}: " if len(wrong) == run.size else "") + reason(index))


def check_growth(shapes: Array, given: Array | None = None) -> None:
    """Refuse shapes past the limit, unless the input was that large already."""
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
