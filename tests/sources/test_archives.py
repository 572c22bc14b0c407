"""Archives give what the unpacked folder gives, and bad ones are named."""

import gzip
import io
import os
import pickle
import random
import stat
import tarfile
import zipfile
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.archives import contents, npy, packed
from typer.testing import CliRunner

import ogive as og
from ogive.cli.app import app
from ogive.sources.archives import order
from ogive.sources.archives.filesystem import ArchiveFileSystem
from ogive.sources.filesystem import LOCAL, read_bytes

ENDINGS = ".tar", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".zip", ".stored.zip"
COMMON = ".tar", ".tgz", ".zip", ".stored.zip"
Q = [0.1, 0.5, 0.93]


def assert_same(archive, folder, **options):
    ours, theirs = og.open(archive, **options), og.open(folder, **options)
    assert ours.names == theirs.names
    for a, b in zip(ours, theirs, strict=True):
        assert_array_equal(a, b)
    assert_same_stats(og.summarize(ours, quantiles=Q), og.summarize(theirs, quantiles=Q))


def assert_same_stats(ours, theirs):
    assert_array_equal(ours.count, theirs.count)
    assert_array_equal(ours.quantiles, theirs.quantiles)
    assert_allclose(ours.mean, theirs.mean, rtol=1e-12)


def values_of(path, **options):
    return {name: x.tolist() for name, x in og.open(path, **options).items()}


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_archive_is_its_folder(photos, tmp_path, ending):
    assert_same(packed(tmp_path / f"a{ending}", contents(photos)), photos)


@pytest.mark.parametrize("rest", ["/", "/class 1", "/*/*.png", "/**/*1.JPG", "/./class [01]/"])
def test_paths_and_patterns_lead_into_an_archive(photos, tmp_path, rest, monkeypatch):
    packed(tmp_path / "a.zip", contents(photos))
    monkeypatch.chdir(tmp_path)
    assert_same("a.zip" + rest, f"{photos}{rest}")


WRITERS = {
    "npy": np.save,
    "npz": lambda path, x: np.savez_compressed(path, a=x, b=x + 1),
    "wav": lambda path, x: soundfile.write(path, x[0], 8000),
    "flac": lambda path, x: soundfile.write(path, x[0], 8000),
    "tif": lambda path, x: tifffile.imwrite(path, x[0]),
    "nii.gz": lambda path, x: nibabel.Nifti1Image(x, np.eye(4)).to_filename(path),
    "h5": lambda path, x: h5py.File(path, "w").create_dataset("x", data=x).file.close(),
    "parquet": lambda path, x: pq.write_table(pa.table({"x": x.ravel()}), path),
    "csv": lambda path, x: np.savetxt(path, x[0], delimiter=",", header="a,b", comments=""),
    "zarr": lambda path, x: zarr.create_array(path, data=x, chunks=(2, 20, 2)),
}


@pytest.mark.parametrize("extension", WRITERS)
def test_members_of_every_format(tmp_path, extension):
    (folder := tmp_path / "data").mkdir()
    for i in range(3):
        WRITERS[extension](folder / f"{i}.{extension}", np.random.default_rng(i).random((3, 40, 2)))
    for ending in COMMON:
        assert_same(packed(tmp_path / f"a{ending}", contents(folder)), folder)


def test_a_zarr_zip_store(tmp_path):
    with zarr.storage.ZipStore(tmp_path / "x.zarr.zip", mode="w") as store:
        zarr.create_group(store).create_array("t", data=np.arange(9), chunks=(2,))
    assert values_of(tmp_path / "x.zarr.zip") == {"t": list(range(9))}


@pytest.mark.parametrize("ending", COMMON)
def test_members_larger_than_the_buffers(tmp_path, ending):
    arrays = [np.random.default_rng(i).integers(0, 4, 700_000).astype(float) for i in range(2)]
    path = packed(tmp_path / f"a{ending}", {f"{i}.npy": npy(x) for i, x in enumerate(arrays)})
    one, four = (og.summarize(path, quantiles=Q, memory=16 << 20, threads=n) for n in (1, 4))
    assert_same_stats(one, og.summarize(np.concatenate(arrays), quantiles=Q))
    assert (one.mean, one.std) == (four.mean, four.std)


def test_webdataset_shards(tmp_path, caplog):
    for shard in range(2):
        members = {}
        for i in range(2):
            Image.new("L", (2, 2), 2 * shard + i).save(image := io.BytesIO(), "png")
            members |= {f"{i}.png": image.getvalue(), f"{i}.cls": b"1", f"{i}.json": b"{}"}
        packed(tmp_path / f"s-{shard}.tar", members)
    for rest in "", "/*.tar", "/s-*", "/*.tar/*.png":
        data = og.open(f"{tmp_path}{rest}")
        assert data.names == ("s-0.tar/0.png", "s-0.tar/1.png", "s-1.tar/0.png", "s-1.tar/1.png")
        assert [x[0, 0, 0] for x in data] == [0, 1, 2, 3]
    assert not caplog.text


def test_an_archive_beside_data_is_read_only_on_request(photos, caplog):
    names = og.open(photos).names
    packed(
        photos / "more.zip", {"x.npy": npy([1]), "x.png": next(photos.rglob("*.png")).read_bytes()}
    )
    assert og.open(photos).names == og.open(photos / "*").names == names
    assert "left out 1 archive (more.zip)" in caplog.text
    assert "more.zip/x.png" not in og.open(photos / "*/*.png").names
    assert og.open(photos, kind="array").names == ("more.zip/x.npy",)
    caplog.clear()
    assert og.open([photos, photos / "more.zip"]).names == (*names, "more.zip/x.png")
    assert "archive" not in caplog.text


def test_a_folder_named_as_an_archive(tmp_path):
    (tmp_path / "a.zip").mkdir()
    np.save(tmp_path / "a.zip/x.npy", [1])
    assert values_of(tmp_path / "a.zip") == values_of(tmp_path / "a.zip/*") == {"x.npy": [1]}


def test_archives_in_an_archive(tmp_path):
    inner = packed(tmp_path / "in.tgz", {"x.npy": npy([1])}).read_bytes()
    assert values_of(packed(tmp_path / "a.tar", {"d/in.tgz": inner})) == {"d/in.tgz/x.npy": [1]}
    assert pickle.loads(pickle.dumps(og.open(tmp_path / "a.tar/d/in.tgz/x.npy")))[0] == [1]
    deeper = packed(tmp_path / "b.tar", {"a.tar": (tmp_path / "a.tar").read_bytes()})
    for path in deeper, packed(tmp_path / "a.zip", {"in.tgz": inner}):
        with pytest.raises(og.OgiveError, match=r"in\.tgz: .* unpack the outer one"):
            og.open(path)


@pytest.fixture
def bytes_read(monkeypatch):
    """Count the bytes that are read from files named .tgz."""
    counts = []

    class Counted(io.FileIO):
        def readinto(self, buffer):
            counts.append(super().readinto(buffer))
            return counts[-1]

    def opened(_, path):
        return (Counted if path.endswith(".tgz") else io.FileIO)(path)

    monkeypatch.setattr(type(LOCAL), "open", opened)
    return counts


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """12 MB of arrays with their masks, in folders and in tars of unrelated orders."""
    top, rng = tmp_path_factory.mktemp("scans"), np.random.default_rng(0)
    for seed, side in enumerate(["data", "masks"]):
        (top / side).mkdir()
        for i in range(60):
            values = rng.integers(0, 999, 100_000, np.uint16)
            np.save(top / side / f"{i}.npy", values if side == "data" else values > 300)
        packed(top / f"{side}.tgz", contents(top / side, seed))
    return top


@pytest.mark.parametrize("options", [{}, {"each": True}, {"threads": 4}])
def test_a_pass_takes_one_sweep(scans, bytes_read, options):
    data, size = og.open(scans / "data.tgz"), os.path.getsize(scans / "data.tgz")
    assert sum(bytes_read) <= 2.01 * size  # One sweep finds the members, and one their headers.
    bytes_read.clear()
    ours, theirs = (og.summarize(x, memory=32 << 20, **options) for x in (data, scans / "data"))
    assert 0.9 * size < sum(bytes_read) <= 1.1 * size
    if "each" in options:
        assert [(k, x.mean) for k, x in ours.items()] == [(k, x.mean) for k, x in theirs.items()]
    else:
        assert_allclose(ours.mean, theirs.mean, rtol=1e-14)


@pytest.mark.parametrize("keyword", ["where", "by"])
@pytest.mark.parametrize("data", ["data", "data.tgz"])
def test_masks_in_another_order(scans, bytes_read, data, keyword):
    data, masks = og.open(scans / data), og.open(scans / "masks.tgz")
    bytes_read.clear()
    ours = og.summarize(data, quantiles=Q, memory=32 << 20, **{keyword: masks})
    assert sum(bytes_read) <= 2.1 * sum(x.stat().st_size for x in scans.glob("*.tgz"))
    assert_same_stats(ours, og.summarize(scans / "data", quantiles=Q, **{keyword: scans / "masks"}))


def test_labels_by_name_follow_their_samples(scans):
    by = {f"{i}.npy": i % 3 for i in range(60)}
    assert_same_stats(*(og.summarize(scans / x, by=by, quantiles=Q) for x in ("data.tgz", "data")))


def test_disorder_that_does_not_fit_in_memory_is_refused(scans, monkeypatch):
    with pytest.raises(og.OgiveError, match=r"masks\.tgz is compressed .* memory.* plain \.tar"):
        og.summarize(scans / "data.tgz", where=scans / "masks.tgz", memory=16 << 20)
    monkeypatch.setattr(order, "MOST_HELD", 1 << 20)
    with pytest.raises(og.OgiveError, match="iterating by name"):
        list(og.open(scans / "data.tgz"))


def test_a_pickle_has_no_index(tmp_path):
    members = {"x.npy": npy([7])} | {f"{i}.txt": b"" for i in range(500)}
    saved = pickle.dumps(og.open(packed(tmp_path / "a.tgz", members)))
    assert len(saved) < 2000
    assert pickle.loads(saved)[0] == [7]


def test_on_dask_workers(scans):
    from dask.distributed import Client, LocalCluster

    expected = og.summarize(scans / "data", where=scans / "masks", quantiles=Q)
    with (
        LocalCluster(
            processes=False, n_workers=1, protocol="tcp", host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        ours = og.summarize(
            scans / "data.tgz", where=scans / "masks.tgz", quantiles=Q, client=client
        )
    assert_same_stats(ours, expected)


def first_batch(**options):
    @og.pipeline_def(batch_size=23, seed=1)
    def pipeline():
        return og.fn.readers.file(**options)

    files, labels = pipeline().run()
    return [(bytes(files[i]), labels[i].tolist()) for i in range(len(files))]


@pytest.mark.parametrize("ending", COMMON)
def test_class_folders_in_an_archive(photos, tmp_path, ending):
    path = packed(tmp_path / f"a{ending}", {f"train/{k}": x for k, x in contents(photos).items()})
    expected = first_batch(file_root=photos, random_shuffle=True)
    assert first_batch(file_root=path / "train", random_shuffle=True) == expected
    (tmp_path / "list.txt").write_text(member := f"{path.name}/train/class 0/é00.png")
    expected = [((photos / "class 0/é00.png").read_bytes(), [0])]
    assert first_batch(file_list=tmp_path / "list.txt") == expected
    assert first_batch(files=[tmp_path / member]) == expected
    os.truncate(path, 3000)
    with pytest.raises(og.OgiveError, match="truncated"):
        first_batch(file_root=path / "train")


def test_an_archive_that_is_listed_as_a_file_gives_its_bytes(tmp_path):
    (root := tmp_path / "folder.zip").mkdir()
    path = packed(root / "a.zip", {"a.npy": npy([1])})
    (root / "list.txt").write_text("a.zip 0")
    expected = [(path.read_bytes(), [0])]
    assert first_batch(files=[path]) == first_batch(file_list=root / "list.txt") == expected
    assert first_batch(file_root=root, file_filters="*.zip") == expected


def test_a_large_compressed_tar_is_not_shuffled(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(order, "MOST_HELD", 1000)
    path = packed(tmp_path / "a.tgz", sorted(contents(photos).items()))
    assert first_batch(file_root=path) == first_batch(file_root=photos)
    with pytest.raises(og.OgiveError, match=r"a\.tgz .* shuffling .* plain \.tar"):
        first_batch(file_root=path, random_shuffle=True)


def test_a_long_member_of_a_remote_tar_is_downloaded_once(s3, tmp_path):
    values = np.arange(1_200_000.0)
    url = s3.upload(packed(tmp_path / "a.tar", {"a.txt": b"before", "x.npy": npy(values)}))
    data = og.open(url)
    s3.proxy.reset()
    assert og.summarize(data).mean == values.mean()
    assert sum(x.size for x in s3.proxy.downloads()) < 1.1 * values.nbytes


def test_the_command_line(photos, tmp_path):
    path = packed(tmp_path / "a.tgz", contents(photos))
    done = CliRunner().invoke(app, ["stats", str(path), "-o", str(tmp_path / "out.json")])
    assert done.exit_code == 0, done.output
    assert "23 images" in done.output


@pytest.mark.parametrize("ending", [".tar", ".tgz", ".zip"])
def test_a_remote_archive_takes_few_requests(s3, scans, tmp_path, ending):
    url = s3.upload(packed(tmp_path / f"a{ending}", contents(scans / "masks")))
    s3.proxy.reset()
    assert_same_stats(*(og.summarize(x, quantiles=Q) for x in (url, scans / "masks")))
    assert len(s3.proxy.downloads()) <= 15


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_truncated_archive_is_named(tmp_path, ending):
    noise = {f"{i}.npy": npy(np.random.default_rng(i).random(500)) for i in range(3)}
    packed(tmp_path / f"good{ending}", noise)
    path = packed(tmp_path / f"cut{ending}", noise)
    os.truncate(path, path.stat().st_size // 2)
    for given_path in path, path / "0.npy", tmp_path, tmp_path / f"*{ending}/*.npy":
        with pytest.raises(og.OgiveError, match=f"cut{ending}: it is truncated"):
            og.open(given_path)
    stats = og.summarize(og.open(tmp_path / f"*{ending}", on_error="skip"))
    assert (stats.count, stats.skipped) == (1500, (str(path),))


@pytest.mark.parametrize("size", [100, 512, 700, 1024, 1100, 1536, 2048, 2100])
def test_a_tar_cut_anywhere_before_its_closing_zeros(tmp_path, size):
    path = packed(tmp_path / "a.tar", {"a.npy": npy([1]), "b.npy": npy([2])})
    os.truncate(path, size)
    with pytest.raises(og.OgiveError, match=r"a\.tar: it is (truncated|not a tar)"):
        og.open(path)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
    return path


def test_a_damaged_header_does_not_end_a_tar(tmp_path):
    path = packed(tmp_path / "a.tar", {"a.npy": npy([1]), "b.npy": npy([2])})
    with pytest.raises(og.OgiveError, match="header at byte 1,024"):
        og.open(flip(path, 1024))


@pytest.mark.parametrize("count", [10, 200_000])
@pytest.mark.parametrize("ending", [".tgz", ".zip", ".stored.zip"])
def test_a_bad_crc(tmp_path, ending, count):
    path = packed(tmp_path / f"a{ending}", {"x.npy": npy(np.zeros(count))})
    crc = -8 if ending == ".tgz" else path.read_bytes().rindex(b"PK\1\2") + 16
    with pytest.raises(og.OgiveError, match=f"a{ending}.*CRC"):
        og.summarize(flip(path, crc))


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("ending", [".zip", ".stored.zip"])
def test_a_bad_crc_reaches_the_caller_through_a_c_library(tmp_path, ending):
    soundfile.write(wav := io.BytesIO(), np.zeros(2_500_000, np.int16), 8000, format="WAV")
    path = packed(tmp_path / f"a{ending}", {"x.wav": wav.getvalue()})
    with pytest.raises(og.OgiveError, match="CRC"):
        og.summarize(flip(path, path.read_bytes().rindex(b"PK\1\2") + 16))


def test_an_encrypted_zip(tmp_path):
    path = packed(tmp_path / "a.zip", {"x.npy": npy([1])})
    with pytest.raises(og.OgiveError, match="encrypted"):
        og.open(flip(path, path.read_bytes().rindex(b"PK\1\2") + 8))


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_other_zip_methods(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("x.npy", npy(np.arange(3000)))
    assert values_of(tmp_path / "a.zip") == {"x.npy": list(range(3000))}


@pytest.mark.parametrize("ending", [".tar", ".zip"])
def test_what_is_no_archive(tmp_path, ending):
    (path := tmp_path / f"a{ending}").write_bytes(b"<html>" * 200)
    with pytest.raises(og.OgiveError, match=r"not a \w+ archive .*<html>"):
        og.open(path)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("ending", [".tar", ".zip"])
def test_names_as_tools_write_them(tmp_path, ending, caplog):
    names = ["./a.npy", "/abs/b.npy", "../out.npy", "d/../../out.npy", "é猫.npy", "a.npy"]
    members = [(name, npy([i])) for i, name in enumerate(names)]
    members += [("__MACOSX/a.npy", b"junk"), ("._a.npy", b"junk")]
    path = packed(tmp_path / f"a{ending}", members)
    np.save(tmp_path / "out.npy", [9])
    assert values_of(path) == {"a.npy": [5], "abs/b.npy": [1], "é猫.npy": [4]}
    assert "(../out.npy, d/../../out.npy), as a name with .." in caplog.text
    assert "(a.npy), as a later member" in caplog.text
    with pytest.raises(og.OgiveError, match="no such file"):
        og.open(f"{path}/../out.npy")


def test_zip_names_of_windows_and_macos(tmp_path):
    path = packed(tmp_path / "a.zip", {"d\\": b"", "d\\XX.npy": npy([1])})
    path.write_bytes(path.read_bytes().replace(b"XX", "é".encode()))
    assert values_of(path) == {"d/é.npy": [1]}


def test_links_stay_inside(tmp_path, caplog):
    np.save(secret := tmp_path / "secret.npy", [9])
    path = packed(tmp_path / "a.tar", {"d/a.npy": npy([1])})
    links = {
        "hard.npy": (tarfile.LNKTYPE, "./d/a.npy"),
        "e/soft.npy": (tarfile.SYMTYPE, "../hard.npy"),
        "up.npy": (tarfile.SYMTYPE, "../secret.npy"),
        "root.npy": (tarfile.SYMTYPE, str(secret)),
        "out.npy": (tarfile.LNKTYPE, str(secret)),
        "loop.npy": (tarfile.SYMTYPE, "loop.npy"),
    }
    with tarfile.open(path, "a") as archive:
        for name, (kind, target) in links.items():
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            archive.addfile(info)
    assert values_of(path) == {"d/a.npy": [1], "e/soft.npy": [1], "hard.npy": [1]}
    assert "left out 4 members" in caplog.text
    with zipfile.ZipFile(path := packed(tmp_path / "a.zip", {"a.npy": npy([1])}), "a") as archive:
        for name, target in ("out.npy", str(secret)), ("in.npy", "a.npy"):
            info = zipfile.ZipInfo(name)
            info.external_attr = stat.S_IFLNK << 16
            archive.writestr(info, target)
    assert values_of(path) == {"a.npy": [1], "in.npy": [1]}


def sparse_tar(path, data, extents, size):
    info = tarfile.TarInfo("x.npy")
    stored = b"".join(data[start : start + length] for start, length in extents)
    info.size, numbers = len(stored), ",".join(str(n) for extent in extents for n in extent)
    info.pax_headers = {"GNU.sparse.size": str(size), "GNU.sparse.map": numbers}
    with tarfile.open(path, "w") as archive:
        archive.addfile(info, io.BytesIO(stored))
    return path


def test_a_sparse_member(tmp_path):
    values = np.zeros(30_000, np.uint8)
    values[[5, 20_000]] = 1, 2
    path = sparse_tar(tmp_path / "a.tar", npy(values), [(0, 512), (19_968, 512)], 30_128)
    assert_array_equal(og.open(path)[0], values)


def test_a_bomb_is_refused_from_its_headers(tmp_path):
    info = tarfile.TarInfo("x.npy")
    info.size = 1 << 40
    (tmp_path / "a.tgz").write_bytes(gzip.compress(info.tobuf() + bytes(1 << 20)))
    for path in tmp_path / "a.tgz", sparse_tar(tmp_path / "a.tar", b"x", [(0, 1)], 1 << 40):
        with pytest.raises(og.OgiveError, match="past the limit of 10,000 times"):
            og.open(path)


def test_tars_joined_with_cat(tmp_path):
    parts = [packed(tmp_path / "part.tgz", {f"{i}.npy": npy([i])}).read_bytes() for i in (1, 2)]
    (tmp_path / "misnamed.tar").write_bytes(b"".join(parts))
    assert values_of(tmp_path / "misnamed.tar") == {"1.npy": [1], "2.npy": [2]}


@pytest.mark.parametrize("ending", COMMON)
def test_an_archive_that_changes(photos, tmp_path, ending):
    path = packed(tmp_path / f"a{ending}", contents(photos))
    data = og.open(path)
    og.summarize(data)
    packed(path, contents(photos, seed=1))
    os.utime(path, (0, 0))
    for same in data, pickle.loads(pickle.dumps(data)):
        with pytest.raises(og.OgiveError, match=f"a{ending}.*has changed"):
            og.summarize(same)


@settings(max_examples=20, deadline=None)
@given(
    st.dictionaries(
        st.text("abé 猫", min_size=1, max_size=120), st.binary(max_size=600), max_size=5
    ),
    st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)
def test_headers_are_read_as_tarfile_writes_them(tmp_path_factory, members, layout):
    path = Path(tmp_path_factory.getbasetemp(), "headers.tar")
    with tarfile.open(path, "w", format=layout) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), random.Random(name).choice([1, 1.5])
            archive.addfile(info, io.BytesIO(data))
    fs = ArchiveFileSystem(LOCAL)
    assert {x.name: read_bytes(fs, x.path) for x in fs.list(str(path))} == members


def test_a_cut_zip_is_not_taken_for_the_zip_inside_it(tmp_path):
    inner = packed(tmp_path / "inner.zip", {"x.npy": npy([1])}).read_bytes()
    whole = packed(tmp_path / "a.stored.zip", {"a.npz": inner, "b.npz": inner}).read_bytes()
    for data in whole[:-1], whole[: len(whole) // 2], inner + inner:
        (tmp_path / "cut.zip").write_bytes(data)
        with pytest.raises(og.OgiveError, match=r"cut\.zip: it is truncated"):
            og.open(tmp_path / "cut.zip")


@pytest.mark.parametrize("length", [29, 33])  # Of the name, and of the comment.
def test_an_entry_of_a_zip_does_not_hide_the_next(tmp_path, length):
    path = packed(tmp_path / "a.zip", {"a.npy": npy([1]), "b.npy": npy([2])})
    with pytest.raises(og.OgiveError, match="damaged"):
        og.open(flip(path, path.read_bytes().index(b"PK\1\2") + length))


def test_zeros_in_place_of_members(tmp_path, caplog):
    path = packed(tmp_path / "a.tar", {"a.npy": npy([1]), "b.npy": b"", "c.npy": npy([2])})
    whole = path.read_bytes()
    path.write_bytes(whole[:1024] + bytes(512) + whole[1536:])
    with pytest.raises(og.OgiveError, match="header at byte 1,024 is all zeros"):
        og.open(path)
    path.write_bytes(whole[:1024] + bytes(2 << 20))
    assert og.open(path).names == ("a.npy",)
    assert "members may be missing" in caplog.text


def gnu_tar(path, kind, times=b""):
    """Write a tar of one member, with GNU's times of access and change in its header."""
    info = tarfile.TarInfo("a.npy")
    info.size, info.type = len(data := npy([1])), kind
    header = bytearray(info.tobuf(tarfile.GNU_FORMAT))
    header[345 : 345 + len(times)], header[148:156] = times, b" " * 8
    header[148:155] = b"%06o\0" % sum(header)
    path.write_bytes(header + data.ljust(2048, b"\0"))
    return path


def test_an_incremental_tar_has_its_own_names(tmp_path):
    path = gnu_tar(tmp_path / "a.tar", tarfile.REGTYPE, b"15315012715\0" * 2)
    assert og.open(path).names == ("a.npy",)


def test_a_later_volume_of_a_tar_is_refused(tmp_path):
    with pytest.raises(og.OgiveError, match="one volume"):
        og.open(gnu_tar(tmp_path / "a.tar", b"M"))


@pytest.mark.parametrize("ending", [".tar.bz2", ".tar.xz"])
def test_every_stream_of_joined_tars_is_read_or_refused(tmp_path, ending):
    path = tmp_path / f"a{ending}"
    first, second = (packed(path, {name: npy([1])}).read_bytes() for name in ("a.npy", "b.npy"))
    path.write_bytes(first + bytes(8) + second + bytes(8))
    assert og.open(path).names == ("a.npy", "b.npy")
    path.write_bytes(first + second)
    with pytest.raises(og.OgiveError, match=f"a{ending}"):
        og.open(flip(path, len(first) + 6))


def test_a_member_without_a_name_gets_a_note(tmp_path, caplog):
    assert len(og.open(packed(tmp_path / "a.tar", {"": npy([1]), "b.npy": npy([2])}))) == 1
    assert "a file needs a name" in caplog.text
