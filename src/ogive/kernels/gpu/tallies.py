"""Tables that many programs add to atomically, and that the host reads after the launch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ogive.core.dtypes import Array
from ogive.kernels.gpu.launch import constant
from ogive.kernels.gpu.layout import Segments
from ogive.kernels.tables import COUNTS

_COUNTERS = 1 << 21
"""The most counters in all copies of a table together, so that they fit in the L2 cache."""


def per_slice(segments: Segments, *more: int) -> Any:
    """Return an initial tally with one row per slice: the value counts, followed by `more`."""
    row: Sequence[int] = (0, 0, segments.length, *more)
    return constant(np.array(row, np.int64), segments.device).repeat(segments.slices, 1)


def add_counts(counts: Array, rows: Array) -> None:
    counts += rows[:, :COUNTS].T


def copies(segments: Segments, parts: int, size: int) -> Any:
    """Return zeroed copies of a table of counters, so that few programs contend for each."""
    count = max(1, min(parts, _COUNTERS // size))
    return torch.zeros((count, size), dtype=torch.int32, device=segments.device)


def summed(copies: Any) -> Any:
    return copies[0] if len(copies) == 1 else copies.sum(0, dtype=torch.int32)
