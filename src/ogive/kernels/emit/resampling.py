"""The kernel of a separable resampling: a vertical pass, then a horizontal one, on eight rows.

The vertical pass reads contiguous memory. Its eight output rows are then transposed so that each
vector holds one column, which makes the horizontal pass equally simple for any number of channels.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from ogive.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import (
    Value,
    clamp,
    fma,
    intrinsic,
    maximum,
    minimum,
    transposed,
    where,
)
from ogive.kernels.emit.elementary import FUNCTIONS
from ogive.kernels.emit.jobs import StageCode

ROWS = 8
_RUN = 32


def _cubic(t: Value) -> Value:
    near = fma(fma(t, 1.5, -2.5), t * t, 1)
    return where(t < 1, near, fma(fma(fma(t, -0.5, 2.5), t, -4), t, 2))


def _lanczos(t: Value) -> Value:
    third = FUNCTIONS["sin"](t * (math.pi / 3))
    weight = third * third * fma(third * third, -4, 3) * (3 / math.pi**2) / (t * t)
    return where(t < 1e-4, 1, where(t.eq(intrinsic("floor", t)), 0, weight))


FILTERS: dict[str, tuple[float, Callable[[Value], Value]]] = {
    "nn": (0.5, lambda t: t.like(1)),
    "linear": (1, lambda t: 1 - t),
    "cubic": (2, _cubic),
    "lanczos3": (3, _lanczos),
    "gaussian": (1, lambda t: FUNCTIONS["exp"](t * t * -4)),
}
"""Each filter's radius, and its weight as a function of a distance within that radius."""


class Resampling(NamedTuple):
    source: DType
    work: DType
    output: DType
    outer: int
    """The number of leading axes, which index the planes."""
    channels: int
    """The number of channels that share a loop over the weights, or 0 for no horizontal pass."""
    filters: tuple[int, ...]
    """The filters in use, as indices into `FILTERS`."""
    trimmed: bool
    """Whether taps past the edges have no weight."""


class _Axis:
    """The input indices ("cells") and the weights of each output along one axis of a job."""

    def __init__(self, code: Code, fields: Iterator[Value], kind: Resampling, room: Value) -> None:
        self.begin, end, self.extent, self.taps, chosen = (next(fields) for _ in range(5))
        origin, step, width = (next(fields).bits(FLOAT64) for _ in range(3))
        self.count, self.work = end - self.begin, kind.work
        self.pitch = self.count + 7 & -8
        self.cells, self.weights = room, room + self.pitch * self.taps * 4
        self.after = self.weights + self.pitch * self.taps * kind.work.itemsize
        filters = [list(FILTERS.values())[i] for i in kind.filters]
        radius = code.constant(0, FLOAT32)
        for i, (own, _) in zip(kind.filters, filters, strict=True):
            radius = where(chosen.eq(i), own, radius)
        reach, last = radius.to(FLOAT64) * width, (self.extent - 1).to(FLOAT64)

        def centre(index: Value) -> Value:
            return origin + (index + 0.5) * step

        def cell(position: Value) -> Value:
            return clamp(intrinsic("floor", position), 0, last)

        ends = [centre(index.to(FLOAT64)) for index in (self.begin, end - 1)]
        self.low = cell(minimum(*ends) - reach - 1).to(INT64)
        self.span = cell(maximum(*ends) + reach + 1).to(INT64) + 1 - self.low
        with code.loop(0, self.count, 8) as at:
            position = centre(code.constant(range(8), FLOAT64) + (self.begin + at).to(FLOAT64))
            first = intrinsic("floor", position - reach + 0.5)
            total = code.variable(code.constant(0, kind.work, 8))
            with code.loop(0, self.taps) as tap:
                index = first + tap.to(FLOAT64)
                distance = (abs(index + 0.5 - position) / width).to(FLOAT32)
                weight = distance.like(0)
                for i, (_, weigh) in zip(kind.filters, filters, strict=True):
                    weight = where(chosen.eq(i), weigh(distance), weight)
                weight = where((distance < radius) | chosen.eq(0), weight, 0).to(kind.work)
                if kind.trimmed:
                    weight = where((index >= 0) & (index <= last), weight, 0)
                # Redirect taps of zero weight to the centre, since 0 * NaN would be NaN.
                index = cell(where(weight.eq(0), position, index)).to(INT32) - self.low.to(INT32)
                store(self.cells + self._slot(at, tap) * 4, index)
                store(self._weight(at, tap), weight)
                total.set(total.get() + weight)
            with code.loop(0, self.taps) as tap:
                address = self._weight(at, tap)
                store(address, load(address, kind.work, 8) / total.get())

    def _slot(self, index: Value, tap: Value) -> Value:
        return tap * self.pitch + index

    def _weight(self, index: Value, tap: Value) -> Value:
        return self.weights + self._slot(index, tap) * self.work.itemsize

    def cell(self, index: Value, tap: Value) -> Value:
        return load(self.cells + self._slot(index, tap) * 4, INT32).to(INT64)

    def sums(self, code: Code, index: Value, terms: Callable[[Value], list[Value]]) -> list[Value]:
        """Return the weighted sums of the `terms` of each cell, counted from `low`."""

        def tap_of(tap: Value) -> tuple[Value, list[Value]]:
            return load(self._weight(index, tap), self.work), terms(self.cell(index, tap))

        weight, values = tap_of(index.like(0))
        sums = [code.variable(value * weight) for value in values]
        with code.loop(1, self.taps) as tap:
            weight, values = tap_of(tap)
            for total, value in zip(sums, values, strict=True):
                total.set(fma(value, weight, total.get()))
        return [total.get() for total in sums]


def _along(code: Code, length: Value, body: Callable[[Value, int], None]) -> None:
    """Cover a row with `body(start, lanes)`."""
    with code.when(length >= _RUN, likely=True), code.sweep(length, _RUN) as start:
        body(start, _RUN)
    with code.when(length < _RUN), code.loop(0, length) as start:
        body(start, 0)


class _Job:
    """A row of the table: a box of the outputs of one sample."""

    def __init__(self, code: StageCode, fields: Iterator[Value], kind: Resampling) -> None:
        self.code, self.kind = code, kind
        _, _, working, output, source = code.operands
        source, output = source + next(fields), output + next(fields)
        self.source_stride, self.output_stride, channels, self.pitch = (
            next(fields) for _ in range(4)
        )
        self.channels = code.constant(kind.channels) if kind.channels > 1 else channels
        self.buffers = working, working + ROWS * self.pitch
        self.down = down = _Axis(code, fields, kind, working + 2 * ROWS * self.pitch)
        if kind.channels:
            self.across = across = _Axis(code, fields, kind, down.after)
            low, self.span, begin, self.length = (
                x * channels for x in (across.low, across.span, across.begin, across.count)
            )
        else:
            low = begin = next(fields)
            self.span = self.length = next(fields) - begin
        self.source = source + down.low * self.source_stride + low * kind.source.itemsize
        self.output = output + down.begin * self.output_stride + begin * kind.output.itemsize

    def _blended(self, y: Value, start: Value, lanes: int) -> Value:
        """Return part of an output row after the vertical pass."""
        address = self.source + start * self.kind.source.itemsize
        ahead = (self.down.taps + 1) * self.source_stride

        def terms(cell: Value) -> list[Value]:
            row = address + cell * self.source_stride
            prefetch(row + ahead)
            return [convert(load(row, self.kind.source, lanes), self.kind.work)]

        return self.down.sums(self.code, y, terms)[0]

    def _write(self, y: Value, values: Callable[[Value, int], Value]) -> None:
        code, dtype = self.code, self.kind.output
        row = self.output + y * self.output_stride
        _along(
            code,
            self.length,
            lambda at, lanes: store(row + at * dtype.itemsize, convert(values(at, lanes), dtype)),
        )

    def _transpose(self, length: Value, to_columns: bool) -> None:
        """Transpose one buffer into the other and swap them. Unused rows never affect used ones."""
        work, (given, wanted) = self.kind.work, self.buffers
        with self.code.loop(0, length, 8) as at:
            rows = [self.pitch * i + at * work.itemsize for i in range(ROWS)]
            columns = [(at + i) * (ROWS * work.itemsize) for i in range(8)]
            origins, targets = (rows, columns) if to_columns else (columns, rows)
            vectors = transposed([load(given + origin, work, 8) for origin in origins])
            for target, vector in zip(targets, vectors, strict=True):
                store(wanted + target, vector)
        self.buffers = wanted, given

    def _blend_columns(self) -> None:
        code, work, group = self.code, self.kind.work, self.kind.channels
        (given, wanted), column = self.buffers, ROWS * work.itemsize
        with code.loop(0, self.across.count) as x, code.loop(0, self.channels, group) as c:

            def terms(cell: Value) -> list[Value]:
                at = given + (cell * self.channels + c) * column
                return [load(at + i * column, work, ROWS) for i in range(group)]

            for i, total in enumerate(self.across.sums(code, x, terms)):
                store(wanted + (x * self.channels + c + i) * column, total)
        self.buffers = wanted, given

    def _pick(self) -> None:
        """Nearest-neighbour resampling, which copies values without any arithmetic."""
        code, given, wanted = self.code, self.kind.source, self.kind.output
        with code.loop(0, self.down.count) as y:
            source = self.source + self.down.cell(y, y.like(0)) * self.source_stride
            output = self.output + y * self.output_stride
            later = self.down.cell(minimum(y + 2, self.down.count - 1), y.like(0))
            with code.loop(0, self.span * given.itemsize, 64) as at:
                prefetch(self.source + later * self.source_stride + at)
            with code.loop(0, self.across.count) as x:
                cell = self.across.cell(x, x.like(0)) * self.channels
                with code.loop(0, self.channels, self.kind.channels) as c:
                    for i in range(self.kind.channels):
                        value = load(source + (cell + c + i) * given.itemsize, given)
                        at = output + (x * self.channels + c + i) * wanted.itemsize
                        store(at, convert(value, wanted))

    def resample_plane(self) -> None:
        code, work = self.code, self.kind.work
        if self.kind.filters == (0,) and self.kind.channels:
            self._pick()
            return
        if not self.kind.channels:
            with code.loop(0, self.down.count) as y:
                self._write(y, partial(self._blended, y))
            return
        with code.loop(0, self.down.count, ROWS) as top:
            height = minimum(self.down.count - top, ROWS)
            with code.loop(0, height) as i:
                row = self.buffers[0] + self.pitch * i
                _along(
                    code,
                    self.span,
                    lambda at, n: store(row + at * work.itemsize, self._blended(top + i, at, n)),
                )
            self._transpose(self.span, to_columns=True)
            self._blend_columns()
            self._transpose(self.length, to_columns=False)
            with code.loop(0, height) as i:
                row = self.buffers[0] + self.pitch * i
                self._write(top + i, lambda at, lanes: load(row + at * work.itemsize, work, lanes))


@generated
def resample_kernel(kind: Resampling) -> Code:
    code = StageCode()
    with code.rows(*code.operands[:2]) as fields, ExitStack() as planes:
        job = _Job(code, fields, kind)
        for extent, *strides in [[next(fields) for _ in range(3)] for _ in range(kind.outer)]:
            plane = planes.enter_context(code.loop(0, extent))
            job.source += plane * strides[0]
            job.output += plane * strides[1]
        job.resample_plane()
    return code
