"""NRRD files, against pynrrd."""

import nibabel
import nrrd
import numpy as np
import pytest
from file_checks import assembled, noise, refused, same, sample_of, written

import ogive as og

ENCODINGS = ["raw", "gzip", "bzip2", "ascii"]
START = b"NRRD0004\ntype: uchar\ndimension: 2\nsizes: 3 2\n"
SIX = np.arange(6, dtype="u1").reshape(2, 3).T


def saved(path, values, **header):
    path.parent.mkdir(exist_ok=True)
    nrrd.write(str(path), values, header)
    return path


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
@pytest.mark.parametrize("dtype", ["u1", "<i2", ">i2", ">f4", "<f8", "<u8"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_as_in_pynrrd(tmp_path, caplog, encoding, dtype, name):
    values = noise((5, 4, 3), dtype) // (1 << 12 if dtype == "<u8" else 1)
    path = saved(tmp_path / name, values.astype(dtype), encoding=encoding)
    expected = nrrd.read(str(path))[0]
    dataset = og.open(tmp_path)
    assert (dataset.names, dataset.layout, caplog.messages) == ((name,), "DHW", [])
    same(dataset[0], expected)
    same(assembled(sample_of(path), 50), expected)


def test_long_text_is_read_in_blocks(tmp_path):
    values = noise((200, 100), "i4")
    same(og.open(saved(tmp_path / "a.nrrd", values, encoding="ascii"))[0], values)


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
@pytest.mark.parametrize("axis", [0, 2, 3])
@pytest.mark.parametrize("field", ["kinds", "space directions"])
def test_channels_come_last(tmp_path, field, axis, encoding):
    values, kinds = noise((2, 3, 4, 5), "i2"), ["domain"] * 3
    kinds.insert(axis, "list")
    header = {field: kinds if field == "kinds" else np.insert(np.eye(3), axis, np.nan, 0)}
    path = saved(tmp_path / "a.nrrd", values, encoding=encoding, **header)
    assert og.open(path).layout == "DHWC"
    same(og.open(path)[0], expected := np.moveaxis(values, axis, -1))
    same(assembled(sample_of(path), 30), expected)
    same(og.summarize(path, per="C").max, expected.max((0, 1, 2)))


def test_a_picture_in_colour_is_one_slice(tmp_path):
    values = noise((3, 4, 5))
    path = saved(tmp_path / "a.nrrd", values, kinds=["RGB-color", "space", "space"])
    same(og.open(path)[0], np.moveaxis(values, 0, -1)[:, :, None])


@pytest.mark.parametrize("extension", [".seg.nrrd", ".nhdr"])
def test_labels_pair_with_nifti_scans(tmp_path, extension):
    (tmp_path / "scans").mkdir()
    kept = []
    for seed in 0, 1:
        scan, label = noise((4, 4, 4), "i2", seed), noise((4, 4, 4), "bool", seed)
        nibabel.save(nibabel.Nifti1Image(scan, np.eye(4)), tmp_path / f"scans/{seed}.nii")
        saved(tmp_path / f"labels/{seed}{extension}", label.astype("u1"))
        kept += scan[label].tolist()
    stats = og.summarize(tmp_path / "scans", where=tmp_path / "labels", quantiles=[0.5])
    assert (stats.count, stats.quantiles[0]) == (len(kept), np.median(kept))


def test_a_segmentation_is_not_pooled_with_its_scan(tmp_path, caplog):
    saved(tmp_path / "a.nrrd", SIX), saved(tmp_path / "a.seg.nrrd", SIX)
    assert og.open(tmp_path).names == ("a.nrrd",)
    assert "left out a.seg.nrrd" in caplog.text


@pytest.mark.parametrize(
    "rest",
    [
        b"encoding: raw\nline skip: 2\nbyteskip: 3\n\none\ntwo\nxyz" + bytes(range(6)),
        b"encoding: RAW\nbyte skip: -1\n\nother" + bytes(range(6)),
        b"encoding: raw\r\ntype:=mine\r\nk:=1\r\nk:=2\r\n# note\r\n\r\n" + bytes(range(6)),
        b"encoding: txt\n\n0, 1, 2\n3\t4  5",
    ],
)
def test_headers_of_other_writers(tmp_path, rest):
    same(og.open(written(tmp_path / "a.nrrd", START + rest))[0], SIX)


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        (b"", "truncated"),
        (b"\n", "lacks the field 'encoding'"),
        (b"encoding: hex\n\n000102030405", "cannot read the encoding 'hex'"),
        (b"encoding: text\n\n0 1 2 3 4 256", "other than uint8"),
        (b"encoding: text\n\n0 1 2 3 4 5 6", "more values"),
        (b"encoding: raw\ndata file: gone.raw\n", "gone.raw is missing"),
        (b"encoding: raw\ndata file: ../outside.raw\n", "within the header's folder"),
        (b"encoding: raw\ndata file: OUTSIDE\n", "within the header's folder"),
        (b"encoding: raw\ndata file: s%03d.raw 1 2 1\n", "several data files"),
    ],
)
def test_bad_files(tmp_path, rest, reason):
    outside = bytes(written(tmp_path / "outside.raw", bytes(6)))
    refused(written(tmp_path / "in/a.nhdr", START + rest.replace(b"OUTSIDE", outside)), reason)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_truncated_file_is_named(tmp_path, encoding):
    path = saved(tmp_path / "a.nrrd", noise((9, 9, 9)), encoding=encoding)
    refused(written(path, path.read_bytes()[:-40]), "truncated")
