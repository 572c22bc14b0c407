"""The GPU kernel of a map stage, which fuses views and elementwise arithmetic.

Loop 0 runs along the lanes of a tile and loop 1 down its rows. A tile covers one index of each
other loop. Unrolled channels count as a last loop. A job's fields are the extent of each loop, the
output's address and strides, and then the fields of each leaf.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.formula import applied, step_at
from ogive.kernels.gpu.operators.jobs import job, split
from ogive.kernels.gpu.operators.numbers import (
    from_field,
    from_memory,
    gathered,
    pointer,
    size_of,
    stored,
)


class Access(NamedTuple):
    """The properties of an operand that all samples share, which are compiled into the kernel."""

    field: int
    """The index of its first field.

    The fields are an address, a stride for each loop that "moves", and the low and high bounds of
    its box for each loop that is bounded.
    """
    moves: tuple[str, ...] = ()
    """For each loop: "stays", "steps" to the next value in memory, or "moves" by any stride."""
    bounded: tuple[bool, ...] = ()
    border: str = "void"
    vector: int = 1
    """The alignment of each row, in values."""


class Tiling(NamedTuple):
    lanes: int
    rows: int
    loops: int
    """The number of loops, not counting the channels."""
    channels: int
    packed: bool
    """Whether the output's channels are interleaved."""
    transposes: bool
    """Whether the input is contiguous down the rows of a tile, instead of along its lanes."""
    output: Access


@Kernel
def map_tiles(
    table: tl.tensor, width: tl.tensor, share: tl.tensor, tiling: tl.constexpr, steps: tl.constexpr
) -> None:
    fields, tile, exists = job(table, width, share)
    if exists:
        vector: tl.constexpr = tiling.output.vector
        loops: tl.constexpr = tiling.loops
        length, height = tl.load(fields) // vector * vector, tl.load(fields + 1)
        left, tile = split(tile, length, tiling.lanes)
        top = tile.to(tl.int64) * tiling.rows
        if loops > 2:
            top, tile = split(tile, height, tiling.rows)
        index: tl.tensor = (
            left + tl.arange(0, tiling.lanes)[None, :],
            top + tl.arange(0, tiling.rows)[:, None],
        )
        live = (index[0] < length, index[1] < height)
        for loop in tl.static_range(2, loops):
            at, tile = split(tile, tl.load(fields + loop), 1)
            index += (at,)

        formula: tl.constexpr = tl.constexpr(steps)
        values: tl.tensor = ()
        for i in tl.static_range(len(steps)):
            if len(step_at(formula, i).operands) > 0:
                values += (applied(formula, i, values, tiling.channels),)
            else:
                values += (_leaf(fields, index, live, tiling, formula, i),)
        dtype: tl.constexpr = step_at(formula, -1).dtype
        _write(fields, index, live, left, tiling, dtype, values[-1])


@triton.jit
def _leaf(
    fields: tl.tensor,
    index: tl.tensor,
    live: tl.tensor,
    tiling: tl.constexpr,
    steps: tl.constexpr,
    at: tl.constexpr,
) -> tl.tensor:
    name: tl.constexpr = step_at(steps, at).name
    dtype: tl.constexpr = step_at(steps, at).dtype
    access: tl.constexpr = step_at(steps, at).detail
    channels: tl.constexpr = tiling.channels
    tiles: tl.tensor = ()
    for c in tl.static_range(channels):
        if name == "scalar":
            tiles += (from_field(fields + access.field, dtype),)
        elif name == "table":
            tiles += (pointer(tl.load(fields + access.field), dtype),)
        else:
            channel = tl.full((), c, tl.int64)
            place, inside = _located(fields, index + (channel,), live, access, dtype)  # noqa: RUF005
            if name == "inside":
                tiles += (inside,)
            else:
                if access.moves[0] == "moves" and not tiling.transposes:
                    value = gathered(place, inside)
                else:
                    value = tl.load(place, inside, 0)
                tiles += (from_memory(value, dtype),)
    return tiles


@triton.jit
def _located(
    fields: tl.tensor, index: tl.tensor, live: tl.tensor, access: tl.constexpr, dtype: tl.constexpr
) -> tl.tensor:
    """Return an operand's pointers and their mask, without broadcasting them to a whole tile."""
    size: tl.constexpr = size_of(dtype)
    place = tl.load(fields + access.field).to(tl.pointer_type(stored(dtype)))
    inside = tl.full((), 1, tl.int1)
    if access.vector > 1:  # The hint would be lost on the result of a function.
        place = tl.multiple_of(place, access.vector * size)
    field = fields + access.field + 1
    for outer in tl.static_range(len(index)):
        place, inside, field = _along(
            place, inside, field, index, live, len(index) - 1 - outer, access, size
        )
    return place, inside


@triton.jit
def _along(
    place: tl.tensor,
    inside: tl.tensor,
    field: tl.tensor,
    index: tl.tensor,
    live: tl.tensor,
    loop: tl.constexpr,
    access: tl.constexpr,
    size: tl.constexpr,
) -> tl.tensor:
    border: tl.constexpr = access.border
    at, stride = index[loop], tl.full((), 0, tl.int64)
    if access.moves[loop] == "moves":
        stride = tl.load(field) // (size * access.vector) * access.vector
        field += 1
    if access.bounded[loop]:
        low, high = tl.load(field), tl.load(field + 1)
        field += 2
        if border == "void":
            inside &= (at >= low) & (at < high)
        else:
            at = continued(at, low, high, border)
    if access.moves[loop] != "stays" or access.bounded[loop]:
        place += at if access.moves[loop] == "steps" else at * stride
        if loop < 2:
            inside &= live[loop]
    return place, inside, field


@triton.jit
def continued(at: tl.tensor, low: tl.tensor, high: tl.tensor, border: tl.constexpr) -> tl.tensor:
    """Map the index `at` into the range from `low` to `high`, by the rule `border`."""
    if border == "clamp":
        at = tl.minimum(tl.maximum(at, low), high - 1)
    else:
        size = high - low
        period = size
        if border != "wrap":
            period = 2 * size if border == "reflect" else tl.maximum(2 * size - 2, 1)
        phase = (at - low) % period
        phase = tl.where(phase < 0, phase + period, phase)
        back = period - 1 if border == "reflect" else period
        at = low + tl.where(phase < size, phase, back - phase)
    return at


@triton.jit
def _write(
    fields: tl.tensor,
    index: tl.tensor,
    live: tl.tensor,
    left: tl.tensor,
    tiling: tl.constexpr,
    dtype: tl.constexpr,
    tiles: tl.tensor,
) -> None:
    output: tl.constexpr = tiling.output
    rows: tl.constexpr = tiling.rows
    lanes: tl.constexpr = tiling.lanes
    zero = tl.full((), 0, tl.int64)
    if tiling.packed:
        starts, _ = _located(fields, index + (zero,), live, output, dtype)  # noqa: RUF005
        length = tl.load(fields) // output.vector * output.vector
        store_pixels(starts, live[1], left, length, tiles, rows, lanes, dtype)
    else:
        for c in tl.static_range(len(tiles)):
            place, _ = _located(fields, index + (zero + c,), live, output, dtype)  # noqa: RUF005
            place = tl.broadcast_to(place, (rows, lanes))
            tl.store(place, tiles[c].to(stored(dtype)), live[0] & live[1])


@triton.jit
def store_pixels(
    starts: tl.tensor,
    live: tl.tensor,
    left: tl.tensor,
    length: tl.tensor,
    tiles: tl.tensor,
    rows: tl.constexpr,
    lanes: tl.constexpr,
    dtype: tl.constexpr,
) -> None:
    """Interleave up to four channels, and write them from pixel `left` of rows of `length`."""
    count: tl.constexpr = len(tiles)
    full = [tl.broadcast_to(x.to(stored(dtype)), (rows, lanes)) for x in tiles]
    if count == 1:
        pixels = full[0]
    elif count == 2:
        pixels = tl.interleave(full[0], full[1])
    else:
        pixels = tl.interleave(tl.interleave(full[0], full[2]), tl.interleave(full[1], full[-1]))
    at = tl.arange(0, pixels.shape[1])[None, :]
    inside = live
    if count == 3:  # Every fourth is left out.
        inside, at = live & (at % 4 < 3), at // 4 * 3 + at % 4
    inside &= at < tl.minimum(length - left, lanes).to(tl.int32) * count
    tl.store(tl.broadcast_to(starts + count * left + at, pixels.shape), pixels, inside)
