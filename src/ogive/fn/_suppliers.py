"""Adapters that give `external_source` one interface to queues, functions and datasets.

The adapter for iterables is in `_iteration`.
"""

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ogive.core import pool
from ogive.core.errors import ArgumentTypeError
from ogive.core.placement import on_this_stream
from ogive.graph.feed import PipelineStep
from ogive.sources.faults import note

ENDED = object()


class SampleInfo(NamedTuple):
    idx_in_epoch: int
    idx_in_batch: int
    iteration: int
    epoch_idx: int


class BatchInfo(NamedTuple):
    iteration: int
    epoch_idx: int


class SourceAdapter:
    """The interface through which `external_source` reads items, which are batches or samples."""

    restartable = True
    parallel = False
    length: int | None = None
    """How many items an epoch has."""
    spent = False
    """Whether it has consumed items that it cannot repeat, so that no state can be loaded."""

    def items(self, step: PipelineStep) -> Iterator[Any]:
        """Yield the step's batch, or its samples.

        At the end of an epoch there may be fewer or none.
        """
        raise NotImplementedError

    def forget_before(self, step: PipelineStep) -> None:
        """Discard what is kept for the steps before `step`."""

    def state(self, step: PipelineStep) -> dict[str, Any]:
        """Return what it needs, beside `step`, to resume there."""
        return {}

    def restorer(
        self, step: PipelineStep, state: Mapping[str, Any], own: bool
    ) -> Callable[[], None]:
        """Validate a state and return a function that restores it.

        `own` means this rank saved it.
        """
        return lambda: None


class QueueAdapter(SourceAdapter):
    """The batches that `Pipeline.feed_input` has queued."""

    restartable = False

    def __init__(self, repeat_last: bool) -> None:
        self.waiting: deque[Any] = deque()
        self._repeats, self.last = repeat_last, None

    def items(self, step: PipelineStep) -> Iterator[Any]:
        item = self.waiting.popleft() if self.waiting else self.last
        self.last = item if self._repeats else None
        yield item


class FunctionAdapter(SourceAdapter):
    """A function that takes either no argument or the position in the epoch."""

    def __init__(
        self, function: Callable[..., Any], batches: bool, info: bool, parallel: bool
    ) -> None:
        self._function, self._batches, self._info = function, batches, info
        self.restartable = takes_argument(function)
        self.parallel = parallel and self.restartable and not batches

    def restorer(
        self, step: PipelineStep, state: Mapping[str, Any], own: bool
    ) -> Callable[[], None]:
        def restore() -> None:
            if step.position and not self.restartable:
                note(
                    "external_source's function takes no argument, so it cannot be told where to "
                    "resume; let it take the sample's or batch's place, or restore it yourself"
                )

        return restore

    def _item(self, place: Any) -> Any:
        try:
            return self._function(place) if self.restartable else self._function()
        except StopIteration:
            return ENDED

    def items(self, step: PipelineStep) -> Iterator[Any]:
        places: list[Any] = [
            BatchInfo(step.iteration, step.epoch) if self._info else step.iteration
        ]
        if not self._batches:
            places = [
                SampleInfo(step.position + i, i, step.iteration, step.epoch)
                for i in range(step.size)
            ]
        take = on_this_stream(step.gpu, self._item) if self.parallel else self._item
        for item in pool.each(take, places, step.threads) if self.parallel else map(take, places):
            if item is ENDED:
                return
            yield item


def takes_argument(function: Callable[..., Any]) -> bool:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # A built-in.
        return False
    required = [x for x in parameters if x.default is x.empty and "VAR" not in x.kind.name]
    if len(required) > 1:
        raise ArgumentTypeError(f"source must take one argument or none, not {len(required)}")
    return bool(required)


def indexed(dataset: Any, quiet: bool, batches: bool, parallel: bool) -> SourceAdapter:
    """Read a map-style dataset by index, up to its length, since many never raise `IndexError`."""

    def item(place: SampleInfo | BatchInfo) -> Any:
        index = place.idx_in_epoch if isinstance(place, SampleInfo) else place.iteration
        if not (length := len(dataset)) or (index >= length and not quiet):
            raise StopIteration
        return dataset[index % length]

    adapter = FunctionAdapter(item, batches, True, parallel)
    adapter.length = len(dataset)
    return adapter
