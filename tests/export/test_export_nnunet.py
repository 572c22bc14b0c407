"""`ogive export nnunet`, against whole arrays and fractions."""

import json
import os
import shutil
import tracemalloc
from collections import Counter
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from nnunet_datasets import pictures, save, scans, write

from ogive.export.nnunet import fingerprint, foreground

INTENSITIES = "foreground_intensity_properties_per_channel"
SPACING = [float(np.float32(x)) for x in (2.5, 0.8, 0.7)]


def intensities(groups):
    """Return the statistics of arrays that all weigh the same."""
    groups, weights = [x for x in groups if x.size], Counter()
    for group in groups:
        for value, count in Counter(group.tolist()).items():
            weights[value] += Fraction(count, group.size * len(groups))
    values = sorted(weights)
    ranks = list(zip(accumulate(weights[x] for x in values), values, strict=True))
    mean = np.mean([x.mean(dtype=float) for x in groups])
    std = np.mean([((x.astype(float) - mean) ** 2).mean() for x in groups]) ** 0.5

    def quantile(level):
        reached = next(x for rank, x in ranks if rank >= Fraction(level))
        return (reached + next(x for rank, x in ranks if rank > Fraction(level))) / 2

    return {
        "min": values[0],
        "max": values[-1],
        "mean": pytest.approx(mean, rel=1e-12),
        "std": pytest.approx(std, rel=1e-12),
        "median": quantile("0.5"),
        "percentile_00_5": quantile("0.005"),
        "percentile_99_5": quantile("0.995"),
    }


def expected(cases, ignore=None, spacing=SPACING):
    """Each case has an array with the axes channel, z, y and x, and its labels."""
    shapes, shares, found = [], [], []
    for images, labels in cases:
        images = images.astype(np.float32)
        nonzero = np.nonzero(images.any(0) if images.any() else np.ones_like(labels))
        box = tuple(slice(x.min(), x.max() + 1) for x in nonzero)
        shapes.append(list(labels[box].shape))
        shares.append(labels[box].size / labels.size)
        found.append(images[:, *box][:, (labels[box] > 0) & (labels[box] != ignore)])
    return {
        INTENSITIES: {str(i): intensities(x) for i, x in enumerate(zip(*found, strict=True))},
        "median_relative_size_after_cropping": np.median(shares),
        "shapes_after_crop": shapes,
        "spacings": [spacing] * len(shapes),
    }


def volumes(cases, names=None):
    chosen = [cases[name] for name in names or sorted(cases)]
    return [(np.stack(images, -1).T, labels.T) for images, labels in chosen]


@pytest.fixture
def export(ogive):
    def call(*flags, root="data"):
        ran = ogive("export", "nnunet", root, "-o", "out.json", *flags)
        assert ran.status == 0, ran.err
        return json.loads(Path("out.json").read_text())

    return call


@pytest.fixture
def refused(ogive):
    def call(*words):
        Path("out.json").write_text("old")
        ran = ogive("export", "nnunet", "data", "-o", "out.json")
        assert (ran.status, Path("out.json").read_text()) == (1, "old")
        assert [word for word in words if word not in ran.err] == [], ran.err

    return call


@pytest.fixture
def reads(monkeypatch):
    """Gains an item each time that a case is read."""
    calls, original = [], foreground.voxels_of
    monkeypatch.setattr(foreground, "voxels_of", lambda *x: calls.append(x) or original(*x))
    return calls


@pytest.mark.parametrize("memory", ["1GiB", "1MiB"])
@pytest.mark.parametrize(
    ("dtype", "ending"), [("i2", ".nii.gz"), ("u1", ".nii"), ("f4", ".nrrd"), ("f8", ".nii.gz")]
)
def test_volumes(export, dtype, ending, memory):
    write("data", cases := scans(2, dtype), ending)
    assert export("--memory", memory) == expected(volumes(cases))


def test_channels_of_different_dtypes_and_float_labels(export):
    cases = {
        name: ([a.astype("u1"), b], labels.astype("f4") - 1)
        for name, ((a, b), labels) in scans(2, "f8").items()
    }
    write("data", cases)
    assert export("--memory", "1MiB") == expected(volumes(cases))


def test_channels_along_a_fourth_axis(export):
    cases = scans()
    write("data", {k: ([np.stack(x, -1)], labels) for k, (x, labels) in cases.items()}, channels=2)
    assert export("--memory", "1MiB") == expected(volumes(cases))


def test_scaled_values_are_rounded_to_float32(export):
    def scaled(path, values):
        image = nibabel.Nifti1Image(values, np.diag([0.7, 0.8, 2.5, 1]))
        if "imagesTr" in path.parts:
            image.header.set_slope_inter(0.1, -3)
        nibabel.save(image, path)

    write("data", cases := scans(1), save=scaled)
    step = float(np.float32(0.1))
    assert export() == expected([(x * step - 3, labels) for x, labels in volumes(cases)])


def test_reoriented_volumes(export, refused):
    def turned(path, values):
        affine = [[0, 0, -2.5, 0], [0.7, 0, 0, 0], [0, -0.8, 0, 0], [0, 0, 0, 1]]
        nibabel.save(nibabel.Nifti1Image(values, np.array(affine)), path)

    cases = scans(1)
    write("data", cases, save=turned, overwrite_image_reader_writer="NibabelIOWithReorient")
    upright = [(np.moveaxis(x, 1, 3), np.moveaxis(y, 0, 2)) for x, y in volumes(cases)]
    assert export() == expected(upright, spacing=[*SPACING[1:], SPACING[0]])
    save(Path("data/labelsTr/case_9.nii.gz"), cases["case_9"][1])
    refused("case_9.nii.gz", "orientation")


@pytest.mark.parametrize("ending", [".png", ".bmp", ".tif"])
@pytest.mark.parametrize("bands", [(), (3,)])
def test_pictures(export, ending, bands):
    write("data", cases := pictures(bands), ending, max(bands, default=1))
    arrays = [
        (np.moveaxis(np.atleast_3d(image), 2, 0)[:, None], labels[None])
        for _, ([image], labels) in sorted(cases.items())
    ]
    assert export() == expected(arrays, spacing=[999, 1, 1])


@pytest.mark.parametrize("ending", [".png", ".tif"])
def test_pictures_of_one_bit_hold_0_and_1(export, ending):
    write("data", {"a": ([np.eye(8, dtype=bool)], np.ones((8, 8), bool))}, ending)
    assert export() == expected([(np.eye(8)[None, None], np.ones((1, 8, 8)))], spacing=[999, 1, 1])


def test_every_case_weighs_the_same(ogive):
    ones = [np.ones((count, 10, 10), "u1") for count in (9, 1)]
    write("data", {"a": ([ones[0] * 0], ones[0]), "b": ([ones[1] * 100], ones[1])})
    ran = ogive("export", "nnunet", "data", "-o", "out.json")
    assert [line.split() for line in ran.out.splitlines()] == [
        ["2", "cases,", "1", "channel"],
        ["min", "max", "mean", "std", "0.5%", "50%", "99.5%"],
        ["0", "CT", "0", "100", "50", "50", "0", "50", "100"],
        ["wrote", "out.json"],
    ]
    # An image of zeros is not cropped.
    assert json.loads(Path("out.json").read_text())["shapes_after_crop"][0] == [10, 10, 9]


def test_the_ignore_label_and_empty_cases_are_noted(ogive, export):
    write("data", cases := scans(1), labels={"background": 0, "all": [1], "ignore": 2})
    assert export() == expected(volumes(cases), ignore=2)
    notes = ogive("export", "nnunet", "data", "-o", "out.json").err
    assert "the ignore label 2 in 3 cases" in notes
    assert "1 case without foreground (data/labelsTr/case_10.nii.gz)" in notes


def test_cases_that_dataset_json_lists(export, monkeypatch):
    write("elsewhere", cases := scans())
    monkeypatch.setenv("SCANS", os.path.abspath("elsewhere/imagesTr"))
    names = ["case_9", "case_12", "case_11"]
    listed = {
        name: {
            "images": [f"$SCANS/{name}_000{i}.nii.gz" for i in range(2)],
            "label": f"../elsewhere/labelsTr/{name}.nii.gz",
        }
        for name in names
    }
    write("data", {}, channels=2, dataset=listed, numTraining=3)
    assert export() == expected(volumes(cases, names))


def test_a_dataset_at_a_url(export, ogive, s3):
    root = s3.upload(write("data", cases := scans()))
    assert export(root=root) == expected(volumes(cases))
    local = {"images": [os.path.abspath("data/imagesTr/case_9_0000.nii.gz")], "label": "a"}
    content = json.loads(Path("data/dataset.json").read_text()) | {"dataset": {"a": local}}
    s3.put("data/dataset.json", json.dumps(content).encode())
    assert "within its own folder" in ogive("export", "nnunet", root, "-o", "out.json").err


def test_other_files_are_passed_over(export):
    write("data [1]", cases := scans(1))
    for name in "._case_9_0000.nii.gz", "notes.txt":
        Path("data [1]/imagesTr", name).write_text("x")
    assert export(root="data [1]") == expected(volumes(cases))


def test_a_case_is_read_again_only_if_labels_lie_outside_its_box(export, reads):
    write("data", scans())
    export()
    assert len(reads) == 4 + 1


@pytest.mark.parametrize("in_one_file", [False, True])
def test_later_passes_read_only_the_file_of_their_channel(export, reads, monkeypatch, in_one_file):
    monkeypatch.setattr(fingerprint, "survey", lambda files, _: foreground.survey(files, 0))
    cases = {k: ([a.astype("u1"), b], labels) for k, ((a, b), labels) in scans(2, "f8").items()}
    joined = {k: ([np.stack(x, -1)], labels) for k, (x, labels) in cases.items()}
    write("data", joined if in_one_file else cases, channels=2)
    assert export("--memory", "1MiB") == expected(volumes(cases))
    assert {len(images) for images, *_ in reads[5:]} == {1}


def test_a_large_foreground_is_streamed(export, reads):
    random, shape = np.random.default_rng(0), (128, 128, 64)
    cases = {x: ([random.standard_normal(shape, "f4") + 5], np.ones(shape, "u1")) for x in "ab"}
    write("data", cases, ".nii")
    kept, one = export(), export("--memory", "8MiB", "--threads", "1")
    assert len(reads) > 4
    assert one[INTENSITIES]["0"] == pytest.approx(kept[INTENSITIES]["0"], rel=1e-12)
    assert one[INTENSITIES]["0"]["median"] == np.median(
        np.array([x for x, _ in cases.values()], "f8")
    )
    tracemalloc.start()
    try:
        assert export("--memory", "8MiB", "--threads", "3") == one
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"numTraining": 5}, ["numTraining as 5", "4 cases"]),
        ({"channel_names": {"0": "CT"}}, ["names 1 channel", "has 2"]),
        ({"channel_names": ["CT"]}, ['"channel_names": {']),
        ({"labels": {"background": 0, "ignore": [2]}}, ["one integer"]),
        ({"file_ending": ".mha"}, ["'.mha'", "nnUNetv2_extract_fingerprint"]),
        ({"file_ending": ".png"}, ["no .png files in data/imagesTr"]),
        ({"overwrite_image_reader_writer": "MyIO"}, ["'MyIO'"]),
        ({"dataset": {"a": {"images": "a.nii.gz"}}}, ["case 'a'"]),
        ({"dataset": {"a": {"images": ["imagesTr"], "label": "x"}}, "numTraining": 1}, ["not end"]),
    ],
)
def test_a_wrong_dataset_json(refused, entries, words):
    write("data", scans(), **entries)
    refused(*words)


@pytest.mark.parametrize(
    "name", ["dataset.json", "imagesTr/case_9_0000.nii.gz", "labelsTr/case_11.nii.gz"]
)
@pytest.mark.parametrize("fault", ["missing", "truncated"])
def test_a_missing_or_truncated_file(refused, name, fault):
    path = write("data", scans()) / name
    data = path.read_bytes()
    path.unlink()
    if fault == "truncated":
        path.write_bytes(data[:-6])
    refused(str(path))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("imagesTr/case_9_0001", lambda x: x[1:], ["case_9_0001.nii.gz has shape (19, 17, 12)"]),
        ("labelsTr/case_9", lambda x: x.T, ["case_9.nii.gz has shape (12, 17, 20)"]),
        ("labelsTr/case_9", lambda x: x * np.nan, ["case_9.nii.gz holds NaN"]),
        ("imagesTr/case_10_0001", lambda x: np.where(x, x, np.nan), ["0001.nii.gz holds NaN"]),
        ("imagesTr/case_9_0001", lambda x: x * 1e300, ["channel 1", "infinity", "case_9"]),
    ],
)
def test_wrong_voxels(refused, name, change, words):
    path = write("data", scans()) / f"{name}.nii.gz"
    save(path, change(nibabel.load(path).get_fdata()))
    refused(*words)


def test_channels_with_different_spacings(refused):
    write("data", cases := scans())
    save(Path("data/imagesTr/case_9_0001.nii.gz"), cases["case_9"][0][1], (1, 1, 1))
    refused("case_9_0001.nii.gz has the spacing")


def test_no_foreground_at_all(refused):
    write("data", {"a": scans()["case_10"]})
    refused("no case has foreground")


def test_stacks_of_tiffs_are_refused(refused):
    write("data", scans(1), ".tif", save=tifffile.imwrite)
    refused("only 2-D TIFFs")


def test_pictures_that_nnunet_would_read_differently_are_refused(refused):
    def deep(path, values):
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))

    write("data", pictures((3,), np.uint16), ".png", 3, deep)
    refused("16-bit colour")


def test_the_output_is_no_input(ogive):
    write("data", scans(1))
    ran = ogive("export", "nnunet", "data", "-o", "data/./dataset.json")
    assert ran.status == 2
    assert "numTraining" in Path("data/dataset.json").read_text()


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_a_dataset_in_an_archive(ogive, export, form):
    archive = shutil.make_archive("packed", form, write("data", scans(1, "i2")))
    assert export(root=archive) == export()
    assert "a file of the dataset" in ogive("export", "nnunet", archive, "-o", archive).err
