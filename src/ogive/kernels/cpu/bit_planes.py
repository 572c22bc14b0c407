"""Bit-plane compression of the counters of `paging.py`, so that small counts take few bits.

A slice is stored as one record for each run of 64 counters that are not all zero. A record's first
word is `first code << 8 | planes`, and `planes` words follow: bit `i` of word `p` is bit `p` of the
run's counter `i`. If pages have fewer than 64 counters, a run is one page.

Slice `s` has the words from `starts[s]` up to `starts[s + 1]`. Saved meter states contain these
words, so the format must not change.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from ogive.core.dtypes import BOOL
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import as_int, wrapped
from ogive.kernels.compiler.arrays import get, load, load_some, put, store
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import primitive
from ogive.kernels.compiler.vectors import Vec
from ogive.kernels.cpu.annotations import Counters, Ints
from ogive.kernels.cpu.paging import open_page
from ogive.kernels.rounding import Grid

RUN = 64


@primitive
def _bits_of(word: Any) -> Vec:
    """Return the bits of a word as 64 booleans."""
    word = as_int(word)
    return word.new(word.builder.bitcast(word.raw, ir.VectorType(ir.IntType(1), RUN)), BOOL)


@compiled_with(Passes.UNROLL)
def pack(grid: Grid, directory: Counters, pool: Ints, starts: Ints, words: Ints) -> None:
    """Pack the counters into `words`, which must have room for every record, and fill `starts`."""
    width, end = min(RUN, 1 << grid.bits), 0
    for s in range(len(starts) - 1):
        starts[s] = end
        for entry in range(grid.pages):
            page = get(directory, s * grid.pages + entry) - 1
            if page < 0:
                continue
            for i in range(0, 1 << grid.bits, width):
                x = load_some(pool, (page << grid.bits) + i, RUN, width)
                greatest, planes = v.greatest(x), 0
                while greatest >> planes:
                    # Narrow to bytes first, so that fewer registers are tested for each plane.
                    low = v.convert(x >> planes, np.uint8)
                    for bit in range(8):
                        if greatest >> planes:
                            planes += 1
                            put(words, end + planes, v.bitmask((low & 1 << bit) != 0))
                if planes:
                    put(words, end, (entry << grid.bits) + i << 8 | planes)
                    end += 1 + planes
    starts[len(starts) - 1] = end


@compiled_with(Passes.UNROLL)
def add_packed(
    grid: Grid,
    starts: Ints,
    words: Ints,
    at: int,
    directory: Counters,
    pool: Ints,
    used: int,
) -> tuple[int, int]:
    """Add the records from word `at` on, until the pool is full. Return the new `at` and `used`."""
    bits = grid.bits
    for s in range(len(starts) - 1):
        pages = directory[s * grid.pages :]
        while at < starts[s + 1]:
            code, planes = get(words, at) >> 8, get(words, at) & 255
            more = open_page(pages, code >> bits, bits, pool, used)
            if more < 0:
                return at, used
            used, to = more, (get(pages, code >> bits) - 1 << bits) + (code & (1 << bits) - 1)
            for first in range(0, planes, 8):
                low = v.splat(0, np.uint8, RUN)
                for plane in range(first, min(first + 8, planes)):
                    ones = _bits_of(get(words, at + 1 + plane))
                    low = v.where(ones, low | 1 << plane - first, low)
                if 1 << bits >= RUN:
                    store(pool, to, load(pool, to, RUN) + (v.convert(low, pool) << first))
                else:
                    for i in range(1 << bits):
                        put(pool, to + i, get(pool, to + i) + (v.lane(low, i) << first))
            at += 1 + planes
    return at, used


@compiled_with(Passes.UNROLL)
def sum_packed(grid: Grid, starts: Ints, words: Ints, sums: Ints) -> int:
    """Add up each slice's counters. Return 0 if a record is malformed, and otherwise 1."""
    width = min(RUN, 1 << grid.bits)
    beyond = 0 if width == RUN else -1 << width
    for s in range(len(sums)):
        at, total = starts[s], 0
        while at < starts[s + 1]:
            code, planes = get(words, at) >> 8, get(words, at) & 255
            if code < 0 or code >= grid.pages << grid.bits or code % width:
                return 0
            if planes > 63 or at + planes >= starts[s + 1]:
                return 0
            for plane in range(planes):
                word = get(words, at + 1 + plane)
                if word & beyond:
                    return 0
                total = wrapped(total + (v.popcount(word) << plane))
            at += 1 + planes
        sums[s] = total
    return 1
