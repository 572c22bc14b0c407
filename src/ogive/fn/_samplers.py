"""Reading a sampler's indices, and resuming from a state that any rank may have saved."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ogive.core import checks, processes
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn import _arguments as read
from ogive.sources.faults import note

_MOST_UNSIZED = 1 << 25
"""A sampler that gives this many indices, and more than its length, is taken to be endless."""
_OWN_STATES = "save a state on each rank, and load each rank's own"


class EpochOrder(NamedTuple):
    """The indices of the samples that one rank takes in an epoch."""

    indices: Array
    stops: Array | None = None
    """Where each batch ends among the indices, if a batch sampler has decided that."""

    def batch(self, number: int) -> range:
        """Return the places of a batch sampler's batch, which is empty past the last one."""
        if self.stops is None or number >= len(self.stops):
            return range(0)
        return range(self.stops[number - 1] if number else 0, self.stops[number])

    def plain(self) -> dict[str, list[int]]:
        """Return it as a state holds it."""
        sizes = {} if self.stops is None else {"batches": np.diff(self.stops, prepend=0).tolist()}
        return {"order": self.indices.tolist(), **sizes}


def saved_order(state: Mapping[str, Any], files: int) -> EpochOrder:
    """Return the order that `EpochOrder.plain` has put in a state."""
    indices = indices_of(state["order"], files)
    if "batches" not in state:
        return EpochOrder(indices)
    sizes = [checks.whole("a batch's size", size, 1) for size in state["batches"]]
    if sum(sizes) != len(indices):
        raise ArgumentError(f"the state has {len(indices)} indices, but batches of {sum(sizes)}")
    return EpochOrder(indices, np.cumsum(sizes, dtype=np.int64))


def length_of(sampler: Any) -> int | None:
    try:
        return len(sampler)
    except (TypeError, NotImplementedError):  # Many samplers do not know their length.
        return None


def order_of(sampler: Iterable[Any], files: int, batched: bool) -> EpochOrder:
    """Read one epoch from a sampler, or if `batched` from a batch sampler."""
    if not batched:
        return EpochOrder(indices_of(sampler, files))
    indices: list[int] = []
    stops, length = [0], length_of(sampler) or 0
    for batch in sampler:
        try:
            indices += batch.tolist() if hasattr(batch, "tolist") else batch
        except TypeError:
            raise ArgumentTypeError(
                f"batch_sampler must yield lists of indices, but it gave {batch!r}; "
                "one that yields single indices is a sampler"
            ) from None
        if len(indices) == stops[-1]:
            raise ArgumentError(f"batch {len(stops) - 1} of batch_sampler is empty; leave it out")
        if len(stops) > length and len(indices) >= _MOST_UNSIZED:
            raise _endless()
        stops.append(len(indices))
    return EpochOrder(indices_of(indices, files), np.array(stops[1:], np.int64))


def _endless() -> ArgumentError:
    return ArgumentError(
        f"the sampler seems to have no end after {_MOST_UNSIZED:,} indices; make it stop after an "
        "epoch, or give it its true length"
    )


def indices_of(sampler: Iterable[int], files: int) -> Array:
    """Return all indices of a sampler, checked against the number of `files`."""
    most = max((length_of(sampler) or 0) + 1, _MOST_UNSIZED)
    if len(listed := list(islice(sampler, most))) == most:
        raise _endless()
    indices = read.constant("the sampler's indices", listed)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind == "f"):
        raise ArgumentTypeError("the sampler must yield whole numbers, one at a time")
    if (wrong := indices[(indices < 0) | (indices >= files)]).size:
        raise ArgumentError(f"the sampler gave {wrong[0]}, but there are {files} files")
    return indices.astype(np.int64)


def _is_distributed(sampler: Any) -> bool:
    """Tell whether it has the attributes of torch's `DistributedSampler`."""
    return all(hasattr(sampler, name) for name in ("rank", "num_replicas", "epoch"))


def _ranked(sampler: Any) -> Any:
    """Return the distributed sampler that this is, or that it batches, or else None."""
    return next(filter(_is_distributed, (sampler, getattr(sampler, "sampler", None))), None)


def as_on(sampler: Any, rank: int, epoch: int) -> Any:
    """Return a copy of a sampler that has a `_ranked` one, for another rank and epoch."""
    twin = copy.copy(sampler)
    if _is_distributed(sampler):
        twin.rank, twin.epoch = rank, epoch
    else:
        twin.sampler = as_on(sampler.sampler, rank, epoch)
    return twin


def set_epoch(sampler: Any, epoch: int) -> None:
    """Tell a sampler the epoch. torch's `BatchSampler` cannot be told, but its own sampler can."""
    for candidate in (sampler, getattr(sampler, "sampler", None)):
        if candidate is not None and hasattr(candidate, "set_epoch"):
            candidate.set_epoch(epoch)
            return


def owner(sampler: Any) -> dict[str, int]:
    """Describe the rank that a sampler belongs to. This is saved together with its indices."""
    if (sampler := _ranked(sampler)) is None:
        return {"rank": processes.rank()}
    return {name: int(getattr(sampler, name)) for name in ("rank", "num_replicas", "epoch")}


def check_ranks(saver: Mapping[str, int], own: Mapping[str, int]) -> None:
    """Refuse a state from another number of ranks. Both arguments are results of `owner`."""
    if saver.get("num_replicas") != own.get("num_replicas"):
        raise ArgumentError(
            f"the state is for a sampler of {saver.get('num_replicas', 1)} ranks, but this one has "
            f"{own.get('num_replicas', 1)}; resume on as many, or from the end of an epoch"
        )


def unknown_order(saver: Mapping[str, int], own: Mapping[str, int]) -> ArgumentError:
    """Return the error for another rank's state, from which this rank cannot resume."""
    return ArgumentError(
        f"the state holds the sampler's order on rank {saver['rank']}, from which that of "
        f"rank {own['rank']} cannot be told; {_OWN_STATES}"
    )


def resumed(sampler: Any, files: int, order: EpochOrder, saver: Any, epoch: int) -> EpochOrder:
    """Return this rank's indices for a resumed epoch, given the `order` that `saver` saved.

    `saver` is a result of `owner`, or None for a state of format 1. It may be another rank, because
    many programs save only rank 0's state and load it on every rank.
    """
    own = owner(sampler)
    if saver:
        check_ranks(saver, own)
    if saver and saver["rank"] == own["rank"]:
        if order.stops is None:
            _note_other_indices(sampler, order.indices)
        return order
    if _ranked(sampler) is not None:
        rank, epoch = (saver["rank"], saver["epoch"]) if saver else (0, epoch)
        theirs, ours = (
            order_of(as_on(sampler, x, epoch), files, order.stops is not None)
            for x in (rank, own["rank"])
        )
        if theirs.plain() == order.plain():  # The sampler is reproducible.
            return ours
    if saver:
        raise unknown_order(saver, own)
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
