"""Adding blocks to the table of co-moments that `cpu/comoments.py` describes.

With few channels, one kernel centres and multiplies each tile while it is in the cache. With many,
the products take nearly all the time, and BLAS computes them.
"""

import math
from collections.abc import Iterator

import numpy as np

from ogive.core.block import Block
from ogive.core.boxes import boxes
from ogive.core.companions import repeated, unbroadcast
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.core.spans import observations_at_once
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import comoments
from ogive.kernels.cpu.comoments import HEAD, STATE_ROWS, WEIGHT, WORK_ROWS, Buffers, Tile
from ogive.kernels.cpu.loading import compiled_as, view
from ogive.kernels.cpu.packing import TILE_BYTES, adjacent, packed
from ogive.kernels.labels import sorted_by_group, sorted_copy
from ogive.kernels.records import bad_weight
from ogive.kernels.tables import COUNT

FEW_CHANNELS = 256
"""Up to here the kernel is about as fast as BLAS, and ogive's own threads can share its work."""
_TILE_LENGTH = 256
_SHORT_RUN = 128
"""Shorter runs are joined, because every tile is merged into the whole matrix."""


def add(block: Block, absolute: bool, omit_nan: bool, table: Array) -> None:
    """Add a block that has every channel. Unless `omit_nan`, a NaN spreads to its products.

    Its weights and labels, if it has any, must be the same for all channels.
    """
    block, channels = _without_zero_weights(block), block.values.shape[1]
    if block.groups and channels <= FEW_CHANNELS:
        _add_groups(block, absolute, omit_nan, table)
        return
    add_to_group = _add_by_kernel if channels <= FEW_CHANNELS else _add_by_blas
    for part in sorted_by_group(block) if block.groups else [block]:
        columns = table[:, part.first : part.first + channels]
        add_to_group(part, absolute, omit_nan, own := np.ascontiguousarray(columns))
        if own is not columns:
            columns[...] = own


def merge(channels: int, table: Array, other: Array) -> None:
    if table.shape[1] == channels:
        comoments.merge_tables(table, other, _products(other), 0, _work(channels))
    else:
        own, theirs = _table(channels), _table(channels)
        comoments.merge_groups(table, other, own, theirs, _products(theirs), _work(channels))


def matrices(table: Array, channels: int, ddof: float, scale: int) -> tuple[Array, Array]:
    """Return the covariances of the values divided by `scale`, and their correlations.

    Each has a row for each of the table's columns, so the groups lie one below the other.
    """
    cov, corr = np.empty((table.shape[1], channels)), np.empty((table.shape[1], channels))
    own = table if table.shape[1] == channels else _table(channels)
    comoments.fill_matrices(table, ddof, scale, own, _work(channels), cov, corr)
    return cov, corr


def total_weights(table: Array) -> Array:
    return table.view(np.float64)[WEIGHT, :]


def _without_zero_weights(block: Block) -> Block:
    """Check a block's weights, and mask the observations that weigh nothing."""
    if block.weights is None:
        return block
    weights = unbroadcast(block.weights)
    if not ((least := weights.min()) >= 0 and weights.max() < math.inf):
        raise bad_weight(weights)
    if least > 0:
        return block
    mask = weights > 0 if block.mask is None else (weights > 0) & unbroadcast(block.mask)
    return block.replace(mask=repeated(mask, block.values.shape))


def _weights(block: Block) -> Array:
    """Return the weight of each observation, or nothing if they have none."""
    if block.weights is None:
        return np.empty(0)
    return np.ascontiguousarray(block.weights[:, 0], np.float64).reshape(-1)


def _add_by_kernel(block: Block, absolute: bool, omit_nan: bool, table: Array) -> None:
    outer, channels, inner = block.values.shape
    buffers, kernel = _buffers(channels, _TILE_LENGTH), comoments.add_view[compiled_as(block.dtype)]
    suits = _is_adjacent(block, 2) and (outer == 1 or inner >= _SHORT_RUN)
    tiles = max(1, TILE_BYTES // (block.values.itemsize * channels * _TILE_LENGTH))
    for part in [block] if suits else _in_runs(block, tiles * _TILE_LENGTH):
        kernel(view(part, absolute), omit_nan, _weights(part), buffers, table)


def _add_groups(block: Block, absolute: bool, omit_nan: bool, table: Array) -> None:
    copy, ends = sorted_copy(block)
    if copy is not None:
        channels, kernel = block.values.shape[1], comoments.add_groups[compiled_as(block.dtype)]
        buffers, own = _buffers(channels, _TILE_LENGTH), _table(channels)
        kernel(view(copy, absolute), omit_nan, _weights(copy), ends, buffers, own, table)


def _add_by_blas(block: Block, absolute: bool, omit_nan: bool, table: Array) -> None:
    (outer, channels, inner), dtype = block.values.shape, compiled_as(block.dtype)
    length = min(outer * inner, observations_at_once(channels))
    interleaved = outer == 1 and _is_adjacent(block, 1) and block.weights is None
    tile, products, work = _buffers(channels, length, interleaved)
    matrix = products.reshape(channels, -1)
    for part in (_interleaved if interleaved else _in_runs)(block, length):
        if interleaved:
            state = np.zeros((STATE_ROWS, _pitch(channels)))
            comoments.centre_interleaved[dtype](view(part, absolute), omit_nan, tile, state)
            rows = tile.deviations[: tile.head[COUNT, 0], :channels].T
        else:
            comoments.centre[dtype](view(part, absolute), omit_nan, _weights(part), tile)
            rows = tile.deviations[:, : part.values.shape[2]]
        if tile.head[COUNT, 0]:
            with np.errstate(all="ignore"):  # The data may hold infinities.
                np.matmul(rows, rows.T, out=matrix[:, :channels])
        comoments.merge_tables(table, tile.head, products, matrix.shape[1], work)


def _is_adjacent(block: Block, axis: int) -> bool:
    return adjacent(block.values, axis) and adjacent(block.mask, axis)


def _interleaved(block: Block, length: int) -> Iterator[Block]:
    """Yield up to `length` observations at a time, as `(1, observations, channels)` views."""
    for start in range(0, block.values.shape[2], length):
        yield block.cut(np.s_[:, :, start : start + length]).map(lambda x: x.swapaxes(1, 2))


def _in_runs(block: Block, length: int) -> Iterator[Block]:
    """Yield up to `length` observations at a time, with one run for each channel.

    The weights are left as they lie.
    """

    def runs(array: Array, use: str) -> Array:
        return array if len(array) == 1 and adjacent(array, 2) else packed(array, use)

    outer, _, inner = block.values.shape
    for rows, columns in boxes((outer, inner), length):
        part = block.cut((rows, slice(None), columns))
        mask = None if part.mask is None else runs(part.mask, "packed mask")
        yield part.replace(values=runs(part.values, "packed values"), mask=mask)


def _buffers(channels: int, length: int, interleaved: bool = False) -> Buffers:
    """The tile and its products are one allocation, which malloc reuses without page faults."""
    length += -length % LANES
    rows, pitch = (length, _pitch(channels)) if interleaved else (channels, _pitch(length))
    cut, size = rows * pitch, rows * pitch + channels * _pitch(channels)
    memory = scratch("covariance", size, np.float64)
    head, complete = np.zeros((HEAD, channels), np.int64), np.empty(length, np.int64)
    tile = Tile(memory[:cut].reshape(rows, pitch), complete, head, np.empty((2, length)))
    return Buffers(tile, memory[cut:size], _work(channels))


def _pitch(columns: int) -> int:
    """Return a row's length in an odd number of cache lines, so that rows share no cache set."""
    return (-(-columns // LANES) | 1) * LANES


def _work(channels: int) -> Array:
    return np.empty((WORK_ROWS, channels))


def _table(channels: int) -> Array:
    return np.empty((comoments.table_rows(channels), channels), np.int64)


def _products(table: Array) -> Array:
    return table[HEAD:].reshape(-1).view(np.float64)
