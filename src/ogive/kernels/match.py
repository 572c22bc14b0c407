"""Comparing a box of values with each slice's order statistics."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.kernels.coding import coding, key_dtype
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import matching
from ogive.kernels.cpu.loading import compiled_as, view


class Tile(NamedTuple):
    block: Block
    """Any three axes, adjacent along the last."""
    kept: tuple[bool, ...]
    slices: int

    def steps(self, kept: bool) -> Any:
        """Return how far a step along each axis moves among the slices, or within one."""
        steps, step = [0, 0, 0], 1
        for axis in 2, 1, 0:
            if self.kept[axis] == kept:
                steps[axis], step = step, step * self.block.values.shape[axis]
        return tuple(steps)


def _lanes(values: Array, dtype: DType, absolute: bool) -> Array:
    """Return rows of results as the kernels hold values of `dtype`, with a vector to spare."""
    key = key_dtype(dtype)
    lanes = np.zeros((len(values), values.shape[1] + LANES), key)
    if dtype.kind == "f":
        lanes.view(f"f{key.itemsize}")[:, :-LANES] = values
    else:
        lanes[:, :-LANES] = values.astype(np.int64) - coding(dtype, absolute).bias
    return lanes.ravel()


def _has_nan(targets: Array) -> bool:
    return bool(np.isnan(targets).any())


def find(tile: Tile, absolute: bool, targets: Array) -> Array:
    """Return the first position in each slice that holds its target, or -1."""
    dtype = compiled_as(tile.block.dtype)
    lanes = _lanes(targets[None], dtype, absolute)
    found, steps = np.full_like(lanes, -1), (tile.steps(True), tile.steps(False))
    matching.find[dtype](view(tile.block, absolute), *steps, _has_nan(targets), lanes, found)
    return found[:-LANES]


def count(tile: Tile, absolute: bool, targets: Array) -> Array:
    """Return how many values equal `targets[row, slice]`; with no rows, how many are valid."""
    dtype, stride = tile.block.dtype, tile.slices + LANES
    lanes = _lanes(targets, dtype, absolute)
    counts = np.zeros(max(len(lanes), stride), lanes.dtype)
    seen = view(tile.block, absolute)
    matching.count[dtype](seen, tile.steps(True), _has_nan(targets), lanes, counts, stride)
    return counts.reshape(-1, stride)[:, :-LANES]


def share_out(tile: Tile, absolute: bool, targets: Array, shares: Array, out: Array) -> None:
    """Set each of `out`, shaped like the tile, to the `shares` of the targets its value equals."""
    dtype, strides = tile.block.dtype, np.array(out.strides) // out.itemsize
    extent = 1 + int(strides @ (np.array(out.shape) - 1))
    flat = as_strided(out, (extent,), (out.itemsize,)).view(key_dtype(dtype))
    lanes = _lanes(targets, dtype, absolute), _lanes(shares, dtype, absolute)
    seen, stride = view(tile.block, absolute), tile.slices + LANES
    matching.share_out[dtype](
        seen, tile.steps(True), _has_nan(targets), *lanes, stride, flat, strides
    )
