"""The kernel that counts the bytes of each slice of `(outer, reduced, inner)` samples.

Neighbouring pixels are often equal, and an increment must wait for the last one of the same
counter. Consecutive bytes therefore go to different tables, which are added up afterwards.
"""

from ogive.core.dtypes import FLOAT32, INT32, INT64, UINT8, UINT32
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, intrinsic, maximum, minimum, where
from ogive.kernels.cpu.uint8 import BYTE_TABLE, PERIOD
from ogive.kernels.emit.jobs import StageCode

BINS = 256
_LANES = 16
_STEP = 2 * PERIOD
_CHUNK = _STEP << 24
"""The bytes that are counted before the tables are emptied, so that no counter passes 32 bits."""


@generated
def histogram_kernel(equalizing: bool) -> Code:
    """Write each slice's counts as int64, or if `equalizing`, the bytes that equalise it.

    `inner` must divide `PERIOD`, so that each table counts only one slice.
    """
    code = StageCode()
    table, count, _, output, source = code.operands
    tables, totals = code.buffer(4 * PERIOD * BYTE_TABLE), code.buffer(8 * PERIOD * BINS)
    with code.rows(table, count) as fields:
        source, output = source + next(fields), output + next(fields)
        begin, end, reduced, inner = (next(fields) for _ in range(4))
        length = reduced * inner
        with code.loop(begin, end) as outer:
            counts = totals if equalizing else output + outer * inner * (8 * BINS)
            with code.loop(0, inner * BINS, _LANES) as at:
                store(counts + 8 * at, code.constant(0, INT64, _LANES))
            with code.loop(0, length, _CHUNK) as at:
                _count(code, source + outer * length + at, minimum(length - at, _CHUNK), tables)
                with code.loop(0, inner) as i:
                    _add_up(code, tables, i, inner, counts + i * (8 * BINS))
            if equalizing:
                with code.loop(0, inner) as i:
                    place = output + (outer * inner + i) * BINS
                    _equalize(code, counts + i * (8 * BINS), reduced, place)
    return code


def _count(code: Code, start: Value, length: Value, tables: Value) -> None:
    """Count `length` bytes into fresh tables. Byte i goes to table `i % PERIOD`."""

    def increment(table: Value | int, byte: Value) -> None:
        counter = tables + table * (4 * BYTE_TABLE) + 4 * byte.to(INT64)
        store(counter, load(counter, UINT32) + 1)

    with code.loop(0, PERIOD * BYTE_TABLE, _LANES) as at:
        store(tables + 4 * at, code.constant(0, UINT32, _LANES))
    whole = length - length % _STEP
    with code.loop(start, start + whole, _STEP) as here:
        prefetch(here + 1024)
        for i in range(_STEP):
            increment(i % PERIOD, load(here + i, UINT8))
    with code.loop(whole, length) as at:
        increment(at % PERIOD, load(start + at, UINT8))


def _add_up(code: Code, tables: Value, first: Value, step: Value, counts: Value) -> None:
    """Add every `step`-th table, from `first` on, to `counts`."""
    with code.loop(0, BINS, _LANES) as at:
        total = code.variable(code.constant(0, UINT32, _LANES))
        with code.loop(first, PERIOD, step) as table:
            total.set(total.get() + load(tables + 4 * (table * BYTE_TABLE + at), UINT32, _LANES))
        store(counts + 8 * at, load(counts + 8 * at, INT64, _LANES) + total.get().to(INT64))


def _equalize(code: Code, counts: Value, size: Value, output: Value) -> None:
    """Write the table that equalises `size` values, with the float32 rounding of OpenCV.

    A byte maps to 255 times the share of the values above the least that do not exceed it. If all
    values are equal, each byte maps to itself.
    """
    seen, least = code.variable(code.constant(0)), code.variable(code.constant(0))
    ranks = code.buffer(4 * BINS)
    with code.loop(0, BINS) as byte:
        seen.set(seen.get() + load(counts + 8 * byte, INT64))
        least.set(where(least.get().eq(0), seen.get(), least.get()))
        store(ranks + 4 * byte, (seen.get() - least.get()).to(FLOAT32))
    above = size - least.get()
    scale = 255 / maximum(above, 1).to(FLOAT32)
    with code.loop(0, BINS, _LANES) as at:
        levels = intrinsic("rint", load(ranks + 4 * at, FLOAT32, _LANES) * scale).to(INT32)
        same = code.constant(range(_LANES), INT32) + at.to(INT32)
        store(output + at, where(above > 0, levels, same).to(UINT8))
