"""Quantiles against a sort: every dtype, method and plan."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from oracles import (
    DTYPES,
    EXOTIC,
    FLOATS,
    METHODS,
    PICKING,
    PLANS,
    assert_quantiles,
    forced,
    noise,
    numbers,
)

import ogive as og
from ogive.stats.plans import bracket, counters, histogram_select

FEW = [0, 0.013, 0.5, 0.9, 1]
MANY = np.linspace(0, 1, 41)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_and_plan(dtype):
    for kind in "bits", "normal", "ties":
        x = noise(dtype, 21_003, kind=kind)
        for absolute in False, True:
            values = numbers(x, absolute)
            for plan in PLANS:
                with forced(plan, 1 << 16):
                    for method, q in ("linear", FEW), ("higher", FEW), ("nearest", MANY):
                        found = og.quantile(x, q, method=method, abs=absolute, nan_policy="omit")
                        assert_quantiles(found, values, q, method)


@pytest.mark.parametrize("method", METHODS)
def test_ranks_are_numpys(method):
    q = np.concatenate([np.arange(101) / 100, np.arange(1, 24) / 24, [1e-17, 1 - 1e-16]])
    for n in [*range(1, 34), 100, 279, 1000]:
        x = np.random.default_rng(n).permutation(n) * 3.0 - 7
        expected = np.quantile(x, q, method=method)
        tolerance = 0 if method in PICKING else 1e-15 * 3 * n + 1e-14
        np.testing.assert_allclose(og.quantile(x, q, method=method), expected, 0, tolerance)


@settings(max_examples=200)
@given(
    x=st.sampled_from(["f4", "f8", "i8", "u8", "i2"]).flatmap(
        lambda dtype: hnp.arrays(dtype, st.integers(1, 90))
    ),
    q=st.lists(st.floats(0, 1), min_size=1, max_size=5),
    method=st.sampled_from(METHODS),
    absolute=st.booleans(),
    plan=st.sampled_from(PLANS),
    cut=st.integers(0, 90),
)
def test_any_values_in_any_two_chunks(x, q, method, absolute, plan, cut):
    with forced(plan):
        data = x if cut % 2 else [x[:cut], x[cut:]]
        found = og.quantile(data, q, method=method, abs=absolute, nan_policy="omit")
    assert_quantiles(found, numbers(x, absolute), q, method)


@settings(max_examples=100)
@given(x=st.sampled_from(["f8", "i8", "u8"]).flatmap(lambda dtype: hnp.arrays(dtype, 2)))
def test_interpolation_is_monotone(x):
    q = np.sort(np.concatenate([np.linspace(0, 1, 33), 0.5 + np.arange(-8, 8) * 2.0**-53]))
    found = og.quantile(x, q)
    found = found[~np.isnan(found)]
    assert (found[1:] >= found[:-1]).all()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_result_dtypes(dtype, plan):
    x = np.ones(3, dtype)
    element = np.dtype("f4") if dtype in EXOTIC else dtype
    magnitude = np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else element
    between = np.dtype("f4") if dtype in FLOATS and dtype.itemsize < 8 else np.dtype("f8")
    assert og.median(x, method="lower").dtype == element
    assert og.median(x, method="lower", abs=True).dtype == magnitude
    assert og.median(x).dtype == og.median(x, method="midpoint").dtype == between
    assert isinstance(og.median(x), np.generic)


def test_levels_keep_their_order_and_repeats(plan):
    x = np.arange(101.0)
    assert og.quantile(x, [0.9, 0.1, 0.9, 0]).tolist() == [90, 10, 90, 0]
    assert og.quantile(x, [0.5]).shape == (1,)
    assert og.quantile(x, []).shape == (0,)


SHAPES = {
    "sorted": np.sort,
    "reversed": lambda x: np.sort(x)[::-1],
    "relu": lambda x: np.maximum(x, 0),
    "both zeros": lambda x: x * (np.abs(x) > 30),
    "levels": lambda x: np.round(x) / 255,
    "heavy tails": lambda x: np.exp(x / 2) * np.sign(x[::-1]),
    "offset": lambda x: x / 1e3 + 1e4,
    "constant": np.ones_like,
    "one outlier": lambda x: np.where(np.arange(len(x)) == 77, 1e30, x / 1e20).astype(x.dtype),
    "infinities": lambda x: np.where(np.abs(x) > 25, x * np.inf, x),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", SHAPES)
def test_long_arrays_of_awkward_distributions(shape, dtype):
    x = SHAPES[shape](noise(dtype, 1_500_007, kind="normal"))
    ordered = np.sort(x)
    for q in np.array([0.5]), np.array([0.001, 0.25, 0.999]), np.arange(1, 100) / 100:
        for memory in "1GiB", "1MiB":
            found = og.quantile(x, q, method="lower", memory=memory)
            np.testing.assert_array_equal(found, ordered[((len(x) - 1) * q).astype(int)])


@pytest.mark.parametrize("deviations", [4.0, 0.7, 0.0])
def test_luck_changes_no_answer(deviations, monkeypatch):
    monkeypatch.setattr(bracket, "DEVIATIONS", deviations)
    monkeypatch.setattr(bracket, "_WORTH_TIGHTENING", 0)
    for seed in range(12):
        x = noise("f4", (50_001, 2), seed, "normal")
        with forced("bracket", 1 << 20):
            found = og.quantile(x, [0.3, 0.5], per=1, method="lower")
        np.testing.assert_array_equal(found, np.quantile(x, [0.3, 0.5], 0, method="lower"))


def test_a_bracket_past_its_memory_falls_to_narrow(monkeypatch):
    monkeypatch.setattr(bracket, "DEVIATIONS", 1e3)
    made = []
    monkeypatch.setattr(
        bracket, "HistogramSelect", lambda q: made.append(q) or histogram_select.HistogramSelect(q)
    )
    x = noise("f4", 400_001, kind="normal")
    with forced("bracket", 1 << 20):
        assert og.median(x, memory="1MiB") == np.median(x)
    assert made


def test_counters_spill_before_they_wrap(monkeypatch):
    monkeypatch.setattr(counters, "_MOST", 10_000)
    for dtype, plan in ("i2", "count"), ("f4", "narrow"):
        x = noise(dtype, 100_001, kind="normal")
        with forced(plan):
            assert og.median(x, threads=3) == np.median(x)


def test_counts_past_32_bits():
    x = np.broadcast_to(np.repeat(np.uint8([1, 200, 200]), 1 << 20), (1400, 3 << 20))
    stats = og.summarize(x, quantiles=[0.33, 0.34])
    assert (stats.count, stats.quantiles.tolist()) == (x.size, [1, 200])
    assert stats.mean == pytest.approx(401 / 3, rel=1e-14)


def test_a_float64_median_is_numpys_bit_for_bit():
    x = noise("f8", (4, 5000), kind="normal")
    np.testing.assert_array_equal(og.median(x, 0), np.median(x, 0))
    assert [og.median(column) for column in x.T[:300]] == np.median(x, 0)[:300].tolist()
