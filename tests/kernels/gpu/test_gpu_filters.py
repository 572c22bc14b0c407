"""The filters against NumPy, on a GPU, with samples of several tiles."""

import numpy as np
import pytest
from filtering import BORDERS, assert_near, correlated, gaussian, laplacian, separably
from operator_examples import Example, in_graph
from operator_fixtures import _through_gpu  # noqa: F401

import ogive as og

pytestmark = pytest.mark.usefixtures("_through_gpu")


def drawn(layout, *shapes):
    rng = np.random.default_rng(0)
    return og.Batch([rng.integers(0, 256, shape, np.uint8) for shape in shapes], layout)


def test_blur():
    batch, sigmas = drawn("HWC", (34, 50, 3), (0, 2, 3), (2, 1, 2)), [0.6, 1.0, 1.2]
    (found,) = in_graph("gaussian_blur", Example([batch], {"sigma": og.Batch(sigmas)}))
    for i in (0, 2):
        assert_near(found[i], separably(batch[i], [gaussian(sigmas[i])] * 2, 0), np.uint8)


def test_laplacian():
    batch = drawn("CDHW", (2, 2, 4, 5))
    arguments = {"window_size": [3, 5, 3], "smoothing_size": [1, 3, 3], "dtype": "float32"}
    (found,) = in_graph("laplacian", Example([batch], arguments))
    assert np.array_equal(found[0], laplacian(batch[0], [3, 5, 3], [1, 3, 3], 1))


@pytest.mark.parametrize("border", BORDERS)
def test_filter_with_ties(border):
    batch = drawn("DHWC", (2, 9, 11, 2))
    weights = np.random.default_rng(1).integers(-1, 4, (1, 2, 2, 3)) / 16
    call = Example(
        [batch, og.Batch(weights), og.Batch([9])], {"border": border, "anchor": [0, 1, 1]}
    )
    (found,) = in_graph("filter", call)
    exact = correlated(batch[0], weights[0], 0, [0, 1, 1], border, 9)
    assert np.array_equal(found[0], np.rint(exact).clip(0, 255))
