"""Adding blocks to the table of co-moments that `cpu/comoments.py` describes.

With few channels, one kernel centres and multiplies each tile while it is in the cache. With many,
the products take nearly all the time, and BLAS computes them.
"""

import math
from collections.abc import Iterator

import numpy as np

from ogive.core.block import Block
from ogive.core.boxes import boxes
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.core.spans import observations_at_once
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import comoments
from ogive.kernels.cpu.comoments import HEAD, STATE_ROWS, WORK_ROWS, Tile
from ogive.kernels.cpu.loading import compiled_as, view
from ogive.kernels.cpu.packing import TILE_BYTES, adjacent, packed
from ogive.kernels.tables import COUNT

FEW_CHANNELS = 256
"""Up to here the kernel is about as fast as BLAS, and ogive's own threads can share its work."""
_TILE_LENGTH = 256
_SHORT_RUN = 128
"""Shorter runs are joined, because every tile is merged into the whole matrix."""


def add(block: Block, absolute: bool, omit_nan: bool, table: Array) -> None:
    """Add a block that has every channel. Unless `omit_nan`, a NaN spreads to its products."""
    few = table.shape[1] <= FEW_CHANNELS
    (_add_by_kernel if few else _add_by_blas)(block, absolute, omit_nan, table)


def merge(table: Array, other: Array) -> None:
    products = other[HEAD:].reshape(-1).view(np.float64)
    comoments.merge_tables(table, other, products, 0, _work(table))


def matrices(table: Array, ddof: float, scale: int) -> tuple[Array, Array]:
    """Return the covariances of the values divided by `scale`, and their correlations."""
    count, channels = int(table[COUNT, 0]), table.shape[1]
    cov, corr = np.empty((channels, channels)), np.empty((channels, channels))
    divisor = (count - ddof) * scale**2 if count > ddof else math.nan
    comoments.fill_matrices(table, float(divisor), _work(table), cov, corr)
    return cov, corr


def _add_by_kernel(block: Block, absolute: bool, omit_nan: bool, table: Array) -> None:
    (outer, channels, inner), work = block.values.shape, _work(table)
    tile, products = _buffers(channels, _TILE_LENGTH, False)
    kernel = comoments.add_view[compiled_as(block.dtype)]
    suits = _is_adjacent(block, 2) and (outer == 1 or inner >= _SHORT_RUN)
    tiles = max(1, TILE_BYTES // (block.values.itemsize * channels * _TILE_LENGTH))
    for part in [block] if suits else _in_runs(block, tiles * _TILE_LENGTH):
        kernel(view(part, absolute), omit_nan, tile, products.reshape(-1), work, table)


def _add_by_blas(block: Block, absolute: bool, omit_nan: bool, table: Array) -> None:
    (outer, channels, inner), work = block.values.shape, _work(table)
    length, dtype = min(outer * inner, observations_at_once(channels)), compiled_as(block.dtype)
    interleaved = outer == 1 and _is_adjacent(block, 1)
    tile, products = _buffers(channels, length, interleaved)
    for part in (_interleaved if interleaved else _in_runs)(block, length):
        if interleaved:
            state = np.zeros((STATE_ROWS, _pitch(channels)))
            comoments.centre_interleaved[dtype](view(part, absolute), omit_nan, tile, state)
            rows = tile.deviations[: tile.head[COUNT, 0], :channels].T
        else:
            comoments.centre[dtype](view(part, absolute), omit_nan, tile)
            rows = tile.deviations[:, : part.values.shape[2]]
        if tile.head[COUNT, 0]:
            with np.errstate(all="ignore"):  # The data may hold infinities.
                np.matmul(rows, rows.T, out=products[:, :channels])
        comoments.merge_tables(table, tile.head, products.reshape(-1), products.shape[1], work)


def _is_adjacent(block: Block, axis: int) -> bool:
    return adjacent(block.values, axis) and adjacent(block.mask, axis)


def _interleaved(block: Block, length: int) -> Iterator[Block]:
    """Yield up to `length` observations at a time, as `(1, observations, channels)` views."""
    for start in range(0, block.values.shape[2], length):
        some = np.s_[:, :, start : start + length]
        mask = None if block.mask is None else block.mask[some].swapaxes(1, 2)
        yield block.replace(values=block.values[some].swapaxes(1, 2), mask=mask)


def _in_runs(block: Block, length: int) -> Iterator[Block]:
    """Yield up to `length` observations at a time, with one run for each channel."""

    def runs(array: Array, use: str) -> Array:
        return array if len(array) == 1 and adjacent(array, 2) else packed(array, use)

    outer, _, inner = block.values.shape
    for rows, columns in boxes((outer, inner), length):
        mask = None if block.mask is None else runs(block.mask[rows, :, columns], "packed mask")
        yield block.replace(values=runs(block.values[rows, :, columns], "packed values"), mask=mask)


def _buffers(channels: int, length: int, interleaved: bool) -> tuple[Tile, Array]:
    """Return a tile, and a matrix for its products.

    They are one allocation, which malloc then reuses for the next block without page faults.
    """
    length += -length % LANES
    rows, pitch = (length, _pitch(channels)) if interleaved else (channels, _pitch(length))
    cut, size = rows * pitch, rows * pitch + channels * _pitch(channels)
    memory = scratch("covariance", size, np.float64)
    head, complete = np.empty((HEAD, channels), np.int64), np.empty(length, np.int64)
    tile = Tile(memory[:cut].reshape(rows, pitch), complete, head)
    return tile, memory[cut:size].reshape(channels, -1)


def _pitch(columns: int) -> int:
    """Return a row's length in an odd number of cache lines, so that rows share no cache set."""
    return (-(-columns // LANES) | 1) * LANES


def _work(table: Array) -> Array:
    return np.empty((WORK_ROWS, table.shape[1]))
