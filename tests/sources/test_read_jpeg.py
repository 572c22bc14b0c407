"""JPEGs with oddities read as the clean file does, and those with damaged pixels are refused."""

import re
import struct

import imagecodecs
import numpy as np
import pytest
import skimage.data
from file_checks import encoded, noise, refused, same, written
from PIL import Image

import ogive as og
from ogive import fn

PHOTO = Image.fromarray(skimage.data.astronaut()).resize((120, 88))
KINDS = {
    "baseline": encoded(PHOTO, "JPEG"),
    "grey": encoded(PHOTO.convert("L"), "JPEG", optimize=True),
    "progressive": encoded(PHOTO, "JPEG", progressive=True),
    "restarts": encoded(PHOTO, "JPEG", restart_marker_blocks=4),
    "progressive restarts": encoded(PHOTO, "JPEG", progressive=True, restart_marker_rows=2),
    "cmyk": encoded(PHOTO.convert("CMYK"), "JPEG"),
    "12 bits": imagecodecs.jpeg8_encode(np.array(PHOTO) * np.uint16(16), bitspersample=12),
}
JPEG, PROGRESSIVE, RESTARTS = KINDS["baseline"], KINDS["progressive"], KINDS["restarts"]
STRAYS, END = bytes(range(1, 103)), b"\xff\xd9"
any_kind = pytest.mark.parametrize("clean", KINDS.values(), ids=KINDS)


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def first(data, extra):
    return data[:2] + extra + data[2:]


def profile(part, parts):
    return segment(0xE2, b"ICC_PROFILE\0" + bytes([part, parts]) + bytes(20))


def before_markers(data, markers, extra):
    return re.sub(b"(?=\xff[%s])" % markers, lambda _: extra, data)


def in_frame(data, offset, field):
    at = re.search(b"\xff[\xc0-\xc3]", data).start() + offset
    return data[:at] + field + data[at + len(field) :]


ODDITIES = {
    "strays before the end": lambda x: x[:-2] + STRAYS + END,
    "strays with markers in them": lambda x: x[:-2] + STRAYS + b"\xff\x03\xff\xc4\xff\xd8" + END,
    "three strays": lambda x: x[:-2] + b"abc" + END,
    "zeros before the end": lambda x: x[:-2] + bytes(999) + END,
    "strays everywhere": lambda x: before_markers(x, b"\xc4\xd0-\xd7\xd9\xda", STRAYS),
    "zeros everywhere": lambda x: before_markers(x, b"\xc4\xd0-\xd7\xd9\xda", bytes(20)),
    "no end": lambda x: x[:-2],
    "half an end": lambda x: x[:-1],
    "zeros for an end": lambda x: x[:-2] + bytes(500),
    "erased flash for an end": lambda x: x[:-2] + b"\xff" * 500,
    "another file for an end": lambda x: x[:-2] + JPEG,
    "a comment cut short for an end": lambda x: x[:-2] + segment(0xFE, STRAYS)[:50],
    "a profile that lacks a part": lambda x: first(x, profile(1, 2)),
    "a profile twice": lambda x: first(x, 2 * profile(1, 1)),
    "a profile from 0": lambda x: first(x, profile(0, 1)),
    "a second start": lambda x: first(x, b"\xff\xd8"),
    "revision": lambda x: x.replace(b"JFIF\0\1", b"JFIF\0\7"),
    "several": lambda x: first(x[:-2] + STRAYS, profile(2, 2) + b"text"),
}


@pytest.fixture
def read(tmp_path):
    def read(data):
        values = og.open(written(tmp_path / "a.jpg", data))[0]
        if values.dtype == np.uint8:
            same(fn.decoders.image(data), values)
        return values

    return read


@any_kind
def test_harmless_oddities(read, clean):
    expected = read(clean)
    for name, odd in ODDITIES.items():
        assert np.array_equal(read(odd(clean)), expected), name


def test_an_unknown_adobe_transform(read):
    adobe = b"Adobe\0\x64\0\0\0\0"
    same(read(JPEG[:2] + segment(0xEE, adobe + b"\7") + JPEG[20:]), read(JPEG))
    ycck = imagecodecs.jpeg8_encode(noise((16, 16, 4)), colorspace="CMYK", outcolorspace="YCCK")
    assert adobe + b"\2" in ycck
    same(read(ycck.replace(adobe + b"\2", adobe + b"\1")), read(ycck))


def test_an_oddity_keeps_the_colour_space_and_orientation(read):
    exif = Image.Exif()
    exif[274] = 6
    clean = encoded(PHOTO, "JPEG", keep_rgb=True, exif=exif)
    same(read(clean[:-2] + STRAYS), read(clean))


def test_zeros_in_the_header_of_a_sequential_scan(read):
    at = JPEG.index(b"\xff\xda") + 11
    same(read(JPEG[:at] + bytes(3) + JPEG[at + 3 :]), read(JPEG))


def test_restart_markers_with_wrong_numbers(read):
    same(read(re.sub(b"\xff[\xd0-\xd7]", b"\xff\xd0", RESTARTS)), read(RESTARTS))


def test_a_scan_of_details_before_the_first_of_averages(read):
    cuts = [found.start() for found in re.finditer(b"\xff\xc4..\x10", PROGRESSIVE, re.DOTALL)]
    start, end = PROGRESSIVE.index(b"\xff\xda"), PROGRESSIVE.index(b"\xff\xc4", cuts[0] + 1)
    parts = slice(start), slice(cuts[0], end), slice(start, cuts[0]), slice(end, None)
    same(read(b"".join(PROGRESSIVE[part] for part in parts)), read(PROGRESSIVE))


def test_motion_jpeg_without_its_tables(read):
    bare = JPEG[: JPEG.index(b"\xff\xc4")] + JPEG[JPEG.index(b"\xff\xda") :]
    same(read(bare[:-2] + STRAYS + END), read(JPEG))


def test_a_height_that_follows_the_scan(read):
    late = in_frame(JPEG, 5, bytes(2))[:-2] + segment(0xDC, struct.pack(">H", 88)) + END
    same(read(late), read(JPEG))


def test_lossless(read):
    values = noise((20, 30), "u2")
    clean = imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=16)
    same(read(clean[:-2])[..., 0], values)


@any_kind
@pytest.mark.parametrize("oddity", [bytes, ODDITIES["a profile twice"]], ids=["alone", "odd"])
def test_missing_data_is_refused(tmp_path, clean, oddity):
    path, at = tmp_path / "a.jpg", len(clean) * 3 // 4
    refused(written(path, oddity(clean[:at])), "is truncated")
    refused(written(path, oddity(clean[:-6])), "is truncated")
    refused(written(path, oddity(clean[:at] + END)), "is damaged")
    refused(written(path, oddity(clean[:at] + clean[-100:])), "is damaged")


@pytest.mark.parametrize("kind", ["baseline", "grey", "progressive", "restarts", "cmyk"])
def test_damage_that_leaves_bytes_over_is_refused(tmp_path, kind):
    path, clean = tmp_path / "a.jpg", KINDS[kind]
    for at in range(len(clean) - 600, len(clean) - 100, 70):
        refused(written(path, clean[:at] + clean[at - 400 :]), "damaged")
        refused(written(path, clean[:at] + bytes(20_000) + END), "damaged")
        refused(written(path, clean[:at] + bytes(20_000)), "truncated")


def test_damage_does_not_hide_behind_a_stray_byte(tmp_path):
    odd = before_markers(RESTARTS, b"\xd0", b"strays!!")
    at = odd.rindex(b"\xff\xd2")
    refused(written(tmp_path / "a.jpg", odd[: at - 30] + odd[at:]), "damaged")


def test_a_lost_scan_is_refused(tmp_path):
    scans = [found.start() for found in re.finditer(b"\xff\xc4", PROGRESSIVE)]
    refused(
        written(tmp_path / "a.jpg", PROGRESSIVE[: scans[2]] + PROGRESSIVE[scans[3] :]), "damaged"
    )
    refused(written(tmp_path / "a.jpg", PROGRESSIVE[: scans[-1]]), "truncated")


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (in_frame(JPEG, 1, b"\xc5"), "hierarchical"),
        (imagecodecs.jpegls_encode(noise((8, 8))), "JPEG-LS"),
        (imagecodecs.jpeg8_encode(noise((8, 8, 2))), "2 components"),
        (in_frame(JPEG, 5, struct.pack(">HH", 1, 65_535)), "over 65,500 pixels"),
    ],
    ids=["hierarchical", "JPEG-LS", "two", "wide"],
)
def test_valid_kinds_that_are_not_read(tmp_path, data, what):
    refused(written(tmp_path / "a.jpg", data), f"valid, but ogive cannot read.*{what}")
