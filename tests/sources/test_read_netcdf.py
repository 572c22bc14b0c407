"""netCDF files, against the netCDF4 library and xarray."""

import itertools

import netCDF4
import numpy as np
import pytest
import xarray as xr
from file_checks import assembled, noise, refused, same, sample_of, written

import ogive as og
from ogive.core.errors import BadFileError

VERSION_3 = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
FORMS = [*VERSION_3, "NETCDF4_CLASSIC", "NETCDF4"]


def saved(path, form, variables, unlimited=True):
    """Save arrays, which share their first dimension, each with a dict of attributes."""
    with netCDF4.Dataset(path, "w", format=form) as file:
        for name, (values, attributes) in variables.items():
            axes = ["record", *(f"{name}_{i}" for i in range(1, values.ndim))][: values.ndim]
            for axis, size in zip(axes, values.shape, strict=True):
                if axis not in file.dimensions:
                    file.createDimension(axis, None if unlimited and axis == "record" else size)
            rest = dict(attributes)
            fill = rest.pop("_FillValue", None)
            variable = file.createVariable(name, values.dtype, axes, fill_value=fill)
            variable.set_auto_maskandscale(False)
            variable.setncatts(rest)
            variable[...] = values
    return path


@pytest.mark.parametrize("unlimited", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_type_and_rank(tmp_path, form, unlimited):
    types = ["i1", "i2", "i4", "f4", "f8"]
    if form in ("NETCDF3_64BIT_DATA", "NETCDF4"):
        types += ["u1", "u2", "u4", "i8", "u8"]
    shapes = itertools.cycle([(5, 3), (5,), (5, 3, 7), ()])
    arrays = {dtype: noise(next(shapes), dtype) for dtype in types}
    path = saved(tmp_path / "a.nc", form, {x: (y, {}) for x, y in arrays.items()}, unlimited)
    assert sorted(og.open(path).names) == sorted(types)
    for name, values in arrays.items():
        same(og.open(path, select=name)[0], values)
        same(assembled(sample_of(path, select=name), 40, 1 << 20), values)


def test_a_lone_record_variable_has_no_padding(tmp_path):
    values = noise((4, 3), "i1")
    same(og.open(saved(tmp_path / "a.nc", FORMS[0], {"v": (values, {})}))[0], values)


@pytest.mark.parametrize("shape", [(40_000, 3), (4, 3, 9000), (30, 40, 50)])
def test_records_of_any_size_by_any_axis_and_under_a_mask(tmp_path, shape):
    values, mask = noise(shape, "f4"), noise(shape, "bool").astype("i1")
    path = saved(tmp_path / "a.nc", FORMS[1], {"v": (values, {}), "m": (mask, {})})
    data = og.open(path, select="v")
    same(data[0], values)
    same(assembled(sample_of(path, select="v"), 30_000), values)
    assert og.summarize(data, where=og.open(path, select="m")).count == mask.sum()
    others = tuple(axis for axis in range(len(shape)) if axis != 1)
    same(og.summarize(data, per=1).max, values.max(others))
    box = tuple(slice(1, size - 1) for size in shape)
    with sample_of(path, select="v").random_access() as access:
        same(*[slab.values.astype("f4") for slab in access.read(box, 1 << 30)], values[box])


@pytest.mark.parametrize("form", [FORMS[0], FORMS[-1]])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"_FillValue": 7},
        {"missing_value": np.int16([7, -3])},
        {"_FillValue": 7, "scale_factor": 0.25, "add_offset": 273.0},
        {"_FillValue": -3, "_Unsigned": "true"},
    ],
)
def test_packing_as_in_the_library(tmp_path, form, attributes):
    values = np.int16([7, -3, 100, -32767, 12, 7])
    path = saved(tmp_path / "a.nc", form, {"v": (values, attributes), "w": (values, {})})
    with netCDF4.Dataset(path) as file:
        expected = file["v"][:].compressed()
    stats = og.summarize(og.open(path, select="v"), quantiles=[0.5])
    assert (stats.count, stats.min, stats.max) == (expected.size, expected.min(), expected.max())
    assert stats.quantiles[0] == np.median(expected)


def grid():
    data = xr.Dataset(
        {
            "tas": (("time", "x"), noise((2, 3), "f4"), {"grid_mapping": "crs"}),
            "pr": (("time", "x"), noise((2, 3), "f4", 1)),
            "time_bounds": (("time", "ends"), np.zeros((2, 2))),
            "crs": np.int32(0),
        },
        {"time": ("time", [0.0, 1], {"bounds": "time_bounds"}), "lon": ("x", [5.0, 6, 7])},
    )
    return data.assign_coords(height=2.0, unused=("other", [1.0]))


@pytest.mark.parametrize("form", [FORMS[0], FORMS[-1]])
def test_coordinates_are_not_data_unless_selected(tmp_path, caplog, form):
    grid().to_netcdf(path := tmp_path / "a.nc", format=form, engine="netcdf4")
    with xr.open_dataset(path, decode_coords="all") as expected:
        assert set(og.open(path).names) == set(expected.data_vars) == {"tas", "pr"}
    assert "left out 6 coordinates" in caplog.text
    same(og.open(path, select="lon")[0], [5.0, 6, 7])
    assert set(og.open(path, select="t*").names) == {"tas", "time", "time_bounds"}
    assert "reading 2 coordinates" in caplog.text


@pytest.mark.parametrize("name", ["a.h5", "a.zarr"])
def test_other_stores_keep_their_coordinates_with_a_note(tmp_path, caplog, name):
    data = grid().drop_vars("unused")
    if name == "a.h5":
        data.to_netcdf(tmp_path / name, engine="netcdf4")
    else:
        data.to_zarr(tmp_path / name, consolidated=False)
    assert set(og.open(tmp_path / name).names) == set(data.variables)
    assert "reading 5 coordinates" in caplog.text


def test_groups_refer_to_the_coordinates_of_their_ancestors(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc4", "w") as file:
        file.createDimension("x", 2)
        for name in "x", "lat", "geo/lon", "geo/v", "day/v", "day/deep/w":
            file.createVariable(name, "f4", "x")[:] = 1
        file["day/deep/w"].coordinates = "lat /geo/lon"
    assert og.open(tmp_path).names == ("day/deep/w", "day/v", "geo/v")


def test_files_pair_with_masks_by_name(tmp_path):
    for folder in "data", "masks":
        (tmp_path / folder).mkdir()
    for name, form in zip("ab", (FORMS[0], FORMS[-1]), strict=True):
        data = grid().drop_vars("pr")
        data.to_netcdf(tmp_path / f"data/{name}.nc", engine="netcdf4")
        data["tas"] = (data.tas > 0).astype("i1")
        data.drop_vars("crs").to_netcdf(tmp_path / f"masks/{name}.nc", format=form)
    stats = og.summarize(tmp_path / "data", where=tmp_path / "masks")
    assert stats.count == 2 * int((grid().tas > 0).sum())


@pytest.mark.parametrize("form", [FORMS[0], FORMS[2], FORMS[-1]])
def test_a_truncated_file_is_named(tmp_path, form):
    variables = {name: (noise((3, 2), "f4"), {"units": "K"}) for name in "vw"}
    whole = saved(tmp_path / "whole.nc", form, variables).read_bytes()
    for size in range(len(whole) - 1, 100, -len(whole) // 12):
        refused(written(tmp_path / "a.nc", whole[:size]), "truncated")


def test_a_damaged_header_gives_values_or_an_error(tmp_path):
    variables = {name: (noise((3, 2), "f4"), {"units": "K"}) for name in "vw"}
    whole = saved(tmp_path / "whole.nc", FORMS[0], variables).read_bytes()
    errors = 0
    for at in range(len(whole) - 48):
        try:
            list(og.open(written(tmp_path / "a.nc", whole[:at] + b"\x7f" + whole[at + 1 :])))
        except BadFileError:
            errors += 1
    assert errors > 50


def test_a_streamed_file_does_not_count_its_records(tmp_path):
    variables = {name: (noise((3, 3), "i2"), {}) for name in "vw"}
    whole = saved(tmp_path / "whole.nc", FORMS[0], variables).read_bytes()
    path = written(tmp_path / "a.cdf", whole[:4] + b"\xff" * 4 + whole[8:])
    same(og.open(path)[1], variables["w"][0])


def test_other_files_are_told_apart(tmp_path):
    refused(written(tmp_path / "a.cdf", b"\xcd\xf3\x00\x01" + bytes(9)), "NASA")
    refused(written(tmp_path / "a.nc", b"G01 X10"), "not a netCDF file")


@pytest.mark.parametrize("shift", [-4, -32])
@pytest.mark.parametrize("unlimited", [False, True])
def test_variables_that_overlap_are_refused(tmp_path, unlimited, shift):
    variables = {name: (noise((3, 2), "f4"), {}) for name in "vw"}
    whole = saved(tmp_path / "whole.nc", FORMS[0], variables, unlimited).read_bytes()
    at = len(whole) - 48 - 4  # The header ends with the offset of the last variable.
    offset = (int.from_bytes(whole[at : at + 4]) + shift).to_bytes(4)
    refused(written(tmp_path / "a.nc", whole[:at] + offset + whole[at + 4 :]), "overlap")
