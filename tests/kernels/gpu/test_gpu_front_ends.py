"""The speech front ends on a GPU, against recorded outputs of their libraries."""

import numpy as np
import pytest
from operator_fixtures import _through_gpu  # noqa: F401
from speech_clips import KALDI_TOLERANCE, KEPT_FRAMES, WHISPER_TOLERANCE
from test_front_ends import KALDI, WHISPER, assert_recorded

import ogive as og
from ogive import fn

pytestmark = pytest.mark.usefixtures("_through_gpu")


def test_kaldi():
    names = [f"kaldi, {x}" for x in ("voice", "0 samples", "offset", "399 samples", "constant")]
    found = fn.kaldi_fbank(og.Batch([KALDI[name][0] for name in names]))
    for own, name in zip(found, names, strict=True):
        assert_recorded(own, name, KALDI_TOLERANCE)
    assert fn.kaldi_fbank(np.zeros(10, np.int16), dither=1).shape == (0, 80)


@pytest.mark.parametrize(
    "lengths", [(0,), pytest.param((121, 479_990, 500_000), marks=pytest.mark.hardware)]
)
def test_whisper(lengths):
    names = ["whisper, voice", *(f"whisper, {n} samples" for n in lengths)]
    found = fn.whisper_log_mel(og.Batch([WHISPER[name][0] for name in names]))
    for own, name in zip(found, names, strict=True):
        assert_recorded(own[:, KEPT_FRAMES], name, WHISPER_TOLERANCE)
