"""The kernels of a spectral stage that run before and after cuFFT, on lines along one axis.

A job is a range of one sample's lines. Its first fields are the start and end of that range, then
the location of the lines that it reads, and of those that it writes.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.formula import GpuFormulaStep, applied, step_at
from ogive.kernels.gpu.operators.jobs import job, split
from ogive.kernels.gpu.operators.numbers import (
    divided,
    from_field,
    from_memory,
    gathered,
    pointer,
    root,
)
from ogive.kernels.gpu.operators.tiles import continued


class Finish(NamedTuple):
    power: int
    """For complex lines, the power to which their magnitudes are raised: 1 or 2.

    For real lines, 0.
    """
    group: int
    """How many rows of the banded matrix share their columns, or 0 without one."""
    steps: tuple[GpuFormulaStep, ...]
    """A formula, whose leaves hold the indices of their fields. Step 0 is its input."""
    reads_rows: bool
    """Whether a line's values are contiguous in memory. If not, adjacent lines are."""
    writes_rows: bool
    lines: int
    bins: int


@triton.jit
def _places(
    fields: tl.tensor, line: tl.tensor, length: tl.tensor, in_rows: tl.constexpr
) -> tl.tensor:
    """Return the start of each line of `length` in a contiguous sample, and the stride along it.

    The two fields are the sample's address and the number of lines that are interleaved.
    """
    first = pointer(tl.load(fields), "float32")
    if in_rows:
        starts, stride = first + line * length, 1
    else:
        stride = tl.load(fields + 1)
        starts = first + line // stride * stride * (length - 1) + line
    return starts, stride


@triton.jit
def _tile(
    fields: tl.tensor, tile: tl.tensor, length: tl.tensor, lines: tl.constexpr, bins: tl.constexpr
) -> tl.tensor:
    left, tile = split(tile, length, bins)
    line = tl.load(fields) + tile.to(tl.int64) * lines + tl.arange(0, lines)[:, None]
    return line, line < tl.load(fields + 1), left + tl.arange(0, bins)[None, :]


@Kernel
def frame_means(
    table: tl.tensor, width: tl.tensor, share: tl.tensor, length: tl.tensor, lines: tl.constexpr
) -> None:
    """Write the mean of each frame of `length`, which lies inside its signal.

    The last field is the step between frames. The sums run in order, to round as the CPU's do.
    """
    fields, tile, exists = job(table, width, share)
    if exists:
        line = tl.load(fields) + tile.to(tl.int64) * lines + tl.arange(0, lines)
        live = line < tl.load(fields + 1)
        place = pointer(tl.load(fields + 2), "float32") + line * tl.load(fields + 6)
        total, at = tl.full((lines,), 0, tl.float32), tl.full((), 0, tl.int64)
        while at < length:
            total += tl.load(place + at, live, 0)
            at += 1
        mean = divided(total, length.to(tl.float32))
        tl.store(pointer(tl.load(fields + 4), "float32") + line, mean, live)


@Kernel
def lay_out(
    table: tl.tensor,
    width: tl.tensor,
    share: tl.tensor,
    length: tl.tensor,
    size: tl.tensor,
    border: tl.constexpr,
    preemphasis: tl.constexpr,
    reads_rows: tl.constexpr,
    parts: tl.constexpr,
    lines: tl.constexpr,
    bins: tl.constexpr,
) -> None:
    """Copy lines of `length` into zero-padded rows of `size`, as the input of cuFFT.

    The rows are real if `parts` is 1, and complex if it is 2. With a `border`, the lines are the
    windowed frames of a signal, and the next fields are its length, the step, the lead, the padded
    length and the window's address. With `preemphasis`, the last is the address of their means.
    """
    fields, tile, exists = job(table, width, share)
    if exists:
        line, live, at = _tile(fields, tile, size, lines, bins)
        inside = live & (at < length)
        if border == "":
            starts, stride = _places(fields + 2, line, length, reads_rows)
            x = tl.load(starts + at * stride, inside, 0)
        else:
            count, step, lead = tl.load(fields + 6), tl.load(fields + 7), tl.load(fields + 8)
            place = line * step - lead + at
            end = tl.maximum(count, tl.load(fields + 9))
            if border == "void":
                inside &= place >= 0
            elif (tl.min(line) * step < lead) | (tl.max(line) * step - lead + length > end):
                place = continued(place, tl.full((), 0, tl.int64), end, border)
            inside &= place < count
            signal = pointer(tl.load(fields + 2), "float32")
            x = gathered(signal + place, inside)
            if preemphasis is not None:
                mean = tl.load(pointer(tl.load(fields + 11), "float32") + line, live, 0)
                before = gathered(signal + place - tl.minimum(at, 1), inside)
                x = tl.where(inside, (x - mean) - (before - mean) * preemphasis, 0)
            x *= tl.load(pointer(tl.load(fields + 10), "float32") + at, at < length, 0)
        row = pointer(tl.load(fields + 4), "float32") + (line * size + at) * parts
        tl.store(row, x, live & (at < size))
        if parts == 2:
            tl.store(row + 1, 0.0, live & (at < size))


@triton.jit
def _read(
    starts: tl.tensor, stride: tl.tensor, at: tl.tensor, inside: tl.tensor, power: tl.constexpr
) -> tl.tensor:
    if power == 0:
        x = tl.load(starts + at * stride, inside, 0)
    else:
        pair = gathered(starts.to(tl.pointer_type(tl.int64)) + at, inside)
        real = pair.to(tl.int32).to(tl.float32, bitcast=True)
        imaginary = (pair >> 32).to(tl.int32).to(tl.float32, bitcast=True)
        x = tl.fma(real, real, imaginary * imaginary)
        if power == 1:
            x = root(x)
    return x


@triton.jit
def _leaf(
    fields: tl.tensor, at: tl.tensor, used: tl.tensor, steps: tl.constexpr, i: tl.constexpr
) -> tl.tensor:
    dtype: tl.constexpr = step_at(steps, i).dtype
    field = fields + step_at(steps, i).detail
    if step_at(steps, i).name == "scalar":
        value = from_field(field, dtype)
    else:
        place = pointer(tl.load(field) + at * tl.load(field + 1), dtype)
        value = from_memory(tl.load(place, used, 0), dtype)
    return value


@Kernel
def finish(
    table: tl.tensor,
    width: tl.tensor,
    share: tl.tensor,
    length: tl.tensor,
    size: tl.tensor,
    kind: tl.constexpr,
) -> None:
    """Turn lines of `length` floats into lines of `size`: power, banded matrix, then formula.

    A matrix has two fields: its address, and the address of the offsets of its row groups.
    """
    fields, tile, exists = job(table, width, share)
    if exists:
        line, live, at = _tile(fields, tile, size, kind.lines, kind.bins)
        starts, stride = _places(fields + 2, line, length, kind.reads_rows)
        used = at < size
        if kind.group == 0:
            x = _read(starts, stride, at, live & used, kind.power)
        else:
            offset = tl.load(pointer(tl.load(fields + 7), "int32") + at // kind.group, used, 0)
            band = pointer(tl.load(fields + 6), "int32") + offset
            first, count = tl.load(band, used, 0), tl.load(band + 1, used, 0)
            weights = (band + 2 + at % kind.group).to(tl.pointer_type(tl.float32))
            x = tl.full((kind.lines, kind.bins), 0, tl.float32)
            column, end = tl.full((), 0, tl.int32), tl.max(count)
            while column < end:
                within = column < count
                value = _read(starts, stride, first + column, live & within, kind.power)
                x = tl.fma(value, tl.load(weights + column * kind.group, within, 0), x)
                column += 1
        steps: tl.constexpr = tl.constexpr(kind.steps)
        values: tl.tensor = ((x,),)
        for i in tl.static_range(1, len(kind.steps)):
            if len(step_at(steps, i).operands) > 0:
                values += (applied(steps, i, values, 1),)
            else:
                values += ((_leaf(fields, at, used, steps, i),),)
        targets, gap = _places(fields + 4, line, size, kind.writes_rows)
        tl.store(targets + at * gap, values[-1][0], live & used)
