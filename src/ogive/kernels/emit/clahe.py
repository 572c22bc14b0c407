"""The kernel of contrast-limited adaptive histogram equalisation, with OpenCV's results.

Each tile gets a table that equalises its clipped histogram. A pixel then blends its entries in the
tables of the four tiles whose centres surround it.
"""

from typing import NamedTuple

from ogive.core.dtypes import FLOAT32, INT32, INT64, UINT8, UINT32
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import gather, load, store
from ogive.kernels.compiler.values import Value, clamp, intrinsic, maximum, minimum
from ogive.kernels.emit.access import located
from ogive.kernels.emit.histograms import BINS

_LANES = 8


class _Axis(NamedTuple):
    """The rows or the columns of an image. The tiles may reach past its end."""

    length: Value
    tiles: Value
    tile: Value
    """The length of one tile."""

    def mirrored(self, at: Value) -> Value:
        return located(at, at.like(0), self.length, "reflect_101")

    def between(self, at: Value) -> tuple[Value, Value]:
        """Return the next tile centre after a pixel, and the weight of that tile."""
        place = at.to(FLOAT32) * (1 / self.tile.to(FLOAT32)) - 0.5
        before = intrinsic("floor", place)
        return minimum(before.to(INT32) + 1, self.tiles.to(INT32)), place - before


@generated
def clahe_kernel() -> Code:
    """Equalise one contiguous plane of bytes into another.

    The arguments are the addresses of the input, the output, room for each tile's table, and room
    for `tiles + 1` tables of uint32 along a row. The greatest count and two `_Axis` follow.
    """
    code = Code(11)
    source, output, tables, corners, limit, *sizes = code.arguments
    rows, columns = _Axis(*sizes[:3]), _Axis(*sizes[3:])
    counts = code.buffer(8 * BINS)
    with code.loop(0, rows.tiles) as y, code.loop(0, columns.tiles) as x:
        _count(code, source, rows, columns, y * rows.tile, x * columns.tile, counts)
        _clip(code, counts, limit)
        _accumulate(code, counts, rows.tile * columns.tile, tables + (y * columns.tiles + x) * BINS)

    packed_for = code.variable(code.constant(-1, INT32))
    with code.loop(0, rows.length) as y:
        below, down = rows.between(y)
        with code.when(below.ne(packed_for.get())):
            _pack(code, tables, below.to(INT64), rows, columns, corners)
            packed_for.set(below)
        is_long = columns.length >= _LANES
        for lanes, fits in ((_LANES, is_long), (1, ~is_long)):
            with code.when(fits), code.sweep(columns.length, lanes) as x:
                at = y * columns.length + x
                right, across = columns.between(code.constant(range(lanes), INT32) + x.to(INT32))
                entries = right * BINS + load(source + at, UINT8, lanes).to(INT32)
                places = [corners + 4 * entries.lane(i).to(INT64) for i in range(lanes)]
                store(output + at, _blended(gather(places, UINT32), across, down))
    return code


def _count(
    code: Code, source: Value, rows: _Axis, columns: _Axis, top: Value, left: Value, counts: Value
) -> None:
    """Write the histogram of one tile."""

    def increment(address: Value) -> None:
        counter = counts + 8 * load(address, UINT8).to(INT64)
        store(counter, load(counter, INT64) + 1)

    with code.loop(0, BINS, _LANES) as at:
        store(counts + 8 * at, code.constant(0, INT64, _LANES))
    right = left + columns.tile
    unrolled = left + (clamp(columns.length, left, right) - left & -4)
    with code.loop(top, top + rows.tile) as y:
        (inside,) = code.choose(y < rows.length, lambda: [y], lambda: [rows.mirrored(y)])
        row = source + inside * columns.length
        with code.loop(row + left, row + unrolled, 4) as address:
            for i in range(4):
                increment(address + i)
        with code.loop(unrolled, minimum(right, columns.length)) as x:
            increment(row + x)
        with code.loop(maximum(left, columns.length), right) as x:
            increment(row + columns.mirrored(x))


def _clip(code: Code, counts: Value, limit: Value) -> None:
    """Cut the counts down to `limit`, and spread what was cut off evenly over all bins."""
    cut = code.variable(code.constant(0, INT64, _LANES))
    with code.loop(counts, counts + 8 * BINS, 8 * _LANES) as at:
        cut.set(cut.get() + maximum(load(at, INT64, _LANES) - limit, 0))
    excess = sum((cut.get().lane(i) for i in range(1, _LANES)), cut.get().lane(0))
    with code.loop(counts, counts + 8 * BINS, 8 * _LANES) as at:
        store(at, minimum(load(at, INT64, _LANES), limit) + excess / BINS)
    rest = excess % BINS
    step = 8 * (BINS / maximum(rest, 1))
    with code.loop(counts, counts + rest * step, step) as at:
        store(at, load(at, INT64) + 1)


def _accumulate(code: Code, counts: Value, area: Value, table: Value) -> None:
    """Write the table that maps a byte to 255 times the share of a tile that does not exceed it."""
    seen, ranks = code.variable(code.constant(0)), code.buffer(4 * BINS)
    with code.loop(0, BINS) as byte:
        seen.set(seen.get() + load(counts + 8 * byte, INT64))
        store(ranks + 4 * byte, seen.get().to(FLOAT32))
    scale = 255 / area.to(FLOAT32)
    with code.loop(0, BINS, _LANES) as at:
        store(table + at, _as_bytes(load(ranks + 4 * at, FLOAT32, _LANES) * scale))


def _pack(
    code: Code, tables: Value, below: Value, rows: _Axis, columns: _Axis, corners: Value
) -> None:
    """Interleave the tables of each 2x2 tiles in two rows, so that one load serves a pixel."""
    with code.loop(0, columns.tiles + 1) as right:
        ys, xs = (
            [clamp(after + i, 0, axis.tiles - 1) for i in (-1, 0)]
            for after, axis in ((below, rows), (right, columns))
        )
        four = [tables + (y * columns.tiles + x) * BINS for y in ys for x in xs]
        with code.loop(0, BINS, _LANES) as at:
            a, b, c, d = (load(table + at, UINT8, _LANES).to(UINT32) for table in four)
            store(corners + 4 * (right * BINS + at), a | b << 8 | c << 16 | d << 24)


def _blended(entries: Value, across: Value, down: Value) -> Value:
    a, b, c, d = ((entries >> 8 * i & 255).to(INT32).to(FLOAT32) for i in range(4))
    upper, lower = a * (1 - across) + b * across, c * (1 - across) + d * across
    return _as_bytes(upper * (1 - down) + lower * down)


def _as_bytes(levels: Value) -> Value:
    return intrinsic("rint", levels).to(INT32).to(UINT8)
