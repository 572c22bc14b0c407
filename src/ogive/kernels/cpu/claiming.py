"""Kernels that claim pieces of a shared block, and run another kernel on each.

A `counter` holds the number of the next piece, and that of the end. The view's `loader` is the
kernel to run, so each of these serves every dtype.
"""

from typing import Any

from ogive.kernels.compiler.arguments import call_kernel
from ogive.kernels.compiler.arrays import claim, line_part
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Ints, IntTable, Keys
from ogive.kernels.cpu.loading import AnyView
from ogive.kernels.cpu.scalars import from_bits
from ogive.kernels.cpu.sums import absorb
from ogive.kernels.tables import COUNT, GREATEST, LEAST, M2, MASKED, NANS, OFFSET, PIVOT

NO_PIECE = -1


@inline
def _piece(view: AnyView, number: int, length: int) -> tuple[Any, int]:
    """Return the `View` of a piece, and its slice. Each run is cut into pieces of `length`."""
    _, kept, inner = view.values.shape
    pieces = (inner + length - 1) // length
    run, start = number // pieces, number % pieces * length
    part = run // kept, run % kept, start, min(start + length, inner)
    return (line_part(view.values, *part), line_part(view.mask, *part), *view[2:-1]), run % kept


@compiled_with(Passes.CLEAN_UP)
def sum_pieces(view: AnyView, counter: Ints, length: int, own: IntTable, tables: IntTable) -> None:
    """Run `along_runs` on pieces until none is left, and write each one's moments to its column.

    They are summed in `own`, so that threads do not keep writing to each other's cache lines.
    """
    number = claim(counter)
    while number < counter[1]:
        for row in range(len(own)):
            own[row, 0] = 0
        call_kernel(view.loader, 0, _piece(view, number, length)[0], 0, own)
        for row in range(len(own)):
            tables[row, number] = own[row, 0]
        number = claim(counter)


@compiled_with(Passes.CLEAN_UP)
def merge_pieces(floating: bool, tables: IntTable) -> int:
    """Merge the columns in the same order as `MergeTree` does; return the one that has the sum."""
    count, total, step = tables.shape[1], -1, 1
    while step <= count:
        # Neighbours are merged in pairs. One that has no partner joins the total.
        for left in range(0, count - step + 1, 2 * step):
            s, t = left, left + step
            if t + step > count:
                total = left if total < 0 else total
                s, t = total, left
            if s != t:
                tables[NANS, s] += tables[NANS, t]
                tables[MASKED, s] += tables[MASKED, t]
                ends = tables[LEAST, t], tables[GREATEST, t]
                sums = from_bits(tables[OFFSET, t]), from_bits(tables[M2, t])
                absorb(floating, tables, s, tables[COUNT, t], *ends, tables[PIVOT, t], *sums)
        step *= 2
    return total


@compiled_with(Passes.CLEAN_UP)
def bracket_pieces(
    view: AnyView,
    counter: Ints,
    length: int,
    number: int,
    place: int,
    page: Keys,
    used: int,
    counts: IntTable,
    bounds: IntTable,
    about: IntTable,
    buffer: Keys,
    waiting: Ints,
) -> tuple[int, int, int]:
    """Run `bracket` on pieces until none is left or the page is full.

    It resumes piece `number` at `place`, unless that is NO_PIECE. Return these two, and `used`.
    """
    while True:
        if number == NO_PIECE:
            number, place = claim(counter), 0
        if number >= counter[1]:
            return NO_PIECE, 0, used
        piece, k = _piece(view, number, length)
        tables = counts, bounds, about, buffer, waiting
        place, used = call_kernel(view.loader, 2, piece, k, place, page, used, *tables)
        if place < piece[0].shape[2]:
            return number, place, used
        number = NO_PIECE
