"""Every statistic of a frame or a lazy array equals that of the same values in an array."""

import json

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import zarr

import ogive as og

EDGES = [-1, 0, 0.5, 3]
OPTIONS = {"cov": True, "moments": 4, "histogram": EDGES, "quantiles": [0.5]}
X = np.random.default_rng(0).standard_normal((60_000, 5)) @ np.triu(np.ones((5, 5)))
COLUMNS = {name: X[:, i].copy() for i, name in enumerate("abcde")}


def in_hdf5(folder):
    return h5py.File(folder / "x.h5", "w").create_dataset("x", data=X, chunks=(7000, 2))


KINDS = {
    "pandas": lambda _: pd.DataFrame(COLUMNS).astype("Float64"),
    "polars": lambda _: pl.DataFrame(COLUMNS),
    "arrow": lambda _: pa.table(COLUMNS),
    "xarray": lambda _: xr.DataArray(X, {"band": list("abcde")}, ("time", "band")),
    "dask": lambda _: xr.DataArray(X, dims=("time", "band")).chunk(time=9000, band=2),
    "zarr": lambda _: zarr.create_array({}, data=X, chunks=(60_000, 1)),
    "hdf5": in_hdf5,
}


def check(stats):
    np.testing.assert_allclose(stats.cov, np.cov(X.T, ddof=0), rtol=1e-11)
    np.testing.assert_array_equal(stats.quantiles[0], np.median(X, 0))
    np.testing.assert_array_equal(stats.histogram.counts, [np.histogram(x, EDGES)[0] for x in X.T])
    np.testing.assert_allclose(stats.skew, og.summarize(X, per=1, moments=4).skew, atol=1e-10)
    assert og.Stats.from_dict(json.loads(json.dumps(stats.to_dict()))) == stats
    assert stats.to_pandas()["mean"].tolist() == stats.mean.tolist()
    np.testing.assert_array_equal(stats.to_xarray()["corr"], stats.corr)
    assert "kurtosis" in repr(stats)


@pytest.mark.parametrize("memory", ["1GiB", "2MiB"])
@pytest.mark.parametrize("kind", KINDS)
def test_one_call(kind, memory, tmp_path):
    check(og.summarize(KINDS[kind](tmp_path), per=1, memory=memory, **OPTIONS))


@pytest.mark.parametrize("memory", ["1GiB", "4MiB"])
@pytest.mark.parametrize("kind", ["polars", "xarray", "zarr", "hdf5"])
def test_a_meter(kind, memory, tmp_path):
    meter = og.Meter(per=1, memory=memory, **OPTIONS)
    meter.update(KINDS[kind](tmp_path))
    check(meter.compute())


def test_columns_by_name():
    frame = pd.DataFrame(COLUMNS)
    meter = og.Meter(per="C", **OPTIONS)
    meter.update(frame[:100])
    meter.update(frame[100:][list("edcba")])
    check(stats := meter.compute())
    assert stats.labels == tuple("abcde")
    with pytest.raises(ValueError, match="cov compares columns"):
        og.summarize(frame, cov=True, each=True)
