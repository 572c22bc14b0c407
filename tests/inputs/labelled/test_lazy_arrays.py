"""Open Zarr, h5py, netCDF4 and xarray arrays, against the same values in memory."""

import tracemalloc
from contextlib import ExitStack

import dask.array
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive.core.boxes import aligned_boxes
from ogive.core.errors import ArgumentError, ArgumentTypeError, DTypeError

KINDS = "zarr", "h5py", "netcdf", "xarray-netcdf", "xarray-zarr"
VALUES = np.random.default_rng(0).normal(size=(60, 30, 40)).astype("f4")
SMALL = "1MiB"
"""Too little memory for `VALUES` to be loaded whole."""


@pytest.fixture
def stored(tmp_path):
    """Write an array to a file, and return it as a library opens it."""

    def store(kind, values, chunks, name="a"):
        path, dims = tmp_path / name, "tyx"[-values.ndim :]
        if kind == "zarr":
            return zarr.create_array(path, data=values, chunks=chunks)
        if kind == "h5py":
            file = files.enter_context(h5py.File(path, "w"))
            return file.create_dataset("v", data=values, chunks=chunks)
        dataset = xr.Dataset({"v": (list(dims), values)})
        if kind == "xarray-zarr":
            dataset.to_zarr(path, encoding={"v": {"chunks": chunks}}, consolidated=False)
            return xr.open_zarr(path, chunks=None, consolidated=False).v
        dataset.to_netcdf(path, engine="netcdf4", encoding={"v": {"chunksizes": chunks}})
        if kind == "netcdf":
            return files.enter_context(netCDF4.Dataset(path))["v"]
        return files.enter_context(xr.open_dataset(path, engine="netcdf4")).v

    with ExitStack() as files:
        yield store


@pytest.mark.parametrize("kind", KINDS)
def test_blocks_give_what_the_whole_array_does(stored, kind):
    array, mask = stored(kind, VALUES, (7, 16, 32)), VALUES[0] > -1
    assert og.summarize(array, per=1) == og.summarize(VALUES, per=1)
    for axis in None, (0, 2), 0:
        options = {"axis": axis, "where": mask, "nodata": VALUES[1, 1, 1], "quantiles": [0.1, 0.5]}
        expected = og.summarize(VALUES, **options)
        stats = og.summarize(array, **options, memory=SMALL, threads=2)
        for name in "count", "masked", "min", "max", "quantiles":
            assert_array_equal(getattr(stats, name), getattr(expected, name), strict=True)
        assert_allclose(stats.std, expected.std, rtol=1e-12)
    assert og.summarize(array, memory=SMALL, threads=1) == og.summarize(array, memory=SMALL)


@pytest.mark.parametrize("kind", KINDS)
def test_memory_holds(stored, kind):
    array = stored(kind, np.ones((32, 512, 512), "f4"), (1, 512, 512))
    og.summarize(array, memory="16MiB")
    tracemalloc.start()
    stats = og.summarize([array], memory="16MiB", threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (stats.count, stats.mean) == (1 << 23, 1)
    assert peak < 16 << 20


@pytest.mark.parametrize("memory", ["1GiB", SMALL])
@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_keeps_its_mask_and_unpacks(tmp_path, memory, form):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=form) as file:
        file.createDimension("x", 40_000)
        variable = file.createVariable("v", "i2", "x", fill_value=-99)
        variable.scale_factor = 0.5
        variable[1:20_001] = np.arange(20_000) * 0.5
        stats = og.summarize(variable, quantiles=[0.5], memory=memory)
        assert (stats.masked, stats.min, stats.quantile(0.5)) == (20_000, 0, 4999.75)
        assert og.summarize(iter([variable, variable]), memory=memory).masked == 40_000
        scalar = file.createVariable("s", "f4")
        assert og.summarize(scalar).masked == 1


def test_a_lazy_mask_is_aligned_and_read_in_blocks(stored):
    data = stored("xarray-netcdf", VALUES, (6, 15, 40)).assign_coords(y=np.arange(30))
    flags = VALUES[0] > 0
    mask = stored("xarray-netcdf", flags[::-1].T, (20, 30), "mask").rename(y="x", x="y")
    mask = mask.assign_coords(y=np.arange(30)[::-1])
    found = og.median(data, dim=["y", "x"], where=mask, memory=SMALL)
    assert_array_equal(found, og.median(VALUES, per=0, where=flags))
    assert not data.variable._in_memory
    assert not mask.variable._in_memory
    in_zarr = stored("zarr", VALUES > 0, (6, 15, 40), "flags")
    assert og.median(VALUES, where=in_zarr) == og.median(data, where=in_zarr, memory=SMALL)


def test_lazy_arrays_pool_with_others(stored):
    array = stored("h5py", VALUES, (6, 15, 40))
    wide = np.ma.masked_less(VALUES.astype("f8") * 3, 0)
    expected = og.quantile([VALUES, wide], 0.7, per=2)
    assert_array_equal(og.quantile({"a": array, "b": wide}, 0.7, per=2, memory=SMALL), expected)
    assert og.median(array.parent, memory=SMALL) == og.median(VALUES)
    with pytest.raises(DTypeError, match="entry 1 is int64, which cannot be pooled"):
        og.median([array, np.arange(3)], memory=SMALL)
    with pytest.raises(ArgumentError, match="does not broadcast"):
        og.median(array, where=np.ones(3, bool), memory=SMALL)
    with pytest.raises(DTypeError, match="where must be boolean"):
        og.median(array, where=array, memory=SMALL)


def test_attributes_that_indexing_ignores_get_a_note(stored, caplog):
    array = stored("h5py", np.array([1, -99]), None)
    array.attrs["_FillValue"] = -99
    assert og.summarize(array).min == -99
    assert "whatever its _FillValue says; pass its file's path" in caplog.text


def test_a_closed_file_is_an_error(stored):
    array = stored("h5py", VALUES, None)
    array.file.close()
    with pytest.raises(ArgumentTypeError, match="cannot be read as an array"):
        og.summarize(array)


def test_any_object_keeps_the_mask_of_its_array():
    masked = np.ma.masked_equal([1.0, -99.0, 3.0], -99)

    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return masked

    assert og.median(Wrapper()) == og.median([dask.array.from_array(masked, 2)]) == 2
    assert np.isnan(og.median([Wrapper(), Wrapper()], axis=0, keepdims=True)[0, 1])


@given(st.lists(st.tuples(*[st.integers(0, 6)] * 3), max_size=3), st.integers(1, 50))
def test_aligned_boxes_cover_a_region_once_and_split_no_chunk(axes, most):
    region = tuple(slice(start, start + size) for start, size, _ in axes)
    chunks = [step + 1 for _, _, step in axes]
    covered = np.zeros((12,) * len(axes), int)
    for box in aligned_boxes(region, chunks, most):
        covered[box] += 1
        assert covered[box].size <= max(most, np.prod(chunks))
        for part, whole, step in zip(box, region, chunks, strict=True):
            assert part.start == whole.start or part.start % step == 0
    assert np.all(covered[region] == 1)
    assert covered.sum() == covered[region].size
