"""Calling a user's function, and unpacking its outputs."""

from collections.abc import Callable, Sequence
from typing import Any

from ogive.core.errors import ArgumentError, DataError


def called(where: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the function's result. Its exceptions keep their types, and say `where` in a note."""
    try:
        return function(*arguments)
    except StopIteration as error:  # It would be mistaken for the end of an epoch.
        raise RuntimeError(f"{where}: the function raised StopIteration") from error
    except Exception as error:
        error.add_note(f"in {where}")
        raise


def split(item: Any, count: int, who: str) -> Sequence[Any]:
    """Return the `count` outputs in an item. A single output need not be wrapped in a tuple."""
    if count == 1 and item is not None and not isinstance(item, tuple):
        return [item]
    if isinstance(item, tuple | list) and len(item) == count:
        return item
    found = len(item) if isinstance(item, tuple | list) else int(item is not None)
    raise DataError(
        f"{who} gave {found} output{'s' * (found != 1)}, but num_outputs is {count}; "
        "several come as a tuple"
    )


def for_each_output(name: str, value: Any, count: int) -> list[Any]:
    """Expand an argument to one value per output. A short list is padded with None."""
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) > count:
        raise ArgumentError(f"{name} has {len(value)} entries, but num_outputs is {count}")
    return [*value, *[None] * (count - len(value))]
