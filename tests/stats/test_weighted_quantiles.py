"""Quantiles with weights or groups, against repetition, rational arithmetic and other libraries."""

import math
import pickle
from contextlib import contextmanager
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import DTYPES, METHODS, as_integers, assert_quantiles, noise, numbers

import ogive as og
from ogive.core import dtypes
from ogive.core.block import Block, GroupRange
from ogive.core.errors import DataError
from ogive.executors import tallies, threads
from ogive.kernels.methods import METHODS as RULES
from ogive.stats import planner
from ogive.stats.plan import Plan, PlanChoice, Reduction
from ogive.stats.plans import choice, record_sample
from ogive.stats.plans.record_select import CountRecords, GatherRecords

Q = np.array([0, 0.001, 0.07, 0.25, 0.5, 0.5, 0.9, 1])
WEIGHTED = ["linear", "inverted_cdf", "averaged_inverted_cdf"]
MAKERS = {
    "gather": lambda reduction, _: GatherRecords(reduction),
    "overflow": lambda reduction, _: GatherRecords(reduction.replace(memory=256, verify=True)),
    "count": lambda reduction, _: CountRecords(reduction),
    "bounded": lambda reduction, _: CountRecords(reduction.replace(memory=512, collects=False)),
}


@contextmanager
def forced(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "block_bytes", lambda _: 1 << 13)
        patch.setattr(planner, "_is_worth_counting", lambda *_: False)
        if name in ("sampled", "narrow"):
            patch.setattr(record_sample, "_LONG", 1 << 16 if name == "sampled" else 0)
            patch.setattr(choice, "_FEW_RECORDS", 0)
        else:
            patch.setattr(choice, "_plan_for_records", lambda *_: PlanChoice(MAKERS[name], 1))
        yield


@pytest.fixture(params=[*MAKERS, "sampled", "narrow"])
def each_plan(request):
    with forced(request.param):
        yield


def window_mean(values, weights, q):
    """Return xarray's weighted quantile in rational arithmetic."""
    pairs = sorted((x, w) for x, w in zip(values, as_integers(weights)[0], strict=True) if w)
    total = sum(w for _, w in pairs)
    width = Fraction(sum(w * w for _, w in pairs), total)
    start, mean = (total - width) * Fraction(q), 0
    first, last = math.floor(start), math.ceil(start + width)
    for (x, w), end in zip(pairs, accumulate(w for _, w in pairs), strict=True):
        if end > first and end - w < last:
            mean += Fraction(x) * (min(end, start + width) - max(end - w, start)) / width
    return float(mean)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", ["bits", "ties"])
def test_integer_weights_repeat_values(each_plan, dtype, kind):
    x, weights = noise(dtype, 1500, kind=kind), np.random.default_rng(1).integers(0, 5, 1500)
    absolute, method = kind == "ties" and dtype.itemsize > 2, "averaged_inverted_cdf"
    found = og.quantile(x, Q, weights=weights, method=method, abs=absolute, nan_policy="omit")
    assert_quantiles(found, numbers(np.repeat(x, weights), absolute), Q, method)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u8", "u1"])
@pytest.mark.parametrize("most", [1, 3, 1 << 40])
def test_inverted_cdf_is_numpys(each_plan, dtype, most):
    x = noise(dtype, 1000, kind="normal" if dtype[0] == "f" else "bits")
    weights, q = np.random.default_rng(2).integers(1, most + 1, 1000), np.arange(101) / 100
    options = {"weights": weights, "method": "inverted_cdf"}
    assert_array_equal(og.quantile(x, q, **options), np.quantile(x, q, **options), strict=True)


@pytest.mark.parametrize("dtype", ["f8", "i8", "u1"])
@pytest.mark.parametrize("spread", [0.5, 4])
@pytest.mark.parametrize("scale", [1, 1e200, 1e-200, 1e300, 1e-315])
def test_linear_is_the_mean_over_a_window(each_plan, dtype, spread, scale):
    x = noise(dtype, 400, kind="normal")
    weights = np.random.default_rng(3).lognormal(0, spread, 400) * scale
    expected = [window_mean(x.tolist(), weights.tolist(), q) for q in Q[[0, 2, 4, 6, 7]]]
    assert_allclose(og.quantile(x, Q[[0, 2, 4, 6, 7]], weights=weights), expected, 0, 1e-10)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.integers(-9, 9), st.sampled_from([0.1, 0.5, 1, 2, 7, 100])),
        min_size=1,
        max_size=40,
    ),
    st.lists(st.floats(0, 1), min_size=1, max_size=3),
    st.sampled_from(list(MAKERS)),
)
def test_any_small_case_of_linear(pairs, q, name):
    x, weights = np.array(pairs, float).T
    with forced(name):
        found = og.quantile(x, q, weights=weights)
    assert_allclose(found, [window_mean(x, weights, level) for level in q], 0, 1e-10)


def test_linear_is_xarrays(each_plan):
    xr, rng = pytest.importorskip("xarray"), np.random.default_rng(4)
    x = xr.DataArray(rng.normal(280, 9, (3, 30, 40)), dims=("time", "lat", "lon"))
    x[0, :4] = np.nan
    area = xr.DataArray(np.cos(np.linspace(-1.5, 1.5, 30)), dims="lat")
    found = og.quantile(x.values, Q, axis=(1, 2), weights=area.values[:, None], nan_policy="omit")
    assert_allclose(found, x.weighted(area).quantile(Q, dim=("lat", "lon")), 1e-12)


@pytest.mark.parametrize("weight", [1, 4, 0.1, 1e200, 1e-200])
def test_equal_weights_give_the_unweighted_quantile(each_plan, weight):
    x = noise("f8", 1000, kind="normal")
    x[:3], x[3:5] = np.inf, -np.inf
    q = [*Q, 1 / 999, 2 / 999, 996 / 999]
    for method in "linear", "averaged_inverted_cdf":
        found = og.quantile(x, q, weights=np.full(1000, weight), method=method)
        assert_array_equal(found, og.quantile(x, q, method=method))


def test_infinities_matter_only_inside_a_window(each_plan):
    x, weights = np.array([-np.inf, 1, 2, 3, np.inf]), [1, 2, 1, 1, 1]
    found = og.quantile(x, [0, 3 / 14, 0.5, 11 / 14, 1], weights=weights)
    assert_allclose(found, [-np.inf, 1, 1.5, 2.75, np.inf])
    assert np.isnan(og.median(np.array([-np.inf, 0, 1, np.inf]), weights=[9, 1, 1, 9]))


def test_the_largest_floats_do_not_overflow(each_plan):
    x, weights = np.array([1.7, -1.7, 1.6, 1.5, 1.4]) * 1e308, [9e307, 8e307, 1e307, 1e307, 1e307]
    assert_allclose(og.quantile(x, Q, weights=weights), [window_mean(x, weights, q) for q in Q])


@pytest.mark.parametrize("name", ["count", "sampled"])
def test_sums_of_weights_are_compensated(name):
    """Each small weight alone would be rounded away after the first, which shares its value."""
    x, weights = np.zeros(1 << 18), np.full(1 << 18, 1e-16)
    x[-1], weights[0], weights[-1] = 1, 1, 1
    level = (1 + 2**18 * 1e-16) / (2 + 2**18 * 1e-16)
    with forced(name), pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "block_bytes", lambda _: 1 << 22)
        found = og.quantile(x, [level - 1e-12, level + 1e-12], weights=weights, method=WEIGHTED[1])
    assert found.tolist() == [0, 1]


@pytest.mark.parametrize("method", WEIGHTED)
def test_zero_weights_leave_values_out(each_plan, method):
    x = np.array([[-9, 1, np.nan, 2, 9], [1, 2, 3, 4, 5], [1, np.nan, 3, 4, 5]])
    weights = np.array([[0, 1, 0, 2, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]])
    found = og.quantile(x, [0, 1], axis=1, weights=weights, method=method)
    assert_allclose(found[1], [2, np.nan, np.nan])
    assert_allclose(found[0, 0], 1.4 if method == "linear" else 1)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shape", [(12, 20, 30), (700, 3, 2)])
def test_weights_along_an_axis(axis, shape):
    x = noise("f4", math.prod(shape), kind="normal").reshape(shape)
    options = {"axis": axis, "weights": np.arange(shape[axis]) % 4 + 1, "method": "inverted_cdf"}
    assert_array_equal(og.quantile(x, Q, **options), np.quantile(x, Q, **options))


@pytest.mark.parametrize("method", [name for name in METHODS if name not in WEIGHTED])
def test_other_methods_refuse_weights(method):
    with pytest.raises(ValueError, match=f"quantile: method='{method}' is not defined for weight"):
        og.quantile([1, 2], 0.5, weights=[1, 2], method=method)


@pytest.mark.parametrize("bad", [-1.0, np.inf, np.nan])
def test_a_bad_weight_raises_even_where_it_is_masked(each_plan, bad):
    weights = np.ones(3000)
    weights[2999] = bad
    with pytest.raises(ValueError, match=f"weights.* {bad}"):
        og.median(np.arange(3000.0), weights=weights, where=np.arange(3000) < 9)


@pytest.mark.parametrize("method", METHODS)
def test_groups_take_every_method(each_plan, method):
    x = noise("f4", 3000, kind="ties" if len(method) % 2 else "normal").reshape(-1, 2)
    labels = np.random.default_rng(5).geometric(0.4, (1500, 1))
    stats = og.summarize(x, per=1, by=labels, quantiles=Q, method=method, nan_policy="omit")
    for group, label in enumerate(stats.groups):
        for k in range(2):
            own = numbers(x[labels[:, 0] == label, k])
            assert_quantiles(stats.quantiles[:, group, k], own, Q, method)


@pytest.mark.parametrize("memory", [1 << 20, 1 << 28])
@pytest.mark.parametrize("groups", [7, 300, 5000])
def test_skewed_groups_are_as_in_pandas(groups, memory):
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(groups)
    x, labels = rng.normal(size=200_000), (groups * rng.random(200_000) ** 6).astype(np.int32)
    found = og.summarize(x, by=labels, quantiles=[0.3], memory=memory).quantiles[0]
    assert_allclose(found, pd.Series(x).groupby(labels).quantile(0.3), 0, 1e-14)


@pytest.mark.parametrize("method", WEIGHTED)
def test_each_group_has_its_own_weights(each_plan, method):
    rng = np.random.default_rng(6)
    x, labels = rng.normal(size=4000), rng.integers(0, 4, 4000)
    weights = rng.lognormal(0, 3, 4000) * np.array([1, 1e200, 1e-200, 1])[labels]
    weights[labels == 3] = 0.1
    found = og.summarize(x, by=labels, weights=weights, quantiles=Q, method=method).quantiles
    for label in range(4):
        own = labels == label
        expected = og.quantile(x[own], Q, weights=weights[own], method=method)
        assert_allclose(found[:, label], expected, 0, 1e-11)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u8"])
@pytest.mark.parametrize("kind", ["normal", "ties", "sorted", "one heavy weight"])
def test_long_slices_with_bins_only_near_the_quantiles(dtype, kind):
    """Each channel has a window of its own, which a weight that the sample lacks makes wrong."""
    x = noise(dtype, 1 << 18, kind="ties" if kind == "ties" else "normal").reshape(-1, 2)
    x[:, 1] += 100
    x = np.sort(x, axis=0) if kind == "sorted" else x
    weights = np.random.default_rng(9).integers(0, 9, len(x))
    weights[np.nanargmax(x[:, 0])] = 300_000 if kind == "one heavy weight" else 1
    q, options = np.array([0, 0.45, 0.5, 0.999]), {"axis": 0, "method": "inverted_cdf"}
    counted = weights > 0  # For level 0, NumPy 2.1 would pick a value of no weight.
    both = np.stack([weights[counted]] * 2, axis=1)
    expected = np.nanquantile(x[counted], q, weights=both, **options)
    for some in 0, [1, 2], 3:
        found = og.quantile(x, q[some], weights=weights, nan_policy="omit", **options)
        assert_array_equal(found, expected[some])


def test_threads_change_no_bit():
    rng = np.random.default_rng(7)
    x, weights = rng.normal(size=1 << 19), rng.lognormal(0, 3, 1 << 19)
    one, three = (og.quantile(x, Q, weights=weights, threads=n, memory=1 << 24) for n in (1, 3))
    assert_array_equal(one, three)


def run_apart(plan, blocks_of_pass):
    """Run a plan as Dask does, and return its quantiles and the size of its largest tally."""
    largest, number = 0, 0
    while isinstance(plan, Plan):
        sent = []
        for block in blocks_of_pass(number):
            copy = pickle.loads(pickle.dumps(plan))
            copy.scan(tally := copy.start(), block)
            sent.append(tallies.dumps(tally))
        total, *others = map(pickle.loads, sent)
        for other in others:
            total.merge(other)
        plan, largest, number = plan.finish(total), max(largest, *map(len, sent)), number + 1
    return plan.tables["quantiles"].view(np.float64), largest


def two_groups(**options):
    rng = np.random.default_rng(8)
    arrays = rng.normal(9, 1, 40_000), rng.lognormal(0, 3, 40_000), rng.integers(0, 2, 40_000)
    reduction = Reduction(
        statistics=frozenset({"quantiles"}), dtype=dtypes.FLOAT64, absolute=False, slices=2,
        length=20_000, q=np.array([0.5]), method=RULES["linear"], weighted=True, groups=2,
        memory=1 << 16, verify=True,
    )  # fmt: skip
    return reduction.replace(**options), arrays


def halves(x, weights, labels):
    for part in zip(*(a.reshape(2, 1, 1, -1) for a in (x, weights, labels)), strict=True):
        companions = {"weights": part[1], "labels": part[2], "groups": GroupRange(0, 2, 1)}
        yield Block(values=part[0], dtype=dtypes.FLOAT64, **companions)


@pytest.mark.parametrize("make", [GatherRecords, CountRecords])
def test_plans_and_tallies_can_be_sent_elsewhere(make):
    gathers = make is GatherRecords
    reduction, (x, weights, labels) = two_groups(memory=1 << 16 + 6 * gathers, collects=gathers)
    found, largest = run_apart(make(reduction), lambda _: halves(x, weights, labels))
    assert_allclose(
        found[0], [og.median(x, weights=weights * (labels == k)) for k in (0, 1)], 1e-12
    )
    assert gathers or largest < reduction.memory


@pytest.mark.parametrize("changed", range(3))
def test_a_change_between_passes_is_noticed(changed):
    reduction, arrays = two_groups()
    later = [array.copy() for array in arrays]
    swapped = [0, int(np.flatnonzero(arrays[2] != arrays[2][0])[0])]
    later[changed][swapped] = later[changed][swapped[::-1]]
    with pytest.raises(DataError, match="changed between"):
        run_apart(CountRecords(reduction), lambda number: halves(*(later if number else arrays)))
