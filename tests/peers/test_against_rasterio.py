"""Rasters read as rasterio reads them, however it wrote them. Run it with `make test-peers`."""

from itertools import product

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.enums import ColorInterp

import ogive as og

# rasterio's own check of a nodata value that is too large for float32 warns.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in cast")
HEIGHT, WIDTH = 37, 53
DTYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
DTYPES += ["float32", "float64"]
LOSSLESS = ["none", "lzw", "deflate", "zstd", "lzma", "packbits"]
LERC = ["lerc", "lerc_deflate", "lerc_zstd"]
TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16}
LAYOUTS = [
    {"interleave": interleave, "endianness": order, **blocks}
    for interleave, order, blocks in product(
        ["pixel", "band"], ["little", "big"], [{"blockysize": 16}, TILES]
    )
]


def scene(bands, dtype, bits=None):
    """Return random values, CHW, with a block of zeros. Floats have NaN, in each band its own."""
    rng, shape = np.random.default_rng(bands), (bands, HEIGHT, WIDTH)
    if np.dtype(dtype).kind == "f":
        values = rng.normal(0, 100, shape).astype(dtype)
        values[:, 20:, :33] = np.nan
        values[rng.random(shape) < 0.05] = np.nan
    else:
        info = np.iinfo(dtype)
        values = rng.integers(info.min, 2**bits - 1 if bits else info.max, shape, dtype, True)
    values[:, :16, :40] = 0
    return values


@pytest.fixture
def write(tmp_path):
    def write(values, mask=None, palette=None, roles=None, tags=None, driver="GTiff", **options):
        for old in tmp_path.iterdir():
            old.unlink()
        path, (bands, height, width) = tmp_path / "a.tif", values.shape
        options = {"dtype": values.dtype, "transform": rasterio.Affine.scale(2), **options}
        with rasterio.open(path, "w", driver, width, height, bands, **options) as file:
            if palette:
                file.write_colormap(1, palette)
            if roles:
                file.colorinterp = roles
            file.update_tags(**tags or {})
            file.write(values)
            if mask is not None:
                file.write_mask(mask)
        return path

    return write


def compare(path, case=None, prefix=""):
    """Check the values, what is left out, and the statistics of the rest."""
    with rasterio.open(f"{prefix}{path}") as file:
        values, valid = np.moveaxis(file.read(), 0, 2), np.moveaxis(file.read_masks(), 0, 2) > 0
    ours = og.open(path)[0]
    assert ours.dtype == values.dtype or ours.dtype == "float16", case
    assert_array_equal(ours.astype(values.dtype), values, str(case), strict=True)
    stats = og.summarize(path, per="C", memory="1MiB")
    kept = [band[keep] for band, keep in zip(values.T, (valid & (values == values)).T, strict=True)]
    assert stats.count.tolist() == [len(band) for band in kept], case
    for i, band in enumerate(kept):
        if len(band):
            assert (stats.min[i], stats.max[i]) == (band.min(), band.max()), case
            scale = max(float(np.abs(band.astype("f8")).max()), 1)
            assert_allclose(stats.mean[i] / scale, (band.astype("f8") / scale).mean(), atol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("compress", LOSSLESS + LERC)
def test_compression_predictor_and_layout(write, compress, dtype):
    if compress in LERC and dtype in ("uint64", "int64"):
        pytest.skip("LERC has no 64-bit integers")
    predictors = [1, 2, 3] if "float" in dtype else [1, 2]
    predictors = predictors if compress in ("lzw", "deflate", "zstd", "lzma") else [1]
    for bands, predictor, layout in product([1, 3, 4], predictors, LAYOUTS):
        path = write(scene(bands, dtype), compress=compress, predictor=predictor, **layout)
        compare(path, (bands, predictor, layout))


@pytest.mark.parametrize("compress", LERC)
def test_lerc_with_an_error_or_a_transparent_area(write, compress):
    for bands, layout in product([2, 4], LAYOUTS):
        values = scene(bands, "uint8")
        values[-1] = 255 * (values[-1] > 99)  # LERC keeps such an alpha band as its mask.
        compare(write(values, compress=compress, alpha="yes", **layout), (bands, layout))
    for dtype, bands in product(["int16", "float32"], [1, 3]):
        compare(write(scene(bands, dtype), compress=compress, max_z_error=2), (dtype, bands))


@pytest.mark.parametrize("bits", range(1, 32))
def test_any_number_of_bits(write, bits):
    dtype = "uint8" if bits <= 8 else "uint16" if bits <= 16 else "uint32"
    for bands, compress, layout in product([1, 3], ["none", "deflate"], LAYOUTS):
        path = write(scene(bands, dtype, bits), nbits=bits, compress=compress, **layout)
        compare(path, (bands, compress, layout))


@pytest.mark.parametrize("nodata", [None, 0, -9999, np.nan])
@pytest.mark.parametrize("predictor", [1, 2, 3])
def test_half_floats(write, predictor, nodata):
    for bands, layout in product([1, 3], LAYOUTS):
        values = scene(bands, "float32")
        values[:, -1] = [-9999, *range(WIDTH - 1)]
        options = {"compress": "deflate", "predictor": predictor, "nodata": nodata, **layout}
        compare(write(values, nbits=16, **options), (bands, layout))


@pytest.mark.parametrize("compress", ["ccittrle", "ccittfax3", "ccittfax4"])
def test_fax(write, compress):
    long_runs = np.repeat(scene(1, "uint8", 1), 100, axis=2)
    for values, layout in product([scene(1, "uint8", 1), long_runs], LAYOUTS):
        compare(write(values, nbits=1, compress=compress, **layout), layout)


@pytest.mark.parametrize("compress", ["none", "deflate", "jpeg"])
@pytest.mark.parametrize(
    ("photometric", "counts"),
    [
        ("minisblack", [1, 2, 3, 4]),
        ("miniswhite", [1, 3]),
        ("rgb", [3, 4]),
        ("cmyk", [4]),
        ("cielab", [3]),
        ("icclab", [3]),
        ("itulab", [3]),
    ],
)
def test_photometric(write, photometric, counts, compress):
    """The docs promise stored values, which GDAL gives for CMYK and CIELAB only on request."""
    for bands, layout in product(counts, LAYOUTS):
        path = write(scene(bands, "uint8"), photometric=photometric, compress=compress, **layout)
        compare(path, (bands, layout), prefix="GTIFF_RAW:")


@pytest.mark.parametrize("tables", [0, 1, 2, 3])
def test_ycbcr_jpeg(write, tables):
    """Colour is stored at half the size. rasterio's libjpeg 9 enlarges it in another way than
    libjpeg-turbo, which ogive, Pillow and most builds of GDAL use.
    """
    smooth = np.array(Image.fromarray(scene(3, "uint8").T[-3:, -2:]).resize((64, 48))).T
    for layout in LAYOUTS[:4]:
        options = {"compress": "jpeg", "photometric": "ycbcr", "jpegtablesmode": tables}
        path = write(smooth, **options, **layout)
        with rasterio.open(path) as file, Image.open(path) as image:
            assert np.abs(og.open(path)[0] - np.moveaxis(file.read(), 0, 2).astype(int)).mean() < 1
            assert_array_equal(og.open(path)[0], image)


@pytest.mark.parametrize("photometric", ["minisblack", "rgb", "ycbcr"])
def test_twelve_bit_jpeg(write, photometric):
    for layout in LAYOUTS[: 4 if photometric == "ycbcr" else 8]:
        options = {"compress": "jpeg", "photometric": photometric, "nbits": 12}
        compare(write(scene(3, "uint16", 12), **options, **layout), layout)


@pytest.mark.parametrize("lossless", [False, True])
def test_webp(write, lossless):
    for bands, opaque, layout in product([3, 4], [False, True], LAYOUTS[:4]):
        values = scene(bands, "uint8")
        values[3:] |= np.uint8(255 * opaque)
        compare(write(values, compress="webp", webp_lossless=lossless, **layout), (bands, layout))


@pytest.mark.parametrize(("dtype", "bits"), [("uint8", 2), ("uint8", 8), ("uint16", 16)])
def test_a_palette(write, dtype, bits):
    options = {"photometric": "palette", "palette": {0: (9, 8, 7), 1: (1, 2, 3)}, "nbits": bits}
    for nodata in (None, 1):
        compare(write(scene(1, dtype, bits), nodata=nodata, **options))


@pytest.mark.parametrize("alpha", ["yes", "premultiplied", "unspecified"])
def test_alpha(write, alpha):
    for bands, dtype, nodata in product([2, 3, 4, 5], ["uint8", "uint16", "float32"], [None, 1]):
        for photometric in ["minisblack", "rgb"][: 1 + (bands > 2)]:
            path = write(scene(bands, dtype), alpha=alpha, nodata=nodata, photometric=photometric)
            compare(path, (bands, dtype, nodata, photometric))


@pytest.mark.parametrize("profile", ["gdalgeotiff", "geotiff"])
@pytest.mark.parametrize("last", ["alpha", "nir", "undefined"])
def test_colour_interpretation_says_what_is_alpha(write, last, profile):
    for dtype, first in product(["uint8", "uint16"], ["red green blue", "blue green red", "gray"]):
        roles = [ColorInterp[name] for name in [*first.split(), last]]
        path = write(scene(len(roles), dtype), roles=roles, profile=profile)
        compare(path, (dtype, first))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("sparse", [False, True])
def test_nodata_and_sparse_blocks(write, dtype, sparse):
    if "float" in dtype:
        choices = [np.nan, -np.inf, -9999, 0.1, float(np.finfo(dtype).min)]
    else:
        choices = [max(np.iinfo(dtype).min, -(2**53)), min(np.iinfo(dtype).max, 2**53)]
    for nodata, compress, layout in product([None, 0, *choices], ["none", "zstd"], LAYOUTS):
        values = scene(2, dtype)
        values[0, :16], values[:, 32:] = nodata or 0, nodata or 0
        path = write(values, nodata=nodata, sparse_ok=sparse, compress=compress, **layout)
        compare(path, (nodata, compress, layout))


def neighbours(value, dtype):
    """Return the floats around `value`, closely and then ever further off."""
    steps = np.arange(-12, 13, dtype=f"i{np.dtype(dtype).itemsize}")
    with np.errstate(over="ignore", invalid="ignore"):
        close = (np.array(value, dtype).view(steps.dtype) + steps).view(dtype)
        far = value * (1 + np.outer([-1, 1], 10.0 ** -np.arange(0.2, 9, 0.2)).ravel())
        tiny = value * 10.0 ** -np.arange(1, 20)
        values = np.concatenate([close, far.astype(dtype), tiny.astype(dtype)])
    return values[np.isfinite(values)]


@pytest.mark.parametrize("sidecar", [False, True])
@pytest.mark.parametrize(
    ("dtype", "tag"),
    [
        *product(["f4", "f8"], ["-9999", "-9999.9", "1", "0.1", "1e20", "9.96921e36", "1e-30"]),
        *product(["f4", "f8"], ["-3.4e38", "-3.40282e+38", "3.402823e38"]),
        *product(["f4", "f8"], ["-3.39999999999999996e+38", "-3.4028230607370965e+38"]),
        *product(["f4", "f8"], ["-1.79769e+308", "-1.7976931348623157e+308", "1.7e308"]),
    ],
)
def test_floats_near_nodata(tmp_path, dtype, tag, sidecar):
    most = float(np.finfo(dtype).max)
    values = neighbours(np.clip(float(tag), -most, most), dtype)
    path, values = tmp_path / "a.tif", np.stack([values, values], -1)[None]
    tags = [(42113, "s", 0, "0" if sidecar else tag)]
    tifffile.imwrite(path, values, photometric="minisblack", planarconfig="contig", extratags=tags)
    if sidecar:
        band = f'<PAMRasterBand band="2"><NoDataValue>{tag}</NoDataValue></PAMRasterBand>'
        (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    with rasterio.open(path) as file:
        expected = (file.read_masks() == 0).sum((1, 2))
    assert_array_equal(og.summarize(path, per="C").masked, expected)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "float32"])
@pytest.mark.parametrize(
    "tag", ["1.25", "-0.25", "-1.25", "2.0", "1e2", "-9999", "1e10", "1e39", "nan", "inf"]
)
def test_nodata_that_the_dtype_may_not_hold(tmp_path, dtype, tag):
    path, values = tmp_path / "a.tif", np.arange(-128, 128).astype(dtype).reshape(16, 16)
    options = {"shape": (16, 32), "dtype": dtype, "tile": (16, 16)}
    tifffile.imwrite(path, iter([values, None]), extratags=[(42113, "s", 0, tag)], **options)
    compare(path)


@pytest.mark.parametrize("internal", [False, True])
@pytest.mark.parametrize("compress", ["none", "deflate", "jpeg", "lerc", "webp"])
def test_masks(write, compress, internal):
    valid = scene(1, "uint8")[0] > 99
    for sparse, layout in product([False, True], LAYOUTS[: 4 if compress == "webp" else 8]):
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
            path = write(scene(3, "uint8"), valid, compress=compress, sparse_ok=sparse, **layout)
            with rasterio.open(path, "r+") as file:
                file.build_overviews([2])
        compare(path, (sparse, layout))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_nodata_values(write, dtype):
    values = (np.nan_to_num(scene(3, dtype)) % 2).astype(int).astype(dtype)
    for layout in LAYOUTS:
        compare(write(values, tags={"NODATA_VALUES": "0 1 0"}, **layout), layout)


@pytest.mark.parametrize("compress", ["lzw", "webp", "lerc_zstd"])
def test_cloud_optimized(write, compress):
    for bands, bigtiff in product([3, 4], ["no", "yes"]):
        values = np.tile(scene(bands, "uint8"), (1, 8, 8))
        options = {"compress": compress, "bigtiff": bigtiff, "blocksize": 128}
        compare(write(values, driver="COG", **options), (bands, bigtiff))


@pytest.mark.parametrize("profile", ["geotiff", "baseline"])
def test_profiles_that_put_nodata_in_the_sidecar(write, profile):
    compare(write(scene(3, "int16"), nodata=0, profile=profile))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("bands", "dtype", "options"),
    [
        (1, "uint32", {"nbits": 24}),
        (1, "float32", {"compress": "lerc"}),
        (3, "uint8", {"compress": "jpeg", "photometric": "minisblack"}),
        (3, "uint8", {"compress": "jpeg", "photometric": "rgb"}),
    ],
)
def test_without_georeferencing(write, bands, dtype, options):
    for layout in LAYOUTS:
        path = write(scene(bands, dtype, options.get("nbits")), transform=None, **options, **layout)
        with rasterio.open(path) as file:
            assert_array_equal(og.open(path, color="unchanged")[0], np.moveaxis(file.read(), 0, 2))
