"""Usual WAV and FLAC files skip libsndfile. They must read as they do with it, or be refused."""

import io
import sys

import av
import numpy as np
import pytest
import soundfile

import ogive as og
from ogive import fn
from ogive.kernels.cpu.crc16 import SCRATCH_BYTES, crc16
from ogive.sources.audio import decode, flac, wav_aiff
from ogive.sources.audio.convert import converted, gather
from ogive.sources.audio.track import InMemory, Track
from ogive.sources.faults import FormatError

WAVS = [(x, y) for x in ("WAV", "WAVEX") for y in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")]
FLACS = [("FLAC", x) for x in ("PCM_S8", "PCM_16", "PCM_24")]


def signal(frames, channels, seed=0):
    """Tones and noise that reach both ends of the range, with neighbours in opposite phase."""
    noise = np.random.default_rng(seed).normal(0, 0.01, (frames, channels))
    tones = 1.1 * np.sin(np.arange(frames)[:, None] / 7) * (-1) ** np.arange(channels)
    return ((tones + noise) * 2**31).clip(-(2**31), 2**31 - 1).astype(np.int32)


def encoded(container, subtype, values):
    values = values / 2**31 if subtype == "FLOAT" else values
    soundfile.write(stream := io.BytesIO(), values, 16_000, subtype, format=container)
    return stream.getvalue()


def batch(*files):
    return og.Batch([np.frombuffer(data, np.uint8) for data in files])


def at_once(data, memory=1 << 30):
    return flac.decoded(InMemory(memoryview(data)), Track(0, len(data)), memory)


def outcome(data):
    """Return a file's rate and samples, or the reason why it is refused."""
    try:
        sound = decode.describe(stream := InMemory(memoryview(data)))
        out = np.empty((sound.frames, sound.channels), np.float32)
        gather(converted(stream, sound, sound.rate, False, np.float32, 1 << 24), out)
    except FormatError as error:
        return error.reason
    return sound.rate, out.shape, out.tobytes()


def assert_no_shortcut_shows(files, monkeypatch):
    found = list(map(outcome, files))
    monkeypatch.setattr(flac, "decoded", lambda *_: None)
    monkeypatch.setattr(wav_aiff, "usual", lambda *_: None)
    assert [i for i, data in enumerate(files) if outcome(data) != found[i]] == []


@pytest.mark.parametrize("size", [0, 1, 31, 32, 511, 512, 545, 3000])
def test_the_checksum_is_a_remainder(size):
    data = np.random.default_rng(size).bytes(size)
    remainder = int.from_bytes(data) << 16
    while remainder >> 16:
        remainder ^= 0x18005 << remainder.bit_length() - 17
    assert crc16(np.frombuffer(data, np.uint8), np.empty(SCRATCH_BYTES, np.uint8)) == remainder


@pytest.mark.parametrize("channels", [1, 2, 7])
@pytest.mark.parametrize("form", WAVS + FLACS, ids="-".join)
def test_samples_are_those_of_libsndfile(form, channels, tmp_path, monkeypatch):
    files = [encoded(*form, signal(frames, channels)) for frames in (4601, 1)]
    if form in WAVS:
        files.append(encoded(*form, signal(0, channels)))
    expected = [soundfile.read(io.BytesIO(x), dtype="float32", always_2d=True)[0] for x in files]
    monkeypatch.setattr(decode, "_opened", None)
    for found, wanted in zip(fn.decoders.audio(batch(*files))[0], expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    monkeypatch.setattr(decode, "BLOCK", 1000)
    (path := tmp_path / "a.wav").write_bytes(files[0])
    np.testing.assert_array_equal(og.open(path)[0], expected[0], strict=True)


@pytest.mark.parametrize("form", WAVS[1:4] + FLACS[1:], ids="-".join)
def test_conversions_are_those_after_libsndfile(form):
    data = encoded(*form, signal(3000, 2))
    doubles = encoded("WAV", "DOUBLE", soundfile.read(io.BytesIO(data))[0])
    for options in {"dtype": "int16"}, {"dtype": "int32"}, {"downmix": True}, {"sample_rate": 9000}:
        found, expected = (fn.decoders.audio(x, **options)[0] for x in (data, doubles))
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(("kind", "level"), [("s16", 0), ("s16", 12), ("s32", 12)])
def test_flac_from_another_encoder(kind, level):
    values = signal(6000, 2) >> 8 << 8 if kind == "s32" else (signal(6000, 2) >> 16).astype("i2")
    with av.open(data := io.BytesIO(), "w", "flac") as file:
        options = {"compression_level": str(level)}
        stream = file.add_stream("flac", 16_000, options, layout="stereo", format=kind)
        frame = av.AudioFrame.from_ndarray(values.reshape(1, -1), kind, "stereo")
        frame.rate, frame.pts = 16_000, 0
        file.mux(stream.encode(frame) + stream.encode())
    np.testing.assert_array_equal(at_once(data.getvalue()), values, strict=True)


@pytest.mark.parametrize("form", [WAVS[0], WAVS[3], WAVS[5], *FLACS[1:]], ids="-".join)
def test_every_changed_byte_of_a_header(form, monkeypatch):
    data = encoded(*form, signal(40, 2))
    files = [data[:size] for size in range(100)]
    for at in range(100):
        files += [data[:at] + bytes([data[at] ^ x]) + data[at + 1 :] for x in (1, 0x10, 0x80)]
    assert_no_shortcut_shows(files, monkeypatch)


def test_damage_that_leaves_enough_frames(monkeypatch):
    data, other = (encoded("FLAC", "PCM_16", signal(3 * 4096, 1, seed)) for seed in (0, 1))
    first = data.index(b"\xff\xf8", 42)
    second, third = (data.index(data[first : first + 4] + bytes([n])) for n in (1, 2))
    files = [
        data[:second] + b"stray" + data[second:],
        data[: second + 99] + data[second + 100 :] + other,
        data[: second + 99] + other[second - 999 : third + 999] + data[third:],
        data[:third],
    ]
    assert all("truncated" in outcome(x) for x in files)
    assert_no_shortcut_shows([*files, data + other, data[:second] + data[third:]], monkeypatch)


def test_a_flac_that_libsndfile_decodes_to_integers():
    values = signal(500, 2)
    for subtype in "PCM_16", "PCM_24":
        data = encoded("FLAC", subtype, values)
        tagged = data + b"TAG" + bytes(125)
        assert at_once(tagged) is None
        np.testing.assert_array_equal(fn.decoders.audio(tagged)[0], fn.decoders.audio(data)[0])
    with pytest.raises(OSError, match="more bits than its header states"):
        fn.decoders.audio(data[:20] + bytes([data[20] & ~1, data[21] | 0xF0]) + data[22:])


def test_a_flac_is_decoded_at_once_only_within_memory():
    data = encoded("FLAC", "PCM_16", signal(1000, 2))
    assert at_once(data, len(data) + 8000).shape == (1000, 2)
    assert at_once(data, len(data) + 7999) is None


def test_without_miniaudio_the_error_names_the_extra(tmp_path, monkeypatch):
    (path := tmp_path / "a.flac").write_bytes(encoded("FLAC", "PCM_16", signal(100, 1)))
    monkeypatch.setitem(sys.modules, "miniaudio", None)
    dataset = og.open(path, on_error="skip")
    for read in og.summarize, lambda x: x[0], lambda _: fn.decoders.audio(path.read_bytes()):
        with pytest.raises(ImportError, match=r"needs miniaudio: .*\[audio\]"):
            read(dataset)


def test_a_seek_table():
    data = encoded("FLAC", "PCM_16", signal(100, 1))
    for size in 18, 17:
        found = at_once(data[:42] + bytes([3, 0, 0, size]) + bytes(size) + data[42:])
        assert np.array_equal(found, at_once(data)) == (size == 18)
