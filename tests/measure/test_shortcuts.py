"""The shortcuts for small arrays give what the plans give, to the bit."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from oracles import noise

import ogive as og
from ogive.core import devices
from ogive.measure import api, small
from ogive.stats.plans import bracket


def planned(data, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(small, "summarize", lambda *_: None)
        return og.summarize(data, **options)


def unplanned(data, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(api, "source_of")
        return og.summarize(data, **options)


def assert_same(found, expected):
    assert found == expected == pickle.loads(pickle.dumps(found))
    for name in "count", "nans", "masked", "min", "max", "mean", "var", "std", "quantiles":
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
        assert not (ours.ndim and ours.flags.writeable)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i8", "?"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((32, 768), {"axis": 0}),
        ((100, 10), {"axis": -1, "ddof": 10}),
        ((4, 300, 5), {"axis": (0, 1), "abs": True}),
        ((6, 3, 20, 20), {"per": "C", "layout": "NCHW", "keepdims": True}),
        ((7, 300, 70), {"axis": 1}),
        ((3, 4, 1, 5, 6), {"per": [0, 2, 4]}),
        ((5, 6), {"axis": (0, 1)}),
        ((5, 6), {"keepdims": True}),
        ((40_000,), {}),
        ((64, small.MOST_SLICES), {"axis": 0}),
        ((), {"axis": 0}),
    ],
)
def test_moments_of_slices(dtype, shape, options):
    x = np.asarray(np.random.default_rng(0).uniform(0, 100, shape).astype(dtype))
    assert_same(unplanned(x, **options), planned(x, **options))


def test_strides_and_tensors():
    x = noise("f4", (40, 30, 20), kind="normal")
    tensor = torch.from_numpy(x).requires_grad_()
    for data in x.T, x[::-1, ::2, 1:], tensor, tensor.bfloat16():
        assert_same(unplanned(data, per=1), planned(data, per=1))
        assert_same(og.summarize(data, axis=1), planned(data, axis=1))


@pytest.mark.parametrize(
    ("shape", "axis", "memory"),
    [
        ((small.MOST_SLICES + 50, 40), 1, "1GiB"),
        ((700, 20), 1, "1MiB"),
        ((1000, 100), 0, "1MiB"),
        ((0, 5), 0, "1GiB"),
    ],
)
def test_what_the_plans_would_divide_is_left_to_them(shape, axis, memory):
    x = np.random.default_rng(0).standard_normal(shape)
    assert_same(og.summarize(x, axis, memory=memory), planned(x, axis=axis, memory=memory))


@pytest.mark.parametrize("rows", [slice(1), slice(None)])
def test_nan_follows_the_policy(rows):
    x = noise("f4", (9, 20), kind="normal")
    x[rows, 3] = np.nan
    for policy in "omit", "propagate":
        assert_same(og.summarize(x, 0, nan_policy=policy), planned(x, axis=0, nan_policy=policy))
    with pytest.raises(ValueError, match="holds NaN"):
        og.summarize(x, 0, nan_policy="raise")


@pytest.mark.parametrize(("good", "bad"), [(1, True), (1, 1.0), ((0, 1), (0, True))])
def test_a_cached_axis_does_not_admit_its_equals(good, bad):
    og.summarize(np.ones((2, 3)), good)
    with pytest.raises(TypeError, match="axis is an int"):
        og.summarize(np.ones((2, 3)), bad)


@pytest.mark.parametrize("options", [{}, {"keepdims": True}, {"method": "lower"}])
@pytest.mark.parametrize("axis", [None, (), (0, 2), (2, 1), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("shape", [(5, 3, 40), (40, 7, 40)], ids=str)
def test_quantiles_over_any_axes(shape, axis, options, monkeypatch):
    monkeypatch.delattr(api, "source_of")
    x = np.random.default_rng(0).standard_normal(shape)[::-1]
    per = None if axis is None else [i for i in range(3) if i not in axis]
    for q in 0.5, [0.9, 0.1]:
        expected = np.quantile(x, q, axis, **options)
        for found in og.quantile(x, q, axis, **options), og.quantile(x, q, per=per, **options):
            assert type(found) is type(expected)
            np.testing.assert_allclose(found, expected, atol=1e-14, strict=True)


def test_a_cached_plan_serves_other_values_and_options():
    for seed in range(2):
        x = np.random.default_rng(seed).standard_normal((40, 9))
        for axis in range(2):
            np.testing.assert_allclose(og.median(x, axis), np.median(x, axis))
            np.testing.assert_allclose(og.median(x, axis, abs=True), np.median(abs(x), axis))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("size", [1, 1000, 40_000, 300_000, 600_000])
def test_quantiles_of_a_whole_array(dtype, size, monkeypatch):
    monkeypatch.delattr(api, "source_of")
    x = np.random.default_rng(size).standard_normal(size).astype(dtype)
    for data in x, torch.from_numpy(x):
        assert og.median(data, method="lower") == np.quantile(x, 0.5, method="lower")
    assert type(og.median(x)) is x.dtype.type
    levels = [0.9, 0.1, 0.9]
    expected = np.quantile(abs(x), levels, method="higher")
    found = og.quantile(x, levels, method="higher", abs=True)
    og.quantile(2 * x, levels, method="higher", abs=True)  # This must not overwrite the result.
    np.testing.assert_array_equal(found, expected, strict=True)
    x = np.append(x, x.dtype.type("nan"))
    assert og.quantile(x, 0.9, method="higher", abs=True, nan_policy="omit") == expected[0]


@pytest.mark.parametrize(
    ("dtype", "size", "options"),
    [
        ("f4", 1 << 18, {}),
        ("f4", (1 << 18) + 1, {}),
        ("f8", 1 << 17, {}),
        ("f4", 50_000, {"memory": "1MiB"}),
        ("u1", 50_000, {}),
    ],
)
def test_summaries_with_quantiles(dtype, size, options):
    x = np.random.default_rng(0).uniform(0, 100, size).astype(dtype)
    options = options | {"quantiles": [0.5, 0.1]}
    assert_same(og.summarize(x, **options), planned(x, **options))


def test_whole_arrays_that_are_left_to_the_plans(monkeypatch):
    x = np.random.default_rng(0).uniform(0, 100, 600_000).astype("f4")
    for data in x[::2], x.astype("u1"), x.astype(">f4"):
        assert og.median(data, method="lower") == np.quantile(data, 0.5, method="lower")
    levels = np.linspace(0, 1, 9)
    for q, memory in (levels, "1GiB"), (0.5, "1MiB"):
        found = og.quantile(x, q, method="lower", memory=memory)
        np.testing.assert_array_equal(found, np.quantile(x, q, method="lower"))
    monkeypatch.setattr(bracket, "DEVIATIONS", 0.0)  # The bracket then misses.
    assert og.median(x, method="lower") == np.quantile(x, 0.5, method="lower")
    x[7] = np.nan
    assert np.isnan([og.median(x), og.median(x[:100]), og.median(x[7:8], nan_policy="omit")]).all()


@pytest.mark.parametrize("bad", [{"threads": 1.0}, {"abs": 0}, {"method": []}, {"memory": 5}])
def test_a_cached_selector_does_not_hide_errors(bad):
    og.median(np.ones(5), threads=1)
    with pytest.raises((TypeError, ValueError), match=r"^median: "):
        og.median(np.ones(5), **{"threads": 1} | bad)


def test_the_tables_of_many_levels_are_not_kept():
    x, levels = np.arange(400.0), np.linspace(0, 1, 20_000)
    np.testing.assert_allclose(og.quantile(x, levels), np.quantile(x, levels))
    tracemalloc.start()
    try:
        og.quantile(x, levels)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 3 * levels.nbytes  # The request itself may stay in a cache.


def test_threads_share_a_selector():
    arrays = [np.arange(20_001.0) + i for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(og.median, arrays)) == [np.median(x) for x in arrays]


def test_a_tensor_that_stands_for_a_gpus_is_not_measured_on_the_host(monkeypatch):
    """Otherwise the tests that run in Triton's interpreter would not reach its kernels."""
    assert small._on_host(torch.ones(3))[1] is not None
    monkeypatch.setattr(devices, "GPU", "cpu")
    assert small._on_host(torch.ones(3))[1] is None
