"""`io.file.read`, `peek_image_shape` and `get_property`."""

import os
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import ogive as og
from ogive import fn
from ogive.core.errors import ArgumentError, BadFileError, DTypeError


def as_batch(paths, dtype="u1"):
    return og.Batch([np.frombuffer(os.fsencode(path), dtype) for path in paths])


def texts(batch):
    return [sample.tobytes().decode() for sample in batch]


@pytest.fixture
def paths(tmp_path):
    for name in (names := ["a", "é b", "ccc"]):
        (tmp_path / name).write_text(name, "utf-8")
    return [str(tmp_path / name) for name in names]


def test_reading_paths(paths):
    padded = og.Batch(np.array(list(map(os.fsencode, paths)))[:, None].view("u1"))
    for batch in as_batch(paths), as_batch(paths, "i1"), padded:
        assert texts(fn.io.file.read(batch)) == ["a", "é b", "ccc"]
    assert fn.io.file.read(paths[2]).tobytes() == b"ccc"


def test_reading_urls(paths, s3):
    mixed = [s3.upload(paths[2]), paths[0], "file://" + paths[1]]
    assert texts(fn.io.file.read(as_batch(mixed))) == ["ccc", "a", "é b"]
    assert len(s3.proxy.downloads()) == 1


def test_a_missing_file_is_named_and_can_be_skipped(paths):
    os.remove(paths[1])
    define = og.pipeline_def(
        lambda: fn.io.file.read(fn.external_source([as_batch(paths)])), batch_size=3
    )
    with pytest.raises(BadFileError, match=r"io\.file\.read.*é b.*No such file"):
        define().run()
    assert texts(define(on_error="skip").run()[0]) == ["a", "ccc"]


@pytest.mark.parametrize("path", ["", "a\0b", ".", np.zeros(3), np.ones((2, 2), "u1")])
def test_what_is_no_path_of_a_file(path):
    with pytest.raises(og.OgiveError, match=r"io\.file\.read.*(path|folder)"):
        fn.io.file.read(path)


def test_properties(paths):
    def graph():
        data, label = fn.readers.file(files=paths)
        named = fn.io.file.read(fn.get_property(data, key="source_info"))
        sources = [fn.get_property(x, key="source_info") for x in (data + 1, named, label)]
        layouts = [fn.get_property(x, key="layout") for x in (data, fn.reshape(data, layout="W"))]
        return *sources, *layouts, fn.where(label[0] == 1, sources[0], layouts[1])

    outputs = og.pipeline_def(graph, batch_size=3)().run()
    none, letter = [""] * 3, ["W"] * 3
    assert list(map(texts, outputs)) == [paths, paths, none, none, letter, ["W", paths[1], "W"]]
    with pytest.raises(ArgumentError, match="source_info"):
        fn.get_property(np.zeros(1), key="shape")


def picture(kind, mode, **options):
    pixels = np.random.default_rng(0).integers(0, 256, (30, 50, 4), np.uint8)
    image = Image.fromarray(pixels if "A" in mode else pixels[..., :3])
    image = Image.fromarray(pixels[..., 0].astype("u2")) if mode == "I;16" else image.convert(mode)
    (exif := Image.Exif())[0x0112] = 6
    image.save(file := BytesIO(), kind, exif=exif, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "modes"),
    {
        "JPEG": "L RGB CMYK",
        "PNG": "1 L LA P RGB RGBA I;16",
        "TIFF": "1 L P RGB RGBA CMYK I;16",
        "WEBP": "RGB RGBA",
        "BMP": "1 L RGB",
        "GIF": "P",
        "PPM": "1 L RGB I;16",
        "JPEG2000": "L LA RGB RGBA",
    }.items(),
)
def test_peeking_gives_the_decoded_shape(kind, modes):
    files = [picture(kind, mode) for mode in modes.split()]
    if kind == "PNG":
        files += [picture(kind, "P", transparency=0), picture(kind, "L", transparency=0)]
    for data in files:
        for color, turn in ("rgb", True), ("gray", False), ("any_data", True), ("any_data", False):
            image = fn.decoders.image(data, output_type=color, adjust_orientation=turn)
            shape = fn.peek_image_shape(data, image_type=color, adjust_orientation=turn)
            np.testing.assert_array_equal(shape, np.array(image.shape), strict=True)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "PPM"])
def test_peeking_reads_no_pixel(kind):
    data = picture(kind, "RGB")
    shape = fn.peek_image_shape(data[:-200], adjust_orientation=False, dtype="float32")
    np.testing.assert_array_equal(shape, np.array([30, 50, 3], "f4"), strict=True)
    with pytest.raises(BadFileError):
        fn.peek_image_shape(data[:5])
    with pytest.raises(DTypeError, match="uint8"):
        fn.peek_image_shape(data, dtype="uint8")
