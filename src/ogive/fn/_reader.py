"""`Reader`, which shuffles, shards, pads and resumes the records of any dataset."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ParamSpec, TypedDict

import numpy as np

from ogive.core import checks, processes
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.core.locks import cached_property, fork_safe_lock
from ogive.fn import _arguments as read
from ogive.fn import _samplers
from ogive.fn._records import Records
from ogive.fn._samplers import EpochOrder
from ogive.graph.feed import Feed, Fetched, PipelineStep, count_batches
from ogive.graph.lazy import Lazy
from ogive.graph.node import Node, source
from ogive.graph.run import Run, current

P = ParamSpec("P")
_SHUFFLE = 1 << 32
"""Keeps the random keys of a shuffle distinct from those of any operator."""


class Order(TypedDict, total=False):
    """The arguments that all readers share. `readers.file` describes them."""

    random_shuffle: bool
    shuffle_after_epoch: bool
    shuffle_after_epoch_seed: int | None
    initial_fill: int
    sampler: Iterable[int] | None
    batch_sampler: Iterable[Iterable[int]] | None
    shard_id: int
    num_shards: int
    stick_to_shard: bool
    pad_last_batch: bool
    seed: int | None
    name: str | None


@dataclass(eq=False)
class Reader(Feed):
    """The feed behind every reader. A batch depends only on its step, so it can be replayed."""

    name: str
    records: Records
    shuffle: bool
    seed: int | None
    shard: int
    shards: int
    stick_to_shard: bool
    pad_last_batch: bool
    sampler: Iterable[Any] | None
    sets_size: bool = False
    """Whether the sampler is a batch sampler."""
    shuffled_as: Records | None = None
    """Another reader's records, if this one follows their shuffle."""
    _orders: dict[tuple[int, ...], EpochOrder] = field(default_factory=dict)
    _lock: Any = field(default_factory=fork_safe_lock)
    _process: int = field(default_factory=os.getpid)

    replayable = True

    def known(self) -> list[Any]:
        return self.records.known()

    def _order(self, step: PipelineStep) -> EpochOrder:
        """Return the indices of this shard's samples in an epoch."""
        with self._lock:
            if (key := _epoch_of(step)) not in self._orders:
                self._keep({key: self._drawn(step)})
            return self._orders[key]

    def _keep(self, orders: dict[tuple[int, ...], EpochOrder]) -> None:
        self._orders.clear()  # In place, since readers of one sampler share it.
        self._orders.update(orders)

    def _drawn(self, step: PipelineStep) -> EpochOrder:
        """Compute what `_order` returns, from the sampler or by shuffling and sharding."""
        if self.sampler is not None:
            return _samplers.order_of(self.sampler, len(self.records), self.sets_size)

        def shuffled(indices: Array, epoch: int) -> Array:
            seed = step.seed if self.seed is None else self.seed
            return (self.shuffled_as or self.records).shuffled(indices, (_SHUFFLE, seed, epoch))

        order = np.arange(len(self.records))
        if self.shuffle and not self.stick_to_shard:
            order = shuffled(order, step.epoch)
        order = order[slice(*self._ends(len(order)))]
        # Ranks may have different salts, so the salt must not decide which shard a sample is in.
        again = self.shuffle and (self.stick_to_shard or step.salt)
        return EpochOrder(shuffled(order, step.epoch + step.salt) if again else order)

    def _ends(self, total: int) -> tuple[int, int]:
        """Return the start and the stop of this shard among `total` samples."""
        return total * self.shard // self.shards, total * (self.shard + 1) // self.shards

    def _length(self, total: int, step: PipelineStep, longest: bool = False) -> int:
        """Return this shard's length with padding, or that of the `longest` shard."""
        first, end = self._ends(total)
        most = -(-total // self.shards)
        if step.drop_last:  # Then every shard has as many batches.
            return most if self.pad_last_batch else total // self.shards
        if self.pad_last_batch:
            return count_batches(most, step) * step.size
        return most if longest else end - first

    def _left(self, step: PipelineStep, longest: bool = False) -> int:
        """Return how many samples the step's batch has: 0 at the end of an epoch."""
        if self.sets_size:
            return len(self._order(step).batch(step.iteration))
        total = len(self.records if self.sampler is None else self._order(step).indices)
        left = min(step.size, self._length(total, step, longest) - step.position)
        return left if left >= (step.size if step.drop_last else 1) else 0

    def batches(self, step: PipelineStep) -> int | None:
        # Asking for the length must not start the sampler, whose epoch may not have been set.
        length = _samplers.length_of(self.records if self.sampler is None else self.sampler)
        if length is None or self.sets_size:
            return length
        return count_batches(self._length(length, step), step)

    def is_over(self, step: PipelineStep) -> bool:
        return not self._left(step)

    def goes_on_elsewhere(self, step: PipelineStep) -> bool:
        return bool(self._left(step, longest=True))

    def warning(self, draws: bool) -> str | None:
        worker = processes.loader_worker()
        inherited = self._process != os.getpid() and self.shards == 1 and self.sampler is None
        if not (worker and worker.num_workers > 1 and inherited) or worker.id:
            return None
        return (
            f"each of the DataLoader's {worker.num_workers} workers gives all the files of "
            f"{self.name}; use ogive.torch.Loader in its place, or build the pipeline in the "
            "worker with the worker's id as shard_id"
        )

    @property
    def needs_common_seed(self) -> bool:
        """Whether its shards overlap unless all ranks give their pipelines the same seed."""
        return self.shards > 1 and self.shuffle and not self.stick_to_shard and self.seed is None

    def fetch(self, step: PipelineStep) -> Fetched | None:
        if not (count := self._left(step)):
            return None
        # A batch sampler goes by batches, as the rank that saved a state may have had other sizes.
        start = self._order(step).batch(step.iteration).start if self.sets_size else step.position
        order, end = self._order(step).indices, start + count
        places = np.arange(start, end)
        indices = order[np.minimum(places, len(order) - 1)]
        # A sample that a sampler gives twice must not get the same draws twice.
        ids = indices if self.sampler is None else indices + places * len(self.records)
        return self.fetched(indices, ids, order[end:])

    def fetched(self, indices: Array, ids: Array | None, later: Array) -> Fetched:
        """Return the batch of `indices`. `later` has those that are likely to follow."""
        names, downloads = self.records.names(indices), self.records.download(indices, later)

        def load(run: Run, kept: Sequence[int], _: object = downloads) -> list[Lazy]:
            # The last argument keeps the downloads alive for as long as the batch may be loaded.
            run.names = [names[i] for i in kept]
            outputs = self.records.load(run, indices[list(kept)])
            return [x._replace(names=run.names) for x in outputs[:1]] + outputs[1:]

        return Fetched(len(names), load, ids, names)

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return self.records.identity() | {"num_shards": self.shards, "random_shuffle": self.shuffle}

    def state(self, step: PipelineStep) -> dict[str, Any]:
        if self.sampler is None or not step.position:
            return self._identity | {"order": None}
        return self._identity | self._order(step).plain() | {"owner": _samplers.owner(self.sampler)}

    def restorer(self, step: PipelineStep, state: dict[str, Any]) -> Callable[[], None]:
        for name, value in self._identity.items():
            if state[name] != value:
                raise ArgumentError(
                    f"the state is for {name}={state[name]}, but {self.name} has {value}; "
                    "build the pipeline as it was"
                )
        if state["order"] is None:
            return lambda: self._keep({})
        if self.sampler is None or self.sets_size != ("batches" in state):
            kind = "batch_sampler" if "batches" in state else "sampler"
            raise ArgumentError(
                f"the state is for a {self.name} with a {kind}; build the pipeline as it was"
            )
        order = _samplers.saved_order(state, len(self.records))
        order = _samplers.resumed(
            self.sampler, len(self.records), order, state.get("owner"), step.epoch
        )
        return lambda: self._keep({_epoch_of(step): order})


def _epoch_of(step: PipelineStep) -> tuple[int, ...]:
    return step.seed, step.epoch, step.salt


def reader_of(
    records: Records,
    *,
    random_shuffle: bool = False,
    shuffle_after_epoch: bool = False,
    shuffle_after_epoch_seed: int | None = None,
    initial_fill: int = 1024,
    sampler: Iterable[int] | None = None,
    batch_sampler: Iterable[Iterable[int]] | None = None,
    shard_id: int = 0,
    num_shards: int = 1,
    stick_to_shard: bool = False,
    pad_last_batch: bool = False,
    seed: int | None = None,
    name: str | None = None,
) -> Reader:
    """Check the arguments of `Order`, and return the feed that reads `records` in that order."""
    shards = checks.whole("num_shards", num_shards, 1, len(records))
    checks.whole("initial_fill", initial_fill, 0)
    shuffle = read.switch("random_shuffle", random_shuffle)
    shuffle |= read.switch("shuffle_after_epoch", shuffle_after_epoch)
    kind = read.at_most_one(sampler=sampler, batch_sampler=batch_sampler)
    given = sampler if batch_sampler is None else batch_sampler
    if kind and (shuffle or shards > 1):
        raise ArgumentError(
            f"a {kind} decides the order and the shard; leave out shuffles and shards"
        )
    if kind and not isinstance(given, Iterable):
        raise ArgumentTypeError(f"{kind} must yield indices, not be a {type(given).__name__}")
    pad = read.switch("pad_last_batch", pad_last_batch)
    if pad and batch_sampler is not None:
        raise ArgumentError("a batch_sampler decides each batch's size; leave out pad_last_batch")
    records.prepare(shuffled=shuffle or given is not None)
    return Reader(
        current().operator,
        records,
        shuffle,
        read.seed_of(seed if shuffle_after_epoch_seed is None else shuffle_after_epoch_seed),
        checks.whole("shard_id", shard_id, 0, shards - 1),
        shards,
        read.switch("stick_to_shard", stick_to_shard),
        pad,
        given,
        batch_sampler is not None,
    )


def reader(name: str) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Declare a reader: a function that ends in `**order: Unpack[Order]` and calls `reader_of`.

    Its signature then lists those arguments, so that `help` shows them and others are refused.
    """

    def declare(make: Callable[P, Any]) -> Callable[P, Any]:
        *own, _ = inspect.signature(make).parameters.values()
        _, *shared = inspect.signature(reader_of).parameters.values()
        vars(make)["__signature__"] = inspect.Signature([*own, *shared], return_annotation=Any)
        add = source(name)(make)

        @wraps(add)
        def call(*inputs: Any, **arguments: Any) -> Any:
            nodes = add(*inputs, **arguments)
            return feed_of(nodes).records.arranged(nodes if isinstance(nodes, tuple) else (nodes,))

        return call

    return declare


def feed_of(outputs: Any) -> Reader:
    """Return the feed behind a reader's outputs, which are a node, or a tuple or dict of them."""
    nodes = list(outputs.values()) if isinstance(outputs, dict) else outputs
    feed: Reader = (nodes if isinstance(nodes, Node) else nodes[0])._call.operator
    return feed
