"""pandas, Polars and Arrow, against a Parquet file of the same table and against NumPy."""

import datetime
import decimal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive.core.errors import DataError


class OnlyAStream:
    """An object of a library that ogive knows nothing about."""

    def __init__(self, data):
        self._data = data

    def __arrow_c_stream__(self, requested_schema=None):
        return self._data.__arrow_c_stream__(requested_schema)


NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.int8(): pd.Int8Dtype(), pa.bool_(): pd.BooleanDtype()}
NULLABLE |= {pa.float32(): pd.Float32Dtype(), pa.float64(): pd.Float64Dtype()}
FRAMES = {
    "arrow": lambda table: table,
    "batch": lambda table: table.combine_chunks().to_batches()[0],
    "reader": lambda table: table.to_reader(2),
    "stream": OnlyAStream,
    "polars": pl.from_arrow,
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-masked": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
}
COLUMNS = {
    "array": lambda x: x,
    "sliced": lambda x: pa.concat_arrays([x] * 5)[4 * len(x) :],
    "chunked": lambda x: pa.chunked_array([x[:1], x[1:1], x[1:]]),
    "stream": lambda x: OnlyAStream(pa.chunked_array([x])),
    "dictionary": lambda x: x.dictionary_encode(),
    "polars": pl.from_arrow,
    "pandas-arrow": lambda x: x.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-masked": lambda x: x.to_pandas(types_mapper=NULLABLE.get),
    "pandas-array": lambda x: x.to_pandas(types_mapper=NULLABLE.get).array,
    "pandas-index": lambda x: pd.Index(x.to_pandas(types_mapper=NULLABLE.get)),
    "categorical": lambda x: x.dictionary_encode().to_pandas(),
}
TABLE = pa.table(
    {
        "city": ["a", "b", None, "d"],
        "n": [1, None, 3, 8],
        "x": pa.array([0.5, 2.5, None, -1], pa.float32()),
        "day": [datetime.date(2020, 1, day) for day in range(1, 5)],
        "ok": [True, False, None, True],
        "xy": [[1.0, 2.0], None, [5.0, None], [7.0, 9.0]],
        "price": [decimal.Decimal("1.10"), None, decimal.Decimal("2.30"), decimal.Decimal("0.70")],
    }
)


@pytest.mark.parametrize("memory", ["1GiB", "1MiB"])
@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_is_measured_as_its_parquet_file(kind, memory, tmp_path, caplog):
    table = pa.concat_tables([TABLE] * (1 if kind == "reader" else 1500)).combine_chunks()
    pq.write_table(table, path := tmp_path / "t.parquet")
    expected = og.summarize(path, per="C", quantiles=[0.3, 0.5])
    caplog.clear()
    stats = og.summarize(FRAMES[kind](table), per="C", quantiles=[0.3, 0.5], memory=memory)
    assert stats.labels == expected.labels == ("n", "x", "ok", "xy[0]", "xy[1]", "price")
    pd.testing.assert_frame_equal(stats.to_pandas(), expected.to_pandas(), rtol=1e-12)
    assert caplog.messages == [
        "left out 2 columns without numbers (city: text, day: dates or times)"
    ]


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_masks_its_nulls_and_keeps_its_integers(kind):
    big = 2**53 + 1
    column = COLUMNS[kind](pa.array([big, None, big + 2, big + 6]))
    stats = og.summarize(column)
    assert (stats.count, stats.masked, stats.nans, stats.dtype) == (3, 1, 0, "int64")
    assert (int(stats.min), int(og.median(column, method="lower"))) == (big, big + 2)
    assert og.summarize([column, np.array([0])]).masked == 1
    assert og.median([column, column], axis=0, where=[True, True, False, False]).size == 4
    meter = og.Meter()
    meter.update(column)
    assert meter.compute() == stats


@settings(max_examples=25)
@given(
    st.sampled_from(sorted(FRAMES.keys() - {"reader"})),
    st.sampled_from([None, 0, 1]),
    st.sampled_from([1, 50, 17_000]),
    st.integers(0, 99),
)
def test_medians_of_frames_match_numpy(kind, axis, rows, seed):
    rng = np.random.default_rng(seed)
    values, nulls = rng.integers(-99, 99, (rows, 4)), rng.random((rows, 4)) < 0.2
    nulls[:, 0] = nulls[0] = False
    kinds = "i8", "f4", "i1", "f8"
    columns = [pa.array(values[:, i].astype(x), mask=nulls[:, i]) for i, x in enumerate(kinds)]
    frame = FRAMES[kind](pa.table(columns, list("abcd")))
    expected = np.ma.median(np.ma.array(values, mask=nulls), axis)
    assert_allclose(og.median(frame, axis, memory="1MiB"), expected, rtol=1e-14)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("second", ["f8", "i8"])
def test_frames_of_numbers_give_what_their_arrays_do(make, second):
    rng = np.random.default_rng(0)
    frame = make({"a": rng.normal(size=9), "b": rng.integers(0, 99, 9).astype(second)})
    array = np.asarray(frame)
    for options in (
        {"axis": 0},
        {"axis": -1, "keepdims": True},
        {"per": "W", "layout": "HW"},
        {"per": 1, "where": [True, False]},
        {"where": array > 0},
    ):
        assert_array_equal(og.median(frame, **options), og.median(array, **options), strict=True)
    indexed = {"axis": 0, "method": "lower", "return_index": True}
    assert_array_equal(og.median(frame, **indexed), og.median(array, **indexed))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_frames_without_nulls_are_read_in_blocks(make, axis):
    values = np.random.default_rng(0).integers(0, 99, (20_000, 4))
    frame = make(
        {kind: values[:, i].astype(kind) for i, kind in enumerate(["i8", "f4", "u1", "i2"])}
    )
    assert_array_equal(og.median(frame, axis, memory="1MiB"), np.median(values, axis), strict=True)


def test_nan_is_no_null_and_the_index_is_no_data():
    frame = pd.DataFrame({"a": [1.0, np.nan], "b": [1, 2]}, index=pd.Index([70, 5], name="id"))
    stats = og.summarize(frame, per="C")
    assert (stats.nans.tolist(), stats.masked.tolist(), stats.labels) == (
        [1, 0],
        [0, 0],
        ("a", "b"),
    )
    assert og.summarize(pa.Table.from_pandas(frame), per="C").labels == ("a", "b")
    assert og.summarize(pl.Series([1.0, np.nan, None])).nans == 1
    assert og.summarize(pd.Series([1.0, np.nan], dtype="Sparse[float]")).nans == 1


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_integers_are_never_rounded_beside_floats(make, caplog):
    integers = {"id": [2**53 + 1, 2], "even": [2**60, 0]}
    frame = make(integers | {"x": [0.5, 1.5]})
    assert og.summarize(frame, per="C").labels == ("even", "x")
    assert "lose digits beside floats (id)" in caplog.text
    assert og.summarize(make(integers), per="C").max.tolist() == [2**53 + 1, 2**60]
    with pytest.raises(DataError, match="'id' holds 9007199254740993"):
        og.summarize([frame[1:], frame], per="C")


def test_lists_give_axes():
    lists = pl.Series([[1, 2], [3, 8]], dtype=pl.Array(pl.Int32, 2))
    assert og.median(lists, axis=0).tolist() == [2, 5]
    assert og.median(pa.array([[1, 2], None, [3, 8]]), axis=0).tolist() == [2, 5]
    assert og.summarize(pl.Series([{"a": 1, "b": 2}]), per="C").labels == ("a", "b")


@pytest.mark.parametrize("kind", ["arrow", "polars", "pandas-masked"])
def test_a_column_of_booleans_picks_rows_even_of_a_square_frame(kind):
    frame = FRAMES[kind](pa.table({"a": [1, 2, 4], "b": [10, 20, 40], "c": [0, 0, 0]}))
    for where in pa.array([True, None, True]), pl.Series([True, False, True]):
        assert og.summarize(frame, per="C", where=where).mean.tolist() == [2.5, 25, 0]


def test_pandas_masks_are_aligned_by_name(caplog):
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [10.0, 20.0]}, index=["x", "y"])
    rows = pd.Series([True, False], index=["y", "x"])
    assert og.summarize(frame, where=rows).mean == 11
    assert og.summarize(frame.a, where=rows).mean == 2
    assert og.summarize(frame, where=pd.Series([True, False], index=["b", "a"])).mean == 15
    assert og.summarize(frame, where=(frame > 15).iloc[::-1, ::-1]).mean == 20
    assert not caplog.messages
    assert og.summarize(frame, where=pd.Series([True, False])).mean == 5.5
    assert "by position" in caplog.text
    texts = frame.assign(t=["p", None])
    assert og.summarize(texts, where=texts.notna()).count == 4


@pytest.mark.parametrize(
    "pool", [list, iter, lambda x: lambda: iter(x), lambda x: dict(enumerate(x))]
)
@pytest.mark.parametrize("per", ["C", 1])
def test_pooled_frames_are_matched_by_column(pool, per):
    parts = [pd.DataFrame({"a": [1], "b": [10]}), pl.DataFrame({"b": [30, None], "a": [3, 2]})]
    stats = og.summarize(pool(parts), per=per, quantiles=[0.5], keepdims=True)
    assert (stats.labels, stats.quantile(0.5).tolist()) == (("a", "b"), [[2, 20]])
    parts[1] = parts[1].rename({"a": "z"})
    if per == 1:
        assert og.summarize(pool(parts), per=per).labels is None
    else:
        with pytest.raises(DataError, match="only one has 'z'"):
            og.summarize(pool(parts), per=per)


def test_a_mask_follows_its_frame_when_that_is_rearranged():
    parts = [pd.DataFrame({"a": [1], "b": [10]}), pd.DataFrame({"b": [30], "a": [3]})]
    assert og.summarize(parts, per="C", where=[None, [False, True]]).mean.tolist() == [2, 10]


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, lambda x: pd.DataFrame(x).assign(t=1j)])
def test_a_large_frame_is_not_copied(make):
    frame = make({"a": np.arange(1 << 21), "b": np.ones(1 << 21, "f4")})
    og.summarize(frame, per="C", memory="8MiB")
    tracemalloc.start()
    stats = og.summarize(frame, per="C", memory="8MiB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20
    assert_allclose(stats.mean, [(2**21 - 1) / 2, 1], rtol=1e-12)


def test_empty_frames():
    for make in pd.DataFrame, pl.DataFrame, pa.table:
        stats = og.summarize(make({"a": np.zeros(0), "b": np.zeros(0, int)}), per="C")
        assert (stats.count.tolist(), stats.labels) == ([0, 0], ("a", "b"))
    assert og.summarize(pd.DataFrame()).count == 0
    assert og.summarize(pa.array([None, None])).masked == 2


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.DataFrame({"a": ["x"]}), {}, r"no column of numbers \(a: text\)"),
        (pl.Series(["x"]), {}, "holds text, not numbers"),
        (pd.Series([1, "x"]), {}, "holds objects, not numbers"),
        (pd.Series(pd.date_range("2020", periods=2, tz="UTC")), {}, "holds dates or times"),
        (pd.DataFrame({"a": [1]}), {"dim": "N"}, "has no named dimensions"),
        (pd.DataFrame({"a": [1]}), {"per": "a"}, "not among the letters of layout NC"),
        (pd.DataFrame({"a": [1]}), {"where": pd.Series([1])}, "where must be boolean"),
    ],
)
def test_errors(data, options, message):
    with pytest.raises(og.OgiveError, match=f"summarize: .*{message}"):
        og.summarize(data, **options)


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_frames_of_numbers_need_no_pyarrow_and_other_data_no_library():
    code = """
import sys, numpy as np, ogive as og
sys.modules["pyarrow"] = None
og.summarize([np.ones(3)], per=0), og.median(iter([np.ones(3)])), og.Meter().update([1.0])
print({"pandas", "polars", "xarray", "zarr", "h5py", "ogive.inputs.labelled"} & {*sys.modules})
import pandas as pd, polars as pl
print(og.median(pd.DataFrame({"a": pd.array([1, None, 3]), "t": list("abc")}), axis=0))
lists = pl.Series([[1, 2], None, [3, 4]], dtype=pl.Array(pl.Int32, 2))
print(og.median(pl.DataFrame({"a": [1, None, 3], "t": list("abc"), "l": lists}), axis=0))
"""
    assert run(code).splitlines() == ["set()", "[2.]", "[2. 2. 3.]"]
