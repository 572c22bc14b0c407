"""examples/detect_objects.py, as it is and with DALI's imports."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import ks_2samp

SOURCE = (Path(__file__).parents[2] / "examples" / "detect_objects.py").read_text()


@pytest.fixture(scope="module")
def programs():
    found = []
    for package in ("ogive.compat.dali", "nvidia.dali"):
        exec(SOURCE.replace("ogive.compat.dali", package), names := {"__name__": package})
        found.append(SimpleNamespace(**names))
    return found


@pytest.fixture(scope="module")
def dataset(programs, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("rectangles"))
    return folder, programs[0].write_rectangles(folder)


def test_validation_gives_the_same_values(programs, dataset):
    ours, theirs = (list(x.epoch(x.detection(*dataset, training=False))) for x in programs)
    assert len(ours) == 4
    for (images, boxes, labels), expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(images, expected[0], atol=1.01 / 57, strict=True)
        np.testing.assert_allclose(boxes, expected[1], atol=1e-6, strict=True)
        np.testing.assert_array_equal(labels, expected[2], strict=True)


def _measures(program, dataset):
    """Describe each training sample of ten epochs, and check that its boxes lie on its objects."""
    pipeline, rows = program.detection(*dataset, training=True), []
    for batch in (batch for _ in range(10) for batch in program.epoch(pipeline)):
        for image, boxes, labels in zip(*batch, strict=True):
            boxes, labels = boxes[labels > 0], labels[labels > 0]
            x, y = (boxes[:, :2] * program.SIDE).astype(int).T
            colors = image[:, y, x].T * program.STD + program.MEAN
            assert np.array_equal(colors.argmax(axis=1) + 1, labels)
            rows.append([len(labels), *boxes.mean(axis=0), image.mean(), image.std()])
    return np.array(rows).T


def test_training_draws_from_the_same_distributions(programs, dataset):
    for ours, theirs in zip(*(_measures(x, dataset) for x in programs), strict=True):
        assert len(ours) == len(theirs) == 480
        assert ks_2samp(ours.round(4), theirs.round(4), method="asymp").pvalue > 1e-3
