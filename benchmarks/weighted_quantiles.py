"""Quantiles of float32 with weights, against NumPy, and by group, against Polars."""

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

_SIZE = 1 << 24


def _window_mean(x: Array, weights: Array, q: float) -> float:
    """Return the weighted `linear` quantile, by sorting."""
    order = np.argsort(x)
    x, weights = x[order], weights[order].astype(np.float64)
    ends = np.concatenate([[0], np.cumsum(weights)])
    width = weights @ weights / ends[-1]
    start = (ends[-1] - width) * q
    return float(np.average(x, weights=np.diff(ends.clip(start, start + width))))


def _weighted(x: Array, weights: Array, q: float | Array, method: str) -> Case:
    """NumPy has only `inverted_cdf` with weights, so that is the peer of either method."""
    peer = partial(np.quantile, x, q, weights=weights, method="inverted_cdf")

    def check(found: Array) -> None:
        if method == "linear":
            assert_allclose(found, _window_mean(x, weights, float(q)), rtol=1e-6)
        else:
            assert_array_equal(found, peer())

    levels = f"{np.size(q)} quantiles" if np.ndim(q) else "quantile"
    return Case(
        f"{levels}, {method}, {weights.dtype} weights: {x.shape}",
        partial(og.quantile, x, q, weights=weights, method=method, threads=THREADS),
        {"np.quantile": peer},
        check,
        partial(read, [x, weights], THREADS),
        x.nbytes + weights.nbytes,
    )


def _grouped(x: Array, groups: int) -> Case:
    labels = np.random.default_rng(groups).integers(0, groups, len(x), np.int32)
    query = pl.LazyFrame({"x": x, "label": labels}).group_by("label").agg(pl.col("x").median())
    peers: dict[str, Call] = {
        "Polars in memory": partial(query.collect, engine="in-memory"),
        "Polars streaming": partial(query.collect, engine="streaming"),
    }

    def check(stats: og.Stats) -> None:
        assert_allclose(stats.quantiles[0], query.collect().sort("label")["x"], 1e-6, 1e-8)

    return Case(
        f"medians of {groups:,} groups in random order: {x.shape}",
        partial(og.summarize, x, by=labels, quantiles=[0.5], threads=THREADS),
        peers,
        check,
        partial(read, [x, labels], THREADS),
        x.nbytes + labels.nbytes,
    )


def cases() -> Iterator[Case]:
    x, rng = normal(_SIZE), np.random.default_rng(1)
    weights = rng.random(_SIZE, np.float32)
    yield _weighted(x, weights, 0.9, "inverted_cdf")
    yield _weighted(x, weights, 0.9, "linear")
    yield _weighted(x, rng.random(_SIZE), 0.9, "inverted_cdf")
    yield _weighted(x, rng.integers(1, 10, _SIZE), 0.9, "inverted_cdf")
    yield _weighted(x, weights, np.arange(1, 100) / 100, "inverted_cdf")
    yield _grouped(x, 100)
    yield _grouped(x, 100_000)
