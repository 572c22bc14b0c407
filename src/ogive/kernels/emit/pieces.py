"""The kernel that assembles samples from contiguous pieces. It serves every dtype and any count.

An output sample is a matrix of bytes, and each piece is a contiguous matrix that gives some of its
columns. A job is a range of rows and a range of pieces. Its fields are the first row, the first
piece, the end of each, the sample's offset, the length of a row, and the address of its pieces. A
piece's fields are the number of its origin, its offset there, its first column and its width.
"""

from typing import NamedTuple

from ogive.core.dtypes import INT64, UINT8
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, maximum, minimum
from ogive.kernels.emit.jobs import StageCode

PIECE_FIELDS = 4
_LINE = 64
_BLOCK = 16 << 10
"""All pieces write this many bytes of rows before any goes on, so that the rows stay in cache."""
_AHEAD = 2048
_LEAST_STREAMED = 2048


class _Rows(NamedTuple):
    first: Value
    stride: Value

    def at(self, row: Value) -> Value:
        return self.first + row * self.stride


@generated
def pieces_kernel(stream: bool) -> Code:
    code = StageCode(0)
    table, count, _, output = code.operands
    with code.rows(table, count) as fields:
        top, first, bottom, end, offset, pitch, pieces = (next(fields) for _ in range(7))
        height = maximum(_BLOCK / pitch, 16)
        with code.loop(top, bottom, height) as row, code.loop(first, end) as number:
            piece = pieces + number * (8 * PIECE_FIELDS)
            origin, start, column, width = (load(piece + 8 * i, INT64) for i in range(PIECE_FIELDS))
            source = _Rows(code.base(origin) + start + row * width, width)
            target = _Rows(output + offset + row * pitch + column, pitch)
            _copy_rows(code, target, source, width, minimum(bottom - row, height), stream)
    if stream:
        code.fence()
    return code


def _move(target: Value, source: Value, at: Value | int, size: int, stream: bool = False) -> None:
    store(target + at, load(source + at, UINT8, size if size > 1 else 0), stream)


def _copy_rows(
    code: Code, target: _Rows, source: _Rows, width: Value, rows: Value, stream: bool
) -> None:
    # A short row takes one move, or two that overlap, of the largest power of two that fits.
    for size in (1, 2, 4, 8, 16, 32):
        with code.when(width.eq(size)), code.loop(0, rows) as row:
            _move(target.at(row), source.at(row), 0, size)
        if size > 1:
            with code.when((width > size) & (width < 2 * size)), code.loop(0, rows) as row:
                _move(target.at(row), source.at(row), 0, size)
                _move(target.at(row), source.at(row), width - size, size)
    with code.when(width >= _LINE), code.loop(0, rows) as row:
        _copy_long_row(code, target.at(row), source.at(row), width, stream)


def _copy_long_row(code: Code, target: Value, source: Value, width: Value, stream: bool) -> None:
    """Copy the two ends, and between them the target's whole cache lines."""

    def lines(streamed: bool) -> list[Value]:
        with code.loop(_LINE - (target & _LINE - 1), width - _LINE, _LINE) as at:
            prefetch(source + at + _AHEAD)
            _move(target, source, at, _LINE, streamed)
        return []

    _move(target, source, 0, _LINE)
    if stream:
        code.choose(width >= _LEAST_STREAMED, lambda: lines(True), lambda: lines(False))
    else:
        lines(False)
    _move(target, source, width - _LINE, _LINE)
