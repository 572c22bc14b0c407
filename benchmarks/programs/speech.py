"""Jasper's input pipeline, from WAV files to normalised log-mel features, beside DALI."""

import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile
from nvidia import dali as nvidia

from benchmarks.timing import THREADS, Call, Case
from ogive.compat import dali as ogive

BATCH, RATE, FILTERS = 64, 16000, 64


def write(folder: Path, extension: str = "wav") -> None:
    """Write a batch of clips of 2 to 16 seconds, with a short silence at each end."""
    rng = np.random.default_rng(0)
    (folder / "clips").mkdir()
    for number, frames in enumerate(rng.integers(2 * RATE, 16 * RATE, BATCH)):
        clip = rng.normal(0, 0.1, frames) * (1.1 + np.sin(np.arange(frames) / 800))
        clip[: rng.integers(RATE // 2)] = clip[-rng.integers(1, RATE // 2) :] = 0
        soundfile.write(folder / f"clips/{number}.{extension}", clip, RATE, "PCM_16")


def jasper(dali: Any, folder: Path, perturb: bool, threads: int = THREADS) -> Call:
    """Return what runs a batch in the package `dali`, without working ahead."""
    fn, pipeline = dali.fn, dali.Pipeline(BATCH, threads, None, 0, False, 1, False)
    with pipeline:
        files, _ = fn.readers.file(file_root=str(folder))
        rate = fn.random.uniform(range=[0.85, 1.15]) * RATE if perturb else RATE
        x, _ = fn.decoders.audio(files, sample_rate=rate, downmix=True)
        x = fn.slice(x, *fn.nonsilent_region(x, cutoff_db=-60), axes=[0])
        x = fn.preemphasis_filter(x + fn.random.normal(x) * 1e-5, preemph_coeff=0.97)
        x = fn.spectrogram(x, nfft=512, window_length=320, window_step=160)
        x = fn.mel_filter_bank(x, sample_rate=RATE, nfilter=FILTERS)
        x = fn.to_decibels(x, multiplier=math.log(10), reference=1.0, cutoff_db=math.log(1e-20))
        pipeline.set_outputs(fn.pad(fn.normalize(x, axes=[1]), axes=[1], align=16), x.shape())
    pipeline.build()
    return pipeline.run  # type: ignore[no-any-return]


def cases() -> Iterator[Case]:
    with TemporaryDirectory() as name:
        write(folder := Path(name))
        for perturb, work in (True, "with"), (False, "without"):
            ours, theirs = (jasper(dali, folder, perturb) for dali in (ogive, nvidia))

            def check(outputs: Any, theirs: Any = theirs, perturb: bool = perturb) -> None:
                features, shapes = (x.as_array() for x in outputs)
                for x, frames in zip(features, shapes[:, 1], strict=True):
                    np.testing.assert_allclose(x[:, :frames].std(axis=1), 1, atol=1e-3)
                    assert not x[:, frames:].any()
                if not perturb:  # The dither differs, which shows only in the quietest frames.
                    assert np.median(abs(features - theirs()[0].as_array())) < 1e-2

            title = f"Jasper's pipeline, from WAV to normalised log-mel, {work} speed perturbation"
            yield Case(title, ours, {"DALI": theirs}, check)
