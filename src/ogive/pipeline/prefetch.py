"""Computing the next batches of an epoch on background threads while the caller uses this one."""

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from ogive.core import pool
from ogive.core.errors import ArgumentError
from ogive.core.placement import on_this_stream
from ogive.fn._reader import Reader
from ogive.graph.feed import Feed, Fetched, PipelineStep
from ogive.pipeline.producer import Producer, StepOutput, after

_EXIT_TIMEOUT = 1.0
"""How many seconds to wait at exit for a source, which may be blocked forever."""


class Prefetched(NamedTuple):
    """The result of one step, and the step that follows it."""

    following: PipelineStep
    result: StepOutput | Feed | BaseException
    """The batches, the source that ended the epoch, or the error that was raised."""


class _Task:
    """The future of one batch.

    Unlike a `Future`, it survives an interrupt at any point of a wait.
    """

    def __init__(self, inline: bool = False) -> None:
        self.inline, self.dropped = inline, False
        self.compute: Callable[[], Prefetched] | None = None
        """Computes the batch.

        It is set from when the sources are fetched until the batch is done.
        """
        self.returns: Sequence[Callable[[], None]] = ()
        """The callbacks that return the data to the sources if the batch is dropped."""
        self._result: Prefetched | BaseException | None = None
        self._busy = threading.Lock()
        self._busy.acquire()

    def finish(self, result: Prefetched | BaseException) -> None:
        self._result, self.compute = result, None
        self._busy.release()

    def wait(self) -> Prefetched | BaseException:
        while self._result is None:
            self._busy.acquire()
        return self._result


def _serve(jobs: "SimpleQueue[Callable[[], None] | None]") -> None:
    for job in iter(jobs.get, None):
        job()
        del job
    jobs.put(None)  # Pass the stop signal on to the next thread.


class Prefetcher:
    """A queue of batches that are computed ahead.

    It holds no reference to its pipeline, so that dropping the pipeline can end its threads.
    """

    def __init__(self, producer: Producer, depth: int, step: PipelineStep) -> None:
        self._producer, self._depth = producer, depth
        # Plan one batch while another's kernels run, unless the user's code could notice.
        self._overlaps = step.threads > 1 and all(feed.replayable for feed in producer.feeds)
        self._overlaps &= not producer.graph.uses("python_function")
        self._overlaps &= not any(
            isinstance(x, Reader) and x.records.in_turn for x in producer.feeds
        )
        self._on_caller = self._overlaps or any(feed.on_caller for feed in producer.feeds)
        for feed in producer.feeds:
            feed.on_caller = self._on_caller
        self._queue: deque[_Task] = deque()
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._workers: list[threading.Thread] = []
        self._process = os.getpid()
        self._closed = self._fetching = self._moving = False
        self._next = step
        self._stop: Feed | BaseException | None = None
        """The source that ended the epoch, or the error, after which nothing more is fetched."""
        _living.add(self)

    def _fetch(self, task: _Task) -> None:
        """Take the next step's data from the sources."""
        step = self._next
        if self._stop is not None:
            task.compute = partial(Prefetched, step, self._stop)
            return
        self._fetching = True
        try:
            fetched = self._producer.fetch(step)
        except Exception as error:
            # Readers can repeat the step. Other sources have consumed the batch, so move past it.
            again = all(feed.replayable for feed in self._producer.feeds)
            self._stop = error
            task.compute = partial(Prefetched, step if again else after(step, step.size), error)
            return
        finally:
            self._fetching = False
        if isinstance(fetched, Feed):
            self._stop, task.compute = fetched, partial(Prefetched, step, fetched)
        else:
            task.returns = [part.give_back for part in fetched[1] if part.give_back]
            following = after(step, fetched[0])
            task.compute = partial(self._compute, step, following, *fetched)
            self._next = following

    def _compute(
        self, step: PipelineStep, following: PipelineStep, size: int, parts: list[Fetched]
    ) -> Prefetched:
        try:
            return Prefetched(following, self._producer.compute(step, size, parts))
        except Exception as error:
            return Prefetched(following, error)

    def _fill(self, depth: int) -> None:
        feeds = self._producer.feeds
        while (
            len(self._queue) < depth
            and self._stop is None
            and not self._closed
            and all(feed.ready() for feed in feeds)
        ):
            while len(self._workers) <= self._overlaps:
                # The thread is a daemon, or the interpreter would wait for it forever at exit.
                worker = threading.Thread(None, _serve, "ogive-prefetch", [self._jobs], daemon=True)
                worker.start()
                self._workers.append(worker)
            self._add(_Task())

    def _add(self, task: _Task) -> None:
        job = partial(on_this_stream(self._next.gpu, self._make), task)
        if self._on_caller or task.inline:
            self._fetch(task)
        try:
            self._queue.append(task)
        finally:  # An interrupt must not leave a task queued without its job.
            if not task.inline:
                self._jobs.put(job)

    def _make(self, task: _Task) -> None:
        try:
            if not (task.compute or task.dropped or self._closed):
                self._fetch(task)
            if task.compute and not (task.dropped or self._closed):
                task.finish(task.compute())
            else:  # A dropped batch is never requested, so only a closed pipeline shows this error.
                task.finish(ArgumentError("the pipeline has stopped, since Python is exiting"))
        except BaseException as error:
            task.finish(error)
        if self._closed:
            pool.dismiss()

    def peek(self, step: PipelineStep) -> Prefetched:
        """Return the result for `step`, the caller's position, and leave it in the queue."""
        # A move was interrupted or is due, or the process has forked.
        if self._moving or self._process != os.getpid():
            self.move(step)
        self._fill(self._depth)
        if not self._queue:
            if self._stop is None and any(feed.starved() for feed in self._producer.feeds):
                raise ArgumentError("an external_source has no data; call feed_input before run")
            self._add(_Task(inline=True))
        task = self._queue[0]
        if task.inline and task.compute:  # After an interrupt, this is tried again.
            task.finish(task.compute())
        if isinstance(made := task.wait(), BaseException):
            raise made
        return made

    def pop(self, made: Prefetched) -> None:
        """Remove the result that `peek` returned from the queue, and prefetch another."""
        self._fill(self._depth + 1)  # First, so that an interrupt here leaves the batch in place.
        self._moving = made.result is self._stop and isinstance(made.result, BaseException)
        self._queue.popleft()

    def has_ended(self, step: PipelineStep) -> bool:
        """Whether it has found that no batch is left at `step`."""
        return isinstance(self._stop, Feed) and self._next == step

    def move(self, step: PipelineStep) -> None:
        """Drop the prefetched batches, wait until no source is in use, and continue from `step`."""
        self._moving = True
        if self._process == os.getpid():
            for task in self._queue:
                task.dropped = True
            for task in self._queue:
                if not task.inline:
                    task.wait()
        else:  # The threads did not survive a fork.
            self._jobs, self._workers, self._fetching = SimpleQueue(), [], False
        while self._queue:
            for give_back in self._queue.pop().returns:
                give_back()
        self._next, self._stop, self._process, self._moving = step, None, os.getpid(), False

    def close(self) -> None:
        """Tell the threads to end. A finaliser calls this, so it must not take a lock."""
        self._closed = True
        self._queue.clear()
        self._jobs.put(None)
        pool.dismiss()

    def finish(self) -> None:
        """Close, and wait for the batch in progress, whose kernels must not outlive the
        interpreter.
        """
        self.close()
        for worker in self._workers:
            worker.join(_EXIT_TIMEOUT)
            while worker.is_alive() and not self._fetching:
                worker.join(_EXIT_TIMEOUT)


_living: "weakref.WeakSet[Prefetcher]" = weakref.WeakSet()


@atexit.register
def _finish_all() -> None:
    for prefetcher in list(_living):
        prefetcher.finish()
