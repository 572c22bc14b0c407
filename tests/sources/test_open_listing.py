"""Which files `open` finds, and what it calls them."""

import os

import numpy as np
import pytest
from file_checks import encoded, noise, written

import ogive as og
from ogive.core.errors import ArgumentError, BadFileError, DataError, MissingFileError
from ogive.sources.dataset import catalog_of
from ogive.sources.filesystem import LOCAL
from ogive.sources.labelled import in_folders, matcher

PNG = encoded(noise((2, 2, 3)), "PNG")


def images(folder, *names):
    return [written(folder / name, PNG) for name in names]


def test_folders_are_searched_recursively_in_order_in_any_case(tmp_path):
    images(tmp_path, "b.PNG", "a/z.Jpeg", "a/b/c.tif", "c.webp", "d.png/e.png")
    names = ("a/b/c.tif", "a/z.Jpeg", "b.PNG", "c.webp", "d.png/e.png")
    assert og.open(tmp_path).names == og.open(f"{tmp_path}/").names == names


def test_clutter_is_ignored_without_a_note(tmp_path, caplog):
    images(tmp_path, "a.jpg", "b.jpg", ".DS_Store", "._a.jpg", "notes.txt", "png")
    images(tmp_path, ".ipynb_checkpoints/a.jpg", "__MACOSX/a.jpg")
    for source in (tmp_path, tmp_path / "**", tmp_path / "**/*.jpg", tmp_path / "*"):
        assert og.open(source).names == ("a.jpg", "b.jpg")
    assert not caplog.messages


def test_documents_settings_and_code_are_ignored_without_a_note(tmp_path, caplog):
    images(tmp_path, "a.jpg", "README", "README.md", "LICENSE-2", "COPYING3", "SHA256SUMS")
    images(tmp_path, "config.json", "data.yaml", "train2.py", "Makefile", "a.tfw", "a.tif.aux.xml")
    images(tmp_path, "training_args.bin", "Thumbs.db", "blobs/" + "0f" * 32, "2024/notes")
    assert og.open(tmp_path).names == ("a.jpg",)
    assert not caplog.messages


@pytest.mark.parametrize(
    "name",
    [
        *(f"b.{x}" for x in ("json.gz", "grib", "MHA", "7z", "rar", "avro", "mat", "gguf")),
        *("b.tfrecord", "b.tfrecord-00000-of-00002", "b.wma", "scan/IM0001", "1.2.840.113619.2"),
    ],
)
def test_a_data_file_without_a_reader_is_noted(tmp_path, caplog, name):
    written(tmp_path / name)
    with pytest.raises(MissingFileError, match=f"no data files.*{name}"):
        og.open(tmp_path)
    np.save(tmp_path / "a.npy", [1])
    for source in tmp_path, tmp_path / "*", [tmp_path / "*", tmp_path]:
        caplog.clear()
        assert og.open(source).names == ("a.npy",)
        (message,) = caplog.messages
        assert message.startswith("left out 1 ")
        assert f"in a format that ogive does not read ({name})" in message


def test_the_note_shows_each_unread_format(tmp_path, caplog):
    images(tmp_path, "a.png", *(f"{i}.mha" for i in range(9)), "x.mat", "y.grib", "z.json.gz")
    og.open(tmp_path)
    assert caplog.messages == [
        "left out 12 data files in formats that ogive does not read "
        "(0.mha, x.mat, y.grib, z.json.gz and 8 more); unpack archives and compressed files first"
    ]


def test_class_folders_note_pictures_without_a_reader(tmp_path, caplog):
    images(tmp_path, "cats/a.png", "cats/b.HEIC", "cats/a.txt", "cats/c.jpg", "labels.mat")
    found = in_folders(LOCAL, str(tmp_path), matcher(["*.png"], False), matcher(["*"], False))
    assert found == [(str(tmp_path / "cats/a.png"), 0)]
    assert caplog.messages == ["left out 1 image in a format that ogive does not read (b.HEIC)"]


def test_a_hidden_folder_or_file_is_read_when_named(tmp_path):
    images(tmp_path, ".cache/a.png", ".b.png")
    assert og.open([tmp_path / ".cache", tmp_path / ".b.png"]).names == (".cache/a.png", ".b.png")


def test_links_are_followed_without_looping(tmp_path):
    images(tmp_path, "blobs/0123", "elsewhere/c.png", "outside.png")
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "a.png").symlink_to("../blobs/0123")
    (snapshot / "b.png").symlink_to("../blobs/0123")
    (snapshot / "loop").symlink_to(".")
    (snapshot / "up").symlink_to("..")
    (tmp_path / "elsewhere/back").symlink_to("../snapshot")
    (snapshot / "more").symlink_to("../elsewhere")
    (snapshot / "self").symlink_to("self")
    dataset = og.open(snapshot)
    assert dataset.names == ("a.png", "b.png", "more/c.png")
    assert dataset[1].shape == (2, 2, 3)


def test_a_glob_does_not_loop_either(tmp_path):
    images(tmp_path, "a.png", "sub/b.png")
    (tmp_path / "sub/up").symlink_to("..")
    (tmp_path / "sub/up2").symlink_to("..")
    assert og.open(tmp_path / "**/*.png").names == ("a.png", "sub/b.png")


@pytest.mark.parametrize(
    ("pattern", "count"),
    [("*.png", 1), ("**/*.png", 4), ("**", 4), ("*/", 3), ("*/b.png", 2), ("x/**/[cd].png", 1)],
)
def test_relative_patterns(tmp_path, monkeypatch, pattern, count):
    images(tmp_path, "a.png", "x/b.png", "y/b.png", "x/deep/er/c.png")
    monkeypatch.chdir(tmp_path)
    assert len(og.open(pattern)) == count


def test_a_dangling_link_is_missing_data(tmp_path):
    (tmp_path / "a.png").symlink_to("gone")
    with pytest.raises(BadFileError, match=r"a\.png: No such file"):
        og.open(tmp_path)[0]


@pytest.mark.parametrize("folder", ["set [1]", "été ~", "~", "a*b?"])
def test_what_exists_is_never_a_pattern(tmp_path, monkeypatch, folder):
    images(tmp_path, f"{folder}/[x].png", "set 1/x.png", "axbx/x.png")
    monkeypatch.chdir(tmp_path)
    for source in (folder, f"{folder}/[x].png", f"{folder}/*.png"):
        assert og.open(source).names == ("[x].png",)


def test_home_is_expanded(tmp_path, monkeypatch):
    images(tmp_path, "photos/a.png")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert og.open("~/photos").names == og.open("~/*/*.png").names == ("a.png",)


def test_a_list_keeps_its_order_and_counts_a_file_once(tmp_path):
    a, b = images(tmp_path, "x/a.png", "y/a.png")
    (tmp_path / "link").symlink_to("x")
    sources = [b, a, str(b), tmp_path / "x/../y/a.png", tmp_path / "link/a.png", tmp_path]
    assert og.open(sources).names == og.open(iter(sources)).names == ("y/a.png", "x/a.png")


def test_a_dataset_outlives_a_change_of_directory(tmp_path, monkeypatch):
    images(tmp_path, "x/a.png")
    monkeypatch.chdir(tmp_path)
    dataset = og.open("x")
    monkeypatch.chdir("x")
    assert dataset[0].shape == og.open("../x")[0].shape == (2, 2, 3)


def test_pipes_are_never_opened(tmp_path):
    images(tmp_path, "a.png")
    os.mkfifo(tmp_path / "b.png")
    assert og.open(tmp_path).names == og.open(tmp_path / "*").names == ("a.png",)
    with pytest.raises(BadFileError, match="pipe"):
        og.open(tmp_path / "b.png")


def test_what_names_no_data_is_an_error(tmp_path):
    written(tmp_path / "notes.txt")
    for source, message in [
        (tmp_path / "absent/a.png", "no such file"),
        ("", "no such file"),
        (tmp_path / "*.png", "matches"),
        (tmp_path, r"no data files.*\.npy"),
    ]:
        with pytest.raises(MissingFileError, match=message):
            og.open(source)
    with pytest.raises(BadFileError, match=r"notes\.txt: its extension.*\.png"):
        og.open(tmp_path / "notes.txt")


def test_the_commonest_kind_is_read_and_the_rest_counted(tmp_path, caplog):
    images(tmp_path, "a.png", "b.png", "c.heic")
    np.save(tmp_path / "labels.npy", [1, 2])
    assert og.open(tmp_path).names == ("a.png", "b.png")
    assert "1 array file" in caplog.messages[0]
    assert "c.heic" in caplog.messages[1]
    assert {(each.name, each.levelname) for each in caplog.records} == {("ogive", "WARNING")}
    assert og.open(tmp_path, kind="array").names == ("labels.npy",)
    with pytest.raises(MissingFileError, match=r"no checkpoint files.*2 image files"):
        og.open(tmp_path, kind="checkpoint")


def test_plain_files_are_selected_by_their_names(tmp_path):
    images(tmp_path, "a.png", "a_mask.png", "val/b.png")
    assert og.open(tmp_path, exclude=["*_mask.png", "val/*"]).names == ("a.png",)
    with pytest.raises(ArgumentError, match="leaves nothing"):
        og.open(tmp_path, exclude="*")


def test_files_that_fail_while_listing_are_skipped_on_request(tmp_path, caplog):
    np.save(tmp_path / "a.npy", [1])
    bad = written(tmp_path / "b.npy", b"junk")
    catalog = catalog_of(og.open(tmp_path, on_error="skip"))
    assert [sample.name for sample in catalog.samples] == ["a.npy"]
    assert [error.path for error in catalog.skipped] == [str(bad)]
    assert catalog.skip
    assert not caplog.messages
    with pytest.raises(DataError, match=r"nothing to read.*b\.npy"):
        og.open(bad, on_error="skip")
