"""`weights` and `by` for xarray's objects, lazy arrays and Dask arrays."""

import tracemalloc

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive.core.errors import ArgumentError, DataError, DTypeError

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(60, 30, 40)).astype("f4")
WEIGHTS = RNG.integers(0, 4, VALUES.shape).astype("f4")
CLASSES = RNG.integers(3, 8, VALUES.shape[1:], dtype="i2")
SMALL = "1MiB"
"""Too little memory for `VALUES` to be loaded whole."""
OPTIONS = {"quantiles": [0.1, 0.5], "method": "inverted_cdf"}


def climate(calendar="standard"):
    time = xr.date_range("2001-01-01", periods=60, freq="11D", calendar=calendar)
    coords = {"time": time, "lat": np.linspace(-80, 80, 30), "lon": np.arange(40) * 9.0}
    return xr.DataArray(np.where(VALUES > 2, np.nan, VALUES), coords, name="t").astype(float)


def assert_same(stats, expected):
    assert stats.groups == expected.groups
    for name in "count", "masked", "min", "max", "quantiles":
        assert_array_equal(getattr(stats, name), getattr(expected, name), strict=True)
    assert_allclose(stats.mean, expected.mean, rtol=1e-10, atol=1e-14)
    assert_allclose(stats.var, expected.var, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("form", ["memory", "dask", "file"])
def test_area_weights_by_month_match_xarray(form, calendar, tmp_path):
    t = climate(calendar)
    area = np.cos(np.deg2rad(t.lat))
    data = t.chunk(time=25, lat=20) if form == "dask" else t
    if form == "file":
        t.to_zarr(tmp_path, consolidated=False)
        data = xr.open_zarr(tmp_path, chunks=None, consolidated=False).t
    options = {"weights": area[::-1], "by": "time.month", "memory": SMALL}
    found = og.summarize(data, per="lon", quantiles=[0.3], **options).to_xarray()
    months, dims = t.groupby("time.month"), ["time", "lat"]
    xr.testing.assert_allclose(found["mean"], months.map(lambda x: x.weighted(area).mean(dims)))
    expected = t[t.time.dt.month == 2].weighted(area).quantile(0.3, dim=dims)
    assert_allclose(found["quantiles"].sel(month=2)[0], expected)


def test_coordinates_as_labels():
    t = climate().assign_coords(land=(("lon", "lat"), CLASSES.T), north=lambda x: x.lat > 0)
    stats = og.summarize(t, by=["time.season", "land"], where="north")
    assert stats.groups[:2] == (("DJF", 3), ("DJF", 4))
    winter = t[t.time.dt.season == "DJF"].where(t.north & (t.land == 4))
    assert_allclose(stats["DJF", 4].mean, winter.mean())
    assert og.summarize(t, by="time").groups == tuple(t.time.values)
    assert og.summarize(t, by="time.date").groups == tuple(t.time.values.astype("M8[D]"))
    assert og.summarize(climate("360_day")[:1], by="time").groups == ("2001-01-01T00:00:00",)


def test_missing_dates_and_the_types_of_pandas():
    times = pd.to_datetime(["2024-01-31 23:00", None, "2024-07-01 00:00"])
    x = xr.DataArray([1.0, 2, 4], {"time": times})
    assert og.summarize(x, by="time.month").groups == (1, 7)
    assert og.summarize(x, by="time.season").groups == ("DJF", "JJA")
    zoned = x.assign_coords(time=times.tz_localize("America/Lima"))
    assert og.summarize(zoned, by="time.month").groups == (1, 7)
    assert og.summarize(zoned, by="time").groups == tuple(times.dropna().values)
    kinds = x.assign_coords(kind=("time", pd.Categorical(["b", "a", None])))
    assert og.summarize(kinds, by="kind").sum.tolist() == [2, 1]


def test_weighted_quantiles_keep_their_coordinates():
    t = climate()
    days = t.time.dt.days_in_month
    expected = t.weighted(days).quantile(0.5, dim="time").drop_vars("quantile")
    for weights in days, days.values, days.to_series()[::-1]:
        found = og.median(t, dim="time", weights=weights, nan_policy="omit")
        xr.testing.assert_allclose(found, expected)
    parts = [t[:20], t[20:].transpose("lon", "time", "lat")[::-1]]
    found = og.median(parts, dim="time", weights=[days[:20], days[20:].values], nan_policy="omit")
    xr.testing.assert_allclose(found.rename("t"), expected)


def test_a_dataset_does_not_measure_what_is_named(caplog):
    t = climate()
    area = np.cos(np.deg2rad(t.lat))
    dataset = xr.Dataset({"t": t, "area": area, "land": (("lat", "lon"), CLASSES), "h": t[0, 0]})
    found = og.summarize(dataset, weights="area", by=["time.year", "land"])
    assert list(found) == ["t"]
    assert found["t"] == og.summarize(t, weights=area, by=[t.time.dt.year, dataset.land])
    assert found["t"].to_pandas().index.names == ["year", "land"]
    assert "h: no dimension 'lat', which weights has" in caplog.text
    each = og.summarize(dataset[["t", "h"]], weights={"t": area, "h": None})
    assert (each["t"], each["h"].weight) == (og.summarize(t, weights=area), None)


def test_bad_companions():
    t = climate()
    for keyword in "weights", "by":
        with pytest.raises(ArgumentError, match=f"coordinate 'lon' of {keyword}.*does not align"):
            og.summarize(t, **{keyword: t.lon.astype(int).assign_coords(lon=t.lon + 1)})
        with pytest.raises(ArgumentError, match=f"{keyword} has the dimension 'x'"):
            og.summarize(t, **{keyword: xr.DataArray([1], dims="x")})
        with pytest.raises(ArgumentError, match=r"names no coordinate.*it has 'time', 'lat'"):
            og.summarize(t, **{keyword: "area"})
        with pytest.raises(ArgumentError, match="it has none, so give an array"):
            og.summarize(zarr.create_array({}, data=CLASSES), **{keyword: "area"})
        with pytest.raises(ArgumentError, match=rf"{keyword} has shape \(7,\)"):
            og.summarize(da.ones((3, 4)), **{keyword: da.ones(7, dtype=int)})
    with pytest.raises(DTypeError, match=r"float64, but labels are.*fillna"):
        og.summarize(t, by="lat")
    with pytest.raises(DTypeError, match=r"month of 'lat'.*not dates"):
        og.summarize(t, by="lat.month")
    with pytest.raises(ArgumentError, match="parts of a date include"):
        og.summarize(t, by="time.eon")
    with pytest.raises(DTypeError, match="float64, but labels are"):
        og.summarize(da.ones(3), by=da.ones(3))


@pytest.fixture
def forms(tmp_path):
    """Ways to hold an array, each with other chunks."""
    with h5py.File(tmp_path / "arrays.h5", "w") as file:
        yield {
            "numpy": lambda x: x,
            "tensor": torch.from_numpy,
            "zarr": lambda x: zarr.create_array({}, data=x, chunks=(25, 16, 32)[-x.ndim :]),
            "h5py": lambda x: file.create_dataset(str(len(file)), data=x, chunks=True),
            "dask": lambda x: da.from_array(x, (32, 20, 40)[-x.ndim :]),
            "other dask": lambda x: da.from_array(x, (60, 30, 17)[-x.ndim :]),
        }


@pytest.mark.parametrize(
    ("data", "companions"),
    [
        ("zarr", "h5py"), ("h5py", "numpy"), ("numpy", "zarr"), ("tensor", "h5py"),
        ("dask", "other dask"), ("other dask", "numpy"), ("dask", "zarr"), ("numpy", "dask"),
        ("h5py", "dask"), ("tensor", "dask"),
    ],
)  # fmt: skip
def test_lazy_data_and_companions_give_what_arrays_do(forms, data, companions):
    array, weights, by = forms[data](VALUES), *map(forms[companions], (WEIGHTS, CLASSES))
    for options in {"per": 0, "where": CLASSES != 4}, {"axis": 0, "equal_samples": True}:
        options |= OPTIONS if "per" in options else {}
        expected = og.summarize(VALUES, weights=WEIGHTS, by=CLASSES, **options)
        assert_same(og.summarize(array, weights=weights, by=by, memory=SMALL, **options), expected)


@pytest.mark.parametrize("form", ["zarr", "dask"])
def test_collections_of_lazy_arrays(forms, form):
    arrays, weights = [VALUES[:10], VALUES[10:]], [WEIGHTS[:10, :, :1], WEIGHTS[10:, :, :1]]
    options = {"per": 2, "by": CLASSES[:, :1], "equal_samples": True, "cov": True}
    lazy, lazy_weights = ([*map(forms[form], each)] for each in (arrays, weights))
    stats = og.summarize(lazy, weights=lazy_weights, memory=SMALL, **options)
    expected = og.summarize(arrays, weights=weights, **options)
    assert_same(stats, expected)
    assert_allclose(stats.cov, expected.cov, atol=1e-12)


@pytest.mark.parametrize("form", ["zarr", "dask"])
def test_weights_and_labels_with_one_axis_lie_along_the_reduced_one(forms, form):
    options = {"axis": 0, "weights": WEIGHTS[:, 0, 0], "by": [*"abc"] * 20, **OPTIONS}
    stats = og.summarize(forms[form](VALUES), memory=SMALL, **options)
    assert_same(stats, og.summarize(VALUES, **options))


@pytest.mark.parametrize("options", [{}, {"by": [0, 1, 1] * 20}])
def test_a_composite_reads_each_chunk_once(options, monkeypatch):
    array, sizes = zarr.create_array({}, data=VALUES, chunks=(1, 16, 16)), []
    read = zarr.Array.__getitem__

    def counted(self, box):
        sizes.append((values := read(self, box)).size)
        return values

    monkeypatch.setattr(zarr.Array, "__getitem__", counted)
    stats = og.summarize(array, axis=0, memory=SMALL, **options, **OPTIONS)
    assert_same(stats, og.summarize(VALUES, axis=0, **options, **OPTIONS))
    # One more value is read first, to learn the dtype.
    assert (sum(sizes), max(sizes) * 4 <= 1 << 18) == (VALUES.size + 1, True)


def test_lazy_companions_are_not_loaded():
    shape, chunks = (64, 256, 256), (1, 256, 256)
    weights = zarr.create_array({}, shape=shape, chunks=chunks, dtype="f8", fill_value=2)
    by = zarr.create_array({}, shape=shape, chunks=chunks, dtype="i8", fill_value=7)
    data = np.ones(shape, "f4")
    og.summarize(data[:1], weights=weights[:1], by=by[:1])
    tracemalloc.start()
    stats = og.summarize(data, weights=weights, by=by, memory="8MiB", threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (stats.groups, stats.weight.tolist()) == ((7,), [2 * data.size])
    assert peak < 8 << 20


@pytest.mark.parametrize("chunks", [(60, 10, 40), (20, 30, 40)])
def test_finding_the_labels_computes_no_data(chunks):
    computed = []

    def counted(chunk):
        computed.append(chunk.size)
        return chunk

    data = da.from_array(VALUES, chunks).map_blocks(counted, meta=VALUES[:0])
    by = da.ma.masked_equal(da.from_array(CLASSES, 16), 5)
    stats = og.summarize(data, axis=0, by=by)
    assert (sum(computed), stats.groups) == (VALUES.size, (3, 4, 6, 7))
    assert_same(stats, og.summarize(VALUES, axis=0, by=np.ma.masked_equal(CLASSES, 5)))


@pytest.mark.parametrize("chunks", [(60, 10, 40), (20, 30, 40)])
def test_labels_that_change_are_refused(chunks):
    numbers = iter(range(1000))
    by = da.zeros(60, dtype=int).map_blocks(lambda x: x + next(numbers), meta=np.zeros(0, int))
    with pytest.raises(DataError, match="labels changed"):
        og.summarize(da.from_array(VALUES, chunks), axis=0, by=by)


def test_a_series_as_a_mask_lies_along_the_dimension_that_its_index_names():
    square = climate()[:, :, :30]
    north = square.lat > 0
    stats = og.summarize(square, where=north.to_series()[::-1])
    assert_allclose(stats.mean, square.where(north).mean())


def test_coordinates_that_differ_by_rounding_get_a_remedy_that_works():
    data = climate()
    weights = np.cos(np.deg2rad(data.lat))
    rounded = weights.assign_coords(lat=data.lat.astype("f4"))
    with pytest.raises(ArgumentError, match=r"weights.reindex_like\(data, method='nearest'\)"):
        og.summarize(data, weights=rounded)
    stats = og.summarize(data, weights=rounded.reindex_like(data, method="nearest"))
    assert_allclose(stats.mean, data.weighted(weights).mean())


def test_each_changes_nothing_for_a_dataset():
    dataset = xr.Dataset({"t": climate(), "region": (("lat", "lon"), CLASSES)})
    found = og.summarize(dataset, by="region", each=True)
    assert found == og.summarize(dataset, by="region")
    assert list(found) == ["t"]
