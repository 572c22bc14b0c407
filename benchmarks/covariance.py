"""The covariance matrix of float32 observations, with a row for each."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from numpy.testing import assert_allclose

import ogive as og
from benchmarks.arrays import normal
from benchmarks.limit import read
from benchmarks.timing import THREADS, Call, Case

SIZE = 1 << 24
CHANNELS = 16, 1024


def _covariance(channels: int) -> Case:
    x = normal(SIZE).reshape(-1, channels)
    peers: dict[str, Call] = {
        "np.cov": partial(np.cov, x, rowvar=False),
        "torch, in float32": partial(torch.cov, torch.from_numpy(x).T),
    }

    def check(stats: og.Stats) -> None:
        assert_allclose(stats.cov, np.cov(x, rowvar=False), rtol=0, atol=1e-12)

    call = partial(og.summarize, x, per=1, cov=True, ddof=1, threads=THREADS)
    work = f"covariance of {channels:,} channels: {x.shape}"
    return Case(work, call, peers, check, partial(read, [x], THREADS), x.nbytes)


def cases() -> Iterator[Case]:
    return map(_covariance, CHANNELS)
