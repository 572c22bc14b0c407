"""Inputs on which widely used tools have given wrong answers."""

import ml_dtypes
import numpy as np
import pytest
import torch

import ogive as og

inf, nan, array = np.inf, np.nan, np.array


@pytest.mark.parametrize(
    ("data", "q", "expected"),
    [
        (array([1, 3, 5], "f2"), 0.25, 2),
        (array([1, 3, 5], ml_dtypes.bfloat16), 0.25, 2),
        ((np.arange(65_521) < 10).astype("f2"), array([0.5], "f2"), [0]),
        ([0, inf], [0.4, 0.6], [inf, inf]),
        ([inf, inf], 0.5, inf),
        ([1, 2, inf], 1, inf),
        ([inf, 5, 4], 0.5, 5),
        ([-inf, 1], 0.5, -inf),
        ([-inf, inf], [0, 0.5, 1], [-inf, nan, inf]),
        (array([32767, -1], "i2"), 0.5, 16383),
        (array([-128, 127], "i1"), 0.5, -0.5),
        (array([-(2**62), 2**62 + 2]), 0.5, 1),
        (array([3e38, 3e38], "f4"), 0.5, np.float32(3e38)),
        ([-1e308, 1e308], 0.5, 0),
        ([False, False, True], 0.5, 0),
        ([0.1 + 0.2] * 279, [0.01, 0.37, 0.9], [0.1 + 0.2] * 3),
        ([1, -nan, 2], 0.5, nan),
        (np.arange(9.0).reshape(3, 3).diagonal(), 0.5, 4),
        (np.split(np.arange(12), 6), 0.5, 5.5),
        (np.split(np.arange(1, 101), 10), [0.25, 0.5, 0.75], [25.75, 50.5, 75.25]),
        ([np.full(900, 10), np.full(100, 50)], 0.99, 50),
        ([array([0] * 99 + [1]), array([2])], [0.01, 0.99], [0, 1]),
    ],
)
def test_quantiles(data, q, expected, plan):
    np.testing.assert_array_equal(og.quantile(data, q), expected)


def test_a_nan_whose_sign_is_set_is_omitted_like_any(plan):
    assert og.median([1, -nan, 2, nan, 6], nan_policy="omit") == 2


def test_negative_zero_comes_back_bit_for_bit(plan):
    assert np.signbit(og.median(np.full(279, -0.0)))


def test_magnitude_of_the_least_integer(plan):
    x = array([-128, 1, 2], "i1")
    assert (og.median(x, abs=True), og.summarize(x, abs=True).max) == (2, 128)


def test_pruning_threshold(plan):
    tensors = [array([-4, 1]), array([3, -2, 5])]
    assert og.quantile(tensors, 0.4, abs=True, method="inverted_cdf") == 2


def test_rows_that_are_mostly_nan():
    x = np.full((20, 3000), nan)
    x[:, 100:380] = 1.1
    assert np.isnan(og.median(x, axis=1)).all()
    assert og.median(x, axis=1, nan_policy="omit").tolist() == [1.1] * 20


def test_past_float32s_whole_numbers():
    assert og.median(torch.arange(2**24 + 1, dtype=torch.float32)) == 2**23
    assert og.quantile(np.repeat(array([0, 1], "f4"), [16_000_000, 4_000_000]), 0.9) == 1
    assert og.quantile([np.arange(2048, dtype="f4"), np.full(2**25, 0.5, "f4")], 0.9999) == 0.5


def test_long_float32_columns():
    assert og.summarize(np.ones((20_000_000, 2), "f4"), axis=0).mean.tolist() == [1, 1]
    assert og.summarize(np.tile(array([100, -100], "f4"), (10**6, 1)), 0).std.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("data", "mean", "std"),
    [
        (array([10000, 10001, 10002], "f4"), 10001, 0.816496580927726),
        (2**62 + np.arange(3), 2.0**62, 0.816496580927726),
        (np.split(1e9 + array([0, 0, 1, 1, 1, 0]), 2), 1e9 + 0.5, 0.5),
        (array([0] + [0.7] * 4095, "f4"), 0.6998290896445099, 0.010936164588214581),
        (np.full(3, 3e38, "f4"), float(np.float32(3e38)), 0),
        ([1e308, -1e308], 0, 1e308),
        ([inf] + [1] * 5000, inf, nan),
        ([1] * 5000 + [inf], inf, nan),
        ([-inf, 1, inf], nan, nan),
    ],
)
def test_moments(data, mean, std):
    stats = og.summarize(data)
    np.testing.assert_allclose([stats.mean, stats.std], [mean, std], rtol=1e-13)
