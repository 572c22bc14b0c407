"""Readers as in DALI: one endless stream of samples, whose batches may span two epochs."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.core import checks, hashing
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.fn._reader import feed_of
from ogive.graph.feed import Feed, Fetched, PipelineStep
from ogive.graph.node import UNKNOWN, Call, nodes_of

_ALL_FILES, _ONE_SHARD = 2 << 32, 3 << 32
"""Constants that keep the random keys of the two shuffles distinct from all others."""
_SHUFFLE_TWICE = ("readers.tfrecord", "readers.webdataset")
"""The readers that take `random_shuffle` together with `shuffle_after_epoch`."""


class EndlessReader(Feed):
    """An endless stream over a native reader's records.

    Bad arguments are reported by `bind`, because DALI reports them in `build`.
    """

    endless = True

    def __init__(
        self, name: str, native: Callable[..., Any], outputs: int, arguments: dict[str, Any]
    ) -> None:
        self.name, self._native, self._outputs = name, native, outputs
        self.label: str | None = arguments.get("name")
        self.passed = 0
        """How many samples were read before the pipeline's last reset."""
        self._after_epoch = bool(arguments.get("shuffle_after_epoch"))
        self._shuffles = bool(arguments.get("random_shuffle"))
        self._common_seed = arguments.get("shuffle_after_epoch_seed", 0) if self._after_epoch else 0
        self._arguments = arguments
        self._cached: dict[int, Array] = {}

    def bind(self, batch_size: int) -> None:
        reader = feed_of(self._native(**self._arguments))
        if self._after_epoch and reader.stick_to_shard:
            raise ArgumentError(f"{self.name}: shuffle_after_epoch excludes stick_to_shard")
        if self._after_epoch and self._shuffles and self.name not in _SHUFFLE_TWICE:
            raise ArgumentError(f"{self.name}: shuffle_after_epoch excludes random_shuffle")
        self._reader, self._sticks = reader, reader.stick_to_shard or self._after_epoch
        total = len(reader.records)
        self._starts = [total * shard // reader.shards for shard in range(reader.shards + 1)]
        self._longest = -(-total // reader.shards)
        self._padded = -(-self._longest // batch_size) * batch_size

    def meta(self) -> dict[str, int]:
        reader = self._reader
        total = len(reader.records)
        return {
            "epoch_size": total,
            "epoch_size_padded": self._longest * reader.shards if reader.pad_last_batch else total,
            "number_of_shards": reader.shards,
            "shard_id": reader.shard,
            "pad_last_batch": int(reader.pad_last_batch),
            "stick_to_shard": int(self._sticks),
        }

    def known(self) -> list[Any]:
        return [UNKNOWN] * self._outputs

    def fetch(self, step: PipelineStep) -> Fetched:
        indices = np.zeros(0, np.int64)
        while (wanted := step.size - len(indices)) > 0:
            epoch, place = self._located(self.passed + step.position + len(indices))
            if epoch not in self._cached:
                self._cached = {epoch: self._order(epoch, step.seed)}
            indices = np.append(indices, self._cached[epoch][place : (end := place + wanted)])
        return self._reader.fetched(indices, None, self._cached[epoch][end:])

    def _settings(self) -> dict[str, int]:
        """Return what decides, beside the native reader's state, which sample is at a position."""
        return {
            "shuffle_after_epoch": int(self._after_epoch),
            "stick_to_shard": int(self._sticks),
            "padded_shard_size": self._padded if self._reader.pad_last_batch else 0,
        }

    def state(self, step: PipelineStep) -> dict[str, Any]:
        return self._reader.state(step) | self._settings() | {"passed": self.passed}

    def restorer(self, step: PipelineStep, state: dict[str, Any]) -> Callable[[], None]:
        self._reader.restorer(step, state)  # This checks that the records are the same.
        for name, value in self._settings().items():
            if state[name] != value:
                raise ArgumentError(
                    f"the state is for {name}={state[name]}, but {self.name} has {value}; "
                    "build the pipeline as it was"
                )
        passed = checks.whole("passed", state["passed"], 0)

        def restore() -> None:
            self.passed, self._cached = passed, {}

        return restore

    def _located(self, position: int) -> tuple[int, int]:
        """Return the epoch that a position in the stream falls in, and the offset within that
        epoch.
        """
        reader, starts = self._reader, self._starts
        if reader.pad_last_batch:
            return divmod(position, self._padded)
        if self._sticks:
            return divmod(position, starts[reader.shard + 1] - starts[reader.shard])
        rounds, index = divmod(starts[reader.shard] + position, starts[-1])
        shard = bisect_right(starts, index) - 1
        return rounds * reader.shards + shard - reader.shard, index - starts[shard]

    def _order(self, epoch: int, seed: int) -> Array:
        reader, total = self._reader, self._starts[-1]
        order = np.arange(total)
        if self._shuffles or self._after_epoch:
            # This shuffle mixes the classes across shards. It ignores the pipeline's seed, so that
            # all ranks agree on it.
            key = _ALL_FILES, self._common_seed, epoch if self._after_epoch else 0
            order = hashing.permutation(key, total)
        shard = reader.shard if self._sticks else (reader.shard + epoch) % reader.shards
        order = order[self._starts[shard] : self._starts[shard + 1]]
        if self._shuffles:
            key = _ONE_SHARD, seed if reader.seed is None else reader.seed, epoch
            order = order[hashing.permutation(key, len(order))]
        if reader.pad_last_batch:
            order = np.pad(order, (0, self._padded - len(order)), "edge")
        return order


def endless(name: str, native: Callable[..., Any], outputs: int, /, **arguments: Any) -> Any:
    """Add the endless form of a native reader to the graph, and return its nodes."""
    reader = EndlessReader(name, native, outputs, arguments)
    return nodes_of(Call(reader), reader.known())
