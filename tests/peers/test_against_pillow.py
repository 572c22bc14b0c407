"""Pictures read as Pillow reads them, however it wrote them. Run it with `make test-peers`."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import ogive as og
from ogive import fn

SIZES = [(1, 1), (7, 3), (53, 37)]
TIFF_CODECS = ["raw", "packbits", "tiff_lzw", "tiff_adobe_deflate", "tiff_deflate", "lzma", "zstd"]


def picture(mode, size, seed=0):
    """Return noise in `mode`, where P4 is a palette of four colours."""
    rng = np.random.default_rng(seed)
    if mode in ("I;16", "I;16B", "I", "F"):
        dtype = {"I;16": "<u2", "I;16B": ">u2", "I": "i4", "F": "f4"}[mode]
        return Image.frombytes(mode, size, rng.integers(0, 65536, size).astype(dtype).tobytes())
    image = Image.fromarray(rng.integers(0, 256, (*size[::-1], 4), "u1"))
    if mode[0] == "P" and mode[1:].isdecimal():
        return image.convert("RGB").quantize(int(mode[1:]))
    return image.convert(mode) if mode.endswith("A") else image.convert("RGB").convert(mode)


def combinations(**choices):
    return [dict(zip(choices, each, strict=True)) for each in product(*choices.values())]


@pytest.fixture
def compare(tmp_path):
    def compare(extension, mode, choices):
        path = tmp_path / f"a.{extension}"
        for size, options in product(SIZES, choices):
            picture(mode, size).save(path, **options)
            with Image.open(path) as stored:
                image, case = ImageOps.exif_transpose(stored), f"{size} {options}"
            if image.mode[0] in "IF":
                assert_array_equal(og.open(path, color="gray")[0][..., 0], image, case)
                continue
            rgba = image.convert("RGBA")
            rgb, ours = np.array(rgba)[..., :3], og.open(path)[0]
            if mode == "LAB":  # Pillow interpolates in a coarse table.
                assert np.abs(ours - rgb.astype(int)).mean() < 1.5, case
            else:
                assert_array_equal(ours, rgb, case, strict=True)
            assert_array_equal(fn.decoders.image(path.read_bytes()), ours, case, strict=True)
            gray = og.open(path, color="gray")[0][..., 0]
            assert_array_equal(gray, Image.fromarray(ours).convert("L"), case)
            np.testing.assert_allclose(og.summarize(path, per="C").mean, ours.mean((0, 1)))
            if image.has_transparency_data and np.array(rgba)[..., 3].min() < 255:
                alpha = og.open(path, color="unchanged")[0][..., -1]
                assert_array_equal(alpha, rgba.getchannel("A"), case)

    return compare


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "CMYK", "YCbCr"])
def test_jpeg(compare, mode):
    choices = combinations(
        subsampling=[0, 1, 2], progressive=[False, True], restart_marker_blocks=[0, 2]
    )
    choices += combinations(quality=[1, 100], optimize=[False, True], keep_rgb=[False, True])
    compare("jpg", mode, [*choices, {"icc_profile": bytes(200_000), "comment": b"\xff\xd9"}])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P2", "P4", "P16", "P256", "RGB", "RGBA", "I;16"])
def test_png(compare, mode):
    choices = combinations(compress_level=[0, 9], optimize=[False, True])
    if mode[-1] != "A":
        choices.append({"transparency": (0, 0, 0) if mode == "RGB" else 0})
    if mode[0] == "P":
        choices.append({"transparency": b"\x80"})
    compare("png", mode, choices)


@pytest.mark.parametrize("mode", ["1", "L", "P2", "P16", "P256", "RGB", "RGBA"])
def test_bmp(compare, mode):
    compare("bmp", mode, [{}])


@pytest.mark.parametrize("mode", ["1", "L", "P2", "P16", "P256", "RGB", "RGBA"])
def test_gif(compare, mode):
    choices = combinations(interlace=[False, True], optimize=[False, True], disposal=[0, 2, 3])
    compare("gif", mode, choices + [{**each, "transparency": 0} for each in choices])


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_webp(compare, mode):
    compare("webp", mode, combinations(lossless=[False, True], exact=[False, True], method=[0, 6]))


@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_animations(tmp_path, extension, mode):
    path, frames = tmp_path / f"a.{extension}", [Image.new(mode, (40, 30)) for _ in range(2)]
    for seed, frame in enumerate(frames):
        frame.paste(picture(mode, (11, 9), seed), (6, 4))
    for options in combinations(lossless=[False, True], minimize_size=[False, True]):
        frames[0].save(path, save_all=True, append_images=frames[1:], **options)
        with Image.open(path) as image:
            expected = image.convert("RGBA" if image.has_transparency_data else "RGB")
        assert_array_equal(og.open(path, color="unchanged")[0], expected, str(options))


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "P256", "PA", "RGB", "RGBA", "CMYK", "I;16", "I;16B", "I", "F"]
)
def test_tiff(compare, mode):
    choices = combinations(compression=TIFF_CODECS, strip_size=[200, 65536])
    if mode != "1":
        choices.append({"compression": "tiff_lzw", "tiffinfo": {317: 2}})  # A predictor.
    if mode in ("1", "L", "P256", "RGB"):
        choices.append({"compression": "tiff_lzw", "tiffinfo": {266: 2}})  # Reversed bits.
    compare("tif", mode, [*choices, {"big_tiff": mode != "I;16B"}])


def test_fax(compare):
    codecs, tags = ["tiff_ccitt", "group3", "group4"], [{}, {266: 2}, {262: 0}]
    choices = combinations(compression=codecs, tiffinfo=tags, strip_size=[40, 65536])
    choices += combinations(compression=["group3"], tiffinfo=[{292: 1}, {292: 4}, {292: 5}])
    compare("tif", "1", choices)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "CMYK", "YCbCr"])
def test_tiff_of_jpeg(compare, mode):
    compare("tif", mode, combinations(compression=["jpeg"], strip_size=[2000, 65536]))


@pytest.mark.parametrize("mode", ["YCbCr", "LAB"])
def test_tiff_in_other_colour_spaces(compare, mode):
    compare("tif", mode, combinations(compression=["tiff_lzw", "packbits"]))


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tif"])
def test_orientation(compare, extension):
    blocks = [Image.Exif() for _ in range(8)]
    for orientation, block in enumerate(blocks, 1):
        block[274] = orientation
    compare(extension, "RGB", combinations(exif=[block.tobytes() for block in blocks]))
