"""What the kernels of separable and dense filters share: a job's geometry, and its row buffers.

A job is a box of one sample's outputs along three axes: depth, height and width. A filter of fewer
axes has a length of 1 in the others. The channels lie within a row, so one step along the width is
a shift by `channels` values, and the same vector code serves any number of them.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, TypeAlias

from ogive.core.dtypes import INT64, DType
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, maximum, minimum, where
from ogive.kernels.emit.access import located
from ogive.kernels.emit.jobs import StageCode

_RUN_BYTES = 256
"""A run of sums fills eight AVX2 registers, which is enough to hide the latency of adding."""
_SHORT_RUN = 8
Run: TypeAlias = Callable[[Value, int], Value]
"""Gives a row's values from a start on, in a number of lanes. With 0 lanes, it gives a scalar."""
Runs: TypeAlias = Callable[[Value, int], list[Value]]
"""The same for several rows at once."""


class Filtering(NamedTuple):
    source: DType
    work: DType
    output: DType
    outer: int
    """The number of leading axes that are not filtered."""
    border: str


class Axis(NamedTuple):
    """The outputs from `begin` to `end`. Output i reads `taps` inputs from `i - before` on."""

    begin: Value
    end: Value
    extent: Value
    before: Value
    taps: Value
    stride: Value
    output_stride: Value

    @property
    def first(self) -> Value:
        """The first input that the job reads, which may lie outside the sample."""
        return self.begin - self.before

    @property
    def outputs(self) -> Value:
        return self.end - self.begin

    @property
    def inputs(self) -> Value:
        return self.outputs + self.taps - 1

    def has(self, number: Value) -> Value:
        """Tell whether the job's input `number` lies within the sample."""
        index = self.first + number
        return (index >= 0) & (index < self.extent)


class Job:
    """A row of the table. Its buffers hold a row's inputs with the borders added."""

    def __init__(self, code: StageCode, fields: Iterator[Value], kind: Filtering) -> None:
        self.code, self.kind = code, kind
        _, _, self._free, output, source = code.operands
        self.source, self.output = source + next(fields), output + next(fields)
        self.channels, self.pitch = next(fields), next(fields)
        self.depth, self.height, self.width = (
            Axis(*(next(fields) for _ in Axis._fields)) for _ in range(3)
        )
        self._outer = [[next(fields) for _ in range(3)] for _ in range(kind.outer)]
        width = self.width
        self.low = maximum(width.first, 0)
        """The first column that the job reads within the sample."""
        high = minimum(width.first + width.inputs, width.extent)
        self.span = (high - self.low) * self.channels
        """The number of values that it reads of each row."""
        self.column = self.channels * kind.work.itemsize
        self.margin = (self.low - width.first) * self.column
        """The bytes in a buffer before the first of those values."""
        self.source += self.low * self.channels * kind.source.itemsize
        self.output += width.begin * self.channels * kind.output.itemsize
        self.output += self.height.begin * self.height.output_stride
        self._list_border(high - self.low)

    def reserve(self, nbytes: Value) -> Value:
        """Return the address of fresh working memory, which starts a cache line."""
        start, self._free = self._free, self._free + (nbytes + 63 & -64)
        return start

    def buffers(self, count: Value) -> Value:
        """Reserve row buffers, `pitch` apart, in which the values after the margin are aligned."""
        return self.reserve(count * self.pitch) + (-self.margin & 63)

    def input(self, axis: Axis, number: Value) -> Value:
        """Return the index in the sample of the job's input `number`, by the border's rule."""
        index = axis.first + number
        border = "clamp" if self.kind.border == "constant" else self.kind.border
        return self.code.choose(
            axis.has(number),
            lambda: [index],
            lambda: [located(index, index.like(0), axis.extent, border)],
            likely=True,
        )[0]

    def _list_border(self, columns: Value) -> None:
        """List each value of a buffer that lies past the sample's sides, with the one it copies."""
        code, width, channels = self.code, self.width, self.channels
        count = width.inputs - columns
        self._border_bytes = count * channels * 16
        self._border = self.reserve(self._border_bytes)
        with code.loop(0, count) as i:
            column = i + columns * (width.first + i >= 0).to(INT64)
            origin = self.input(width, column) - self.low
            with code.loop(0, channels) as c:
                entry = self._border + (i * channels + c) * 16
                store(entry, (column * channels + c) * self.kind.work.itemsize)
                store(entry + 8, origin * channels + c)

    def add_border(self, buffer: Value, value: Callable[[Value], Value]) -> None:
        """Fill the sides of a buffer. `value` takes an index that counts from the column `low`."""
        with self.code.loop(self._border, self._border + self._border_bytes, 16) as entry:
            store(buffer + load(entry, INT64), value(load(entry + 8, INT64)))

    def listed(self, count: Value, entry: Callable[[Value], Value]) -> Value:
        """Return the address of a new list of `count` int64."""
        start = self.reserve(count * 8)
        with self.code.loop(0, count) as i:
            store(start + i * 8, entry(i))
        return start

    @contextmanager
    def frames(self) -> Iterator[tuple[Value, Value]]:
        """Loop over the leading axes, and yield the addresses of the input and of the output.

        The input's is at the column `low`, and the output's at the job's first row and column.
        """
        source, output = self.source, self.output
        with ExitStack() as loops:
            for extent, stride, output_stride in self._outer:
                index = loops.enter_context(self.code.loop(0, extent))
                source, output = source + index * stride, output + index * output_stride
            yield source, output

    def fill(self, buffer: Value, values: Run, later: Value) -> None:
        """Store values in the part of a buffer that lies within the sample.

        Meanwhile, the input row at the address `later` is prefetched.
        """
        size = self.kind.source.itemsize

        def run(at: Value, lanes: int) -> list[Value]:
            for line in range(0, lanes * size, 64):
                prefetch(later + at * size + line)
            return [values(at, lanes)]

        self._store([buffer + self.margin], self.span, self.kind.work, run)

    def write(self, rows: list[Value], dtype: DType, values: Runs) -> None:
        """Store a value for each of the job's output columns in some rows, in their order."""
        self._store(rows, self.width.outputs * self.channels, dtype, values)

    def _store(self, rows: list[Value], length: Value, dtype: DType, values: Runs) -> None:
        """Cover rows with the longest runs that fit. The last may overlap the one before it."""
        code, long = self.code, _RUN_BYTES // self.kind.work.itemsize // len(rows)

        def run(at: Value, lanes: int) -> None:
            for row, own in zip(rows, values(at, lanes), strict=True):
                store(row + at * dtype.itemsize, convert(own, dtype))

        # A few values that are left over are cheaper in short runs than in a long one.
        rest = length & long - 1
        most = where((length < long) | (rest <= long // 4), length - rest, length)
        with code.sweep(most, long) as at:
            run(at, long)
        with code.loop(most, where(length < _SHORT_RUN, 0, length), _SHORT_RUN) as at:
            run(minimum(at, length - _SHORT_RUN), _SHORT_RUN)
        with code.loop(0, where(length < _SHORT_RUN, length, 0)) as at:
            run(at, 0)
