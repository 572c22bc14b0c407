"""Kernels that compare the magnitudes of contiguous floats with a threshold, for pruning.

The floats are read as integers, which sort by magnitude once the sign bit is cleared.
"""

from ogive.core.dtypes import INT32, INT64, DType, named
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value, where

_LANES = 16


def _integers(itemsize: int) -> DType:
    return named(f"int{8 * itemsize}")


def _magnitudes(bits: Value) -> Value:
    return bits & (1 << 8 * bits.dtype.itemsize - 1) - 1


def _stretches(size: Value) -> list[tuple[Value | int, Value, int]]:
    """Return the start, stop and lanes of the whole vectors, and of what is left."""
    return [(0, size & -_LANES, _LANES), (size & -_LANES, size, 1)]


@generated
def count_kernel(itemsize: int) -> Code:
    """Count the magnitudes below each of two limits into two int64. `size` must be below 2^31."""
    code, dtype = Code(5), _integers(itemsize)
    source, size, *limits, totals = code.arguments
    for start, stop, lanes in _stretches(size):
        counts = [code.variable(code.constant(0, INT32, lanes)) for _ in limits]
        with code.loop(start, stop, lanes) as at:
            magnitudes = _magnitudes(load(source + at * itemsize, dtype, lanes))
            for count, limit in zip(counts, limits, strict=True):
                count.set(count.get() + (magnitudes < limit.to(dtype)).to(INT32))
        for total, count in zip((totals, totals + 8), counts, strict=True):
            found = sum(map(count.get().lane, range(lanes)), code.constant(0, INT32))
            store(total, load(total, INT64) + found.to(INT64))
    return code


@generated
def clear_kernel(itemsize: int, masked: bool) -> Code:
    """Zero the floats below a magnitude. If `masked`, also write True for each one that is kept."""
    code, dtype = Code(4), _integers(itemsize)
    source, size, limit, mask = code.arguments
    for start, stop, lanes in _stretches(size):
        with code.loop(start, stop, lanes) as at:
            bits = load(source + at * itemsize, dtype, lanes)
            stays = _magnitudes(bits) >= limit.to(dtype)
            store(source + at * itemsize, where(stays, bits, 0))
            if masked:
                store(mask + at, stays)
    return code
