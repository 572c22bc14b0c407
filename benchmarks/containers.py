"""Moments of NIfTI, HDF5, Zarr and PyTorch files, beside only reading them."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import nibabel
import numpy as np
import torch
import zarr
from numpy.testing import assert_allclose

import ogive as og
from benchmarks.timing import THREADS, Call, Case


def _case(work: str, path: Path, library: str, read: Call, values: np.ndarray) -> Case:
    def check(stats: og.Stats) -> None:
        assert stats.count == values.size
        assert_allclose(stats.std, values.std(dtype=np.float64), rtol=1e-9)

    measure = partial(og.summarize, path, threads=THREADS, progress=False)
    return Case(work, measure, {f"{library} reading only": read}, check, nbytes=values.nbytes)


def _nifti(folder: Path, voxels: np.ndarray) -> Iterator[Case]:
    def read(path: Path) -> np.ndarray:
        return np.asarray(nibabel.load(path, mmap=False).dataobj)

    for work, name, values, slope in (
        ("NIfTI, 32M int16", "plain.nii", voxels, 1.0),
        ("NIfTI, 32M int16, scaled", "scaled.nii", voxels, 0.5),
        ("NIfTI, 8M int16, gzip", "packed.nii.gz", voxels[:32], 1.0),
    ):
        image = nibabel.Nifti1Image(values.T, np.eye(4))
        image.header.set_slope_inter(slope, 0 if slope == 1 else -1024)
        image.to_filename(path := folder / name)
        yield _case(work, path, "nibabel", partial(read, path), read(path))


def _hdf5(folder: Path, values: np.ndarray) -> Iterator[Case]:
    def read(path: Path) -> np.ndarray:
        with h5py.File(path) as root:
            return root["x"][...]

    for work, data, options in (
        ("HDF5, 32M float32", values, {}),
        ("HDF5, 32M float32 in chunks", values, {"chunks": (8, 128, 128)}),
        ("HDF5, 8M float32, gzip", values[:32], {"chunks": True, "compression": 1}),
    ):
        with h5py.File(path := folder / "a.h5", "w") as root:
            root.create_dataset("x", data=data, **options)
        yield _case(work, path, "h5py", partial(read, path), data)


def _zarr(folder: Path, values: np.ndarray) -> Iterator[Case]:
    def read(path: Path) -> np.ndarray:
        return zarr.open_array(path, mode="r")[...]

    for version, codec in (2, "Blosc"), (3, "zstd"):
        options = {"compressors": {"id": "blosc"}} if version == 2 else {}
        path = folder / f"{version}.zarr"
        zarr.create_array(path, data=values, chunks=(16, 128, 128), zarr_format=version, **options)
        work = f"Zarr {version}, 32M float32, {codec}"
        yield _case(work, path, "zarr", partial(read, path), values)


def _pytorch(folder: Path, values: np.ndarray) -> Iterator[Case]:
    state = {f"{i}.weight": torch.tensor(each) for i, each in enumerate(values)}
    for work, zipped in (
        ("PyTorch, 128 tensors, 32M float32", True),
        ("the same, old format", False),
    ):
        torch.save(state, path := folder / "a.pt", _use_new_zipfile_serialization=zipped)
        yield _case(work, path, "torch", partial(torch.load, path, weights_only=True), values)


def cases() -> Iterator[Case]:
    values = np.random.default_rng(0).standard_normal((128, 512, 512), np.float32)
    voxels = (values * 100).astype(np.int16)
    with tempfile.TemporaryDirectory() as folder:
        yield from _nifti(Path(folder), voxels)
        for written in _hdf5, _zarr, _pytorch:
            yield from written(Path(folder), voxels.astype(np.float32))
