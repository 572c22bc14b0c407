"""A term flattened into a list of steps, and its evaluation on tiles."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ogive.core.dtypes import FLOAT32, FLOAT64, UINT8, UINT16, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import through
from ogive.kernels.emit.access import Mask, Tile
from ogive.kernels.emit.jitter import jitter
from ogive.kernels.emit.operations import operate


class FormulaStep(NamedTuple):
    """One node of a flattened term.

    It is hashable, so that it can be part of a kernel's cache key.
    """

    name: str
    dtype: DType
    operands: tuple[int, ...] = ()
    """The indices of the earlier steps that give its operands."""
    detail: Any = None


def evaluated(
    steps: Sequence[FormulaStep], leaf: Callable[[int], Tile | Mask], code: Code | None = None
) -> Tile:
    """Evaluate the steps and return the last one's tile.

    `leaf(i)` gives the tile of leaf i. Only the "jitter" operations need `code`, as they branch.
    """
    tiles: list[Any] = []
    for i, step in enumerate(steps):
        if code and step.name.startswith("jitter"):
            tiles.append(jitter(code, step.name, step.detail, [tiles[k] for k in step.operands]))
        else:
            tiles.append(_applied(step, steps, tiles) if step.operands else leaf(i))
    last: Tile = tiles[-1]
    return last


def _applied(step: FormulaStep, steps: Sequence[FormulaStep], tiles: Sequence[Any]) -> Tile:
    operands, first = [tiles[i] for i in step.operands], steps[step.operands[0]]
    if isinstance(operands[0], Mask):
        return operands[0].chosen(*operands[1:])
    if step.name == "channel":
        return [operands[0][step.detail]] * len(operands[0])
    if (
        step.name == first.name == "cast"
        and first.dtype in (UINT8, UINT16)
        and step.dtype in (FLOAT32, FLOAT64)
        and step.dtype is steps[first.operands[0]].dtype
    ):
        return [through(vector, first.dtype) for vector in tiles[first.operands[0]]]
    return [operate(step.name, step.dtype, *vectors) for vectors in zip(*operands, strict=True)]
