"""What `if`, `and`, `or` and `not` do when their condition is an operator's output.

`fn/_rewriting.py` turns those constructs into calls of the functions here. Both branches of an `if`
run once, while the graph is defined, and each variable that they change becomes a choice between
its two values.
"""

import reprlib
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, SupportsInt

import numpy as np

from ogive.core.adopt import is_array
from ogive.core.arithmetic import Arithmetic
from ogive.core.errors import ArgumentError, ArgumentTypeError, OgiveError, missing_extra
from ogive.fn import _arguments as read
from ogive.fn._conditionals import chosen, truths
from ogive.fn._containers import Containers
from ogive.graph import small
from ogive.graph.lazy import Lazy
from ogive.graph.node import Branch, Choice, Node, Path, inside, operator
from ogive.graph.run import refuse

_enabled: ContextVar[bool] = ContextVar("conditionals", default=False)
conditionals_enabled = _enabled.get
"""Whether a pipeline with `enable_conditionals=True` is being defined."""

RESULT = "retval_"
"""The variable in which rewritten code keeps a function's result."""
HAS_RETURNED = "do_return"
"""The variable in which it notes that a `return` was reached."""


class NodeWrapper(Arithmetic):
    """A node as another API presents it, such as DALI's `DataNode`."""

    _node: Node

    def _applied(self, name: str, function: Callable[..., Node], inputs: Sequence[Any]) -> Any:
        """Call a native `function` on `inputs`, which may be wrapped, and wrap its result."""
        raise NotImplementedError


class Unset(NamedTuple):
    """The value of a variable that may not be read, with the error for reading it."""

    error: Exception


@contextmanager
def enabled() -> Iterator[None]:
    token = _enabled.set(True)
    try:
        yield
    finally:
        _enabled.reset(token)


def converted_if_enabled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a user's function with its conditionals rewritten, if the pipeline asks for it."""
    return with_conditionals(function) if conditionals_enabled() else function


def with_conditionals(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a version of `function` that can branch on nodes, as can the functions it calls."""
    try:
        from ogive.fn._rewriting import converted_call
    except ImportError as error:
        raise missing_extra("enable_conditionals needs diastatic-malt", "conditionals") from error

    def call(*arguments: Any, **named: Any) -> Any:
        with enabled():
            return converted_call(function, arguments, named)

    return call


def _is_node(value: Any) -> bool:
    return isinstance(value, Node | NodeWrapper)


def _applied(name: str, function: Callable[..., Node], *inputs: Any) -> Any:
    wrapper = next((x for x in inputs if isinstance(x, NodeWrapper)), None)
    return function(*inputs) if wrapper is None else wrapper._applied(name, function, inputs)


class _Case(NamedTuple):
    """The value that something has for the samples that take a path."""

    path: Path
    conditions: tuple[Any, ...]
    """The condition of each branch on the path, as the user's code holds it."""
    value: Any


class _Conditional:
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
        return _merged(what, [self.case(0, false), self.case(1, true)])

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
    return _merged("the result", result.cases, always is True) if result.cases else None


def _merged(what: str, cases: Sequence[_Case], complete: bool = True) -> Any:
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
        return _chosen(f"if, for {what}", cases)
    items = {
        key: _merged(f"{what}[{key!r}]", [x._replace(value=x.value[key]) for x in cases], complete)
        for key in keys
    }
    return (
        items if isinstance(first, dict) else getattr(first, "_make", type(first))(items.values())
    )


def _chosen(name: str, cases: Sequence[_Case]) -> Any:
    paths, conditions, values = zip(*cases, strict=True)

    def add(*inputs: Any) -> Node:
        return chosen(name, paths, inputs[: len(values)])

    return _applied(name, add, *values, *(x for some in conditions for x in some))


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, int | float | str) and type(a) is type(b) and a == b)


def _is_value(value: Any) -> bool:
    return _is_node(value) or is_array(value) or isinstance(value, SupportsInt)


def _differing(what: str, a: Any, b: Any) -> str:
    return f"if: {what} is {reprlib.repr(a)} in one branch and {reprlib.repr(b)} in another"


def _keys(value: Any) -> Any:
    """Return the keys of a dict or the indices of a list or tuple, and otherwise None."""
    if isinstance(value, dict):
        return value.keys()
    return range(len(value)) if isinstance(value, list | tuple) else None


def if_statement(
    condition: Any,
    body: Callable[[], None],
    orelse: Callable[[], None],
    get_state: Callable[[], Sequence[Any]],
    set_state: Callable[[Sequence[Any]], None],
    names: Sequence[str],
    used_later: int,
) -> None:
    """Run an `if` whose blocks assign the variables `names`. The first `used_later` are merged."""
    if not _is_node(condition):
        return body() if condition else orelse()
    conditional, before = _Conditional("if", condition), get_state()
    containers = Containers(body, orelse)

    def after(number: int, block: Callable[[], None]) -> list[Any]:
        set_state(list(map(_fresh, names, before)))
        conditional.run(number, block)
        state = list(get_state())
        containers.undo(number)
        return state

    true, state = after(1, body), after(0, orelse)
    returning = [dict(zip(names, x, strict=True)).get(HAS_RETURNED) is True for x in (state, true)]
    for i, name in enumerate(names[:used_later]):
        if name == RESULT:
            cases = conditional.returns(0, state[i]) + conditional.returns(1, true[i])
            state[i] = Returns([*before[i].cases, *cases])
            continue
        try:
            cases = [conditional.case(0, state[i]), conditional.case(1, true[i])]
            # A branch that has returned need not set the variables that the code after it reads.
            needed = [
                case
                for case, left in zip(cases, returning, strict=True)
                if not (left and isinstance(case.value, Unset))
            ]
            state[i] = _merged(name, needed or cases, complete=len(needed) != 1)
        except OgiveError as error:
            if not name.isidentifier():
                raise
            # Which variables are used later is only estimated, so wait until this one is read.
            state[i] = Unset(error)
    set_state(state)
    return containers.merge(conditional.merge)


def _fresh(name: str, value: Any) -> Any:
    """Return the value with which a variable enters a branch."""
    if name == RESULT:
        return Returns()
    # `+=` and `|=` change these in place, which the other branch must not see.
    return value.copy() if type(value) in (list, dict, set, np.ndarray) else value


def for_statement(
    items: Any,
    goes_on: Callable[[], Any] | None,
    body: Callable[[Any], None],
    get_state: Callable[[], Sequence[Any]],
    set_state: Callable[[Sequence[Any]], None],
    names: Sequence[str],
    _: Any,
) -> None:
    """Run a `for` loop. Once some samples have left it, each further round is a branch."""
    iterator, state = iter(items), (get_state, set_state, names, len(names))
    while _is_node(condition := goes_on is None or goes_on()) or condition:
        if _is_node(condition) and not isinstance(items, Sized):  # It might never end.
            raise ArgumentTypeError(
                "a loop that only some samples leave needs a length; loop over a list or a range"
            )
        if (item := next(iterator, iterator)) is iterator:
            break
        if_statement(condition, partial(body, item), lambda: None, *state)


def if_expression(
    condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any], _: str = ""
) -> Any:
    if not _is_node(condition):
        return if_true() if condition else if_false()
    conditional = _Conditional("if", condition)
    true = conditional.run(1, if_true)
    return conditional.merge("the value", conditional.run(0, if_false), true)


def _as_bool(name: str) -> Callable[..., Any]:
    """Return an operator that checks an operand of `and` or `or`."""

    def lower(x: Any) -> Lazy:
        flags = truths(x)
        # Python gives back the operand itself, which a bool equals only if it is 0 or 1.
        values = read.each("an operand", x, finite=False)
        refuse(
            values != flags, lambda i: f"{values[i]} is neither true nor false; compare it first"
        )
        return small.holding(flags.astype(bool))

    return operator(name, data=0)(lower)


_AS_BOOL = {name: _as_bool(name) for name in ("and", "or")}
_negated = operator("not", data=0)(lambda x: small.holding(truths(x) == 0))


def _short_circuit(name: str, left: Any, right: Callable[[], Any]) -> Any:
    """Return `left and right()` or `left or right()`. The right side runs only where it matters."""
    as_bool = _AS_BOOL[name]
    conditional = _Conditional(name, _applied(name, as_bool, left))

    def checked() -> Any:
        return _applied(name, as_bool, x) if _is_node(x := right()) else as_bool(x)

    undecided = int(name == "and")
    decided = conditional.case(1 - undecided, np.array(not undecided))
    return _chosen(
        name, [decided, conditional.case(undecided, conditional.run(undecided, checked))]
    )


def and_(left: Callable[[], Any], right: Callable[[], Any]) -> Any:
    return _short_circuit("and", x, right) if _is_node(x := left()) else x and right()


def or_(left: Callable[[], Any], right: Callable[[], Any]) -> Any:
    return _short_circuit("or", x, right) if _is_node(x := left()) else x or right()


def not_(x: Any) -> Any:
    return _applied("not", _negated, x) if _is_node(x) else not x
