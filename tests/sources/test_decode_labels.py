"""`output_type="index"` gives the numbers that a mask stores, or an error."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from file_checks import encoded, noise, same, written
from PIL import Image

import ogive as og
from ogive import fn
from ogive.core.errors import ArgumentError, BadFileError, DataError

LABELS = noise((9, 13)) % 21
LABELS[0, 0] = 255
WIDE = noise((9, 13), "uint16")


def labels(data, **arguments):
    return fn.decoders.image(data, output_type="index", **arguments)


def with_palette(values, colors=256):
    image = Image.fromarray(values)
    image.putpalette(noise((colors, 3)).tobytes())
    return image


def grey_png(values, bits):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + zlib.crc32(name + body).to_bytes(4)

    digits = np.unpackbits(values[..., None], axis=2)[..., 8 - bits :]
    rows = np.packbits(digits.reshape(len(values), -1), axis=1)
    header = struct.pack(">IIB4x", *values.shape[::-1], bits)
    pixels = zlib.compress(np.pad(rows, [(0, 0), (1, 0)]).tobytes())
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", pixels), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def tiff(values, **options):
    tifffile.imwrite(stream := io.BytesIO(), values, **options)
    return stream.getvalue()


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF"])
def test_palette_indices_and_grey(format):
    for image in (with_palette(LABELS), Image.fromarray(LABELS)):
        same(labels(encoded(image, format, optimize=False)), LABELS[..., None])


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_few_bits_are_not_stretched(bits):
    values = noise((9, 13)) >> 8 - bits
    for data in (
        grey_png(values, bits),
        encoded(with_palette(values, 1 << bits), "PNG", bits=bits, transparency=0),
        tiff(values, bitspersample=bits, photometric="minisblack"),
        tiff(values, bitspersample=bits, photometric="miniswhite"),
    ):
        same(labels(data), values[..., None])


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF"])
def test_a_binary_mask(format):
    data, expected = encoded(LABELS > 9, format), (LABELS > 9)[..., None]
    same(labels(data), expected.astype(np.uint8))
    same(labels(data, dtype="bool"), expected)


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64", "float32"])
def test_no_dtype_rescales(dtype):
    files = [encoded(with_palette(LABELS), "PNG"), encoded(WIDE, "PNG"), tiff(WIDE, byteorder=">")]
    found = labels(og.Batch([np.frombuffer(x, np.uint8) for x in files]), dtype=dtype)
    assert found.layout == "HWC"
    for mask, expected in zip(found, [LABELS, WIDE, WIDE], strict=True):
        same(mask, expected[..., None].astype(dtype))


def test_small_labels_of_a_wide_file_fit_a_byte():
    same(labels(encoded(LABELS.astype(np.uint16), "PNG")), LABELS[..., None])


@pytest.mark.parametrize(
    ("value", "stored", "dtype"),
    [
        (256, "uint16", "uint8"),
        (255, "uint8", "int8"),
        (2, "uint8", "bool"),
        (-1, "int16", "uint16"),
        (2049, "uint16", "float16"),
        (0.5, "float32", "int32"),
        (np.nan, "float32", "uint8"),
    ],
)
def test_a_label_that_does_not_fit_is_refused(value, stored, dtype):
    with pytest.raises(DataError, match=f'{dtype} cannot hold its label {value}; .*"{stored}"'):
        labels(tiff(np.array([[0, value]], stored)), dtype=dtype)


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "JPEG"])
def test_colours_are_refused(format):
    with pytest.raises(BadFileError, match=r"it holds colours.*palette"):
        labels(encoded(noise((9, 13, 3)), format))


def test_grey_that_was_saved_as_colour():
    same(labels(encoded(np.dstack([LABELS] * 3), "PNG")), LABELS[..., None])


def test_what_has_no_exact_labels_is_refused():
    with pytest.raises(DataError, match="5 bands"):
        labels(tiff(noise((9, 13, 5)), photometric="minisblack", planarconfig="contig"))
    with pytest.raises(BadFileError, match=r"PNM.*save it as PNG"):
        labels(b"P5 2 1 20 \1\2")
    with pytest.raises(ArgumentError, match="min_size would blend labels"):
        labels(encoded(LABELS, "PNG"), min_size=4)


def test_a_mask_is_turned_like_its_image():
    exif = Image.Exif()
    exif[274] = 6
    data = encoded(with_palette(LABELS), "PNG", exif=exif)
    same(labels(data), np.rot90(LABELS, -1)[..., None])
    same(labels(data, adjust_orientation=False), LABELS[..., None])


def test_a_broken_mask_is_named_and_can_be_skipped(tmp_path):
    sound = encoded(with_palette(LABELS), "PNG")
    contents = [sound, sound[:-30], encoded(noise((9, 13, 3)), "PNG"), sound]
    paths = [str(written(tmp_path / f"{i}.png", data)) for i, data in enumerate(contents)]

    @og.pipeline_def(batch_size=4)
    def masks():
        return labels(fn.readers.file(files=paths)[0], dtype="int64")

    with pytest.raises(BadFileError, match=r"1\.png: it is truncated"):
        masks().run()
    pipeline = masks(on_error="skip")
    same(pipeline.run()[0].numpy(), np.int64([LABELS[..., None]] * 2))
    assert sorted(pipeline.skipped) == paths[1:3]
