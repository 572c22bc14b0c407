"""Terms: expression trees that give one element of a stage's output, for all samples of a batch.

The arrays in a term have one row per sample, or a single row for a constant operand, and one column
per axis of the output. Crops, flips and transposes therefore change only the leaves, and arithmetic
only adds nodes above them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ogive.core.dtypes import BOOL, Array, DType
from ogive.kernels.emit.formula import FormulaStep


class Box(NamedTuple):
    """The indices from `low` up to, but excluding, `high`."""

    low: Array
    high: Array


class Read(NamedTuple):
    """The value at `offsets + index @ strides`, in bytes from the base address of `origin`."""

    dtype: DType
    origin: Any
    offsets: Array
    strides: Array
    box: Box | None = None
    """The indices that may be read, or None for all."""
    border: str = "void"
    """The rule outside the box: "void" (any value), "clamp", "reflect", "reflect_101" or "wrap"."""


class Inside(NamedTuple):
    """Whether the index lies in a box."""

    box: Box
    dtype: DType = BOOL


class Scalar(NamedTuple):
    """A number for each sample, or one for all."""

    dtype: DType
    values: Array


class Table(NamedTuple):
    """The table of a "lookup" operation, whose index operand must be in range.

    A uint8 index needs all 256 entries. An optional third operand is added to the index, and may
    vary only between samples and along the mixed axis.
    """

    dtype: DType
    origin: Any
    """An array that all samples share, or the batch or stage that holds a table for each."""
    starts: Array | None = None
    """For a batch or a stage, where each sample's table starts."""

    @property
    def offsets(self) -> Array:
        """The offsets in bytes from the base address of `origin`, as for a `Read`."""
        return np.array([self.origin.ctypes.data]) if self.starts is None else self.starts


class Apply(NamedTuple):
    """An operation from `emit.operations`, applied to other terms.

    The name "channel" instead gives its operand at index `constant` of the mixed axis. For the
    operations of `emit.jitter`, `constant` is the number of channels.
    """

    dtype: DType
    name: str
    operands: tuple[Any, ...]
    constant: int = 0


Term: TypeAlias = Read | Inside | Scalar | Table | Apply


def walk(term: Term) -> list[Term]:
    """Return each distinct node once, operands first."""
    return list(_visited(term, {}).values())


def _visited(node: Term, found: dict[int, Term]) -> dict[int, Term]:
    # A recursive closure would form a reference cycle, which keeps batches alive until it is
    # collected.
    if type(node) is Apply:
        for operand in node.operands:
            if type(operand) is not Apply:
                found[id(operand)] = operand
            elif id(operand) not in found:
                _visited(operand, found)
    found[id(node)] = node
    return found


def steps_of(term: Term, leaf: Callable[[Any], FormulaStep]) -> tuple[FormulaStep, ...]:
    """Flatten a term into steps, operands first. `leaf` makes the one for each leaf."""
    steps: list[FormulaStep] = []
    places: dict[int, int] = {}
    for key, x in _visited(term, {}).items():
        places[key] = len(steps)
        if type(x) is Apply:
            operands = tuple(map(places.__getitem__, map(id, x.operands)))
            steps.append(FormulaStep(x.name, x.dtype, operands, x.constant))
        else:
            steps.append(leaf(x))
    return tuple(steps)


def moved(term: Term, move: Callable[[Any], Term]) -> Term:
    """Return `term` with `move` applied to each leaf that depends on the index."""
    if type(term) is Read:
        return move(term)
    new: dict[int, Term] = {}
    for node in walk(term):
        if isinstance(node, Apply):
            operands = tuple([new[id(operand)] for operand in node.operands])
            new[id(node)] = Apply(node.dtype, node.name, operands, node.constant)
        else:
            new[id(node)] = move(node) if isinstance(node, Read | Inside) else node
    return new[id(term)]
