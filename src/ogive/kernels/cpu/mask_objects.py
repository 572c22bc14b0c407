"""Finding the connected objects of masks, by joining the runs of their rows.

Each call serves many contiguous samples, which lie at byte offsets in one array. The kernels only
compare bits, so they are compiled for the signed integer of each width.
"""

import numpy as np

from ogive.core.hashing import LAST_SHIFT, ROUNDS
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load, load_some, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Bytes, Ints, IntTable, Values

# The columns of a sample that is searched for objects. Its shape follows them.
OFFSET, SIZE, HAS_BACKGROUND, BACKGROUND, SHAPE = range(5)
# The columns of an object. Its box follows them: the start on each axis, and then the end.
# While a sample is searched, the parent links an object to an earlier one that it has joined.
PARENT, LABEL, BOX = range(3)
# The columns of a run, which is a stretch of one label in one row.
START, END, RUN_LABEL, OBJECT = range(4)
# The rows of the state, which has a column for each axis.
STEP, INDEX, CURSOR = range(3)

HASH_LANES = 16
(_SHIFT_1, _FACTOR_1), (_SHIFT_2, _FACTOR_2) = ROUNDS


@inline
def _run_end(values: Values, base: int, at: int, stop: int, label: int) -> int:
    """Return the first index from `at` to `stop` whose value is not `label`, or else `stop`."""
    size = v.width(values) // 8
    lanes = 64 // size
    while at + lanes <= stop:
        others = v.bitmask(load(values, base + at * size, lanes) != label)
        if others != 0:
            return at + int(v.first_bit(others))
        at += lanes
    while at < stop and get(values, base + at * size) == label:
        at += 1
    return at


@inline
def _root(objects: IntTable, at: int) -> int:
    while objects[at, PARENT] != at:
        objects[at, PARENT] = objects[objects[at, PARENT], PARENT]
        at = objects[at, PARENT]
    return at


@inline
def _joined(objects: IntTable, a: int, b: int, ndim: int) -> int:
    """Merge two objects into the earlier one, and return that."""
    first, second = min(a, b), max(a, b)
    objects[second, PARENT] = first
    for k in range(BOX, BOX + ndim):
        objects[first, k] = min(objects[first, k], objects[second, k])
        objects[first, k + ndim] = max(objects[first, k + ndim], objects[second, k + ndim])
    return first


@inline
def _touched(runs: IntTable, run: int, objects: IntTable, state: IntTable) -> int:
    """Join the objects that touch a run from earlier rows. Return the result, or -1 if none do.

    Runs are in the order of memory, so each axis has a cursor that only moves forward.
    """
    ndim, found = state.shape[1], -1
    for axis in range(ndim - 1):
        if state[INDEX, axis] > 0:
            start, end = runs[run, START] - state[STEP, axis], runs[run, END] - state[STEP, axis]
            other = state[CURSOR, axis]
            while runs[other, END] <= start:
                other += 1
            state[CURSOR, axis] = other
            while runs[other, START] < end:
                if runs[other, RUN_LABEL] == runs[run, RUN_LABEL] and runs[other, OBJECT] != found:
                    root = _root(objects, runs[other, OBJECT])
                    if found >= 0 and root != found:
                        root = _joined(objects, found, root, ndim)
                    found = root
                other += 1
    return found


@inline
def _labelled(
    values: Values, sample: Ints, runs: IntTable, objects: IntTable, count: int, state: IntTable
) -> int:
    """Add a sample's objects after the first `count`. Return the new count, or -1 without room."""
    ndim, base, size = state.shape[1], sample[OFFSET], sample[SIZE]
    last, step = ndim - 1, 1
    for axis in range(last, -1, -1):
        state[STEP, axis], state[CURSOR, axis] = step, 0
        step *= sample[SHAPE + axis]
    at, run, row_start, row_end = 0, 0, 0, 0
    while at < size:
        label = get(values, base + at * (v.width(values) // 8))
        if sample[HAS_BACKGROUND] != 0 and label == sample[BACKGROUND]:
            at = _run_end(values, base, at, size, label)
            continue
        if run == len(runs) or count == len(objects):
            return -1
        if at >= row_end:
            rest = at
            for axis in range(last):
                state[INDEX, axis] = rest // state[STEP, axis]
                rest -= state[INDEX, axis] * state[STEP, axis]
            row_start = at - rest
            row_end = row_start + sample[SHAPE + last]
        # Looking past the row's end keeps the search in whole vectors, however short the rows are.
        end = min(_run_end(values, base, at, min(row_end + 64, size), label), row_end)
        runs[run, START], runs[run, END], runs[run, RUN_LABEL] = at, end, label
        own = _touched(runs, run, objects, state)
        if own < 0:
            own = count
            count += 1
            objects[own, PARENT], objects[own, LABEL] = own, label
            for k in range(BOX, BOX + ndim):
                objects[own, k], objects[own, k + ndim] = size, 0
        runs[run, OBJECT], state[INDEX, last] = own, at - row_start
        for axis in range(ndim):
            low, k = state[INDEX, axis], BOX + axis
            high = low + (end - at if axis == last else 1)
            objects[own, k] = min(objects[own, k], low)
            objects[own, k + ndim] = max(objects[own, k + ndim], high)
        at, run = end, run + 1
    return count


@Kernel
def find_objects(
    values: Values,
    samples: IntTable,
    runs: IntTable,
    objects: IntTable,
    state: IntTable,
    counts: Ints,
) -> tuple[int, int]:
    """Find the box of each set of equal labels that are joined by their faces.

    A sample's objects are in the order of their first pixels, and `counts` gets their number.
    Return the numbers of samples and of objects that are done, which are not all if `runs` or
    `objects` is too short.
    """
    count = 0
    for i in range(len(samples)):
        first, end = count, _labelled(values, samples[i], runs, objects, count, state)
        if end < 0:
            return i, count
        for at in range(first, end):
            if objects[at, PARENT] == at:
                for k in range(LABEL, objects.shape[1]):
                    objects[count, k] = objects[at, k]
                count += 1
        counts[i] = count - first
    return len(samples), count


@Kernel
def fingerprint(data: Bytes, samples: IntTable, itemsize: int, hashes: IntTable) -> None:
    """Hash each sample's bytes. Each lane mixes every sixteenth word in with SplitMix64's rounds.

    Blocks of zeros, which are most of a mask, are skipped, so the others mix in their position.
    """
    for i in range(len(samples)):
        offset, size = samples[i, OFFSET], samples[i, SIZE] * itemsize
        bits = v.iota(v.splat(0, np.uint64, HASH_LANES))
        for at in range(0, size, 8 * HASH_LANES):
            words = v.reinterpret(
                load_some(data, offset + at, 8 * HASH_LANES, size - at), np.uint64
            )
            if v.bitmask(words != 0) != 0:
                bits ^= words
                bits = (bits ^ bits >> _SHIFT_1) * _FACTOR_1 + at
                bits = (bits ^ bits >> _SHIFT_2) * _FACTOR_2
                bits ^= bits >> LAST_SHIFT
        store(hashes, i * HASH_LANES, bits)
