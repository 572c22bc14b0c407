"""`kaldi_fbank` against kaldi-native-fbank, and `whisper_log_mel` against Transformers."""

import numpy as np
import pytest
from speech_clips import (
    KALDI_TOLERANCE,
    WHISPER_TOLERANCE,
    by_kaldi,
    by_transformers,
    clips,
    kaldi_formula,
    noise,
)
from transformers import WhisperFeatureExtractor

from ogive import fn

CLIPS = clips(80000)
TONE = (np.sin(2 * np.pi * 3217 / 16000 * np.arange(80000)) / 2).astype(np.float32)


def assert_within(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("nfilter", [23, 80])
@pytest.mark.parametrize("name", CLIPS)
def test_kaldi(name, nfilter):
    found = fn.kaldi_fbank(CLIPS[name], nfilter=nfilter)
    assert_within(found, by_kaldi(CLIPS[name], nfilter=nfilter), KALDI_TOLERANCE)


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 24000, 32000, 44100, 48000, 96000])
def test_kaldi_at_other_rates(rate):
    found = fn.kaldi_fbank(CLIPS["voice"], sample_rate=rate)
    assert_within(found, by_kaldi(CLIPS["voice"], rate), KALDI_TOLERANCE)


def test_kaldi_far_below_a_pure_tone_is_rounding_noise_in_both():
    found, theirs, exact = fn.kaldi_fbank(TONE), by_kaldi(TONE), kaldi_formula(TONE)
    within_90_db = exact > exact.max(axis=1, keepdims=True) - 9 * np.log(10)
    assert_within(found[within_90_db], theirs[within_90_db], KALDI_TOLERANCE)
    assert np.abs(found - exact).mean() < 2 * np.abs(theirs - exact).mean()


def test_kaldi_dithers_as_much():
    silence = np.zeros(480000, np.float32)
    found, theirs = fn.kaldi_fbank(silence, dither=1, seed=0), by_kaldi(silence, dither=1)
    assert_within(found.mean(axis=0), theirs.mean(axis=0), 0.25)


@pytest.mark.parametrize("nfilter", [80, 128])
@pytest.mark.parametrize("name", [*CLIPS, "tone"])
def test_whisper(name, nfilter):
    clip = CLIPS.get(name, TONE)
    found, padded = fn.whisper_log_mel(clip, nfilter=nfilter), np.pad(clip, (0, 400000))
    assert_within(found, by_transformers(clip, nfilter), WHISPER_TOLERANCE)
    by_numpy = WhisperFeatureExtractor(nfilter)._np_extract_fbank_features(padded[None], "cpu")
    assert_within(found, by_numpy[0], WHISPER_TOLERANCE)


@pytest.mark.parametrize("count", [0, 1, 199, 200, 201, 399, 400, 479800, 479990, 480000, 500000])
def test_lengths(count):
    clip = noise(count).astype(np.float32)
    assert_within(fn.kaldi_fbank(clip), by_kaldi(clip), KALDI_TOLERANCE)
    assert_within(fn.whisper_log_mel(clip), by_transformers(clip), WHISPER_TOLERANCE)
