"""The kernel for the greatest value of dense float32 samples."""

from functools import reduce

from ogive.core.dtypes import FLOAT32
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import maximum
from ogive.kernels.emit.jobs import StageCode

_LANES = 32


@generated
def peak_kernel() -> Code:
    """Write each sample's greatest value that is not NaN, or 0 if that is greater."""
    code = StageCode()
    table, count, _, output, source = code.operands
    with code.rows(table, count) as fields:
        source, output, size = source + next(fields), output + next(fields), next(fields)
        lanes = code.variable(code.constant(0, FLOAT32, _LANES))
        with code.loop(0, size & -_LANES, _LANES) as at:
            lanes.set(maximum(load(source + at * 4, FLOAT32, _LANES), lanes.get()))
        greatest = code.variable(reduce(maximum, map(lanes.get().lane, range(_LANES))))
        with code.loop(size & -_LANES, size) as at:
            greatest.set(maximum(load(source + at * 4, FLOAT32), greatest.get()))
        store(output, greatest.get())
    return code
