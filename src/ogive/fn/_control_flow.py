"""What `if`, `and`, `or` and `not` do when their condition is an operator's output.

`fn/_rewriting.py` turns those constructs into calls of the functions here. Both branches of an `if`
run once, while the graph is defined, and each variable that they change becomes a choice between
its two values.
"""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from ogive.core.adopt import is_array
from ogive.core.arithmetic import Arithmetic
from ogive.core.errors import ArgumentError, ArgumentTypeError, OgiveError, missing_extra
from ogive.fn import _arguments as read
from ogive.fn._conditionals import choosing, chosen, truths
from ogive.graph import small
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, Branch, Call, Choice, Node, Operator, inside, operator
from ogive.graph.run import current, refuse

_enabled: ContextVar[bool] = ContextVar("conditionals", default=False)
conditionals_enabled = _enabled.get
"""Whether a pipeline with `enable_conditionals=True` is being defined."""

NOT_RETURNED = object()
"""A function's result, until it reaches a `return`."""
_RESULT = "retval_"
"""The variable in which rewritten code keeps a function's result."""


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


class _Conditional:
    """One conditional of the source. Its branch 1 is the true one."""

    def __init__(self, name: str, condition: Any) -> None:
        node = condition if isinstance(condition, Node) else condition._node
        self._condition, self._choice = condition, Choice(node, 2, truths, name, written=True)

    def run(self, number: int, block: Callable[[], Any]) -> Any:
        with inside(Branch(self._choice, number)):
            return block()

    def choose(self, name: str, false: Any, true: Any) -> Any:
        def add(_: Node, *branches: Any) -> Node:
            return chosen(self._choice, branches, choosing(name))

        return _applied(name, add, self._condition, false, true)

    def merge(self, what: str, false: Any, true: Any) -> Any:
        """Return the value of `what` after the branches. Tuples, lists and dicts merge by item."""
        if false is true or (_is_plain(false) and type(false) is type(true) and false == true):
            return true
        if isinstance(false, Unset) or isinstance(true, Unset):
            raise ArgumentError(
                f"if: {what} is set in only one branch; set it in both, or before the `if`"
            )
        if false is NOT_RETURNED or true is NOT_RETURNED:
            returned = true if false is NOT_RETURNED else false
            if returned is None:
                return NOT_RETURNED
            missing = _missing_like(returned)
            false, true = (missing, true) if false is NOT_RETURNED else (false, missing)
        if (keys := _keys(true)) != _keys(false):
            raise ArgumentError(f"if: {_differing(what, false, true)}; give both one structure")
        if keys is not None:
            return _rebuilt(
                true, {k: self.merge(f"{what}[{k!r}]", false[k], true[k]) for k in keys}
            )
        if not (_is_value(false) and _is_value(true)):
            raise ArgumentTypeError(
                f"if: {_differing(what, false, true)}, but only operators' outputs, numbers and "
                "arrays can differ between samples; use it inside the branches"
            )
        return self.choose(f"if, for {what}", false, true)


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str | bytes)


def _is_value(value: Any) -> bool:
    return _is_node(value) or is_array(value) or hasattr(value, "__float__")


def _differing(what: str, false: Any, true: Any) -> str:
    return f"{what} is {reprlib.repr(true)} in one branch and {reprlib.repr(false)} in the other"


def _keys(value: Any) -> Any:
    """Return the keys of a dict or the indices of a list or tuple, and otherwise None."""
    if isinstance(value, dict):
        return value.keys()
    return range(len(value)) if isinstance(value, list | tuple) else None


def _rebuilt(like: Any, items: dict[Any, Any]) -> Any:
    if isinstance(like, dict):
        return items
    return getattr(like, "_make", type(like))(items.values())


def _missing_like(value: Any) -> Any:
    """Return a result with the structure of `value`, for the samples that have yet to return.

    A later `return` replaces it. It is an error only if some sample reaches none.
    """
    if (keys := _keys(value)) is not None:
        return _rebuilt(value, {k: _missing_like(value[k]) for k in keys})
    return Node(Call(Operator("if", _not_returned)), 0, UNKNOWN) if _is_value(value) else value


def _not_returned() -> Lazy:
    raise ArgumentError(f"{current().sample(0)} reaches no `return`; return a value on every path")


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
    conditional.run(1, body)
    true = get_state()
    set_state(before)
    conditional.run(0, orelse)
    after = list(get_state())
    for i, name in enumerate(names[:used_later]):
        try:
            what = "the result" if name == _RESULT else name
            after[i] = conditional.merge(what, after[i], true[i])
        except OgiveError as error:
            if name == _RESULT or not name.isidentifier():
                raise
            # Which variables are used later is only estimated, so wait until this one is read.
            after[i] = Unset(error)
    return set_state(after)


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

    if name == "and":
        return conditional.choose(name, np.array(False), conditional.run(1, checked))
    return conditional.choose(name, conditional.run(0, checked), np.array(True))


def and_(left: Callable[[], Any], right: Callable[[], Any]) -> Any:
    return _short_circuit("and", x, right) if _is_node(x := left()) else x and right()


def or_(left: Callable[[], Any], right: Callable[[], Any]) -> Any:
    return _short_circuit("or", x, right) if _is_node(x := left()) else x or right()


def not_(x: Any) -> Any:
    return _applied("not", _negated, x) if _is_node(x) else not x
