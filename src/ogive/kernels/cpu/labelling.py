"""Kernels over the labels of a block: a hash table of integers, and a counting sort.

The table is open addressed. Each row holds a key and its number, which is EMPTY in a free row.
"""

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import get, load, prefetch, put
from ogive.kernels.compiler.kernel import Kernel, compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu.annotations import Counters, Ints, Stored, Values
from ogive.kernels.cpu.loading import AHEAD, is_signed, item_size

EMPTY = -2
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)
"""2^64 over the golden ratio. Multiplying by it spreads consecutive keys evenly."""


@inline
def label_at(labels: Values, at: int) -> int:
    """Return the label at a byte offset. One of uint64 is given as the same 64 bits."""
    if is_signed(labels) or item_size(labels) == 8:
        return int(get(labels, at))
    return int(get(labels, at) & (1 << 8 * item_size(labels)) - 1)


@inline
def _row(table: Ints, shift: int, key: int) -> int:
    """Return where the row of a key starts, or the free row that it would take."""
    at = 2 * v.unsigned_shift(wrapped(key * _GOLDEN), shift)
    while table[at] != key and table[at + 1] != EMPTY:
        at = at + 2 & len(table) - 1
    return int(at)


@compiled_with(Passes.UNROLL)
def insert(labels: Values, place: int, table: Ints, shift: int, used: int) -> tuple[int, int]:
    """Number the new labels from `place` on, until the table is half full.

    Return the new `place` and `used`.
    """
    kept, inner, step = labels.shape[1], labels.shape[2], labels.strides[2]
    for line in range(place // inner, labels.shape[0] * kept):
        start = line // kept * labels.strides[0] + line % kept * labels.strides[1]
        for i in range(max(place - line * inner, 0), inner):
            key = label_at(labels, start + i * step)
            at = _row(table, shift, key)
            if table[at + 1] == EMPTY:
                if 4 * used >= len(table):
                    return line * inner + i, used
                table[at], table[at + 1], used = key, used, used + 1
    return labels.shape[0] * kept * inner, used


@compiled_with(Passes.UNROLL)
def lie_within(labels: Values, low: int, span: int) -> int:
    """Tell whether all labels lie from `low` to `low + span`. Runs must be contiguous and long."""
    kept, inner, size = labels.shape[1], labels.shape[2], item_size(labels)
    furthest = v.as_unsigned(load(labels, 0, LANES) - low)
    for line in range(labels.shape[0] * kept):
        start = line // kept * labels.strides[0] + line % kept * labels.strides[1]
        for i in range(0, inner, LANES):
            at = start + min(i, inner - LANES) * size
            prefetch(labels, at + AHEAD)
            furthest = v.maximum(furthest, v.as_unsigned(load(labels, at, LANES) - low))
    return int(v.bitmask(furthest > span) == 0)


@compiled_with(Passes.UNROLL)
def assign(keys: Ints, numbers: Ints, table: Ints, shift: int) -> None:
    """Give numbers to keys, for which the table has room."""
    for i in range(len(keys)):
        at = _row(table, shift, keys[i])
        table[at], table[at + 1] = keys[i], numbers[i]


@compiled_with(Passes.UNROLL)
def look_up(labels: Values, table: Ints, shift: int, out: Counters) -> int:
    """Write the number of each label, in C order. Return the least of them."""
    outer, kept, inner = labels.shape
    least = 0
    for line in range(outer * kept):
        start = line // kept * labels.strides[0] + line % kept * labels.strides[1]
        for i in range(inner):
            number = table[_row(table, shift, label_at(labels, start + i * labels.strides[2])) + 1]
            put(out, line * inner + i, number)
            least = min(least, number)
    return least


@compiled_with(Passes.UNROLL)
def sort_by_label(labels: Values, low: int, ends: Ints, order: Counters) -> None:
    """List the places in `labels[:, 0, :]` whose labels count from `low`, stably by label.

    `ends` starts as zeros, one for each wanted label, and becomes where each label's places end.
    """
    outer, inner, count = labels.shape[0], labels.shape[2], len(ends)
    for o in range(outer):
        for i in range(inner):
            label = label_at(labels, o * labels.strides[0] + i * labels.strides[2])
            if label >= low and label < low + count:
                ends[label - low] += 1
    total = 0
    for group in range(count):
        ends[group], total = total, total + ends[group]
    for o in range(outer):
        for i in range(inner):
            label = label_at(labels, o * labels.strides[0] + i * labels.strides[2])
            if label >= low and label < low + count:
                put(order, ends[label - low], o * inner + i)
                ends[label - low] += 1


@Kernel
def take(values: Values, order: Counters, out: Stored) -> None:
    """Copy the given places of each slice to a row of `out`."""
    outer, kept, inner = values.shape
    for k in range(kept):
        for j in range(len(order)):
            o, i = (0, order[j]) if outer == 1 else (order[j] // inner, order[j] % inner)
            at = o * values.strides[0] + k * values.strides[1] + i * values.strides[2]
            put(out, k * len(order) + j, get(values, at))
