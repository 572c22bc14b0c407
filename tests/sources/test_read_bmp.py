"""BMP's headers, palettes and bit fields."""

import struct

import numpy as np
import pytest
from file_checks import encoded, noise, refused, same, sample_of, written
from PIL import Image

import ogive as og

RGB = noise((3, 5, 3))


def bmp(pixels, bits, coding=0, table=b"", size=40, height=3, colors=0):
    """Return a file 5 pixels wide. `pixels` are its bytes, or a row of an array for each row."""
    if not isinstance(pixels, bytes):
        rows = (row.tobytes() for row in pixels[:: -1 if height > 0 else 1])
        pixels = b"".join(row + bytes(-len(row) % 4) for row in rows)
    header = struct.pack("<IiiHHI12xI4x", size, 5, height, 1, bits, coding, colors)[:size]
    if size == 12:
        header = struct.pack("<I4H", 12, 5, height, 1, bits)
    header = (header + table).ljust(size, b"\0")
    return b"BM" + struct.pack("<8xI", 14 + len(header)) + header + pixels


@pytest.fixture
def read(tmp_path):
    return lambda data: og.open(written(tmp_path / "a.bmp", data), color="unchanged")[0]


@pytest.mark.parametrize(
    ("bits", "coding", "size", "masks"),
    [
        (32, 3, 40, [0xFF000000, 0xFF0, 0xFF0000]),
        (32, 6, 40, [0xFF, 0xFF0000, 0xFF000000, 0xFF00]),
        (32, 3, 124, [0x3FF00000, 0xFFC00, 0x3FF, 0xC0000000]),
        (32, 3, 52, [0xFFFF0000, 0xFF00, 0]),
        (16, 3, 108, [0xF00, 0xF0, 0xF, 0xF000]),
        (16, 3, 40, [0x30, 0xE, 0x1]),
    ],
)
def test_bit_fields(tmp_path, read, bits, coding, size, masks):
    words = noise((3, 5), f"<u{bits // 8}")
    values = read(bmp(words, bits, coding, struct.pack(f"<{len(masks)}I", *masks), size))
    white = 2 ** max(8, *(mask.bit_count() for mask in masks)) - 1
    expected = [
        [(word & mask) * white // (mask or 1) for mask in masks] for word in words.ravel().tolist()
    ]
    assert values.reshape(15, -1).tolist() == expected
    assert sample_of(tmp_path / "a.bmp").load().full_scale == white


@pytest.mark.parametrize(
    "data",
    [
        bmp(noise((3, 5), "<u2"), 16),
        bmp(noise((3, 5), "<u2"), 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
        bmp(noise((3, 5), "<u4"), 32, height=-3),
        bmp(RGB, 24, size=12),
        bmp(b"\5\1\0\0\0\3\1\2\3\0\2\2\0\0\5\3\0\1", 8, 1, noise(16).tobytes(), colors=4),
        bmp(b"\5\x12\0\0\5\x30\0\0\5\x21\0\1", 4, 2, noise(16).tobytes(), colors=4),
    ],
    ids=["555", "565", "top down", "OS/2", "RLE8", "RLE4"],
)
def test_what_pillow_reads(tmp_path, read, data):
    values = read(data)
    with Image.open(tmp_path / "a.bmp") as image:
        same(values, image.convert("RGB"))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
@pytest.mark.parametrize("size", [12, 16, 40])
def test_palettes(read, bits, size):
    indices, entry = noise((3, 5)) >> 8 - bits, 3 if size == 12 else 4
    rows = np.packbits(np.unpackbits(indices[..., None], 2)[..., -bits:].reshape(3, -1), 1)
    palette = noise((2**bits, entry), seed=1)
    same(read(bmp(rows, bits, 0, palette.tobytes(), size)), palette[indices, 2::-1])
    greys = np.uint8([0, 255]) if bits == 1 else np.arange(2**bits, dtype="u1")
    same(read(bmp(rows, bits, 0, greys.repeat(entry).tobytes(), size)), greys[indices, None])


def test_black_and_white_in_bytes(read):
    indices = noise((3, 5)) % 2
    same(read(bmp(indices, 8, 0, bytes(4) + b"\xff" * 4, colors=2)), 255 * indices[..., None])


def test_a_png_inside(read):
    same(read(bmp(encoded(RGB, "PNG"), 0, 5)), RGB)


def test_refusals(tmp_path):
    path = tmp_path / "a.bmp"
    refused(written(path, bmp(noise((3, 5), "<u8"), 64)), "valid, but ogive cannot read a BMP")
    refused(written(path, bmp(RGB, 25)), "damaged.*25 bits")
    refused(written(path, bmp(RGB, 16, 3, struct.pack("<3I", 5, 2, 8))), "damaged.*mask 0x5")
    refused(written(path, bmp(RGB, 24)[:-2]), "truncated")
