"""`stats=` stands for a mean and a standard deviation, on the input's scale."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile

import ogive as og
from ogive import fn

PIXELS = np.random.default_rng(0).integers(0, [256, 100, 30], (9, 8, 3)).astype(np.uint8)
STANDARD = (PIXELS - PIXELS.mean((0, 1))) / PIXELS.std((0, 1))
DEPTHS = {"uint8": PIXELS, "uint16": PIXELS.astype(np.uint16) * 257}


def measured(x, layout="HWC", **options):
    return og.summarize(x, layout=layout, per="C", **options)


def measured_file(x, folder, unit):
    tifffile.imwrite(folder / "image.tif", x, photometric="rgb")
    return og.summarize(og.open(folder, unit=unit), per="C")


def kept_layout(x, **arguments):
    return fn.crop_mirror_normalize(x, output_layout="", **arguments)


def assert_standard(found):
    # Either divisor of the variance passes.
    np.testing.assert_allclose(found, STANDARD, rtol=0.01, atol=1e-4)


both = pytest.mark.parametrize("operator", [fn.normalize, kept_layout])


@both
@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("source", DEPTHS)
@pytest.mark.parametrize("given", DEPTHS)
def test_depths(operator, unit, source, given, tmp_path):
    assert_standard(operator(DEPTHS[given], stats=measured_file(DEPTHS[source], tmp_path, unit)))


@both
def test_channels_first(operator):
    planes = PIXELS.transpose(2, 0, 1)
    for stats in (measured(planes, "CHW"), measured(PIXELS)):
        assert_standard(operator(og.Batch([planes], "CHW"), stats=stats)[0].transpose(1, 2, 0))


@both
def test_floats(operator, tmp_path):
    unit, floats = measured_file(PIXELS, tmp_path, True), fn.cast(og.Batch([PIXELS]), dtype="f4")
    assert_standard(operator(floats, stats=unit)[0])
    assert_standard(operator(floats / 255, stats=unit)[0])
    assert_standard(operator(PIXELS * 1.0, stats=replace(measured(PIXELS), dtype="float64")))
    with pytest.raises(og.OgiveError, match="may run to 1 or to 255"):
        operator(PIXELS / 255, stats=measured(PIXELS))


@both
def test_a_constant_channel(operator):
    x = PIXELS * np.uint8([1, 1, 0])
    assert (operator(PIXELS, stats=measured(x), shift=3)[..., 2] == 3).all()


@both
def test_unsuitable(operator):
    with pytest.raises(og.OgiveError, match="not both"):
        operator(PIXELS, stats=measured(PIXELS), mean=0)
    with pytest.raises(og.OgiveError, match="abs=True"):
        operator(PIXELS, stats=measured(PIXELS, abs=True))
    with pytest.raises(og.OgiveError, match=r"stats\.mean has"):
        operator(PIXELS, stats=measured(PIXELS[..., :2]))
