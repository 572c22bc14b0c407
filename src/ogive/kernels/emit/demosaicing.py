"""The kernel that interpolates a Bayer image to RGB bilinearly, with OpenCV's results.

A row of its job table holds the first and the end row of a band of the output, the input's offset,
the distance between its rows, the output's offset, the height and width, and the blue position.
"""

from ogive.core.dtypes import UINT8, UINT16, UINT32, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, clamp, pick, where
from ogive.kernels.emit.jobs import StageCode


def _mean(a: Value, b: Value) -> Value:
    """Return (a + b + 1) >> 1, which is one instruction."""
    wide = UINT16 if a.dtype is UINT8 else UINT32
    return (a.to(wide) + b.to(wide) + 1 >> 1).to(a.dtype)


def _mean_of_four(a: Value, b: Value, c: Value, d: Value) -> Value:
    """Return (a + b + c + d + 2) >> 2, by correcting a mean of means that rounded up twice."""
    first, second = _mean(a, b), _mean(c, d)
    return _mean(first, second) - ((a ^ b | c ^ d) & (first ^ second) & 1)


@generated
def demosaic_kernel(dtype: DType) -> Code:
    code, size = StageCode(), dtype.itemsize
    table, count, _, output, base = code.operands
    with code.rows(table, count) as job:
        begin, end, start, pitch, offset, height, width, blue_y, blue_x = (
            next(job) for _ in range(9)
        )
        with code.loop(begin, end) as y:
            # The outermost pixels have too few neighbours, so they repeat the ones next to them.
            inner = clamp(y, 1, height - 2)
            source, row = base + start + inner * pitch, output + offset + y * width * (3 * size)
            has_blue, phase = (inner + blue_y & 1).eq(1), (inner + blue_y + blue_x & 1).to(dtype)
            is_long = width - 2 >= 32 // size
            for lanes, fits in ((32 // size, is_long), (2, ~is_long)):
                with code.when(fits), code.sweep(width - 2, lanes) as x:
                    is_green = code.constant([0, 1] * (lanes // 2), dtype).eq(phase)
                    prefetch(source + x * size + 4 * pitch)
                    pixels = _pixels(source + x * size, pitch, dtype, is_green, has_blue)
                    for i, vector in enumerate(pixels):
                        store(row + (3 * x + 3 + i * lanes) * size, vector)
            for at in range(0, 3 * size, size):
                last = row + (width - 1) * (3 * size) + at
                store(row + at, load(row + at + 3 * size, dtype))
                store(last, load(last - 3 * size, dtype))
    return code


def _pixels(
    left: Value, pitch: Value, dtype: DType, is_green: Value, has_blue: Value
) -> list[Value]:
    """Return interleaved RGB for the sensors that follow the one at `left`."""
    lanes = is_green.lanes
    above, (west, centre, east), below = (
        [load(left + pitch * y + x * dtype.itemsize, dtype, lanes) for x in range(3)]
        for y in (-1, 0, 1)
    )
    green = where(is_green, centre, _mean_of_four(west, east, above[1], below[1]))
    # A row has sensors for one of red and blue, and the rows beside it have those for the other.
    own = where(is_green, _mean(west, east), centre)
    other = where(is_green, _mean(above[1], below[1]), _mean_of_four(*above[::2], *below[::2]))
    planes = [where(has_blue, other, own), green, where(has_blue, own, other)]
    order = [channel * lanes + x for x in range(lanes) for channel in range(3)]
    return [pick(planes, order[at : at + lanes]) for at in range(0, len(order), lanes)]
