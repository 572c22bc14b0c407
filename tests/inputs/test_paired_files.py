"""Masks, weights and labels in files that are paired with the data."""

import pickle
import tracemalloc

import h5py
import nibabel as nib
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import ogive as og
from ogive.inputs import files
from ogive.inputs.attached import paired
from ogive.inputs.source import Chunking
from ogive.inputs.spec import InputSpec
from ogive.sources.images.tiff_grid import Grid

RASTER = [(33550, "d", 3, (1.0, 1.0, 0.0))]
"""A pixel scale, which makes a TIFF a raster."""


def numbers(*shape, below=200, dtype="uint8", seed=0):
    return np.random.default_rng(seed).integers(0, below, shape).astype(dtype)


def save(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".npz":
        np.savez_compressed(path, values)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=values, **options)
    elif path.suffix == ".zarr":
        zarr.create_array(str(path), data=values, **options)
    elif ".nii" in path.suffixes:
        nib.save(nib.Nifti1Image(values, np.eye(4)), path)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, values, **options)
    else:
        (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(
            path, **options
        )
    return path


def check_groups(stats, values, labels, counted=True):
    """`values` has the shape of `labels`, and perhaps channels after that."""
    assert stats.groups == tuple(np.unique(labels[counted]).tolist())
    for i, label in enumerate(stats.groups):
        own = values[(labels == label) & counted]
        assert (stats.count[i] == len(own)).all()
        assert_allclose(stats.mean[i], own.mean(0, "f8"))
        assert_array_equal(stats.max[i], own.max(0))


def pairs(tmp_path, data, partners):
    """Return which partner each data file gets. The n-th of each side holds n."""
    for folder, names in ("data", data), ("other", partners):
        for i, name in enumerate(names):
            save(tmp_path / folder / name, np.full((2, 2), i, np.uint8))
    stats = og.summarize(tmp_path / "data", by=tmp_path / "other")
    found = dict(zip(stats.max.tolist(), stats.groups, strict=True))
    return [partners[found[i]] for i in range(len(data))]


@pytest.mark.parametrize(
    ("data", "partners"),
    [
        (["liver_2_0000.nii.gz", "liver_10_0000.nii.gz", "liver_1_0000.nii.gz"],
         ["liver_2.nii.gz", "liver_10.nii.gz", "liver_1.nii.gz"]),
        (["a.png", "a_b.png"], ["a_mask.gif", "a_b_mask.png"]),
        (["1_img.png", "2_img.png"], ["1_seg.npy", "2_seg.npy"]),
        (["x/a.npy", "y/a.npy"], ["x/a.png", "y/a.png"]),
        (["a.b.nii.gz", "a.c.nii"], ["a.b.nii", "a.c.nii.gz"]),
        (["a_1.h5", "b_1.h5"], ["a_1.npz", "b_1.npz"]),
        (["scene.npy"], ["classes.png"]),
    ],
)  # fmt: skip
def test_files_pair_by_name(tmp_path, caplog, data, partners):
    assert pairs(tmp_path, data, partners) == partners
    assert not caplog.messages


def test_equal_names_win_and_unused_partners_get_a_note(tmp_path, caplog):
    assert pairs(tmp_path, ["a_0.npy"], ["a.npy", "a_0.npy"]) == ["a_0.npy"]
    assert caplog.messages == ["left out 1 partner in by that no data is paired with (a.npy)"]


@pytest.mark.parametrize(
    ("data", "partners", "message"),
    [
        (["a.npy", "b.npy"], ["a.npy"], "b.npy has no partner in by, which has a.npy"),
        (["a_0.npy", "b_0.npy"], ["a.npy", "c.npy"], "b_0.npy has no partner"),
        (["a_0.npy", "a_1.npy"], ["a.npy"], "a_0.npy, a_1.npy have no partner"),
        (["x/a.npy", "y/a.npy"], ["x/a.npy", "z/a.npy"], "y/a.npy has no partner"),
        (["a.png", "b.png"], ["a.png", "a.gif", "b.png"], "a.gif and .*a.png have the same name"),
        (["a.png", "a.bmp"], ["a.png"], "a.bmp and .*a.png have the same name"),
    ],
)
def test_a_missing_or_ambiguous_partner_is_named(tmp_path, data, partners, message):
    with pytest.raises(og.OgiveError, match=message):
        pairs(tmp_path, data, partners)


def test_arrays_in_containers_pair_by_file_or_by_key(tmp_path):
    values, labels = numbers(2, 5, 6), numbers(2, 5, 6, below=3, seed=1)
    with h5py.File(tmp_path / "all.hdf5", "w") as file:
        for i in range(2):
            file[f"images/{i}"], file[f"labels/{i}_seg"] = values[i], labels[i]
            np.savez(tmp_path / f"{i}.npz", image=values[i], label=labels[i])
    for pattern in "all.hdf5", "*.npz":
        data, by = (og.open(tmp_path / pattern, select=x) for x in ("image*", "label*"))
        stats = og.summarize(pickle.loads(pickle.dumps(data)), by=by)
        check_groups(stats, values.ravel(), labels.ravel())


ARRAYS = {
    "c.npy": {},
    "z.npz": {},
    "v.nii": {},
    "v.nii.gz": {},
    "c.h5": {"chunks": (7, 16, 50), "compression": "lzf"},
    "c.zarr": {"chunks": (30, 25, 9)},
}


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    values, labels = numbers(40, 50, 60, dtype="int16"), numbers(40, 50, 60, below=4, seed=1)
    for name, options in ARRAYS.items():
        save(folder / "data" / name, values, **options)
        save(folder / "labels" / name, labels, **options)
    return folder, values, labels


@pytest.mark.parametrize("partner", ARRAYS)
@pytest.mark.parametrize("data", ARRAYS)
def test_any_two_formats_stream_together(volumes, monkeypatch, data, partner):
    folder, values, labels = volumes
    monkeypatch.setattr(paired, "_SHARE", 1 << 15)
    options = {"by": folder / "labels" / partner, "memory": "1MiB"}
    stats = og.summarize(folder / "data" / data, threads=2, **options)
    check_groups(stats, values.ravel(), labels.ravel())
    assert og.summarize(folder / "data" / data, threads=1, **options) == stats


@pytest.mark.parametrize("name", ["v.nii.gz", "v.nii", "c.npy"])
def test_a_partner_spreads_over_the_channels_of_a_volume(tmp_path, name):
    values, labels = numbers(30, 40, 50, 3, dtype="int16"), numbers(30, 40, 50, below=3, seed=1)
    data, by = save(tmp_path / name, values), save(tmp_path / "l" / name, labels.astype("f4"))
    stats = og.summarize(data, per=-1, by=by, memory="1MiB")
    check_groups(stats, values.reshape(-1, 3), labels.ravel())
    stats = og.summarize(data, per=-1, where=by, cov=True, memory="8MiB")
    assert_allclose(stats.cov, np.cov(values[labels > 0].T, ddof=0))


def test_the_channels_of_an_array_are_its_first_axis_or_its_last(tmp_path):
    values, mask = numbers(3, 4, 5), numbers(4, 5, below=2, seed=1)
    where = save(tmp_path / "mask.png", mask)
    stats = og.summarize(save(tmp_path / "a.npy", values), per=0, where=where)
    assert_allclose(stats.mean, values[:, mask > 0].mean(1))
    cube, where = save(tmp_path / "b.npy", values[:, :3, :3]), save(where, mask[:3, :3])
    with pytest.raises(og.OgiveError, match="layout must say which axis has the channels"):
        og.summarize(cube, where=where)
    stats = og.summarize(cube, where=where, layout="CHW")
    assert stats.sum == values[:, :3, :3][:, mask[:3, :3] > 0].sum()


TILINGS = {
    "tiles": {"tile": (64, 64), "compression": "zlib"},
    "other tiles": {"tile": (48, 80), "compression": "zlib"},
    "strips": {"rowsperstrip": 8, "compression": "zlib"},
    "plain": {},
}


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("other", TILINGS)
@pytest.mark.parametrize("own", ["tiles", "strips"])
def test_a_label_raster_of_any_tiling_is_decoded_once(tmp_path, monkeypatch, own, other, planar):
    values, labels = numbers(400, 700, 4, dtype="uint16"), numbers(400, 700, below=4, seed=1)
    data = save(
        tmp_path / "scene.tif",
        np.moveaxis(values, 2, 0) if planar else values,
        photometric="minisblack",
        planarconfig="separate" if planar else "contig",
        extratags=RASTER,
        **TILINGS[own],
    )
    by = save(tmp_path / "labels.tif", labels, extratags=[(42113, "s", 0, "2")], **TILINGS[other])
    monkeypatch.setattr(paired, "_SHARE", 1 << 16)
    stats = og.summarize(data, per="C", by=by, memory="4MiB")
    check_groups(stats, values.reshape(-1, 4), labels.ravel(), labels.ravel() != 2)

    decoded, decode = [], Grid._decode

    def counting(self, index, *rest):
        if self.shape[2] == 1:
            decoded.append(index)
        decode(self, index, *rest)

    source = files.open(data, InputSpec(where=by, memory=4 << 20))
    monkeypatch.setattr(Grid, "_decode", counting)
    assert all(list(piece.blocks) for piece in source.pieces(Chunking(1 << 20, 1 << 30, False)))
    assert len(decoded) == len(set(decoded))


def test_memory_holds_when_a_row_of_tiles_is_larger(tmp_path):
    values, labels = numbers(256, 1 << 14), numbers(256, 1 << 14, below=2, seed=1)
    data = save(tmp_path / "a.tif", values, tile=(256, 256), extratags=RASTER)
    where = save(tmp_path / "b.tif", labels)
    og.summarize(data, where=where)  # Kernels are loaded.
    tracemalloc.start()
    stats = og.summarize(data, where=where, memory="3MiB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (stats.sum, peak < 3 << 20) == (values[labels > 0].sum(), True)


def test_streams_in_different_orders_ask_for_the_memory_they_need(tmp_path):
    values = numbers(80, 90, 100, below=2)
    data, where = save(tmp_path / "a.nii.gz", values), save(tmp_path / "a.npz", values)
    with pytest.raises(og.OgiveError, match=r"different orders.*memory='9MiB'"):
        og.summarize(data, where=where, memory="1MiB")
    assert og.summarize(data, where=where, memory="9MiB").count == values.sum()


def with_palette(labels):
    image = Image.fromarray(labels).convert("P")
    image.putpalette([200, 0, 0, 9, 9, 9, 0, 0, 0, 0, 90, 200])
    return image


LABELS = numbers(9, 11, below=4, seed=1)


@pytest.mark.parametrize(
    ("name", "stored", "options", "labels"),
    [
        ("l.png", with_palette(LABELS), {"transparency": 0}, LABELS),
        ("l.png", with_palette(LABELS), {"bits": 8}, LABELS),
        ("l.bmp", with_palette(LABELS), {}, LABELS),
        ("l.gif", with_palette(LABELS), {"optimize": False}, LABELS),
        ("l.tiff", with_palette(LABELS), {}, LABELS),
        ("l.png", LABELS > 1, {}, LABELS // 2),
        ("l.bmp", LABELS > 1, {}, LABELS // 2),
        ("l.tif", LABELS > 1, {}, LABELS // 2),
        ("l.png", LABELS * np.uint16(9000), {}, LABELS * np.uint16(9000)),
        ("l.png", np.dstack([LABELS] * 3), {}, LABELS),
        ("l.webp", LABELS, {"lossless": True}, LABELS),
        ("l.tif", LABELS - 1e6, {}, LABELS.astype(int) - 10**6),
        ("l.npy", LABELS > 1, {}, LABELS > 1),
        ("l.npy", LABELS.astype(">i4"), {}, LABELS),
    ],
)
def test_labels_are_read_as_stored(tmp_path, name, stored, options, labels):
    values, path = numbers(9, 11, 3), save(tmp_path / name, stored, **options)
    data = save(tmp_path / "photo.png", values)
    check_groups(og.summarize(data, per="C", by=path), values.reshape(-1, 3), labels.ravel())
    stats = og.summarize(data, per="C", where=og.open(path))
    assert_allclose(stats.mean, values[labels != 0].mean(0))


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5"])
@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (1, 4, 1)])
def test_tiny_arrays(tmp_path, name, shape):
    path = save(tmp_path / name, np.full(shape, 2, np.uint8))
    stats = og.summarize(path, where=path, by=path)
    assert (stats.count.sum(), stats.groups) == (np.prod(shape), (2,) * (0 not in shape))


def test_clear_pixels_and_nan_are_missing(tmp_path):
    values, present = numbers(9, 11), numbers(9, 11, below=2, seed=2) > 0
    data = save(tmp_path / "a.npy", values)
    for path in (
        save(tmp_path / "l.png", np.dstack([*[LABELS] * 3, present * np.uint8(255)])),
        save(tmp_path / "l.npy", np.where(present, LABELS, np.nan)),
    ):
        check_groups(og.summarize(data, by=path), values.ravel(), LABELS.ravel(), present.ravel())
        assert og.summarize(data, where=path).count == np.count_nonzero(LABELS * present)


def test_each_image_is_turned_by_its_own_orientation(tmp_path):
    values, exif = numbers(11, 9, 3), Image.Exif()
    exif[274] = 6
    upright = np.rot90(values, -1).reshape(-1, 3)
    for name in "a.png", "a.tiff":
        data = save(tmp_path / name, values, exif=exif)
        for by in (
            save(tmp_path / "l.tif", LABELS),
            save(tmp_path / "l.tiff", np.rot90(LABELS), exif=exif),
        ):
            check_groups(og.summarize(data, per="C", by=by), upright, LABELS.ravel())
    with pytest.raises(og.OgiveError, match="EXIF orientation"):
        og.summarize(data, by=save(tmp_path / "l.png", np.rot90(LABELS)))


@pytest.mark.parametrize(
    ("keyword", "name", "stored", "message"),
    [
        (
            "where",
            "m.png",
            numbers(9, 10),
            r"a.png has shape \(9, 11, 3\), but .*m.png, has \(9, 10",
        ),
        ("where", "m.npy", numbers(11), r"m.npy, has \(11,\)"),
        ("by", "m.png", numbers(9, 11, 3), "m.png cannot be used: it holds colours"),
        ("by", "m.npy", LABELS / 2, r"m.npy holds \d.5, but the labels in by must be whole"),
        ("by", "m.npy", LABELS + np.inf, "m.npy holds inf"),
        ("weights", "m.npy", LABELS - 1.0, "m.npy holds -1.0, but weights must be finite"),
        ("weights", "m.npy", LABELS * np.nan, "m.npy holds nan"),
    ],
)
def test_a_bad_partner_is_named(tmp_path, keyword, name, stored, message):
    data = save(tmp_path / "a.png", numbers(9, 11, 3))
    with pytest.raises(og.OgiveError, match=message):
        og.summarize(data, **{keyword: save(tmp_path / name, stored)})


def test_what_is_no_mask_is_explained(tmp_path):
    data = save(tmp_path / "a.npy", LABELS)
    (tmp_path / "m.csv").write_text("a\n1\n")
    with pytest.raises(FileNotFoundError, match=r"in where, .*labels"):
        og.summarize(data, where=tmp_path / "labels")
    with pytest.raises(og.OgiveError, match=r"names the table .*m.csv, but the data is no table"):
        og.summarize(data, where=tmp_path / "m.csv")
    with pytest.raises(TypeError, match="where is a function"):
        og.summarize(data, where=lambda x: x > 0)


@pytest.mark.parametrize("extension", [".png", ".npy"])
@pytest.mark.parametrize("broken", ["data", "labels"])
def test_a_pair_with_a_broken_file_is_skipped(tmp_path, broken, extension):
    for i in range(3):
        save(tmp_path / "data" / f"{i}{extension}", LABELS)
        save(tmp_path / "labels" / f"{i}{extension}", np.full_like(LABELS, i))
    path = tmp_path / broken / f"1{extension}"
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(OSError, match=f"{broken}/1{extension}"):
        og.summarize(tmp_path / "data", by=tmp_path / "labels")
    data = og.open(tmp_path / "data", on_error="skip")
    stats = og.summarize(data, by=tmp_path / "labels")
    assert (stats.groups, stats.skipped) == ((0, 2), (str(tmp_path / "data" / path.name),))
    each = og.summarize(data, by=tmp_path / "labels", each=True)
    assert [x.groups for x in each.values()] == [(0,), (2,)]


@pytest.fixture
def cases(tmp_path):
    values = [numbers(4 + i, 6, 3, seed=i) for i in range(3)]
    others = [[numbers(4 + i, 6, below=3, seed=10 * k + i) for i in range(3)] for k in (1, 2, 3)]
    for i in range(3):
        save(tmp_path / "data" / f"{i}_0000.png", values[i])
        for keyword, arrays in zip(("where", "weights", "by"), others, strict=True):
            save(tmp_path / keyword / f"{i}.png", arrays[i])
    where, weights, by = ([x[..., None] for x in arrays] for arrays in others)
    return values, {"where": [x > 0 for x in where], "weights": weights, "by": by}


def alike(stats, expected):
    assert stats.groups == expected.groups
    for name in "count", "weight", "mean", "std", "quantiles":
        assert_allclose(getattr(stats, name), getattr(expected, name), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("equal", [False, True])
def test_paths_lists_and_dicts_give_what_arrays_in_memory_do(tmp_path, cases, equal):
    values, arrays = cases
    options = {"per": -1, "quantiles": [0.3], "equal_samples": equal}
    data, expected = og.open(tmp_path / "data"), og.summarize(values, **arrays, **options)
    paths = {key: tmp_path / key for key in arrays}
    lists = {key: sorted(map(str, path.iterdir()), reverse=True) for key, path in paths.items()}
    dicts = {key: dict(zip(data.names, x, strict=True)) for key, x in arrays.items()}
    for given in paths, lists, dicts, arrays, {**paths, "weights": arrays["weights"]}:
        alike(og.summarize(data, **given, **options), expected)
        each = og.summarize(data, each=True, **given, **options)
        in_memory = og.summarize(values, each=True, **arrays, **options)
        for i, stats in enumerate(each.values()):
            alone = og.summarize(values[i], **{key: x[i] for key, x in arrays.items()}, **options)
            alike(stats, alone)
            alike(in_memory[i], alone)


def test_equal_samples_weighs_each_file_the_same(tmp_path, cases):
    stats = og.summarize(tmp_path / "data", per="C", equal_samples=True)
    assert_allclose(stats.mean, np.mean([x.mean((0, 1)) for x in cases[0]], 0))


def test_finding_the_groups_reads_no_data(tmp_path, cases):
    for by in tmp_path / "by", cases[1]["by"]:
        source = files.open(tmp_path / "data", InputSpec(by=by))
        (tmp_path / "data").rename(tmp_path / "away")
        pieces = source.labels_only().pieces(Chunking(99, 99, False))
        assert {x for p in pieces for block in p.blocks for x in block.labels.flat} == {0, 1, 2}
        (tmp_path / "away").rename(tmp_path / "data")


@pytest.fixture
def two_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, values, mask in ("a", [1, 2], [0, 1]), ("b", [10, 20], [1, 0]):
        save(tmp_path / f"data/{name}.npy", np.array(values))
        save(tmp_path / f"masks/{name}.npy", np.array(mask))


def test_a_dict_labels_whole_files(two_folders):
    by = {"a.npy": "cat", "b.npy": "dog"}
    assert_array_equal(og.summarize("data", by=by).mean, [1.5, 15])
    found = og.summarize("data", by=by, each=True)
    assert (found["a.npy"]["cat"].mean, found["b.npy"]["dog"].mean) == (1.5, 15)


def test_paths_are_never_taken_for_labels(two_folders):
    paths = {"a.npy": "masks/a.npy", "b.npy": "masks/b.npy"}
    for keyword in "where", "by":
        with pytest.raises(og.OgiveError, match="is a dict that holds the path 'masks/"):
            og.summarize("data", **{keyword: paths})
    with pytest.raises(og.OgiveError, match="'masks', which may be a label or a path"):
        og.summarize("data", by=["masks"])


def test_a_mask_may_be_a_list_of_globs(two_folders):
    assert og.summarize("data", where=["masks/a.*", "masks/b.*"]).mean == 6


@pytest.mark.parametrize("each", [False, True])
def test_a_list_that_looks_like_one_value_for_each_file_gets_a_note(two_folders, caplog, each):
    og.summarize("data", weights=[1, 3], each=each)
    assert "weights is a list of 2 values, so it is one array" in caplog.text
