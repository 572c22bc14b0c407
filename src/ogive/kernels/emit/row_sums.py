"""The kernel that adds up the rows of a matrix."""

from ogive.core.dtypes import FLOAT64, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value

_ROWS, _LANES = 8, 16


@generated
def row_sum_kernel(dtype: DType) -> Code:
    """Add contiguous rows to float64 sums.

    Values are widened on load, which avoids torch's copy.
    """
    code = Code(4)
    source, rows, width, sums = code.arguments

    def add(top: Value, height: int, column: Value, lanes: int) -> None:
        total = load(sums + column * 8, FLOAT64, lanes)
        for row in range(height):
            address = source + ((top + row) * width + column) * dtype.itemsize
            total = total + convert(load(address, dtype, lanes), FLOAT64)
        store(sums + column * 8, total)

    for start, stop, height in (0, rows & -_ROWS, _ROWS), (rows & -_ROWS, rows, 1):
        with code.loop(start, stop, height) as top:
            with code.loop(0, width & -_LANES, _LANES) as column:
                add(top, height, column, _LANES)
            with code.loop(width & -_LANES, width) as column:
                add(top, height, column, 0)
    return code
