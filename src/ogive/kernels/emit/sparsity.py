"""Kernels that keep the largest magnitudes in each group of floats, for N:M pruning.

The floats are read as integers, which sort by magnitude once the sign bit is cleared. A weight's
rank is the number of weights in its group that are smaller, or equal and earlier. Those whose rank
is below `removed` are zeroed. Ranks are unsigned and as wide as the floats, so they reach 255.

Both kernels take the address of a contiguous (groups, length, step) array, `groups`, `step`,
`removed`, and the address of a mask, in which they write True for each weight that is kept.
"""

from collections.abc import Iterator
from typing import Any

from ogive.core.dtypes import named
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value, pick

VECTOR_BYTES = 32
_MOST_UNROLLED = 8


@generated
def shuffling_kernel(itemsize: int, length: int, step: int, masked: bool) -> Code:
    """Hold whole groups in a vector, and compare it with each rotation of its groups."""
    code, span = Code(5), length * step
    source, groups, _, removed, mask = code.arguments
    signed, unsigned = named(f"int{8 * itemsize}"), named(f"uint{8 * itemsize}")
    together = max(VECTOR_BYTES // itemsize // span, 1)
    whole = (groups - groups % together) * span
    for start, stop, lanes in (0, whole, together * span), (whole, groups * span, span):
        with code.loop(start, stop, lanes) as at:
            bits = load(source + at * itemsize, signed, lanes)
            own, rank = _magnitudes(bits), code.constant(0, unsigned, lanes)
            for turn in range(step, span, step):
                others = [i - i % span + (i + turn) % span for i in range(lanes)]
                earlier = own.like([int(other < i) for i, other in enumerate(others)])
                rank += (pick([own], others) - earlier < own).to(unsigned)
            _store(source + at * itemsize, bits, rank, removed, mask + at if masked else None)
    return code


@generated
def columns_kernel(itemsize: int, length: int, lanes: int, masked: bool) -> Code:
    """Give each lane a group of its own. `step` must be at least `lanes`.

    The last vector of a row may overlap the one before it. That is harmless, because pruning a
    group again removes the same weights.
    """
    code = Code(5)
    source, groups, step, removed, mask = code.arguments
    signed, unsigned = named(f"int{8 * itemsize}"), named(f"uint{8 * itemsize}")
    size = lanes * itemsize
    magnitudes = code.buffer(length * size)

    def indices(start: Any, stop: Any) -> Iterator[Any]:
        if length <= _MOST_UNROLLED:
            yield from range(start, stop)
        else:
            with code.loop(start, stop) as index:
                yield index

    with code.loop(0, groups) as group, code.sweep(step, lanes) as column:
        first = group * length * step + column
        for i in indices(0, length):
            bits = load(source + (first + step * i) * itemsize, signed, lanes)
            store(magnitudes + i * size, _magnitudes(bits))
        for i in indices(0, length):
            own = load(magnitudes + i * size, signed, lanes)
            rank = code.variable(code.constant(0, unsigned, lanes))
            for j in indices(0, i):
                other = load(magnitudes + j * size, signed, lanes)
                rank.set(rank.get() + (other <= own).to(unsigned))
            for j in indices(i + 1, length):
                other = load(magnitudes + j * size, signed, lanes)
                rank.set(rank.get() + (other < own).to(unsigned))
            at = first + step * i
            bits = load(source + at * itemsize, signed, lanes)
            _store(source + at * itemsize, bits, rank.get(), removed, mask + at if masked else None)
    return code


def _store(address: Value, bits: Value, rank: Value, removed: Value, mask: Value | None) -> None:
    """Store the weights whose rank reaches `removed`, and zeros for the others."""
    stays = rank >= removed.to(rank.dtype)
    # LLVM turns `where(stays, bits, 0)` into a masked store, with which 2:4 of float32 took twice
    # as long on an AMD processor. It cannot know that this is zero, so it stores the whole vector.
    zero = (removed >> 32).to(bits.dtype)
    store(address, bits & (-stays.to(bits.dtype) ^ zero))
    if mask is not None:
        store(mask, stays)


def _magnitudes(bits: Value) -> Value:
    return bits & (1 << 8 * bits.dtype.itemsize - 1) - 1
