"""`experimental.readers.fits`, on files that astropy writes."""

import gzip

import numpy as np
import pytest
from astropy.io import fits

import ogive as og
from ogive import fn
from ogive.core.errors import BadFileError

IMAGE = np.arange(2000, dtype="i2").reshape(40, 50)


def written(path, *units, primary=None):
    fits.HDUList([fits.PrimaryHDU(primary), *units]).writeto(path)
    return path


def read(on_error="raise", **arguments):
    define = og.pipeline_def(lambda: fn.experimental.readers.fits(**arguments), batch_size=9)
    return define(on_error=on_error).run()


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_dtypes(tmp_path, dtype):
    limits = (np.finfo if "f" in dtype else np.iinfo)(dtype)
    image = np.array([[limits.min, 0, 1], [2, 3, limits.max]], dtype)
    written(tmp_path / "a.fits", fits.ImageHDU(image))
    np.testing.assert_array_equal(read(file_root=tmp_path)[0][0], image, strict=True)


def test_an_output_for_each_unit(tmp_path):
    scaled = fits.ImageHDU(IMAGE)
    scaled.header.update(BSCALE=0.5, BZERO=3)
    path = written(tmp_path / "a.fits", fits.CompImageHDU(IMAGE), scaled, primary=IMAGE[0])
    (zipped := tmp_path / "a.fits.gz").write_bytes(gzip.compress(path.read_bytes()))
    outputs = read(files=[path, zipped], hdu_indices=[3, 1, 2, 1])
    for batch, image in zip(outputs, [IMAGE / 2 + 3, IMAGE[0], IMAGE, IMAGE[0]], strict=True):
        np.testing.assert_array_equal(batch.numpy(), [image, image])


def test_images_among_tables_and_long_headers(tmp_path):
    cube = np.random.default_rng(0).integers(0, 2**16, (3, 200, 300), "u2")
    ragged = fits.Column("x", "PJ()", array=[np.arange(2000), np.arange(3)])
    wordy = fits.ImageHDU(cube)
    for i in range(100):
        wordy.header.add_comment(" " * (i % 9) + "END      NAXIS1  = 7")
    units = fits.BinTableHDU.from_columns([ragged]), wordy, fits.ImageHDU(), fits.ImageHDU(IMAGE)
    path = written(tmp_path / "a.fits", *units, primary=IMAGE[1])
    outputs = read(files=[path], hdu_indices=[5, 3, 1])
    for batch, image in zip(outputs, [IMAGE, cube, IMAGE[1]], strict=True):
        np.testing.assert_array_equal(batch[0], image, strict=True)


def test_urls(tmp_path, s3):
    url = s3.upload(written(tmp_path / "a.fits", fits.ImageHDU(IMAGE)))
    np.testing.assert_array_equal(read(files=[url])[0][0], IMAGE)


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize(
    ("end", "reason"),
    [
        (0, "empty"),
        (100, "damaged"),
        (2880, "1 HDU"),
        (3000, "HDU"),
        (6000, "truncated"),
        (9000, "truncated"),
    ],
)
def test_a_broken_file_is_named_and_can_be_skipped(tmp_path, end, reason):
    good = written(tmp_path / "a.fits", fits.ImageHDU(IMAGE))
    (tmp_path / "b.fits").write_bytes(good.read_bytes()[:end])
    with pytest.raises(BadFileError, match=f"b.fits.*{reason}"):
        read(file_root=tmp_path)
    assert len(read("skip", file_root=tmp_path)[0]) == 1


@pytest.mark.parametrize(
    ("indices", "message"),
    [(1, "no image"), (2, "no image"), (3, "2 HDUs"), (0, "from 1"), ([], "from 1"), (1.5, "1.5")],
)
def test_units_without_an_image(tmp_path, indices, message):
    path = written(tmp_path / "a.fits", fits.BinTableHDU(np.zeros(2, [("x", "f4")])))
    with pytest.raises(og.OgiveError, match=message):
        read(files=[path], hdu_indices=indices)
