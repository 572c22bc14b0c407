"""Counting "words", the bit patterns of 16-bit values, and turning their counts into those of keys.

A word is its own index into the table, so each value costs only a load and an increment.
"""

from ogive.kernels import coding
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load, prefetch, put, store
from ogive.kernels.compiler.kernel import Kernel, compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu.annotations import Counters, Ints, IntTable, Values
from ogive.kernels.cpu.counting import increment
from ogive.kernels.cpu.loading import AHEAD, STEP, TILE
from ogive.kernels.cpu.paging import add_to, open_page
from ogive.kernels.rounding import Grid
from ogive.kernels.tables import COUNT, MASKED, NANS

WORDS = 1 << 16
WORD_TABLE = WORDS + LANES
FEW_ZEROS = 6
"""With more zeros than this in a step, each lane gets its own counter for zero, to avoid stalls."""


@Kernel
def count_words(values: Values, k: int, table: Counters, bins: Counters) -> None:
    """Add the bit patterns of the 16-bit values of slice `k` to a table of WORD_TABLE counters."""
    outer, _, inner = values.shape
    spare = v.iota(v.splat(0, bins, LANES)) + WORDS
    for o in range(outer):
        at = o * values.strides[0] + k * values.strides[1]
        end = 0
        for step in range(inner // STEP):
            here = at + 2 * STEP * step
            prefetch(values, here + AHEAD)
            if v.popcount(v.bitmask(load(values, here, STEP) == 0)) <= FEW_ZEROS:
                for i in range(STEP):
                    word = get(values, here + 2 * i) & WORDS - 1
                    put(table, word, get(table, word) + 1)
                continue
            for i in range(0, STEP, LANES):
                x = v.convert(v.as_unsigned(load(values, here + 2 * i, LANES)), bins)
                store(bins, end + i, v.where(x == 0, spare, x))
            end += STEP
            if end == TILE:
                increment(table, 0, bins, TILE)
                end = 0
        increment(table, 0, bins, end)
        for i in range(inner & -STEP, inner):
            table[get(values, at + 2 * i) & WORDS - 1] += 1
    table[0] += v.total(load(table, WORDS, LANES))
    store(table, WORDS, v.splat(0, table, LANES))


@compiled_with(Passes.UNROLL)
def words_to_keys(table: IntTable, columns: Ints, counts: IntTable, totals: IntTable) -> None:
    """Add each slice's row of counts from `count_words` to `totals[slice, columns[word]]`."""
    for s in range(len(table)):
        for word in range(WORDS):
            n, column = table[s, word], columns[word]
            if n:
                counts[COUNT if column >= 0 else NANS, s] += n
                if column >= 0:
                    totals[s, column] += n


@Kernel
def page_words(
    table: Counters,
    columns: Ints,
    s: int,
    grid: Grid,
    counts: IntTable,
    directory: Counters,
    pool: Ints,
    used: int,
) -> int:
    """Move the counts of `count_words` into the pages of slice `s`, and return the new `used`.

    The pool must have room for all pages.
    """
    pages, zeros = directory[s * grid.pages :], v.splat(0, table, 32)
    for start in range(0, WORDS, 32):
        met = v.bitmask(load(table, start, 32) != 0)
        if not met:
            continue
        while met:
            word = start + v.first_bit(met)
            n, code, met = get(table, word), get(columns, word), met & met - 1
            if code >= 0:
                used = open_page(pages, code >> grid.bits, grid.bits, pool, used)
                add_to(pages, code, grid.bits, pool, n)
            counts[COUNT if code >= 0 else NANS if code == coding.NAN else MASKED, s] += n
        store(table, start, zeros)
    return used
