"""Audio files: every format reads as libsndfile reads a sound one, and a broken one is refused."""

import io
import os
import pickle
import struct
import sys
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr

import ogive as og
from ogive.sources.audio import decode, reader, track

NOISE = np.random.default_rng(0).normal(0, 0.1, (40_000, 2)) * np.linspace(0, 1, 40_000)[:, None]
FORMATS = [
    *(("wav", "WAV", x) for x in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
    *(("wav", x, y) for x in ("WAVEX", "RF64", "NIST") for y in ("PCM_16", "PCM_24")),
    ("wav", "WAV", "ULAW"),
    ("wav", "WAV", "IMA_ADPCM"),
    ("wav", "WAV", "PCM_16", "BIG"),
    ("flac", "FLAC", "PCM_16"),
    ("flac", "FLAC", "PCM_24"),
    ("ogg", "OGG", "VORBIS"),
    ("opus", "OGG", "OPUS"),
    ("mp3", "MP3", "MPEG_LAYER_III"),
    ("aiff", "AIFF", "PCM_16"),
    ("aifc", "AIFF", "FLOAT"),
    ("au", "AU", "PCM_16"),
    ("au", "AU", "PCM_24", "LITTLE"),
]
ID3 = b"ID3\3\0\0\0\0\x10\0" + bytes(2048)


def encoded(container="WAV", subtype=None, endian=None, values=NOISE, rate=16_000):
    stream = io.BytesIO()
    soundfile.write(stream, values, rate, subtype, endian, container)
    return stream.getvalue()


def decoded(data):
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        return file.read(dtype="float32", always_2d=True)


def muxed(container, *codecs):
    """Let FFmpeg write a file, whose audio streams hold the 16-bit values of `NOISE`."""
    with av.open(data := io.BytesIO(), "w", container) as file:
        streams = [file.add_stream(codec, 16_000, layout="stereo") for codec in codecs]
        for stream in streams:
            values = (NOISE * 2**15).astype("i2").reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(values, "s16", "stereo")
            frame.rate, frame.pts = 16_000, 0
            file.mux(stream.encode(frame) + stream.encode())
    return data.getvalue()


def patched(data, at, patch):
    return data[:at] + patch + data[at + len(patch) :]


@pytest.fixture(autouse=True)
def _in_a_silent_folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert not capfd.readouterr().err


@pytest.fixture(params=["copied", "through callbacks"])
def _either_way(request, monkeypatch):
    if request.param != "copied":
        monkeypatch.setattr(track, "_MOST_COPIED", 0)


def saved(data, name="a.wav"):
    with open(name, "wb") as stream:
        stream.write(data)
    return name


def read(data, name="a.wav", **options):
    return og.open(saved(data, name), **options)[0]


def refused(data, reason="", name="a.wav"):
    with pytest.raises(og.OgiveError, match=f"cannot read .*{name}: .*{reason}") as raised:
        read(data, name)
    assert isinstance(raised.value, OSError)


@pytest.mark.parametrize("form", FORMATS, ids="-".join)
def test_every_format_whole_and_cut(form):
    data, name = encoded(*form[1:]), f"a.{form[0]}"
    found = read(data, name)
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, decoded(data))
    np.testing.assert_array_equal(read(ID3 + data + b"TAG" + bytes(125), name), found)
    for size in 0, 3, 11, 20, 43, 100, len(data) // 2, len(data) - 5:
        refused(data[:size], name=name)


def test_24_bits():
    values = np.array([-(2**23), 2**22, 2**23 - 1], np.int32) << 8
    found = read(encoded("WAV", "PCM_24", values=values))
    np.testing.assert_array_equal(found, np.float32([[-1], [0.5], [0.99999988]]))


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("form", [("WAV", "LITTLE"), ("WAV", "BIG"), ("WAVEX", "LITTLE")])
@pytest.mark.parametrize("bits", [20, 24])
def test_narrower_samples_in_four_bytes(form, bits):
    def wav(cells):
        data = encoded(form[0], "PCM_32", form[1], cells)
        return patched(data, 34, bits.to_bytes(2, form[1].lower()))

    samples = (NOISE * 2 ** (bits - 1)).astype("i4")
    for cells in samples, samples % 2**bits, samples << 32 - bits:
        np.testing.assert_array_equal(read(wav(cells)), samples / 2 ** (bits - 1))
    found, _ = og.fn.decoders.audio(wav(samples), dtype="int32")
    np.testing.assert_array_equal(found, samples << 32 - bits)
    np.testing.assert_array_equal(read(wav(0 * samples)), 0 * NOISE)
    for cells in samples & -4096, samples * 255:
        refused(wav(cells), "valid, but .* which bits are padding")


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("codecs", [("flac",), ("flac", "libopus")])
def test_flac_in_ogg(codecs):
    data, expected = muxed("ogg", *codecs), np.trunc(NOISE * 2**15) / 2**15
    np.testing.assert_array_equal(read(data, "a.oga"), expected)
    np.testing.assert_array_equal(read(data + data), np.vstack([expected, expected]))
    np.testing.assert_array_equal(og.fn.decoders.audio(data)[0], expected)
    refused(data[:-50], "truncated")


def test_mpeg_layer_2_in_a_wav():
    np.testing.assert_array_equal(read(muxed("wav", "mp2")), read(muxed("mp2", "mp2")))


@pytest.mark.parametrize(
    ("container", "codec", "what"),
    [
        ("wav", "adpcm_yamaha", "WAV format 0x0020"),
        ("wav", "pcm_s64le", "bit depth"),
        ("mp4", "flac", "MP4"),
        ("webm", "libopus", "WebM"),
        ("caf", "pcm_s16le", "CAF"),
    ],
)
def test_what_libsndfile_lacks_is_not_called_damage(container, codec, what):
    refused(muxed(container, codec), f"it is valid, but .*{what}.*ffmpeg")


def test_headers_that_name_what_libsndfile_lacks():
    refused(patched(encoded("AU"), 15, b"\x18"), "valid, but .*AU encoding 24")
    refused(b"\xff\xfb\x00\x00" + bytes(999), "valid, but .*free-format")


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_a_wav_written_to_a_pipe(size, subtype):
    data, field = encoded("WAV", subtype), struct.pack("<I", size)
    np.testing.assert_array_equal(read(patched(patched(data, 4, field), 40, field)), decoded(data))


def test_other_formats_written_to_a_pipe():
    for data, at, patch in [
        (encoded("RF64", "PCM_24"), 20, bytes(24)),
        (encoded("FLAC"), 22, bytes(4)),
        (encoded("AU"), 8, b"\xff" * 4),
        (encoded("AIFF"), 42, bytes(4)),
    ]:
        np.testing.assert_array_equal(read(patched(data, at, patch)), decoded(data))


def test_what_follows_the_samples_of_a_wav():
    data = encoded()
    for tail in b"LIST" + struct.pack("<I", 5000) + b"x" * 5000, bytes(5000), b"stray":
        np.testing.assert_array_equal(read(data + tail), decoded(data))
    assert read(encoded(values=NOISE[:0]) + b"LIST\4\0\0\0INFO").shape == (0, 2)
    refused(patched(data, 40, struct.pack("<I", 4000)), "156,000 more follow")
    for container in "WAV", "AIFF", "AU", "NIST":
        refused(encoded(container) * 2, "more follow")


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("form", [("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3",)], ids="-".join)
def test_joined_files_are_read_to_the_end(form):
    data, other = encoded(*form), encoded(*form, values=NOISE[::-2])
    np.testing.assert_array_equal(read(data + other), np.vstack([decoded(data), decoded(other)]))
    refused(data + encoded(*form, rate=8000), "change midway")


@pytest.mark.usefixtures("_either_way")
def test_an_mp3_of_variable_rate_without_a_count():
    data = encoded("MP3", values=NOISE[::-1])
    count = int.from_bytes(data[data.index(b"Xing") + 8 :][:4])
    found = read(data[data.index(data[:2], 100) :])
    assert len(found) == 576 * count
    # Only that header tells the encoder's delay.
    np.testing.assert_allclose(found[1105:][: len(NOISE)], decoded(data), atol=1e-6)


@pytest.mark.parametrize("form", [("FLAC",), ("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3",)])
def test_a_hole(form):
    data = encoded(*form)
    refused(patched(data, len(data) // 2, bytes(1000)), "damaged")


def test_a_cut_between_pages_or_frames():
    data = encoded("OGG")
    last = data.rindex(b"OggS")
    refused(data[:last], "truncated")
    refused(data[: data.rindex(b"OggS", 0, last)] + data[last:], "page is missing")
    data = encoded("MP3")
    refused(data[: data.rindex(data[:2])], "truncated")


def test_an_absurd_length_is_refused_by_open():
    for data in (
        patched(encoded("FLAC"), 21, b"\xff" * 5),
        patched(encoded("RF64"), 28, struct.pack("<Q", 1 << 60)),
        patched(mp3 := encoded("MP3"), mp3.index(b"Xing") + 8, b"\x7f\xff\xff\xff"),
    ):
        with pytest.raises(og.OgiveError, match=r"a\.wav: it is truncated"):
            og.open(saved(data))
    assert read(encoded("FLAC", values=np.zeros(500_000))).shape == (500_000, 1)


def test_statistics_have_no_limit_on_length(monkeypatch):
    monkeypatch.setattr(reader, "MOST_LOADED", 1000)
    refused(encoded(), "past the limit")
    assert og.summarize("a.wav").count == NOISE.size


def test_other_content():
    refused(b"", "it is empty")
    refused(b"<html>Not found</html>", "it is not WAV, FLAC")
    refused(np.random.default_rng(0).bytes(100_000), "it is not WAV, FLAC")
    refused(patched(encoded(), 20, b"\x99\x99"), "unknown encoding")


def test_a_dataset(caplog):
    for name in "A.WAV", "b [1] é.Flac", os.fsdecode(b"c\xff.wav"):
        saved(encoded("FLAC"), name)
    saved(b"", "d.wma")
    dataset = pickle.loads(pickle.dumps(og.open(".")))
    assert repr(dataset).startswith("<ogive.Dataset of 3 audio files at 16000 Hz (tC): A.WAV")
    assert [x.shape for x in dataset] == [NOISE.shape] * 3
    assert "left out 1 audio file in a format that ogive does not read (d.wma)" in caplog.text
    saved(encoded(), "A.WAV")
    with pytest.raises(og.OgiveError, match="has changed"):
        dataset[0]


def test_mixed_rates_and_channels():
    saved(encoded(), "a.wav")
    saved(encoded(values=NOISE[:1001, 0], rate=44_100), "b.wav")
    with pytest.raises(ValueError, match=r"a.wav is at 16000 Hz but b.wav .* sample_rate=16000"):
        og.open(".", mono=True)
    with pytest.raises(ValueError, match=r"a.wav has 2 channels but b.wav has 1; mono=True"):
        og.open(".", sample_rate=16_000)
    first, second = og.open(".", sample_rate=16e3, mono=True)
    np.testing.assert_allclose(first[:, 0], NOISE.mean(axis=1), atol=2**-15)
    assert second.shape == (364, 1)


@pytest.mark.parametrize("bad", [0, -1, 0.5, "16k", np.nan, 10**12])
def test_a_bad_rate(bad):
    with pytest.raises(og.OgiveError, match="sample_rate must"):
        og.open(saved(encoded()), sample_rate=bad)


@pytest.mark.parametrize("container", ["WAV", "FLAC", "OGG", "MP3"])
@pytest.mark.parametrize("rate", [None, 11_025, 48_000])
def test_blocks_hold_the_values_of_the_whole(container, rate, monkeypatch):
    data = encoded(container)
    dataset = og.open(saved(data), sample_rate=rate)
    whole = dataset[0]
    if rate:
        expected = soxr.resample(decoded(data), 16_000, rate)
        np.testing.assert_allclose(whole[: len(expected)], expected, atol=1e-6)
    monkeypatch.setattr(decode, "BLOCK", 3002)
    (part,) = dataset._catalog.samples[0].parts(10_000)
    np.testing.assert_array_equal(np.vstack([x.values.copy() for x in part.read()]), whole)


def test_a_long_file_is_measured_within_memory():
    values = np.tile(NOISE, (50, 1))
    dataset = og.open(saved(encoded(values=values)), sample_rate=22_050)
    og.summarize(dataset, per="C", quantiles=[0.9], memory="4MiB")  # It compiles.
    tracemalloc.start()
    stats = og.summarize(dataset, per="C", quantiles=[0.9], memory="4MiB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    whole = dataset[0]
    assert peak < 4 << 20 < whole.nbytes / 4
    np.testing.assert_array_equal(stats.max, whole.max(axis=0))
    np.testing.assert_array_equal(og.median(dataset, per="C"), og.median(whole, axis=0))


def test_skipping_leaves_no_descriptor_open():
    saved(encoded("FLAC"), "good.flac")
    saved(encoded("FLAC")[:-100], "late.flac")
    saved(encoded("FLAC")[:30], "soon.flac")
    og.summarize("good.flac")
    before = len(os.listdir("/dev/fd"))
    stats = og.summarize(og.open(".", on_error="skip"))
    assert stats.count == NOISE.size
    assert [os.path.basename(path) for path in stats.skipped] == ["late.flac", "soon.flac"]
    assert len(os.listdir("/dev/fd")) == before


@pytest.mark.parametrize("package", ["miniaudio", "soundfile", "soxr"])
def test_a_missing_package_names_the_extra(package, monkeypatch):
    name = saved(encoded("OGG" if package == "soundfile" else "FLAC"))
    decode._soundfile.cache_clear()
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"{package}.*\[audio\]"):
        og.open(name, sample_rate=8000, on_error="skip")[0]
