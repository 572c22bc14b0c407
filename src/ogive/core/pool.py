"""The shared thread pool. It is safe for concurrent and nested callers, and after a fork."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def default_threads() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def share(
    items: Iterable[T], work: Callable[[Iterator[tuple[int, T]]], R], threads: int
) -> list[R]:
    """Run `work` on up to `threads` threads, including the caller's, and return each one's result.

    Each call of `work` gets an iterator of `(index, item)` pairs, and all iterators draw from one
    queue. After an error no more items are handed out. If several items fail, the error of the one
    with the lowest index is raised, so the error does not depend on timing.
    """
    if threads <= 1:
        return [work(enumerate(items))]
    job = _Job(items, work)
    _pool.invite(job.help, threads - 1)
    return job.lead()


def each(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Return `work(item)` for each item, in order, from up to `threads` threads."""
    shares = share(items, lambda some: {i: work(x) for i, x in some}, min(threads, len(items)))
    results = {i: result for own in shares for i, result in own.items()}
    return [results[i] for i in range(len(items))]


def dismiss() -> None:
    """End the pool's threads once they are idle. New ones are started when they are next needed."""
    _pool.dismiss()


class _Job(Generic[T, R]):
    """One call of `share`. The calling thread runs `lead`, and the pool's threads run `help`."""

    def __init__(self, items: Iterable[T], work: Callable[[Iterator[tuple[int, T]]], R]) -> None:
        self._items = enumerate(items)
        self._work: Callable[[Iterator[tuple[int, T]]], R] | None = work
        self._lock = threading.Lock()
        self._open = True
        self._helpers: list[threading.Lock] = []
        self._results: list[R] = []
        self._errors: list[tuple[int, BaseException]] = []

    def lead(self) -> list[R]:
        try:
            self._take_part(Exception)
        finally:
            # An interrupt propagates at once, and the helpers stop after their current item.
            self._open = False
        # No helper joins after this, so the caller never waits for a thread that is busy elsewhere.
        with self._lock:
            helpers = self._helpers
            self._work, self._items = None, enumerate(())
        for busy in helpers:
            busy.acquire()
        results, errors = self._results, self._errors
        self._results, self._errors = [], []
        if errors:
            raise min(errors, key=lambda error: error[0])[1]
        return results

    def help(self) -> None:
        busy = threading.Lock()
        with busy:
            with self._lock:
                if not self._open:
                    return
                self._helpers.append(busy)
            self._take_part(BaseException)

    def _take_part(self, catch: type[BaseException]) -> None:
        index = -1

        def draw() -> Iterator[tuple[int, T]]:
            nonlocal index
            while True:
                with self._lock:
                    item = next(self._items, None) if self._open else None
                if item is None:
                    return
                index = item[0]
                yield item

        try:
            if (work := self._work) is not None:
                self._results.append(work(draw()))
        except catch as error:
            self._open = False
            self._errors.append((index, error))


class _Pool:
    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._size = 0

    def invite(self, task: Callable[[], None], copies: int) -> None:
        with self._lock:
            while self._size < copies:
                threading.Thread(target=self._serve, name="ogive", daemon=True).start()
                self._size += 1
        for _ in range(copies):
            self._tasks.put(task)

    def dismiss(self) -> None:
        # A finaliser may call this on any thread at any moment, so it must not block.
        if self._lock.acquire(blocking=False):
            for _ in range(self._size):
                self._tasks.put(None)
            self._size = 0
            self._lock.release()

    def _serve(self) -> None:
        for task in iter(self._tasks.get, None):
            task()
            del task


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.renew)
