"""`ogive export nnunet` against nnU-Net's own extractor and planner."""

import json
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from nnunet_datasets import pictures, save, scans, write
from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import (
    DatasetFingerprintExtractor,
)
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import (
    ExperimentPlanner,
)
from PIL import Image

from ogive.cli.app import run

NAME = "Dataset001_Test"
INTENSITIES = "foreground_intensity_properties_per_channel"


def edited(**fields):
    """Return a function that saves a NIfTI file whose images have these fields in their header."""

    def saving(path, values):
        header = nibabel.Nifti1Header()
        header.set_data_shape(values.shape)
        header.set_data_dtype(values.dtype)
        header["vox_offset"] = 352
        for key, value in fields.items() if "imagesTr" in path.parts else ():
            header[key] = value
        with nibabel.openers.Opener(path, "wb") as stream:
            stream.write(header.binaryblock + bytes(4) + values.tobytes("F"))

    return saving


def turned(path, values):
    affine = [[0, 0, -2.5, 0], [0.7, 0, 0, 0], [0, -0.8, 0, 0], [0, 0, 0, 1]]
    nibabel.save(nibabel.Nifti1Image(values, np.array(affine)), path)


def oblique(path, values):
    image = SimpleITK.GetImageFromArray(values.T)
    image.SetSpacing((0.7, 0.81, 2.3))
    image.SetDirection(SimpleITK.Euler3DTransform((0, 0, 0), 0.1, 0.2, 2.3).GetMatrix())
    SimpleITK.WriteImage(image, path, useCompression=True)


def with_palette(path, values):
    image = Image.fromarray(values)
    if "imagesTr" in path.parts:
        image.putpalette([x for i in range(256) for x in (i, i // 2, i * 7 % 256)])
    image.save(path)


def one_bit(path, values):
    Image.fromarray(values > (110 if "imagesTr" in path.parts else 0)).save(path)


def white_is_zero(path, values):
    tifffile.imwrite(path, values, photometric="miniswhite")


def in_one_file(cases):
    return {name: ([np.stack(images, -1)], labels) for name, (images, labels) in cases.items()}


def by(reader):
    return {"overwrite_image_reader_writer": reader}


STEPS = [1, -0.3, 0, 1.1, 1, 1, 1, 1]
REGIONS = {"background": 0, "whole": [1, 2], "lesion": 2}
DATASETS = {
    "two channels": (scans(), {}),
    "float64": (scans(1, np.float64), {}),
    "regions": (scans(1), {"labels": REGIONS, "regions_class_order": [1, 2]}),
    "scaled": (scans(1), {"save": edited(scl_slope=0.1, scl_inter=-3.3)}),
    "micrometres": (scans(1), {"save": edited(pixdim=STEPS, xyzt_units=3)}),
    "metres": (scans(1), {"save": edited(pixdim=STEPS, xyzt_units=9)}),
    "nibabel": (scans(1), {"save": edited(pixdim=STEPS, xyzt_units=3), "ending": ".nii"}),
    "turned": (scans(1), {"save": turned}),
    "reoriented": (scans(1), {"save": turned, **by("NibabelIOWithReorient")}),
    "4-D": (in_one_file(scans()), {"channels": 2}),
    "2-D NIfTI": (pictures(()), {}),
    "NRRD": (scans(), {"ending": ".nrrd"}),
    "oblique NRRD": (scans(1), {"ending": ".nrrd", "save": oblique}),
    "2-D NRRD": (pictures(()), {"ending": ".nrrd"}),
    "RGB PNG": (pictures(), {"ending": ".png", "channels": 3}),
    "RGBA PNG": (pictures((4,)), {"ending": ".png", "channels": 4}),
    "16-bit PNG": (pictures((), np.uint16), {"ending": ".png"}),
    "1-bit PNG": (pictures(()), {"ending": ".png", "save": one_bit}),
    "palette PNG": (pictures(()), {"ending": ".png", "save": with_palette, "channels": 3}),
    "BMP": (pictures(()), {"ending": ".bmp"}),
    "RGB TIFF": (pictures(), {"ending": ".tif", "channels": 3}),
    "float TIFF": (pictures((), np.float32), {"ending": ".tif"}),
    "palette TIFF": (pictures(()), {"ending": ".tif", "save": with_palette}),
    "inverted TIFF": (pictures(()), {"ending": ".tif", "save": white_is_zero}),
}


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """The dataset's folders in nnUNet_raw and nnUNet_preprocessed."""
    for variable in "nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results":
        (tmp_path / variable).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / variable))
    (tmp_path / "nnUNet_preprocessed" / NAME).mkdir()
    return tmp_path / "nnUNet_raw" / NAME, tmp_path / "nnUNet_preprocessed" / NAME


@pytest.fixture
def in_threads(monkeypatch):
    """Each process that the extractor spawns would take seconds to import torch."""
    from multiprocessing import dummy
    from types import SimpleNamespace

    module = sys.modules[DatasetFingerprintExtractor.__module__]
    monkeypatch.setattr(module, "multiprocessing", SimpleNamespace(get_context=lambda _: dummy))


def exported(raw, preprocessed):
    path = preprocessed / "dataset_fingerprint.json"
    assert run(["export", "nnunet", str(raw), "-o", str(path)]) == 0
    return json.loads(path.read_text())


@pytest.mark.usefixtures("in_threads")
@pytest.mark.parametrize("name", DATASETS)
def test_the_extractor_agrees(name, folders):
    cases, options = DATASETS[name]
    write(folders[0], cases, **{"save": save} | options)
    ours = exported(*folders)
    extractor = DatasetFingerprintExtractor(NAME, 1)
    extractor.num_foreground_voxels_for_intensitystats = 4e6
    extractor.run(overwrite_existing=True)
    theirs = json.loads((folders[1] / "dataset_fingerprint.json").read_text())
    exact, sampled = ours.pop(INTENSITIES), theirs.pop(INTENSITIES)
    assert ours == theirs
    assert exact.keys() == sampled.keys()
    for own, other in zip(exact.values(), sampled.values(), strict=True):
        assert own.keys() == other.keys()
        assert (own["min"], own["max"]) == (other["min"], other["max"])
        for key in own:
            # A sample's quantile may fall on the neighbouring value.
            share = 0.003 if key in ("mean", "std") else 0.1
            assert own[key] == pytest.approx(other[key], abs=share * own["std"]), key


@pytest.mark.parametrize("name", ["two channels", "RGB PNG"])
def test_the_planner_uses_the_file(name, folders):
    cases, options = DATASETS[name]
    write(folders[0], cases, **options)
    ours = exported(*folders)
    assert DatasetFingerprintExtractor(NAME, 1).run() == ours
    plans = ExperimentPlanner(NAME).plan_experiment()
    assert plans[INTENSITIES] == ours[INTENSITIES]
    assert "2d" in plans["configurations"]
