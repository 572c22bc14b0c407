"""Statistics of each pixel of files that are not in C's order, whose slices are renumbered."""

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive.inputs import files
from ogive.inputs.file_blocks import FileBlocks

WRITERS = {
    "c.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "volume.nii": lambda path, x: nibabel.save(nibabel.Nifti1Image(x, np.eye(4)), path),
    "planar.tif": lambda path, x: tifffile.imwrite(
        path, np.moveaxis(x, 2, 0), photometric="minisblack", planarconfig="separate"
    ),
}
DATA = np.random.default_rng(0).normal(size=(3, 20, 14, 6))


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    """A sample then has several slabs."""
    monkeypatch.setattr(files, "block_bytes", lambda _: 1 << 13)


def written(folder, *names):
    paths = [folder / f"{i}{names[i % len(names)]}" for i in range(len(DATA))]
    for path, values in zip(paths, DATA, strict=True):
        WRITERS[path.name[1:]](path, values)
    return paths


@pytest.mark.parametrize("name", ["fortran.npy", "volume.nii", "planar.tif"])
def test_a_slab_is_one_span(tmp_path, monkeypatch, name):
    counts, usual = [], FileBlocks._spans

    def spans(*arguments):
        counts.append(len(found := list(usual(*arguments))))
        return found

    monkeypatch.setattr(FileBlocks, "_spans", spans)
    found = og.summarize(written(tmp_path, name), per=(0, 1, 2))
    assert_allclose(found.mean, DATA.mean(0), atol=1e-15)
    assert len(counts) > len(DATA)
    assert set(counts) == {1}


@pytest.mark.parametrize("per", [(0, 1, 2), (0, 2), (1, 2)])
@pytest.mark.parametrize("names", [["fortran.npy"], ["planar.tif"], ["fortran.npy", "c.npy"]])
def test_results_have_the_axes_of_a_sample(tmp_path, names, per):
    reduced = (0, *(axis + 1 for axis in range(3) if axis not in per))
    wanted, paths = DATA[0] > -1, written(tmp_path, *names)
    options = {"quantiles": [0.5], "where": wanted, "keepdims": True, "memory": "1MiB"}
    found = og.summarize(paths, per=per, threads=1, **options)
    data = np.ma.array(DATA, mask=np.broadcast_to(~wanted, DATA.shape))
    for own, oracle in (found.mean, np.ma.mean), (found.quantiles[0], np.ma.median):
        assert_allclose(own, oracle(data, reduced, keepdims=True)[0].filled(np.nan), atol=1e-15)
    assert found == og.summarize(paths, per=per, threads=3, **options)


@pytest.mark.parametrize("name", ["fortran.npy", "planar.tif"])
def test_stacks_of_several_tiles(tmp_path, name):
    data = np.random.default_rng(0).normal(size=(3, 50, 40, 6))
    for i, values in enumerate(data):
        WRITERS[name](tmp_path / f"{i}{name}", values)
    assert_array_equal(og.median(tmp_path, per=(0, 1, 2), memory="1MiB"), np.median(data, 0))


def test_groups_and_covariances_are_those_of_files_in_c_order(tmp_path):
    usual, stored = written(tmp_path, "c.npy"), written(tmp_path, "fortran.npy")
    labels = np.arange(20)[:, None, None] % 3
    for name, options in ("mean", {"by": labels}), ("cov", {"cov": True}):
        expected, found = (og.summarize(x, per=(1, 2), **options) for x in (usual, stored))
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-14)
