"""The greatest value of dense float32 samples."""

from typing import Any

import triton.language as tl

from ogive.core.dtypes import Array
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.jobs import Jobs, deferred, job
from ogive.kernels.gpu.operators.numbers import pointer
from ogive.kernels.stages.terms import Read

_BLOCK = tl.constexpr(4096)


@Kernel
def raise_peaks(table: tl.tensor, width: tl.tensor, share: tl.tensor) -> None:
    """Raise each sample's output, which starts at 0, to its greatest value that is not NaN."""
    fields, tile, exists = job(table, width, share)
    if exists:
        at = tile.to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
        x = tl.load(pointer(tl.load(fields + 2), "float32") + at, at < tl.load(fields + 1), 0)
        # Positive floats sort like their bits, and a maximum does not depend on the order of
        # updates.
        bits = tl.where(x > 0, x, 0).to(tl.int32, bitcast=True)
        tl.atomic_max(pointer(tl.load(fields), "int32"), tl.max(bits), sem="relaxed")


@deferred
def plan_peaks(output: Any, read: Read, sizes: Array, offsets: Array) -> None:
    jobs = Jobs(len(sizes), offsets + output.zero_().data_ptr(), sizes)
    jobs.add_address(read)
    jobs.launch(raise_peaks, output.device, -(-sizes // _BLOCK.value))
