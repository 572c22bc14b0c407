"""Scanning one large block on all threads, whose kernels claim its pieces (`core/claims.py`)."""

from functools import partial
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.claims import Claims
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels.cpu import claiming, uint8
from ogive.kernels.cpu.loading import view
from ogive.kernels.cpu.packing import adjacent
from ogive.kernels.cpu.runs import along_runs
from ogive.kernels.moments import byte_row_width, byte_rows, interleaved
from ogive.kernels.tables import MOMENTS

_LONG_RUN = 1 << 12
_MOST_SLICES = 32
"""With more, a piece may be longer than a block, if `memory` is small."""


def has_long_runs(block: Block) -> bool:
    """Tell whether kernels can read a block as it lies, in runs that each repay a claim."""
    values = block.values
    return values.shape[2] >= _LONG_RUN and adjacent(values, 2) and adjacent(block.mask, 2)


def count_pieces(block: Block, length: int) -> int:
    outer, kept, inner = block.values.shape
    return int(outer * kept * -(-inner // length))


def moments(block: Block, absolute: bool, claims: Claims) -> Array | None:
    """Return the table of moments of a block of several pieces, or None if kernels cannot cut it.

    The pieces are those of `core.spans.split`, and each gets the kernel of `moments.moments`.
    """
    values, channels, slices = block.values, 1, block.values.shape[1]
    if values.size <= claims.piece or slices > _MOST_SLICES:
        return None
    is_bytes = block.dtype is dtypes.UINT8 and block.mask is None and block.nodata is None
    if is_bytes and (run := interleaved(block)) is not None:
        values, channels = run, slices
    elif not has_long_runs(block):
        return None
    outer, kept, inner = values.shape
    if outer > 1 and kept * inner <= claims.piece:
        axis, length = 0, claims.piece // (kept * inner)
    elif outer == kept == 1:
        axis, length = 2, claims.piece // channels * channels
    else:
        return None
    pieces = -(-values.shape[axis] // length)
    tables = np.zeros((MOMENTS, pieces * slices), np.int64)
    if is_bytes:
        ends = slice(length), slice((pieces - 1) * length, None)
        width = min(byte_row_width(values[..., x] if axis else values[x], channels) for x in ends)
        if not width:
            return None
        work = partial(_sum_bytes, values, length, channels, width, tables)
    else:
        work = partial(_sum_runs, block, absolute, length, tables)
    claims.run(work, pieces, values.nbytes)
    start = slices * claiming.merge_pieces(block.dtype.kind == "f", tables, slices)
    return tables[:, start : start + slices].copy()


def _sum_runs(block: Block, absolute: bool, length: int, tables: Array, counter: Array) -> None:
    seen: Any = *view(block, absolute), along_runs[block.dtype]
    size = MOMENTS * block.values.shape[1]
    own = scratch("piece moments", size, np.int64)[:size].reshape(MOMENTS, -1)
    claiming.sum_pieces(seen, counter, length, own, tables)


def _sum_bytes(
    values: Array, length: int, channels: int, width: int, tables: Array, counter: Array
) -> None:
    kernel, rows = uint8.sum_bytes[dtypes.UINT8], byte_rows(width)
    claiming.sum_byte_pieces(kernel, values, counter, length, channels, width, tables, *rows)
