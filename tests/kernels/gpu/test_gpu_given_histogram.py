"""Histograms with given edges of tensors on a GPU. The host's answers are the oracle."""

import numpy as np
import pytest
from oracles import noise
from statistics_fixtures import placed

import ogive as og


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_they_equal_the_hosts(dtype):
    x = noise(dtype, (301, 3), kind="ties")
    options = {"per": 1, "histogram": [-3, 0, 0.5, 4], "nodata": 2}
    found, expected = og.summarize(placed(x), **options), og.summarize(x, **options)
    np.testing.assert_array_equal(found.histogram.counts, expected.histogram.counts)
