"""`min_size` shrinks JPEGs as Pillow's draft mode does, and leaves all other images alone."""

import io

import imagecodecs
import numpy as np
import pytest
from file_checks import encoded, noise, same, written
from PIL import Image, ImageOps
from test_read_jpeg import JPEG, KINDS, ODDITIES, PHOTO

import ogive as og
from ogive import fn
from ogive.core.errors import BadFileError

SCALABLE = {name: data for name, data in KINDS.items() if name != "12 bits"}
any_kind = pytest.mark.parametrize("data", SCALABLE.values(), ids=SCALABLE)


def drafted(data, divisor):
    image = Image.open(io.BytesIO(data))
    image.draft(None, (image.width // divisor, image.height // divisor))
    return np.array(ImageOps.exif_transpose(image).convert("RGB"))


@any_kind
@pytest.mark.parametrize(("min_size", "divisor"), [(1, 8), (12, 4), (44, 2), (45, 1), (2**40, 1)])
def test_the_pixels_are_pillows(data, min_size, divisor):
    same(fn.decoders.image(data, min_size=min_size), drafted(data, divisor))


def test_the_shorter_side_is_the_least_that_keeps_min_size():
    for height, width, min_size in np.random.default_rng(0).integers(1, [70, 70, 20], (150, 3)):
        data = encoded(noise((height, width, 3)), "JPEG")
        sizes = [(-(-height // n), -(-width // n)) for n in (8, 4, 2)]
        expected = next((size for size in sizes if min(size) >= min_size), (height, width))
        assert fn.decoders.image(data, min_size=min_size).shape == (*expected, 3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = encoded(PHOTO, "JPEG", exif=exif)
    same(fn.decoders.image(data, min_size=20), drafted(data, 4))
    same(fn.decoders.image(data, min_size=20, adjust_orientation=False), drafted(JPEG, 4))


@pytest.mark.parametrize(("kind", "bands"), [("grey", 1), ("baseline", 3), ("cmyk", 4)])
def test_the_files_own_channels(kind, bands):
    found = fn.decoders.image(KINDS[kind], min_size=20, output_type="any_data")
    assert found.shape == (22, 30, bands)


def test_other_images_keep_their_size():
    lossless = bytes(imagecodecs.jpeg8_encode(np.array(PHOTO), lossless=True))
    others = [encoded(PHOTO, format) for format in ("PNG", "WEBP", "BMP", "GIF", "TIFF")]
    files = [JPEG, lossless, KINDS["12 bits"], *others]
    batch = og.Batch([np.frombuffer(data, np.uint8) for data in files])
    shrunk, *rest = fn.decoders.image(batch, min_size=8)
    same(shrunk, drafted(JPEG, 8))
    for found, data in zip(rest, files[1:], strict=True):
        same(found, fn.decoders.image(data))
    same(fn.decoders.image(lossless, min_size=8), np.array(PHOTO))


@any_kind
def test_oddities_change_no_pixel(data):
    for oddity in ODDITIES.values():
        same(fn.decoders.image(oddity(data), min_size=20), drafted(data, 4))


def test_subsampling_that_simplejpeg_rejects():
    # With luma and one chroma sampled 2x1, a unit has five blocks. In a flat grey image each takes
    # the shortest codes of the standard tables, which are 00 1010 for luma and 00 00 for chroma.
    data = bytearray(encoded(Image.new("RGB", (64, 32)), "JPEG"))
    frame, scan = data.index(b"\xff\xc0"), data.index(b"\xff\xda")
    data[frame + 11 : frame + 18 : 3] = b"\x21\x21\x11"
    data[scan + 14 : -2] = int("001010" * 2 + "0000" * 3, 2).to_bytes(3) * 16
    same(fn.decoders.image(bytes(data), min_size=8), np.full((8, 16, 3), 128, np.uint8))


@pytest.mark.parametrize("min_size", [0, -1, 2.5, "256", [256, 256]])
def test_a_wrong_min_size_is_refused(min_size):
    with pytest.raises(og.OgiveError, match="min_size"):
        fn.decoders.image(JPEG, min_size=min_size)


@any_kind
def test_a_broken_file_is_named_and_can_be_skipped(tmp_path, data):
    at = len(data) * 3 // 4
    contents = [data, data[:at], data[:at] + data[-100:], data[:30], data]
    paths = [str(written(tmp_path / f"{i}.jpg", x)) for i, x in enumerate(contents)]

    @og.pipeline_def(batch_size=5)
    def photos(files):
        return fn.decoders.image(fn.readers.file(files=files)[0], min_size=8)

    with pytest.raises(BadFileError, match=r"1\.jpg: it is truncated"):
        photos(paths[:2]).run()
    pipeline = photos(paths, on_error="skip")
    same(pipeline.run()[0].numpy(), [drafted(data, 8)] * 2)
    assert sorted(pipeline.skipped) == paths[1:4]
