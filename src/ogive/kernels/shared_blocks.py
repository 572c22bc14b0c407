"""Scanning one large block on all threads, whose kernels claim its pieces (`core/claims.py`)."""

from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.claims import Claims
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels.cpu import claiming
from ogive.kernels.cpu.loading import view
from ogive.kernels.cpu.packing import adjacent
from ogive.kernels.cpu.runs import along_runs
from ogive.kernels.tables import MOMENTS

_LONG_RUN = 1 << 12


def has_long_runs(block: Block) -> bool:
    """Tell whether kernels can read a block as it lies, in runs that each repay a claim."""
    values = block.values
    return values.shape[2] >= _LONG_RUN and adjacent(values, 2) and adjacent(block.mask, 2)


def count_pieces(block: Block, length: int) -> int:
    outer, kept, inner = block.values.shape
    return int(outer * kept * -(-inner // length))


def moments(block: Block, absolute: bool, claims: Claims) -> Array | None:
    """Return the table of moments of a block that is one run of several pieces, or else None."""
    one_run = block.values.shape[:2] == (1, 1) and has_long_runs(block)
    # Bytes have a faster kernel of their own.
    if not one_run or block.values.size <= claims.piece or block.dtype is dtypes.UINT8:
        return None
    pieces = count_pieces(block, claims.piece)
    tables = np.empty((MOMENTS, pieces), np.int64)
    seen: Any = *view(block, absolute), along_runs[block.dtype]

    def work(counter: Array) -> None:
        own = scratch("piece moments", MOMENTS, np.int64).reshape(MOMENTS, 1)
        claiming.sum_pieces(seen, counter, claims.piece, own, tables)

    claims.run(work, pieces, block.values.nbytes)
    total = claiming.merge_pieces(block.dtype.kind == "f", tables)
    return tables[:, total : total + 1].copy()
