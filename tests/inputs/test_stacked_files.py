"""Quantiles of each pixel over many files, which are loaded into stacks a tile at a time."""

import tracemalloc

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import ogive as og
from ogive.core.errors import BadFileError, DataError
from ogive.core.progress import Progress
from ogive.inputs import stacked_files
from ogive.inputs.stack import Stack
from ogive.sources.images import reader

SMALL = "1MiB"
"""With this `memory`, the scenes take several tiles."""


def scenes(dtype="u2", shape=(5, 70, 90, 3)):
    return np.random.default_rng(0).integers(0, 20, shape).astype(dtype)


def write_tiff(path, values, nodata=None, planar=False, valid=None, byteorder=None, **options):
    tags = [(33550, "d", 3, (1.0, 1.0, 0.0))]
    with tifffile.TiffWriter(path, byteorder=byteorder) as writer:
        writer.write(
            np.moveaxis(values, 2, 0) if planar else values,
            photometric="minisblack",
            planarconfig="separate" if planar else "contig",
            extratags=tags if nodata is None else [*tags, (42113, "s", 0, str(nodata))],
            **options,
        )
        if valid is not None:
            writer.write(valid, subfiletype=4, photometric="mask")


def write_nifti(path, values):
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path)


WRITERS = {
    "plain.tif": write_tiff,
    "tiled.tif": lambda path, x: write_tiff(path, x, tile=(32, 48), compression="zlib"),
    "strips.tif": lambda path, x: write_tiff(path, x, rowsperstrip=9, compression="lzw"),
    "planar.tif": lambda path, x: write_tiff(path, x, planar=True, byteorder=">"),
    "c.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "plain.nii": write_nifti,
    "packed.nii.gz": write_nifti,
    "rgb.png": lambda path, x: Image.fromarray(x).save(path),
}


def written(folder, data, *names):
    """Write the scenes, in each of the formats in turn."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{i}{names[i % len(names)]}" for i in range(len(data))]
    for path, values in zip(paths, data, strict=True):
        WRITERS[path.name[1:]](path, values)
    return paths


@pytest.fixture
def stacks(monkeypatch):
    """The shape of each stack that was measured."""
    shapes, usual = [], Stack.source

    def source(self, kept):
        shapes.append(self._values.shape)
        return usual(self, kept)

    monkeypatch.setattr(Stack, "source", source)
    return shapes


def masked_median(data, missing):
    return np.ma.median(np.ma.array(data, "f8", mask=missing), 0).filled(np.nan)


@pytest.mark.parametrize("memory", ["1GiB", SMALL])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_is_stacked(tmp_path, stacks, name, memory):
    data = scenes("u1" if "png" in name else "u2")
    found = og.quantile(written(tmp_path, data, name), [0.5, 0.25], per=(0, 1, 2), memory=memory)
    assert_array_equal(found, np.quantile(data, [0.5, 0.25], 0))
    assert (len(stacks) > 1) == (memory == SMALL)
    assert sum(map(np.prod, stacks)) == data.size


@pytest.mark.parametrize("per", [(0, 1), (1, 2), (0, 1, 2)])
def test_files_may_differ_in_layout_and_have_reduced_axes(tmp_path, stacks, per):
    data = scenes(shape=(4, 40, 400, 3))
    paths = written(tmp_path, data, "tiled.tif", "planar.tif", "strips.tif", "plain.tif")
    reduced = (0, *(axis + 1 for axis in range(3) if axis not in per))
    assert_array_equal(og.median(paths, per=per, memory=SMALL), np.median(data, reduced))
    assert len(stacks) > 1


def test_one_file_is_read_in_parts_of_each_tile(tmp_path, stacks):
    data = scenes("f8")
    np.save(path := tmp_path / "all.npy", data)
    assert_array_equal(og.median(path, axis=0, memory=SMALL), np.median(data, 0))
    assert len(stacks) > 1


@pytest.mark.parametrize("own", [[0] * 5, [0, 1, None, 0, 2], [np.nan] * 5, [np.nan, 1] * 2 + [3]])
def test_nodata_and_masks_are_left_out(tmp_path, stacks, own):
    data, valid, wanted = scenes("f4"), scenes()[..., 0] > 3, scenes()[0] > 0
    missing = ~valid[..., None] | ~wanted | (data == 7)
    for i, nodata in enumerate(own):
        if nodata is not None:
            data[i][gone := data[i] == np.nan_to_num(nodata)] = nodata
            missing[i] |= gone
        write_tiff(tmp_path / f"{i}.tif", data[i], nodata, valid=valid[i])
    found = og.median(tmp_path, per="HWC", where=wanted, nodata=7, memory=SMALL)
    assert_array_equal(found, masked_median(data, missing))
    assert stacks


def test_masks_may_lie_in_other_files(tmp_path, stacks):
    data, clear = scenes(), scenes()[::-1] % 3
    paths, masks = (written(tmp_path / x, y, "tiled.tif") for x, y in [("a", data), ("b", clear)])
    found = og.median(paths, per="HWC", where=masks, memory=SMALL)
    assert_array_equal(found, masked_median(data, clear == 0))
    assert stacks


@pytest.mark.parametrize(
    ("dtype", "unit", "options"),
    [
        ("f4", False, {"moments": 4, "abs": True}),
        ("f4", False, {"nan_policy": "omit", "memory": SMALL}),
        ("u2", False, {"method": "lower", "histogram": True}),
        ("u2", True, {}),
        ("u2", True, {"method": "lower"}),
    ],
)
def test_a_summary_has_the_bits_of_ordinary_passes(tmp_path, monkeypatch, dtype, unit, options):
    data = scenes(dtype, (5, 20, 30, 2))
    if dtype == "f4":
        data = np.where(data == 1, np.nan, data * np.float32(-0.1))
    data[:, 0] = 0
    files = og.open(written(tmp_path, data, "plain.tif"), unit=unit, nodata=0)
    found = og.summarize(files, per="HWC", quantiles=[0.3, 0.5], **options)
    monkeypatch.setattr(stacked_files, "_MANY_SLICES", 1 << 60)
    expected = og.summarize(files, per="HWC", quantiles=[0.3, 0.5], **options)
    for name in "count", "nans", "masked", "min", "mean", "std", "quantiles":
        assert getattr(found, name).tobytes() == getattr(expected, name).tobytes(), name
    assert found == expected


def test_moments_read_from_the_stack_keep_their_bits(tmp_path, monkeypatch):
    """The files have several parts each, and the slices are taken in several ranges."""
    monkeypatch.setattr(reader, "_SHARE", 1 << 14)
    data = [x / x.dtype.type(7) for x in (*scenes("f4", (3, 40, 90, 3)), scenes("f8")[0, :40])]
    paths = written(tmp_path, data, "planar.tif", "tiled.tif")
    write_tiff(paths[2], data[2], 1 / 7, valid=data[1][..., 0] > 1)
    options = {"quantiles": [0.5], "nodata": 2 / 7, "where": data[0] > 0, "memory": "2MiB"}
    with monkeypatch.context() as patch:
        patch.setattr(stacked_files, "_MANY_SLICES", 1 << 60)
        expected = og.summarize(paths, per="HWC", **options)
    usual = Stack.source

    def without_files(*arguments):
        for path in paths:
            path.unlink()
        return usual(*arguments)

    monkeypatch.setattr(Stack, "source", without_files)
    assert og.summarize(paths, per="HWC", **options) == expected
    assert not paths[0].exists()


def test_a_later_file_widens_the_stack(tmp_path, stacks):
    data = [*scenes("f4")[:4], scenes("f8")[4] + 1e-12]
    found = og.median(written(tmp_path, data, "plain.tif"), per="HWC")
    assert_array_equal(found, np.median(data, 0))
    assert len(stacks) == 1


def test_other_scales_and_heights_take_ordinary_passes(tmp_path, stacks):
    low, high = scenes("u1")[0], scenes()[1]
    mixed = og.open(written(tmp_path / "a", [high, low], "plain.tif"), unit=True)
    found = og.quantile(mixed, 1.0, per="HWC")
    assert_array_equal(found, np.maximum(low * np.uint16(257), high) / 65535)
    tall = scenes(shape=(7, 400, 3))
    paths = written(tmp_path / "b", [tall[:3], tall[3:]], "plain.tif")
    assert_array_equal(og.median(paths, per="WC"), np.median(tall, 0))
    assert not stacks


def test_unlike_shapes_are_refused(tmp_path):
    paths = written(tmp_path, [*scenes(), scenes()[0, 1:]], "tiled.tif")
    with pytest.raises(DataError, match="needs them alike"):
        og.median(paths, per="HWC", memory=SMALL)


@pytest.mark.parametrize("broken", [0, 3])
def test_a_file_that_breaks_in_its_last_tile_counts_nowhere(tmp_path, stacks, broken):
    data = scenes()
    paths = written(tmp_path, data, "tiled.tif")
    paths[broken].write_bytes(paths[broken].read_bytes()[:-20] + bytes(20))
    with pytest.raises(BadFileError, match=paths[broken].name):
        og.median(paths, per="HWC", memory=SMALL)
    found = og.summarize(og.open(paths, on_error="skip"), per="HWC", quantiles=[0.5], memory=SMALL)
    assert_array_equal(found.quantiles[0], np.median(np.delete(data, broken, 0), 0))
    assert found.skipped == (str(paths[broken]),)
    assert {shape[0] for shape in stacks} == {4, 5}


def test_a_file_that_changed_is_refused(tmp_path):
    files = og.open(paths := written(tmp_path, scenes(), "c.npy"))
    np.save(paths[2], scenes("f4")[0])
    with pytest.raises(BadFileError, match="changed"):
        og.median(files, per=(0, 1, 2), memory=SMALL)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [("c.npy", 70, "changed"), ("tiled.tif", 69, "alike"), ("rgb.png", 69, "alike")],
)
def test_a_file_that_changes_between_tiles_is_refused(tmp_path, monkeypatch, name, rows, message):
    data, usual = scenes("u1"), Stack.source
    paths = written(tmp_path, data, name)

    def source(*arguments):
        WRITERS[name](paths[2], data[0, :rows].astype("u2" if "npy" in name else "u1"))
        return usual(*arguments)

    monkeypatch.setattr(Stack, "source", source)
    with pytest.raises((BadFileError, DataError), match=message):
        og.median(paths, per=(0, 1, 2), memory=SMALL)


@pytest.mark.parametrize("name", ["tiled.tif", "packed.nii.gz"])
def test_progress_counts_the_files_once(tmp_path, monkeypatch, name):
    steps = []
    monkeypatch.setattr(Progress, "advance", lambda _, nbytes: steps.append(nbytes))
    paths = written(tmp_path, scenes(), name)
    og.median(paths, per=(0, 1, 2), memory=SMALL)
    assert 0 <= sum(path.stat().st_size for path in paths) - sum(steps) <= len(steps)


def test_scenes_larger_than_memory_stay_within_it(tmp_path):
    data, memory = scenes("f8", (9, 128, 128, 2)), 2 << 20
    paths = written(tmp_path, data, "plain.tif")
    og.median(paths, per="HWC", memory=memory)
    tracemalloc.start()
    found = og.median(paths, per="HWC", memory=memory)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - found.nbytes < memory < data.nbytes
