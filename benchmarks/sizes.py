"""Whole arrays of every size, from ten values to 2^28."""

from collections.abc import Iterator
from functools import partial

import bottleneck
import cv2
import numpy as np
import polars as pl
import torch

import ogive as og
from benchmarks.arrays import moments_check, normal, quantile_check
from benchmarks.timing import THREADS, Call, Case
from ogive.core.dtypes import Array

SIZES = [*(step * 10**power for power in range(1, 8) for step in (1, 3)), 10**8, 1 << 28]
_SLOW_FROM = 10**7
"""Peers that are several times slower than the best are not timed from this size on."""


def _medians(x: Array) -> dict[str, Call]:
    peers = {"np.partition": partial(np.partition, x, len(x) // 2), "Polars": pl.Series(x).median}
    slower = {"Bottleneck": partial(bottleneck.median, x), "torch": torch.from_numpy(x).median}
    return peers | slower if len(x) < _SLOW_FROM else peers


def _moments(x: Array) -> dict[str, Call]:
    image, tensor = x.reshape(2, -1), torch.from_numpy(x)
    peers = {"OpenCV": lambda: (cv2.meanStdDev(image), cv2.minMaxLoc(image))}
    slower = {
        "NumPy": lambda: (x.min(), x.max(), x.mean(), x.std()),
        "torch": lambda: (torch.aminmax(tensor), torch.std_mean(tensor)),
    }
    return peers | slower if len(x) < _SLOW_FROM else peers


def cases() -> Iterator[Case]:
    values = normal(max(SIZES))
    for size in SIZES:
        x, repeat = values[:size], min(max(3_000_000 // size, 1), 300)
        call = partial(og.median, x, threads=THREADS)
        yield Case(f"median: {size}", call, _medians(x), quantile_check(x, 0.5), repeat=repeat)
        call = partial(og.summarize, x, threads=THREADS)
        work = f"min, max, mean, std: {size}"
        yield Case(work, call, _moments(x), moments_check(x), repeat=repeat)
