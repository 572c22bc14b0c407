"""The FLAC kernel, against libsndfile, on files from libFLAC's encoder and from FFmpeg's."""

import io

import av
import numpy as np
import pytest
import soundfile

from ogive import fn
from ogive.sources.audio.decode import describe, part_of
from ogive.sources.audio.flac import flac_clip


def signal(channels):
    """Return stretches that each suit another kind of subframe or of stereo coding."""
    rng, n = np.random.default_rng(channels), 4608
    tone = sum(np.sin(np.arange(n)[:, None] * step) for step in rng.uniform(0, 2, 12)) / 16
    noise, none = rng.uniform(-1, 0.99, (n, channels)), np.zeros(channels)
    walk, first = noise.cumsum(axis=0) / 400, np.eye(channels)[0]
    parts = [none + 0 * tone, none + 0.25 + 0 * tone, noise, walk, np.round(walk * 64) / 64]
    parts += [tone + noise * weights / 99 for weights in (first, 1 - first, 0.1)]
    parts += [walk * (rng.random((n, 1)) < 0.002), tone[:77] + none]
    return np.concatenate(parts)


def by_libflac(values, subtype="PCM_16", level=0.5, rate=16_000):
    stream = io.BytesIO()
    soundfile.write(stream, values, rate, subtype, format="FLAC", compression_level=level)
    return stream.getvalue()


def by_ffmpeg(values, **options):
    with av.open(stream := io.BytesIO(), "w", "flac") as container:
        track = container.add_stream("flac", 12_345, options, layout="stereo", format="s16")
        frame = av.AudioFrame.from_ndarray(np.int16(values * 32767).reshape(1, -1), "s16", "stereo")
        frame.sample_rate = 12_345
        container.mux([*track.encode(frame), *track.encode()])
    return stream.getvalue()


def by_kernel(data, dtype="float32"):
    return flac_clip(io.BytesIO(data), describe(io.BytesIO(data)), np.dtype(dtype))


def check(data, dtype="float32"):
    expected = soundfile.read(io.BytesIO(data), dtype=dtype, always_2d=True)[0]
    np.testing.assert_array_equal(by_kernel(data, dtype), expected, strict=True)
    sound = describe(stream := io.BytesIO(data))
    for first, end in np.sort(
        np.random.default_rng(0).integers(0, len(expected), (10, 2))
    ).tolist():
        part = flac_clip(stream, part_of(sound, first, end - first), np.dtype(dtype))
        np.testing.assert_array_equal(part, expected[first:end], strict=True)


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
@pytest.mark.parametrize(("channels", "rate"), [(1, 16_000), (2, 11_000), (5, 11_010)])
def test_files_from_libflac(subtype, channels, rate):
    for level, dtype in (0, "float32"), (0.6, "float32"), (1, "float64"):
        check(by_libflac(signal(channels), subtype, level, rate), dtype)


@pytest.mark.parametrize(
    "options",
    [
        {"min_prediction_order": "13", "max_prediction_order": "32"},
        {"frame_size": "17"},
        {"frame_size": "192", "lpc_type": "fixed"},
        {"frame_size": "40000"},
        *({"ch_mode": mode} for mode in ("left_side", "right_side", "mid_side")),
    ],
    ids=str,
)
def test_files_from_ffmpeg(options):
    check(by_ffmpeg(signal(2), **options))


def test_damage_is_left_to_libsndfile_to_report():
    rng, data = np.random.default_rng(0), by_libflac(signal(2)[12_000:27_000])
    for at in rng.integers(100, len(data) - 20, 300):
        junk = [bytes(rng.integers(1, 2000)), b"\xff" * 20, rng.bytes(20)][at % 3]
        assert by_kernel(data[:at] + junk + data[at + 20 :]) is None
        assert by_kernel(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]) is None
        assert at < 300 or by_kernel(data[:at]) is None
    with pytest.raises(OSError, match="truncated"):
        fn.decoders.audio(data[:-1])
