"""Covariances with weights and by group, against NumPy and against repeated observations."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import forced, noise

import ogive as og
from ogive.core.errors import ArgumentError, DataError
from ogive.kernels import covariance


@pytest.fixture(params=["kernel", "BLAS"])
def either(request, monkeypatch):
    if request.param == "BLAS":
        monkeypatch.setattr(covariance, "FEW_CHANNELS", 0)
        monkeypatch.setattr(covariance, "observations_at_once", lambda _: 50)


def correlated(shape, dtype="f8"):
    shared = noise("f8", (*shape[:-1], 1), 1, "normal")
    return (noise("f8", shape, kind="normal") + shared).astype(dtype)


def assert_numpys(stats, x, ddof=0, **weights):
    expected = np.cov(x, rowvar=False, ddof=ddof, **weights)
    deviations = np.sqrt(np.diag(expected))
    products = np.outer(deviations, deviations)
    assert_allclose(stats.cov / products, expected / products, 0, 1e-12)
    assert_allclose(stats.corr, expected / products, 0, 1e-12)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("ddof", [0, 1])
def test_weights_are_frequencies(either, dtype, ddof):
    x, weights = correlated((2001, 5), dtype), noise("u1", 2001) % 4
    options = {"cov": True, "ddof": ddof}
    with forced("chosen"):
        for stats in (
            og.summarize(x, 0, weights=weights, **options),
            og.summarize(x.T.copy(), 1, weights=weights.astype("f4"), **options),
            og.summarize(x, 0, weights=np.repeat(weights[:, None], 5, 1), **options),
        ):
            assert_numpys(stats, x, ddof, fweights=weights)


@pytest.mark.parametrize("width", [4, 150])
def test_weights_along_a_latitude(either, width):
    x, weights = correlated((3, 7, width, 4)), np.cos(np.linspace(-1.5, 1.5, 7))[:, None]
    weights[2] = 0
    stats = og.summarize(np.moveaxis(x, -1, 1).copy(), per=1, cov=True, weights=weights)
    assert_numpys(stats, x.reshape(-1, 4), aweights=np.broadcast_to(weights, x.shape[:-1]).ravel())


@pytest.mark.parametrize("scale", [2.0**-1070, 1, 1e300])
def test_any_offset_and_any_size_of_weights(either, scale):
    x, weights = correlated((900, 3)).round(), noise("u1", 900) % 5
    stats = og.summarize((x + 1e15) * 2.0**100, 0, cov=True, weights=weights * scale)
    assert_numpys(stats, x * 2.0**100, fweights=weights)


def test_an_outlier_of_tiny_weight_does_not_become_the_centre(either):
    x, weights = correlated((900, 3)), np.ones(900)
    x[0], weights[0] = 1e30, 1e-90
    assert_numpys(og.summarize(x, 0, cov=True, weights=weights), x[1:])


def test_what_weighs_nothing_is_neither_nan_nor_counted(either):
    x, weights = correlated((300, 3)), noise("u1", 300) % 3
    x[weights == 0, 1] = np.nan
    where = np.arange(900).reshape(300, 3) % 7 > 0
    stats = og.summarize(x, 0, cov=True, weights=weights, where=where, nan_policy="raise")
    counted = where.all(1) & (weights > 0)
    assert_numpys(stats, x[counted], fweights=weights[counted])
    assert np.isnan(og.summarize(x, 0, cov=True, weights=weights * 0).cov).all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", ["random", "sorted"])
def test_each_group_has_its_own_matrices(either, weighted, order):
    x, labels = correlated((9000, 4), "f4"), noise("u1", (9000, 1)) % 3 * 5
    labels = np.sort(labels, 0) if order == "sorted" else labels
    x[::50, 2], weights = np.nan, noise("u1", 9000, 3) % 4 if weighted else None
    with forced("chosen"):
        stats = og.summarize(x, 0, cov=True, by=labels, weights=weights, nan_policy="omit")
    assert stats.cov.shape == stats.corr.shape == (3, 4, 4)
    for label in stats.groups:
        own = (labels[:, 0] == label) & ~np.isnan(x[:, 2])
        assert_numpys(stats[label], x[own], fweights=weights[own] if weighted else None)
    assert og.Stats.from_dict(stats.to_dict()) == pickle.loads(pickle.dumps(stats)) == stats


def test_a_nan_spoils_only_its_own_group_and_channel():
    x, labels = correlated((40, 3)), np.arange(40)[:, None] % 2
    x[1, 2] = np.nan
    stats = og.summarize(x, 0, cov=True, by=labels, nan_policy="propagate")
    assert_array_equal(np.isnan(stats.cov), [np.zeros((3, 3)), [[0, 0, 1], [0, 0, 1], [1, 1, 1]]])


def test_thousands_of_groups_in_little_memory_with_any_threads():
    x, labels = correlated((300_000, 2, 3), "f4"), noise("u2", (300_000, 1, 1)) % 5000
    x = x.swapaxes(1, 2)
    options = {"cov": True, "by": labels, "memory": "16MiB"}
    stats = og.summarize(x, 0, threads=1, **options)
    assert stats == og.summarize(x, 0, threads=3, **options)
    for label in 0, 2500, 4999:
        assert_numpys(stats[label], x[labels.ravel() == label].reshape(-1, 6))


def test_a_meter_meets_new_groups():
    x, weights = correlated((600, 3), "f4"), noise("u1", (600, 1)) % 4
    labels = np.append(noise("u1", 300, 1) % 2 * 2 + 1, noise("u1", 300, 2) % 5)[:, None]
    options = {"per": 1, "cov": True, "moments": 4, "histogram": [-9, 0, 9, 50]}
    meter = og.Meter(**options)
    for part in np.s_[:300], np.s_[300:]:
        meter.update(x[part], weights=weights[part], by=labels[part])
        meter = pickle.loads(pickle.dumps(meter))
    found, expected = meter.compute(), og.summarize(x, weights=weights, by=labels, **options)
    for name in "weight", "mean", "kurtosis", "cov":
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-11, 1e-11)
    assert_array_equal(found.histogram.counts, expected.histogram.counts)


def test_no_groups():
    labels = np.ma.masked_all((5, 1), int)
    stats = og.summarize(np.ones((5, 2)), 0, cov=True, by=labels)
    assert stats.cov.shape == og.Stats.from_dict(stats.to_dict()).cov.shape == (0, 2, 2)


def test_bad_calls():
    x = np.ones((4, 2))
    with pytest.raises(DataError, match="channels have different weights"):
        og.summarize(x, per=1, cov=True, weights=[[1, 2]])
    with pytest.raises(DataError, match="channels have different labels"):
        og.summarize(x, per=1, cov=True, by=[[1, 2]])
    with pytest.raises(DataError, match="too large for float64"):
        og.summarize(x, per=1, cov=True, weights=np.full((4, 1), 1e308))
    with pytest.raises(ArgumentError, match="1,000 channels in each of 300 groups"):
        og.summarize(np.ones((300, 1000)), 0, cov=True, by=np.arange(300)[:, None])
