"""Depth, colour, orientation and damage in JPEG, PNG, WebP, BMP and GIF."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import skimage
from file_checks import LFS_POINTER, assembled, encoded, noise, refused, same, sample_of, written
from PIL import Image, ImageFile, ImageOps

import ogive as og
from ogive.sources.dataset import catalog_of
from ogive.sources.images.decode import decode
from ogive.sources.options import Options

RGB = noise((40, 100, 3))
JPEG = encoded(RGB, "JPEG")
PNG = encoded(RGB, "PNG")
FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF"]


@pytest.fixture
def read(tmp_path):
    return lambda data, **options: og.open(written(tmp_path / "a.jpg", data), **options)[0]


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(width, height, bits, rows, extra=b"", color_type=0):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, color_type, 0, 0, 0))
    return PNG[:8] + header + extra + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def with_thumbnail(data):
    small = b"JFXX\0\x10" + encoded(RGB[:8, :8], "JPEG")
    return data[:20] + b"\xff\xe0" + struct.pack(">H", len(small) + 2) + small + data[20:]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_every_format_agrees_with_pillow_whatever_its_name(tmp_path, format, mode):
    path = written(tmp_path / "a.jpg", encoded(Image.fromarray(RGB).convert(mode), format))
    with Image.open(path) as image:
        rgb, gray = np.array(image.convert("RGB")), np.array(image.convert("L"))
    same(og.open(path)[0], rgb)
    same(assembled(sample_of(path), 1 << 20), rgb)
    same(decode(path.read_bytes(), Options()).values, rgb)
    same(og.open(path, color="gray")[0], gray[..., None])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bit_png(read, channels):
    values = np.repeat(np.uint16([[0, 1000], [40000, 65535]])[..., None], channels, 2)
    data = imagecodecs.png_encode(values)
    assert read(data).shape == (2, 2, 3)
    assert read(data).mean() == read(data, color="gray").mean() == 26633.75
    assert read(data, unit=True).mean() == pytest.approx(0.40641, abs=1e-5)
    same(read(data, color="unchanged"), values)


@pytest.mark.parametrize(("bits", "row", "levels"), [(1, 64, 255), (2, 16, 85), (4, 1, 17)])
def test_few_bits_fill_the_byte(read, bits, row, levels):
    same(read(png(2, 1, bits, bytes([0, row])), color="gray"), np.uint8([[[0], [levels]]]))


def test_cmyk_jpeg(read):
    red = encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG")
    assert read(red)[0, 0] == pytest.approx([255, 0, 0], abs=2)
    assert read(red, color="unchanged")[0, 0] == pytest.approx([0, 255, 255, 0], abs=2)
    assert read(red, color="gray")[0, 0] == pytest.approx([76], abs=2)


@pytest.mark.parametrize("stored", ["CMYK", "YCCK"])
def test_four_inks_agree_with_pillow(tmp_path, read, stored):
    data = imagecodecs.jpeg8_encode(noise((16, 16, 4)), colorspace="CMYK", outcolorspace=stored)
    values = read(data)
    with Image.open(tmp_path / "a.jpg") as image:
        same(values, image.convert("RGB"))


def test_twelve_bit_jpeg(read):
    data = imagecodecs.jpeg8_encode(np.full((8, 8), 4095, "u2"), 100, bitspersample=12)
    same(read(data), np.full((8, 8, 3), 4095, "u2"))
    assert read(data, unit=True).min() == 1


def test_grey_beside_colour(tmp_path):
    Image.new("L", (4, 4), 100).save(tmp_path / "a.png")
    Image.new("RGB", (4, 4), (0, 50, 200)).save(tmp_path / "b.png")
    same(np.mean(list(og.open(tmp_path)), (0, 1, 2)), [50.0, 75.0, 150.0])


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF"])
def test_a_palette_gives_colours(read, format):
    image = Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([255, 0, 0, 0, 0, 255])
    for color in ("rgb", "unchanged"):
        same(read(encoded(image, format), color=color).mean((0, 1)), [127.5, 0, 127.5])


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF"])
def test_alpha_is_dropped_not_blended(read, format):
    values = noise((5, 6, 4))
    data = encoded(values, format, lossless=True, exact=True)
    same(read(data), values[..., :3])
    same(read(data, color="unchanged"), values)


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_the_first_frame_of_an_animation(read, format):
    first, second = (Image.new("RGB", (6, 4), color) for color in ("red", "blue"))
    data = encoded(first, format, save_all=True, append_images=[second], lossless=True)
    same(read(data), first)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(tmp_path, read, format, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[271], exif[274] = "camera", orientation
    values = read(encoded(RGB, format, exif=exif))
    assert values.shape == ((100, 40, 3) if 5 <= orientation <= 8 else (40, 100, 3))
    with Image.open(tmp_path / "a.jpg") as image:
        same(values, ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    "data",
    [
        JPEG + b"trailing video",
        JPEG + JPEG[:700],
        with_thumbnail(JPEG),
        JPEG[:-2] + bytes(100) + JPEG[-2:],
        JPEG[:20] + b"stray bytes here" + JPEG[20:],
        JPEG[:20] + b"\xff\xff" + JPEG[20:],
        JPEG[:11] + b"\3" + JPEG[12:],
        JPEG[:20] + b"\xff\xe1\0\x0eExif\0\0MM\0*\xff\xff" + JPEG[20:],
    ],
    ids=["trailer", "second", "thumbnail", "padding", "stray", "fill", "revision", "bad exif"],
)
def test_odd_but_whole_jpegs_read(read, data):
    same(read(data), read(JPEG))


PROGRESSIVE = encoded(RGB, "JPEG", progressive=True)


@pytest.mark.parametrize(
    "data",
    [
        with_thumbnail(JPEG)[:-1000],
        JPEG[:1500] + JPEG[-2:],
        JPEG[:1000] + JPEG[2000:],
        JPEG[:1500] + bytes(len(JPEG) - 1500),
        (JPEG[:11] + b"\3" + JPEG[12:])[:1500],
        PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")],
        JPEG[:100],
        PNG[:5000] + b"xx" + PNG[5002:],
        png(4, 4, 8, bytes(10)),
    ],
    ids=["thumb", "closed", "hole", "zeros", "revision", "scans", "header", "flip", "rows"],
)
def test_damage_is_not_painted_over(tmp_path, data):
    refused(written(tmp_path / "a.jpg", data), "truncated|damaged")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("share", [0.005, 0.5, 0.98])
def test_a_cut_file(tmp_path, monkeypatch, capfd, caplog, format, share):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = encoded(RGB, format)
    refused(written(tmp_path / "a.png", data[: int(len(data) * share)]), "truncated|damaged")
    assert (capfd.readouterr().err, caplog.messages) == ("", [])


@pytest.mark.parametrize(
    ("data", "reason"), [(b"", "empty"), (b"<html>", "not a JPEG"), (LFS_POINTER, "LFS")]
)
def test_what_is_no_image(tmp_path, data, reason):
    refused(written(tmp_path / "a.jpg", data), reason)


def claiming(format, side):
    data = encoded(RGB, format, exif=b"Exif\0\0II")
    at, size = {
        "JPEG": (data.find(b"\xff\xc0") + 5, struct.pack(">HH", side, side)),
        "PNG": (16, struct.pack(">II", side, side)),
        "WEBP": (24, 2 * side.to_bytes(3, "little")),
        "BMP": (18, struct.pack("<II", side, side)),
        "GIF": (6, struct.pack("<HH", side, side)),
    }[format]
    return data[:at] + size + data[at + len(size) :]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP", "GIF"])
def test_the_pixel_limit(tmp_path, format):
    refused(written(tmp_path / "a.png", claiming(format, 60_000)), "limit of 536,870,912 pixels")


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_tiny_file_cannot_claim_a_size_just_within_the_limit(tmp_path, format):
    refused(written(tmp_path / "a.png", claiming(format, 20_000)), "cannot hold")


def test_pillows_own_limit_neither_binds_nor_changes(read, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    same(read(encoded(RGB, "BMP")), RGB)
    assert Image.MAX_IMAGE_PIXELS == 10


def test_decoders_are_quiet_only_for_ogive(read, caplog):
    data = png(1, 1, 8, b"\0\7", chunk(b"iCCP", b"bad\0\0profile"))
    assert read(data).max() == 7
    assert not caplog.messages
    imagecodecs.png_decode(data)
    assert caplog.messages


def test_a_file_longer_than_the_first_read(read):
    values = noise((700, 600, 3))
    same(read(encoded(values, "BMP")), values)


def test_real_photographs():
    dataset = og.open(skimage.data.__path__[0])
    slabs = {sample.name: sample.load() for sample in catalog_of(dataset).samples}
    assert slabs["chessboard_RGB.png"].full_scale == 65535
    assert {slab.shape[2] for slab in slabs.values()} == {3}
    for name in ("rocket.jpg", "page.png", "logo.png", "no_time_for_that_tiny.gif"):
        with Image.open(f"{skimage.data.__path__[0]}/{name}") as image:
            same(slabs[name].values, image.convert("RGB"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["GIF", "WEBP"])
def test_pillows_limit_does_not_bind_an_animation(read, monkeypatch, format):
    first, second = (Image.new("RGB", (6, 4), color) for color in ("red", "blue"))
    data = encoded(first, format, save_all=True, append_images=[second], lossless=True, disposal=2)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    same(read(data), first)
    if format == "GIF":  # The frame is larger than the canvas.
        same(read(data[:6] + struct.pack("<HH", 1, 1) + data[10:]), first)


def test_a_first_frame_that_covers_part_of_the_canvas(read):
    first = Image.new("RGBA", (20, 10))
    first.paste("red", (6, 4, 9, 7))
    frames = {"save_all": True, "append_images": [first.rotate(180)], "lossless": True}
    same(read(encoded(first, "WEBP", **frames), color="unchanged"), first)


@pytest.mark.parametrize(("channels", "dtype"), [(3, "u1"), (2, "u1"), (1, "u2")])
def test_a_png_wider_than_libpng_allows(read, channels, dtype):
    row = np.tile(noise((1, 101, channels), dtype), (1, 9901, 1))
    color_type, rows = {1: 0, 2: 4, 3: 2}[channels], b"\0" + row.astype(f">{dtype}").tobytes()
    same(
        read(png(1_000_001, 1, 8 * row.itemsize, rows, color_type=color_type), color="unchanged"),
        row,
    )


@pytest.mark.parametrize(
    "odd",
    [
        lambda: PNG[:33] + chunk(b"tEXt", b"k\0" + bytes(9 << 20)) + PNG[33:],
        lambda: PNG[:33] + chunk(b"zTXt", b"k\0\0" + zlib.compress(bytes(9 << 20))) + PNG[33:],
        lambda: PNG[:33] + chunk(b"tEXt", b"k\0v") * 2000 + PNG[33:],
        lambda: PNG[:33] + chunk(b"acTL", b"\xff" * 8) + PNG[33:],
        lambda: PNG[:33] + chunk(b"tIME", bytes(7))[:-1] + b"?" + PNG[33:],
        lambda: PNG[:33] + chunk(b"IDAT", b"\x08\x1d" + PNG[43:-16]) + PNG[-12:],
        lambda: PNG[:-12],
        lambda: PNG[:-3],
    ],
    ids=["text", "packed text", "many", "animation", "checksum", "window", "no end", "half an end"],
)
def test_odd_but_whole_pngs_read(read, odd):
    same(read(odd()), RGB)


def test_a_gif_without_its_trailer(read):
    data = encoded(RGB, "GIF")
    same(read(data[:-1]), read(data))


@pytest.mark.parametrize("name", [b"tEXt", b"zTXt"])
def test_exif_in_a_pngs_text(read, name):
    exif = Image.Exif()
    exif[274] = 3
    text = f"\nexif\n{len(exif.tobytes()):8}\n{exif.tobytes().hex()}\n".encode()
    text = text if name == b"tEXt" else b"\0" + zlib.compress(text)
    same(
        read(PNG[:33] + chunk(name, b"Raw profile type exif\0" + text) + PNG[33:]), RGB[::-1, ::-1]
    )


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (b"\0\0\0\x1cftypavif" + bytes(30), "AVIF"),
        (b"\0\0\0\x18ftypheic" + bytes(30), "HEIF"),
        (PNG[:8] + chunk(b"CgBI", bytes(4)) + PNG[8:], "Apple"),
        (png(1_000_001, 1, 16, bytes(4_000_005), color_type=4) + bytes(999), "16-bit colour"),
    ],
    ids=["avif", "heif", "apple", "wide"],
)
def test_another_format_is_named(tmp_path, data, what):
    refused(written(tmp_path / "a.jpg", data), f"valid, but ogive cannot read {what}")
