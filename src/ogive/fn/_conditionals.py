"""`where`, and the choice between branches that it shares with `if`."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import BOOL, Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, named
from ogive.core.ragged import sizes_of
from ogive.core.samples import as_sample, on_host
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._arithmetic import _broadcast, _promoted, _weak
from ogive.fn._operands import operand
from ogive.graph import pointwise
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, Branch, Call, Choice, Node, Operator, Path, operator
from ogive.graph.run import NotYetKnown, current, refuse
from ogive.graph.subsets import Part, check_alike, difference, emptied, merged, taken


def truths(condition: Any, _: int = 2) -> Array:
    """Return 1 for each sample whose condition is true, and 0 for the others."""
    x = operand(condition, on_host=True)
    refuse(
        sizes_of(x.shapes) != 1,
        lambda i: (
            f"the condition must be one value, but has shape {x.shape(i)}; reduce it, or choose "
            "between elements with fn.where"
        ),
    )
    return np.asarray(read.each("the condition", x, finite=False) != 0, np.int64)


def _truths_if_scalar(condition: Lazy, _: int) -> Array | None:
    return None if condition.ndim else truths(condition)


def _indices(index: Any, ways: int) -> Array:
    picks = read.each("the index", operand(index, on_host=True))
    refuse(
        (picks < 0) | (picks >= ways) | (picks % 1 != 0),
        lambda i: f"there is no branch {picks[i]}; the index must be from 0 to {ways - 1}",
    )
    return picks.astype(np.int64)


def _is_number(value: Any) -> bool:
    return type(value) in (bool, int, float)


def _described(branch: Any) -> Any:
    """Return a `Lazy` or an array with the dtype and rank of a branch, or `UNKNOWN`."""
    if isinstance(branch, Node):
        return branch._known
    return branch if read.varies(branch) else as_sample(on_host(branch), "a branch")


def _holds(dtype: np.dtype[Any], number: Array) -> bool:
    """Whether a number keeps its value in a dtype, apart from the rounding of floats."""
    cast = number.astype(dtype)
    return bool(np.isinf(cast) == np.isinf(number) if dtype.kind == "f" else cast == number)


def _with_arrays(branches: Sequence[Any]) -> list[Any]:
    """Return the branches with each Python number as an array.

    The numbers take the dtype of another branch if that holds them, and are otherwise 32 bits wide.
    """
    if not (numbers := [_described(x) for x in branches if _is_number(x)]):
        return list(branches)
    dtype = reduce(_promoted, map(_weak, numbers)).numpy
    with np.errstate(all="ignore"):
        for other in (_described(x) for x in branches if not _is_number(x)):
            if other is not UNKNOWN:
                own = other.dtype.numpy if isinstance(other, Lazy) else other.dtype
                if all(_holds(own, x) for x in numbers):
                    dtype = own
        return [np.array(x).astype(dtype) if _is_number(x) else x for x in branches]


def _picked(picks: Array, branches: Sequence[Any]) -> Lazy:
    """Take each sample from its branch, where all branches have a value for every sample."""
    run, values = current(), list(map(operand, _with_arrays(branches)))
    if not run.size:
        if any(difference(values[0], x) for x in values):
            raise NotYetKnown
        return emptied(max(values, key=lambda x: len(x.layout)))
    rows = [np.flatnonzero(picks == k) for k in range(len(values))]
    pairs = list(zip(rows, values, strict=True))
    parts = [Part(own, taken(x, own), run.subset(own)) for own, x in pairs if len(own)]
    layout = check_alike(parts, [x for own, x in pairs if not len(own)])
    return merged(parts, layout, run.place)


def chosen(name: str, paths: Sequence[Path], branches: Sequence[Any]) -> Node:
    """Add a call to the graph that gives each sample the branch at the end of its path."""
    declared = Operator(name, lambda *given, **_: _picked(np.zeros(0), given))
    return _added(declared, paths, branches)


def _added(declared: Operator, paths: Sequence[Path], branches: Sequence[Any]) -> Node:
    if any(isinstance(x, Batch) for x in branches):
        raise ArgumentTypeError("a Batch cannot enter a graph; feed it by fn.external_source")
    inputs = [x if isinstance(x, Node) else _described(x) for x in _with_arrays(branches)]
    choices = dict.fromkeys(branch.choice for path in paths for branch in path)
    call = Call(declared, inputs, {f"choice{i}": x.node for i, x in enumerate(choices)})
    call.paths = paths
    return call.output()


def _paths(choice: Choice) -> list[Path]:
    return [(Branch(choice, number),) for number in range(choice.ways)]


@operator("switch")
def _switch(*branches: Data, index: Data) -> Data:
    return _picked(_indices(index, len(branches)), branches)


def switch(index: Data, *branches: Data, name: str = "switch") -> Data:
    """Give sample `i` the value of `branches[index[i]]`. `name` starts the messages of errors.

    In a graph, an operator that only one branch uses runs only on the samples that take it.
    """
    if not branches:
        raise ArgumentError(f"{name}: give at least one branch")
    if isinstance(index, Node):
        return chosen(name, _paths(Choice(index, len(branches), _indices, name)), branches)
    return _switch(*branches, index=index)


def _elementwise(condition: Lazy, a: Any, b: Any) -> Lazy:
    sides = list(map(operand, _with_arrays([a, b])))
    # As in arithmetic, a constant array does not widen the other branch to 64 bits.
    kinds = [
        _weak(_described(x))
        if read.varies(other) and not (read.varies(x) or _is_number(x))
        else side.dtype
        for x, other, side in zip((a, b), (b, a), sides, strict=True)
    ]
    result, (*terms, test) = _broadcast([*sides, operand(condition)])
    if test.dtype is not BOOL:
        test = pointwise.apply("ne", test, pointwise.scalar(0, test.dtype), dtype=BOOL)
    terms = [pointwise.cast(term, _promoted(*kinds)) for term in terms]
    return result._replace(term=pointwise.apply("where", test, *terms))


def _selected(condition: Any, a: Any, b: Any) -> Lazy:
    test = condition if isinstance(condition, Lazy) else operand(condition)
    if test.ndim or _fills(a, b) or _fills(b, a):
        return _elementwise(test, a, b)
    return _picked(truths(test), [b, a])


def _fills(number: Any, other: Any) -> bool:
    """Whether a branch is a number that may have to be repeated to the shape of the other."""
    if not _is_number(number):
        return False
    known = other if isinstance(other, Batch) else _described(other)
    return known is UNKNOWN or bool(known.ndim)


_where = operator("where")(_selected)
_WHERE = Operator("where", lambda b, a, choice0: _selected(choice0, a, b))


def where(condition: Data, a: Data, b: Data, /) -> Data:
    """Take `a` where a condition is true, and `b` elsewhere.

    If the condition is a scalar, each sample is taken whole from one branch. The branches need the
    same dtype, number of axes and layout, but their shapes may differ. In a pipeline, an operator
    that only one branch uses then runs only on the samples that take that branch.

    If the condition is an array, elements are chosen one by one. The three inputs are broadcast
    together, and the dtypes of `a` and `b` are promoted as in arithmetic.

    Args:
        condition: True where it is not zero.
        a: The value where the condition is true. A Python number is repeated to the shape of `b`.
        b: The value where it is false. A Python number is repeated to the shape of `a`.

    Examples:
        >>> where([True, False, True], np.uint8([1, 2, 3]), 0)
        array([1, 0, 3], dtype=uint8)
        >>> where(False, [1, 2, 3], [4, 5])
        array([4, 5])
    """
    with named("where"):
        if isinstance(condition, Node) and not (_fills(a, b) or _fills(b, a)):
            return _added(_WHERE, _paths(Choice(condition, 2, _truths_if_scalar, "where")), [b, a])
    return _where(condition, a, b)
