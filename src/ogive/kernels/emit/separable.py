"""The kernel of a sum of separable filters, whose windows are symmetric.

Each output row is filtered down the columns into one buffer, straight from the input, and then
along that buffer. A volume's filtered planes go into a ring, and are then summed through the depth.
The two values that share a weight are added before they are multiplied, which halves the
multiplications. The windows' lengths are read at run time, so one kernel serves them all.
"""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import NamedTuple

from ogive.core.dtypes import INT32, INT64, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load
from ogive.kernels.compiler.values import Value, fma, maximum, minimum
from ogive.kernels.emit.filter_jobs import Filtering, Job, Run, Runs
from ogive.kernels.emit.jobs import StageCode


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


def _listed_rows(job: Job, window: _Window, base: Value, centre: Value, dtype: DType) -> Run:
    """Sum the rows whose offsets from `base` are listed on both sides of the address `centre`."""

    def run(at: Value, lanes: int) -> Value:
        start = base + at * dtype.itemsize
        return _summed(job, window, lambda k: start + load(centre + k * 8, INT64), dtype, lanes)

    return run


def _total(runs: list[Run]) -> Runs:
    return lambda at, lanes: [reduce(add, [run(at, lanes) for run in runs])]


class _Separable:
    def __init__(self, job: Job, terms: list[list[_Window]]) -> None:
        self.job, self.terms, height = job, terms, job.height
        self.lines = [job.buffers(job.pitch.like(1)) for _ in terms]
        self.rows = job.listed(height.inputs, lambda i: job.input(height, i) * height.stride)

    def _row(self, term: int, plane: Value, y: Value, ahead: Value) -> Run:
        """Filter the job's row `y` down the columns, and return what filters that along the row.

        The input that lies `ahead` bytes past the window's last row is prefetched.
        """
        job, work, line = self.job, self.job.kind.work, self.lines[term]
        *_, down, across = self.terms[term]
        centre = self.rows + (y + job.height.before) * 8
        later = plane + load(centre + down.radius * 8, INT64) + ahead
        job.fill(line, _listed_rows(job, down, plane, centre, job.kind.source), later)
        job.add_border(line, lambda index: load(line + job.margin + index * work.itemsize, work))
        middle = line + job.width.before * job.column

        def run(at: Value, lanes: int) -> Value:
            start = middle + at * work.itemsize
            return _summed(job, across, lambda k: start + k * job.column, work, lanes)

        return run

    def filter_image(self, source: Value, output: Value) -> None:
        job = self.job
        with job.code.loop(0, job.height.outputs) as y:
            ahead = job.height.stride * 2
            runs = [self._row(term, source, y, ahead) for term in range(len(self.terms))]
            job.write([output + y * job.height.output_stride], job.kind.output, _total(runs))

    def filter_volume(self, source: Value, output: Value) -> None:
        """Filter each plane into a ring, and sum an output plane once the ring has its inputs.

        The planes that a reflection reads lie within the window, so they are still in the ring.
        """
        job, code, depth, work = self.job, self.job.code, self.job.depth, self.job.kind.work
        plane_bytes = (job.height.outputs | 1) * job.pitch
        rings = [job.reserve(minimum(depth.taps, depth.extent) * plane_bytes) for _ in self.terms]
        slots = job.listed(depth.inputs, lambda i: job.input(depth, i) % depth.taps * plane_bytes)
        with code.loop(maximum(depth.first, 0), depth.first + depth.inputs) as newest:
            z, slot = newest - depth.before, newest % depth.taps * plane_bytes
            centre = slots + (z - depth.first) * 8
            with code.loop(0, job.height.outputs) as y:
                row = y * job.pitch
                with code.when(newest < depth.extent):
                    for term, ring in enumerate(rings):
                        run = self._row(term, source + newest * depth.stride, y, depth.stride)
                        job.write([ring + slot + row], work, _total([run]))
                with code.when(z >= depth.begin):
                    runs = [
                        _listed_rows(job, windows[0], ring + row, centre, work)
                        for windows, ring in zip(self.terms, rings, strict=True)
                    ]
                    target = output + z * depth.output_stride + y * job.height.output_stride
                    job.write([target], job.kind.output, _total(runs))


@generated
def separable_kernel(kind: Filtering, terms: int, axes: int) -> Code:
    """Build the kernel for a sum of `terms` filters, each with a window for 2 or 3 `axes`."""
    code = StageCode()
    with code.rows(*code.operands[:2]) as fields:
        job = Job(code, fields, kind)
        windows = [[_Window(next(fields), next(fields)) for _ in range(axes)] for _ in range(terms)]
        filters = _Separable(job, windows)
        with job.frames() as addresses:
            (filters.filter_volume if axes == 3 else filters.filter_image)(*addresses)
    return code
