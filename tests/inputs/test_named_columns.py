"""Masks, weights and labels in the columns of Parquet and CSV files, against pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og

ROWS = 20_000
MEASURED = ["fare", "miles"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)

    def with_gaps(values, dtype):
        return pd.Series(values, dtype=dtype).mask(rng.random(ROWS) < 0.05)

    return pd.DataFrame({
        "city": with_gaps(rng.choice(["Oslo", "São Paulo", 'the "Hague", NL'], ROWS), "str"),
        "fare": with_gaps(rng.integers(0, 4000, ROWS) / 8, "Float64"),
        "zone": with_gaps(rng.integers(-2, 3, ROWS), "Int32"),
        "miles": rng.integers(0, 99, ROWS).astype("f4") / 4,
        "paid": with_gaps(rng.random(ROWS) < 0.7, "boolean"),
        "time": with_gaps(
            np.datetime64("2023-11-01", "s") + rng.integers(0, 5, ROWS) * 2_000_001, "M8[s]"
        ),
        "riders": with_gaps(rng.integers(0, 4, ROWS), "Int64"),
    })  # fmt: skip


@pytest.fixture(scope="module", params=["parquet", "csv"])
def folder(request, frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    # The second file has its columns in another order.
    for i, part in enumerate([frame[:17_000], frame[17_000:].iloc[:, ::-1]]):
        if request.param == "csv":
            part.to_csv(folder / f"{i}.csv", index=False)
        else:
            part = part.astype({"city": "category"}) if i else part
            part.to_parquet(folder / f"{i}.parquet", index=False, row_group_size=9000)
    return folder


def keys_of(frame, by):
    def key(name):
        column, _, part = name.partition(".")
        return getattr(frame[column].dt, part) if part else frame[column]

    return key(by) if isinstance(by, str) else list(map(key, by))


@pytest.mark.parametrize(
    "by",
    ["city", "zone", "paid", "time", "time.month", ["city", "zone"], ["time.year", "time.day"]],
)
def test_groups_are_those_of_pandas(frame, folder, by):
    memory = "1MiB" if by == "city" else "1GiB"
    data = og.open(folder, select=MEASURED)
    stats = og.summarize(data, per="C", by=by, quantiles=[0.5], memory=memory)
    grouped = frame[MEASURED].astype("f8").groupby(keys_of(frame, by))
    assert list(stats.groups) == grouped.mean().index.tolist()
    assert stats.labels == tuple(MEASURED)
    assert_array_equal(stats.count, grouped.count())
    assert_allclose(stats.mean, grouped.mean())
    assert_array_equal(stats.quantiles[0], grouped.median())


def test_labels_keep_their_kind_and_name(folder):
    for by, kind in ("zone", int), ("paid", bool), ("time", np.datetime64), ("time.season", str):
        stats = og.summarize(og.open(folder, select="fare"), by=by)
        assert {type(label) for label in stats.groups} == {kind}
        assert stats.to_pandas().index.names == [by.rpartition(".")[2]]


@pytest.mark.parametrize("opened", [False, True])
def test_named_columns_are_not_measured(frame, folder, caplog, opened):
    data = og.open(folder) if opened else folder
    caplog.clear()
    options = {"where": "paid", "weights": "riders", "by": ["zone", "city", "time.year"]}
    stats = og.summarize(data, per="C", cov=True, **options)
    each = og.summarize(data, each=True, **options)
    assert stats.labels == tuple(each) == tuple(MEASURED)
    assert not caplog.messages
    counted = frame[frame.paid.fillna(False) & (frame.riders.fillna(0) > 0)]
    for key, rows in counted.groupby(keys_of(counted, options["by"])):
        repeated = rows.loc[rows.index.repeat(rows.riders), MEASURED].astype("f8")
        assert_allclose(stats[key].mean, repeated.mean())
        assert_allclose(stats[key].cov, repeated.dropna().cov(ddof=0))
        assert_allclose(each["fare"][key].mean, repeated.fare.mean())


def test_a_column_of_numbers_counts_where_it_is_not_zero(frame, folder):
    data, counted = og.open(folder, select="miles"), frame.fare.fillna(0) != 0
    assert og.summarize(data, where="fare").count == counted.sum()
    means = [x.miles[x.zone.fillna(0) != 0].mean() for x in (frame[:17_000], frame[17_000:])]
    assert_allclose(og.summarize(data, where="zone", equal_samples=True).mean, np.mean(means), 1e-6)


def saved(path, **columns):
    pq.write_table(pa.table(columns), path)
    return path


def test_a_label_column_does_not_widen_the_values(tmp_path):
    path = saved(tmp_path / "a.parquet", x=np.float32([1, 2]), id=[2**60 + 1, None])
    for data in path, og.open(path):
        stats = og.summarize(data, by="id")
        assert (stats.dtype, stats.groups) == ("float32", (2**60 + 1,))


def test_a_column_with_a_dot_wins(tmp_path):
    times = np.array(["2020-01-01", "2021-01-01"], "M8[D]")
    path = saved(tmp_path / "a.parquet", x=[1, 2], t=times, **{"t.year": ["a", "b"]})
    assert og.summarize(path, by="t.year").groups == ("a", "b")
    assert og.summarize(path, by="t.month").groups == (1,)


def test_wide_tables_and_lists_are_read_in_runs_of_columns(tmp_path):
    values, labels = np.random.default_rng(0).random((9000, 60)), np.arange(9000) % 3
    columns = {f"c{i}": values[:, i] for i in range(40)} | {"list": list(values[:, 40:])}
    text = pa.array(labels.astype(str), pa.string_view())
    path = saved(tmp_path / "a.parquet", key=text, **columns)
    stats = og.summarize(path, per="C", by="key", quantiles=[0.5], memory="1MiB")
    assert_allclose(stats.quantiles[0], [np.median(values[labels == i], 0) for i in range(3)])


@pytest.mark.parametrize(
    ("cells", "by", "groups"),
    [
        (["2.0", "", "10.0"], "k", (2, 10)),
        (["9007199254740993", "1", ""], "k", (1, 2**53 + 1)),
        (["2024-02-29", "NA"], "k", (np.datetime64("2024-02-29"),)),
        (["2024-02-29T23:00:00-05:00", "2024-02-29 01:00:00.5Z"], "k.hour", (1, 23)),
        (["", ""], "k", ()),
        (["b", '"a,"', "N/A", '""'], "k", ("a,", "b")),
        ([" b ", ' "a,"', " N/A", "b"], "k", ("a,", "b")),
    ],
)  # fmt: skip
def test_labels_as_csv_files_write_them(tmp_path, cells, by, groups):
    (path := tmp_path / "a.csv").write_text("x,k\n" + "".join(f"1.5,{cell}\n" for cell in cells))
    assert og.summarize(path, by=by).groups == groups


def test_labels_that_are_text_in_one_csv_are_text_in_all(tmp_path):
    (tmp_path / "a.csv").write_text("x,k\n1,1\n2,2\n")
    (tmp_path / "b.csv").write_text("x,k\n3,1\n4,2b\n")
    stats = og.summarize(tmp_path, by="k")
    assert (stats.groups, stats.count.tolist()) == (("1", "2", "2b"), [2, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "town"}, r"by='town' is not a column of .*a.parquet; it has x, city, w, pair"),
        ({"by": "city.decade"}, "the parts of a date are year, month"),
        ({"by": "city.month"}, "needs dates in the column 'city' of .*a.parquet"),
        ({"by": "w"}, "the column 'w' of .*a.parquet, which holds double"),
        ({"by": "pair"}, "needs one value in each row"),
        ({"where": "city"}, "where='city' is a column of .* that holds text"),
        ({"weights": "w"}, "the column 'w' of .*a.parquet holds -0.5, but weights must be"),
        ({"weights": "x", "where": "w", "by": "pair"}, "no column of .* is left to measure"),
        ({"by": "city", "per": "N", "cov": True}, "between rows"),
        ({"weights": [np.ones(2)], "each": True}, "weights must be the name of a column"),
    ],
)
def test_a_bad_column_is_named(tmp_path, options, message):
    path = saved(tmp_path / "a.parquet", x=[1, 2], city=["a", "b"], w=[1, -0.5], pair=[[1, 2]] * 2)
    with pytest.raises(og.OgiveError, match=message):
        og.summarize(path, **options)


def test_a_table_takes_no_files(tmp_path):
    path = saved(tmp_path / "a.parquet", x=[1, 2])
    with pytest.raises(TypeError, match="where names files, but the data is a table"):
        og.summarize(path, where=path)
    with pytest.raises(TypeError, match="by names files, but the data is a table"):
        og.summarize(path, by=["x", "memory://labels"])


SQUARE = pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [10.0, 20.0, 40.0], "c": [5.0, 0.0, 7.0]})


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    "given",
    [
        {"weights": pd.Series([1, 0, 3])},
        {"weights": pd.Series({"c": 1, "a": 0, "b": 3})},
        {"weights": pa.array([1, None, 3]), "by": pd.Series(["x", "y", "x"])},
        {"where": SQUARE.a > 1},
        {"where": SQUARE[["c", "b", "a"]] > 3},
    ],
)
def test_columns_in_memory_apply_to_a_file_as_they_do_to_its_frame(given, suffix, tmp_path):
    getattr(SQUARE, f"to_{suffix}")(path := tmp_path / f"table.{suffix}", index=False)
    stats, expected = (og.summarize(data, per="C", **given) for data in (path, SQUARE))
    assert stats.groups == expected.groups
    assert_array_equal(stats.count, expected.count)
    assert_allclose(stats.mean, expected.mean)


def test_each_file_takes_a_series_beside_a_named_column(tmp_path):
    for name, part in ("1.csv", SQUARE[:1]), ("2.csv", SQUARE[1:]):
        part.to_csv(tmp_path / name, index=False)
    by = [pd.Series(["x"]), pd.Series(["y", "x"])]
    stats = og.summarize(tmp_path, per="C", by=by, weights="a")
    assert_allclose(stats.mean, [[34, 6.6], [20, 0]])


def test_odd_lists_of_columns_are_refused(folder, frame):
    with pytest.raises(og.OgiveError, match="by mixes names with arrays"):
        og.summarize(folder, by=["city", frame.zone])
    with pytest.raises(og.OgiveError, match="by is empty"):
        og.summarize(folder, by=[])
