"""`ogive stats` on audio."""

import json

import numpy as np
import pytest
import soundfile


@pytest.fixture(autouse=True)
def _clips(_in_an_empty_folder):
    soundfile.write("a.wav", np.full((800, 2), [0.5, -0.25]), 8000)
    soundfile.write("b.flac", np.zeros(1600), 16_000)


def test_channels_are_kept_by_default(ogive):
    assert ogive("stats", "a.wav").out.startswith("1 audio file at 8000 Hz, float32\n")
    assert json.loads(ogive("stats", "a.wav", "--json").out)["mean"] == [0.5, -0.25]


@pytest.mark.parametrize("given", [[], ["--mono"], ["--sample-rate", 8000]])
def test_unlike_files_name_the_flags_that_are_missing(ogive, given):
    ran = ogive("stats", ".", *given)
    assert ran.status == 1
    assert ("; --sample-rate 8000 resamples" in ran.err) != ("--sample-rate" in given)
    assert ("; --mono averages" in ran.err) != ("--mono" in given)


def test_unlike_files_converted_or_apart(ogive):
    ran = ogive("stats", ".", "--sample-rate", 8000, "--mono", "--json")
    assert json.loads(ran.out)["count"] == [1600]
    assert ogive("stats", ".", "--each").out.startswith("2 audio files, float32\n")


def test_a_bad_rate(ogive):
    ran = ogive("stats", ".", "--sample-rate", 0)
    assert (ran.status, ran.err.startswith("error: --sample-rate must be")) == (2, True)
