"""The kinds of thing that `external_source` takes its items from."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from ogive.core import pool
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.graph.feed import Step

_ENDED = object()


class SampleInfo(NamedTuple):
    idx_in_epoch: int
    idx_in_batch: int
    iteration: int
    epoch_idx: int


class BatchInfo(NamedTuple):
    iteration: int
    epoch_idx: int


class Supplier:
    restartable = True
    length: int | None = None
    """How many items an epoch has."""

    def items(self, step: Step, batches: bool) -> Iterator[Any]:
        """Yield the step's batch, or its samples; fewer at the end of an epoch."""
        raise NotImplementedError


class Queue(Supplier):
    """Batches that are fed by name."""

    restartable = False

    def __init__(self, repeat_last: bool) -> None:
        self.waiting: deque[Any] = deque()
        self._repeats, self.last = repeat_last, None

    def items(self, step: Step, batches: bool) -> Iterator[Any]:
        item = self.waiting.popleft() if self.waiting else self.last
        self.last = item if self._repeats else None
        yield item


class Function(Supplier):
    """A function of no argument, or of the place in the epoch."""

    def __init__(self, function: Callable[..., Any], info: bool, parallel: bool) -> None:
        self._function, self._info, self._parallel = function, info, parallel
        self.restartable = _takes_argument(function)

    def _item(self, place: Any) -> Any:
        try:
            return self._function(place) if self.restartable else self._function()
        except StopIteration:
            return _ENDED

    def items(self, step: Step, batches: bool) -> Iterator[Any]:
        places: list[Any] = [
            BatchInfo(step.iteration, step.epoch) if self._info else step.iteration
        ]
        if not batches:
            places = [
                SampleInfo(step.position + i, i, step.iteration, step.epoch)
                for i in range(step.size)
            ]
        parallel = self._parallel and self.restartable
        for item in (
            pool.each(self._item, places, step.threads) if parallel else map(self._item, places)
        ):
            if item is _ENDED:
                return
            yield item


def _takes_argument(function: Callable[..., Any]) -> bool:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # A built-in.
        return False
    required = [x for x in parameters if x.default is x.empty and "VAR" not in x.kind.name]
    if len(required) > 1:
        raise ArgumentTypeError(f"source must take one argument or none, not {len(required)}")
    return bool(required)


class Iteration(Supplier):
    """An iterable, or a generator function, which is started again for each epoch."""

    def __init__(self, source: Any, quiet: bool) -> None:
        generates = inspect.isgeneratorfunction(source)
        self._start: Callable[[], Iterable[Any]] = source if generates else lambda: source
        self._quiet = quiet
        self._iterator: Iterator[Any] = iter(())
        self._at: tuple[int, int] | None = None
        """The epoch, and how many items it has given."""
        self.restartable = not isinstance(source, Iterator)
        self.length = len(source) if hasattr(source, "__len__") and self.restartable else None
        if quiet and inspect.isgenerator(source):
            raise ArgumentError("a generator cannot cycle; pass its function, without calling it")

    def _all(self) -> Iterator[Any]:
        while True:
            empty = True
            for item in self._start():
                empty = False
                yield item
            if empty or not self._quiet:
                return

    def items(self, step: Step, batches: bool) -> Iterator[Any]:
        wanted = step.iteration if batches else step.position
        if self._at is None or self._at[0] != step.epoch or self._at[1] > wanted:
            self._iterator, self._at = self._all(), (step.epoch, 0)
        skipped = wanted - self._at[1]
        for item in islice(self._iterator, skipped, skipped + (1 if batches else step.size)):
            self._at = step.epoch, (wanted := wanted + 1)
            yield item


def supplier_of(source: Any, quiet: bool, info: bool, parallel: bool) -> Supplier:
    if inspect.isgeneratorfunction(source) or isinstance(source, Iterable):
        if isinstance(source, str | bytes | dict):
            raise ArgumentTypeError(f"source must give arrays, not be a {type(source).__name__}")
        return Iteration(source, quiet)
    if callable(source):
        return Function(source, info, parallel)
    if hasattr(source, "__getitem__"):  # A dataset.
        return Iteration(source, quiet)
    raise ArgumentTypeError(
        f"source is a function, an iterable or a generator function, not a {type(source).__name__}"
    )
