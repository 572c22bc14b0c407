"""TIFF pictures and rasters."""

import numpy as np
import pytest
import tifffile
from file_checks import assembled, noise, refused, same, sample_of, written
from PIL import Image, ImageCms, ImageOps

import ogive as og
from ogive.sources.images import limits, reader

GEO = (33550, "d", 3, (30.0, 30.0, 0.0))
FLT_MAX = np.finfo("f4").max
STORAGE = [
    {},
    {"rowsperstrip": 7, "byteorder": ">"},
    {"rowsperstrip": 3, "compression": "lzw", "predictor": True, "byteorder": ">"},
    {"tile": (16, 32), "bigtiff": True},
    {"tile": (16, 16), "compression": "zlib", "predictor": True},
]


def nodata(text):
    return (42113, "s", 0, text)


@pytest.fixture
def tiff(tmp_path):
    def tiff(values, *tags, planar=False, photometric="minisblack", **options):
        if np.ndim(values) == 3:
            options["planarconfig"] = "separate" if planar else "contig"
            values = np.moveaxis(values, -1, 0) if planar else values
        path = tmp_path / "a.tif"
        tifffile.imwrite(path, values, photometric=photometric, extratags=tags, **options)
        return path

    return tiff


def overwrite(path, **tags):
    with tifffile.TiffFile(path, mode="r+b") as file:
        for name, value in tags.items():
            file.pages.first.tags[name].overwrite(value)
    return path


@pytest.mark.parametrize("storage", STORAGE, ids=range(len(STORAGE)))
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    ("bands", "dtype", "photometric"),
    [(3, "u2", "rgb"), (5, "f4", "minisblack"), (2, "i2", "minisblack")],
)
def test_any_storage_whole_and_in_slabs(tiff, storage, planar, bands, dtype, photometric):
    values = noise((50, 70, bands), dtype)
    path = tiff(values, planar=planar, photometric=photometric, **storage)
    same(og.open(path)[0], values)
    for limit in (11_000, 30_000):
        same(assembled(sample_of(path), limit), values)


@pytest.mark.parametrize("misnamed", [False, True])
def test_a_large_file_is_shared_among_threads(tiff, monkeypatch, misnamed):
    monkeypatch.setattr(reader, "_SHARE", 2000)
    values = noise((50, 70, 3))
    path = tiff(values, photometric="rgb", tile=(16, 16))
    if misnamed:
        Image.fromarray(values).save(path, "PNG")
    assert len(sample_of(path).parts(2000)) > 1
    same(assembled(sample_of(path), 2000, values.nbytes if misnamed else None), values)


def test_the_pixel_limit_binds_only_what_is_decoded_at_once(tiff, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 1000)
    values = noise((50, 70, 2))
    path = tiff(values)
    same(assembled(sample_of(path), 1000), values)
    refused(path, "limit")


def test_a_tiny_file_that_claims_a_huge_size(tiff):
    size = {"ImageWidth": 60_000, "ImageLength": 60_000}
    refused(overwrite(tiff(noise((8, 8))), **size), "lists 1")
    refused(
        overwrite(tiff(noise((8, 8)), compression="zlib"), **size, RowsPerStrip=60_000), "limit"
    )
    refused(overwrite(tiff(noise((8, 8))), ImageWidth=9), "shorter than its rows")


def test_what_is_a_raster(tiff):
    def bands(*arguments, **options):
        path = tiff(*arguments, **options)
        return [og.open(path, color=color)[0].shape[2] for color in ("rgb", "gray", "unchanged")]

    one, two, four = noise((4, 5)), noise((4, 5, 2)), noise((4, 5, 4))
    assert bands(one) == bands(one.astype("f4")) == [3, 1, 1]
    assert bands(one, GEO) == bands(one, nodata("0")) == [1, 1, 1]
    assert bands(two, extrasamples=["unassalpha"]) == [3, 1, 2]
    assert bands(two) == [2, 2, 2]
    assert bands(four, photometric="rgb") == bands(four, photometric="separated") == [3, 1, 4]
    assert bands(four, GEO, photometric="rgb") == [4, 4, 4]
    assert bands(four, photometric="rgb", extrasamples=["unspecified"]) == [4, 4, 4]


def test_a_palette_is_colour_in_a_picture_and_classes_in_a_raster(tiff):
    classes, colors = noise((20, 30)), noise((3, 256))
    options = {"photometric": "palette", "colormap": colors.astype("u2") * 257}
    same(assembled(sample_of(tiff(classes, **options)), 500), colors.T[classes])
    same(og.open(tiff(classes, GEO, **options))[0], classes[..., None])


def test_a_palette_keeps_its_alpha(tmp_path):
    image = Image.fromarray(noise((4, 5, 3))).quantize(9).convert("PA")
    image.putalpha(Image.fromarray(noise((4, 5))))
    image.save(tmp_path / "a.tif")
    same(og.open(tmp_path, color="unchanged")[0], image.convert("RGBA"))


def test_the_nodata_tag(tiff):
    path = tiff(np.float32([[[0.5, 65535], [65535, -0.5]]]), nodata("65535"))
    slab = sample_of(path).load()
    kept = np.ma.masked_equal(slab.values, slab.nodata)
    assert kept.mean((0, 1)).tolist() == [0.5, -0.5]
    assert kept.count((0, 1)).tolist() == [1, 1]
    assert sample_of(path, nodata=None).load().nodata is None
    assert sample_of(path, nodata=0).load().nodata == 0


@pytest.mark.parametrize(
    ("dtype", "text", "value"),
    [
        ("f4", "3.402823466e38", float(FLT_MAX)),
        ("f4", "-3.4028235e+38", -float(FLT_MAX)),
        ("f4", "-1.7e308", -np.inf),
        ("f4", "nan", np.nan),
        ("f8", "-1.#INF", -np.inf),
        ("f8", "-9999,5 ", -9999.5),
        ("u1", "-9999", -9999),
        ("i2", "-9999.0", -9999),
        ("u8", str(2**64 - 1), 2**64 - 1),
    ],
)
def test_spellings_of_nodata(tiff, caplog, dtype, text, value):
    np.testing.assert_equal(
        sample_of(tiff(noise((2, 2), dtype), nodata(text))).load().nodata, value
    )
    assert not caplog.messages


def test_absent_tiles_are_nodata(tmp_path):
    tiles = iter([np.ones((16, 16), "i2"), None])
    options = {"shape": (16, 32), "dtype": "i2", "tile": (16, 16), "extratags": [nodata("-9")]}
    tifffile.imwrite(tmp_path / "a.tif", tiles, **options)
    same(og.open(tmp_path)[0][0, 15:17, 0], np.int16([1, -9]))


def test_depths(tiff):
    def gray(*arguments, **options):
        slab = sample_of(tiff(*arguments, **options), color="gray").load()
        return slab.values.ravel().tolist(), slab.full_scale

    assert gray(np.uint16([[0, 4095]]), bitspersample=12) == ([0, 4095], 4095)
    assert gray(np.uint8([[1, 15]]), bitspersample=4) == ([17, 255], 255)
    assert gray(np.uint8([[1, 15]]), GEO, bitspersample=4) == ([1, 15], 15)
    assert gray(np.array([[False, True]])) == ([0, 255], 255)
    assert gray(np.array([[False, True]]), photometric="miniswhite") == ([255, 0], 255)
    assert gray(np.uint16([[0, 5]]), photometric="miniswhite") == ([65535, 65530], 65535)
    assert gray(np.full((1, 1, 3), 0.5, "f4"), photometric="rgb") == ([0.5], None)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("CMYK", "tiff_lzw"), ("1", "group4"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("LA", "packbits")],
)
def test_files_from_libtiff_agree_with_pillow(tmp_path, mode, compression):
    path = tmp_path / "a.tif"
    Image.fromarray(noise((24, 40, 3))).convert(mode).save(path, compression=compression)
    with Image.open(path) as image:
        same(og.open(path)[0], image.convert("RGB"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_moves_each_slab(tiff, orientation):
    values = noise((40, 50, 3))
    path = tiff(values, (274, "H", 1, orientation), photometric="rgb", tile=(16, 16))
    image = Image.fromarray(values)
    image.getexif()[274] = orientation
    same(og.open(path)[0], ImageOps.exif_transpose(image))
    same(assembled(sample_of(path), 1600), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("below", [False, True])
def test_thumbnails_overviews_and_masks_are_not_data(tmp_path, caplog, below):
    values = noise((20, 20))
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(values[::4, ::4], subfiletype=1, subifds=int(below))
        writer.write(values)
        writer.write(values > 9, subfiletype=4, photometric="mask")
        writer.write(values[::2, ::2], subfiletype=1)
    same(og.open(tmp_path, color="gray")[0], values[..., None])
    assert not caplog.messages


@pytest.mark.parametrize("options", [{}, {"imagej": True, "truncate": True}, {"truncate": True}])
def test_a_stack_gives_its_first_page_and_one_note(tmp_path, caplog, options):
    stack = noise((5, 6, 7))
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(tmp_path / name, stack, **options)
    for values in og.open(tmp_path, color="gray"):
        same(values, stack[0, ..., None])
    (message,) = caplog.messages
    assert "a.tif has several pages" in message


@pytest.mark.parametrize(
    ("photometric", "bands", "name"), [("cielab", 3, "CIELAB"), ("separated", 4, "CMYK")]
)
def test_a_raster_in_another_colour_space_is_noted(tiff, caplog, photometric, bands, name):
    values = noise((4, 4, bands))
    same(og.open(tiff(values, GEO, photometric=photometric))[0], values)
    assert f"is {name}; such bands are not converted" in caplog.text


def test_cielab_agrees_with_pillow(tiff):
    lab = noise((20, 30, 3))
    path = tiff(lab, photometric="cielab")
    rgb = og.open(path)[0]
    with Image.open(path) as image:
        profiles = map(ImageCms.createProfile, ["LAB", "sRGB"])
        exact = {"outputMode": "RGB", "flags": ImageCms.Flags.NOOPTIMIZE}  # Not through a table.
        expected = np.array(ImageCms.profileToProfile(image, *profiles, **exact), int)
    assert np.abs(rgb - expected).max() <= 1
    same(og.open(path, color="unchanged")[0], lab)
    same(og.open(path, color="gray")[0][..., 0], Image.fromarray(rgb).convert("L"))
    offset = lab ^ np.uint8([0, 128, 128])
    same(og.open(tiff(offset, photometric="icclab"))[0], rgb)
    for name, deep in {
        "cielab": lab * np.uint16([257, 256, 256]),
        "icclab": offset * np.uint16(256),
    }.items():
        np.testing.assert_allclose(og.open(tiff(deep, photometric=name))[0] / 257, rgb, atol=0.51)
    white = tiff(np.uint8([[[255, 0, 0]]]), photometric="cielab")
    assert og.fn.decoders.image(white.read_bytes()).ravel().tolist() == [255] * 3


def test_premultiplied_alpha_is_divided_out(tiff):
    values = noise((9, 9, 4))
    values[0, 0, 3] = 0
    path = tiff(values, photometric="rgb", extrasamples=["assocalpha"])
    with Image.open(path) as image:
        same(og.open(path)[0], image.convert("RGB"))
    same(og.open(path, color="unchanged")[0], values)


def test_bad_files(tiff, caplog):
    refused(tiff(np.ones((2, 2), "c8")), "complex64")
    refused(tiff(noise((2, 2)), nodata("none")), "nodata tag 'none'")
    path = tiff(noise((64, 64)), compression="zlib")
    data = path.read_bytes()
    refused(written(path, data[:2000] + b"xx" + data[2002:]), "damaged")
    # A tag that is made longer moves to the end of the file, where a cut loses it alone.
    path = overwrite(tiff(noise((2, 2)), nodata("0")), GDAL_NODATA="255.000000")
    caplog.clear()
    refused(written(path, path.read_bytes()[:-6]), "tag 42113")
    assert not caplog.messages
