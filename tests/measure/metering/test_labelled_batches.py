"""A meter of frames, xarray's objects and lazy arrays, against `summarize` of all the data."""

import gc
import pickle
import tracemalloc
import weakref

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import ogive as og
from ogive.core.errors import ArgumentError, DataError


@pytest.mark.parametrize("per", ["C", 1])
def test_frames_are_matched_by_column_and_noted_once(per, caplog):
    meter = og.Meter(per, quantiles=[0.5])
    meter.update(pd.DataFrame({"a": [1], "t": ["x"], "b": [10]}))
    meter = pickle.loads(pickle.dumps(meter))
    meter.update(pl.DataFrame({"b": [30, None], "a": [3, 2], "t": ["y", "z"]}))
    stats = meter.compute()
    assert (stats.labels, stats.quantile(0.5).tolist()) == (("a", "b"), [2, 20])
    assert len(caplog.messages) == 1
    meter.reset()
    meter.update(pd.DataFrame({"z": [1]}))
    assert meter.compute().labels == ("z",)


def test_dimensions_are_kept_by_name():
    values = np.arange(27.0).reshape(3, 3, 3)
    data = xr.DataArray(values, {"time": [0, 1, 2], "lat": [-9, 0, 9], "lon": [1, 2, 3]})
    meter, first = og.Meter(per=["lon", "lat"]), values[0].copy()
    meter.update(data[0].copy(data=first))
    reference = weakref.ref(first)
    del first
    gc.collect()
    assert reference() is None
    meter.update(data[1:].transpose("lon", "time", "lat").sortby("lat", ascending=False))
    with pytest.raises(DataError, match="coordinate 'lat'"):
        meter.update(data.assign_coords(lat=[1, 2, 3]))
    with pytest.raises(ArgumentError, match="no layout or named dimensions"):
        meter.update(values)
    xr.testing.assert_allclose(meter.compute().to_xarray()["mean"], data.mean("time"))


def test_merging_checks_the_names():
    def meter_of(columns):
        meter = og.Meter(per=1)
        meter.update(pd.DataFrame([[1, 2]], columns=list(columns)))
        return meter

    total = og.Meter(per=1)
    total.merge(meter_of("ab"))
    total.merge(meter_of("ab"))
    with pytest.raises(DataError, match="the same order and labels"):
        total.merge(meter_of("ba"))
    assert (total.compute().labels, total.compute().count.tolist()) == (("a", "b"), [2, 2])
    total.merge(meter_of("xy"))
    assert total.compute().labels is None
    state = meter_of("ab").state_dict()
    state["data"]["names"]["indexes"] = [["a"]]
    with pytest.raises(ArgumentError, match="damaged"):
        total.load_state_dict(state)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [("f4", {}), ("i2", {}), ("f4", {"max_count": 10**5}), ("f4", {"rtol": 0.01})],
)
def test_a_lazy_array_counts_as_its_values_do(tmp_path, dtype, options):
    values = (np.random.default_rng(0).normal(size=(48, 50, 60)) * 99).astype(dtype)
    lazy, plain = (og.Meter(1, quantiles=[0.9], memory="1MiB", **options) for _ in range(2))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        array = file.create_dataset("v", data=values, chunks=(8, 16, 32))
        for meter, batch in (lazy, array), (plain, values):
            meter.update(values[:1, :, :2])
            meter.update(batch, values[0] > -50)
    for name in "count", "masked", "min", "quantiles":
        assert_array_equal(getattr(lazy.compute(), name), getattr(plain.compute(), name))


def test_a_lazy_array_is_read_within_memory_and_fails_as_a_whole(tmp_path):
    meter = og.Meter(memory="8MiB", nan_policy="raise")
    meter.update(np.zeros(2))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        array = file.create_dataset("v", (32, 512, 512), "f4", fillvalue=1)
        meter.update(array)
        before, array[-1, -1, -1] = meter.compute(), np.nan
        tracemalloc.start()
        with pytest.raises(DataError, match="NaN"):
            meter.update(array)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 8 << 20
    assert (meter.compute(), before.count, before.dtype) == (before, 2**23 + 2, "float64")
