"""Copying a table's columns side by side, against Arrow's own conversion of each."""

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from file_checks import assembled, same, sample_of
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive.core import dtypes
from ogive.core.errors import DataError
from ogive.sources.tables.joining import plain_columns

REACH = 2**51


def joined(arrays, name):
    dtype = dtypes.named(name)
    size = len(arrays) * len(arrays[0]) * dtype.itemsize
    memory = np.full(size + 64, 7, np.uint8)
    found = plain_columns(arrays, dtype, memory[:size])
    assert (memory[size:] == 7).all()
    return found


@pytest.mark.parametrize("name", ["uint8", "int16", "float32", "int64", "float64"])
def test_values_and_nulls_at_every_offset_and_length(name):
    rng = np.random.default_rng(0)
    kinds = [name, "int64" if name == "float64" else name] * 3
    whole = [
        pa.array(rng.integers(-99, 99, 120).astype(kind), mask=rng.random(120) < share)
        for kind, share in zip(kinds, [0.3, 0, 0, 0.5, 1, 0], strict=True)
    ]
    for offset in range(10):
        for rows in 1, 3, 8, 9, 32, 71, 120 - offset:
            arrays = [array.slice(offset, rows) for array in whole]
            values, hidden = joined(arrays, name)
            assert values.dtype == name
            shown = np.where(hidden, None, values.astype(object))
            assert shown.T.tolist() == [array.to_pylist() for array in arrays]
    assert joined(whole[1:3], name)[1] is None


@pytest.mark.parametrize("row", [0, 7, 10])
def test_integers_become_floats_only_within_reach(row):
    integers = np.zeros(11, np.int64)
    for integers[row] in -REACH, -1, 0, REACH - 1:
        values, _ = joined([pa.array(integers)], "float64")
        assert values.tobytes() == integers.astype(float).tobytes()
    for integers[row] in -(2**63), -REACH - 1, REACH, 2**53 + 1, 2**63 - 1:
        assert joined([pa.array(integers)], "float64") is None


def test_other_columns_are_declined():
    floats = pa.array([1.0, 2.0])
    for other in pa.array([1, 2], pa.uint64()), floats.dictionary_encode(), floats[:1]:
        assert joined([floats, other], "float64") is None
    assert joined([pa.array([True]), pa.array([False])], "bool") is None


def test_large_integers_are_read_if_floats_hold_them(tmp_path):
    path, held = tmp_path / "t.parquet", [1, 2**52 + 1, -(2**53)]
    pq.write_table(pa.table({"x": [0.5, None, 1], "n": held}), path)
    same(og.open(path)[0], [[0.5, 1], [np.nan, held[1]], [1, held[2]]])
    pq.write_table(pa.table({"x": [0.5, 1], "n": [1, 2**53 + 1]}), path, write_statistics=False)
    with pytest.raises(DataError, match=str(2**53 + 1)):
        og.summarize(path, per="C")


@pytest.mark.parametrize(
    ("name", "write"), [("t.parquet", pq.write_table), ("t.feather", pa.feather.write_feather)]
)
def test_a_file_in_many_slabs(tmp_path, name, write):
    rng = np.random.default_rng(0)
    values = rng.integers(-1000, 1000, (1001, 70))
    hidden = (rng.random(values.shape) < 0.1) & (np.arange(70) % 3 == 1)
    columns = {
        f"c{i}": pa.array(values[:, i] * (1 if i % 2 else 1.0), mask=hidden[:, i])
        for i in range(70)
    }
    write(pa.table(columns), tmp_path / name)
    assert_array_equal(assembled(sample_of(tmp_path / name), 30_000)[~hidden], values[~hidden])
    stats = og.summarize(tmp_path / name, per="C", memory="1MiB")
    assert_array_equal(stats.masked, hidden.sum(0))
    assert_allclose(stats.std, np.ma.array(values, mask=hidden).std(0), rtol=1e-12)
