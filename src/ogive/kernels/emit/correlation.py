"""The kernel of a dense filter, whose shape and weights are read at run time.

Each input row is converted to floats once, and kept with its borders in a ring of buffers. An
output row is then a weighted sum of shifted buffers. A volume has a ring for each plane of weights.
"""

from ogive.core.dtypes import INT64
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert, from_field
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value, fma, intrinsic
from ogive.kernels.emit.filter_jobs import Filtering, Job


class _Correlation:
    def __init__(self, job: Job, weights: Value, fill: Value) -> None:
        self.job, self.weights, self.fill = job, weights, fill
        self.ring_bytes = job.height.taps * job.pitch
        self.rings = job.buffers(job.depth.taps * job.height.taps)
        self.slots = job.listed(job.height.inputs, lambda i: i % job.height.taps * job.pitch)
        """The offset in a ring of each input row."""
        self.count = job.depth.taps * job.height.taps * job.width.taps
        self.taps = job.reserve(self.count * 8)
        """For each weight, the address of the value that it gives to the row's first output."""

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
        with code.loop(0, job.depth.taps) as k, code.loop(0, job.height.taps) as i:
            buffer = self.rings + k * self.ring_bytes + load(self.slots + (y + i) * 8, INT64)
            entries = self.taps + (k * job.height.taps + i) * job.width.taps * 8
            with code.loop(0, job.width.taps) as j:
                store(entries + j * 8, buffer + j * job.column)

    def _summed(self, at: Value, lanes: int) -> Value:
        code, kind = self.job.code, self.job.kind

        def tap(i: Value) -> tuple[Value, Value]:
            address = load(self.taps + i * 8, INT64) + at * kind.work.itemsize
            weight = load(self.weights + i * kind.work.itemsize, kind.work)
            return load(address, kind.work, lanes), weight

        values, weight = tap(code.constant(0))
        total = code.variable(values * weight)
        with code.loop(1, self.count) as i:
            total.set(fma(*tap(i), total.get()))
        # Ties are common with weights such as 1/16, and go to the even number, as in OpenCV.
        return total.get() if kind.output.kind == "f" else intrinsic("rint", total.get())

    def filter_plane(self, source: Value, z: Value, output: Value) -> None:
        job, code, height = self.job, self.job.code, self.job.height
        with code.loop(0, height.inputs) as newest:
            slot = self.rings + load(self.slots + newest * 8, INT64)
            with code.loop(0, job.depth.taps) as k:
                self._read(slot + k * self.ring_bytes, source, z + k, newest)
            y = newest - height.taps + 1
            with code.when(y >= 0):
                self._list_taps(y)
                job.write(output + y * height.output_stride, job.kind.output, self._summed)


@generated
def correlation_kernel(kind: Filtering) -> Code:
    code = Code(5)
    with code.rows(*code.arguments[:2]) as fields:
        job = Job(code, fields, kind)
        correlation = _Correlation(job, next(fields), from_field(next(fields), kind.work))
        depth = job.depth
        with job.frames() as (source, output), code.loop(0, depth.outputs) as z:
            correlation.filter_plane(source, z, output + (depth.begin + z) * depth.output_stride)
    return code
