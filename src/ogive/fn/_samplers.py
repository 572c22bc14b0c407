"""Reading a sampler's indices, and resuming from a state that any rank may have saved."""

import copy
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ogive.core import processes
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn import _arguments as read
from ogive.sources.faults import note

_MOST_UNSIZED = 1 << 25
"""A sampler without a length that gives more indices is taken to be endless."""
_OWN_STATES = "save a state on each rank, and load each rank's own"


def indices_of(sampler: Iterable[int], files: int) -> Array:
    """Return all indices of a sampler, checked against the number of `files`."""
    most = None if hasattr(sampler, "__len__") else _MOST_UNSIZED
    if len(listed := list(islice(sampler, most))) == most:
        raise ArgumentError(
            f"the sampler seems to have no end after {most:,} indices; make it stop after an "
            "epoch, or give it a length"
        )
    indices = read.constant("the sampler's indices", listed)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind == "f"):
        raise ArgumentTypeError("the sampler must yield whole numbers, one at a time")
    if (wrong := indices[(indices < 0) | (indices >= files)]).size:
        raise ArgumentError(f"the sampler gave {wrong[0]}, but there are {files} files")
    return indices.astype(np.int64)


def _is_distributed(sampler: Any) -> bool:
    """Tell whether it has the attributes of torch's `DistributedSampler`."""
    return all(hasattr(sampler, name) for name in ("rank", "num_replicas", "epoch"))


def owner(sampler: Any) -> dict[str, int]:
    """Describe the rank that a sampler belongs to. This is saved together with its indices."""
    if not _is_distributed(sampler):
        return {"rank": processes.rank()}
    return {name: int(getattr(sampler, name)) for name in ("rank", "num_replicas", "epoch")}


def resumed(sampler: Any, files: int, order: Array, saver: Any, epoch: int) -> Array:
    """Return this rank's indices for a resumed epoch, given the `order` that `saver` saved.

    `saver` is a result of `owner`, or None for a state of format 1. It may be another rank, because
    many programs save only rank 0's state and load it on every rank.
    """
    own = owner(sampler)
    if saver and saver.get("num_replicas") != own.get("num_replicas"):
        raise ArgumentError(
            f"the state is for a sampler of {saver.get('num_replicas', 1)} ranks, but this one has "
            f"{own.get('num_replicas', 1)}; resume on as many, or from the end of an epoch"
        )
    if saver and saver["rank"] == own["rank"]:
        _note_other_indices(sampler, order)
        return order
    if _is_distributed(sampler):
        twin = copy.copy(sampler)
        twin.rank, twin.epoch = (saver["rank"], saver["epoch"]) if saver else (0, epoch)
        if np.array_equal(indices_of(twin, files), order):  # The sampler is reproducible.
            twin.rank = own["rank"]
            return indices_of(twin, files)
    if saver:
        raise ArgumentError(
            f"the state holds the sampler's order on rank {saver['rank']}, from which that of "
            f"rank {own['rank']} cannot be told; {_OWN_STATES}"
        )
    if own["rank"]:
        note(
            f"the state does not say which rank saved it; unless that was rank {own['rank']}, the "
            f"rest of this epoch repeats another rank's samples: {_OWN_STATES}"
        )
    return order


def _note_other_indices(sampler: Any, order: Array) -> None:
    """Warn if `order` has indices that a sampler with a fixed list of indices could not give.

    Without `torch.distributed`, ranks often differ only in such lists.
    """
    fixed = getattr(sampler, "indices", sampler)
    if isinstance(fixed, Sequence | np.ndarray) and not np.isin(order, fixed).all():
        note(
            "the state's order has indices that this sampler lacks, and the rest of the epoch "
            f"follows it; if it is another rank's, {_OWN_STATES}"
        )
