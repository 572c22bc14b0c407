"""`readers.file` and `decoders.image` on files as people have them."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import ogive as og
from ogive import fn


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name, "utf-8")
    return root


def read(**arguments):
    pipeline = og.pipeline_def(lambda: fn.readers.file(**arguments), batch_size=100)()
    return [(x.tobytes().decode(), int(label[0])) for x, label in zip(*pipeline.run(), strict=True)]


def test_class_folders(tmp_path, caplog):
    names = "b/1.jpg", "a10/2.PNG", "a2/0.wav", "A/only.txt", "b/deep/x.jpg", "top.jpg"
    root = tree(tmp_path, *names, "b/._1.jpg", ".ipynb_checkpoints/1.jpg", "__MACOSX/b/1.jpg")
    assert read(file_root=root) == [("a10/2.PNG", 1), ("a2/0.wav", 2), ("b/1.jpg", 3)]
    assert "left out 2 files" in caplog.text
    assert read(file_root=root, file_filters="*.png", dir_filters=["a?*"]) == [("a10/2.PNG", 0)]
    with pytest.raises(FileNotFoundError, match="No files found"):
        read(file_root=root, file_filters="*.png", case_sensitive_filter=True)


def test_flat_and_deep_folders(tmp_path):
    flat = tree(tmp_path / "flat [1]", "b.png", "a.png", "notes/read.txt")
    assert read(file_root=flat) == [("a.png", 0), ("b.png", 0)]
    deep = tree(tmp_path / "deep", "19/1/a.flac", "19/2/b.flac", "26/1/c.flac")
    (deep / "26/1/loop").symlink_to(deep)
    assert [label for _, label in read(file_root=str(deep) + "/")] == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("my cat 2.jpg 7\nsub/é.jpg -1\n", [7, -1]),
        ("\ufeffmy cat 2.jpg\t7\r\n\r\n  sub/é.jpg   3  ", [7, 3]),
        ("my cat 2.jpg\nsub/é.jpg\n", [0, 1]),
    ],
)
def test_file_lists(tmp_path, text, labels):
    names = "my cat 2.jpg", "sub/é.jpg"
    (listing := tree(tmp_path, *names) / "list.txt").write_bytes(text.encode())
    assert read(file_list=listing) == list(zip(names, labels, strict=True))


@pytest.mark.parametrize(
    "content", [b"a.jpg,1\n", b"path label\na.jpg 1", b"a.jpg 0.5", "a.jpg 1".encode("utf-16")]
)
def test_an_ambiguous_list_is_refused(tmp_path, content):
    (listing := tree(tmp_path, "a.jpg") / "list.txt").write_bytes(content)
    with pytest.raises(og.OgiveError, match=r"list\.txt: line 1 is"):
        read(file_list=listing)


def test_files_and_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, "a", "b"))
    assert read(files=["b", "a"]) == [("b", 0), ("a", 1)]
    assert read(files=["b"], labels=[9], file_root=".") == [("b", 9)]
    for arguments, message in [
        ({"files": ["a"], "labels": [1, 2]}, "one for each file"),
        ({"files": ["a", "b"], "shard_id": 2, "num_shards": 2}, "shard_id must be from 0 to 1"),
        ({"files": ["a"], "sampler": [0], "random_shuffle": True}, "sampler decides"),
        ({"file_root": "missing"}, "there is none at"),
        ({"files": ["missing"]}, "cannot read .*missing"),
        ({}, "give file_root"),
    ]:
        with pytest.raises(og.OgiveError, match="readers.file: .*" + message):
            read(**arguments)


def encoded(pixels, format, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(memory := BytesIO(), format, **options)
    return memory.getvalue()


RGB = np.random.default_rng(0).integers(0, 256, (19, 37, 3), np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (5, 9), np.uint16)
TURNED = Image.Exif()
TURNED[0x0112] = 6
FILES = {
    **{f"rgb.{x}": encoded(RGB, x) for x in ("jpeg", "png", "bmp", "tiff", "webp", "gif")},
    **{f"gray.{x}": encoded(RGB[..., 0], x) for x in ("jpeg", "png")},
    "cmyk.jpg": encoded(Image.fromarray(RGB).convert("CMYK"), "jpeg"),
    "turned.jpg": encoded(RGB, "jpeg", exif=TURNED),
    "deep.png": encoded(DEEP, "png"),
}


@pytest.mark.parametrize(
    ("kind", "color"), [("rgb", "rgb"), ("gray", "gray"), ("any_data", "unchanged")]
)
def test_decoding_agrees_with_open_whatever_shares_the_batch(tmp_path, kind, color):
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    batch = og.Batch([np.frombuffer(data, np.uint8) for data in FILES.values()])
    for name, found in zip(FILES, fn.decoders.image(batch, output_type=kind), strict=True):
        expected = og.open(tmp_path / name, color=color)[0]
        expected = np.round(expected / 257) if name == "deep.png" else expected
        np.testing.assert_array_equal(found, expected, name)
        np.testing.assert_array_equal(fn.decoders.image(FILES[name], output_type=kind), found, name)


def test_dtype_rescales():
    np.testing.assert_array_equal(
        fn.decoders.image(FILES["rgb.png"], dtype="f4"), RGB / np.float32(255)
    )
    np.testing.assert_array_equal(
        fn.decoders.image(FILES["rgb.png"], dtype="u2"), RGB * np.uint16(257)
    )
    np.testing.assert_array_equal(fn.decoders.image(FILES["deep.png"], dtype="u2")[..., 1], DEEP)


@pytest.mark.parametrize("format", ["ppm", "jpeg2000"])
def test_pnm_and_jpeg_2000(format):
    np.testing.assert_array_equal(fn.decoders.image(encoded(RGB, format)), RGB)
    np.testing.assert_array_equal(
        fn.decoders.image(encoded(DEEP, format), dtype="u2")[..., 0], DEEP
    )
    with pytest.raises(og.OgiveError, match="cannot read sample 0"):
        fn.decoders.image(encoded(RGB, format)[:-500])


def test_what_is_not_a_file_is_refused():
    for data, message in [("a.jpg", "not its path"), (RGB, "a file's bytes"), (b"", "it is empty")]:
        with pytest.raises(og.OgiveError, match=message):
            fn.decoders.image(data)
