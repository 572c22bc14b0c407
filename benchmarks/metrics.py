"""`ogive.ignite.Average` beside Ignite's."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import ignite.metrics
import numpy as np
import torch
from numpy.testing import assert_allclose

import ogive.ignite
from benchmarks.arrays import normal
from benchmarks.timing import Case


def _averaged(kind: type, outputs: Sequence[Any]) -> torch.Tensor:
    average = kind()
    for output in outputs:
        average.update(output)
    return average.compute()


def _case(work: str, outputs: Sequence[Any], examples: np.ndarray) -> Case:
    return Case(
        f"`ignite.Average` of {work}",
        partial(_averaged, ogive.ignite.Average, outputs),
        {"Ignite": partial(_averaged, ignite.metrics.Average, outputs)},
        partial(assert_allclose, desired=examples.mean(0, np.float64), rtol=0, atol=1e-13),
    )


def averages() -> Iterator[Case]:
    x = normal(10_000)
    yield _case("10,000 Python floats", x.tolist(), x)
    yield _case("10,000 0-d tensors", torch.from_numpy(x).unbind(), x)
    x = normal(100_000).reshape(-1, 10)
    yield _case("10,000 vectors of 10", torch.from_numpy(x).unbind(), x)
    x = normal(16 << 20).reshape(-1, 4096)
    yield _case("16 batches of (256, 4096)", torch.from_numpy(x).split(256), x)
