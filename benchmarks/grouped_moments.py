"""The moments of float32 with weights, and in groups whose labels are in random order."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from benchmarks.arrays import normal
from benchmarks.limit import read
from benchmarks.timing import THREADS, Call, Case
from ogive.core.dtypes import Array

SIZE = 1 << 24
GROUPS = 100, 100_000


def _engines(query: pl.LazyFrame) -> dict[str, Call]:
    return {
        "Polars, streaming": partial(query.collect, engine="streaming"),
        "Polars, in memory": partial(query.collect, engine="in-memory"),
    }


def _grouped(x: Array, groups: int, dtype: str) -> Case:
    labels = np.random.default_rng(1).integers(groups, size=SIZE, dtype=dtype)
    column = pl.col("x")
    query = (
        pl.LazyFrame({"x": x, "label": labels})
        .group_by("label")
        .agg(min=column.min(), max=column.max(), mean=column.mean(), std=column.std())
    )

    def check(stats: og.Stats) -> None:
        expected = query.sort("label").collect()
        assert_array_equal([stats.min, stats.max], [expected["min"], expected["max"]])
        assert_allclose([stats.mean, stats.std], [expected["mean"], expected["std"]], 0, 1e-5)

    call = partial(og.summarize, x, by=labels, ddof=1, threads=THREADS)
    work = f"min, max, mean, std of {groups:,} groups, by {dtype}: {x.shape}"
    limit = partial(read, [x, labels], THREADS)
    return Case(work, call, _engines(query), check, limit, x.nbytes + labels.nbytes)


def _weighted(x: Array) -> Case:
    weights = np.random.default_rng(1).random(SIZE, np.float32)
    column, w = pl.col("x"), pl.col("w")
    mean = column.dot(w) / w.sum()
    std = (((column - mean) ** 2).dot(w) / w.sum()).sqrt()
    query = pl.LazyFrame({"x": x, "w": weights}).select(
        min=column.min(), max=column.max(), mean=mean, std=std
    )

    def by_numpy(x: Array = x, weights: Array = weights) -> list[float]:
        mean = np.average(x, weights=weights)
        return [x.min(), x.max(), mean, np.average((x - mean) ** 2, weights=weights) ** 0.5]

    def check(stats: og.Stats) -> None:
        expected = by_numpy(x.astype(np.float64), weights.astype(np.float64))
        assert_allclose([stats.min, stats.max, stats.mean, stats.std], expected, 0, 1e-12)

    call = partial(og.summarize, x, weights=weights, threads=THREADS)
    peers = _engines(query) | {"NumPy, in float32": by_numpy}
    limit = partial(read, [x, weights], THREADS)
    return Case(f"weighted min, max, mean, std: {x.shape}", call, peers, check, limit, 2 * x.nbytes)


def cases() -> Iterator[Case]:
    x = normal(SIZE)
    yield _weighted(x)
    for groups in GROUPS:
        for dtype in "int32", "int64":
            yield _grouped(x, groups, dtype)
