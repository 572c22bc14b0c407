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
"""A sampler without a length that has more indices left is taken to be endless."""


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
        self.seed, inner = seed, getattr(batch_sampler, "sampler", batch_sampler)
        self._sized = all(hasattr(x, "__len__") for x in (batch_sampler, inner))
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
        rest, count = [], 0
        for indices in self._source:
            rest.append(indices)
            if (count := count + len(indices)) > _MOST_UNSIZED and not self._sized:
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
        if own["rank"] == saver["rank"]:
            batch_sampler = state["left"]
        else:  # A distributed sampler gives each rank's order again from the epoch's number.
            _samplers._ranked(batch_sampler).set_epoch(saver["epoch"])
            batch_sampler = islice(batch_sampler, state["batches"], None)
        epoch = cls(batch_sampler, state["seed"])
        epoch._owner, epoch._sized = {**saver, "rank": own["rank"]}, True
        epoch._batches, epoch._samples = state["batches"], state["samples"]
        return epoch


def check_owner(batch_sampler: Any, saver: Mapping[str, int]) -> None:
    """Refuse an epoch from which this rank's order cannot be told."""
    own = _samplers.owner(batch_sampler)
    if own.get("num_replicas") != saver.get("num_replicas"):
        raise ArgumentError(
            f"the state is for a sampler of {saver.get('num_replicas', 1)} ranks, but this one has "
            f"{own.get('num_replicas', 1)}; resume on as many, or from the end of an epoch"
        )
    if own["rank"] != saver["rank"] and "epoch" not in own:
        raise ArgumentError(
            f"the state holds the order of rank {saver['rank']}, from which that of rank "
            f"{own['rank']} cannot be told; save a state on each rank, and load each rank's own"
        )


def _listed(indices: Any) -> list[Any]:
    """Return a batch's indices as plain values."""
    if not isinstance(indices, Iterable) or not (listed := list(indices)):
        raise ArgumentError(f"a batch_sampler must yield lists of indices, not {indices!r}")
    return [x.tolist() if hasattr(x, "tolist") else x for x in listed]
