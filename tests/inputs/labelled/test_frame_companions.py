"""`where`, `weights` and `by` for frames and columns, against pandas' groupby."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive.core.errors import ArgumentError, ArgumentTypeError, DTypeError
from ogive.sources.tables.date_parts import DATE_PARTS

SMALL = "1MiB"
"""Too little memory for `TRIPS` to be loaded whole."""
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
FRAMES = {
    "pandas": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "reader": lambda table: table.to_reader(15_000),
}


def trips(rows=40_000):
    rng = np.random.default_rng(0)
    columns = {
        "km": rng.normal(size=rows),
        "fare": rng.integers(0, 99, rows),
        "city": rng.choice(["Oslo", "Lima", "Århus", ""], rows),
        "year": rng.integers(2020, 2023, rows),
        "riders": rng.integers(0, 4, rows),
        "paid": rng.random(rows) < 0.8,
    }
    return pa.table({name: pa.array(x, mask=rng.random(rows) < 0.1) for name, x in columns.items()})


TRIPS = trips()


@pytest.mark.parametrize("memory", ["1GiB", SMALL])
@pytest.mark.parametrize("kind", FRAMES)
def test_names_give_what_pandas_does_with_repeated_rows(kind, memory):
    stats = og.summarize(
        FRAMES[kind](TRIPS), per="C", by=["city", "year"], weights="riders", where="paid",
        quantiles=[0.5], method="averaged_inverted_cdf", memory=memory,
    )  # fmt: skip
    frame = FRAMES["pandas"](TRIPS)
    counts = frame.riders.fillna(0) * frame.paid.fillna(False)
    groups = frame.loc[frame.index.repeat(counts)].groupby(["city", "year"])[["km", "fare"]]
    assert (stats.labels, stats.groups) == (("km", "fare"), tuple(groups.count().index))
    assert stats.to_pandas().index.names[:2] == ["city", "year"]
    assert_array_equal(stats.weight, groups.count().to_numpy(float))
    assert_allclose(stats.mean, groups.mean().to_numpy(float), rtol=1e-11)
    assert_allclose(stats.quantiles[0], groups.median().to_numpy(float), rtol=1e-15)


DAY, NEXT = datetime.date(2024, 2, 29), datetime.date(2024, 3, 1)
NOON, LATER = np.datetime64("2024-02-29T12:00:00.000000001"), np.datetime64("2024-03-01T00", "ns")


def in_tokyo(dates):
    return pa.array(pd.DatetimeIndex(dates).tz_localize("Asia/Tokyo"))


LABELS = {
    "text": (pa.array(["b", None, "a", "b"]), ("a", "b")),
    "categorical": (pa.array(["z", "b", None, "a", "b"]).dictionary_encode()[1:], ("a", "b")),
    "bool": (pa.array([True, None, False, True]), (False, True)),
    "integer": (pa.array([2**63 - 1, None, -1, 2**63 - 1]), (-1, 2**63 - 1)),
    "date": (pa.array([NEXT, None, DAY, NEXT]), (np.datetime64(DAY), np.datetime64(NEXT))),
    "time": (pa.array(pd.DatetimeIndex([LATER, None, NOON, LATER])), (NOON, LATER)),
    "zone": (in_tokyo([LATER, None, NOON, LATER]), (NOON, LATER)),
}


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("kind", ["pandas", "pandas-arrow", "polars", "arrow"])
def test_every_type_of_label(kind, labels):
    column, groups = LABELS[labels]
    values = np.array([1.0, 2, 4, 8])
    frame = FRAMES[kind](pa.table({"x": values, "k": column}))
    for stats in og.summarize(frame, by="k"), og.summarize(values, by=frame["k"]):
        assert (stats.groups, stats.sum.tolist()) == (groups, [4, 9])
        assert list(map(type, stats.groups)) == list(map(type, groups))


@pytest.mark.parametrize(
    ("column", "groups"),
    [
        (pd.Series(["b", np.nan, "a", "b"], dtype=object), ("a", "b")),
        (pd.cut(pd.Series([4, 9, 1, 3]), [0, 2, 5]), ("(0, 2]", "(2, 5]")),
        (pd.PeriodIndex(["2024-02", None, "2024-01", "2024-02"], freq="M"), ("2024-01", "2024-02")),
        (pd.Categorical([7, None, 3, 7], categories=[9, 7, 3]), (3, 7)),
        (pl.Series(["b", None, "a", "b"], dtype=pl.Enum(["z", "b", "a"])), ("a", "b")),
        (pl.Series([b"b", None, b"a", b"b"]), ("a", "b")),
    ],
)
def test_labels_that_only_one_library_has(column, groups):
    stats = og.summarize(np.array([1.0, 2, 4, 8]), by=column)
    assert (stats.groups, stats.sum.tolist()) == (groups, [4, 9])


@pytest.mark.parametrize("step", ["107h", "50min"])
@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_parts_of_dates_are_read_on_the_clock(kind, step):
    times = pd.Series(pd.date_range("1969-12-27", periods=300, freq=step, tz="Asia/Tokyo"))
    times[5] = pd.NaT
    values = pd.Series(np.arange(300.0))
    frame = FRAMES[kind](pa.table({"x": values, "time": times}))
    seasons = dict(enumerate(np.roll(np.repeat(["DJF", "MAM", "JJA", "SON"], 3), -1), 1))
    for part in DATE_PARTS:
        known = times.dropna().dt
        name = {"dayofweek": "day_of_week", "dayofyear": "day_of_year"}.get(part, part)
        labels = known.month.map(seasons) if part == "season" else getattr(known, name)
        expected, stats = values.groupby(labels).sum(), og.summarize(frame, by=f"time.{part}")
        assert stats.groups == tuple(expected.index)
        assert_allclose(stats.sum, expected)
        assert stats.to_pandas().index.name == part


@pytest.mark.parametrize("kind", FRAMES)
def test_a_named_mask_is_true_where_it_is_not_zero(kind):
    table = pa.table({"x": [1, 2, 4, 8, 16], "ok": [0.5, 0, None, np.nan, -1]})
    assert og.summarize(FRAMES[kind](table), where="ok").sum == 17


def test_levels_of_an_index():
    days = pd.to_datetime(["2024-01-05", "2024-02-05", "2024-01-06"])
    series = pd.Series([1.0, 2, 4], pd.MultiIndex.from_arrays([[*"aab"], days], names=["id", "t"]))
    for data in series, series.to_frame("x"):
        assert og.summarize(data, by="id").sum.tolist() == [3, 4]
        assert og.summarize(data, by=["id", "t.month"]).groups == (("a", 1), ("a", 2), ("b", 1))
    assert og.summarize(pd.Series([1.0, 2, 4], days), by="index.month").sum.tolist() == [5, 2]
    assert og.summarize(series, by=["x", "y", "y"]).sum.tolist() == [1, 6]


def test_columns_align_by_their_index():
    frame = pd.DataFrame({"a": [1.0, 2], "b": [10.0, 20]}, index=["p", "q"])
    weights, by = pd.Series({"q": 3, "p": 1}), pd.Series({"q": "second", "p": "first"}, name="n")
    assert og.summarize(frame, per="C", weights=weights).mean.tolist() == [1.75, 17.5]
    assert og.summarize(frame.a, weights=weights).mean == 1.75
    assert og.summarize(frame, per="C", by=by)["first"].mean.tolist() == [1, 10]
    assert og.summarize(frame, by=[by, frame.a > 1]).groups == (("first", False), ("second", True))
    by_column = og.summarize(frame, per="N", weights=pd.Series({"b": 1, "a": 0}))
    assert by_column.mean.tolist() == [10, 20]
    assert og.summarize(frame, weights=frame[["b", "a"]]).sum == 505
    for keyword in "weights", "by":
        with pytest.raises(ArgumentError, match=f"index of {keyword}.* does not align.*reindex"):
            og.summarize(frame, **{keyword: pd.Series([1, 2])})


def test_arrays_broadcast_as_in_numpy():
    frame = pl.DataFrame({"a": [1.0, 2, 4], "b": [10.0, 20, 40]})
    assert og.summarize(frame, axis=0, by=[0, 1, 0]).sum.tolist() == [[5, 50], [2, 20]]
    assert og.summarize(frame, per="C", weights=np.array([[1], [0], [2]])).sum.tolist() == [9, 90]
    with pytest.raises(ArgumentError, match=r"weights\[\.\.\., None\]"):
        og.summarize(frame, per="C", weights=[1, 0, 2])


@pytest.mark.parametrize("memory", ["1GiB", SMALL])
def test_collections_match_columns_and_labels_by_name(memory):
    table = TRIPS.select(["km", "fare", "city", "riders"])
    last = pl.from_arrow(table[9000:]).select("riders", "city", "fare", "km")
    options = {"per": "C", "by": "city", "weights": "riders", "memory": memory}
    whole, pooled = og.summarize(table, **options), og.summarize([table[:9000], last], **options)
    assert (pooled.labels, pooled.groups) == (whole.labels, whole.groups)
    assert_array_equal(pooled.weight, whole.weight)
    assert_allclose(pooled.mean, whole.mean, rtol=1e-11)
    means = [og.summarize(part, **options).mean for part in (table[:9000], table[9000:])]
    equal = og.summarize({"a": table[:9000], "b": last}, **options, equal_samples=True)
    assert_allclose(equal.mean, np.mean(means, axis=0), rtol=1e-11)


def test_each_frame_has_its_own_companions():
    frames = {"train": pd.DataFrame({"x": [1.0, 3]}), "test": pl.DataFrame({"x": [5.0]})}
    weights = {"train": pd.Series([3, 1]), "test": None}
    stats = og.summarize(frames, per="C", weights=weights, by={name: name for name in frames})
    assert (stats.groups, stats.mean.tolist()) == (("test", "train"), [[5], [1.5]])


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_each_column_keeps_its_dtype_as_in_a_file(kind, tmp_path):
    columns = {"id": [2**62 + 1, 3, 5], "k": [*"aba"], "x": np.float32([0.1, 2, 4]), "t": [*"uvw"]}
    pq.write_table(table := pa.table(columns | {"n": [1, 2, 3]}), tmp_path / "t.parquet")
    frame = FRAMES[kind](table)
    for options in {}, {"by": "k", "where": "n"}:
        found = og.summarize(frame, each=True, **options)
        expected = og.summarize(tmp_path / "t.parquet", each=True, **options)
        assert list(found.items()) == list(expected.items())
    assert og.summarize(frame, each=True, by=frame["k"])["id"]["a"].max == 2**62 + 1


def test_a_stack_of_frames():
    frames = [pd.DataFrame({"x": [1.0, 2], "k": [*keys], "w": [1, 3]}) for keys in ("ab", "bb")]
    stats = og.summarize(frames, axis=(0, 1), by="k", weights="w")
    assert (stats.groups, stats.sum.tolist()) == (("a", "b"), [[1], [13]])
    arrays = [np.array([1, 2]), np.array([3, 4])]
    assert og.median(arrays, axis=0, weights=pd.Series([0, 1])).tolist() == [3, 4]


@pytest.mark.parametrize("kind", FRAMES)
def test_bad_names_and_labels(kind):
    def refuses(error, message, **options):
        with pytest.raises(error, match=message):
            og.summarize(FRAMES[kind](TRIPS[:50]), **options)

    refuses(ArgumentError, "by='ctiy' names no column.*it has 'km', 'fare', 'city'", by="ctiy")
    refuses(ArgumentError, "weights='w' names no column", weights="w")
    refuses(ArgumentError, "parts of a date include year, month", by="city.eon")
    refuses(DTypeError, "month of the column 'year'.*not dates", by="year.month")
    refuses(DTypeError, "labels are integers.*convert whole numbers", by="km")
    refuses(ArgumentError, "weights takes one name", weights=["riders"])
    refuses(DTypeError, "weights.*text, not numbers", weights="city")
    refuses(DTypeError, "no column to measure", by=TRIPS.column_names[1:], weights="km")
    refuses(ArgumentTypeError, "whole table", by=FRAMES[kind](TRIPS[:50]))


def test_pandas_and_polars_need_no_pyarrow():
    code = """
import sys, datetime
sys.modules["pyarrow"] = None
import ogive as og, pandas as pd, polars as pl
days = [datetime.date(2024, 1, 5), None, datetime.date(2024, 7, 5)]
for library in pd, pl:
    frame = library.DataFrame({"x": [1, 2, 3], "k": ["b", "b", "a"], "t": days})
    print(og.summarize(frame, by=["k", "t.season"]).groups)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.stdout.splitlines() == ["(('a', 'JJA'), ('b', 'DJF'))"] * 2, done.stderr


NUMBERED = pd.DataFrame([[1, 0, 5], [2, 1, 6], [4, 1, 8]])


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: iter([x])])
def test_an_integer_names_a_pandas_column(wrap):
    grouped = og.summarize(wrap(NUMBERED), per="C", by=1)
    assert (grouped.groups, grouped.labels) == ((0, 1), (0, 2))
    assert_array_equal(grouped.mean, NUMBERED.groupby(1).mean())
    assert_array_equal(og.summarize(wrap(NUMBERED), per="C", weights=1).mean, [3, 7])
    assert_array_equal(og.summarize(wrap(NUMBERED), per="C", where=1).mean, [3, 7])
    assert og.summarize(wrap(NUMBERED), by=[1, 0]).groups == ((0, 1), (1, 2), (1, 4))


def test_other_integers_are_labels_and_weights():
    assert_array_equal(og.summarize(NUMBERED, by=[0, 0, 1]).count, [6, 3])
    assert og.summarize(NUMBERED, weights=7).weight == 63
    frames, each = {"a": NUMBERED, "b": NUMBERED}, {"a": 1, "b": 2}
    stats = og.summarize(frames, by=each, weights=each)
    assert (stats.groups, stats.weight.tolist()) == ((1, 2), [9, 18])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("step", [1, -1])
def test_an_array_among_the_columns_of_by_goes_with_the_rows(library, step):
    frame = library({"k": ["a", "b"], "x": [1, 2], "y": [10, 20]})
    stats = og.summarize(frame, per="C", by=["k", np.array([7, 8])][::step])
    assert stats.groups == (("a", 7)[::step], ("b", 8)[::step])
    assert_array_equal(stats.mean, [[1, 10], [2, 20]])


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(
    "given",
    [
        {"by": pl.col("k")},
        {"by": ["k", pl.col("x") > 1]},
        {"by": pd.Grouper(key="k")},
        {"weights": pl.col("x")},
        {"where": pl.col("x") > 1},
    ],
)
def test_expressions_are_refused(given, in_file, tmp_path):
    frame = pl.DataFrame({"k": [0, 1], "x": [1, 2]})
    frame.write_parquet(path := tmp_path / "table.parquet")
    with pytest.raises(ArgumentTypeError, match=r"is an expression .* give the name of a column"):
        og.summarize(path if in_file else frame, **given)


def test_a_time_with_a_zone_finds_its_own_group():
    times = pd.Series(pd.date_range("2024-01-01", periods=3, freq="9h", tz="Asia/Tokyo"))
    stats = og.summarize(pd.Series([1, 2, 3]), by=times)
    assert [stats[time].mean for time in times] == [1, 2, 3]
    assert [stats[time.to_pydatetime()].mean for time in times] == [1, 2, 3]


def test_each_refuses_columns_of_one_name():
    with pytest.raises(ArgumentError, match="several columns are called 'x'"):
        og.summarize(pd.DataFrame([[1, 2]], columns=["x", "x"]), each=True)


def test_a_dict_labels_the_whole_of_each_entry():
    data = {"a": pd.Series([1, 3]), "b": np.array([5])}
    found = og.summarize(data, by={"a": "train", "b": "test"}, each=True)
    assert (found["a"]["train"].mean, found["b"]["test"].mean) == (2, 5)
