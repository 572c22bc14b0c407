"""Preparing a block for the kernels that read it as records, which `cpu/records.py` describes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.core.messages import argument
from ogive.core.scratch import scratch
from ogive.kernels.coding import coding, key_dtype
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import records
from ogive.kernels.cpu.loading import TILE, compiled_as, key_type, view
from ogive.kernels.cpu.packing import runs


def record_views(block: Block, absolute: bool) -> Iterator[tuple[Any, Any]]:
    """Yield a `RecordView` of each part of a block, with the `Tile` to fetch its records into.

    If a kernel meets a bad weight in one part, asking for the next raises the error.
    """
    size, code = TILE + 2 * LANES, coding(block.dtype, absolute)
    bad = np.zeros(1, np.uint32)
    tile = (
        scratch("record keys", size, key_dtype(block.dtype)),
        scratch("record slices", size, np.uint32),
        scratch("record weights", size, np.float64),
        scratch("record flags", size, np.uint32),
        bad,
    )
    compact = records.compact[key_type(block.dtype)]
    loader = records.load_values[compiled_as(block.dtype)]
    for part in runs(block if block.groups else block.replace(labels=None)):
        # The kernel for absent labels or weights is never called, so any will do.
        labels: Any = False, (part.first, 0, 0, 0), part.values, loader
        weights: Any = False, part.values, loader
        if part.groups and part.labels is not None:
            kernel = records.load_slices[dtypes.of(part.labels.dtype)]
            labels = True, _grouping(part), part.labels, kernel
        if part.weights is not None:
            weights = True, part.weights, records.load_weights[dtypes.of(part.weights.dtype)]
        source = *view(part, absolute), loader
        yield (source, code.low, code.high, *labels, *weights, compact), tile
        if bad[0]:
            raise bad_weight(weights[1])


def _grouping(block: Block) -> tuple[int, int, int, int]:
    """Return the block's range of groups, narrowed to what the dtype of its labels can hold."""
    assert block.groups is not None
    assert block.labels is not None
    limits, (low, count, step) = np.iinfo(block.labels.dtype), block.groups
    start, stop = max(low, limits.min), min(low + count, limits.max + 1)
    if start >= stop:
        return block.first, 0, 0, step
    signed = start - (start >> 63 > 0) * (1 << 64)
    return block.first + (start - low) * step, signed, stop - start, step


def bad_weight(weights: Array) -> DataError:
    bad = weights[~((weights >= 0) & np.isfinite(weights))]
    return DataError(
        argument("weights") + f" holds {bad[0]}, but each must be finite and not negative; "
        "give a weight of 0 to leave a value out"
    )
