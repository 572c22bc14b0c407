"""Looking a vector of indices up in a table."""

from collections.abc import Callable
from functools import reduce
from operator import or_

from ogive.core.dtypes import INT8, INT64, UINT8, UINT16, DType
from ogive.kernels.compiler.memory import gather, load
from ogive.kernels.compiler.target import has_feature
from ogive.kernels.compiler.values import Value, call, pick, where


def lookup(dtype: DType, index: Value, table: Value, start: Value | None = None) -> Value:
    """Return the entries `start + index` of a table. `start` must be the same in every lane.

    For uint8 indices, the table must have 256 entries from `start` on.
    """
    if start is not None:
        table += start.lane(0).to(INT64) * dtype.itemsize
    if shuffles(index.dtype, dtype):
        if has_feature("neon"):
            return _in_pieces(index, 16, lambda piece: _by_tbl(piece, table)).bits(dtype)
        return _in_pieces(index, 32, lambda piece: _by_pshufb(piece, table)).bits(dtype)
    places = [index.lane(i).to(INT64) * dtype.itemsize for i in range(index.lanes)]
    return gather([table + place for place in places], dtype)


def shuffles(index: DType, dtype: DType) -> bool:
    """Tell whether a lookup uses byte shuffles, which are much faster than loading each entry."""
    bytewise = index is UINT8 and dtype in (UINT8, INT8)
    return bytewise and (has_feature("avx2") or has_feature("neon"))


def _in_pieces(vector: Value, width: int, function: Callable[[Value], Value]) -> Value:
    """Apply a function of exactly `width` lanes to a vector of any length."""
    lanes = vector.lanes
    pieces = [
        function(pick([vector], [min(i, lanes - 1) for i in range(first, first + width)]))
        for first in range(0, lanes, width)
    ]
    return pick(pieces, range(lanes))


def _by_pshufb(index: Value, table: Value) -> Value:
    """Look up 32 bytes with AVX2, whose shuffle reads a row of 16 entries by an index's low bits.

    The shuffle gives 0 where the index's top bit is set, so an "or" chooses between the halves of
    the table. Bits 4 to 6 then choose among the eight rows that are left.
    """

    def row(number: int, places: Value) -> Value:
        entries = pick([load(table + 16 * number, UINT8, 16)], [*range(16)] * 2)
        return call("llvm.x86.avx2.pshuf.b", places, entries, places)

    upper = index ^ 128
    bit_is_set = {bit: (index.bits(UINT16) << 7 - bit).bits(INT8) < 0 for bit in (4, 5, 6)}

    def chosen(first: int, bit: int) -> Value:
        if bit < 4:
            return row(first, index) | row(first + 8, upper)
        low, high = chosen(first, bit - 1), chosen(first + (1 << bit - 4), bit - 1)
        return where(bit_is_set[bit], high, low)

    return chosen(0, 6)


def _by_tbl(index: Value, table: Value) -> Value:
    """Look up 16 bytes with NEON, whose shuffle reads 64 entries and gives 0 for other indices."""
    rows = [load(table + at, UINT8, 16) for at in range(0, 256, 16)]
    quarters = [
        call("llvm.aarch64.neon.tbl4.v16i8", index, *rows[4 * i : 4 * i + 4], index ^ 64 * i)
        for i in range(4)
    ]
    return reduce(or_, quarters)
