"""netCDF, DICOM and NRRD on S3 and in archives read as they do on a disk."""

import shutil

import pytest
import test_read_dicom as dicom
import test_read_netcdf as netcdf
import test_read_nrrd as nrrd
from file_checks import noise, same

import ogive as og

VALUES = noise((5, 100, 120), "i2")
TWO = {"v": (VALUES, {}), "w": (VALUES[::-1], {})}
WRITERS = {
    "dicom": lambda folder: dicom.series(folder / "case", VALUES, "IM{}"),
    "rle": lambda folder: dicom.series(folder / "case", VALUES, syntax=dicom.uid.RLELossless),
    "frames": lambda folder: dicom.saved(folder / "a.dcm", VALUES),
    "netcdf3": lambda folder: netcdf.saved(folder / "a.nc", "NETCDF3_CLASSIC", TWO),
    "netcdf4": lambda folder: netcdf.saved(folder / "a.nc", "NETCDF4", TWO),
    "nrrd": lambda folder: nrrd.saved(folder / "a.nrrd", VALUES, encoding="bzip2"),
    "nhdr": lambda folder: nrrd.saved(folder / "a.nhdr", VALUES, encoding="gzip"),
}


@pytest.fixture(params=WRITERS)
def folder(request, tmp_path):
    (tmp_path / "data").mkdir()
    WRITERS[request.param](tmp_path / "data")
    return tmp_path / "data"


def check(source, folder):
    found = og.open(source)
    assert found.names == og.open(folder).names
    same(found[0], VALUES)
    assert og.summarize(found, quantiles=[0.5]) == og.summarize(folder, quantiles=[0.5])


def test_on_s3(folder, s3):
    check(s3.upload(folder), folder)


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_in_an_archive(folder, form):
    check(shutil.make_archive(folder.parent / "all", form, folder), folder)
