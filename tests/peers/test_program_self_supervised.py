"""One self-supervised program, under DALI and under ogive."""

import ctypes

import numpy as np
import pytest
from programs import self_supervised as program
from scipy import stats

from ogive.compat import dali as ours

theirs = pytest.importorskip("nvidia.dali")
either = pytest.mark.parametrize("dali", [theirs, ours], ids=["dali", "ogive"])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return program.write_images(tmp_path_factory.mktemp("images"))


def outputs(pipe, runs):
    """Return each output over several runs, copied out by address."""

    def copied(batch):
        tensor = batch.as_tensor()
        array = np.empty(tensor.shape(), batch.at(0).dtype)
        tensor.copy_to_external(ctypes.c_void_p(array.ctypes.data))
        return array

    steps = [[copied(x) for x in pipe.run()] for _ in range(runs)]
    return [np.concatenate(x) for x in zip(*steps, strict=True)]


def test_the_version():
    assert ours.__version__ == theirs.__version__


def test_fixed_values(files):
    found, expected = (outputs(program.pipeline(x, files, False), 4) for x in (ours, theirs))
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    np.testing.assert_array_equal(found[-1], expected[-1])
    for own, other in zip(found[:-1], expected[:-1], strict=True):
        levels = abs(own - other) * np.reshape(program.STD, (3, 1, 1))
        assert levels.max() < 2.01  # Three steps in a row round to whole levels.
        assert levels.mean() < 0.05


def test_drawn_values(files):
    def features(views):
        pixels = views.transpose(0, 2, 3, 1) * program.STD + program.MEAN
        colour = np.ptp(pixels, axis=3).mean((1, 2)).round(2)
        slopes = [abs(np.diff(pixels, axis=axis)).mean((1, 2, 3)) for axis in (1, 2)]
        return [*pixels.mean((1, 2)).T, pixels.max((1, 2, 3)).round(), colour, *slopes]

    found, expected = (outputs(program.pipeline(x, files), 260) for x in (ours, theirs))
    for own, other in zip(found[:-1], expected[:-1], strict=True):
        for pair in zip(features(own), features(other), strict=True):
            assert stats.ks_2samp(*pair, method="asymp").pvalue > 1e-5
    # The views of one image must be drawn independently.
    gaps = [abs(x[0] - x[1]).mean((1, 2, 3)) for x in (found, expected)]
    assert stats.ks_2samp(*gaps, method="asymp").pvalue > 1e-5


@either
def test_epochs(dali, files):
    loader = program.loader(dali, program.pipeline(dali, files))
    epochs = [[i for (x,) in loader for i in x["index"].flatten().tolist()] for _ in range(3)]
    assert (len(loader), [len(x) for x in epochs]) == (3, [24] * 3)
    assert len(set(epochs[0])) == 24
    assert epochs[0] != epochs[1] != epochs[2]


@either
def test_resuming(dali, files):
    pipe = program.pipeline(dali, files, enable_checkpointing=True)
    outputs(pipe, 5)
    resumed = program.pipeline(dali, files, enable_checkpointing=True, checkpoint=pipe.checkpoint())
    for found, expected in zip(outputs(resumed, 4), outputs(pipe, 4), strict=True):
        np.testing.assert_array_equal(found, expected)


@either
def test_source_info(dali, files):
    views = program.pipeline(dali, files, False).run()[0]
    assert [x.source_info() for x in views] == files[: program.BATCH]
