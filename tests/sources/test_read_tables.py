"""Parquet, and what all tables share: choosing columns, pooling files and keeping digits."""

import json
import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_checks import LFS_POINTER, assembled, noise, refused, same, sample_of, written
from numpy.testing import assert_allclose
from PIL import Image

import ogive as og
from ogive.core.errors import BadFileError

BIG = 2**53 + 1
NAN = np.nan


def saved(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


def test_numbers_and_lists_are_named_channels(tmp_path, caplog):
    columns = {
        "name": ["a", "b", None],
        "pose": [{"x": 1, "y": 2}] * 3,
        "x": pa.array([1.5, None, NAN], pa.float32()),
        "n": [None, 2, 3],
        "state": [[1.0, None], None, [5.0, 6.0]],
        "grid": pa.array([[[1], [2]], [[3], None], None], pa.list_(pa.list_(pa.int8(), 1))),
        "tokens": [[1], [2, 3], []],
        "ok": [True, None, False],
        "price": [Decimal("0.10"), None, Decimal("19.99")],
        "code": pa.array([7, 7, 9]).dictionary_encode(),
        "nothing": pa.nulls(3),
    }
    table = og.open(saved(tmp_path / "t.parquet", columns))
    assert (table.layout, table.names) == ("NC", ("t.parquet",))
    assert " ".join(table.channels) == (
        "x n state[0] state[1] grid[0,0] grid[1,0] ok price code nothing"
    )
    assert "name: text, pose: records, tokens: lists of unequal lengths" in caplog.text
    expected = [
        [1.5, NAN, 1, NAN, 1, 2, 1, 0.1, 7, NAN],
        [NAN, 2, NAN, NAN, 3, NAN, NAN, NAN, 7, NAN],
        [NAN, 3, 5, 6, NAN, NAN, 0, 19.99, 9, NAN],
    ]
    same(pickle.loads(pickle.dumps(table))[0], expected)
    stats = og.summarize(table, per="C")
    assert stats.nans.tolist() == [1] + [0] * 9
    assert stats.masked.tolist() == [1, 1, 1, 2, 1, 2, 1, 1, 0, 3]
    assert_allclose(stats.mean[:-1], np.nanmean(np.array(expected)[:, :-1], 0), rtol=1e-12)


@pytest.mark.parametrize("group", [700, 9000, 20_000])
def test_blocks_cover_the_table_within_memory(tmp_path, group):
    values = noise((20_000, 6), "float64")
    lists = pa.FixedSizeListArray.from_arrays(values[:, 2:5].ravel(), 3)
    columns = {"a": values[:, 0], "a.b": values[:, 1], "v": lists, "z": values[:, 5]}
    path = saved(tmp_path / "t.parquet", columns, row_group_size=group)
    for limit in 1 << 15, 1 << 21:
        same(assembled(sample_of(path), limit), values)
    one, two = (
        og.summarize(path, per="C", quantiles=[0.3], memory="1MiB", threads=n) for n in (1, 2)
    )
    assert one == two
    assert_allclose(one.quantiles[0], np.quantile(values, 0.3, axis=0), rtol=1e-14)
    assert_allclose(one.std, values.std(0), rtol=1e-12)


def test_select_and_exclude_take_columns_and_files(tmp_path):
    saved(tmp_path / "a.parquet", {"x1": [1.0], "x2": [2.0], "[y]": [3.0], "xs": ["text"]})
    written(tmp_path / "b.parquet", b"broken")
    assert og.open(tmp_path, select=["x*", "a.*"], exclude="x2").channels == ("x1",)
    assert og.open(tmp_path, select="[y]", exclude="b.*").channels == ("[y]",)
    with pytest.raises(TypeError, match="'xs' holds text"):
        og.open(tmp_path, select="xs")
    with pytest.raises(ValueError, match="matches nothing; names are x1, x2"):
        og.open(tmp_path, select="z")
    with pytest.raises(ValueError, match="leaves nothing"):
        og.open(tmp_path, exclude="*")
    with pytest.raises(ValueError, match="leave unit out"):
        og.open(tmp_path, unit=True)


def test_index_columns_are_left_out_unless_selected(tmp_path):
    metadata = {"pandas": json.dumps({"index_columns": ["id", {"kind": "range"}]})}
    pq.write_table(pa.table({"x": [1.0], "id": [2]}, metadata=metadata), tmp_path / "t.parquet")
    assert og.open(tmp_path).channels == ("x",)
    assert og.open(tmp_path, select="*").channels == ("x", "id")


def test_a_real_file():
    path = Path(pa.__file__).parent / "tests/data/parquet/v0.7.1.parquet"
    if not path.exists():
        pytest.skip("this pyarrow comes without its test data")
    table = og.open(path)
    assert table.channels == ("carat", "depth", "table", "price", "x", "y", "z")
    expected = [np.mean(pq.read_table(path)[name].to_pylist()) for name in table.channels]
    assert_allclose(og.summarize(table, per="C").mean, expected, rtol=1e-12)


def test_files_pool_by_name(tmp_path):
    paths = [
        saved(tmp_path / "a.parquet", {"x": [1, 2], "y": [10.0, 20.0], "remark": ["a", "b"]}),
        saved(tmp_path / "b.parquet", {"y": [60.0], "remark": pa.nulls(1), "x": pa.nulls(1)}),
        saved(tmp_path / "c.parquet", pa.schema({"x": pa.int8(), "y": pa.int8()}).empty_table()),
        written(tmp_path / "d.csv", b"y,x\n30,4.5\n"),
    ]
    stats = og.summarize(paths, per="C")
    assert (stats.mean.tolist(), stats.masked.tolist()) == ([2.5, 30], [1, 0])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"x": [1.0]}, r"a.parquet has columns that b.parquet lacks \(v\)"),
        ({"x": [1.0], "v": [[1, 2]], "w": [1]}, r"b.parquet has columns that a.parquet lacks \(w"),
        ({"x": ["1"], "v": [[1, 2]]}, "'x' holds numbers in a.parquet but text in b.parquet"),
        ({"x": [1.0], "v": [[1, 2, 3]]}, "lists of 2 in a.parquet but lists of 3 in b.parquet"),
    ],
)
def test_unlike_columns_are_refused(tmp_path, other, cause):
    saved(tmp_path / "a.parquet", {"x": [1.0], "v": [[1, 2]]})
    saved(tmp_path / "b.parquet", other)
    with pytest.raises(ValueError, match=cause):
        og.open(tmp_path, on_error="skip")


def test_long_integers_never_lose_digits(tmp_path, caplog):
    columns = {"id": [BIG, 1], "n": pa.array([1, 2], pa.int8()), "x": [0.5, 1.5]}
    path = saved(tmp_path / "t.parquet", columns)
    assert og.open(path).channels == ("n", "x")
    assert "would lose digits beside floats (id)" in caplog.text
    same(og.open(path, exclude="x")[0], [[BIG, 1], [1, 2]])
    unannounced = saved(tmp_path / "u.parquet", columns, write_statistics=False)
    for table in og.open(path, select="*"), og.open(unannounced, on_error="skip"):
        with pytest.raises(ValueError, match=f"'id' of .* holds {BIG}, which would lose digits"):
            og.summarize(table)
    with pytest.raises(ValueError, match=f"has nulls, .* and {BIG}"):
        og.open(saved(tmp_path / "v.parquet", {"id": [BIG, None]}))[0]


def test_periods_are_dates_whether_or_not_their_type_is_registered(tmp_path, caplog):
    period = pa.field("p", pa.int64(), metadata={"ARROW:extension:name": "pandas.period"})
    schema = pa.schema([period, ("l", pa.list_(period)), ("x", pa.float64())])
    pq.write_table(pa.table([[600], [[600, 601]], [1.0]], schema=schema), tmp_path / "t.parquet")
    assert og.open(tmp_path).channels == ("x",)
    assert "p: dates or times, l: dates or times" in caplog.text


@pytest.mark.parametrize("statistics", [True, False])
def test_whole_decimals_are_integers_if_those_hold_them(tmp_path, statistics):
    for value, expected in (10**20, np.float64([[1e20]])), (BIG, np.int64([[BIG]])):
        columns = {"c": pa.array([Decimal(value)], pa.decimal128(38, 0))}
        path = saved(tmp_path / "t.parquet", columns, write_statistics=statistics)
        same(og.open(path)[0], expected)


def test_list_views_are_lists(tmp_path):
    column = pa.array([[1.0, 2.0], None, [3.0, 4.0]], pa.list_view(pa.float64()))
    try:
        path = saved(tmp_path / "t.parquet", {"v": column})
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow cannot write list views")
    same(og.open(path)[0], [[1, 2], [NAN, NAN], [3, 4]])


def test_bytes_that_stand_for_truths_are_truths(tmp_path):
    column = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, -5], pa.int8()))
    same(og.open(saved(tmp_path / "t.parquet", {"b": column}))[0], [[False], [True]])


@pytest.mark.parametrize("metadata", ["{", "[]", '{"index_columns": null}'])
def test_odd_metadata_of_pandas_is_no_damage(tmp_path, metadata):
    pq.write_table(pa.table({"x": [1.0]}, metadata={"pandas": metadata}), tmp_path / "t.parquet")
    assert og.open(tmp_path).channels == ("x",)


def test_a_wide_file_is_measured_in_groups_of_columns(tmp_path):
    values = noise((5, 1500), "float64")
    path = saved(tmp_path / "t.parquet", {f"c{i}": x for i, x in enumerate(values.T)})
    same(assembled(sample_of(path), 1 << 20), values)
    same(og.summarize(path, per="C", memory="1MiB").max, values.max(0))


def test_what_pyarrow_cannot_read_is_not_called_damaged(tmp_path):
    data = saved(tmp_path / "t.parquet", {"x": [1.0]}, compression="gzip").read_bytes()
    # In the footer, the codec follows the column's name. It is stored doubled: gzip is 2, LZO 3.
    lzo = data.replace(b"x\x15\x04", b"x\x15\x06")
    refused(written(tmp_path / "lzo.parquet", lzo), "valid, but ogive cannot read LZO")
    encrypted = written(tmp_path / "secret.parquet", b"PARE" + data[4:-4] + b"PARE")
    refused(encrypted, "valid, but ogive cannot read encrypted")


def test_nodata_is_compared_in_a_column_s_own_dtype(tmp_path):
    columns = {"a": np.float32([-999.9, 1]), "b": [-999.9, 2]}
    path = saved(tmp_path / "t.parquet", columns)
    assert og.summarize(path, per="C", nodata=-999.9).mean.tolist() == [1, 2]
    assert og.summarize(og.open(path, nodata=-999.9), per="C").mean.tolist() == [1, 2]


def test_lists_that_turn_ragged_far_down_are_refused(tmp_path):
    path = saved(tmp_path / "t.parquet", {"v": [[1.0, 2.0]] * 3000 + [[1.0], [1.0, 2.0, 3.0]]})
    refused(path, "lists of 2 and of [13] values")


def test_broken_files_are_named_and_skipped(tmp_path):
    columns = {"x": np.arange(1000.0)}
    good = saved(tmp_path / "good.parquet", columns, write_page_checksum=True).read_bytes()
    faults = {
        "is empty": b"",
        "truncated": good[:-9],
        "not a Parquet file": b"x,y\n1,2\n",
        "Git LFS": LFS_POINTER,
        r"damaged \(its footer cannot be decoded\)$": good[:-200] + bytes(192) + good[-8:],
        r"damaged \(a page fails its checksum\)$": good[:500] + bytes(8) + good[508:],
    }
    for number, (reason, data) in enumerate(faults.items()):
        with pytest.raises(BadFileError, match=f"{number}.parquet: .*{reason}"):
            og.summarize(written(tmp_path / f"{number}.parquet", data))
    stats = og.summarize(og.open(tmp_path, on_error="skip"))
    assert (stats.count, len(stats.skipped)) == (1000, len(faults))


def test_labels_beside_images_are_not_read(tmp_path):
    Image.new("L", (2, 2), 7).save(tmp_path / "a.png")
    for name in "labels.csv", "boxes.csv":
        written(tmp_path / name, b"x\n1\n" * 100)
    for path in tmp_path, tmp_path / "*":
        assert (og.open(path).names, og.open(path).channels) == (("a.png",), None)


def test_without_pyarrow_the_extra_is_named(tmp_path):
    path = written(tmp_path / "t.csv", b"x\n1\n")
    code = f"import sys, ogive; sys.modules['pyarrow'] = None; ogive.open({str(path)!r})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert 'pip install ".[tables]"' in done.stderr
