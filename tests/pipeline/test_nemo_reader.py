"""`readers.nemo_asr`, against slices of whole decoded files."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import ogive as og
from ogive import fn
from ogive.compat import dali
from ogive.sources.audio import decode

RATE = 8000
NOISE = np.random.default_rng(0).integers(-9000, 9000, (2 * RATE, 2), np.int16)


@pytest.fixture
def folder(tmp_path):
    soundfile.write(tmp_path / "a.wav", NOISE[:, 0], RATE)
    return tmp_path


def manifest(folder, *entries):
    """Write dicts as entries for a.wav, and strings as they are."""
    lines = [x if isinstance(x, str) else line(**x) for x in entries]
    (folder / "m.json").write_text("\n".join(lines))
    return folder / "m.json"


def line(audio_filepath="a.wav", **rest):
    return json.dumps({"audio_filepath": audio_filepath, **rest}, ensure_ascii=False)


def pipeline(path, on_error="raise", **arguments):
    @og.pipeline_def(batch_size=32, on_error=on_error)
    def graph():
        return fn.readers.nemo_asr(manifest_filepaths=path, read_idxs=True, **arguments)

    return graph()


@pytest.mark.parametrize(
    ("name", "subtype", "copies"),
    [
        ("x.wav", "PCM_16", 1),
        ("x.wav", "PCM_24", 1),
        ("x.wav", "IMA_ADPCM", 1),
        ("x.flac", "PCM_16", 1),
        ("x.ogg", "VORBIS", 2),
        ("x.mp3", None, 1),
    ],
)
def test_parts_are_slices_of_the_whole(folder, name, subtype, copies, monkeypatch):
    chained = b""
    for _ in range(copies):
        soundfile.write(folder / name, NOISE[: len(NOISE) // copies], RATE, subtype)
        chained += (folder / name).read_bytes()
    (folder / name).write_bytes(chained)
    whole = fn.decoders.audio(chained)[0]
    monkeypatch.setattr(decode, "BLOCK", 3002)
    times = [(0, 0), (2, 1), (0, 9), (1, 1), *np.random.default_rng(1).uniform(0, 2, (12, 2))]
    path = manifest(folder, *(line(name, offset=a, duration=b) for a, b in times))
    audio = pipeline(path, downmix=False).run()[0]
    for found, (offset, duration) in zip(audio, times, strict=True):
        expected = whole[int(offset * RATE) :][: int(duration * RATE)]
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_part_is_read_without_the_rest(folder):
    soundfile.write(path := folder / "x.flac", np.tile(NOISE, (8, 1)), RATE)
    data = path.read_bytes()
    path.write_bytes(data[:5000] + bytes(100) + data[5100:-100])
    part = manifest(folder, line("x.flac", offset=8, duration=2))
    np.testing.assert_array_equal(pipeline(part, downmix=False, dtype="int16").run()[0][0], NOISE)


@pytest.mark.parametrize("dtype", ["float32", "int16", "int32"])
@pytest.mark.parametrize("rate", [0, 11025])
def test_it_decodes_as_the_decoder_does(folder, dtype, rate):
    soundfile.write(folder / "b.wav", NOISE, RATE)
    for name in "a.wav", "b.wav":
        form = {"sample_rate": rate, "dtype": dtype, "quality": 30, "downmix": True}
        found = pipeline(manifest(folder, line(name)), **form).run()
        expected = fn.decoders.audio((folder / name).read_bytes(), **form)
        for x, y in zip(found, expected, strict=False):
            np.testing.assert_array_equal(x[0], y, strict=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_manifests_as_users_save_them(folder, encoding, end):
    texts = ["naïve\u2028語", "", 'a "b"']
    lines = [line(text=texts[0]), "", "  ", line(text=None, other=[1]), line(text=texts[2]), "", ""]
    (path := folder / "m.json").write_bytes(end.join(lines).encode(encoding))
    _, _, found, indices = pipeline([path, str(path)]).run()
    assert [x.tobytes().decode() for x in found] == texts * 2
    assert indices.numpy().tolist() == [[0], [1], [2]] * 2


def test_relative_paths_may_start_at_the_working_folder(folder, monkeypatch):
    (folder / "lists").mkdir()
    monkeypatch.chdir(folder)
    clips = pipeline(manifest(folder / "lists", {}))
    monkeypatch.chdir(folder / "lists")
    assert clips.run()[0].shapes == [(2 * RATE,)]


def test_urls_and_archives(folder, s3):
    (data := folder / "data").mkdir()
    for name in "a.wav", "b.flac":
        soundfile.write(data / name, NOISE, RATE)
    manifest(data, {}, "{", line("b.flac"), line("b.flac", offset=1.5), {"offset": 1.5})
    for root in s3.upload(data), shutil.make_archive(str(data), "zip", data):
        audio = pipeline(f"{root}/m.json", "skip", downmix=False, dtype="int16").run()[0]
        for found, first in zip(audio, [0, 0, 12_000, 12_000], strict=True):
            np.testing.assert_array_equal(found, NOISE[first:])


def test_durations_filter(folder):
    path = manifest(folder, {}, *({"duration": x} for x in (0.1, 0.5, 0.7, 1)))
    audio, _, _, indices = pipeline(path, min_duration=0.5, max_duration=0.7).run()
    assert (audio.shapes, indices.numpy().tolist()) == ([(4000,), (5600,)], [[0], [1]])
    assert pipeline(path, max_duration=0.2).run()[0].shapes == [(2 * RATE,), (800,)]
    with pytest.raises(og.OgiveError, match=r"No clips found in .*m\.json; see min_duration"):
        pipeline(path, min_duration=5).run()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"audio_filepath": "a.wav"', "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('["a.wav"]', "audio_filepath"),
        ('{"text": "a"}', "audio_filepath"),
        ('{"audio_filepath": "a.wav", "text": "\\ud800"}', "not valid UTF-8"),
        ({"audio_filepath": 3}, "audio_filepath"),
        ({"text": 3}, "must be a string"),
        ({"duration": "1"}, "number of seconds"),
        ({"offset": np.nan}, "number of seconds"),
        ({"offset": 10**400}, "number of seconds"),
        ({"offset": 3}, "past the end"),
        ({"audio_filepath": "missing.wav"}, "No such file"),
        ({"audio_filepath": "."}, "a folder"),
        ({"audio_filepath": "m.json"}, "is not WAV"),
    ],
    ids=lambda x: str(x)[:30],
)
def test_a_bad_line_is_named_or_skipped(folder, bad, message):
    path = manifest(folder, {"text": "a"}, "", bad, {"text": "b"})
    with pytest.raises(OSError, match=rf"m\.json, line 3.*{message}"):
        pipeline(path).run()
    _, _, texts, indices = pipeline(path, "skip").run()
    assert [x.tobytes() for x in texts] == [b"a", b"b"]
    # A line that is in order keeps its index, even if its audio cannot be read.
    in_order = message in ("past the end", "No such file", "a folder", "is not WAV")
    assert indices[1] == 1 + in_order


@pytest.mark.parametrize(
    "arguments",
    [{"dtype": "uint8"}, {"quality": 101}, {"sample_rate": np.nan}, {"max_duration": "long"}],
)
def test_bad_arguments(folder, arguments):
    with pytest.raises(og.OgiveError, match=rf"^readers\.nemo_asr: {next(iter(arguments))}"):
        pipeline(manifest(folder, {}), **arguments).run()


def test_a_missing_manifest(folder):
    with pytest.raises(FileNotFoundError, match="no such manifest"):
        pipeline(folder / "none.json").run()


def test_the_dali_layer_gives_the_outputs_that_are_asked_for(folder):
    paths = [str(manifest(folder, {"text": "a"}, {"text": "b"}))]

    @dali.pipeline_def(batch_size=3, num_threads=1, device_id=None)
    def graph():
        _, text = dali.ops.readers.NemoAsr(manifest_filepaths=paths, read_sample_rate=False)()
        return text

    assert graph().run()[0].as_array().tobytes() == b"aba"
