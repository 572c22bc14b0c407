"""netCDF-4 files and Zarr stores read as xarray reads them. Run it with `make test-peers`.

The differences that docs/reference/arrays.md states are allowed for: scaling is in float64,
times stay the numbers that are stored, and netCDF's default fill value is missing, as in netCDF4.
"""

import itertools
from dataclasses import replace

import netCDF4
import numpy as np
import pytest
import xarray as xr

import ogive as og
from ogive.sources.dataset import catalog_of

pytestmark = pytest.mark.filterwarnings("ignore")
BACK_ENDS = ["netcdf4", "netcdf4 classic", "h5netcdf", "zarr 2", "zarr 3"]
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
SCALINGS = [
    {},
    {"scale_factor": 0.5},
    {"add_offset": -3.0},
    {"scale_factor": np.float32(0.1), "add_offset": np.float32(-7.5)},
    {"scale_factor": -2, "add_offset": 200},
]
MARKS = [
    {},
    {"_FillValue": None},
    {"_FillValue": 0},
    {"_FillValue": -1},
    {"_FillValue": np.nan},
    {"missing_value": 127},
    {"_FillValue": 126, "missing_value": 126},
    {"_FillValue": 2.0**100},
]
VALUES = np.arange(5.0, 65.0).reshape(3, 4, 5)

every_back_end = pytest.mark.parametrize("back_end", BACK_ENDS)


def saved(data, folder, back_end, **options):
    """Write a dataset, and return its path and what xarray reads from there."""
    engine, _, version = back_end.partition(" ")
    path = folder / f"{len(list(folder.iterdir()))}.{'zarr' if engine == 'zarr' else 'h5'}"
    if engine == "zarr":
        data.to_zarr(path, zarr_format=int(version), **options)
    else:
        form = "NETCDF4_CLASSIC" if version else "NETCDF4"
        data.to_netcdf(path, engine=engine, format=form, **options)
    return path, xr.load_dataset(path, engine=engine)


def variables_of(path):
    """Return a dataset for each variable. `select` would list the whole file for each."""
    whole = catalog_of(og.open(path))
    return {x.name: og.Dataset(replace(whole, samples=(x,))) for x in whole.samples}


def check(dataset, expected, rtol=0):
    """Compare the values of a variable, and which are missing, with `expected`, which has NaN."""
    expected = np.asarray(expected, "f8")
    present = expected[~np.isnan(expected)]
    assert dataset[0].shape == expected.shape
    tolerance = {"rtol": rtol, "atol": 100 * rtol}
    np.testing.assert_allclose(dataset[0][~np.isnan(expected)], present, **tolerance)
    stats = og.summarize(dataset)
    assert stats.count == present.size
    found = [stats.min, stats.max, stats.mean]
    np.testing.assert_allclose(found, [present.min(), present.max(), present.mean()], rtol + 1e-12)


def can_hold(dtype, marks):
    tag = marks.get("_FillValue") or 0
    return dtype[0] == "f" or (tag == tag and abs(tag) < 128 and (tag >= 0 or dtype[0] == "i"))


@every_back_end
@pytest.mark.parametrize("dtype", [*INTEGERS, "f4", "f8"])
def test_every_packing(tmp_path, back_end, dtype):
    if "classic" in back_end and dtype not in ("i1", "i2", "i4", "f4", "f8"):
        pytest.skip("the classic model lacks this type")
    signs = [{}] if dtype[0] == "f" else [{}, {"_Unsigned": "true" if "i" in dtype else "false"}]
    data = xr.Dataset()
    for index, (scaling, marks, sign) in enumerate(itertools.product(SCALINGS, MARKS, signs)):
        if not can_hold(dtype, marks):
            continue
        stored = VALUES.copy()
        if sign:  # Use the half of the range that the stored type lacks.
            stored[0] += 2.0 ** (8 * int(dtype[1]) - 1) if "i" in dtype else -80
        values = stored * scaling.get("scale_factor", 1) + scaling.get("add_offset", 0)
        if any(tag is not None for tag in marks.values()):
            values[1, ::2] = np.nan
        encoding = {"dtype": dtype, **scaling, **marks, **sign}
        data[f"v{index}"] = xr.Variable(("t", "y", "x"), values, encoding=encoding)
    path, theirs = saved(data, tmp_path, back_end)
    ours = variables_of(path)
    assert sorted(ours) == sorted(theirs.variables)
    for name, variable in theirs.items():
        check(ours[name], variable, 1e-6 if variable.dtype == "f4" else 1e-15)


@every_back_end
def test_missing_values_given_as_attributes(tmp_path, back_end):
    data = xr.Dataset()
    for name, dtype, attributes in [
        ("several", "i2", {"missing_value": [5, 6, 64]}),
        ("unlike", "i2", {"missing_value": 5, "_FillValue": 6}),
        ("wider", "f4", {"missing_value": np.float64(7)}),
        ("out_of_range", "i1", {"missing_value": np.int32(-9999)}),
        ("fraction", "i2", {"missing_value": 5.5}),
        ("words", "f4", {"missing_value": "none"}),
        ("ranged", "i2", {"valid_range": [10, 20]}),
        ("described", "i2", {"_Unsigned": "false", "units": "K"}),
    ]:
        data[name] = ("t", "y", "x"), VALUES.astype(dtype), attributes
    path, theirs = saved(data, tmp_path, back_end)
    for name, variable in theirs.items():
        check(og.open(path, select=name), variable)


@every_back_end
def test_only_variables_are_read(tmp_path, back_end, caplog):
    data = xr.Dataset(
        {"v": (("t", "y", "x"), VALUES), "flag": ("x", VALUES[0, 0] > 6), "scalar": 2.5},
        {"y": [1.0, 2, 3, 4], "area": (("y", "x"), VALUES[0]), "x": (("t", "x"), VALUES[:, 0])},
    )
    options = {} if "zarr" in back_end else {"unlimited_dims": ["t"]}
    path, theirs = saved(data, tmp_path, back_end, **options)
    assert sorted(og.open(path).names) == sorted(theirs.variables)
    for name, variable in theirs.variables.items():
        check(og.open(path, select=name), variable)
    assert not caplog.messages


@pytest.mark.parametrize("back_end", ["netcdf4", "h5netcdf", "zarr 2", "zarr 3"])
def test_groups_and_other_types(tmp_path, back_end, caplog):
    data = xr.Dataset({"v": ("x", VALUES[0, 0]), "label": ("x", list("abcde"))})
    tree = xr.DataTree.from_dict({"a": data, "a/b": data[["v"]] * 2})
    engine, _, version = back_end.partition(" ")
    if engine == "zarr":
        tree.to_zarr(path := tmp_path / "a.zarr", zarr_format=int(version))
    else:
        tree.to_netcdf(path := tmp_path / "a.h5", engine=engine)
    assert sorted(og.open(path).names) == ["a/b/v", "a/v"]
    assert "a/label" in caplog.text
    check(og.open(path, select="a/b/v"), data.v * 2)


@pytest.mark.parametrize("back_end", ["netcdf4", "h5netcdf", "zarr 2", "zarr 3"])
def test_times_are_numbers_and_nat_is_missing(tmp_path, back_end):
    days = np.array([0, 2, "NaT", 7], "m8[D]").astype("m8[ns]")
    data = xr.Dataset({"when": ("x", np.datetime64("2020-01-01") + days), "long": ("x", days)})
    path, _ = saved(data, tmp_path, back_end)
    for name in data:
        check(og.open(path, select=name), [0, 2, np.nan, 7])


@pytest.mark.parametrize(
    ("back_end", "encoding"),
    [
        *(
            (back_end, {"chunksizes": (2, 3, 2), **more})
            for back_end in ("netcdf4", "h5netcdf")
            for more in ({}, {"zlib": True}, {"zlib": True, "shuffle": True, "fletcher32": True})
        ),
        ("netcdf4", {"contiguous": True}),
        ("netcdf4", {"zlib": True, "least_significant_digit": 1}),
        ("netcdf4", {"significant_digits": 2, "quantize_mode": "BitRound"}),
        ("h5netcdf", {"compression": "lzf"}),
        ("zarr 2", {"chunks": (1, 3, 2), "compressors": None}),
        ("zarr 2", {"chunks": (1, 3, 2), "write_empty_chunks": False}),
        ("zarr 3", {"chunks": (1, 3, 2), "write_empty_chunks": False}),
        ("zarr 3", {"chunks": (1, 2, 5), "shards": (2, 4, 5)}),
        ("zarr 3", {"chunks": (1, 3, 2), "fill_value": -9}),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_every_storage(tmp_path, back_end, encoding, dtype):
    if dtype == "i2" and "significant_digits" in encoding:
        pytest.skip("netCDF quantizes only floats")
    data = xr.Dataset({"v": (("t", "y", "x"), np.where(VALUES < 30, np.nan, VALUES / 3))})
    encoding = {"v": {"dtype": dtype, "_FillValue": -9, **encoding}}
    path, theirs = saved(data, tmp_path, back_end, encoding=encoding)
    check(og.open(path, select="v"), theirs.v)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF4_CLASSIC"])
@pytest.mark.parametrize("dtype", [*INTEGERS[2:], "f4", "f8"])
def test_the_default_fill_value_is_missing_as_for_netcdf4(tmp_path, form, dtype, caplog):
    if "CLASSIC" in form and dtype not in ("i2", "i4", "f4", "f8"):
        pytest.skip("the classic model lacks this type")
    storages = [{}, {"chunksizes": (2,)}, {"zlib": True}, {"endian": "big"}]
    attributes = [{}, {"scale_factor": 0.5}, {"missing_value": np.array(5, dtype)}]
    cases = itertools.product(storages, attributes, [None, 9])
    with netCDF4.Dataset(path := tmp_path / "a.h5", "w", format=form) as root:
        root.createDimension("x", 8)
        for index, (storage, more, fill) in enumerate(cases):
            variable = root.createVariable(f"v{index}", dtype, "x", fill_value=fill, **storage)
            variable[:4] = np.ma.array([5, 6, 7, 8], mask=[0, 0, 1, 0])
            variable.setncatts(more)
    with netCDF4.Dataset(path) as root:
        for name, dataset in variables_of(path).items():
            check(dataset, root[name][:].astype("f8").filled(np.nan))
    assert not caplog.messages


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_bytes_have_no_default_fill_value_as_for_xarray(tmp_path, dtype):
    data = xr.Dataset({"v": ("x", np.array([1, netCDF4.default_fillvals[dtype]], dtype))})
    path, theirs = saved(data, tmp_path, "netcdf4")
    check(og.open(path, select="v"), theirs.v)
