"""Random operators draw from the distributions that they promise."""

import numpy as np
import pytest

import ogive as og
from ogive import fn

COUNT = 20_000


def assert_uniform(x):
    """Kolmogorov's test, at a level of about one in a million."""
    assert np.abs(np.sort(x) - np.linspace(0, 1, len(x))).max() < 2.7 / np.sqrt(len(x))


def assert_shares(x, shares):
    values, counts = np.unique(x, return_counts=True)
    assert values.tolist() == list(shares)
    np.testing.assert_allclose(counts / x.size, list(shares.values()), atol=2.5 / np.sqrt(x.size))


def test_uniform():
    within = fn.random.uniform(range=[2, 6], shape=[COUNT], seed=0)
    across = fn.random.uniform(og.Batch(np.zeros(COUNT)), range=[2, 6], seed=0).numpy()
    for x in (within, across):
        assert_uniform((x - 2) / 4)
        assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 5 / np.sqrt(COUNT)


def test_the_upper_end_is_left_out():
    assert fn.random.uniform(range=[0, 1], shape=[COUNT], dtype="f2", seed=0).max() < 1


def test_discrete_draws():
    many = {"shape": [COUNT], "seed": 0}
    assert_shares(fn.random.uniform(dtype="i4", **many), {-1: 0.25, 0: 0.5, 1: 0.25})
    assert_shares(fn.random.uniform(values=[1, 5, 5, 9], **many), {1: 0.25, 5: 0.5, 9: 0.25})
    coins = fn.random.coin_flip(probability=og.Batch(np.array([0, 0.3, 1, 2])), **many)
    for x, shares in zip(coins, [{0: 1}, {0: 0.7, 1: 0.3}, {1: 1}, {1: 1}], strict=True):
        assert_shares(x, shares)
    own = fn.random.uniform(values=og.Batch([np.array([1, 2]), np.array([7])]), **many)
    assert_shares(own[0], {1: 0.5, 2: 0.5})
    assert_shares(own[1], {7: 1})


def test_seeds():
    first, again, other = (fn.random.uniform(shape=[300_000], seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert np.array_equal(first[:17], fn.random.uniform(shape=[17], seed=1))
    assert (first != other).mean() > 0.99


def windows(shape, **arguments):
    """Return each window's corner and sides, which its middle cells tell to within a cell."""
    places = np.indices(shape, "f4").transpose(1, 2, 0).copy()
    batch = og.Batch([places] * 1500, "HWC")
    found = fn.random_resized_crop(batch, size=2, antialias=False, seed=0, **arguments).numpy()
    sides = np.rint(2 * (found[:, 1, 1] - found[:, 0, 0]))
    return np.rint(found[:, 0, 0] + 0.5 - sides / 4), sides


def test_windows():
    corners, sides = windows((500, 600), random_area=[0.1, 0.4], random_aspect_ratio=[0.5, 2])
    assert_uniform((sides.prod(axis=1) / 300_000 - 0.1) / 0.3)
    assert_uniform((np.log2(sides[:, 1] / sides[:, 0]) + 1) / 2)
    assert (corners >= 0).all()
    assert (corners + sides <= (500, 600)).all()
    for places in ((corners + 0.5) / ((501, 601) - sides)).T:
        assert_uniform(places)


@pytest.mark.parametrize(("shape", "largest"), [((30, 900), (30, 40)), ((900, 30), (40, 30))])
def test_windows_in_a_strip(shape, largest):
    corners, sides = windows(shape, random_area=[0.5, 1])
    assert (sides == largest).all()
    assert_uniform(corners.max(axis=1) / 860)
