"""pyarrow and pandas write every column type that they can, and ogive must read what they read."""

import csv
import datetime as dt
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]


def integers(name):
    limits = np.iinfo(name)
    return pa.array([max(limits.min, -(2**53)), min(limits.max, 2**53), None, 7], name)


def floats(name):
    values = np.array([np.finfo(name).smallest_subnormal, -1.1, 0, np.nan], name)
    return pa.array(values, mask=np.array([False, False, True, False]))


def decimals(kind):
    """The greatest value of the type, or of a narrow integer that floats hold, and small ones."""
    top = Decimal((0, (9,) * kind.precision, -kind.scale))
    top = Decimal(10**15) if not kind.scale and 15 < kind.precision < 20 else top
    return pa.array([top, top.copy_negate(), None, Decimal((0, (1,), -kind.scale))], kind)


DECIMALS = [
    getattr(pa, f"decimal{bits}")(precision, scale)
    for bits, precisions in {32: [9], 64: [18], 128: [5, 19, 38], 256: [20, 76]}.items()
    for precision in precisions
    for scale in (0, 2, precision)
    if hasattr(pa, f"decimal{bits}")
]
NUMBERS = {
    **{name: integers(name) for name in INTEGERS},
    **{name: floats(name) for name in FLOATS},
    **{str(kind): decimals(kind) for kind in DECIMALS},
    "small decimal128(38, 0)": pa.array(map(Decimal, [1, -2, 3, 4]), pa.decimal128(38, 0)),
    "bool": pa.array([True, False, None, True]),
    "bool8": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1, 0, None, -5], "int8")),
}
OTHERS = {
    **{str(x): pa.array(["1", "2", None, "4"], x) for x in (pa.string(), pa.large_string())},
    **{str(x): pa.array([b"1", b"2", None, b"4"], x) for x in (pa.binary(), pa.binary(1))},
    **{str(x): pa.array([1, 2, None, 4], x) for x in (pa.date32(), pa.time32("s"))},
    **{
        str(x): pa.array([0, 86_400_000, None, 0], x)
        for x in (pa.date64(), pa.time64("ns"), pa.timestamp("ms", "UTC"), pa.duration("ns"))
    },
    "string_view": pa.array(["1", "2", None, "4"], pa.string_view()),
    "text dictionary": pa.array(["1", "2", None, "1"]).dictionary_encode(),
    "uuid": pa.array([uuid.UUID(int=i).bytes for i in range(4)], pa.uuid()),
    "struct": pa.array([{"a": 1, "b": {"c": 2.0, "d": 3}}] * 4),
    "map": pa.array([[(1, 2.0)]] * 4, pa.map_(pa.int8(), pa.float64())),
    "period": pa.array(pd.period_range("2020-01", periods=4, freq="M").array),
    "interval": pa.array(pd.interval_range(0, 4).array),
}
LISTS = {
    "alone": None,
    "list": pa.list_,
    "large_list": pa.large_list,
    "fixed_size_list": lambda kind: pa.list_(kind, 2),
    "list_view": pa.list_view,
    "large_list_view": pa.large_list_view,
}
WRITERS = {
    "default": {},
    "bare": {"store_schema": False, "write_statistics": False, "use_dictionary": False},
    "small groups": {"row_group_size": 1, "data_page_version": "2.0", "compression": "zstd"},
    "integer decimals": {"store_decimal_as_integer": True, "version": "1.0"},
}


def in_lists(array, nesting):
    """Return four lists of two, of which the third is null."""
    if nesting == "alone":
        return array
    values, nulls = array.take([0, 1, 2, 3, 0, 0, 3, 1]), pa.array([False, False, True, False])
    if nesting == "fixed_size_list":
        return pa.FixedSizeListArray.from_arrays(values, 2, mask=nulls)
    kind = type(pa.array([], LISTS[nesting](pa.int8())))
    if "view" in nesting:
        return kind.from_arrays([0, 2, 4, 6], [2, 2, 0, 2], values, mask=nulls)
    return kind.from_arrays([0, 2, 4, 4, 6], values, mask=nulls)


def written(path, column, **options):
    """Write `column` between two others, and return it as pyarrow reads it."""
    try:
        pq.write_table(pa.table({"t": ["a"] * 4, "c": column, "x": [1.0] * 4}), path, **options)
        return pq.read_table(path)["c"]
    except pa.ArrowException as error:
        pytest.skip(f"pyarrow cannot write and read this: {error}")


def assert_reads(path, cells, **options):
    """Compare column c with Python's `cells`, as an array and as statistics."""
    width = max(np.size(cell) for cell in cells)
    flat = [[None] * width if x is None else np.ravel(np.array(x, object)) for x in cells]
    nulls = np.array([[x is None or x is pd.NA for x in row] for row in flat])
    expected = np.where(nulls, np.nan, np.array(flat, object)).astype(float)
    table = og.open(path, select="c", **options)
    assert_array_equal(table[0].astype(float), expected)
    stats = og.summarize(table, per="C")
    assert_array_equal(stats.masked, nulls.sum(0))
    assert_array_equal(stats.count, (~np.isnan(expected)).sum(0))
    assert_array_equal(stats.max.astype(float), np.fmax.reduce(expected))


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("nesting", LISTS)
@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers(tmp_path, kind, nesting, writer):
    path = tmp_path / "t.parquet"
    column = written(path, in_lists(NUMBERS[kind], nesting), **WRITERS[writer])
    assert_reads(path, column.to_pylist())
    assert og.open(path).channels[-1] == "x"


@pytest.mark.parametrize("nesting", LISTS)
@pytest.mark.parametrize("kind", OTHERS)
def test_what_is_no_number_is_left_out(tmp_path, caplog, kind, nesting):
    if kind == "string_view" and nesting != "alone":
        pytest.skip("pyarrow cannot take from these")
    written(path := tmp_path / "t.parquet", in_lists(OTHERS[kind], nesting))
    assert og.open(path)[0].tolist() == [[1.0]] * 4
    assert "left out 2 columns without numbers" in caplog.text


@pytest.mark.parametrize("inner", list(LISTS)[1:])
@pytest.mark.parametrize("outer", list(LISTS)[1:])
def test_lists_of_lists(tmp_path, outer, inner):
    rows = np.arange(16.0).reshape(4, 2, 2).tolist()
    column = pa.array(rows, LISTS[outer](LISTS[inner](pa.float32())))
    assert_reads(path := tmp_path / "t.parquet", written(path, column).to_pylist())
    assert og.open(path).channels[:4] == ("c[0,0]", "c[0,1]", "c[1,0]", "c[1,1]")


@pytest.mark.parametrize("kind", ["int8", "uint64", "float32", "decimal128(5, 2)"])
def test_dictionaries(tmp_path, kind):
    column = written(path := tmp_path / "t.parquet", NUMBERS[kind].dictionary_encode())
    assert_reads(path, column.to_pylist())


def test_tensors(tmp_path):
    values = np.arange(24, dtype="f4").reshape(4, 2, 3)
    written(path := tmp_path / "t.parquet", pa.FixedShapeTensorArray.from_numpy_ndarray(values))
    assert_reads(path, values.tolist())


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
@pytest.mark.parametrize("encoding", ["PLAIN", "BYTE_STREAM_SPLIT", "DELTA_BINARY_PACKED"])
def test_encodings(tmp_path, compression, encoding):
    options = {"compression": compression, "column_encoding": {"c": encoding}}
    path = tmp_path / "t.parquet"
    assert_reads(path, written(path, NUMBERS["int32"], use_dictionary=False, **options).to_pylist())


DAYS = pd.date_range("2020-01-01", periods=4)
PANDAS_NUMBERS = {
    **{x: pd.array([1, 0, None, 1], x) for x in ("Int8", "UInt64", "Float32", "boolean")},
    **{x: pd.array([1, 0, None, 1], f"{x}[pyarrow]") for x in ("int16", "double")},
    "float16": np.float16([0.1, 2, 3, 4]),
    "category": pd.Categorical([30, 10, 20, 10]),
    "objects": [Decimal("1.10"), None, Decimal("-3"), Decimal("1e3")],
    "arrays": list(np.arange(8.0).reshape(4, 2)),
}
PANDAS_OTHERS = {
    **{f"period[{x}]": DAYS.to_period(x) for x in ("D", "M", "Y", "s")},
    "category of periods": pd.Categorical(DAYS.to_period("D")),
    "category of intervals": pd.cut([1, 2, 3, 4], 2),
    "category of dates": pd.Categorical(DAYS),
    "category of text": pd.Categorical(list("1212")),
    "interval": pd.interval_range(0.0, 4.0),
    "datetime": DAYS.tz_localize("UTC"),
    "timedelta": DAYS - DAYS[0],
    "time": [dt.time(i) for i in range(4)],
    "string": pd.array(list("1234"), "string"),
}


def framed(path, frame):
    try:
        frame.to_parquet(path)
    except pa.ArrowException as error:
        pytest.skip(f"pandas cannot write this: {error}")
    return path


@pytest.mark.parametrize("kind", PANDAS_NUMBERS)
def test_numbers_of_pandas(tmp_path, kind):
    path = framed(tmp_path / "t.parquet", pd.DataFrame({"c": PANDAS_NUMBERS[kind]}))
    assert_reads(path, pd.read_parquet(path)["c"].tolist())


@pytest.mark.parametrize("kind", PANDAS_OTHERS)
def test_other_types_of_pandas_are_left_out(tmp_path, kind):
    path = framed(tmp_path / "t.parquet", pd.DataFrame({"c": PANDAS_OTHERS[kind], "x": 1.0}))
    assert og.open(path).channels == ("x",)


def test_extension_types_are_known_without_pandas(tmp_path):
    columns = {"p": OTHERS["period"], "l": in_lists(OTHERS["period"], "list"), "x": [1.0] * 4}
    pq.write_table(pa.table({**columns, "i": OTHERS["interval"]}), path := tmp_path / "t.parquet")
    code = f"import ogive; print(ogive.open({str(path)!r}).channels)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "('x',)\n"


@pytest.mark.parametrize("names", [["a", "b"], [0, 1], [("a", "x"), ("a", "y")]])
@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 13, 2),
        pd.Index([3, 1, 4, 1]),
        pd.Index([0.5, 1, 2, 3], name="a"),
        pd.Index([3, 1, 4, 1], name=7),
        pd.MultiIndex.from_product([[1, 2], [3, 4]], names=["run", None]),
        DAYS.to_period("M"),
        pd.CategoricalIndex([1, 2, 1, 2]),
    ],
    ids=lambda index: type(index).__name__,
)
@pytest.mark.filterwarnings("ignore:The DataFrame has non-str index name")
def test_indexes_are_left_out(tmp_path, index, names):
    frame = pd.DataFrame(np.arange(8.0).reshape(4, 2), index, pd.Index(names))
    assert_array_equal(og.open(framed(tmp_path / "t.parquet", frame))[0], frame.to_numpy())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("delimiter", ",;\t| :")
@pytest.mark.parametrize("header", [True, False])
def test_csv_of_pandas(tmp_path, header, delimiter, decimal, quoting, encoding):
    rng = np.random.default_rng(0)
    texts = rng.choice(["año", 'a "b"', "c, d; e", "two\nlines", "it's"], 30)
    frame = pd.DataFrame({"größe": rng.normal(size=30), "t": texts, "n": rng.integers(0, 9999, 30)})
    frame.loc[3, "größe"] = np.nan
    written = {"decimal": decimal, "quoting": quoting, "encoding": encoding, "header": header}
    frame.to_csv(path := tmp_path / "t.csv", sep=delimiter, index=False, **written)
    told = {"delimiter": delimiter, "decimal": decimal, "header": header, "quote": '"'}
    for options in [told] + [{}] * (delimiter in ",;\t|"):
        table = og.open(path, **options)
        assert table.channels == (("größe", "n") if header else ("0", "2"))
        assert_allclose(table[0], frame[["größe", "n"]], rtol=0)


@pytest.mark.parametrize("row", range(4))
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_header_counts_rows_as_pandas_does(tmp_path, row, ending):
    text = '\n"a\nb",c\n  \n1,2\n\n\n3,4\n5,6\n7,8\n'
    (path := tmp_path / "t.csv").write_bytes(text.replace("\n", ending).encode())
    frame, table = pd.read_csv(path, header=row), og.open(path, header=row)
    assert table.channels == tuple(frame.columns)
    assert_array_equal(table[0], frame.to_numpy())
