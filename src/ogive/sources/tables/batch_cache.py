"""Sharing among threads what can only be read from its start, such as a compressed file.

Such data is a sequence of numbered batches. Threads ask for them in nearly rising order, so one
reader serves them all, and the latest batches are kept for the threads that are a little behind.
"""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

_MOST_BYTES = 16 << 20
_LEAST_BATCHES = 4
_MOST_READERS = 8


class Batch(NamedTuple):
    data: Any
    nbytes: int
    last: bool
    """Whether it ends its sequence, so that the reader can be closed."""


@dataclass(eq=False)
class _Reader:
    key: Hashable
    batches: Iterator[Batch]
    position: int = 0


class BatchCache:
    """The latest batches, and the readers that have stopped midway.

    All samples of a process hold the `shared_cache`, so its size does not grow with the number of
    files, and it is freed with the last of them. A pickle holds none of its contents.
    """

    def __init__(self, most_bytes: int | None = None) -> None:
        self.most_bytes = most_bytes
        """Its size, which is None for the shared one."""
        self.clear()
        _live.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return shared_cache, ()

    def clear(self) -> None:
        self._lock = threading.Lock()
        self._turns: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()
        self._batches: OrderedDict[tuple[Hashable, int], Batch] = OrderedDict()
        self._nbytes = 0
        self._idle: list[_Reader] = []
        self._own = threading.local()

    def get(self, key: Hashable, number: int, read: Callable[[], Iterator[Batch]]) -> Batch:
        """Return a batch of the sequence `key`, which `read` yields from its start."""
        # A thread keeps its latest batch, however far the others get ahead of it.
        if getattr(self._own, "place", None) != (key, number):
            self._own.batch, self._own.place = self.fetch(key, number, read), (key, number)
        batch: Batch = self._own.batch
        return batch

    def held(self, places: Iterable[tuple[Hashable, int]]) -> list[Batch | None]:
        """Return the batch for each key and number, or None if it would have to be read."""
        with self._lock:
            return list(map(self._batches.get, places))

    def fetch(self, key: Hashable, number: int, read: Callable[[], Iterator[Batch]]) -> Batch:
        """Return what `get` does, without keeping it for this thread."""
        with self._lock:
            if batch := self._batches.get((key, number)):
                return batch
            turn = self._turns.setdefault(key, threading.Lock())
        with turn:
            with self._lock:
                if batch := self._batches.get((key, number)):
                    return batch
                reader = self._nearest(key, number) or _Reader(key, read())
            while True:
                self._keep((key, reader.position), batch := next(reader.batches))
                reader.position += 1
                if reader.position > number:
                    break
            if not batch.last:
                with self._lock:
                    self._idle = [*self._idle[1 - _MOST_READERS :], reader]
            return batch

    def _nearest(self, key: Hashable, number: int) -> _Reader | None:
        """Take the idle reader that has the least to skip before it reaches a batch."""
        behind = [x for x in self._idle if x.key == key and x.position <= number]
        if reader := max(behind, key=lambda x: x.position, default=None):
            self._idle.remove(reader)
        return reader

    def _keep(self, place: tuple[Hashable, int], batch: Batch) -> None:
        with self._lock:
            if self._batches.setdefault(place, batch) is batch:
                self._nbytes += batch.nbytes
            most = self.most_bytes or _MOST_BYTES
            while self._nbytes > most and len(self._batches) > _LEAST_BATCHES:
                self._nbytes -= self._batches.popitem(last=False)[1].nbytes


_live: weakref.WeakSet[BatchCache] = weakref.WeakSet()


def shared_cache() -> BatchCache:
    """Return the cache that other samples hold, or else a new one."""
    return next((x for x in list(_live) if x.most_bytes is None), None) or BatchCache()


def _after_fork() -> None:
    """A child must not share its parent's open files, or wait for its locks."""
    for cache in _live:
        cache.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
