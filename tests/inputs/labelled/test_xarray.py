"""xarray's objects, against xarray itself."""

import warnings

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError

DIMS = "time", "lat", "lon"


@pytest.fixture(autouse=True, scope="module")
def _without_numbagg():
    """If it is installed, xarray would spend many seconds compiling with it."""
    with xr.set_options(use_numbagg=False):
        yield


def cube():
    coords = {"time": pd.date_range("2020", periods=3), "lat": [-60, 0, 60], "lon": [0.0, 1.5, 3.0]}
    values = np.random.default_rng(0).permutation(27).reshape(3, 3, 3).astype(float)
    data = xr.DataArray(values, coords, DIMS, "t", {"units": "K"})
    return data.assign_coords(area=data.lat * data.lon, height=2.0)


def some_dims(least=0):
    return st.lists(st.sampled_from(DIMS), unique=True, min_size=least)


@settings(max_examples=40)
@given(some_dims(1), some_dims(), st.booleans(), st.booleans(), st.sampled_from([0.5, [0.25, 1]]))
def test_dim_and_masks_match_xarray(dim, mask_dims, chunked, flipped, q):
    data = cube()
    mask = (data > 5).isel({x: 0 for x in DIMS if x not in mask_dims}, drop=True)
    mask = mask.reset_coords(drop=True).transpose(*mask_dims)
    with warnings.catch_warnings(action="ignore"):
        expected = data.where(mask).quantile(q, dim)
    mask = mask.isel(dict.fromkeys(mask_dims, slice(None, None, -1))) if flipped else mask
    found = og.quantile(data.chunk(lat=2) if chunked else data, q, dim=dim, where=mask)
    xr.testing.assert_allclose(found.reset_coords(drop=True), expected.reset_coords(drop=True))
    assert (found.name, found.attrs, found.height.item()) == ("t", {"units": "K"}, 2)


def test_median_is_identical_to_xarrays():
    data = cube()
    for dim in "time", ["lat", "lon"], ...:
        xr.testing.assert_identical(og.median(data, dim=dim), data.median(dim, keep_attrs=True))
    kept = data.median("lat", keepdims=True, keep_attrs=True)
    xr.testing.assert_identical(og.median(data, dim="lat", keepdims=True), kept)
    stacked = data.stack(point=["lat", "lon"])
    expected = stacked.median("time", keep_attrs=True)
    xr.testing.assert_identical(og.median(stacked, dim="time"), expected)
    values, indices = og.median(data, dim="lon", method="lower", return_index=True)
    assert_array_equal(data.isel(lon=indices), values)


def test_per_takes_names_numbers_or_letters():
    data = cube()
    expected = og.summarize(data.values, per=(0, 2))
    for options in {"per": ["lon", "time"]}, {"per": (0, "lon")}, {"per": "AC", "layout": "ABC"}:
        assert og.summarize(data, **options) == expected
    assert og.summarize(data, dim="lat") == og.summarize(data.variable, dim="lat") == expected
    assert type(og.median(data, per="lat")) is type(og.median(data, axis=0)) is np.ndarray
    assert og.summarize(data, per="lat").labels == (-60, 0, 60)
    assert og.summarize(data, per="time").labels[0] == "2020-01-01T00:00:00"
    assert og.summarize(data.drop_vars("lat"), per="lat").labels is None


def test_a_dask_backed_array_is_read_by_its_scheduler_chunk_by_chunk():
    data, graphs = cube(), []

    def get(graph, keys, **options):
        graphs.append(graph)
        found = dask.get(graph, keys, **options)
        assert not any(isinstance(x, np.ndarray) for x in dask.core.flatten(found))
        return found

    with dask.config.set(scheduler=get):
        chunked = data.chunk(time=1)
        stats = og.summarize(chunked, per="lat", where=chunked.isel(time=0, drop=True) > 5)
    assert graphs
    assert stats.labels == (-60, 0, 60)
    assert_allclose(stats.mean, data.where(data.isel(time=0, drop=True) > 5).mean(["time", "lon"]))


def test_a_dataset_gives_a_result_for_each_variable(caplog):
    data = cube()
    dataset = xr.Dataset({"t": data, "top": data.max("lat"), "name": ("lat", list("abc"))})
    found = og.summarize(dataset, per="lat")
    assert found == {"t": og.summarize(data, per="lat"), "top": og.summarize(dataset.top)}
    assert caplog.messages == ["left out 1 variable (name: no numbers)"]
    numbers = dataset[["t", "top"]]
    xr.testing.assert_equal(og.median(dataset, dim="time"), numbers.median("time"))
    xr.testing.assert_equal(og.median(dataset, dim="lat"), numbers.median("lat"))
    assert og.median(dataset) == {"t": 13, "top": dataset.top.median()}
    assert og.summarize(dataset, where=numbers > 20)["t"].count == 6
    assert og.summarize(dataset, where=dataset.lat > 0).keys() == {"t"}
    assert "top: no dimension 'lat'" in caplog.text


@pytest.mark.parametrize("pool", [list, iter, lambda x: lambda: iter(x)])
def test_pooled_arrays_are_matched_by_name(pool):
    data = cube()
    parts = [data[:1], data[1:].transpose("lon", "time", "lat").sortby("lat", ascending=False)]
    mask = data.lon > 0
    found = og.median(pool(parts), dim="time", where=mask)
    expected = og.median(data, dim="time", where=mask)
    xr.testing.assert_equal(found, expected.reset_coords(drop=True))
    stats = og.summarize(pool(parts), per="lat", keepdims=True)
    assert (stats.labels, stats.max.shape) == ((-60, 0, 60), (1, 3, 1))
    assert_array_equal(stats.max.ravel(), data.max(["time", "lon"]))
    with pytest.raises(DataError, match=r"coordinate 'lat' \[-59, 1, 61\]"):
        og.summarize(pool([data, data.assign_coords(lat=data.lat + 1)]), per="lat")


def test_a_named_mask_is_aligned_with_a_stack_and_with_a_meters_batch():
    data = cube()
    found = og.median(list(data), axis=0, where=data.lat > 0)
    assert_array_equal(found, np.where((data.lat > 0).values[:, None], data.median("time"), np.nan))
    meter = og.Meter()
    meter.update(data, data.lat > 0)
    assert meter.compute().max == data.sel(lat=60).max()
    assert meter.compute().mean == pytest.approx(data.sel(lat=60).mean().item())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": "level"}, r"per='level' is not a dimension of the data; use one of \('time', "),
        ({"dim": 0}, "dim=0 is not a dimension"),
        ({"dim": ["lat", "lat"]}, "names a dimension twice"),
        ({"dim": "lat", "per": "lon"}, "or per, not both"),
        ({"dim": "lat", "axis": 0}, "or axis, not both"),
        ({"where": cube().lat[:2] > 0}, r"'lat' of where, \[-60, 0\], does not align"),
        ({"where": xr.DataArray([True] * 3, {"lat": [1, 2, 3]})}, "does not align"),
        ({"where": xr.DataArray([True] * 3, dims="x")}, "where has the dimension 'x'"),
        ({"where": xr.DataArray([True] * 2, dims="lat")}, "length 2 along 'lat'"),
        ({"where": cube().lat}, "where must be boolean"),
        ({"dim": ["lat", "lon"], "method": "lower", "return_index": True}, "one dimension"),
    ],
)
def test_errors(options, message):
    with pytest.raises(og.OgiveError, match=f"median: .*{message}"):
        og.median(cube(), **options)


def test_errors_of_a_dataset():
    dataset = cube().to_dataset()
    with pytest.raises(ArgumentError, match="no common order of axes"):
        og.summarize(dataset, per=0)
    with pytest.raises(ArgumentError, match="'level' is not a dimension of the Dataset"):
        og.summarize(dataset, dim="level")
    with pytest.raises(ArgumentTypeError, match=r"such as dataset\['t'\]"):
        og.Meter().update(dataset)


def test_dim_needs_named_dimensions(tmp_path):
    import torch

    np.save(path := tmp_path / "a.npy", x := np.ones((2, 2)))
    tensor = torch.ones(2, requires_grad=True)
    for data in x, [x], [[1]], iter([x]), path, dask.array.ones(2), tensor, [cube(), x]:
        with pytest.raises(ArgumentError, match="has no named dimensions"):
            og.median(data, dim="time")
