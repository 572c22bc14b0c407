"""A batch of large photographs needs one decoded image on each thread, not one for each sample."""

import io
import tracemalloc

import numpy as np
import pytest
from graphs import samples
from PIL import Image, ImageOps

import ogive as og
from ogive import fn

HEIGHT, WIDTH, BATCH = 900, 1200, 12


@og.pipeline_def(batch_size=BATCH, threads=2, prefetch=0)
def crops(path, count, **decoder):
    images = fn.decoders.image(fn.readers.file(files=[path] * BATCH)[0], **decoder)
    first, *others = (fn.random_resized_crop(images, size=24 + i) for i in range(count))
    return first, fn.flip(first), *others


def saved(path, orientation=1, mode="RGB"):
    pixels = np.indices((HEIGHT, WIDTH, 3)).prod(axis=0) // 999 % 256
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(pixels.astype("u1")).convert(mode).save(path, exif=exif)
    return path


def images_held(pipeline):
    tracemalloc.start()
    try:
        pipeline.run()
        return tracemalloc.get_traced_memory()[1] / (HEIGHT * WIDTH * 3)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("decoder", [{}, {"output_type": "bgr"}])
def test_several_crops_of_one_image(decoder, tmp_path):
    path = saved(tmp_path / "photo.jpg")
    # With more threads than samples, a shared value is stored whole instead.
    stored = crops(path, 3, threads=BATCH + 1, **decoder).run()
    assert samples([crops(path, 3, **decoder).run()]) == samples([stored])
    assert images_held(crops(path, 3, **decoder)) < BATCH * 2 / 3
    assert crops(path, 3, **decoder).explain().count("decode:") == 1


@pytest.mark.parametrize(
    ("name", "orientation", "mode"),
    [
        ("photo.jpg", 6, "RGB"),
        ("photo.jpg", 3, "L"),
        ("photo.jpg", 1, "CMYK"),
        ("photo.png", 8, "RGBA"),
        ("photo.png", 1, "P"),
        ("photo.webp", 5, "RGB"),
    ],
)
def test_turned_photographs_and_other_formats(name, orientation, mode, tmp_path):
    path = saved(tmp_path / name, orientation, mode)
    np.testing.assert_array_equal(fn.decoders.image(path.read_bytes()), og.open(path)[0])
    crops(path, 1).run()
    # Each of the two threads holds the stored pixels, their conversion and the upright image.
    assert images_held(crops(path, 1)) < (BATCH if mode == "CMYK" else BATCH * 2 / 3)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "options", [{"format": "JPEG"}, {"format": "WEBP"}, {"format": "WEBP", "lossless": True}]
)
@pytest.mark.parametrize("width", [16, 24])
def test_every_orientation_is_decoded_upright(orientation, options, width):
    pixels = np.random.default_rng(0).integers(0, 256, (16, width, 3), np.uint8)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x112] = orientation
    Image.fromarray(pixels).save(file, **options, **({"exif": exif} if orientation > 1 else {}))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    np.testing.assert_array_equal(fn.decoders.image(file.getvalue()), expected)
