"""`decoders.audio` and `audio_resample`, against DALI's recordings and against tones."""

import io
import math

import numpy as np
import pytest
import soundfile
from recordings import CASES, label, samples
from test_recorded import batches, call

import ogive as og
from ogive import fn
from ogive.compat import dali

OWN = [case for case in CASES if case["op"] in ("audio_resample", "decoders.audio")]


def tone(hertz, rate, frames):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(frames) / rate)).astype(np.float32)


def encoded(values, rate=16_000, container="WAV", subtype=None):
    stream = io.BytesIO()
    soundfile.write(stream, values, rate, subtype, format=container)
    return stream.getvalue()


def files(*contents):
    return og.Batch([np.frombuffer(data, np.uint8) for data in contents])


def in_graph(case):
    def fed(batch):
        return fn.external_source([batch], dtype=batch.dtype, ndim=batch.ndim)

    @og.pipeline_def(batch_size=case["batch_size"])
    def graph(inputs, per_sample):
        return call(case, list(map(fed, inputs)), {k: fed(v) for k, v in per_sample.items()})

    return graph(*batches(case)).run()


def at_once(case):
    result = call(case, *batches(case))
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.parametrize("run", [at_once, in_graph])
@pytest.mark.parametrize("case", OWN, ids=label)
def test_recorded(case, run):
    if case["error"]:
        with pytest.raises(og.OgiveError, match=f"^{case['op']}: "):
            run(case)
        return
    for found, name in zip(run(case), ["out", "out1"], strict=False):
        expected = samples(case, name)
        assert (found.dtype, found.layout) == (expected[0].dtype, "")
        assert found.shapes == [sample.shape for sample in expected]
        if name == "out1" or "differs" not in case:
            slack = 2**-15 if case["id"] == "downmix" else 0
            np.testing.assert_allclose(found[0], expected[0], rtol=0, atol=slack)


@pytest.mark.parametrize(("quality", "loudest"), [(0, 1e-4), (30, 1e-4), (50, 1e-5), (100, 1e-5)])
def test_nothing_aliases(quality, loudest):
    high = tone(12_000, 48_000, 48_000)
    direct = fn.audio_resample(high, in_rate=48_000, out_rate=16_000, quality=quality)
    data = encoded(high, 48_000, subtype="FLOAT")
    decoded, rate = fn.decoders.audio(data, sample_rate=16_000, quality=quality, downmix=True)
    assert np.abs(direct[500:-500]).max() < loudest
    assert (rate, rate.dtype, rate.shape) == (16_000, np.float32, ())
    np.testing.assert_array_equal(decoded, direct)


@pytest.mark.parametrize("rate", [8000, 16_000, 16_001, 22_050, 48_000])
def test_a_tone_keeps_its_pitch_and_phase(rate):
    stereo = np.stack([tone(440, 16_000, 8001), tone(3000, 16_000, 8001)])
    found = fn.audio_resample(stereo.T, in_rate=16_000, out_rate=rate)
    frames = math.ceil(8001 * rate / 16_000)
    expected = np.stack([tone(440, rate, frames), tone(3000, rate, frames)], axis=1)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found[500:-500], expected[500:-500], atol=1e-3)


def test_lengths_are_exact_and_every_value_is_written():
    rng = np.random.default_rng(0)
    frames = rng.integers(1, 300, 100)
    scales = np.float32([0.1, 1e-30, 1e-5, 3000, 1 + 2**-23, *np.exp(rng.normal(0, 2, 95))])
    frames[0] = 10
    signals = [rng.normal(size=n).astype(np.float32) for n in frames]
    found = fn.audio_resample(og.Batch(signals), scale=og.Batch(scales))
    assert [len(y) for y in found] == np.ceil(frames * scales.astype(float)).tolist()
    assert len(found[0]) == 2
    for x, y, scale in zip(signals, found, scales, strict=True):
        if scale < 1024:
            longer = fn.audio_resample(np.pad(x, (0, 2000)), scale=scale)
            np.testing.assert_allclose(y, longer[: len(y)], atol=1e-3)
    lengths = rng.integers(0, 500, 100)
    found = fn.audio_resample(og.Batch(signals), out_length=og.Batch(lengths))
    assert [len(y) for y in found] == lengths.tolist()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.float32([-2, -1, 0, 1]), np.int16([-32768, -32767, 0, 32767])),
        (np.float32([-2, -1, 0, 0.5, 1]), np.uint8([0, 0, 128, 191, 255])),
        (np.int16([-32767, 0, 32767]), np.float32([-1, 0, 1])),
        (np.uint8([0, 127, 128, 255]), np.int16([-32767, -128, 128, 32767])),
        (np.uint8([0, 127, 255]), np.uint16([0, 32639, 65535])),
        (np.int32([-(2**31), 2**31 - 2]), np.int32([-(2**31), 2**31 - 2])),
    ],
)
def test_full_range_maps_to_full_range(values, expected):
    found = fn.audio_resample(values, scale=1, dtype=expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=1e-7, strict=True)
    steady = fn.audio_resample(values[-1:].repeat(2000), scale=1.5, dtype=expected.dtype)
    np.testing.assert_allclose(steady[1400:1600], expected[-1], rtol=1e-5)


def test_empty_clips_and_nan():
    assert fn.audio_resample(np.zeros((0, 2), np.float32), scale=2).shape == (0, 2)
    assert fn.audio_resample(np.zeros((5, 0), np.float32), scale=2).shape == (10, 0)
    assert fn.audio_resample(np.zeros(0, np.float32), out_length=0).shape == (0,)
    assert np.isnan(fn.audio_resample(np.float32([1, np.nan, np.inf]), scale=2)).all()
    empty, other = encoded(np.zeros(0)), encoded(np.zeros(4))
    assert fn.decoders.audio(empty)[0].shape == (0, 1)
    assert fn.decoders.audio(files(empty, other), sample_rate=8000)[0].shapes == [(0, 1), (2, 1)]


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        (9, {"in_rate": 8000}, "give in_rate with out_rate"),
        (9, {"in_rate": 8000, "scale": 2}, "give in_rate with out_rate"),
        (9, {"out_rate": 8000}, "does not carry its sample rate; give in_rate"),
        (9, {"scale": 0}, "scale must be a positive"),
        (9, {"scale": np.nan}, "scale must be finite"),
        (9, {"in_rate": 1e300, "out_rate": 1}, "in_rate must be a positive"),
        (9, {"scale": 1e30}, "past the limit"),
        (9, {"out_length": 2**40}, "past the limit"),
        (9, {"out_length": 2.5}, "whole number"),
        (0, {"out_length": 2}, "it is empty"),
        (9, {"scale": 2, "quality": 101}, "quality must be from 0 to 100"),
        (9, {"scale": 2, "dtype": "int64"}, "up to 32 bits"),
        ((2, 2, 2), {"scale": 2}, "has 3 axes"),
        ((2, 16_000), {"scale": 2}, "transpose it"),
    ],
)
def test_bad_calls(shape, arguments, message):
    with pytest.raises(og.OgiveError, match=f"^audio_resample: .*{message}"):
        fn.audio_resample(np.zeros(shape, np.float32), **arguments)


@pytest.mark.parametrize(
    "arguments",
    [{"sample_rate": -1}, {"sample_rate": 1e30}, {"dtype": "uint8"}, {"quality": -1}],
)
def test_bad_calls_of_the_decoder(arguments):
    with pytest.raises(og.OgiveError, match=r"^decoders\.audio: "):
        fn.decoders.audio(encoded(np.zeros(9)), **arguments)


@pytest.mark.parametrize("dtype", ["float32", "int16", "int32"])
def test_plain_wav_reads_as_any_other_format(dtype):
    values = np.int16([[-32768, 32767], [1, -1], [0, 12345]])
    wav, flac = encoded(values), encoded(values, container="FLAC")
    expected = soundfile.read(io.BytesIO(wav), dtype=dtype)[0]
    mixed, alone = (fn.decoders.audio(x, dtype=dtype)[0] for x in (files(wav, flac), wav))
    for found in *mixed, alone:
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found.flags.writeable


def test_integers_of_wide_and_float_files():
    wide = np.int32([[-(2**31)], [2**31 - 1], [123_456_789]])
    found, _ = fn.decoders.audio(encoded(wide, subtype="PCM_32"), dtype="int32")
    np.testing.assert_array_equal(found, wide)
    found, _ = fn.decoders.audio(encoded([0.5, -2, 2], subtype="FLOAT"), dtype="int16")
    assert found.ravel().tolist() == [16384, -32768, 32767]


def test_the_rate_is_carried():
    contents = files(encoded(np.zeros(800), 8000), encoded(np.zeros(4410), 44_100, "OGG"))
    audio, rates = fn.decoders.audio(contents, sample_rate=og.Batch(np.float32([0, 22_050])))
    assert audio._meaning.rates.tolist() == rates.numpy().tolist() == [8000, 22_050]
    for arguments, expected in [
        ({"out_rate": 16_000}, [16_000, 16_000]),
        ({"in_rate": rates, "out_rate": 100}, [100, 100]),
        ({"scale": 2}, [16_000, 44_100]),
        ({"out_length": 50}, [500, 500]),
    ]:
        found = fn.audio_resample(audio * 2, **arguments)
        assert found._meaning.rates.tolist() == expected
        assert [10 * len(x) for x in found] == expected
    with pytest.raises(ValueError, match="sample 1: in_rate is 8000, but the audio is at 22050 Hz"):
        fn.audio_resample(audio, in_rate=8000, out_rate=16_000)


def test_broken_files_are_named_or_skipped(tmp_path):
    wav, flac = (encoded(tone(440, 16_000, 9000), container=x) for x in ("WAV", "FLAC"))
    contents = {"a.wav": wav, "b.flac": flac[:-50], "c.wav": wav[:-50], "d.flac": flac}
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)

    @og.pipeline_def(batch_size=4)
    def clips(names):
        data, labels = fn.readers.file(files=[str(tmp_path / name) for name in names])
        audio, rate = fn.decoders.audio(data, downmix=True)
        return fn.audio_resample(audio, out_rate=8000), rate, labels

    audio, rate, labels = clips(contents, on_error="skip").run()
    assert audio.shapes == [(4500,)] * 2
    assert (rate.numpy().tolist(), labels.numpy().ravel().tolist()) == ([16_000] * 2, [0, 3])
    for name in "b.flac", "c.wav":
        with pytest.raises(OSError, match=rf"^decoders\.audio: cannot read .*{name}"):
            clips([name]).run()


def test_a_dali_program_may_contradict_the_rate():
    @dali.pipeline_def(batch_size=1, num_threads=1, device_id=None)
    def faster():
        data = dali.fn.external_source(lambda: list(files(encoded(np.zeros(1000)))))
        audio, rate = dali.fn.decoders.audio(data, dtype=dali.types.INT16, downmix=True)
        return dali.fn.audio_resample(audio, in_rate=20_000, out_rate=16_000), rate

    audio, rate = faster().run()
    assert (audio.at(0).shape, audio.at(0).dtype, rate.at(0)) == ((800,), np.int16, 16_000)
