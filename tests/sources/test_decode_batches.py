"""Images that share a header are each decoded, and each refused, as they would be alone."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from file_checks import encoded, noise, same
from PIL import Image

import ogive as og
from ogive import fn
from ogive.core.errors import BadFileError
from ogive.sources.images import deferred
from ogive.sources.images.decode import decode
from ogive.sources.images.deferred import decoder, outlines
from ogive.sources.options import Options

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 12, 20, 4), np.uint8)


def saved(format, mode="RGB", **options):
    return [encoded(Image.fromarray(x).convert(mode), format, **options) for x in PIXELS]


def with_palette(**options):
    images = [Image.fromarray(x[..., 0]) for x in PIXELS]
    for image in images:
        image.putpalette(noise((256, 3)).tobytes())
    return [encoded(image, "PNG", **options) for image in images]


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def chunk(name, body):
    return struct.pack(">I4s", len(body), name) + body + zlib.crc32(name + body).to_bytes(4)


def with_pixels(png, *bodies):
    return png[:33] + b"".join(chunk(b"IDAT", body) for body in bodies) + png[-12:]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


JPEGS, PNGS, WEBPS = saved("JPEG"), saved("PNG"), saved("WEBP")
SHARED = {
    "JPEG": JPEGS,
    "own Huffman tables": saved("JPEG", optimize=True),
    "grey JPEG": saved("JPEG", "L"),
    "CMYK JPEG": saved("JPEG", "CMYK"),
    "turned JPEG": saved("JPEG", exif=turned(6)),
    **{f"{mode} PNG": saved("PNG", mode) for mode in ("1", "L", "LA", "RGB", "RGBA")},
    "palette": with_palette(),
    "clear palette": with_palette(transparency=3),
    "clear colour": saved("PNG", transparency=(1, 2, 3)),
    "PNG with metadata": saved("PNG", dpi=(72, 72)),
    "turned PNG": saved("PNG", exif=turned(8)),
    "small window": [with_pixels(x, b"\x08\x1d" + x[43:-16]) for x in PNGS],
    "16 bits": [bytes(imagecodecs.png_encode(x * np.uint16(257))) for x in PIXELS],
}
SEPARATE = {
    "long PNG header": saved("PNG", icc_profile=noise((9000,)).tobytes()),
    "long header": saved("JPEG", comment=bytes(9000)),
    "two chunks": [with_pixels(x, x[41:99], x[99:-16]) for x in PNGS],
    "no end chunk": [x[:-12] for x in PNGS],
    "WebP": WEBPS,
    "lossless WebP": saved("WEBP", "RGBA", lossless=True),
    "WebP with alpha": saved("WEBP", "RGBA"),
}
KINDS = SHARED | SEPARATE


def decoded_together(files, color="rgb"):
    known = outlines(files, Options(color))
    decode_into = decoder(files, known, Options(color), ["the image"] * len(files))
    images = [np.zeros(outline.shape, outline.dtype.numpy) for outline in known]
    for index, image in enumerate(images):
        decode_into(index, image)
    return images


def check(files, color="rgb"):
    for data, image in zip(files, decoded_together(files, color), strict=True):
        same(image, decode(data, Options(color)).values)


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_one_kind(monkeypatch, kind):
    monkeypatch.setattr(deferred, "_seen", {})
    check(KINDS[kind])
    [outline] = outlines(KINDS[kind][:1], Options())
    assert decode(KINDS[kind][0], Options()).values.flags.c_contiguous or not outline.dense
    parsed = {id(outline) for outline in outlines(KINDS[kind], Options())}
    assert len(parsed) == (1 if kind in SHARED else len(PIXELS))


def test_each_kind_after_each_other():
    check([x for a in KINDS.values() for b in KINDS.values() for x in (a[0], b[1])])


def test_other_colours():
    check([*JPEGS, *SHARED["grey JPEG"], *SHARED["CMYK JPEG"]], "unchanged")
    assert outlines([PNGS[0], WEBPS[0]], Options("unchanged")) == [None, None]
    assert outlines(JPEGS, Options("gray")) == [None] * len(JPEGS)


def test_an_orientation_after_the_pixels():
    late = PNGS[1][:-12] + chunk(b"eXIf", turned(6).tobytes()[6:]) + PNGS[1][-12:]
    shapes = [image.shape for image in decoded_together([PNGS[0], late, PNGS[2]])]
    assert shapes == [(12, 20, 3), (20, 12, 3), (12, 20, 3)]


def test_an_orientation_that_is_cut_short_is_ignored_as_in_decoding():
    late = PNGS[1][:-12] + chunk(b"eXIf", turned(6).tobytes()[6:])
    files = [late[: len(late) - missing] for missing in range(8)]
    check(files)
    for data in files:
        assert tuple(fn.peek_image_shape(data)) == fn.decoders.image(data).shape


def test_jpegs_that_differ_only_after_their_frame():
    at = JPEGS[1].index(b"\xff\xda")
    exif = turned(6).tobytes()
    late = JPEGS[1][:at] + struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif + JPEGS[1][at:]
    shapes = [image.shape for image in decoded_together([JPEGS[0], late, JPEGS[2], late])]
    assert shapes == [(12, 20, 3), (20, 12, 3)] * 2


def test_headers_are_remembered_for_the_same_options_only():
    files = [SHARED["turned JPEG"][0], SHARED["grey JPEG"][0]]
    for options in Options(), Options(orient=False), Options("unchanged"):
        for min_size in None, 6:
            found = outlines(files * 2, options, min_size)
            assert found[0] is found[2]
            shapes = [decode(data, options, min_size=min_size).shape for data in files]
            assert [outline.shape for outline in found] == shapes * 2


def test_few_headers_are_remembered(monkeypatch):
    monkeypatch.setattr(deferred, "_seen", {})
    monkeypatch.setattr(deferred, "_MOST_SEEN", 2)
    check([files[0] for files in SHARED.values()])
    assert len(deferred._seen) <= 2


def test_heights_that_follow_the_scan():
    def late(height):
        data = encoded(noise((height, 20, 3)), "JPEG")
        at = data.index(b"\xff\xc0") + 5
        lines = b"\xff\xdc\0\4" + data[at : at + 2]
        return data[:at] + bytes(2) + data[at + 2 : -2] + lines + data[-2:]

    check([late(16), late(32)])


def test_bytes_beside_sixteen_bits():
    files = [x[0] for x in KINDS.values()] + saved("BMP")  # A BMP has no outline.
    images = fn.decoders.image(og.Batch([np.frombuffer(x, np.uint8) for x in files]))
    for data, image in zip(files, images, strict=True):
        same(image, fn.decoders.image(data))


FLAT = np.zeros((2000, 2000), np.uint8)
FLAT_JPEG, FLAT_PNG = encoded(FLAT, "JPEG"), encoded(FLAT, "PNG")
BROKEN = {
    "cut JPEG": (JPEGS[0], JPEGS[1][:-40]),
    "cut header": (JPEGS[0], JPEGS[1][:300]),
    "empty": (JPEGS[0], b""),
    "too short a JPEG": (FLAT_JPEG, FLAT_JPEG[:1000]),
    "too short a PNG": (FLAT_PNG, with_pixels(FLAT_PNG, zlib.compress(b""))),
    "cut PNG": (PNGS[0], PNGS[1][:-40]),
    "checksum of the pixels": (PNGS[0], flipped(PNGS[1], len(PNGS[1]) - 14)),
    "checksum of the header": (PNGS[0], flipped(PNGS[1], 31)),
    "zlib's checksum": (PNGS[0], with_pixels(PNGS[1], PNGS[1][41:-20] + bytes(4))),
    "no pixels": (PNGS[0], with_pixels(PNGS[1], b"")),
    "cut WebP": (WEBPS[0], WEBPS[1][:-10]),
    "WebP with a wrong length": (WEBPS[0], WEBPS[1][:20] + b"\xf0\xff\xff" + WEBPS[1][23:]),
}


@pytest.mark.parametrize(("whole", "broken"), BROKEN.values(), ids=BROKEN)
def test_a_broken_file_among_whole_ones(whole, broken):
    with pytest.raises(BadFileError) as alone:
        decode(broken, Options(), "sample 1")
    batch = og.Batch([np.frombuffer(x, np.uint8) for x in (whole, broken, whole)])
    with pytest.raises(BadFileError) as among:
        fn.decoders.image(batch)
    assert (among.value.path, among.value.reason) == (alone.value.path, alone.value.reason)


@pytest.mark.parametrize("kind", ["too short a JPEG", "too short a PNG", "checksum of the header"])
def test_a_size_that_cannot_be_trusted_gives_no_outline(kind):
    whole, broken = outlines(BROKEN[kind], Options())
    assert (whole.shape, broken) == (decode(BROKEN[kind][0], Options()).shape, None)
