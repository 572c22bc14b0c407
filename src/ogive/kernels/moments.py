"""Adding a block to a table of moments on the CPU, with the kernel that suits its strides."""

import math

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels import coding
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import columns, packing, panels, power_sums, uint8
from ogive.kernels.cpu.loading import compiled_as, view
from ogive.kernels.cpu.packing import adjacent, runs
from ogive.kernels.cpu.runs import along_runs
from ogive.kernels.tables import MOMENTS

_SHORT_RUN = 96
"""Slices shorter than this are summed side by side, even if they must be transposed first."""


def interleaved(block: Block) -> Array | None:
    """Return the block as `(1, 1, n)` if its slices are interleaved in one contiguous run."""
    values = block.values
    outer, kept, _ = values.shape
    if outer == 1 and kept > 1 and values.strides[1:] == (values.itemsize, kept * values.itemsize):
        return values.transpose(0, 2, 1).reshape(1, 1, -1)
    return None


def _matrix(array: Array) -> Array | None:
    """Return a 2-D view whose contiguous rows each have values of every slice, if there is one."""
    outer, kept, inner = array.shape
    if outer == 1 and kept > 1 and adjacent(array, 1):
        return array.squeeze(0).T
    unbroken = adjacent(array, 2) and (kept == 1 or array.strides[1] == inner * array.itemsize)
    if outer > 1 and inner < 256 and unbroken:
        return array.reshape(outer, kept * inner)
    return None


def _has_short_runs(block: Block) -> bool:
    outer, kept, inner = block.values.shape
    return outer == 1 and inner < _SHORT_RUN <= kept and not adjacent(block.values, 1)


def _column_tiles(block: Block) -> list[Block]:
    """Return the block as `(rows, 1, columns)` tiles, or none if it must be summed along runs."""
    matrix, flags = _matrix(block.values), None if block.mask is None else _matrix(block.mask)
    if matrix is None or (block.mask is not None and flags is None):
        return []
    # Rows that follow each other in memory are joined until they fill whole vectors.
    height, width = matrix.shape
    unbroken = matrix.flags.c_contiguous and (flags is None or flags.flags.c_contiguous)
    fold = LANES // math.gcd(width, LANES) if unbroken and width < 8 * LANES else 1
    if fold == 1:
        return [
            block.replace(values=matrix[:, None], mask=None if flags is None else flags[:, None])
        ]
    cut, found = height - height % fold, []
    for part, joined in ((slice(cut), width * fold), (slice(cut, height), width)):
        if matrix[part].size:
            part_mask = None if flags is None else flags[part].reshape(-1, 1, joined)
            found.append(block.replace(values=matrix[part].reshape(-1, 1, joined), mask=part_mask))
    return found


def moments(block: Block, absolute: bool, tally: Array) -> None:
    """Add a block to a table of moments, which `cpu/sums.py` describes."""
    mask, first = block.mask, block.first
    dtype, (outer, kept, inner) = compiled_as(block.dtype), block.values.shape
    if dtype is dtypes.UINT8 and mask is None and block.nodata is None and _sum_bytes(block, tally):
        return
    if _has_short_runs(block):
        for tile in packing.columns(block):
            moments(tile, absolute, tally)
    elif across := _column_tiles(block):
        floats = scratch("panel floats", panels.FLOAT_STATE, np.float64)
        lanes = scratch("panel lanes", panels.LANE_STATE, coding.key_dtype(dtype))
        for tile in across:
            columns.across_columns[dtype](
                view(tile, absolute), first, kept, inner if outer > 1 else 1, tally, floats, lanes
            )
    else:
        for tile in runs(block):
            _moments_along_runs(tile, absolute, tally)


def higher_moments(block: Block, absolute: bool, tally: Array) -> None:
    """Add a block to a table of central moments, which `cpu/central_moments.py` describes."""
    dtype, (outer, kept, inner) = compiled_as(block.dtype), block.values.shape
    if _has_short_runs(block):
        for tile in packing.columns(block):
            higher_moments(tile, absolute, tally)
    elif across := _column_tiles(block):
        size = len(tally) * (power_sums.PANEL + LANES)  # Padded, so its rows share no cache set.
        panel = scratch("panel table", size, np.int64)[:size].reshape(len(tally), -1)
        floats = scratch("panel floats", power_sums.FLOAT_STATE, np.float64)
        lanes = scratch("panel lanes", power_sums.LANE_STATE, coding.key_dtype(dtype))
        for tile in across:
            power_sums.across_columns[dtype](
                view(tile, absolute), block.first, kept, inner if outer > 1 else 1,
                tally, panel, floats, lanes,
            )  # fmt: skip
    else:
        for tile in runs(block):
            power_sums.along_runs[dtype](view(tile, absolute), tile.first, tally)


def _moments_along_runs(block: Block, absolute: bool, tally: Array) -> None:
    """Like `moments`, for a block that needs no packing."""
    along_runs[compiled_as(block.dtype)](view(block, absolute), block.first, tally)


def small_moments(block: Block, absolute: bool) -> Array:
    """Return the table of moments of one contiguous slice."""
    table = np.zeros((MOMENTS, 1), np.int64)
    _moments_along_runs(block, absolute, table)
    return table


def _sum_bytes(block: Block, tally: Array) -> bool:
    values, channels = interleaved(block), block.values.shape[1]
    if values is None:
        values, channels = block.values, 1
    if not (width := byte_row_width(values, channels)):
        return False
    uint8.sum_bytes[dtypes.UINT8](values, channels, width, block.first, tally, *byte_rows(width))
    return True


def byte_row_width(values: Array, channels: int) -> int:
    """Return the width of the rows in which `sum_bytes` takes these values, or 0 if it cannot."""
    width = math.lcm(channels, uint8.STRIP * (1 if channels % 3 == 0 else 2))
    outer, _, inner = values.shape
    fits = inner >= 16 * width and outer * -(-inner // width) <= uint8.MOST_ROWS
    return width if fits and adjacent(values, 2) else 0


def byte_rows(width: int) -> tuple[Array, Array]:
    """Return the scratch of `sum_bytes`."""
    return scratch("sums", 2 * width, np.uint32), scratch("ends", 2 * width, np.uint8)
