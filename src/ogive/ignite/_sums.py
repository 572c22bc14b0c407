"""Float64 sums of numbers and of a batch's rows."""

import math
from typing import Any

import numpy as np
import torch

from ogive.core.adopt import adopt
from ogive.core.dtypes import FLOAT64, Array, DType
from ogive.core.pool import each
from ogive.kernels.emit.code import Code, load
from ogive.kernels.emit.machine import generated
from ogive.kernels.emit.numbers import convert
from ogive.kernels.emit.values import Value

_WORTH_A_KERNEL = 1 << 17
_PIECE = 1 << 19
"""About how many values a thread sums at a time, if that is at least `_PIECE_ROWS` rows."""
_PIECE_ROWS = 64
_ROWS, _LANES = 8, 16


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
    suits = batch.numel() >= _WORTH_A_KERNEL and batch.is_cpu and batch.dtype is torch.float32
    if not (suits and batch.layout is torch.strided and batch.is_contiguous()):
        return batch.to(like).sum(dim=0)
    values, dtype, _ = adopt(batch)
    kernel, width = _sum_kernel(dtype), values.size // len(values)

    def summed(piece: Array) -> Array:
        sums = np.zeros(values.shape[1:])
        kernel(piece.ctypes.data, len(piece), width, sums.ctypes.data)
        return sums

    step = max(_PIECE // width, _PIECE_ROWS)
    pieces = [values[top : top + step] for top in range(0, len(values), step)]
    first, *others = map(torch.from_numpy, each(summed, pieces, torch.get_num_threads()))
    return sum(others, first).to(like)


@generated
def _sum_kernel(dtype: DType) -> Code:
    """Add dense rows to float64 sums. It widens values as it loads them, where torch copies."""
    code = Code(4)
    source, rows, width, sums = code.arguments

    def add(top: Value, height: int, column: Value, lanes: int) -> None:
        total = load(sums + column * 8, FLOAT64, lanes)
        for row in range(height):
            address = source + ((top + row) * width + column) * dtype.itemsize
            total = total + convert(load(address, dtype, lanes), FLOAT64)
        code.store(sums + column * 8, total)

    for start, stop, height in (0, rows & -_ROWS, _ROWS), (rows & -_ROWS, rows, 1):
        with code.loop(start, stop, height) as top:
            with code.loop(0, width & -_LANES, _LANES) as column:
                add(top, height, column, _LANES)
            with code.loop(width & -_LANES, width) as column:
                add(top, height, column, 0)
    return code
