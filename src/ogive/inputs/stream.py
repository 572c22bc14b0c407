"""Streams: data that arrives a batch of arrays at a time."""

import inspect
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ogive.core.adopt import is_array
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentTypeError
from ogive.inputs.libraries import library_of


@dataclass(frozen=True)
class Stream:
    open: Callable[[], Iterable[Sequence[Any]]]
    """Starts a pass. An item is a batch: some arrays of any shapes, each of which `per` indexes.

    Batches are requested on the caller's thread, and each need only last until the next request.
    """
    replayable: bool
    """Whether `open` may be called again, and then gives the same values, in any order."""
    layout: Callable[[], str | None] = lambda: None
    """The letters of each array, if it has any. Asked once the first batch has been read."""
    skipped: Callable[[], tuple[str, ...]] = tuple
    """What was left out as broken. Asked after the last pass."""


def once(arrays: Iterable[Any]) -> Stream:
    """Return the stream of an iterable of arrays."""
    layouts: set[str] = set()
    return Stream(lambda: _batches(arrays, layouts), False, lambda: max(layouts, default=None))


def replayed(function: Callable[[], Any]) -> Stream:
    """Return the stream of a function that returns a fresh iterator of arrays."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        inspect.signature(function).bind()
    except TypeError:
        raise ArgumentTypeError(
            f"a function given as data is called with no arguments, but {name} needs some; "
            "pass lambda: function(...)"
        ) from None
    except ValueError:  # A built-in, which has no signature.
        pass

    def open() -> Iterator[Sequence[Any]]:
        arrays = function()
        if is_array(arrays) or isinstance(arrays, Mapping | str) or not _iterates(arrays):
            raise ArgumentTypeError(
                f"a function given as data returns an iterator of arrays, but {name} returned "
                f"a {type(arrays).__name__}; yield the arrays, or pass the result itself"
            )
        return _batches(arrays, layouts)

    layouts: set[str] = set()
    return Stream(open, True, lambda: max(layouts, default=None))


def _iterates(arrays: object) -> bool:
    """A class that is indexed but is no sequence, such as `Stats`, sets `__iter__` to None."""
    return getattr(arrays, "__iter__", getattr(arrays, "__getitem__", None)) is not None


def _batches(arrays: Iterable[Any], layouts: set[str]) -> Iterator[Sequence[Any]]:
    """Yield each array, or the samples of each `Batch`, whose layout is added to `layouts`."""
    for item in arrays:
        if not (is_array(item) or library_of(item)):
            raise ArgumentTypeError(
                f"a stream gives arrays, but this one gave {_described(item)}; pass {_remedy(item)}"
            )
        if isinstance(item, Batch) and item.layout:
            layouts.add(item.layout)
        yield list(item) if isinstance(item, Batch) else (item,)
        del item  # The stream can then make the next in the same, warm, memory.


def _described(item: Any) -> str:
    kind = type(item).__name__
    if isinstance(item, list | tuple | Mapping):
        return f"a {kind} of {len(item)}"
    return f"the {kind} {reprlib.repr(item)}"


def _remedy(item: Any) -> str:
    if isinstance(item, list | tuple | Mapping):
        entries = item.items() if isinstance(item, Mapping) else enumerate(item)
        if keys := [key for key, entry in entries if is_array(entry)]:
            return f"the part to measure, such as (batch[{keys[0]!r}] for batch in loader)"
    return "(np.asarray(item) for item in stream), or a list if they are numbers"
