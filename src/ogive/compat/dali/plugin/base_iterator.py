"""`LastBatchPolicy`, and the number of batches that each policy gives an epoch."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

__all__ = ["LastBatchPolicy"]


class LastBatchPolicy(Enum):
    """What becomes of a batch that reaches past the end of an epoch."""

    FILL = 0
    """It is returned whole."""
    DROP = 1
    """It is left out."""
    PARTIAL = 2
    """It is cut at the end of the epoch."""


class _Epoch(NamedTuple):
    steps: int
    """How many batches of each pipeline are returned."""
    dropped: int
    """How many more are read and thrown away."""
    size: int
    limits: Sequence[int] | None = None
    """How many samples of each pipeline are returned, if the last batch is cut."""


def _steps(samples: int, batch: int) -> int:
    return -(-samples // batch)


def _by_reader(
    metas: Sequence[Mapping[str, int]], batch: int, policy: LastBatchPolicy
) -> Iterator[_Epoch]:
    """Yield the epochs of sharded readers. Every shard has as many steps, so no rank waits."""
    meta = metas[0]
    total, shards, padded = meta["epoch_size"], meta["number_of_shards"], meta["pad_last_batch"]
    sizes = [total * (k + 1) // shards - total * k // shards for k in range(shards)]
    whole, ahead = _steps(max(sizes), batch), [0] * shards
    size = max(sizes) if padded else whole * batch
    while True:
        if policy is LastBatchPolicy.DROP:
            steps, read = min(sizes) // batch, whole if padded else _steps(min(sizes), batch)
            yield _Epoch(steps, read - steps, min(sizes))
        elif policy is LastBatchPolicy.PARTIAL:
            yield _Epoch(whole, 0, size, [sizes[x["shard_id"]] for x in metas])
        elif padded:
            yield _Epoch(whole, 0, size)
        # The samples that filled the last batch came from the next epoch, which is that much
        # shorter.
        else:
            left = [own - read for own, read in zip(sizes, ahead, strict=True)]
            left = left if max(left) > 0 else sizes
            steps = _steps(max(left), batch)
            yield _Epoch(steps, 0, steps * batch)
            ahead = [steps * batch - own for own in left]
        if not meta["stick_to_shard"]:
            sizes = sizes[1:] + sizes[:1]


def _by_size(
    size: int, pipelines: int, batch: int, policy: LastBatchPolicy, padded: bool
) -> Iterator[_Epoch]:
    """Yield epochs of `size` samples, to which each pipeline adds a batch in turn."""
    stride = pipelines * batch
    full, rest = divmod(size, stride)
    ahead = 0
    while True:
        if policy is LastBatchPolicy.DROP:
            yield _Epoch(full, int(rest > 0), size)
        elif policy is LastBatchPolicy.PARTIAL:
            limits = [full * batch + max(0, min(rest - i * batch, batch)) for i in range(pipelines)]
            yield _Epoch(_steps(size, stride), 0, size, limits)
        else:
            steps = _steps(size - ahead, stride)
            yield _Epoch(steps, 0, size)
            ahead = 0 if padded else (ahead + steps * stride) % size
