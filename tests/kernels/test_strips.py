"""Sorting networks over slices that are rows, against a sort and against the same as columns."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import METHODS, noise

import ogive as og


@pytest.mark.parametrize("length", [33, 40, 63, 64, 65, 100, 128])
def test_every_pair_of_ranks_from_two_sorted_runs(length):
    x = np.random.default_rng(length).permuted(np.tile(np.arange(length), (37, 1)), axis=1)
    x[0], x[1] = np.arange(length), np.arange(length)[::-1]  # One run lies wholly below the other.
    x = x.astype(np.float32)
    for rank in range(length - 1):
        found = og.quantile(x, (rank + 0.5) / (length - 1), 1, method="midpoint")
        assert_array_equal(found, np.full(37, rank + 0.5))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u4"])
def test_rows_with_gaps_between_them_are_like_columns(dtype):
    x = noise(dtype, (77, 50), kind="bits")
    for rows in x, x[:, 3:5], x[:, 1:10], x[::2, 9:], x[::-1, :16], x[:, ::2]:
        for options in {}, {"abs": True, "nan_policy": "omit"}:
            expected = og.quantile(rows.T.copy(), [0.2, 0.5], 0, **options)
            assert_array_equal(og.quantile(rows, [0.2, 0.5], 1, **options), expected, strict=True)


@pytest.mark.parametrize("method", METHODS)
def test_lanes_with_different_counts_share_one_sort(method):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((40, 70), np.float32)
    x[rng.random(x.shape) < np.linspace(0, 0.9, 40)[:, None] ** 3] = np.nan
    for q in 0.01, 0.5, 0.93:
        expected = [og.quantile(row[row == row], q, method=method) for row in x]
        assert_array_equal(og.quantile(x, q, 1, method=method, nan_policy="omit"), expected)


@pytest.mark.parametrize("length", [320, 321, 641, 1024, 1025])
def test_more_quantiles_send_longer_slices_to_the_networks(length):
    x = noise("f4", (33, length), kind="normal")
    for q in [0.5], [0.1, 0.7], [0, 0.3, 0.5, 0.8, 1]:
        expected = np.sort(x)[:, np.multiply(q, length - 1).astype(int)].T
        assert_array_equal(og.quantile(x, q, 1, method="lower"), expected)
        assert_array_equal(og.quantile(x.T.copy(), q, 0, method="lower"), expected)


@pytest.mark.parametrize(
    ("dtype", "axis", "longest"), [("f4", 1, 256), ("f4", 0, 512), ("f8", 0, 128)]
)
def test_a_trimmed_mean_keeps_its_order_of_summing_past_the_networks(dtype, axis, longest):
    x = noise(dtype, (40, longest + 1), kind="normal") ** 9
    x = x if axis else x.T.copy()
    few = x.take(range(8), 1 - axis)  # Networks need more slices.
    assert_array_equal(og.trim_mean(x, 0.1, axis)[:8], og.trim_mean(few, 0.1, axis))


def test_very_many_quantiles_need_no_table_for_each_length_of_a_long_slice():
    x, q = noise("f4", (32, 1000), kind="normal"), np.linspace(0, 1, 4001)
    og.quantile(x[:1], q, 1)
    tracemalloc.start()
    found = og.quantile(x, q, 1, method="lower")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, np.quantile(x, q, 1, method="lower"))
    assert peak < 16 << 20
