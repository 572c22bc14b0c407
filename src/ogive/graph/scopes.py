"""Deciding on which samples each call of a graph runs.

A call's *scope* is a set of conditions, such as "the coin came up true". A call gets the conditions
that all of its consumers share, so one that feeds only a branch runs only on that branch's samples.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ogive.core.errors import ArgumentError
from ogive.graph.node import Call, Choice, Node, Operator, Path

Scope: TypeAlias = frozenset[tuple[Choice, frozenset[int]]]
"""The samples for which each of some choices picks one of the given branches."""

EVERY_SAMPLE: Scope = frozenset()


class Schedule(NamedTuple):
    """What must run to compute some nodes."""

    scopes: dict[Call, Scope]
    """The scope of each call, in an order in which the calls can run."""
    branches: dict[Call, list[Scope]]
    """The scope of each branch, for the calls that choose between branches."""
    uses: Counter[int]
    """The number of consumers of each node, by its id."""


def schedule(outputs: Sequence[Node], sinks: Sequence[Call], calls: Sequence[Call]) -> Schedule:
    """Schedule those of `calls`, in their order of creation, that `outputs` and `sinks` need."""
    wanted = {node._call: EVERY_SAMPLE for node in outputs}
    scopes: dict[Call, Scope] = {}
    branches: dict[Call, list[Scope]] = {}
    uses, kept = Counter(map(id, outputs)), set(sinks)

    def want(call: Call, scope: Scope) -> None:
        wanted[call] = _either(wanted[call], scope) if call in wanted else scope

    def follow(scope: Scope, path: Path) -> Scope:
        """Ask for each condition on a path, and return the scope at its end."""
        for branch in path:
            want(branch.choice.node._call, scope)
            scope = _within(scope, (branch,))
        return scope

    for call in reversed(calls):
        if call in kept:
            want(call, _within(EVERY_SAMPLE, call.branches))
        if call not in wanted:
            continue
        scope = scopes[call] = _scope_of(call, wanted[call])
        uses.update(set(map(id, call.read)))
        if call.branches and scope == _within(EVERY_SAMPLE, call.branches):
            # No consumer may be left to ask for these conditions on all of this call's samples.
            follow(EVERY_SAMPLE, call.branches)
        if call.paths:
            branches[call] = [follow(scope, path) for path in call.paths]
            for x, own in zip(call.inputs, branches[call], strict=True):
                if isinstance(x, Node):
                    want(x._call, own)
        else:
            for node in call.nodes:
                want(node._call, scope)
    return Schedule({call: scopes[call] for call in _ordered(scopes)}, branches, uses)


def _scope_of(call: Call, wanted: Scope) -> Scope:
    """Return the scope of a call whose consumers want the samples `wanted`."""
    operator = call.operator
    if not isinstance(operator, Operator):
        return EVERY_SAMPLE
    written, whole_batch = (
        _within(EVERY_SAMPLE, call.branches),
        operator.whole_batch(call.arguments),
    )
    if _either(written, wanted) != written and (call.nodes or whole_batch):
        raise ArgumentError(
            f"the output of {operator.name} is computed inside a branch of an `if`, but is used "
            "outside it; assign it to a variable that every branch sets"
        )
    # The user's own function is called on every sample that reaches the line where it is written.
    in_later_if = {choice for choice, _ in wanted if choice.written} - dict(written).keys()
    return written if whole_batch or (operator.effects and in_later_if) else wanted


def _within(scope: Scope, path: Path) -> Scope:
    allowed = dict(scope)
    for choice, number in path:
        allowed[choice] = frozenset({number}).intersection(allowed.get(choice, {number}))
    return frozenset(allowed.items())


def _either(a: Scope, b: Scope) -> Scope:
    """Return the narrowest scope that has the samples of both."""
    if not (a and b):
        return EVERY_SAMPLE
    other = dict(b)
    shared = ((choice, own | other[choice]) for choice, own in a if choice in other)
    return frozenset((choice, both) for choice, both in shared if len(both) < choice.ways)


def _ordered(scopes: dict[Call, Scope]) -> list[Call]:
    """Return the calls in the order of creation, but each after the conditions of its scope."""
    done: dict[Call, None] = {}
    waiting = list(scopes)  # The earliest call is the last, and so the first to be taken.
    while waiting:
        call = waiting[-1]
        needs = {x._call for x in (*call.nodes, *(choice.node for choice, _ in scopes[call]))}
        if missing := [x for x in needs if x not in done]:
            waiting += sorted(missing, key=lambda x: -x.serial)
        else:
            done[waiting.pop()] = None
    return list(done)
