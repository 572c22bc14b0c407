"""A paste stage on a GPU. Regions may overlap, so one launch pastes one region of each canvas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import triton.language as tl

from ogive.core.dtypes import Array, DType
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.jobs import Jobs, base_of, deferred, job, split
from ogive.kernels.gpu.operators.numbers import convert, from_memory, pointer, size_of, stored
from ogive.kernels.stages.pasting import Canvases, Regions
from ogive.kernels.stages.terms import Read

_ROWS, _LANES = 8, 256


@deferred
def plan_paste(
    output: Any,
    inputs: Sequence[Read],
    canvases: Canvases,
    regions: Regions,
    offsets: Array,
    dtype: DType,
    _: bool,
) -> None:
    output.zero_()
    sources = np.array([base_of(read.origin) for read in inputs])[regions.input] + regions.offset
    starts = output.data_ptr() + offsets[canvases.sample] + canvases.start
    firsts = np.cumsum(canvases.regions) - canvases.regions
    for layer in range(canvases.regions.max()):
        own = np.flatnonzero(canvases.regions > layer)
        at, pitch = firsts[own] + layer, canvases.width[own]
        height, width = regions.height[at], regions.width[at]
        targets = starts[own] + (regions.top[at] * pitch + regions.left[at]) * dtype.itemsize
        jobs = Jobs(len(own), height, width, sources[at], regions.pitch[at], targets, pitch)
        tiles = -(-height // _ROWS) * -(-width // _LANES)
        dtypes = {"given": inputs[0].dtype.name, "dtype": dtype.name}
        jobs.launch(paste_tiles, output.device, tiles, rows=_ROWS, lanes=_LANES, **dtypes)


@Kernel
def paste_tiles(
    table: tl.tensor,
    width: tl.tensor,
    share: tl.tensor,
    given: tl.constexpr,
    dtype: tl.constexpr,
    rows: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    fields, tile, exists = job(table, width, share)
    if exists:
        height, length = tl.load(fields), tl.load(fields + 1)
        left, tile = split(tile, length, lanes)
        x = left + tl.arange(0, lanes)[None, :]
        y = tile.to(tl.int64) * rows + tl.arange(0, rows)[:, None]
        live = (x < length) & (y < height)
        source = pointer(tl.load(fields + 2), given) + y * (tl.load(fields + 3) // size_of(given))
        target = pointer(tl.load(fields + 4), dtype) + y * tl.load(fields + 5)
        values = convert(from_memory(tl.load(source + x, live, 0), given), dtype)
        tl.store(target + x, values.to(stored(dtype)), live)
