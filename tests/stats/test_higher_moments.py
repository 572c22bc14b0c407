"""Skewness and kurtosis against rational arithmetic, and against SciPy."""

import json
import math
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import DTYPES, as_integers, forced, noise, numbers
from strategies import CUTS, TWO_COLUMNS

import ogive as og
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError
from ogive.executors.ranks import Ranks
from ogive.measure.metering.distributed import distributed_stats

METERS = {
    "moments alone": ("f4", {}),
    "values": ("f4", {"quantiles": [0.5], "histogram": True}),
    "counters": ("i2", {"quantiles": [0.5], "histogram": True}),
    "counters past max_count": ("f2", {"quantiles": [0.9], "max_count": 10}),
    "tails": ("f8", {"quantiles": [0.99], "max_count": 10_000}),
    "rounded": ("f4", {"quantiles": [0.5], "rtol": 0.01}),
}


def exact(values):
    """Return the skewness and excess kurtosis of sorted Python numbers."""
    if not values or values[0] == values[-1] or math.isinf(values[0]) or math.isinf(values[-1]):
        return math.nan, math.nan
    whole, _ = as_integers(values)
    n, total = len(whole), sum(whole)
    deviations = [n * value - total for value in whole]
    m2, m3, m4 = (sum(d**power for d in deviations) for power in (2, 3, 4))
    skew = math.sqrt(Fraction(n * m3**2, m2**3)) * (-1 if m3 < 0 else 1)
    return skew, float(Fraction(n * m4, m2**2) - 3)


def assert_exact(stats, x, index=(), absolute=False):
    found = stats.skew[index], stats.kurtosis[index]
    assert_allclose(found, exact(numbers(x, absolute)), rtol=1e-10, atol=1e-10)


def assert_exact_in_both_kernels(x, absolute=False):
    """Check the last column of `x`, both among the others and as a run of its own."""
    assert_exact(og.summarize(x, per=1, moments=4, abs=absolute), x[:, -1], -1, absolute)
    assert_exact(og.summarize(x[:, -1].copy(), moments=4, abs=absolute), x[:, -1], (), absolute)


def assert_scipys(stats, x, axis=None, **options):
    x = np.asarray(x, np.float64)
    assert_allclose(stats.skew, scipy.stats.skew(x, axis, **options), 1e-10, 1e-10)
    assert_allclose(stats.kurtosis, scipy.stats.kurtosis(x, axis, **options), 1e-10, 1e-10)


def skewed(shape, dtype="f4"):
    return (np.random.default_rng(0).exponential(20, shape) - 15).astype(dtype)


def metered(batches, **options):
    meter = og.Meter(**options)
    for batch in batches:
        meter.update(batch)
    return meter


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    for kind in "bits", "ties":
        for absolute in False, True:
            assert_exact_in_both_kernels(noise(dtype, (2101, 3), kind=kind), absolute)


@settings(max_examples=150)
@given(x=TWO_COLUMNS, cuts=CUTS, absolute=st.booleans())
def test_any_values_in_any_batches(x, cuts, absolute):
    batches = np.split(x, cuts)
    assert_exact(og.summarize(batches, moments=4, abs=absolute), x, (), absolute)
    assert_exact(og.summarize(batches, per=1, moments=4, abs=absolute), x[:, 1], 1, absolute)


@settings(max_examples=80)
@given(data=st.data())
def test_any_strides_axes_and_masks(data):
    sizes = st.sampled_from([1, 2, 3, 8, 17, 100, 300])
    shape = data.draw(st.lists(sizes, min_size=1, max_size=3).filter(lambda x: math.prod(x) < 1e5))
    x = skewed(shape, data.draw(st.sampled_from(["f4", "f8", ">f4"])))
    x = x[tuple(slice(None, None, data.draw(st.sampled_from([1, 1, 2, -1]))) for _ in shape)]
    x = x.transpose(data.draw(st.permutations(range(x.ndim))))
    axis = data.draw(hnp.valid_tuple_axes(x.ndim, min_size=1))
    where = np.round(x) % 5 > 0 if data.draw(st.booleans()) else None
    stats = og.summarize(x, axis, moments=4, where=where)
    kept = [each for each in range(x.ndim) if each not in np.mod(axis, x.ndim)]
    rows = np.where(True if where is None else where, x, np.nan)
    rows = np.moveaxis(rows, kept, range(len(kept)))
    for corner in (0,) * len(kept), (-1,) * len(kept):
        assert_exact(stats, rows[corner].ravel(), corner)


@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1e-80, 1e-45, 1, 1e44, 1e77, 1e290])
@pytest.mark.parametrize("offset", [0, 1e6, -4e15])
def test_any_offset_and_scale(scale, offset):
    assert_exact_in_both_kernels((skewed((2500, 2), "f8") + offset) * scale)


@pytest.mark.parametrize("base", [-(2**63), -(2**32) - 5, -5, 2**62 + 12345, 2**64 - 1000])
def test_64_bit_integers_far_from_zero(base):
    dtype = "u8" if base >= 2**63 else "i8"
    x = (skewed((5000, 2)) + 15).astype(dtype)
    x[0] = 900  # The first value is the first centre, so this one must be moved.
    assert_exact_in_both_kernels(x + np.array(base, dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("place", [0, 1, 2048, -1])
def test_one_outlier_anywhere(dtype, place):
    x = skewed((4100, 8), dtype)
    x[place] = 1e15
    assert_exact_in_both_kernels(x)


def test_scales_that_differ_between_batches_and_columns():
    batches = [[0.0] * 3, [1e-300, 3e-300, 4e-300], [5.0] * 9, [-1.7e308, 1e300, 1.7e308]]
    for stop in 2, 3, 4:
        for some in batches[:stop], batches[:stop][::-1]:
            total = og.Meter(moments=4)
            for batch in some:
                total.merge(metered([batch], moments=4))
            assert_exact(total.compute(), np.concatenate(some))
    x = skewed((600, 9), "f8")
    stats = og.summarize(x * np.logspace(-300, 300, 9), 0, moments=4)
    assert_scipys(stats, x, 0)


@pytest.mark.parametrize("value", [0.0, 0.1, -7e300, 5e-324, 2**63 - 1, np.float32(0.1), True])
def test_constant_slices_give_nan(value):
    x = np.full((70_001, 3), value)
    for stats in og.summarize(x, moments=4), og.summarize(x, per=1, moments=4):
        assert np.isnan([stats.skew, stats.kurtosis]).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("place", [0, 500, -1])
def test_an_infinity_makes_only_its_own_slice_nan(dtype, place):
    x = skewed((3000, 3), dtype)
    x[place, :2] = np.inf, -np.inf
    for data, axis in (x, 0), (x.T.copy(), 1):
        stats = og.summarize(data, axis, moments=4)
        assert np.isnan([stats.skew[:2], stats.kurtosis[:2]]).all()
        assert_exact(stats, x[:, 2], 2)
    assert_exact(og.summarize(x, moments=4, where=np.isfinite(x)), x[np.isfinite(x)])


def test_empty_slices_give_nan():
    assert np.isnan(og.summarize(np.empty(0), moments=4).skew)
    assert og.summarize(np.empty((0, 5)), 1, moments=4).kurtosis.shape == (0,)
    stats = og.summarize([[1, 1], [2, 2], [6, 6]], 0, moments=4, where=np.array([False, True]))
    assert np.isnan(stats.skew[0])
    assert_exact(stats, [1, 2, 6], 1)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((50_001,), 0),
        ((20_001, 3), 0),
        ((600, 768), 0),
        ((300, 2051), 0),
        ((5000, 7), 1),
        ((300, 130), 1),
        ((300, 5, 9), (0, 2)),
        ((4, 3, 700), (0, 2)),
    ],
    ids=str,
)
def test_every_layout_agrees_with_scipy(shape, axis):
    x = skewed(shape)
    assert_scipys(og.summarize(x, axis, moments=4, ddof=1), x, axis)
    with forced("gather"):  # Small blocks.
        stats = og.summarize(x, axis, moments=4, keepdims=True)
    assert_scipys(stats, x, axis, keepdims=True)


def test_nan_policies_and_nodata():
    x = skewed((3000, 8))
    x[::7, 1] = x[2999, 2] = np.nan
    for data, axis in (x, 0), (x.T.copy(), 1):
        for policy in "omit", "propagate":
            stats = og.summarize(data, axis, moments=4, nan_policy=policy)
            assert_scipys(stats, data, axis, nan_policy=policy)
        stats = og.summarize(np.nan_to_num(data, nan=-9999), axis, moments=4, nodata=-9999)
        assert_scipys(stats, data, axis, nan_policy="omit")
        stats = og.summarize(data, axis, moments=4, nodata=np.nan, nan_policy="raise")
        assert_scipys(stats, data, axis, nan_policy="omit")
    with pytest.raises(DataError, match="holds NaN"):
        og.summarize(x, moments=4, nan_policy="raise")
    meter = metered([x[:, 0].astype("f2")], moments=4, quantiles=[0.5], nan_policy="raise")
    with pytest.raises(DataError, match="holds NaN"):
        meter.update(x[:, 1].astype("f2"))
    assert_scipys(meter.compute(), x[:, 0].astype("f2"))


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_every_kind_of_input(dtype, tmp_path):
    x = skewed((3000, 4), dtype)
    parts = np.array_split(x, 5)
    for i, part in enumerate(parts):
        np.save(tmp_path / f"{i}.npy", part)
    chunked = [da.from_array(x, chunks) for chunks in ((700, 3), (3000, 1))]
    for data in parts, tmp_path, lambda: iter(parts), iter(parts), *chunked:
        stats = og.summarize(data, per=1, moments=4, quantiles=[0.5])
        assert_scipys(stats, x, 0)
        assert_array_equal(stats.quantile(0.5), np.median(x, 0))


def test_the_unit_scale_pools_integers_of_different_widths(tmp_path):
    x = (skewed(2000) + 15).astype("u1")
    np.save(tmp_path / "a.npy", x)
    assert_scipys(og.summarize(og.open(tmp_path, unit=True), moments=4), x)
    np.save(tmp_path / "b.npy", x.astype("u2") * 100)
    stats = og.summarize(og.open(tmp_path, unit=True), moments=4)
    assert_scipys(stats, np.concatenate([x / 255, x * 100.0 / 65535]))


@pytest.mark.parametrize("shape", [(3_000_017,), (700_001, 5), (1500, 2100)], ids=str)
def test_neither_threads_nor_moments_change_a_bit(shape):
    x = noise("f4", shape, kind="normal") + 1000
    options = {"per": 1 if len(shape) > 1 else None, "quantiles": [0.5]}
    one = og.summarize(x, threads=1, moments=4, **options)
    for threads in 2, 3, 16:
        assert og.summarize(x, threads=threads, moments=4, **options) == one
    assert replace(one, skew=None, kurtosis=None) == og.summarize(x, **options)


def test_with_little_memory_the_other_moments_change_only_by_rounding():
    x, options = skewed((700, 1000)), {"per": 1, "quantiles": [0.5], "memory": "1MiB"}
    found, usual = og.summarize(x, moments=4, **options), og.summarize(x, **options)
    assert_scipys(found, x, 0)
    rounded = {name: getattr(usual, name) for name in ("mean", "var", "std")}
    for name, expected in rounded.items():
        assert_allclose(getattr(found, name), expected, 1e-13)
    assert replace(found, skew=None, kurtosis=None, **rounded) == usual


@pytest.mark.parametrize("name", METERS)
def test_meters_merge_and_are_restored(name):
    dtype, options = METERS[name]
    x, options = skewed((6000, 3), dtype), {"per": 1, **options}
    first, second = (metered(np.split(y, 10), moments=4, **options) for y in np.split(x, 2))
    loaded = og.Meter(moments=4, **options)
    loaded.load_state_dict(first.state_dict())
    assert loaded.compute() == first.compute()
    loaded.merge(pickle.loads(pickle.dumps(second)))
    assert_scipys(loaded.compute(), x, 0)
    usual = metered(np.split(x[:3000], 10), **options).compute()
    assert replace(first.compute(), skew=None, kurtosis=None) == usual


def on_ranks(meters):
    """Return what each meter gives or raises, with a thread standing for each rank."""
    messages, barrier = [None] * len(meters), threading.Barrier(len(meters), timeout=60)

    def run(rank):
        def all_gather(message):
            barrier.wait()
            messages[rank] = message
            barrier.wait()
            return list(messages)

        return Ranks(all_gather).run(lambda ranks: distributed_stats(meters[rank], ranks))

    with ThreadPoolExecutor(len(meters)) as pool:
        futures = [pool.submit(run, rank) for rank in range(len(meters))]
    return [future.exception() or future.result() for future in futures]


@pytest.mark.parametrize("name", METERS)
def test_ranks_one_of_which_is_idle(name):
    dtype, options = METERS[name]
    x = skewed((3000, 3), dtype)
    shares = [x[:100]], [], [x[100:]]
    stats, *others = on_ranks([metered(each, per=1, moments=4, **options) for each in shares])
    assert others == [stats, stats]
    assert_scipys(stats, x, 0)


@pytest.mark.parametrize("moments", [(2, 4), (4, 2)], ids=str)
def test_ranks_must_agree_on_moments(moments):
    for error in on_ranks([metered([[1.0, 2.0]], moments=each) for each in moments]):
        assert f"rank 1 has moments={moments[1]}" in str(error)


@pytest.mark.parametrize(
    "batches",
    [
        [skewed(50, "i2"), skewed(50, "i8") * 1000],
        [np.arange(200, dtype="u1"), skewed(50, "i4")],
        [skewed(50, "f2"), skewed(50, "f4"), skewed(50, "f8") * 1e300],
        [np.zeros(50, "f4"), skewed(50, "f8") * 1e-300],
    ],
)
def test_a_meter_widens_its_dtype(batches):
    assert_exact(metered(batches, moments=4).compute(), np.concatenate(batches))


def test_many_batches_keep_their_precision():
    x = skewed((600, 5), "f8") + 1e15
    meter = metered(x, moments=4, nan_policy="raise")  # This scans each batch on its own.
    assert_exact(meter.compute(), x)


def test_a_state_names_moments_only_if_they_are_not_the_default():
    usual, higher = (metered([[1.0, 2.0, 6.0]], moments=each) for each in (2, 4))
    assert "moments" not in usual.state_dict()["settings"]
    assert usual.state_dict()["data"]["kept"] == {
        "moments": higher.state_dict()["data"]["kept"]["moments"]
    }
    assert (repr(usual), repr(higher)) == ("Meter()", "Meter(moments=4)")
    for meter, other, theirs in (usual, higher, 4), (higher, usual, 2):
        with pytest.raises(ArgumentError, match=f"the state has moments={theirs}, but"):
            meter.load_state_dict(other.state_dict())
        with pytest.raises(ArgumentError, match=f"the other meter has moments={theirs}, but"):
            meter.merge(other)


def test_a_state_with_an_unknown_setting_or_without_its_table_is_refused():
    meter = metered([[1.0, 2.0, 6.0]], moments=4)
    later, damaged = meter.state_dict(), meter.state_dict()
    later["settings"]["mode"] = True
    del damaged["data"]["kept"]["higher_moments"]
    with pytest.raises(ArgumentError, match=r"mode=True.*upgrade ogive"):
        meter.load_state_dict(later)
    with pytest.raises(ArgumentError, match="damaged"):
        meter.load_state_dict(damaged)


@pytest.mark.parametrize("call", [og.Meter, lambda **options: og.summarize([1.0], **options)])
def test_only_2_and_4_are_allowed(call):
    for wrong in 0, 1, 3, 5, -4, True:
        with pytest.raises(ArgumentError, match=r"moments must be 2 \(.*\) or 4 \(.*\), not "):
            call(moments=wrong)
    for wrong in None, "4", 4.0, [4]:
        with pytest.raises(ArgumentTypeError, match="moments must be 2"):
            call(moments=wrong)


def test_they_are_absent_unless_asked_for():
    stats = og.summarize([1, 2, 6])
    assert stats.skew is stats.kurtosis is None
    assert "skew" not in stats.to_dict()
    assert "skew" not in repr(stats)


def test_the_table_the_file_and_the_pickle(tmp_path):
    stats = og.summarize([[1, 5], [2, 5], [6, 5]], 0, moments=np.int64(4))
    header, first, second = (line.split()[-2:] for line in repr(stats).splitlines()[1:])
    assert (header, second) == (["skew", "kurtosis"], ["nan", "nan"])
    assert [*map(float, first)] == [0.5952, -1.5]
    assert "kurtosis" in stats._repr_html_()
    stats.save(path := tmp_path / "stats.json")
    content = json.loads(path.read_text())
    assert (content["format"], content["skew"]) == (1, [stats.skew[0], "nan"])
    assert og.Stats.load(path) == stats == pickle.loads(pickle.dumps(stats))
    code = "import sys, ogive; print(ogive.Stats.load(sys.argv[1]), 'llvmlite' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert printed == f"{stats} False\n"


def test_ignite_and_watch():
    import torch

    from ogive.ignite import Summary
    from ogive.torch import watch

    x = torch.from_numpy(skewed((500, 3)))
    summary, model = Summary(per=1, moments=4), torch.nn.Sequential(torch.nn.ReLU())
    with watch(model, per=1, moments=4) as watching:
        for batch in x.split(100):
            summary.update(batch)
            model(batch)
    assert_scipys(watching.compute()["0"], x.relu().numpy(), 0)
    expected = og.summarize(x, 0, moments=4)
    for name in "skew", "kurtosis":
        assert_allclose(summary.compute()[name].numpy(), getattr(expected, name), 1e-10)
