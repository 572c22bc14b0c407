"""`by` on arrays, against measuring each group on its own."""

import datetime
import enum
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import DTYPES, noise

import ogive as og
from ogive.core.errors import ArgumentError, ArgumentTypeError, DTypeError
from ogive.stats import groups as limits

LEVELS = [0, 0.1, 0.5, 1]


def assert_each_group(x, by, labels=None, where=True, quantiles=LEVELS, **options):
    stats = og.summarize(x, by=by, quantiles=quantiles, where=np.asarray(where), **options)
    labels = np.broadcast_to(by if labels is None else labels, x.shape)
    assert list(stats.groups) == np.unique(labels).tolist()
    for number, label in enumerate(stats.groups):
        inside = labels == label
        alone = og.summarize(x, where=inside & where, quantiles=quantiles, **options)
        size = og.summarize(inside, per=options.get("per"), keepdims=options.get("keepdims", False))
        assert_array_equal(stats.masked[number], size.sum - alone.count - alone.nans)
        for name in "count", "nans", "min", "max":
            assert_array_equal(getattr(stats, name)[number], getattr(alone, name))
        assert_array_equal(stats.quantiles[:, number], alone.quantiles)
        assert_allclose(stats.mean[number], alone.mean, rtol=1e-11, atol=1e-13)
        assert_allclose(stats.std[number], alone.std, rtol=1e-11, atol=1e-13)
    return stats


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_of_data(dtype):
    x = noise(dtype, 3000, kind="ties")
    assert_each_group(x, np.random.default_rng(0).integers(0, 5, 3000))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i4"])
@pytest.mark.parametrize("spacing", ["lowest", "highest", "apart"])
def test_labels_at_the_ends_of_their_dtype(dtype, spacing):
    rng, info = np.random.default_rng(1), np.iinfo(dtype)
    labels = {
        "lowest": [info.min, info.min + 1, info.min + 2],
        "highest": [info.max - 2, info.max - 1, info.max],
        "apart": [info.min, 7, info.max],
    }[spacing]
    assert_each_group(rng.normal(size=500), np.array(labels, dtype)[rng.integers(0, 3, 500)])


@settings(max_examples=60, deadline=None)
@given(st.data())
def test_any_strides_and_broadcasting(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    shape = data.draw(st.lists(st.integers(1, 7), min_size=1, max_size=4))
    order = data.draw(st.permutations(range(len(shape))))
    x = rng.normal(size=shape).astype("f4").transpose(order)[:: data.draw(st.sampled_from([1, -1]))]
    x[rng.random(x.shape) < 0.1] = np.nan
    by = rng.integers(0, 3, [data.draw(st.sampled_from([1, n])) for n in x.shape])
    per = tuple(sorted(data.draw(st.sets(st.integers(0, x.ndim - 1)))))
    where = data.draw(st.sampled_from([True, rng.random(x.shape) < 0.7]))
    by = by * data.draw(st.sampled_from([1, 1000]))
    assert_each_group(x, by, where=where, per=per, keepdims=data.draw(st.booleans()))


@pytest.mark.parametrize("per", [(), (0,), (1,), (1, 2)])
def test_labels_in_long_runs(per):
    x = np.random.default_rng(2).normal(size=(24, 40, 600)).astype("f4")
    assert_each_group(x, (np.arange(24) // 3 % 4)[:, None, None], per=per, quantiles=[0.5])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 1, 0, 2), (2, 3, 1, 0)])
@pytest.mark.parametrize("memory", ["1MiB", "1GiB"])
def test_a_composite_of_each_season(order, memory):
    rng = np.random.default_rng(4)
    x = np.ascontiguousarray(rng.integers(0, 50, (11, 2, 40, 30), "u2").transpose(order))
    x = np.ma.masked_equal(x.transpose(np.argsort(order)), 7)
    season, clear = np.array(list("wwsssaawwsa")), rng.random((11, 1, 40, 30)) < 0.8
    options = {"per": (2, 3), "memory": memory, "nodata": 9}
    stats = assert_each_group(x, season[:, None, None, None], where=clear, **options)
    weights = rng.integers(1, 4, (11, 1, 1, 1))
    by = np.ma.masked_equal(season, "s")[:, None, None, None]
    weighted = og.summarize(x, by=by, weights=weights, quantiles=[0.5], threads=3, **options)
    alone = og.median(x[season == "w"], weights=weights[season == "w"], **options)
    assert (stats.groups, weighted.groups) == (("a", "s", "w"), ("a", "w"))
    assert_array_equal(weighted.quantiles[0, 1], alone)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_many_groups_in_little_memory_with_any_threads(dtype):
    rng = np.random.default_rng(3)
    x = rng.normal(100, 20, (200_000, 2)).astype(dtype)
    by = (rng.zipf(1.3, 200_000) % 3000)[:, None]
    options = {"per": 1, "by": by, "quantiles": [0.5], "memory": "4MiB"}
    stats = og.summarize(x, threads=1, **options)
    assert stats == og.summarize(x, threads=3, **options)
    order = np.argsort(by[:, 0], kind="stable")
    parts = np.split(x[order].astype("f8"), np.flatnonzero(np.diff(by[order, 0])) + 1)
    assert_array_equal(stats.count[:, 0], [len(part) for part in parts])
    assert_allclose(stats.mean, [part.mean(0) for part in parts], rtol=1e-12)
    medians = np.array([np.median(part, 0) for part in parts], stats.quantiles.dtype)
    assert_array_equal(stats.quantiles[0], medians)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u8"])
@pytest.mark.parametrize("place", [150_000, -1])
@pytest.mark.parametrize("late", [4, 9, 127])
def test_a_label_that_first_comes_late(dtype, place, late):
    by = (np.arange(200_003) % 4 + 5).astype(dtype)
    by[place] = late
    stats = og.summarize(np.ones(len(by)), by=by, memory="1MiB", threads=1)
    assert stats.groups == tuple(sorted({5, 6, 7, 8, late}))
    assert (stats[late].count, stats.count.sum()) == (1, len(by))


class Colour(enum.StrEnum):
    RED = "red"


DAY = np.datetime64("2024-02-29")


@pytest.mark.parametrize(
    ("by", "groups", "means"),
    [
        ([True, False, True, False], (False, True), [3, 2]),
        (["é", "b", "é", "B"], ("B", "b", "é"), [4, 2, 2]),
        (np.array([b"x", b"y", b"x", b"x"]), ("x", "y"), [8 / 3, 2]),
        (np.array(["x", "y", "x", "x"], "T"), ("x", "y"), [8 / 3, 2]),
        (["a", None, np.nan, "a"], ("a",), [2.5]),
        ([Colour.RED, "red", np.str_("red"), "tan"], ("red", "tan"), [2, 4]),
        ([7, None, 7, 2**70], (7, 2**70), [2, 4]),
        (np.ma.array([5, 9, 5, 1], mask=[0, 1, 0, 0]), (1, 5), [4, 2]),
        (np.array([DAY, "NaT", DAY - 1, DAY], "M8[D]"), (DAY - 1, DAY), [3, 2.5]),
        ([datetime.date(2024, 2, 29)] * 4, (DAY,), [2.5]),
        (torch.tensor([3, 3, 1, 1]), (1, 3), [3.5, 1.5]),
        (8, (8,), [2.5]),
        ([None] * 4, (), []),
    ],
)
def test_kinds_of_labels(by, groups, means):
    stats = og.summarize([1.0, 2.0, 3.0, 4.0], by=by, quantiles=[0.5])
    assert stats.groups == groups
    assert list(map(type, stats.groups)) == list(map(type, groups))
    assert_allclose(stats.mean, means)
    assert stats.quantiles.shape == (1, len(groups))
    assert pickle.loads(pickle.dumps(stats)) == stats


def test_a_group_whose_values_are_all_left_out_is_listed():
    stats = og.summarize([1, 2, 3], by=["a", "b", "a"], where=[True, False, True])
    assert (stats.count.tolist(), stats.masked.tolist()) == ([2, 0], [0, 1])
    assert np.isnan(stats.min[1])


def test_empty_data_has_no_groups():
    stats = og.summarize(np.empty((0, 3)), per=1, by=np.empty((0, 1), int))
    assert (stats.groups, stats.mean.shape) == ((), (0, 3))


def test_labels_lie_along_the_axis_even_if_the_array_is_square():
    x = np.arange(9.0).reshape(3, 3)
    assert og.summarize(x, 0, by=[0, 0, 1]).mean.tolist() == [[1.5, 2.5, 3.5], [6, 7, 8]]


def test_collections():
    arrays = {"a": np.array([1, 2], "u1"), "b": np.array([[3, 4, 5]], "i2")}
    by = {"b": np.array(["y", "z", "y"]), "a": ["x", "y"]}
    assert og.summarize(arrays, by=by).mean.tolist() == pytest.approx([1, 10 / 3, 4], 1e-15)
    assert og.summarize(list(arrays.values()), by=[by["a"], by["b"]]).groups == ("x", "y", "z")
    assert og.summarize(arrays, by={"a": "cat", "b": "dog"}).mean.tolist() == [1.5, 4]
    stack = [np.array([1, 2]), np.array([3, 4]), np.array([5, 9])]
    assert og.summarize(stack, 0, by=["p", "q", "p"]).max.tolist() == [[5, 9], [3, 4]]


@pytest.mark.parametrize(
    ("by", "error", "message"),
    [
        (np.zeros(3), DTypeError, "by holds float64, but labels are integers"),
        (torch.zeros(3), DTypeError, "by holds float32"),
        (["a", 1.5, "b"], DTypeError, "by holds floats"),
        (["a", 1, "a"], DTypeError, "mixes labels of different kinds, such as 'a' and 1"),
        ([{}, {}, {}], DTypeError, "by holds the dict"),
        (np.zeros(3, "m8[s]"), DTypeError, "by holds the timedelta64"),
        ([0, 1], ArgumentError, r"shape \(2,\).* to \(2, 3\).*by\[\.\.\., None\]"),
        ("city", ArgumentTypeError, "by='city' names a column or a file"),
    ],
)
def test_bad_labels(by, error, message):
    with pytest.raises(error, match=f"summarize: .*{message}"):
        og.summarize(np.ones((2, 3)), by=by)


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ([np.array(0)], "has 1 arrays for 2"),
        ([np.array(0), None], "is None for entry 1"),
        ({0: 5}, "has nothing for entry 1"),
    ],
)
def test_each_array_of_a_collection_needs_labels(by, message):
    with pytest.raises(ArgumentError, match=message):
        og.summarize([np.ones(2), np.ones(3)], by=by)


def test_a_flat_list_that_looks_like_one_label_for_each_array_gets_a_note(caplog):
    assert og.summarize([np.array([1, 2]), np.array([3, 4])], by=["a", "b"]).max[0] == 3
    assert "by is a list of 2 values, so it is one array" in caplog.text


def test_files_cannot_label_an_array(tmp_path):
    np.save(tmp_path / "labels.npy", [0, 1])
    with pytest.raises(ArgumentTypeError, match="by is a Dataset of files, but the data is not"):
        og.summarize(np.ones(2), by=og.open(tmp_path))


def test_too_many_groups_are_refused_before_any_result_is_allocated(monkeypatch):
    wide = np.broadcast_to(np.float32(0), (100, 1 << 20))
    with pytest.raises(ArgumentError, match=r"more than 64 distinct labels.* 1,048,576 channels"):
        og.summarize(wide, 0, by=np.arange(100))
    monkeypatch.setattr(limits, "MOST_GROUPS", 1000)
    assert len(og.summarize(np.ones(1000), by=np.arange(1000)).groups) == 1000
    for count in 1001, 100_000:
        with pytest.raises(ArgumentError, match="more than 1,000 distinct labels"):
            og.summarize(np.ones(count), by=np.arange(count))


@pytest.mark.parametrize(
    "options", [{"quantiles": np.linspace(0, 1, 60_000)}, {"histogram": np.arange(60_001)}]
)
def test_too_many_quantiles_or_bins_are_refused(options):
    x, meter = np.arange(10_000), og.Meter(**options)
    for measure in partial(og.summarize, **options), meter.update:
        with pytest.raises(ArgumentError, match="10,000 groups with 60,000 quantiles and bins"):
            measure(x, by=x)


def test_times_are_read_on_their_own_clocks_to_the_nanosecond():
    noon = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
    elsewhere = noon.astimezone(datetime.timezone(datetime.timedelta(hours=1)))
    stats = og.summarize([1, 2], by=[noon, elsewhere])
    assert stats.groups == tuple(map(np.datetime64, ["2020-01-01T12", "2020-01-01T13"]))
    times = ["2020-01-01T13:00:00.000000001", "2020-01-01T13:00:00.000000002"]
    stats = og.summarize([1, 2], by=list(map(pd.Timestamp, times)))
    assert stats.groups == tuple(map(np.datetime64, times))


def test_equal_dates_in_different_units_are_never_two_groups():
    days = np.array(["2020-01-01"], "M8[D]")
    measure = partial(og.summarize, [np.ones(1)] * 2, by=[days, days.astype("M8[ns]")])
    if np.lib.NumpyVersion(np.__version__) >= "2.2.0":
        assert measure().groups == (days[0],)
    else:
        with pytest.raises(DTypeError, match="different kinds"):
            measure()


@pytest.mark.parametrize("keyword", ["weights", "by"])
def test_a_shape_that_numpy_would_lay_along_other_axes_is_refused(keyword):
    x, given = np.arange(27).reshape(3, 3, 3), np.arange(9).reshape(3, 3)
    for axis in (0, 1), (2, 1):
        with pytest.raises(ArgumentError, match=r"could lie along axis=.*give them all 3 axes"):
            og.summarize(x, axis, **{keyword: given})
    last = og.summarize(x, (-2, -1), **{keyword: given})
    assert last == og.summarize(x, (1, 2), **{keyword: given[None]})
