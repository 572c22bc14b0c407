"""Following the items of lists and dicts that the branches of an `if` replace.

AutoGraph reports `x[0] = ...`, but not `x[-1] = ...`, `x[i + 1] = ...` or `x.reverse()`. Those are
found by comparing each container with a copy.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Containers:
    """The lists and dicts in the outer variables that some blocks of rewritten code use."""

    def __init__(self, *blocks: Any) -> None:
        self._watched: dict[int, tuple[str, Any, Any]] = {}
        """The name of each container, itself and its copy, by its id."""
        self._replaced: dict[tuple[int, Any], list[Any]] = {}
        """The values of an item after the false and the true branch, by container and key."""
        for block in blocks:
            block = getattr(block, "func", block)  # A loop's body comes as a partial.
            for name, cell in zip(block.__code__.co_freevars, block.__closure__ or (), strict=True):
                with suppress(ValueError):  # The variable may have no value yet.
                    self._watch(name, cell.cell_contents)

    def _watch(self, name: str, value: Any) -> None:
        if type(value) in (list, dict) and id(value) not in self._watched:
            self._watched[id(value)] = name, value, value.copy()
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if type(item) in (list, dict):
                    self._watch(f"{name}[{key!r}]", item)

    def undo(self, number: int) -> None:
        """Note the items that branch `number` has replaced, and put the old ones back."""
        for identity, (_, now, old) in self._watched.items():
            if isinstance(now, dict):
                keys: Any = [key for key in old if key in now]
            else:  # In a list of another length, the items may only have moved.
                keys = range(len(old) if len(now) == len(old) else 0)
            for key in keys:
                if now[key] is not old[key]:
                    self._replaced.setdefault((identity, key), [old[key]] * 2)[number] = now[key]
                    now[key] = old[key]

    def merge(self, merged: Callable[[str, Any, Any], Any]) -> None:
        """Set each replaced item to `merged(its name, its false value, its true value)`."""
        for (identity, key), values in self._replaced.items():
            name, container, _ = self._watched[identity]
            container[key] = merged(f"{name}[{key!r}]", *values)
