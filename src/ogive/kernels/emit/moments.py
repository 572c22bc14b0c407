"""The kernel for the mean and the sum of squared deviations of `(outer, reduced, inner)` samples.

It sums differences from each slice's first value in float64, so an offset costs no precision and
constant data has a variance of exactly zero. The order of the sums depends only on the sample's own
shape.
"""

from ogive.core.dtypes import FLOAT64, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value, fma, minimum
from ogive.kernels.emit.jobs import StageCode

LANES = 16
_ROWS = 64


@generated
def moments_kernel(dtype: DType) -> Code:
    """Sum rows of `width` values, a multiple of `inner`, then add up the columns of each slice."""
    code = StageCode()
    table, count, working, output, source = code.operands

    def value(address: Value, lanes: int = 0) -> Value:
        return convert(load(address, dtype, lanes), FLOAT64)

    with code.rows(table, count) as fields:
        source, output = source + next(fields), output + next(fields)
        begin, end, reduced, inner, width = (next(fields) for _ in range(5))
        pivots, sums, squares = (working + width * (8 * i) for i in range(3))
        length, whole = reduced * inner, width & -LANES
        rows, stride = length / width, width * dtype.itemsize

        def add(start: Value, height: Value, column: Value, lanes: int) -> None:
            pivot = load(pivots + column * 8, FLOAT64, lanes)
            places = sums + column * 8, squares + column * 8
            first, second = (code.variable(load(place, FLOAT64, lanes)) for place in places)
            with code.loop(0, height) as row:
                gap = value(start + row * stride + column * dtype.itemsize, lanes) - pivot
                first.set(first.get() + gap)
                second.set(fma(gap, gap, second.get()))
            store(places[0], first.get())
            store(places[1], second.get())

        with code.loop(begin, end) as outer:
            start = source + outer * length * dtype.itemsize
            with code.loop(0, width, inner) as repeat, code.loop(0, inner) as i:
                store(pivots + (repeat + i) * 8, value(start + i * dtype.itemsize))
                for each in (sums, squares):
                    store(each + (repeat + i) * 8, code.constant(0, FLOAT64))
            with code.loop(0, rows, _ROWS) as top:
                height = minimum(rows - top, _ROWS)
                with code.loop(0, whole, LANES) as column:
                    add(start + top * stride, height, column, LANES)
                with code.loop(whole, width) as column:
                    add(start + top * stride, height, column, 0)
            with code.loop(0, length - rows * width) as column:
                add(start + rows * stride, code.constant(1), column, 0)
            with code.loop(0, inner) as i:
                first, second = (code.variable(code.constant(0, FLOAT64)) for _ in range(2))
                with code.loop(i, width, inner) as column:
                    first.set(first.get() + load(sums + column * 8, FLOAT64))
                    second.set(second.get() + load(squares + column * 8, FLOAT64))
                shift, at = first.get() / reduced.to(FLOAT64), output + (outer * inner + i) * 16
                store(at, load(pivots + i * 8, FLOAT64) + shift)
                store(at + 8, second.get() - first.get() * shift)
    return code
