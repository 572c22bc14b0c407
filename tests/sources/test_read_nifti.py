"""NIfTI volumes, against nibabel's own reading."""

import gzip
import pickle
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from file_checks import LFS_POINTER, assembled, noise, refused, same, sample_of, written

import ogive as og

REAL = Path(nib.__file__).parent / "tests" / "data"


def volume(values, scaling=(np.nan, np.nan), version=nib.Nifti1Header):
    header = version(endianness=values.dtype.str[0].replace("|", "<"))
    header.set_data_shape(values.shape)
    header.set_data_dtype(values.dtype)
    header["scl_slope"], header["scl_inter"] = scaling
    header["vox_offset"] = header.single_vox_offset
    return header.binaryblock + bytes(4) + values.tobytes("F")


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("anatomical.nii", "DHW"),
        ("functional.nii", "DHWC"),
        ("example4d.nii.gz", "DHWC"),
        ("example_nifti2.nii.gz", "DHWC"),
    ],
)
def test_real_files(name, layout):
    expected = np.asanyarray(nib.load(REAL / name).dataobj)
    dataset = pickle.loads(pickle.dumps(og.open(REAL / name)))
    assert dataset.layout == layout
    same(dataset[0], expected)
    assert og.summarize(dataset).mean == pytest.approx(expected.mean(), rel=1e-12)


@pytest.mark.parametrize("version", [nib.Nifti1Header, nib.Nifti2Header])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "<f4"])
@pytest.mark.parametrize("name", ["a.nii", "A.NII.GZ"])
@pytest.mark.parametrize("scaling", [(0, 5), (0.5, -1024)])
def test_parts_make_up_the_volume(tmp_path, version, dtype, name, scaling):
    values = noise((5, 4, 3, 2), dtype)
    data = volume(values, scaling, version)
    path = written(tmp_path / name, gzip.compress(data) if name.isupper() else data)
    expected = values.astype("f8") * 0.5 - 1024 if scaling[0] else values
    same(og.open(tmp_path)[0], expected)
    same(assembled(sample_of(path), 64), expected)


def test_a_folder_of_unlike_volumes_is_pooled_by_value(tmp_path):
    arrays = noise((3, 4, 5), "u1"), noise((2, 2, 2), "i2"), noise((3, 3, 3, 2), "f4")
    for index, values in enumerate(arrays):
        written(tmp_path / f"{index}.nii", volume(values))
    written(tmp_path / "scaled.nii.gz", gzip.compress(volume(arrays[1], (0.25, 7))))
    pooled = np.concatenate([x.ravel().astype("f8") for x in (*arrays, arrays[1] * 0.25 + 7)])
    stats = og.summarize(tmp_path, quantiles=[0.1, 0.5], method="lower")
    assert (stats.count, stats.std) == (pooled.size, pytest.approx(pooled.std(), rel=1e-12))
    same(stats.quantiles, np.quantile(pooled, [0.1, 0.5], method="lower"))


def test_channels_and_nodata(tmp_path):
    values = np.arange(48, dtype="i2").reshape(2, 3, 4, 2)
    path = written(tmp_path / "a.nii", volume(values, (2, -2)))
    stats = og.summarize(og.open(path, nodata=0), per="C")
    assert (stats.masked.tolist(), stats.max.tolist()) == ([0, 1], [90, 92])


def test_cifti_has_the_shape_that_nibabel_gives():
    path = REAL / "row_major.dconn.nii"
    same(og.open(path)[0], np.asanyarray(nib.load(path).dataobj))


def test_stray_bytes_after_the_compressed_data(tmp_path):
    values = noise((9, 9, 9), "i2")
    path = written(tmp_path / "a.nii.gz", gzip.compress(volume(values)) + b"stray")
    same(og.open(path)[0], values)


def test_bad_files_are_named_and_skipped(tmp_path):
    good = volume(noise((20, 20, 20), "i2"))
    zipped = gzip.compress(good)
    bad = {
        "empty.nii": (b"", "empty"),
        "lfs.nii.gz": (LFS_POINTER, "Git LFS"),
        "text.nii": (b"hello" * 200, "not a NIfTI"),
        "header.nii": (good[:100], "truncated"),
        "half.nii": (good[:8000], "truncated"),
        "half.nii.gz": (zipped[:12000], "truncated"),
        "short.nii.gz": (gzip.compress(good[:8000]), "truncated"),
        "flipped.nii.gz": (zipped[:-8] + bytes(4) + zipped[-4:], "CRC"),
        "dims.nii": (good[:40] + b"\x09\0" + good[42:], "no valid shape"),
        "type.nii": (good[:70] + b"\x07\0" + good[72:], "no valid shape and data type"),
        "inter.nii": (volume(np.ones((2, 2, 2), "u1"), (2, np.nan)), "damaged .*scl_inter"),
        "pair.nii": (good.replace(b"n+1", b"ni1", 1), "valid, but .*nib-convert"),
        "rgb.nii": (good[:70] + b"\x80\0" + good[72:], "RGB voxels"),
        "complex.nii": (volume(np.ones((2, 2, 2), "c8")), "complex"),
    }
    for name, (data, reason) in bad.items():
        refused(written(tmp_path / name, data), reason)
    written(tmp_path / "good.nii", good)
    stats = og.summarize(og.open(tmp_path, on_error="skip"))
    assert (stats.count, {Path(path).name for path in stats.skipped}) == (8000, set(bad))


def test_a_missing_nibabel_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(ImportError, match=r"\[nifti\]"):
        og.open(REAL / "anatomical.nii", on_error="skip")
