"""The histograms of the slices of uint8 `(outer, reduced, inner)` samples."""

from typing import Any

import numpy as np
import torch
import triton.language as tl

from ogive.core.dtypes import Array
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.jobs import Jobs, deferred, job, split
from ogive.kernels.gpu.operators.numbers import divided, like, pointer
from ogive.kernels.stages.terms import Read

_BINS = tl.constexpr(256)
_BLOCK = tl.constexpr(4096)


@Kernel
def count_slices(table: tl.tensor, width: tl.tensor, share: tl.tensor) -> None:
    """Add a block of one slice's bytes to its counts, which start at 0."""
    fields, tile, exists = job(table, width, share)
    if exists:
        reduced, inner = tl.load(fields), tl.load(fields + 1)
        channel, tile = split(tile, inner, 1)
        top, plane = split(tile, reduced, _BLOCK)
        row, plane = top + tl.arange(0, _BLOCK), plane.to(tl.int64)
        place = pointer(tl.load(fields + 4), "uint8") + (plane * reduced + row) * inner + channel
        found = tl.histogram(tl.load(place, row < reduced, 0).to(tl.int32), _BINS, row < reduced)
        counts = pointer(tl.load(fields + 2), "int64") + (plane * inner + channel) * _BINS
        tl.atomic_add(counts + tl.arange(0, _BINS), found.to(tl.int64), found > 0, sem="relaxed")


@Kernel
def write_slices(
    table: tl.tensor, width: tl.tensor, share: tl.tensor, equalizing: tl.constexpr
) -> None:
    """Write one slice's counts, or its equalisation table with the host's rounding."""
    fields, tile, exists = job(table, width, share)
    if exists:
        byte, size, output = tl.arange(0, _BINS), tl.load(fields), tl.load(fields + 3)
        at = tile.to(tl.int64) * _BINS + byte
        counts = tl.load(pointer(tl.load(fields + 2), "int64") + at)
        if equalizing:
            seen = tl.cumsum(counts, 0)
            least = tl.min(tl.where(seen > 0, seen, size))
            above = tl.maximum(size - least, 1).to(tl.float32)
            level = tl.maximum(seen - least, 0).to(tl.float32) * divided(like(above, 255), above)
            # Floats from 2^23 on are whole, so this sum rounds to the nearest, with ties to even.
            whole = (level + 8388608.0).to(tl.int32) & 255
            tl.store(pointer(output, "uint8") + at, tl.where(size > least, whole, byte))
        else:
            tl.store(pointer(output, "int64") + at, counts)


@deferred
def plan_histograms(
    output: Any,
    read: Read,
    outer: Array,
    reduced: Array,
    inner: Array,
    offsets: Array,
    equalizing: bool,
) -> None:
    slices, device = outer * inner, output.device
    counts = torch.zeros(int(slices.sum()) * _BINS.value, dtype=torch.int64, device=device)
    places = (np.cumsum(slices) - slices) * (8 * _BINS.value) + counts.data_ptr()
    jobs = Jobs(len(outer), reduced, inner, places, offsets + output.data_ptr())
    jobs.add_address(read)
    jobs.launch(count_slices, device, slices * -(-reduced // _BLOCK.value))
    jobs.launch(write_slices, device, slices, equalizing=equalizing)
