"""A sample's bits depend on neither fusion, nor threads, nor the rest of its batch."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from random_chains import Chain

import ogive as og
from ogive import fn


@pytest.mark.parametrize("seed", range(8))
def test_fused_equals_eager(seed):
    chain = Chain(seed)
    chain.check(declared=True, threads=1)
    chain.check(declared=False, threads=3)
    if seed % 3 == 0:
        chain.check_alone()


def _apart(code, **variables):
    """Run code in a process of its own, since a stray read would end it."""
    imports = "from random_calls import *; from random_chains import *\n"
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-W", "error::RuntimeWarning", "-c", imports + code],
        cwd=Path(__file__).parents[1] / "support",
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
def test_reads_stay_inside_the_inputs():
    _apart("""
for seed in range(100, 103):
    for end in range(2):
        for name in ("crop_mirror_normalize", "slice", "flip", "resize"):
            check_against_formula(name, seed, guard(end))
        Chain(seed, guard(end)).check()
""")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_oldest_processor():
    code = """
for name in ("crop_mirror_normalize", "cast", "resize", "normalize", "hsv"):
    check_against_formula(name, 0)
Chain(1).check()
halves = og.Batch([np.float16([-7.5, 2])])
assert (halves // 2)[0].tolist() == [-4, 1] and (halves % 2)[0].tolist() == [-1.5, 0]
"""
    _apart(code, OGIVE_CPU="x86-64")


def test_an_eager_result_keeps_an_unusual_layout():
    def features(x):
        power = fn.to_decibels(fn.spectrogram(x, layout="tf"))
        return fn.mel_filter_bank(power, nfilter=40, sample_rate=16000)

    def mirrored(x):
        return fn.flip(fn.crop_mirror_normalize(x), horizontal=1)

    rng = np.random.default_rng(0)
    audio, image = rng.standard_normal(9000, "f4"), rng.integers(0, 256, (5, 6, 3), "u1")
    assert np.array_equal(features(audio), features(og.Batch([audio]))[0])
    assert np.array_equal(mirrored(image), image[:, ::-1].transpose(2, 0, 1))
    assert fn.resize(fn.spectrogram(audio, layout="tf"), size=[8, 9]).shape == (8, 9)
