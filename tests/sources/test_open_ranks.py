"""Which formats a search prefers. The files that give way are never opened, so they are junk."""

import sys

import numpy as np
import pytest
from file_checks import encoded, noise, written
from safetensors.numpy import save

import ogive as og
from ogive.core.errors import BadFileError
from ogive.sources.formats import format_of

STRAYS = "a.pt", "x/pytorch_model.bin", "a.h5", "s/.zgroup", "a.nii", "a.mp4", "a.csv"


@pytest.mark.parametrize("pattern", ["", "**/*"])
@pytest.mark.parametrize("name", ["a.png", "a.npy", "model.safetensors"])
def test_strays_neither_outvote_nor_join(tmp_path, name, pattern, caplog):
    np.save(tmp_path / "a.npy", np.ones(3))
    data = {
        "a.png": encoded(noise((1, 1, 3)), "PNG"),
        "a.npy": (tmp_path / "a.npy").read_bytes(),
        "model.safetensors": save({"w": np.ones(3, "f4")}),
    }
    (tmp_path / "a.npy").unlink()
    written(tmp_path / name, data[name])
    for stray in STRAYS:
        written(tmp_path / stray, b"junk" * 999)
    assert og.summarize(tmp_path / pattern).count == 3
    assert "leaving out" in caplog.text


@pytest.mark.parametrize(("extension", "enough"), [("nii", 3), ("mp4", 3), ("csv", 11)])
def test_a_figure_does_not_hide_a_dataset(tmp_path, extension, enough):
    written(tmp_path / "figure.png", encoded(noise((1, 1, 3)), "PNG"))
    for i in range(1, enough):
        written(tmp_path / f"{i}.{extension}")
    assert og.open(tmp_path).names == ("figure.png",)
    written(tmp_path / f"0.{extension}")
    with pytest.raises(BadFileError, match=rf"0\.{extension}"):
        og.summarize(tmp_path)


def test_a_file_that_is_spelt_out_is_read(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(3))
    with pytest.raises(BadFileError, match=r"b\.h5"):
        og.open([tmp_path, written(tmp_path / "b.h5")])


def test_text_tables_give_way_to_volumes(tmp_path):
    for name in "events.tsv", "participants.tsv", "t1.nii.gz":
        written(tmp_path / name)
    with pytest.raises(BadFileError, match=r"t1\.nii\.gz"):
        og.open(tmp_path)


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [("a.h5", "h5py", "hdf5"), ("a.zarr", "zarr", "zarr"), ("a.pt", "torch", "torch")],
)
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, name, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(vars(format_of(name)), "entries", raising=False)
    for module in format_of(name).module, "storages":
        monkeypatch.delitem(sys.modules, f"ogive.sources.{module}", raising=False)
    with pytest.raises(ImportError, match=rf"\[{extra}\]"):
        og.open(written(tmp_path / name), on_error="skip")
