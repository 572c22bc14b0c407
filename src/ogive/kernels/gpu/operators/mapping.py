"""Planning a map: which axes merge, and which two a tile spans.

The plan depends on the batch, but no value does: each is computed by the same instructions in any
plan.
"""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit.formula import Step
from ogive.kernels.gpu.operators.formula import by_name
from ogive.kernels.gpu.operators.jobs import (
    Column,
    Jobs,
    bits_of,
    columns_of,
    deferred,
    ever,
    first_of,
    mean_of,
    power_above,
)
from ogive.kernels.gpu.operators.tiles import Access, Tiling, map_tiles
from ogive.kernels.stages.terms import Inside, Read, Scalar, Term, steps_of, walk

MOST_UNROLLED = 4
_TILE = 2048
"""How many values a program computes, or half as many pixels."""
_WARPS = 4
_VECTORS = True


class _Axis:
    """An axis of the output, with each operand's stride along it. Operand 0 is the output."""

    __slots__ = ("boxes", "extent", "strides")

    def __init__(self, extent: Column, strides: list[Column]) -> None:
        self.extent, self.strides = extent, strides
        self.boxes: dict[int, tuple[Column, Column]] = {}
        """Of the operands whose boxes are ever smaller than the output."""

    def absorbs(self, outer: "_Axis", bordered: set[int]) -> bool:
        """Merge the axis before it into this one, if they are contiguous in every operand."""
        if self.boxes or bordered & outer.boxes.keys():
            return False
        for own, other in zip(self.strides[1:], outer.strides[1:], strict=True):
            if ever(other != own * self.extent):
                return False
        for operand, ends in outer.boxes.items():
            low, high = (np.minimum(np.maximum(x, 0), outer.extent) * self.extent for x in ends)
            self.boxes[operand] = np.atleast_1d(low), np.atleast_1d(high)
        self.extent = self.extent * outer.extent
        return True

    @property
    def is_short(self) -> bool:
        return type(self.extent) is int and self.extent <= MOST_UNROLLED


def _axes(shapes: Array, itemsize: int, leaves: list[Read | Inside]) -> list[_Axis]:
    extents, axes = columns_of(shapes), []
    strides = [columns_of(x.strides) if isinstance(x, Read) else [0] * len(extents) for x in leaves]
    for i in reversed(range(len(extents))):
        axes.append(_Axis(extents[i], [itemsize, *[own[i] for own in strides]]))
        itemsize = itemsize * extents[i]
    axes.reverse()
    for operand, leaf in enumerate(leaves, 1):
        if leaf.box is not None:
            for axis, low, high in zip(axes, *map(columns_of, leaf.box), strict=True):
                if ever(low > 0) or ever(high < axis.extent):
                    axis.boxes[operand] = low, high
    return axes


def _arranged(
    axes: list[_Axis], mixed: int | None, leaves: list[Read | Inside]
) -> tuple[list[_Axis], bool, bool]:
    """Return the loops of `map_tiles`, whether its output is packed, and whether it transposes."""
    channel = None if mixed is None else axes[mixed]
    bordered = {i for i, x in enumerate(leaves, 1) if getattr(x, "border", "void") != "void"}
    left: list[_Axis] = []
    for axis in reversed(axes):
        if axis is channel or ((axis.boxes or ever(axis.extent != 1)) and (
            not left or left[-1] is channel or not left[-1].absorbs(axis, bordered)
        )):
            left.append(axis)

    # The operand that varies along most axes is the one whose reads should be near each other.
    strides = [[abs(first_of(x.strides[i])) for x in left] for i in range(1, len(leaves) + 1)]
    main = min(strides, key=lambda own: own.count(0), default=[0] * len(left))
    distance = {axis: stride or 1 << 62 for axis, stride in zip(left, main, strict=True)}
    if channel is None and len(left) > 1:
        nearest = min(left, key=distance.__getitem__)
        channel = left[0] if left[0].is_short else nearest if nearest.is_short else None
    packed = bool(left) and channel is left[0]
    loops = [axis for axis in left if axis is not channel]
    loops[1:] = sorted(loops[1:], key=distance.__getitem__)
    transposes = len(loops) > 1 and distance[loops[1]] < distance[loops[0]] < 1 << 62
    if len(loops) > 2 and not transposes and mean_of(loops[1].extent) < 16:
        loops[1:] = sorted(loops[1:], key=lambda axis: -mean_of(axis.extent))
    single = _Axis(1, [0] * (1 + len(leaves)))
    return [*loops, *[single] * (2 - len(loops)), channel or single], packed, transposes


def lanes_for(length: Column, most: int) -> int:
    """Return the widest of a few tiles that would leave few lanes idle on such rows."""
    mean = mean_of(length)
    for lanes in (2048, 1024, 256, 64):
        idle = -mean % lanes if type(length) is int else lanes // 2
        if lanes <= most and 7 * idle <= mean:
            return lanes
    return 32 if mean > 16 else max(power_above(mean), 4)


def _divides(size: int, *columns: Column) -> bool:
    return not any(ever(x & size - 1 != 0) for x in columns)


def _vector(length: Column, itemsize: int) -> int:
    """Return how many values may be written at once."""
    for count in (16, 4, 2):
        if count * itemsize <= 16 and _divides(count, length) and _VECTORS:
            return count
    return 1


def _access(
    jobs: Jobs, field: int, loops: list[_Axis], operand: int, size: int, border: str, vector: int
) -> Access:
    """Add the fields that follow an operand's address."""
    moves: list[str] = []
    for axis in reversed(loops):
        stride = axis.strides[operand]
        if type(stride) is int and stride in (0, size):
            moves.append("steps" if stride else "stays")
        else:
            moves.append("moves")
            jobs.fields.append(stride)
        jobs.fields += axis.boxes.get(operand, ())
    bounded = tuple([operand in axis.boxes for axis in loops])
    return Access(field, tuple(reversed(moves)), bounded, border, vector)


@deferred
def plan_map(
    output: Any, term: Term, shapes: Array, offsets: Array, mixed: int | None, _: bool
) -> None:
    leaves = [x for x in walk(term) if isinstance(x, Read | Inside)]
    size = term.dtype.itemsize
    loops, packed, transposes = _arranged(_axes(shapes, size, leaves), mixed, leaves)
    inner, down, *outer, channel = loops
    area = _TILE if channel.extent == 1 else _TILE // 2
    lanes = lanes_for(inner.extent, 64 if transposes else area)
    rows = min(area // lanes, power_above(mean_of(down.extent)))
    tiles = -(-inner.extent // lanes) * -(-down.extent // rows)
    for axis in outer:
        tiles = tiles * axis.extent

    jobs = Jobs(len(shapes), *[axis.extent for axis in loops[:-1]])
    vector = min(_vector(inner.extent, size), lanes, max(lanes * rows // (32 * _WARPS), 1))
    if packed:  # The kernel itself steps along a row of pixels.
        inner.strides[0] = channel.strides[0] = 0
    written = _access(jobs, jobs.add(offsets + output.data_ptr()), loops, 0, size, "void", vector)
    operands = iter(range(1, len(leaves) + 1))

    def leaf(node: Any) -> Step:
        if isinstance(node, Read):
            operand, own = next(operands), node.dtype.itemsize
            field, strides = jobs.add_address(node), [axis.strides[operand] for axis in loops]
            wide = min(vector, 16 // own)
            if wide > 1 and (
                ever(strides[0] != own)
                or isinstance(node.origin, np.ndarray)
                or not _divides(wide * own, *strides[1:], jobs.fields[field])
            ):
                wide = 1
            access = _access(jobs, field, loops, operand, own, node.border, wide)
            return Step("read", node.dtype, (), access)
        if isinstance(node, Inside):
            access = _access(jobs, jobs.add(0), loops, next(operands), 1, "void", 1)
            return Step("inside", node.dtype, (), access)
        if isinstance(node, Scalar):
            return Step("scalar", node.dtype, (), Access(jobs.add(bits_of(node.values))))
        return Step("table", node.dtype, (), Access(jobs.attach(node.values)))

    steps = by_name(steps_of(term, leaf))
    tiling = Tiling(lanes, rows, len(loops) - 1, channel.extent, packed, written)
    jobs.launch(map_tiles, output.device, tiles, warps=_WARPS, tiling=tiling, steps=steps)
