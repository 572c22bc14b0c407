"""The kernel of the draw stage, which writes random numbers of one distribution.

A row of its job table holds the output's offset, the range of positions to write, the sample's key,
the offset of the values that the distribution reads, if any, and the distribution's parameters.
"""

from ogive.core.dtypes import BOOL, UINT8, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import minimum
from ogive.kernels.emit.distributions import DISTRIBUTIONS, Positions
from ogive.kernels.emit.jobs import StageCode


@generated
def draw_kernel(dtype: DType, distribution: str) -> Code:
    sample, lanes, parameter_count = DISTRIBUTIONS[distribution]
    code, size = StageCode(), dtype.itemsize
    table, count, _, output, source = code.operands
    room = code.buffer(lanes * size)
    with code.rows(table, count) as fields:
        output, begin, end, key = output + next(fields), next(fields), next(fields), next(fields)
        source, parameters = source + next(fields), [next(fields) for _ in range(parameter_count)]
        with code.loop(begin, end, lanes) as at:
            live = minimum(end - at, lanes)
            positions = Positions(code, key, at, lanes, live, source, dtype)
            values = convert(sample(positions, *parameters), dtype)
            # The last values are computed as a whole vector too, which halves the kernel's code.
            with code.when(live.eq(lanes), likely=True):
                store(output + at * size, values)
            with code.when(live < lanes, likely=False):
                store(room, values)
                with code.loop(0, live) as i:
                    value = load(room + i * size, UINT8 if dtype is BOOL else dtype)
                    store(output + (at + i) * size, value)
    return code
