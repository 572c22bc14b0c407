"""Quantiles of long slices of 16-bit values, whose brackets are counted."""

import ml_dtypes
import numpy as np
import pytest
from oracles import noise

import ogive as og
from ogive.executors import threads
from ogive.measure import small
from ogive.stats.plans import choice

DTYPES = ["i2", "u2", "f2", ml_dtypes.bfloat16]
Q = [0, 0.02, 0.5, 0.9, 1]
LENGTH = 40_003


@pytest.fixture
def ran(monkeypatch):
    """Count brackets at the length of these tests, and list the plan of each pass."""
    names, scan = [], threads.scan_pieces

    def listed(plans, *rest):
        names.append(type(plans[-1]).__name__)
        return scan(plans, *rest)

    monkeypatch.setattr(small, "MOST", 0)
    monkeypatch.setattr(choice, "SMALL", 0)
    monkeypatch.setattr(choice, "_WORTH_COUNTERS", 0)
    monkeypatch.setattr(choice.CountedBracket, "MOST", len(Q))
    monkeypatch.setattr(threads, "scan_pieces", listed)
    return names


def expected(x, absolute=False):
    with np.errstate(invalid="ignore"):
        x = x.astype("f8")
    x = np.sort(np.abs(x[x == x]) if absolute else x[x == x])
    return x[np.floor(np.multiply(Q, len(x) - 1)).astype(int)]


def lower(x, **options):
    return og.quantile(x, Q, method="lower", nan_policy="omit", **options).astype("f8")


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_quantiles_are_those_of_a_sort(ran, dtype, absolute):
    kinds = [noise(dtype, LENGTH, kind=kind) for kind in ("bits", "normal", "ties")]
    ends = np.resize(np.array([0, 0x7FFF, 0x8000, 0xFFFF], "u2"), LENGTH).view(dtype)
    greatest = np.full(LENGTH, expected(ends, absolute)[-1]).astype("i4").astype(dtype)
    for x in *kinds, np.sort(kinds[1]), ends, greatest:
        np.testing.assert_array_equal(lower(x, abs=absolute), expected(x, absolute))
    assert set(ran) == {"CountedBracket"}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("inner", [1, 45, 2500])
def test_channels_with_a_mask_and_nodata(ran, dtype, inner):
    x = noise(dtype, (LENGTH // inner, 3, inner), kind="ties")
    keep = np.random.default_rng(1).random(x.shape) < np.array([[0.7], [1], [0.9]])
    for options, kept in ({}, x == x), ({"where": keep, "nodata": 2}, keep & (x != 2)):
        wanted = [expected(x[:, k][kept[:, k]]) for k in range(3)]
        np.testing.assert_array_equal(lower(x, per=1, **options), np.transpose(wanted))
    assert set(ran) == {"CountedBracket"}


def test_a_nan_propagates_and_an_empty_slice_is_nan(ran):
    x = noise("f2", (3, LENGTH), kind="normal")
    x[0], x[1, -1] = np.nan, np.nan
    for policy, oracle in ("propagate", np.median), ("omit", np.nanmedian):
        wanted = [np.nan, *oracle(x[1:].astype("f8"), 1)]
        np.testing.assert_array_equal(og.median(x, 1, nan_policy=policy), wanted)
    assert set(ran) == {"CountedBracket"}


@pytest.mark.parametrize("key", [-5, 5])
def test_every_value_is_counted_after_a_miss(ran, key, monkeypatch):
    monkeypatch.setattr(choice, "_sample", lambda *_: [np.full(2048, key, np.int32)])
    x = noise("i2", LENGTH, kind="normal")
    assert og.median(x) == np.median(x)
    assert ran == ["CountedBracket", "Count"]


def test_moments_keep_their_plan(ran):
    og.summarize(noise("i2", LENGTH), quantiles=[0.5])
    assert "CountedBracket" not in ran


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_counting_every_value_of_plain_and_masked_arrays(ran, dtype, absolute):
    x = np.stack([noise(dtype, 7 * LENGTH, kind=kind) for kind in ("bits", "ties")], 1)
    keep = noise(bool, x.shape)
    parts = [x, x[:999], x]
    where = [None, None, keep]
    stats = og.summarize(
        parts, per=1, where=where, quantiles=Q, method="lower", abs=absolute, histogram=True
    )
    for k in range(2):
        own = np.concatenate([x[:, k], x[:999, k], x[keep[:, k], k]])
        np.testing.assert_array_equal(stats.quantiles[:, k].astype("f8"), expected(own, absolute))
        assert stats.nans[k] == np.count_nonzero(own != own)
    assert set(ran) == {"Count"}
