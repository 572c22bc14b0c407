"""Arguments of the loose types that DALI programs give."""

import numpy as np
import pytest
from operator_examples import Example, as_dali_program, assert_agree

import ogive as og
from ogive import fn
from ogive.compat import dali

IMAGES = og.Batch(np.arange(2 * 6 * 7 * 3, dtype="u1").reshape(2, 6, 7, 3), "HWC")
CLIPS = og.Batch(np.sin(np.arange(2000, dtype="f4")).reshape(2, -1))


@pytest.mark.parametrize(
    ("name", "data", "loose", "strict"),
    [
        (
            "spectrogram",
            CLIPS,
            {"window_length": 0.02 * 16000, "window_step": 160.9, "power": np.array(2.0)},
            {"window_length": 320, "window_step": 160, "power": 2},
        ),
        ("normalize", IMAGES, {"epsilon": "1e-1", "ddof": "1"}, {"epsilon": 0.1, "ddof": 1}),
        ("crop_mirror_normalize", IMAGES, {"pad_output": 2.0}, {"pad_output": True}),
        ("flip", IMAGES, {"horizontal": 0.5, "vertical": True}, {"horizontal": 0, "vertical": 1}),
        ("pad", IMAGES, {"axes": 1.0, "shape": (9.9,)}, {"axes": [1], "shape": [9]}),
        ("transpose", IMAGES, {"perm": (2.0, 0.0, 1.0)}, {"perm": [2, 0, 1]}),
    ],
)
def test_constants_are_converted_to_the_declared_type(name, data, loose, strict):
    call = Example([data], loose)
    assert_agree(call, as_dali_program(dali, name, call), [getattr(fn, name)(data, **strict)])


@pytest.mark.parametrize("length", ["long", float("nan"), float("inf"), {}])
def test_what_cannot_be_converted_is_named(length):
    with pytest.raises(RuntimeError, match="spectrogram: window_length must be a whole number"):
        as_dali_program(dali, "spectrogram", Example([CLIPS], {"window_length": length}))


def test_fill_values_for_the_input_channels_beside_pad_output():
    found = fn.crop_mirror_normalize(
        np.full((1, 1, 3), 10, "u1"),
        crop=[1, 3],
        out_of_bounds_policy="pad",
        fill_values=[7, 8, 9],
        mean=[1, 2, 3],
        pad_output=True,
        output_layout="HWC",
    )
    assert found[0].tolist() == [[7, 8, 9, 0], [9, 8, 7, 0], [7, 8, 9, 0]]


def test_samples_may_name_different_numbers_of_axes():
    def each(*rows):
        return og.Batch([np.int32(row) for row in rows])

    axes = each([1, 0], [-2])
    assert fn.pad(IMAGES, axes=axes, align=4).shapes == [(8, 8, 3), (6, 8, 3)]
    assert fn.pad(IMAGES, axes=axes, align=each([9, 7], [5])).shapes == [(7, 9, 3), (6, 10, 3)]
    found = fn.slice(IMAGES, axes=axes, start=each([1, 2], [3]), shape=each([2, 3], [4]))
    assert np.array_equal(found[0], IMAGES[0][2:5, 1:3])
    assert np.array_equal(found[1], IMAGES[1][:, 3:7])
    with pytest.raises(og.OgiveError, match="slice: sample 1: start must hold a number for each"):
        fn.slice(IMAGES, axes=axes, start=[1, 2])
    with pytest.raises(og.OgiveError, match=r"pad: sample 0: axes \[1, 1\] repeats"):
        fn.pad(IMAGES, axes=each([1, 1], [0]))
