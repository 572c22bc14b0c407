"""`Stats.labels`, `to_pandas` and `to_xarray`."""

import dataclasses
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal

import ogive as og
from ogive.core.errors import MissingExtraError
from ogive.stats import conversions
from ogive.stats.fields import Field

VALUES = np.random.default_rng(0).normal(size=(5, 2, 3))
FRAME = pd.DataFrame(VALUES[:, 0], columns=["a", "b", "c"])


def test_table_files_are_labelled_in_the_order_of_their_results(tmp_path):
    (path := tmp_path / "t.csv").write_text("price,qty\n100,1\n")
    stats = og.summarize(og.open(path, select=["qty", "price"]), per="C")
    assert dict(zip(stats.labels, stats.mean, strict=True)) == {"price": 100, "qty": 1}
    assert og.summarize(path).labels is og.summarize(path, per="N").labels is None


@pytest.mark.parametrize(("names", "labels"), [(["red", ""], ("red", "1")), (["", ""], None)])
def test_rasters_are_labelled_by_their_bands(tmp_path, names, labels):
    items = (f'<Item role="description" sample="{i}">{x}</Item>' for i, x in enumerate(names))
    tag = 42112, "s", 0, f"<GDALMetadata>{''.join(items)}</GDALMetadata>"
    options = {"photometric": "minisblack", "planarconfig": "contig", "extratags": [tag]}
    tifffile.imwrite(tmp_path / "b.tif", np.ones((4, 4, 2), "f4"), **options)
    (tmp_path / "a.tif").write_bytes(b"broken")
    assert og.summarize(og.open(tmp_path, on_error="skip"), per="C").labels == labels


def test_labels_are_plain_values():
    columns = [np.int64(1), np.float32(0.5), np.nan, pd.Timestamp("2020-01-02"), ("a", 1), b"x"]
    labels = og.summarize(pd.DataFrame([range(6)], columns=columns), per="C").labels
    assert labels == (1, 0.5, "nan", "2020-01-02T00:00:00", "a, 1", "x")
    assert {type(label) for label in labels} == {int, float, str}


def test_labels_are_compared_if_both_results_have_them():
    stats = og.summarize(FRAME, per=1)
    assert stats == dataclasses.replace(stats, labels=None)
    assert stats != dataclasses.replace(stats, labels=("x", "y", "z"))


@pytest.mark.parametrize("keepdims", [False, True])
def test_to_pandas_matches_describe(keepdims):
    options = {"quantiles": [0.25, 0.5, 0.75], "ddof": 1, "moments": 4, "histogram": True}
    found = og.summarize(FRAME, per="C", keepdims=keepdims, **options).to_pandas()
    expected = FRAME.describe().T
    pd.testing.assert_frame_equal(
        found[expected.columns], expected, check_dtype=False, check_names=False
    )
    assert set(found) - set(expected) == {"nans", "masked", "var", "skew", "kurtosis"}
    found.loc["a", "mean"] = 0  # It is a copy, and so can be written.


def test_results_without_names():
    assert og.summarize([1, 3]).to_pandas()["mean"].tolist() == [2]
    assert og.summarize([1, 3]).to_xarray()["mean"].item() == 2
    stats = og.summarize(VALUES, axis=0)
    assert stats.to_pandas().loc[(1, 2), "max"] == VALUES[:, 1, 2].max()
    assert stats.to_xarray()["max"].dims == ("dim_0", "dim_1")
    assert og.summarize(VALUES, per=1).to_xarray()["max"].dims == ("channel",)


def test_to_xarray_keeps_dimensions_and_coordinates(tmp_path):
    coords = {"time": pd.date_range("2020", periods=2), "x": ("x", [1, 2, 4], {"units": "m"})}
    data = xr.DataArray(VALUES, coords, ("run", "time", "x"))
    greatest = data.reduce(np.max, "run")
    stats = og.summarize(data, dim="run", quantiles=[0.5, 1], histogram=True)
    found = pickle.loads(pickle.dumps(stats)).to_xarray()
    xr.testing.assert_identical(found["max"], greatest.rename("max"))
    with xr.set_options(use_numbagg=False):  # xarray would spend many seconds compiling with it.
        xr.testing.assert_allclose(found["quantiles"], data.quantile([0.5, 1], "run"))
    assert_array_equal(found["histogram_counts"].sum("bin"), found["count"])
    assert found["histogram_edges"].dims == ("time", "x", "edge")
    assert_array_equal(stats.to_pandas()["max"], greatest.to_series())
    assert stats.to_pandas().index.equals(greatest.to_series().index)
    found.to_netcdf(tmp_path / "stats.nc", engine="netcdf4")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "stats.nc", engine="netcdf4"), found)
    kept = og.summarize(data, per="x", keepdims=True)
    assert kept.to_xarray()["max"].sizes == {"run": 1, "time": 1, "x": 3}
    assert kept.to_pandas().index.tolist() == [1, 2, 4]


def test_a_matrix_between_channels(monkeypatch):
    monkeypatch.setattr(conversions, "FIELDS", (*conversions.FIELDS, Field("pairs")))
    stats = og.summarize(FRAME, per="C")
    vars(stats)["pairs"] = np.arange(9.0).reshape(3, 3)
    assert "pairs" not in stats.to_pandas()
    assert stats.to_xarray()["pairs"].sel(channel="b", channel_2="c") == 5


@pytest.mark.parametrize("library", ["pandas", "xarray"])
def test_a_missing_library_is_named(monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(MissingExtraError, match=f"pip install {library}"):
        getattr(og.summarize([1]), f"to_{library}")()
