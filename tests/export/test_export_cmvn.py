"""`ogive export cmvn`, against exact sums of `fn.kaldi_fbank`."""

import json
import math
import os
import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import soundfile
from speech_clips import noise, voice

from ogive import fn
from ogive.export import cmvn
from ogive.kernels.emit.feature_sums import FRACTION_BITS, exact_sums

LENGTHS = {"a.wav": 9000, "b c.flac": 400, "d.wav": 3333}


@pytest.fixture(autouse=True)
def _clips(_in_an_empty_folder):
    os.mkdir("clips")
    for name, length in LENGTHS.items():
        soundfile.write(f"clips/{name}", voice(length), 16000)


@pytest.fixture
def export(ogive):
    def call(*arguments, format="wenet", output="out"):
        return ogive("export", "cmvn", *arguments, "--format", format, "-o", output)

    return call


def expected(nfilter=80):
    clips = [soundfile.read(f"clips/{name}")[0] for name in LENGTHS]
    frames = np.concatenate([fn.kaldi_fbank(x, nfilter=nfilter) for x in clips]).astype(float)
    sums, squares = ([math.fsum(column) for column in x.T] for x in (frames, frames**2))
    return {"mean_stat": sums, "var_stat": squares, "frame_num": len(frames)}


def written():
    return json.loads(Path("out").read_text())


def test_wenet(export):
    ran = export("clips")
    assert ran == (0, "3 audio files at 16000 Hz, 74 frames of 80 bins\nwrote out\n", "")
    assert written() == expected()


def test_kaldi(export):
    assert export("clips", "--mels", 23, format="kaldi").status == 0
    opening, first, second = map(str.split, Path("out").read_text().splitlines())
    assert (opening, first[-1], second[-2:]) == (["["], "74", ["0", "]"])
    assert list(map(float, first[:-1])) == expected(23)["mean_stat"]
    assert list(map(float, second[:-2])) == expected(23)["var_stat"]


def test_espnet(export):
    assert export("clips", format="espnet", output="stats.npz").status == 0
    with np.load("stats.npz") as file:
        found = [file[key].tolist() for key in ("sum", "sum_square", "count")]
    assert found == list(expected().values())


@pytest.mark.parametrize("threads", [1, 3])
def test_lists_orders_blocks_and_threads_change_no_bit(export, monkeypatch, threads):
    monkeypatch.setattr(cmvn, "_BATCH", 333)
    Path("wav.scp").write_text("z clips/d.wav\ny clips/b c.flac\nx clips/a.wav\n")
    Path("two.txt").write_text("clips/b c.flac\nclips/a.wav\n")
    for sources in ["wav.scp"], ["clips/d.wav", "two.txt"]:
        assert export(*sources, "--threads", threads).status == 0
        assert written() == expected()


def test_a_command_is_refused_and_never_run(export):
    Path("wav.scp").write_text("a clips/a.wav\nb touch ran |\n")
    ran = export("wav.scp")
    assert (ran.status, "line 2 of wav.scp ends in |" in ran.err) == (2, True)
    assert sorted(os.listdir()) == ["clips", "wav.scp"]


def test_recordings_without_a_frame(export):
    soundfile.write("clips/short.wav", np.zeros(399), 16000)
    assert "left out 1 recording of under 25 ms, such as short.wav" in export("clips").err
    assert written() == expected()
    assert "every recording is shorter than one frame" in export("clips/short.wav").err


def test_other_rates_and_channels_name_their_flags(export):
    soundfile.write("clips/wide.wav", noise(4800).reshape(-1, 2) / 2, 48000)
    assert "--mono averages" in export("clips/wide.wav").err
    assert "--sample-rate 16000 resamples" in export("clips", "--mono").err
    assert "at 48000 Hz, 3 frames" in export("clips/wide.wav", "--mono").out
    assert "77 frames" in export("clips", "--mono", "--sample-rate", 16000).out


@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e30, "truncated"])
def test_a_bad_file_is_named_and_nothing_is_written(export, fault):
    if fault == "truncated":
        Path("clips/bad.wav").write_bytes(Path("clips/a.wav").read_bytes()[:999])
    else:
        soundfile.write("clips/bad.wav", np.insert(np.zeros(900), 300, fault), 16000, "FLOAT")
    Path("out").write_text("old")
    ran = export("clips")
    assert (ran.status, "bad.wav" in ran.err, Path("out").read_text()) == (1, True, "old")


def test_bad_arguments(export):
    Path("wav.scp").write_text("a clips/a.wav\n")
    for ran, words in [
        (export("clips", format="k2"), "--format"),
        (export("clips", "--mels", 0), "--mels"),
        (export("clips", "--threads", 0), "--threads"),
        (export("clips", "--sample-rate", 10), "--sample-rate 16000"),
        (export("clips", output="-"), "regular file"),
        (export("clips", output="clips/a.wav"), "would overwrite"),
        (export("wav.scp", output="wav.scp"), "would overwrite"),
        (export("clips", output="missing/out"), "folder does not exist"),
        (export("missing"), "missing"),
    ]:
        assert ran.status
        assert words in ran.err
        assert "unexpected" not in ran.err


def test_memory_does_not_grow_with_a_recording(export, monkeypatch):
    monkeypatch.setattr(cmvn, "_BATCH", 1 << 15)
    soundfile.write("long.wav", np.zeros(3_000_000, np.int16), 16000)
    export("clips")
    tracemalloc.start()
    ran = export("long.wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (ran.status, written()["frame_num"]) == (0, 18748)
    assert peak < 3_000_000


@pytest.mark.parametrize("columns", [1, 4, 7])
def test_sums_are_exact(columns):
    steps = np.arange(-3, 4) * 2.0**-24
    given = np.r_[1 + steps, 1e-45, 3.4e38, np.exp(80 * noise(61))].astype(np.float32)
    values = np.resize(np.log(given), (71, columns))
    for found, power in zip(exact_sums(values), (1, 2), strict=True):
        wanted = [sum(Fraction(x) ** power for x in column) for column in values.T.tolist()]
        assert [Fraction(x, 2**FRACTION_BITS) for x in found] == wanted
