"""A sparse histogram of exact or rounded keys, whose pages are allocated on first use.

`directory[slice, code >> bits]` is 0 if the code has no page yet, and otherwise one more than the
page's index in `pool`. `kernels/rounding.py` defines the codes.
"""

import numpy as np

from ogive.kernels.coding import Coding
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import compress, get, load, load_some, put, store
from ogive.kernels.compiler.kernel import Kernel, compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Counters, Ints, IntTable, Keys
from ogive.kernels.cpu.loading import TILE, AnyView, fetch, slice_length
from ogive.kernels.cpu.scalars import from_bits, wide_of
from ogive.kernels.cpu.sums import absorb
from ogive.kernels.rounding import Grid
from ogive.kernels.tables import COUNT, COUNTS, GREATEST, LEAST, M2, OFFSET, PIVOT


@inline
def rounded(x: Vec, grid: Grid) -> Vec:
    """Return the codes of the keys of floats."""
    sign = x >> v.width(x) - 1
    size, drop = x ^ sign, grid.mantissa - grid.bits
    half = 1 << drop - 1
    steps = ((size + half) >> drop) + (grid.mantissa << grid.bits)
    steps -= v.convert(size == grid.infinity, x)
    steps = v.where(size == 0, 0, steps)
    tiny = (size > 0) & (size < 1 << grid.mantissa)
    if v.bitmask(tiny):  # Normalise subnormals by converting their bits, as an integer, to a float.
        normal = v.as_signed(v.convert(size, v.as_float(size)))
        below = (grid.infinity >> grid.mantissa + 1) - 1
        steps = v.where(tiny, ((normal + half) >> drop) - (below << grid.bits), steps)
    return v.convert((steps ^ sign) - sign + grid.zero, np.uint32)


@inline
def as_float_keys(x: Vec, code: Coding) -> Vec:
    """Convert the keys of integers to the keys of the nearest float64 values."""
    if v.width(x) == 32:  # AVX2 converts only these in vectors.
        bits = v.as_signed(v.convert(x, np.float64) + float(code.bias))
    elif code.bias:
        bits = v.as_signed(v.convert(v.as_unsigned(x + code.bias), np.float64))
    else:
        bits = v.as_signed(v.convert(x, np.float64))
    return bits ^ v.as_signed(v.as_unsigned(bits >> 63) >> 1)


@inline
def _codes(tile: Keys, n: int, code: Coding, grid: Grid, codes: Counters) -> int:
    """Write the codes of `n` keys and return their number. Zeros may be many, and are left out."""
    end = 0
    for i in range((n + LANES - 1) // LANES):
        x = load(tile, i * LANES, LANES)
        if not grid.mantissa:
            own = v.convert(x - code.low, np.uint32)
        elif code.floating:
            own = rounded(x, grid)
        else:
            own = rounded(as_float_keys(x, code), grid)
        live = (1 << min(n - i * LANES, LANES)) - 1
        end = compress(codes, end, own, ~v.bitmask(own == grid.zero) & live)
    return end


@inline
def open_page(pages: Counters, at: int, bits: int, pool: Ints, used: int) -> int:
    """Allocate a page for `pages[at]` if it has none.

    Return the new `used`, or -1 if out of room.
    """
    if get(pages, at):
        return used
    if used + 1 << bits > len(pool):
        return -1
    for i in range(1 << bits):
        put(pool, (used << bits) + i, 0)
    put(pages, at, used + 1)
    return used + 1


@inline
def add_to(pages: Counters, code: int, bits: int, pool: Ints, n: int) -> None:
    at = (get(pages, code >> bits) - 1 << bits) + (code & (1 << bits) - 1)
    put(pool, at, get(pool, at) + n)


@inline
def _count_tile(
    tile: Keys,
    n: int,
    code: Coding,
    grid: Grid,
    pages: Counters,
    pool: Ints,
    used: int,
    codes: Counters,
) -> tuple[bool, int]:
    """Count all of `n` keys, or none if the pool is full. Return which, and the new `used`."""
    others, bits = _codes(tile, n, code, grid, codes), grid.bits
    if others < n:
        more = open_page(pages, grid.zero >> bits, bits, pool, used)
        if more < 0:
            return False, used
        used = more
    for i in range(others):
        own = get(codes, i)
        if not get(pages, own >> bits):
            if open_page(pages, own >> bits, bits, pool, used) < 0:
                for j in range(i):
                    add_to(pages, get(codes, j), bits, pool, -1)
                return False, used
            used += 1
        add_to(pages, own, bits, pool, 1)
    if others < n:
        add_to(pages, grid.zero, bits, pool, n - others)
    return True, used


@Kernel
def count_codes(
    view: AnyView,
    first: int,
    place: int,
    code: Coding,
    grid: Grid,
    counts: IntTable,
    directory: Counters,
    pool: Ints,
    used: int,
    tile: Keys,
    codes: Counters,
    recent: IntTable,
) -> tuple[int, int]:
    """Count from value `place` on, until the pool is full. Return the new `place` and `used`.

    `directory` is flattened, and `recent` is scratch space: a table of counts with one column.
    """
    length = slice_length(view)
    for k in range(place // length, view.values.shape[1]):
        pages = directory[(first + k) * grid.pages :]
        for start in range(place - k * length, length, TILE):
            for row in range(COUNTS):
                recent[row, 0] = 0
            count = min(TILE, length - start)
            n = fetch(view, k, start, count, tile, 0, recent, 0)
            counted, used = _count_tile(tile, n, code, grid, pages, pool, used, codes)
            if not counted:
                return place, used
            for row in range(COUNTS):
                counts[row, first + k] += recent[row, 0]
            place += count
    return place, used


@Kernel
def count_runs(
    view: AnyView,
    starts: Ints,
    place: int,
    code: Coding,
    grid: Grid,
    counts: IntTable,
    directory: Counters,
    pool: Ints,
    used: int,
    tile: Keys,
    codes: Counters,
    recent: IntTable,
) -> tuple[int, int]:
    """Like `count_codes`, for one row of values in which slice `s` begins at `starts[s]`."""
    for s in range(len(starts) - 1):
        pages = directory[s * grid.pages :]
        while place < starts[s + 1]:
            for row in range(COUNTS):
                recent[row, 0] = 0
            count = min(TILE, starts[s + 1] - place)
            n = fetch(view, 0, place, count, tile, 0, recent, 0)
            counted, used = _count_tile(tile, n, code, grid, pages, pool, used, codes)
            if not counted:
                return place, used
            for row in range(COUNTS):
                counts[row, s] += recent[row, 0]
            place += count
    return place, used


@Kernel
def merge_pages(
    bits: int, directory: Counters, pool: Ints, used: int, theirs: Counters, their_pool: Ints
) -> int:
    """Add another histogram to this one, and return the new `used`. The pool must fit both."""
    for at in range(len(directory)):
        if get(theirs, at):
            used = open_page(directory, at, bits, pool, used)
            to, start = get(directory, at) - 1 << bits, get(theirs, at) - 1 << bits
            whole = 1 << bits & -LANES
            for i in range(0, whole, LANES):
                store(pool, to + i, load(pool, to + i, LANES) + load(their_pool, start + i, LANES))
            for i in range(whole, 1 << bits):
                put(pool, to + i, get(pool, to + i) + get(their_pool, start + i))
    return used


@compiled_with(Passes.UNROLL)
def list_counters(bits: int, directory: Counters, pool: Ints, places: Ints, totals: Ints) -> int:
    """List the non-zero counters in order and return their number. Both outputs need padding."""
    end, live = 0, min(LANES, 1 << bits)
    for entry in range(len(directory)):
        page = get(directory, entry) - 1
        if page >= 0:
            for i in range(0, 1 << bits, LANES):
                x = load_some(pool, (page << bits) + i, LANES, live)
                in_use = v.bitmask(x != 0)
                compress(places, end, v.iota(x) + (entry << bits) + i, in_use)
                end = compress(totals, end, x, in_use)
    return end


@compiled_with(Passes.UNROLL)
def sum_listed(
    code: Coding, width: int, places: Ints, totals: Ints, tally: IntTable, part: IntTable
) -> None:
    """Like `sums.from_totals`, bit for bit, for listed counters with `width` codes per slice."""
    for i in range(len(places)):
        wide = wide_of(code, code.low + (places[i] & width - 1))
        absorb(code.floating, part, 0, totals[i], wide, wide, wide, 0.0, 0.0)
        if i + 1 == len(places) or places[i + 1] >> 8 != places[i] >> 8:
            wide_values = part[LEAST, 0], part[GREATEST, 0], part[PIVOT, 0]
            sums = from_bits(part[OFFSET, 0]), from_bits(part[M2, 0])
            absorb(code.floating, tally, places[i] // width, part[COUNT, 0], *wide_values, *sums)
            part[COUNT, 0] = 0
