"""The kernel of a map stage, which fuses views and elementwise arithmetic into one loop nest.

A row of its job table holds the start of each loop, the end of each loop, the output's offset and
strides, and then the fields of each leaf, in the order of the steps.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ogive.core.dtypes import BOOL, UINT8, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import from_field
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value, maximum, minimum, pick
from ogive.kernels.emit.access import Mask, Reader, Tile, Tiling, masker
from ogive.kernels.emit.formula import FormulaStep, evaluated
from ogive.kernels.emit.jobs import StageCode

_BURST = 2048


class Nest(NamedTuple):
    """The shape of a map kernel's loop nest."""

    outer: int
    """The number of loops around the vectorised one."""
    lanes: int
    channels: int
    packed: bool
    """Whether the output's channels are interleaved."""
    short: bool
    stream: bool
    origins: int


@generated
def map_kernel(nest: Nest, steps: tuple[FormulaStep, ...]) -> Code:
    code = StageCode(nest.origins)
    table, count, _, output, *bases = code.operands
    mixes = any(_needs_planes(step, steps) for step in steps)
    tiling = Tiling(code, nest.lanes, nest.channels, nest.packed and not mixes, nest.short)
    loops = nest.outer + 1
    with code.rows(table, count) as fields, ExitStack() as stack:
        begins, ends = ([next(fields) for _ in range(loops)] for _ in range(2))
        address = output + next(fields)
        *strides, _, gap = (next(fields) for _ in range(loops + 1))
        leaves = {
            i: _leaf(tiling, fields, step, loops, bases)
            for i, step in enumerate(steps)
            if not step.operands
        }
        index = [stack.enter_context(code.loop(begins[i], ends[i])) for i in range(nest.outer)]
        for at, stride in zip(index, strides, strict=True):
            address += at * stride
        begin, end = begins[-1], ends[-1]
        rows = {i: leaf(index, end) for i, leaf in leaves.items()}

        def tile(start: Value) -> Tile:
            last = evaluated(steps, lambda i: rows[i](start), code)
            return [x.to(UINT8) if x.dtype is BOOL else x for x in last]

        if nest.stream and nest.channels > 1 and not nest.packed:
            _stream_planes(code, nest, tile, steps[-1].dtype, address, gap, begin, end)
        else:
            # The last tile overlaps the one before it, so only a short row has a partial one.
            last = maximum(end - nest.lanes, begin)
            with code.loop(begin, end, nest.lanes) as start:
                start = minimum(start, last)
                _write(tiling, nest, tile(start), address, gap, start, end)
    if nest.stream:
        code.fence()
    return code


def _needs_planes(step: FormulaStep, steps: Sequence[FormulaStep]) -> bool:
    """Tell whether a step needs each vector to hold a single channel."""
    if step.name == "lookup":  # Its start may differ between the channels.
        return any(steps[start].name != "scalar" for start in step.operands[2:])
    return step.name == "channel" or (step.name.startswith("jitter") and step.detail > 1)


def _leaf(
    tiling: Tiling, fields: Iterator[Value], step: FormulaStep, loops: int, bases: Tile
) -> Callable[[Sequence[Value], Value], Callable[[Value], Tile | Mask]]:
    if step.name == "read":
        return Reader(tiling, fields, loops, bases[step.detail.origin], step.detail, step.dtype)
    if step.name == "inside":
        return masker(tiling, fields, step.detail)
    value = next(fields)
    if step.name == "scalar":
        value = from_field(value, step.dtype).spread(tiling.lanes)
    else:
        value += bases[step.detail]
    return lambda *_: lambda _: [value] * tiling.channels


def _stream_planes(
    code: Code,
    nest: Nest,
    tile: Callable[[Value], Tile],
    dtype: DType,
    row: Value,
    gap: Value,
    begin: Value,
    end: Value,
) -> None:
    """Write a row of whole tiles one channel plane at a time, through a small buffer.

    Non-temporal stores that alternate between planes are twice as slow.
    """
    size, stored = dtype.itemsize, UINT8 if dtype is BOOL else dtype
    room = code.buffer(nest.channels * _BURST)
    with code.loop(begin, end, _BURST // size) as first:
        length = minimum(end - first, _BURST // size)
        with code.loop(0, length, nest.lanes) as at:
            for c, vector in enumerate(tile(first + at)):
                store(room + c * _BURST + at * size, vector)
        for c in range(nest.channels):
            with code.loop(0, length, nest.lanes) as at:
                vector = load(room + c * _BURST + at * size, stored, nest.lanes)
                store(row + gap * c + (first + at) * size, vector, stream=True)


def _write(
    tiling: Tiling, nest: Nest, tile: Tile, row: Value, gap: Value, start: Value, end: Value
) -> None:
    code, lanes, channels = tiling.code, nest.lanes, nest.channels
    dtype, size = tile[0].dtype, tile[0].dtype.itemsize
    pitch = size * (channels if nest.packed else 1)
    address = row + start * pitch

    def whole() -> Tile:
        vectors = tile
        if nest.packed and not tiling.interleaved:
            vectors = [pick(tile, [c * lanes + x for c, x in each]) for each in tiling.places(True)]
        for i, vector in enumerate(vectors):
            store(address + (i * lanes * size if nest.packed else gap * i), vector, nest.stream)
        return []

    def partial() -> Tile:
        room = code.buffer(channels * lanes * size)
        for i, vector in enumerate(tile):
            store(room + i * lanes * size, vector)
        with code.loop(0, end - start) as x:
            for c in range(channels):
                value = load(room + tiling.slot(c, x) * size, dtype)
                store(address + x * pitch + gap * c, value)
        return []

    if nest.short:
        code.choose(start + lanes <= end, whole, partial)
    else:
        whole()
