"""Copying a block into the memory layout that a kernel needs, one cache-sized tile at a time.

A block's axes are (outer, kept, inner), where `kept` indexes the slices.
"""

from collections.abc import Iterator

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.boxes import boxes
from ogive.core.companions import repeated, unbroadcast
from ogive.core.dtypes import Array, DType
from ogive.core.scratch import scratch
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load_some, prefetch, put, store
from ogive.kernels.compiler.kernel import Kernel, compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Counters, Stored, Values
from ogive.kernels.cpu.lanes import float_bits
from ogive.kernels.cpu.loading import item_size

TILE_BYTES = 1 << 18
LINE = 64
_BY_SIZE = {1: dtypes.UINT8, 2: dtypes.UINT16, 4: dtypes.UINT32, 8: dtypes.UINT64}


@inline
def _row(values: Values, at: int, ahead: int, live: int) -> Vec:
    prefetch(values, at + ahead)
    return load_some(values, at, LANES, live)


@compiled_with(Passes.UNROLL)
def transpose(values: Values, out: Stored, stride: int) -> None:
    """Transpose a `(1, kept, inner)` view, contiguous along `kept`, into rows `stride` apart."""
    _, kept, inner = values.shape
    size, step = item_size(values), values.strides[2]
    ahead, last = max(4 * LANES, 2048 // max(1, abs(step))) * step, (inner - 1) * step + kept * size
    for i in range(0, inner & -LANES, LANES):
        for k in range(0, kept, LANES):
            at = i * step + k * size
            # Lanes past the last column are discarded, and are safe to read while they lie in the
            # view.
            live = LANES if step > 0 and at + 7 * step + LANES * size <= last else kept - k
            columns = v.transpose((
                _row(values, at, ahead, live),
                _row(values, at + step, ahead, live),
                _row(values, at + 2 * step, ahead, live),
                _row(values, at + 3 * step, ahead, live),
                _row(values, at + 4 * step, ahead, live),
                _row(values, at + 5 * step, ahead, live),
                _row(values, at + 6 * step, ahead, live),
                _row(values, at + 7 * step, ahead, live),
            ))  # fmt: skip
            for j in range(LANES):
                if k + j < kept:
                    store(out, (k + j) * stride + i, columns[j])
    for i in range(inner & -LANES, inner):
        for k in range(kept):
            put(out, k * stride + i, get(values, i * step + k * size))


_transpose_wide = Kernel(transpose.function)
"""For 8-byte values, O2 gains about 10%. For narrower ones it only doubles the time to compile."""


@Kernel
def widen(values: Values, out: Counters) -> None:
    """Convert a view of 8- or 16-bit floats, contiguous along `inner`, to the bits of float32."""
    outer, kept, inner = values.shape
    for o in range(outer):
        for k in range(kept):
            at, to = o * values.strides[0] + k * values.strides[1], (o * kept + k) * inner
            for i in range(0, inner, LANES):
                raw = load_some(values, at + i * item_size(values), LANES, inner - i)
                store(out, to + i, float_bits(values, raw))


def adjacent(array: Array | None, axis: int) -> bool:
    """Tell whether elements are adjacent along an axis. An absent mask suits any layout."""
    return array is None or array.strides[axis] == array.itemsize or array.shape[axis] == 1


def runs(block: Block, whole: bool = False) -> Iterator[Block]:
    """Yield the block as tiles in which each slice consists of long contiguous runs.

    Weights and labels are contiguous or constant along a run. If `whole`, no slice is split
    between tiles. A tile is valid until the next one is requested.
    """
    values, mask = block.values, block.mask
    outer, kept, inner = values.shape
    short = outer > 1 and inner * values.itemsize < LINE
    suits = _is_even(block.weights) and _is_even(block.labels)
    if suits and not short and adjacent(values, 2) and adjacent(mask, 2):
        yield block
        return
    length, size = outer * inner, TILE_BYTES // values.itemsize
    # Slices can share cache lines, so take enough of them to use several whole lines.
    lines = 1 if whole else 4
    across = max(1, lines * LINE // max(1, abs(values.strides[1])))
    width = min(kept, max(across, size // length // LANES * LANES))
    for k in range(0, kept, width):
        for rows, part in boxes((outer, inner), length if whole else max(1, size // width)):
            box = rows, slice(k, k + width), part
            tile, flags = values[box], None if mask is None else mask[box]
            if outer > 1 or not adjacent(tile, 2):
                tile = packed(tile, "packed values")
            if flags is not None and (outer > 1 or not adjacent(flags, 2)):
                flags = packed(flags, "packed mask")
            yield block.replace(
                values=tile,
                mask=flags,
                weights=None if block.weights is None else _evened(block.weights[box], "weights"),
                labels=None if block.labels is None else _evened(block.labels[box], "labels"),
                first=block.first + k,
            )


def _is_even(array: Array | None) -> bool:
    return array is None or adjacent(array, 2) or array.strides[2] == 0


def _evened(array: Array, use: str) -> Array:
    """Like `packed`, but what all slices share is copied once, and what is constant not at all."""
    outer, kept, inner = array.shape
    if outer == 1 and _is_even(array):
        return array
    distinct = unbroadcast(array)
    if distinct.size > distinct.shape[1]:
        distinct = packed(array[:, : distinct.shape[1]], f"packed {use}")
    return repeated(distinct, (1, kept, outer * inner))


def columns(block: Block) -> Iterator[Block]:
    """Yield the block as tiles of whole slices, with values and mask contiguous along `kept`."""
    values, mask = block.values, block.mask
    if adjacent(values, 1) and adjacent(mask, 1):
        yield block
        return
    outer, kept, inner = values.shape
    width = max(LANES, 2 * TILE_BYTES // (values.itemsize * outer * inner) // 64 * 64)

    def turned(array: Array, use: str) -> Array:
        if outer > 1:
            return np.ascontiguousarray(array.transpose(0, 2, 1)).transpose(0, 2, 1)
        return array if adjacent(array, 1) else packed(array.swapaxes(1, 2), use).swapaxes(1, 2)

    for k in range(0, kept, width):
        tile = turned(values[:, k : k + width], "turned values")
        flags = None if mask is None else turned(mask[:, k : k + width], "turned mask")
        yield block.cut((slice(None), slice(k, k + width)), k).replace(values=tile, mask=flags)


def packed(array: Array, use: str) -> Array:
    """Return a copy with one run for each slice, in the scratch buffer named `use`."""
    outer, kept, inner = array.shape
    length, dtype = outer * inner, _BY_SIZE[array.itemsize]
    # Pad the rows, since a stride that is a power of two maps them all to the same cache sets.
    stride = length + LINE // array.itemsize * (length >= 256)
    buffer = scratch(use, kept * stride, dtype.storage)
    out = buffer[: kept * stride].view(array.dtype).reshape(1, kept, stride)[:, :, :length]
    if outer == 1 and kept > 1 and adjacent(array, 1):
        kernel = _transpose_wide if dtype.itemsize == 8 else transpose
        kernel[dtype](array.view(dtype.storage), buffer, stride)
    else:
        np.copyto(out.reshape(kept, outer, inner), array.transpose(1, 0, 2))
    return out


def converted(block: Block, dtype: DType, times: int = 1, over: int = 1) -> Iterator[Block]:
    """Yield the block as tiles of `dtype`, multiplied by `times` and divided by `over`.

    `dtype` must be able to hold the results.
    """
    nodata = block.nodata
    if nodata is not None:
        nodata = nodata * times if over == 1 else nodata / over
    for tile in runs(block):
        for box in boxes(tile.values.shape, TILE_BYTES // dtype.itemsize):
            values = tile.values[box]
            if block.dtype.kind == "f" and block.dtype.itemsize < 4:
                bits = scratch("widened", values.size + LANES, np.uint32)
                widen[block.dtype](values, bits)
                values = bits[: values.size].view(np.float32).reshape(values.shape)
            if values.dtype != dtype.storage or times != over:
                out = scratch(f"converted {dtype}", values.size, dtype.storage)[: values.size]
                with np.errstate(invalid="ignore"):  # Signalling NaNs.
                    out.reshape(values.shape)[...] = values
                values = out.reshape(values.shape)
                if times != 1:
                    values *= times
                if over != 1:
                    values /= over
            yield tile.cut(box, box[1].start).replace(values=values, dtype=dtype, nodata=nodata)
