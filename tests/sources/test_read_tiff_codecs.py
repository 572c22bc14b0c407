"""The compressions and depths of TIFF, laid out as GDAL and libtiff write them."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from file_checks import assembled, encoded, noise, refused, same, sample_of, written
from PIL import Image

import ogive as og

GEO = {33550: [30, 30, 0]}


@pytest.fixture
def tiff(tmp_path):
    def tiff(strips, shape, bits, compression=1, photometric=1, tags=None, order="<", before=b""):
        """Write a file around coded strips, with every tag as 32-bit integers."""
        height, width, samples = shape
        ends = np.cumsum([8 + len(before), *map(len, strips)]).tolist()
        tags = {
            256: [width],
            257: [height],
            258: [bits] * samples,
            259: [compression],
            262: [photometric],
            273: ends[:-1],
            277: [samples],
            279: [*map(len, strips)],
            **(tags or {}),
        }
        body, entries = before + b"".join(strips), b""
        for code, numbers in sorted(tags.items()):
            field = struct.pack(f"{order}{len(numbers)}I", *numbers)
            if len(numbers) > 1:
                field, body = struct.pack(f"{order}I", 8 + len(body)), body + field
            entries += struct.pack(f"{order}HHI", code, 4, len(numbers)) + field
        head = struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, 8 + len(body))
        directory = struct.pack(f"{order}H", len(tags)) + entries + bytes(4)
        return written(tmp_path / "a.tif", head + body + directory)

    return tiff


@pytest.mark.parametrize("deflated", [False, True])
def test_lerc_keeps_nan_in_its_mask(tiff, deflated):
    values = noise((6, 5), "f4")
    values[::2, 1:] = np.nan
    strips = [
        imagecodecs.lerc_encode(np.nan_to_num(rows), masks=rows == rows, version=4)
        for rows in (values[:4], values[4:])
    ]
    strips = list(map(zlib.compress, strips)) if deflated else strips
    tags = {278: [4], 339: [3], 50674: [4, deflated], **GEO}
    path = tiff(strips, (6, 5, 1), 32, 34887, tags=tags)
    same(assembled(sample_of(path), 80)[..., 0], values)
    assert og.summarize(path).count == 18


def test_lerc_keeps_alpha_in_its_mask(tiff):
    values = noise((6, 5, 4))
    values[..., 3] = 255
    values[:2] = 0
    strip = imagecodecs.lerc_encode(values[..., :3].copy(), masks=values[..., 3] > 0, version=4)
    path = tiff([strip], (6, 5, 4), 8, 34887, 2, {338: [2], 50674: [4, 0], **GEO})
    same(og.open(path)[0], values)


def test_jpeg_holds_the_bands_that_the_tiff_says(tiff):
    flat = np.full((8, 8, 3), [20, 30, 40], "u1")
    marked = encoded(
        Image.frombytes("YCbCr", (8, 8), flat.tobytes()), "JPEG", quality=100, subsampling=0
    )
    path = tiff([marked[:2] + marked[20:]], flat.shape, 8, 7, tags={338: [0, 0]})
    same(og.open(path)[0], flat)
    planes = [encoded(flat[..., band], "JPEG", quality=100) for band in range(3)]
    planes = [plane[:2] + plane[20:] for plane in planes]
    same(og.open(tiff(planes, flat.shape, 8, 7, 2, {284: [2]}))[0], flat)


def test_old_style_jpeg(tiff):
    data = encoded(noise((16, 16)), "JPEG")
    start = data.index(b"\xff\xda") + 10
    tags = {512: [1], 513: [8], 514: [start]}
    path = tiff([data[start:]], (16, 16, 1), 8, 6, tags=tags, before=data[:start])
    same(og.open(path, color="gray")[0][..., 0], imagecodecs.jpeg8_decode(data))


def test_subsampled_ycbcr(tiff):
    red, grey = [76] * 4 + [85, 255], [10, 20, 30, 40, 128, 128]
    path = tiff([bytes(red + grey)], (2, 4, 3), 8, photometric=6, tags={530: [2, 2]})
    values = og.open(path)[0]
    assert values[0, 0] == pytest.approx([255, 0, 0], abs=1)
    same(values[:, 2:], np.uint8([[10, 20], [30, 40]])[..., None].repeat(3, 2))


def test_long_runs_in_a_fax(tmp_path):
    page = np.zeros((6, 6000), bool)
    for row, ends in zip(page, np.sort(noise((6, 2), "u2") % 6000), strict=True):
        row[slice(*ends)] = True
    for compression in ("group3", "group4", "tiff_ccitt"):
        path = written(tmp_path / "a.tif", encoded(page, "TIFF", compression=compression))
        same(og.open(path, color="gray")[0][..., 0], page * np.uint8(255))


@pytest.mark.parametrize(
    ("order", "tags", "stored"),
    [("<", GEO, "010203"), (">", GEO, "030201"), (">", {339: [1]}, "030201"), (">", {}, "010203")],
)
def test_24_bits_in_gdals_order_and_in_tiffs(tiff, caplog, order, tags, stored):
    path = tiff([bytes.fromhex(stored)], (1, 1, 1), 24, tags=tags, order=order)
    assert og.open(path, color="unchanged")[0].item() == 0x010203
    assert ("24-bit samples" in caplog.text) == (not tags)


def test_a_last_strip_as_long_as_the_others(tiff):
    values = noise((8, 5, 1))
    strips = [zlib.compress(rows.tobytes()) for rows in (values[:4], values[4:])]
    same(og.open(tiff(strips, (6, 5, 1), 8, 8, tags={278: [4], **GEO}))[0], values[:6])


def test_an_overstated_length(tiff):
    values = noise((6, 5, 1))
    same(og.open(tiff([values.tobytes()], values.shape, 8, tags={279: [10**6], **GEO}))[0], values)


def test_what_is_valid_but_not_read(tiff, tmp_path):
    strip, valid = [bytes(48)], "valid, but ogive cannot read "
    refused(tiff(strip, (2, 2, 1), 1, 34661), valid + "the TIFF compression JBIG")
    refused(tiff(strip, (2, 2, 1), 12, tags={339: [2]}), valid + "signed samples of 12 bits")
    refused(tiff(strip, (2, 2, 3), 16, photometric=6), valid + "subsampled YCbCr")
    tifffile.imwrite(tmp_path / "a.tif", noise((16, 16, 16)), volumetric=True, tile=(16, 16, 16))
    refused(tmp_path / "a.tif", valid + "a TIFF volume")
    refused(tiff(strip, (2, 2, 1), 8, 8), r"it is damaged \(strip 0 does not decompress")
