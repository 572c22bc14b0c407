"""The kernel that copies rectangles onto black canvases.

A row of its job table holds the first and the end row of a band of a canvas, the canvas's offset
and the length of its rows, the address and number of its regions, and whether to write past the
cache. The regions are rows of a second table, in the order in which they are pasted.
"""

from collections.abc import Callable

from ogive.core.dtypes import UINT8, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, maximum, minimum, where
from ogive.kernels.emit.jobs import StageCode

STRIP = 16
"""So many rows are cleared and then pasted into, while they are in cache."""
_ROWS_AHEAD = 4


@generated
def paste_kernel(given: DType, dtype: DType) -> Code:
    code = StageCode(0)
    table, count, scratch, output = code.operands
    size, lanes = dtype.itemsize, 32 // min(given.itemsize, dtype.itemsize)

    def write(row: Value, length: Value, values: Callable[[Value, int], Value]) -> None:
        """Store `values(position, lanes)` all along a row."""
        with code.when(length >= lanes), code.sweep(length, lanes) as at:
            store(row + at * size, values(at, lanes))
        with code.when(length < lanes), code.loop(0, length) as at:
            store(row + at * size, values(at, 0))

    def paste(region: list[Value], strip: Value, width: Value, first: Value, end: Value) -> None:
        which, offset, pitch, top, height, left, length = region
        start = code.base(which) + offset
        with code.loop(maximum(top, first), minimum(top + height, end)) as y:
            source = start + (y - top) * pitch

            def values(at: Value, lanes: int) -> Value:
                prefetch(source + at * given.itemsize + _ROWS_AHEAD * pitch)
                return convert(load(source + at * given.itemsize, given, lanes), dtype)

            write(strip + ((y - first) * width + left) * size, length, values)

    with code.rows(table, count) as job:
        begin, end, offset, width, regions, pasted, streams = (next(job) for _ in range(7))
        with code.loop(begin, end, STRIP) as first:
            last, target = minimum(first + STRIP, end), output + offset + first * width * size
            strip, length = where(streams.ne(0), scratch, target), (last - first) * width
            write(strip, length, lambda _, lanes: code.constant(0, dtype, lanes))
            with code.rows(regions, pasted) as fields:
                paste([next(fields) for _ in range(7)], strip, width, first, last)
            with code.when(streams.ne(0)), code.loop(0, length * size, 32) as at:
                store(target + at, load(strip + at, UINT8, 32), stream=True)
    code.fence()
    return code
