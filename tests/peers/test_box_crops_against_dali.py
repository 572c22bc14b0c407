"""The distributions of random crops around boxes, beside those of real DALI."""

import numpy as np
import pytest
from operator_examples import Example, as_dali_program
from scipy import stats

import ogive as og
from ogive.compat import dali as ours

dali = pytest.importorskip("nvidia.dali")

COUNT = 3000
FLAT = np.float32([[0.1, 0.2, 0.5, 0.7], [0.4, 0.4, 0.9, 0.8]])
SOLID = np.float32([[0.1, 0.2, 0.1, 0.5, 0.7, 0.6], [0.4, 0.4, 0.3, 0.9, 0.8, 0.9]])
FREE = {"scaling": [0.3, 1.0], "allow_no_crop": False}
SSD = {"thresholds": [0, 0.1, 0.3, 0.5, 0.7, 0.9], "scaling": [0.3, 1], "aspect_ratio": [0.5, 2]}
ANY_BOX = {"threshold_type": "overlap", "all_boxes_above_threshold": False, "thresholds": [0.8]}
CASES = [
    (FLAT, SSD),
    (FLAT, {**SSD, "num_attempts": 50}),
    (FLAT[:0], SSD),
    (FLAT, {**SSD, "bbox_layout": "yxYX"}),
    (FLAT / 2, {**SSD, "ltrb": False}),
    (FLAT, {**FREE, "aspect_ratio": [2, 2]}),
    (FLAT, {**FREE, "aspect_ratio": [0.5, 0.5], "input_shape": [300, 200]}),
    (FLAT, {**FREE, "aspect_ratio": [0.8, 1.3], "input_shape": [300, 200], "shape_layout": "HW"}),
    (FLAT, {**FREE, **ANY_BOX, "bbox_prune_threshold": 0.3}),
    (FLAT, {**FREE, "bbox_prune_threshold": 0}),
    (FLAT, {**FREE, "scaling": [1.1, 2]}),
    (FLAT, {**FREE, "thresholds": [0.9], "total_num_attempts": 5, "num_attempts": 4}),
    (FLAT, {"crop_shape": [5, 12], "input_shape": [9, 10]}),
    (SOLID, FREE),
    (SOLID, {**FREE, "input_shape": [30, 40, 50]}),
    (SOLID, {**FREE, "aspect_ratio": [0.5, 2]}),
    (SOLID, {**FREE, "aspect_ratio": [0.5, 2, 1, 1, 0.5, 2]}),
    (SOLID, {"crop_shape": [5, 6, 7], "input_shape": [9, 10, 11], "shape_layout": "DHW"}),
]


def assert_alike(name, call, measure):
    found, expected = (
        np.array([measure(*sample) for sample in zip(*as_dali_program(x, name, call), strict=True)])
        for x in (ours, dali)
    )
    # Chance exceeds this distance about once in 25,000 comparisons.
    assert stats.ks_2samp(found.round(4), expected.round(4), method="asymp").statistic.max() < 0.06


@pytest.mark.parametrize(("boxes", "arguments"), CASES)
def test_random_bbox_crop_draws_as_dali_does(boxes, arguments):
    # DALI never returns from a search that cannot succeed, unless it is given a limit.
    arguments = {"total_num_attempts": 2000, "quiet": True, **arguments}
    assert_alike(
        "random_bbox_crop",
        Example([og.Batch([boxes] * COUNT)], arguments),
        lambda anchor, shape, kept: [*anchor, *shape, len(kept), *kept.sum(axis=0)],
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_ssd_random_crop_draws_as_dali_does():
    image = np.uint8(np.dstack([*np.mgrid[:100, :120], np.zeros((100, 120))]))
    inputs = [og.Batch([x] * COUNT) for x in (image, FLAT, np.int32([3, 4]))]
    assert_alike(
        "ssd_random_crop",
        Example(inputs, {"num_attempts": 5}),
        lambda crop, kept, labels: [*crop.shape, *crop[0, 0], labels.sum(), *kept.sum(axis=0)],
    )
