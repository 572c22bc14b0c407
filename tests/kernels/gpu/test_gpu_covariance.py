"""Covariances of tensors on a GPU. The host's answers are the oracle."""

import numpy as np
import pytest
from oracles import noise
from statistics_fixtures import placed

import ogive as og

pytestmark = pytest.mark.usefixtures("downloads")


def assert_alike(found, expected):
    np.testing.assert_array_equal(found.count, expected.count)
    np.testing.assert_allclose(found.cov, expected.cov, 1e-10, 1e-10)
    np.testing.assert_allclose(found.corr, expected.corr, 0, 1e-12)


@pytest.mark.parametrize("per", [0, 1, 2, (1, 2)], ids=str)
def test_axes_masks_and_nan(per):
    x = noise("f4", (21, 7, 5), kind="normal")
    x[3, 1, 2], x[8, 2, ::2] = np.nan, 7
    options = {"per": per, "cov": True, "nodata": 7}
    found = og.summarize(placed(x), where=placed(x < 50), **options)
    assert_alike(found, og.summarize(x, where=x < 50, **options))


def test_a_collection_of_mixed_widths_partly_on_the_host():
    parts = [noise(dtype, (2, 151), i, "normal") for i, dtype in enumerate(["f2", "f4", "f4"])]
    found = og.summarize([*map(placed, parts[:2]), parts[2]], per=0, cov=True)
    assert_alike(found, og.summarize(parts, per=0, cov=True))


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_a_meter_with_quantiles(dtype):
    x, options = noise(dtype, (200, 2), kind="normal"), {"per": 1, "cov": True, "quantiles": [0.5]}
    meter = og.Meter(**options)
    for batch in placed(x[:80]), x[80:90], placed(x[90:]):
        meter.update(batch)
    assert_alike(meter.compute(), og.summarize(x, **options))
