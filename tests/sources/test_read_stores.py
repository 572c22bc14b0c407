"""HDF5 files and Zarr stores, as h5py and zarr write them."""

import base64
import json
import os
import pickle
import struct

import h5py
import numpy as np
import pytest
import zarr
from file_checks import LFS_POINTER, assembled, noise, refused, same, sample_of, written

import ogive as og
from ogive.core.errors import BadFileError

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
ONES = np.ones(4, "f4")


def stored(folder, form, arrays, chunks=None, attributes=None):
    """Write `arrays` as HDF5, contiguous or compressed, or as Zarr of version 2 or 3."""
    if form in ("hdf5", "gzip"):
        options = {"chunks": chunks, "compression": "gzip"} if form == "gzip" else {}
        with h5py.File(path := folder / "a.h5", "w", userblock_size=512) as root:
            for key, values in arrays.items():
                dataset = root.create_dataset(key, data=values, **options if values.ndim else {})
                dataset.attrs.update(attributes or {})
        return path
    root = zarr.open_group(path := folder / "a.zarr", mode="w", zarr_format=form)
    for key, values in arrays.items():
        root.create_array(key, data=values, chunks=chunks or "auto", attributes=attributes)
    return path


every_form = pytest.mark.parametrize("form", ["hdf5", "gzip", 2, 3])


@every_form
def test_groups_nest_and_other_types_are_noted(tmp_path, form, caplog):
    arrays = {"a/b/c": noise((3, 4), ">i2"), "a/d": noise(5, "?"), "e": np.array(2.5)}
    others = {"text": np.array([b"ab"]), "z": np.ones(2, "c8"), "rows": np.ones(2, "i4,f4")}
    stored(tmp_path, form, arrays | others)
    dataset = pickle.loads(pickle.dumps(og.open(tmp_path)))
    assert dataset.names == tuple(arrays)
    for name, values in dataset.items():
        same(values, arrays[name])
    assert "rows, text, z" in caplog.text
    assert og.open(tmp_path, select="a/*", exclude="*/d").names == ("a/b/c",)
    assert og.summarize(og.open(tmp_path, select="e")).mean == 2.5
    with pytest.raises(TypeError, match="'z'"):
        og.open(tmp_path, select="z")


@every_form
@pytest.mark.parametrize("limit", [16, 200])
def test_parts_make_up_the_array(tmp_path, form, limit):
    values = noise((7, 5, 6), "f4")
    same(assembled(sample_of(stored(tmp_path, form, {"x": values}, (3, 2, 4))), limit), values)


@every_form
def test_packed_values_are_unpacked(tmp_path, form):
    attributes = {"scale_factor": 0.5, "add_offset": 10, "_FillValue": -99, "missing_value": [7]}
    path = stored(tmp_path, form, {"x": np.array([2, -99, 4, 7], "i2")}, None, attributes)
    stats = og.summarize(path)
    assert (stats.mean, stats.masked, stats.nans) == (11.5, 2, 0)
    same(og.open(path)[0], [11, np.nan, 12, np.nan])
    same(og.open(path, nodata=None)[0], [11, -39.5, 12, 13.5])
    assert og.summarize(og.open(path, nodata=11)).count == 3


@pytest.mark.parametrize(
    ("values", "attributes", "mean"),
    [
        (np.array([1, 3, 9.96921e36], "f4"), {"_FillValue": 9.96921e36}, 2),
        (np.array([1, 241], "u1"), {"_FillValue": -9999}, 121),
        (np.array([2, -2, -1], "i1"), {"_Unsigned": "true", "_FillValue": -1}, 128),
        (np.array([6, 254, 255], "u1"), {"_Unsigned": np.bytes_("false"), "_FillValue": 255}, 2),
        (np.array([1, 3], "f4"), {"missing_value": "none"}, 2),
        (np.array([1, 3, -(2**63)]), {"units": "days since 2020-01-01"}, 2),
    ],
)
def test_fill_values_are_compared_as_stored(tmp_path, values, attributes, mean):
    assert og.summarize(stored(tmp_path, "hdf5", {"x": values}, None, attributes)).mean == mean


def test_netcdf_dimensions_are_not_data(tmp_path, caplog):
    with h5py.File(path := tmp_path / "a.h5", "w") as root:
        axis = root.create_dataset("g/x", (4,), ">f4")
        axis.make_scale("This is a netCDF dimension but not a netCDF variable.         4")
        root.create_dataset("g/_nc4_non_coord_x", data=[ONES], chunks=True)
        root.create_dataset("y", data=ONES).make_scale("y")
    assert og.open(path).names == ("g/x", "y")
    assert og.summarize(path).mean == 1
    assert {message.split(" along")[0] for message in caplog.messages} == {
        "reading 1 coordinate (y)"
    }


@pytest.mark.parametrize("writer", ["netCDF", "old netCDF", "h5py"])
@pytest.mark.parametrize(
    ("dtype", "fill"), [("f4", 9.969209968386869e36), ("i2", -32767), ("u1", 255)]
)
def test_the_default_fill_value_of_netcdf(tmp_path, caplog, writer, dtype, fill):
    with h5py.File(path := tmp_path / "a.h5", "w") as root:
        root.create_dataset("v", (4,), dtype, chunks=(2,), fillvalue=fill)[:2] = 1
        if writer == "netCDF":
            root.attrs["_NCProperties"] = "version=2"
        elif writer == "old netCDF":
            root["v"].attrs["_Netcdf4Dimid"] = 0
    missing = writer != "h5py" and dtype != "u1"
    assert og.summarize(path).masked == 2 * missing
    assert ("never written" in caplog.text) != missing
    assert og.summarize(og.open(path, nodata=None)).count == 4


def test_a_scale_that_cannot_be_applied_is_refused(tmp_path):
    refused(stored(tmp_path, "hdf5", {"x": ONES}, None, {"scale_factor": [1, 2]}), "scale_factor")
    refused(stored(tmp_path, 3, {"x": ONES}, None, {"add_offset": "K"}), "add_offset")


def test_a_zarr_fill_value_is_missing_only_where_xarray_means_it(tmp_path):
    values = np.array([0, 0, 1, 3], "f4")
    coded = base64.b64encode(struct.pack("<d", 0)).decode()
    for form, attributes, mean in [
        (2, None, 1),
        (2, {"_ARRAY_DIMENSIONS": ["t"]}, 2),
        (3, None, 1),
        (3, {"_FillValue": coded}, 2),
    ]:
        assert og.summarize(stored(tmp_path, form, {"x": values}, (2,), attributes)).mean == mean


def test_stores_are_found_inside_folders_by_any_name(tmp_path):
    zarr.create_array(tmp_path / "deep" / "lone.zarr", data=ONES, shards=(4,), chunks=(2,))
    stored(tmp_path, 2, {"g/x": ONES}).rename(tmp_path / "plain")
    assert og.open(tmp_path).names == ("deep/lone.zarr:lone", "plain:g/x")
    assert og.summarize(tmp_path / "**").count == 8
    assert og.open(tmp_path / "plain" / "g").names == ("x",)


def test_links_count_once_and_loops_end(tmp_path, caplog):
    with h5py.File(tmp_path / "part.h5", "w") as root:
        root["g/x"] = ONES
        root["alias"], root["g/hard"], root["g/up"] = h5py.SoftLink("/g/x"), root["g/x"], root
    with h5py.File(tmp_path / "master.h5", "w") as root:
        root["data"] = h5py.ExternalLink("part.h5", "/g")
    for path in tmp_path, tmp_path / "master.h5", tmp_path / "part.h5":
        assert og.summarize(path).count == 4
    assert "counted under another name" in caplog.text
    assert og.open(tmp_path / "part.h5", select="alias").names == ("alias",)
    (tmp_path / "part.h5").unlink()
    refused(tmp_path / "master.h5", "links to part.h5:/g, which is missing")


def test_a_virtual_dataset_needs_all_its_sources(tmp_path, caplog):
    def part(index, values, key="x"):
        with h5py.File(tmp_path / f"{index}.h5", "w") as root:
            root[key] = values

    layout = h5py.VirtualLayout((2, 4), "f4")
    for index in 0, 1:
        part(index, ONES + index)
        layout[index] = h5py.VirtualSource(f"{index}.h5", "x", (4,))
    with h5py.File(path := tmp_path / "all.h5", "w") as root:
        root.create_virtual_dataset("v", layout, fillvalue=-1)
        root["own"] = ONES
    assert og.summarize(og.open(path, select="v")).mean == 1.5
    assert og.summarize(tmp_path).count == 12
    assert "never written" not in caplog.text
    for spoil in (
        lambda: part(1, ONES[:2]),
        lambda: part(1, ONES, "other"),
        (tmp_path / "1.h5").unlink,
    ):
        spoil()
        refused(path, "draws on 1.h5:x", select="v")
    assert og.summarize(og.open(path, exclude="v")).count == 4


def test_values_kept_outside_or_never_written(tmp_path, caplog):
    outside = tmp_path / "values.raw"
    with h5py.File(path := tmp_path / "a.h5", "w") as root:
        root.create_dataset("out", data=ONES, external=str(outside))
        root.create_dataset("half", (4,), "f4", chunks=(2,), fillvalue=3)[:2] = 1
        root["nothing"], root["words"] = h5py.Empty("f4"), "text"
    assert og.summarize(path).mean == 1.5
    assert "a.h5:/half has parts that were never written" in caplog.text
    os.truncate(outside, 8)
    refused(path, "values.raw, which is missing or incomplete", select="out")


def test_a_missing_filter_or_codec_is_named(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as root:
        dataset = root.create_dataset("x", (4,), "f4", compression=400, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), b"packed")
    refused(path, "valid, but .* filter 400 .* hdf5plugin")
    metadata = (path := stored(tmp_path, 2, {"x": ONES})) / "x" / ".zarray"
    for codec, reason in ("wavpack", "valid, but .* 'wavpack'"), ("pickle", "never unpickled"):
        metadata.write_text(
            json.dumps(json.loads(metadata.read_text()) | {"compressor": {"id": codec}})
        )
        refused(path, reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"data_type": "bfloat16"}, "bfloat16 values, which cannot be measured"),
        ({"codecs": [{"name": "bytes"}, {"name": "other"}]}, "valid, but .* codec 'other'"),
        ({"chunk_grid": {"name": "other"}}, "either it is damaged or it uses a feature"),
    ],
)
def test_an_extension_of_zarr_spoils_only_its_array(tmp_path, change, reason):
    path = stored(tmp_path, 3, {"x": ONES, "y": ONES})
    metadata = path / "x" / "zarr.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | change))
    refused(path, reason, select="x")
    assert og.summarize(og.open(path, exclude="x")).count == 4


def test_a_file_whose_writer_never_closed_it(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as root:
        root["x"] = ONES
        root.flush()
        path = written(tmp_path / "b.h5", (tmp_path / "a.h5").read_bytes())
    refused(path, "marked as open for writing.*h5clear -s")


def test_bad_hdf5_files_are_named_and_skipped(tmp_path):
    good = stored(tmp_path, "gzip", {"x": noise(4000, "f4")}, (1000,)).read_bytes()
    bad = {
        "empty.h5": (b"", "empty"),
        "lfs.hdf5": (LFS_POINTER, "Git LFS"),
        "half.h5": (good[: len(good) // 2], "truncated"),
        "hole.h5": (good[:-300] + bytes(300), r"it is damaged \(a chunk of 'x'"),
    }
    for name, (data, reason) in bad.items():
        refused(written(tmp_path / name, data), reason)
    stats = og.summarize(og.open(tmp_path, on_error="skip"))
    assert (stats.count, len(stats.skipped)) == (4000, 4)


@pytest.mark.parametrize(("form", "chunk"), [(2, "x/1"), (3, "x/c/1")])
def test_bad_stores_are_named_and_skipped(tmp_path, form, chunk):
    stored(tmp_path, "hdf5", {"x": ONES})
    path = stored(tmp_path, form, {"x": noise(4000, "f4")}, (1000,))
    for size in 2000, 0:
        os.truncate(path / chunk, size)
        refused(path, "truncated|damaged")
    (tmp_path / "empty.zarr").mkdir()
    refused(tmp_path / "empty.zarr", "empty")
    refused(written(tmp_path / "cut.zarr" / "zarr.json", b'{"zarr_').parent, "metadata")
    stats = og.summarize(og.open(tmp_path, on_error="skip"))
    assert (stats.count, len(stats.skipped)) == (4, 3)


@pytest.mark.parametrize("form", ["gzip", 3])
def test_a_file_that_changes_is_refused(tmp_path, form):
    dataset = og.open(stored(tmp_path, form, {"x": ONES}))
    stored(tmp_path, form, {"x": np.ones(4000)})
    with pytest.raises(BadFileError, match="has changed"):
        dataset[0]
