"""Audio reads as soundfile and FFmpeg read it. Run it with `make test-peers`."""

import itertools

import av
import numpy as np
import pytest
import soundfile

import ogive as og

NOISE = np.random.default_rng(0).normal(0, 0.1, (20_000, 6)).astype("f4")
ENCODINGS = [
    (container, subtype)
    for container in ("WAV", "WAVEX", "RF64", "AIFF", "AU", "NIST", "FLAC", "OGG", "MP3")
    for subtype in soundfile.available_subtypes(container)
]


@pytest.mark.parametrize(("container", "subtype"), ENCODINGS)
def test_all_that_soundfile_writes(tmp_path, container, subtype):
    compared = 0
    for endian, channels in itertools.product(["FILE", "LITTLE", "BIG"], [1, 2, 6]):
        path = tmp_path / f"{endian}-{channels}.wav"
        try:
            soundfile.write(path, NOISE[:, :channels], 16_000, subtype, endian, container)
            with soundfile.SoundFile(path) as file:
                theirs = file.read(file.frames, "float32", always_2d=True)
        except (ValueError, soundfile.LibsndfileError):
            continue
        np.testing.assert_array_equal(og.open(path)[0], theirs, strict=True)
        compared += 1
    if not compared:
        pytest.skip("libsndfile lists this encoding, but cannot write it and read it back")


def written(path, container, codec, layout, sample_format=None):
    """Let FFmpeg write a file, and return what it reads from there."""
    with av.open(str(path), "w", container) as file:
        options = {"b": "128k", "strict": "experimental" if codec == "vorbis" else "normal"}
        stream = file.add_stream(codec, 48_000, options, layout=layout)
        stream.format = sample_format or stream.format
        values = np.ascontiguousarray(NOISE[:, : stream.layout.nb_channels].T)
        frame = av.AudioFrame.from_ndarray(values, "fltp", layout)
        frame.rate, frame.pts = 48_000, 0
        file.mux(stream.encode(frame) + stream.encode())
    with av.open(str(path)) as file:
        floats = av.AudioResampler("fltp")
        frames = [x for frame in file.decode(audio=0) for x in floats.resample(frame)]
    return np.hstack([frame.to_ndarray() for frame in frames]).T


@pytest.mark.parametrize("layout", ["mono", "stereo"])
@pytest.mark.parametrize(
    ("container", "codec", "sample_format"),
    [
        *(("wav", f"pcm_{x}", None) for x in ("u8", "s16le", "s24le", "s32le", "f32le", "f64le")),
        *(("aiff", f"pcm_{x}", None) for x in ("s8", "u8", "s16le", "s16be", "s24be", "f32be")),
        *(("au", f"pcm_{x}", None) for x in ("s8", "s16be", "s24be", "s32be", "f64be")),
        *((x, y, None) for x in ("wav", "aiff", "au") for y in ("pcm_alaw", "pcm_mulaw")),
        *((x, "flac", y) for x in ("flac", "ogg") for y in ("s16", "s32")),
        ("wav", "adpcm_ms", None),
        ("wav", "adpcm_ima_wav", None),
    ],
)
def test_what_ffmpeg_decodes_exactly(tmp_path, container, codec, sample_format, layout):
    theirs = written(path := tmp_path / "a.wav", container, codec, layout, sample_format)
    np.testing.assert_array_equal(og.open(path)[0], theirs, strict=True)


@pytest.mark.parametrize(
    ("container", "codec"),
    [("mp3", "libmp3lame"), ("mp2", "mp2"), ("wav", "mp2"), ("ogg", "libopus"), ("ogg", "vorbis")],
)
def test_lossy_codecs_agree_with_ffmpeg_but_for_rounding(tmp_path, container, codec):
    theirs = written(path := tmp_path / "a.wav", container, codec, "stereo")
    ours = og.open(path)[0]
    if codec == "vorbis":  # FFmpeg keeps the padding of the last block.
        theirs = theirs[: soundfile.info(path).frames]
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        *(("wav", x) for x in ("pcm_s64le", "adpcm_yamaha", "ac3", "flac", "wmav2")),
        *(("w64", "pcm_s16le"), ("caf", "alac"), ("asf", "wmav2")),
    ],
)
def test_the_rest_is_not_called_damaged(tmp_path, container, codec):
    path = tmp_path / "a.wav"
    assert written(path, container, codec, "stereo").size
    with pytest.raises(og.OgiveError, match="it is valid, but ogive cannot read"):
        og.open(path)
