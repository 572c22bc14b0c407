"""Reading an iterable for `external_source`: restarting it each epoch, and resuming within one."""

import copy
import inspect
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ogive.core.adopt import is_tensor
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn._suppliers import ENDED, SourceAdapter, takes_argument
from ogive.graph.feed import PipelineStep
from ogive.sources.faults import note

_FIRST_CHECKED = 16
"""The checksum covers this many first items, and then those whose index is a power of two."""
_OWN_STATE = "give the source a state_dict and a load_state_dict, or a seed"


class _Snapshot(NamedTuple):
    """A snapshot of the source after some number of items in an epoch."""

    checksum: int | None = None
    """A checksum of some of those items, which shows whether a restart repeats their order."""
    state: Any = None
    """The source's own `state_dict`, if it has one."""
    ended: bool = False


class IterableAdapter(SourceAdapter):
    """An iterable, or a generator function, which is started again for each epoch."""

    def __init__(self, source: Any, quiet: bool, batches: bool) -> None:
        generates = inspect.isgeneratorfunction(source)
        if generates and takes_argument(source):
            raise ArgumentTypeError("a generator function gets no argument; use functools.partial")
        if quiet and inspect.isgenerator(source):
            raise ArgumentError("a generator cannot cycle; pass its function, without calling it")
        self._source, self._quiet, self._batches = source, quiet, batches
        self._start: Callable[[], Iterable[Any]] = source if generates else lambda: source
        self.restartable = not isinstance(source, Iterator)
        self.length = len(source) if hasattr(source, "__len__") and self.restartable else None
        self._stateful = hasattr(source, "state_dict") and hasattr(source, "load_state_dict")
        self._ordered = isinstance(source, Sequence | np.ndarray) or is_tensor(source)
        self._iterator: Iterator[Any] = iter(())
        self._epoch: int | None = None
        self._given, self._checksum, self._ended = 0, 0, False
        self._snapshots: dict[tuple[int, int], _Snapshot] = {}
        """The snapshots by (epoch, item), from the caller's position to the prefetcher's."""

    def _place(self, step: PipelineStep) -> tuple[int, int]:
        return step.epoch, step.iteration if self._batches else step.position

    def items(self, step: PipelineStep) -> Iterator[Any]:
        self._seek(*self._place(step))
        try:
            for _ in range(1 if self._batches else step.size):
                if (item := self._take()) is ENDED:
                    return
                yield item
        finally:
            snapshot = (
                _Snapshot(ended=True)
                if self._ended
                else _Snapshot(self._checksum, self._own_state())
            )
            self._snapshots[step.epoch, self._given] = snapshot

    def _take(self) -> Any:
        self._given += 1  # An item that raises counts too.
        item = next(self._iterator, ENDED)
        if item is ENDED and self._quiet:
            self._iterator = iter(self._start())
            item = next(self._iterator, ENDED)
        if item is ENDED:  # Drop the iterator, since some would start again on another `next`.
            self._iterator, self._given, self._ended = iter(()), self._given - 1, True
        elif not self._ordered and (self._given <= _FIRST_CHECKED or self._given.bit_count() == 1):
            self._checksum = _checksum(item, self._checksum)
        return item

    def _own_state(self) -> Any:
        if self._stateful:
            with suppress(NotImplementedError):
                return copy.deepcopy(self._source.state_dict())
        return None

    def _seek(self, epoch: int, first: int) -> None:
        """Position the iterator so that the next item is item `first` of `epoch`."""
        snapshot = self._snapshots.get((epoch, first), _Snapshot())
        rewinds = self.restartable or snapshot.state is not None
        starts = self._epoch != epoch or (self._given > first and rewinds)
        if starts:
            self._given, self._checksum, self._ended = 0, 0, False
            if first and (snapshot.ended or snapshot.state is not None):
                self._given, self._checksum, self._ended = (
                    first,
                    snapshot.checksum or 0,
                    snapshot.ended,
                )
                if not snapshot.ended:
                    self._source.load_state_dict(copy.deepcopy(snapshot.state))
            self._iterator, self._epoch = iter(() if self._ended else self._start()), epoch
        self.spent = not self.restartable
        while self._given < first and self._take() is not ENDED:
            pass
        if starts and snapshot.checksum not in (None, self._checksum) and not self._ordered:
            note(
                "external_source gave other items when it was started again to resume, so the "
                f"rest of this epoch may repeat some samples and miss others; {_OWN_STATE}"
            )

    def forget_before(self, step: PipelineStep) -> None:
        for place in list(self._snapshots):
            if place < self._place(step):
                self._snapshots.pop(place, None)

    def state(self, step: PipelineStep) -> dict[str, Any]:
        snapshot = self._snapshots.get(self._place(step))
        if self._ordered or snapshot is None or not step.position:
            return {}
        return copy.deepcopy(snapshot._asdict())

    def restorer(
        self, step: PipelineStep, state: Mapping[str, Any], own: bool
    ) -> Callable[[], None]:
        snapshot = _Snapshot(
            **{key: state[key] for key in _Snapshot._fields if own and key in state}
        )
        if snapshot.state is not None and not self._stateful:
            raise ArgumentError(
                "the state holds that of a source with a state_dict, but this source has none; "
                "build the pipeline as it was"
            )
        if self.spent and snapshot.state is None:
            raise ArgumentError(
                "an iterator that has been read cannot be wound back; load the state into a new "
                "pipeline, or give external_source a list or a generator function"
            )

        def restore() -> None:
            self._snapshots, self._epoch = {self._place(step): snapshot}, None
            if step.position and not (own or self._ordered):
                note(
                    "the state is another rank's, so external_source is started again and wound "
                    "forward, which is right only if it repeats its order; otherwise save a state "
                    "on each rank, and load each rank's own"
                )

        return restore


def _checksum(item: Any, checksum: int) -> int:
    """Continue a checksum with a few thousand of an item's values."""
    if isinstance(item, tuple | list):
        for part in item[:_FIRST_CHECKED]:
            checksum = _checksum(part, checksum)
        return checksum
    # The item may be on a GPU, or may not be an array.
    with suppress(TypeError, ValueError, RuntimeError):
        values = np.frombuffer(item, np.uint8) if isinstance(item, bytes) else np.asarray(item)
        if not values.dtype.hasobject:
            return zlib.crc32(values.flat[:: values.size // 4096 + 1].tobytes(), checksum)
    return checksum
