"""NIfTI volumes read as nibabel reads them. Run it with `make test-peers`."""

import itertools

import nibabel as nib
import numpy as np
import pytest

import ogive as og

DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
SHAPES = [(7,), (4, 5), (3, 4, 5), (3, 4, 5, 1), (3, 4, 2, 1, 3)]
SCALINGS = [(np.nan, np.nan), (0, 5), (1, 0), (1, -1024), (-0.1, 0.3), (np.inf, 2)]


def check(path):
    theirs = nib.load(path).get_fdata()
    np.testing.assert_array_equal(og.open(path)[0].astype("f8"), theirs, strict=True)
    assert og.summarize(path).mean == pytest.approx(theirs.mean(), rel=1e-12)


@pytest.mark.parametrize("version", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_header(tmp_path, version, name, dtype):
    for shape, order, scaling in itertools.product(SHAPES, "<>", SCALINGS):
        values = np.random.default_rng(0).uniform(0, 120, shape).astype(dtype)
        header = version.header_class(endianness=order)
        header.set_data_shape(shape)
        header.set_data_dtype(dtype)
        header["scl_slope"], header["scl_inter"] = scaling
        if len(shape) % 2:
            header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"x" * 999))
        with nib.openers.ImageOpener(tmp_path / name, "wb") as stream:
            header.write_to(stream)
            stream.write(values.astype(header.get_data_dtype()).tobytes("F"))
        check(tmp_path / name)


@pytest.mark.parametrize("dtype", DTYPES[:6])
def test_floats_that_nibabel_scales_into_integers(tmp_path, dtype):
    values = np.random.default_rng(0).normal(40, 300, (5, 6, 7))
    nib.save(nib.Nifti1Image(values, np.eye(4), dtype=dtype), tmp_path / "a.nii")
    check(tmp_path / "a.nii")


@pytest.mark.filterwarnings("ignore:Using large vector")
def test_a_freesurfer_vector_too_long_for_the_header(tmp_path):
    values = np.arange(70_000, dtype="f4").reshape(-1, 1, 1)
    nib.save(nib.Nifti1Image(values, np.eye(4)), tmp_path / "a.nii")
    check(tmp_path / "a.nii")


def test_cifti(tmp_path):
    axes = (
        nib.cifti2.ScalarAxis(["a", "b"]),
        nib.cifti2.BrainModelAxis.from_mask([1] * 5, "cortex_left"),
    )
    image = nib.Cifti2Image(np.arange(10, dtype="f4").reshape(2, 5), axes)
    nib.save(image, tmp_path / "a.dscalar.nii")
    check(tmp_path / "a.dscalar.nii")
