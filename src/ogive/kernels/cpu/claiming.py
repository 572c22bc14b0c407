"""Kernels that claim pieces of a shared block, and run another kernel on each.

A `counter` holds the number of the next piece, and that of the end. The view's `loader` is the
kernel to run, so each of these serves every dtype.
"""

from typing import Any, TypeAlias

from ogive.kernels.compiler.arguments import OtherKernel, call_kernel
from ogive.kernels.compiler.arrays import box_of, claim
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import AnyValues, Bytes, Counters, Ints, IntTable, Keys
from ogive.kernels.cpu.loading import AnyView
from ogive.kernels.cpu.sums import merge_column

NO_PIECE = -1
Triple: TypeAlias = tuple[int, int, int]


@inline
def _part(view: AnyView, corner: Triple, shape: Triple) -> Any:
    """Return a box of a view as a `View`."""
    return box_of(view.values, corner, shape), box_of(view.mask, corner, shape), *view[2:-1]


@inline
def _across_slices(values: AnyValues, number: int, length: int) -> tuple[Triple, Triple]:
    """Return the box of a piece with all slices: `length` steps of the outer or inner axis."""
    outer, kept, inner = values.shape
    start = number * length
    if outer > 1:
        return (start, 0, 0), (min(length, outer - start), kept, inner)
    return (0, 0, start), (1, kept, min(length, inner - start))


@compiled_with(Passes.CLEAN_UP)
def sum_pieces(view: AnyView, counter: Ints, length: int, own: IntTable, tables: IntTable) -> None:
    """Run `along_runs` on pieces until none is left. `tables` has the columns of each in turn.

    They are summed in `own`, so that threads do not keep writing to each other's cache lines.
    """
    rows, slices = own.shape
    number = claim(counter)
    while number < counter[1]:
        for i in range(rows * slices):
            own[i // slices, i % slices] = 0
        piece = _part(view, *_across_slices(view.values, number, length))
        call_kernel(view.loader, 0, piece, 0, own)
        for i in range(rows * slices):
            tables[i // slices, number * slices + i % slices] = own[i // slices, i % slices]
        number = claim(counter)


@compiled_with(Passes.CLEAN_UP)
def sum_byte_pieces(
    sum_bytes: OtherKernel,
    values: AnyValues,
    counter: Ints,
    length: int,
    channels: int,
    width: int,
    tables: IntTable,
    sums: Counters,
    extremes: Bytes,
) -> None:
    """Like `sum_pieces`, for `sum_bytes`, which writes to `tables` only once for each piece."""
    number = claim(counter)
    while number < counter[1]:
        piece = box_of(values, *_across_slices(values, number, length))
        first = number * values.shape[1] * channels
        call_kernel(sum_bytes, 0, piece, channels, width, first, tables, sums, extremes)
        number = claim(counter)


@compiled_with(Passes.CLEAN_UP)
def merge_pieces(floating: bool, tables: IntTable, slices: int) -> int:
    """Merge the pieces in the same order as `MergeTree` does; return the one that has the sum."""
    count, total, step = tables.shape[1] // slices, -1, 1
    while step <= count:
        # Neighbours are merged in pairs. One that has no partner joins the total.
        for left in range(0, count - step + 1, 2 * step):
            into, other = left, left + step
            if other + step > count:
                total = left if total < 0 else total
                into, other = total, left
            for k in range(slices if into != other else 0):
                merge_column(floating, tables, into * slices + k, tables, other * slices + k)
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
    """Run `bracket` on pieces of runs, `length` values each, until none is left or a page is full.

    It resumes piece `number` at `place`, unless that is NO_PIECE. Return these two, and `used`.
    """
    _, kept, inner = view.values.shape
    pieces = (inner + length - 1) // length
    while True:
        if number == NO_PIECE:
            number, place = claim(counter), 0
        if number >= counter[1]:
            return NO_PIECE, 0, used
        run, start = number // pieces, number % pieces * length
        size, k = min(length, inner - start), run % kept
        piece = _part(view, (run // kept, k, start), (1, 1, size))
        tables = counts, bounds, about, buffer, waiting
        place, used = call_kernel(view.loader, 2, piece, k, place, page, used, *tables)
        if place < size:
            return number, place, used
        number = NO_PIECE
