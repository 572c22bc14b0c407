"""Along one axis of a float32 array."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import bottleneck
import numbagg
import numpy as np
import polars as pl
import scipy.stats
import torch
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from benchmarks.arrays import normal
from benchmarks.limit import read
from benchmarks.timing import THREADS, Call, Case
from ogive.core.dtypes import Array

SHAPES = ((9, 1 << 22), 0), ((64, 1 << 20), 0), ((1 << 20, 64), 1), ((16384, 4096), 1)
SWEEP_SIZE = 1 << 24

warnings.filterwarnings("ignore", "All-NaN slice")


def _array(shape: tuple[int, ...]) -> Array:
    return normal(int(np.prod(shape))).reshape(shape)


def _case(work: str, x: Array, call: Call, peers: dict[str, Call], check: Any) -> Case:
    return Case(work, call, peers, check, partial(read, [x], THREADS), x.nbytes)


def _median(work: str, x: Array, axis: int) -> Case:
    peers = {
        "NumPy": partial(np.median, x, axis),
        "torch": partial(torch.median, torch.from_numpy(x), axis),
        "Bottleneck": partial(bottleneck.median, x, axis),
        "numbagg": partial(numbagg.nanmedian, x, axis=axis),
        "np.sort": partial(np.sort, x, axis),
    }

    def check(found: Array) -> None:
        assert_allclose(found, bottleneck.median(x, axis), rtol=1e-6)

    return _case(work, x, partial(og.median, x, axis, threads=THREADS), peers, check)


def _omitting(work: str, x: Array, axis: int) -> Case:
    x = np.where(np.roll(x, 12345) > 1.2816, np.nan, x)
    peers = {
        "NumPy": partial(np.nanmedian, x, axis),
        "torch": partial(torch.nanmedian, torch.from_numpy(x), axis),
        "Bottleneck": partial(bottleneck.nanmedian, x, axis),
        "numbagg": partial(numbagg.nanmedian, x, axis=axis),
    }

    def check(found: Array) -> None:
        assert_allclose(found, bottleneck.nanmedian(x, axis), rtol=1e-6)

    call = partial(og.median, x, axis, nan_policy="omit", threads=THREADS)
    return _case(work, x, call, peers, check)


def _indexed(work: str, x: Array, axis: int) -> Case:
    peers = {
        "torch": partial(torch.median, torch.from_numpy(x), axis),
        "np.argpartition": partial(np.argpartition, x, (x.shape[axis] - 1) // 2, axis),
    }

    def check(found: tuple[Array, Array]) -> None:
        assert_array_equal(found[0], peers["torch"]().values)
        assert_array_equal(found[1], (x == np.expand_dims(found[0], axis)).argmax(axis))

    call = partial(og.median, x, axis, method="lower", return_index=True, threads=THREADS)
    return _case(work, x, call, peers, check)


def _differentiated(work: str, x: Array, axis: int) -> Case:
    tensor = torch.from_numpy(x).requires_grad_()

    def both_ways(function: Any) -> Any:
        return torch.autograd.grad(function(tensor, axis).sum(), tensor)[0]

    def check(grad: Any) -> None:
        middle = og.median(x, axis)
        assert_allclose((grad.numpy() * x).sum(axis), middle, atol=1e-6)

    peers: dict[str, Call] = {"torch": partial(both_ways, lambda *a: torch.median(*a).values)}
    call = partial(both_ways, partial(og.median, threads=THREADS))
    return Case(work, call, peers, check, partial(read, [x], THREADS))


def medians() -> Iterator[Case]:
    kinds = {
        "median": _median,
        "10% NaN omitted": _omitting,
        "with indices": _indexed,
        "forward and backward": _differentiated,
    }
    for name, make in kinds.items():
        for shape, axis in SHAPES:
            yield make(f"{name}: {shape} along {axis}", _array(shape), axis)


def _moments(x: Array, axis: int) -> Case:
    peers: dict[str, Call] = {
        "NumPy": lambda: (x.mean(axis), x.std(axis)),
        "torch": partial(torch.std_mean, torch.from_numpy(x), axis),
        "Bottleneck": lambda: (bottleneck.nanmean(x, axis), bottleneck.nanstd(x, axis)),
        "numbagg": lambda: (numbagg.nanmean(x, axis=axis), numbagg.nanstd(x, axis=axis)),
    }

    def check(stats: og.Stats) -> None:
        assert_allclose(stats.mean, x.mean(axis, np.float64), atol=1e-12)
        assert_allclose(stats.std, x.std(axis, np.float64), rtol=1e-11)

    call = partial(og.summarize, x, axis, threads=THREADS)
    return _case(f"mean and std: {x.shape} along {axis}", x, call, peers, check)


def moments() -> Iterator[Case]:
    x = _array((256, 512, 512))
    return (_moments(x, axis) for axis in range(3))


def higher_moments() -> Iterator[Case]:
    x = np.abs(_array((1 << 26,)))
    series = pl.Series(x)
    peers: dict[str, Call] = {
        "Polars": lambda: (series.skew(), series.kurtosis()),
        "SciPy": lambda: (scipy.stats.skew(x), scipy.stats.kurtosis(x)),
    }

    def check(stats: og.Stats) -> None:
        doubles = x.astype(np.float64)
        assert_allclose(stats.skew, scipy.stats.skew(doubles), rtol=1e-9)
        assert_allclose(stats.kurtosis, scipy.stats.kurtosis(doubles), rtol=1e-9)

    call = partial(og.summarize, x, 0, moments=4, threads=THREADS)
    yield _case(f"skew and kurtosis: {x.shape} along 0", x, call, peers, check)


def sweep() -> Iterator[Case]:
    """Yield the median for slices of every length, named "axis length"."""
    x = normal(SWEEP_SIZE)
    lengths = sorted({1 << bits for bits in range(1, 23)} | {3, 5, 9, 17, 33, 65, 129, 257, 513})
    for axis in 0, 1:
        for length in lengths:
            shape = (length, -1) if axis == 0 else (-1, length)
            yield _median(f"{axis} {length}", x[: len(x) - len(x) % length].reshape(shape), axis)
