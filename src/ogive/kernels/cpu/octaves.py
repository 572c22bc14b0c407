"""Counting the rounded keys of long slices in flat tables, which are paged afterwards.

Most data spans few octaves, or powers of two. Each slice gets a window of octaves around its first
values, with a counter for each code of either sign, so a key costs no lookup in a directory. The
codes of keys outside the window are listed as "strays".

A slice's row of the table has `span` counters for negative keys and `span` for positive ones, both
in the order of their codes, and then one for zero, padded to LANES. Its entry of `floors` is the
rounded magnitude just below the window, a power of two, or 0 until the window is placed.
"""

from typing import NamedTuple

from ogive.kernels.coding import Coding
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import compress, get, load, store
from ogive.kernels.compiler.kernel import Kernel, compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Counters, Ints, IntTable, Keys
from ogive.kernels.cpu.counting import increment
from ogive.kernels.cpu.loading import TILE, AnyView, fetch, slice_length
from ogive.kernels.cpu.paging import add_to, as_float_keys, open_page, rounded
from ogive.kernels.rounding import Grid


class Windows(NamedTuple):
    """The windows of the slices from `first` on, and their counts."""

    first: int
    span: int
    floors: Ints
    table: Counters
    strays: Ints
    """Each is `slice * codes + code`."""


@inline
def _float_keys(tile: Keys, at: int, code: Coding, floating: bool) -> Vec:
    x = load(tile, at, LANES)
    return x if floating else as_float_keys(x, code)


@inline
def _floor(tile: Keys, n: int, code: Coding, floating: bool, grid: Grid, span: int) -> int:
    """Place a window so that it reaches a little past the greatest magnitude of `n` keys."""
    greatest = 0
    for i in range(0, n, LANES):
        x = _float_keys(tile, i, code, floating)
        size = x ^ (x >> v.width(x) - 1)
        greatest = max(greatest, v.greatest(v.where(size < grid.infinity, size, 0)))
    octaves = span >> grid.bits
    top = min((greatest >> grid.mantissa) + octaves // 4, grid.infinity >> grid.mantissa)
    # Subnormal numbers and infinity are rounded by other rules, so they stay outside.
    return max(top - octaves, 1) << grid.bits if greatest else 0


@inline
def _steps(size: Vec, floor: int, grid: Grid) -> Vec:
    """Round magnitudes, and number them from 0 above `floor`. Lesser ones wrap to great numbers."""
    drop = grid.mantissa - grid.bits
    return v.as_signed(v.as_unsigned(size + ((1 << drop - 1) - (floor + 1 << drop))) >> drop)


@inline
def _count_tile(
    tile: Keys,
    n: int,
    code: Coding,
    floating: bool,
    grid: Grid,
    windows: Windows,
    s: int,
    listed: int,
    bins: Counters,
) -> int:
    """Count `n` keys of slice `s`, and return the new number of strays."""
    span, k = windows.span, s - windows.first
    row = windows.table[k * (2 * span + LANES) :]
    store(tile, n, v.splat(wrapped(-code.bias), tile, LANES))  # The key of zero is padding.
    if not windows.floors[k]:
        windows.floors[k] = _floor(tile, n, code, floating, grid, span)
    floor = windows.floors[k]
    inside, end, outside = 0, listed, _float_keys(tile, 0, code, floating) & 0
    for i in range(0, n, LANES):
        x = _float_keys(tile, i, code, floating)
        sign = x >> v.width(x) - 1
        step = _steps(x ^ sign, floor, grid)
        own = v.convert((step ^ sign) + sign + (span + 1), bins)
        inside = compress(bins, inside, own, v.bitmask(step < span - 1))
        outside |= v.where(step < span - 1, 0, x ^ sign)
    increment(row, 0, bins, inside)
    for i in range(0, n if v.bitmask(outside != 0) else 0, LANES):
        x = _float_keys(tile, i, code, floating)
        size = x ^ (x >> v.width(x) - 1)
        chosen = v.bitmask((_steps(size, floor, grid) >= span - 1) & (size != 0))
        if chosen:
            places = v.convert(rounded(x, grid), windows.strays) + (s * grid.pages << grid.bits)
            end = compress(windows.strays, end, places, chosen)
    row[2 * span] += n - inside - (end - listed)
    return end


@Kernel
def count_octaves(
    view: AnyView,
    first: int,
    listed: int,
    code: Coding,
    grid: Grid,
    counts: IntTable,
    windows: Windows,
    tile: Keys,
    bins: Counters,
) -> tuple[int, int]:
    """Count until the strays fill their list, of which `listed` entries are in use.

    Return how many values were read, and the new `listed`.
    """
    length, place = slice_length(view), 0
    while place < length * view.values.shape[1] and listed + TILE + LANES <= len(windows.strays):
        k, start = place // length, place % length
        count = min(TILE, length - start)
        n = fetch(view, k, start, count, tile, 0, counts, first + k)
        if code.floating:
            listed = _count_tile(tile, n, code, True, grid, windows, first + k, listed, bins)
        else:
            listed = _count_tile(tile, n, code, False, grid, windows, first + k, listed, bins)
        place += count
    return place, listed


@compiled_with(Passes.UNROLL)
def page_octaves(
    windows: Windows, listed: int, grid: Grid, directory: Counters, pool: Ints, used: int
) -> tuple[int, int, int]:
    """Move counts and strays into pages until the pool is full, and leave zeros in their place.

    Return whether all were moved, and the new `listed` and `used`.
    """
    span, bits, none = windows.span, grid.bits, v.splat(0, windows.table, LANES)
    for k in range(len(windows.floors)):
        row = windows.table[k * (2 * span + LANES) :]
        zero = ((windows.first + k) * grid.pages << bits) + grid.zero
        gap = windows.floors[k] + (grid.mantissa << bits)
        for i in range(0, 2 * span + LANES, LANES):
            recent = load(row, i, LANES)
            if v.bitmask(recent != 0):
                place = zero if i == 2 * span else zero + i - span + (gap if i >= span else -gap)
                if open_page(directory, place >> bits, bits, pool, used) < 0:
                    return 0, listed, used
                used = max(used, get(directory, place >> bits))
                at = (get(directory, place >> bits) - 1 << bits) + (place & (1 << bits) - 1)
                store(pool, at, load(pool, at, LANES) + v.convert(recent, pool))
                store(row, i, none)
    while listed:
        place = windows.strays[listed - 1]
        if open_page(directory, place >> bits, bits, pool, used) < 0:
            return 0, listed, used
        used, listed = max(used, get(directory, place >> bits)), listed - 1
        add_to(directory, place, bits, pool, 1)
    return 1, 0, used
