"""The batches of one loop over a `DataLoader`, and how a loop is saved and resumed."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.fn import _samplers
from ogive.graph.run import SAMPLES_IN_A_SHARD
from ogive.sources.faults import note

_MOST_UNSIZED = 1 << 22
"""A sampler with more indices left, and more than its length says, is taken to be endless."""


class Order(NamedTuple):
    """The samples of one batch."""

    indices: list[Any]
    ids: Array
    """The number that seeds each sample's random draws: its place in the epoch, and its rank."""
    seed: int
    """The epoch's seed."""


class Epoch:
    """Takes batches from a sampler as they are needed, and counts those that were delivered."""

    def __init__(self, batch_sampler: Iterable[Iterable[Any]], seed: int) -> None:
        self.seed, self._sampler = seed, batch_sampler
        self._owner = _samplers.owner(batch_sampler)
        self._source: Iterator[list[Any]] = map(_listed, batch_sampler)
        self._waiting: deque[list[Any]] = deque()
        """The batches that are being computed, oldest first."""
        self._batches = self._samples = 0
        """How many batches and samples have been delivered."""

    def __iter__(self) -> Iterator[Order]:
        place = self._samples + self._owner["rank"] * SAMPLES_IN_A_SHARD
        while (indices := next(self._source, None)) is not None:
            self._waiting.append(indices)
            yield Order(indices, np.arange(place, place := place + len(indices)), self.seed)

    def deliver(self) -> None:
        """Count the oldest batch that is being computed as delivered."""
        if self._waiting:
            self._samples += len(self._waiting.popleft())
            self._batches += 1

    def state(self) -> dict[str, Any] | None:
        """Return what is left of the epoch as plain values, or None if nothing is."""
        rest, count, length = [], 0, _samplers.length_of(self._sampler) or 0
        for indices in self._source:
            rest.append(indices)
            if (count := count + len(indices)) > _MOST_UNSIZED and len(rest) > length:
                self._source = chain(rest, self._source)
                note("the sampler seems to have no end, so the state does not hold its position")
                return None
        self._source = iter(rest)
        if not (left := [*self._waiting, *rest]):
            return None
        done = {"batches": self._batches, "samples": self._samples}
        return {"seed": self.seed, "owner": self._owner, "left": list(map(list, left)), **done}

    @classmethod
    def resumed(cls, batch_sampler: Any, state: Mapping[str, Any]) -> "Epoch | None":
        """Return the rest of a saved epoch, or None if the sampler has been moved past it."""
        saver = state["owner"]
        own = _samplers.owner(batch_sampler)
        if own.get("epoch", 0) > saver.get("epoch", 0):
            return None
        left = state["left"]
        if own["rank"] != saver["rank"]:
            theirs = _left_on(saver["rank"], batch_sampler, state)
            if len(theirs) != len(left):  # The ranks would wait for each other.
                raise _samplers.unknown_order(saver, own)
            if theirs != left:
                note(
                    f"the sampler no longer gives the order that rank {saver['rank']} saved, so "
                    "ranks may repeat each other's samples in this epoch; give it its former seed"
                )
            left = _left_on(own["rank"], batch_sampler, state)
        epoch = cls(left, state["seed"])
        epoch._owner = {**saver, "rank": own["rank"]}
        epoch._batches, epoch._samples = state["batches"], state["samples"]
        return epoch


def _left_on(rank: int, batch_sampler: Any, state: Mapping[str, Any]) -> list[list[Any]]:
    """Return the batches of a saved epoch that a distributed sampler has left on a rank."""
    twin = _samplers.as_on(batch_sampler, rank, state["owner"]["epoch"])
    return list(map(_listed, islice(twin, state["batches"], None)))


def check_owner(batch_sampler: Any, saver: Mapping[str, int]) -> None:
    """Refuse an epoch from which this rank's order cannot be told."""
    own = _samplers.owner(batch_sampler)
    _samplers.check_ranks(saver, own)
    if own["rank"] != saver["rank"] and "epoch" not in own:
        raise _samplers.unknown_order(saver, own)


def _listed(indices: Any) -> list[Any]:
    """Return a batch's indices as plain values."""
    if not isinstance(indices, Iterable) or not (listed := list(indices)):
        raise ArgumentError(f"a batch_sampler must yield lists of indices, not {indices!r}")
    return [x.tolist() if hasattr(x, "tolist") else x for x in listed]
