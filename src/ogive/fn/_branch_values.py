"""The value that a variable or a function's result has after a conditional's branches.

A value that differs between the branches becomes a node, which chooses for each sample.
"""

import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, SupportsInt

from ogive.core.adopt import is_array
from ogive.core.arithmetic import Arithmetic
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn._conditionals import chosen, truths
from ogive.graph.node import Branch, Choice, Node, Path, inside


class NodeWrapper(Arithmetic):
    """A node as another API presents it, such as DALI's `DataNode`."""

    _node: Node

    def _applied(self, name: str, function: Callable[..., Node], inputs: Sequence[Any]) -> Any:
        """Call a native `function` on `inputs`, which may be wrapped, and wrap its result."""
        raise NotImplementedError


class Unset(NamedTuple):
    """The value of a variable that may not be read, with the error for reading it."""

    error: Exception


def is_node(value: Any) -> bool:
    return isinstance(value, Node | NodeWrapper)


def applied(name: str, function: Callable[..., Node], *inputs: Any) -> Any:
    wrapper = next((x for x in inputs if isinstance(x, NodeWrapper)), None)
    return function(*inputs) if wrapper is None else wrapper._applied(name, function, inputs)


class _Case(NamedTuple):
    """The value that something has for the samples that take a path."""

    path: Path
    conditions: tuple[Any, ...]
    """The condition of each branch on the path, as the user's code holds it."""
    value: Any


class Conditional:
    """One conditional of the source. Its branch 1 is the true one."""

    def __init__(self, name: str, condition: Any) -> None:
        node = condition if isinstance(condition, Node) else condition._node
        self._condition, self._choice = condition, Choice(node, 2, truths, name, written=True)

    def run(self, number: int, block: Callable[[], Any]) -> Any:
        with inside(Branch(self._choice, number)):
            return block()

    def case(self, number: int, value: Any) -> _Case:
        return _Case((Branch(self._choice, number),), (self._condition,), value)

    def merge(self, what: str, false: Any, true: Any) -> Any:
        return merged(what, [self.case(0, false), self.case(1, true)])

    def returns(self, number: int, result: Any) -> list[_Case]:
        """Return a case for each `return` in a branch, given the function's result after it."""
        outer = self.case(number, result)
        if not isinstance(result, Returns):
            return [outer]
        return [
            _Case(outer.path + x.path, outer.conditions + x.conditions, x.value)
            for x in result.cases
        ]


class Returns(NamedTuple):
    """The result of a function that has not reached a `return` outside a conditional."""

    cases: Sequence[_Case] = ()
    """The `return` statements so far. No sample reaches two of them."""


def returned(result: Any, always: Any) -> Any:
    """Return what a function gives its caller. `always` is True if all paths `return`."""
    if not isinstance(result, Returns):
        return result
    return merged("the result", result.cases, always is True) if result.cases else None


def merged(what: str, cases: Sequence[_Case], complete: bool = True) -> Any:
    """Return the value of `what` after the branches. Tuples, lists and dicts merge by item."""
    first, keys = cases[0].value, _keys(cases[0].value)
    others = [case.value for case in cases if not _is_same(case.value, first)]
    if not others and (complete or not (keys or _is_value(first))):
        return first
    if any(isinstance(x, Unset) for x in (first, *others)):
        raise ArgumentError(
            f"if: {what} is set in only one branch; set it in both, or before the `if`"
        )
    for other in others:
        if _keys(other) != keys:
            raise ArgumentError(f"{_differing(what, first, other)}; give both one structure")
        if keys is None and not (_is_value(first) and _is_value(other)):
            raise ArgumentTypeError(
                f"{_differing(what, first, other)}, but only operators' outputs, numbers and "
                "arrays can differ between samples; use it inside the branches"
            )
    if keys is None:
        return chosen_by_case(f"if, for {what}", cases)
    items = {
        key: merged(f"{what}[{key!r}]", [x._replace(value=x.value[key]) for x in cases], complete)
        for key in keys
    }
    return (
        items if isinstance(first, dict) else getattr(first, "_make", type(first))(items.values())
    )


def chosen_by_case(name: str, cases: Sequence[_Case]) -> Any:
    paths, conditions, values = zip(*cases, strict=True)

    def add(*inputs: Any) -> Node:
        return chosen(name, paths, inputs[: len(values)])

    return applied(name, add, *values, *(x for some in conditions for x in some))


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, int | float | str) and type(a) is type(b) and a == b)


def _is_value(value: Any) -> bool:
    return is_node(value) or is_array(value) or isinstance(value, SupportsInt)


def _differing(what: str, a: Any, b: Any) -> str:
    return f"if: {what} is {reprlib.repr(a)} in one branch and {reprlib.repr(b)} in another"


def _keys(value: Any) -> Any:
    """Return the keys of a dict or the indices of a list or tuple, and otherwise None."""
    if isinstance(value, dict):
        return value.keys()
    return range(len(value)) if isinstance(value, list | tuple) else None
