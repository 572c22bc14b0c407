"""Meters and streams, beside one call on the whole."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from benchmarks.arrays import SIZE, normal
from benchmarks.limit import read
from benchmarks.timing import THREADS, Case

BATCH = 1 << 22


def _metered(batches: Sequence[Any], **options: Any) -> og.Stats:
    meter = og.Meter(threads=THREADS, **options)
    for batch in batches:
        meter.update(batch)
    return meter.compute()


def _check(x: Any, q: list[float], rtol: float = 0) -> Callable[[og.Stats], None]:
    def check(stats: og.Stats) -> None:
        assert_array_equal([stats.count, stats.min, stats.max], [x.size, x.min(), x.max()])
        assert_allclose(stats.std, x.std(dtype=np.float64), rtol=1e-9)
        assert_allclose(stats.quantiles, np.quantile(x, q, method="lower"), rtol=rtol)

    return check


def meters() -> Iterator[Case]:
    x = normal()
    batches, limit = np.split(x, SIZE // BATCH), partial(read, [x], THREADS)
    whole = partial(og.summarize, method="lower", threads=THREADS)
    metered = partial(_metered, method="lower")

    def case(work: str, call: Any, q: list[float], rtol: float = 0) -> Case:
        peers = {"one call": partial(whole, x, quantiles=q)}
        return Case(work, partial(call, quantiles=q), peers, _check(x, q, rtol), limit, x.nbytes)

    yield case("Meter: moments", partial(metered, batches), [])
    yield case(
        "Meter: p99.99 with `max_count`", partial(metered, batches, max_count=SIZE), [0.9999]
    )
    q = [0.01, 0.5, 0.99]
    yield case("Meter: 3 quantiles, `rtol=0.001`", partial(metered, batches, rtol=1e-3), q, 1e-3)
    yield case("Meter: 3 quantiles, values kept in memory", partial(metered, batches), q)
    yield case("the same, spilled past 16 MiB", partial(metered, batches, memory="16MiB"), q)
    yield case("replayable stream: 3 quantiles", partial(whole, lambda: iter(batches)), q)

    halves = torch.from_numpy(x).bfloat16()
    yield Case(
        "Meter: 3 quantiles of bfloat16",
        partial(metered, halves.split(BATCH), quantiles=q),
        {
            "one call": partial(whole, halves, quantiles=q),
            "`og.quantile`, without moments": partial(og.quantile, halves, q, threads=THREADS),
        },
        _check(halves.float().numpy(), q),
        partial(read, [halves.view(torch.uint16).numpy()], THREADS),
        halves.nbytes,
    )


def small() -> Iterator[Case]:
    x = normal(1_000_000)
    batches = np.split(x, 10_000)

    def sums() -> None:
        total = squares = 0.0
        for batch in batches:
            total, squares = total + batch.sum(), squares + batch @ batch

    yield Case(
        "Meter: moments of 10,000 batches of 100",
        partial(_metered, batches),
        {"running sums in NumPy": sums},
        _check(x, []),
    )
