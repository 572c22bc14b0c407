"""What GDAL marks as missing in a TIFF. The files are laid out as GDAL 3.10 writes them."""

import struct
import tracemalloc

import numpy as np
import pytest
import tifffile
from file_checks import noise, refused, same, sample_of, written

import ogive as og

GEO = (33550, "d", 3, (30.0, 30.0, 0.0))
VALUES = noise((150, 170, 4)) % 3
VALID = noise((150, 170), bool, seed=1)
STORAGE = [
    {},
    {"tile": (32, 48), "compression": "zlib"},
    {"rowsperstrip": 7, "compression": "lzw", "planarconfig": "separate"},
]
any_storage = pytest.mark.parametrize("storage", STORAGE, ids=["plain", "tiled", "planar"])


def nodata(text):
    return (42113, "s", 0, text)


def metadata(items):
    return (42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")


def sidecar(path, *bands, more=""):
    text = "".join(f'<PAMRasterBand band="{i}">{x}</PAMRasterBand>' for i, x in enumerate(bands, 1))
    written(
        path.with_name(f"{path.name}.aux.xml"), f"<PAMDataset>{more}{text}</PAMDataset>".encode()
    )
    return path


def missing(value):
    return f"<NoDataValue>{value}</NoDataValue>"


@pytest.fixture
def raster(tmp_path):
    def raster(values, *tags, mask=None, name="a.tif", **options):
        options = {"photometric": "minisblack", "planarconfig": "contig", **options}
        planar = options["planarconfig"] == "separate"
        with tifffile.TiffWriter(tmp_path / name) as writer:
            writer.write(np.moveaxis(values, 2, 0) if planar else values, extratags=tags, **options)
            if mask is not None:
                writer.write(values[::2, ::2, 0], subfiletype=1)
                writer.write(mask[::2, ::2], subfiletype=5, photometric="mask")
                writer.write(mask, subfiletype=4, photometric="mask", tile=(16, 64))
        return tmp_path / name

    return raster


def check(path, values, hidden, **options):
    """Check which values are left out: in slabs, by their place, and in statistics."""
    hidden = np.broadcast_to(hidden, values.shape)
    found = np.zeros(values.shape, bool)
    for part in sample_of(path, **options).parts(7000):
        for slab in part.read():
            box = (slice(a, a + n) for a, n in zip(slab.origin, slab.values.shape, strict=True))
            by_value = slab.values == slab.nodata
            found[tuple(box)] = by_value if slab.hidden is None else by_value | slab.hidden
    same(found, hidden)
    same(og.open(path, **options)[0], values)
    stats, kept = og.summarize(og.open(path, **options), per="C"), np.ma.array(values, mask=hidden)
    assert stats.masked.tolist() == hidden.sum((0, 1)).tolist()
    np.testing.assert_allclose(stats.mean, kept.astype("f8").mean((0, 1)), rtol=1e-12)


@any_storage
def test_the_sidecar_gives_each_band_its_nodata(raster, storage):
    path = raster(VALUES, nodata("0"), **storage)
    sidecar(path, missing("1.00000000000000E+00"), "", missing(2), missing(-9999))
    check(path, VALUES, np.equal(VALUES, [1, 0, 2, -9999]))
    check(path, VALUES, False, nodata=None)
    check(path, VALUES, VALUES == 1, nodata=1)


def test_the_sidecars_floats(raster):
    values = np.float32([[[0.1, np.nan, 3], [1, 2, 0.1]]])
    exact = f'<NoDataValue le_hex_equiv="{struct.pack("<d", 0.1).hex()}">7</NoDataValue>'
    path = sidecar(raster(values, photometric="rgb"), exact, missing("nan"))
    check(path, values, [[[True, True, False], [False] * 3]], color="gray")
    stats = og.summarize(path, per="C", nodata=3, quantiles=[0.5])
    assert stats.quantiles[0].tolist() == [1, 2, np.float32(0.1)]


def test_absent_tiles_are_each_bands_nodata(tmp_path):
    path, tiles = tmp_path / "a.tif", iter([np.full((16, 16, 3), 9, "u1"), None])
    tifffile.imwrite(path, tiles, shape=(16, 32, 3), dtype="u1", tile=(16, 16))
    stats = og.summarize(sidecar(path, *map(missing, (1, 2, 3))), per="C")
    assert (stats.masked.tolist(), stats.mean.tolist()) == ([256] * 3, [9] * 3)


@any_storage
def test_nodata_values_mark_whole_pixels(raster, storage):
    hidden = np.equal(VALUES, [0, 1, 2, 0]).all(2, keepdims=True)
    path = raster(VALUES, metadata('<Item name="NODATA_VALUES">0 1 2 0</Item>'), **storage)
    check(path, VALUES, hidden)
    more = '<Metadata><MDI key="NODATA_VALUES">0 1 2 0</MDI></Metadata>'
    check(sidecar(raster(VALUES, **storage), more=more), VALUES, hidden)


@any_storage
def test_an_internal_mask(raster, storage, caplog):
    path = raster(VALUES, GEO, mask=VALID, **storage)
    check(path, VALUES, ~VALID[..., None])
    check(path, VALUES, False, nodata=None)
    path = raster(VALUES, nodata("2"), mask=VALID, **storage)
    check(path, VALUES, ~VALID[..., None] | (VALUES == 2))
    assert not caplog.messages


@any_storage
def test_a_mask_beside_the_file(raster, storage, tmp_path):
    path, each = raster(VALUES, GEO, **storage), noise(VALUES.shape, bool, seed=2)
    tifffile.imwrite(f"{path}.msk", VALID * np.uint8(255), compression="zlib")
    check(tmp_path, VALUES, ~VALID[..., None])
    for layout in "contig", "separate":
        raster(each * np.uint8(255), name="a.tif.msk", planarconfig=layout)
        check(tmp_path, VALUES, ~each)


def test_a_pictures_mask_follows_its_colours_and_turns(raster):
    path = raster(VALUES[..., :1], (274, "H", 1, 6), mask=VALID, planarconfig=None)
    check(path, np.rot90(VALUES[..., [0, 0, 0]], -1), np.rot90(~VALID, -1)[..., None])


@any_storage
def test_alpha_masks_the_other_bands_unless_something_else_does(raster, storage, caplog):
    rgba = {"photometric": "rgb", "extrasamples": ["unassalpha"], **storage}
    check(raster(VALUES, nodata("1"), **rgba), VALUES, VALUES == 1)
    check(raster(VALUES, GEO, mask=VALID, **rgba), VALUES, ~VALID[..., None])
    check(raster(VALUES, GEO, **rgba | {"extrasamples": ["unspecified"]}), VALUES, False)
    check(raster(VALUES.astype("f4"), GEO, **rgba), VALUES.astype("f4"), False)
    check(raster(VALUES, **rgba), VALUES, False, color="unchanged")
    check(raster(VALUES, GEO, **rgba), VALUES, False, nodata=None)
    assert not caplog.messages
    check(raster(VALUES, GEO, **rgba), VALUES, (VALUES[..., 3:] == 0) & (np.arange(4) < 3))
    assert "a.tif has an alpha band" in caplog.messages[0]


def test_scale_and_offset_are_noted_and_not_applied(raster, caplog):
    item = '<Item name="SCALE" sample="1" role="scale">{}</Item>'
    og.summarize(raster(VALUES, metadata(item.format(1))))
    assert not caplog.messages
    assert og.summarize(raster(VALUES, metadata(item.format(0.5)))).max == 2
    assert og.summarize(sidecar(raster(VALUES), "<Offset>-1</Offset>")).min == 0
    assert ["a scale or an offset" in message for message in caplog.messages] == [True, True]


def test_band_descriptions(raster):
    item = '<Item name="DESCRIPTION" sample="{}" role="description">{}</Item>'
    path = raster(VALUES, metadata(item.format(0, "a &amp;lt; b") + item.format(1, "old")))
    sidecar(path, "", "<Description>nir</Description>")
    assert sample_of(path).band_names() == ["a < b", "nir", "", ""]


def test_a_lost_mask_or_sidecar_is_not_overlooked(raster, tmp_path):
    path = raster(VALUES, GEO, mask=VALID)
    with tifffile.TiffFile(path) as file:
        ends = file.pages[-1].offset, file.pages[-1].dataoffsets[-1] + 1
    data = path.read_bytes()
    for end in ends:
        refused(written(path, data[:end]), "truncated")
    path = raster(VALUES, GEO)
    tifffile.imwrite(f"{path}.msk", VALID[:9])
    refused(path, r"a\.tif\.msk.*shape")
    written(tmp_path / "a.tif.msk")
    refused(path, r"a\.tif\.msk")
    written(tmp_path / "a.tif.aux.xml", b"<PAMDataset><PAMRaster")
    refused(path, r"a\.tif\.aux\.xml.*repair or remove")


def test_a_large_raster_stays_within_memory(raster):
    values, valid = np.tile(VALUES, (8, 8, 1)), np.tile(VALID, (8, 8))
    path = sidecar(raster(values, mask=valid, tile=(64, 64)), missing(0), missing(1))
    og.summarize(path, per="C", memory="2MiB")
    tracemalloc.start()
    stats = og.summarize(path, per="C", memory="2MiB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert stats.count[3] == valid.sum()
    assert peak < 2 << 20 < values.nbytes // 3


@pytest.mark.parametrize(
    ("dtype", "tag", "gone", "kept"),
    [
        ("f4", "-3.39999999999999996e+38", [-3.4028235e38, -3.4e38], [-1e35, 3.4e38]),
        ("f4", "-3.40282e+38", [-3.4028235e38], [-1e32]),
        ("f4", "-9999", [-9999, -9999.004], [-9999.005, -9998.995]),
        ("f4", "-1.7976931348623157e+308", [-np.inf], [-3.4028235e38]),
        ("f8", "-9999.9", [-9999.9, float(np.float32(-9999.9))], [-9999.91]),
        ("f8", "-1.79769e+308", [np.finfo("f8").min], [-1e300]),
        ("f4", "0", [0], [1e-30]),
        ("i2", "-9999.9", [-9999], [-10000]),
    ],
)
def test_values_that_gdal_takes_for_nodata(raster, dtype, tag, gone, kept):
    values = np.array([*gone, *kept], dtype)[None, :, None].repeat(2, 2)
    stats = og.summarize(raster(values, nodata(tag)), per="C")
    assert (stats.masked.tolist(), stats.count.tolist()) == ([len(gone)] * 2, [len(kept)] * 2)
    stats = og.summarize(sidecar(raster(values), "", missing(tag)), per="C")
    assert stats.masked.tolist() == [0, len(gone)]


def test_gdals_colour_interpretation_says_what_is_alpha(raster):
    role = '<Item name="COLORINTERP" sample="3" role="colorinterp">{}</Item>'
    clear = (VALUES[..., 3:] == 0) & (np.arange(4) < 3)
    check(raster(VALUES, GEO, metadata(role.format("Alpha"))), VALUES, clear)
    rgba = {"photometric": "rgb", "extrasamples": ["unassalpha"]}
    check(raster(VALUES, metadata(role.format("NIR")), **rgba), VALUES, False)
    path = sidecar(raster(VALUES, GEO, **rgba), "", "", "", "<ColorInterp>Undefined</ColorInterp>")
    check(path, VALUES, False)


def test_absent_tiles_under_a_nodata_out_of_range(tmp_path):
    path, tiles = tmp_path / "a.tif", iter([np.ones((16, 16), "i2"), None])
    options = {"shape": (16, 32), "dtype": "i2", "tile": (16, 16)}
    tifffile.imwrite(path, tiles, extratags=[nodata("-3.4e38")], **options)
    assert og.open(path)[0][0, -1] == -32768
