"""Float64 sums of numbers and of a batch's rows."""

import math
from typing import Any

import numpy as np
import torch

from ogive.core.adopt import adopt
from ogive.core.block import Block
from ogive.core.pool import each
from ogive.kernels import finish, scan
from ogive.kernels.coding import coding
from ogive.kernels.tables import MOMENTS, NANS

_WORTH_A_KERNEL = 1 << 19
_LEAST_ROWS = 64
_PANEL = 1024
_NARROW = (torch.float32, torch.float16, torch.bfloat16)


def condensed(numbers: list[float]) -> list[float]:
    """Return the sum of the numbers, and what rounding it lost."""
    try:
        total = math.fsum(numbers)
        return [total, math.fsum([*numbers, -total])] if math.isfinite(total) else [total]
    except (
        OverflowError,
        ValueError,
    ):  # fsum will not give inf for the one, nor NaN for inf - inf.
        return [sum(numbers)]


def sum_of_rows(batch: Any, like: Any) -> Any:
    """Return a batch's sum along its first axis, in the dtype and on the device of `like`."""
    large = batch.numel() >= _WORTH_A_KERNEL and len(batch) >= _LEAST_ROWS
    plain = batch.is_cpu and batch.dtype in _NARROW and batch.layout is torch.strided
    if not (large and plain and batch.is_contiguous()):
        return batch.to(like).sum(dim=0)
    # The kernel of moments widens values as it loads them, where torch makes a float64 copy.
    values, dtype, _ = adopt(batch)
    rows, matrix = len(values), values.reshape(len(values), -1, 1)
    width, step = matrix.shape[1], _PANEL * math.ceil(_WORTH_A_KERNEL / (rows * _PANEL))
    sums = np.empty(width)

    def add(first: int) -> None:
        part = matrix[:, first : first + step]
        table, moments = np.zeros((MOMENTS, part.shape[1]), np.int64), np.empty((3, part.shape[1]))
        scan.moments(Block(part, None, dtype, 0, None), False, table)
        finish.conclude(coding(dtype, False), math.inf, table, moments)
        sums[first : first + step] = np.where(table[NANS], np.nan, moments[0] * rows)

    each(add, range(0, width, step), torch.get_num_threads())
    return torch.from_numpy(sums.reshape(values.shape[1:])).to(like)
