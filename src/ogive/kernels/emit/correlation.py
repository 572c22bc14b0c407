"""The kernel of a dense filter, whose shape and weights are read at run time.

Each input row is converted to floats once, and kept with its borders in a ring of buffers. An
output row is then a weighted sum of shifted buffers. Those loads are unaligned and cost more than
the arithmetic, so two output rows share them. A volume has a ring for each plane of weights.
"""

from functools import partial

from ogive.core.dtypes import INT64
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert, from_field
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value, fma, intrinsic, minimum, where
from ogive.kernels.emit.filter_jobs import Filtering, Job
from ogive.kernels.emit.jobs import StageCode


class _Correlation:
    def __init__(self, job: Job, weights: Value, fill: Value) -> None:
        self.job, self.weights, self.fill = job, weights, fill
        self.rows = job.height.taps + 1
        """The number of input rows that two output rows read."""
        self.rings = job.buffers(job.depth.taps * self.rows)
        self.slots = job.listed(job.height.inputs + 1, lambda i: i % self.rows * job.pitch)
        """The offset in a ring of each input row."""
        self.taps = job.reserve(job.depth.taps * self.rows * job.width.taps * 8)
        """The address of each input of the first output of two rows, in C order."""

    def _read(self, buffer: Value, source: Value, z: Value, y: Value) -> None:
        """Copy the row `y` of the plane `z` into a buffer. Both count the job's inputs."""
        job, code, kind = self.job, self.job.code, self.job.kind
        row = source + job.input(job.depth, z) * job.depth.stride
        row += job.input(job.height, y) * job.height.stride

        def values(at: Value, lanes: int = 0) -> Value:
            return convert(load(row + at * kind.source.itemsize, kind.source, lanes), kind.work)

        job.fill(buffer, values, row + job.height.stride * 2)
        if kind.border != "constant":
            job.add_border(buffer, values)
            return
        job.add_border(buffer, lambda _: self.fill)
        with code.when(~(job.depth.has(z) & job.height.has(y)), likely=False):
            job.fill(buffer, lambda _, lanes: self.fill.spread(lanes), row)

    def _list_taps(self, y: Value) -> None:
        job, code = self.job, self.job.code
        with code.loop(0, job.depth.taps) as k, code.loop(0, self.rows) as i:
            buffer = self.rings + k * self.rows * job.pitch + load(self.slots + (y + i) * 8, INT64)
            entries = self.taps + (k * self.rows + i) * job.width.taps * 8
            with code.loop(0, job.width.taps) as j:
                store(entries + j * 8, buffer + j * job.column)

    def _summed(self, paired: Value, at: Value, lanes: int) -> list[Value]:
        """Return a run of the lower output row, which is junk unless `paired`, and of the upper."""
        job, code, work = self.job, self.job.code, self.job.kind.work
        width, area = job.width.taps, job.height.taps * job.width.taps
        last = where(paired, area + width, area)
        # Start from -0, so that a sum of -0 keeps its sign.
        sums = [code.variable(code.constant(-0.0, work, lanes)) for _ in range(2)]
        # The lower row gives each input the weight that lies one row earlier in the filter.
        lower, upper = (sums[0], width), (sums[1], 0)
        with code.loop(0, job.depth.taps) as k:
            taps, weights = (
                self.taps + k * (area + width) * 8,
                self.weights + k * area * work.itemsize,
            )
            parts = (0, width, [upper]), (width, area, [lower, upper]), (area, last, [lower])
            for begin, end, users in parts:
                with code.loop(begin, end) as i:
                    values = load(load(taps + i * 8, INT64) + at * work.itemsize, work, lanes)
                    for total, lag in users:
                        weight = load(weights + (i - lag) * work.itemsize, work)
                        total.set(fma(values, weight, total.get()))
        if job.kind.output.kind == "f":
            return [total.get() for total in sums]
        # Ties are common with weights such as 1/16, and go to the even number, as in OpenCV.
        return [intrinsic("rint", total.get()) for total in sums]

    def filter_plane(self, source: Value, z: Value, output: Value) -> None:
        job, code, height = self.job, self.job.code, self.job.height
        with code.loop(0, height.outputs, 2) as y:
            paired, end = y + 1 < height.outputs, minimum(y + self.rows, height.inputs)
            with code.loop(where(y > 0, y + self.rows - 2, 0), end) as i:
                slot = self.rings + load(self.slots + i * 8, INT64)
                with code.loop(0, job.depth.taps) as k:
                    self._read(slot + k * self.rows * job.pitch, source, z + k, i)
            self._list_taps(y)
            # If the last row has no partner, it overwrites the junk.
            rows = [output + row * height.output_stride for row in (where(paired, y + 1, y), y)]
            job.write(rows, job.kind.output, partial(self._summed, paired))


@generated
def correlation_kernel(kind: Filtering) -> Code:
    code = StageCode()
    with code.rows(*code.operands[:2]) as fields:
        job = Job(code, fields, kind)
        correlation = _Correlation(job, next(fields), from_field(next(fields), kind.work))
        depth = job.depth
        with job.frames() as (source, output), code.loop(0, depth.outputs) as z:
            correlation.filter_plane(source, z, output + (depth.begin + z) * depth.output_stride)
    return code
