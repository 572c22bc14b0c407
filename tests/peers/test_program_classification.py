"""The classification program gives the same under DALI and ogive, from each format."""

import numpy as np
import pytest
from nvidia import dali as theirs
from programs import classification as program
from scipy.stats import ks_2samp

from ogive.compat import dali as ours

each_format = pytest.mark.parametrize("kind", ["file", "webdataset", "tfrecord"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    program.generate(folder := tmp_path_factory.mktemp("classification"))
    return folder


def epoch(loader):
    """Return the images as pixels in HWC, and the labels."""
    batches = [{name: x.numpy().copy() for name, x in batch.items()} for (batch,) in loader]
    images, labels = (np.concatenate([x[name] for x in batches]) for name in ("images", "labels"))
    return images.transpose(0, 2, 3, 1) * program.STD + program.MEAN, labels


@each_format
@pytest.mark.parametrize(("rank", "ranks"), [(0, 1), (2, 4)])
def test_validation_has_the_same_values(folder, kind, rank, ranks):
    loaders = [program.loader(dali, folder, kind, False, rank, ranks) for dali in (ours, theirs)]
    assert len(loaders[0]) == len(loaders[1])
    for _ in range(3):
        (images, labels), (expected, expected_labels) = map(epoch, loaders)
        np.testing.assert_array_equal(labels, expected_labels, strict=True)
        np.testing.assert_allclose(images, expected, atol=1.01)


def draws(loader):
    """Return each crop's left, top, height and width. A mirrored one has a negative width."""
    rows, orders = [], set()
    for _ in range(20):
        images, labels = epoch(loader)
        numbers = np.rint(images[..., 2].mean(axis=(1, 2)) / 8).astype(int)
        assert (labels.ravel() == numbers // program.IN_A_CLASS).all()
        assert sorted(numbers) == list(range(program.CLASSES * program.IN_A_CLASS))
        orders.add(tuple(numbers))
        red, green = images[..., 0].mean(axis=1), images[..., 1].mean(axis=2)
        rows.append([red.min(1), green.min(1), green[:, -1] - green[:, 0], red[:, -1] - red[:, 0]])
    assert len(orders) == 20
    return np.concatenate(rows, axis=1)


@each_format
def test_training_has_the_same_distributions(folder, kind):
    found, expected = (draws(program.loader(dali, folder, kind, True)) for dali in (ours, theirs))
    assert ks_2samp(found, expected, axis=1).pvalue.min() > 1e-3
