"""Float64 sums of numbers and of a batch's rows."""

import math
from typing import Any

import numpy as np
import torch

from ogive.core.adopt import adopt
from ogive.core.dtypes import Array
from ogive.core.pool import each
from ogive.kernels.emit.row_sums import row_sum_kernel

_WORTH_A_KERNEL = 1 << 17
_PIECE = 1 << 19
"""About how many values a thread sums at a time, if that is at least `_PIECE_ROWS` rows."""
_PIECE_ROWS = 64


def condensed(numbers: list[float]) -> list[float]:
    """Return the sum of the numbers and its rounding error, which together replace them."""
    try:
        total = math.fsum(numbers)
        return [total, math.fsum([*numbers, -total])] if math.isfinite(total) else [total]
    except (OverflowError, ValueError):  # fsum raises where a plain sum gives inf or NaN.
        return [sum(numbers)]


def sum_of_rows(batch: Any, like: Any) -> Any:
    """Return a batch's sum along its first axis, in the dtype and on the device of `like`."""
    suits = batch.numel() >= _WORTH_A_KERNEL and batch.is_cpu and batch.dtype is torch.float32
    if not (suits and batch.layout is torch.strided and batch.is_contiguous()):
        return batch.to(like).sum(dim=0)
    values, dtype, _ = adopt(batch)
    kernel, width = row_sum_kernel(dtype), values.size // len(values)

    def summed(piece: Array) -> Array:
        sums = np.zeros(values.shape[1:])
        kernel(piece.ctypes.data, len(piece), width, sums.ctypes.data)
        return sums

    step = max(_PIECE // width, _PIECE_ROWS)
    pieces = [values[top : top + step] for top in range(0, len(values), step)]
    first, *others = map(torch.from_numpy, each(summed, pieces, torch.get_num_threads()))
    return sum(others, first).to(like)
