"""The paths of histogram select that only many quantiles of long slices reach."""

import numpy as np
import pytest
from oracles import forced, noise

import ogive as og
from ogive.stats.plans import histogram_select, networks

PERCENTILES = np.arange(101) / 100


def assert_selected(x, q, **options):
    ordered = np.sort(x)
    found = og.quantile(x, q, method="lower", **options)
    np.testing.assert_array_equal(found, ordered[((len(x) - 1) * q).astype(int)])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
@pytest.mark.parametrize("kind", ["bits", "normal", "ties"])
def test_collected_keys_are_filtered_by_their_finer_bins(dtype, kind, monkeypatch):
    monkeypatch.setattr(histogram_select, "_WORTH_TIGHTENING", 0)
    x = noise(dtype, 60_011, kind=kind)
    for plan in "fitted", "count":
        with forced(plan):
            assert_selected(x[x == x], PERCENTILES, threads=3)


def test_thousands_of_intervals_fill_pages():
    # Each round of the values gives every interval as many keys, so their records fill together.
    x = np.tile(np.random.default_rng(0).permutation(1 << 14), 48).astype(np.int32) << 12
    x += np.random.default_rng(1).integers(0, 1 << 12, len(x), np.int32)
    with forced("count", 1 << 22):
        assert_selected(x, np.linspace(0, 1, 3001), threads=1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("order", [np.asarray, np.sort])
@pytest.mark.parametrize("centre", [0, 3])
def test_quantised_values_take_one_pass(dtype, order, centre, monkeypatch):
    monkeypatch.delattr(histogram_select, "RefinePass")
    levels = np.round(np.random.default_rng(0).normal(centre, 5, 300_007))
    assert_selected(order(levels.astype(dtype) / 255), PERCENTILES[1:-1])


def test_a_rare_value_beside_a_level_is_found():
    x = np.round(np.random.default_rng(0).normal(0, 5, 300_007)) / 255
    x[1234] = np.nextafter(2 / 255, 1)
    q = (np.count_nonzero(x < x[1234]) + np.arange(-4, 5) + 0.5) / (len(x) - 1)
    assert_selected(x, q)


@pytest.mark.parametrize("threads", [1, 3])
def test_long_pieces_of_masked_channels(threads):
    x = noise("f4", (2, 3, 150_001), kind="normal")
    where = np.random.default_rng(0).random(x.shape) < 0.7
    with forced("fitted", 1 << 17):
        found = og.quantile(x, PERCENTILES, per=1, where=where, method="lower", threads=threads)
    for k in range(3):
        expected = np.quantile(x[:, k][where[:, k]], PERCENTILES, method="lower")
        np.testing.assert_array_equal(found[:, k], expected)


@pytest.mark.parametrize("share", [0.01, 0.5])
@pytest.mark.parametrize("plan", ["fitted", "count"])
def test_few_or_many_ties_share_a_bin_with_other_keys(share, plan):
    rng = np.random.default_rng(0)
    x = rng.integers(-50_000, 50_000, 40_003, np.int32)
    tied = rng.random(len(x)) < share
    x[tied] = rng.integers(0, 2, np.count_nonzero(tied))
    ranks = np.searchsorted(np.sort(x), [0, 1, 2])[:, None] + np.arange(-3, 3)
    with forced(plan):
        assert_selected(x, (ranks.ravel() + 0.5) / (len(x) - 1))


def test_a_stray_value_amid_sorted_ones_is_collected():
    x = np.arange(400_000, dtype=np.int32) // 4000 << 14
    x[5_500] = x[200_000] + 1
    with forced("count", 1 << 22):
        assert_selected(x, (np.arange(203_997, 204_002) + 0.5) / (len(x) - 1))


@pytest.mark.parametrize("shape", [(300, 9000), (20_000, 100)])
def test_tuning_the_plans_for_quantiles_changes_no_bit_of_the_moments(shape, monkeypatch):
    x = np.random.default_rng(0).random(shape)
    options = {"axis": 0, "quantiles": PERCENTILES[::5], "memory": "4MiB"}
    expected = og.summarize(x, **options)
    monkeypatch.setattr(histogram_select.HistogramSelect, "bins", staticmethod(lambda *_: 2048))
    monkeypatch.setattr(networks, "_LONGEST", 1)
    found = og.summarize(x, **options)
    for name in "mean", "std", "quantiles":
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
