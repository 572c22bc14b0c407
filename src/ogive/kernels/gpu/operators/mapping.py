"""Planning a map stage on a GPU: which axes are merged, and which two a tile spans.

The plan depends on the batch but the results do not, because every plan computes a value with the
same instructions.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit.formula import FormulaStep
from ogive.kernels.gpu.layout import power_of_two
from ogive.kernels.gpu.operators.formula import GpuFormulaStep
from ogive.kernels.gpu.operators.jobs import (
    Column,
    Jobs,
    bits_of,
    columns_of,
    deferred,
    ever,
    mean_of,
)
from ogive.kernels.gpu.operators.tiles import Access, Tiling, map_tiles
from ogive.kernels.stages.terms import Inside, Read, Scalar, Term, steps_of

MOST_UNROLLED = 4
_TILE = 2048
"""How many values a program computes, or half as many pixels."""
_WARPS = 4


class _Placeholder(NamedTuple):
    """A placeholder for a column that a plan only passes on, so that the plan can be cached."""

    place: int
    typical: int = 0
    """The magnitude of its first entry, if it is a stride."""


class _Leaf(NamedTuple):
    """A leaf of a term. Each number is an `int`, a `_Placeholder`, or a ragged batch's column."""

    value: _Placeholder
    """An address, or a scalar's bits."""
    strides: tuple[Any, ...] | None = None
    box: tuple[tuple[Any, Any], ...] | None = None
    """The low and high end along each axis."""
    border: str = "void"
    alignment: int = 1
    """The alignment of the address, in bytes."""


class _Plan(NamedTuple):
    fields: list[Any]
    tiles: Column
    tiling: Tiling
    steps: tuple[GpuFormulaStep, ...]


class _Axis:
    """An axis of the output, with each operand's stride along it. Operand 0 is the output."""

    def __init__(self, extent: Column, strides: list[Any]) -> None:
        self.extent, self.strides = extent, strides
        self.boxes: dict[int, tuple[Any, Any]] = {}
        """The bounds along this axis, by operand, of the boxes that may not cover the output."""

    def absorbs(self, outer: "_Axis", bordered: set[int]) -> bool:
        """Merge the axis before it into this one, if they are contiguous in every operand."""
        ends = [end for box in outer.boxes.values() for end in box]
        if self.boxes or bordered & outer.boxes.keys():
            return False
        if _Placeholder in map(type, (*self.strides, *outer.strides, *ends)):
            return False
        for own, other in zip(self.strides[1:], outer.strides[1:], strict=True):
            if ever(other != own * self.extent):
                return False
        for operand, box in outer.boxes.items():
            low, high = (np.atleast_1d(np.clip(x, 0, outer.extent) * self.extent) for x in box)
            self.boxes[operand] = low, high
        self.extent = self.extent * outer.extent
        return True

    @property
    def is_short(self) -> bool:
        return type(self.extent) is int and self.extent <= MOST_UNROLLED

    def distance(self, operand: int) -> int:
        stride = self.strides[operand]
        return stride.typical if type(stride) is _Placeholder else abs(int(np.ravel(stride)[0]))


def _axes(extents: tuple[Column, ...], itemsize: int, leaves: list[_Leaf]) -> list[_Axis]:
    axes: list[_Axis] = []
    for i in reversed(range(len(extents))):
        axis = _Axis(extents[i], [itemsize, *(x.strides[i] if x.strides else 0 for x in leaves)])
        for operand, leaf in enumerate(leaves, 1):
            low, high = leaf.box[i] if leaf.box else (0, axis.extent)
            if _Placeholder in (type(low), type(high)) or ever(low > 0) or ever(high < axis.extent):
                axis.boxes[operand] = low, high
        axes, itemsize = [axis, *axes], itemsize * extents[i]
    return axes


def _arranged(
    axes: list[_Axis], mixed: int | None, leaves: list[_Leaf]
) -> tuple[list[_Axis], bool, bool]:
    """Return the loops of `map_tiles`, whether its output is packed, and whether it transposes."""
    channel = None if mixed is None else axes[mixed]
    bordered = {i for i, x in enumerate(leaves, 1) if x.border != "void"}
    left: list[_Axis] = []
    for axis in reversed(axes):
        if axis is channel or (
            (axis.boxes or ever(axis.extent != 1))
            and (not left or left[-1] is channel or not left[-1].absorbs(axis, bordered))
        ):
            left.append(axis)

    # Order the loops for the operand that varies along the most axes, to keep its reads local.
    strides = [[x.distance(i) for x in left] for i, leaf in enumerate(leaves, 1) if leaf.strides]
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
    """Return the widest tile width, from a short list, that leaves few lanes idle on such rows."""
    mean = mean_of(length)
    for lanes in (2048, 1024, 256, 64):
        idle = -mean % lanes if type(length) is int else lanes // 2
        if lanes <= most and 7 * idle <= mean:
            return lanes
    return 32 if mean > 16 else max(power_of_two(mean), 4)


def _divides(size: int, *columns: Any) -> bool:
    return not any(type(x) is _Placeholder or ever(x % size != 0) for x in columns)


def _access(
    fields: list[Any], leaf: _Leaf, loops: list[_Axis], operand: int, size: int, vector: int
) -> Access:
    """Add an operand's fields."""
    place, moves = len(fields), list[str]()
    fields.append(leaf.value)
    for axis in reversed(loops):
        stride = axis.strides[operand]
        if type(stride) is int and stride in (0, size):
            moves.insert(0, "steps" if stride else "stays")
        else:
            moves.insert(0, "moves")
            fields.append(stride)
        fields += axis.boxes.get(operand, ())
    bounded = tuple(operand in axis.boxes for axis in loops)
    return Access(place, tuple(moves), bounded, leaf.border, vector)


def _planned(
    extents: tuple[Column, ...], mixed: int | None, given: tuple[FormulaStep, ...]
) -> _Plan:
    ends, size = [x for x in given if not x.operands], given[-1].dtype.itemsize
    leaves = [x.detail for x in ends]
    loops, packed, transposes = _arranged(_axes(extents, size, leaves), mixed, leaves)
    inner, down, *outer, channel = loops
    area = _TILE if channel.extent == 1 else _TILE // 2
    lanes = lanes_for(inner.extent, 64 if transposes else area)
    rows = min(area // lanes, power_of_two(mean_of(down.extent)))
    tiles = -(-inner.extent // lanes) * -(-down.extent // rows)
    for axis in outer:
        tiles = tiles * axis.extent

    # Loads and stores share one thread layout, so a scalar load limits the width of the stores.
    most = min(16 // size, lanes, max(lanes * rows // (32 * _WARPS), 1))
    for step, (_, dtype, _, leaf) in zip(inner.strides[1:], ends, strict=True):
        if type(step) is not int or step not in (0, dtype.itemsize):
            most = most if transposes else 1
        elif step and leaf.alignment < 16:
            most = min(most, 4)
    vector = next(n for n in (16, 4, 2, 1) if n <= most and _divides(n, inner.extent))
    if packed:  # The kernel itself steps along a row of pixels.
        inner.strides[0] = channel.strides[0] = 0
    fields, steps, operand = [axis.extent for axis in loops[:-1]], [], 0
    written = _access(fields, _Leaf(_Placeholder(0)), loops, 0, size, vector)
    for name, dtype, operands, detail in given:
        if not operands:
            operand, own = operand + 1, dtype.itemsize
            wide = max(min(vector, detail.alignment // own), 1)
            step, *strides = (axis.strides[operand] for axis in loops)
            if type(step) is not int or step != own or not _divides(wide * own, *strides):
                wide = 1
            detail = _access(fields, detail, loops, operand, own, wide)
        steps.append(GpuFormulaStep(name, dtype.name, operands, detail))
    tiling = Tiling(lanes, rows, len(loops) - 1, channel.extent, packed, transposes, written)
    return _Plan(fields, tiles, tiling, tuple(steps))


_cached = lru_cache(256)(_planned)


@deferred
def plan_map(
    output: Any, term: Term, shapes: Array, offsets: Array, mixed: int | None, _: bool
) -> None:
    jobs, extents = Jobs(len(shapes), offsets + output.data_ptr()), tuple(columns_of(shapes))
    ragged = np.ndarray in map(type, extents)

    def described(rows: Array, strides: bool = False) -> tuple[Any, ...]:
        if len(rows) == 1:
            return tuple(rows[0].tolist())
        columns = columns_of(rows)
        for i, x in enumerate(() if ragged else columns):
            if type(x) is not int:
                columns[i] = _Placeholder(jobs.add(x), abs(x.item(0)) if strides else 0)
        return tuple(columns)

    def leaf(node: Any) -> FormulaStep:
        if isinstance(node, Scalar):
            name, detail = "scalar", _Leaf(_Placeholder(jobs.add(bits_of(node.values))))
        elif isinstance(node, Read):
            place, strides = jobs.add_address(node), described(node.strides, True)
            alignment, addresses = 1, jobs.fields[place]
            if type(addresses) is np.ndarray and not (
                addresses.item(0) & 15 or ever(addresses & 15)
            ):
                alignment = 16
            box = node.box and tuple(zip(*map(described, node.box), strict=True))
            name, detail = "read", _Leaf(_Placeholder(place), strides, box, node.border, alignment)
        elif isinstance(node, Inside):
            box = tuple(zip(*map(described, node.box), strict=True))
            name, detail = "inside", _Leaf(_Placeholder(0), box=box)
        else:
            name, detail = "table", _Leaf(_Placeholder(jobs.add_address(node)))
        return FormulaStep(name, node.dtype, (), detail)

    plan = (_planned if ragged else _cached)(extents, mixed, steps_of(term, leaf))
    jobs.fields = [jobs.fields[x.place] if type(x) is _Placeholder else x for x in plan.fields]
    constants = {"tiling": plan.tiling, "steps": plan.steps}
    jobs.launch(map_tiles, output.device, plan.tiles, warps=_WARPS, **constants)
