"""DICOM series that the tests write, and the files that are installed with pydicom."""

import shutil
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from file_checks import assembled, noise, refused, same, sample_of, written
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

import ogive as og
from ogive.core.errors import BadFileError, MissingExtraError

BUNDLED = Path(pydicom.__file__).parent / "data" / "test_files"
AXIAL = [1, 0, 0, 0, 1, 0]
SCAN = noise((5, 4, 3), "u2") >> 4


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def saved(path, values, z=0, syntax=uid.ExplicitVRLittleEndian, bits=None, **elements):
    dataset = item(
        PatientName="Secret^Name",
        SOPClassUID=uid.CTImageStorage,
        Modality="CT",
        SeriesInstanceUID="1.2.3",
        SeriesNumber=3,
        ImageOrientationPatient=AXIAL,
        ImagePositionPatient=[0, 0, z],
    )
    dataset.file_meta = FileMetaDataset()
    colours = "RGB" if elements.pop("colour", False) else "MONOCHROME2"
    dataset.set_pixel_data(values, colours, 8 * values.itemsize)
    dataset.BitsStored = bits or dataset.BitsAllocated
    dataset.update(elements)
    if syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def series(folder, values=SCAN, name="{}.dcm", **elements):
    """Save slices 2 mm apart, with names and instance numbers in other orders."""
    for i, each in enumerate(values):
        path = folder / name.format(i * 7 % 11)
        saved(path, each, 2 * i - 3, InstanceNumber=i * 3 % 11, **elements)
    return folder


@pytest.mark.parametrize("name", ["{}.dcm", "{}.DCM", "{}.IMA", "IM{}", "MR.1.2.{}"])
def test_a_folder_is_one_volume_in_order_of_position(tmp_path, caplog, name):
    written(series(tmp_path / "case", name=name) / "VERSION", b"1")
    for source in tmp_path, tmp_path / "case", tmp_path / "case/*":
        dataset = og.open(source)
        assert (dataset.names, dataset.layout, caplog.messages) == (("case",), "DHW", [])
        same(dataset[0], SCAN)
    same(og.open(tmp_path / "case" / name.format(0))[0], SCAN[:1])


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]
)
def test_transfer_syntaxes_in_parts(tmp_path, syntax):
    same(assembled(sample_of(series(tmp_path, syntax=syntax)), 10), SCAN)


def test_oblique_slices_are_sorted_along_their_normal(tmp_path):
    for i, each in enumerate(SCAN):
        orientation = [0, 1, 0, 0.6, 0, -0.8 + i * 1e-6]  # The normal is (-0.8, 0, -0.6).
        position = [-0.8 * i, 50 * (i % 2), -0.6 * i]
        position = [round(x, 4) for x in position]
        elements = {"ImageOrientationPatient": np.round(orientation, 7).tolist()}
        saved(tmp_path / f"{9 - i}.dcm", each, ImagePositionPatient=position, **elements)
    same(og.open(tmp_path)[0], SCAN)


@pytest.mark.parametrize(
    ("slopes", "bits", "dtype"),
    [([1] * 5, 12, "i2"), ([1, -2, 3, 40, 5], 16, "i4"), ([0.5, 1, 1.1, 2, 3], 12, "f8")],
)
def test_each_slice_has_its_own_scale(tmp_path, slopes, bits, dtype):
    paths = [
        saved(tmp_path / f"{i}.dcm", SCAN[i], i, bits=bits, RescaleSlope=x, RescaleIntercept=-i)
        for i, x in enumerate(slopes)
    ]
    slices = map(pydicom.dcmread, paths)
    expected = np.stack([pydicom.pixels.apply_rescale(x.pixel_array, x) for x in slices])
    same(og.open(tmp_path)[0], expected.astype(dtype))
    assert og.quantile(tmp_path, 0.5) == np.median(expected)


@pytest.mark.parametrize("dtype", ["u2", "i2"])
def test_unused_bits_are_cleared(tmp_path, dtype):
    path = saved(tmp_path / "a.dcm", noise((9, 9), dtype), bits=12)
    same(og.open(path)[0][0], pydicom.dcmread(path).pixel_array)


def test_unit_scales_by_the_bits_in_use(tmp_path):
    dataset = og.open(saved(tmp_path / "a.dcm", np.uint16([[0, 4095]]), bits=12), unit=True)
    assert dataset[0].max() == og.summarize(dataset).max == 1


@pytest.mark.parametrize("slopes", [(1, 1), (1, 2), (0.5, 0.5)])
@pytest.mark.parametrize("limit", [None, -1990])
def test_padding_is_missing(tmp_path, slopes, limit):
    values = np.int16([[-2000, -1995, -1000, 40]])
    for i, slope in enumerate(slopes):
        path = saved(tmp_path / f"{i}.dcm", values, i, RescaleSlope=slope, RescaleIntercept=-24)
        dataset = pydicom.dcmread(path)
        dataset.add_new("PixelPaddingValue", *(("SS", -2000), ("US", 63536))[i])
        if limit:
            dataset.add_new("PixelPaddingRangeLimit", "SS", limit)
        dataset.save_as(path)
    expected = np.outer(slopes, values[0, 2 if limit else 1 :]) - 24
    stats = og.summarize(tmp_path)
    assert (stats.count, stats.min, stats.mean) == (expected.size, expected.min(), expected.mean())
    assert og.summarize(og.open(tmp_path, nodata=None)).count == 8


def test_several_series_and_what_accompanies_them(tmp_path, caplog):
    folder = series(tmp_path / "case")
    series(folder, SCAN[:2], "b{}.dcm", SeriesInstanceUID="1.2.4", SeriesNumber=4)
    scout = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    saved(folder / "scout.dcm", SCAN[0], ImageOrientationPatient=[1, 0, 0, 0, 0, -1], **scout)
    shutil.copy(BUNDLED / "rtplan.dcm", folder)
    shutil.copy(folder / "0.dcm", folder / "copy.dcm")
    dataset = og.open(folder)
    assert dataset.names == ("case:3", "case:4")
    same(dataset[0], SCAN)
    for what in "1 localizer (scout.dcm)", "without pixels (rtplan.dcm)", "DICOM file (copy.dcm)":
        assert what in caplog.text
    assert "Secret" not in caplog.text
    same(og.open(folder, select="scout*")[0], SCAN[:1])


def test_a_series_may_span_folders_but_cases_that_share_a_uid_stay_apart(tmp_path):
    for i, each in enumerate(SCAN):
        saved(tmp_path / f"split/{i // 2}/{i}.dcm", each, i)
    same(*og.open(tmp_path / "split"), SCAN)
    series(tmp_path / "two/a", SOPInstanceUID="1.1"), series(tmp_path / "two/b", SCAN + 1)
    assert [(x, y.shape) for x, y in og.open(tmp_path / "two").items()] == [
        ("a", SCAN.shape),
        ("b", SCAN.shape),
    ]


def test_a_missing_slice_gets_a_note(tmp_path, caplog):
    (series(tmp_path / "case") / "3.dcm").unlink()
    same(og.open(tmp_path)[0], np.delete(SCAN, 2, 0))
    assert caplog.messages == [
        "the DICOM series case seems to have 1 missing slice: its slices are 2 mm apart, but "
        "there is none between -1 and 3 mm"
    ]


def test_repeated_positions_are_a_fourth_axis(tmp_path, caplog):
    series(tmp_path, SCAN + 1, "a{}.dcm", TemporalPositionIdentifier=2)
    series(tmp_path, SCAN, "b{}.dcm", TemporalPositionIdentifier=1)
    same(og.open(tmp_path)[0], expected := np.stack([SCAN, SCAN + 1], -1))
    same(assembled(sample_of(tmp_path), 10), expected)
    assert not caplog.messages
    (tmp_path / "a0.dcm").unlink()
    assert [len(volume) for volume in og.open(tmp_path)] == [5, 4]
    assert "from 1 to 2 slices at a position" in caplog.text


def test_an_enhanced_file_is_sorted_and_rescaled_by_frame(tmp_path):
    order = [3, 0, 4, 1, 2]
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, i])],
            PixelValueTransformationSequence=[item(RescaleSlope=i + 0.5, RescaleIntercept=1)],
        )
        for i in order
    ]
    shared = [item(PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)])]
    groups = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": shared}
    path = saved(tmp_path / "a.dcm", SCAN[order], **groups)
    same(og.open(path)[0], SCAN * (np.arange(5) + 0.5)[:, None, None] + 1)


def test_radiographs_stand_alone(tmp_path):
    series(tmp_path, SCAN[:2], Modality="DX", ImagePositionPatient=None)
    assert og.open(tmp_path).names == ("0.dcm", "7.dcm")


def test_series_pair_with_masks_by_their_folders(tmp_path):
    (tmp_path / "arrays").mkdir()
    for case in "ab":
        series(tmp_path / "scans" / case, SCAN + ord(case))
        series(tmp_path / "masks" / case, (SCAN > 2000).astype("u1"))
        np.save(tmp_path / f"arrays/{case}.npy", SCAN > 2000)
    for masks in "masks", "arrays":
        stats = og.summarize(tmp_path / "scans", where=tmp_path / masks)
        assert (stats.count, stats.min) == (2 * (SCAN > 2000).sum(), SCAN[SCAN > 2000].min() + 97)


@pytest.mark.parametrize(
    "name",
    [
        "CT_small",
        "MR_small_bigendian",
        "MR_small_expb",
        "MR_small_RLE",
        "MR_small_padded",
        "MR_small_jp2klossless",
        "ExplVR_BigEnd",
        "SC_rgb_jpeg_dcmtk",
        "SC_rgb_rle_2frame",
        "SC_rgb_small_odd_big_endian",
        "image_dfl",
        "SC_ybr_full_422_uncompressed",
        "examples_palette",
        "liver_1frame",
        "rtdose",
        "rtdose_rle",
        "693_J2KI",
        "J2K_pixelrep_mismatch",
        "JPEG2000",
    ],
)
def test_files_of_other_writers_as_in_pydicom(name):
    with warnings.catch_warnings(action="ignore"):
        dataset = pydicom.dcmread(path := BUNDLED / f"{name}.dcm")
        expected = pydicom.pixels.apply_rescale(dataset.pixel_array, dataset)
    if "DoseGridScaling" in dataset:
        expected = expected * float(dataset.DoseGridScaling)
    (found,) = og.open(path, nodata=None)
    np.testing.assert_array_equal(found, expected if len(found) > 1 else expected[None])


@pytest.mark.parametrize(("dtype", "bits"), [("u1", 8), ("u2", 12), ("i2", 12), ("i2", 16)])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_lossless_compression(tmp_path, syntax, dtype, bits):
    values = noise((40, 33), dtype) >> (-bits % 8)
    unsigned = values.view(dtype.replace("i", "u")) & 2**bits - 1
    if syntax == uid.JPEGLosslessSV1:
        frame = imagecodecs.jpeg8_encode(unsigned, lossless=True, bitspersample=bits)
    elif syntax == uid.JPEGLSLossless:
        frame = imagecodecs.jpegls_encode(unsigned, out=1 << 16)
    else:
        options = {"codecformat": "j2k", "reversible": True, "bitspersample": bits}
        frame = imagecodecs.jpeg2k_encode(values, **options)
    dataset = pydicom.dcmread(path := saved(tmp_path / "a.dcm", values, bits=bits))
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(frame)])
    dataset["PixelData"].VR, dataset.file_meta.TransferSyntaxUID = "OB", syntax
    dataset.save_as(path)
    same(og.open(path)[0][0], values)


def test_jpeg_ls_of_another_writer():
    same(*og.open(BUNDLED / "MR_small_jpeg_ls_lossless.dcm"), *og.open(BUNDLED / "MR_small.dcm"))


def test_a_dicomdir_gives_the_files_that_it_lists():
    folder = BUNDLED / "dicomdirtests"
    listed = og.open(folder / "DICOMDIR")
    found = og.open([folder / x for x in ("77654033", "98892001", "98892003")])
    assert sorted(listed.names) == sorted(found.names)


def test_a_missing_decoder_names_its_package(monkeypatch):
    monkeypatch.setattr(pydicom.pixels.get_decoder(uid.JPEGLSNearLossless), "_available", {})
    with pytest.raises(MissingExtraError, match="pip install pyjpegls"):
        og.open(BUNDLED / "SC_rgb_jls_lossy_line.dcm")[0]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
def test_a_truncated_slice_is_named(tmp_path, syntax):
    whole = saved(tmp_path / "IM1", SCAN[0], syntax=syntax).read_bytes()
    for size in range(140, len(whole), 7):
        refused(written(tmp_path / "IM1", whole[:size]), "truncated|damaged")


def test_an_invalid_number_of_frames_is_not_guessed():
    refused(BUNDLED / "badVR.dcm", "NumberOfFrames is not one finite number")


def test_a_broken_slice_can_be_skipped(tmp_path):
    written(series(tmp_path) / "0.dcm", b"text")
    with pytest.raises(BadFileError, match=r"0\.dcm.*not a DICOM file"):
        og.open(tmp_path)
    same((dataset := og.open(tmp_path, on_error="skip"))[0], SCAN[1:])
    written(tmp_path / "3.dcm", b"changed")
    with pytest.raises(BadFileError, match=r"3\.dcm.*has changed"):
        dataset[0]


def test_slices_give_way_to_other_formats(tmp_path, caplog):
    np.save(series(tmp_path, name="IM{}") / "a.npy", [1])
    assert og.open(tmp_path).names == ("a.npy",)
    (message,) = caplog.messages
    assert "left out 5 files (IM0" in message
    same(og.open(tmp_path, kind="volume")[0], SCAN)
