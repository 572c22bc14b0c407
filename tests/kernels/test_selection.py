"""The quickselect against a sort, on enough slices that its sampled bounds often fail."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ogive as og
from ogive.kernels import finish
from ogive.kernels.cpu.selection import SLACK


def _patterns(dtype, shape):
    rng, limits = np.random.default_rng(shape), np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, shape, dtype)
    yield x
    yield np.sort(x)
    yield x % 3
    yield np.maximum(x, 0)
    # A bound beyond the sample is the least or the greatest key, which these rows also hold.
    yield np.where(x % 7 == 0, limits.min, np.where(x % 7 == 1, limits.max, x))
    # A vector of the sample holds adjacent keys, so runs and periods make it a poor one.
    yield np.repeat(x, 8, axis=1)[:, : shape[1]]
    yield x % 1000 + (np.arange(shape[1], dtype=dtype) % 2 << 20)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("length", [33, 64, 127, 513, 3001])
def test_ranks_close_together_and_far_apart(dtype, length):
    for x in _patterns(dtype, (31, length)):  # More slices would go to the sorting networks.
        ordered = np.sort(x)
        for q in [0], [1], [0.5], [0.03], [0.9], [0.45, 0.5, 0.6], [0, 0.25, 0.75, 1]:
            ranks = np.floor(np.multiply(q, length - 1)).astype(int)
            assert_array_equal(og.quantile(x, q, 1, method="lower"), ordered[:, ranks].T)


def test_a_bucket_leaves_the_keys_of_the_next_alone():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 400, 300)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    keys = np.repeat(np.arange(300) * 1000, sizes) + rng.integers(0, 1000, starts[-1])
    places = np.concatenate([starts[1:] - 1, starts[:-1] + sizes * 9 // 10])
    found = finish.select_among(np.pad(keys, (0, SLACK)).astype(np.int32), starts, places)
    assert_array_equal(found, np.sort(keys)[places])
