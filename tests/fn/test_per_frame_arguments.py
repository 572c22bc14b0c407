"""Sequences without frames, when arguments vary by frame."""

import numpy as np
import pytest

import ogive as og
from ogive import fn

VIDEOS = og.Batch([np.ones((0, 4, 5, 3), "u1"), np.ones((2, 6, 7, 3), "u1")], "FHWC")


@pytest.mark.parametrize(
    ("operator", "name", "value", "others"),
    [
        (fn.gaussian_blur, "sigma", 1.0, {}),
        (fn.hue, "hue", 30.0, {}),
        (fn.coord_transform, "M", np.ones((2, 3)), {}),
        (fn.warp_affine, "matrix", np.eye(2, 3), {"size": [8, 9]}),
    ],
)
def test_shapes_are_those_that_a_constant_gives(operator, name, value, others):
    by_frame = og.Batch([np.array([value])] * 2, "F" + "*" * np.ndim(value))
    expected = operator(VIDEOS, **{name: value}, **others)
    assert operator(VIDEOS, **{name: by_frame}, **others).shapes == expected.shapes


def test_a_sequence_of_no_matrices():
    angles = og.Batch([np.ones(0), np.ones(2)], "F")
    assert fn.transforms.rotation(angle=angles).shapes == [(0, 2, 3), (2, 2, 3)]
