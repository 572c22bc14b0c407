"""The video program gives the same clips under DALI and under ogive."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from nvidia import dali
from programs import video
from video_files import write_video

from ogive.compat import dali as ours


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("actions")
    for i, size in enumerate([(48, 64), (64, 48), (72, 96), (48, 64)]):
        write_video(root / f"class{i % 2}" / f"{i}.mp4", 14 + 3 * i, size=size, seed=i)
    return str(root)


def outputs(library, root, training, batches):
    pipeline = video.pipeline(library, root, training)
    pipeline.build()
    runs = [[np.array(x.as_array()) for x in pipeline.run()] for _ in range(batches)]
    return pipeline.epoch_size("Reader"), *map(np.concatenate, zip(*runs, strict=True))


def test_validation_gives_the_same_values(root):
    (size, clips, *rest), (wanted, *theirs) = (outputs(x, root, False, 9) for x in (ours, dali))
    assert size == wanted
    assert_allclose(clips, theirs[0], atol=1.01 / 56)  # Resizing may round the other way.
    assert_array_equal(rest, theirs[1:])


def test_training_gives_the_same_distributions(root):
    mine, theirs = (outputs(x, root, True, 100)[1:] for x in (ours, dali))
    for moment in np.mean, np.std:
        assert_allclose(*(moment(x[0], (0, 2, 3, 4)) for x in (mine, theirs)), atol=0.03)
    for column in 1, 2:
        shares = [np.bincount(x[column].ravel()) / 400 for x in (mine, theirs)]
        assert_allclose(*shares, atol=0.06)
