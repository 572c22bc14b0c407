"""The kinds of thing that `external_source` takes its items from."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ogive.core import pool
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.core.placement import on_this_stream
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
    spent = False
    """Whether it has given items that it cannot give again, so that no state can be loaded."""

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
        take = on_this_stream(step.gpu, self._item) if parallel else self._item
        for item in pool.each(take, places, step.threads) if parallel else map(take, places):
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
        if generates and _takes_argument(source):
            raise ArgumentTypeError("a generator function gets no argument; use functools.partial")
        self._start: Callable[[], Iterable[Any]] = source if generates else lambda: source
        self._quiet = quiet
        self._iterator: Iterator[Any] = iter(())
        self._epoch: int | None = None
        self._given = 0
        self.restartable = not isinstance(source, Iterator)
        self.length = len(source) if hasattr(source, "__len__") and self.restartable else None
        if quiet and inspect.isgenerator(source):
            raise ArgumentError("a generator cannot cycle; pass its function, without calling it")

    def _take(self) -> Any:
        self._given += 1  # An item that raises counts too.
        item = next(self._iterator, _ENDED)
        if item is _ENDED and self._quiet:
            self._iterator = iter(self._start())
            item = next(self._iterator, _ENDED)
        if item is _ENDED:  # Some iterators would start again if they were asked once more.
            self._iterator, self._given = iter(()), self._given - 1
        return item

    def items(self, step: Step, batches: bool) -> Iterator[Any]:
        first = step.iteration if batches else step.position
        if self._epoch != step.epoch or (self._given > first and self.restartable):
            self._iterator, self._epoch, self._given = iter(self._start()), step.epoch, 0
        self.spent = not self.restartable
        while self._given < first and self._take() is not _ENDED:
            pass
        for _ in range(1 if batches else step.size):
            if (item := self._take()) is _ENDED:
                return
            yield item


def _indexed(dataset: Any, quiet: bool, parallel: bool) -> Supplier:
    """Read a dataset up to its length, since many raise no IndexError past it."""

    def item(place: SampleInfo | BatchInfo) -> Any:
        index = place.idx_in_epoch if isinstance(place, SampleInfo) else place.iteration
        if not (length := len(dataset)) or (index >= length and not quiet):
            raise StopIteration
        return dataset[index % length]

    supplier = Function(item, True, parallel)
    supplier.length = len(dataset)
    return supplier


def supplier_of(source: Any, quiet: bool, info: bool, parallel: bool) -> Supplier:
    if inspect.isgeneratorfunction(source) or isinstance(source, Iterable):
        if isinstance(source, str | bytes | dict) or getattr(source, "ndim", 1) == 0:
            raise ArgumentTypeError(f"source must give arrays, not be one {type(source).__name__}")
        return Iteration(source, quiet)
    if callable(source):
        return Function(source, info, parallel)
    if hasattr(source, "__getitem__"):
        sized = hasattr(source, "__len__")
        return _indexed(source, quiet, parallel) if sized else Iteration(source, quiet)
    raise ArgumentTypeError(
        f"source is a function, an iterable or a generator function, not a {type(source).__name__}"
    )
