"""`each=True` gives what a call on each sample alone gives."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import ogive as og

ARRAYS = {"b": np.arange(12.0).reshape(4, 3), "a": np.arange(6, dtype="i2").reshape(2, 3) - 2}


@pytest.mark.parametrize("options", [{}, {"per": 1, "quantiles": [0.5]}, {"axis": 1, "abs": True}])
def test_arrays_and_files(options, tmp_path):
    expected = {name: og.summarize(x, **options) for name, x in ARRAYS.items()}
    found = og.summarize(ARRAYS, each=True, **options)
    assert (found, list(found)) == (expected, ["b", "a"])
    listed = og.summarize(list(ARRAYS.values()), each=True, **options)
    assert listed == dict(enumerate(expected.values()))
    np.savez(tmp_path / "both.npz", **ARRAYS)
    assert og.summarize(tmp_path / "both.npz", each=True, **options) == expected


def test_each_has_its_own_mask(tmp_path):
    np.savez(tmp_path / "both.npz", **ARRAYS)
    where = {"a": ARRAYS["a"] > 0, "b": None}
    for data in ARRAYS, tmp_path / "both.npz":
        found = og.summarize(data, each=True, where=where)
        assert (found["a"].mean, found["b"].mean) == (2, 5.5)


def test_a_batch_brings_its_layout():
    batch = og.Batch([np.full((2, 2, 3), [1, 2, 3]), np.zeros((1, 2, 3), int)], layout="HWC")
    found = og.summarize(batch, per="C", each=True)
    assert [stats.mean.tolist() for stats in found.values()] == [[1, 2, 3], [0, 0, 0]]


def test_broken_files_are_left_out(tmp_path):
    Image.new("L", (2, 2), 7).save(tmp_path / "good.png")
    (tmp_path / "bad.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    found = og.summarize(og.open(tmp_path, on_error="skip"), each=True)
    assert {name: stats.mean for name, stats in found.items()} == {"good.png": 7}
    with pytest.raises(og.OgiveError, match=r"^summarize: cannot read .*bad\.png"):
        og.summarize(tmp_path, each=True)


@pytest.mark.parametrize("per", [None, "C"])
def test_columns_keep_their_own_dtypes(per, tmp_path):
    table = pa.table({"x": [0.5, 1.5], "id": [2**60 + 1, None], "y": [1.0, 5.0]})
    pq.write_table(table, tmp_path / "t.parquet")
    found = og.summarize(tmp_path / "t.parquet", per=per, each=True)
    assert {name: x.max.item() for name, x in found.items()} == {"x": 1.5, "id": 2**60 + 1, "y": 5}
    assert [x.masked for x in found.values()] == [0, 1, 0]
    assert all(og.Stats.from_dict(json.loads(json.dumps(x.to_dict()))) == x for x in found.values())


def test_the_columns_of_a_frame():
    table = pa.table({"x": [0.5, 1.5], "name": ["a", "b"], "n": [3, None]})
    for frame in table, table.to_pandas():
        found = og.summarize(frame, each=True)
        assert {name: stats.mean for name, stats in found.items()} == {"x": 1, "n": 3}
    with pytest.raises(ValueError, match="measures a frame's columns"):
        og.summarize(table, per="N", each=True)


def test_one_array_has_no_names():
    with pytest.raises(TypeError, match="summarize: each=True needs files, or a list or dict"):
        og.summarize(np.ones(3), each=True)
    with pytest.raises(TypeError, match="each must be True or False"):
        og.summarize(ARRAYS, each="yes")
