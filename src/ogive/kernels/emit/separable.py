"""The kernel of a sum of separable filters, whose windows are symmetric.

Each output row is filtered down the columns into one buffer, straight from the input, and then
along that buffer. A volume is first filtered through its depth, into a ring of rows. The two values
that share a weight are added before they are multiplied, which halves the multiplications. The
windows' lengths are read at run time, so one kernel serves them all.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import NamedTuple

from ogive.core.dtypes import INT32, INT64, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load
from ogive.kernels.compiler.values import Value, fma
from ogive.kernels.emit.filter_jobs import Filtering, Job


class _Window(NamedTuple):
    radius: Value
    weights: Value
    """The address of the weights, from the centre outward."""


def _summed(
    job: Job, window: _Window, address: Callable[[Value], Value], dtype: DType, lanes: int
) -> Value:
    """Return the weighted sum of the vectors at `address(k)`, for k from -radius to radius."""
    code, work = job.code, job.kind.work
    # Small integers are added exactly before they become floats, which saves a conversion.
    paired = INT32 if dtype.kind != "f" and dtype.itemsize < 4 else work

    def tap(k: Value) -> Value:
        return convert(load(address(k), dtype, lanes), paired)

    total = code.variable(tap(code.constant(0)).to(work) * load(window.weights, work))
    with code.loop(1, window.radius + 1) as k:
        weight = load(window.weights + k * work.itemsize, work)
        total.set(fma((tap(-k) + tap(k)).to(work), weight, total.get()))
    return total.get()


def _across_rows(
    job: Job, window: _Window, base: Value, centre: Value, dtype: DType, at: Value, lanes: int
) -> Value:
    """Sum rows whose offsets from `base` are listed on both sides of the address `centre`."""
    start = base + at * dtype.itemsize
    return _summed(job, window, lambda k: start + load(centre + k * 8, INT64), dtype, lanes)


class _Separable:
    def __init__(self, job: Job, terms: list[list[_Window]]) -> None:
        self.job, self.terms = job, terms
        self.lines = [job.buffers(job.pitch.like(1)) for _ in terms]

    def _row(self, bases: list[Value], rows: Value, dtype: DType, plane: Value, y: Value) -> None:
        """Filter the output row `y` from the rows that each term has at `bases`."""
        job, work = self.job, self.job.kind.work
        centre = rows + (y + job.height.before) * 8
        for term, base, line in zip(self.terms, bases, self.lines, strict=True):
            job.fill(line, partial(_across_rows, job, term[-2], base, centre, dtype))
            job.add_border(line, partial(self._buffered, line))

        def along(window: _Window, line: Value, at: Value, lanes: int) -> Value:
            middle = line + job.width.before * job.column + at * work.itemsize
            return _summed(job, window, lambda k: middle + k * job.column, work, lanes)

        sums = [partial(along, x[-1], line) for x, line in zip(self.terms, self.lines, strict=True)]
        job.write(plane, y, lambda at, lanes: reduce(add, [own(at, lanes) for own in sums]))

    def _buffered(self, line: Value, index: Value) -> Value:
        work = self.job.kind.work
        return load(line + self.job.margin + index * work.itemsize, work)

    def filter_images(self) -> None:
        job, height = self.job, self.job.height
        rows = job.listed(
            height.inputs, lambda i: job.inside(height, height.first + i) * height.stride
        )
        with job.planes() as (source, _, plane), job.code.loop(0, height.end - height.begin) as y:
            self._row([source] * len(self.terms), rows, job.kind.source, plane, y)

    def filter_volumes(self) -> None:
        job, code, depth, height = self.job, self.job.code, self.job.depth, self.job.height
        rings, slots = [job.buffers(height.taps) for _ in self.terms], job.ring()
        planes = job.listed(
            depth.inputs, lambda i: job.inside(depth, depth.first + i) * depth.stride
        )
        with job.planes() as (source, z, plane), code.loop(0, height.inputs) as i:
            row = source + job.inside(height, height.first + i) * height.stride
            centre, slot = planes + (z - depth.first) * 8, load(slots + i * 8, INT64)
            for term, ring in zip(self.terms, rings, strict=True):
                job.fill(
                    ring + slot, partial(_across_rows, job, term[0], row, centre, job.kind.source)
                )
            with code.when(i >= height.taps - 1):
                bases = [ring + job.margin for ring in rings]
                self._row(bases, slots, job.kind.work, plane, i - height.taps + 1)


@generated
def separable_kernel(kind: Filtering, terms: int, axes: int) -> Code:
    """Build the kernel for a sum of `terms` filters, each with a window for 2 or 3 `axes`."""
    code = Code(5)
    with code.rows(*code.arguments[:2]) as fields:
        job = Job(code, fields, kind)
        windows = [[_Window(next(fields), next(fields)) for _ in range(axes)] for _ in range(terms)]
        filters = _Separable(job, windows)
        filters.filter_volumes() if axes == 3 else filters.filter_images()
    return code
