"""Skewness and kurtosis of tensors on a GPU. The host's answers are the oracle."""

import numpy as np
import pytest
from oracles import DTYPES, noise
from statistics_fixtures import placed

import ogive as og

pytestmark = pytest.mark.usefixtures("downloads")


def assert_alike(found, expected):
    for name in "count", "nans", "masked", "min", "max", "quantiles":
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    for name in "skew", "kurtosis":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 1e-10, 1e-10)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    x, options = noise(dtype, (301, 3), kind="ties"), {"per": 1, "moments": 4, "abs": True}
    assert_alike(og.summarize(placed(x), **options), og.summarize(x, **options))


@pytest.mark.parametrize("axis", [None, 0, (0, 2), 2], ids=str)
def test_axes_masks_and_nan(axis):
    x = noise("f4", (20, 6, 5), kind="normal")
    x[3, 1, 2], x[:, 2, ::2], x[5, 4, 0] = np.nan, 7, np.nan
    where = np.arange(6)[:, None] != 4
    options = {"moments": 4, "nodata": 7, "nan_policy": "propagate" if axis else "omit"}
    found = og.summarize(placed(x), axis, where=placed(where), **options)
    assert_alike(found, og.summarize(x, axis, where=where, **options))


def test_a_collection_of_mixed_widths_partly_on_the_host():
    parts = [noise(dtype, (50, 2), seed, "normal") for seed, dtype in enumerate(["f2", "f4", "f4"])]
    found = og.summarize([*map(placed, parts[:2]), parts[2]], per=1, moments=4)
    assert_alike(found, og.summarize(parts, per=1, moments=4))


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_a_meter_with_quantiles(dtype):
    x, options = noise(dtype, (200, 2), kind="normal"), {"per": 1, "moments": 4, "quantiles": [0.5]}
    meter = og.Meter(**options)
    for batch in placed(x[:80]), x[80:90], placed(x[90:]):
        meter.update(batch)
    assert_alike(meter.compute(), og.summarize(x, **options))
