"""Making the next batches of an epoch on a thread while the caller uses this one."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, NamedTuple

from ogive.core import pool
from ogive.core.errors import ArgumentError
from ogive.graph.feed import Feed, Fetched, Step
from ogive.pipeline.producer import Outcome, Producer, after


class Made(NamedTuple):
    following: Step
    result: Outcome | Feed | BaseException
    """A feed is the one that ended the epoch."""


class Prefetcher:
    """It has no reference to its pipeline, so that dropping the pipeline can end its thread."""

    def __init__(self, producer: Producer, depth: int, step: Step) -> None:
        self._producer, self._depth = producer, depth
        # One batch is planned while another's kernels run, unless users' code could tell.
        self._overlaps = step.threads > 1 and all(feed.replayable for feed in producer.feeds)
        self._overlaps &= not producer.graph.uses("python_function")
        self._on_caller = self._overlaps or any(feed.on_caller for feed in producer.feeds)
        self._queue: deque[Future[Made]] = deque()
        self._executor: ThreadPoolExecutor | None = None
        self._process, self._closed = os.getpid(), False
        self._next = step
        self._stop: Feed | BaseException | None = None
        """Why nothing more may be fetched."""

    def _fetch(self) -> Callable[[], Made]:
        """Take the next step's data from the sources, and return what computes its batch."""
        step = self._next
        if self._stop is None:
            fetched: tuple[int, list[Fetched]] | Feed | Exception
            try:
                fetched = self._producer.fetch(step)
            except Exception as error:
                fetched = error
            if isinstance(fetched, tuple):
                self._next = after(step, fetched[0])
                return partial(self._compute, step, *fetched)
            self._stop = fetched
        return partial(Made, step, self._stop)

    def _compute(self, step: Step, size: int, parts: list[Fetched]) -> Made:
        try:
            return Made(after(step, size), self._producer.compute(step, size, parts))
        except Exception as error:
            return Made(after(step, size), error)

    def _ready(self) -> bool:
        return all(feed.ready() for feed in self._producer.feeds)

    def fill(self) -> None:
        while len(self._queue) < self._depth and self._stop is None and self._ready():
            self._executor = self._executor or ThreadPoolExecutor(
                1 + self._overlaps, "ogive-prefetch"
            )
            fetched = self._fetch() if self._on_caller else None
            self._queue.append(self._executor.submit(self._make, fetched))

    def _make(self, fetched: Callable[[], Made] | None) -> Any:
        made = None if self._closed else (fetched or self._fetch())()
        if self._closed:
            pool.dismiss()
        return made

    def peek(self, step: Step) -> Made:
        """Return the batch at `step`, which is where the caller is."""
        if self._process != os.getpid():  # The thread did not survive a fork.
            self._process, self._executor = os.getpid(), None
            self._queue.clear()
            self._next, self._stop = step, None
        self.fill()
        if not self._queue:
            if self._stop is None and any(feed.starved() for feed in self._producer.feeds):
                raise ArgumentError("an external_source has no data; call feed_input before run")
            future: Future[Made] = Future()
            try:
                future.set_result(self._fetch()())
            except BaseException:  # An interrupt must not lose the batch.
                self._next = step
                raise
            self._queue.append(future)
        return self._queue[0].result()

    def pop(self) -> None:
        made = self._queue.popleft().result()
        if made.result is self._stop and isinstance(made.result, BaseException):
            self.move(made.following)  # The source that failed is asked again next time.
        elif not isinstance(made.result, Feed):
            self.fill()

    def settle(self) -> None:
        """Drop what was made ahead, and wait until no source is in use."""
        if self._process == os.getpid():
            wait([future for future in reversed(self._queue) if not future.cancel()])
        self._queue.clear()

    def move(self, step: Step) -> None:
        self.settle()
        self._next, self._stop = step, None

    def close(self) -> None:
        """Let the threads end. This is a finaliser, so it must take no lock."""
        self._closed, self._executor = True, None
        self._queue.clear()
        pool.dismiss()
