"""Copying blocks into one contiguous tensor, to outlive a batch or to join each slice's parts."""

from collections.abc import Sequence

import torch
import triton.language as tl

from ogive.core.block import Block
from ogive.core.device_array import DeviceArray
from ogive.core.spans import Span
from ogive.kernels.gpu import layout, loading
from ogive.kernels.gpu.launch import Kernel


@Kernel
def _pack(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    start: tl.tensor,
    pitch: tl.tensor,
    values: tl.tensor,
    mask: tl.tensor,
    across: tl.constexpr,
    filtered: tl.constexpr,
    view: tl.constexpr,
) -> None:
    own, exist, part = loading.place(tl.program_id(0), slices, view)
    row, tile = table, part.to(tl.int64)
    while tile < tiles:
        row = loading.row_of(row, tile, view)
        index, inside = loading.positions(row, tile, exist, view)
        bits, wanted = loading.load_in_order(row, tile, own, exist, view)
        inside &= (index >= 0) & (index < tl.load(row + layout.LENGTH))
        column = start + tl.load(row + layout.START) + index
        at = column * pitch + own[None] if across else own[None] * pitch + column
        tl.store(loading.tiled(values, at, 1, view), bits, inside)
        if filtered:
            tl.store(loading.tiled(mask, at, 1, view), wanted, inside)
        tile += parts


def packed(blocks: Sequence[Block]) -> Span:
    """Copy the blocks of one device into one row per slice. Nodata becomes part of the mask."""
    opened = [layout.opened(block, False) for block in blocks]
    (first, view), dtype = opened[0], blocks[0].dtype
    across, length = view.adjacent == "across", sum(segments.length for segments, _ in opened)
    filtered = any(view.masked or view.nodata for _, view in opened)
    shape = (length, first.slices) if across else (first.slices, length)
    bits = torch.uint8 if dtype.itemsize == 1 else getattr(torch, f"int{8 * dtype.itemsize}")
    values = torch.empty(shape, dtype=bits, device=first.device)
    mask = torch.empty(shape if filtered else 1, dtype=torch.uint8, device=first.device)
    start = 0
    for segments, view in opened:
        parts = segments.parts()
        _pack(
            first.device, segments.groups * parts, *segments.walk(parts), start, shape[1],
            values, mask, across=across, filtered=filtered, view=view,
        )  # fmt: skip
        start += segments.length

    def rows(table: torch.Tensor) -> DeviceArray:
        return DeviceArray(table.T if across else table, own=True)

    return Span(rows(values), rows(mask) if filtered else None, None, (True, False), dtype)  # type: ignore[arg-type]
