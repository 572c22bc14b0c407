"""One pass as Dask tasks: a scan of each partition, a tree of merges, and a finish of each job."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any
from uuid import uuid4

from dask.callbacks import Callback
from dask.task_spec import Task, TaskRef

from ogive.executors.dask import tasks
from ogive.executors.dask.tasks import PackedPlans, PassResult, Scan
from ogive.executors.driver import Advance
from ogive.inputs.dask import clients
from ogive.inputs.dask.source import DaskSource, Partition
from ogive.inputs.depth import Depth
from ogive.inputs.source import Restart
from ogive.stats.request import Request

FAN_IN = 4


class Pass:
    """Builds and computes the task graph of one pass. It is used once."""

    def __init__(self, source: DaskSource, request: Request, advance: Advance) -> None:
        self._source, self._client, self._advance = source, source.client, advance
        self._memory, self._threads = request.memory, request.threads
        self._graph = dict(source.graph())
        self._token, self._numbers = uuid4().hex, count()
        self._merge = partial(tasks.merge, request.memory)
        self._weights: dict[Any, int] = {}
        """The bytes read by the tasks that show progress."""

    def each(
        self,
        work: Callable[..., Any],
        partitions: Sequence[Partition],
        done: Callable[[int, Any], None],
    ) -> None:
        """Give `done` each partition's number, and a task's `work(partition.open, *chunks)`."""
        self._compute([self._reading(partial(work, x.open), x).key for x in partitions], done)

    def run(
        self,
        scan: Scan,
        jobs: Sequence[tuple[PackedPlans, Sequence[Partition]]],
        collected: int,
        done: Callable[[int, PassResult], None],
    ) -> None:
        """Give `done` each job's number and result. All the tallies gather `collected` bytes."""
        failed: dict[str, str] = {}
        void = False

        def finished(number: int, result: PassResult | Depth) -> None:
            nonlocal void
            if isinstance(result, Depth):
                self._source.widen(result)
                raise Restart
            failed.update(result.failed)
            void |= result.void
            done(number, result)

        leaves = []
        for plans, partitions in jobs:
            scanning = partial(tasks.scan, scan, self._memory, plans.data)
            leaves.append(
                [self._reading(partial(scanning, i, x.open), x) for i, x in enumerate(partitions)]
            )
        finishes = [partial(tasks.finish, plans.data) for plans, _ in jobs]
        # Merging as tasks end needs room on a worker for some tallies of every job at once.
        held = sum(
            FAN_IN * plans.exact + len(partitions) * plans.ordered for plans, partitions in jobs
        )
        if self._client is not None and held + collected <= self._memory:
            self._merge_on_workers(leaves, finishes, finished)
        else:
            roots = [
                self._tree(self._add, parts, finish).key
                for parts, finish in zip(leaves, finishes, strict=True)
            ]
            if (
                self._client is not None
            ):  # A client hears only of the tasks whose results it asks for.
                weights = (sum(partition.nbytes for partition in some) for _, some in jobs)
                self._weights = dict(zip(roots, weights, strict=True))
            self._compute(roots, finished)
        self._source.record_skipped(failed)
        if void:
            raise Restart

    def _key(self, name: str) -> tuple[str, int]:
        return f"ogive-{name}-{self._token}", next(self._numbers)

    def _add(self, name: str, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        key = self._key(name)
        self._graph[key] = Task(key, function, *inputs)
        return TaskRef(key)

    def _reading(self, function: Callable[..., Any], partition: Partition) -> Any:
        task = self._add("scan", function, [TaskRef(key) for key in partition.keys])
        self._weights[task.key] = partition.nbytes
        return task

    def _tree(self, add: Callable[..., Any], parts: list[Any], finish: Callable[..., Any]) -> Any:
        while len(parts) > FAN_IN:
            parts = [
                add("merge", self._merge, some) if len(some) > 1 else some[0]
                for some in (parts[i : i + FAN_IN] for i in range(0, len(parts), FAN_IN))
            ]
        return add("finish", finish, parts)

    def _compute(self, keys: list[Any], done: Callable[[int, Any], None]) -> None:
        if self._client is None:
            options = {} if self._threads is None else {"num_workers": self._threads}
            with Callback(posttask=lambda key, *_: self._ended(key)):
                values = self._source.get(self._graph, keys, **options)
            for number, value in enumerate(values):
                done(number, value)
            return
        numbers = {key: number for number, key in enumerate(keys)}
        with clients.cancelling(self._client) as futures:
            for batch in self._started(keys, futures):
                for future, value in zip(batch, self._client.gather(batch), strict=True):
                    done(numbers[future.key], value)
                    futures.pop(future.key).release()

    def _ended(self, key: Any) -> None:
        if key in self._weights:
            self._advance(self._weights[key])

    def _started(self, keys: list[Any], futures: dict[Any, Any]) -> Iterator[list[Any]]:
        """Start tasks, put them in `futures`, and yield them as they end. Raise a task's error."""
        from distributed import as_completed

        futures.update(zip(keys, self._client.get(self._graph, keys, sync=False), strict=True))
        for batch in as_completed(futures.values(), loop=self._client.loop).batches():
            for future in batch:
                if future.status in ("error", "cancelled"):
                    future.result()
                self._ended(future.key)
            yield batch

    def _merge_on_workers(
        self,
        leaves: list[list[Any]],
        finishes: Sequence[Callable[..., Any]],
        done: Callable[[int, Any], None],
    ) -> None:
        """Have each worker merge the tallies that it made, so that it sends one for each job.

        A tree fixed beforehand would send about one for each partition.
        """
        client = self._client
        job_of = {leaf.key: number for number, some in enumerate(leaves) for leaf in some}
        waiting: list[dict[str | None, list[Any]]] = [defaultdict(list) for _ in leaves]
        with clients.cancelling(client) as futures:

            def submit(name: str, function: Any, parts: list[Any], home: str | None = None) -> Any:
                key = self._key(name)
                # Should that worker die, Dask makes the parts again elsewhere.
                place = {"workers": [home], "allow_other_workers": True} if home else {}
                futures[key] = client.submit(function, *parts, key=key, priority=1, **place)
                for part in parts:
                    futures.pop(part.key).release()
                return futures[key]

            for batch in self._started(list(job_of), futures):
                homes = client.who_has(batch)
                for future in batch:
                    if future.type is Depth:
                        done(job_of[future.key], future.result())
                    home = next(iter(homes.get(future.key, ())), None)
                    (held := waiting[job_of[future.key]][home]).append(future)
                    if len(held) == FAN_IN:
                        held[:] = [submit("merge", self._merge, held, home)]
            roots = []
            for own, finish in zip(waiting, finishes, strict=True):
                parts = [
                    submit("merge", self._merge, held, home) if len(held) > 1 else held[0]
                    for home, held in own.items()
                ]
                roots.append(self._tree(submit, parts, finish))
            for number, result in enumerate(client.gather(roots)):
                done(number, result)
