"""Selecting quantiles from one contiguous run on the CPU, with little Python for each call."""

import threading
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.core.scratch import scratch
from ogive.kernels.coding import coding, key_dtype
from ogive.kernels.cpu import selection
from ogive.kernels.cpu.loading import any_view, key_type
from ogive.kernels.methods import Method
from ogive.kernels.tables import COUNT, COUNTS


def keys_needed(length: int) -> int:
    """Return how many keys of scratch a run takes."""
    return 2 * (length + selection.SLACK)


class RunSelection(threading.local):
    """Does what `rows.short_rows` does, with arguments that each thread prepares once."""

    def __init__(self, dtype: DType, absolute: bool, method: Method, q: Array, word: Any) -> None:
        """`word` is the dtype as which the kernel's answers are read."""
        counts, answers = np.zeros((COUNTS, 1), np.int64), np.zeros((len(q), 1), np.int64)
        work = np.empty(selection.WORK * (2 * len(q) + 1), np.int64)
        unfiltered = any_view(Block(values=np.empty(0), dtype=dtype), absolute)[1:]
        # They are one attribute, because each lookup must first find the thread's own.
        self._prepared = (
            selection.rows[key_type(dtype)], coding(dtype, absolute), key_dtype(dtype), unfiltered,
            method, q, counts, answers, work, answers[:, 0].view(word),
        )  # fmt: skip

    def select(self, values: Array) -> tuple[int, Array]:
        """Return how many of `(1, 1, n)` values count, and their quantiles until the next call."""
        kernel, code, key, unfiltered, method, q, counts, answers, work, found = self._prepared
        keys = scratch("keys", keys_needed(values.size), key)
        seen: Any = values, *unfiltered
        before = counts.item(COUNT)
        kernel(seen, 0, code, method, q, counts, answers, keys, work)
        return counts.item(COUNT) - before, found
