"""Histograms with given edges, against Python's exact comparisons and against NumPy."""

import json
import pickle
from bisect import bisect_left, bisect_right
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal
from oracles import DTYPES, noise, numbers

import ogive as og
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError

EDGES = [-30, -1, 0, 0, 0.1, 2, 25.5, 40]


def assert_exact(x, edges, absolute=False):
    values = numbers(x, absolute)
    places = [*(bisect_left(values, edge) for edge in edges[:-1]), bisect_right(values, edges[-1])]
    found = og.summarize(x, histogram=edges, abs=absolute).histogram
    assert found.counts.tolist() == np.diff(places).tolist()
    assert found.edges.tolist() == edges


def assert_numpys(stats, columns, edges=EDGES):
    expected = [np.histogram(column.astype("f8"), edges)[0] for column in columns.T]
    assert_array_equal(stats.histogram.counts, expected)
    assert_array_equal(stats.histogram.edges, [edges] * len(expected))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    for kind in "bits", "ties":
        x = noise(dtype, 3001, kind=kind)
        own = [float(value) for value in numbers(x)[::37]]
        wide = [-np.inf, -1e300, -1e-300, 1e-300, 1e300, np.inf]
        for edges in EDGES, own, wide, [-2, 0], [-0.0, 1], [1e300, 1e301], [-1e301, -1e300]:
            for absolute in False, True:
                assert_exact(x, edges, absolute)


@settings(max_examples=200)
@given(data=st.data(), absolute=st.booleans())
def test_edges_on_and_beside_any_values(data, absolute):
    dtype = data.draw(st.sampled_from(["f2", "f4", "f8", "i8", "u8", "i4", "u4", "i1"]))
    x = data.draw(hnp.arrays(dtype, st.integers(1, 30)))
    own = np.array(numbers(x, absolute) or [0], np.float64)
    with np.errstate(over="ignore"):
        near = np.concatenate([own, np.nextafter(own, np.inf), np.nextafter(own, -np.inf)])
    edge = st.sampled_from(near.tolist()) | st.floats(allow_nan=False)
    assert_exact(x, sorted(data.draw(st.lists(edge, min_size=2, max_size=20))), absolute)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_many_edges(dtype):
    x = noise(dtype, (20_000, 1), kind="normal")
    for edges in np.linspace(-50, 50, 5001), np.append(np.linspace(1, 1.5, 3000), 1e9):
        assert_numpys(og.summarize(x, per=1, histogram=edges), x, edges)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_every_kind_of_input(dtype, tmp_path):
    x = noise(dtype, (3000, 4), kind="normal")
    parts = np.array_split(x, 5)
    for i, part in enumerate(parts):
        np.save(tmp_path / f"{i}.npy", part)
    chunked = [da.from_array(x, chunks) for chunks in ((700, 3), (3000, 1))]
    for data in x, parts, tmp_path, lambda: iter(parts), iter(parts), *chunked:
        stats = og.summarize(data, per=1, histogram=EDGES, quantiles=[0.5])
        assert_numpys(stats, x)
        assert_array_equal(stats.quantile(0.5), np.median(x, 0))


def test_many_slices_in_any_order_with_values_left_out():
    x = noise("f4", (40, 70, 90), kind="ties").transpose(2, 0, 1)
    options = {"per": (0, 2), "where": x != 1, "nodata": 2, "memory": "1MiB"}
    stats = og.summarize(x, histogram=EDGES, **options)
    columns = np.where((x == 1) | (x == 2) | np.isnan(x), 1000, x).transpose(1, 0, 2)
    assert_array_equal(
        stats.histogram.counts[::9, 5], [np.histogram(c, EDGES)[0] for c in columns[:, ::9, 5].T]
    )
    assert stats.histogram.counts.sum() == (columns != 1000).sum()
    assert_array_equal(stats.masked, og.summarize(x, **options).masked)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
def test_the_unit_scale(dtype, tmp_path):
    top = np.iinfo(dtype).max
    x = np.concatenate([noise(dtype, (500, 1)), [[0], [top]]]).astype(dtype)
    np.save(tmp_path / "a.npy", x)
    for edges in np.linspace(0, 1, 256), np.sort(x[:50, 0] / top):
        assert_numpys(
            og.summarize(og.open(tmp_path, unit=True), per=1, histogram=edges), x / top, edges
        )


@pytest.mark.parametrize(("dtype", "options"), [("f4", {}), ("i2", {"quantiles": [0.5]})])
def test_meters_merge_and_are_restored(dtype, options):
    x = noise(dtype, (6000, 3), kind="normal")
    first, second, loaded = (
        og.Meter(per=1, histogram=np.array(EDGES), **options) for _ in range(3)
    )
    for i, batch in enumerate(np.split(x, 10)):
        (first if i % 2 else second).update(batch)
    loaded.load_state_dict(first.state_dict())
    loaded.merge(pickle.loads(pickle.dumps(second)))
    assert_numpys(loaded.compute(), x)
    for other in True, False, EDGES[1:]:
        with pytest.raises(ArgumentError, match="the other meter has histogram="):
            loaded.merge(og.Meter(per=1, histogram=other, **options))


def test_a_meter_widens_its_dtype_and_keeps_its_own_edges():
    batches = [noise(dtype, (500, 2), kind="normal") for dtype in ("f2", "f8", "f4")]
    meter = og.Meter(per=1, histogram=(edges := np.array(EDGES)))
    edges[:] = 0
    for batch in batches:
        meter.update(batch)
    assert_numpys(meter.compute(), np.concatenate(batches))


@pytest.mark.parametrize("call", [og.Meter, lambda **options: og.summarize([1.0], **options)])
def test_bad_edges(call):
    for wrong in 10, None, "auto", [[0, 1]], [False, True], ["a", "b"]:
        with pytest.raises(
            ArgumentTypeError, match="histogram must be True or False, or the edges"
        ):
            call(histogram=wrong)
    for wrong, text in (
        ([], "at least two"),
        ([1], "at least two"),
        ([0, 2, 1], "1.0 follows 2.0"),
        ([0, np.nan], "nan follows 0.0"),
        ([0, 2**53 + 1], "float64 cannot hold"),
    ):
        with pytest.raises(ArgumentError, match=text):
            call(histogram=wrong)


def test_too_many_edges_for_memory():
    with pytest.raises(ArgumentError, match=r"10,000 edges.*memory='2MiB'"):
        og.summarize([1.0], histogram=range(10_000), memory="1MiB")
    assert og.summarize([1.0], histogram=range(10_000), memory="2MiB").histogram.counts[1] == 1


def test_the_file_is_of_format_2(tmp_path):
    x, edges = np.array([[1, 5], [2, 5], [6, 9]]), [-np.inf, 2, 6]
    stats = og.summarize(x, per=1, histogram=edges)
    assert replace(stats, histogram=None, edges=None) == og.summarize(x, per=1)
    assert "histogram" in repr(stats)
    stats.save(path := tmp_path / "stats.json")
    content = json.loads(path.read_text())
    assert (content["format"], content["edges"]) == (2, ["-inf", 2, 6])
    assert content["histogram"]["counts"] == [[1, 2], [0, 2]]
    assert og.Stats.load(path) == stats == pickle.loads(pickle.dumps(stats))
    with pytest.raises(DataError, match='"edges" cannot be'):
        og.Stats.from_dict(content | {"edges": 3})
    chosen = og.summarize(x, histogram=True)
    assert (chosen.edges, chosen.to_dict()["format"]) == (None, 1)
    for empty in np.empty((0, 2)), np.empty((2, 0)):
        stats = og.summarize(empty, per=1, histogram=edges)
        assert_array_equal(stats.histogram.counts, np.zeros((empty.shape[1], 2)))
        assert og.Stats.from_dict(stats.to_dict()) == stats
