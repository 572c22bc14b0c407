"""Running the kernels of the median absolute deviation and the trimmed mean on the CPU.

`ends[slice]` is a pair of keys: those of the middle values, or of the outermost that are not cut.
"""

from collections.abc import Iterator

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.boxes import boxes
from ogive.core.dtypes import Array, DType
from ogive.core.scratch import scratch
from ogive.kernels import scan
from ogive.kernels.coding import Coding, coding, key_dtype
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import packing
from ogive.kernels.cpu import robust as kernels
from ogive.kernels.cpu.loading import any_view, key_type
from ogive.kernels.cpu.selection import SLACK, WORK
from ogive.kernels.methods import Robust
from ogive.kernels.rows import strip_tiles
from ogive.kernels.tables import COUNT, COUNTS

SUMS = kernels.SUMS
BYTES_PER_KEY = 16
"""What `of_slices` needs for each key of the longest slice."""
_DEVIATIONS = 1 << 16
"""The values in a tile of deviations, which stays in the cache until it has been scanned."""
_KEYS = 1 << 16
"""About how many keys of whole slices are loaded at a time."""


def deviations(block: Block, absolute: bool, ends: Array) -> Iterator[Block]:
    """Yield the deviations from the slices' medians, as tiles of float64 with NaN for no value."""
    kernel, code = kernels.load_deviations[key_type(block.dtype)], coding(block.dtype, absolute)
    keys, out = scan.tiles(block)[0], scratch("deviations", _DEVIATIONS + LANES, np.int64)
    counts = np.zeros((COUNTS, 1), np.int64)  # The first pass has counted the values.
    for tile in packing.runs(block):
        for box in boxes(tile.values.shape, _DEVIATIONS):
            values, first = tile.values[box], tile.first + box[1].start
            part = tile.replace(values=values, mask=None if tile.mask is None else tile.mask[box])
            kernel(any_view(part, absolute), first, code, ends, counts, keys, out)
            rows = out[: values.size].view(np.float64).reshape(1, values.shape[1], -1)
            yield Block(values=rows, dtype=dtypes.FLOAT64, first=first)


def deviations_in_ring(
    block: Block, absolute: bool, ends: Array, rings: Array
) -> Iterator[tuple[Block, int, int]]:
    """Like `deviations`, for only the keys in each slice's ring, as `keys_in_ring` describes it.

    With each tile, which may be empty, come the counts of the keys left out inside and in all.
    """
    kernel, code = kernels.keys_in_ring[key_type(block.dtype)], coding(block.dtype, absolute)
    keys = scratch("ring", _DEVIATIONS, key_dtype(block.dtype))[:_DEVIATIONS]
    out = scratch("deviations", _DEVIATIONS + LANES, np.int64)
    for tile in packing.runs(block):
        (outer, kept, inner), seen = tile.values.shape, any_view(tile, absolute)
        for k, s in enumerate(range(tile.first, tile.first + kept)):
            start = 0
            while start < outer * inner:
                counts = np.zeros((COUNTS, 1), np.int64)
                start, n, inside = kernel(seen, k, start, rings[s], counts, keys)
                kernels.key_deviations[key_type(block.dtype)](code, ends[s], keys, n, out)
                row = out[None, None, :n].view(np.float64)
                yield Block(values=row, dtype=dtypes.FLOAT64, first=s), inside, counts[COUNT, 0] - n


def sampled_deviations(code: Coding, ends: Array, keys: Array) -> Array:
    """Return the keys of the deviations of some keys of one slice."""
    padded, out = np.pad(keys, (0, LANES)), np.empty(len(keys) + LANES, np.int64)
    kernels.key_deviations[dtypes.of(keys.dtype)](code, ends, padded, len(keys), out)
    return out[: len(keys)]


def sum_between(block: Block, absolute: bool, ends: Array, counts: Array, sums: Array) -> None:
    kernel, code = kernels.sum_untrimmed[key_type(block.dtype)], coding(block.dtype, absolute)
    for tile in packing.runs(block):
        kernel(any_view(tile, absolute), tile.first, code, ends, counts, scan.tiles(block)[0], sums)


def means_of_sums(
    dtype: DType, code: Coding, robust: Robust, ends: Array, n: Array, sums: Array
) -> Array:
    out, like = np.empty(len(n)), np.empty(0, key_dtype(dtype))
    kernels.means_of_sums[key_type(dtype)](code, robust, ends, n, sums, like, out)
    return out


def checksum(block: Block, absolute: bool) -> int:
    """Return a number whose sum over all blocks, modulo 2^64, changes if their values do."""
    kernel, counts = kernels.sum_hashes[key_type(block.dtype)], np.zeros((COUNTS, 1), np.int64)
    return sum(
        kernel(any_view(tile, absolute), tile.first, counts, scan.tiles(block)[0])
        for tile in packing.runs(block)
    )


def of_slices(code: Coding, robust: Robust, keys: Array, starts: Array, out: Array) -> None:
    """Fill `out` for the slices that begin at `starts` in `keys`, which must end with SLACK."""
    size = int(np.diff(starts).max()) + SLACK
    wide, spare = (scratch(use, size, np.int64) for use in ("deviations", "spare deviations"))
    buffers = wide.view(keys.dtype), spare.view(keys.dtype), wide, spare
    work = np.empty(4 + 3 * WORK, np.int64), np.empty(SUMS)
    kernels.of_slices[dtypes.of(keys.dtype)](code, robust, keys, starts, *buffers, *work, out)


def rows(block: Block, absolute: bool, robust: Robust, counts: Array, out: Array) -> None:
    """Fill `out` for the slices of a block that holds them whole."""
    dtype, (outer, _, inner) = block.dtype, block.values.shape
    load, step = kernels.load_whole_slices[key_type(dtype)], max(1, _KEYS // (outer * inner))
    keys = scratch("keys", step * outer * inner + SLACK, key_dtype(dtype))
    for tile in packing.runs(block, whole=True):
        for k in range(0, tile.values.shape[1], step):
            values, first = tile.values[:, k : k + step], tile.first + k
            mask = None if tile.mask is None else tile.mask[:, k : k + step]
            part, starts = (
                tile.replace(values=values, mask=mask),
                np.empty(values.shape[1] + 1, np.int64),
            )
            load(any_view(part, absolute), first, counts, keys, starts)
            of_slices(coding(dtype, absolute), robust, keys, starts, out[first:][: values.shape[1]])


def networks(block: Block, absolute: bool, robust: Robust, propagate: bool, out: Array) -> int:
    """Like `rows`, for short slices. Return the `MET_` flags."""
    dtype, met = block.dtype, 0
    kernel, code = kernels.of_strips[key_type(dtype)], coding(dtype, absolute)
    for tile, strips, panel in strip_tiles(block, absolute):
        met |= kernel(strips, code, robust, propagate, *panel, out[tile.first :])
    return met
