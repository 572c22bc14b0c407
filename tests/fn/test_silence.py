"""`fn.nonsilent_region` against a sum over each window."""

import sys

import numpy as np
import pytest
import specimens

import ogive as og
from ogive import fn
from ogive.core import errors


def region(clip, cutoff_db, window, reference=None):
    window = min(window, len(clip))
    powers = np.convolve(clip.astype(np.float64) ** 2, np.ones(window))[: len(clip)] / window
    loud = np.flatnonzero(powers >= (reference or np.nanmax(powers)) * 10 ** (cutoff_db / 10))
    start = max(loud[0] - window + 1, 0) if len(loud) else 0
    return start, loud[-1] + 1 - start if len(loud) else 0


def found(clips, **arguments):
    return list(zip(*fn.nonsilent_region(og.Batch(clips), **arguments), strict=True))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("window", [1, 2, 7, 128, 129, 300, 2048, 10**12])
def test_bursts_of_noise(dtype, window):
    rng = np.random.default_rng(window)
    clips = []
    for length in rng.integers(1, 5000, 12):
        envelope = np.interp(np.arange(length), np.linspace(0, length, 9), rng.uniform(-1, 3.5, 9))
        clips.append((10**envelope * rng.normal(size=length)).astype(dtype))
    for cutoff, reference in [(-60, None), (-20, None), (-0.1, None), (-10, 1e5)]:
        own = found(clips, cutoff_db=cutoff, window_length=window, reference_power=reference)
        assert own == [region(clip, cutoff, window, reference) for clip in clips]


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("window", [3, 50, 300, 999])
def test_reads_stay_inside_the_clip(window, at_end):
    clip = specimens.guarded(np.ones(701, np.float32), at_end)
    assert found([clip], window_length=window) == [(0, 701)]


def test_a_steady_tone():
    clip = np.pad(np.sin(np.arange(9000) / 7), (3000, 4000)).astype(np.float32)
    for cutoff in (-60, -3, -0.5):
        assert found([clip], cutoff_db=cutoff) == [region(clip, cutoff, 2048)]


def test_a_loud_passage_does_not_hide_a_quiet_one():
    clip = np.zeros(4000, np.float32)
    clip[100], clip[3000] = 1e9, 1e-9
    assert found([clip], cutoff_db=-400, window_length=200) == [(0, 3200)]


def test_empty_silent_and_nan_clips():
    clips = [np.zeros(0), np.zeros(9), np.array([np.nan, 0, 0, 0, 1, 0, 0]), np.full(4, np.nan)]
    assert found(clips, window_length=2) == [(0, 0), (0, 9), (3, 3), (0, 0)]


def test_arguments_may_vary_by_sample():
    clips, cutoffs = [np.array([0, 1, 100, 1, 0])] * 2, og.Batch(np.array([-50, -30]))
    assert found(clips, cutoff_db=cutoffs, window_length=1) == [(1, 3), (2, 1)]


def test_the_region_is_what_slice_takes():
    @og.pipeline_def(batch_size=1)
    def graph():
        clips = fn.external_source([[np.array([0, 0, 3, 4, 0], np.float32)]])
        return fn.slice(clips, *fn.nonsilent_region(clips, window_length=1), axes=[0])

    assert graph().run()[0][0].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((4, 2), {}, "has 2 axes"),
        (4, {"window_length": 0}, "window_length must be 1 or more"),
        (4, {"reference_power": 0}, "reference_power must be positive"),
        (4, {"cutoff_db": np.nan}, "cutoff_db must be finite"),
    ],
)
def test_bad_input(shape, arguments, message):
    with pytest.raises(errors.OgiveError, match=f"nonsilent_region: .*{message}"):
        fn.nonsilent_region(np.ones(shape), **arguments)
