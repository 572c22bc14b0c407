"""Arrow files, in both formats, read as the same table does in Parquet."""

import io
import pickle
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_checks import assembled, noise, refused, same, sample_of, written

import ogive as og

ROWS = 600
TABLE = pa.table(
    {
        "city": pa.array([f"c{i // 250}" for i in range(ROWS)]).dictionary_encode(),
        "x": pa.array(noise(ROWS, "f8"), mask=noise(ROWS, bool)),
        "record": [{"a": 1, "b": [2]}] * ROWS,
        "joints": noise((ROWS, 3), "f4").tolist(),
        "ragged": [[1]] * (ROWS - 1) + [[1, 2]],
        "id": np.arange(ROWS) + 2**60,
        "price": [Decimal("1.25")] * ROWS,
        "w": np.arange(ROWS) % 4,
        "ok": noise(ROWS, bool, 1),
    }
)
every_form = pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])


def encoded(new, table=TABLE, **options):
    with new(data := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as file:
        file.write_table(table, 70)
    return data.getvalue()


@every_form
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_it_reads_as_parquet_does(tmp_path, caplog, new, compression):
    pq.write_table(TABLE, tmp_path / "t.parquet")
    expected, notes = og.open(tmp_path / "t.parquet"), caplog.messages
    caplog.clear()
    path = written(tmp_path / "t.arrow", encoded(new, compression=compression))
    found = pickle.loads(pickle.dumps(og.open(path)))
    assert (found.channels, caplog.messages) == (expected.channels, notes)
    same(found[0], expected[0])
    same(assembled(sample_of(path, select="joints"), 500), expected[0][:, 1:4])
    options = {"per": "C", "by": "city", "weights": "w", "where": "ok", "quantiles": [0.5]}
    ours, theirs = og.summarize(found, **options), og.summarize(expected, **options)
    assert ours.groups == theirs.groups
    np.testing.assert_allclose(ours.mean, theirs.mean, rtol=1e-12)
    np.testing.assert_allclose(ours.quantiles, theirs.quantiles, rtol=1e-12)
    np.testing.assert_allclose(*(og.summarize(x, per="C", cov=True).cov for x in (found, expected)))


@pytest.mark.parametrize("deltas", [False, True])
def test_dictionaries_that_change_within_a_stream(tmp_path, deltas):
    labels = [["a", "b"], ["a", "b", "c"], ["c", "a"], ["c", "a"]]
    tables = [pa.table({"k": pa.array(x).dictionary_encode(), "x": [1] * len(x)}) for x in labels]
    data = encoded(pa.ipc.new_stream, pa.concat_tables(tables), emit_dictionary_deltas=deltas)
    stats = og.summarize(written(tmp_path / "t.arrows", data), by="k")
    assert dict(zip(stats.groups, stats.count.tolist(), strict=True)) == {"a": 4, "b": 2, "c": 3}


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream"])
def test_what_polars_writes(tmp_path, write):
    frame = pl.DataFrame(
        {"k": ["a", "b", "a"], "t": ["long enough to lie apart"] * 3, "x": [1, 2, 5]}
    )
    getattr(frame.cast({"k": pl.Categorical}), write)(tmp_path / "t.ipc")
    same(og.summarize(tmp_path / "t.ipc", by="k").mean, [3.0, 2.0])


def test_what_pandas_writes(tmp_path):
    TABLE.select(["w"]).to_pandas().iloc[[5, 2, 7]].to_feather(tmp_path / "t.feather")
    same(og.open(tmp_path)[0], [[1], [2], [3]])


@every_form
def test_no_rows(tmp_path, new):
    path = written(tmp_path / "t.arrow", encoded(new, TABLE.select(["w", "joints"])[:0]))
    assert og.summarize(path).count == 0


@every_form
def test_broken_files_are_named(tmp_path, new):
    data = encoded(new)
    for size in 20, len(data) // 2, len(data) - 1:
        refused(written(tmp_path / f"{size}.arrow", data[:size]), "truncated")
    refused(written(tmp_path / "a.arrow", b"x,y\n1,2\n"), "not an Arrow file")
    refused(written(tmp_path / "b.feather", b"FEA1" + bytes(99)), "valid, but .*version 1")


@every_form
def test_a_changed_byte_gives_values_or_an_error(tmp_path, new):
    data, refusals = encoded(new, TABLE.select(["city", "joints"])[:2]), 0
    for at in range(0, len(data), 5):
        path = written(tmp_path / f"{at}.arrow", data[:at] + b"\x7f" + data[at + 1 :])
        try:
            og.open(path)[0]
        except og.OgiveError:
            refusals += 1
    assert refusals > 20


def test_a_stream_that_was_not_closed_or_is_followed_by_another(tmp_path, caplog):
    data = encoded(pa.ipc.new_stream, TABLE.select(["w"]))
    assert og.summarize(written(tmp_path / "a.arrow", data[:-8])).count == ROWS
    assert "lacks the mark that ends" in caplog.text
    refused(written(tmp_path / "b.arrow", data + data), "more data follows")
