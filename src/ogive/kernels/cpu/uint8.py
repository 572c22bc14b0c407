"""Kernels for 8-bit data, which count bytes directly and sum them exactly in integers."""

import numpy as np

from ogive.kernels import coding
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load, prefetch, put, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Bytes, Counters, Ints, IntTable, Values
from ogive.kernels.cpu.loading import STREAMS
from ogive.kernels.cpu.sums import absorb
from ogive.kernels.tables import COUNT, MASKED, NANS

PERIOD = 12
"""`count_bytes` rotates through this many tables, so it serves any channel count that divides it.
"""
BYTE_TABLE = 256 + 16
"""Padded so that equal bytes in different tables do not alias in the cache."""
STRIP = 32
"""The bytes in a vector."""
GROUP = 64
"""The number of rows that are summed in registers. Up to 256 would fit 16-bit sums."""
MOST_ROWS = 66_000
"""The most rows of a slice that `sum_bytes` accepts, so that its sums of squares fit 32 bits."""


@Kernel
def count_bytes(
    values: Values,
    channels: int,
    first: int,
    columns: Ints,
    counts: IntTable,
    totals: IntTable,
    tables: Counters,
) -> None:
    """Count 8-bit values into `totals[slice, columns[byte]]`, using `tables` as scratch space.

    `channels` is 1 if the last axis is contiguous. Otherwise it is the number of slices, whose
    values alternate in one contiguous run.
    """
    outer, kept, inner = values.shape
    kept, inner = kept // channels, inner * channels
    for k in range(kept):
        for slot in range(PERIOD * BYTE_TABLE):
            put(tables, slot, 0)
        for o in range(outer):
            at = o * values.strides[0] + k * values.strides[1]
            for i in range(inner // PERIOD):
                for j in range(0, PERIOD, 4):
                    word = v.lane(v.reinterpret(load(values, at + i * PERIOD + j, 4), tables), 0)
                    for b in range(4):
                        slot = (j + b) * BYTE_TABLE + (word >> 8 * b & 255)
                        put(tables, slot, get(tables, slot) + 1)
            for j in range(inner % PERIOD):
                tables[j * BYTE_TABLE + (get(values, at + inner - inner % PERIOD + j) & 255)] += 1
        for channel in range(channels):
            s = first + k * channels + channel
            for byte in range(256):
                n = 0
                for j in range(channel, PERIOD, channels):
                    n += get(tables, j * BYTE_TABLE + byte)
                column = columns[byte]
                if column >= 0:
                    totals[s, column] += n
                counts[COUNT if column >= 0 else NANS if column == coding.NAN else MASKED, s] += n


@inline
def _sum_strip(
    values: Values,
    at: int,
    step: int,
    rows: int,
    apart: int,
    c: int,
    sums: Counters,
    extremes: Bytes,
) -> None:
    """Add `rows` vectors, one below the other, to the sums and extremes of columns `c` onwards.

    The sums are permuted: those of byte 4i + j of the vector are at index 8j + i.
    """
    least, greatest = load(extremes, c, STRIP), load(extremes, step + c, STRIP)
    even = odd = v.splat(0, np.uint16, 16)
    # Two 16-bit squares share each 32-bit lane. Sum the whole lanes, with wrapping, and their upper
    # halves; the lower sums follow by subtraction.
    even_both = even_upper = odd_both = odd_upper = v.splat(0, np.uint32, 8)
    for turn in range(rows // STREAMS):
        for stream in range(STREAMS):
            here = at + turn * step + stream * apart
            prefetch(values, here + GROUP // STREAMS * step)
            x = v.as_unsigned(load(values, here, STRIP))
            least, greatest = v.minimum(least, x), v.maximum(greatest, x)
            low, high = v.reinterpret(x, even) & 255, v.reinterpret(x, even) >> 8
            even, odd = even + low, odd + high
            low, high = v.reinterpret(low * low, even_both), v.reinterpret(high * high, even_both)
            even_both, even_upper = even_both + low, even_upper + (low >> 16)
            odd_both, odd_upper = odd_both + high, odd_upper + (high >> 16)
    store(extremes, c, least)
    store(extremes, step + c, greatest)
    evens, odds = v.reinterpret(even, even_both), v.reinterpret(odd, even_both)
    totals = evens & 0xFFFF, odds & 0xFFFF, evens >> 16, odds >> 16
    squares = even_both - (even_upper << 16), odd_both - (odd_upper << 16), even_upper, odd_upper
    for j in range(4):
        store(sums, c + 8 * j, load(sums, c + 8 * j, 8) + totals[j])
        store(sums, step + c + 8 * j, load(sums, step + c + 8 * j, 8) + squares[j])


@inline
def _lane(c: int) -> int:
    return (c & -STRIP) + (c & 3) * 8 + (c & STRIP - 1) // 4


@Kernel
def sum_bytes(
    values: Values,
    channels: int,
    width: int,
    first: int,
    tally: IntTable,
    sums: Counters,
    extremes: Bytes,
) -> None:
    """Add the moments of unsigned bytes, whose last axis interleaves `channels` slices, to `tally`.

    Runs are cut into rows of `width`, a multiple of both STRIP and `channels`. `sums` and
    `extremes` must each hold two rows.
    """
    outer, kept, inner = values.shape
    rows = inner // width & -STREAMS
    for k in range(kept):
        for c in range(width):
            sums[c], sums[width + c], extremes[c], extremes[width + c] = 0, 0, 255, 0
        for o in range(outer):
            at = o * values.strides[0] + k * values.strides[1]
            for row in range(0, rows, GROUP):
                for c in range(0, width, STRIP):
                    height = min(GROUP, rows - row)
                    here = at + row // STREAMS * width + c
                    _sum_strip(
                        values, here, width, height, rows // STREAMS * width, c, sums, extremes
                    )
            for i in range(inner - rows * width):
                x, c = get(values, at + rows * width + i) & 255, i % width
                sums[_lane(c)] += x
                sums[width + _lane(c)] += x * x
                extremes[c], extremes[width + c] = min(extremes[c], x), max(extremes[width + c], x)
        n = outer * inner // channels
        for channel in range(channels):
            total, squares, least, greatest = 0, 0, 255, 0
            for c in range(channel, width, channels):
                total += get(sums, _lane(c))
                squares += get(sums, width + _lane(c))
                least, greatest = (
                    min(least, get(extremes, c)),
                    max(greatest, get(extremes, width + c)),
                )
            pivot = (total + n // 2) // n
            rest = total - n * pivot
            m2 = (squares - pivot * (total + rest)) - rest * (rest / n)
            absorb(
                False,
                tally,
                first + k * channels + channel,
                n,
                least,
                greatest,
                pivot,
                rest / n,
                m2,
            )
