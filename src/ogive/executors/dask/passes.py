"""One pass as Dask tasks: a scan for each share, a tree of merges, and a finish for each group."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple
from uuid import uuid4

from dask.callbacks import Callback
from dask.task_spec import Task, TaskRef

from ogive.executors.dask import tasks
from ogive.executors.dask.tasks import Outcome, Plans, Scan
from ogive.inputs.dask import clients
from ogive.inputs.dask.source import DaskSource, Partition
from ogive.inputs.depth import Depth
from ogive.inputs.source import Restart

FAN_IN = 4


class Job(NamedTuple):
    """A pass over one group of slices."""

    plans: Plans
    shares: Sequence[Partition]


class Pass:
    """It runs once."""

    def __init__(
        self, source: DaskSource, memory: int, threads: int | None, advance: Callable[[int], None]
    ) -> None:
        self._source, self._client, self._advance = source, source.client, advance
        self._memory, self._threads = memory, threads
        self._graph = dict(source.graph())
        self._token, self._numbers = uuid4().hex, count()
        self._merge = partial(tasks.merge, memory)
        self._weights: dict[Any, int] = {}
        """The bytes read by the tasks that show progress."""

    def each(
        self,
        work: Callable[..., Any],
        shares: Sequence[Partition],
        done: Callable[[int, Any], None],
    ) -> None:
        """Give `done` the number of each share, and a task's `work(share.open, *chunks)`."""
        self._compute([self._reading(partial(work, x.open), x).key for x in shares], done)

    def run(
        self,
        scan: Scan,
        jobs: Sequence[Job],
        collected: int,
        done: Callable[[int, Outcome], None],
    ) -> None:
        """Give `done` the number and outcome of each job, whose tallies hold `collected` bytes."""
        failed: dict[str, str] = {}
        void = False

        def finished(number: int, outcome: Outcome | Depth) -> None:
            nonlocal void
            if isinstance(outcome, Depth):
                self._source.deepened(outcome)
                raise Restart
            failed.update(outcome.failed)
            void |= outcome.void
            done(number, outcome)

        leaves = []
        for plans, shares in jobs:
            scanning = partial(tasks.scan, scan, self._memory, plans.parcel)
            leaves.append(
                [self._reading(partial(scanning, i, x.open), x) for i, x in enumerate(shares)]
            )
        finishes = [partial(tasks.finish, job.plans.parcel) for job in jobs]
        # Merging as tasks end is for when a worker could hold some tallies of every group at once.
        held = sum(FAN_IN * plans.exact + len(shares) * plans.ordered for plans, shares in jobs)
        if self._client is not None and held + collected <= self._memory:
            self._merge_where_they_lie(leaves, finishes, finished)
        else:
            roots = [
                self._tree(self._add, parts, finish).key
                for parts, finish in zip(leaves, finishes, strict=True)
            ]
            if self._client is not None:  # It hears only of the tasks whose results it asks for.
                weights = (sum(share.nbytes for share in job.shares) for job in jobs)
                self._weights = dict(zip(roots, weights, strict=True))
            self._compute(roots, finished)
        self._source.learned(failed)
        if void:
            raise Restart

    def _key(self, name: str) -> tuple[str, int]:
        return f"ogive-{name}-{self._token}", next(self._numbers)

    def _add(self, name: str, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        key = self._key(name)
        self._graph[key] = Task(key, function, *inputs)
        return TaskRef(key)

    def _reading(self, function: Callable[..., Any], share: Partition) -> Any:
        task = self._add("scan", function, [TaskRef(key) for key in share.keys])
        self._weights[task.key] = share.nbytes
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

    def _merge_where_they_lie(
        self,
        leaves: list[list[Any]],
        finishes: Sequence[Callable[..., Any]],
        done: Callable[[int, Any], None],
    ) -> None:
        """Have each worker merge the tallies that it made, so that it sends one for each group.

        A tree fixed beforehand would send about one for each share.
        """
        client = self._client
        groups = {leaf.key: number for number, some in enumerate(leaves) for leaf in some}
        piles: list[dict[str | None, list[Any]]] = [defaultdict(list) for _ in leaves]
        with clients.cancelling(client) as futures:

            def submit(name: str, function: Any, parts: list[Any], home: str | None = None) -> Any:
                key = self._key(name)
                # Should that worker die, Dask makes the parts again elsewhere.
                place = {"workers": [home], "allow_other_workers": True} if home else {}
                futures[key] = client.submit(function, *parts, key=key, priority=1, **place)
                for part in parts:
                    futures.pop(part.key).release()
                return futures[key]

            for batch in self._started(list(groups), futures):
                homes = client.who_has(batch)
                for future in batch:
                    if future.type is Depth:
                        done(groups[future.key], future.result())
                    home = next(iter(homes.get(future.key, ())), None)
                    (pile := piles[groups[future.key]][home]).append(future)
                    if len(pile) == FAN_IN:
                        pile[:] = [submit("merge", self._merge, pile, home)]
            roots = []
            for own, finish in zip(piles, finishes, strict=True):
                parts = [
                    submit("merge", self._merge, pile, home) if len(pile) > 1 else pile[0]
                    for home, pile in own.items()
                ]
                roots.append(self._tree(submit, parts, finish))
            for number, outcome in enumerate(client.gather(roots)):
                done(number, outcome)
