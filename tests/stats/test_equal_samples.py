"""`equal_samples`, against weights that are scaled with fractions."""

import tracemalloc
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError


def pooled(arrays, weights, keep):
    """Return the values that `keep` picks from each array, and their scaled weights."""
    values, scaled = [], []
    for x, w, chosen in zip(arrays, weights, keep, strict=True):
        chosen = chosen & ~np.isnan(x) & (w > 0)
        own = list(map(Fraction, w[chosen].tolist()))
        total = sum(own)
        values += x[chosen].tolist()
        scaled += [float(each / total) for each in own]
    return np.array(values), np.array(scaled)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("labels", [None, "each value", "each row"])
def test_each_array_weighs_one_in_each_channel_and_group(dtype, weighted, labels):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(20 * i + 50, 9, (n, 2)).astype(dtype) for i, n in enumerate((3, 900, 41))]
    if dtype == "f4":
        arrays[0][:, 1] = arrays[1][::3, 0] = np.nan
    weights = [rng.integers(0, 4, x.shape) / 3 if weighted else np.ones(x.shape) for x in arrays]
    by = [rng.integers(0, 3, (len(x), 2 if labels == "each value" else 1)) for x in arrays]
    options = {"weights": weights if weighted else None, "by": by if labels else None, "per": 1}
    options |= {"equal_samples": True, "quantiles": [0.3713], "method": "inverted_cdf"}
    stats = og.summarize(arrays, **options)
    for index in np.ndindex(stats.mean.shape):
        keep = [(np.arange(2) == index[-1]) & ((x == index[0]) | (not labels)) for x in by]
        values, scaled = pooled(arrays, weights, keep)
        mean = np.average(values, weights=scaled)
        assert stats.count[index] == len(values)
        assert_allclose(stats.weight[index], scaled.sum(), rtol=1e-13)
        assert_allclose(stats.mean[index], mean, rtol=1e-13)
        assert_allclose(stats.var[index], np.average((values - mean) ** 2, weights=scaled), 1e-12)
        quantile = np.quantile(values, 0.3713, weights=scaled, method="inverted_cdf")
        assert stats.quantiles[0][index] == quantile
    assert stats.nans.sum() == sum(
        (np.isnan(x) & (w > 0)).sum() for x, w in zip(arrays, weights, strict=True)
    )


def test_samples_of_many_blocks_with_any_threads():
    rng = np.random.default_rng(1)
    arrays = [rng.normal(0, 1, 300_000).astype("f4"), rng.normal(10, 1, 50).astype("f4")]
    options = {"equal_samples": True, "weights": 0.1, "memory": "1MiB", "quantiles": [0.75]}
    stats = og.summarize(arrays, threads=1, **options)
    assert stats == og.summarize(arrays, threads=3, **options)
    assert_allclose(stats.weight, 2, rtol=1e-14)
    assert_allclose(stats.mean, np.mean([x.mean(dtype="f8") for x in arrays]), rtol=1e-13)
    assert 9 < stats.quantile(0.75) < 11


def test_quantile_and_median():
    arrays = [np.array([1, 2, 3, 4]), np.array([10]), np.array([], int)]
    assert og.median(arrays, equal_samples=True, method="averaged_inverted_cdf") == 7
    found = og.quantile(arrays, [0.2, 0.51], equal_samples=True, method="inverted_cdf")
    assert_array_equal(found, [2, 10])


def test_bad_calls():
    with pytest.raises(ArgumentError, match=r"equal_samples scales the weights.*ddof=1"):
        og.summarize([1, 2], equal_samples=True, ddof=1)
    with pytest.raises(ArgumentTypeError, match="equal_samples"):
        og.summarize([1, 2], equal_samples="yes")
    with pytest.raises(DataError, match="weights holds -1"):
        og.summarize([1, 2], equal_samples=True, weights=[-1, -1])
    with pytest.raises(DataError, match="add up to more than float64 holds"):
        og.summarize([1, 2], equal_samples=True, weights=1e308)


def metered(arrays, weights, **options):
    meter = og.Meter(equal_samples=True)
    meter.update(arrays, weights=weights, **options)
    return meter.compute()


@pytest.mark.parametrize("by", [None, 7])
@pytest.mark.parametrize("measure", [partial(og.summarize, equal_samples=True), metered])
def test_scaling_neither_drops_a_light_value_nor_refuses_a_heavy_masked_one(measure, by):
    arrays = [np.array([1.0, 2.0, 3.0])] * 2
    stats = measure(arrays, weights=np.array([1e300, 0, 1e-300]), by=by)
    assert (stats.count, stats.max, stats.mean) == (4, 3, 1)
    where = np.array([False, True, True])
    stats = measure(arrays, weights=np.array([1e300, 1e-300, 1e-300]), where=where, by=by)
    assert (stats.count, stats.weight, stats.mean) == (4, 2, 2.5)


def test_a_meter_scales_a_large_batch_in_the_memory_of_its_weights():
    rng = np.random.default_rng(2)
    x, by = rng.normal(size=(300_000, 2)), rng.integers(0, 5, (300_000, 2)) ** 2
    meter = og.Meter(per=1, equal_samples=True, memory="1MiB")
    meter.update(x[:20_000], by=by[:20_000])
    meter.reset()
    tracemalloc.start()
    meter.update(x, by=by)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * x.size + 2**21
    assert_allclose(meter.compute().weight, np.ones((5, 2)), rtol=1e-12)
    assert_allclose(meter.compute().mean, og.summarize(x, per=1, by=by).mean, rtol=1e-9)


def test_cov_takes_samples_whose_observations_are_whole():
    arrays = [np.array([[1, np.nan], [2, 3], [4, 7]]), np.array([[5.0, 1.0]])]
    options = {"per": 1, "cov": True, "equal_samples": True}
    with pytest.raises(DataError, match=r"equal_samples weighs each channel.*use where"):
        og.summarize(arrays, **options)
    whole = [~np.isnan(x).any(axis=1, keepdims=True) for x in arrays]
    wanted = np.cov([[2, 4, 5], [3, 7, 1]], fweights=[1, 1, 2], ddof=0)
    assert_allclose(og.summarize(arrays, where=whole, **options).cov, wanted, rtol=1e-13)
