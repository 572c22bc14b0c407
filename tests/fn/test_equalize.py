"""`fn.equalize`, and the histogram stage beneath it."""

import numpy as np
import pytest

import ogive as og
from ogive import fn
from ogive.core import errors
from ogive.fn._operands import operand
from ogive.graph.histograms import histograms
from ogive.graph.node import operator


@operator()
def counted(data, /, *, axes):
    return histograms(operand(data), axes)


def equalized(plane):
    ranks = np.searchsorted(np.sort(plane, None), plane, "right")
    ranks -= ranks.min(initial=plane.size)
    if not ranks.any():
        return plane
    return np.rint(ranks.astype(np.float32) * (np.float32(255) / np.float32(ranks.max())))


def drawn(*shape):
    return np.random.default_rng(0).normal(100, 50, shape).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("axes", [[0, 1], [0, 2], [0, 1, 2]])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_histograms_count_each_slice(axes, channels):
    x = drawn(31, 5, channels)
    expected = (x[..., None] == np.arange(256)).sum(tuple(axes))
    np.testing.assert_array_equal(counted(x, axes=axes), expected)


def test_each_channel_of_a_ragged_batch_is_equalized():
    samples = [drawn(40, 50, 3)[::-1], drawn(9, 7, 1), drawn(0, 4, 3), drawn(3, 3, 6) * 0 + 7]
    for found, x in zip(fn.equalize(og.Batch(samples)), samples, strict=True):
        assert found.shape == x.shape
        for c in range(x.shape[2]):
            np.testing.assert_array_equal(found[..., c], equalized(x[..., c]))


def test_a_volume_is_equalized_whole_and_a_sequence_by_frame():
    x = drawn(3, 8, 9, 1)
    np.testing.assert_array_equal(fn.equalize(og.Batch([x], "DHWC"))[0], equalized(x))
    found = fn.equalize(og.Batch([x, x[:0]], "FHWC"))
    np.testing.assert_array_equal(found[0], list(map(equalized, x)))
    assert len(found[1]) == 0


def test_counting_and_mapping_share_a_pass_with_the_input():
    images = drawn(2, 12, 12, 3)

    @og.pipeline_def(batch_size=2)
    def graph():
        return fn.equalize(fn.resize(fn.external_source([images], layout="HWC"), size=[9, 9]))

    pipeline = graph()
    (found,) = pipeline.run()
    assert [len(stages) for stages in pipeline._passes] == [3]
    np.testing.assert_array_equal(found[1], fn.equalize(fn.resize(images[1], size=[9, 9])))


@pytest.mark.parametrize(("shape", "layout"), [((4, 4, 0), "HWC"), ((0, 4, 4), "FHW")])
def test_samples_without_values(shape, layout):
    assert fn.equalize(og.Batch([drawn(*shape)], layout))[0].shape == shape


def test_bad_input():
    with pytest.raises(errors.LayoutError, match="F only first"):
        fn.equalize(og.Batch([drawn(3, 2, 4, 4)], "CFHW"))
    with pytest.raises(errors.DTypeError, match="equalize: the input must be uint8, not float64"):
        fn.equalize(np.ones((2, 2)))
