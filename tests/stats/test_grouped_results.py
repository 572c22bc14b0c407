"""What users do with a grouped or weighted `Stats`: index, print, convert, save and refuse it."""

import dataclasses
import datetime
import json
import pickle
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rich.console import Console

import ogive as og
from ogive import fn

DATA = Path(__file__).parents[1] / "data"
VALUES = np.array([[1, 10], [2, 200], [6, 30], [7, 31], [9, 90], [4, 41]], np.uint8)
CITIES = np.array(["Oslo", "Lima", "Oslo", "Lima", "Lima", "Oslo"])
WEIGHTS = np.array([1, 0.5, 2, 3, 0.25, 1])
DAYS = np.array(["2020-01-01", "2021-03-04"], "M8[ns]")
LABELS = {
    "integers": (-(2**63), 2**53 + 1),
    "unsigned integers": (1, 2**64 - 1),
    "bools": (False, True),
    "text": ("", "2020-01-01"),
    "odd text": ("nan", "é\n"),
    "months": tuple(DAYS.astype("M8[M]")),
    "nanoseconds": tuple(DAYS + 1),
    "tuples": (("a", 1, DAYS[1], True), ("b", 0, DAYS[0], False)),
}


def by_city(**options):
    return og.summarize(VALUES, by=CITIES[:, None], **{"per": 1} | options)


def relabelled(groups, names=None, **options):
    stats = dataclasses.replace(by_city(**options), groups=groups)
    vars(stats)["_group_names"] = names
    return stats


def through_json(stats):
    return og.Stats.from_dict(json.loads(json.dumps(stats.to_dict(), allow_nan=False)))


OPTIONS = [
    {"per": None},
    {"quantiles": [0.5, 0.25], "method": "lower", "histogram": True},
    {"histogram": [0, 5, 100], "keepdims": True},
    {"moments": 4, "cov": True},
]


@pytest.mark.parametrize("options", OPTIONS)
def test_a_group_is_what_its_values_give_alone(options):
    stats = by_city(**options)
    for city in "Lima", "Oslo":
        alone = og.summarize(VALUES[city == CITIES], **{"per": 1} | options)
        found, wanted = stats[city].to_dict(), alone.to_dict()
        assert found.keys() == wanted.keys()
        for name in {"mean", "var", "std", "skew", "kurtosis", "cov", "corr"} & found.keys():
            assert_allclose(found.pop(name), wanted.pop(name), atol=1e-9)
        assert found == wanted


def test_an_empty_slice_of_another_group_leaves_integers_as_they_are():
    values = np.array([[1, 2**63 - 1], [3, 4]])
    options = {"where": values != 4, "quantiles": [0.5], "method": "lower"}
    stats = og.summarize(values, per=1, by=np.array([[0], [1]]), **options)
    assert_array_equal(stats[0].max, values[0], strict=True)
    assert_array_equal(stats[1].max, np.array([3, np.nan]), strict=True)
    assert all(through_json(stats[label]) == stats[label] for label in stats.groups)


@pytest.mark.parametrize(
    "day",
    [
        "2021-03-04",
        "2021-03-04T00:00+02:00",
        pd.Timestamp("2021-03-04", tz="Asia/Tokyo"),
        np.datetime64("2021-03-04"),
        datetime.date(2021, 3, 4),
        datetime.datetime(2021, 3, 4, tzinfo=datetime.UTC),
        pd.Timestamp("2021-03-04"),
    ],
)
def test_a_date_is_found_in_any_form(day):
    assert relabelled(tuple(DAYS))[day] == by_city()["Oslo"]
    assert ("b", np.int8(2), day) in relabelled((("a", 2, DAYS[0]), ("b", 2, DAYS[1])))


@pytest.mark.parametrize("kind", LABELS)
def test_other_labels_are_missing(kind):
    stats = relabelled(LABELS[kind])
    assert all(label in stats for label in LABELS[kind])
    others = [2, 0.5, np.nan, np.inf, "x", "1999-01-01", None, pd.NaT, (), ("a",), slice(1), DAYS]
    assert not any(label in stats for label in others)


def test_a_missing_label_is_a_key_error_that_lists_labels():
    with pytest.raises(KeyError, match="no group has the label 'Rome'; the labels are 'Lima', 'O"):
        by_city()["Rome"]
    with pytest.raises(og.OgiveError, match="are 0, 1, 2, 3, 4, 5, 6, 7 and 92 more"):
        og.summarize(np.arange(100), by=np.arange(100))[-1]
    with pytest.raises(TypeError, match=r"no groups.*by=.*stats\.mean"):
        og.summarize(VALUES)["mean"]


def test_stats_are_no_sequence():
    stats = relabelled((0, 1))
    assert not isinstance(stats, Iterable)
    assert np.array([stats, stats]).shape == (2,)
    with pytest.raises(TypeError, match="not iterable"):
        list(stats)
    for data in stats, lambda: stats:
        with pytest.raises(og.OgiveError, match="Stats"):
            og.summarize(data)


def test_groups_and_weights_are_compared_and_pickled():
    stats = by_city(weights=WEIGHTS[:, None])
    assert pickle.loads(pickle.dumps(stats)) == stats
    for change in {"groups": ("a", "b")}, {"groups": None}, {"weight": None}:
        assert dataclasses.replace(stats, **change) != stats
    assert relabelled(tuple(DAYS)) != relabelled((("a", 1), ("b", 2)))


@pytest.mark.parametrize("ddof", [0, 1])
def test_sums_are_weighted(ddof):
    stats = og.summarize(VALUES, per=1, weights=WEIGHTS[:, None], ddof=ddof)
    assert_allclose(stats.sum, WEIGHTS @ VALUES, rtol=1e-14)
    assert_allclose(stats.sum_squares, WEIGHTS @ VALUES.astype(float) ** 2, rtol=1e-14)
    assert og.summarize([1, 2], weights=[0, 0]).sum == 0


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_every_kind_load_back(kind):
    assert repr(through_json(relabelled(LABELS[kind])).groups) == repr(LABELS[kind])


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("rows", [0, 6])
def test_grouped_and_weighted_results_load_back(options, rows):
    options = {"per": 1} | options | {"method": "inverted_cdf"}
    by, weights = {"by": CITIES[:rows, None]}, {"weights": WEIGHTS[:rows, None]}
    for companions in by, weights, by | weights:
        stats = og.summarize(VALUES[:rows], **options, **companions)
        assert through_json(stats) == stats
        assert stats.to_dict()["format"] == 2
        assert "dtype" not in stats.to_dict()  # So the first reader of format 2 refuses it.


def sample():
    stats = relabelled(
        (("Lima", DAYS[1]), ("Oslo", DAYS[0])), ("city", "day"), weights=WEIGHTS[:, None]
    )
    return stats._replace(labels=("km", "fare"))


def test_the_sample_of_format_2_with_groups():
    stats = og.Stats.load(path := DATA / "stats-format-2-groups.json")
    assert stats.to_dict() == json.loads(path.read_text())
    pd.testing.assert_frame_equal(stats.to_pandas(), sample().to_pandas())
    assert stats.to_pandas().index.names == ["city", "day", "channel"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("groups", x) for x in ("ab", 2, ["a"], ["b", "a"], ["a", "a"], [0, "a"], [0.5, 1.5])),
        *(("groups", x) for x in ([None, 1], [[1], [1, 2]], [[[1]], [[2]]], {"a": 1, "b": 2})),
        *(("groups", [{"date": "2000"}, {"date": x}]) for x in ("now", "NaT", "soon", 3000)),
        *(("group_names", x) for x in ("ab", ["city"], [1, 2], [])),
        ("weight", [1, 2]),
        ("labels", ["a", "b", "c", "d"]),
    ],
)
def test_damaged_files_are_refused(key, value):
    content = json.loads((DATA / "stats-format-2-groups.json").read_text())
    with pytest.raises(og.OgiveError, match=f'damaged \\("{key}"'):
        og.Stats.from_dict(content | {key: value})


@pytest.mark.parametrize("by", ["city", ["city", "late"]])
def test_to_pandas_matches_groupby(by):
    frame = pd.DataFrame(VALUES, columns=["km", "fare"]).assign(city=CITIES, late=WEIGHTS > 1)
    frame = frame[["km", "fare", *np.ravel(by)]]
    found = og.summarize(frame, per="C", by=by, quantiles=[0.5], ddof=1).to_pandas()
    wanted = frame.groupby(by).describe().stack(0)[["count", "mean", "std", "50%"]]
    wanted.index.names = [*np.ravel(by), "channel"]
    pd.testing.assert_frame_equal(found[wanted.columns], wanted, check_dtype=False)


@pytest.mark.parametrize("kind", LABELS)
def test_conversions_keep_labels_of_every_kind(kind):
    stats = relabelled(LABELS[kind], per=None)
    assert stats.to_pandas().index.tolist() == list(LABELS[kind])
    assert_array_equal(stats.to_xarray()["mean"], stats.mean)


def test_to_xarray_has_a_dimension_for_the_groups():
    stats = by_city(cov=True, quantiles=[0.5], histogram=True)
    found = stats.to_xarray()
    assert found["quantiles"].dims == ("quantile", "group", "channel")
    assert found["cov"].dims == ("group", "channel", "channel_2")
    assert "cov" not in stats.to_pandas()
    oslo = found.sel(group="Oslo", drop=True).drop_dims(["bin", "edge"])
    xr.testing.assert_identical(oslo, stats["Oslo"].to_xarray().drop_dims(["bin", "edge"]))
    several = sample().to_xarray().set_index(group=["city", "day"])
    assert several["weight"].sel(city="Oslo", day=DAYS[0], channel="km") == 4


@pytest.mark.parametrize("name", ["mean", "channel"])
def test_a_name_that_is_taken_gets_a_suffix(name):
    assert relabelled((0, 1), (name,)).to_xarray()["mean"].dims == (f"{name}_group", "channel")


def test_a_result_with_no_groups_converts_and_prints():
    stats = og.summarize(VALUES[:0], per=1, by=CITIES[:0, None])
    assert stats.to_pandas().empty
    assert stats.to_xarray().sizes == {"group": 0, "channel": 2}
    assert "0 groups" in repr(stats)
    with pytest.raises(KeyError, match="no value had a label"):
        stats["Oslo"]


def test_the_table_shows_groups_and_weights():
    assert repr(sample()).splitlines() == [
        "Stats, uint8, 2 groups by city and day, weighted",
        "                        count  weight  min  max   mean    std",
        "Lima, 2021-03-04  km        3    3.75    2    9  6.467  1.821",
        "                  fare      3    3.75   31  200  57.47  57.79",
        "Oslo, 2020-01-01  km        3       4    1    6   4.25  2.046",
        "                  fare      3       4   10   41  27.75  11.19",
    ]


def test_labels_stay_text():
    stats = relabelled(("<b>\x1b[2J", "[red]x"))
    assert "<th>&lt;b&gt;\\x1b[2J 0</th>" in stats._repr_html_()
    with (console := Console()).capture() as captured:
        console.print(stats)
    assert "[red]x" in captured.get()
    assert "\x1b[2J" not in captured.get()


def test_only_the_ends_of_many_groups_are_shown():
    labels = np.arange(100_000)[:, None]
    title, _, *rows = repr(og.summarize(labels * [1, 2, 3], per=1, by=labels)).splitlines()
    assert title == "Stats, int64, 100,000 groups, shape (100000, 3)"
    firsts = [row.split()[0] for row in rows if not row.startswith(" ")]
    assert firsts == ["0", "1", "2", "...", "99997", "99998", "99999"]


def test_operators_take_only_one_group():
    stats, image = by_city(), VALUES[None]
    for operator in fn.normalize, fn.crop_mirror_normalize:
        with pytest.raises(og.OgiveError, match=r"stats\[label\]"):
            operator(image, stats=stats)
    oslo = stats["Oslo"]
    assert_allclose(fn.normalize(image, stats=oslo), (image - oslo.mean) / oslo.std, rtol=1e-5)
