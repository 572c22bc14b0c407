"""Tables that many programs add to. They start at zero and are read once the launch is over."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ogive.core.dtypes import Array
from ogive.kernels.gpu.launch import constant
from ogive.kernels.gpu.layout import Segments
from ogive.kernels.tables import COUNTS

_COUNTERS = 1 << 21
"""Copies of a table may take this many together, which the second cache still holds."""


def per_slice(segments: Segments, *more: int) -> Any:
    """Return a row for each slice: the counts of no values, and then `more`."""
    row: Sequence[int] = (0, 0, segments.length, *more)
    return constant(np.array(row, np.int64), segments.device).repeat(segments.slices, 1)


def add_counts(counts: Array, rows: Array) -> None:
    counts += rows[:, :COUNTS].T


def copies(segments: Segments, parts: int, size: int) -> Any:
    """Return copies of a table of counters, so that few programs wait for the same one."""
    count = max(1, min(parts, _COUNTERS // size))
    return torch.zeros((count, size), dtype=torch.int32, device=segments.device)


def summed(copies: Any) -> Any:
    return copies[0] if len(copies) == 1 else copies.sum(0, dtype=torch.int32)
