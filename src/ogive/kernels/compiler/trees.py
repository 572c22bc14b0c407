"""Nested tuples. A kernel's tuples and records exist only during translation, as such trees."""

from collections.abc import Callable, Iterator
from typing import Any


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, tuple):
        for item in tree:
            yield from leaves(item)
    else:
        yield tree


def mapped(function: Callable[..., Any], *trees: Any) -> Any:
    """Return a tree shaped like those given, with `function` of each set of their leaves."""
    first = trees[0]
    if not any(isinstance(tree, tuple) for tree in trees):
        return function(*trees)
    if any(type(tree) is not type(first) or len(tree) != len(first) for tree in trees):
        raise TypeError("the tuples differ in length or kind")
    items = [mapped(function, *each) for each in zip(*trees, strict=True)]
    return getattr(first, "_make", tuple)(items)
