"""What `if`, `and`, `or` and `not` do when their condition is an operator's output.

`fn/_rewriting.py` turns those constructs into calls of the functions here. Both branches of an `if`
run once, while the graph is defined, and each variable that they change becomes a choice between
its two values.
"""

from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from ogive.core.errors import ArgumentTypeError, OgiveError, missing_extra
from ogive.fn import _arguments as read
from ogive.fn._branch_values import (
    Conditional,
    Returns,
    Unset,
    applied,
    chosen_by_case,
    is_node,
    merged,
)
from ogive.fn._conditionals import truths
from ogive.fn._containers import Containers
from ogive.graph import small
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import refuse

_enabled: ContextVar[bool] = ContextVar("conditionals", default=False)
conditionals_enabled = _enabled.get
"""Whether a pipeline with `enable_conditionals=True` is being defined."""

RESULT = "retval_"
"""The variable in which rewritten code keeps a function's result."""
HAS_RETURNED = "do_return"
"""The variable in which it notes that a `return` was reached."""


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
    if not is_node(condition):
        return body() if condition else orelse()
    conditional, before = Conditional("if", condition), get_state()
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
            state[i] = merged(name, needed or cases, complete=len(needed) != 1)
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
    while is_node(condition := goes_on is None or goes_on()) or condition:
        if is_node(condition) and not isinstance(items, Sized):  # It might never end.
            raise ArgumentTypeError(
                "a loop that only some samples leave needs a length; loop over a list or a range"
            )
        if (item := next(iterator, iterator)) is iterator:
            break
        if_statement(condition, partial(body, item), lambda: None, *state)


def if_expression(
    condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any], _: str = ""
) -> Any:
    if not is_node(condition):
        return if_true() if condition else if_false()
    conditional = Conditional("if", condition)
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
    conditional = Conditional(name, applied(name, as_bool, left))

    def checked() -> Any:
        return applied(name, as_bool, x) if is_node(x := right()) else as_bool(x)

    undecided = int(name == "and")
    decided = conditional.case(1 - undecided, np.array(not undecided))
    return chosen_by_case(
        name, [decided, conditional.case(undecided, conditional.run(undecided, checked))]
    )


def and_(left: Callable[[], Any], right: Callable[[], Any]) -> Any:
    return _short_circuit("and", x, right) if is_node(x := left()) else x and right()


def or_(left: Callable[[], Any], right: Callable[[], Any]) -> Any:
    return _short_circuit("or", x, right) if is_node(x := left()) else x or right()


def not_(x: Any) -> Any:
    return applied("not", _negated, x) if is_node(x) else not x
