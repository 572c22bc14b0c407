"""Moments of slices that consist of long contiguous runs. `lanes.py` describes the arithmetic."""

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import prefetch
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu.annotations import IntTable
from ogive.kernels.cpu.lanes import (
    ATTEMPTS,
    ROWS,
    absorb_sums,
    add_filtered,
    can_sweep,
    candidates,
    improve,
    sweep,
    wide_range,
)
from ogive.kernels.cpu.loading import (
    AHEAD,
    STREAMS,
    View,
    item_size,
    key_lanes,
    stream_length,
)
from ogive.kernels.tables import MASKED, NANS

RUN = ROWS * LANES // STREAMS


@inline
def absorb_run(
    view: View, at: int, mask_at: int, count: int, apart: int, tally: IntTable, s: int
) -> None:
    """Add the moments of `count` values, at most ROWS per lane, to slice `s` of `tally`.

    The values are adjacent, or in STREAMS streams that lie `apart`.
    """
    values, size = view.values, item_size(view.values)
    pivot, scale = 0, 1.0
    for i in range(0, count, LANES):
        j = i % RUN + i // RUN * apart if apart else i
        x, usable = candidates(view, at + j * size, mask_at + j, count - i)
        if usable:
            pivot = v.lane(x, v.first_bit(usable))
            break
    rounds, vector = count // (STREAMS * LANES) if can_sweep(view) else 0, LANES * size
    walk = (
        (at, rounds, vector, apart * size, 512)
        if apart
        else (at, rounds, STREAMS * vector, vector, AHEAD)
    )
    none, zero = key_lanes(values), v.splat(0, np.float64, LANES)
    for attempt in range(ATTEMPTS):
        pivots, scales = none + pivot, v.splat(scale, zero, LANES)
        empty, expect_no_nan = (zero, zero, pivots, pivots, none, none), tally[NANS, s] == 0
        sums = sweep(view, walk, expect_no_nan, empty, pivots, scales)
        for i in range(rounds * STREAMS * LANES, count, LANES):
            prefetch(values, at + i * size + AHEAD)
            sums = add_filtered(view, at + i * size, mask_at + i, count - i, sums, pivots, scales)
        total, squares, nans, wanted = (
            v.total(sums[0]),
            v.total(sums[1]),
            v.total(sums[4]),
            v.total(sums[5]),
        )
        least, greatest = wide_range(values, sums[2], sums[3])
        n = wanted - nans
        better = improve(values, n, least, greatest, pivot, scale, total, squares)
        if better == (pivot, scale) or attempt == ATTEMPTS - 1:
            tally[NANS, s] += nans
            tally[MASKED, s] += count - wanted
            absorb_sums(values, tally, s, n, least, greatest, pivot, total, squares)
            return
        pivot, scale = better


@Kernel
def along_runs(view: View, first: int, tally: IntTable) -> None:
    """Add the moments of each slice of a view to `tally`, from its column `first` on."""
    values, mask = view.values, view.mask
    outer, kept, inner = values.shape
    apart = 0 if view.filtered else stream_length(inner, RUN)
    for o in range(outer):
        for k in range(kept):
            at = o * values.strides[0] + k * values.strides[1]
            mask_at = o * mask.strides[0] + k * mask.strides[1]
            for i in range(0, inner, STREAMS * RUN):
                count, streamed = min(STREAMS * RUN, inner - i), i < STREAMS * apart
                j = i // STREAMS if streamed else i
                absorb_run(
                    view,
                    at + j * item_size(values),
                    mask_at + j,
                    count,
                    apart * streamed,
                    tally,
                    first + k,
                )
