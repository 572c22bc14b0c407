"""Reading a sampler's indices, and resuming from those that some rank has saved."""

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
    """Read a sampler whole."""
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
    """Return whose indices a sampler gives, to be saved beside them."""
    if not _is_distributed(sampler):
        return {"rank": processes.rank()}
    return {name: int(getattr(sampler, name)) for name in ("rank", "num_replicas", "epoch")}


def resumed(sampler: Any, files: int, order: Array, saver: Any, epoch: int) -> Array:
    """Return this rank's indices in the epoch in which `saver`, an `owner`, had `order`.

    Many programs save only rank 0's state, and load it on every rank. A state of format 1 does not
    name its `saver`.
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
        if np.array_equal(indices_of(twin, files), order):  # So the sampler repeats itself.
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
    """A fixed list of indices is how ranks are often told apart without `torch.distributed`."""
    fixed = getattr(sampler, "indices", sampler)
    if isinstance(fixed, Sequence | np.ndarray) and not np.isin(order, fixed).all():
        note(
            "the state's order has indices that this sampler lacks, and the rest of the epoch "
            f"follows it; if it is another rank's, {_OWN_STATES}"
        )
