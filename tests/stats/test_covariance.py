"""Covariances and correlations against rational arithmetic, and against NumPy."""

import json
import math
import pickle
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import DTYPES, FLOATS, as_integers, forced, noise

import ogive as og
from ogive.core import scratch
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError
from ogive.executors.ranks import Ranks
from ogive.kernels import covariance
from ogive.measure.metering.distributed import distributed_stats

METERS = {
    "moments alone": ("f4", {}),
    "values": ("f4", {"quantiles": [0.5], "histogram": True, "moments": 4}),
    "counters": ("i2", {"quantiles": [0.5], "histogram": True}),
    "tails": ("f8", {"quantiles": [0.99], "max_count": 10_000}),
    "rounded": ("f4", {"quantiles": [0.5], "rtol": 0.01}),
}


@pytest.fixture(params=["kernel", "BLAS", "BLAS of runs"])
def either(request, monkeypatch):
    """Run the test with each way of centring and multiplying, however few its channels are."""
    if request.param != "kernel":
        monkeypatch.setattr(covariance, "FEW_CHANNELS", 0)
        monkeypatch.setattr(covariance, "observations_at_once", lambda _: 50)
    if request.param == "BLAS of runs":
        monkeypatch.setattr(covariance, "_is_adjacent", lambda *_: False)


def correlated(shape, dtype="f4", seed=0):
    """Return data whose channels, along the last axis, share a part of their noise."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape) + rng.standard_normal((*shape[:-1], 1))
    return (x * rng.uniform(1, 9, shape[-1]) + 60).astype(dtype)


def assert_exact(stats, x, absolute=False, ddof=0):
    """Check the matrices of the columns of `x` against integers, to the promised 1e-12."""
    with np.errstate(invalid="ignore"):
        rows = x.astype(np.float64 if x.dtype in FLOATS else x.dtype).tolist()
    rows = [
        [abs(v) if absolute else v for v in row] for row in rows if not any(map(math.isnan, row))
    ]
    n, columns = len(rows), {}
    for i, column in enumerate(zip(*rows, strict=True)):
        if not any(map(math.isinf, column)):
            columns[i] = as_integers(column)

    def comoment(i, j):
        (a, unit_a), (b, unit_b) = columns[i], columns[j]
        products = sum(u * v for u, v in zip(a, b, strict=True))
        return Fraction(n * products - sum(a) * sum(b), n * unit_a * unit_b)

    for i, j in np.ndindex(stats.cov.shape):
        cov, corr = stats.cov[i, j], stats.corr[i, j]
        if i not in columns or j not in columns:
            assert np.isnan([cov, corr]).all()
            continue
        total, squares = comoment(i, j), comoment(i, i) * comoment(j, j)
        expected = math.sqrt(total**2 / squares) * (-1 if total < 0 else 1) if squares else math.nan
        assert_allclose(corr, expected, rtol=0, atol=1e-12)
        if n <= ddof:
            assert math.isnan(cov)
            continue
        found = Fraction(cov if math.isfinite(cov) else math.copysign(sys.float_info.max, cov))
        error = found - total / (n - ddof)
        if not (math.isinf(cov) and error * found <= 0):
            error = max(abs(error) - Fraction(math.ulp(0)) * bool(squares), 0)
            assert (error * (n - ddof) * 10**12) ** 2 <= squares, (i, j)


def assert_numpys(stats, rows, ddof=0):
    """`rows` has a row for each observation that counts."""
    expected = np.atleast_2d(np.cov(np.asarray(rows, np.float64), rowvar=False, ddof=ddof))
    product = np.outer(*[np.sqrt(np.diag(expected))] * 2)
    assert_allclose(stats.cov / product, expected / product, rtol=0, atol=1e-12)
    assert_allclose(stats.corr, expected / product, rtol=0, atol=1e-12)


def metered(batches, **options):
    meter = og.Meter(**{"per": -1, "cov": True} | options)
    for batch in batches:
        meter.update(batch)
    return meter


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype, either):
    for kind, absolute in ("bits", False), ("ties", False), ("normal", True):
        x = noise(dtype, (601, 3), kind=kind)
        assert_exact(og.summarize(x, per=1, cov=True, abs=absolute), x, absolute)


@settings(max_examples=50)
@given(
    x=st.sampled_from(["f4", "f8", "i8", "u8", "i4"]).flatmap(
        lambda dtype: hnp.arrays(dtype, st.tuples(st.integers(1, 60), st.just(2)))
    ),
    cuts=st.lists(st.integers(0, 60), max_size=4),
    absolute=st.booleans(),
    ddof=st.integers(0, 2),
)
def test_any_values_in_any_batches(x, cuts, absolute, ddof, either):
    # Masked arrays are never joined, so each batch is merged into those before it.
    batches = [np.ma.array(part, mask=False) for part in np.split(x, sorted(cuts))]
    stats = og.summarize(batches, per=1, cov=True, abs=absolute, ddof=ddof)
    assert_exact(stats, x, absolute, ddof)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x + np.array([1e15, -3e13, 0]),
        lambda x: x * [1e-300, 1e300, 1],
        lambda x: x * np.logspace(-300, 300, len(x))[:, None],
        lambda x: x * [1e-322, 1e305, 1e-160],
        lambda x: x.astype("i8") + np.array([2**63 - 200, -(2**63), 2**53]),
        lambda x: x.astype("u8") + np.uint64(2**64 - 200),
        lambda x: np.sort(x, axis=0) + 1e9,
        lambda x: np.where(np.arange(len(x))[:, None] % 512, x, 1e12),
        lambda x: (x > 60) * 0.1 + 1e6,
    ],
)
def test_offsets_scales_and_outliers(change, either):
    x = change(correlated((2100, 3), "f8"))
    assert_exact(og.summarize(x, per=1, cov=True, ddof=1), x, ddof=1)


@settings(max_examples=120)
@given(data=st.data())
def test_any_strides_axes_and_masks(data):
    sizes = st.sampled_from([1, 2, 3, 9, 70, 200])
    shape = data.draw(st.lists(sizes, min_size=2, max_size=4).filter(lambda x: math.prod(x) < 2e5))
    x = correlated(shape, data.draw(st.sampled_from(["f4", "f8", ">f4"])))
    x = x[tuple(slice(None, None, data.draw(st.sampled_from([1, 1, 2, -1]))) for _ in shape)]
    x = x.transpose(data.draw(st.permutations(range(x.ndim))))
    per = sorted(data.draw(st.sets(st.integers(0, x.ndim - 1), min_size=1, max_size=2)))
    channels = math.prod(x.shape[axis] for axis in per)
    if channels > 300:
        per = [per[0]]
        channels = x.shape[per[0]]
    mask_shape = [size if data.draw(st.booleans()) else 1 for size in x.shape]
    where = np.random.default_rng(0).random(mask_shape) < 1 - 0.2 / channels
    where = where if data.draw(st.booleans()) else None

    def rows(array):
        array = np.broadcast_to(array, x.shape)
        return np.moveaxis(array, per, range(-len(per), 0)).reshape(-1, channels)

    with forced(data.draw(st.sampled_from(["chosen", "gather"]))):  # The latter has small blocks.
        stats = og.summarize(x, per=per, cov=True, where=where, keepdims=data.draw(st.booleans()))
    complete = rows(x) if where is None else rows(x)[rows(where).all(1)]
    assert stats.cov.shape == (channels, channels)
    if len(complete) > 8:
        assert_numpys(stats, complete)
    assert np.isnan(stats.cov).all() == (len(complete) == 0)


@pytest.mark.parametrize("shape", [(3, 5, 300, 300), (40, 260, 7, 7), (2, 300, 40, 40)], ids=str)
def test_channels_first(shape):
    n, c, h, w = shape
    x = correlated((n, h, w, c))
    stats = og.summarize(x.transpose(0, 3, 1, 2).copy(), (0, 2, 3), cov=True, ddof=1)
    assert_numpys(stats, x.reshape(-1, c), 1)
    assert_allclose(np.diag(stats.cov), stats.var, 1e-12)
    assert_array_equal(np.diag(stats.corr), 1)
    assert_array_equal(stats.cov, stats.cov.T)


def test_an_observation_that_lacks_a_channel_is_left_out_of_the_matrices_alone(either):
    x = correlated((1500, 4))
    lacking = np.random.default_rng(0).random(x.shape) < 0.05
    lacking[:700, 1] = True
    for data, options in (
        (np.where(lacking, np.nan, x), {}),
        (np.where(lacking, np.nan, x), {"nodata": np.nan, "nan_policy": "raise"}),
        (np.where(lacking, -9999, x), {"nodata": -9999}),
        (np.where(lacking, np.inf, x), {"where": ~lacking}),
        (np.ma.array(x, mask=lacking), {}),
    ):
        stats = og.summarize(data, per=1, cov=True, **options)
        assert_numpys(stats, x[~lacking.any(1)])
        assert replace(stats, cov=None, corr=None) == og.summarize(data, per=1, **options)


def test_propagate_spreads_a_nan_as_numpy_does_and_raise_refuses_it(either):
    x = correlated((700, 4))
    x[600, 1] = np.nan
    assert_numpys(og.summarize(x, per=1, cov=True, nan_policy="propagate"), x)
    where = np.ones(x.shape, bool)
    where[600, 2] = False
    stats = og.summarize(x, per=1, cov=True, where=where, nan_policy="propagate")
    x[0, 1] = np.nan
    assert_numpys(stats, np.delete(x, 600, 0))
    with pytest.raises(DataError, match="holds NaN"):
        og.summarize(x, per=1, cov=True, nan_policy="raise")
    meter = metered([x[1:500].astype("f2")], quantiles=[0.5], nan_policy="raise")
    with pytest.raises(DataError, match="holds NaN"):
        meter.update(x.astype("f2"))
    assert_numpys(meter.compute(), x[1:500].astype("f2"))


def test_nothing_to_compare():
    stats = og.summarize(np.array([[1, 0], [0, 2]]), per=1, cov=True, nodata=0)
    assert np.isnan([stats.cov, stats.corr]).all()
    assert stats.min.dtype == np.int64
    assert np.isnan(og.summarize(np.empty((0, 3)), per=1, cov=True).cov).sum() == 9
    none = og.summarize(np.empty((3, 0)), per=1, cov=True)
    assert none.cov.shape == (0, 0)
    assert og.Stats.from_dict(none.to_dict()) == none


@pytest.mark.parametrize(("dtype", "memory"), [("f4", "1MiB"), ("f4", "1GiB"), ("i2", "1GiB")])
def test_lists_streams_and_dask(dtype, memory):
    x = correlated((9000, 12), dtype)
    across = [part.T.copy() for part in np.array_split(x, [3, 10, 7000])]
    narrower = [across[0], across[1], across[2].astype("f2" if dtype == "f4" else "u1"), across[3]]
    for data, parts in (
        (across, across),
        (narrower, narrower),
        (lambda: iter(narrower[::-1]), narrower),
        (iter(narrower), narrower),
        (list(x[:900].astype(">" + dtype)), [x[:900].T]),
        (da.from_array(x.T, (8, 4000)), across),
        (da.from_array(x.T, (8, -1)), across),
        (da.from_array(x.T, (-1, -1)), across),
    ):
        rows = np.concatenate(parts, axis=1).T
        stats = og.summarize(data, per=0, cov=True, quantiles=[0.5], memory=memory)
        assert_numpys(stats, rows)
        assert_allclose(stats.quantile(0.5), np.median(rows, 0), 1e-6)


def test_dask_masks_and_unknown_lengths():
    x = correlated((3000, 6))
    chunked, where = da.from_array(x, (700, 4)), x > 45
    for mask in where, da.from_array(where, (1000, 1)):
        assert_numpys(og.summarize(chunked, per=1, cov=True, where=mask), x[where.all(1)])
    assert_numpys(og.summarize(chunked[chunked[:, 0] > 60], per=1, cov=True), x[x[:, 0] > 60])


@pytest.mark.parametrize("shape", [(600_001, 5), (40_000, 70), (600, 260)], ids=str)
def test_threads_change_no_bit(shape):
    x = correlated(shape)
    one = og.summarize(x, per=1, cov=True, threads=1)
    assert_numpys(one, x)
    for threads in 2, 3, 16:
        assert og.summarize(x, per=1, cov=True, threads=threads) == one
    alone, shared = (metered([x] * 3, threads=threads).compute() for threads in (1, 4))
    assert alone == shared
    assert_numpys(alone, x)


def test_too_many_channels_are_refused_with_a_remedy_that_holds():
    x = correlated((9000, 256))
    for call in (
        lambda memory: og.summarize(x, per=1, cov=True, memory=memory, threads=8),
        lambda memory: metered([x], memory=memory, threads=8).compute(),
    ):
        with pytest.raises(ArgumentError, match=r"cov of 256 channels .* 128; give memory='4MiB'"):
            call("1MiB")
        assert_numpys(call("4MiB"), x)
        scratch.forget()
        tracemalloc.start()
        stats = call("4MiB")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - 2 * stats.cov.nbytes < 4 << 20
    with pytest.raises(ArgumentError, match=r"9,000 channels .* 4,096;.* not the observations"):
        og.summarize(x, per=0, cov=True)


@pytest.mark.parametrize("call", [og.Meter, lambda **options: og.summarize([[1.0]], **options)])
def test_bad_arguments(call):
    with pytest.raises(ArgumentError, match=r"cov compares channels, but no axis is kept.* per"):
        call(cov=True)
    with pytest.raises(ArgumentTypeError, match="cov"):
        call(per=0, cov="yes")


@pytest.mark.parametrize("name", METERS)
def test_meters_merge_and_are_restored(name):
    dtype, options = METERS[name]
    x = correlated((6000, 3), dtype)
    first, second = (metered(np.split(half, 10), **options) for half in np.split(x, 2))
    loaded = metered([], **options)
    loaded.load_state_dict(first.state_dict())
    assert loaded.compute() == first.compute()
    loaded.merge(pickle.loads(pickle.dumps(second)))
    assert_numpys(loaded.compute(), x)
    usual = metered(np.split(x[:3000], 10), cov=False, **options).compute()
    assert replace(first.compute(), cov=None, corr=None) == usual


def test_a_meter_takes_long_batches_of_one_shape_with_channels_first():
    x = correlated((400_000, 3))
    assert_numpys(metered([x.T.copy()] * 4, per=0).compute(), x)


@pytest.mark.parametrize("name", METERS)
def test_ranks_one_of_which_is_idle(name):
    dtype, options = METERS[name]
    x = correlated((3000, 3), dtype)
    meters = [metered(batches, **options) for batches in ([x[:100]], [], [x[100:]])]
    messages, barrier = [None] * 3, threading.Barrier(3, timeout=60)

    def run(rank):
        def all_gather(message):
            barrier.wait()
            messages[rank] = message
            barrier.wait()
            return list(messages)

        return Ranks(all_gather).run(lambda ranks: distributed_stats(meters[rank], ranks))

    with ThreadPoolExecutor(3) as pool:
        stats, *others = pool.map(run, range(3))
    assert others == [stats, stats]
    assert_numpys(stats, x)


@pytest.mark.parametrize(
    "batches",
    [
        [correlated((50, 2), "u1"), correlated((50, 2), "i8") * -1000],
        [correlated((50, 2), "f2"), correlated((50, 2), "f4"), correlated((50, 2), "f8") * 1e300],
        [np.zeros((50, 2), "f4"), correlated((50, 2), "f8") * 1e-300],
    ],
)
def test_a_meter_widens_its_dtype(batches):
    assert_exact(metered(batches).compute(), np.concatenate(batches))


def test_many_batches_keep_their_precision():
    x = correlated((600, 1, 3), "f8") + 1e15
    meter = metered(x, nan_policy="raise")  # This scans each batch on its own.
    assert_exact(meter.compute(), x[:, 0])


def test_a_state_names_cov_only_if_it_is_on():
    usual, meter = (metered([[[1.0, 2.0]]], cov=cov) for cov in (False, True))
    assert "cov" not in usual.state_dict()["settings"]
    assert repr(meter) == "Meter(per=[-1], cov=True)"
    with pytest.raises(ArgumentError, match="the state has cov=False, but"):
        meter.load_state_dict(usual.state_dict())
    damaged = meter.state_dict()
    damaged["data"]["kept"]["covariance"]["table"]["shape"].reverse()
    with pytest.raises(ArgumentError, match="damaged"):
        meter.load_state_dict(damaged)


def test_the_file_the_pickle_and_the_table(tmp_path):
    x = [[1, 5], [2, 5], [6, 5]]
    stats, usual = og.summarize(x, per=1, cov=True, ddof=1), og.summarize(x, per=1, ddof=1)
    assert usual.cov is usual.corr is None
    assert "cov" not in usual.to_dict()
    assert not stats.cov.flags.writeable
    assert (repr(stats), stats._repr_html_()) == (repr(usual), usual._repr_html_())
    stats.save(path := tmp_path / "stats.json")
    content = json.loads(path.read_text())
    assert (content["format"], content["cov"]) == (1, [[7, 0], [0, 0]])
    assert content["corr"] == [[1, "nan"], ["nan", "nan"]]
    assert og.Stats.load(path) == stats == pickle.loads(pickle.dumps(stats))
    code = "import sys, ogive; print(ogive.Stats.load(sys.argv[1]), 'llvmlite' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert printed == f"{stats} False\n"
    with pytest.raises(DataError, match='"cov" cannot be'):
        og.Stats.from_dict(content | {"cov": [7, 0]})


def test_ignite_and_watch():
    import torch

    from ogive.ignite import Summary
    from ogive.torch import watch

    x = torch.from_numpy(correlated((500, 3)) - 60)
    summary, model = Summary(per=1, cov=True), torch.nn.Sequential(torch.nn.ReLU())
    with watch(model, per=1, cov=True) as watching:
        for batch in x.split(100):
            summary.update(batch)
            model(batch)
    assert_numpys(watching.compute()["0"], x.relu().numpy())
    assert_allclose(summary.compute()["corr"].numpy(), np.corrcoef(x.numpy().T), 1e-10)
