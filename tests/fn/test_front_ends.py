"""The speech front ends, against recorded outputs of their libraries and against formulas."""

from io import BytesIO

import numpy as np
import pytest
import soundfile
from speech_clips import (
    KALDI_TOLERANCE,
    KEPT_FRAMES,
    RECORDED,
    WHISPER_TOLERANCE,
    kaldi_examples,
    kaldi_formula,
    noise,
    voice,
    whisper_examples,
)

import ogive as og
from ogive import fn
from ogive.core.errors import ArgumentError, DataError, DTypeError

KALDI, WHISPER = kaldi_examples(), whisper_examples()
both = pytest.mark.parametrize("name", ["kaldi_fbank", "whisper_log_mel"])


def assert_recorded(found, name, tolerance):
    with np.load(RECORDED) as recorded:
        np.testing.assert_allclose(found, recorded[name], rtol=0, atol=tolerance, strict=True)


def wav(clip, rate=16000):
    soundfile.write(memory := BytesIO(), clip, rate, "PCM_16", format="WAV")
    return np.frombuffer(memory.getvalue(), np.uint8)


@pytest.mark.parametrize("name", KALDI)
def test_kaldi_as_recorded(name):
    clip, options = KALDI[name]
    assert_recorded(fn.kaldi_fbank(clip, **options), name, KALDI_TOLERANCE)


@pytest.mark.parametrize("name", WHISPER)
def test_whisper_as_recorded(name):
    clip, options = WHISPER[name]
    found = fn.whisper_log_mel(clip, **options)
    assert found.shape[1] == 3000
    assert_recorded(found[:, KEPT_FRAMES], name, WHISPER_TOLERANCE)


@pytest.mark.parametrize(("rate", "nfilter"), [(16000, 80), (16000, 128), (11025, 3)])
def test_kaldi_follows_the_formula(rate, nfilter):
    clips = [voice(n).astype(np.float32) for n in (3000, 0, 399, 1700, 400)]
    found = fn.kaldi_fbank(og.Batch(clips), sample_rate=rate, nfilter=nfilter)
    assert found.layout == "tf"
    for own, clip in zip(found, clips, strict=True):
        np.testing.assert_allclose(own, kaldi_formula(clip, rate, nfilter), atol=KALDI_TOLERANCE)


def test_whispers_padding_is_like_zeros():
    clips = [noise(n).astype(np.float32) / (1 + n) for n in (0, 40, 120, 121, 200, 281, 1234)]
    found = fn.whisper_log_mel(og.Batch(clips))
    assert found.layout == "ft"
    for own, clip in zip(found, clips, strict=True):
        assert np.array_equal(own, fn.whisper_log_mel(np.pad(clip, (0, 2000))))


@both
def test_dtypes_shapes_and_strides(name):
    front_end, whole = getattr(fn, name), (noise(900) * 32767).astype(np.int16)
    clip = (whole / 32768).astype(np.float32)
    others = whole, whole.astype(np.int32) << 16, clip.astype(float), clip[:, None], clip[None]
    expected = front_end(clip)
    for other in (*others, np.repeat(clip, 2)[::2]):
        assert np.array_equal(front_end(other), expected)


@both
def test_nan_stays_in_its_frames(name):
    clip = voice(4000).astype(np.float32)
    clip[2000] = np.nan
    found = getattr(fn, name)(clip)
    frames = np.isnan(found if name == "kaldi_fbank" else found.T).any(axis=1)
    assert np.flatnonzero(frames).tolist() == ([11, 12] if name == "kaldi_fbank" else [12, 13])


def test_dither_is_in_steps_of_16_bits():
    silence = np.zeros(48000, np.float32)
    found = fn.kaldi_fbank(silence, dither=2, seed=1)
    expected = kaldi_formula(np.random.default_rng(0).normal(0, 2 / 32768, 160000))
    np.testing.assert_allclose(np.exp(found).mean(0), np.exp(expected).mean(0), rtol=0.3)
    assert np.array_equal(found, fn.kaldi_fbank(silence, dither=2, seed=1))
    assert not np.array_equal(found, fn.kaldi_fbank(silence, dither=2, seed=2))


@both
def test_bad_input_is_refused(name):
    front_end = getattr(fn, name)
    with pytest.raises(DataError, match=rf"{name}: .*\(900, 2\).*downmix=True"):
        front_end(np.zeros((900, 2)))
    for dtype in ("uint8", "int64", "bool"):
        with pytest.raises(DTypeError, match=f"not {dtype}; convert it"):
            front_end(np.zeros(900, dtype))
    for nfilter in (0, 10**9):
        with pytest.raises(ArgumentError, match="nfilter"):
            front_end(np.zeros(900), nfilter=nfilter)


@pytest.mark.parametrize("name", ["sample_rate", "dither"])
@pytest.mark.parametrize("value", [-1, 1e9, np.nan])
def test_bad_numbers_are_refused(name, value):
    with pytest.raises(ArgumentError, match=name):
        fn.kaldi_fbank(np.zeros(900), **{name: value})


@both
def test_the_decoded_rate_must_be_the_stated_one(name):
    front_end, files = getattr(fn, name), og.Batch([wav(voice(900)), wav(voice(900), 8000)])
    with pytest.raises(DataError, match=r"sample 1: .*8000 Hz.*sample_rate=16000 to the decoder"):
        front_end(fn.decoders.audio(files)[0])
    assert len(front_end(fn.decoders.audio(files, sample_rate=16000)[0])) == 2


@both
@pytest.mark.parametrize("threads", [1, 3])
def test_a_pipeline_gives_the_eager_bits(name, threads):
    front_end, files = getattr(fn, name), [wav(voice(n)) for n in (40000, 0, 300, 9000)]

    @og.pipeline_def(batch_size=4, threads=threads)
    def graph():
        return front_end(fn.decoders.audio(fn.external_source([files]))[0])

    for own, file in zip(graph().run()[0], files, strict=True):
        assert np.array_equal(own, front_end(fn.decoders.audio(file)[0]))


def test_normalised_filter_banks_are_one_stage():
    clips = [voice(n).astype(np.float32) for n in (4000, 2000)]
    stats = og.summarize(fn.kaldi_fbank(og.Batch(clips)), per="f")

    @og.pipeline_def(batch_size=2)
    def graph():
        return fn.normalize(fn.kaldi_fbank(fn.external_source([clips], cycle=True)), stats=stats)

    pipeline = graph()
    frames = np.concatenate(list(pipeline.run()[0]))
    np.testing.assert_allclose(frames.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(frames.std(axis=0), 1, atol=1e-4)
    assert "spectral: kaldi_fbank, normalize" in pipeline.explain()
