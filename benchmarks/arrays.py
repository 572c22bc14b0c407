"""Whole arrays and channels in memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import polars as pl
import torch
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from benchmarks.limit import read
from benchmarks.timing import THREADS, Case
from ogive.core.dtypes import Array

SIZE = 1 << 26
PERCENTILES = np.arange(1, 100) / 100


def normal(size: int = SIZE) -> Array:
    return np.random.default_rng(0).standard_normal(size, dtype=np.float32)


def _case(work: str, x: Array, call: Any, check: Any, peers: Any = None) -> Case:
    call = partial(call, x, threads=THREADS)
    return Case(work, call, peers or {}, check, partial(read, [x], THREADS), x.nbytes)


def quantile_check(x: Array, q: Any) -> Callable[[Any], None]:
    def check(found: Any) -> None:
        ordered = np.sort(x, axis=None)
        index = (x.size - np.isnan(ordered).sum() - 1) * np.asarray(q)
        low, high = ordered[np.floor(index).astype(int)], ordered[np.ceil(index).astype(int)]
        assert_allclose(found, low + (high.astype(float) - low) * (index % 1), rtol=1e-7)

    return check


def moments_check(x: Array, axis: Any = None) -> Callable[[Any], None]:
    def check(stats: og.Stats) -> None:
        assert_array_equal([stats.min, stats.max], [x.min(axis), x.max(axis)])
        assert_allclose(stats.mean, x.mean(axis, np.float64), rtol=1e-9)
        assert_allclose(stats.std, x.std(axis, np.float64), rtol=1e-9)

    return check


def headline() -> Iterator[Case]:
    x = normal()
    tensor, series, image = torch.from_numpy(x), pl.Series(x), x.reshape(8192, -1)
    peers: dict[str, Any] = {
        "Polars": series.median,
        "np.partition": lambda: np.partition(x, SIZE // 2),
        "torch.median": tensor.median,
        "np.median": lambda: np.median(x),
    }
    yield _case("median of 2^26 float32", x, og.median, quantile_check(x, 0.5), peers)

    peers = {"np.sort": lambda: np.sort(x), "np.quantile": lambda: np.quantile(x, PERCENTILES)}
    call = partial(og.quantile, q=PERCENTILES)
    yield _case("99 percentiles of the same", x, call, quantile_check(x, PERCENTILES), peers)

    peers = {
        "OpenCV": lambda: (cv2.meanStdDev(image), cv2.minMaxLoc(image)),
        "torch": lambda: (torch.aminmax(tensor), torch.std_mean(tensor)),
        "NumPy": lambda: (x.min(), x.max(), x.mean(), x.std()),
    }
    yield _case("min, max, mean, std of the same", x, og.summarize, moments_check(x), peers)

    weights = [part.bfloat16() for part in tensor.tensor_split(100)]

    def threshold() -> Any:
        return torch.cat(weights).abs().kthvalue(int(np.ceil(0.9 * SIZE))).values

    yield Case(
        "magnitude quantile of 2^26 bfloat16 in 100 tensors",
        partial(og.quantile, weights, 0.9, abs=True, method="inverted_cdf", threads=THREADS),
        {"torch": threshold},
        lambda found: assert_array_equal(found.item(), threshold().item()),
        partial(read, [part.view(torch.int16).numpy() for part in weights], THREADS),
        2 * SIZE,
    )

    halves = tensor.bfloat16()
    yield Case(
        "median magnitude of one tensor of 2^26 bfloat16",
        partial(og.median, halves, abs=True, method="lower", threads=THREADS),
        {"torch": lambda: halves.abs().median()},
        lambda found: assert_array_equal(found.item(), halves.abs().median().item()),
        partial(read, [halves.view(torch.int16).numpy()], THREADS),
        2 * SIZE,
    )

    pixels = np.random.default_rng(0).integers(0, 256, (664, 224, 224, 3), np.uint8)
    peers = {"OpenCV": lambda: cv2.meanStdDev(pixels.reshape(-1, 224, 3))}
    check = moments_check(pixels, (0, 1, 2))
    work = "per-channel mean and std, 100 MB of uint8 NHWC"
    yield _case(work, pixels, partial(og.summarize, per=-1), check, peers)


def small() -> Iterator[Case]:
    x = normal(1000)
    peers = {"np.median": lambda: np.median(x)}
    check = quantile_check(x, 0.5)
    yield Case("median of 1,000 values", lambda: og.median(x), peers, check, repeat=500)
    check = moments_check(x)
    yield Case("summarize of 1,000 values", lambda: og.summarize(x), peers, check, repeat=500)
    rows = x.reshape(100, 10)
    peers = {"np.median": lambda: np.median(rows, 1)}
    check = partial(assert_allclose, desired=np.median(rows, 1), rtol=1e-6)
    yield Case("median of (100, 10) along 1", lambda: og.median(rows, 1), peers, check, repeat=500)
    check = moments_check(rows, 1)
    yield Case("summarize of the same", lambda: og.summarize(rows, 1), peers, check, repeat=500)
    batch = normal(32 * 768).reshape(32, 768)
    peers = {"NumPy": lambda: (batch.min(0), batch.max(0), batch.mean(0), batch.std(0))}
    work, check = "summarize of (32, 768) along 0", moments_check(batch, 0)
    yield Case(work, lambda: og.summarize(batch, 0), peers, check, repeat=500)


def distributions() -> Iterator[Case]:
    """Each is to be read against plain noise."""
    x = normal()
    makers: dict[str, Callable[[], Array]] = {
        "noise": lambda: x,
        "half zeros": lambda: np.maximum(x, 0),
        "256 levels": lambda: np.clip(np.round(x * 40), -128, 127) / np.float32(255),
        "sorted": lambda: np.sort(x),
        "30% NaN": lambda: np.where(np.roll(x, 12345) > 0.5244, np.nan, x),
        "float64": lambda: np.random.default_rng(0).standard_normal(SIZE),
        "int64": lambda: np.random.default_rng(0).integers(-(1 << 50), 1 << 50, SIZE),
        "noise, ten times the size": lambda: normal(10 * SIZE),
    }
    for name, make in makers.items():
        data = make()
        for label, q in ("median", 0.5), ("99 percentiles", PERCENTILES):
            call = partial(og.quantile, q=q, nan_policy="omit")
            yield _case(f"{name}: {label}", data, call, quantile_check(data, q))
        check = moments_check(data[~np.isnan(data)] if "NaN" in name else data)
        yield _case(f"{name}: moments", data, og.summarize, check)

    for name, offsets in ("alike", [0] * 4), ("with different offsets", [0, 10, -300, 5000]):
        image = x.reshape(4096, 4096, 4) + np.float32(offsets)
        check = partial(assert_allclose, desired=np.median(image, (0, 1)), rtol=1e-6)
        yield _case(
            f"4 interleaved channels {name}: median", image, partial(og.median, per=2), check
        )
